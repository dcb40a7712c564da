//! The parts of a report that describe a file, rather than what is wrong with it.

use serde::{Deserialize, Serialize};

/// Counts of records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Records {
    /// Data records.
    pub total: u64,
    /// Data records with a finding.
    pub invalid: u64,
    /// Blank lines, comments and title lines.
    pub skipped: u64,
}

/// The file as it was delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileFacts {
    /// Its name. A byte that isn't UTF-8 is written `\xNN`, and a backslash `\\`.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// The hash of all its bytes, unless it was not read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// Which profile gave the verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProfileFacts {
    /// The profile's file name.
    pub name: String,
    /// The format that the file was read as.
    pub format: String,
    /// The hash of the profile's file.
    pub sha256: String,
    /// The language of the layout that the profile was written from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_language: Option<String>,
}

/// The output of a cleansing profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputFacts {
    /// Its file name.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// The hash of its bytes.
    pub sha256: String,
    /// The rows in it, without the header.
    pub rows: u64,
    /// The values that a warning let pass, and that a typed output holds as null because they are not of their type.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub nulled: u64,
}

/// Bytes that were made from the delivered ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// Their number.
    pub size: u64,
    /// Their hash.
    pub sha256: String,
}

/// One file of a set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberFacts {
    /// Its path in the archive.
    pub name: String,
    /// Its size, unpacked.
    pub size: u64,
    /// The hash of its unpacked bytes, unless they could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// How many records it has, unless it was only hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<Records>,
    /// The number of its findings.
    pub finding_count: u64,
}

pub(super) fn is_zero(count: &u64) -> bool {
    *count == 0
}
