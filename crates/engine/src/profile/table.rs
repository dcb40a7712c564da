//! The compiled form of a CSV or fixed-width profile.

use std::ops::Range;

use super::formats::OutputFormat;
use crate::format::csv::Dialect;
use crate::format::fixed::Framing;
use crate::format::stored::{ByteOrder, Stored};
use crate::rules::check::Condition;
use crate::rules::column::Column;
use crate::rules::decimal::Decimal;
use crate::rules::fault::{RuleBook, RuleId};
use crate::rules::pattern::Pattern;
use crate::rules::record::{Actions, RecordType};
use crate::rules::screen::Screen;
use crate::rules::sequence::Sequence;
use crate::rules::total::{Role, Total};

#[derive(Clone, Debug)]
pub struct Table {
    pub book: RuleBook,
    /// In the order in which they are tried.
    pub types: Vec<TypeLayout>,
    /// Whether the profile has `records` rather than `columns`.
    pub has_record_types: bool,
    pub has_sensitive: bool,
    pub reading: Reading,
    pub comment: Option<String>,
    pub skip_lines: u64,
    pub footer: Footer,
    pub final_newline: bool,
    pub sequence: Option<(RuleId, Sequence)>,
    pub totals: Vec<Total>,
    /// Stated if blank rows are refused.
    pub blank_rule: Option<RuleId>,
    pub record_type_rule: RuleId,
    pub header_rule: RuleId,
    pub footer_rule: RuleId,
    /// The warning for a footer line that is skipped though it looks like data.
    pub skipped_record_rule: RuleId,
    /// The warning for ignored values that the header has no name for.
    pub unnamed_rule: RuleId,
    pub formula_rule: RuleId,
    /// `None` where one bad row quarantines the file.
    pub max_invalid: Option<MaxInvalid>,
    pub output: OutputOptions,
}

/// A type of record, and where its values are.
#[derive(Clone, Debug)]
pub struct TypeLayout {
    pub record: RecordType,
    /// One for each column.
    pub fields: Vec<FieldLayout>,
    /// In fields or positions.
    pub width: usize,
    /// Broken by a record of another width.
    pub width_rule: RuleId,
    /// Its columns as an output has them, wherever a file does.
    pub output_order: Vec<usize>,
    /// Its `const` columns.
    pub selector: Vec<Condition>,
    /// What it does to which total, in the order of doing.
    pub roles: Vec<(usize, Role)>,
}

/// Where a column's value is: one field of a CSV record, or positions of a fixed-width one.
#[derive(Clone, Debug)]
pub struct FieldLayout {
    /// Empty for a column that is computed, or that the file lacks.
    pub span: Range<usize>,
    pub trim: bool,
    /// Also within quotes, as where the profile states `trim`.
    pub trims_quoted: bool,
    pub stored: Stored,
    pub screen: Screen,
}

#[derive(Clone, Debug)]
pub enum Reading {
    Csv(CsvOptions),
    Fixed(FixedOptions),
}

#[derive(Clone, Debug)]
pub struct CsvOptions {
    pub dialect: Dialect,
    pub delimiter_is_stated: bool,
    pub header: Header,
    /// Missing fields at the end of a row read as empty.
    pub pads_short_rows: bool,
    pub ignores_extra: bool,
}

/// What stands below the records.
#[derive(Clone, Debug)]
pub enum Footer {
    /// What looks like a footer is a finding.
    Unstated,
    None,
    /// The last so many lines that aren't blank.
    Lines(usize),
    /// All from the first line that this matches.
    From(Pattern),
}

/// A name that a header must have.
#[derive(Clone, Debug, Default)]
pub struct HeaderName {
    pub name: String,
    pub aliases: Vec<String>,
    pub optional: bool,
    /// The column that is read from under it.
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
    /// A pipeline config's.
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
    pub raw: bool,
    /// Some field is not text.
    pub binary: bool,
    pub pad: bool,
    /// Of descriptor words.
    pub byte_order: ByteOrder,
}

#[derive(Clone, Copy, Debug)]
pub enum MaxInvalid {
    Count(u64),
    Percent(Decimal),
}

#[derive(Clone, Debug)]
pub struct OutputOptions {
    /// Whether the daemon writes it.
    pub replaces_delivery: bool,
    pub format: OutputFormat,
    pub delimiter: Option<u8>,
    pub escape_formulas: bool,
}

impl Table {
    pub fn mends_utf8(&self) -> bool {
        self.types.iter().flat_map(|layout| &layout.record.actions).any(Actions::mend_utf8)
    }

    /// Whether some rule depends on the order of records.
    pub fn has_ordered_rules(&self) -> bool {
        self.sequence.is_some() || !self.totals.is_empty() || self.has_keys()
    }

    pub fn has_keys(&self) -> bool {
        self.types.iter().any(|layout| layout.record.key.is_some())
    }
}

impl TypeLayout {
    /// Adds a column of text with no rules and no place yet, and returns its index.
    pub fn add_text_column(&mut self, name: &str) -> usize {
        let column = Column { name: name.to_owned(), ..Column::default() };
        let (stored, screen) = (Stored::default(), Screen::of(&column));
        self.fields.push(FieldLayout { span: 0..0, trim: true, trims_quoted: false, stored, screen });
        self.record.columns.push(column);
        self.record.actions.push(Actions::default());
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
