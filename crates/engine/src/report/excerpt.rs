//! What a person needs besides the findings: the bad rows themselves, and the profile's words for its rules.
//! It is taken during the check, because the file may be gone, and the profile changed, when somebody looks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The rows and rules that a report's findings are about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    /// The rows of the listed findings, as far as they fit in half a MiB.
    pub tables: Vec<BadRows>,
    /// One for each broken rule that is about columns.
    pub wordings: Vec<Wording>,
    /// In a set, each member's number of findings by schema path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, BTreeMap<String, u64>>,
}

/// The bad rows of one record type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BadRows {
    /// In a set, the name of the member.
    pub member: Option<String>,
    /// Empty in a profile that has one type only.
    pub record_type: String,
    /// The profile's columns that the file has, in the file's order.
    pub columns: Vec<String>,
    /// In file order.
    pub rows: Vec<BadRow>,
}

/// One record that has a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BadRow {
    /// The line on which it starts.
    pub line: u64,
    /// Its row in a spreadsheet that opens the file, if values with line ends make that differ from `line`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet_row: Option<u64>,
    /// What it holds. Values are masked and cut as in messages.
    pub content: RowContent,
}

/// What a [`BadRow`] holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum RowContent {
    /// One for each column, as delivered.
    Values(Vec<String>),
    /// The text of a record that could not be split into its columns.
    Unsplit(String),
}

/// How a profile speaks to the sender about one of its rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wording {
    /// In a set, the name of the member.
    pub member: Option<String>,
    /// As in the rule's findings.
    pub schema_path: String,
    /// The columns that the rule is about.
    pub columns: Vec<String>,
    /// The column's `message`.
    pub message: Option<String>,
    /// The `description` of the column or the check.
    pub description: Option<String>,
    /// What a good value or record is, in plain words.
    pub expected: String,
}

impl Excerpt {
    /// Its rows stop once they take this much.
    pub(crate) const MAX_BYTES: usize = 512 << 10;

    /// Whether it has nothing to store.
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.wordings.is_empty() && self.counts.is_empty()
    }

    /// Adds what there is room for of the excerpt of a set's `member`.
    pub(crate) fn add_member(&mut self, member: &str, own: Self) {
        if self.tables.iter().flat_map(|table| &table.rows).map(BadRow::bytes).sum::<usize>() < Self::MAX_BYTES {
            self.tables.extend(own.tables.into_iter().map(|table| BadRows { member: Some(member.into()), ..table }));
        }
        self.wordings
            .extend(own.wordings.into_iter().map(|wording| Wording { member: Some(member.into()), ..wording }));
    }
}

impl BadRow {
    /// About what it takes in memory.
    pub(crate) fn bytes(&self) -> usize {
        match &self.content {
            RowContent::Values(values) => values.iter().map(|value| size_of::<String>() + value.len()).sum(),
            RowContent::Unsplit(text) => text.len(),
        }
    }
}
