//! The compiled form of a CSV or fixed-width profile.

use std::ops::Range;

use super::OutputFormat;
use super::compiler::Compiler;
use super::spec::{BlankRows, FooterSpec, Formulas, Literal, OnInvalidRow, ProfileSpec};
use super::{Format, records, totals};
use crate::format::csv::Dialect;
use crate::format::fixed::Framing;
use crate::format::stored::{ByteOrder, Stored};
use crate::rules::check::Condition;
use crate::rules::decimal::Decimal;
use crate::rules::fault::{RuleBook, RuleId};
use crate::rules::pattern::Pattern;
use crate::rules::record::{Column, RecordType};
use crate::rules::screen::Screen;
use crate::rules::sequence::Sequence;
use crate::rules::total::{Role, Total};

#[derive(Clone, Debug)]
pub struct Table {
    pub book: RuleBook,
    /// In the order in which they are tried.
    pub types: Vec<TypeLayout>,
    /// Whether the profile has `records` rather than `columns`.
    pub typed: bool,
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
    pub cells: Vec<Cell>,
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
pub struct Cell {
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
    /// A pipeline config's: the first names of the header line, of which the last may be cut
    /// short. With `names_fields`, there is a header line even if no name is given.
    Start {
        names: Vec<String>,
        names_fields: bool,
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
        self.types.iter().flat_map(|layout| &layout.record.columns).any(Column::mends_utf8)
    }

    pub fn widest_row(&self) -> usize {
        self.types.iter().map(|layout| layout.cells.len()).max().unwrap_or(0)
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

    fn parse(literal: &Literal) -> Result<Self, String> {
        let is_share =
            |percent: &Decimal| percent.scale() <= 6 && (Decimal::default()..=Decimal::from(100)).contains(percent);
        let parsed = match literal.text.strip_suffix('%') {
            Some(percent) => Decimal::from_json(percent.trim_end()).filter(is_share).map(Self::Percent),
            None => literal.text.parse().ok().map(Self::Count),
        };
        parsed.ok_or_else(|| "maxInvalid is a count such as 10, or a share such as \"2%\"".into())
    }
}

impl Compiler<'_> {
    pub fn table(&mut self, spec: &ProfileSpec) -> Table {
        let typed = spec.records.is_some();
        self.default_base_year = spec.base_year;
        let specs = records::specs(spec, self);
        let mut types = self.record_types(spec, &specs);
        let reading = match spec.format {
            Format::FixedWidth => Reading::Fixed(self.fixed_layout(spec, &specs, &mut types)),
            _ => Reading::Csv(self.csv_layout(spec, &specs, &mut types)),
        };
        let mut totals = self.totals(&specs, &mut types);
        specs.iter().zip(&mut types).for_each(|(specs, layout)| self.guard_centuries(specs, layout));
        let declared: Vec<_> = types.iter().map(|layout| layout.record.name.clone()).collect();
        // The type with no `const` column takes what all others leave.
        types.sort_by_key(|layout| layout.selector.is_empty());

        self.refuse(spec.sequence.is_some() && !typed, "", "sequence", "a sequence needs records");
        let names: Vec<_> = types.iter().map(|layout| layout.record.name.as_str()).collect();
        let sequence = spec
            .sequence
            .as_ref()
            .filter(|_| typed)
            .and_then(|source| self.accept("/sequence", Sequence::new(source, &names)));

        totals::place(&mut totals, &mut types, sequence.as_ref(), &declared);

        let rejects = spec.on_invalid_row == Some(OnInvalidRow::Reject);
        self.refuse(
            rejects && typed,
            "",
            "onInvalidRow",
            "rows can't be rejected singly from a file with several record types",
        );
        self.refuse(
            spec.max_invalid.is_some() && !rejects,
            "",
            "maxInvalid",
            "maxInvalid needs \"onInvalidRow\": \"reject\"",
        );
        self.refuse(
            spec.comment.as_deref() == Some(""),
            "",
            "comment",
            "an empty mark would make every line a comment",
        );
        let max_invalid =
            spec.max_invalid.as_ref().and_then(|literal| self.accept("/maxInvalid", MaxInvalid::parse(literal)));

        Table {
            output: self.output(spec, &types, rejects),
            has_sensitive: types.iter().flat_map(|layout| &layout.record.columns).any(|column| column.rules.sensitive),
            types,
            typed,
            reading,
            comment: spec.comment.clone(),
            skip_lines: spec.skip_lines.unwrap_or(0),
            footer: self.footer(spec),
            final_newline: spec.final_newline == Some(true),
            sequence: sequence.map(|sequence| (self.book.add_top("sequence"), sequence)),
            totals,
            blank_rule: (spec.blank_rows == Some(BlankRows::Reject)).then(|| self.book.add_top("blankRows")),
            record_type_rule: self.book.add("/records".into(), "recordType", None, false),
            header_rule: self.book.add_top("header"),
            footer_rule: self.book.add_top("footer"),
            skipped_record_rule: self.book.add("/footer".into(), "footer", None, true),
            unnamed_rule: self.book.add("/extraColumns".into(), "extraColumns", None, true),
            formula_rule: self.book.add("/output/formulas".into(), "formulas", None, true),
            max_invalid: rejects.then(|| max_invalid.unwrap_or(MaxInvalid::Count(u64::MAX))),
            book: std::mem::take(&mut self.book),
        }
    }

    fn footer(&mut self, spec: &ProfileSpec) -> Footer {
        let footer = match &spec.footer {
            None => Ok(Footer::Unstated),
            Some(FooterSpec::Present(false)) => Ok(Footer::None),
            Some(FooterSpec::Lines { lines: lines @ 0..=1000 }) => Ok(Footer::Lines(*lines)),
            Some(FooterSpec::From { from }) if !from.is_empty() => Pattern::starting_with(from).map(Footer::From),
            Some(_) => Err("a footer is false, up to 1,000 lines, or all from a pattern that is not empty".into()),
        };
        self.accept("/footer", footer).unwrap_or(Footer::None)
    }

    fn output(&mut self, spec: &ProfileSpec, types: &[TypeLayout], rejects: bool) -> OutputOptions {
        let mut steps = types.iter().flat_map(|layout| &layout.record.columns).flat_map(|column| &column.steps);
        let stated = spec.output.clone().unwrap_or_default();
        OutputOptions {
            replaces_delivery: spec.output.is_some() || rejects || steps.any(|step| step.action.changes_values()),
            format: stated.format.unwrap_or(if spec.records.is_some() {
                OutputFormat::Jsonl
            } else {
                OutputFormat::Csv
            }),
            delimiter: stated.delimiter.and_then(|delimiter| self.symbol("/output/delimiter", delimiter, &['"'])),
            escape_formulas: stated.formulas != Some(Formulas::Keep),
        }
    }
}
