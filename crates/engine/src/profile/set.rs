//! A set: the members of a zip archive, and the references between them.

use globset::{GlobBuilder, GlobMatcher};

use super::compiler::Compiler;
use super::set_spec::{MemberSpec, ReferenceSpec};
use super::table::Table;
use crate::report::escape::quoted;
use crate::rules::reference::{Reference, Target};
use crate::rules::unique::UniqueKey;
use crate::rules::value::ValueType;

/// `P` is a profile, which in turn may hold a set.
#[derive(Debug)]
pub struct Set<P> {
    pub members: Vec<SetMember<P>>,
    /// For each reference, the indexes of the member that refers and of the member that it refers to.
    pub references: Vec<(usize, usize)>,
    pub ignores_extra: bool,
}

#[derive(Debug)]
pub struct SetMember<P> {
    pub source: String,
    glob: GlobMatcher,
    pub profile: P,
    pub is_optional: bool,
}

impl<P> SetMember<P> {
    /// `path` is that of a file in the archive.
    pub fn matches(&self, path: &str) -> bool {
        let path = path.replace('\\', "/");
        self.glob.is_match(if self.source.contains('/') { &path } else { path.rsplit('/').next().unwrap_or(&path) })
    }
}

impl Compiler<'_> {
    pub fn member<P>(&mut self, index: usize, spec: &MemberSpec, profile: P) -> Option<SetMember<P>> {
        let glob = GlobBuilder::new(&spec.glob).case_insensitive(true).literal_separator(true).build();
        let glob = self.ok_or_problem(&format!("/members/{index}/match"), glob.map_err(|error| error.to_string()))?;
        let is_optional = spec.optional == Some(true);
        Some(SetMember { source: spec.glob.clone(), glob: glob.compile_matcher(), profile, is_optional })
    }

    /// Adds the reference at `index` to the tables of its two members, and returns their indexes. `tables` has
    /// each member's `match`, and its table if it has one.
    pub fn reference(
        &mut self,
        index: usize,
        spec: &ReferenceSpec,
        tables: &mut [(&str, Option<&mut Table>)],
    ) -> Option<(usize, usize)> {
        let pointer = format!("/references/{index}");
        let names: Vec<_> = tables.iter().map(|(name, _)| *name).collect();
        let from = self.find(&format!("{pointer}/from"), "member", &spec.from, &names);
        let (from, to) = from.zip(self.find(&format!("{pointer}/to"), "member", &spec.to, &names))?;
        if spec.columns.is_empty() || spec.columns.len() != spec.keys.len() {
            self.problem(&pointer, "a reference needs as many keys as columns, and at least one");
            return None;
        }
        let targets = self.key_columns(&format!("{pointer}/keys"), &spec.keys, tables[to].1.as_deref())?;
        let sources = self.key_columns(&format!("{pointer}/columns"), &spec.columns, tables[from].1.as_deref())?;
        let types = &targets[0].types;
        if !sources.iter().chain(&targets).all(|other| other.types.iter().zip(types).all(|(a, b)| a.compares_with(b))) {
            self.problem(&pointer, "values are compared by type, so give each column the type of its key");
        }

        for KeyColumns { record_type, columns, .. } in targets {
            let target = Target { key: UniqueKey { rule: Default::default(), columns }, reference: index };
            tables[to].1.as_mut()?.types[record_type].record.targets.push(target);
        }
        let table = tables[from].1.as_mut()?;
        let column = Some(&*spec.columns[0]).filter(|_| spec.columns.len() == 1);
        let rule = table.book.add(pointer, "reference", column, false);
        let target_name = format!("{} in {}", spec.keys.join(", "), quoted(&spec.to));
        for KeyColumns { record_type, columns, .. } in sources {
            let reference = Reference { key: UniqueKey { rule, columns }, index, target_name: target_name.clone() };
            table.types[record_type].record.references.push(reference);
        }
        Some((from, to))
    }

    /// The columns with these names, in each record type that has them all.
    fn key_columns(&mut self, pointer: &str, names: &[String], table: Option<&Table>) -> Option<Vec<KeyColumns>> {
        let table = self.ok_or_problem(pointer, table.ok_or_else(|| "this member has no columns".to_owned()))?;
        let in_type = |(record_type, layout): (usize, &super::table::TypeLayout)| {
            let columns: Vec<_> = names.iter().map(|name| layout.record.position(name)).collect::<Option<_>>()?;
            let types = columns.iter().map(|&index| layout.record.columns[index].rules.value_type.clone()).collect();
            Some(KeyColumns { record_type, columns, types })
        };
        let found: Vec<_> = table.types.iter().enumerate().filter_map(in_type).collect();
        if found.is_empty() {
            let known: Vec<_> = table.types[0].record.columns.iter().map(|column| &*column.name).collect();
            names.iter().for_each(|name| _ = self.find(pointer, "column", name, &known));
        }
        Some(found).filter(|found| !found.is_empty())
    }
}

struct KeyColumns {
    record_type: usize,
    columns: Vec<usize>,
    types: Vec<ValueType>,
}
