//! The pass over a CSV or fixed-width file: what stands above the records, then the records.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::checker::{CheckedBatch, Checker};
use super::fixed::{self, FixedReader};
use super::footer::FooterReader;
use super::header;
use super::job::{Job, Verdict};
use super::merge::Merger;
use super::part::{Cuts, Part};
use super::preamble::Preamble;
use super::reader::{Decoded, RecordReader};
use super::rejected::{RejectedWriter, Selection};
use super::setup::Setup;
use super::sink::{self, Encoder, OutputFile, Rows, Sink};
use crate::format::container::Member;
use crate::format::csv::terminator::TerminatedRecords;
use crate::format::encoding::Encoding;
use crate::format::mislabel::Utf8Evidence;
use crate::format::parallel::{self, ChunkWork, Halt, Stage, Turn};
use crate::format::source::Chunk;
use crate::format::text::{ReadAs, TextFile};
use crate::profile::table::{CsvOptions, MaxInvalid, Table, TableFormat};
use crate::report::{Failure, Report};
use crate::rules::reference::TargetKeys;
use crate::rules::unique::SeenKeys;

/// Which rows a pass checks, and the keys that are taken already.
pub struct Scope<'a> {
    pub selection: Option<Selection<'a>>,
    pub keys: &'a mut SeenKeys,
    pub target_keys: &'a [TargetKeys],
    pub part: Part<'a>,
}

impl<'a> Scope<'a> {
    pub fn whole(keys: &'a mut SeenKeys) -> Self {
        Self { selection: None, keys, target_keys: &[], part: Part::Whole }
    }
}

/// Returns no verdict if a finding kept the records from being read.
pub fn check(
    table: &Table,
    file: &mut TextFile<'_, '_>,
    job: &mut Job<'_>,
    mut scope: Scope<'_>,
    report: &mut Report,
) -> Result<Option<Verdict>, Failure> {
    let read_as = match &table.format {
        TableFormat::Fixed(options) if options.has_binary_fields => ReadAs::Binary,
        TableFormat::Fixed(options) if options.cuts_bytes => ReadAs::Bytes,
        _ => ReadAs::Text,
    };
    let evidence = Arc::clone(&file.utf8_evidence);
    let mut can_cut = matches!(file.member, Member::Whole) && !table.has_ordered_rules();
    let (mut source, encoding) = file.open(read_as)?;
    if let TableFormat::Csv(CsvOptions { dialect, terminator: Some(terminator), .. }) = &table.format {
        source = source.convert(|input| TerminatedRecords::new(input, dialect, terminator));
        can_cut = false;
    }
    // The encoding that the source converts from, and the one that it gives.
    let (converted, encoding) =
        if read_as == ReadAs::Text { (encoding, Encoding::UTF8) } else { (Encoding::UTF8, encoding) };
    if let (Part::Planned(cuts), Some(width), true) = (&mut scope.part, converted.width(), can_cut) {
        (source.width, cuts.is_possible) = (width, true);
    }
    let mut preamble = Preamble::new(source, report);
    preamble.skip_lines(table.skip_lines, encoding, fixed::line_ends(encoding))?;
    match &table.format {
        TableFormat::Fixed(options) => {
            let reader = FixedReader::new(table, *options, encoding, &mut preamble.source);
            if let Some(finding) = reader.wrong_framing(&mut preamble.source) {
                preamble.report.add(finding);
                return Ok(None);
            }
            scope.part = scope.part.enter(&mut preamble, converted);
            check_records(preamble, table, &reader, job, scope, &evidence)
        }
        TableFormat::Csv(options) => match header::read(&mut preamble, table, options)? {
            Some(reader) => {
                scope.part = scope.part.enter(&mut preamble, converted);
                check_records(preamble, &reader.table, &reader, job, scope, &evidence)
            }
            None => Ok(None),
        },
    }
}

pub fn check_records(
    preamble: Preamble<'_, '_>,
    table: &Table,
    reader: &dyn RecordReader,
    job: &mut Job<'_>,
    Scope { selection, keys, target_keys, part }: Scope<'_>,
    utf8_evidence: &Utf8Evidence,
) -> Result<Option<Verdict>, Failure> {
    let first_value_column = job.first_value.as_ref().and_then(|wanted| table.find_column(wanted.column));
    let setup = Setup {
        selection,
        target_keys,
        utf8_evidence: table.mends_utf8().then_some(utf8_evidence),
        writes_rejected: job.rejected.is_some().into(),
        batch_scale: job.batch_scale(table),
        ..Setup::new(
            table,
            job.today,
            job.output.is_some() || job.batches.is_some() || table.output.is_typed(),
            first_value_column,
        )
    };
    // One row beyond `maxInvalid` quarantines the whole file, so later rejected rows are not needed.
    let max_rejected = match table.max_invalid {
        Some(MaxInvalid::Count(most)) if selection.is_none() => most.saturating_add(1),
        _ => u64::MAX,
    };
    let rejected = job
        .rejected
        .as_mut()
        .map(|file| RejectedWriter::new(&mut **file, max_rejected, job.max_rejected_bytes, job.hides_values));
    // A typed output can give findings of its own, so it is made even if nobody wants it.
    let (wants_output, mut nowhere) = (job.output.is_some(), io::sink());
    let output = match &mut job.output {
        _ if job.batches.is_some() => None,
        Some(output) => Some((output.format, OutputFile::new(output.name.clone(), output.sink))),
        None => table.output.is_typed().then(|| (table.output.format, OutputFile::new(String::new(), &mut nowhere))),
    };
    let cuts = if let Part::Planned(cuts) = part { Some(cuts) } else { None };
    let sink = match (&mut job.batches, &output) {
        (Some(batches), _) => Some(sink::open_batches(table, setup.today, *batches, job.string_views, cuts.is_none())?),
        (None, Some((format, file))) => Some(sink::open(*format, table, setup.today, reader.delimiter(), file)?),
        (None, None) => None,
    };

    let (merger, source) = Merger::new(preamble, &setup, reader, keys, rejected);
    let pass = TablePass {
        setup: &setup,
        reader: FooterReader { table, reader },
        merger: Mutex::new(merger),
        sink: sink.as_deref(),
        cuts: cuts.map(Mutex::new),
        progress: job.progress,
    };
    // A selection goes by line numbers, which a chunk knows only once all before it are merged.
    match parallel::run(source, &pass, if selection.is_some() { Some(1) } else { job.threads }) {
        Err(Halt::Failed(failure)) => Err(failure),
        Err(Halt::Settled) => Ok(None),
        Ok(()) => {
            let mut merger = pass.merger.into_inner();
            if let Some(wanted) = &mut job.first_value {
                *wanted.text = merger.first_value.take();
            }
            let (report, verdict) = merger.finish();
            sink.map_or(Ok(()), Sink::finish)?;
            report.output = output
                .filter(|_| wants_output)
                .map(|(_, file)| file.finish(report.records.total - report.records.invalid));
            Ok(verdict)
        }
    }
}

struct TablePass<'a, 'm> {
    setup: &'a Setup<'a>,
    reader: FooterReader<'a>,
    merger: Mutex<Merger<'m>>,
    sink: Option<&'a (dyn Sink + 'a)>,
    cuts: Option<Mutex<&'a mut Cuts>>,
    progress: Option<&'a AtomicU64>,
}

impl ChunkWork for TablePass<'_, '_> {
    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.reader.cut(bytes)
    }

    fn worker(&self) -> impl FnMut(&Chunk, &Turn<'_>) -> Result<(), Halt> {
        let mut checked = CheckedBatch::default();
        let mut buffer = Vec::new();
        let mut encoder = self.sink.map(Sink::encoder);
        move |chunk, turn| {
            let (text, ending) = self.reader.reader.decode(chunk.bytes(), &chunk.ending, &mut buffer);
            let decoded = Decoded { bytes: chunk.bytes(), text, ending, offset: chunk.offset };
            let first_line = self.setup.selection.map_or(0, |_| self.merger.lock().next_line());
            // No thread can know that a footer began in an earlier chunk until its turn has come.
            let mut is_in_footer = false;
            let mut deliver = |checked: &mut CheckedBatch| {
                self.prepare(&decoded, checked, encoder.as_deref_mut());
                turn.wait(Stage::Merge)?;
                is_in_footer = self.merger.lock().is_in_footer;
                if is_in_footer {
                    return Err(Halt::Settled);
                } else if let Some(cuts) = &self.cuts {
                    cuts.lock().offer(self.merger.lock().cut_at(chunk.offset), self.progress);
                }
                self.deliver(&decoded, checked, encoder.as_deref_mut(), turn)
            };
            let mut checker = Checker::new(self.setup, text, first_line, &mut checked, &mut deliver);
            let lines = self.reader.read(chunk, &decoded, &mut checker);
            let result = checker.finish(lines);
            if !is_in_footer {
                return result;
            }
            let mut deliver = |checked: &mut CheckedBatch| self.deliver(&decoded, checked, None, turn);
            let mut checker = Checker::new(self.setup, text, first_line, &mut checked, &mut deliver);
            let lines = self.reader.read_within_footer(chunk, &mut checker);
            checker.finish(lines)
        }
    }
}

impl TablePass<'_, '_> {
    fn prepare(&self, chunk: &Decoded<'_>, checked: &mut CheckedBatch, encoder: Option<&mut (dyn Encoder + '_)>) {
        if let Some(encoder) = encoder {
            encoder.prepare(Rows { input: chunk.text, batch: &checked.batch }, &mut checked.faults);
        }
    }

    /// Merges a batch whose turn has come, and writes its good rows.
    fn deliver(
        &self,
        chunk: &Decoded<'_>,
        checked: &mut CheckedBatch,
        encoder: Option<&mut (dyn Encoder + '_)>,
        turn: &Turn<'_>,
    ) -> Result<(), Halt> {
        let is_last_batch = checked.chunk.end.is_some();
        self.merger.lock().merge(chunk, checked)?;
        let Some(encoder) = encoder else { return Ok(()) };
        if is_last_batch {
            turn.pass(Stage::Merge);
        }
        encoder.encode(Rows { input: chunk.text, batch: &checked.batch }, &checked.faults);
        turn.wait(Stage::Write)?;
        encoder.write()?;
        if is_last_batch {
            turn.pass(Stage::Write);
        }
        Ok(encoder.flush()?)
    }
}
