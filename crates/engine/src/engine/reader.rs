//! What a tabular format does to turn a chunk into rows.

use std::borrow::Cow;

use super::checker::Checker;
use crate::format::footer::Lines;
use crate::format::source::{Ending, ReadError, as_text};

/// Some whole records.
#[derive(Clone)]
pub struct Decoded<'a> {
    pub bytes: &'a [u8],
    /// It has the same offsets as `bytes`, and ends early where they are no text.
    pub text: &'a str,
    /// What follows `text`.
    pub ending: Ending,
    /// Of the first byte in the file.
    pub offset: u64,
}

impl Decoded<'_> {
    /// As if the file ended after so many bytes.
    pub fn prefix(&self, length: usize) -> Self {
        match self.text.get(..length) {
            Some(text) => Self { bytes: &self.bytes[..length], text, ending: Ending::End, offset: self.offset },
            None => self.clone(),
        }
    }
}

pub trait RecordReader: Lines + Sync {
    /// How paths name its records: `rows` or `records`.
    fn noun(&self) -> &'static str;

    /// The end of some record in `bytes`, which start with one. `None` asks for more bytes.
    fn cut(&self, bytes: &[u8]) -> Option<usize>;

    /// The text that cells are spans of, and what follows it. The text may be made in `buffer`.
    fn decode<'a>(&self, bytes: &'a [u8], ending: &Ending, _buffer: &'a mut Vec<u8>) -> (&'a str, Ending) {
        as_text(bytes, ending)
    }

    /// Hands each record to `checker`, and returns the number of lines. After an error, the records
    /// before it still count, and nothing after it is read.
    fn read(&self, chunk: &Decoded<'_>, checker: &mut Checker<'_>) -> Result<u32, ReadError>;

    /// A record as the file of rejected rows shows it.
    fn raw<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        String::from_utf8_lossy(bytes)
    }

    /// Whether its records are lines of text, and so can have a footer.
    fn has_lines(&self) -> bool {
        true
    }

    /// The input's delimiter, where an output can have it too.
    fn delimiter(&self) -> Option<u8> {
        None
    }
}
