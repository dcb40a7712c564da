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

    /// Whether these rows have nearly the header of `table`, or have its kinds of values and no header at all. A
    /// summary or a lookup has a header of its own.
    pub fn resemble(&self, table: &Self) -> bool {
        let Some(header) = table.0.iter().map(|row| names(row)).reduce(|a, b| if b.len() > a.len() { b } else { a })
        else {
            return false;
        };
        let is_nearly_header = |own: HashSet<_>| {
            own.len() >= header.len() && own.intersection(&header).count() >= (header.len() * 3).div_ceil(4).max(2)
        };
        self.0.iter().any(|row| is_nearly_header(names(row))) || self.go_on_from(table)
    }

    fn go_on_from(&self, table: &Self) -> bool {
        let width = table.0.iter().map(Vec::len).min().unwrap_or(0);
        let has_figures = |column: usize| is_most(&table.0, |row| is_figure(&row[column]));
        let figures: Vec<_> = (0..width).map(has_figures).collect();
        let is_alike = |row: &[String]| {
            row.len() == width
                && row.iter().zip(&figures).all(|(value, figure)| value.is_empty() || is_figure(value) == *figure)
        };
        let is_header = |row: &Vec<String>| row.iter().all(|value| !value.is_empty() && !is_figure(value));
        width >= MIN_TELLING_WIDTH
            && figures.contains(&true)
            && is_most(&self.0, is_alike)
            && !self.0.iter().any(is_header)
    }
}

fn names(row: &[String]) -> HashSet<String> {
    row.iter().filter(|name| !name.is_empty()).map(|name| fold_name(name)).collect()
}

/// A number, a date or a time.
fn is_figure(value: &str) -> bool {
    value.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

/// Whether at least half of the rows pass the test.
fn is_most(rows: &[Vec<String>], test: impl Fn(&[String]) -> bool) -> bool {
    rows.iter().filter(|row| test(row)).count() * 2 >= rows.len().max(1)
}
