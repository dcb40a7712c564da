//! .xlsb: the parts of an .xlsx, as binary records ([MS-XLSB]).

use std::io::{self, BufRead, BufReader, Read};

use super::book::{Book, Cells, RecordBytes, SheetInfo};
use super::failure::{damaged, past_limit};
use super::number_format::Styles;
use super::package::{Package, part_of_kind, worksheets};
use super::shared_strings::SharedStrings;
use super::sheet_text::{Position, SheetText};
use crate::format::MAX_RECORD_BYTES;
use crate::report::Failure;

const ROW: u32 = 0;
const SHARED_STRING: u32 = 19;
const FORMAT: u32 = 44;
const STYLE: u32 = 47;
const WORKBOOK_PROPERTIES: u32 = 153;
const SHEET: u32 = 156;
const BEGIN_CELL_STYLES: u32 = 617;

/// The records of cells. Those from 12 to 18 are like those from 1 to 7, and stand in the next column.
const BLANK: u32 = 1;
const PACKED_NUMBER: u32 = 2;
const ERROR: u32 = 3;
const BOOLEAN: u32 = 4;
const NUMBER: u32 = 5;
const TEXT: u32 = 6;
const SHARED_TEXT: u32 = 7;
const FORMULA_TEXT: u32 = 8;
const FORMULA_NUMBER: u32 = 9;
const FORMULA_BOOLEAN: u32 = 10;
const FORMULA_ERROR: u32 = 11;
const RICH_TEXT: u32 = 62;

struct Records<'a> {
    input: BufReader<Box<dyn Read + Send + 'a>>,
    body: Vec<u8>,
}

impl<'a> Records<'a> {
    fn new(input: Box<dyn Read + Send + 'a>) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), body: Vec::new() }
    }

    /// Seven bits a byte, the lowest first.
    fn number(&mut self) -> Result<u32, Failure> {
        let mut number = 0;
        for (shift, byte) in (0..28).step_by(7).zip(self.input.by_ref().bytes()) {
            let byte = byte?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged("a record is cut off"))
    }

    fn next(&mut self) -> Result<Option<(u32, RecordBytes<'_>)>, Failure> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (kind, length) = (self.number()?, self.number()? as usize);
        if length > MAX_RECORD_BYTES {
            return Err(past_limit("16 MiB for one value"));
        }
        self.body.resize(length, 0);
        match self.input.read_exact(&mut self.body) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(damaged("a record is cut off")),
            read => Ok(read.map(|()| Some((kind, RecordBytes(&self.body))))?),
        }
    }
}

fn text(record: &mut RecordBytes<'_>) -> Result<String, Failure> {
    let length = match record.u32()? {
        u32::MAX => 0,
        length => length as usize,
    };
    Ok(encoding_rs::UTF_16LE.decode_without_bom_handling(record.bytes(2 * length)?).0.into())
}

pub struct Xlsb<'c, 'a> {
    package: Package<'c, 'a>,
    sheets: Vec<SheetInfo>,
    /// For each sheet.
    parts: Vec<String>,
    strings: SharedStrings,
    styles: Styles,
    is_1904: bool,
}

impl<'c, 'a> Xlsb<'c, 'a> {
    pub fn open(mut package: Package<'c, 'a>, main_part: &str) -> Result<Self, Failure> {
        let relationships = package.relationships(main_part)?;
        let worksheets = worksheets(&relationships);
        let (mut sheets, mut parts, mut is_1904) = (Vec::new(), Vec::new(), false);
        let mut records = Records::new(package.open_list(main_part)?);
        while let Some((kind, mut record)) = records.next()? {
            if kind == WORKBOOK_PROPERTIES {
                is_1904 = record.u8()? & 1 != 0;
            } else if kind == SHEET {
                let (state, _tab_id) = (record.u32()?, record.u32()?);
                let part = worksheets.get(&*text(&mut record)?);
                let name = text(&mut record)?;
                SheetInfo { name, is_visible: state == 0, has_cells: part.is_some() }.add_to(&mut sheets)?;
                parts.push(part.copied().unwrap_or_default().to_owned());
            }
        }
        drop(records);

        let (mut strings, mut styles) = (SharedStrings::default(), Styles::default());
        if let Some(part) = part_of_kind(&relationships, "styles") {
            let (mut records, mut is_in_cell_styles) = (Records::new(package.open_list(part)?), false);
            while let Some((kind, mut record)) = records.next()? {
                match kind {
                    FORMAT if !is_in_cell_styles => styles.define_format(record.u16()?.into(), &text(&mut record)?),
                    BEGIN_CELL_STYLES => is_in_cell_styles = true,
                    STYLE if is_in_cell_styles => styles.push_style(record.u32()? >> 16),
                    _ => {}
                }
            }
        }
        if let Some(part) = part_of_kind(&relationships, "sharedStrings") {
            let mut records = Records::new(package.open(part)?);
            while let Some((kind, mut record)) = records.next()? {
                if kind == SHARED_STRING {
                    let _flags = record.u8()?;
                    strings.push(&text(&mut record)?)?;
                }
            }
        }
        Ok(Self { package, sheets, parts, strings, styles, is_1904 })
    }
}

impl Book for Xlsb<'_, '_> {
    fn sheets(&self) -> &[SheetInfo] {
        &self.sheets
    }

    fn cells(&mut self, sheet: usize) -> Result<Box<dyn Cells + '_>, Failure> {
        let Self { package, parts, strings, styles, is_1904, .. } = self;
        let records = Records::new(package.open(&parts[sheet])?);
        Ok(Box::new(XlsbCells { records, strings, styles, is_1904: *is_1904, next: Position::default() }))
    }
}

struct XlsbCells<'a> {
    records: Records<'a>,
    strings: &'a SharedStrings,
    styles: &'a Styles,
    is_1904: bool,
    next: Position,
}

impl Cells for XlsbCells<'_> {
    fn advance(&mut self, out: &mut SheetText) -> Result<bool, Failure> {
        out.is_1904 = self.is_1904;
        let Some((kind, mut record)) = self.records.next()? else { return Ok(false) };
        let (kind, column) = match kind {
            ROW => return record.u32().map(|row| self.next = Position { row, column: 0 }).map(|()| true),
            BLANK..=FORMULA_ERROR | RICH_TEXT => (kind, record.u32()?),
            12..=18 => (kind - 11, self.next.column),
            _ => return Ok(true),
        };
        let at = Position { column, ..self.next };
        self.next.column = column.saturating_add(1);
        let style = self.styles.get(record.u32()? & 0xff_ffff);
        match kind {
            PACKED_NUMBER => out.number(at, record.packed_number()?, style),
            NUMBER | FORMULA_NUMBER => out.number(at, record.f64()?, style),
            ERROR | FORMULA_ERROR => out.error(at, record.error_name()?),
            BOOLEAN | FORMULA_BOOLEAN => out.boolean(at, record.u8()? != 0),
            TEXT | FORMULA_TEXT => out.text(at, &text(&mut record)?),
            RICH_TEXT => record.u8().and_then(|_flags| out.text(at, &text(&mut record)?)),
            SHARED_TEXT => out.encoded(at, self.strings.get(record.u32()?)?),
            _ => Ok(()),
        }?;
        Ok(true)
    }
}
