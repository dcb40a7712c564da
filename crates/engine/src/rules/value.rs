//! Column types, and the values that they make of text.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::Deserialize;

use super::date::{DateFormat, Moment, Temporal};
use super::decimal::Decimal;
use super::identifier;
use super::number::NumberFormat;

/// A column's `type`, as profiles name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TypeName {
    String,
    Integer,
    Decimal,
    Boolean,
    Date,
    Time,
    DateTime,
    Email,
    Uuid,
    Iban,
    /// A US routing number.
    Aba,
}

impl TypeName {
    pub fn temporal(self) -> Option<Temporal> {
        match self {
            Self::Date => Some(Temporal::Date),
            Self::Time => Some(Temporal::Time),
            Self::DateTime => Some(Temporal::DateTime),
            _ => None,
        }
    }
}

/// A type together with its spelling.
#[derive(Clone, Debug, Default)]
pub enum ValueType {
    #[default]
    String,
    Integer,
    Decimal,
    /// With the words for true and false, where the profile states them.
    Boolean(Option<[String; 2]>),
    Temporal(Temporal, DateFormat),
    Email,
    Uuid,
    Iban,
    Aba,
}

/// What a text means. Spellings of one value, such as `1.0` and `1`, compare equal.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    /// A string, which is compared by its text.
    Text,
    Number(Decimal),
    Boolean(bool),
    Moment(Moment),
    /// An identifier that has several spellings, reduced to a number.
    Identity(u128),
}

impl ValueType {
    /// The type in its default spelling.
    pub fn of(name: TypeName) -> Self {
        let temporal = |temporal| Self::Temporal(temporal, DateFormat::iso(temporal));
        match name {
            TypeName::String => Self::String,
            TypeName::Integer => Self::Integer,
            TypeName::Decimal => Self::Decimal,
            TypeName::Boolean => Self::Boolean(None),
            TypeName::Date => temporal(Temporal::Date),
            TypeName::Time => temporal(Temporal::Time),
            TypeName::DateTime => temporal(Temporal::DateTime),
            TypeName::Email => Self::Email,
            TypeName::Uuid => Self::Uuid,
            TypeName::Iban => Self::Iban,
            TypeName::Aba => Self::Aba,
        }
    }

    #[inline(always)]
    pub fn parse(&self, text: &str, numbers: &NumberFormat) -> Option<Value> {
        match self {
            Self::String => Some(Value::Text),
            Self::Integer | Self::Decimal => self.number(None, || text, numbers).map(Value::Number),
            Self::Boolean(None) => boolean(text).map(Value::Boolean),
            Self::Boolean(Some([yes, no])) => (text == yes || text == no).then(|| Value::Boolean(text == yes)),
            Self::Temporal(_, format) => format.parse(text).map(Value::Moment),
            Self::Email => identifier::is_email(text).then_some(Value::Text),
            Self::Uuid => identifier::uuid(text).map(Value::Identity),
            Self::Iban => {
                identifier::iban(text).map(|iban| Value::Identity(xxhash_rust::xxh3::xxh3_128(iban.as_bytes())))
            }
            Self::Aba => identifier::is_aba(text).then_some(Value::Text),
        }
    }

    /// Like [`ValueType::parse`], but takes the value that was `parsed` before if it is of this type.
    #[inline(always)]
    pub fn convert<'t>(
        &self,
        parsed: Option<&Value>,
        text: impl FnOnce() -> &'t str,
        numbers: &NumberFormat,
    ) -> Option<Value> {
        match (self, parsed) {
            (Self::String, _) => Some(Value::Text),
            (Self::Integer | Self::Decimal, _) => self.number(parsed, text, numbers).map(Value::Number),
            (Self::Boolean(_), Some(Value::Boolean(_)))
            | (Self::Temporal(..), Some(Value::Moment(_)))
            | (Self::Uuid | Self::Iban, Some(Value::Identity(_))) => parsed.copied(),
            _ => self.parse(text(), numbers),
        }
    }

    /// [`ValueType::convert`] for the two types of number.
    #[inline(always)]
    pub fn number<'t>(
        &self,
        parsed: Option<&Value>,
        text: impl FnOnce() -> &'t str,
        numbers: &NumberFormat,
    ) -> Option<Decimal> {
        let is_integer = matches!(self, Self::Integer);
        let number = match parsed {
            Some(Value::Number(number)) => *number,
            _ => numbers.parse_with(text(), !is_integer)?,
        };
        (!is_integer || number.scale() == 0).then_some(number)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    /// Whether values of the two can be compared with each other.
    #[inline]
    pub fn compares_with(&self, other: &Self) -> bool {
        let class = |value_type: &Self| match value_type {
            Self::String | Self::Email | Self::Aba => TypeName::String,
            Self::Integer | Self::Decimal => TypeName::Decimal,
            Self::Boolean(_) => TypeName::Boolean,
            Self::Temporal(Temporal::Time, _) => TypeName::Time,
            Self::Temporal(..) => TypeName::Date,
            Self::Uuid => TypeName::Uuid,
            Self::Iban => TypeName::Iban,
        };
        class(self) == class(other)
    }

    /// The words that follow "is not" in a message, such as "an integer".
    pub fn noun(&self) -> String {
        match self {
            Self::String => "text".into(),
            Self::Integer => "an integer".into(),
            Self::Decimal => "a decimal number".into(),
            Self::Boolean(None) => "a boolean (true/false, yes/no, y/n or 1/0)".into(),
            Self::Boolean(Some([yes, no])) => format!("a boolean ({yes} or {no})"),
            Self::Temporal(Temporal::Date, format) => format!("a date ({})", format.name),
            Self::Temporal(Temporal::Time, format) => format!("a time ({})", format.name),
            Self::Temporal(Temporal::DateTime, format) => format!("a date and time ({})", format.name),
            Self::Email => "an email address".into(),
            Self::Uuid => "a UUID".into(),
            Self::Iban => "an IBAN with a known country, its length and the right check digits".into(),
            Self::Aba => "a routing number of nine digits with the right check digit".into(),
        }
    }
}

/// Packs the word into a number first, because comparing numbers needs no branch that depends on the data.
#[inline]
fn boolean(text: &str) -> Option<bool> {
    const fn pack(word: &[u8]) -> u64 {
        let (mut packed, mut index) = (word.len() as u64, 0);
        while index < word.len() {
            packed = packed << 8 | word[index].to_ascii_lowercase() as u64;
            index += 1;
        }
        packed
    }
    const TRUE: [u64; 4] = [pack(b"true"), pack(b"yes"), pack(b"y"), pack(b"1")];
    const FALSE: [u64; 4] = [pack(b"false"), pack(b"no"), pack(b"n"), pack(b"0")];
    let word = (text.len() <= 5).then(|| pack(text.as_bytes()))?;
    let is_among = |words: [u64; 4]| words.iter().fold(false, |found, known| found | (*known == word));
    let (yes, no) = (is_among(TRUE), is_among(FALSE));
    (yes | no).then_some(yes)
}

impl Value {
    /// The order of two values of one type. Returns `None` for [`Value::Text`], which does not hold its text.
    #[inline(always)]
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(a.cmp(b)),
            (Self::Moment(a), Self::Moment(b)) => Some(a.instant().cmp(&b.instant())),
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::Identity(a), Self::Identity(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    /// A form that is equal for equal values of one type, however they were written. `None` for text.
    #[inline(always)]
    pub fn canonical(&self) -> Option<(i128, u8)> {
        match *self {
            Self::Text => None,
            Self::Number(number) => Some(number.canonical()),
            Self::Boolean(boolean) => Some((boolean.into(), 0)),
            Self::Moment(moment) => Some((moment.instant(), 0)),
            Self::Identity(bits) => Some((bits.cast_signed(), 0)),
        }
    }
}
