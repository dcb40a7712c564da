//! The rules that `actions` can name, as profiles write them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::literal::{BaseYear, Literal, OneOrMore};
use crate::format::json;

#[derive(Clone, Debug, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
#[schemars(tag = "rule")]
#[strum(serialize_all = "camelCase")]
pub enum RuleSpec {
    ToUpperCase {},
    ToLowerCase {},
    /// Mends UTF-8 that was read as ISO-8859-1.
    #[serde(rename = "toUTF8")]
    #[strum(serialize = "toUTF8")]
    ToUtf8 {},
    /// Keeps the digits and the sign. A fraction fails.
    FormatInteger {},
    /// Makes a plain decimal of an amount. An ambiguous one fails.
    FormatAmount {
        decimal_separator: Option<char>,
    },
    AddValueIfNullOrEmpty {
        value: Literal,
    },
    RemoveNonNumeric {},
    RemoveSpecialCharacters {},
    EmptyIfRegexMatch {
        pattern: String,
    },
    IsAlpha {},
    MatchesRegex {
        pattern: String,
    },
    IsNumeric {},
    IsValidDate {
        format: Option<OneOrMore>,
        base_year: Option<BaseYear>,
    },
    IsMinLength {
        length: usize,
    },
    IsMaxLength {
        length: usize,
    },
    IsNotFutureDate {
        format: Option<OneOrMore>,
        base_year: Option<BaseYear>,
    },
    DateIsAfter {
        date: String,
        format: Option<OneOrMore>,
        base_year: Option<BaseYear>,
    },
    Sum {
        value: Literal,
    },
    SubtractValue {
        value: Literal,
    },
    MultiplyValue {
        value: Literal,
        decimals: Option<u8>,
    },
    DivideValue {
        value: Literal,
        decimals: Option<u8>,
    },
    ReplaceRegex {
        pattern: String,
        replacement: String,
    },
    TransformDate {
        from: OneOrMore,
        to: String,
        base_year: Option<BaseYear>,
    },
    ConcatFields {
        fields: Vec<String>,
        delimiter: String,
    },
    SumFields {
        fields: Vec<String>,
    },
    SubtractFields {
        fields: Vec<String>,
    },
    MultiplyFields {
        fields: Vec<String>,
        decimals: Option<u8>,
    },
}

/// A rule with its parameters beside it, as `{"rule": "isMinLength", "length": 3}`.
#[derive(Clone, Debug)]
pub struct ActionSpec {
    pub sequence: Option<i64>,
    pub rule: RuleSpec,
}

impl ActionSpec {
    /// The names of the fields that it reads.
    pub fn fields(&self) -> &[String] {
        match &self.rule {
            RuleSpec::ConcatFields { fields, .. }
            | RuleSpec::SumFields { fields }
            | RuleSpec::MultiplyFields { fields, .. }
            | RuleSpec::SubtractFields { fields } => fields,
            _ => &[],
        }
    }
}

impl<'de> Deserialize<'de> for ActionSpec {
    /// Serde's own internal tags would pass numbers through floating point.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut keys = BTreeMap::<String, Box<RawValue>>::deserialize(deserializer)?;
        let name = keys.remove("rule").ok_or_else(|| D::Error::missing_field("rule"))?;
        let sequence = keys.remove("sequence");
        let read = || {
            let rule = serde_json::from_str(&format!("{{{name}:{}}}", serde_json::to_string(&keys)?))?;
            Ok(Self { sequence: serde_json::from_str(sequence.as_deref().map_or("null", RawValue::get))?, rule })
        };
        read().map_err(|error| D::Error::custom(format!("in the rule {name}: {}", json::cause(&error))))
    }
}

impl JsonSchema for ActionSpec {
    fn schema_name() -> Cow<'static, str> {
        "Action".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = RuleSpec::json_schema(generator);
        for rule in schema.get_mut("oneOf").and_then(|rules| rules.as_array_mut()).into_iter().flatten() {
            rule["properties"]["sequence"] =
                serde_json::json!({ "description": "Lower numbers run first.", "type": "integer" });
        }
        schema
    }
}
