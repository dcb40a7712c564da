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
    /// A workbook: .xlsx, .xlsm, .xls, .xlsb or .ods.
    Excel,
    /// A zip archive of several files.
    Set,
    /// Anything. It is hashed, and not read.
    Any,
}

/// A profile's `format`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"a format is a name, or ["csv", "excel"]"#)]
pub enum FormatSpec {
    One(Format),
    /// `["csv", "excel"]` takes either.
    Either([Format; 2]),
}

impl Default for FormatSpec {
    fn default() -> Self {
        Self::One(Format::default())
    }
}

impl FormatSpec {
    /// With `["csv", "excel"]`, that is the workbook.
    pub fn main(self) -> Format {
        if let Self::One(format) = self { format } else { Format::Excel }
    }

    pub fn takes(self, format: Format) -> bool {
        match self {
            Self::One(only) => only == format,
            Self::Either(both) => both.contains(&format),
        }
    }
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
    /// Typed columns, compressed with Snappy.
    Parquet,
}
