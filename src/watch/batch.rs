//! The files that the tracker gives to the hand-over, and the results that come back.

use std::ffi::OsStr;
use std::sync::Arc;

use crate::spool::FileStamp;

/// A path relative to the inbound folder.
pub type Name = Arc<OsStr>;

/// The limits of a batch, whose files share one round of syncs.
pub const BATCH_FILES: usize = 256;
pub const BATCH_BYTES: u64 = 4 << 20;

/// Small files go in batches and large ones singly, so that neither waits behind the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Small,
    Large,
}

impl Lane {
    pub fn of(bytes: u64) -> Self {
        if bytes <= BATCH_BYTES { Self::Small } else { Self::Large }
    }
}

#[derive(Clone, Debug)]
pub struct SettledFile {
    pub name: Name,
    pub stamp: FileStamp,
}

#[derive(Clone, Debug)]
pub struct ReadyFile {
    pub file: SettledFile,
    pub marker: Option<SettledFile>,
    pub checksum: Option<SettledFile>,
    /// The checksum file is older than the file, so a mismatch means wait, not quarantine.
    pub checksum_may_be_stale: bool,
    /// The file seemed truncated, and the sender has not resumed the upload within `resume_within`.
    pub is_abandoned: bool,
}

impl ReadyFile {
    /// The file's name, then its companions'.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [Some(&self.file), self.marker.as_ref(), self.checksum.as_ref()]
            .into_iter()
            .flatten()
            .map(|settled| &settled.name)
    }
}

/// What the hand-over did with a file that it was given.
#[derive(Debug)]
pub enum ClaimResult {
    Claimed,
    /// The file has changed since it settled.
    Changed,
    /// The file does not match its checksum file, which may be stale.
    ChecksumMismatch,
    /// The upload seems to have broken off. The text gives the evidence.
    MaybeTruncated(&'static str),
    Failed(String),
}
