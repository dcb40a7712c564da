//! Tells an upload that broke off from a whole one, as far as its last bytes can.

use std::ffi::OsStr;
use std::fs::File;
use std::io;

use super::filer::Filer;
use crate::config::{Inbound, Truncated};
use intaked_engine::Profile;
use intaked_engine::Tail;

/// Transfer clients write in multiples of this. OpenSSH writes 255 of them at a time.
const BLOCK_BYTES: u64 = 1024;

/// After so many accepted files with a final line end, one without is suspect.
const HABIT_FILES: u32 = 3;

/// A text file that no marker or checksum vouches for.
pub struct UnconfirmedFile<'a> {
    pub profile: &'a Profile,
    pub tail: Tail,
    size: u64,
    policy: Truncated,
}

impl<'a> UnconfirmedFile<'a> {
    /// `None` for any other file. It leaves the file's position anywhere.
    pub fn read(inbound: &'a Inbound, path: &OsStr, mut file: &File, size: u64) -> io::Result<Option<Self>> {
        let Some(profile) = Self::profile(inbound, path, size) else { return Ok(None) };
        match Tail::of(profile, path, &mut file, size) {
            // It has shrunk since it settled, which the steps that follow notice.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            tail => Ok(tail?.map(|tail| Self { profile, tail, size, policy: inbound.truncated })),
        }
    }

    /// Whether a file is worth opening to look for [`UnconfirmedFile::evidence`].
    pub fn may_be_suspect(inbound: &'a Inbound, path: &OsStr, size: u64) -> bool {
        size >= BLOCK_BYTES && Self::profile(inbound, path, size).is_some()
    }

    fn profile(inbound: &'a Inbound, path: &OsStr, size: u64) -> Option<&'a Profile> {
        let is_vouched_for = inbound.names.marker.is_some() || inbound.names.checksum.is_some();
        inbound.profile(path).filter(|_| !is_vouched_for && size <= inbound.max_size)
    }

    /// Whether this sender's files have had a final line end, where that matters for this one.
    pub fn sender_ends_lines(&self, filer: &Filer) -> io::Result<bool> {
        Ok(self.tail == Tail::NoLineEnd
            && filer.ledger.line_end_streak(&filer.inbound.name, &self.profile.path())? >= HABIT_FILES)
    }

    /// Why the upload seems to have broken off, if it does.
    pub fn evidence(&self, sender_ends_lines: bool) -> Option<&'static str> {
        match self.tail {
            _ if self.size < BLOCK_BYTES => None,
            Tail::Nuls => Some("it ends in a run of NUL bytes, as a copy does that set the size first"),
            Tail::LineEnd => None,
            Tail::NoLineEnd if self.policy == Truncated::Accept => None,
            Tail::NoLineEnd if self.size.is_multiple_of(BLOCK_BYTES) => {
                Some("its last record has no line end, and its size is a multiple of 1,024 bytes")
            }
            Tail::NoLineEnd => sender_ends_lines
                .then_some("its last record has no line end, and the last three files that were accepted each had one"),
        }
    }
}
