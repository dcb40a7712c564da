//! Cuts a stream into chunks of whole records, each of which any thread can read alone.

use std::io::{ErrorKind, Read};
use std::ops::Range;

use super::encoding::Encoding;
use super::lines::{self, LineEnds};
use super::{MAX_RECORD_BYTES, nul, record_too_long};
use crate::report::Failure;

const PAGE_BYTES: usize = 4096;

/// If this many bytes hold no end of a record, the record is past the limit.
const MAX_UNCUT_BYTES: usize = MAX_RECORD_BYTES + 64;

/// What follows a chunk.
#[derive(Clone, Debug, Default)]
pub enum Ending {
    /// Another chunk follows, and this chunk ends with a whole record.
    #[default]
    More,
    End,
    /// The rest of the file cannot be read. The chunk may stop in the middle of a record.
    Broken(Failure),
}

/// Why a chunk could not be read to its end.
#[derive(Clone, Debug)]
pub struct ReadError {
    pub failure: Failure,
    /// The line within the chunk, counted from 0.
    pub line: u32,
}

impl ReadError {
    pub fn new(failure: Failure, line: u32) -> Self {
        Self { failure, line }
    }

    /// The failure with its line in the file, for a chunk that starts on `first_line`.
    pub fn in_chunk_at(self, first_line: u64) -> Failure {
        self.failure.at_line(first_line + u64::from(self.line))
    }
}

#[derive(Debug, Default)]
pub struct Chunk {
    storage: Vec<u8>,
    range: Range<usize>,
    /// The offset of the chunk's first byte in the stream.
    pub offset: u64,
    pub ending: Ending,
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }

    /// The chunk's text and its ending, as [`as_text`] gives them.
    pub fn text(&self) -> (&str, Ending) {
        as_text(self.bytes(), &self.ending)
    }

    /// Copies `rest` to the chunk's start, and returns room for `length` more bytes. The room is aligned to a
    /// page, because the kernel copies to some unaligned addresses several times more slowly.
    fn start_with(&mut self, rest: &[u8], length: usize) -> &mut [u8] {
        let needed = rest.len() + length + PAGE_BYTES;
        if self.storage.len() < needed {
            self.storage = vec![0; needed + needed / 8];
        }
        let start = self.storage[rest.len()..].as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        self.range = start..start + rest.len();
        self.storage[self.range.clone()].copy_from_slice(rest);
        &mut self.storage[self.range.end..][..length]
    }
}

/// The text up to the first hole (see [`nul`]) or the first byte that is not UTF-8. In either case, the ending
/// becomes [`Ending::Broken`].
pub fn as_text<'a>(bytes: &'a [u8], ending: &Ending) -> (&'a str, Ending) {
    let (text, ending) = as_utf8(bytes, ending);
    match nul::find_hole(text.as_bytes(), matches!(ending, Ending::End)) {
        Some((start, failure)) => (&text[..start], Ending::Broken(failure)),
        None => (text, ending),
    }
}

/// Like [`as_text`], for a format in which NULs may pad a field of any length.
pub fn as_utf8<'a>(bytes: &'a [u8], ending: &Ending) -> (&'a str, Ending) {
    match (simdutf8::basic::from_utf8(bytes), ending) {
        (Ok(text), Ending::End) => (lines::without_ctrl_z(text), Ending::End),
        (Ok(text), _) => (text, ending.clone()),
        (Err(_), _) => {
            let good = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (good, Ending::Broken(Encoding::UTF8.invalid_byte_failure(&bytes[good.len()..])))
        }
    }
}

pub struct Source<'a> {
    input: Box<dyn Read + Send + 'a>,
    chunk_bytes: usize,
    /// Bytes that have been read. Those from `skipped` on have not been handed out yet.
    rest: Vec<u8>,
    skipped: usize,
    offset: u64,
    /// How many bytes `offset` moves on for these.
    pub width: fn(&[u8]) -> usize,
    /// What follows `rest`.
    ending: Ending,
    /// Whether the file goes on after the input, which then ends with a whole record.
    is_partial: bool,
    /// This many bytes without the end of a record end the stream with `limit_failure`.
    record_limit: usize,
    limit_failure: Failure,
}

impl<'a> Source<'a> {
    pub fn new(input: Box<dyn Read + Send + 'a>, chunk_bytes: usize, offset: u64) -> Self {
        Self {
            input,
            chunk_bytes,
            rest: Vec::new(),
            skipped: 0,
            offset,
            width: <[u8]>::len,
            ending: Ending::More,
            is_partial: false,
            record_limit: MAX_UNCUT_BYTES,
            limit_failure: record_too_long(""),
        }
    }

    /// Passes the input through `convert`. Nothing must have been read yet.
    pub fn convert<R: Read + Send + 'a>(self, convert: impl FnOnce(Box<dyn Read + Send + 'a>) -> R) -> Self {
        Self { input: Box::new(convert(self.input)), ..self }
    }

    /// Goes on with `input`, which starts with a record at `offset`, in place of what is left.
    pub fn jump_to(&mut self, offset: u64, input: Box<dyn Read + Send + 'a>, is_partial: bool) {
        self.rest.clear();
        (self.input, self.offset, self.is_partial) = (input, offset, is_partial);
        (self.skipped, self.ending) = (0, Ending::More);
    }

    /// Whether [`Source::next`] has given its last chunk.
    pub fn is_exhausted(&self) -> bool {
        !matches!(self.ending, Ending::More)
    }

    /// Replaces the usual limit on the length of a record.
    pub fn set_record_limit(&mut self, bytes: usize, failure: Failure) {
        self.record_limit = bytes;
        self.limit_failure = failure;
    }

    /// The next `length` bytes or all that are left, and what follows them.
    pub fn peek(&mut self, length: usize) -> (&[u8], &Ending) {
        let have = self.rest.len() - self.skipped;
        if have <= length && matches!(self.ending, Ending::More) {
            self.rest.drain(..std::mem::take(&mut self.skipped));
            let wanted = (length - have + 1).next_multiple_of(PAGE_BYTES);
            // Without room, `read_to_end` starts with reads of a few bytes.
            self.rest.reserve(wanted.min(PAGE_BYTES * 4));
            match self.input.by_ref().take(wanted as u64).read_to_end(&mut self.rest) {
                Ok(read) if read < wanted => self.ending = Ending::End,
                Ok(_) => {}
                Err(error) => self.ending = Ending::Broken(error.into()),
            }
        }
        let rest = &self.rest[self.skipped..];
        if rest.len() > length { (&rest[..length], &Ending::More) } else { (rest, &self.ending) }
    }

    /// The next `count` lines with their line ends. It stops at fewer lines once they hold `enough` bytes.
    pub fn peek_lines(&mut self, count: usize, enough: usize, ends: LineEnds) -> (&[u8], Ending) {
        let mut length = 0;
        let mut taken = 0;
        let mut window = PAGE_BYTES;
        while taken < count && length < enough {
            let (bytes, ending) = self.peek(window);
            let next = length + ends.first(&bytes[length..]).next;
            if next < bytes.len() {
                (length, taken) = (next, taken + 1);
            } else if !matches!(ending, Ending::More) {
                let (bytes, ending) = self.peek(window);
                return (bytes, ending.clone());
            } else if next - length > MAX_UNCUT_BYTES {
                return (self.peek(length).0, Ending::Broken(record_too_long("")));
            } else {
                window = (window * 2).min(length + MAX_UNCUT_BYTES + 1);
            }
        }
        (self.peek(length).0, Ending::More)
    }

    /// Reads the rest, only to see whether it can be read.
    pub fn drain(mut self) -> Result<(), Failure> {
        match self.ending {
            Ending::Broken(failure) => Err(failure),
            _ => Ok(std::io::copy(&mut self.input, &mut std::io::sink()).map(drop)?),
        }
    }

    /// Drops bytes that were peeked at.
    pub fn skip(&mut self, length: usize) {
        self.offset += (self.width)(&self.rest[self.skipped..][..length]) as u64;
        self.skipped += length;
    }

    /// Fills `chunk` with whole records. `cut` gets bytes that begin at the start of a record, and returns the
    /// end of any record in them.
    pub fn next(&mut self, chunk: &mut Chunk, cut: impl Fn(&[u8]) -> Option<usize>) {
        chunk.offset = self.offset;
        loop {
            let rest = &self.rest[std::mem::take(&mut self.skipped)..];
            // Doubling keeps the search through one long record linear.
            let length = match self.ending {
                Ending::More => self.chunk_bytes.max(rest.len().min(self.record_limit.saturating_sub(rest.len()) + 1)),
                _ => 0,
            };
            let mut room = chunk.start_with(rest, length);
            while !room.is_empty() && matches!(self.ending, Ending::More) {
                match self.input.read(room) {
                    Ok(0) => self.ending = Ending::End,
                    Ok(read) => room = &mut room[read..],
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => self.ending = Ending::Broken(error.into()),
                }
            }
            let unfilled = room.len();
            chunk.range.end += length - unfilled;
            chunk.ending = match &self.ending {
                Ending::End if self.is_partial => Ending::More,
                ending => ending.clone(),
            };
            self.rest.clear();
            if self.is_exhausted() {
                return;
            }
            match cut(chunk.bytes()) {
                Some(end) => {
                    self.rest.extend_from_slice(&chunk.bytes()[end..]);
                    chunk.range.end = chunk.range.start + end;
                    self.offset += (self.width)(chunk.bytes()) as u64;
                    return;
                }
                None if chunk.range.len() > self.record_limit => {
                    self.ending = Ending::Broken(self.limit_failure.clone());
                    chunk.ending = self.ending.clone();
                    return;
                }
                None => self.rest.extend_from_slice(chunk.bytes()),
            }
        }
    }
}
