//! Cuts a JSON array between its items without parsing them, and finds the array that a pointer names.

use serde::de::IgnoredAny;
use wide::u8x16;

use crate::report::escape::segment;

const BLOCK: usize = 64;

#[inline(always)]
pub fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
    }
    at
}

/// One bit for each byte of the block, with the first byte in the lowest bit.
#[inline(always)]
fn mask(block: &[u8; BLOCK], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().rev();
    lanes.fold(0, |bits, lane| bits << 16 | u64::from(test(u8x16::from_array(*lane)).to_bitmask()))
}

/// The offset after the last comma between two items. `bytes` start with an item, or with white space before
/// one. The offset is never beyond the array's end, so the last chunk holds all that follows the array.
pub fn cut(bytes: &[u8]) -> Option<usize> {
    let is = |byte: u8| move |lane: u8x16| lane.simd_eq(u8x16::splat(byte));
    // A square bracket differs from its curly one in this bit alone.
    let is_bracket = |curly: u8| move |lane: u8x16| is(curly)(lane | u8x16::splat(0x20));
    let mut depth = 0_usize;
    let mut cut = None;
    let mut was_in_string = 0_u64;
    let mut starts_escaped = false;
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let mut last = [b' '; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        let mut escaped = u64::from(std::mem::take(&mut starts_escaped));
        let mut backslashes = mask(block, is(b'\\')) & !escaped;
        while backslashes != 0 {
            let next = (backslashes & backslashes.wrapping_neg()) << 1;
            (escaped, starts_escaped) = (escaped | next, next == 0);
            backslashes &= (backslashes - 1) & !next;
        }
        // A prefix XOR sets each bit that has an odd number of quotes up to it, and so lies in a string.
        let quotes = mask(block, is(b'"')) & !escaped;
        let in_string = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift) ^ was_in_string;
        was_in_string = (in_string.cast_signed() >> 63).cast_unsigned();

        let opens = mask(block, is_bracket(b'{'));
        let mut brackets = (opens | mask(block, is_bracket(b'}'))) & !in_string;
        let mut ahead = !in_string;
        loop {
            let bracket = brackets & brackets.wrapping_neg();
            if depth == 0 {
                let commas = mask(block, is(b',')) & ahead & bracket.wrapping_sub(1);
                cut = commas.checked_ilog2().map(|bit| number * BLOCK + bit as usize + 1).or(cut);
            }
            match (bracket, opens & bracket) {
                (0, _) => break,
                (_, 0) if depth == 0 => return cut,
                (_, 0) => depth -= 1,
                _ => depth += 1,
            }
            brackets ^= bracket;
            ahead &= bracket.wrapping_neg();
        }
    }
    cut
}

/// The end of the well-formed value at `at`.
pub fn value_end(bytes: &[u8], at: usize) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(&bytes[at..]).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| at + values.byte_offset())
}

/// The offset after the opening bracket of the array at `pointer`, or `None` if `start` has no such array.
/// `start` is the beginning of a document, and may end in the middle of a value.
pub fn find(start: &[u8], pointer: &str) -> Option<usize> {
    let after = |at: usize, byte: u8| {
        let at = skip_space(start, at);
        (start.get(at) == Some(&byte)).then(|| skip_space(start, at + 1))
    };
    let mut at = 0;
    for wanted in pointer.split('/').skip(1) {
        let is_object = after(at, b'{').is_some();
        at = after(at, if is_object { b'{' } else { b'[' })?;
        for index in 0_usize.. {
            let mut name = index.to_string();
            if is_object {
                let end = value_end(start, at)?;
                name = segment(&serde_json::from_slice::<String>(&start[at..end]).ok()?);
                at = after(end, b':')?;
            }
            if name == wanted {
                break;
            }
            at = after(value_end(start, at)?, b',')?;
        }
    }
    after(at, b'[').map(|_| skip_space(start, at) + 1)
}
