//! The header of a file under a pipeline config, which keeps every field that the file has.

use std::collections::HashMap;

use super::find::{HeaderSearch, Refusal};
use crate::engine::csv::Width;
use crate::format::csv::repeated_header::HeaderNames;
use crate::format::csv::window::Candidate;
use crate::profile::table::HeaderName;
use crate::report::escape::{listed, shown};

impl<'a> HeaderSearch<'_, 'a, '_, '_> {
    /// `fields` are those that the header line must name, unless field metadata has placed them.
    pub(super) fn pipeline(&mut self, start: &'a [String], fields: Option<&[HeaderName]>) -> Result<(), Refusal> {
        let names_fields = fields.is_some();
        self.reader.skipped_start = Some(start);
        self.reader.width = Width::AtLeast;
        let is_header = |found: &Candidate| match start.split_last() {
            Some((last, whole)) if self.window.first_line + found.line == 1 => {
                found.values.starts_with(whole)
                    && found.values.get(whole.len()).is_some_and(|name| name.starts_with(last))
            }
            Some(_) => found.values.starts_with(start),
            None => names_fields && !found.named().is_empty(),
        };
        let dialects = self.dialects();
        let Some(header) = self.window.candidates(&dialects).find(is_header) else {
            return if names_fields && !self.window.text.is_empty() {
                Err(self.mismatch(&start.iter().map(|name| HeaderName::plain(name)).collect::<Vec<_>>(), true))
            } else {
                self.check_delimiter()
            };
        };
        match fields {
            Some(needed) => self.bind_named_fields(needed, &header)?,
            None => self.fit_metadata(&header)?,
        }
        self.reader.header = HeaderNames::new(header.named());
        // Further down, the rows above it are data, and the readers skip it in its turn.
        if header.line == 0 {
            self.take(header);
            self.top.report.records.skipped += 1;
        }
        Ok(())
    }

    fn fit_metadata(&mut self, header: &Candidate) -> Result<(), Refusal> {
        let (needed, total) = (self.reader.table.types[0].width, header.values.len());
        if total < needed {
            let message = format!("the header has {total} fields, but the field metadata needs {needed}");
            return Err(self.refuse(header, message));
        }
        let named = needed.max(header.named().len());
        self.reader.width = Width::Header { named, total: self.row_width(header, named) };
        Ok(())
    }

    /// Adds a column of text for each name that the config doesn't mention, and binds all columns.
    fn bind_named_fields(&mut self, needed: &[HeaderName], header: &Candidate) -> Result<(), Refusal> {
        let name = |(index, name): (usize, &String)| {
            if name.is_empty() { format!("column {}", index + 1) } else { name.clone() }
        };
        let (names, mut places): (Vec<_>, _) = (header.named().iter().enumerate().map(name).collect(), HashMap::new());
        if let Some((_, name)) = names.iter().enumerate().find(|(place, name)| places.insert(*name, *place).is_some()) {
            return Err(
                self.refuse(header, format!("the header has {} twice", shown(name, self.reader.table.has_sensitive)))
            );
        }
        let mut missing = needed.iter().filter(|field| !field.optional && !places.contains_key(&field.name)).peekable();
        if missing.peek().is_some() {
            return Err(self.refuse(header, format!("the header lacks {}", listed(missing.map(|field| &field.name)))));
        }

        let layout = &mut self.reader.table.to_mut().types[0];
        // A config that names no field has one stand-in column, which no field fills.
        layout.fields.iter_mut().skip(needed.len()).for_each(|field| field.span = 0..0);
        let mut all = needed.to_vec();
        let mut positions: Vec<_> = needed.iter().map(|field| places.remove(&field.name)).collect();
        for (place, name) in names.iter().enumerate().filter(|(_, name)| places.contains_key(name)) {
            all.push(HeaderName { column: Some(layout.add_text_column(name)), ..HeaderName::plain(name) });
            positions.push(Some(place));
        }
        // The file's fields come first, in its order, and then those that actions fill.
        let mut order: Vec<_> =
            positions.iter().zip(&all).map(|(place, name)| (place.unwrap_or(usize::MAX), name.column)).collect();
        order.sort_unstable();
        layout.output_order = order.into_iter().filter_map(|(_, column)| column).collect();
        layout.width = names.len();
        // Compiling has refused any cycle.
        let _ = layout.record.order_columns(layout.output_order.iter().copied());
        self.bind_columns(&all, &positions, header);
        Ok(())
    }
}
