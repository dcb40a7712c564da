//! Pipeline configs (`fields_config`), translated into the one profile model.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;

use super::action_spec::ActionSpec;
use super::compiler::Compiler;
use super::document::Document;
use super::literal::{BaseYear, Literal};
use super::problem::Problems;
use super::spec::{ColumnSpec, FooterSpec, OnInvalidRow, OutputSpec, ProfileSpec};
use super::table::{Header, HeaderName, Table, TableFormat};
use crate::format::MAX_COLUMNS;
use crate::format::csv::Tokenizer;
use crate::format::source::Ending;
use crate::rules::action::Action;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PipelineSpec {
    description: Option<String>,
    delimiter: Option<String>,
    header: Option<String>,
    fields_config: Vec<FieldSpec>,
    metadata: Option<Metadata>,
    encoding: Option<String>,
    #[serde(rename = "maxInvalid")]
    max_invalid: Option<Literal>,
    output: Option<OutputSpec>,
    footer: Option<FooterSpec>,
    #[serde(rename = "baseYear")]
    base_year: Option<BaseYear>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct FieldSpec {
    name: String,
    required: Option<bool>,
    sensitive: Option<bool>,
    actions: Option<Vec<ActionSpec>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "metadata is a path, or a list such as [{\"name\": \"id\", \"index\": 0}]")]
enum Metadata {
    Path(String),
    List(Vec<Named>),
}

/// A field's name, and its column counted from 0.
#[derive(Clone, Debug, Deserialize)]
struct Named {
    name: String,
    index: usize,
}

/// Compiles a pipeline config. Also returns the settings that it has in common with a profile, such as `encoding`.
pub fn compile(document: &Document, metadata: Option<&Path>) -> Result<(ProfileSpec, Table), Problems> {
    let spec: PipelineSpec = document.parse()?;
    let metadata = match (metadata, spec.metadata) {
        (Some(path), _) => Some(Document::read(path, &document.resources)?.parse()?),
        (_, Some(Metadata::Path(path))) => Some(document.read_beside(path)?.parse()?),
        (_, Some(Metadata::List(list))) => Some(list),
        (None, None) => None,
    };
    let base = ProfileSpec {
        delimiter: Some(
            spec.delimiter.filter(|delimiter| !delimiter.trim_matches(' ').is_empty()).unwrap_or(",".into()),
        ),
        description: spec.description,
        encoding: spec.encoding,
        on_invalid_row: Some(OnInvalidRow::Reject),
        max_invalid: spec.max_invalid,
        output: spec.output,
        footer: spec.footer,
        base_year: spec.base_year,
        ..ProfileSpec::default()
    };
    let header = spec.header.unwrap_or_default();
    // Without metadata, the config is compiled as if the file had only the fields that the config names.
    let all_named = || {
        let read =
            spec.fields_config.iter().flat_map(|field| field.actions.iter().flatten()).flat_map(ActionSpec::fields);
        let mut seen = HashSet::new();
        let names = spec.fields_config.iter().map(|field| &field.name).chain(read).filter(|name| seen.insert(*name));
        // A config may name no field at all, and only split rows.
        let names = names.cloned().chain(spec.fields_config.is_empty().then(|| "field".to_owned()));
        names.enumerate().map(|(index, name)| Named { name, index }).collect::<Vec<_>>()
    };
    let named = metadata.clone().unwrap_or_else(all_named);
    let table = translate(document, &base, &spec.fields_config, &header, &named, metadata.is_none())?;
    Ok((base, table))
}

fn translate(
    document: &Document,
    base: &ProfileSpec,
    fields: &[FieldSpec],
    header: &str,
    named: &[Named],
    header_names_fields: bool,
) -> Result<Table, Problems> {
    let mut compiler = Compiler::new(document);
    compiler.is_pipeline_config = true;
    let mut columns: Vec<_> =
        named.iter().map(|field| ColumnSpec { name: Some(field.name.clone()), ..ColumnSpec::default() }).collect();
    compiler.column_pointers.extend((0..named.len()).map(|index| (index, format!("/metadata/{index}"))));
    for (index, field) in fields.iter().enumerate() {
        let pointer = format!("/fields_config/{index}");
        compiler.problem_if(
            fields[..index].iter().any(|other| other.name == field.name),
            &pointer,
            "name",
            "another field has this name",
        );
        let position = named.iter().position(|other| other.name == field.name).unwrap_or_else(|| {
            columns.push(ColumnSpec { name: Some(field.name.clone()), computed: Some(true), ..ColumnSpec::default() });
            columns.len() - 1
        });
        let column = &mut columns[position];
        column.required = field.required;
        column.sensitive = field.sensitive;
        column.actions = field.actions.clone();
        compiler.column_pointers.insert(position, pointer);
    }
    compiler.problem_if(
        named.iter().any(|field| field.index >= MAX_COLUMNS),
        "",
        "metadata",
        "an index is past the limit of 16,384 columns",
    );

    let mut table = compiler.table(&ProfileSpec { columns: Some(columns), ..base.clone() });
    for layout in &mut table.types {
        for (field_layout, field) in layout.fields.iter_mut().zip(named) {
            field_layout.span = field.index..field.index.saturating_add(1);
        }
        layout.width = layout.fields.iter().map(|field_layout| field_layout.span.end).max().unwrap_or(0);
    }
    let record = &table.types[0].record;
    let needed = |(index, column): (usize, &crate::rules::column::Column)| HeaderName {
        optional: record.actions[index].any(Action::fills),
        column: Some(index),
        ..HeaderName::plain(&column.name)
    };
    let needed = record.columns.iter().enumerate().filter(|_| !fields.is_empty()).map(needed).collect();
    if let TableFormat::Csv(options) = &mut table.format {
        let mut fields = Vec::new();
        let read =
            Tokenizer::new(header.trim().as_bytes(), &options.dialect, &Ending::End).next(&mut fields).map(|_| ());
        compiler.ok_or_problem("/header", read.map_err(|error| error.failure.message));
        let mut names = options.dialect.values(header.trim(), &fields);
        // A final delimiter leaves an empty name, which says nothing about the header.
        names.pop_if(|last| last.is_empty());
        options.header = Header::Start { names, fields: header_names_fields.then_some(needed) };
    }
    compiler.finish(table)
}
