//! Finds where a record ends near the end of a buffer, mostly without reading the buffer.
//!
//! Counting quotes cannot tell, as `5" nail` is legal. But look at the last run of quotes before
//! a line end. A run of even length changes nothing: it is an empty field, escaped quotes or
//! plain text. One of odd length after ordinary text either closes a field or is plain text, so
//! the line end lies outside quotes either way. Only where no such run is found must the
//! tokenizer read from the start.

use super::tokenizer::{Dialect, Tokenizer};
use crate::format::lines::{self, LineEnds};
use crate::format::source::Ending;

impl Dialect {
    /// Finds where a chunk may end: the end of any record in `bytes`, which begin at the start of a record. At
    /// least one byte is left for the next chunk.
    pub fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.cut_by_quotes(bytes).or_else(|| self.cut_by_reading(bytes))
    }

    fn cut_by_quotes(&self, bytes: &[u8]) -> Option<usize> {
        if self.is_sheet {
            return lines::cut(bytes);
        } else if self.escape.is_some() {
            return None;
        }
        let mut cut = lines::cut(bytes)?;
        let Some(quote) = self.quote else { return Some(cut) };
        let mut before = cut;
        while let Some(last) = memchr::memrchr(quote, &bytes[..before]) {
            let run = bytes[..=last].iter().rev().take_while(|&&byte| byte == quote).count();
            before = last + 1 - run;
            if run % 2 == 1 {
                let may_open = |byte: &u8| b"\n\r \t".contains(byte) || self.delimiter.as_bytes().contains(byte);
                if !bytes[..before].last().is_none_or(may_open) {
                    break;
                }
                cut = LineEnds::ASCII.last_line_start(bytes, before + 1).filter(|cut| *cut > bytes.len() / 2)?;
                before = cut;
            }
        }
        Some(cut)
    }

    fn cut_by_reading(&self, bytes: &[u8]) -> Option<usize> {
        // Whole lines only, so that the buffer's end cannot look like a fault.
        let lines = &bytes[..lines::cut(bytes)?];
        let mut tokenizer = Tokenizer::new(lines, self, &Ending::More);
        let mut fields = Vec::new();
        let mut cut = None;
        loop {
            match tokenizer.next(&mut fields) {
                Ok(Some(record)) if record.has_line_end => cut = Some(tokenizer.position().0),
                // The fault is in these lines, so the thread that reads them will meet it too and report it.
                Err(_) if !tokenizer.specials.is_exhausted() => return Some(lines.len()),
                _ => return cut,
            }
        }
    }
}
