//! Physical lines. LF, CRLF and CR each end one, in any mix.

use std::ops::Range;

/// DOS programs end a text file with this.
pub const CTRL_Z: u8 = 0x1a;

/// The bytes that end a line in some encoding.
#[derive(Clone, Copy, Debug)]
pub struct LineEnds {
    lf: u8,
    cr: u8,
    /// EBCDIC's own "new line".
    nl: u8,
}

/// A line at the start of some bytes.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub length: usize,
    /// Where the next line starts. It equals `length` if this line has no line end.
    pub next: usize,
}

impl LineEnds {
    pub const ASCII: Self = Self { lf: b'\n', cr: b'\r', nl: b'\n' };
    pub const EBCDIC: Self = Self { lf: 0x25, cr: 0x0d, nl: 0x15 };

    /// The length of the line end that `bytes` starts with, or 0.
    #[inline]
    pub fn width(self, bytes: &[u8]) -> usize {
        match *bytes {
            [cr, lf, ..] if cr == self.cr && (lf == self.lf || lf == self.nl) => 2,
            [end, ..] => usize::from(end == self.lf || end == self.cr || end == self.nl),
            [] => 0,
        }
    }

    #[inline]
    pub fn first(self, bytes: &[u8]) -> Line {
        let length = memchr::memchr3(self.lf, self.cr, self.nl, bytes).unwrap_or(bytes.len());
        Line { length, next: length + self.width(&bytes[length..]) }
    }

    /// Each line's bytes without its end, and whether it has one.
    pub fn ranges(self, bytes: &[u8], mut at: usize) -> impl Iterator<Item = (Range<usize>, bool)> {
        std::iter::from_fn(move || {
            let (start, line) = (at, self.first(&bytes[at..]));
            at += line.next;
            (line.next > 0).then_some((start..start + line.length, line.next > line.length))
        })
    }

    /// The start of the last line that begins before `limit`, or `None` if that is the first line. The result
    /// is never between a CR and its LF, provided that `limit` is within `bytes`.
    pub fn last_line_start(self, bytes: &[u8], limit: usize) -> Option<usize> {
        let last = |before: usize| memchr::memrchr3(self.lf, self.cr, self.nl, &bytes[..before]);
        let end = last(limit.checked_sub(1)?)?;
        Some(if self.width(&bytes[end..]) == 2 { last(end)? + 1 } else { end + 1 })
    }
}

/// Where a chunk of lines may end. At least one byte is left for the next chunk, so a file's last chunk always
/// holds its last line.
pub fn cut(bytes: &[u8]) -> Option<usize> {
    LineEnds::ASCII.last_line_start(bytes, bytes.len())
}

/// The number of line ends.
pub fn count(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Each line with its offset, without its end.
pub fn split(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at;
        let line = LineEnds::ASCII.first(&text.as_bytes()[at..]);
        at += line.next;
        (line.next > 0).then(|| (start, &text[start..start + line.length]))
    })
}

/// The offset of a final Ctrl-Z, which at most one line end may follow. Without one, the length of `bytes`.
pub fn before_ctrl_z(bytes: &[u8]) -> usize {
    let line = [&b"\r\n"[..], b"\n", b"\r"].iter().find_map(|end| bytes.strip_suffix(*end)).unwrap_or(bytes);
    match line.iter().rev().take_while(|&&byte| byte == CTRL_Z).count() {
        0 => bytes.len(),
        marks => line.len() - marks,
    }
}

pub fn without_ctrl_z(text: &str) -> &str {
    &text[..before_ctrl_z(text.as_bytes())]
}
