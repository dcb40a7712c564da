//! Puts fields between delimiters, in quotes only where they need them.

use wide::u8x16;

use crate::rules::batch::{Cell, Texts};

/// A field shorter than this is copied, and searched for bytes that need quoting, without a loop.
const WINDOW: usize = 32;

pub struct CsvWriter {
    /// The output is its first `length` bytes. The rest is room for copying whole windows.
    buffer: Vec<u8>,
    pub length: usize,
    delimiter: u8,
}

impl CsvWriter {
    pub fn new(delimiter: u8) -> Self {
        Self { buffer: Vec::new(), length: 0, delimiter }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// Appends a row of cells as they are. Each comes with whether it may need quotes.
    #[inline(always)]
    pub fn push_row(&mut self, texts: Texts<'_>, cells: impl Iterator<Item = (Cell, bool)>) {
        let (start, delimiter) = (self.length, self.delimiter);
        // In a local, the position stays in a register.
        let mut at = start;
        for (cell, may_need_quotes) in cells {
            let (rest, length) = (texts.bytes_from(cell), cell.len());
            if let (Some(window), Some(room)) = (rest.first_chunk(), self.buffer[at..].first_chunk_mut::<WINDOW>())
                && length < WINDOW
                && (!may_need_quotes || special_byte_mask(window, delimiter).trailing_zeros() as usize >= length)
            {
                *room = *window;
                room[length] = delimiter;
                at += length + 1;
            } else {
                self.length = at;
                self.push_field(rest, length, false);
                at = self.length;
            }
        }
        self.length = at;
        self.end_row(start);
    }

    /// Appends the first `length` bytes of `rest` as a field, and a delimiter.
    #[inline(never)]
    pub fn push_field(&mut self, rest: &[u8], length: usize, is_formula: bool) {
        let most = self.length + 2 * length + 2 * WINDOW;
        if self.buffer.len() < most {
            self.buffer.resize(most + most / 4, 0);
        }
        let field = &rest[..length];
        let needs_quotes = is_formula && self.delimiter == b'\'' || has_special_byte(rest, length, self.delimiter);
        self.push_byte_if(b'"', needs_quotes);
        self.push_byte_if(b'\'', is_formula);
        let mut copied = 0;
        while needs_quotes && let Some(quote) = memchr::memchr(b'"', &field[copied..]) {
            self.push_bytes(&field[copied..=copied + quote]);
            self.push_byte_if(b'"', true);
            copied += quote + 1;
        }
        self.push_bytes(&field[copied..]);
        self.push_byte_if(b'"', needs_quotes);
        self.push_byte_if(self.delimiter, true);
    }

    #[inline(always)]
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.buffer[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    #[inline(always)]
    fn push_byte_if(&mut self, byte: u8, is_wanted: bool) {
        self.buffer[self.length] = byte;
        self.length += usize::from(is_wanted);
    }

    /// Ends the row that began at `start`, in place of its last delimiter.
    #[inline(always)]
    pub fn end_row(&mut self, start: usize) {
        // A row of one empty field would be a blank line.
        if self.length <= start + 1 {
            self.buffer.splice(start..self.length, *b"\"\",");
            self.length = start + 3;
        }
        self.buffer[self.length - 1] = b'\n';
    }
}

/// A bit for each byte that needs quotes around its field.
#[inline(always)]
fn special_byte_mask(window: &[u8; WINDOW], delimiter: u8) -> u32 {
    window.as_chunks::<16>().0.iter().rev().fold(0, |bits, lane| {
        let is = |byte| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
        bits << 16 | (is(delimiter) | is(b'"') | is(b'\n') | is(b'\r')).to_bitmask()
    })
}

/// Whether the first `length` bytes of `rest` need quotes.
#[inline(always)]
fn has_special_byte(rest: &[u8], length: usize, delimiter: u8) -> bool {
    (0..length).step_by(WINDOW).any(|at| {
        let padded = || std::array::from_fn(|index| rest.get(at + index).copied().unwrap_or_default());
        let mask = special_byte_mask(&rest[at..].first_chunk().copied().unwrap_or_else(padded), delimiter);
        (mask.trailing_zeros() as usize) < WINDOW.min(length - at)
    })
}
