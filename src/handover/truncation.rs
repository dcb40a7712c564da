//! Detects an upload that broke off, as far as the file's last bytes reveal that.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::filer::Filer;
use crate::config::{Inbound, Route, Truncated};
use intaked_engine::Profile;
use intaked_engine::Tail;

/// Transfer clients write in multiples of this size. OpenSSH writes 255 such blocks at a time.
const BLOCK_BYTES: u64 = 1024;

/// After this many consecutive accepted files with a final line end, a file without one seems truncated.
const MIN_LINE_END_STREAK: u32 = 3;

/// A text file that no marker or checksum vouches for.
pub struct UnvouchedFile<'a> {
    pub profile: &'a Profile,
    pub tail: Tail,
    size: u64,
    policy: Truncated,
}

impl<'a> UnvouchedFile<'a> {
    /// Reads the end of the file, and moves its position. `None` unless it is a text file that nothing vouches for.
    pub fn read(inbound: &'a Inbound, path: &OsStr, mut file: &File, size: u64) -> io::Result<Option<Self>> {
        let Some(Route { profile, steps, .. }) = Self::route(inbound, path, size) else { return Ok(None) };
        if steps.prepare.is_some() && !starts_with_lines(file)? {
            return Ok(None);
        }
        match Tail::of(profile, path, &mut file, size) {
            // The file has shrunk since it settled, which the later steps notice.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            tail => Ok(tail?.map(|tail| Self { profile, tail, size, policy: inbound.truncated })),
        }
    }

    /// Whether a file is worth opening to look for [`UnvouchedFile::evidence`].
    pub fn may_be_truncated(inbound: &'a Inbound, path: &OsStr, size: u64) -> bool {
        size >= BLOCK_BYTES && Self::route(inbound, path, size).is_some()
    }

    fn route(inbound: &'a Inbound, path: &OsStr, size: u64) -> Option<&'a Route> {
        let is_vouched_for = inbound.name_rules.marker.is_some() || inbound.name_rules.checksum.is_some();
        // gpg itself notices a message that is cut off.
        let route = inbound.route(path).filter(|route| route.steps.pgp.is_none())?;
        (!is_vouched_for && size <= inbound.max_size).then_some(route)
    }

    /// Whether this file lacks a final line end although the sender's recent files had one.
    pub fn sender_ends_lines(&self, filer: &Filer) -> io::Result<bool> {
        Ok(self.tail == Tail::NoLineEnd
            && filer.ledger.line_end_streak(&filer.inbound.name, &self.profile.path())? >= MIN_LINE_END_STREAK)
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

/// The profile describes what `prepare` prints, so only the file can tell whether a line end is due at its end.
/// Packed data has control codes, EBCDIC has no LF, and an XML or JSON document shows its own end to its parser.
fn starts_with_lines(file: &File) -> io::Result<bool> {
    let mut start = vec![0; 64 << 10];
    let length = file.read_at(&mut start, 0)?;
    let start = &start[..length];
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let is_document = match text {
        [b'<', ..] => true,
        // In JSON Lines or a log, the next line starts in the same way.
        [bracket @ (b'{' | b'['), ..] => {
            text.split(|byte| *byte == b'\n').nth(1).and_then(<[u8]>::first) != Some(bracket)
        }
        _ => false,
    };
    let has_control_codes = start.iter().take(BLOCK_BYTES as usize).any(|byte| *byte < b'\t');
    Ok(!is_document && !has_control_codes && start.contains(&b'\n'))
}
