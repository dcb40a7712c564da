//! Finds the delimiter, the title lines and the header of a sample, from its first lines.

use std::collections::HashSet;

use super::evidence::is_typed;
use crate::engine::window::{Candidate, Window, fold};
use crate::format::csv::{DELIMITERS, Dialect};

#[derive(Debug)]
pub struct Layout {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// Whether the header's names are all there and all different, so that it can be matched.
    pub by_name: bool,
    /// Whether values beneath the first line show it to be a header.
    pub is_evident: bool,
    pub titles: u64,
    /// Whether a title is as wide as the header, and so would be taken for data.
    pub has_wide_title: bool,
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
                layout.by_name,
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
        let total = records.iter().map(|record| record.values.len()).max_by_key(|&width| (count(width), width))?;
        let width =
            records.iter().filter(|record| record.values.len() == total).map(|record| record.named().len()).max()?;
        let filled = |record: &Candidate| record.values.iter().filter(|value| !value.is_empty()).count();

        // A spreadsheet pads its titles to the table's width, but leaves most of them empty.
        let first = records.iter().position(|record| record.values.len() == total && filled(record) * 2 > width);
        let first = first.or_else(|| records.iter().position(|record| record.values.len() == total))?;
        let is_text = |record: &Candidate| !record.values.iter().any(|value| is_typed(value));
        let texts = records[first..].iter().take_while(|record| is_text(record)).count();
        // Of several lines of text above typed values, the first with a name for each column.
        let full = (first..first + texts)
            .find(|&index| filled(&records[index]) == width)
            .filter(|_| first + texts < records.len());
        let start = full.unwrap_or(first);
        let (top, below) = (&records[start], &records[start + 1..]);
        let heads_typed_values = |column: usize| {
            let mut values = below
                .iter()
                .filter_map(|record| record.values.get(column))
                .filter(|value| !value.is_empty())
                .peekable();
            !top.values[column].is_empty()
                && !is_typed(&top.values[column])
                && values.peek().is_some()
                && values.all(|value| is_typed(value))
        };
        let is_evident = (0..width).any(heads_typed_values);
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
            by_name: has_header && names == top.named(),
            names,
            is_evident,
            titles: top.line,
            has_wide_title: records[..start].iter().any(|title| filled(title) >= width),
            data_line: top.line + if has_header { top.lines.max(1) } else { 0 },
            data_start: if has_header { top.next } else { top.start },
            regularity: 1000 * count(total) / records.len(),
            typed_tenths: 10 * records.last()?.values.iter().filter(|value| is_typed(value)).count() / total,
            dialect,
        })
    }
}
