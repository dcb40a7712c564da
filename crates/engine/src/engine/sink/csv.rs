//! CSV with a header row. A field has quotes only where it needs them.

use std::io;

use wide::u8x16;

use super::file::SharedFile;
use super::interface::{Encoder, Rows, Sink};
use super::layout::{ColumnSource, OutputLayout};
use crate::rules::batch::Row;
use crate::rules::fault::Faults;
use crate::rules::record::RecordType;

/// A field shorter than this is copied, and searched for bytes that need quoting, without a loop.
const WINDOW: usize = 32;

pub struct CsvSink<'a> {
    layout: OutputLayout<'a>,
    delimiter: u8,
    file: &'a dyn SharedFile,
}

impl<'a> CsvSink<'a> {
    pub fn new(layout: OutputLayout<'a>, input_delimiter: Option<u8>, file: &'a dyn SharedFile) -> io::Result<Self> {
        let delimiter = layout.table.output.delimiter.or(input_delimiter.filter(|&byte| byte != b'"')).unwrap_or(b',');
        let mut header = CsvWriter { bytes: Vec::new(), delimiter };
        // Column names need escaping too, because a pipeline config takes them from the partner's file.
        layout.names.iter().for_each(|name| header.push_escaped(name, is_formula(name)));
        header.end_row(0);
        file.append(&header.bytes).map(|()| Self { layout, delimiter, file })
    }
}

impl Sink for CsvSink<'_> {
    fn encoder(&self) -> Box<dyn Encoder + '_> {
        let writer = CsvWriter { bytes: Vec::new(), delimiter: self.delimiter };
        Box::new(CsvEncoder { sink: self, writer, has_formulas: false, scratch: String::new() })
    }
}

struct CsvEncoder<'a> {
    sink: &'a CsvSink<'a>,
    writer: CsvWriter,
    /// Whether the current batch has a value to escape.
    has_formulas: bool,
    scratch: String,
}

impl Encoder for CsvEncoder<'_> {
    fn prepare(&mut self, rows: Rows<'_>, faults: &mut Faults) {
        let OutputLayout { table, names, sources } = &self.sink.layout;
        self.has_formulas = false;
        if !table.output.escape_formulas {
            return;
        }
        for (record_type, row) in rows.all() {
            let may_be_formula = |cell| may_start_formula(row.texts.bytes_from(cell).first().copied().unwrap_or(b'a'));
            if !row.cells().iter().fold(false, |found, cell| found | (may_be_formula(*cell) & !cell.is_empty())) {
                continue;
            }
            for (name, source) in names.iter().zip(&sources[record_type]) {
                if matches!(source, ColumnSource::Column(index) if is_formula(row.text(*index)))
                    && !faults.is_invalid(row.place())
                {
                    self.has_formulas = true;
                    faults.add(row.place(), table.formula_rule, || {
                        format!(
                            "{name} would run as a formula in a spreadsheet, so the output has an apostrophe before it"
                        )
                    });
                }
            }
        }
    }

    fn encode(&mut self, rows: Rows<'_>, faults: &Faults) {
        let OutputLayout { table, sources, .. } = &self.sink.layout;
        let has_no_implied_point =
            |record: &RecordType| record.columns.iter().all(|column| column.numbers.implied == 0);
        let is_verbatim = !self.has_formulas && table.types.iter().all(|layout| has_no_implied_point(&layout.record));
        self.writer.bytes.clear();
        for (record_type, row) in rows.valid(faults) {
            let (start, cells) = (self.writer.bytes.len(), row.cells());
            for &source in &sources[record_type] {
                match source {
                    ColumnSource::Column(index) if is_verbatim => {
                        self.writer.push(row.texts.bytes_from(cells[index]), cells[index].len())
                    }
                    _ => self.push_formatted(&table.types[record_type].record, row, source),
                }
            }
            self.writer.end_row(start);
        }
    }

    fn write(&mut self) -> io::Result<()> {
        self.sink.file.append(&self.writer.bytes)
    }
}

impl CsvEncoder<'_> {
    fn push_formatted(&mut self, record: &RecordType, row: Row<'_>, source: ColumnSource) {
        let text = match source {
            ColumnSource::Absent => "",
            ColumnSource::TypeName => &record.name,
            ColumnSource::Column(index) => match record.columns[index].with_implied_point(row, index) {
                Some(number) => {
                    self.scratch.clear();
                    number.write(&mut self.scratch);
                    &self.scratch
                }
                None => row.text(index),
            },
        };
        self.writer.push_escaped(text, self.has_formulas && is_formula(text));
    }
}

struct CsvWriter {
    bytes: Vec<u8>,
    delimiter: u8,
}

impl CsvWriter {
    /// Appends the first `length` bytes of `rest` as a field, and a delimiter.
    #[inline(always)]
    fn push(&mut self, rest: &[u8], length: usize) {
        if let Some(window) = rest.first_chunk::<WINDOW>().filter(|_| length < WINDOW)
            && self.special_byte_mask(window).trailing_zeros() as usize >= length
        {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(window);
            self.bytes[start + length] = self.delimiter;
            self.bytes.truncate(start + length + 1);
        } else {
            self.push_any(&rest[..length], false);
        }
    }

    /// A bit for each byte that needs quotes around its field.
    #[inline(always)]
    fn special_byte_mask(&self, window: &[u8; WINDOW]) -> u32 {
        window.as_chunks::<16>().0.iter().rev().fold(0, |bits, lane| {
            let is = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
            bits << 16 | (is(self.delimiter) | is(b'"') | is(b'\n') | is(b'\r')).to_bitmask()
        })
    }

    fn push_escaped(&mut self, text: &str, is_formula: bool) {
        self.push_any(text.as_bytes(), is_formula);
    }

    #[inline(never)]
    fn push_any(&mut self, field: &[u8], is_formula: bool) {
        let is_special = |byte: u8| (byte == self.delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        let needs_quotes = field.iter().fold(is_formula && is_special(b'\''), |found, &byte| found | is_special(byte));
        self.bytes.extend(needs_quotes.then_some(b'"'));
        self.bytes.extend(is_formula.then_some(b'\''));
        let mut copied = 0;
        for quote in needs_quotes.then(|| memchr::memchr_iter(b'"', field)).into_iter().flatten() {
            self.bytes.extend_from_slice(&field[copied..=quote]);
            copied = quote;
        }
        self.bytes.extend_from_slice(&field[copied..]);
        self.bytes.extend(needs_quotes.then_some(b'"'));
        self.bytes.push(self.delimiter);
    }

    /// Ends the row that began at `start`.
    #[inline(always)]
    fn end_row(&mut self, start: usize) {
        self.bytes.pop();
        // A row of one empty field would be a blank line.
        if self.bytes.len() == start {
            self.bytes.extend(b"\"\"");
        }
        self.bytes.push(b'\n');
    }
}

/// Uses a table, because a branch on whether a value starts with a letter or a digit would often be mispredicted.
#[inline(always)]
fn may_start_formula(first: u8) -> bool {
    static MAY_START: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte < 128 {
            table[byte as usize] = matches!(byte, 0..=b' ' | b'=' | b'+' | b'-' | b'@');
            byte += 1;
        }
        table
    };
    MAY_START[usize::from(first)]
}

/// Whether a spreadsheet would run `text` as a formula. A signed number, a phone number or an `@name` calls no
/// function, so it is left alone.
pub fn is_formula(text: &str) -> bool {
    match text.as_bytes().trim_ascii_start() {
        [b'=', _, ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => {
            let calls = |pair: &[u8]| pair[0].is_ascii_alphanumeric() && matches!(pair[1], b'(' | b'|' | b'!');
            rest.windows(2).any(calls) && rest.iter().any(u8::is_ascii_alphabetic)
        }
        _ => false,
    }
}
