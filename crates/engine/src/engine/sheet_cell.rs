//! What a workbook's number, date or boolean means in a column. Where it can, a cell gets the text that a CSV
//! file would have for it under the same profile, so that actions and outputs treat both alike.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::Time;

use crate::format::workbook::sheet_text::{NO_DATE, NO_RESULT, SIGNIFICANT_DIGITS, column_name};
use crate::profile::table::Table;
use crate::report::escape::segment;
use crate::rules::batch::{Cell, CellState, CellWriter};
use crate::rules::column::Column;
use crate::rules::date::{DateFormat, Temporal};
use crate::rules::fault::Rule;
use crate::rules::record::Actions;
use crate::rules::value::{Value, ValueType};

const DATE_LENGTH: usize = "2027-01-31".len();

static ISO: LazyLock<[DateFormat; 3]> =
    LazyLock::new(|| [Temporal::Date, Temporal::Time, Temporal::DateTime].map(DateFormat::iso));

/// The sheet that a table is read from.
pub struct Sheet {
    pub name: String,
    pub first_column: u32,
    /// The profile's delimiter for CSV, which an output has too.
    pub stated_delimiter: String,
}

impl Sheet {
    /// As formulas name it, without the row. A name that is no single word is in quotes.
    pub fn cell_name(&self, field: usize) -> String {
        let is_word =
            self.name.starts_with(char::is_alphabetic) && self.name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let sheet = if is_word { self.name.clone() } else { format!("'{}'", self.name.replace('\'', "''")) };
        format!("{sheet}!{}", column_name(self.first_column + field as u32))
    }

    /// For each rule, the cell of its column, or else the first cell of the row.
    pub fn cell_names(&self, table: &Table) -> Vec<String> {
        let mut fields = HashMap::new();
        for layout in &table.types {
            for (column, field) in layout.record.columns.iter().zip(&layout.fields) {
                fields.insert((segment(&layout.record.name), &*column.name), field.span.start);
            }
        }
        let field_of = |rule: &Rule| {
            let record_type = rule.schema_path.strip_prefix("/records/").and_then(|rest| rest.split('/').next());
            fields.get(&(record_type.unwrap_or_default().to_owned(), rule.column.as_deref()?)).copied()
        };
        table.book.rules.iter().map(|rule| self.cell_name(field_of(rule).unwrap_or(0))).collect()
    }
}

#[derive(Clone, Copy)]
pub enum CellProblem {
    Error,
    NoResult,
    LostDigits,
}

impl CellProblem {
    pub fn explain(self, text: &str) -> String {
        match self {
            Self::Error if text == NO_DATE => "the cell is formatted as a date, but its number is no date".to_owned(),
            Self::Error => format!("the cell holds the error {text}"),
            Self::NoResult => "the cell has a formula with no stored result; \
                               open the workbook in a spreadsheet, recalculate it and save it"
                .to_owned(),
            Self::LostDigits => "the cell holds a number of more than 15 digits, of which a spreadsheet has lost \
                                 the last; format the cell as text, and enter it again"
                .to_owned(),
        }
    }
}

/// Reads the cell at `span` of a sheet's text, which is no text cell and not empty.
#[inline(always)]
pub fn read(
    chunk: &str,
    span: Range<usize>,
    column: &Column,
    actions: &Actions,
    writer: CellWriter<'_>,
) -> (Cell, Option<CellProblem>) {
    let text = &chunk[span.clone()];
    let as_read = Cell::in_input(span.clone());
    let cell = match (text.as_bytes(), &column.rules.value_type) {
        ([b'#', ..], _) if column.missing.iter().any(|missing| missing == text) => Cell::default(),
        ([b'#', ..], _) => return (unreadable(text, writer), Some(CellProblem::Error)),
        _ if text == NO_RESULT => return (unreadable("", writer), Some(CellProblem::NoResult)),
        (b"TRUE", ValueType::Boolean(Some([word, _]))) | (b"FALSE", ValueType::Boolean(Some([_, word]))) => {
            writer.text(CellState::AsRead, |out| out.push_str(word))
        }
        ([b'T' | b'F', ..], _) => as_read,
        ([_, _, _, _, b'-', _, _, b'-', ..] | [_, _, b':', ..], _) => moment(text, span, column, actions, writer),
        (_, value_type)
            if text.len() > SIGNIFICANT_DIGITS
                && has_lost_digits(text)
                && !matches!(value_type, ValueType::Decimal) =>
        {
            return (unreadable(text, writer), Some(CellProblem::LostDigits));
        }
        // A whole number is spelled alike under all separators.
        (digits, _) if column.numbers.implied != 0 || !digits.contains(&b'.') => match text.trim_start_matches('0') {
            bare if text.starts_with('0') && column.rules.value_type.is_number() => {
                Cell::in_input(span.end - bare.len().max(1)..span.end)
            }
            _ => as_read,
        },
        _ if column.numbers.point() == b'.' => as_read.plain(),
        _ => writer.text(CellState::AsRead, |out| {
            out.push_str(&text.replace('.', &char::from(column.numbers.point()).to_string()))
        }),
    };
    (cell, None)
}

fn unreadable(text: &str, writer: CellWriter<'_>) -> Cell {
    writer.text(CellState::Unreadable, |out| out.push_str(text))
}

fn has_lost_digits(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '0']);
    digits.len() > SIGNIFICANT_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit())
}

#[inline]
fn moment(text: &str, span: Range<usize>, column: &Column, actions: &Actions, writer: CellWriter<'_>) -> Cell {
    let own = if let ValueType::Temporal(temporal, format) = &column.rules.value_type {
        Some((*temporal, format))
    } else {
        None
    };
    let temporal = own.map(|(temporal, _)| temporal);
    let format = actions.steps.iter().find_map(|step| step.action.date_format()).or(own.map(|(_, format)| format));
    let [iso_date, iso_time, iso_date_time] = &*ISO;

    // A time that the cell's format hides counts only in a column that asks for one.
    let is_date = text.len() == DATE_LENGTH && !text.contains(':')
        || text.get(DATE_LENGTH..).is_some_and(|time| {
            time.starts_with(' ') && temporal != Some(Temporal::DateTime)
                || time == "T00:00:00" && temporal == Some(Temporal::Date)
        });
    let (shown, iso) = match is_date {
        true => (&text[..DATE_LENGTH], iso_date),
        false if text.as_bytes()[2] == b':' => (text, iso_time),
        false => (text, iso_date_time),
    };
    let as_shown = Cell::in_input(span.start..span.start + shown.len());
    let Some(format) = format.filter(|format| format.name != iso.name) else { return as_shown };
    let Some(moment) = iso.parse(shown) else { return as_shown };
    let is_time = std::ptr::eq(iso, iso_time);
    let fits_column = match temporal {
        Some(Temporal::Date) => !is_time && moment.time() == Time::MIN,
        Some(Temporal::Time) => is_time,
        Some(Temporal::DateTime) => !is_time,
        None => !is_time || !format.covers(Temporal::Date),
    };
    if !fits_column {
        return as_shown;
    }
    writer.typed(Value::Moment(moment), |out| {
        let start = out.len();
        if format.name == iso_date_time.name {
            return out.extend([shown, "T00:00:00"]);
        }
        format.write(&moment, out);
        // The column's format may have no place for the seconds, or for the century.
        if format.parse(&out[start..]).is_none_or(|written| written.instant() != moment.instant()) {
            out.replace_range(start.., shown);
        }
    })
}
