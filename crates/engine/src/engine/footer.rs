//! What stands below the records: a footer that the profile states is skipped, and one that it
//! doesn't state is one finding.

use std::cell::LazyCell;
use std::ops::Range;

use super::checker::{CheckedBatch, Checker};
use super::reader::{Decoded, RecordReader};
use super::setup::Setup;
use crate::format::footer::{FooterLimit, is_footer_line, is_padded_note, is_total_row, unstated_start};
use crate::format::nul;
use crate::format::source::{Chunk, Ending, ReadError};
use crate::profile::table::{Footer, Table};
use crate::report::Failure;
use crate::rules::pattern::Pattern;

/// Wraps a format's reader, and handles the footer so that the reader sees only records.
pub struct FooterReader<'a> {
    pub table: &'a Table,
    pub reader: &'a dyn RecordReader,
}

impl FooterReader<'_> {
    pub fn cut(&self, bytes: &[u8]) -> Option<usize> {
        let limit = match self.table.footer {
            _ if !self.reader.has_lines() => FooterLimit::NONE,
            Footer::None => FooterLimit::NONE,
            Footer::Lines(lines) => FooterLimit::stated(lines + FooterLimit::UNSTATED.lines),
            Footer::Unstated | Footer::From(_) => FooterLimit::UNSTATED,
        };
        self.reader.cut(limit.cuttable(self.reader, bytes))
    }

    /// Hands each record to `checker`, and returns the number of lines.
    pub fn read(&self, chunk: &Chunk, decoded: &Decoded<'_>, checker: &mut Checker<'_>) -> Result<u32, ReadError> {
        let bytes = chunk.bytes();
        let is_last = matches!(chunk.ending, Ending::End);
        let stated_start = match &self.table.footer {
            Footer::Lines(count) if is_last => {
                let lines = FooterLimit::stated(*count).last_lines(self.reader, bytes).0;
                lines.last().map(|line| line.start)
            }
            Footer::From(pattern) => self.first_match(pattern, bytes),
            _ => None,
        };
        let setup = trial_setup(checker);
        let body_end = stated_start.unwrap_or(bytes.len());
        let is_record = |line: Range<usize>| line.start < body_end && self.is_good_record(&setup, &bytes[line]);
        let searched = match self.table.footer {
            _ if !is_last || !self.reader.has_lines() => &[],
            Footer::None => &[],
            // Such a footer may be long, and only the lines near the file's end are sure to be in this chunk.
            Footer::From(_) => bytes,
            Footer::Unstated | Footer::Lines(_) => &bytes[..body_end],
        };
        let guessed_start = unstated_start(self.reader, searched, &is_record).filter(|start| *start < body_end);
        // A run of NULs from a broken upload is not a footer. The record reader reports it.
        let Some(start) =
            guessed_start.or(stated_start).filter(|&start| nul::find_hole(&bytes[start..], is_last).is_none())
        else {
            return self.reader.read(decoded, checker);
        };
        let mut line = self.reader.read(&decoded.prefix(start), checker)?;
        if guessed_start.is_some() {
            line = self.report_unstated(chunk, start..body_end, line, checker);
        }
        self.skip_stated(chunk, body_end, line, checker)
    }

    /// Reads a chunk that lies wholly within a footer that began in an earlier chunk.
    pub fn read_within_footer(&self, chunk: &Chunk, checker: &mut Checker<'_>) -> Result<u32, ReadError> {
        checker.checked.chunk.is_in_footer = true;
        match nul::find_hole(chunk.bytes(), matches!(chunk.ending, Ending::End)) {
            Some((start, hole)) => Err(ReadError::new(
                hole,
                self.reader.line_ends().ranges(&chunk.bytes()[..=start], 0).count() as u32 - 1,
            )),
            None => self.skip_stated(chunk, 0, 0, checker),
        }
    }

    fn first_match(&self, pattern: &Pattern, bytes: &[u8]) -> Option<usize> {
        let matches = |line: &Range<usize>| {
            let text = self.reader.text(&bytes[line.clone()]);
            pattern.matches(&text) || text.strip_prefix('"').is_some_and(|unquoted| pattern.matches(unquoted))
        };
        let lines = self.reader.line_ends().ranges(bytes, 0).map(|(line, _)| line);
        let mut found = lines.filter(matches).map(|line| line.start).peekable();
        found.peek()?;
        let starts = self.reader.record_starts(bytes);
        found.find(|start| starts.binary_search(start).is_ok())
    }

    fn is_good_record(&self, setup: &Setup<'_>, bytes: &[u8]) -> bool {
        let mut buffer = Vec::new();
        let mut checked = CheckedBatch::default();
        let (text, ending) = self.reader.decode(bytes, &Ending::End, &mut buffer);
        let mut ignore = |_: &mut CheckedBatch| Ok(());
        let mut checker = Checker::new(setup, text, 0, &mut checked, &mut ignore);
        let lines = self.reader.read(&Decoded { bytes, text, ending, offset: 0 }, &mut checker);
        let is_read = lines.is_ok() && checker.finish(lines).is_ok() && checked.faults.past_limit.is_none();
        is_read && u64::from(checked.total) > checked.faults.invalid_records()
    }

    /// Reports all lines of an unstated footer as one invalid record. Returns the number of the line after them.
    fn report_unstated(&self, chunk: &Chunk, footer: Range<usize>, first_line: u32, checker: &mut Checker<'_>) -> u32 {
        let bytes = &chunk.bytes()[..footer.end];
        let lines: Vec<_> = self.reader.line_ends().ranges(bytes, footer.start).collect();
        let filled: Vec<_> = lines.iter().filter(|(line, _)| !self.reader.is_blank(&bytes[line.clone()])).collect();
        if let (Some((first, _)), Some((last, has_line_end))) = (filled.first(), filled.last())
            && checker.begin_line(first_line, *has_line_end)
        {
            let count = filled.len() + if let Footer::Lines(stated) = self.table.footer { stated } else { 0 };
            let what = match is_total_row(self.reader, &bytes[first.clone()]) {
                true => "this is a row of totals, not a record",
                false => "from here on the file has notes, not records",
            };
            let advice = match self.table.footer {
                Footer::From(_) => "to skip that too, widen the pattern in \"footer\"".to_owned(),
                _ => {
                    format!("state \"footer\": {{\"lines\": {count}}} to skip that, or \"footer\": false if it is data")
                }
            };
            checker.add_unreadable(None, first.start..last.end, self.table.footer_rule, || format!("{what}; {advice}"));
        }
        first_line + lines.iter().filter(|(_, has_line_end)| *has_line_end).count() as u32
    }

    /// Skips the stated footer from `start` on. Returns the number of lines in the chunk.
    fn skip_stated(
        &self,
        chunk: &Chunk,
        start: usize,
        mut line_number: u32,
        checker: &mut Checker<'_>,
    ) -> Result<u32, ReadError> {
        let (bytes, setup) = (chunk.bytes(), trial_setup(checker));
        for (line, has_line_end) in self.reader.line_ends().ranges(bytes, start) {
            let is_record = || self.is_good_record(&setup, &bytes[line.clone()]);
            // A final Ctrl-Z is no line.
            if (has_line_end || !self.reader.is_blank(&bytes[line.clone()]))
                && checker.begin_line(line_number, has_line_end)
            {
                checker.count_skipped();
            }
            let text = &bytes[line.clone()];
            let was_in_footer = checker.checked.chunk.is_in_footer;
            checker.checked.chunk.is_in_footer = matches!(self.table.footer, Footer::From(_));
            if !was_in_footer {
                if is_record() && !is_footer_line(self.reader, text) {
                    let message =
                        "this line is skipped as the footer, but reads as a record; the footer may be missing";
                    checker.add_fault(self.table.skipped_record_rule, || message.to_owned());
                }
            } else if is_record() && !is_total_row(self.reader, text) && !is_padded_note(self.reader, text) {
                let message = "this record stands below the start of the footer; files may have been joined, \
                               or the footer's pattern fits a record above";
                return Err(ReadError::new(Failure::finding("footer", message), line_number));
            }
            line_number += u32::from(has_line_end);
        }
        if let Ending::Broken(failure) = &chunk.ending {
            Err(ReadError::new(failure.clone(), line_number))
        } else {
            Ok(line_number)
        }
    }
}

/// A setup for testing whether a line reads as a record. It is built lazily, because most chunks have no footer.
fn trial_setup<'a>(checker: &Checker<'a>) -> LazyCell<Setup<'a>, impl FnOnce() -> Setup<'a> + use<'a>> {
    let Setup { table, today, .. } = *checker.setup;
    LazyCell::new(move || Setup::new(table, today, false, None))
}
