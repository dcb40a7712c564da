//! Compiles profile files into one checked model. Every problem with a profile is found here, with its place,
//! before any delivery is read.

mod action;
mod action_spec;
mod century;
mod column;
mod compile_table;
mod compiler;
mod document;
mod formats;
mod layout;
mod literal;
mod lookup;
mod pipeline;
mod problem;
mod records;
pub(crate) mod schema;
mod source;
mod spec;
pub(crate) mod table;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::compiler::Compiler;
use self::document::Document;
pub use self::formats::{Format, OutputFormat};
pub use self::problem::Problems;
use self::schema::Schema;
pub use self::source::ProfileSource;
use self::source::Resources;
use self::spec::{ProfileSpec, RecordsSpec};
use self::table::Table;
use crate::format::encoding::Encoding;
use crate::format::json;
use crate::report::{Failure, FailureKind, ProfileFacts, escape};
use crate::rules::pattern::Pattern;

/// What a delivery must look like. Loading compiles it once; it then checks any number of files,
/// from any number of threads.
#[derive(Debug)]
pub struct Profile {
    name: String,
    sha256: String,
    source_language: Option<String>,
    /// `None` for a bare JSON Schema, which takes JSON or JSON Lines by the file's name.
    pub(crate) format: Option<Format>,
    pub(crate) encoding: Option<Encoding>,
    pub(crate) file_name: Option<Pattern>,
    pub(crate) min_records: Option<u64>,
    pub(crate) max_records: Option<u64>,
    pub(crate) body: Body,
    files: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) enum Body {
    Table(Box<Table>),
    Schema(Box<Schema>),
}

impl Profile {
    /// Loads a profile, a JSON Schema or a pipeline config, with the files that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Problems> {
        Self::load_with_metadata(path.as_ref(), None)
    }

    /// Like [`Profile::load`], with a file of field metadata for a pipeline config.
    pub fn load_with_metadata(path: &Path, metadata: Option<&Path>) -> Result<Self, Problems> {
        Self::compile(&Document::read(path, &Arc::new(Resources::on_disk()))?, metadata).map(|(profile, _)| profile)
    }

    /// Compiles `text` as if it had been read from `path`.
    pub fn from_text(path: impl AsRef<Path>, text: &str) -> Result<Self, Problems> {
        let document = Document::new(path.as_ref(), text.as_bytes(), &Arc::new(Resources::on_disk()))?;
        Self::compile(&document, None).map(|(profile, _)| profile)
    }

    /// Loads a profile like [`Profile::load_with_metadata`], and returns all the files that were read.
    pub fn bundle(path: &Path, metadata: Option<&Path>) -> Result<ProfileSource, Problems> {
        // `$ref` resolves to absolute paths, which must be the same wherever the bundle is compiled.
        let path = std::path::absolute(path).map_err(|error| Problems::of_file(path, error))?;
        Self::compile(&Document::read(&path, &Arc::new(Resources::on_disk()))?, metadata).map(|(_, source)| source)
    }

    /// Compiles a bundle, and reads no file.
    pub fn from_source(source: ProfileSource) -> Result<Self, Problems> {
        let document = Document::read(&source.path, &Arc::new(Resources::bundled(source.files)))?;
        Self::compile(&document, source.metadata.as_deref()).map(|(profile, _)| profile)
    }

    fn compile(document: &Document, metadata: Option<&Path>) -> Result<(Self, ProfileSource), Problems> {
        let value: serde_json::Value = document.parse()?;
        let mut compiler = Compiler::new(document);
        json::repeated_keys(&document.text, &mut |pointer, _| compiler.problem(pointer, "this key is repeated"));
        let is_pipeline = value.get("fields_config").is_some();
        if metadata.is_some() && !is_pipeline {
            compiler.problem(
                "",
                "field metadata goes with a pipeline config (one that has fields_config), and this is none",
            );
        }
        let (spec, format, body) = if is_pipeline {
            let (spec, table) = pipeline::compile(document, metadata)?;
            (spec, Some(Format::Csv), Body::Table(Box::new(table)))
        } else if schema::is_bare(&value).map_err(|why| document.problem("/format", &why))? {
            (ProfileSpec::default(), None, Body::Schema(Schema::new(&value, document, "")?))
        } else {
            let spec: ProfileSpec = document.parse()?;
            compiler.refuse_foreign_keys(spec.format, &value);
            let body = match spec.format {
                Format::Csv | Format::FixedWidth => Body::Table(Box::new(compiler.table(&spec))),
                Format::Json | Format::Jsonl => {
                    let mut schema = Schema::of_profile(spec.schema.as_ref(), document)?;
                    match &spec.records {
                        Some(RecordsSpec::Pointer(pointer)) if pointer.is_empty() || pointer.starts_with('/') => {
                            schema.records = Some(pointer.clone());
                        }
                        Some(_) => {
                            compiler.problem("/records", "records is a JSON Pointer such as \"/items\", or \"\"")
                        }
                        None => {}
                    }
                    Body::Schema(schema)
                }
            };
            let format = Some(spec.format);
            (spec, format, body)
        };
        if spec.version.is_some_and(|version| version != 1) {
            compiler.problem("/version", "the only version is 1");
        }
        if spec.min_records.zip(spec.max_records).is_some_and(|(least, most)| least > most) {
            compiler.problem("/minRecords", "minRecords is above maxRecords");
        }
        let path = document.path.clone();
        let files = document.resources.take_files();
        let profile = Self {
            name: escape::name(document.path.file_name().unwrap_or_default()),
            sha256: document.sha256.clone(),
            format,
            encoding: spec.encoding.and_then(|label| compiler.ok_or_problem("/encoding", label.parse())),
            file_name: spec
                .file_name_pattern
                .and_then(|source| compiler.ok_or_problem("/fileNamePattern", Pattern::new(&source))),
            min_records: spec.min_records,
            max_records: spec.max_records,
            source_language: spec.source_language,
            body,
            files: files.keys().filter(|other| **other != path).chain([&path]).cloned().collect(),
        };
        compiler.finish((profile, ProfileSource { path, metadata: metadata.map(Path::to_owned), files }))
    }

    /// The JSON Schema of profiles, for editors.
    pub fn json_schema() -> serde_json::Value {
        schemars::schema_for!(ProfileSpec).to_value()
    }

    /// The format of the output that takes a delivery's place, if the profile writes one.
    pub fn output_format(&self) -> Option<OutputFormat> {
        self.table().map(|table| &table.output).filter(|output| output.replaces_delivery).map(|output| output.format)
    }

    /// Whether bad rows are set aside, rather than quarantine their file.
    pub fn rejects_rows(&self) -> bool {
        self.table().is_some_and(|table| table.max_invalid.is_some())
    }

    /// The files that the profile was compiled from: those that it names, and then its own.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The path of the profile's own file, as text.
    pub fn path(&self) -> String {
        self.files.last().map(escape::name).unwrap_or_default()
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        match &self.body {
            Body::Table(table) => Some(table),
            Body::Schema(_) => None,
        }
    }

    /// The format that a file of this `name` is read as. Fails if the caller has `asked` for a format that the
    /// profile rules out.
    pub(crate) fn format_of(&self, asked: Option<Format>, name: &[u8]) -> Result<Format, Failure> {
        let name = name.to_ascii_lowercase();
        match (self.format, asked) {
            (Some(stated), None) => Ok(stated),
            (Some(stated), Some(asked)) if stated == asked => Ok(stated),
            (None, Some(asked @ (Format::Json | Format::Jsonl))) => Ok(asked),
            (None, None) if name.ends_with(b".jsonl") || name.ends_with(b".ndjson") => Ok(Format::Jsonl),
            (None, None) => Ok(Format::Json),
            (stated, Some(asked)) => {
                let stated = stated.unwrap_or(Format::Json);
                Err(Failure::new(
                    FailureKind::Profile,
                    format!("the input format is given as {asked}, but the profile is for {stated}"),
                ))
            }
        }
    }

    pub(crate) fn facts(&self, format: Format) -> ProfileFacts {
        let Self { name, sha256, source_language, .. } = self;
        ProfileFacts {
            name: name.clone(),
            format: format.to_string(),
            sha256: sha256.clone(),
            source_language: source_language.clone(),
        }
    }
}
