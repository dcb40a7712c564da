//! Takes the batches of a CSV or fixed-width file in order: gives findings their places, runs
//! the rules that span records, and writes the output and the rejected rows.

use std::collections::HashSet;
use std::io;
use std::sync::atomic::Ordering;

use super::batch::{Batch, Plan, Trace};
use super::output::Sink;
use super::rejected::{RejectedRow, RejectedWriter, Selection};
use super::table::{Records, Top};
use super::{Job, Verdict, empty_file};
use crate::format::source::{Chunk, Source};
use crate::profile::table::{Header, MaxInvalid, Reading, Table};
use crate::report::escape::{quoted, segment};
use crate::report::{self, Failure, Finding, MAX_LISTED, Report};
use crate::rules::accounts::{Accounts, FilePlace, HeaderFault};
use crate::rules::fault::{Detail, Fault, Faults, Place, RuleId};
use crate::rules::unique::Seen;

/// Why a pass ends early.
pub enum Halt {
    Failed(Failure),
    Unframed,
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Merger<'a, R> {
    plan: &'a Plan<'a>,
    records: &'a R,
    report: &'a mut Report,
    /// The report as it was before the first record.
    opening: Report,
    /// The number of the next chunk's first line.
    line: u64,
    has_header: bool,
    is_ended: bool,
    hinted: HashSet<(RuleId, String)>,
    /// The faults that only file order reveals.
    late: Faults,
    seen: &'a mut Seen,
    /// For each record of the batch, the line on which its key stood before.
    firsts: Vec<Option<u64>>,
    accounts: Accounts<'a>,
    /// The first of those totals in headers that were wrong. They join the report at the end.
    header_findings: [Vec<Finding>; 2],
    sequence_state: usize,
    output: Option<Sink<'a>>,
    rejected: Option<RejectedWriter<'a>>,
}

impl<'a, R: Records> Merger<'a, R> {
    pub fn new<'s>(
        top: Top<'a, 's>,
        plan: &'a Plan<'a>,
        records: &'a R,
        job: &'a mut Job<'_>,
        seen: &'a mut Seen,
    ) -> io::Result<(Self, Source<'s>)> {
        let Top { source, report, line, has_header, is_ended } = top;
        let output = job.output.as_mut().zip(plan.writing.as_ref());
        // One more than is allowed makes quarantine certain, and then nobody needs the rest.
        let max_rejected = match plan.table.max_invalid {
            Some(MaxInvalid::Count(most)) if plan.selection.is_none() => most.saturating_add(1),
            _ => u64::MAX,
        };
        plan.next_line.store(line, Ordering::Relaxed);
        let merger = Self {
            plan,
            records,
            opening: report.clone(),
            report,
            line,
            has_header,
            is_ended,
            hinted: HashSet::new(),
            late: Faults::default(),
            seen,
            firsts: Vec::new(),
            accounts: Accounts::new(&plan.table.totals),
            header_findings: Default::default(),
            sequence_state: 0,
            output: output.map(|(output, writing)| Sink::new(output.name.clone(), output.sink, writing)).transpose()?,
            rejected: job
                .rejected
                .as_mut()
                .map(|sink| RejectedWriter::new(&mut **sink, max_rejected, job.max_rejected_bytes)),
        };
        Ok((merger, source))
    }

    pub fn merge(&mut self, chunk: &Chunk, batch: &mut Batch) -> Result<(), Halt> {
        if let Some(finding) = batch.unframed.take() {
            *self.report = self.opening.clone();
            self.report.add(finding);
            return Err(Halt::Unframed);
        }
        if let Some(selection) = self.plan.selection {
            for trace in &batch.traces {
                selection.verify(self.line + u64::from(trace.line), || self.raw(chunk, trace)).map_err(Halt::Failed)?;
            }
        }
        let book = &self.plan.table.book;
        self.late.reset(book, self.plan.room());
        self.run_ordered_rules(batch)?;

        for (rule, (early, late)) in book.rules.iter().zip(batch.faults.counts.iter().zip(&self.late.counts)) {
            match early + late {
                0 => {}
                count if rule.id.warning => self.report.warning_count += count,
                count => self.report.count(&rule.schema_path, count),
            }
        }
        let mut faults = std::mem::take(&mut batch.faults.kept);
        faults.append(&mut self.late.kept);
        faults.sort_by_key(|fault| fault.place.record);
        self.write_rejected(chunk, batch, &faults)?;
        self.list(&faults);
        self.count_header_faults();

        let report::Records { total, invalid, skipped } = &mut self.report.records;
        *total += batch.records.total;
        *invalid += batch.records.invalid;
        *skipped += batch.records.skipped;
        self.has_header |= batch.has_header;
        self.is_ended = batch.is_ended.unwrap_or(self.is_ended);
        if let Some((failure, line)) = batch.stop.take() {
            return Err(Halt::Failed(failure.at_line(self.line + u64::from(line))));
        }
        self.line += u64::from(batch.lines);
        self.plan.next_line.store(self.line, Ordering::Relaxed);
        Ok(())
    }

    /// Also writes the output, without the rows that fail here.
    fn run_ordered_rules(&mut self, batch: &mut Batch) -> io::Result<()> {
        let table = self.plan.table;
        let mut write = |bytes: &[u8]| self.output.as_mut().map_or(Ok(()), |output| output.write(bytes));
        // A row that is set aside holds no key, so that a corrected one further down can take it.
        let sets_aside = table.max_invalid.is_some() && !matches!(self.plan.selection, Some(Selection::AllBut(_)));
        let held_at = |trace: &Trace| (!(sets_aside && trace.invalid)).then_some(self.line + u64::from(trace.line));
        self.seen.insert_all(batch.traces.iter().map(|trace| (trace.key, held_at(trace))), &mut self.firsts);
        let mut entries = batch.entries.drain(..);
        let (mut entries_start, mut key_start, mut output_start, mut written) = (0, 0, 0, 0);
        for (record, trace) in (0..).zip(&mut batch.traces) {
            self.late.begin(Place { record, line: trace.line });
            let place = FilePlace {
                record: self.report.records.total + u64::from(record),
                line: self.line + u64::from(trace.line),
            };
            self.accounts.begin(trace.kind, place);
            if let (Some(kind), Some((rule, sequence))) = (trace.kind.map(usize::from), &table.sequence) {
                let state = self.sequence_state;
                if !sequence.step(&mut self.sequence_state, kind) {
                    let name = &table.types[kind].record.name;
                    self.late.add(*rule, || {
                        format!("a {name} record cannot stand here; expected {}", expected(table, state))
                    });
                }
            }
            for (total, entry) in entries.by_ref().take((trace.entries_end - entries_start) as usize) {
                self.accounts.enter(total, entry, &mut self.late);
            }
            if let (Some(first), Some(kind)) = (self.firsts[record as usize], trace.kind)
                && let record = &table.types[usize::from(kind)].record
                && let Some(key) = &record.key
            {
                self.late.add(key.rule, || {
                    let names: Vec<_> =
                        key.columns.iter().map(|&column| record.columns[column].name.as_str()).collect();
                    let values = &batch.key_texts[key_start as usize..trace.key_text_end as usize];
                    format!("{} '{values}' is repeated from line {first}", names.join(", "))
                });
            }
            if self.late.failed() && !trace.invalid {
                trace.invalid = true;
                batch.records.invalid += 1;
                write(&batch.output[written..output_start])?;
                written = trace.output_end;
            }
            if trace.invalid {
                self.accounts.mark_invalid(place.record);
            }
            (entries_start, key_start, output_start) = (trace.entries_end, trace.key_text_end, trace.output_end);
        }
        write(&batch.output[written..])
    }

    fn write_rejected(&mut self, chunk: &Chunk, batch: &Batch, faults: &[Fault]) -> io::Result<()> {
        let Some(mut writer) = self.rejected.take() else { return Ok(()) };
        for faults in faults.chunk_by(|a, b| a.place.record == b.place.record) {
            // A chunk that stops in the middle of a record has no trace of it.
            let Some(trace) = batch.traces.get(faults[0].place.record as usize).filter(|trace| trace.invalid) else {
                continue;
            };
            let row = RejectedRow {
                line: self.line + u64::from(trace.line),
                raw: self.raw(chunk, trace),
                findings: faults
                    .iter()
                    .filter(|fault| !fault.rule.warning)
                    .map(|fault| self.finding(fault, true))
                    .collect(),
            };
            writer.write(&row)?;
            if writer.is_full() {
                self.plan.keeps_all.store(false, Ordering::Relaxed);
                return writer.flush();
            }
        }
        self.rejected.insert(writer).flush()
    }

    fn raw(&self, chunk: &Chunk, trace: &Trace) -> String {
        self.records.raw(&chunk.bytes()[trace.raw.start as usize..trace.raw.end as usize]).into_owned()
    }

    fn list(&mut self, faults: &[Fault]) {
        for fault in faults {
            let listed = if fault.rule.warning { &self.report.warnings } else { &self.report.findings };
            if listed.len() < MAX_LISTED {
                let is_new = fault.detail.hint.clone().is_some_and(|hint| self.hinted.insert((fault.rule, hint)));
                let finding = self.finding(fault, is_new);
                if fault.rule.warning { self.report.list_warning(finding) } else { self.report.list(finding) }
            }
        }
        for (room, listed) in self.plan.room.iter().zip([&self.report.findings, &self.report.warnings]) {
            room.store(MAX_LISTED - listed.len(), Ordering::Relaxed);
        }
    }

    fn count_header_faults(&mut self) {
        for HeaderFault { place, rule, message, invalidates } in std::mem::take(&mut self.accounts.header_faults) {
            self.report.records.invalid += u64::from(invalidates);
            if rule.warning {
                self.report.warning_count += 1;
            } else {
                self.report.count(&self.plan.table.book.get(rule).schema_path, 1);
            }
            let finding = self.finding_at(place, rule, &message.into(), false);
            let listed = &mut self.header_findings[usize::from(rule.warning)];
            listed.extend((listed.len() < MAX_LISTED).then_some(finding));
        }
    }

    fn list_header_findings(&mut self) {
        self.accounts.end_file();
        self.count_header_faults();
        for (listed, more) in
            [&mut self.report.findings, &mut self.report.warnings].into_iter().zip(&mut self.header_findings)
        {
            listed.append(more);
            listed.sort_by_key(|finding| finding.line);
            listed.truncate(MAX_LISTED);
        }
    }

    fn finding(&self, Fault { place, rule, detail }: &Fault, with_hint: bool) -> Finding {
        let (record, line) = (self.report.records.total + u64::from(place.record), self.line + u64::from(place.line));
        self.finding_at(FilePlace { record, line }, *rule, detail, with_hint)
    }

    fn finding_at(
        &self,
        FilePlace { record, line }: FilePlace,
        rule: RuleId,
        detail: &Detail,
        with_hint: bool,
    ) -> Finding {
        let rule = self.plan.table.book.get(rule);
        let mut instance_path = format!("/{}/{record}", R::NOUN);
        let mut message = format!("line {line}");
        if let Some(column) = &rule.column {
            instance_path.extend(["/", &segment(column)]);
            message.extend([", column ", column]);
        }
        message.extend([": ", &detail.message]);
        if let Some(hint) = detail.hint.as_deref().filter(|_| with_hint) {
            message.extend(["; ", hint]);
        }
        Finding {
            instance_path,
            schema_path: rule.schema_path.clone(),
            keyword: rule.keyword.to_owned(),
            message,
            line: Some(line),
        }
    }

    /// Adds what only the end of the file can show.
    pub fn finish(mut self) -> Option<Verdict> {
        self.list_header_findings();
        let (table, report) = (self.plan.table, self.report);
        let report::Records { total, invalid, .. } = report.records;
        if total == 0 && !self.has_header {
            report.add(empty_file("empty"));
            return None;
        }
        let (on_records, is_whole_file) = (report.finding_count, self.plan.selection.is_none());
        if table.final_newline && !self.is_ended {
            report.add(
                Finding::on_file("finalNewline", "the last line has no line end; the file may be cut off")
                    .at_line(self.line),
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
        report.output = self.output.map(|output| output.finish(total - invalid));
        let on_file = report.finding_count > on_records || self.opening.finding_count > 0;
        Some(match invalid {
            _ if on_file => Verdict::Refuse,
            0 => Verdict::Accept,
            _ if table.typed => Verdict::Refuse,
            _ if (table.max_invalid.is_some() || !is_whole_file) && invalid < total => Verdict::Partial,
            _ => Verdict::BadRows,
        })
    }
}

/// The record types that may come next.
fn expected(table: &Table, state: usize) -> String {
    let kinds = table.sequence.iter().flat_map(|(_, sequence)| sequence.expected(state));
    let names: Vec<_> = kinds.map(|kind| table.types[kind].record.name.as_str()).collect();
    if names.is_empty() { "the end of the file".into() } else { names.join(" or ") }
}
