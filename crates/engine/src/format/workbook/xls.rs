//! .xls, as Excel 97 and later write it: BIFF8 records in a compound file ([MS-XLS]). It is held in memory.

use std::io::{Cursor, Read};

use super::book::{Book, Cells, RecordBytes, SheetInfo};
use super::failure::{damaged, has_password};
use super::number_format::Styles;
use super::shared_strings::SharedStrings;
use super::sheet_text::{Position, SheetText};
use crate::report::{Failure, FailureKind};

const FORMULA: u16 = 0x06;
const END: u16 = 0x0a;
const DATE_MODE: u16 = 0x22;
const PASSWORD: u16 = 0x2f;
const CONTINUE: u16 = 0x3c;
const SHEET: u16 = 0x85;
const PACKED_NUMBERS: u16 = 0xbd;
const RICH_TEXT: u16 = 0xd6;
const STYLE: u16 = 0xe0;
const SHARED_STRINGS: u16 = 0xfc;
const SHARED_TEXT: u16 = 0xfd;
const NUMBER: u16 = 0x203;
const TEXT: u16 = 0x204;
const BOOLEAN_OR_ERROR: u16 = 0x205;
const FORMULA_TEXT: u16 = 0x207;
const PACKED_NUMBER: u16 = 0x27e;
const FORMAT: u16 = 0x41e;
const BEGIN: u16 = 0x809;

/// These can stand between a formula and its text: a shared formula, an array formula, and a table.
const FORMULA_PARTS: [u16; 3] = [0x4bc, 0x221, 0x236];

const BIFF8: u16 = 0x600;

/// A record, and the records after it.
struct Record<'a> {
    kind: u16,
    body: RecordBytes<'a>,
    after: &'a [u8],
}

impl<'a> Record<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, Failure> {
        let mut rest = RecordBytes(bytes);
        let (kind, length) = (rest.u16()?, rest.u16()?);
        Ok(Self { kind, body: RecordBytes(rest.bytes(length.into())?), after: rest.0 })
    }

    /// A long record goes on in the next.
    fn continue_if_empty(&mut self) -> Result<bool, Failure> {
        if !self.body.0.is_empty() {
            return Ok(false);
        }
        *self = Self::read(self.after)?;
        if self.kind == CONTINUE { Ok(true) } else { Err(damaged("a text is cut off")) }
    }

    fn text(&mut self) -> Result<String, Failure> {
        self.continue_if_empty()?;
        let length = self.body.u16()?;
        self.text_of_length(length.into())
    }

    fn text_of_length(&mut self, length: usize) -> Result<String, Failure> {
        let mut flags = self.body.u8()?;
        let runs = if flags & 8 != 0 { self.body.u16()? } else { 0 };
        let phonetic_bytes = if flags & 4 != 0 { self.body.u32()? } else { 0 };
        let mut units = Vec::new();
        while units.len() < length {
            // Each part says anew whether its characters take one byte or two.
            if self.continue_if_empty()? {
                flags = self.body.u8()?;
            }
            while units.len() < length && !self.body.0.is_empty() {
                units.push(if flags & 1 == 0 { self.body.u8()?.into() } else { self.body.u16()? });
            }
        }
        let mut to_skip = 4 * usize::from(runs) + phonetic_bytes as usize;
        while to_skip > 0 {
            self.continue_if_empty()?;
            to_skip -= self.body.bytes(to_skip.min(self.body.0.len()))?.len();
        }
        Ok(String::from_utf16_lossy(&units))
    }
}

#[derive(Default)]
pub struct Xls {
    stream: Vec<u8>,
    sheets: Vec<SheetInfo>,
    /// For each sheet, where its records start in `stream`.
    offsets: Vec<usize>,
    strings: SharedStrings,
    styles: Styles,
    is_1904: bool,
}

impl Xls {
    pub fn open(file: &[u8]) -> Result<Self, Failure> {
        let unreadable = |_| damaged("its list of parts cannot be read");
        let mut compound = cfb::CompoundFile::open(Cursor::new(file)).map_err(unreadable)?;
        let refuse = |what| Err(Failure::new(FailureKind::Malformed, format!("the file is {what}; save it as .xlsx")));
        if compound.is_stream("EncryptedPackage") {
            return Err(has_password());
        } else if !compound.is_stream("Workbook") {
            return refuse(if compound.is_stream("Book") {
                "from Excel 95"
            } else {
                "an Office document, but no workbook"
            });
        }
        let mut stream = Vec::new();
        let workbook = compound.open_stream("Workbook");
        workbook.and_then(|part| part.take(file.len() as u64).read_to_end(&mut stream)).map_err(unreadable)?;

        let mut book = Self::default();
        let mut record = Record::read(&stream)?;
        if record.kind != BEGIN || record.body.u16()? != BIFF8 {
            return refuse("from a version of Excel before 97");
        }
        while record.kind != END {
            record = Record::read(record.after)?;
            book.read_global(&mut record)?;
        }
        Ok(Self { stream, ..book })
    }

    fn read_global(&mut self, record: &mut Record<'_>) -> Result<(), Failure> {
        match record.kind {
            PASSWORD => return Err(has_password()),
            DATE_MODE => self.is_1904 = record.body.u16()? == 1,
            FORMAT => self.styles.define_format(record.body.u16()?.into(), &record.text()?),
            STYLE => self.styles.push_style(record.body.u32()? >> 16),
            SHEET => {
                self.offsets.push(record.body.u32()? as usize);
                let [state, kind, length] = record.body.array()?;
                let name = record.text_of_length(length.into())?;
                SheetInfo { name, is_visible: state & 3 == 0, has_cells: kind == 0 }.add_to(&mut self.sheets)?;
            }
            SHARED_STRINGS => {
                // The counts are passed over, as some programs write wrong ones.
                record.body.bytes(8)?;
                while !record.body.0.is_empty() || Record::read(record.after)?.kind == CONTINUE {
                    self.strings.push(&record.text()?)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes the cell, or the cells, of the record that `bytes` start with.
    fn write_cell(&self, at: Position, bytes: &[u8], out: &mut SheetText) -> Result<(), Failure> {
        let mut record = Record::read(bytes)?;
        let body = &mut record.body;
        body.bytes(4)?;
        if record.kind == PACKED_NUMBERS {
            for column in (at.column..).take(body.0.len() / 6) {
                let style = self.styles.get(body.u16()?.into());
                out.number(Position { column, ..at }, body.packed_number()?, style)?;
            }
            return Ok(());
        }
        let style = self.styles.get(body.u16()?.into());
        match (record.kind, body.0) {
            (SHARED_TEXT, _) => out.encoded(at, self.strings.get(body.u32()?)?),
            (TEXT | RICH_TEXT, _) => out.text(at, &record.text()?),
            (PACKED_NUMBER, _) => out.number(at, body.packed_number()?, style),
            (BOOLEAN_OR_ERROR, [value, 0, ..]) | (FORMULA, [1, _, value, _, _, _, 0xff, 0xff, ..]) => {
                out.boolean(at, *value != 0)
            }
            (BOOLEAN_OR_ERROR, [code, ..]) | (FORMULA, [2, _, code, _, _, _, 0xff, 0xff, ..]) => {
                out.error(at, RecordBytes(&[*code]).error_name()?)
            }
            (FORMULA, [0, _, _, _, _, _, 0xff, 0xff, ..]) => {
                record = Record::read(record.after)?;
                if FORMULA_PARTS.contains(&record.kind) {
                    record = Record::read(record.after)?;
                }
                if record.kind == FORMULA_TEXT { out.text(at, &record.text()?) } else { out.no_result(at) }
            }
            // The result is an empty text.
            (FORMULA, [_, _, _, _, _, _, 0xff, 0xff, ..]) => Ok(()),
            _ => out.number(at, body.f64()?, style),
        }
    }
}

impl Book for Xls {
    fn sheets(&self) -> &[SheetInfo] {
        &self.sheets
    }

    fn cells(&mut self, sheet: usize) -> Result<Box<dyn Cells + '_>, Failure> {
        // A sheet ends before the next one starts, so sheets cannot share their records.
        let start = self.offsets[sheet];
        let end = self.offsets.iter().copied().filter(|&other| other > start).fold(self.stream.len(), usize::min);
        let mut rest = self.stream.get(start..end).unwrap_or_default();
        // A chart on the sheet has a beginning and an end of its own.
        let (mut cells, mut depth) = (Vec::new(), 0);
        loop {
            let mut record = Record::read(rest)?;
            match record.kind {
                BEGIN => depth += 1,
                END if depth <= 1 => break,
                END => depth -= 1,
                FORMULA | PACKED_NUMBERS | RICH_TEXT | SHARED_TEXT | NUMBER | TEXT | BOOLEAN_OR_ERROR
                | PACKED_NUMBER
                    if depth == 1 =>
                {
                    cells.push((record.body.u16()?, record.body.u16()?, (end - rest.len()) as u32));
                }
                _ => {}
            }
            rest = record.after;
        }
        // Some programs write rows in the order in which they were filled.
        cells.sort_unstable();
        Ok(Box::new(XlsCells { book: self, cells: cells.into_iter() }))
    }
}

struct XlsCells<'a> {
    book: &'a Xls,
    /// The row, the column and the offset of each record that holds cells.
    cells: std::vec::IntoIter<(u16, u16, u32)>,
}

impl Cells for XlsCells<'_> {
    fn advance(&mut self, out: &mut SheetText) -> Result<bool, Failure> {
        out.is_1904 = self.book.is_1904;
        let Some((row, column, offset)) = self.cells.next() else { return Ok(false) };
        let at = Position { row: row.into(), column: column.into() };
        self.book.write_cell(at, &self.book.stream[offset as usize..], out).map(|()| true)
    }
}
