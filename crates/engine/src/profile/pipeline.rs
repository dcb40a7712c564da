//! Pipeline configs (`fields_config`), translated into the one profile model.

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;

use super::action::ActionSpec;
use super::compiler::Compiler;
use super::spec::{BaseYear, ColumnSpec, FooterSpec, Literal, OnInvalidRow, OutputSpec, ProfileSpec};
use super::table::{Header, Reading, Table};
use super::{Body, Document, Problems};
use crate::format::MAX_COLUMNS;
use crate::format::csv::Tokenizer;
use crate::format::source::Ending;
use crate::rules::record::Column;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PipelineSpec {
    #[serde(rename = "description")]
    _description: Option<String>,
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
pub struct Named {
    pub name: String,
    pub index: usize,
}

#[derive(Debug)]
pub struct Pipeline {
    document: Document,
    fields: Vec<FieldSpec>,
    header: String,
    metadata: Option<Vec<Named>>,
    /// All but the columns.
    pub(super) base: ProfileSpec,
    /// Compiled with the metadata, or else as if the file had every field that is named. That
    /// finds the config's problems at once, and says how to read a header line.
    pub provisional: Table,
}

impl Pipeline {
    pub(super) fn new(document: &Document, metadata: Option<&Path>) -> Result<Self, Problems> {
        let spec: PipelineSpec = document.parse()?;
        let metadata = match (metadata, spec.metadata) {
            (Some(path), _) => Some(Document::read(path)?.parse()?),
            (_, Some(Metadata::Path(path))) => Some(Document::read(&document.beside(&path))?.parse()?),
            (_, Some(Metadata::List(list))) => Some(list),
            (None, None) => None,
        };
        let base = ProfileSpec {
            delimiter: Some(
                spec.delimiter.filter(|delimiter| !delimiter.trim_matches(' ').is_empty()).unwrap_or(",".into()),
            ),
            encoding: spec.encoding,
            on_invalid_row: Some(OnInvalidRow::Reject),
            max_invalid: spec.max_invalid,
            output: spec.output,
            footer: spec.footer,
            base_year: spec.base_year,
            ..ProfileSpec::default()
        };
        let header = spec.header.unwrap_or_default();
        let all_named = || {
            let read =
                spec.fields_config.iter().flat_map(|field| field.actions.iter().flatten()).flat_map(ActionSpec::fields);
            let mut seen = HashSet::new();
            let names =
                spec.fields_config.iter().map(|field| &field.name).chain(read).filter(|name| seen.insert(*name));
            // A config may name no field at all, and only split rows.
            let names = names.cloned().chain(spec.fields_config.is_empty().then(|| "field".to_owned()));
            names.enumerate().map(|(index, name)| Named { name, index }).collect::<Vec<_>>()
        };
        let named = metadata.clone().unwrap_or_else(all_named);
        let provisional = translate(document, &base, &spec.fields_config, &header, &named, metadata.is_none())?;
        Ok(Self { document: document.clone(), fields: spec.fields_config, header, metadata, base, provisional })
    }

    pub(super) fn into_body(self) -> Body {
        if self.metadata.is_some() { Body::Table(Box::new(self.provisional)) } else { Body::Pipeline(Box::new(self)) }
    }

    /// The fields that the config needs from the file, and that a header line with these names lacks.
    pub fn missing_fields(&self, named: &[Named]) -> Vec<&str> {
        let columns = self.provisional.types.iter().flat_map(|layout| &layout.record.columns);
        let is_needed =
            |column: &&Column| !self.fields.is_empty() && !column.steps.iter().any(|step| step.action.fills());
        let names = columns.filter(is_needed).map(|column| column.name.as_str());
        names.filter(|name| named.iter().all(|field| field.name != *name)).collect()
    }

    /// The table for a file whose header line has these names.
    pub fn bind(&self, named: &[Named]) -> Result<Table, Problems> {
        translate(&self.document, &self.base, &self.fields, &self.header, named, true)
    }
}

fn translate(
    document: &Document,
    base: &ProfileSpec,
    fields: &[FieldSpec],
    header: &str,
    named: &[Named],
    names_fields: bool,
) -> Result<Table, Problems> {
    let mut compiler = Compiler::new(document);
    let mut columns: Vec<_> =
        named.iter().map(|field| ColumnSpec { name: Some(field.name.clone()), ..ColumnSpec::default() }).collect();
    compiler.places.extend((0..named.len()).map(|index| (index, format!("/metadata/{index}"))));
    for (index, field) in fields.iter().enumerate() {
        let pointer = format!("/fields_config/{index}");
        compiler.refuse(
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
        (column.required, column.sensitive, column.actions) = (field.required, field.sensitive, field.actions.clone());
        compiler.places.insert(position, pointer);
    }
    compiler.refuse(
        named.iter().any(|field| field.index >= MAX_COLUMNS),
        "",
        "metadata",
        "an index is past the limit of 16,384 columns",
    );

    let mut table = compiler.table(&ProfileSpec { columns: Some(columns), ..base.clone() });
    for layout in &mut table.types {
        for (cell, field) in layout.cells.iter_mut().zip(named) {
            cell.span = field.index..field.index.saturating_add(1);
        }
        layout.width = layout.cells.iter().map(|cell| cell.span.end).max().unwrap_or(0);
    }
    if let Reading::Csv(options) = &mut table.reading {
        let mut fields = Vec::new();
        let read =
            Tokenizer::new(header.trim().as_bytes(), &options.dialect, &Ending::End).next(&mut fields).map(|_| ());
        compiler.accept("/header", read.map_err(|(failure, _)| failure.message));
        let mut names = options.dialect.values(header.trim(), &fields);
        // After a final delimiter, the name before it is whole already.
        names.pop_if(|last| last.is_empty());
        options.header = Header::Start { names, names_fields };
    }
    compiler.finish(table)
}
