//! What a tabular format does to turn a chunk into rows.

use std::borrow::Cow;
use std::ops::Range;

use super::checker::Checker;
use crate::format::footer::LineFormat;
use crate::format::source::{Ending, ReadError, as_text};
use crate::profile::table::TypeLayout;

/// A chunk of whole records, as bytes and as text.
#[derive(Clone)]
pub struct Decoded<'a> {
    pub bytes: &'a [u8],
    /// Has the same offsets as `bytes`, but ends early at the first byte that cannot be decoded.
    pub text: &'a str,
    /// What follows `text`.
    pub ending: Ending,
    /// The offset of the first byte in the file.
    pub offset: u64,
}

impl Decoded<'_> {
    /// The first `length` bytes, as if the file ended there.
    pub fn prefix(&self, length: usize) -> Self {
        match self.text.get(..length) {
            Some(text) => Self { bytes: &self.bytes[..length], text, ending: Ending::End, offset: self.offset },
            None => self.clone(),
        }
    }
}

pub trait RecordReader: LineFormat + Sync {
    /// The first segment of a finding's `instancePath`: `rows` or `records`.
    fn path_segment(&self) -> &'static str;

    /// Finds where a chunk may end: the end of any record in `bytes`, which begin at the start of a record.
    /// Returns `None` if more bytes are needed.
    fn cut(&self, bytes: &[u8]) -> Option<usize>;

    /// The text that cells are spans of, and what follows it. The text may be made in `buffer`.
    fn decode<'a>(&self, bytes: &'a [u8], ending: &Ending, _buffer: &'a mut Vec<u8>) -> (&'a str, Ending) {
        as_text(bytes, ending)
    }

    /// Hands each record to `checker`, and returns the number of lines. After an error, the records
    /// before it still count, and nothing after it is read.
    fn read(&self, chunk: &Decoded<'_>, checker: &mut Checker<'_>) -> Result<u32, ReadError>;

    /// For each of the layout's columns, its text in the record at `raw`, which has been read as of that type.
    fn values(&self, chunk: &Decoded<'_>, raw: Range<usize>, layout: &TypeLayout) -> Vec<String>;

    /// Whether a record can take several lines, and still be one row in a spreadsheet.
    fn has_multi_line_rows(&self) -> bool {
        false
    }

    /// A record as the file of rejected rows shows it.
    fn raw_text<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        String::from_utf8_lossy(bytes)
    }

    /// Whether its records are lines of text, and so can have a footer.
    fn has_lines(&self) -> bool {
        true
    }

    /// The input's delimiter, if an output can use the same one.
    fn delimiter(&self) -> Option<u8> {
        None
    }

    /// For a sheet: see [`Collector::cells`](super::collector::Collector::cells).
    fn cell_names(&self) -> Vec<String> {
        Vec::new()
    }
}
