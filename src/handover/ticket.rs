//! A work entry's ticket: JSON lines, which `journal.rs` only ever adds to. A claim or a plan is synced before it is acted
//! on, so a line that a crash cut short was never acted on, and is skipped.
//!
//! Users' disks hold this format between versions. Names are as [`escape::name`] writes them.
//!
//! [`escape::name`]: intaked_engine::report::escape::name

use intaked_engine::OutputFormat;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Destination;
use crate::ledger::LineEnd;
use crate::spool::{FileStamp, FolderId};
use intaked_engine::report::{DeliveryId, Excerpt, Reason, Release, Report, SeriesPlace};

/// Version 2 only added keys and lines, so a ticket of version 1 reads as it is.
pub const VERSION: u32 = 2;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TicketLine<T, P> {
    /// The first line, written before anything is moved. A later `Claim` line replaces it.
    Claim(T),
    /// Written before the check of an entry that was found at start-up. If no `Checked` line follows, the
    /// check crashed the daemon.
    Checking,
    Checked,
    /// Checking this file crashed the daemon three times; allow one more attempt.
    #[serde(rename = "suspected")]
    CrashLoop,
    /// Written before the claimed file itself is synced, with its hash. A sync that fails is
    /// reported only once, so if no plan follows, the bytes must be written again.
    Syncing(Option<String>),
    /// The file is good, but ahead of its turn in a series.
    Waiting(SeriesPlace),
    /// Only the last plan in the ticket counts.
    Plan(P),
    /// What the plan had staged has been lost, so the entry starts over.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub version: u32,
    pub id: DeliveryId,
    /// The path under which the file was delivered.
    pub name: String,
    pub received_at: Timestamp,
    /// The file and its companions are claimed from the inbound folder, or for a retry from `quarantine`.
    pub file: SourceFile,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<(EntryFile, SourceFile)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Whether a missing final line end means that this upload broke off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expects_line_end: bool,
    /// An operator's decision that the file need not wait for the earlier numbers of its series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap_release: Option<Release>,
    /// An operator's decision that the file goes to quarantine rather than wait for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given_up: bool,
}

/// A file to be claimed, with the stamp that shows whether it is still the same file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub path: String,
    pub stamp: FileStamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retry {
    pub of: DeliveryId,
    pub release: Option<Release>,
    /// Why that delivery was quarantined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Set when a partial delivery is retried. The claimed file is then its file of rejected rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
}

/// The delivered bytes of a partial delivery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Original {
    /// Relative to the `originals` folder.
    pub path: String,
    pub sha256: String,
}

/// What an operator has decided about a delivery's place in its series.
#[derive(Clone, Copy, Debug)]
pub enum SeriesRuling {
    /// It was waiting for earlier numbers, and is released.
    SkipGap,
    /// It was waiting for earlier numbers, and goes to quarantine.
    GiveUp,
    /// It was quarantined as `series`, and is released.
    AnyNumber,
    /// It was quarantined as `volume`, and is released.
    AnyVolume,
}

impl Ticket {
    pub fn is_release(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.release.is_some())
    }

    /// Whether an operator has asked for it to be filed.
    pub fn is_requested(&self) -> bool {
        self.retry.is_some() || self.gap_release.is_some() || self.is_given_up
    }

    pub fn series_ruling(&self) -> Option<SeriesRuling> {
        match self.retry.as_ref().filter(|_| self.is_release()).and_then(|retry| retry.reason) {
            Some(Reason::Volume) => Some(SeriesRuling::AnyVolume),
            _ if self.is_given_up => Some(SeriesRuling::GiveUp),
            Some(Reason::Series) => Some(SeriesRuling::AnyNumber),
            _ => self.gap_release.as_ref().map(|_| SeriesRuling::SkipGap),
        }
    }

    /// For a retry of rejected rows: the partial delivery, and its original.
    pub fn rows_retry(&self) -> Option<(DeliveryId, &Original)> {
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
    #[serde(default, skip_serializing_if = "Excerpt::is_empty")]
    pub excerpt: Excerpt,
    pub parts: Vec<Part>,
    /// The paths at which the previous plan may have left its report.
    #[serde(rename = "outdated", default, skip_serializing_if = "Vec::is_empty")]
    pub stale_reports: Vec<(Destination, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line_end: Option<LineEnd>,
}

/// One file that a delivery publishes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    #[serde(rename = "role")]
    pub kind: PartKind,
    pub staged: Staged,
    #[serde(rename = "place")]
    pub destination: Destination,
    /// The identity that the destination folder had when the part was staged.
    pub folder: FolderId,
    pub path: String,
}

/// Where a part waits until it is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Staged {
    /// The claimed file itself is published, from the work folder.
    Claimed(EntryFile),
    /// The part is `.intaked-<id>-<n>.tmp` in the staging folder of its destination.
    Numbered(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartKind {
    /// The bytes as they came.
    Delivered,
    Checksum,
    /// What `pgp` and `prepare` made of them.
    Content,
    Output,
    Rejected,
    Report,
    Receipt,
    /// The receipt's `problems.csv`.
    Problems,
}

impl<T, P> TicketLine<T, P> {
    /// Whether the entry is filed rightly even if the line is lost, or arrives late.
    pub fn is_hint(&self) -> bool {
        matches!(self, Self::Checking | Self::Checked | Self::CrashLoop | Self::Syncing(_))
    }
}

impl Staged {
    /// The number of a report that replaces the first one.
    pub const SECOND_REPORT: u8 = 5;
    /// The number of a published report that is being removed.
    pub const REMOVED_REPORT: u8 = 9;
    pub const PREFIX: &str = ".intaked-";

    /// Every name under which the delivery may have staged a part.
    pub fn all_names(id: DeliveryId) -> impl Iterator<Item = String> {
        (0..=Self::REMOVED_REPORT).map(move |number| Self::Numbered(number).name(id))
    }

    pub fn name(self, id: DeliveryId) -> String {
        match self {
            Self::Claimed(entry_file) => format!("{id}.{entry_file}"),
            Self::Numbered(number) => format!("{}{id}-{number}.tmp", Self::PREFIX),
        }
    }
}

impl Plan {
    /// The format of the output, which its name's extension tells.
    pub fn output_format(&self) -> Option<OutputFormat> {
        let output = self.parts.iter().find(|part| part.kind == PartKind::Output)?;
        output.path.rsplit('.').next()?.parse().ok()
    }
}

/// These numbers are in file names on users' disks, so they never change.
impl From<PartKind> for Staged {
    fn from(kind: PartKind) -> Self {
        Self::Numbered(match kind {
            PartKind::Delivered => 0,
            PartKind::Checksum => 1,
            PartKind::Output => 2,
            PartKind::Rejected => 3,
            PartKind::Report => 4,
            PartKind::Content => 6,
            PartKind::Receipt => 7,
            PartKind::Problems => 8,
        })
    }
}
