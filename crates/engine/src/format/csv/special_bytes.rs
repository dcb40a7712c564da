//! Finds the bytes that matter to the tokenizer (delimiter, quote, escape and line ends), 64 at a time, as bits
//! of a mask.

use wide::u8x16;

const BLOCK: usize = 64;

pub struct SpecialBytes<'a> {
    text: &'a [u8],
    wanted: [u8x16; 5],
    pub cursor: Cursor,
}

/// Where the current block starts, and a bit for each of its special bytes that has not been returned yet.
#[derive(Clone, Copy)]
pub struct Cursor {
    block: usize,
    mask: u64,
}

impl Cursor {
    /// The position of the next special byte, or the text's length.
    #[inline(always)]
    pub fn next(&mut self, specials: &SpecialBytes<'_>) -> usize {
        while self.mask == 0 {
            if self.block + BLOCK >= specials.text.len() {
                return specials.text.len();
            }
            *self = specials.load(self.block + BLOCK);
        }
        let at = self.block + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        at
    }

    /// The cursor as it was before `next` returned `at`, in a text of this `length`.
    #[inline(always)]
    pub fn before(self, at: usize, length: usize) -> Self {
        Self { mask: self.mask | u64::from(at < length) << ((at - self.block) % BLOCK), ..self }
    }
}

impl<'a> SpecialBytes<'a> {
    pub fn new(text: &'a [u8], wanted: [u8; 5]) -> Self {
        let specials = Self { text, wanted: wanted.map(u8x16::splat), cursor: Cursor { block: 0, mask: 0 } };
        Self { cursor: specials.load(0), ..specials }
    }

    #[inline(always)]
    pub fn next(&mut self) -> usize {
        let mut cursor = self.cursor;
        let at = cursor.next(self);
        self.cursor = cursor;
        at
    }

    pub fn is_exhausted(&self) -> bool {
        self.cursor.mask == 0 && self.cursor.block + BLOCK >= self.text.len()
    }

    /// Skips every special byte before `to`.
    #[inline(always)]
    pub fn seek(&mut self, to: usize) {
        match to - self.cursor.block {
            passed @ ..BLOCK => self.cursor.mask &= u64::MAX << passed,
            _ => self.cursor = self.load(to),
        }
    }

    #[inline(always)]
    fn load(&self, block: usize) -> Cursor {
        let rest = &self.text[block..];
        Cursor { block, mask: rest.first_chunk().map_or_else(|| self.mask_of_tail(rest), |bytes| self.mask_of(bytes)) }
    }

    #[inline(always)]
    fn mask_of(&self, bytes: &[u8; BLOCK]) -> u64 {
        bytes.as_chunks::<16>().0.iter().rev().fold(0, |mask, lane| {
            let lane = u8x16::from_array(*lane);
            let hits = self.wanted.iter().fold(u8x16::splat(0), |hits, byte| hits | lane.simd_eq(*byte));
            mask << 16 | u64::from(hits.to_bitmask())
        })
    }

    #[cold]
    fn mask_of_tail(&self, tail: &[u8]) -> u64 {
        let mut bytes = [0; BLOCK];
        bytes[..tail.len()].copy_from_slice(tail);
        self.mask_of(&bytes) & !(u64::MAX << tail.len())
    }
}
