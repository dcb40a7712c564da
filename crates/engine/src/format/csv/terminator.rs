//! Turns records that end in a terminator, such as the `~` of X12, into lines.

use std::io::{self, BufRead, BufReader, Read};

use super::tokenizer::{Dialect, SPARE_ESCAPE};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Line ends are skipped here.
    BetweenRecords,
    FieldStart,
    InField,
    InQuotes,
    /// A quote here goes on with the quoted field.
    AfterQuotes,
}

/// A line end within a record is part of a value, so it gets an escape. The dialect must have one.
pub struct TerminatedRecords<R> {
    input: BufReader<R>,
    dialect: Dialect,
    terminator: Vec<u8>,
    state: State,
    /// Whether the last byte was an escape.
    is_escaped: bool,
    /// Bytes that have been read, but may be the start of a terminator.
    pending: Vec<u8>,
    lines: Vec<u8>,
    taken: usize,
}

impl<R: Read> TerminatedRecords<R> {
    pub fn new(input: R, dialect: &Dialect, terminator: &str) -> Self {
        Self {
            input: BufReader::with_capacity(32 << 10, input),
            dialect: dialect.clone(),
            terminator: terminator.into(),
            state: State::BetweenRecords,
            is_escaped: false,
            pending: Vec::new(),
            lines: Vec::new(),
            taken: 0,
        }
    }

    /// Converts `pending`, except for an end of it that may be the start of a terminator.
    fn convert(&mut self, is_last: bool) {
        let Self { dialect, terminator, pending, lines, .. } = self;
        let escape = dialect.escape.unwrap_or(SPARE_ESCAPE);
        let delimiter_end = dialect.delimiter.bytes().last();
        let (mut at, mut state) = (0, self.state);
        while let Some(&byte) = pending.get(at) {
            let is_line_end = matches!(byte, b'\n' | b'\r');
            let may_terminate = byte == terminator[0] && state != State::InQuotes;
            if may_terminate && !is_last && pending.len() - at < terminator.len() {
                break;
            } else if may_terminate && pending[at..].starts_with(terminator) {
                if std::mem::take(&mut self.is_escaped) {
                    lines.extend_from_slice(terminator);
                } else {
                    lines.push(b'\n');
                    state = State::BetweenRecords;
                }
                at += terminator.len();
                continue;
            }
            at += 1;
            if std::mem::take(&mut self.is_escaped) {
                lines.extend([escape, byte]);
                continue;
            } else if is_line_end && state == State::BetweenRecords {
                continue;
            } else if byte == escape && escape != SPARE_ESCAPE {
                self.is_escaped = true;
            } else if byte == escape || is_line_end && state != State::InQuotes {
                lines.extend([escape, byte]);
            } else {
                lines.push(byte);
            }
            state = match state {
                State::InQuotes if Some(byte) == dialect.quote => State::AfterQuotes,
                State::InQuotes => State::InQuotes,
                State::InField if Some(byte) == dialect.quote => State::InField,
                _ if Some(byte) == dialect.quote => State::InQuotes,
                _ if Some(byte) == delimiter_end => State::FieldStart,
                State::BetweenRecords | State::FieldStart if byte == b' ' && dialect.padded => state,
                _ => State::InField,
            };
        }
        lines.extend((is_last && std::mem::take(&mut self.is_escaped)).then_some(escape));
        pending.drain(..at);
        self.state = state;
    }
}

impl<R: Read> Read for TerminatedRecords<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.lines.len() {
            self.lines.clear();
            self.taken = 0;
            let bytes = self.input.fill_buf()?;
            let length = bytes.len();
            self.pending.extend_from_slice(bytes);
            self.input.consume(length);
            self.convert(length == 0);
            if length == 0 {
                break;
            }
        }
        let length = (&self.lines[self.taken..]).read(out)?;
        self.taken += length;
        Ok(length)
    }
}
