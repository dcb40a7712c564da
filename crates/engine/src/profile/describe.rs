//! Turns a compiled profile into its specification, and into the wordings of its broken rules.

use std::collections::BTreeSet;

use super::formats::Format;
use super::plain_words;
use super::schema::Schema;
use super::set::{Set, SetMember};
use super::specification::{ColumnSpecification, RecordSpecification, Specification};
use super::table::{CsvOptions, Footer, Header, HeaderName, Table, TableFormat, TypeLayout};
use crate::report::escape::{listed, quoted, segment};
use crate::report::{Report, Wording, counted};
use crate::rules::action::Action;
use crate::rules::constraint::Constraint;
use crate::rules::fault::Rule;
use crate::rules::record::RecordType;
use crate::rules::total::TotalRole;
use crate::rules::value::ValueType;

/// The schema paths of the rules that the `report` has findings or warnings on.
fn broken_rules(report: &Report) -> BTreeSet<&String> {
    report.findings_by_rule.keys().chain(report.warnings.iter().map(|warning| &warning.schema_path)).collect()
}

pub fn table_wordings(table: &Table, report: &Report) -> Vec<Wording> {
    let mut broken = broken_rules(report);
    let rules = table.book.rules.iter().filter(|rule| broken.remove(&rule.schema_path));
    rules.filter_map(|rule| table.types.iter().find_map(|layout| wording(&layout.record, rule))).collect()
}

pub fn schema_wordings(schema: &Schema, report: &Report) -> Vec<Wording> {
    let wording = |path: &String| {
        // The description of an object does not explain which of its keys is missing, or is one too many.
        let (owner, _) =
            path.rsplit_once('/').filter(|(_, keyword)| !matches!(*keyword, "required" | "additionalProperties"))?;
        let description = Some(schema.source.pointer(owner)?["description"].as_str()?.to_owned());
        Some(Wording { schema_path: path.clone(), description, ..Wording::default() })
    };
    broken_rules(report).into_iter().filter_map(wording).collect()
}

/// `None` if the rule is not about the columns of this record type.
fn wording(record: &RecordType, rule: &Rule) -> Option<Wording> {
    let about = |indexes: &[usize]| {
        let columns = || indexes.iter().map(|&index| &record.columns[index]);
        Wording {
            schema_path: rule.schema_path.clone(),
            columns: columns().map(|column| column.name.clone()).collect(),
            message: columns().find_map(|column| column.message.clone()),
            description: columns().find_map(|column| column.description.clone()),
            ..Wording::default()
        }
    };
    if let Some(check) = record.checks.iter().find(|check| check.rule == rule.id) {
        let compared = check.compare.into_iter().flat_map(|(left, _, right)| [left, right]);
        let base = about(&check.then.iter().map(|condition| condition.column).chain(compared).collect::<Vec<_>>());
        let mut constraints = check.when.iter().chain(&check.then).flat_map(|condition| &condition.rules.constraints);
        let hides_pattern = (base.message.is_some() || base.description.is_some())
            && constraints.any(|(_, constraint)| matches!(constraint, Constraint::Pattern(_)));
        let is_said = check.description.is_some() || hides_pattern;
        let expected = if is_said { String::new() } else { plain_words::of_check(record, check) };
        return Some(Wording { description: check.description.clone().or(base.description), expected, ..base });
    } else if let Some(key) = record.key.as_ref().filter(|key| key.rule == rule.id) {
        return Some(Wording { expected: plain_words::of_key(record, &key.columns), ..about(&key.columns) });
    }
    let owner = rule.schema_path.strip_prefix("/records/").and_then(|rest| rest.split('/').next());
    let index =
        record.position(rule.column.as_ref()?).filter(|_| owner.is_none_or(|name| name == segment(&record.name)))?;
    let column = &record.columns[index];
    let expected = match &*rule.keyword {
        // The finding says what the total, or the key, should have been.
        "equals" | "reference" => String::new(),
        _ => plain_words::of_column(record, index, column.message.is_some() || column.description.is_some()),
    };
    let expected = Some(expected).filter(|expected| *expected != ValueType::String.noun()).unwrap_or_default();
    Some(Wording { expected, ..about(&[index]) })
}

pub fn table(table: &Table, takes_workbooks: bool, takes_csv: bool) -> Specification {
    let mut rules = match &table.format {
        TableFormat::Fixed(_) => vec!["The file has fields at fixed positions, which count from 1.".to_owned()],
        TableFormat::Csv(options) => csv_rules(options, takes_workbooks, takes_csv),
    };
    let others = [
        (table.skip_lines > 0)
            .then(|| format!("The file starts with {} that are not read.", counted(table.skip_lines, "line"))),
        table.comment.as_ref().map(|mark| format!("Lines that start with {} are not read.", quoted(mark))),
        match &table.footer {
            Footer::Lines(lines) => Some(format!("The file ends with {} that are not read.", counted(*lines, "line"))),
            Footer::From(_) => Some("The file may end with a footer, which is not read.".to_owned()),
            Footer::Unstated | Footer::None => None,
        },
        table.sequence.as_ref().map(|(_, sequence)| {
            format!("Records come in the order {} (* is any number, + at least one, ? at most one).", sequence.source)
        }),
        Some(match table.max_invalid {
            Some(_) => "Rows with a problem are left out and reported, and the others are accepted.".to_owned(),
            None => "One record with a problem is enough for the file to be refused.".to_owned(),
        }),
    ];
    rules.extend(others.into_iter().flatten());
    Specification {
        rules,
        records: table.types.iter().map(|layout| record(table, layout)).collect(),
        ..Default::default()
    }
}

fn csv_rules(options: &CsvOptions, takes_workbooks: bool, takes_csv: bool) -> Vec<String> {
    let delimiter = match &*options.dialect.delimiter {
        _ if !options.delimiter_is_stated => "commas, semicolons, tabs or bars".to_owned(),
        "\t" => "tabs".to_owned(),
        other => quoted(other),
    };
    let (workbook, csv) =
        ("a workbook (.xlsx, .xlsb, .xls or .ods)", format!("CSV, with fields separated by {delimiter}"));
    let rules = [
        Some(match (takes_workbooks, takes_csv) {
            (true, true) => format!("The file is {workbook}, or {csv}."),
            (true, false) => format!("The file is {workbook}."),
            _ => format!("The file is {csv}."),
        }),
        options.terminator.as_ref().map(|terminator| format!("Each record ends with {}.", quoted(terminator))),
        match &options.header {
            Header::None => Some("There is no header row.".to_owned()),
            Header::Stated(_) => Some("The header row has exactly the names below, in their order.".to_owned()),
            Header::ByName(_) => Some("The header row has the names below, in any order.".to_owned()),
            Header::Start { .. } => None,
        },
        options.ignores_extra.then(|| "Other columns are allowed, and are not read.".to_owned()),
    ];
    rules.into_iter().flatten().collect()
}

fn record(table: &Table, layout: &TypeLayout) -> RecordSpecification {
    let record = &layout.record;
    let header: &[HeaderName] = match &table.format {
        TableFormat::Csv(CsvOptions { header: Header::Stated(names) | Header::ByName(names), .. }) => names,
        _ => &[],
    };
    let column = |index: usize| {
        let (column, field) = (&record.columns[index], &layout.fields[index]);
        let mut phrases = vec![plain_words::of_column(record, index, false)];
        phrases.extend(field.stored.storage.is_number().then(|| format!("stored as {}", field.stored.storage)));
        let is_declared =
            |(_, role): &&(usize, TotalRole)| matches!(role, TotalRole::Declare { column } if *column == index);
        let totals = layout.roles.iter().filter(is_declared).map(|(total, _)| &table.totals[*total].description);
        phrases.extend(totals.map(|total| format!("equal to {total}")));
        if let Some(name) = header.iter().find(|name| name.column == Some(index)) {
            phrases.extend((!name.aliases.is_empty()).then(|| format!("also named {}", listed(&name.aliases))));
            phrases.extend(name.optional.then(|| "and the column may be left out".to_owned()));
        }
        ColumnSpecification {
            name: column.name.clone(),
            position: match &table.format {
                TableFormat::Fixed(_) if field.span.len() > 1 => format!("{}–{}", field.span.start + 1, field.span.end),
                TableFormat::Csv(CsvOptions {
                    header: Header::ByName(_) | Header::Start { fields: Some(_), .. },
                    ..
                }) => String::new(),
                _ => field.span.end.to_string(),
            },
            is_required: column.rules.required.is_some() && !record.actions[index].any(Action::fills)
                || layout.selector.iter().any(|condition| condition.column == index),
            expected: phrases.join(", "),
            description: column.description.clone().or(column.message.clone()),
        }
    };
    let length = matches!(table.format, TableFormat::Fixed(_))
        .then(|| format!("Each record has {}.", counted(layout.width, "position")));
    let checks = record.checks.iter().map(|check| {
        check
            .description
            .clone()
            .unwrap_or_else(|| format!("In each record, {}.", plain_words::of_check(record, check)))
    });
    let key = record.key.iter().map(|key| format!("In one file, {}.", plain_words::of_key(record, &key.columns)));
    let references = record.references.iter().map(|reference| {
        let columns: Vec<_> = reference.key.columns.iter().map(|&index| &*record.columns[index].name).collect();
        format!("Each {} is a {}.", columns.join(", "), reference.target_name)
    });
    RecordSpecification {
        name: record.name.clone(),
        description: record.description.clone(),
        columns: layout.columns_in_file().into_iter().map(column).collect(),
        rules: length.into_iter().chain(checks).chain(key).chain(references).collect(),
    }
}

pub fn schema(schema: &Schema, format: Option<Format>) -> Specification {
    let rule = match (format, schema.records.as_deref()) {
        (_, Some("")) => "The file is a JSON array, and each item is a record.".to_owned(),
        (_, Some(pointer)) => format!("The file is a JSON document, and each item of its array {pointer} is a record."),
        (Some(Format::Jsonl), _) => "The file is JSON Lines, with one record on each line.".to_owned(),
        (Some(_), _) => "The file is one JSON document.".to_owned(),
        (None, _) => "The file is one JSON document, or JSON Lines if its name ends in .jsonl or .ndjson.".to_owned(),
    };
    let rules = vec![rule, "The table is an outline. The JSON Schema itself is what counts.".to_owned()];
    let record = RecordSpecification { columns: schema.outline(), ..Default::default() };
    Specification { rules, records: vec![record], ..Default::default() }
}

pub fn set<P>(set: &Set<P>, of_member: impl Fn(&P) -> Specification) -> Specification {
    let member = |SetMember { source, profile, is_optional, .. }: &SetMember<P>| {
        let mut specification = of_member(profile);
        specification.rules.extend(is_optional.then(|| "The archive may lack this file.".to_owned()));
        (source.clone(), specification)
    };
    let others = if set.ignores_extra { "Other files in it are not read" } else { "It holds no other files" };
    let rules = vec![format!("The file is a zip archive of the files below. {others}.")];
    Specification { rules, members: set.members.iter().map(member).collect(), ..Default::default() }
}
