//! The result of checking one file, and its renderings. One shape serves every format, from
//! `validate` and from the daemon alike.

mod delivery;
pub mod escape;
mod excerpt;
mod facts;
mod text;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::delivery::{Delivery, DeliveryId, Outcome, Reason, Release, SeriesPlace};
pub use self::excerpt::{BadRow, BadRows, Excerpt, RowContent, Wording};
use self::facts::is_zero;
pub use self::facts::{Content, FileFacts, MemberFacts, OutputFacts, ProfileFacts, Records};

/// How many findings, and how many warnings, a report lists. Its counts cover all.
pub const MAX_LISTED: usize = 1000;

/// The most bytes that the findings, or the warnings, may take as JSON. Only very long names and values reach it.
const MAX_LIST_BYTES: usize = 900_000;

/// Everything that is known about one checked file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The version of this shape.
    pub version: u32,
    /// The verdict on the file as it was delivered.
    pub status: Status,
    /// Whether `status` is [`Status::Valid`].
    pub valid: bool,
    /// Why the check could not be made, or not to the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// The first 1,000 findings, in file order.
    pub findings: Vec<Finding>,
    /// The number of all findings.
    pub finding_count: u64,
    /// The number of all findings, by schema path.
    pub findings_by_rule: BTreeMap<String, u64>,
    /// The first 1,000 warnings. They don't change the status.
    pub warnings: Vec<Finding>,
    /// The number of all warnings.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub warning_count: u64,
    /// How many records were read.
    pub records: Records,
    /// The file that was checked.
    pub file: FileFacts,
    /// What `pgp` and `prepare` made of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    /// The fingerprint of the key that signed the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<String>,
    /// What an archive unpacks to, if all of that was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpacked: Option<Content>,
    /// The files of a set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberFacts>,
    /// The profile that it was checked against, if one applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<ProfileFacts>,
    /// The cleansed output, where one was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<OutputFacts>,
    /// What the daemon did with the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
    /// The bad rows, for people. They are no part of the report's JSON.
    #[serde(skip)]
    pub excerpt: Excerpt,
}

/// The verdict, ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    /// The file keeps every rule.
    Valid,
    /// The file breaks a rule.
    Invalid,
    /// The check could not be made.
    Error,
}

/// One breach of one rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// A JSON Pointer to the value, such as `/rows/0/quantity`; empty for the file as a whole.
    pub instance_path: String,
    /// A JSON Pointer to the rule, such as `/columns/quantity/type`.
    pub schema_path: String,
    /// The kind of rule.
    pub keyword: String,
    /// The cause, for people. Its wording may change.
    pub message: String,
    /// The physical line, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// In a workbook, the cell, such as `Prices!C7`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cell: Option<String>,
    /// In a set, the name of the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
}

impl Finding {
    /// A finding on the file as a whole, under the profile's top-level key `keyword`.
    pub fn on_file(keyword: &str, message: impl Into<String>) -> Self {
        Self {
            instance_path: String::new(),
            schema_path: format!("/{keyword}"),
            keyword: keyword.to_owned(),
            message: message.into(),
            line: None,
            cell: None,
            member: None,
        }
    }

    /// The finding on a file with nothing in it.
    pub(crate) fn empty_file(keyword: &str) -> Self {
        Self::on_file(keyword, "the file is empty")
    }

    pub(crate) fn at_line(mut self, line: u64) -> Self {
        self.message = format!("line {line}: {}", self.message);
        self.line = Some(line);
        self
    }
}

/// Why a check could not be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The class of cause.
    pub kind: FailureKind,
    /// The cause, for people.
    pub message: String,
    /// The physical line, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// If this is set, the report gets a finding with this keyword instead of an error. Reading stops in both cases.
    #[serde(skip)]
    keyword: Option<&'static str>,
}

impl Failure {
    /// A failure that names no line.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), line: None, keyword: None }
    }

    /// A finding on the file as a whole, past which nothing is worth reading.
    pub(crate) fn finding(keyword: &'static str, message: impl Into<String>) -> Self {
        Self { keyword: Some(keyword), ..Self::new(FailureKind::Malformed, message) }
    }

    pub(crate) fn at_line(mut self, line: u64) -> Self {
        if self.kind.is_input_error() {
            self.message = format!("line {line}: {}", self.message);
            self.line = Some(line);
        }
        self
    }
}

/// Readers pass a [`Failure`] up inside an [`std::io::Error`]; any other error is the system's.
impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::new(FailureKind::Io, error.to_string()))
    }
}

impl From<Failure> for std::io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure)
    }
}

/// The class of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FailureKind {
    /// A byte is not in the file's encoding.
    Encoding,
    /// The file is not of its format.
    Malformed,
    /// The file is past a limit.
    Limit,
    /// The profile is broken, or doesn't fit the request.
    Profile,
    /// Reading or writing failed.
    Io,
}

impl FailureKind {
    /// Whether the file is to blame, rather than the set-up.
    pub fn is_input_error(self) -> bool {
        matches!(self, Self::Encoding | Self::Malformed | Self::Limit)
    }
}

impl Report {
    /// A report with nothing against the file yet.
    pub fn new(name: String, size: u64) -> Self {
        Self {
            version: 1,
            status: Status::Valid,
            valid: true,
            error: None,
            findings: Vec::new(),
            finding_count: 0,
            findings_by_rule: BTreeMap::new(),
            warnings: Vec::new(),
            warning_count: 0,
            records: Records::default(),
            file: FileFacts { name, size, sha256: None },
            content: None,
            signed_by: None,
            unpacked: None,
            members: Vec::new(),
            profile: None,
            output: None,
            delivery: None,
            excerpt: Excerpt::default(),
        }
    }

    /// Counts a finding, and lists it if there is room.
    pub fn add(&mut self, finding: Finding) {
        self.count(&finding.schema_path, 1);
        if self.findings.len() < MAX_LISTED {
            self.findings.push(finding);
        }
    }

    /// Adds a finding that explains the verdict better than any other, so it leads the list.
    pub fn add_first(&mut self, finding: Finding) {
        self.count(&finding.schema_path, 1);
        self.findings.insert(0, finding);
        self.findings.truncate(MAX_LISTED);
    }

    /// The hash by which duplicates are recognised: that of the data, however it was packed or encrypted.
    pub fn data_sha256(&self) -> Option<&str> {
        self.unpacked.as_ref().or(self.content.as_ref()).map(|content| &*content.sha256).or(self.file.sha256.as_deref())
    }

    /// Whether the file holds any data. One that doesn't has the same bytes every day.
    pub fn has_data(&self) -> bool {
        let is_unread = self.profile.as_ref().is_some_and(|profile| profile.format == "any");
        self.records.total > 0
            || self.members.iter().any(|member| member.records.is_none() && member.size > 0)
            || is_unread && self.content.as_ref().map_or(self.file.size, |content| content.size) > 0
    }

    /// Counts findings that are not listed.
    pub fn count(&mut self, schema_path: &str, findings: u64) {
        *self.findings_by_rule.entry(schema_path.to_owned()).or_default() += findings;
        self.finding_count += findings;
        self.worsen(Status::Invalid);
    }

    pub(crate) fn add_warning(&mut self, warning: Finding) {
        self.warning_count += 1;
        if self.warnings.len() < MAX_LISTED {
            self.warnings.push(warning);
        }
    }

    /// Drops the last findings and warnings where they would make the report too large to store.
    pub fn shorten_lists(&mut self) {
        for list in [&mut self.findings, &mut self.warnings] {
            let mut bytes = 0;
            list.retain(|finding| {
                let fits = bytes < MAX_LIST_BYTES;
                bytes += serde_json::to_vec_pretty(finding).map_or(0, |json| json.len());
                fits
            });
        }
    }

    /// Records why the check ended early.
    pub fn fail(&mut self, failure: Failure) {
        if let Some(keyword) = failure.keyword {
            return self.add_first(Finding { line: failure.line, ..Finding::on_file(keyword, failure.message) });
        }
        self.error = Some(failure);
        self.worsen(Status::Error);
    }

    fn worsen(&mut self, status: Status) {
        self.status = self.status.max(status);
        self.valid = false;
    }
}

/// A hash as `sha256sum` prints it.
pub fn hex(digest: &[u8]) -> String {
    base16ct::lower::encode_string(digest)
}

/// `1 record`, `2 records`, `2 deliveries`.
pub fn counted<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if count == N::from(1) => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ies"),
        None => format!("{count} {noun}s"),
    }
}
