//! Recognises a sheet that has more of the table, although its header doesn't fit. Passing over it would lose rows.

use std::collections::HashSet;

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

    /// Whether these rows have nearly the header of `table`, or end in a row with the same kinds of values.
    pub fn resemble(&self, table: &Self) -> bool {
        let names = |row: &Vec<String>| -> HashSet<_> {
            row.iter().filter(|name| !name.is_empty()).map(|name| fold_name(name)).collect()
        };
        let Some(header) = table.0.iter().map(names).reduce(|a, b| if b.len() > a.len() { b } else { a }) else {
            return false;
        };
        let has_header = |row| names(row).intersection(&header).count() >= (header.len() * 3).div_ceil(4).max(2);
        self.0.iter().any(has_header)
            || self.0.last().is_some_and(|row| table.0.iter().any(|other| are_alike(row, other)))
    }
}

/// Whether both rows have text, and figures such as numbers and dates, in the same columns.
fn are_alike(row: &[String], other: &[String]) -> bool {
    let is_figure = |value: &String| value.chars().next().map(|first| first.is_ascii_digit() || first == '-');
    let kinds = row.iter().map(is_figure);
    row.len() >= MIN_TELLING_WIDTH
        && kinds.clone().any(|kind| kind == Some(true))
        && kinds.eq(other.iter().map(is_figure))
}
