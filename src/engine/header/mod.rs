//! Reads the top of a CSV file: finds the header, the delimiter and the width of its records.
//! What is wrong here is wrong with the whole file, so it is one finding and no row is checked.

mod mismatch;
mod repeated;

use std::borrow::Cow;
use std::collections::HashSet;

pub use self::repeated::{HeaderNames, Repeat, name};
use super::csv::{CsvRecords, Width};
use super::empty_file;
use super::table::Top;
use super::window::{self, Candidate, Window};
use crate::format::csv::{DELIMITERS, Dialect, is_blank};
use crate::format::lines::LineEnds;
use crate::profile::pipeline::Named;
use crate::profile::table::{CsvOptions, Header, Table};
use crate::profile::{Body, Profile};
use crate::report::escape::{listed, quoted, shown};
use crate::report::{Failure, FailureKind, Finding};
use crate::rules::kind::Kind;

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
            header: HeaderNames::default(),
            skipped_start: None,
        },
    };
    let result = match &options.header {
        Header::Stated(_) | Header::ByName { .. } if window.text.is_empty() => {
            Err(Refusal::Finding(empty_file("header")))
        }
        Header::Stated(names) => reading.stated(names),
        Header::ByName { ignore_extra } => reading.by_name(*ignore_extra),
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

    fn mismatch(&self, expected: &[String], in_order: bool) -> Refusal {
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

    fn stated(&mut self, names: &[String]) -> Result<(), Refusal> {
        let is_match = |found: &Candidate| found.values.starts_with(names) && found.named().len() <= names.len();
        let first = |dialect| {
            self.window
                .candidates(std::slice::from_ref(dialect))
                .find(|found| !found.named().is_empty())
                .filter(|found| !found.follows_text)
        };
        let dialects = self.dialects();
        let header = dialects.iter().filter_map(first).find(is_match).ok_or_else(|| self.mismatch(names, true))?;
        let (extra, start) = (header.values.len() - names.len(), header.next);
        self.take(header);
        self.records.width = if self.records.table.typed { self.sampled_width(start) } else { Width::Own { extra } };
        Ok(())
    }

    fn by_name(&mut self, ignore_extra: bool) -> Result<(), Refusal> {
        let layout = &self.records.table.types[0];
        let in_file: Vec<_> = (0..layout.cells.len()).filter(|&column| !layout.cells[column].span.is_empty()).collect();
        let names: Vec<_> = in_file.iter().map(|&column| layout.record.columns[column].name.clone()).collect();
        let dialects = self.dialects();
        let complete =
            |found: Candidate| Some((found.positions(&names).into_iter().collect::<Option<Vec<_>>>()?, found));
        let (positions, header) =
            self.window.candidates(&dialects).find_map(complete).ok_or_else(|| self.mismatch(&names, false))?;

        let (taken, known): (HashSet<_>, HashSet<_>) =
            (positions.iter().collect(), names.iter().map(|name| window::fold(name)).collect());
        let others = header.named().iter().enumerate().filter(|(index, _)| !taken.contains(index));
        let others: Vec<_> = others.map(|(_, name)| name).collect();
        if let Some(name) = others.iter().find(|name| known.contains(&window::fold(name))) {
            return Err(self.refuse(&header, format!("the header has {} twice", quoted(name))));
        }
        if !others.is_empty() && !ignore_extra {
            let advice = "remove them, or state \"extraColumns\": \"ignore\"";
            let others = mismatch::extra_names(&others, names.len(), self.records.table.has_sensitive);
            return Err(
                self.refuse(&header, format!("the header has columns that the profile lacks: {others}; {advice}"))
            );
        }
        let above =
            self.window.candidates(std::slice::from_ref(&header.dialect)).take_while(|found| found.line < header.line);
        // Filled as wide as the header, or with a gap but with values of the columns' types.
        let is_data = |found: &Candidate| {
            let typed = in_file.iter().zip(&positions).filter_map(|(&column, &position)| {
                let (column, value) = (&layout.record.columns[column], found.values.get(position)?);
                let is_typed = !value.is_empty() && !matches!(column.rules.kind, Kind::String);
                is_typed.then(|| column.rules.kind.parse(value, &column.numbers).is_some())
            });
            let filled = found.values.iter().filter(|value| !value.is_empty()).count();
            filled >= header.named().len()
                || filled > 1
                    && found.values.len() == header.values.len()
                    && typed.reduce(|all, fits| all && fits) == Some(true)
        };
        if let Some(data) =
            above.filter(|found| found.line > 0 || self.window.announced_delimiter().is_none()).find(is_data)
        {
            let message = "this line stands above the header but looks like data; remove it, or state skipLines";
            self.top.report.add(Finding::on_file("header", message).at_line(self.window.first_line + data.line));
        }
        if in_file.iter().zip(&positions).any(|(&column, &position)| layout.cells[column].span.start != position) {
            let cells = &mut self.records.table.to_mut().types[0].cells;
            in_file.iter().zip(positions).for_each(|(&column, position)| cells[column].span = position..position + 1);
        }
        let total = header.values.len();
        self.records.width = Width::Header { named: if ignore_extra { total } else { header.named().len() }, total };
        self.take(header);
        Ok(())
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
                Err(self.mismatch(start, true))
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
        self.records.width = Width::Header { named: needed.max(header.named().len()), total };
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

    /// Empty fields count as padding only if every record in sight has the same.
    fn sampled_width(&self, start: usize) -> Width {
        let text = &self.window.text[start..];
        let sample = self.window.sample(start, &self.records.dialect).into_iter();
        let sample: Vec<_> = sample
            .filter_map(|fields| Some((self.records.table.types[self.records.kind(text, &fields)?].width, fields)))
            .collect();
        let guesses = sample.first().map(|(own, fields)| {
            [Width::Own { extra: fields.len().saturating_sub(*own) }, Width::Padded(fields.len())]
        });
        let fits_all = |width: &Width| sample.iter().all(|(own, fields)| width.fits(*own, text, fields));
        guesses.into_iter().flatten().find(fits_all).unwrap_or(Width::Own { extra: 0 })
    }

    /// With no header to tell, another delimiter shows in that it alone makes records fit.
    fn check_delimiter(&self) -> Result<(), Refusal> {
        let (text, table) = (&self.window.text, &self.records.table);
        let fit = |dialect: &Dialect| {
            self.window.sample(0, dialect).iter().any(|fields| {
                let reaches = |own| {
                    fields.len() >= own
                        && (matches!(self.records.width, Width::AtLeast) || is_blank(text, &fields[own..]))
                };
                self.records.kind(text, fields).is_some_and(|kind| reaches(table.types[kind].width))
            })
        };
        let own = &self.records.dialect;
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
