//! What every kind of workbook offers.

use super::failure::{check_name, damaged, past_limit};
use super::sheet_text::SheetText;
use crate::report::Failure;

pub const MAX_SHEETS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct SheetInfo {
    pub name: String,
    pub is_visible: bool,
    /// False for a chart, a macro sheet or a dialog.
    pub has_cells: bool,
}

impl SheetInfo {
    pub fn add_to(self, sheets: &mut Vec<Self>) -> Result<(), Failure> {
        check_name(&self.name)?;
        sheets.push(self);
        if sheets.len() > MAX_SHEETS { Err(past_limit("10,000 sheets")) } else { Ok(()) }
    }
}

pub trait Book {
    /// All sheets, in the order of their tabs.
    fn sheets(&self) -> &[SheetInfo];

    /// Starts to read a sheet that has cells. A sheet can be read any number of times.
    fn cells(&mut self, sheet: usize) -> Result<Box<dyn Cells + '_>, Failure>;
}

/// The cells of one sheet, row by row and from left to right.
pub trait Cells: Send {
    /// Adds a few cells, or none, to `out`. Returns false once there are no more.
    fn advance(&mut self, out: &mut SheetText) -> Result<bool, Failure>;
}

/// Reads little-endian values from a record of a binary workbook.
pub struct RecordBytes<'a>(pub &'a [u8]);

impl<'a> RecordBytes<'a> {
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Failure> {
        self.0.split_off(..count).ok_or_else(|| damaged("a record is too short"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Failure> {
        self.bytes(N).map(|bytes| bytes.try_into().unwrap_or([0; N]))
    }

    pub fn u8(&mut self) -> Result<u8, Failure> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Failure> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Failure> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn f64(&mut self) -> Result<f64, Failure> {
        self.array().map(f64::from_le_bytes)
    }

    /// An "RK" number: 30 bits of an integer or a float, which may count hundredths.
    pub fn packed_number(&mut self) -> Result<f64, Failure> {
        let bits = self.u32()?;
        let number = match bits & 2 {
            0 => f64::from_bits(u64::from(bits & !3) << 32),
            _ => f64::from(bits.cast_signed() >> 2),
        };
        Ok(if bits & 1 == 0 { number } else { number / 100.0 })
    }

    pub fn error_name(&mut self) -> Result<&'static str, Failure> {
        Ok(match self.u8()? {
            0x00 => "#NULL!",
            0x07 => "#DIV/0!",
            0x0f => "#VALUE!",
            0x17 => "#REF!",
            0x1d => "#NAME?",
            0x24 => "#NUM!",
            0x2a => "#N/A",
            _ => "#ERROR",
        })
    }
}
