//! Profile files as people write them. These types are the syntax and the source of the JSON
//! Schema, so their doc comments are what an editor shows.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::action_spec::ActionSpec;
use super::formats::{FormatSpec, OutputFormat};
use super::literal::{BaseYear, Literal, OneOrMore};
use super::set_spec::{MemberSpec, ReferenceSpec};
use crate::format::fixed::Framing;
use crate::format::stored::{ByteOrder, Sign, Storage};
use crate::rules::check::Operator;
use crate::rules::value::TypeName;

/// An intaked profile: what a delivery must look like.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "intaked profile")]
pub struct ProfileSpec {
    #[serde(rename = "$schema")]
    #[schemars(with = "Option<String>")]
    pub _schema_id: Option<IgnoredAny>,
    #[serde(rename = "$id")]
    #[schemars(with = "Option<String>")]
    pub _id: Option<IgnoredAny>,
    /// A note for people.
    pub description: Option<String>,
    pub format: FormatSpec,
    /// The version of the profile language: 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u32>,
    /// The language of the layout that this was written from. Reports repeat it.
    pub source_language: Option<String>,
    /// Enforced. Left out, it is the byte-order mark's, else UTF-8.
    pub encoding: Option<String>,
    /// JSON: a JSON Schema, or the path of one.
    pub schema: Option<serde_json::Value>,

    /// CSV: enforced. Left out, it is the one of `,` `;` tab `|` under which the header matches.
    pub delimiter: Option<String>,
    /// CSV: the quote character, or null for none.
    #[serde(default, deserialize_with = "present")]
    pub quote: Option<Option<char>>,
    /// CSV: the character that makes the next quote or delimiter plain text.
    pub escape: Option<char>,
    /// CSV: these names in this order, or false for no header. Left out, columns are found by name.
    pub header: Option<HeaderSpec>,
    /// CSV: what a column or field that the profile doesn't name is.
    pub extra_columns: Option<ExtraColumns>,
    /// CSV: what ends a record in place of a line end, such as `~`.
    pub record_terminator: Option<String>,
    /// Excel: a name, or a number from 1. Left out, it is the one visible sheet whose header fits.
    pub sheet: Option<SheetSpec>,
    /// Lines that start with this are skipped.
    pub comment: Option<String>,
    /// So many physical lines at the start are skipped.
    pub skip_lines: Option<u64>,
    /// What stands below the records, or false if nothing does.
    pub footer: Option<FooterSpec>,
    /// What a blank line or a row of empty fields is.
    pub blank_rows: Option<BlankRows>,
    /// Whether the last record must have a line end.
    pub final_newline: Option<bool>,

    /// Fixed-width: the length of a record. Left out, it ends with the last column.
    pub record_length: Option<usize>,
    pub framing: Option<Framing>,
    /// Fixed-width: what positions and lengths count.
    pub positions: Option<Positions>,
    /// What a record that is too short, or has too few fields, is.
    pub short_records: Option<ShortRecords>,
    /// Fixed-width: that of descriptor words, and the default for all binary columns.
    pub byte_order: Option<ByteOrder>,

    /// The default for all columns.
    pub decimal_separator: Option<char>,
    /// The default for all columns.
    pub group_separator: Option<char>,
    /// The default for all columns.
    pub missing_values: Option<Vec<String>>,
    /// The default for all columns.
    pub trim: Option<bool>,
    /// The default for all columns and actions.
    pub base_year: Option<BaseYear>,

    pub columns: Option<Vec<ColumnSpec>>,
    /// Several types of record, in place of `columns`. JSON: the pointer to the array of records.
    pub records: Option<RecordsSpec>,
    /// The order of record types, such as `(head item* tail)+`.
    pub sequence: Option<String>,
    /// Rules across the fields of a record.
    pub checks: Option<Vec<CheckSpec>>,
    /// Columns whose values together may not repeat.
    pub unique_by: Option<Vec<String>>,
    pub min_records: Option<u64>,
    pub max_records: Option<u64>,
    /// A pattern that the whole file name must match.
    pub file_name_pattern: Option<String>,

    /// What one bad row does.
    pub on_invalid_row: Option<OnInvalidRow>,
    /// A count or a share ("2%") of rejected rows past which the file is quarantined.
    pub max_invalid: Option<Literal>,
    /// Write the rows that passed, in place of the delivered file.
    pub output: Option<OutputSpec>,

    /// Set: the files of the archive. The first entry that matches a file counts.
    pub members: Option<Vec<MemberSpec>>,
    /// Set: values that must be among those of another member.
    pub references: Option<Vec<ReferenceSpec>>,
    /// Set: what a file is that no member matches.
    pub extra_members: Option<ExtraColumns>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a sheet is a name, or a number from 1")]
pub enum SheetSpec {
    Number(std::num::NonZeroUsize),
    Name(String),
}

#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub enum RecordsSpec {
    Types(Vec<RecordSpec>),
    Pointer(String),
}

/// Serde's own `untagged` would lose the place of a problem within a record type.
impl<'de> Deserialize<'de> for RecordsSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListOrPointer;

        impl<'de> Visitor<'de> for ListOrPointer {
            type Value = RecordsSpec;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a list of record types, or in a JSON profile a pointer")
            }

            fn visit_str<E>(self, pointer: &str) -> Result<RecordsSpec, E> {
                Ok(RecordsSpec::Pointer(pointer.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<RecordsSpec, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(RecordsSpec::Types)
            }
        }

        deserializer.deserialize_any(ListOrPointer)
    }
}

/// Tells a key that is null from one that is left out.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a header is a list of names, or false")]
pub enum HeaderSpec {
    Names(Vec<String>),
    Present(bool),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = r#"a footer is {"lines": 2}, {"from": "pattern"} or false"#)]
pub enum FooterSpec {
    /// The last so many lines that aren't blank.
    Lines {
        lines: usize,
    },
    /// All from the first line that starts with this pattern.
    From {
        from: String,
    },
    Present(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExtraColumns {
    Reject,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BlankRows {
    Skip,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Positions {
    Characters,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ShortRecords {
    Reject,
    /// The sender trims trailing spaces, or leaves out trailing fields.
    Pad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnInvalidRow {
    /// It quarantines the file.
    Quarantine,
    /// It is set aside, and the rest is accepted.
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    /// Report a breach without failing the record.
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Formulas {
    /// Put an apostrophe in front, so that a spreadsheet shows it as text.
    Escape,
    Keep,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputSpec {
    pub format: Option<OutputFormat>,
    /// CSV: left out, it is the input's.
    pub delimiter: Option<char>,
    /// CSV: what happens to a value that a spreadsheet would run.
    pub formulas: Option<Formulas>,
    /// CSV and JSON Lines: how typed values are spelled.
    pub values: Option<ValueSpelling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ValueSpelling {
    /// As the file and the actions left them.
    Keep,
    /// ISO dates, plain decimals, and true or false.
    Canonical,
}

/// One type of record. It is chosen by its `const` columns.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RecordSpec {
    pub name: String,
    pub description: Option<String>,
    pub columns: Vec<ColumnSpec>,
    pub record_length: Option<usize>,
    pub checks: Option<Vec<CheckSpec>>,
    pub unique_by: Option<Vec<String>>,
}

/// A column. In `when`, `then` and `where`, only the rules on its value apply.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ColumnSpec {
    pub name: Option<String>,
    /// What the column holds. Receipts and the console show it.
    pub description: Option<String>,
    /// The sender's wording for any finding in the column. Receipts and the console show it.
    pub message: Option<String>,
    /// CSV: other spellings of its name in the header, which may be empty or repeat another column's.
    pub aliases: Option<Vec<String>>,
    /// CSV: the header may lack the column, which then reads as empty.
    pub optional: Option<bool>,
    /// Fixed-width: its first position, from 1.
    pub start: Option<usize>,
    /// Fixed-width: how many positions it takes.
    pub length: Option<usize>,
    pub storage: Option<Storage>,
    /// Whether a stored number may be negative.
    pub signed: Option<bool>,
    pub sign: Option<Sign>,
    pub byte_order: Option<ByteOrder>,

    #[serde(rename = "type")]
    pub type_name: Option<TypeName>,
    /// Dates and times: Java-style patterns. Booleans: the words for true and for false.
    pub format: Option<OneOrMore>,
    pub base_year: Option<BaseYear>,
    /// The value is not empty. An empty optional value skips every other rule.
    pub required: Option<bool>,
    /// In code points.
    pub min_length: Option<usize>,
    /// In code points.
    pub max_length: Option<usize>,
    /// Inclusive.
    pub minimum: Option<Literal>,
    /// Inclusive.
    pub maximum: Option<Literal>,
    pub max_decimals: Option<u8>,
    /// The places behind a point that is not written.
    pub implied_decimals: Option<i8>,
    /// Must match the whole value.
    pub pattern: Option<String>,
    #[serde(rename = "enum")]
    pub one_of: Option<Vec<Literal>>,
    #[serde(rename = "const")]
    pub constant: Option<Literal>,
    pub lookup: Option<LookupSpec>,
    pub equals: Option<EqualsSpec>,

    /// `.` or `,`.
    pub decimal_separator: Option<char>,
    pub group_separator: Option<char>,
    /// Texts that count as empty.
    pub missing_values: Option<Vec<String>>,
    /// Whether spaces around the value are dropped. By default they are, except within quotes.
    pub trim: Option<bool>,
    /// May stand before or after a number, such as "€".
    pub unit: Option<String>,
    pub severity: Option<Severity>,
    /// Masks the value in messages.
    pub sensitive: Option<bool>,
    /// Cleansers, validations and transformations, run before the rules above.
    pub actions: Option<Vec<ActionSpec>>,
    /// The column is not in the file, and starts empty.
    pub computed: Option<bool>,
}

/// The allowed values are those in a column of a CSV file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LookupSpec {
    /// From the profile's folder.
    pub file: String,
    pub column: String,
}

/// Conditions, by the name of their column.
pub type Conditions = IndexMap<String, ColumnSpec>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckSpec {
    pub name: String,
    pub description: Option<String>,
    /// The check applies only to records that meet all of these.
    pub when: Option<Conditions>,
    pub then: Option<Conditions>,
    /// Such as `["shipDate", ">=", "orderDate"]`.
    pub compare: Option<(String, Operator, String)>,
    pub severity: Option<Severity>,
}

/// A control total. It takes one of `value`, `count` and `sum`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EqualsSpec {
    /// The last value of `type.column`.
    pub value: Option<String>,
    /// The number of records of these types.
    pub count: Option<OneOrMore>,
    /// The sum of each `type.column`.
    pub sum: Option<OneOrMore>,
    /// Start afresh at each record of this type.
    pub since: Option<String>,
    /// Leave out the records that stand between one of the first type and one of the second.
    pub outside: Option<[String; 2]>,
    /// Take only the records that meet all of these.
    #[serde(rename = "where")]
    pub filter: Option<Conditions>,
    /// Keep the remainder, as a hash total does.
    pub modulo: Option<Literal>,
    /// Count blocks of so many records, rounded up.
    pub per: Option<std::num::NonZeroU64>,
    /// Count no further than this. With 1, the column is a flag that says whether there are any.
    #[serde(rename = "upTo")]
    pub up_to: Option<std::num::NonZeroU64>,
    /// Sum only so many leading digits of each value.
    pub prefix: Option<std::num::NonZeroUsize>,
}
