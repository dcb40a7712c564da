//! Takes the batches of a table in file order: runs the rules that span records, collects the
//! findings, and writes the rejected rows.

use std::io;
use std::sync::atomic::Ordering;

use super::checker::CheckedBatch;
use super::collector::{Collector, RecordPath};
use super::excerpt::ExcerptWriter;
use super::job::Verdict;
use super::part::Cut;
use super::preamble::Preamble;
use super::reader::{Decoded, RecordReader};
use super::rejected::{RejectedRow, RejectedWriter, Selection};
use super::setup::Setup;
use super::sink;
use crate::format::parallel::Halt;
use crate::format::source::{ReadError, Source};
use crate::profile::table::{Header, Table, TableFormat};
use crate::report::escape::quoted;
use crate::report::{self, Finding, Report};
use crate::rules::batch::{Record, Texts};
use crate::rules::fault::Fault;
use crate::rules::running_totals::{HeaderFault, RecordView, RunningTotals};
use crate::rules::unique::SeenKeys;

pub struct Merger<'a> {
    setup: &'a Setup<'a>,
    reader: &'a dyn RecordReader,
    collector: Collector<'a>,
    excerpt: ExcerptWriter<'a>,
    has_header: bool,
    ends_with_line_end: bool,
    /// A footer that runs to the end of the file has begun.
    pub is_in_footer: bool,
    /// See [`Job::first_value`](super::Job::first_value).
    pub first_value: Option<String>,
    keys: &'a mut SeenKeys,
    /// The index of each record in the current batch that repeats a key, with the line of the key's first use.
    repeats: Vec<(usize, u64)>,
    running_totals: RunningTotals<'a>,
    sequence_state: usize,
    rejected: Option<RejectedWriter<'a>>,
}

impl<'a> Merger<'a> {
    /// Also returns the preamble's source, which now stands at the first record.
    pub fn new<'s>(
        Preamble { source, report, line, has_header, ends_with_line_end }: Preamble<'a, 's>,
        setup: &'a Setup<'a>,
        reader: &'a dyn RecordReader,
        keys: &'a mut SeenKeys,
        rejected: Option<RejectedWriter<'a>>,
    ) -> (Self, Source<'s>) {
        let numbers_rows = reader.has_multi_line_rows() && setup.selection.is_none();
        let excerpt =
            ExcerptWriter::new(setup.table, reader, numbers_rows.then_some(has_header.into()), report.records);
        let mut collector = Collector::new(report, &setup.budget, RecordPath::Under(reader.path_segment()), line);
        collector.cells = reader.cell_names();
        let merger = Self {
            setup,
            reader,
            collector,
            excerpt,
            has_header,
            ends_with_line_end,
            is_in_footer: false,
            first_value: None,
            keys,
            repeats: Vec::new(),
            running_totals: RunningTotals::new(&setup.table.totals),
            sequence_state: 0,
            rejected,
        };
        (merger, source)
    }

    /// The number of the next chunk's first line.
    pub fn next_line(&self) -> u64 {
        self.collector.line
    }

    /// Where the next chunk starts, if that is at `offset`.
    pub fn cut_at(&self, offset: u64) -> Cut {
        Cut { offset, line: self.collector.line, above: self.collector.report.records }
    }

    pub fn merge(&mut self, chunk: &Decoded<'_>, checked: &mut CheckedBatch) -> Result<(), Halt> {
        // A value was past a limit. Rules run a column at a time, so which findings exist by now depends on
        // where chunks end. They are dropped to keep the report the same for any chunk size.
        if let Some((place, failure)) = checked.faults.past_limit.take() {
            self.collector.discard();
            return Err(ReadError::new(failure, place.line).in_chunk_at(self.next_line()).into());
        } else if let Some(finding) = checked.chunk.framing_finding.take() {
            self.collector.discard();
            self.collector.report.add(finding);
            return Err(Halt::Settled);
        }
        if let Some(selection) = self.setup.selection {
            for record in &checked.batch.records {
                selection.verify(self.collector.locate(record.place).line, || self.raw_text(chunk, record))?;
            }
        }
        if self.setup.table.has_ordered_rules() {
            self.find_repeated_keys(checked);
            self.run_ordered_rules(chunk.text, checked);
        }
        if self.first_value.is_none() {
            self.first_value = self.find_first_value(chunk.text, checked);
        }
        self.write_rejected(chunk, checked)?;
        self.excerpt.add(chunk, checked, &mut self.collector);
        self.collector.add(&self.setup.table.book, &mut checked.faults, checked.total.into(), checked.skipped);
        self.collect_header_faults();

        let Some(lines) = checked.chunk.end.take() else { return Ok(()) };
        self.has_header |= checked.chunk.has_header;
        self.ends_with_line_end = checked.chunk.ends_with_line_end.unwrap_or(self.ends_with_line_end);
        self.excerpt.end_chunk(self.collector.report.records);
        self.is_in_footer = checked.chunk.is_in_footer;
        Ok(self.collector.end_chunk(lines)?)
    }

    fn find_first_value(&self, input: &str, CheckedBatch { batch, faults, .. }: &CheckedBatch) -> Option<String> {
        let (record_type, index) = self.setup.first_value_column?;
        let mut rows = batch.grids[record_type].rows(Texts { input, written: &batch.written });
        let row = rows.find(|row| !faults.is_invalid(row.place()))?;
        let column = &self.setup.table.types[record_type].record.columns[index];
        sink::spell(column, row, index, self.setup.today, &mut String::new()).map(String::from)
    }

    fn find_repeated_keys(&mut self, CheckedBatch { batch, faults, keys, .. }: &CheckedBatch) {
        // A rejected row does not claim its key, so that a corrected row further down can use it.
        let rejects_rows =
            self.setup.table.max_invalid.is_some() && !matches!(self.setup.selection, Some(Selection::AllBut(_)));
        let line = |index: usize| {
            let place = batch.records[index].place;
            (!(rejects_rows && faults.is_invalid(place))).then(|| self.collector.locate(place).line)
        };
        self.keys.insert_all(keys, line, &mut self.repeats);
    }

    fn run_ordered_rules(&mut self, input: &str, CheckedBatch { batch, faults, .. }: &mut CheckedBatch) {
        let table = self.setup.table;
        let mut repeats = self.repeats.iter().peekable();
        if table.sequence.is_none() && table.totals.is_empty() && repeats.peek().is_none() {
            return;
        }
        for (index, record) in batch.records.iter().enumerate() {
            let place = record.place;
            let file_place = self.collector.locate(record.place);
            self.running_totals.begin(record.record_type, file_place);
            let Some(record_type) = record.record_type.map(usize::from) else { continue };
            let layout = &table.types[record_type];
            let view = RecordView {
                columns: &layout.record.columns,
                row: batch.row(input, record),
                is_invalid: faults.is_invalid(place),
            };
            if let (Some((rule, sequence)), state) = (&table.sequence, self.sequence_state)
                && !sequence.step(&mut self.sequence_state, record_type)
            {
                let name = &layout.record.name;
                faults.add(place, *rule, || {
                    format!("a {name} record cannot stand here; expected {}", expected(table, state))
                });
            }
            for (total, role) in &layout.roles {
                if let Some((rule, message)) = self.running_totals.apply(*total, role, &view) {
                    faults.add(place, rule, || message);
                }
            }
            if let Some(&(_, first_line)) = repeats.next_if(|(repeat, _)| *repeat == index)
                && let (Some(key), Some(row)) = (&layout.record.key, view.row)
            {
                faults.add(place, key.rule, || key.explain(view.columns, row, first_line));
            }
            if faults.is_invalid(place) {
                self.running_totals.mark_invalid(file_place.record);
            }
        }
    }

    fn write_rejected(&mut self, chunk: &Decoded<'_>, checked: &mut CheckedBatch) -> io::Result<()> {
        let Some(mut writer) = self.rejected.take() else { return Ok(()) };
        let mut records = checked.batch.records.iter();
        for faults in checked.faults.findings.sorted().chunk_by(|a, b| a.place.record == b.place.record) {
            let Some(record) = records.find(|record| record.place.record == faults[0].place.record) else { break };
            let place = self.collector.locate(record.place);
            let finding = |fault: &Fault| {
                self.collector.finding(place, self.setup.table.book.get(fault.rule), &fault.detail, true)
            };
            let findings = faults.iter().map(finding).collect();
            let raw = (!writer.omits_text).then(|| self.raw_text(chunk, record));
            writer.write(&RejectedRow { line: place.line, raw, findings })?;
            if writer.is_full() {
                self.setup.writes_rejected.store(false, Ordering::Relaxed);
                return writer.flush();
            }
        }
        self.rejected.insert(writer).flush()
    }

    fn raw_text(&self, chunk: &Decoded<'_>, record: &Record) -> String {
        self.reader.raw_text(&chunk.bytes[record.raw.start as usize..record.raw.end as usize]).into_owned()
    }

    fn collect_header_faults(&mut self) {
        for HeaderFault { place, rule, message, invalidates } in self.running_totals.header_faults.drain(..) {
            self.collector.report.records.invalid += u64::from(invalidates);
            self.collector.add_late(place, self.setup.table.book.get(rule), message);
        }
    }

    /// Adds what only the end of the file can show. An empty file has no verdict.
    pub fn finish(mut self) -> (&'a mut Report, Option<Verdict>) {
        self.running_totals.end_file();
        self.collect_header_faults();
        let line = self.collector.line;
        let had_initial_finding = self.collector.had_initial_finding();
        let table = self.setup.table;
        let report = self.collector.finish();
        let report::Records { total, invalid, .. } = report.records;
        if total == 0 && !self.has_header {
            report.add(Finding::empty_file("empty"));
            return (report, None);
        }
        let findings_on_records = report.finding_count;
        let is_whole_file = self.setup.selection.is_none();
        if table.final_newline && !self.ends_with_line_end {
            report.add(
                Finding::on_file("finalNewline", "the last line has no line end; the file may be cut off")
                    .at_line(line),
            );
        }
        if table.sequence.as_ref().is_some_and(|(_, sequence)| !sequence.may_end(self.sequence_state)) {
            let expected = expected(table, self.sequence_state);
            report.add(Finding::on_file(
                "sequence",
                format!("the file ends where {expected} must follow; it may be cut off"),
            ));
        }
        if is_whole_file && table.max_invalid.is_some_and(|most| !most.allows(invalid, total)) {
            report.add_first(Finding::on_file(
                "maxInvalid",
                format!("{invalid} of {total} rows are invalid, more than maxInvalid allows"),
            ));
        }
        if let TableFormat::Csv(options) = &table.format
            && let Header::Start { names, .. } = &options.header
            && !names.is_empty()
            && !self.has_header
            && is_whole_file
        {
            let start = quoted(&names.join(&options.dialect.delimiter));
            report.add_warning(Finding::on_file("header", format!("no line starts with the header {start}")));
        }
        let has_file_finding = report.finding_count > findings_on_records || had_initial_finding;
        let verdict = match invalid {
            _ if has_file_finding => Verdict::Refuse,
            0 => Verdict::Accept,
            _ if table.has_record_types => Verdict::Refuse,
            _ if (table.max_invalid.is_some() || !is_whole_file) && invalid < total => Verdict::Partial,
            _ => Verdict::BadRows,
        };
        (report, Some(verdict))
    }
}

/// The record types that may come next.
fn expected(table: &Table, state: usize) -> String {
    let record_types = table.sequence.iter().flat_map(|(_, sequence)| sequence.expected(state));
    let names: Vec<_> = record_types.map(|record_type| table.types[record_type].record.name.as_str()).collect();
    if names.is_empty() { "the end of the file".into() } else { names.join(" or ") }
}
