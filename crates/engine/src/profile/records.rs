//! Compiles record types: their columns, the order of their actions, their checks and keys.

use std::collections::HashSet;

use super::compiler::Compiler;
use super::formats::Format;
use super::spec::{CheckSpec, ColumnSpec, HeaderSpec, ProfileSpec, RecordSpec, RecordsSpec, Severity};
use super::table::{FieldLayout, TypeLayout};
use crate::format::MAX_COLUMNS;
use crate::format::stored::Stored;
use crate::report::escape::segment;
use crate::rules::check::Check;
use crate::rules::record::RecordType;
use crate::rules::screen::Screen;
use crate::rules::unique::Key;

/// A sequence names each type by one byte.
const MAX_TYPES: usize = 255;

/// A record type as written, and how problems and findings name it.
pub struct Specs {
    pub record: RecordSpec,
    /// Into the profile's file: `/records/0`, or empty.
    pub pointer: String,
    /// As findings give it: `/records/head`, or empty.
    pub path: String,
}

/// The types of a profile; one with `columns` has a single type with no name.
pub fn specs(spec: &ProfileSpec, compiler: &mut Compiler<'_>) -> Vec<Specs> {
    let is_pointer = matches!(spec.records, Some(RecordsSpec::Pointer(_)));
    compiler.refuse(
        is_pointer,
        "",
        "records",
        "records is a list of record types; only a json profile takes a pointer",
    );
    if let Some(RecordsSpec::Types(records)) = &spec.records {
        compiler.refuse(spec.columns.is_some(), "", "columns", "a profile has columns or records, not both");
        compiler.refuse(
            !(1..=MAX_TYPES).contains(&records.len()),
            "",
            "records",
            "there must be 1 to 255 record types",
        );
        let specs = |(index, record): (usize, &RecordSpec)| Specs {
            record: record.clone(),
            pointer: format!("/records/{index}"),
            path: format!("/records/{}", segment(&record.name)),
        };
        return records.iter().take(MAX_TYPES).enumerate().map(specs).collect();
    }
    let mut columns = spec.columns.clone().unwrap_or_default();
    // A name in the header with no column of its own is text, and reaches the output too.
    if let Some(HeaderSpec::Names(names)) = &spec.header {
        let spellings = columns.iter().flat_map(|column| column.name.iter().chain(column.aliases.iter().flatten()));
        let mut known: HashSet<_> = spellings.cloned().collect();
        let others = names.iter().filter(|name| !name.is_empty() && known.insert((*name).clone()));
        columns.extend(others.map(|name| ColumnSpec { name: Some(name.clone()), ..ColumnSpec::default() }));
    }
    vec![Specs { record: RecordSpec { columns, ..RecordSpec::default() }, pointer: String::new(), path: String::new() }]
}

impl Compiler<'_> {
    /// The pointer to a column in the profile's file.
    pub fn place(&self, specs: &Specs, index: usize) -> String {
        self.places.get(&index).cloned().unwrap_or_else(|| format!("{}/columns/{index}", specs.pointer))
    }

    /// Their fields and widths are yet to be laid out.
    pub fn record_types(&mut self, spec: &ProfileSpec, specs: &[Specs]) -> Vec<TypeLayout> {
        let mut types: Vec<_> = specs.iter().map(|specs| self.record_type(spec, specs)).collect();
        for (index, (layout, specs)) in types.iter().zip(specs).enumerate().filter(|_| spec.records.is_some()) {
            let name = &layout.record.name;
            let is_word = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "()|?*+.".contains(c));
            self.refuse(
                !is_word,
                &specs.pointer,
                "name",
                "a record type's name has no spaces, dots or any of ( ) | ? * +",
            );
            self.refuse(
                types[..index].iter().any(|other| other.record.name == *name),
                &specs.pointer,
                "name",
                "another record type has this name",
            );
            let second = layout.selector.is_empty() && types[..index].iter().any(|other| other.selector.is_empty());
            self.refuse(second, &specs.pointer, "name", "only one record type may have no const column");
        }

        // A rule at the top applies to each type that has all its columns.
        let holders = |types: &[TypeLayout], names: Vec<&String>| {
            let has_all = |index: &usize| names.iter().all(|name| types[*index].record.position(name).is_some());
            let holders: Vec<_> = (0..types.len()).filter(has_all).collect();
            // With none, the first says which name it lacks.
            if holders.is_empty() { (0..types.len().min(1)).collect() } else { holders }
        };
        for (index, check) in spec.checks.iter().flatten().enumerate() {
            let conditions = check.when.iter().chain(&check.then).flat_map(|conditions| conditions.keys());
            let compared = check.compare.iter().flat_map(|(left, _, right)| [left, right]);
            for holder in holders(&types, conditions.chain(compared).collect()) {
                self.add_check(&format!("/checks/{index}"), "", check, &mut types[holder].record);
            }
        }
        if let Some(names) = &spec.unique_by {
            for holder in holders(&types, names.iter().collect()) {
                self.add_key("", "", names, &mut types[holder].record);
            }
        }
        types
    }

    fn record_type(&mut self, spec: &ProfileSpec, specs: &Specs) -> TypeLayout {
        let Specs { record: own, pointer, path } = specs;
        let count = own.columns.len();
        self.refuse(!(1..=MAX_COLUMNS).contains(&count), pointer, "columns", "there must be 1 to 16,384 columns");
        let names: Vec<_> = own.columns.iter().map(|column| column.name.as_deref().unwrap_or_default()).collect();
        let mut record = RecordType { name: own.name.clone(), ..RecordType::default() };
        let mut seen = HashSet::new();
        for (index, column) in own.columns.iter().enumerate() {
            let place = self.place(specs, index);
            self.refuse(names[index].is_empty(), &place, "name", "a column needs a name");
            self.refuse(!seen.insert(names[index]), &place, "name", "another column has this name");
            let (column, actions) =
                self.column(&place, &format!("{path}/columns/{}", segment(names[index])), column, spec, &names);
            record.columns.push(column);
            record.actions.push(actions);
        }
        self.order_columns(specs, &mut record);

        for (index, check) in own.checks.iter().flatten().enumerate() {
            self.add_check(&format!("{pointer}/checks/{index}"), path, check, &mut record);
        }
        if let Some(names) = &own.unique_by {
            self.add_key(pointer, path, names, &mut record);
        }
        let mut selector = Vec::new();
        for (index, column) in own.columns.iter().enumerate().filter(|_| spec.records.is_some()) {
            if column.constant.is_some() && column.computed != Some(true) {
                let only_const = ColumnSpec { constant: column.constant.clone(), ..ColumnSpec::default() };
                selector.push(self.condition(&self.place(specs, index), &only_const, index, &record));
            }
        }
        let cell = |(index, column): (usize, &ColumnSpec)| FieldLayout {
            screen: if record.actions[index].is_empty() {
                Screen::of(&record.columns[index])
            } else {
                Screen::default()
            },
            span: 0..0,
            trim: column.trim.or(spec.trim) != Some(false),
            trims_quoted: column.trim.or(spec.trim) == Some(true),
            stored: Stored::default(),
        };
        let width_key = if spec.format == Format::FixedWidth { "recordLength" } else { "columns" };
        // A length that all types share is the profile's rule, not one type's.
        let owner = if spec.format == Format::FixedWidth && own.record_length.is_none() { "" } else { path };
        TypeLayout {
            fields: own.columns.iter().enumerate().map(cell).collect(),
            record,
            width: 0,
            width_rule: self.book.add(format!("{owner}/{width_key}"), width_key, None, false),
            output_order: (0..count).collect(),
            selector,
            roles: Vec::new(),
        }
    }

    fn order_columns(&mut self, specs: &Specs, record: &mut RecordType) {
        if let Err(cycle) = record.order_columns(0..record.columns.len()) {
            let names: Vec<_> = cycle.iter().map(|&index| record.columns[index].name.as_str()).collect();
            let message = format!("these columns form a cycle: {}", names.join(" → "));
            self.problem(&self.place(specs, cycle[cycle.len() - 2]), message);
        }
        // What is made of a sensitive value is sensitive.
        for &index in &record.order {
            let reads_sensitive = record.actions[index].fields().any(|field| record.columns[field].rules.sensitive);
            record.columns[index].rules.sensitive |= reads_sensitive;
        }
    }

    pub fn find_column(&mut self, pointer: &str, name: &str, record: &RecordType) -> Option<usize> {
        let names = || record.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>();
        record.position(name).or_else(|| self.find(pointer, "column", name, &names()))
    }

    fn add_check(&mut self, pointer: &str, path: &str, spec: &CheckSpec, record: &mut RecordType) {
        let says_nothing = spec.compare.is_none() && spec.then.as_ref().is_none_or(|then| then.is_empty());
        self.refuse(says_nothing, pointer, "name", "a check needs then or compare");
        self.refuse(
            record.checks.iter().any(|other| other.name == spec.name),
            pointer,
            "name",
            "another check has this name",
        );
        let compare = spec.compare.as_ref().and_then(|(left, operator, right)| {
            let left = self.find_column(&format!("{pointer}/compare/0"), left, record)?;
            let right = self.find_column(&format!("{pointer}/compare/2"), right, record)?;
            let comparable =
                record.columns[left].rules.value_type.compares_with(&record.columns[right].rules.value_type);
            self.refuse(!comparable, pointer, "compare", "these columns' types cannot be compared");
            Some((left, *operator, right))
        });
        let warning = spec.severity == Some(Severity::Warning);
        let check = Check {
            name: spec.name.clone(),
            rule: self.book.add(format!("{path}/checks/{}", segment(&spec.name)), "check", None, warning),
            when: self.conditions(&format!("{pointer}/when"), spec.when.as_ref(), record),
            then: self.conditions(&format!("{pointer}/then"), spec.then.as_ref(), record),
            compare,
        };
        record.checks.push(check);
    }

    fn add_key(&mut self, pointer: &str, path: &str, names: &[String], record: &mut RecordType) {
        self.refuse(names.is_empty(), pointer, "uniqueBy", "uniqueBy needs a column");
        self.refuse(
            record.key.is_some(),
            pointer,
            "uniqueBy",
            "a record type has one uniqueBy, and this one states its own",
        );
        let find =
            |(index, name): (usize, &String)| self.find_column(&format!("{pointer}/uniqueBy/{index}"), name, record);
        let columns = names.iter().enumerate().filter_map(find).collect();
        record.key = Some(Key { rule: self.book.add(format!("{path}/uniqueBy"), "uniqueBy", None, false), columns });
    }
}
