//! Finds the header among the first lines, and binds each column to its place in that.

use std::collections::HashSet;

use super::mismatch;
use super::positions::positions;
use crate::engine::csv::{CsvReader, Width};
use crate::engine::preamble::Preamble;
use crate::format::csv::repeated_header::HeaderNames;
use crate::format::csv::window::{self, Candidate, Window};
use crate::format::csv::{DELIMITERS, Dialect};
use crate::profile::table::{CsvOptions, HeaderName};
use crate::report::escape::quoted;
use crate::report::{Failure, Finding};
use crate::rules::screen::Screen;
use crate::rules::value::ValueType;

pub(super) enum Refusal {
    Finding(Finding),
    Failure(Failure),
}

pub(super) struct HeaderSearch<'r, 'a, 't, 's> {
    pub(super) top: &'r mut Preamble<'t, 's>,
    pub(super) window: &'r Window,
    pub(super) options: &'a CsvOptions,
    pub(super) reader: CsvReader<'a>,
}

impl<'a> HeaderSearch<'_, 'a, '_, '_> {
    /// The dialects under which a header may match.
    pub(super) fn dialects(&self) -> Vec<Dialect> {
        if self.options.delimiter_is_stated {
            return vec![self.options.dialect.clone()];
        }
        // A header of one name matches under any delimiter, but `1,5` is one value only under some.
        let numbers =
            self.reader.table.types.iter().flat_map(|layout| &layout.record.columns).map(|column| &column.numbers);
        let has_commas = numbers.into_iter().any(|numbers| numbers.point == Some(b',') || numbers.group == Some(','));
        let delimiters =
            self.window.announced_delimiter().into_iter().chain(has_commas.then_some(";")).chain(DELIMITERS);
        delimiters.map(|delimiter| self.options.dialect.with_delimiter(delimiter)).collect()
    }

    pub(super) fn refuse(&self, candidate: &Candidate, message: String) -> Refusal {
        Refusal::Finding(Finding::on_file("header", message).at_line(self.window.first_line + candidate.line))
    }

    pub(super) fn mismatch(&self, expected: &[HeaderName], in_order: bool) -> Refusal {
        let expectation = mismatch::Expectation {
            names: expected,
            in_order,
            options: self.options,
            masks: self.reader.table.has_sensitive,
        };
        expectation.explain(self.window).map_or_else(Refusal::Failure, Refusal::Finding)
    }

    /// Takes the header and all above it out of the source.
    pub(super) fn take(&mut self, header: Candidate) {
        self.top.source.skip(header.next);
        self.top.report.records.skipped += header.line;
        self.top.line += header.line + header.lines;
        (self.top.has_header, self.top.is_ended) = (true, header.has_line_end);
        self.reader.header = HeaderNames::new(header.named());
        self.reader.dialect = header.dialect;
    }

    pub(super) fn stated(&mut self, names: &[HeaderName]) -> Result<(), Refusal> {
        let ignores_extra = self.options.ignores_extra;
        let in_order = |found: Candidate| {
            let mut values = found.values.iter().enumerate().peekable();
            let place = |name: &HeaderName| match values.next_if(|(_, value)| name.spellings().any(|own| own == *value))
            {
                Some((position, _)) => Some(Some(position)),
                None => name.optional.then_some(None),
            };
            let positions = names.iter().map(place).collect::<Option<Vec<_>>>()?;
            let count = positions.iter().flatten().count();
            (count > 0 && (ignores_extra || found.named().len() <= count)).then_some((positions, found))
        };
        let first = |dialect| {
            self.window
                .candidates(std::slice::from_ref(dialect))
                .find(|found| !found.named().is_empty())
                .filter(|found| !found.follows_text)
        };
        let dialects = self.dialects();
        let (positions, header) =
            dialects.iter().filter_map(first).find_map(in_order).ok_or_else(|| self.mismatch(names, true))?;
        if self.reader.table.has_record_types {
            let start = header.next;
            self.take(header);
            self.reader.width = self.sampled_width(start);
        } else {
            self.bind(names, &positions, header);
        }
        Ok(())
    }

    pub(super) fn by_name(&mut self, names: &[HeaderName]) -> Result<(), Refusal> {
        let (positions, header) = self.find_by_name(names).ok_or_else(|| self.mismatch(names, false))?;
        let taken: HashSet<_> = positions.iter().flatten().collect();
        let known: HashSet<_> = names.iter().flat_map(HeaderName::spellings).map(|name| window::fold(name)).collect();
        let others = header.named().iter().enumerate().filter(|(index, _)| !taken.contains(index));
        let others: Vec<_> = others.map(|(_, name)| name).collect();
        if let Some(name) = others.iter().find(|name| !name.is_empty() && known.contains(&window::fold(name))) {
            let advice = "if both are meant, add a column with that name among its aliases";
            return Err(self.refuse(&header, format!("the header has the column {} twice; {advice}", quoted(name))));
        }
        if !others.is_empty() && !self.options.ignores_extra {
            let advice = "remove them, or state \"extraColumns\": \"ignore\"";
            let others = mismatch::extra_names(&others, names.len(), self.reader.table.has_sensitive);
            return Err(
                self.refuse(&header, format!("the header has columns that the profile lacks: {others}; {advice}"))
            );
        }
        if let Some(line) = self.data_above(names, &positions, &header) {
            let message = "this line stands above the header but looks like data; remove it, or state skipLines";
            self.top.report.add(Finding::on_file("header", message).at_line(line));
        }
        self.bind(names, &positions, header);
        Ok(())
    }

    /// The first line that has all the names, or else the one with most that lacks only optional ones.
    fn find_by_name(&self, names: &[HeaderName]) -> Option<(Vec<Option<usize>>, Candidate)> {
        let (dialects, mut best, mut most) = (self.dialects(), None, 0);
        for found in self.window.candidates(&dialects) {
            let positions = positions(&found, names);
            let count = positions.iter().flatten().count();
            if count > most && names.iter().zip(&positions).all(|(name, position)| name.optional || position.is_some())
            {
                (best, most) = (Some((positions, found)), count);
            }
            if most == names.len() {
                break;
            }
        }
        best
    }

    /// The first line above the header that is filled as wide as it, or has a gap but values of the columns' types.
    fn data_above(&self, names: &[HeaderName], positions: &[Option<usize>], header: &Candidate) -> Option<u64> {
        let is_data = |found: &Candidate| {
            let typed = names.iter().zip(positions).filter_map(|(name, position)| {
                let (column, value) =
                    (&self.reader.table.types[0].record.columns[name.column?], found.values.get((*position)?)?);
                let is_typed = !value.is_empty() && !matches!(column.rules.value_type, ValueType::String);
                is_typed.then(|| column.rules.value_type.parse(value, &column.numbers).is_some())
            });
            let filled = found.values.iter().filter(|value| !value.is_empty()).count();
            filled >= header.named().len()
                || filled > 1
                    && found.values.len() == header.values.len()
                    && typed.reduce(|all, fits| all && fits) == Some(true)
        };
        let above =
            self.window.candidates(std::slice::from_ref(&header.dialect)).take_while(|found| found.line < header.line);
        let data = above.filter(|found| found.line > 0 || self.window.announced_delimiter().is_none()).find(is_data)?;
        Some(self.window.first_line + data.line)
    }

    /// Has each column read from under its name, and takes the header.
    pub(super) fn bind(&mut self, names: &[HeaderName], positions: &[Option<usize>], header: Candidate) {
        self.bind_columns(names, positions, &header);
        self.take(header);
    }

    pub(super) fn bind_columns(&mut self, names: &[HeaderName], positions: &[Option<usize>], header: &Candidate) {
        for (column, position) in
            names.iter().zip(positions).filter_map(|(name, position)| Some((name.column?, position)))
        {
            let span = position.map_or(0..0, |position| position..position + 1);
            if self.reader.table.types[0].fields[column].span != span {
                let cell = &mut self.reader.table.to_mut().types[0].fields[column];
                if span.is_empty() {
                    cell.screen = Screen::default();
                }
                cell.span = span;
            }
        }
        let named = positions.iter().flatten().map(|position| position + 1).fold(header.named().len(), usize::max);
        self.reader.width = Width::Header { named, total: self.row_width(header, named) };
    }

    pub(super) fn headless(&mut self) -> Result<(), Refusal> {
        self.reader.width = self.sampled_width(0);
        if let [layout] = &self.reader.table.types[..] {
            let in_file = layout.record.columns.iter().zip(&layout.fields).filter(|(_, cell)| !cell.span.is_empty());
            self.reader.header = HeaderNames::new(&in_file.map(|(column, _)| column.name.clone()).collect::<Vec<_>>());
        }
        self.check_delimiter()
    }
}
