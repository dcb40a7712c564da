//! Numbers as COBOL and RPG store them. A digit, zone or sign that is not what it must be gives
//! an error, never a guess.

use schemars::JsonSchema;
use serde::Deserialize;

use super::encoding::NOT_ASCII;

/// How a fixed-width column holds its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Storage {
    #[default]
    Text,
    /// One digit a byte, with an overpunched or separate sign.
    Zoned,
    /// Two digits a byte, and the sign in the last half-byte: COMP-3.
    Packed,
    /// An integer of up to 16 bytes: COMP.
    Binary,
    /// A number laid out for print, such as `$ 1,234.50CR`.
    Edited,
    /// Any bytes. They are not checked, and are written out in hexadecimal.
    Bytes,
}

/// Where a zoned number has its sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sign {
    Leading,
    Trailing,
    LeadingSeparate,
    TrailingSeparate,
}

/// The order of the bytes in a binary number or a descriptor word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ByteOrder {
    /// As mainframes write it.
    #[default]
    Big,
    /// As COMP-5 is on Intel machines.
    Little,
}

impl Storage {
    /// Whether its bytes are no text in any encoding.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Packed | Self::Binary | Self::Bytes)
    }

    pub fn is_number(self) -> bool {
        !matches!(self, Self::Text | Self::Bytes)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NumberStorage {
    pub storage: Storage,
    pub signed: bool,
    /// If this is `None`, a zoned number may have one sign at either end.
    pub sign: Option<Sign>,
    pub ebcdic: bool,
    pub byte_order: ByteOrder,
    /// Whether an edited number has a decimal comma, and points between its groups.
    pub has_decimal_comma: bool,
    /// Whether the profile states a group separator. If so, a long first group is not suspected of being a
    /// whole part before decimals.
    pub has_stated_groups: bool,
}

/// A number's digits as an integer, and how many of them follow a written point.
pub type UnitsAndScale = (i128, u8);

/// Whether a number is negative, its digits as an integer, and how many of them follow a written point.
type SignedDigits = (bool, u128, u8);

/// What is wrong with a stored number, as the words that follow "it has" in a message.
pub type NumberError = &'static str;

const BAD_DIGIT: NumberError = "a bad digit or zone";
const BAD_SIGN: NumberError = "a bad sign";
pub const TOO_LONG: NumberError = "more than 38 digits";

impl NumberStorage {
    /// Reads `raw`, whose ASCII view is `text`. `None` is an empty field.
    #[inline]
    pub fn number(&self, raw: &[u8], text: &[u8]) -> Result<Option<UnitsAndScale>, NumberError> {
        let blank =
            raw.is_empty() || self.storage != Storage::Binary && text.iter().all(|byte| matches!(byte, b' ' | 0));
        let (negative, magnitude, scale) = match self.storage {
            _ if blank => return Ok(None),
            Storage::Packed => packed(raw)?,
            Storage::Binary if self.byte_order == ByteOrder::Big => binary(raw.iter(), self.signed),
            Storage::Binary => binary(raw.iter().rev(), self.signed),
            Storage::Edited => self.edited(raw, text)?,
            _ => self.zoned(raw, text)?,
        };
        if negative && !self.signed {
            return Err("a minus sign, and the column is not signed");
        }
        let units = i128::try_from(magnitude).map_err(|_| TOO_LONG)?;
        Ok(Some((if negative { -units } else { units }, scale)))
    }

    /// Splits a byte that holds both a digit and a sign. Returns the digit, and whether the sign is a minus.
    fn overpunch(&self, raw: u8, text: u8) -> Option<(u8, bool)> {
        match (raw >> 4, raw & 15, text) {
            (0xa | 0xc | 0xe, digit @ 0..=9, _) if self.ebcdic => Some((digit, false)),
            (0xb | 0xd, digit @ 0..=9, _) if self.ebcdic => Some((digit, true)),
            _ if self.ebcdic => None,
            // These are EBCDIC's signed digits after the file has been converted to ASCII as text.
            (.., b'{') => Some((0, false)),
            (.., b'}') => Some((0, true)),
            (.., b'A'..=b'I') => Some((text - b'A' + 1, false)),
            (.., b'J'..=b'R') => Some((text - b'J' + 1, true)),
            // Compilers on ASCII machines write these for negative digits.
            (.., b'p'..=b'y') => Some((text - b'p', true)),
            _ => None,
        }
    }

    #[inline]
    fn zoned(&self, raw: &[u8], text: &[u8]) -> Result<SignedDigits, NumberError> {
        let last = text.len() - 1;
        let mut found: Option<(Sign, bool)> = None;
        let mut digits = Digits::default();
        for (index, (&raw, &byte)) in raw.iter().zip(text).enumerate() {
            if byte.is_ascii_digit() {
                digits.push(byte - b'0')?;
                continue;
            }
            let trailing = index == last && (index > 0 || self.sign != Some(Sign::Leading));
            let sign = match (byte, self.overpunch(raw, byte)) {
                _ if found.is_some() || index != 0 && index != last => return Err(BAD_DIGIT),
                (b'+' | b'-', _) if last > 0 => {
                    (if trailing { Sign::TrailingSeparate } else { Sign::LeadingSeparate }, byte == b'-')
                }
                (_, Some((digit, negative))) => {
                    digits.push(digit)?;
                    (if trailing { Sign::Trailing } else { Sign::Leading }, negative)
                }
                _ => return Err("a bad digit, zone or sign"),
            };
            found = Some(sign);
        }
        match (self.sign, found) {
            (Some(Sign::LeadingSeparate | Sign::TrailingSeparate), None) => Err("no separate sign"),
            (Some(stated), Some((sign, _))) if stated != sign => Err(BAD_SIGN),
            // In an unsigned field, a letter in front is far likelier text than a sign.
            (None, Some((Sign::Leading, _))) if !self.signed => Err(BAD_DIGIT),
            _ => Ok((found.is_some_and(|(_, negative)| negative), digits.value(), 0)),
        }
    }

    fn edited(&self, raw: &[u8], text: &[u8]) -> Result<SignedDigits, NumberError> {
        let is_filler = |byte: &u8| matches!(byte, b' ' | b'*' | b'$' | 0);
        // Check protection turns every position of a zero into an asterisk, but for the point.
        if text.contains(&b'*') && text.iter().all(|byte| is_filler(byte) || b".,".contains(byte)) {
            return Ok((false, 0, 0));
        }
        let (point, group) = if self.has_decimal_comma { (b',', b'.') } else { (b'.', b',') };
        let start = text.iter().take_while(|byte| is_filler(byte)).count();
        let end = text.trim_ascii_end().len().max(start);
        let (negative, body) = match &text[start..end] {
            [body @ .., b'C', b'R'] | [body @ .., b'D', b'B'] | [body @ .., b'-'] | [b'-', body @ ..] => {
                (Some(true), body)
            }
            [body @ .., b'+'] | [b'+', body @ ..] => (Some(false), body),
            body => (None, body),
        };
        let mut digits = Digits::default();
        let mut scale = None;
        let mut negative = negative;
        let body = &body[body.iter().take_while(|byte| is_filler(byte)).count()..];
        for (index, &byte) in body.iter().enumerate() {
            let digit = match byte {
                b'0'..=b'9' => byte - b'0',
                _ if byte == group && scale.is_none() => {
                    let next = body[index + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                    let is_first = digits.count == index;
                    if next != 3 || is_first && index > 3 && !self.has_stated_groups && !body.contains(&point) {
                        return Err(
                            "a separator that groups no thousands; if it starts the decimals, state it as decimalSeparator",
                        );
                    }
                    continue;
                }
                _ if byte == point && scale.is_none() => {
                    scale = Some(0_u8);
                    continue;
                }
                _ if negative.is_none() && index + 1 == body.len() && (byte != NOT_ASCII || self.ebcdic) => {
                    let (digit, minus) = self.overpunch(raw[end - 1], byte).ok_or(BAD_SIGN)?;
                    negative = Some(minus);
                    digit
                }
                _ => return Err(BAD_DIGIT),
            };
            digits.push(digit)?;
            scale = scale.map(|scale| scale.saturating_add(1));
        }
        if digits.count == 0 {
            return Err("no digits");
        }
        Ok((negative == Some(true), digits.value(), scale.unwrap_or(0)))
    }
}

/// Accumulates digits in a `u64` for as long as they fit, because that is faster than a `u128`.
#[derive(Default)]
struct Digits {
    small: u64,
    large: u128,
    count: usize,
}

impl Digits {
    const IN_A_WORD: usize = 19;

    #[inline(always)]
    fn push(&mut self, digit: u8) -> Result<(), NumberError> {
        if self.count < Self::IN_A_WORD {
            self.small = self.small * 10 + u64::from(digit);
        } else {
            self.large =
                self.value().checked_mul(10).and_then(|value| value.checked_add(digit.into())).ok_or(TOO_LONG)?;
        }
        self.count += 1;
        Ok(())
    }

    fn value(&self) -> u128 {
        if self.count <= Self::IN_A_WORD { self.small.into() } else { self.large }
    }
}

fn packed(raw: &[u8]) -> Result<SignedDigits, NumberError> {
    let mut nibbles = raw.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let negative = match nibbles.next_back() {
        Some(0xa | 0xc | 0xe | 0xf) => false,
        Some(0xb | 0xd) => true,
        _ => return Err(BAD_SIGN),
    };
    let mut digits = Digits::default();
    nibbles.try_for_each(|nibble| if nibble <= 9 { digits.push(nibble) } else { Err("a bad digit") })?;
    Ok((negative, digits.value(), 0))
}

/// Reads an integer of at most 16 bytes, the most significant first.
fn binary<'a>(bytes: impl Iterator<Item = &'a u8> + Clone, signed: bool) -> SignedDigits {
    let negative = signed && bytes.clone().next() >= Some(&0x80);
    let bits = bytes.fold(if negative { u128::MAX } else { 0 }, |bits, &byte| bits << 8 | u128::from(byte));
    (negative, if negative { bits.wrapping_neg() } else { bits }, 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::encoding::Encoding;

    fn read(storage: Storage, signed: bool, label: &str, raw: &[u8]) -> Result<Option<UnitsAndScale>, NumberError> {
        let encoding: Encoding = label.parse().unwrap();
        let text: Vec<_> = raw.iter().map(|&byte| encoding.ascii_view()[usize::from(byte)]).collect();
        NumberStorage { storage, signed, ebcdic: encoding.is_ebcdic(), ..NumberStorage::default() }.number(raw, &text)
    }

    #[test]
    fn reads_good_numbers() {
        for (storage, label, raw, number) in [
            (Storage::Zoned, "ASCII", &b"0000{"[..], (0, 0)),
            (Storage::Zoned, "ASCII", b"012L", (-123, 0)),
            (Storage::Zoned, "ASCII", b"J23", (-123, 0)),
            (Storage::Zoned, "ASCII", b"-123", (-123, 0)),
            (Storage::Zoned, "ASCII", b"123+", (123, 0)),
            (Storage::Zoned, "IBM273", b"\xf1\xf2\xd0", (-120, 0)),
            (Storage::Packed, "IBM037", b"\x12\x34\x5d", (-12345, 0)),
            (Storage::Binary, "IBM037", b"\xff\xfe", (-2, 0)),
            (Storage::Binary, "IBM037", b"\x40\x40", (0x4040, 0)),
            (Storage::Edited, "ASCII", b"$ 1,234.50CR", (-123450, 2)),
            (Storage::Edited, "ASCII", b"-  12 ", (-12, 0)),
        ] {
            assert_eq!(read(storage, true, label, raw), Ok(Some(number)), "{raw:x?}");
        }
        assert_eq!(read(Storage::Packed, true, "IBM037", b"\x40\x40"), Ok(None));
    }

    #[test]
    fn never_guesses() {
        for (storage, signed, raw) in [
            (Storage::Zoned, true, &b"1 3"[..]),
            (Storage::Zoned, true, b" 13"),
            (Storage::Zoned, true, b"A1B"),
            (Storage::Zoned, true, b"-12+"),
            (Storage::Zoned, true, b"-"),
            (Storage::Zoned, false, b"12L"),
            (Storage::Zoned, false, b"A12"),
            (Storage::Packed, true, b"\x12\x34"),
            (Storage::Packed, true, b"\x1a\x3c"),
            (Storage::Packed, false, b"\x12\x3d"),
            (Storage::Edited, true, b"12,50"),
            (Storage::Edited, true, b"1 2"),
        ] {
            assert!(read(storage, signed, "ASCII", raw).is_err(), "{raw:x?}");
        }
    }
}
