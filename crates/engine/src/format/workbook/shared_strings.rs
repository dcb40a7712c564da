//! The texts that a workbook stores once, and its cells refer to by number.

use super::failure::{damaged, past_limit};
use super::sheet_text::encode_text;
use crate::report::Failure;

const MAX_BYTES: usize = 512 << 20;

#[derive(Default)]
pub struct SharedStrings {
    /// All of them, each spelled as a cell of a sheet's text.
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl SharedStrings {
    /// Returns the text's number.
    pub fn push(&mut self, text: &str) -> Result<u32, Failure> {
        encode_text(text, &mut self.bytes);
        self.ends.push(self.bytes.len() as u32);
        if self.bytes.len() + size_of_val(&self.ends[..]) > MAX_BYTES {
            return Err(past_limit("512 MiB of distinct texts"));
        }
        Ok(self.ends.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn get(&self, number: u32) -> Result<&[u8], Failure> {
        let end = self.ends.get(number as usize).ok_or_else(|| damaged("a cell refers to a text that is missing"))?;
        let start = (number as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
        Ok(&self.bytes[start as usize..*end as usize])
    }
}
