//! Workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods. Each sheet is read as the text that [`sheet_text`]
//! describes, so that headers, footers and rules work as they do for CSV. No formula or macro is ever run.
//!
//! The readers are our own, because a cell's meaning depends on its number format and on whether its formula
//! has a stored result, and because a damaged file must not decide how much memory is allocated.

mod book;
mod failure;
mod number_format;
mod ods;
mod open;
mod package;
mod shared_strings;
mod sheet;
pub mod sheet_text;
#[cfg(test)]
mod tests;
mod xls;
mod xlsb;
mod xlsx;
mod xlsx_cells;
mod xml;

pub use self::book::SheetInfo;
pub use self::open::{SIGNATURE_BYTES, has_signature, load, not_a_workbook, open};
pub use self::sheet::Workbook;
