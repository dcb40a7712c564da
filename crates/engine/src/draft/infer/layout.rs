//! Finds the delimiter, the title lines and the header of a sample, from its first lines.

use std::collections::HashSet;

use super::evidence::{is_number, is_placeholder, is_typed};
use crate::format::csv::window::{HeaderCandidate, HeaderWindow, fold_name};
use crate::format::csv::{DELIMITERS, Dialect};

#[derive(Debug)]
pub struct CsvLayout {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// For each column, the header's own text, if that was empty or repeated and so could not be the name.
    pub aliases: Vec<Option<String>>,
    pub has_header: bool,
    /// Whether values beneath the first line show it to be a header.
    pub is_header_evident: bool,
    pub title_lines: u64,
    /// The number of lines, and of bytes, before the first data record.
    pub data_line: u64,
    pub data_start: usize,
    /// The share of records that have the table's usual number of fields, in thousandths.
    regularity: usize,
    /// The share of the last record's values that have a type, in tenths. A wrong delimiter leaves only scraps of text.
    typed_tenths: usize,
}

impl CsvLayout {
    pub fn of(window: &HeaderWindow) -> Option<Self> {
        let delimiters = window.announced_delimiter().map_or(DELIMITERS.to_vec(), |announced| vec![announced]);
        let layouts = delimiters
            .into_iter()
            .filter_map(|delimiter| Self::with_dialect(window, Dialect::default().with_delimiter(delimiter)));
        // A tie goes to the first delimiter; `max_by_key` would give it to the last.
        layouts.min_by_key(|layout| {
            std::cmp::Reverse((
                layout.is_header_evident,
                layout.names.len() > 1,
                layout.regularity,
                layout.typed_tenths,
                layout.has_header && layout.aliases.iter().all(Option::is_none),
                layout.names.len(),
            ))
        })
    }

    pub fn with_dialect(window: &HeaderWindow, dialect: Dialect) -> Option<Self> {
        let records = non_blank_records(window, &dialect);
        let count = |fields: usize| records.iter().filter(|record| record.values.len() == fields).count();
        // Titles and notes may outnumber the rows of a short table, but have fewer fields.
        let weight = |fields: usize| if count(fields) > 1 { count(fields) * fields } else { 1 };
        let field_count =
            records.iter().map(|record| record.values.len()).max_by_key(|&fields| (weight(fields), fields))?;
        let regular_records = || records.iter().filter(|record| record.values.len() == field_count);
        // Fields at the end that are empty in every record are padding, not columns.
        let width = regular_records().map(|record| record.unpadded_values().len()).max()?;

        let start = table_start(&records, field_count, width)?;
        let first_row = &records[start];
        let is_header_evident = is_evident_header(first_row, &records[start + 1..], width);
        let has_header = is_header_evident || is_all_text(first_row);
        let names = column_names(&first_row.values[..width], has_header);
        let alias = |(name, text): (&String, &String)| (has_header && name != text).then(|| text.clone());
        let typed_values = regular_records().next_back()?.values.iter().filter(|value| is_typed(value)).count();
        Some(Self {
            aliases: names.iter().zip(&first_row.values).map(alias).collect(),
            has_header,
            names,
            is_header_evident,
            title_lines: first_row.line,
            data_line: first_row.line + if has_header { first_row.lines.max(1) } else { 0 },
            data_start: if has_header { first_row.next } else { first_row.start },
            regularity: 1000 * count(field_count) / records.len(),
            typed_tenths: 10 * typed_values / field_count,
            dialect,
        })
    }
}

fn non_blank_records(window: &HeaderWindow, dialect: &Dialect) -> Vec<HeaderCandidate> {
    let mut records = Vec::new();
    let mut next_line = u64::from(window.announced_delimiter().is_some());
    for candidate in window.candidates(std::slice::from_ref(dialect)) {
        // A line within a quoted field starts no record.
        if candidate.line < next_line {
            continue;
        }
        next_line = candidate.line + candidate.lines.max(1);
        if !candidate.unpadded_values().is_empty() {
            records.push(candidate);
        }
    }
    records
}

fn is_all_text(record: &HeaderCandidate) -> bool {
    !record.values.iter().any(|value| is_typed(value))
}

/// The index of the first record below the titles: the header, or the first data row if there is no header.
fn table_start(records: &[HeaderCandidate], field_count: usize, width: usize) -> Option<usize> {
    let filled = |record: &HeaderCandidate| record.values.iter().filter(|value| !value.is_empty()).count();
    // A spreadsheet pads its titles to the table's width, but leaves most of their cells empty.
    // The header and the rows need not end with the same number of delimiters.
    let is_as_wide =
        |record: &HeaderCandidate| record.values.len() == field_count || record.unpadded_values().len() == width;
    let first = records.iter().position(|record| is_as_wide(record) && filled(record) * 2 > width);
    let first = first.or_else(|| records.iter().position(|record| record.values.len() == field_count))?;

    // A title with a value, such as `Version;4;`, may be as wide as the table, but is not as full.
    let is_full = |index: &usize| filled(&records[*index]) == width;
    let is_text_above_values =
        |index: &usize| is_all_text(&records[*index]) && records.get(index + 1).is_some_and(|next| !is_all_text(next));
    let first = (first..records.len()).find(is_full).filter(is_text_above_values).unwrap_or(first);

    // If several lines of text stand above typed values, the header is the first that names every column.
    let text_end = first + records[first..].iter().take_while(|record| is_all_text(record)).count();
    Some((first..text_end).find(is_full).filter(|_| text_end < records.len()).unwrap_or(first))
}

/// Whether the values in the rows `below` show that `first_row` is a header.
fn is_evident_header(first_row: &HeaderCandidate, below: &[HeaderCandidate], width: usize) -> bool {
    let column = |index: usize| {
        let rows = below.iter().filter(|record| record.values.len() >= width);
        rows.map(move |record| &record.values[index]).filter(|value| !value.is_empty() && !is_placeholder(value))
    };
    let all_below =
        |index, test: &dyn Fn(&str) -> bool| column(index).next().is_some() && column(index).all(|value| test(value));
    let heads_typed_values = |index: usize| {
        let name = &first_row.values[index];
        // A date can name a column of numbers.
        !name.is_empty()
            && !is_placeholder(name)
            && all_below(index, if is_typed(name) { &is_number } else { &is_typed })
            && !is_number(name)
    };
    // A report may name its columns by period, as in `2025,2026,2027`.
    let periods: Vec<_> = (0..width).filter_map(|index| Some((index, period(&first_row.values[index])?))).collect();
    let are_in_step = periods.windows(2).all(|pair| (1..=12).contains(&pair[0].1.abs_diff(pair[1].1)));
    let heads_figures = |&(index, _): &(usize, u32)| {
        all_below(index, &|value| is_number(value) && (periods.len() > 1 || value.contains(['.', ','])))
            && !all_below(index, &|value| period(value).is_some())
    };
    let has_periods = !periods.is_empty()
        && are_in_step
        && periods.iter().all(heads_figures)
        && first_row.values.iter().filter(|value| is_number(value)).count() == periods.len();
    has_periods || (0..width).any(heads_typed_values)
}

/// Gives each column a distinct name, which is its text in the header wherever that is usable.
fn column_names(first_row: &[String], has_header: bool) -> Vec<String> {
    let mut names = Vec::new();
    let mut seen = HashSet::new();
    for (index, value) in first_row.iter().enumerate() {
        let mut name = if has_header && !value.trim().is_empty() && !seen.contains(&fold_name(value)) {
            value.clone()
        } else if has_header && !value.is_empty() {
            format!("{value} {}", index + 1)
        } else {
            format!("column{}", index + 1)
        };
        while !seen.insert(fold_name(&name)) {
            name.push('_');
        }
        names.push(name);
    }
    names
}

/// Reads a year such as `2025`, or a month such as `202501`, so that consecutive periods differ by one.
fn period(text: &str) -> Option<u32> {
    match text.parse().ok()? {
        year @ 1900..=2100 => Some(year),
        month @ 190_001..=210_012 if (1..=12).contains(&(month % 100)) => Some(month / 100 * 12 + month % 100),
        _ => None,
    }
}
