//! The last lines of a file, where a footer would be.
//!
//! No chunk ends among these lines, so a footer that is found by counting back from the end lies wholly in the
//! last chunk.

use std::borrow::Cow;
use std::ops::Range;

use crate::format::MAX_RECORD_BYTES;
use crate::format::csv::{Dialect, Tokenizer};
use crate::format::lines::{CTRL_Z, LineEnds};
use crate::format::source::Ending;

/// One value of a line.
pub struct LineValue {
    pub text: String,
    pub is_in_number_column: bool,
}

/// How far back from the end a footer may start: at most `lines` lines that aren't blank, within `bytes` bytes.
#[derive(Clone, Copy)]
pub struct FooterLimit {
    pub lines: usize,
    bytes: usize,
}

/// What the search for a footer needs to know about a format's lines.
pub trait LineFormat {
    fn line_ends(&self) -> LineEnds;

    fn text<'b>(&self, line: &'b [u8]) -> Cow<'b, str> {
        String::from_utf8_lossy(line)
    }

    /// Whether the line is empty, or a row of empty fields.
    fn is_blank(&self, line: &[u8]) -> bool;

    /// Splits the line into values as if it were a record. Returns `None` if the line cannot be a footer, as
    /// when a `const` column identifies its record type.
    fn cells(&self, line: &str) -> Option<Vec<LineValue>>;

    /// Where each record in `bytes` starts, up to the first that cannot be read.
    fn record_starts(&self, bytes: &[u8]) -> Vec<usize>;
}

/// Whether a character leaves a line blank, in any format.
pub fn is_blank_char(c: char) -> bool {
    c.is_whitespace() || c == char::from(CTRL_Z)
}

impl FooterLimit {
    pub const NONE: Self = Self { lines: 0, bytes: 0 };

    /// How far back from the end an unstated footer is looked for.
    pub const UNSTATED: Self = Self { lines: 12, bytes: 16 << 10 };

    /// The limit for a footer that the profile states as this many lines.
    pub fn stated(lines: usize) -> Self {
        Self { lines, bytes: 1 << 20 }
    }

    /// The last lines of `bytes` that aren't blank, in reverse order, and the offset at which the search stopped.
    pub fn last_lines(self, lines: &dyn LineFormat, bytes: &[u8]) -> (Vec<Range<usize>>, usize) {
        let ends = lines.line_ends();
        let floor = bytes.len().saturating_sub(self.bytes);
        let (mut found, mut end) = (Vec::new(), bytes.len());
        while found.len() < self.lines && end > floor {
            let start = ends.last_line_start(&bytes[floor..], end - floor).map(|start| floor + start);
            let Some(start) = start.or((floor == 0).then_some(0)) else { return (found, floor) };
            let line = start..start + ends.first(&bytes[start..]).length;
            found.extend((!lines.is_blank(&bytes[line.clone()])).then_some(line));
            end = start;
        }
        (found, end)
    }

    /// The part of `bytes` in which a chunk may end.
    pub fn cuttable<'b>(self, lines: &dyn LineFormat, bytes: &'b [u8]) -> &'b [u8] {
        // A record that is just within its limit must still find its end.
        let end = if bytes.len() > MAX_RECORD_BYTES { bytes.len() } else { self.last_lines(lines, bytes).1 + 1 };
        &bytes[..end.min(bytes.len())]
    }
}

impl LineFormat for Dialect {
    fn line_ends(&self) -> LineEnds {
        LineEnds::ASCII
    }

    fn is_blank(&self, line: &[u8]) -> bool {
        let is_syntax = |byte: &u8| self.delimiter.as_bytes().contains(byte) || Some(*byte) == self.quote;
        line.iter().all(|byte| byte.is_ascii() && is_blank_char((*byte).into()) || is_syntax(byte))
    }

    fn cells(&self, line: &str) -> Option<Vec<LineValue>> {
        let mut fields = Vec::new();
        let texts = match Tokenizer::new(line.as_bytes(), self, &Ending::End).next(&mut fields) {
            Ok(Some(record)) if record.is_comment => return None,
            Ok(_) => self.values(line, &fields),
            Err(_) => line.split(&self.delimiter).map(String::from).collect(),
        };
        Some(texts.iter().map(|text| LineValue { text: text.trim().to_owned(), is_in_number_column: false }).collect())
    }

    fn record_starts(&self, bytes: &[u8]) -> Vec<usize> {
        let mut tokenizer = Tokenizer::new(bytes, self, &Ending::End);
        let mut fields = Vec::new();
        let next = |_: &usize| tokenizer.next(&mut fields).ok()?.map(|_| tokenizer.position().0);
        std::iter::successors(Some(0), next).collect()
    }
}
