//! The compiled form of a CSV or fixed-width profile.

use std::ops::Range;

use super::formats::OutputFormat;
use crate::format::csv::Dialect;
use crate::format::fixed::Framing;
use crate::format::stored::{ByteOrder, NumberStorage};
use crate::rules::check::Condition;
use crate::rules::column::Column;
use crate::rules::decimal::Decimal;
use crate::rules::fault::{RuleBook, RuleId};
use crate::rules::output_type::OutputType;
use crate::rules::pattern::Pattern;
use crate::rules::record::{Actions, RecordType};
use crate::rules::sequence::Sequence;
use crate::rules::total::{Total, TotalRole};

#[derive(Clone, Debug)]
pub struct Table {
    pub book: RuleBook,
    /// The record types, in the order in which a record is tried against them.
    pub types: Vec<TypeLayout>,
    /// Whether the profile has `records` rather than `columns`.
    pub has_record_types: bool,
    pub has_sensitive: bool,
    pub masks_all_values: bool,
    pub format: TableFormat,
    pub comment: Option<String>,
    pub skip_lines: u64,
    pub footer: Footer,
    pub final_newline: bool,
    pub sequence: Option<(RuleId, Sequence)>,
    pub totals: Vec<Total>,
    /// Set if blank rows are findings.
    pub blank_rule: Option<RuleId>,
    pub record_type_rule: RuleId,
    pub header_rule: RuleId,
    pub footer_rule: RuleId,
    /// The warning for a footer line that is skipped though it looks like data.
    pub skipped_record_rule: RuleId,
    /// The warning for ignored values that the header has no name for.
    pub unnamed_rule: RuleId,
    pub formula_rule: RuleId,
    /// `None` if one bad row quarantines the file.
    pub max_invalid: Option<MaxInvalid>,
    pub output: OutputOptions,
}

/// A type of record, and where its values are.
#[derive(Clone, Debug)]
pub struct TypeLayout {
    pub record: RecordType,
    /// One for each column.
    pub fields: Vec<FieldLayout>,
    /// The record's width: in fields for CSV, in positions for fixed-width.
    pub width: usize,
    /// The rule that a record of another width breaks.
    pub width_rule: RuleId,
    /// The indexes of its columns in output order, which does not depend on where one file has them.
    pub output_order: Vec<usize>,
    /// The conditions, from its `const` columns, that identify a record of this type.
    pub selector: Vec<Condition>,
    /// Pairs of a total's index and this type's role in that total, in the order in which they apply.
    pub roles: Vec<(usize, TotalRole)>,
}

/// Where a column's value is: one field of a CSV record, or positions of a fixed-width one.
#[derive(Clone, Debug)]
pub struct FieldLayout {
    /// Empty for a column that is computed, or that the file lacks.
    pub span: Range<usize>,
    pub trim: bool,
    /// Whether quoted values are trimmed too, which they are if the profile states `trim`.
    pub trims_quoted: bool,
    pub stored: NumberStorage,
}

#[derive(Clone, Debug)]
pub enum TableFormat {
    Csv(CsvOptions),
    Fixed(FixedOptions),
}

#[derive(Clone, Debug)]
pub struct CsvOptions {
    pub dialect: Dialect,
    pub delimiter_is_stated: bool,
    pub terminator: Option<String>,
    pub header: Header,
    /// Missing fields at the end of a row read as empty.
    pub pads_short_rows: bool,
    pub ignores_extra: bool,
}

/// What stands below the records.
#[derive(Clone, Debug)]
pub enum Footer {
    /// The profile says nothing, so lines that look like a footer are a finding.
    Unstated,
    None,
    /// The footer is the last lines that aren't blank, this many of them.
    Lines(usize),
    /// The footer is everything from the first line that matches this pattern.
    From(Pattern),
}

/// A name that a header must have.
#[derive(Clone, Debug, Default)]
pub struct HeaderName {
    pub name: String,
    pub aliases: Vec<String>,
    pub optional: bool,
    /// The index of the column whose values stand under this name.
    pub column: Option<usize>,
}

impl HeaderName {
    pub fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn spellings(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.aliases)
    }
}

#[derive(Clone, Debug)]
pub enum Header {
    None,
    Stated(Vec<HeaderName>),
    ByName(Vec<HeaderName>),
    /// The header of a pipeline config, which is recognised by how its line starts.
    Start {
        /// The first names of the header line, of which the last may be cut short.
        names: Vec<String>,
        /// Without field metadata, the header line names the fields, and must have these.
        fields: Option<Vec<HeaderName>>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct FixedOptions {
    pub framing: Framing,
    /// Fields are cut from the file's own bytes, not from its text.
    pub cuts_bytes: bool,
    /// Some field is not text.
    pub has_binary_fields: bool,
    pub pads_short_records: bool,
    /// The byte order of descriptor words.
    pub byte_order: ByteOrder,
}

#[derive(Clone, Copy, Debug)]
pub enum MaxInvalid {
    Count(u64),
    Percent(Decimal),
}

#[derive(Clone, Debug)]
pub struct OutputOptions {
    /// Whether the daemon writes an output in place of the delivered file.
    pub replaces_delivery: bool,
    pub format: OutputFormat,
    pub delimiter: Option<u8>,
    pub escape_formulas: bool,
    pub has_canonical_values: bool,
}

impl OutputOptions {
    /// Whether values are converted to their types, which can give findings of its own.
    pub fn is_typed(&self) -> bool {
        self.has_canonical_values || self.format == OutputFormat::Parquet
    }
}

impl Table {
    pub fn with_all_values_masked(&self) -> Self {
        let mut table = Self { has_sensitive: true, masks_all_values: true, ..self.clone() };
        table.totals.iter_mut().for_each(|total| total.sensitive = true);
        table
    }

    pub fn mends_utf8(&self) -> bool {
        self.types.iter().flat_map(|layout| &layout.record.actions).any(Actions::mends_utf8)
    }

    /// Whether some rule depends on the order of records.
    pub fn has_ordered_rules(&self) -> bool {
        self.sequence.is_some() || !self.totals.is_empty() || self.has_keys()
    }

    /// The indexes of a record type and of its column, for a `name` such as `sequence` or `head.sequence`.
    pub fn find_column(&self, name: &str) -> Option<(usize, usize)> {
        self.types.iter().enumerate().find_map(|(index, TypeLayout { record, .. })| {
            let column = if self.has_record_types { name.strip_prefix(&record.name)?.strip_prefix('.')? } else { name };
            Some((index, record.position(column)?))
        })
    }

    pub fn has_keys(&self) -> bool {
        self.types.iter().any(|layout| layout.record.key.is_some())
    }
}

impl TypeLayout {
    /// The indexes of the columns that have a place in the file, in the file's order.
    pub fn columns_in_file(&self) -> Vec<usize> {
        let mut indexes: Vec<_> = (0..self.fields.len()).filter(|&index| !self.fields[index].span.is_empty()).collect();
        indexes.sort_by_key(|&index| self.fields[index].span.start);
        indexes
    }

    /// A message for each column that keeps Parquet from being written.
    pub fn unfit_for_parquet(&self) -> impl Iterator<Item = String> {
        let columns = self.record.columns.iter();
        columns.filter(|column| column.output_type == OutputType::Decimal { scale: None }).map(
            |Column { name, .. }| {
                format!("the decimal column '{name}' needs maxDecimals or impliedDecimals to be written as Parquet")
            },
        )
    }

    /// Adds a column of text with no rules and no place yet, and returns its index.
    pub fn add_text_column(&mut self, name: &str) -> usize {
        let column = Column { name: name.to_owned(), ..Column::default() };
        let stored = NumberStorage::default();
        self.fields.push(FieldLayout { span: 0..0, trim: true, trims_quoted: false, stored });
        self.record.push_column(column, Actions::default());
        self.fields.len() - 1
    }
}

impl MaxInvalid {
    pub fn allows(self, invalid: u64, total: u64) -> bool {
        match self {
            Self::Count(most) => invalid <= most,
            Self::Percent(percent) => {
                let (units, scale) = percent.canonical();
                i128::from(invalid) * 100 * 10_i128.pow(scale.into()) <= units * i128::from(total)
            }
        }
    }
}
