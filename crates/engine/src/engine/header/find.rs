//! Finds the header among the first lines, and binds each column to its position in the header.

use std::collections::HashSet;

use super::positions::{positions, untaken};
use super::{mismatch, misspelt};
use crate::engine::csv::{CsvReader, Width};
use crate::engine::preamble::Preamble;
use crate::format::csv::repeated_header::HeaderNames;
use crate::format::csv::window::{self, HeaderCandidate, HeaderWindow};
use crate::format::csv::{DELIMITERS, Dialect};
use crate::profile::table::{CsvOptions, HeaderName};
use crate::report::escape::quoted;
use crate::report::{Failure, Finding};
use crate::rules::value::ValueType;

pub(super) enum HeaderError {
    Finding(Box<Finding>),
    Failure(Failure),
}

impl From<Finding> for HeaderError {
    fn from(finding: Finding) -> Self {
        Self::Finding(Box::new(finding))
    }
}

pub(super) struct HeaderSearch<'r, 'a, 't, 's> {
    pub(super) preamble: &'r mut Preamble<'t, 's>,
    pub(super) window: &'r HeaderWindow,
    pub(super) options: &'a CsvOptions,
    pub(super) reader: CsvReader<'a>,
}

impl<'a> HeaderSearch<'_, 'a, '_, '_> {
    /// The dialects under which a header may match.
    pub(super) fn dialects(&self) -> Vec<Dialect> {
        if self.options.delimiter_is_stated {
            return vec![self.options.dialect.clone()];
        }
        // A header with a single name matches under any delimiter. If the profile's numbers hold commas, `;` is
        // tried first, so that `1,5` stays one value.
        let numbers =
            self.reader.table.types.iter().flat_map(|layout| &layout.record.columns).map(|column| &column.numbers);
        let has_commas = numbers.into_iter().any(|numbers| numbers.point == Some(b',') || numbers.group == Some(','));
        let delimiters =
            self.window.announced_delimiter().into_iter().chain(has_commas.then_some(";")).chain(DELIMITERS);
        delimiters.map(|delimiter| self.options.dialect.with_delimiter(delimiter)).collect()
    }

    pub(super) fn finding_at(&self, candidate: &HeaderCandidate, message: String) -> HeaderError {
        Finding::on_file("header", message).at_line(self.window.first_line + candidate.line).into()
    }

    pub(super) fn mismatch(&self, expected: &[HeaderName], in_order: bool) -> HeaderError {
        let expectation = mismatch::ExpectedHeader {
            names: expected,
            in_order,
            options: self.options,
            has_sensitive: self.reader.table.has_sensitive,
        };
        expectation.explain(self.window).map_or_else(HeaderError::Failure, HeaderError::from)
    }

    /// Consumes the header line and everything above it from the source.
    pub(super) fn consume_header(&mut self, header: HeaderCandidate) {
        self.preamble.source.skip(header.next);
        self.preamble.report.records.skipped += header.line;
        self.preamble.line += header.line + header.lines;
        self.preamble.has_header = true;
        self.preamble.ends_with_line_end = header.has_line_end;
        self.reader.header = HeaderNames::new(header.unpadded_values());
        self.reader.dialect = header.dialect;
    }

    pub(super) fn match_stated(&mut self, names: &[HeaderName]) -> Result<(), HeaderError> {
        let ignores_extra = self.options.ignores_extra;
        let has_gaps =
            self.options.dialect.is_sheet && names.iter().flat_map(HeaderName::spellings).all(|name| !name.is_empty());
        let is_gap = |value: &String| has_gaps && value.is_empty();
        let in_order = |candidate: HeaderCandidate| {
            let mut values = candidate.values.iter().enumerate().filter(|(_, value)| !is_gap(value)).peekable();
            let position_of = |name: &HeaderName| match values
                .next_if(|(_, value)| name.spellings().any(|spelling| spelling == *value))
            {
                Some((position, _)) => Some(Some(position)),
                None => name.optional.then_some(None),
            };
            let positions = names.iter().map(position_of).collect::<Option<Vec<_>>>()?;
            let count = positions.iter().flatten().count();
            (count > 0
                && (ignores_extra
                    || candidate.unpadded_values().iter().filter(|value| !is_gap(value)).count() <= count))
                .then_some((positions, candidate))
        };
        let first_line_under = |dialect| {
            self.window
                .candidates(std::slice::from_ref(dialect))
                .find(|candidate| !candidate.unpadded_values().is_empty())
                .filter(|candidate| !candidate.follows_text)
        };
        let dialects = self.dialects();
        let (positions, header) = dialects
            .iter()
            .filter_map(first_line_under)
            .find_map(in_order)
            .ok_or_else(|| self.mismatch(names, true))?;
        if self.reader.table.has_record_types {
            let start = header.next;
            self.consume_header(header);
            self.reader.width = self.sampled_width(start);
        } else {
            self.bind(names, &positions, header);
        }
        Ok(())
    }

    pub(super) fn match_by_name(&mut self, names: &[HeaderName]) -> Result<(), HeaderError> {
        let (positions, header) = self.find_by_name(names).ok_or_else(|| self.mismatch(names, false))?;
        let known: HashSet<_> =
            names.iter().flat_map(HeaderName::spellings).map(|name| window::fold_name(name)).collect();
        let extra_names = untaken(&header, &positions).into_iter();
        // On a sheet, a column without a name is a gap or part of a merged cell. The rows show whether it is empty.
        let is_gap = |name: &&String| self.options.dialect.is_sheet && name.is_empty();
        let extra_names: Vec<_> = extra_names.map(|(_, name)| name).filter(|name| !is_gap(name)).collect();
        if let Some(name) = extra_names.iter().find(|name| !name.is_empty() && known.contains(&window::fold_name(name)))
        {
            let advice = "if both are meant, add a column with that name among its aliases";
            return Err(self.finding_at(&header, format!("the header has the column {} twice; {advice}", quoted(name))));
        }
        if !extra_names.is_empty() && !self.options.ignores_extra {
            let advice = "remove them, or state \"extraColumns\": \"ignore\"";
            let extra_names = mismatch::extra_names(&extra_names, names.len(), self.reader.table.has_sensitive);
            return Err(self.finding_at(
                &header,
                format!("the header has columns that the profile lacks: {extra_names}; {advice}"),
            ));
        }
        if let Some(line) = self.data_above(names, &positions, &header) {
            let message = "this line stands above the header but looks like data; remove it, or state skipLines";
            self.preamble.report.add(Finding::on_file("header", message).at_line(line));
        }
        self.bind(names, &positions, header);
        Ok(())
    }

    /// Finds the first line that has all the names. Failing that, it takes the line with the most names among
    /// those that lack only optional ones.
    fn find_by_name(&self, names: &[HeaderName]) -> Option<(Vec<Option<usize>>, HeaderCandidate)> {
        let dialects = self.dialects();
        let mut best = None;
        let mut most = 0;
        for candidate in self.window.candidates(&dialects) {
            let positions = positions(&candidate, names);
            let count = positions.iter().flatten().count();
            if count > most && names.iter().zip(&positions).all(|(name, position)| name.optional || position.is_some())
            {
                (best, most) = (Some((positions, candidate)), count);
            }
            if most == names.len() {
                break;
            }
        }
        best
    }

    /// The first line above the header that looks like data: it has as many values as the header has names, or
    /// it has as many fields and its values fit the columns' types.
    fn data_above(&self, names: &[HeaderName], positions: &[Option<usize>], header: &HeaderCandidate) -> Option<u64> {
        let is_data = |candidate: &HeaderCandidate| {
            let typed = names.iter().zip(positions).filter_map(|(name, position)| {
                let column = &self.reader.table.types[0].record.columns[name.column?];
                let value = candidate.values.get((*position)?)?;
                let is_typed = !value.is_empty() && !matches!(column.rules.value_type, ValueType::String);
                is_typed.then(|| column.rules.value_type.parse(value, &column.numbers).is_some())
            });
            let filled = candidate.values.iter().filter(|value| !value.is_empty()).count();
            filled >= header.unpadded_values().len()
                || filled > 1
                    && candidate.values.len() == header.values.len()
                    && typed.reduce(|all, fits| all && fits) == Some(true)
        };
        let above = self
            .window
            .candidates(std::slice::from_ref(&header.dialect))
            .take_while(|candidate| candidate.line < header.line);
        let data = above
            .filter(|candidate| candidate.line > 0 || self.window.announced_delimiter().is_none())
            .find(is_data)?;
        Some(self.window.first_line + data.line)
    }

    /// Binds each column to the field under its name, and consumes the header.
    fn bind(&mut self, names: &[HeaderName], positions: &[Option<usize>], header: HeaderCandidate) {
        for message in misspelt::warnings(names, positions, &header) {
            let warning = Finding::on_file("header", message).at_line(self.window.first_line + header.line);
            self.preamble.report.add_warning(warning);
        }
        self.bind_columns(names, positions, &header);
        self.consume_header(header);
    }

    pub(super) fn bind_columns(&mut self, names: &[HeaderName], positions: &[Option<usize>], header: &HeaderCandidate) {
        for (column, position) in
            names.iter().zip(positions).filter_map(|(name, position)| Some((name.column?, position)))
        {
            let span = position.map_or(0..0, |position| position..position + 1);
            if self.reader.table.types[0].fields[column].span != span {
                self.reader.table.to_mut().types[0].fields[column].span = span;
            }
        }
        if header.dialect.is_sheet {
            let gaps = untaken(header, positions).into_iter().filter(|(_, name)| name.is_empty());
            self.reader.unnamed = gaps.map(|(index, _)| index).collect();
        }
        let named_fields =
            positions.iter().flatten().map(|position| position + 1).fold(header.unpadded_values().len(), usize::max);
        self.reader.width = Width::Header { named: named_fields, total: self.row_width(header, named_fields) };
    }

    pub(super) fn without_header(&mut self) -> Result<(), HeaderError> {
        self.reader.width = self.sampled_width(0);
        if let [layout] = &self.reader.table.types[..] {
            let in_file = layout.record.columns.iter().zip(&layout.fields).filter(|(_, field)| !field.span.is_empty());
            self.reader.header = HeaderNames::new(&in_file.map(|(column, _)| column.name.clone()).collect::<Vec<_>>());
        }
        if self.options.dialect.is_sheet { Ok(()) } else { self.check_delimiter() }
    }
}
