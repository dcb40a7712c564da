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
        // An empty column tells nothing.
        let has_figures = |column: usize| {
            let values: Vec<_> =
                records.iter().filter_map(|row| row.get(column)).filter(|value| !value.is_empty()).collect();
            (!values.is_empty()).then(|| is_most(&values, |value| is_figure(value)))
        };
        let figures: Vec<_> = (0..width).map(has_figures).collect();
        // The last columns may be empty on one sheet, and there may be remarks beside the table.
        let widths = MIN_TELLING_WIDTH.max(width * 3 / 4)..=records.iter().map(Vec::len).fold(width, usize::max);
        let is_alike = |row: &Vec<String>| {
            let mut filled = row.iter().zip(&figures).filter(|(value, _)| !value.is_empty());
            widths.contains(&row.len())
                && filled.clone().any(|(_, figure)| *figure == Some(true))
                && filled.all(|(value, figure)| figure.is_none_or(|figure| is_figure(value) == figure))
        };
        let is_header = |row: &Vec<String>| row.iter().all(|value| !value.is_empty() && !is_figure(value));
        width >= MIN_TELLING_WIDTH
            && is_most(&self.0, is_alike)
            && !self.0.iter().take_while(|row| !is_alike(row)).any(is_header)
    }
}

/// Whether `row` has as many names as `header`, and three quarters of its names. A typo still counts as the name.
fn is_nearly(row: &[String], header: &[String]) -> bool {
    let own: HashSet<_> = row.iter().filter(|name| !name.is_empty()).map(|name| fold_name(name)).collect();
    let names: HashSet<_> = header.iter().filter(|name| !name.is_empty()).collect();
    let misspelt = row
        .iter()
        .zip(header)
        .filter(|(value, name)| !own.contains(*name) && BareName::of(name).resembles(&BareName::of(value)));
    own.len() >= names.len()
        && names.iter().filter(|name| own.contains(**name)).count() + misspelt.count()
            >= (names.len() * 3).div_ceil(4).max(2)
}

/// A number, a date or a time.
fn is_figure(value: &str) -> bool {
    value.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

/// Whether at least half of the items pass the test.
fn is_most<T>(items: &[T], test: impl Fn(&T) -> bool) -> bool {
    items.iter().filter(|item| test(item)).count() * 2 >= items.len().max(1)
}
