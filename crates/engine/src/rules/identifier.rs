//! Identifiers with a fixed shape or check digits.

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

/// The ASCII characters besides letters and digits that may stand before the `@`.
const LOCAL_SYMBOLS: &[u8] = b"!#$%&'*+-/=?^_`{|}~";

/// Letters of any script with their accents, and digits.
pub fn is_letter_or_digit(c: char) -> bool {
    c.is_alphanumeric() || !c.is_ascii() && c.general_category_group() == GeneralCategoryGroup::Mark
}

/// A dot-separated local part, and a domain of at least two labels. Letters may be of any script.
#[inline]
pub fn is_email(text: &str) -> bool {
    let end = text.bytes().fold(EmailState::Start, |state, byte| EMAIL_STEPS[state as usize][usize::from(byte)]);
    end == EmailState::LaterLabel
        && text.len() <= 254
        && (text.is_ascii() || text.chars().all(|c| c.is_ascii() || is_letter_or_digit(c)))
}

/// The states of the automaton that reads an email address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EmailState {
    Start,
    Local,
    At,
    FirstLabel,
    FirstHyphen,
    Dot,
    LaterLabel,
    LaterHyphen,
    Wrong,
}

impl EmailState {
    const fn step(self, byte: u8) -> Self {
        let letter = byte.is_ascii_alphanumeric() || !byte.is_ascii();
        let (mut symbol, mut index) = (false, 0);
        while index < LOCAL_SYMBOLS.len() {
            symbol |= LOCAL_SYMBOLS[index] == byte;
            index += 1;
        }
        match (self, byte) {
            (Self::Start | Self::Local, _) if letter || symbol => Self::Local,
            (Self::Local, b'.') => Self::Start,
            (Self::Local, b'@') => Self::At,
            (Self::At | Self::FirstLabel | Self::FirstHyphen, _) if letter => Self::FirstLabel,
            (Self::FirstLabel | Self::FirstHyphen, b'-') => Self::FirstHyphen,
            (Self::FirstLabel | Self::LaterLabel, b'.') => Self::Dot,
            (Self::Dot | Self::LaterLabel | Self::LaterHyphen, _) if letter => Self::LaterLabel,
            (Self::LaterLabel | Self::LaterHyphen, b'-') => Self::LaterHyphen,
            _ => Self::Wrong,
        }
    }
}

/// [`EmailState::step`] as a table, which takes no branch on the data.
static EMAIL_STEPS: [[EmailState; 256]; 9] = {
    use EmailState::{At, Dot, FirstHyphen, FirstLabel, LaterHyphen, LaterLabel, Local, Start, Wrong};
    let states = [Start, Local, At, FirstLabel, FirstHyphen, Dot, LaterLabel, LaterHyphen, Wrong];
    let (mut steps, mut index) = ([[Wrong; 256]; 9], 0);
    while index < 9 * 256 {
        let (state, byte) = (states[index / 256], index % 256);
        steps[state as usize][byte] = state.step(byte as u8);
        index += 1;
    }
    steps
};

/// Hexadecimal digits in groups of 8, 4, 4, 4 and 12, in either case.
pub fn uuid(text: &str) -> Option<u128> {
    let bytes: &[u8; 36] = text.as_bytes().try_into().ok()?;
    bytes.iter().enumerate().try_fold(0, |value, (index, &byte)| match index {
        8 | 13 | 18 | 23 => (byte == b'-').then_some(value),
        _ => Some(value << 4 | u128::from(char::from(byte).to_digit(16)?)),
    })
}

/// The countries of the ISO 13616 registry, by the length of their IBANs. The countries after a `+` are not in
/// the registry, but their banks issue IBANs.
const IBAN_LENGTHS: [(usize, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE IE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "LY PT ST + AO CV GW MZ"),
    (26, "IS TR + DZ IR"),
    (27, "BI DJ FR GR IT MC MR SM + CF CG CM GA GQ KM MG TD"),
    (28, "AL AZ BY CY DO GT HN HU LB NI PL SV + BF BJ CI MA ML NE SN TG"),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

/// An IBAN without the spaces of its printed form.
pub type Iban = arrayvec::ArrayString<34>;

pub fn iban(text: &str) -> Option<Iban> {
    let mut iban = Iban::new();
    for c in text.chars().filter(|&c| c != ' ') {
        iban.try_push(c.is_ascii_alphanumeric().then_some(c.to_ascii_uppercase())?).ok()?;
    }
    let [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..] = iban.as_bytes() else { return None };
    IBAN_LENGTHS.iter().find(|(length, countries)| *length == iban.len() && countries.contains(&iban[..2]))?;
    let remainder = iban[4..].chars().chain(iban[..4].chars()).filter_map(|c| c.to_digit(36));
    let remainder = remainder.fold(0, |rest, digit| (rest * if digit < 10 { 10 } else { 100 } + digit) % 97);
    // 00, 01 and 99 leave the same remainders as 97, 98 and 02, but are never issued.
    (remainder == 1 && ("02"..="98").contains(&&iban[2..4])).then_some(iban)
}

/// A US routing number: nine digits whose sum, weighted 3, 7, 1, ends in 0. Nine zeros are a placeholder, and
/// are refused.
pub fn is_aba(text: &str) -> bool {
    let weighted = |(byte, weight): (u8, u32)| Some(char::from(byte).to_digit(10)? * weight);
    let sum: Option<u32> = text.bytes().zip([3, 7, 1, 3, 7, 1, 3, 7, 1]).map(weighted).sum();
    text.len() == 9 && sum.is_some_and(|sum| sum > 0 && sum % 10 == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emails() {
        for good in ["a@b.co", "o'neil+x@mail.example-1.org", "josé@bücher.de"] {
            assert!(is_email(good), "{good}");
        }
        for bad in
            ["a@b", "a@@b.c", ".a@b.c", "a..b@c.d", "a.@b.c", "a b@c.d", "a@-b.c", "a@b-.c", "a@b.c.", "a@b.c\u{a0}"]
        {
            assert!(!is_email(bad), "{bad}");
        }
    }

    #[test]
    fn check_digits() {
        assert_eq!(iban("DE89 3704 0044 0532 0130 00"), iban("DE89370400440532013000"));
        assert!(iban("GB82WEST12345698765432").is_some());
        assert!(iban("DE89370400440532013001").is_none());
        assert!(iban("DE890370400440532013000").is_none());
        assert!(is_aba("021000021") && !is_aba("021000022") && !is_aba("0210000210"));
    }
}
