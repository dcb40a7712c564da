//! The top of a file, which is read line by line before the threads take over.

use crate::format::encoding::Encoding;
use crate::format::lines::LineEnds;
use crate::format::source::{Ending, Source};
use crate::report::{Failure, Report};

pub struct Preamble<'a, 's> {
    pub source: Source<'s>,
    pub report: &'a mut Report,
    /// The number of the next line.
    pub line: u64,
    pub has_header: bool,
    /// Whether the text consumed so far ends with a line end.
    pub ends_with_line_end: bool,
}

impl<'a, 's> Preamble<'a, 's> {
    pub fn new(source: Source<'s>, report: &'a mut Report) -> Self {
        Self { source, report, line: 1, has_header: false, ends_with_line_end: true }
    }

    /// The lines must be in the `encoding` all the same.
    pub fn skip_lines(&mut self, mut count: u64, encoding: Encoding, ends: LineEnds) -> Result<(), Failure> {
        if count == 0 {
            return Ok(());
        }
        self.skip_while(ends, |line| {
            let Some(left) = count.checked_sub(1) else { return Ok(false) };
            count = left;
            encoding.decode(line, &mut String::new()).map(|()| true)
        })
    }

    /// Skips and counts lines for as long as `skips` says.
    pub fn skip_while(
        &mut self,
        ends: LineEnds,
        mut skips: impl FnMut(&[u8]) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        loop {
            let (bytes, ending) = self.source.peek_lines(1, usize::MAX, ends);
            let line = ends.first(bytes);
            // A line that is cut off is left to the record reader, which reports the cause.
            let is_whole = line.next > line.length || line.next > 0 && matches!(ending, Ending::End);
            if !is_whole || !skips(&bytes[..line.length]).map_err(|failure| failure.at_line(self.line))? {
                return Ok(());
            }
            self.source.skip(line.next);
            self.line += 1;
            self.report.records.skipped += 1;
        }
    }
}
