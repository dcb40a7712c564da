//! Finds holes: runs of NUL bytes where part of an upload was never written.
//!
//! Windows and SMB set a file's size first and fill it in later, so a copy that breaks off has its
//! full size. A disk that loses a block leaves such a hole too.

use crate::report::{Failure, counted};

/// A disk loses whole sectors, so a run of NULs this long is always a hole.
const SECTOR_BYTES: usize = 512;

/// The offset and the failure for the first hole in `text`, which holds whole lines. A few NULs at
/// the end of a value are padding, as databases and C programs export it.
pub fn find_hole(text: &[u8], ends_file: bool) -> Option<(usize, Failure)> {
    let mut at = 0;
    while let Some(gap) = memchr::memchr(0, &text[at..]) {
        let start = at + gap;
        let length = text[start..].iter().take_while(|&&byte| byte == 0).count();
        at = start + length;
        let is_hole = match text.get(at) {
            _ if length >= SECTOR_BYTES => true,
            Some(next) => length >= 4 && next.is_ascii_alphanumeric(),
            None => ends_file,
        };
        if is_hole {
            let amount = if length < SECTOR_BYTES { counted(length, "NUL byte") } else { "a run of NUL bytes".into() };
            return Some((start, hole(&format!("the file has {amount} where text belongs"))));
        }
    }
    None
}

/// The failure for a hole. Rows may be missing, so the whole file is refused even if the profile only rejects bad rows.
pub fn hole(evidence: &str) -> Failure {
    Failure::finding("nul", format!("{evidence}; the upload broke off or the file is damaged, so send it again"))
}
