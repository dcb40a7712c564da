//! Finds the table on a sheet, and reads the sheet as a stream of text.

use std::cmp::Reverse;
use std::io::{self, Read};

use super::book::{Book, Cells, SheetInfo};
use super::sheet_text::{Extent, SheetText};
use crate::format::archive::UnpackLimit;
use crate::format::container::Control;
use crate::format::source::Source;
use crate::report::Failure;

/// The table's columns are judged from this many rows that are not empty.
const SURVEYED_ROWS: usize = 128;

const PIECE_BYTES: usize = 32 << 10;

/// An open workbook of any kind.
pub struct Workbook<'c> {
    pub(super) book: Box<dyn Book + 'c>,
    /// A few bytes of a workbook can repeat a long text, or place a cell millions of rows down. So the text of its
    /// sheets counts as unpacked too.
    pub(super) limit: UnpackLimit,
}

impl Workbook<'_> {
    /// All sheets, in the order of their tabs.
    pub fn sheets(&self) -> &[SheetInfo] {
        self.book.sheets()
    }

    /// The columns of the sheet's table, or `None` if the sheet is empty. Titles and notes don't count, as they
    /// fill few cells.
    pub fn survey(&mut self, sheet: usize, control: Control<'_>) -> Result<Option<Extent>, Failure> {
        let mut cells = self.book.cells(sheet)?;
        let mut out = SheetText::default();
        out.row_extents = Some(Vec::new());
        while out.row_extents.as_ref().is_some_and(|rows| rows.len() < SURVEYED_ROWS) && cells.advance(&mut out)? {
            control.check()?;
            self.limit.charge(out.bytes.len())?;
            out.bytes.clear();
        }
        let rows = out.row_extents.unwrap_or_default();
        let fullest = rows.iter().enumerate().min_by_key(|(_, row)| Reverse(row.filled));
        Ok(fullest.map(|(start, fullest)| {
            let in_table = || rows[start..].iter().filter(|row| row.filled * 2 > fullest.filled);
            let first_column = in_table().map(|row| row.first_column).fold(fullest.first_column, u32::min);
            Extent { first_column, width: fullest.first_column + fullest.width - first_column, ..*fullest }
        }))
    }

    pub fn read_sheet<'a>(
        &'a mut self,
        sheet: usize,
        table: Extent,
        chunk_bytes: usize,
        control: Control<'a>,
    ) -> Result<Source<'a>, Failure> {
        let (cells, out) = (self.book.cells(sheet)?, SheetText::new(table));
        let stream = SheetStream { cells, out, taken: 0, end: None, limit: &self.limit, control };
        Ok(Source::new(Box::new(stream), chunk_bytes, 0))
    }
}

struct SheetStream<'a> {
    cells: Box<dyn Cells + 'a>,
    out: SheetText,
    taken: usize,
    /// Set once the cells have ended or failed. It takes effect when `out` has been read.
    end: Option<Result<(), Failure>>,
    limit: &'a UnpackLimit,
    control: Control<'a>,
}

impl Read for SheetStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.out.bytes.len() {
            if let Some(end) = &self.end {
                return Ok(end.clone().map(|()| 0)?);
            }
            self.control.check()?;
            self.limit.charge(std::mem::take(&mut self.taken))?;
            self.out.bytes.clear();
            while self.out.bytes.len() < PIECE_BYTES && self.end.is_none() {
                self.end = match self.cells.advance(&mut self.out) {
                    Ok(true) => None,
                    ended => Some(ended.map(|_| self.out.end_row())),
                };
            }
        }
        let length = (&self.out.bytes[self.taken..]).read(buffer)?;
        self.taken += length;
        Ok(length)
    }
}
