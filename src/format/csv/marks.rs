//! Finds the few bytes that matter to the tokenizer, 64 at a time, as bits of a mask.

use wide::u8x16;

const BLOCK: usize = 64;

pub struct Marks<'a> {
    text: &'a [u8],
    wanted: [u8x16; 4],
    extra: Option<u8x16>,
    /// Where the current block starts, and its marks that have not been taken.
    block: usize,
    mask: u64,
}

impl<'a> Marks<'a> {
    pub fn new(text: &'a [u8], wanted: [u8; 4], extra: Option<u8>) -> Self {
        let mut marks =
            Self { text, wanted: wanted.map(u8x16::splat), extra: extra.map(u8x16::splat), block: 0, mask: 0 };
        marks.load(0);
        marks
    }

    /// The position of the next mark, or the text's length.
    #[inline(always)]
    pub fn next(&mut self) -> usize {
        while self.mask == 0 {
            if self.block + BLOCK >= self.text.len() {
                return self.text.len();
            }
            self.load(self.block + BLOCK);
        }
        let at = self.block + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        at
    }

    pub fn is_exhausted(&self) -> bool {
        self.mask == 0 && self.block + BLOCK >= self.text.len()
    }

    /// Passes over every mark before `to`.
    #[inline(always)]
    pub fn seek(&mut self, to: usize) {
        match to - self.block {
            passed @ ..BLOCK => self.mask &= u64::MAX << passed,
            _ => self.load(to),
        }
    }

    #[inline(always)]
    fn load(&mut self, block: usize) {
        let rest = &self.text[block..];
        self.block = block;
        self.mask = match rest.first_chunk() {
            Some(bytes) => self.mask_of(bytes),
            None => self.mask_of_tail(rest),
        };
    }

    #[inline(always)]
    fn mask_of(&self, bytes: &[u8; BLOCK]) -> u64 {
        bytes.as_chunks::<16>().0.iter().rev().fold(0, |mask, lane| {
            let lane = u8x16::from_array(*lane);
            let hits =
                self.wanted.iter().chain(&self.extra).fold(u8x16::splat(0), |hits, byte| hits | lane.simd_eq(*byte));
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
