//! Compiles record types: their columns, the order of their actions, their checks and keys.

use std::collections::HashSet;

use super::compiler::Compiler;
use super::formats::Format;
use super::spec::{CheckSpec, ColumnSpec, HeaderSpec, ProfileSpec, RecordSpec, RecordsSpec, Severity};
use super::table::{FieldLayout, TypeLayout};
use crate::format::MAX_COLUMNS;
use crate::format::stored::NumberStorage;
use crate::report::escape::segment;
use crate::rules::check::Check;
use crate::rules::record::RecordType;
use crate::rules::unique::UniqueKey;

/// A `sequence` represents each record type by one byte.
const MAX_TYPES: usize = 255;

/// A record type as written, and how problems and findings name it.
pub struct LocatedSpec {
    pub record: RecordSpec,
    /// The JSON Pointer into the profile's file, such as `/records/0`. Empty for a profile with `columns`.
    pub pointer: String,
    /// The path in findings, such as `/records/head`. Empty for a profile with `columns`.
    pub path: String,
}

/// The types of a profile; one with `columns` has a single type with no name.
pub fn specs(spec: &ProfileSpec, compiler: &mut Compiler<'_>) -> Vec<LocatedSpec> {
    let is_pointer = matches!(spec.records, Some(RecordsSpec::Pointer(_)));
    compiler.problem_if(
        is_pointer,
        "",
        "records",
        "records is a list of record types; only a json profile takes a pointer",
    );
    if let Some(RecordsSpec::Types(records)) = &spec.records {
        compiler.problem_if(spec.columns.is_some(), "", "columns", "a profile has columns or records, not both");
        compiler.problem_if(
            !(1..=MAX_TYPES).contains(&records.len()),
            "",
            "records",
            "there must be 1 to 255 record types",
        );
        let specs = |(index, record): (usize, &RecordSpec)| LocatedSpec {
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
    vec![LocatedSpec {
        record: RecordSpec { columns, ..RecordSpec::default() },
        pointer: String::new(),
        path: String::new(),
    }]
}

impl Compiler<'_> {
    /// The pointer to a column in the profile's file.
    pub fn column_pointer(&self, located: &LocatedSpec, index: usize) -> String {
        self.column_pointers.get(&index).cloned().unwrap_or_else(|| format!("{}/columns/{index}", located.pointer))
    }

    /// Compiles the record types. The positions of their fields and their widths are filled in later.
    pub fn record_types(&mut self, spec: &ProfileSpec, specs: &[LocatedSpec]) -> Vec<TypeLayout> {
        let mut types: Vec<_> = specs.iter().map(|located| self.record_type(spec, located)).collect();
        for (index, (layout, located)) in types.iter().zip(specs).enumerate().filter(|_| spec.records.is_some()) {
            let name = &layout.record.name;
            let is_word = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "()|?*+.".contains(c));
            self.problem_if(
                !is_word,
                &located.pointer,
                "name",
                "a record type's name has no spaces, dots or any of ( ) | ? * +",
            );
            self.problem_if(
                types[..index].iter().any(|other| other.record.name == *name),
                &located.pointer,
                "name",
                "another record type has this name",
            );
            let is_second_without_const =
                layout.selector.is_empty() && types[..index].iter().any(|other| other.selector.is_empty());
            self.problem_if(
                is_second_without_const,
                &located.pointer,
                "name",
                "only one record type may have no const column",
            );
        }

        // A rule at the top applies to each type that has all its columns.
        let types_with = |types: &[TypeLayout], names: Vec<&String>| {
            let has_all = |index: &usize| names.iter().all(|name| types[*index].record.position(name).is_some());
            let matching: Vec<_> = (0..types.len()).filter(has_all).collect();
            // If no type has them all, the rule is compiled for the first type, which reports the missing name.
            if matching.is_empty() { (0..types.len().min(1)).collect() } else { matching }
        };
        for (index, check) in spec.checks.iter().flatten().enumerate() {
            let conditions = check.when.iter().chain(&check.then).flat_map(|conditions| conditions.keys());
            let compared = check.compare.iter().flat_map(|(left, _, right)| [left, right]);
            for type_index in types_with(&types, conditions.chain(compared).collect()) {
                self.add_check(&format!("/checks/{index}"), "", check, &mut types[type_index].record);
            }
        }
        if let Some(names) = &spec.unique_by {
            for type_index in types_with(&types, names.iter().collect()) {
                self.add_key("", "", names, &mut types[type_index].record);
            }
        }
        types
    }

    fn record_type(&mut self, spec: &ProfileSpec, located: &LocatedSpec) -> TypeLayout {
        let LocatedSpec { record: record_spec, pointer, path } = located;
        let count = record_spec.columns.len();
        self.problem_if(!(1..=MAX_COLUMNS).contains(&count), pointer, "columns", "there must be 1 to 16,384 columns");
        let names: Vec<_> =
            record_spec.columns.iter().map(|column| column.name.as_deref().unwrap_or_default()).collect();
        let mut record = RecordType {
            name: record_spec.name.clone(),
            description: record_spec.description.clone(),
            ..RecordType::default()
        };
        let mut seen = HashSet::new();
        for (index, column) in record_spec.columns.iter().enumerate() {
            let column_pointer = self.column_pointer(located, index);
            self.problem_if(names[index].is_empty(), &column_pointer, "name", "a column needs a name");
            self.problem_if(!seen.insert(names[index]), &column_pointer, "name", "another column has this name");
            let (column, actions) = self.column(
                &column_pointer,
                &format!("{path}/columns/{}", segment(names[index])),
                column,
                spec,
                &names,
            );
            record.push_column(column, actions);
        }
        self.order_columns(located, &mut record);

        for (index, check) in record_spec.checks.iter().flatten().enumerate() {
            self.add_check(&format!("{pointer}/checks/{index}"), path, check, &mut record);
        }
        if let Some(names) = &record_spec.unique_by {
            self.add_key(pointer, path, names, &mut record);
        }
        let mut selector = Vec::new();
        for (index, column) in record_spec.columns.iter().enumerate().filter(|_| spec.records.is_some()) {
            if column.constant.is_some() && column.computed != Some(true) {
                let only_const = ColumnSpec { constant: column.constant.clone(), ..ColumnSpec::default() };
                selector.push(self.condition(&self.column_pointer(located, index), &only_const, index, &record));
            }
        }
        let field_layout = |column: &ColumnSpec| FieldLayout {
            span: 0..0,
            trim: column.trim.or(spec.trim) != Some(false),
            trims_quoted: column.trim.or(spec.trim) == Some(true),
            stored: NumberStorage::default(),
        };
        let width_key = if spec.format.main() == Format::FixedWidth { "recordLength" } else { "columns" };
        // A length that all types share is the profile's rule, not one type's.
        let width_rule_path =
            if spec.format.main() == Format::FixedWidth && record_spec.record_length.is_none() { "" } else { path };
        TypeLayout {
            fields: record_spec.columns.iter().map(field_layout).collect(),
            record,
            width: 0,
            width_rule: self.book.add(format!("{width_rule_path}/{width_key}"), width_key, None, false),
            output_order: (0..count).collect(),
            selector,
            roles: Vec::new(),
        }
    }

    fn order_columns(&mut self, located: &LocatedSpec, record: &mut RecordType) {
        if let Err(cycle) = record.order_columns(0..record.columns.len()) {
            let names: Vec<_> = cycle.iter().map(|&index| record.columns[index].name.as_str()).collect();
            let message = format!("these columns form a cycle: {}", names.join(" → "));
            self.problem(&self.column_pointer(located, cycle[cycle.len() - 2]), message);
        }
        // A value that is computed from a sensitive value is sensitive too.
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
        self.problem_if(says_nothing, pointer, "name", "a check needs then or compare");
        self.problem_if(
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
            self.problem_if(!comparable, pointer, "compare", "these columns' types cannot be compared");
            Some((left, *operator, right))
        });
        let warning = spec.severity == Some(Severity::Warning);
        let check = Check {
            name: spec.name.clone(),
            description: spec.description.clone(),
            rule: self.book.add(format!("{path}/checks/{}", segment(&spec.name)), "check", None, warning),
            when: self.conditions(&format!("{pointer}/when"), spec.when.as_ref(), record),
            then: self.conditions(&format!("{pointer}/then"), spec.then.as_ref(), record),
            compare,
        };
        record.checks.push(check);
    }

    fn add_key(&mut self, pointer: &str, path: &str, names: &[String], record: &mut RecordType) {
        self.problem_if(names.is_empty(), pointer, "uniqueBy", "uniqueBy needs a column");
        self.problem_if(
            record.key.is_some(),
            pointer,
            "uniqueBy",
            "a record type has one uniqueBy, and this one states its own",
        );
        let find =
            |(index, name): (usize, &String)| self.find_column(&format!("{pointer}/uniqueBy/{index}"), name, record);
        let columns = names.iter().enumerate().filter_map(find).collect();
        record.key =
            Some(UniqueKey { rule: self.book.add(format!("{path}/uniqueBy"), "uniqueBy", None, false), columns });
    }
}
