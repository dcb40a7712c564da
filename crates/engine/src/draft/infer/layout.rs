//! Finds the delimiter, the title lines and the header of a sample, from its first lines.

use std::collections::HashSet;

use super::evidence::{is_number, is_placeholder, is_typed};
use crate::format::csv::window::{Candidate, Window, fold};
use crate::format::csv::{DELIMITERS, Dialect};

#[derive(Debug)]
pub struct Layout {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// For each name, what the header has in its place, if that is empty or repeated.
    pub aliases: Vec<Option<String>>,
    pub has_header: bool,
    /// Whether values beneath the first line show it to be a header.
    pub is_evident: bool,
    pub titles: u64,
    /// The lines and the bytes above the first record.
    pub data_line: u64,
    pub data_start: usize,
    /// The share of records that are as wide as most, in thousandths.
    regularity: usize,
    /// The share of the last record's values that have a type. A wrong delimiter leaves scraps of text.
    typed_tenths: usize,
}

impl Layout {
    pub fn of(window: &Window) -> Option<Self> {
        let delimiters = window.announced_delimiter().map_or(DELIMITERS.to_vec(), |announced| vec![announced]);
        let layouts = delimiters
            .into_iter()
            .filter_map(|delimiter| Self::under(window, Dialect::default().with_delimiter(delimiter)));
        // Of equals, the first: `max_by_key` would take the last.
        layouts.min_by_key(|layout| {
            std::cmp::Reverse((
                layout.is_evident,
                layout.names.len() > 1,
                layout.regularity,
                layout.typed_tenths,
                layout.has_header && layout.aliases.iter().all(Option::is_none),
                layout.names.len(),
            ))
        })
    }

    fn under(window: &Window, dialect: Dialect) -> Option<Self> {
        let mut next_line = u64::from(window.announced_delimiter().is_some());
        // A line within a quoted field starts no record.
        let starts_record = |found: &Candidate| {
            (found.line >= next_line).then(|| next_line = found.line + found.lines.max(1)).is_some()
        };
        let records: Vec<_> = window
            .candidates(std::slice::from_ref(&dialect))
            .filter(starts_record)
            .filter(|found| !found.named().is_empty())
            .collect();
        let count = |width: usize| records.iter().filter(|record| record.values.len() == width).count();
        // Titles and notes may outnumber the rows of a short table, but have fewer fields.
        let weight = |width: usize| if count(width) > 1 { count(width) * width } else { 1 };
        let total = records.iter().map(|record| record.values.len()).max_by_key(|&width| (weight(width), width))?;
        let width =
            records.iter().filter(|record| record.values.len() == total).map(|record| record.named().len()).max()?;
        let filled = |record: &Candidate| record.values.iter().filter(|value| !value.is_empty()).count();

        // A spreadsheet pads its titles to the table's width, but leaves most of them empty.
        // The header and the rows need not end with the same number of delimiters.
        let is_as_wide = |record: &Candidate| record.values.len() == total || record.named().len() == width;
        let first = records.iter().position(|record| is_as_wide(record) && filled(record) * 2 > width);
        let first = first.or_else(|| records.iter().position(|record| record.values.len() == total))?;
        let is_text = |record: &Candidate| !record.values.iter().any(|value| is_typed(value));
        // A title with a value, such as `Version;4;`, may be as wide as the table, but is not as full.
        let is_header = |index: &usize| is_text(&records[*index]) && filled(&records[*index]) == width;
        let first_full = (first..records.len()).find(|&index| filled(&records[index]) == width);
        let heads_values = |index: &usize| records.get(index + 1).is_some_and(|next| !is_text(next));
        let first = first_full.filter(is_header).filter(heads_values).unwrap_or(first);
        let texts = records[first..].iter().take_while(|record| is_text(record)).count();
        // Of several lines of text above typed values, the first with a name for each column.
        let full = (first..first + texts)
            .find(|&index| filled(&records[index]) == width)
            .filter(|_| first + texts < records.len());
        let start = full.unwrap_or(first);
        let (top, below) = (&records[start], &records[start + 1..]);
        let column = |index: usize| {
            let rows = below.iter().filter(|record| record.values.len() >= width);
            rows.map(move |record| &record.values[index]).filter(|value| !value.is_empty() && !is_placeholder(value))
        };
        let all_below = |index, test: &dyn Fn(&str) -> bool| {
            column(index).next().is_some() && column(index).all(|value| test(value))
        };
        let heads_typed_values = |index: usize| {
            let name = &top.values[index];
            // A date can name a column of numbers.
            !name.is_empty()
                && !is_placeholder(name)
                && all_below(index, if is_typed(name) { &is_number } else { &is_typed })
                && !is_number(name)
        };
        let periods: Vec<_> = (0..width).filter_map(|index| Some((index, period(&top.values[index])?))).collect();
        let are_in_step = periods.windows(2).all(|pair| (1..=12).contains(&pair[0].1.abs_diff(pair[1].1)));
        let heads_figures = |&(index, _): &(usize, u32)| {
            all_below(index, &|value| is_number(value) && (periods.len() > 1 || value.contains(['.', ','])))
                && !all_below(index, &|value| period(value).is_some())
        };
        let has_periods = !periods.is_empty()
            && are_in_step
            && periods.iter().all(heads_figures)
            && top.values.iter().filter(|value| is_number(value)).count() == periods.len();
        let is_evident = has_periods || (0..width).any(heads_typed_values);
        let has_header = is_evident || is_text(top);

        let mut seen = HashSet::new();
        let mut name = |(index, value): (usize, &String)| {
            let fallback = || {
                if has_header && !value.is_empty() {
                    format!("{value} {}", index + 1)
                } else {
                    format!("column{}", index + 1)
                }
            };
            let mut name = if has_header && !value.trim().is_empty() && !seen.contains(&fold(value)) {
                value.clone()
            } else {
                fallback()
            };
            while !seen.insert(fold(&name)) {
                name.push('_');
            }
            name
        };
        let names: Vec<_> = top.values[..width].iter().enumerate().map(&mut name).collect();
        Some(Self {
            aliases: names
                .iter()
                .zip(&top.values)
                .map(|(name, own)| (has_header && name != own).then(|| own.clone()))
                .collect(),
            has_header,
            names,
            is_evident,
            titles: top.line,
            data_line: top.line + if has_header { top.lines.max(1) } else { 0 },
            data_start: if has_header { top.next } else { top.start },
            regularity: 1000 * count(total) / records.len(),
            typed_tenths: 10
                * records
                    .iter()
                    .rfind(|record| record.values.len() == total)?
                    .values
                    .iter()
                    .filter(|value| is_typed(value))
                    .count()
                / total,
            dialect,
        })
    }
}

/// A year such as `2025`, or a month such as `202501`, as a number that counts those periods.
fn period(text: &str) -> Option<u32> {
    match text.parse().ok()? {
        year @ 1900..=2100 => Some(year),
        month @ 190_001..=210_012 if (1..=12).contains(&(month % 100)) => Some(month / 100 * 12 + month % 100),
        _ => None,
    }
}
