//! Profile files in, one checked and compiled model out. Whatever can be wrong with a profile is
//! found here, with its place, before any file is read.

mod action;
mod century;
mod column;
mod compiler;
mod layout;
mod lookup;
pub(crate) mod pipeline;
pub(crate) mod problem;
mod records;
mod schema;
mod spec;
pub(crate) mod table;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use self::compiler::Compiler;
use self::pipeline::Pipeline;
pub use self::problem::Problems;
pub(crate) use self::schema::Schema;
use self::spec::ProfileSpec;
use self::table::Table;
use crate::format::encoding::Encoding;
use crate::format::json;
use crate::report::{ProfileFacts, escape, hex};
use crate::rules::pattern::Pattern;

/// The format of a delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    /// Delimited text.
    #[default]
    Csv,
    /// Fields at fixed positions.
    FixedWidth,
    /// One JSON document.
    Json,
    /// One JSON document a line.
    Jsonl,
}

/// The format of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OutputFormat {
    /// UTF-8 CSV with a header row.
    Csv,
    /// One JSON object a row.
    Jsonl,
}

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
    /// A pipeline config with no field metadata: each file's header line completes it.
    Pipeline(Box<Pipeline>),
    Schema(Box<Schema>),
}

impl Profile {
    /// Loads a profile, a JSON Schema or a pipeline config, with the files that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Problems> {
        Self::load_with_metadata(path.as_ref(), None)
    }

    /// Like [`Profile::load`], with a file of field metadata for a pipeline config.
    pub fn load_with_metadata(path: &Path, metadata: Option<&Path>) -> Result<Self, Problems> {
        Self::compile(&Document::read(path)?, metadata)
    }

    /// Compiles `text` as if it had been read from `path`.
    pub fn from_text(path: impl AsRef<Path>, text: &str) -> Result<Self, Problems> {
        Self::compile(&Document::new(path.as_ref(), text.as_bytes())?, None)
    }

    fn compile(document: &Document, metadata: Option<&Path>) -> Result<Self, Problems> {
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
            let pipeline = Pipeline::new(document, metadata)?;
            (pipeline.base.clone(), Some(Format::Csv), pipeline.into_body())
        } else if schema::is_bare(&value).map_err(|doubt| document.problem("/format", &doubt))? {
            (ProfileSpec::default(), None, Body::Schema(Schema::new(&value, document, "")?))
        } else {
            let spec: ProfileSpec = document.parse()?;
            compiler.refuse_foreign_keys(spec.format, &value);
            let body = match spec.format {
                Format::Csv | Format::FixedWidth => Body::Table(Box::new(compiler.table(&spec))),
                Format::Json | Format::Jsonl => Body::Schema(Schema::of_profile(spec.schema.as_ref(), document)?),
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
        let profile = Self {
            name: escape::name(document.path.file_name().unwrap_or_default()),
            sha256: document.sha256.clone(),
            format,
            encoding: spec.encoding.and_then(|label| compiler.accept("/encoding", label.parse())),
            file_name: spec
                .file_name_pattern
                .and_then(|source| compiler.accept("/fileNamePattern", Pattern::new(&source))),
            min_records: spec.min_records,
            max_records: spec.max_records,
            source_language: spec.source_language,
            body,
            files: document.named.lock().iter().chain([&document.path]).cloned().collect(),
        };
        compiler.finish(profile)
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

    /// The files that it was compiled from: those that it names, and then its own.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The path of its own file, as text.
    pub fn path(&self) -> String {
        self.files.last().map(escape::name).unwrap_or_default()
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        match &self.body {
            Body::Table(table) => Some(table),
            Body::Pipeline(pipeline) => Some(&pipeline.provisional),
            Body::Schema(_) => None,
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

/// A JSON file, kept as text so that a problem can be shown at its place.
#[derive(Clone, Debug)]
pub(crate) struct Document {
    path: PathBuf,
    text: String,
    sha256: String,
    named: Arc<Mutex<Vec<PathBuf>>>,
}

impl Document {
    fn read(path: &Path) -> Result<Self, Problems> {
        Self::new(path, &std::fs::read(path).map_err(|error| Problems::of_file(path, error))?)
    }

    fn new(path: &Path, bytes: &[u8]) -> Result<Self, Problems> {
        let text = decode(bytes).map_err(|why| Problems::of_file(path, why))?;
        Ok(Self { path: path.to_owned(), text, sha256: hex(&Sha256::digest(bytes)), named: Arc::default() })
    }

    fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, Problems> {
        serde_json::from_str(&self.text).map_err(|error| {
            let line_start: usize =
                self.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            Problems::at(&self.path, &self.text, line_start + error.column().saturating_sub(1), &json::cause(&error))
        })
    }

    fn problem(&self, pointer: &str, message: &str) -> Problems {
        let message = if pointer.is_empty() { message.to_owned() } else { format!("{message} (at {pointer})") };
        Problems::at(&self.path, &self.text, json::locate(&self.text, pointer), &message)
    }

    /// The path of a file that this one names.
    fn beside(&self, name: &str) -> PathBuf {
        let path = self.path.with_file_name("").join(name);
        self.named.lock().push(path.clone());
        path
    }
}

/// The text of a file that people edit: UTF-8, or what its byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err("this file is not UTF-8; save it as that") } else { Ok(text.into_owned()) }
}
