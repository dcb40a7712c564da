//! Numbers as a profile says that they are spelled: separators, a unit, an implied point.

use super::decimal::Decimal;

/// The decimal and group separators that files often use, the simplest first.
pub const SPELLINGS: [(u8, Option<char>); 7] = [
    (b'.', None),
    (b',', None),
    (b'.', Some(',')),
    (b',', Some('.')),
    (b',', Some(' ')),
    (b'.', Some(' ')),
    (b'.', Some('\'')),
];

/// A spreadsheet shows a number of twelve places or more as `1.23457E+11`, and saves what it shows.
const SHORTEST_ROUNDED: u64 = 100_000_000_000;

/// A long number in scientific notation whose last digits have been lost.
#[derive(Clone, Copy, Debug)]
pub struct Rounded;

#[derive(Clone, Debug, Default)]
pub struct NumberFormat {
    /// The decimal separator, where the profile states one. Otherwise it is a point.
    pub point: Option<u8>,
    pub group: Option<char>,
    pub unit: Option<String>,
    /// The places behind a point that is not written.
    pub implied: i8,
}

impl NumberFormat {
    /// The spelling of computed numbers.
    pub const PLAIN: &Self = &Self { point: Some(b'.'), group: None, unit: None, implied: 0 };

    #[inline(always)]
    pub fn parse(&self, text: &str) -> Option<Decimal> {
        self.parse_with(text, false)
    }

    /// Like [`NumberFormat::parse`], and also reads an exponent, unless the number has been rounded.
    #[inline(always)]
    pub fn parse_decimal(&self, text: &str) -> Option<Decimal> {
        self.parse_with(text, true)
    }

    #[inline(always)]
    pub fn parse_with(&self, text: &str, allows_exponent: bool) -> Option<Decimal> {
        let number = match Decimal::parse(text.as_bytes(), self.point()) {
            Some(number) => number,
            None if let Some(number) = self.parse_decorated(text) => number,
            None if allows_exponent => self.parse_scientific(text)?.ok()?,
            None => return None,
        };
        match self.implied {
            0 => Some(number),
            // A value with a written point as well as an implied one is ambiguous.
            _ if number.scale() > 0 => None,
            places => number.shift(places),
        }
    }

    /// Reads `5.5E-7` exactly. `None` for any other spelling.
    #[cold]
    pub fn parse_scientific(&self, text: &str) -> Option<Result<Decimal, Rounded>> {
        let (digits, exponent) = text.split_once(['e', 'E']).filter(|_| self.implied == 0)?;
        let digits = Decimal::parse(digits.as_bytes(), self.point())?;
        let exponent = exponent.parse::<i8>().ok()?;
        let number = digits.shift(exponent.checked_neg()?)?;
        let has_lost_digits = i16::from(exponent) > i16::from(digits.scale());
        let is_long = number.max(number.negated()) >= Decimal::from(SHORTEST_ROUNDED);
        Some(if has_lost_digits && is_long { Err(Rounded) } else { Ok(number) })
    }

    pub fn point(&self) -> u8 {
        self.point.unwrap_or(b'.')
    }

    /// Reads a number with a unit, groups or a typographic minus.
    #[inline(never)]
    fn parse_decorated(&self, text: &str) -> Option<Decimal> {
        if self.unit.is_none() && self.group.is_none() && !text.starts_with('−') {
            return None;
        }
        let (outer_sign, mut rest) = split_sign(text);
        if let Some(unit) = self.unit.as_deref() {
            let after = rest.strip_prefix(unit).map(str::trim_start);
            rest = after.or_else(|| rest.strip_suffix(unit).map(str::trim_end)).unwrap_or(rest);
        }
        let (sign, rest) = if outer_sign.is_some() { (outer_sign, rest) } else { split_sign(rest) };
        let (whole, fraction) = rest.split_at(rest.find(char::from(self.point())).unwrap_or(rest.len()));
        let is_group = |c| self.group.is_some_and(|group| same_separator(group, c));
        if !is_well_grouped(whole, is_group) {
            return None;
        }
        // Room for every digit, and for the zeros that pad a wide field.
        let mut plain = arrayvec::ArrayVec::<u8, 96>::new();
        for byte in sign.into_iter().chain(whole.bytes().filter(u8::is_ascii_digit)).chain(fraction.bytes()) {
            plain.try_push(byte).ok()?;
        }
        Decimal::parse(&plain, self.point())
    }
}

fn split_sign(text: &str) -> (Option<u8>, &str) {
    match (text.strip_prefix(['-', '−']), text.strip_prefix('+')) {
        (Some(rest), _) => (Some(b'-'), rest),
        (_, Some(rest)) => (Some(b'+'), rest),
        _ => (None, text),
    }
}

/// Programs write whichever space or apostrophe their locale prefers.
pub fn same_separator(stated: char, found: char) -> bool {
    let class = |c| match c {
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        '’' => '\'',
        other => other,
    };
    class(stated) == class(found)
}

/// Whether `whole` is digits alone, in groups of three, or grouped the Indian way (`12,34,567`).
pub fn is_well_grouped(whole: &str, is_group: impl Fn(char) -> bool) -> bool {
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = whole.split(is_group);
    let first = groups.next().unwrap_or_default();
    let Some(last) = groups.next_back() else { return digits(first) };
    let mut middle = groups.peekable();
    let size = middle.peek().map_or(3, |group| group.len());
    (2..=3).contains(&size)
        && (1..=size).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && digits(first)
        && digits(last)
        && middle.all(|group| group.len() == size && digits(group))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_the_profile_states_and_nothing_else() {
        let german = NumberFormat { point: Some(b','), group: Some('.'), unit: Some("€".into()), implied: 0 };
        let read = |text| german.parse(text).map(|number| number.to_string());
        for (text, plain) in [
            ("1.000", "1000"),
            ("-1.234,56", "-1234.56"),
            ("3.600,00\u{a0}€", "3600.00"),
            ("-€ 5", "-5"),
            ("€−5", "-5"),
        ] {
            assert_eq!(read(text).as_deref(), Some(plain));
        }
        for text in ["1.5", "1.23,4", "0.123", "1234.567", ".123", "1,2.345", "€", "-€-5", "€5€", "5 $"] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn an_implied_point_is_never_written() {
        let cents = NumberFormat { implied: 2, ..NumberFormat::default() };
        assert_eq!(cents.parse("0012345").unwrap().to_string(), "123.45");
        assert_eq!(cents.parse("123.45"), None);
    }
}
