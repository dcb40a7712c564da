//! A work entry's ticket: a file of JSON lines that only grows. A claim or a plan is synced
//! before it is acted on, so one that a crash tore was never acted on and is passed over.
//!
//! Users' disks hold this format between versions. Names are as [`escape::name`] writes them.
//!
//! [`escape::name`]: intaked_engine::report::escape::name

use intaked_engine::OutputFormat;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ledger::LineEnd;
use crate::spool::{FileStamp, FolderId};
use intaked_engine::report::{DeliveryId, Release, Report};

/// Version 2 only added keys and lines, so a ticket of version 1 reads as it is.
pub const VERSION: u32 = 2;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TicketLine<T, P> {
    /// The first line, written before anything is moved. A later one replaces it.
    Claim(T),
    /// Around a check that follows an unclean stop. One with no end brought the daemon down.
    Checking,
    Checked,
    /// Checking this file crashed the daemon three times; allow one more attempt.
    Suspected,
    /// Written before the claimed file itself is synced, with its hash. A sync that fails is
    /// reported only once, so if no plan follows, the bytes must be written again.
    Syncing(Option<String>),
    /// The last of these counts.
    Plan(P),
    /// What the plan had staged has been lost, so the entry starts over.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub version: u32,
    pub id: DeliveryId,
    /// The path under which it was delivered.
    pub name: String,
    pub received_at: Timestamp,
    /// Both are in the inbound folder, or for a retry in `quarantine`.
    pub file: SourceFile,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<(EntryFile, SourceFile)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// A missing final line end shows that this upload broke off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expects_line_end: bool,
}

/// A file to be claimed, and how to know it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub path: String,
    pub stamp: FileStamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retry {
    pub of: DeliveryId,
    pub release: Option<Release>,
    /// For a partial delivery. The claimed file is then its rejected rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
}

/// The delivered bytes of a partial delivery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Original {
    /// From `originals`.
    pub path: String,
    pub sha256: String,
}

impl Ticket {
    pub fn is_release(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.release.is_some())
    }

    /// For a retry of rejected rows: the partial delivery, and its original.
    pub fn rows_of(&self) -> Option<(DeliveryId, &Original)> {
        self.retry.as_ref().and_then(|retry| Some((retry.of, retry.original.as_ref()?)))
    }
}

/// The files of an entry. Each is named `<id>.<this>` in the work folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EntryFile {
    Ticket,
    File,
    Marker,
    Checksum,
    /// The report of the quarantined delivery that is retried.
    Report,
}

/// What is published where, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub report: Report,
    pub parts: Vec<Part>,
    /// Where the report of the plan before this one may be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdated: Vec<(Destination, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line_end: Option<LineEnd>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub role: PartKind,
    pub staged: Staged,
    pub place: Destination,
    /// Of the place's folder, when the part was staged.
    pub folder: FolderId,
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Staged {
    /// The claimed file itself serves.
    Claimed(EntryFile),
    /// As `.intaked-<id>-<n>.tmp` at the top of its place.
    Numbered(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    /// The bytes as they came.
    Delivered,
    Checksum,
    Output,
    Rejected,
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Destination {
    Accepted,
    Quarantine,
    Originals,
}

impl Staged {
    /// The number of a report that replaces the first. It is the highest.
    pub const SECOND_REPORT: u8 = 5;

    pub fn name(self, id: DeliveryId) -> String {
        match self {
            Self::Claimed(claimed) => format!("{id}.{claimed}"),
            Self::Numbered(number) => format!(".intaked-{id}-{number}.tmp"),
        }
    }
}

impl Plan {
    /// The format of the output, which its name's extension tells.
    pub fn output_format(&self) -> Option<OutputFormat> {
        let output = self.parts.iter().find(|part| part.role == PartKind::Output)?;
        output.path.rsplit('.').next()?.parse().ok()
    }
}

/// These numbers are in file names on users' disks, so they never change.
impl From<PartKind> for Staged {
    fn from(role: PartKind) -> Self {
        Self::Numbered(match role {
            PartKind::Delivered => 0,
            PartKind::Checksum => 1,
            PartKind::Output => 2,
            PartKind::Rejected => 3,
            PartKind::Report => 4,
        })
    }
}
