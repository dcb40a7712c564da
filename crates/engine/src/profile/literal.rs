//! The small values that several parts of a profile's syntax share.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A year of two digits falls in the hundred years from this one.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "i16")]
pub struct BaseYear(pub i16);

impl TryFrom<i16> for BaseYear {
    type Error = &'static str;

    fn try_from(year: i16) -> Result<Self, Self::Error> {
        (1000..=9900).contains(&year).then_some(Self(year)).ok_or("baseYear is a year of four digits, such as 1940")
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "this takes a string or a list of strings")]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::More(more) => more,
        }
    }
}

/// A string, number or boolean, as written: a number never passes through floating point.
#[derive(Clone, Debug)]
pub struct Literal {
    pub text: String,
    pub is_string: bool,
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        match raw.get().as_bytes().first() {
            Some(b'"') => {
                Ok(Self { text: serde_json::from_str(raw.get()).map_err(D::Error::custom)?, is_string: true })
            }
            Some(b'{' | b'[' | b'n') => Err(D::Error::custom("this takes a string, a number or a boolean")),
            _ => Ok(Self { text: raw.get().to_owned(), is_string: false }),
        }
    }
}

impl JsonSchema for Literal {
    fn schema_name() -> Cow<'static, str> {
        "Literal".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}
