//! What the tracker gives to the hand-over, and what it hears back.

use std::ffi::OsStr;
use std::sync::Arc;

use crate::spool::FileStamp;

/// A path from the inbound folder.
pub type Name = Arc<OsStr>;

/// What shares one round of syncs, at most.
pub const BATCH_FILES: usize = 512;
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
    pub doubts_checksum: bool,
    /// It seemed cut off, and the sender has not resumed it in time.
    pub is_abandoned: bool,
}

impl ReadyFile {
    /// The file's name, then its companions'.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [Some(&self.file), self.marker.as_ref(), self.checksum.as_ref()].into_iter().flatten().map(|seen| &seen.name)
    }
}

/// What the hand-over did with a file that it was given.
#[derive(Debug)]
pub enum ClaimResult {
    Claimed,
    /// It was not the file that had settled.
    Changed,
    Mismatched,
    /// Its upload seems to have broken off, on this evidence.
    Suspect(&'static str),
    Failed(String),
}
