//! A fast path: a glance at a value that says "surely good" or "look closer".
//!
//! A screen never finds a fault and never explains one; whatever it doesn't pass goes through the
//! column's rules as usual. So it may refuse any good value, but must pass no bad one, which a
//! property test holds it to. It reads a fixed window from the value's start, past its end too, so
//! that nothing branches on the value's length.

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
    /// Of values that are not empty, in bytes.
    shortest: usize,
    longest: usize,
    passes_empty: bool,
    glance: Glance,
}

#[derive(Clone, Debug, Default)]
enum Glance {
    /// The column has rules that no glance covers.
    #[default]
    Never,
    Text,
    Pattern(Box<Pattern>),
    Shape(Box<Shape>),
    /// With where its year, month and day start.
    Date(Box<Shape>, [u8; 3]),
    /// Good values by their [`word`], each in its [`slot`] unless another has that.
    Words(Box<[u128; WORD_SLOTS]>, u64),
    Number(Box<Number>),
    Email,
}

/// For each of up to 16 positions, the lowest byte that may stand there and how far above it the
/// highest is.
#[derive(Clone, Debug)]
struct Shape {
    lowest: u8x16,
    range: u8x16,
}

#[derive(Clone, Debug)]
struct Number {
    /// A byte that no text holds, for an integer.
    point: u8,
    max_decimals: usize,
    /// The whole parts that are within bounds whatever the fraction, as [`digits`]: for numbers
    /// without a minus, and with one.
    wholes: [std::ops::Range<u128>; 2],
}

/// One bit for each byte, the first lowest.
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
fn word(window: &[u8], length: usize) -> u128 {
    first_16(window) & !(u128::MAX >> (8 * (length & 15))) | length as u128
}

#[inline(always)]
fn slot(word: u128, multiplier: u64) -> usize {
    (((word >> 64) as u64 ^ word as u64).wrapping_mul(multiplier) >> (64 - WORD_SLOTS.ilog2())) as usize
}

/// 1 to 16 digits, a byte each, which keeps their order as numbers.
#[inline(always)]
fn digits(window: &[u8], count: usize) -> u128 {
    (first_16(window) & (u128::MAX / 255 * 15)) >> (8 * (16_usize.wrapping_sub(count) & 15))
}

impl Screen {
    pub fn can_pass(&self) -> bool {
        !matches!(self.glance, Glance::Never)
    }

    /// Whether the first `length` bytes of `rest` are surely good as they stand, with nothing to
    /// trim. They are UTF-8.
    #[inline(always)]
    pub fn passes(&self, rest: &[u8], length: usize) -> bool {
        let Some(window) = rest.first_chunk::<WINDOW>() else { return false };
        let fits = (self.shortest <= length) & (length <= self.longest);
        let is_trimmed = || (window[0] > b' ') & rest.get(length.saturating_sub(1)).is_some_and(|last| *last > b' ');
        let inside = !(u64::MAX << (length & 63));
        let is_good = match &self.glance {
            Glance::Never => false,
            Glance::Text => is_trimmed(),
            Glance::Pattern(pattern) => fits && is_trimmed() && pattern.matches_bytes(&rest[..length]),
            Glance::Shape(shape) => shape.holds(window),
            Glance::Date(shape, starts) => shape.holds(window) & is_plain_date(window, *starts),
            Glance::Words(words, multiplier) => {
                let word = word(window, length);
                words[slot(word, *multiplier)] == word
            }
            Glance::Number(number) => number.holds(window, length, inside),
            Glance::Email if length <= 32 => is_plain_email::<2>(window, inside),
            Glance::Email => is_plain_email::<3>(window, inside),
        };
        fits & is_good | (length == 0) & self.passes_empty
    }
}

impl Shape {
    #[inline(always)]
    fn holds(&self, window: &[u8; WINDOW]) -> bool {
        bits::<1>(window, |lane| within(lane, self.lowest, self.range)) == 0xffff
    }
}

impl Number {
    #[inline(always)]
    fn holds(&self, window: &[u8; WINDOW], length: usize, inside: u64) -> bool {
        let minus = usize::from(window[0] == b'-');
        let others = !bits::<1>(window, |lane| between(lane, b'0', b'9')) & inside & !(minus as u64);
        let point = (others | !inside).trailing_zeros() as usize;
        let decimals = length.wrapping_sub(point + 1);
        let has_good_fraction = (others & others.wrapping_sub(1) == 0)
            & (window[point & 15] == self.point)
            & (decimals.wrapping_sub(1) < self.max_decimals);
        let whole = digits(&window[minus..], point.wrapping_sub(minus));
        let wholes = &self.wholes[minus];
        (point > minus) & ((others == 0) | has_good_fraction) & (wholes.start <= whole) & (whole < wholes.end)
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

/// Runs of ASCII letters and digits with one sign between each two, of which one is the `@`.
#[inline(always)]
fn is_plain_email<const LANES: usize>(window: &[u8; WINDOW], inside: u64) -> bool {
    let is = |byte| move |lane: u8x16| lane.simd_eq(u8x16::splat(byte));
    let signs =
        !bits::<LANES>(window, |lane| between(lane | u8x16::splat(0x20), b'a', b'z') | between(lane, b'0', b'9'))
            & inside;
    let (at, dots) = (bits::<LANES>(window, is(b'@')) & inside, bits::<LANES>(window, is(b'.')));
    let (hyphens, local_signs) =
        (bits::<LANES>(window, is(b'-')), bits::<LANES>(window, |lane| is(b'_')(lane) | is(b'+')(lane)));
    let (local, first_at) = (at.wrapping_sub(1) & !at, at & at.wrapping_neg());
    let has_known_signs = signs & !(first_at | dots | hyphens | local_signs & local) == 0;
    let are_apart = signs & (signs << 1 | 1 | !inside >> 1) == 0;
    has_known_signs & are_apart & (dots & inside & !local != 0)
}
