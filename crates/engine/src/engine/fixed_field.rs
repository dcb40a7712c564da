//! Reads the fields of one fixed-width record.

use std::fmt::Write;
use std::ops::Range;

use crate::format::encoding::{Encoding, NOT_ASCII};
use crate::format::fixed::trimmed;
use crate::format::stored::{NumberError, Storage, TOO_LONG};
use crate::profile::table::{FieldLayout, FixedOptions, TypeLayout};
use crate::report::escape::shown;
use crate::report::{Failure, hex};
use crate::rules::batch::{Cell, CellState, CellWriter, Texts, Values};
use crate::rules::check::Condition;
use crate::rules::column::Column;
use crate::rules::decimal::Decimal;

/// One record. `text` has as many bytes as `raw`: it is either the same text, or the result of
/// [`FieldReader::ascii_view`].
#[derive(Clone, Copy)]
pub struct View<'c, 'o> {
    pub raw: &'c [u8],
    pub text: &'c str,
    /// The text of the whole chunk, and where the record starts in it.
    chunk: &'c str,
    start: usize,
    /// False if the ASCII view has replaced some character, so that fields must be decoded from `raw`.
    is_text_complete: bool,
    /// Where each character starts, if positions count characters and some take several bytes.
    offsets: &'o [usize],
}

impl View<'_, '_> {
    pub fn length(&self) -> usize {
        self.offsets.len().checked_sub(1).unwrap_or(self.raw.len())
    }

    /// The byte range of the positions in `span`, cut off at the record's end.
    #[inline]
    fn bytes(&self, span: &Range<usize>) -> Range<usize> {
        let offset = |position: usize| {
            if self.offsets.is_empty() {
                position.min(self.raw.len())
            } else {
                self.offsets[position.min(self.length())]
            }
        };
        offset(span.start)..offset(span.end)
    }
}

pub struct FieldReader {
    encoding: Encoding,
    options: FixedOptions,
    ascii_view: [u8; 256],
    has_sensitive: bool,
}

impl FieldReader {
    pub fn new(encoding: Encoding, options: FixedOptions, has_sensitive: bool) -> Self {
        Self { encoding, options, ascii_view: encoding.ascii_view(), has_sensitive }
    }

    pub fn ascii(&self, byte: u8) -> u8 {
        self.ascii_view[usize::from(byte)]
    }

    /// The bytes as ASCII, with [`NOT_ASCII`] for every other character's bytes.
    pub fn ascii_view<'a>(&self, raw: &[u8], buffer: &'a mut Vec<u8>) -> &'a str {
        buffer.clear();
        match self.encoding.is_ebcdic() {
            true => buffer.extend(raw.iter().map(|&byte| self.ascii(byte))),
            false => buffer.extend(raw.iter().map(|&byte| if byte.is_ascii() { byte } else { NOT_ASCII })),
        }
        simdutf8::basic::from_utf8(buffer).unwrap_or_default()
    }

    /// Makes the view of the record `raw`, which starts at `start` in the text of its `chunk`.
    #[inline(always)]
    pub fn view<'c, 'o>(
        &self,
        raw: &'c [u8],
        chunk: &'c str,
        start: usize,
        offsets: &'o mut Vec<usize>,
    ) -> View<'c, 'o> {
        let text = &chunk[start..][..raw.len()];
        offsets.clear();
        if !self.options.cuts_bytes && !raw.is_ascii() {
            offsets.extend(text.char_indices().map(|(offset, _)| offset).chain([text.len()]));
        }
        let is_text_complete = !self.options.cuts_bytes || memchr::memchr(NOT_ASCII, text.as_bytes()).is_none();
        View { raw, text, chunk, start, is_text_complete, offsets }
    }

    /// Fails if a text field has bytes that are not in the file's encoding.
    #[inline]
    pub fn check_encoding(&self, view: View<'_, '_>, layout: &TypeLayout) -> Result<(), Failure> {
        if view.is_text_complete || matches!(self.encoding, Encoding::Page(_) | Encoding::Latin1) {
            return Ok(());
        }
        let texts = layout.fields.iter().filter(|field| field.stored.storage == Storage::Text);
        let mut beyond_ascii = texts.map(|field| &view.raw[view.bytes(&field.span)]).filter(|raw| !raw.is_ascii());
        beyond_ascii.try_for_each(|raw| self.encoding.decode(raw, &mut String::new()))
    }

    /// Whether a record meets one of the conditions that choose its type.
    #[inline]
    pub fn meets(&self, view: View<'_, '_>, layout: &TypeLayout, condition: &Condition) -> bool {
        let columns = &layout.record.columns;
        let mut written = String::new();
        let mut values = Values::default();
        let column = (&layout.fields[condition.column], &columns[condition.column]);
        let (cell, error) = self.cell(view, column, CellWriter::detached(&mut written, &mut values));
        let text = Texts { input: view.chunk, written: &written }.text(cell);
        error.is_none() && condition.is_met_by(columns, text, cell.state(), None)
    }

    pub fn text(&self, view: View<'_, '_>, column: (&FieldLayout, &Column)) -> String {
        let mut written = String::new();
        let (cell, _) = self.cell(view, column, CellWriter::detached(&mut written, &mut Values::default()));
        Texts { input: view.chunk, written: &written }.text(cell).to_owned()
    }

    /// The cell, and what is wrong with it if it is a stored number that cannot be read.
    #[inline(always)]
    pub fn cell(
        &self,
        view: View<'_, '_>,
        (field, column): (&FieldLayout, &Column),
        writer: CellWriter<'_>,
    ) -> (Cell, Option<NumberError>) {
        let bytes = view.bytes(&field.span);
        if field.stored.storage != Storage::Text {
            return stored_cell(&view.raw[bytes.clone()], &view.text.as_bytes()[bytes], field, column, writer);
        }
        let from_record_start = &view.chunk.as_bytes()[view.start..];
        let bytes = if field.trim { trimmed(from_record_start, bytes) } else { bytes };
        if !view.is_text_complete && from_record_start[bytes.clone()].contains(&NOT_ASCII) {
            // Decoding cannot fail here, because `check_encoding` has accepted the record.
            return (writer.text(CellState::AsRead, |out| _ = self.encoding.decode(&view.raw[bytes], out)), None);
        }
        (Cell::in_input(view.start + bytes.start..view.start + bytes.end), None)
    }

    pub fn explain(&self, view: View<'_, '_>, field: &FieldLayout, error: NumberError) -> String {
        let raw = &view.raw[view.bytes(&field.span)];
        let storage = field.stored.storage;
        // Bad bytes in a number usually mean that the record has shifted, so they may belong to a sensitive column.
        let mut message =
            format!("the bytes {} ", if self.has_sensitive { "***".into() } else { hex(raw).to_uppercase() });
        if !storage.is_binary() && !self.has_sensitive {
            let _ = write!(message, "({}) ", shown(&self.text_or_hex(raw), false));
        }
        message + &format!("are no {storage} number: it has {error}")
    }

    /// The bytes as text if they are text, and otherwise in hexadecimal.
    pub fn text_or_hex(&self, bytes: &[u8]) -> String {
        let mut text = String::new();
        let is_text = self.encoding.decode(bytes, &mut text).is_ok()
            && (!self.options.has_binary_fields || !text.contains(char::is_control));
        if is_text { text } else { hex(bytes).to_uppercase() }
    }
}

/// `text` is the ASCII view of `raw`.
#[inline]
fn stored_cell(
    raw: &[u8],
    text: &[u8],
    field: &FieldLayout,
    column: &Column,
    writer: CellWriter<'_>,
) -> (Cell, Option<NumberError>) {
    let in_hex = |out: &mut String| out.push_str(&hex(raw).to_uppercase());
    if field.stored.storage == Storage::Bytes {
        return (writer.text(CellState::Plain, in_hex), None);
    }
    let scaled = |(units, scale)| {
        let implied = if scale == 0 { column.numbers.implied } else { 0 };
        Decimal::new(units, scale).and_then(|number| number.shift(implied)).ok_or(TOO_LONG)
    };
    let cell = match field.stored.number(raw, text).and_then(|number| number.map(scaled).transpose()) {
        // With "severity": "warning" the row is still written, so the cell keeps its bytes in hexadecimal.
        Err(error) => return (writer.text(CellState::Unreadable, in_hex), Some(error)),
        Ok(None) => writer.text(CellState::Plain, |_| ()),
        // A date or code that is stored as a number needs its leading zeros.
        Ok(Some(number))
            if !column.rules.value_type.is_number()
                && field.stored.storage == Storage::Zoned
                && number >= Decimal::default() =>
        {
            writer.text(CellState::Plain, |out| _ = write!(out, "{:0>width$}", number.to_string(), width = raw.len()))
        }
        Ok(Some(number)) => writer.number(number),
    };
    (cell, None)
}
