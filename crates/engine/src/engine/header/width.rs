//! Finds how many fields the records of a file have, from the first of them.

use std::cmp::Reverse;

use super::find::{HeaderError, HeaderSearch};
use super::mismatch;
use crate::engine::csv::Width;
use crate::format::csv::window::HeaderCandidate;
use crate::format::csv::{DELIMITERS, Dialect, Field, is_blank};
use crate::report::Finding;

impl HeaderSearch<'_, '_, '_, '_> {
    /// The header and the rows may each end with delimiters, whether or not the other does.
    ///
    /// An unquoted delimiter in a value also adds a field, and that field is empty if the row's last value is.
    /// So rows count as wider than the header only if no sampled row has the header's width, and some row's
    /// last value fits the last column.
    pub(super) fn row_width(&self, header: &HeaderCandidate, named: usize) -> usize {
        let text = &self.window.text[header.next..];
        let header_width = header.values.len();
        let mut rows = self.window.sample(header.next, &header.dialect);
        rows.retain(|fields| fields.get(named..).is_some_and(|padding| is_blank(text, padding)));
        let count = |width: usize| rows.iter().filter(|fields| fields.len() == width).count();
        let commonest =
            rows.iter().map(Vec::len).max_by_key(|&width| (count(width), width == header_width, Reverse(width)));
        let layout = &self.reader.table.types[0];
        let last = layout.fields.iter().position(|field| field.span.end == named);
        let last_value_fits = |fields: &Vec<Field>| {
            let value = fields[named - 1].text(text, true);
            last.filter(|&last| layout.record.actions[last].is_empty() && !value.is_empty()).is_none_or(|last| {
                let column = &layout.record.columns[last];
                column.rules.value_type.parse(value, &column.numbers).is_some()
                    || column.missing.iter().any(|missing| missing == value)
            })
        };
        match commonest {
            Some(width) if width < header_width || count(header_width) == 0 && rows.iter().any(last_value_fits) => {
                width
            }
            _ => header_width,
        }
    }

    /// Empty fields at the end count as padding only if every sampled record has them.
    pub(super) fn sampled_width(&self, start: usize) -> Width {
        let text = &self.window.text[start..];
        let sample = self.window.sample(start, &self.reader.dialect).into_iter();
        let sample: Vec<_> = sample
            .filter_map(|fields| Some((self.reader.table.types[self.reader.record_type(text, &fields)?].width, fields)))
            .filter(|(type_width, fields)| fields.len() >= *type_width)
            .collect();
        let guesses = sample.first().map(|(type_width, fields)| {
            [Width::OfType { extra: fields.len().saturating_sub(*type_width) }, Width::Padded(fields.len())]
        });
        let fits_all = |width: &Width| sample.iter().all(|(type_width, fields)| width.fits(*type_width, text, fields));
        guesses.into_iter().flatten().find(fits_all).unwrap_or(Width::OfType { extra: 0 })
    }

    /// Without a header, the delimiter is known to be wrong only if no record fits under it and some do under another.
    pub(super) fn check_delimiter(&self) -> Result<(), HeaderError> {
        let (text, table) = (&self.window.text, &self.reader.table);
        let fit = |dialect: &Dialect| {
            self.window.sample(0, dialect).iter().any(|fields| {
                let has_width = |width| {
                    fields.len() >= width
                        && (matches!(self.reader.width, Width::AtLeast)
                            || self.options.ignores_extra
                            || is_blank(text, &fields[width..]))
                };
                self.reader
                    .record_type(text, fields)
                    .is_some_and(|record_type| has_width(table.types[record_type].width))
            })
        };
        let expected = &self.reader.dialect;
        let is_split = |dialect: &Dialect| self.window.sample(0, dialect).iter().any(|fields| fields.len() > 1);
        if fit(expected) {
            return Ok(());
        }
        let other = DELIMITERS
            .into_iter()
            .map(|other| expected.with_delimiter(other))
            .find(|other| is_split(other) && fit(other));
        let Some(other) = other else { return Ok(()) };
        let message = mismatch::other_delimiter(&other.delimiter, &expected.delimiter);
        Err(Finding::on_file("delimiter", message).at_line(self.window.first_line).into())
    }
}
