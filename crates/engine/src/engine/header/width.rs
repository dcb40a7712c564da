//! Finds how many fields the records of a file have, from the first of them.

use std::cmp::Reverse;

use super::find::{HeaderSearch, Refusal};
use super::mismatch;
use crate::engine::csv::Width;
use crate::format::csv::window::Candidate;
use crate::format::csv::{DELIMITERS, Dialect, Field, is_blank};
use crate::report::Finding;

impl HeaderSearch<'_, '_, '_, '_> {
    /// The header and the rows may each end with delimiters, whether or not the other does.
    ///
    /// An unquoted delimiter in a value also gives a row one more field, and that is empty where the
    /// last value is. So rows are wider than their header only if none in sight is as wide as it,
    /// and their last value can be what its column asks for.
    pub(super) fn row_width(&self, header: &Candidate, named: usize) -> usize {
        let (text, own) = (&self.window.text[header.next..], header.values.len());
        let mut rows = self.window.sample(header.next, &header.dialect);
        rows.retain(|fields| fields.get(named..).is_some_and(|padding| is_blank(text, padding)));
        let count = |width: usize| rows.iter().filter(|fields| fields.len() == width).count();
        let commonest = rows.iter().map(Vec::len).max_by_key(|&width| (count(width), width == own, Reverse(width)));
        let layout = &self.reader.table.types[0];
        let last = layout.fields.iter().position(|field| field.span.end == named);
        let ends_well = |fields: &Vec<Field>| {
            let value = fields[named - 1].text(text, true);
            last.filter(|&last| layout.record.actions[last].is_empty() && !value.is_empty()).is_none_or(|last| {
                let column = &layout.record.columns[last];
                column.rules.value_type.parse(value, &column.numbers).is_some()
                    || column.missing.iter().any(|missing| missing == value)
            })
        };
        match commonest {
            Some(width) if width < own || count(own) == 0 && rows.iter().any(ends_well) => width,
            _ => own,
        }
    }

    /// Empty fields count as padding only if every record in sight has the same.
    pub(super) fn sampled_width(&self, start: usize) -> Width {
        let text = &self.window.text[start..];
        let sample = self.window.sample(start, &self.reader.dialect).into_iter();
        let sample: Vec<_> = sample
            .filter_map(|fields| Some((self.reader.table.types[self.reader.record_type(text, &fields)?].width, fields)))
            .filter(|(own, fields)| fields.len() >= *own)
            .collect();
        let guesses = sample.first().map(|(own, fields)| {
            [Width::Own { extra: fields.len().saturating_sub(*own) }, Width::Padded(fields.len())]
        });
        let fits_all = |width: &Width| sample.iter().all(|(own, fields)| width.fits(*own, text, fields));
        guesses.into_iter().flatten().find(fits_all).unwrap_or(Width::Own { extra: 0 })
    }

    /// With no header to tell, another delimiter shows in that it alone makes records fit.
    pub(super) fn check_delimiter(&self) -> Result<(), Refusal> {
        let (text, table) = (&self.window.text, &self.reader.table);
        let fit = |dialect: &Dialect| {
            self.window.sample(0, dialect).iter().any(|fields| {
                let reaches = |own| {
                    fields.len() >= own
                        && (matches!(self.reader.width, Width::AtLeast)
                            || self.options.ignores_extra
                            || is_blank(text, &fields[own..]))
                };
                self.reader.record_type(text, fields).is_some_and(|kind| reaches(table.types[kind].width))
            })
        };
        let own = &self.reader.dialect;
        let is_split = |dialect: &Dialect| self.window.sample(0, dialect).iter().any(|fields| fields.len() > 1);
        match (!fit(own)).then(|| {
            DELIMITERS.into_iter().map(|other| own.with_delimiter(other)).find(|other| is_split(other) && fit(other))
        }) {
            Some(Some(other)) => {
                let message = mismatch::other_delimiter(&other.delimiter, &own.delimiter);
                Err(Refusal::Finding(Finding::on_file("delimiter", message).at_line(self.window.first_line)))
            }
            _ => Ok(()),
        }
    }
}
