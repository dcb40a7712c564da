//! The formats that a profile can read and write.

use schemars::JsonSchema;
use serde::Deserialize;

/// The format of a delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    /// Delimited text.
    #[default]
    Csv,
    /// Fields at fixed positions.
    FixedWidth,
    /// One JSON document.
    Json,
    /// One JSON document a line.
    Jsonl,
}

/// The format of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OutputFormat {
    /// UTF-8 CSV with a header row.
    Csv,
    /// One JSON object a row.
    Jsonl,
}
