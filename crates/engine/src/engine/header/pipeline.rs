//! The header of a file under a pipeline config, which keeps every field that the file has.

use std::collections::HashMap;

use super::find::{HeaderError, HeaderSearch};
use crate::engine::csv::Width;
use crate::format::csv::repeated_header::HeaderNames;
use crate::format::csv::window::HeaderCandidate;
use crate::profile::table::HeaderName;
use crate::report::escape::{listed, shown};

impl<'a> HeaderSearch<'_, 'a, '_, '_> {
    /// `first_names` are the names that the header line starts with. `fields` are the names that it must have,
    /// or `None` if field metadata gives the fields' positions.
    pub(super) fn match_pipeline_config(
        &mut self,
        first_names: &'a [String],
        fields: Option<&[HeaderName]>,
    ) -> Result<(), HeaderError> {
        let header_names_fields = fields.is_some();
        self.reader.header_prefix = Some(first_names);
        self.reader.width = Width::AtLeast;
        let is_header = |candidate: &HeaderCandidate| match first_names.split_last() {
            Some((last, whole)) if self.window.first_line + candidate.line == 1 => {
                candidate.values.starts_with(whole)
                    && candidate.values.get(whole.len()).is_some_and(|name| name.starts_with(last))
            }
            Some(_) => candidate.values.starts_with(first_names),
            None => header_names_fields && !candidate.unpadded_values().is_empty(),
        };
        let dialects = self.dialects();
        let Some(header) = self.window.candidates(&dialects).find(is_header) else {
            let is_reordered = |first: &HeaderCandidate| {
                let [whole @ .., last] = first_names else { return false };
                !whole.is_empty()
                    && whole.iter().all(|name| first.values.contains(name))
                    && first.values.iter().any(|name| name.starts_with(last) && !whole.contains(name))
            };
            return if let Some(first) = self.window.candidates(&dialects).next().filter(is_reordered) {
                Err(self.finding_at(&first, "the header has its names in another order than the config".to_owned()))
            } else if header_names_fields && !self.window.text.is_empty() {
                Err(self.mismatch(&first_names.iter().map(|name| HeaderName::plain(name)).collect::<Vec<_>>(), true))
            } else {
                self.check_delimiter()
            };
        };
        match fields {
            Some(needed) => self.bind_named_fields(needed, &header)?,
            None => self.fit_metadata(&header)?,
        }
        self.reader.header = HeaderNames::new(header.unpadded_values());
        // If the header is not the first line, the rows above it are data, and the reader skips the header when
        // it gets there.
        if header.line == 0 {
            self.consume_header(header);
            self.preamble.report.records.skipped += 1;
        }
        Ok(())
    }

    fn fit_metadata(&mut self, header: &HeaderCandidate) -> Result<(), HeaderError> {
        let needed = self.reader.table.types[0].width;
        let total = header.values.len();
        if total < needed {
            let message = format!("the header has {total} fields, but the field metadata needs {needed}");
            return Err(self.finding_at(header, message));
        }
        let named = needed.max(header.unpadded_values().len());
        self.reader.width = Width::Header { named, total: self.row_width(header, named) };
        Ok(())
    }

    /// Adds a column of text for each name that the config doesn't mention, and binds all columns.
    fn bind_named_fields(&mut self, needed: &[HeaderName], header: &HeaderCandidate) -> Result<(), HeaderError> {
        let name = |(index, name): (usize, &String)| {
            if name.is_empty() { format!("column {}", index + 1) } else { name.clone() }
        };
        let names: Vec<_> = header.unpadded_values().iter().enumerate().map(name).collect();
        let mut position_by_name = HashMap::new();
        if let Some((_, name)) =
            names.iter().enumerate().find(|(position, name)| position_by_name.insert(*name, *position).is_some())
        {
            return Err(self
                .finding_at(header, format!("the header has {} twice", shown(name, self.reader.table.has_sensitive))));
        }
        let mut missing =
            needed.iter().filter(|field| !field.optional && !position_by_name.contains_key(&field.name)).peekable();
        if missing.peek().is_some() {
            return Err(
                self.finding_at(header, format!("the header lacks {}", listed(missing.map(|field| &field.name))))
            );
        }

        let layout = &mut self.reader.table.to_mut().types[0];
        // A config that names no field has one stand-in column, which no field fills.
        layout.fields.iter_mut().skip(needed.len()).for_each(|field| field.span = 0..0);
        let mut all = needed.to_vec();
        let mut positions: Vec<_> = needed.iter().map(|field| position_by_name.remove(&field.name)).collect();
        for (position, name) in names.iter().enumerate().filter(|(_, name)| position_by_name.contains_key(name)) {
            all.push(HeaderName { column: Some(layout.add_text_column(name)), ..HeaderName::plain(name) });
            positions.push(Some(position));
        }
        // The file's fields come first, in its order, and then those that actions fill.
        let mut order: Vec<_> =
            positions.iter().zip(&all).map(|(position, name)| (position.unwrap_or(usize::MAX), name.column)).collect();
        order.sort_unstable();
        layout.output_order = order.into_iter().filter_map(|(_, column)| column).collect();
        layout.width = names.len();
        // This cannot fail, because a cycle would have been refused when the profile was compiled.
        let _ = layout.record.order_columns(layout.output_order.iter().copied());
        self.bind_columns(&all, &positions, header);
        Ok(())
    }
}
