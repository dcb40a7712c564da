//! One strict CSV tokenizer. It does no I/O: a chunk's text goes in, and fields come out as
//! spans of it.
//!
//! Unlike the csv crate it refuses an unclosed quote and text after a closing one, as either
//! would silently merge records.

use std::ops::Range;

use super::special_bytes::SpecialBytes;
use crate::format::lines::LineEnds;
use crate::format::source::{Ending, ReadError};
use crate::format::{MAX_COLUMNS, MAX_RECORD_BYTES, record_too_long};
use crate::report::{Failure, FailureKind};

/// The delimiters that are tried where a profile states none.
pub const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];

#[derive(Clone, Debug)]
pub struct Dialect {
    /// Never empty.
    pub delimiter: String,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// A line that starts with this is skipped.
    pub comment: Option<String>,
    /// Whether spaces may stand around a quoted field.
    pub padded: bool,
    /// Whether the text was made from a sheet of a workbook.
    pub is_sheet: bool,
}

/// In a sheet's text, it stands before a letter that names a control character, as `J` names the line feed.
pub const SHEET_ESCAPE: u8 = 0x1b;

/// The escape of a text that needs one, though its profile states none.
pub const SPARE_ESCAPE: u8 = 0x10;

impl Default for Dialect {
    fn default() -> Self {
        Self { delimiter: ",".into(), quote: Some(b'"'), escape: None, comment: None, padded: true, is_sheet: false }
    }
}

/// A field's text, without its quotes.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    start: u32,
    end: u32,
    pub quoted: bool,
    /// Whether the text holds escapes, so that [`Dialect::unescape`] is needed to get the value.
    pub escaped: bool,
}

impl Field {
    /// Where its text is in the chunk.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub fn text<'a>(&self, chunk: &'a str, trim: bool) -> &'a str {
        let text = &chunk[self.start as usize..self.end as usize];
        let is_padding = |byte: Option<&u8>| matches!(byte, Some(b' ' | b'\t'));
        if trim && (is_padding(text.as_bytes().first()) || is_padding(text.as_bytes().last())) && !self.quoted {
            return text.trim_matches([' ', '\t']);
        }
        text
    }
}

#[inline]
pub fn is_blank(chunk: &str, fields: &[Field]) -> bool {
    fields.iter().all(|field| field.text(chunk, true).is_empty())
}

impl Dialect {
    /// Rows whose first cell starts with `comment` are skipped.
    pub fn of_sheet(comment: Option<&str>) -> Self {
        let comment = comment.map(|mark| format!("\"{mark}"));
        Self { escape: Some(SHEET_ESCAPE), comment, is_sheet: true, ..Self::default() }
    }

    pub fn with_delimiter(&self, delimiter: &str) -> Self {
        Self { delimiter: delimiter.to_owned(), ..self.clone() }
    }

    /// Appends the value of an escaped field. An escape before an ordinary character, as in
    /// `C:\temp`, is itself ordinary.
    pub fn unescape(&self, field: &Field, text: &str, out: &mut String) {
        let bytes = text.as_bytes();
        let is_special = |at: usize| {
            let is_syntax = [self.quote, self.escape, Some(b'\n'), Some(b'\r')].contains(&bytes.get(at).copied());
            at < bytes.len() && (is_syntax || text[at..].starts_with(|c| self.delimiter.starts_with(c)))
        };
        let quote = self.quote.filter(|_| field.quoted);
        let mut copied = 0;
        if let Some((a, b)) = quote.or(self.escape).zip(self.escape.or(quote)) {
            let mut escaped = None;
            for at in memchr::memchr2_iter(a, b, bytes) {
                if self.is_sheet && bytes[at] == SHEET_ESCAPE {
                    out.push_str(&text[copied..at]);
                    out.extend(bytes.get(at + 1).map(|letter| char::from(letter & 0x1f)));
                    copied = text.len().min(at + 2);
                } else if escaped != Some(at) && is_special(at + 1) {
                    out.push_str(&text[copied..at]);
                    (copied, escaped) = (at + 1, Some(at + 1));
                }
            }
        }
        out.push_str(&text[copied..]);
    }

    /// The trimmed values of `fields`, for where speed doesn't matter.
    pub fn values(&self, chunk: &str, fields: &[Field]) -> Vec<String> {
        let value = |field: &Field| {
            let mut value = String::new();
            self.unescape(field, field.text(chunk, true), &mut value);
            value
        };
        fields.iter().map(value).collect()
    }
}

#[derive(Clone, Debug)]
pub struct RecordSpan {
    /// Without its line end.
    pub span: Range<usize>,
    /// The line on which it starts, from 0.
    pub line: u32,
    pub has_line_end: bool,
    pub is_comment: bool,
}

pub struct Tokenizer<'a> {
    text: &'a [u8],
    dialect: &'a Dialect,
    ending: &'a Ending,
    pub(super) specials: SpecialBytes<'a>,
    /// Where the next record starts, and on which line.
    at: usize,
    line: u32,
}

impl<'a> Tokenizer<'a> {
    pub fn new(text: &'a [u8], dialect: &'a Dialect, ending: &'a Ending) -> Self {
        let delimiter = dialect.delimiter.as_bytes()[0];
        let specials = SpecialBytes::new(
            text,
            [delimiter, dialect.quote.unwrap_or(delimiter), dialect.escape.unwrap_or(delimiter), b'\n', b'\r'],
        );
        Self { text, dialect, ending, specials, at: 0, line: 0 }
    }

    /// How many bytes and lines the records so far took.
    pub fn position(&self) -> (usize, u32) {
        (self.at, self.line)
    }

    /// Reads the next record into `fields`.
    #[inline(always)]
    pub fn next(&mut self, fields: &mut Vec<Field>) -> Result<Option<RecordSpan>, ReadError> {
        let (start, line) = (self.at, self.line);
        fields.clear();
        if start == self.text.len() {
            return self.ending_error(start, line).map_or(Ok(None), Err);
        }
        let is_comment =
            self.dialect.comment.as_ref().is_some_and(|mark| self.text[start..].starts_with(mark.as_bytes()));
        let end = if is_comment {
            start + LineEnds::ASCII.first(&self.text[start..]).length
        } else {
            self.read_fields(fields)?
        };
        if end - start > MAX_RECORD_BYTES {
            return Err(ReadError::new(record_too_long(""), line));
        }
        let line_end = LineEnds::ASCII.width(&self.text[end..]);
        if line_end == 0
            && let Some(stop) = self.ending_error(start, line)
        {
            return Err(stop);
        }
        self.at = end + line_end;
        self.line += u32::from(line_end > 0);
        self.specials.seek(self.at);
        Ok(Some(RecordSpan { span: start..end, line, has_line_end: line_end > 0, is_comment }))
    }

    /// Returns where the record ends.
    #[inline(always)]
    fn read_fields(&mut self, fields: &mut Vec<Field>) -> Result<usize, ReadError> {
        let text = self.text;
        let delimiter = self.dialect.delimiter.as_bytes();
        let first_line = self.line;
        let mut start = self.at;
        if let [delimiter] = *delimiter {
            // Most fields have no quotes. A local copy of the cursor stays in registers.
            let mut cursor = self.specials.cursor;
            loop {
                let at = cursor.next(&self.specials);
                if text.get(at) != Some(&delimiter) || fields.len() + 1 == MAX_COLUMNS {
                    self.specials.cursor = cursor.before(at, text.len());
                    break;
                }
                fields.push(Field { start: start as u32, end: at as u32, quoted: false, escaped: false });
                start = at + 1;
            }
        }
        let mut escaped = false;
        // The field that ends at the next delimiter, if it is a quoted one.
        let mut quoted_field: Option<Field> = None;
        loop {
            let at = self.specials.next();
            let byte = text.get(at).copied().unwrap_or(b'\n');
            let is_delimiter = byte == delimiter[0] && (delimiter.len() == 1 || text[at..].starts_with(delimiter));
            if is_delimiter || byte == b'\n' || byte == b'\r' {
                fields.push(quoted_field.take().unwrap_or(Field {
                    start: start as u32,
                    end: at as u32,
                    quoted: false,
                    escaped,
                }));
                if !is_delimiter {
                    return Ok(at);
                }
                if fields.len() == MAX_COLUMNS {
                    return Err(ReadError::new(
                        Failure::new(FailureKind::Limit, "the record has more than the limit of 16,384 columns"),
                        first_line,
                    ));
                }
                (start, escaped) = (at + delimiter.len(), false);
                if delimiter.len() > 1 {
                    self.specials.seek(start);
                }
            } else if Some(byte) == self.dialect.escape {
                escaped = true;
                self.skip_escaped(at);
            } else if Some(byte) == self.dialect.quote && (at == start || self.is_padding(&text[start..at])) {
                quoted_field = Some(self.read_quoted(at, first_line)?);
            }
        }
    }

    /// Reads from the quote at `open` to the one that closes it, and checks what follows.
    #[inline(always)]
    fn read_quoted(&mut self, open: usize, first_line: u32) -> Result<Field, ReadError> {
        let (text, line) = (self.text, self.line);
        let mut escaped = false;
        let close = loop {
            let at = self.specials.next();
            match text.get(at) {
                Some(&byte) if byte == text[open] => {
                    if text.get(at + 1) != Some(&byte) {
                        break at;
                    }
                    escaped = true;
                    self.specials.next();
                }
                Some(b'\n' | b'\r') => self.count_line_end(at),
                Some(&byte) if Some(byte) == self.dialect.escape => {
                    escaped = true;
                    self.skip_escaped(at);
                }
                Some(_) => {}
                None => return Err(self.quote_error(at, line, first_line)),
            }
        };
        let delimiter = self.dialect.delimiter.as_bytes();
        let mut after = &text[close + 1..];
        loop {
            match after {
                [first, ..] if *first == delimiter[0] && (delimiter.len() == 1 || after.starts_with(delimiter)) => {
                    break;
                }
                [] | [b'\n' | b'\r', ..] => break,
                [first, rest @ ..] if self.is_padding(&[*first]) => after = rest,
                _ => return Err(self.quote_error(close, line, first_line)),
            }
        }
        Ok(Field { start: open as u32 + 1, end: close as u32, quoted: true, escaped })
    }

    fn is_padding(&self, bytes: &[u8]) -> bool {
        self.dialect.padded && bytes.iter().all(|byte| matches!(byte, b' ' | b'\t'))
    }

    /// A CRLF counts at its LF.
    fn count_line_end(&mut self, at: usize) {
        self.line += u32::from(LineEnds::ASCII.width(&self.text[at..]) == 1);
    }

    fn skip_escaped(&mut self, escape: usize) {
        let line_end = LineEnds::ASCII.width(&self.text[escape + 1..]);
        self.line += u32::from(line_end > 0);
        self.specials.seek((escape + 1 + line_end.max(1)).min(self.text.len()));
    }

    /// The error that cut the text short, if the chunk's ending is [`Ending::Broken`].
    fn ending_error(&self, start: usize, first_line: u32) -> Option<ReadError> {
        let Ending::Broken(failure) = self.ending else { return None };
        let line = if self.text.len() - start > MAX_RECORD_BYTES { first_line } else { self.line };
        Some(ReadError::new(failure.clone(), line))
    }

    /// The error for a quoted field that opened on `line`. `at` is the end of the text, or a quote that cannot
    /// close the field.
    #[cold]
    fn quote_error(&self, at: usize, line: u32, first_line: u32) -> ReadError {
        let malformed = |message: &str| ReadError::new(Failure::new(FailureKind::Malformed, message), line);
        if at - self.at > MAX_RECORD_BYTES {
            ReadError::new(record_too_long("; a quote in it may never be closed"), first_line)
        } else if at == self.text.len() {
            let unclosed = "a quote opens here and is never closed; close it, or check that the file is not cut off";
            self.ending_error(self.at, first_line).unwrap_or_else(|| malformed(unclosed))
        } else if self.line > line {
            malformed(
                "a quote opens here and is not closed before the next quoted field; close it, and double any quote inside it",
            )
        } else {
            malformed(
                "text follows a closing quote; double a quote inside a quoted field, or check the delimiter, quote and escape",
            )
        }
    }
}
