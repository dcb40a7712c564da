//! The state that compiling a profile gathers: its rules, and its problems. A part with a problem
//! is replaced by a harmless one, so that one run finds them all.

use std::collections::HashMap;

use super::document::Document;
use super::formats::{Format, FormatSpec};
use super::literal::BaseYear;
use super::problem::{Problems, nearest};
use super::spec::ColumnSpec;
use crate::report::escape::segment;
use crate::rules::fault::RuleBook;

/// More than anyone reads, and each costs a pass over the file.
const MAX_PROBLEMS: usize = 50;

/// The keys that only some formats have. All others are for every format that has columns.
const DIALECT_KEYS: [&str; 4] = ["delimiter", "quote", "escape", "recordTerminator"];
const FIXED_KEYS: [&str; 4] = ["recordLength", "framing", "positions", "byteOrder"];
const JSON_KEYS: [&str; 4] = ["schema", "encoding", "minRecords", "maxRecords"];
const SET_KEYS: [&str; 3] = ["members", "references", "extraMembers"];
const COMMON_KEYS: [&str; 7] =
    ["$schema", "$id", "description", "format", "version", "sourceLanguage", "fileNamePattern"];

pub struct Compiler<'a> {
    pub document: &'a Document,
    pub book: RuleBook,
    /// The JSON Pointer to a column in the profile's file, for columns that are not at `/columns/<index>`.
    pub column_pointers: HashMap<usize, String>,
    /// The `baseYear` at the top of the profile.
    pub default_base_year: Option<BaseYear>,
    pub is_pipeline_config: bool,
    problems: Vec<(String, String)>,
}

impl<'a> Compiler<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self {
            document,
            book: RuleBook::default(),
            column_pointers: HashMap::new(),
            default_base_year: None,
            is_pipeline_config: false,
            problems: Vec::new(),
        }
    }

    pub fn base_year(&self, column: &ColumnSpec) -> Option<i16> {
        column.base_year.or(self.default_base_year).map(|year| year.0)
    }

    pub fn problem(&mut self, pointer: &str, message: impl Into<String>) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push((pointer.to_owned(), message.into()));
        }
    }

    /// Notes a problem at `key` within `pointer`, if `is_wrong`.
    pub fn problem_if(&mut self, is_wrong: bool, pointer: &str, key: &str, message: &str) {
        if is_wrong {
            self.problem(&format!("{pointer}/{key}"), message);
        }
    }

    pub fn ok_or_problem<T>(&mut self, pointer: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.problem(pointer, message)).ok()
    }

    /// The position of `name` among `known`. If it is missing, notes a problem that calls it a `noun`, such as
    /// "column".
    pub fn find(&mut self, pointer: &str, noun: &str, name: &str, known: &[&str]) -> Option<usize> {
        let found = known.iter().position(|other| *other == name);
        if found.is_none() {
            let near = nearest(name, known.iter().copied()).map(|near| format!("; did you mean '{near}'?"));
            self.problem(pointer, format!("there is no {noun} '{name}'{}", near.unwrap_or_default()));
        }
        found
    }

    /// Reports keys that do nothing in this format, because they are most likely mistakes.
    pub fn refuse_foreign_keys(&mut self, spec: FormatSpec, profile: &serde_json::Value) {
        let format = spec.main();
        for key in profile.as_object().into_iter().flat_map(|keys| keys.keys().map(String::as_str)) {
            let is_own = match format {
                _ if COMMON_KEYS.contains(&key) => true,
                Format::Any => false,
                Format::Set => SET_KEYS.contains(&key),
                Format::Json | Format::Jsonl => JSON_KEYS.contains(&key) || key == "records" && format == Format::Json,
                _ if key == "sheet" => format == Format::Excel,
                _ if key == "encoding" || key == "finalNewline" => format != Format::Excel || spec.takes(Format::Csv),
                _ if DIALECT_KEYS.contains(&key) => spec.takes(Format::Csv),
                _ if FIXED_KEYS.contains(&key) => format == Format::FixedWidth,
                _ if key == "header" || key == "extraColumns" => format != Format::FixedWidth,
                _ => key != "schema" && !SET_KEYS.contains(&key),
            };
            let article = if matches!(format, Format::Excel | Format::Any) { "an" } else { "a" };
            self.problem_if(!is_own, "", &segment(key), &format!("{article} {format} profile has no {key}"));
        }
    }

    pub fn finish<T>(self, compiled: T) -> Result<T, Problems> {
        let mut problems = Problems::default();
        for (pointer, message) in &self.problems {
            problems.add(self.document.problem(pointer, message));
        }
        problems.or(compiled)
    }
}
