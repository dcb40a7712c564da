//! Compiles profile files into one checked model. Every problem with a profile is found here, with its place,
//! before any delivery is read.

mod action;
mod action_spec;
mod century;
mod column;
mod compile_table;
mod compiler;
mod describe;
mod document;
mod formats;
mod layout;
mod literal;
mod lookup;
mod output_type;
mod pipeline;
mod plain_words;
mod problem;
mod records;
pub(crate) mod schema;
pub(crate) mod set;
mod set_spec;
mod source;
mod spec;
mod specification;
pub(crate) mod table;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use self::compiler::Compiler;
use self::document::Document;
use self::formats::FormatSpec;
pub use self::formats::{Format, OutputFormat};
pub use self::problem::Problems;
use self::schema::Schema;
use self::set::Set;
pub use self::source::ProfileSource;
use self::source::Resources;
pub(crate) use self::spec::SheetSpec;
use self::spec::{ExtraColumns, ProfileSpec, RecordsSpec};
pub use self::specification::{ColumnSpecification, RecordSpecification, Specification};
use self::table::Table;
use crate::format::archive::Archive;
use crate::format::encoding::Encoding;
use crate::format::json;
use crate::report::{Failure, FailureKind, ProfileFacts, Report, Wording, counted, escape, hex};
use crate::rules::pattern::Pattern;

/// What a delivery must look like. Loading compiles it once; it then checks any number of files,
/// from any number of threads.
#[derive(Debug)]
pub struct Profile {
    name: String,
    sha256: String,
    description: Option<String>,
    source_language: Option<String>,
    /// `None` for a bare JSON Schema, which takes JSON or JSON Lines by the file's name.
    format: Option<FormatSpec>,
    pub(crate) sheet: Option<SheetSpec>,
    pub(crate) encoding: Option<Encoding>,
    pub(crate) file_name: Option<Pattern>,
    pub(crate) min_records: Option<u64>,
    pub(crate) max_records: Option<u64>,
    pub(crate) body: Body,
    files: Vec<PathBuf>,
    files_sha256: String,
}

#[derive(Debug)]
pub(crate) enum Body {
    Table(Box<Table>),
    Schema(Box<Schema>),
    Set(Set<Profile>),
    Any,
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
        let mut profile = Self::compile_document(document, metadata, false)?;
        let (path, files) = (document.path.clone(), document.resources.take_files());
        profile.files = files.keys().filter(|other| **other != path).chain([&path]).cloned().collect();
        let contents = profile.files.iter().filter_map(|path| files.get(path));
        profile.files_sha256 = profile.hash_files(contents);
        Ok((profile, ProfileSource { path, metadata: metadata.map(Path::to_owned), files }))
    }

    fn compile_document(document: &Document, metadata: Option<&Path>, is_member: bool) -> Result<Self, Problems> {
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
            (spec, Some(FormatSpec::One(Format::Csv)), Body::Table(Box::new(table)))
        } else if schema::is_bare(&value).map_err(|why| document.problem("/format", &why))? {
            (ProfileSpec::default(), None, Body::Schema(Schema::new(&value, document, "")?))
        } else {
            let spec: ProfileSpec = document.parse()?;
            compiler.refuse_foreign_keys(spec.format, &value);
            let is_pair = spec.format.takes(Format::Csv) && spec.format.takes(Format::Excel);
            let is_other_list = matches!(spec.format, FormatSpec::Either(_)) && !is_pair;
            compiler.problem_if(is_other_list, "", "format", r#"the only list of formats is ["csv", "excel"]"#);
            let body = match spec.format.main() {
                Format::Csv | Format::FixedWidth | Format::Excel => Body::Table(Box::new(compiler.table(&spec))),
                Format::Set if is_member => {
                    return Err(document.problem("/format", "a member of a set cannot be a set"));
                }
                Format::Set => Body::Set(Self::compile_set(&spec, &mut compiler)?),
                Format::Any => Body::Any,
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
            description: spec.description.or_else(|| value["description"].as_str().map(String::from)),
            source_language: spec.source_language,
            body,
            sheet: spec.sheet,
            files: Vec::new(),
            files_sha256: String::new(),
        };
        compiler.finish(profile)
    }

    fn compile_set(spec: &ProfileSpec, compiler: &mut Compiler<'_>) -> Result<Set<Self>, Problems> {
        let specs = spec.members.as_deref().unwrap_or_default();
        compiler.problem_if(specs.is_empty(), "", "members", "a set needs members");
        let mut members = Vec::new();
        for (index, member) in specs.iter().enumerate() {
            let pointer = format!("/members/{index}");
            let document = match serde_json::from_str::<String>(member.profile.get()) {
                Ok(path) => compiler.document.read_beside(path)?,
                Err(_) => compiler.document.part(&format!("{pointer}/profile"), member.profile.get()),
            };
            let profile = Self::compile_document(&document, None, true)?;
            let message =
                "a set is filed as it came, so a member's profile cannot reject rows, change values or write an output";
            compiler.problem_if(profile.output_format().is_some(), &pointer, "profile", message);
            let is_repeated = specs[..index].iter().any(|other| other.glob == member.glob);
            compiler.problem_if(is_repeated, &pointer, "match", "another member has this match");
            members.extend(compiler.member(index, member, profile));
        }
        let mut tables: Vec<_> = (members.iter_mut())
            .map(|member| match &mut member.profile.body {
                Body::Table(table) => (&*member.source, Some(&mut **table)),
                _ => (&*member.source, None),
            })
            .collect();
        let references = spec.references.iter().flatten().enumerate();
        let references = references.filter_map(|(index, spec)| compiler.reference(index, spec, &mut tables)).collect();
        Ok(Set { members, references, ignores_extra: spec.extra_members == Some(ExtraColumns::Ignore) })
    }

    /// What the profile asks of a file, in words for its sender.
    pub fn specification(&self) -> Specification {
        let mut specification = match &self.body {
            Body::Table(table) => describe::table(table, self.takes(Format::Excel), self.takes(Format::Csv)),
            Body::Schema(schema) => describe::schema(schema, self.format.map(FormatSpec::main)),
            Body::Set(set) => describe::set(set, Self::specification),
            Body::Any => Specification { rules: vec!["The file may be of any kind.".into()], ..Default::default() },
        };
        let is_text = !matches!(self.format, Some(FormatSpec::One(Format::Excel | Format::Set | Format::Any)));
        let rules = [
            is_text.then(|| format!("Text is encoded in {}.", self.encoding.unwrap_or(Encoding::UTF8))),
            self.file_name.as_ref().map(|name| format!("The file's name matches the pattern {}.", name.source)),
            self.min_records.map(|least| format!("The file has at least {}.", counted(least, "record"))),
            self.max_records.map(|most| format!("The file has at most {}.", counted(most, "record"))),
        ];
        specification.rules.extend(rules.into_iter().flatten());
        Specification { description: self.description.clone(), ..specification }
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

    /// Whether the profile has a column of this name. With several record types, the name is `type.column`.
    pub fn has_column(&self, name: &str) -> bool {
        self.table().is_some_and(|table| table.find_column(name).is_some())
    }

    /// The files that the profile was compiled from: those that it names, and then its own.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// A hash that changes when the content of any of [`Profile::files`] does.
    pub fn files_sha256(&self) -> &str {
        &self.files_sha256
    }

    /// Whether any of [`Profile::files`] now has other content on disk. A file that cannot be read doesn't count.
    pub fn is_outdated(&self) -> bool {
        let contents = self.files.iter().map(std::fs::read).collect::<Result<Vec<_>, _>>();
        contents.is_ok_and(|contents| self.hash_files(contents.iter()) != self.files_sha256)
    }

    fn hash_files<'a>(&self, contents: impl Iterator<Item = &'a Vec<u8>>) -> String {
        hex(&contents.fold(Sha256::new_with_prefix(&self.sha256), Sha256::chain_update).finalize())
    }

    /// The path of the profile's own file, as text.
    pub fn path(&self) -> String {
        self.files.last().map(escape::name).unwrap_or_default()
    }

    /// Whether a file of this name may hold far more than its size says.
    pub fn may_unpack(&self, name: &[u8]) -> bool {
        self.takes(Format::Excel)
            || self.takes(Format::Set)
            || !self.takes(Format::Any) && Archive::split(name).0.is_some()
    }

    /// Whether [`check_stream`](crate::check_stream) cannot read its files.
    pub fn needs_seeking(&self) -> bool {
        self.takes(Format::Set)
    }

    pub(crate) fn takes(&self, format: Format) -> bool {
        self.format.is_some_and(|stated| stated.takes(format))
    }

    /// Its words for the rules that the `report` is about. Those of a set come from its members.
    pub(crate) fn wordings(&self, report: &Report) -> Vec<Wording> {
        match &self.body {
            Body::Table(table) => describe::table_wordings(table, report),
            Body::Schema(schema) => describe::schema_wordings(schema, report),
            Body::Set(_) | Body::Any => Vec::new(),
        }
    }

    /// Whether it has columns, and so can give good and rejected rows.
    pub fn has_rows(&self) -> bool {
        self.table().is_some()
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        match &self.body {
            Body::Table(table) => Some(table),
            _ => None,
        }
    }

    /// The format that a file of this `name` is read as. Fails if the caller has `asked` for a format that the
    /// profile rules out.
    pub(crate) fn format_of(&self, asked: Option<Format>, name: &[u8]) -> Result<Format, Failure> {
        let name = name.to_ascii_lowercase();
        match (self.format, asked) {
            (Some(stated), None) => Ok(stated.main()),
            (Some(stated), Some(asked)) if stated.takes(asked) => Ok(asked),
            (None, Some(asked @ (Format::Json | Format::Jsonl))) => Ok(asked),
            (None, None) if name.ends_with(b".jsonl") || name.ends_with(b".ndjson") => Ok(Format::Jsonl),
            (None, None) => Ok(Format::Json),
            (stated, Some(asked)) => {
                let stated = stated.map_or(Format::Json, FormatSpec::main);
                Err(Failure::new(
                    FailureKind::Profile,
                    format!("the input format is given as {asked}, but the profile is for {stated}"),
                ))
            }
        }
    }

    /// How the report on a file of this name describes the profile.
    pub fn facts_for(&self, name: &std::ffi::OsStr) -> Option<ProfileFacts> {
        self.format_of(None, Archive::split(name.as_encoded_bytes()).1).ok().map(|format| self.facts(format))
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
