//! Reads the top of a CSV file: finds the header, the delimiter and the width of its records.
//! What is wrong here is wrong with the whole file, so it is one finding and no row is checked.

mod mismatch;
mod repeated;
mod width;

use std::borrow::Cow;
use std::collections::HashSet;

pub use self::repeated::{HeaderNames, Repeat, name};
use super::csv::{CsvRecords, Width};
use super::empty_file;
use super::table::Top;
use super::window::{self, Candidate, Window};
use crate::format::csv::{DELIMITERS, Dialect};
use crate::format::lines::LineEnds;
use crate::profile::pipeline::Named;
use crate::profile::table::{CsvOptions, Header, HeaderName, Table};
use crate::profile::{Body, Profile};
use crate::report::escape::{listed, quoted, shown};
use crate::report::{Failure, FailureKind, Finding};
use crate::rules::kind::Kind;
use crate::rules::screen::Screen;

enum Refusal {
    Finding(Finding),
    Failure(Failure),
}

/// `None` where a finding leaves nothing to check.
pub fn read<'a>(
    top: &mut Top<'_, '_>,
    profile: &Profile,
    table: &'a Table,
    options: &'a CsvOptions,
) -> Result<Option<CsvRecords<'a>>, Failure> {
    if !matches!(options.header, Header::None) || table.blank_rule.is_none() {
        let is_comment = |line: &[u8]| {
            str::from_utf8(line).is_ok_and(|line| table.comment.as_ref().is_some_and(|mark| line.starts_with(mark)))
        };
        top.skip_while(LineEnds::ASCII, |line| Ok(line.trim_ascii().is_empty() || is_comment(line)))?;
    }
    if matches!(options.header, Header::None | Header::Start { .. }) && top.line == 1 {
        let announcement = format!("sep={}", options.dialect.delimiter);
        top.skip_while(LineEnds::ASCII, |line| Ok(line == announcement.as_bytes()))?;
    }
    let window = Window::new(&mut top.source, top.line);
    let mut reading = Reading {
        top,
        window: &window,
        options,
        records: CsvRecords {
            table: Cow::Borrowed(table),
            dialect: options.dialect.clone(),
            width: Width::Own { extra: 0 },
            pads_short_rows: options.pads_short_rows,
            ignores_extra: options.ignores_extra,
            header: HeaderNames::default(),
            skipped_start: None,
        },
    };
    let result = match &options.header {
        Header::Stated(_) | Header::ByName(_) if window.text.is_empty() => Err(Refusal::Finding(empty_file("header"))),
        Header::Stated(names) => reading.stated(names),
        Header::ByName(names) => reading.by_name(names),
        Header::Start { names, names_fields } => reading.pipeline(profile, names, *names_fields),
        Header::None => reading.headless(),
    };
    match (result, window.failure()) {
        (Ok(()), _) => Ok(Some(reading.records)),
        // A header that cannot be read is not known to be wrong.
        (Err(Refusal::Failure(failure)), _) | (_, Some(failure)) => Err(failure),
        (Err(Refusal::Finding(finding)), None) => {
            reading.top.report.add(finding);
            Ok(None)
        }
    }
}

struct Reading<'r, 'a, 't, 's> {
    top: &'r mut Top<'t, 's>,
    window: &'r Window,
    options: &'a CsvOptions,
    records: CsvRecords<'a>,
}

impl<'a> Reading<'_, 'a, '_, '_> {
    /// The dialects under which a header may match.
    fn dialects(&self) -> Vec<Dialect> {
        if self.options.delimiter_is_stated {
            return vec![self.options.dialect.clone()];
        }
        // A header of one name matches under any delimiter, but `1,5` is one value only under some.
        let numbers =
            self.records.table.types.iter().flat_map(|layout| &layout.record.columns).map(|column| &column.numbers);
        let has_commas = numbers.into_iter().any(|numbers| numbers.point == Some(b',') || numbers.group == Some(','));
        let delimiters =
            self.window.announced_delimiter().into_iter().chain(has_commas.then_some(";")).chain(DELIMITERS);
        delimiters.map(|delimiter| self.options.dialect.with_delimiter(delimiter)).collect()
    }

    fn refuse(&self, candidate: &Candidate, message: String) -> Refusal {
        Refusal::Finding(Finding::on_file("header", message).at_line(self.window.first_line + candidate.line))
    }

    fn mismatch(&self, expected: &[HeaderName], in_order: bool) -> Refusal {
        let expectation = mismatch::Expectation {
            names: expected,
            in_order,
            options: self.options,
            masks: self.records.table.has_sensitive,
        };
        expectation.explain(self.window).map_or_else(Refusal::Failure, Refusal::Finding)
    }

    /// Takes the header and all above it out of the source.
    fn take(&mut self, header: Candidate) {
        self.top.source.skip(header.next);
        self.top.report.records.skipped += header.line;
        self.top.line += header.line + header.lines;
        (self.top.has_header, self.top.is_ended) = (true, header.has_line_end);
        self.records.header = HeaderNames::new(header.named());
        self.records.dialect = header.dialect;
    }

    fn stated(&mut self, names: &[HeaderName]) -> Result<(), Refusal> {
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
        if self.records.table.typed {
            let start = header.next;
            self.take(header);
            self.records.width = self.sampled_width(start);
        } else {
            self.bind(names, &positions, header);
        }
        Ok(())
    }

    fn by_name(&mut self, names: &[HeaderName]) -> Result<(), Refusal> {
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
            let others = mismatch::extra_names(&others, names.len(), self.records.table.has_sensitive);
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
            let positions = found.positions(names);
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
                    (&self.records.table.types[0].record.columns[name.column?], found.values.get((*position)?)?);
                let is_typed = !value.is_empty() && !matches!(column.rules.kind, Kind::String);
                is_typed.then(|| column.rules.kind.parse(value, &column.numbers).is_some())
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
    fn bind(&mut self, names: &[HeaderName], positions: &[Option<usize>], header: Candidate) {
        for (column, position) in
            names.iter().zip(positions).filter_map(|(name, position)| Some((name.column?, position)))
        {
            let span = position.map_or(0..0, |position| position..position + 1);
            if self.records.table.types[0].cells[column].span != span {
                let cell = &mut self.records.table.to_mut().types[0].cells[column];
                if span.is_empty() {
                    cell.screen = Screen::default();
                }
                cell.span = span;
            }
        }
        let named = positions.iter().flatten().map(|position| position + 1).fold(header.named().len(), usize::max);
        self.records.width = Width::Header { named, total: self.row_width(&header, named) };
        self.take(header);
    }

    fn pipeline(&mut self, profile: &Profile, start: &'a [String], names_fields: bool) -> Result<(), Refusal> {
        self.records.skipped_start = Some(start);
        self.records.width = Width::AtLeast;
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
        if let Body::Pipeline(pipeline) = &profile.body {
            let mut seen = HashSet::new();
            let name = |(index, name): (usize, &String)| Named {
                name: if name.is_empty() { format!("column {}", index + 1) } else { name.clone() },
                index,
            };
            let named: Vec<_> = header.named().iter().enumerate().map(name).collect();
            if let Some(field) = named.iter().find(|field| !seen.insert(&field.name)) {
                let name = shown(&field.name, self.records.table.has_sensitive);
                return Err(self.refuse(&header, format!("the header has {name} twice")));
            }
            let missing = pipeline.missing_fields(&named);
            if !missing.is_empty() {
                return Err(self.refuse(&header, format!("the header lacks {}", listed(missing))));
            }
            let unfit = |problems: crate::Problems| {
                let message =
                    format!("with no field metadata, the file's header line names the fields: {}", problems.summary());
                Refusal::Failure(Failure::new(FailureKind::Profile, message))
            };
            self.records.table = Cow::Owned(pipeline.bind(&named).map_err(unfit)?);
        }
        let (needed, total) = (self.records.table.types[0].width, header.values.len());
        if total < needed {
            return Err(
                self.refuse(&header, format!("the header has {total} fields, but the field metadata needs {needed}"))
            );
        }
        let named = needed.max(header.named().len());
        self.records.width = Width::Header { named, total: self.row_width(&header, named) };
        self.records.header = HeaderNames::new(header.named());
        // Further down, the rows above it are data, and the readers skip it in its turn.
        if header.line == 0 {
            self.take(header);
            self.top.report.records.skipped += 1;
        }
        Ok(())
    }

    fn headless(&mut self) -> Result<(), Refusal> {
        self.records.width = self.sampled_width(0);
        if let [layout] = &self.records.table.types[..] {
            let in_file = layout.record.columns.iter().zip(&layout.cells).filter(|(_, cell)| !cell.span.is_empty());
            self.records.header = HeaderNames::new(&in_file.map(|(column, _)| column.name.clone()).collect::<Vec<_>>());
        }
        self.check_delimiter()
    }
}
