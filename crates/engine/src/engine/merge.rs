//! Takes the batches of a table in file order: runs the rules that span records, collects the
//! findings, and writes the rejected rows.

use std::io;
use std::sync::atomic::Ordering;

use super::checker::CheckedBatch;
use super::collector::{Collector, RecordPath};
use super::job::Verdict;
use super::plan::Plan;
use super::preamble::Preamble;
use super::reader::{Decoded, RecordReader};
use super::rejected::{RejectedRow, RejectedWriter, Selection};
use crate::format::parallel::Halt;
use crate::format::source::{ReadError, Source};
use crate::profile::table::{Header, Reading, Table};
use crate::report::escape::quoted;
use crate::report::{self, Finding, Report};
use crate::rules::accounts::{Accounts, Entry, HeaderFault};
use crate::rules::batch::Record;
use crate::rules::fault::Fault;
use crate::rules::unique::SeenKeys;

pub struct Merger<'a> {
    plan: &'a Plan<'a>,
    reader: &'a dyn RecordReader,
    collector: Collector<'a>,
    has_header: bool,
    is_ended: bool,
    /// A footer that runs to the end of the file has begun.
    pub is_in_footer: bool,
    keys: &'a mut SeenKeys,
    /// The current batch's records whose key came before, each with the line on which it did.
    repeats: Vec<(usize, u64)>,
    accounts: Accounts<'a>,
    sequence_state: usize,
    rejected: Option<RejectedWriter<'a>>,
}

impl<'a> Merger<'a> {
    /// Returns the rest of the file too.
    pub fn new<'s>(
        Preamble { source, report, line, has_header, is_ended }: Preamble<'a, 's>,
        plan: &'a Plan<'a>,
        reader: &'a dyn RecordReader,
        keys: &'a mut SeenKeys,
        rejected: Option<RejectedWriter<'a>>,
    ) -> (Self, Source<'s>) {
        let merger = Self {
            plan,
            reader,
            collector: Collector::new(report, &plan.budget, RecordPath::Under(reader.noun()), line),
            has_header,
            is_ended,
            is_in_footer: false,
            keys,
            repeats: Vec::new(),
            accounts: Accounts::new(&plan.table.totals),
            sequence_state: 0,
            rejected,
        };
        (merger, source)
    }

    /// The number of the next chunk's first line.
    pub fn next_line(&self) -> u64 {
        self.collector.line
    }

    pub fn merge(&mut self, chunk: &Decoded<'_>, checked: &mut CheckedBatch) -> Result<(), Halt> {
        // Rules run a column at a time, so the findings around such a value would depend on where chunks end.
        if let Some((place, failure)) = checked.faults.past_limit.take() {
            self.collector.discard();
            return Err(ReadError::new(failure, place.line).in_chunk_at(self.next_line()).into());
        } else if let Some(finding) = checked.chunk.unframed.take() {
            self.collector.discard();
            self.collector.report.add(finding);
            return Err(Halt::Settled);
        }
        if let Some(selection) = self.plan.selection {
            for record in &checked.batch.records {
                selection.verify(self.collector.locate(record.place).line, || self.raw(chunk, record))?;
            }
        }
        if self.plan.table.has_ordered_rules() {
            self.find_repeated_keys(checked);
            self.run_ordered_rules(chunk.text, checked);
        }
        self.write_rejected(chunk, checked)?;
        self.collector.add(&self.plan.table.book, &mut checked.faults, checked.total.into(), checked.skipped);
        self.collect_header_faults();

        let Some(lines) = checked.chunk.end.take() else { return Ok(()) };
        self.has_header |= checked.chunk.has_header;
        self.is_ended = checked.chunk.is_ended.unwrap_or(self.is_ended);
        self.is_in_footer = checked.chunk.is_in_footer;
        Ok(self.collector.end_chunk(lines)?)
    }

    fn find_repeated_keys(&mut self, CheckedBatch { batch, faults, keys, .. }: &CheckedBatch) {
        // A row that is set aside holds no key, so that a corrected one further down can take it.
        let sets_aside =
            self.plan.table.max_invalid.is_some() && !matches!(self.plan.selection, Some(Selection::AllBut(_)));
        let line = |index: usize| {
            let place = batch.records[index].place;
            (!(sets_aside && faults.is_invalid(place))).then(|| self.collector.locate(place).line)
        };
        self.keys.insert_all(keys, line, &mut self.repeats);
    }

    fn run_ordered_rules(&mut self, input: &str, CheckedBatch { batch, faults, .. }: &mut CheckedBatch) {
        let (table, mut repeats) = (self.plan.table, self.repeats.iter().peekable());
        if table.sequence.is_none() && table.totals.is_empty() && repeats.peek().is_none() {
            return;
        }
        for (index, record) in batch.records.iter().enumerate() {
            let (place, file_place) = (record.place, self.collector.locate(record.place));
            self.accounts.begin(record.record_type, file_place);
            let Some(record_type) = record.record_type.map(usize::from) else { continue };
            let layout = &table.types[record_type];
            let entry = Entry {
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
                if let Some((rule, message)) = self.accounts.enter(*total, role, &entry) {
                    faults.add(place, rule, || message);
                }
            }
            if let Some(&(_, first_line)) = repeats.next_if(|(repeat, _)| *repeat == index)
                && let (Some(key), Some(row)) = (&layout.record.key, entry.row)
            {
                faults.add(place, key.rule, || key.explain(entry.columns, row, first_line));
            }
            if faults.is_invalid(place) {
                self.accounts.mark_invalid(file_place.record);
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
                self.collector.finding(place, self.plan.table.book.get(fault.rule), &fault.detail, true)
            };
            let findings = faults.iter().map(finding).collect();
            writer.write(&RejectedRow { line: place.line, raw: self.raw(chunk, record), findings })?;
            if writer.is_full() {
                self.plan.writes_rejected.store(false, Ordering::Relaxed);
                return writer.flush();
            }
        }
        self.rejected.insert(writer).flush()
    }

    fn raw(&self, chunk: &Decoded<'_>, record: &Record) -> String {
        self.reader.raw(&chunk.bytes[record.raw.start as usize..record.raw.end as usize]).into_owned()
    }

    fn collect_header_faults(&mut self) {
        for HeaderFault { place, rule, message, invalidates } in self.accounts.header_faults.drain(..) {
            self.collector.report.records.invalid += u64::from(invalidates);
            self.collector.add_late(place, self.plan.table.book.get(rule), message);
        }
    }

    /// Adds what only the end of the file can show. An empty file has no verdict.
    pub fn finish(mut self) -> (&'a mut Report, Option<Verdict>) {
        self.accounts.end_file();
        self.collect_header_faults();
        let (line, opened_with_finding) = (self.collector.line, self.collector.opened_with_finding());
        let (table, report) = (self.plan.table, self.collector.finish());
        let report::Records { total, invalid, .. } = report.records;
        if total == 0 && !self.has_header {
            report.add(Finding::empty_file("empty"));
            return (report, None);
        }
        let (on_records, is_whole_file) = (report.finding_count, self.plan.selection.is_none());
        if table.final_newline && !self.is_ended {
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
        if let Reading::Csv(options) = &table.reading
            && let Header::Start { names, .. } = &options.header
            && !names.is_empty()
            && !self.has_header
            && is_whole_file
        {
            let start = quoted(&names.join(&options.dialect.delimiter));
            report.add_warning(Finding::on_file("header", format!("no line starts with the header {start}")));
        }
        let on_file = report.finding_count > on_records || opened_with_finding;
        let verdict = match invalid {
            _ if on_file => Verdict::Refuse,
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
    let kinds = table.sequence.iter().flat_map(|(_, sequence)| sequence.expected(state));
    let names: Vec<_> = kinds.map(|kind| table.types[kind].record.name.as_str()).collect();
    if names.is_empty() { "the end of the file".into() } else { names.join(" or ") }
}
