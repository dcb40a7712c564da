//! Exact decimal numbers of up to 38 digits. An operation that would need more gives `None`,
//! never a rounded or wrapped result.

use std::cmp::Ordering;
use std::fmt;
use std::num::NonZeroU8;

use ethnum::{I256, U256};

pub const MAX_DIGITS: u8 = 38;

/// Where a quotient that never ends is rounded.
const QUOTIENT_PLACES: u8 = 10;

const POWERS: [i128; MAX_DIGITS as usize + 1] = {
    let mut powers = [1; MAX_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[inline(always)]
fn power(exponent: u8) -> i128 {
    POWERS[usize::from(exponent)]
}

/// `units` × 10<sup>−`scale`</sup>. The scale is kept as written, but plays no part in comparing.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    units: i128,
    /// The scale plus one. That leaves zero for `None`, so an `Option<Decimal>` still travels in registers.
    scale: NonZeroU8,
}

impl Default for Decimal {
    fn default() -> Self {
        Self::from(0)
    }
}

impl Decimal {
    #[inline(always)]
    pub fn new(units: i128, scale: u8) -> Option<Self> {
        let fits = units.unsigned_abs() < power(MAX_DIGITS).unsigned_abs() && scale <= MAX_DIGITS;
        fits.then_some(Self { units, scale: NonZeroU8::MIN.saturating_add(scale) })
    }

    /// Reads an optional sign and digits, with at most one `point` that digits follow.
    #[inline(always)]
    pub fn parse(text: &[u8], point: u8) -> Option<Self> {
        let negative = text.first() == Some(&b'-');
        let digits = &text[usize::from(negative || text.first() == Some(&b'+'))..];
        // Nineteen digits fit a machine word, which is several times faster.
        let (units, scale) = if digits.len() <= 19 {
            let (units, scale) = scan(digits, point, 0_u64, |n, d| Some(n * 10 + u64::from(d)))?;
            (i128::from(units), scale)
        } else {
            scan_long(digits, point)?
        };
        Self::new(if negative { -units } else { units }, scale.try_into().ok()?)
    }

    /// Reads a number as JSON writes it, exponent included.
    pub fn from_json(text: &str) -> Option<Self> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        Self::parse(digits.as_bytes(), b'.')?.shift(exponent.parse::<i8>().ok()?.checked_neg()?)
    }

    #[inline(always)]
    pub fn scale(self) -> u8 {
        self.scale.get() - 1
    }

    pub fn is_zero(self) -> bool {
        self.units == 0
    }

    #[inline(always)]
    pub fn negated(self) -> Self {
        Self { units: -self.units, ..self }
    }

    /// Moves the point `places` to the left.
    #[inline(always)]
    pub fn shift(self, places: i8) -> Option<Self> {
        let scale = i16::from(self.scale()) + i16::from(places);
        match u8::try_from(scale) {
            Ok(scale) => Self::new(self.units, scale),
            Err(_) => Self::new(self.units.checked_mul(*POWERS.get(usize::from(scale.unsigned_abs()))?)?, 0),
        }
    }

    /// The units and scale that all equal numbers share.
    #[inline(always)]
    pub fn canonical(self) -> (i128, u8) {
        let (mut units, mut scale) = (self.units, self.scale());
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        (units, scale)
    }

    /// The number as a count of 10<sup>−`scale`</sup>, if that is exact and has at most 38 digits.
    #[inline(always)]
    pub fn units_at(self, scale: u8) -> Option<i128> {
        if scale == self.scale() {
            return Some(self.units);
        }
        let (units, own_scale) = if scale < self.scale() { self.canonical() } else { (self.units, self.scale()) };
        let units = units.checked_mul(*POWERS.get(usize::from(scale.checked_sub(own_scale)?))?)?;
        Self::new(units, scale).map(|number| number.units)
    }

    #[inline(always)]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale().max(other.scale());
        match (self.small_units_at(scale), other.small_units_at(scale)) {
            (Some(a), Some(b)) => Self::new(a + b, scale),
            _ => self.wide_add(other, scale),
        }
    }

    #[cold]
    fn wide_add(self, other: Self, scale: u8) -> Option<Self> {
        Self::narrow(self.wide_units_at(scale) + other.wide_units_at(scale), scale)
    }

    #[inline(always)]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        match (i64::try_from(self.units), i64::try_from(other.units), self.scale() + other.scale()) {
            (Ok(a), Ok(b), scale @ ..=MAX_DIGITS) => Self::new(i128::from(a) * i128::from(b), scale),
            _ => self.wide_mul(other),
        }
    }

    #[cold]
    fn wide_mul(self, other: Self) -> Option<Self> {
        let mut units = I256::from(self.units) * other.units;
        let mut scale = self.scale() + other.scale();
        while scale > MAX_DIGITS && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        Self::narrow(units, scale)
    }

    /// Rounds half to even at exactly `places`. With `None`, the number is unchanged.
    pub fn rounded(self, places: Option<u8>) -> Option<Self> {
        if places.is_some() { self.checked_div(Self::from(1), places) } else { Some(self) }
    }

    /// The remainder, with the sign of `self`.
    pub fn checked_rem(self, modulus: Self) -> Option<Self> {
        let scale = self.scale().max(modulus.scale());
        Self::narrow(self.wide_units_at(scale).checked_rem(modulus.wide_units_at(scale))?, scale)
    }

    /// The quotient, rounded half to even at `places`. With `None` it is exact if it terminates, and otherwise
    /// has [`QUOTIENT_PLACES`].
    pub fn checked_div(self, divisor: Self, places: Option<u8>) -> Option<Self> {
        if let Some(places) = places {
            return Self::narrow(self.quotient(divisor, places)?.0, places);
        }
        // A quotient terminates if, after cancelling, the divisor has no prime factors but 2 and 5.
        let mut odd_part = divisor.units;
        for factor in [2, 5] {
            while odd_part != 0 && odd_part % factor == 0 {
                odd_part /= factor;
            }
        }
        if self.units.checked_rem(odd_part)? != 0 {
            return self.checked_div(divisor, Some(QUOTIENT_PLACES));
        }
        (0..=MAX_DIGITS).find_map(|places| match self.quotient(divisor, places)? {
            (units, true) => Self::narrow(units, places),
            _ => None,
        })
    }

    /// The rounded units of the quotient, and whether they are exact.
    fn quotient(self, divisor: Self, places: u8) -> Option<(I256, bool)> {
        let scale = self.scale().max(divisor.scale());
        let units_at =
            |number: Self| U256::from(number.units.unsigned_abs()) * power(scale - number.scale()).cast_unsigned();
        let numerator = units_at(self).checked_mul(POWERS.get(usize::from(places))?.cast_unsigned().into())?;
        let denominator = units_at(divisor);
        let (whole, rest) = numerator.checked_div_rem(denominator)?;
        let rounds_up = rest > denominator - rest || rest == denominator - rest && whole.low() % 2 == 1;
        let rounded = I256::try_from(whole + U256::from(rounds_up)).ok()?;
        Some((if (self.units < 0) == (divisor.units < 0) { rounded } else { -rounded }, rest == 0))
    }

    /// The units at a larger scale, if a plain multiplication cannot overflow.
    #[inline(always)]
    fn small_units_at(self, scale: u8) -> Option<i128> {
        let factor = i64::try_from(power(scale - self.scale())).ok()?;
        Some(i128::from(i64::try_from(self.units).ok()?) * i128::from(factor))
    }

    #[cold]
    fn wide_units_at(self, scale: u8) -> I256 {
        I256::from(self.units) * power(scale - self.scale())
    }

    /// Fits a wide result into 38 digits by dropping trailing zeros of the fraction, but no other digits.
    fn narrow(mut units: I256, mut scale: u8) -> Option<Self> {
        while units.abs() >= power(MAX_DIGITS) && scale > 0 && units % 10 == 0 {
            units /= 10;
            scale -= 1;
        }
        Self::new(units.try_into().ok()?, scale)
    }

    /// Appends the plain form: a minus, digits and a point, as JSON and SQL read it.
    pub fn write(self, out: &mut String) {
        let mut buffer = itoa::Buffer::new();
        let digits = match u64::try_from(self.units.unsigned_abs()) {
            Ok(small) => buffer.format(small),
            Err(_) => buffer.format(self.units.unsigned_abs()),
        };
        let scale = usize::from(self.scale());
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        if self.units < 0 {
            out.push('-');
        }
        out.push_str(if whole.is_empty() { "0" } else { whole });
        if scale > 0 {
            out.push('.');
            (fraction.len()..scale).for_each(|_| out.push('0'));
            out.push_str(fraction);
        }
    }
}

/// Folds the digits into a number, and counts those after the point.
#[inline(always)]
fn scan<N>(text: &[u8], point: u8, zero: N, push: impl Fn(N, u8) -> Option<N>) -> Option<(N, usize)> {
    let (mut units, mut scale) = (zero, 0);
    for (index, &byte) in text.iter().enumerate() {
        if byte.is_ascii_digit() {
            units = push(units, byte - b'0')?;
        } else if byte == point && scale == 0 && index + 1 < text.len() {
            scale = text.len() - index - 1;
        } else {
            return None;
        }
    }
    (!text.is_empty()).then_some((units, scale))
}

#[cold]
fn scan_long(text: &[u8], point: u8) -> Option<(i128, usize)> {
    scan(text, point, 0_i128, |n, d| n.checked_mul(10)?.checked_add(d.into()))
}

impl From<u64> for Decimal {
    #[inline(always)]
    fn from(count: u64) -> Self {
        Self { units: count.into(), scale: NonZeroU8::MIN }
    }
}

impl Ord for Decimal {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.scale() == other.scale() {
            return self.units.cmp(&other.units);
        }
        let scale = self.scale().max(other.scale());
        match (self.small_units_at(scale), other.small_units_at(scale)) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => self.wide_units_at(scale).cmp(&other.wide_units_at(scale)),
        }
    }
}

impl PartialOrd for Decimal {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text);
        f.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGEST: &str = "99999999999999999999999999999999999999";

    fn number(text: &str) -> Decimal {
        Decimal::from_json(text).unwrap()
    }

    #[test]
    fn reads_and_writes() {
        for (text, plain) in
            [("+007", "7"), ("-.50", "-0.50"), ("-0", "0"), ("1.5e3", "1500"), ("2E-3", "0.002"), (LARGEST, LARGEST)]
        {
            assert_eq!(number(text).to_string(), plain);
        }
        for text in ["", "-", ".", "1.", "1.2.3", "1 2", "--1", "٣", &format!("{LARGEST}9")] {
            assert_eq!(Decimal::parse(text.as_bytes(), b'.'), None, "{text}");
        }
    }

    #[test]
    fn compares_across_scales() {
        assert_eq!(number("1.50"), number("1.5"));
        assert!(number(LARGEST) > number("0.00000000000000000000000000000000000001"));
        assert!(number("-2") < number("-1.99"));
    }

    #[test]
    fn an_overflow_is_no_number() {
        assert_eq!(number(LARGEST).checked_add(number("1")), None);
        assert_eq!(number(LARGEST).checked_add(number("-0.1")), None);
        assert_eq!(number(LARGEST).checked_add(number("-1.0")), Some(number(&format!("{}8", &LARGEST[1..]))));
        assert_eq!(number(LARGEST).checked_div(number("0.1"), None), None);
    }

    #[test]
    fn divides() {
        for (a, b, places, quotient) in [
            ("10", "4", None, "2.5"),
            ("1", "2048", None, "0.00048828125"),
            ("-2", "3", None, "-0.6666666667"),
            ("1", "8", Some(2), "0.12"),
            ("3", "-8", Some(2), "-0.38"),
            ("6", "0.03", None, "200"),
        ] {
            assert_eq!(number(a).checked_div(number(b), places).unwrap().to_string(), quotient);
        }
    }
}
