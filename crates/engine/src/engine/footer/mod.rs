//! What stands below the records: a footer that the profile states is skipped, and one that it
//! doesn't state is one finding.
//!
//! No cut falls among the last few lines, so a footer that is found by counting back from the end
//! lies wholly in the last chunk.

mod csv;
mod guess;

use std::borrow::Cow;
use std::ops::Range;

pub use self::guess::{Cell, is_padded_note, is_total_row, unstated_start};
use super::batch::{Batch, Checker, Plan};
use super::table::Records;
use crate::format::csv::Stop;
use crate::format::lines::{CTRL_Z, LineEnds};
use crate::format::source::{Chunk, Ending};
use crate::format::{MAX_RECORD_BYTES, nul};
use crate::profile::table::{Footer, Table};
use crate::report::Failure;
use crate::rules::pattern::Pattern;

/// How far back from the end an unstated footer is looked for.
const UNSTATED: Reach = Reach { lines: 12, bytes: 16 << 10 };

/// The most that stated footer lines may take.
const STATED_BYTES: usize = 1 << 20;

/// So many lines that aren't blank, within so many bytes.
#[derive(Clone, Copy)]
pub struct Reach {
    lines: usize,
    bytes: usize,
}

/// A file's lines, as far as finding its footer goes.
pub trait Lines {
    fn line_ends(&self) -> LineEnds;

    fn text<'b>(&self, line: &'b [u8]) -> Cow<'b, str> {
        String::from_utf8_lossy(line)
    }

    /// Whether it is empty, or a row of empty fields.
    fn is_blank(&self, line: &[u8]) -> bool;

    /// Its values, as if it were a record. `None` for a record whose type is known by a `const` column.
    fn cells(&self, line: &str) -> Option<Vec<Cell>>;

    /// Where each record in `bytes` starts, up to the first that cannot be read.
    fn record_starts(&self, bytes: &[u8]) -> Vec<usize>;
}

/// Whether a character leaves a line blank, in any format.
pub fn is_blank_char(c: char) -> bool {
    c.is_whitespace() || c == char::from(CTRL_Z)
}

impl Reach {
    pub fn of(footer: &Footer) -> Self {
        match footer {
            Footer::None => Self { lines: 0, bytes: 0 },
            Footer::Lines(lines) => Self { lines: UNSTATED.lines + lines, bytes: STATED_BYTES },
            Footer::Unstated | Footer::From(_) => UNSTATED,
        }
    }

    /// The last lines of `bytes` that aren't blank, the last first. If the reach ends before there are
    /// enough, where it does is returned too.
    fn last_lines(self, lines: &impl Lines, bytes: &[u8]) -> (Vec<Range<usize>>, usize) {
        let (ends, floor) = (lines.line_ends(), bytes.len().saturating_sub(self.bytes));
        let (mut found, mut end) = (Vec::new(), bytes.len());
        while found.len() < self.lines && end > floor {
            let start = ends.last_start(&bytes[floor..], end - floor).map(|start| floor + start);
            let Some(start) = start.or((floor == 0).then_some(0)) else { return (found, floor) };
            let line = start..start + ends.first(&bytes[start..]).length;
            found.extend((!lines.is_blank(&bytes[line.clone()])).then_some(line));
            end = start;
        }
        (found, end)
    }

    /// The part of `bytes` in which a chunk may end.
    pub fn cuttable<'b>(self, lines: &impl Lines, bytes: &'b [u8]) -> &'b [u8] {
        // A record that is just within its limit must still find its end.
        let end = if bytes.len() > MAX_RECORD_BYTES { bytes.len() } else { self.last_lines(lines, bytes).1 + 1 };
        &bytes[..end.min(bytes.len())]
    }
}

/// Reads chunks for a format's [`Records`], and keeps their footers from it.
pub struct FooterReader<'a, R> {
    pub table: &'a Table,
    pub records: &'a R,
}

impl<R: Records> FooterReader<'_, R> {
    pub fn cut(&self, bytes: &[u8]) -> Option<usize> {
        let reach = Reach::of(if self.records.has_lines() { &self.table.footer } else { &Footer::None });
        self.records.cut(reach.cuttable(self.records, bytes))
    }

    /// Hands each record to `checker`, and returns the number of lines.
    pub fn read(&self, chunk: &Chunk, checker: &mut Checker<'_>) -> Result<u32, Stop> {
        let (bytes, is_last) = (chunk.bytes(), matches!(chunk.ending, Ending::End));
        let stated = match &self.table.footer {
            Footer::Lines(count) if is_last => {
                let lines = Reach { lines: *count, bytes: STATED_BYTES }.last_lines(self.records, bytes).0;
                lines.last().map(|line| line.start)
            }
            Footer::From(pattern) => self.first_match(pattern, bytes),
            _ => None,
        };
        let (plan, body_end) = (checker.plain_plan(), stated.unwrap_or(bytes.len()));
        let is_record = |line: Range<usize>| line.start < body_end && self.is_good_record(&plan, chunk, line);
        let searched = match self.table.footer {
            _ if !is_last || !self.records.has_lines() => &[],
            Footer::None => &[],
            // Such a footer may be long, and only the lines near the file's end are sure to be in this chunk.
            Footer::From(_) => bytes,
            Footer::Unstated | Footer::Lines(_) => &bytes[..body_end],
        };
        let unstated = unstated_start(self.records, searched, &is_record).filter(|start| *start < body_end);
        // A hole is no footer, and the reader says what it is.
        let Some(start) = unstated.or(stated).filter(|&start| nul::find_hole(&bytes[start..], is_last).is_none())
        else {
            return self.records.read(chunk, checker);
        };
        let mut line = self.records.read(&chunk.excerpt(0..start), checker)?;
        if unstated.is_some() {
            line = self.refuse(chunk, start..body_end, line, checker);
        }
        self.skip(chunk, body_end, line, checker)
    }

    /// For a chunk that follows the start of a footer.
    pub fn read_within_footer(&self, chunk: &Chunk, checker: &mut Checker<'_>) -> Result<u32, Stop> {
        checker.batch.is_in_footer = true;
        match nul::find_hole(chunk.bytes(), matches!(chunk.ending, Ending::End)) {
            Some((start, hole)) => {
                Err((hole, self.records.line_ends().ranges(&chunk.bytes()[..=start], 0).count() as u32 - 1))
            }
            None => self.skip(chunk, 0, 0, checker),
        }
    }

    fn first_match(&self, pattern: &Pattern, bytes: &[u8]) -> Option<usize> {
        let matches = |line: &Range<usize>| {
            let text = self.records.text(&bytes[line.clone()]);
            pattern.matches(&text) || text.strip_prefix('"').is_some_and(|unquoted| pattern.matches(unquoted))
        };
        let lines = self.records.line_ends().ranges(bytes, 0).map(|(line, _)| line);
        let mut found = lines.filter(matches).map(|line| line.start).peekable();
        found.peek()?;
        let starts = self.records.record_starts(bytes);
        found.find(|start| starts.binary_search(start).is_ok())
    }

    fn is_good_record(&self, plan: &Plan<'_>, chunk: &Chunk, line: Range<usize>) -> bool {
        let mut batch = Batch::default();
        let is_read = self.records.read(&chunk.excerpt(line), &mut Checker::new(plan, &mut batch)).is_ok();
        is_read && batch.records.total > batch.records.invalid
    }

    /// Makes one invalid record of all these lines. Returns the number of the line after them.
    fn refuse(&self, chunk: &Chunk, footer: Range<usize>, first_line: u32, checker: &mut Checker<'_>) -> u32 {
        let bytes = &chunk.bytes()[..footer.end];
        let lines: Vec<_> = self.records.line_ends().ranges(bytes, footer.start).collect();
        let filled: Vec<_> = lines.iter().filter(|(line, _)| !self.records.is_blank(&bytes[line.clone()])).collect();
        if let (Some((first, _)), Some((last, has_line_end))) = (filled.first(), filled.last())
            && checker.begin(first_line, *has_line_end)
        {
            let count = filled.len() + if let Footer::Lines(stated) = self.table.footer { stated } else { 0 };
            let what = match is_total_row(self.records, &bytes[first.clone()]) {
                true => "this is a row of totals, not a record",
                false => "from here on the file has notes, not records",
            };
            let advice = match self.table.footer {
                Footer::From(_) => "to skip that too, widen the pattern in \"footer\"".to_owned(),
                _ => {
                    format!("state \"footer\": {{\"lines\": {count}}} to skip that, or \"footer\": false if it is data")
                }
            };
            checker.refuse(None, first.start..last.end, self.table.footer_rule, || format!("{what}; {advice}"));
        }
        first_line + lines.iter().filter(|(_, has_line_end)| *has_line_end).count() as u32
    }

    /// Skips the stated footer from `start` on. Returns the number of lines in the chunk.
    fn skip(&self, chunk: &Chunk, start: usize, mut number: u32, checker: &mut Checker<'_>) -> Result<u32, Stop> {
        let (bytes, plan) = (chunk.bytes(), checker.plain_plan());
        for (line, has_line_end) in self.records.line_ends().ranges(bytes, start) {
            let is_record = || self.is_good_record(&plan, chunk, line.clone());
            // A final Ctrl-Z is no line.
            if (has_line_end || !self.records.is_blank(&bytes[line.clone()])) && checker.begin(number, has_line_end) {
                checker.skip();
            }
            let (text, runs_to_end) = (&bytes[line.clone()], matches!(self.table.footer, Footer::From(_)));
            if !std::mem::replace(&mut checker.batch.is_in_footer, runs_to_end) {
                if is_record() && !guess::is_footer_line(self.records, text) {
                    let message =
                        "this line is skipped as the footer, but reads as a record; the footer may be missing";
                    checker.batch.faults.add(self.table.skipped_record_rule, || message.to_owned());
                }
            } else if is_record() && !is_total_row(self.records, text) && !is_padded_note(self.records, text) {
                let message = "this record stands below the start of the footer; files may have been joined, \
                               or the footer's pattern fits a record above";
                return Err((Failure::finding("footer", message), number));
            }
            number += u32::from(has_line_end);
        }
        if let Ending::Broken(failure) = &chunk.ending { Err((failure.clone(), number)) } else { Ok(number) }
    }
}
