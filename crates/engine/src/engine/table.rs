//! The pass over a CSV or fixed-width file: what stands above the records, then the records.

use std::borrow::Cow;
use std::io::{Read, Seek};
use std::sync::Arc;

use super::batch::{Batch, Checker, Plan};
use super::footer::{FooterReader, Lines};
use super::input::{Input, Taken};
use super::merge::{Halt, Merger};
use super::output::Writing;
use super::parallel::{self, Reader};
use super::{Job, Scope, Verdict, fixed, header};
use crate::format::csv::Stop;
use crate::format::lines::LineEnds;
use crate::format::mislabel::Utf8Signs;
use crate::format::source::{Chunk, Ending, Source};
use crate::profile::Profile;
use crate::profile::table::{Reading, Table};
use crate::report::{Failure, Report};

/// What a format does to turn a chunk into rows.
pub trait Records: Lines + Sync {
    /// How paths name its records: `rows` or `records`.
    const NOUN: &'static str;

    fn cut(&self, bytes: &[u8]) -> Option<usize>;

    /// Hands each record to `checker`, and returns the number of lines.
    fn read(&self, chunk: &Chunk, checker: &mut Checker<'_>) -> Result<u32, Stop>;

    /// A record as the file of rejected rows shows it.
    fn raw<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        String::from_utf8_lossy(bytes)
    }

    /// Whether its records are lines of text, and so can have a footer.
    fn has_lines(&self) -> bool {
        true
    }

    /// The input's delimiter, where an output can have it too.
    fn delimiter(&self) -> Option<u8> {
        None
    }
}

/// The top of a file, read line by line before the threads take over.
pub struct Top<'a, 's> {
    pub source: Source<'s>,
    pub report: &'a mut Report,
    /// The number of the next line.
    pub line: u64,
    pub has_header: bool,
    /// Whether all that was taken so far ends with a line end.
    pub is_ended: bool,
}

impl Top<'_, '_> {
    /// Skips and counts lines for as long as `skips` says.
    pub fn skip_while(
        &mut self,
        ends: LineEnds,
        mut skips: impl FnMut(&[u8]) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        loop {
            let (bytes, ending) = self.source.peek_lines(1, usize::MAX, ends);
            let line = ends.first(bytes);
            // The readers say what is wrong with a line that doesn't end.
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

/// Returns no verdict where a finding kept the records from being read.
pub fn check(
    profile: &Profile,
    table: &Table,
    input: &mut Input<'_, impl Read + Seek + Send>,
    job: &mut Job<'_>,
    scope: Scope<'_>,
    report: &mut Report,
) -> Result<Option<Verdict>, Failure> {
    let taken = match &table.reading {
        Reading::Fixed(options) if options.binary => Taken::Binary,
        Reading::Fixed(options) if options.raw => Taken::Bytes,
        _ => Taken::Text,
    };
    let signs = Arc::clone(&input.utf8_signs);
    let (source, encoding) = input.open(profile.encoding, taken)?;
    let encoding = if taken == Taken::Text { crate::format::encoding::Encoding::UTF8 } else { encoding };
    let mut top = Top { source, report, line: 1, has_header: false, is_ended: true };
    let mut left = table.skip_lines;
    if left > 0 {
        top.skip_while(fixed::line_ends(encoding), |line| match left.checked_sub(1) {
            Some(less) => encoding.decode(line, &mut String::new()).map(|()| left = less).map(|()| true),
            None => Ok(false),
        })?;
    }
    match &table.reading {
        Reading::Fixed(options) => {
            let records = fixed::FixedRecords::new(table, *options, encoding, &mut top.source);
            if let Some(finding) = records.misframed(&mut top.source) {
                top.report.add(finding);
                return Ok(None);
            }
            run(top, table, &records, job, scope, &signs)
        }
        Reading::Csv(options) => match header::read(&mut top, profile, table, options)? {
            Some(records) => run(top, &records.table, &records, job, scope, &signs),
            None => Ok(None),
        },
    }
}

fn run<R: Records>(
    top: Top<'_, '_>,
    table: &Table,
    records: &R,
    job: &mut Job<'_>,
    Scope { selection, keys }: Scope<'_>,
    utf8_signs: &Utf8Signs,
) -> Result<Option<Verdict>, Failure> {
    let writing = job.output.as_ref().map(|output| Writing::new(table, output.format, records.delimiter()));
    let mut plan = Plan::new(table, job.today, writing, job.rejected.is_some(), selection);
    plan.utf8_signs = table.mends_utf8().then_some(utf8_signs);
    // A selection goes by line numbers, which a chunk knows only once all before it are merged.
    let threads = if selection.is_some() { Some(1) } else { job.threads };
    let (mut merger, source) = Merger::new(top, &plan, records, job, keys)?;
    let (reader, mut is_in_footer) = (TableReader { plan: &plan, records: FooterReader { table, records } }, false);
    let merge = |chunk: &Chunk, batch: &mut Batch| {
        // No thread could know that the footer began in an earlier chunk.
        if is_in_footer {
            let mut checker = Checker::new(&plan, batch);
            let result = reader.records.read_within_footer(chunk, &mut checker);
            checker.finish(result);
        }
        is_in_footer = batch.is_in_footer;
        merger.merge(chunk, batch)
    };
    match parallel::run(source, &reader, threads, merge) {
        Ok(()) => Ok(merger.finish()),
        Err(Halt::Failed(failure)) => Err(failure),
        Err(Halt::Unframed) => Ok(None),
    }
}

struct TableReader<'a, R> {
    plan: &'a Plan<'a>,
    records: FooterReader<'a, R>,
}

impl<R: Records> Reader for TableReader<'_, R> {
    type Batch = Batch;

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.records.cut(bytes)
    }

    fn check(&self, chunk: &Chunk, batch: &mut Batch) {
        let mut checker = Checker::new(self.plan, batch);
        let result = self.records.read(chunk, &mut checker);
        checker.finish(result);
    }
}
