//! Recognises a sheet that has more of the table, although its header doesn't fit. Passing over it would lose rows.

use std::collections::HashSet;

use super::header::BareName;
use crate::format::csv::Dialect;
use crate::format::csv::window::{HeaderWindow, fold_name};

/// Two columns of the same kinds are too common to mean anything.
const MIN_TELLING_WIDTH: usize = 3;

/// The first rows of a sheet that are not blank.
pub struct FirstRows(Vec<Vec<String>>);

impl FirstRows {
    pub fn of(window: &HeaderWindow, dialect: &Dialect) -> Self {
        Self(window.sample(0, dialect).iter().map(|fields| dialect.values(&window.text, fields)).collect())
    }

    /// Whether these rows have nearly the `header` of `table`, or have its kinds of values and no header at all. A
    /// summary or a lookup has a header of its own. The names in `header` are folded.
    pub fn resemble(&self, table: &Self, header: &[String]) -> bool {
        let is_nearly_header = |row: &Vec<String>| is_nearly(row, header);
        let records = table.0.iter().position(is_nearly_header).map_or(&table.0[..], |index| &table.0[index + 1..]);
        self.0.iter().any(is_nearly_header) || self.go_on_from(records, header.len())
    }

    fn go_on_from(&self, records: &[Vec<String>], width: usize) -> bool {
        let columns: Vec<_> = (0..width).map(|index| ColumnKind::of(records, index)).collect();
        let is_alike = |row: &[String]| {
            let fits = |(index, column): (usize, &ColumnKind)| column.fits(row.get(index));
            columns.iter().enumerate().all(fits) && filled(row.get(width..).unwrap_or_default()).next().is_none()
        };
        let has_figure = |row: &[String]| row.iter().any(|value| is_figure(value));
        let is_telling = |row: &[String]| {
            is_alike(row) && has_figure(row) && filled(row).count() >= MIN_TELLING_WIDTH.max(width / 2)
        };
        // A single value is a title or a note.
        let rows: Vec<&[String]> = self.0.iter().map(Vec::as_slice).filter(|row| filled(row).count() > 1).collect();
        let Some(first_record) = rows.iter().position(|row| is_telling(row)) else { return false };
        let has_header = rows[..first_record].iter().any(|row| !is_alike(row) && !has_figure(row));
        !has_header && is_most(&rows, |row| is_alike(row))
    }
}

/// What a column of the table holds in its first records.
struct ColumnKind {
    /// `None` if it has no values at all.
    has_figures: Option<bool>,
    has_gaps: bool,
}

impl ColumnKind {
    fn of(records: &[Vec<String>], index: usize) -> Self {
        let values: Vec<_> =
            records.iter().filter_map(|row| row.get(index)).filter(|value| !value.is_empty()).collect();
        Self {
            has_figures: (!values.is_empty()).then(|| is_most(&values, |value| is_figure(value))),
            has_gaps: values.len() < records.len(),
        }
    }

    /// There is no `value` if the whole sheet ends before this column.
    fn fits(&self, value: Option<&String>) -> bool {
        value.map_or(self.has_gaps, |value| {
            value.is_empty() || self.has_figures.is_none_or(|figures| figures == is_figure(value))
        })
    }
}

/// Whether `row` has as many names as `header`, and three quarters of its names. A typo still counts as the name.
fn is_nearly(row: &[String], header: &[String]) -> bool {
    let own: HashSet<_> = filled(row).map(|name| fold_name(name)).collect();
    let names: HashSet<_> = filled(header).collect();
    // A summary counts `customers` where the table names each `customer`.
    let is_misspelt = |(value, name): &(&String, &String)| {
        !own.contains(*name)
            && fold_name(value) != format!("{name}s")
            && BareName::of(name).resembles(&BareName::of(value))
    };
    let shared =
        names.iter().filter(|name| own.contains(**name)).count() + row.iter().zip(header).filter(is_misspelt).count();
    own.len() >= names.len() && shared >= (names.len() * 3).div_ceil(4).max(2)
}

fn filled(row: &[String]) -> impl Iterator<Item = &String> {
    row.iter().filter(|value| !value.is_empty())
}

/// A number, a date or a time.
fn is_figure(value: &str) -> bool {
    value.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

/// Whether at least half of the items pass the test.
fn is_most<T>(items: &[T], test: impl Fn(&T) -> bool) -> bool {
    items.iter().filter(|item| test(item)).count() * 2 >= items.len().max(1)
}
