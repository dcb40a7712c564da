//! A fast path: a cheap test that says either that a value is certainly good, or that the full rules must check it.
//!
//! A screen never reports a fault; whatever it doesn't pass goes through the column's rules as usual. So it may
//! fail to pass a good value, but must never pass a bad one, which a property test checks. It reads a fixed
//! window from the value's start, even past the value's end, so that nothing branches on the value's length.

mod build;
#[cfg(test)]
mod tests;

use wide::u8x16;

use super::pattern::Pattern;

/// How many bytes a screen may read from a value's start.
const WINDOW: usize = 48;

const WORD_SLOTS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Screen {
    /// The shortest and the longest value that can pass, in bytes. An empty value goes by `passes_empty`.
    shortest: usize,
    longest: usize,
    passes_empty: bool,
    check: FastCheck,
}

#[derive(Clone, Debug, Default)]
enum FastCheck {
    /// The column has rules that no fast check covers.
    #[default]
    Never,
    Text,
    Pattern(Box<Pattern>),
    Shape(Box<ByteRanges>),
    /// A date's shape, and the offsets of its year, month and day.
    Date(Box<ByteRanges>, [u8; 3]),
    /// A hash table of good values as [`pack_word`] gives them, and the multiplier for [`slot`]. A value that
    /// lost its slot to another is left to the rules.
    Words(Box<[u128; WORD_SLOTS]>, u64),
    Number(Box<NumberBounds>),
    Email,
}

/// For each of up to 16 positions, the lowest byte that may stand there and how far above it the
/// highest is.
#[derive(Clone, Debug)]
struct ByteRanges {
    lowest: u8x16,
    range: u8x16,
}

#[derive(Clone, Debug)]
struct NumberBounds {
    /// The decimal separator. For an integer it is 0xff, which no UTF-8 text holds.
    point: u8,
    max_decimals: usize,
    /// The whole parts that are within bounds whatever the fraction, as [`pack_digits`] gives them. The first
    /// range is for numbers without a minus and the second for those with one; indexing avoids a branch on the
    /// sign.
    wholes: [std::ops::Range<u128>; 2],
}

/// One bit for each byte, with the first byte in the lowest bit.
#[inline(always)]
fn bits<const LANES: usize>(window: &[u8; WINDOW], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = window.as_chunks::<16>().0[..LANES].iter().rev();
    lanes.fold(0, |bits, lane| bits << 16 | u64::from(test(u8x16::from_array(*lane)).to_bitmask()))
}

#[inline(always)]
fn within(lane: u8x16, lowest: u8x16, range: u8x16) -> u8x16 {
    (lane - lowest).saturating_sub(range).simd_eq(u8x16::splat(0))
}

#[inline(always)]
fn between(lane: u8x16, lowest: u8, highest: u8) -> u8x16 {
    within(lane, u8x16::splat(lowest), u8x16::splat(highest - lowest))
}

#[inline(always)]
fn first_16(window: &[u8]) -> u128 {
    u128::from_be_bytes(window.first_chunk().copied().unwrap_or_default())
}

/// A value of 1 to 15 bytes, and its length, as one number.
#[inline(always)]
fn pack_word(window: &[u8], length: usize) -> u128 {
    // Looking the mask up is faster than shifting 128 bits by a variable amount.
    static MASKS: [u128; 16] = {
        let (mut masks, mut length) = ([0; 16], 0);
        while length < 16 {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    u128::from_le_bytes(window.first_chunk().copied().unwrap_or_default()) & MASKS[length & 15]
        | (length as u128) << 120
}

#[inline(always)]
fn slot(word: u128, multiplier: u64) -> usize {
    (((word >> 64) as u64 ^ word as u64).wrapping_mul(multiplier) >> (64 - WORD_SLOTS.ilog2())) as usize
}

/// Packs 1 to 16 digits into a byte each. The results compare as the numbers do.
#[inline(always)]
fn pack_digits(window: &[u8], count: usize) -> u128 {
    (first_16(window) & (u128::MAX / 255 * 15)) >> (8 * (16_usize.wrapping_sub(count) & 15))
}

impl Screen {
    pub fn can_pass(&self) -> bool {
        !matches!(self.check, FastCheck::Never)
    }

    /// Whether the value in the first `length` bytes of `rest` is certainly good and needs no trimming. The
    /// value must be UTF-8.
    #[inline(always)]
    pub fn passes(&self, rest: &[u8], length: usize) -> bool {
        let mut result = false;
        self.test_each([()].into_iter(), |()| (rest, length), |(), passes| result = passes);
        result
    }

    /// [`Screen::passes`] for the `value` of each item. Each kind of screen has a loop of its own. A screen that
    /// cannot pass anything reports nothing.
    #[inline(always)]
    pub fn test_each<'a, T>(
        &self,
        items: impl Iterator<Item = T>,
        value: impl Fn(&T) -> (&'a [u8], usize),
        mut report: impl FnMut(T, bool),
    ) {
        let Self { shortest, longest, passes_empty, .. } = *self;
        macro_rules! test_with {
            (|$rest:pat_param, $window:pat_param, $length:ident| $is_good:expr) => {
                for item in items {
                    let (rest, $length) = value(&item);
                    let passes = match (rest, rest.first_chunk::<WINDOW>()) {
                        ($rest, Some($window)) => {
                            (shortest <= $length) & ($length <= longest) & $is_good | ($length == 0) & passes_empty
                        }
                        _ => false,
                    };
                    report(item, passes);
                }
            };
        }
        match &self.check {
            FastCheck::Never => {}
            FastCheck::Text => test_with!(|rest, window, length| is_trimmed(rest, window, length)),
            FastCheck::Pattern(pattern) => test_with!(|rest, window, length| {
                length <= longest && is_trimmed(rest, window, length) && pattern.matches_bytes(&rest[..length])
            }),
            FastCheck::Shape(shape) => test_with!(|_, window, length| shape.holds(window)),
            FastCheck::Date(shape, starts) => {
                test_with!(|_, window, length| shape.holds(window) & is_plain_date(window, *starts));
            }
            FastCheck::Words(words, multiplier) => test_with!(|_, window, length| {
                let word = pack_word(window, length);
                words[slot(word, *multiplier)] == word
            }),
            FastCheck::Number(number) => test_with!(|_, window, length| number.holds(window, length)),
            FastCheck::Email => test_with!(|_, window, length| match length {
                ..=32 => is_plain_email::<2>(window, value_mask(length)),
                _ => is_plain_email::<3>(window, value_mask(length)),
            }),
        }
    }
}

#[inline(always)]
fn is_trimmed(rest: &[u8], window: &[u8; WINDOW], length: usize) -> bool {
    (window[0] > b' ') & rest.get(length.saturating_sub(1)).is_some_and(|last| *last > b' ')
}

/// A bit for each byte of a value.
#[inline(always)]
fn value_mask(length: usize) -> u64 {
    !(u64::MAX << (length & 63))
}

impl ByteRanges {
    #[inline(always)]
    fn holds(&self, window: &[u8; WINDOW]) -> bool {
        bits::<1>(window, |lane| within(lane, self.lowest, self.range)) == 0xffff
    }
}

impl NumberBounds {
    #[inline(always)]
    fn holds(&self, window: &[u8; WINDOW], length: usize) -> bool {
        let value_mask = value_mask(length);
        let minus = usize::from(window[0] == b'-');
        let non_digits = !bits::<1>(window, |lane| between(lane, b'0', b'9')) & value_mask & !(minus as u64);
        let point = (non_digits | !value_mask).trailing_zeros() as usize;
        let decimals = length.wrapping_sub(point + 1);
        let has_good_fraction = (non_digits & non_digits.wrapping_sub(1) == 0)
            & (window[point & 15] == self.point)
            & (decimals.wrapping_sub(1) < self.max_decimals);
        let whole = pack_digits(&window[minus..], point.wrapping_sub(minus));
        let wholes = &self.wholes[minus];
        (point > minus) & ((non_digits == 0) | has_good_fraction) & (wholes.start <= whole) & (whole < wholes.end)
    }
}

/// Leaves 29 February and the years before 100 to the rules.
#[inline(always)]
fn is_plain_date(window: &[u8; WINDOW], starts: [u8; 3]) -> bool {
    const DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let [century, month, day] = starts.map(|start| {
        let start = usize::from(start & 15);
        (window[start] & 15) * 10 + (window[start + 1] & 15)
    });
    (century > 0) & (day > 0) & (day <= DAYS.get(usize::from(month)).copied().unwrap_or(0))
}

/// Whether the value is runs of ASCII letters and digits with single symbols between them, one of which is the `@`.
#[inline(always)]
fn is_plain_email<const LANES: usize>(window: &[u8; WINDOW], value_mask: u64) -> bool {
    let is = |byte| move |lane: u8x16| lane.simd_eq(u8x16::splat(byte));
    let symbols =
        !bits::<LANES>(window, |lane| between(lane | u8x16::splat(0x20), b'a', b'z') | between(lane, b'0', b'9'))
            & value_mask;
    let at = bits::<LANES>(window, is(b'@')) & value_mask;
    let dots = bits::<LANES>(window, is(b'.'));
    let hyphens = bits::<LANES>(window, is(b'-'));
    let local_symbols = bits::<LANES>(window, |lane| is(b'_')(lane) | is(b'+')(lane));
    let local = at.wrapping_sub(1) & !at;
    let first_at = at & at.wrapping_neg();
    let has_known_symbols = symbols & !(first_at | dots | hyphens | local_symbols & local) == 0;
    let are_apart = symbols & (symbols << 1 | 1 | !value_mask >> 1) == 0;
    has_known_symbols & are_apart & (dots & value_mask & !local != 0)
}
