//! Turns the faults of each batch into a report's findings, for every format.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::format::source::ReadError;
use crate::report::escape::{MAX_PATH_BYTES, cut, segment, shortened};
use crate::report::{Failure, Finding, MAX_LISTED, Report};
use crate::rules::fault::{Budget, Detail, Faults, FilePlace, Place, Rule, RuleBook};

/// How many more findings and warnings the report can list. Checking threads read it to avoid writing messages
/// that would be dropped.
pub struct SharedBudget {
    findings: AtomicUsize,
    warnings: AtomicUsize,
}

impl SharedBudget {
    pub fn new() -> Self {
        Self { findings: MAX_LISTED.into(), warnings: MAX_LISTED.into() }
    }

    pub fn get(&self) -> Budget {
        Budget { findings: self.findings.load(Ordering::Relaxed), warnings: self.warnings.load(Ordering::Relaxed) }
    }
}

/// How an `instancePath` names a record.
#[derive(Clone, Copy)]
pub enum RecordPath {
    /// As `/rows/3`.
    Under(&'static str),
    /// As `/3`: the records are the items of one JSON document.
    Item,
    /// Not at all: the file is one JSON document.
    Root,
}

pub struct Collector<'a> {
    pub report: &'a mut Report,
    /// The number of the current chunk's first line.
    pub line: u64,
    /// In a workbook, for each rule: the name of its cell without the row, such as `Prices!C`.
    pub cells: Vec<String>,
    /// The report as it was before the first record.
    initial_report: Report,
    budget: &'a SharedBudget,
    path: RecordPath,
    /// A report gives each rule's hint once.
    given_hints: HashSet<(String, String)>,
    /// Findings and warnings on earlier batches. They join the report's lists at the end.
    late_findings: Vec<Finding>,
    late_warnings: Vec<Finding>,
}

impl<'a> Collector<'a> {
    pub fn new(report: &'a mut Report, budget: &'a SharedBudget, path: RecordPath, line: u64) -> Self {
        let initial_report = report.clone();
        let given_hints = HashSet::new();
        Self {
            report,
            line,
            cells: Vec::new(),
            initial_report,
            budget,
            path,
            given_hints,
            late_findings: Vec::new(),
            late_warnings: Vec::new(),
        }
    }

    /// Whether the file had a finding before its first record.
    pub fn had_initial_finding(&self) -> bool {
        self.initial_report.finding_count > 0
    }

    /// Turns a place in the batch that will be added next into a place in the file.
    #[inline]
    pub fn locate(&self, place: Place) -> FilePlace {
        FilePlace {
            record: self.report.records.total + u64::from(place.record),
            line: self.line + u64::from(place.line),
        }
    }

    /// Adds the next batch, which has `total` records besides the `skipped` lines.
    pub fn add(&mut self, book: &RuleBook, faults: &mut Faults, total: u64, skipped: u64) {
        for (rule, &count) in book.rules.iter().zip(&faults.counts).filter(|(_, count)| **count > 0) {
            self.count(rule, count);
        }
        let remaining = self.remaining_budget();
        let listed = faults.findings.sorted().iter().take(remaining.findings);
        for fault in listed.chain(faults.warnings.sorted().iter().take(remaining.warnings)) {
            let rule = book.get(fault.rule);
            let is_new = |hint: &String| self.given_hints.insert((rule.schema_path.clone(), hint.clone()));
            let with_hint = fault.detail.hint.as_ref().is_some_and(is_new);
            let finding = self.finding(self.locate(fault.place), rule, &fault.detail, with_hint);
            if rule.id.warning { self.report.warnings.push(finding) } else { self.report.findings.push(finding) }
        }
        let remaining = self.remaining_budget();
        self.budget.findings.store(remaining.findings, Ordering::Relaxed);
        self.budget.warnings.store(remaining.warnings, Ordering::Relaxed);
        let records = &mut self.report.records;
        records.total += total;
        records.invalid += faults.invalid_records();
        records.skipped += skipped;
    }

    fn remaining_budget(&self) -> Budget {
        Budget { findings: MAX_LISTED - self.report.findings.len(), warnings: MAX_LISTED - self.report.warnings.len() }
    }

    fn count(&mut self, rule: &Rule, count: u64) {
        if rule.id.warning { self.report.warning_count += count } else { self.report.count(&rule.schema_path, count) }
    }

    /// Adds a fault on a record of an earlier batch.
    pub fn add_late(&mut self, place: FilePlace, rule: &Rule, message: String) {
        self.count(rule, 1);
        let finding = self.finding(place, rule, &message.into(), false);
        let list = if rule.id.warning { &mut self.late_warnings } else { &mut self.late_findings };
        if list.len() < MAX_LISTED {
            list.push(finding);
        }
    }

    /// Moves on to the next chunk. `lines` is this chunk's number of lines, or why it could not be read to its end.
    pub fn end_chunk(&mut self, lines: Result<u32, ReadError>) -> Result<(), Failure> {
        self.line += u64::from(lines.map_err(|error| error.in_chunk_at(self.line))?);
        Ok(())
    }

    /// Forgets all records, for a fault that makes their findings meaningless.
    pub fn discard(&mut self) {
        *self.report = self.initial_report.clone();
    }

    pub fn finish(self) -> &'a mut Report {
        let lists = [(&mut self.report.findings, self.late_findings), (&mut self.report.warnings, self.late_warnings)];
        for (list, late) in lists.into_iter().filter(|(_, late)| !late.is_empty()) {
            list.extend(late);
            list.sort_by_key(|finding| finding.line);
            list.truncate(MAX_LISTED);
        }
        self.report
    }

    pub fn finding(
        &self,
        FilePlace { record, line }: FilePlace,
        rule: &Rule,
        detail: &Detail,
        with_hint: bool,
    ) -> Finding {
        let (mut instance_path, pointer) = match self.path {
            RecordPath::Under(noun) => (format!("/{noun}/{record}"), detail.pointer.clone()),
            RecordPath::Item => (String::new(), format!("/{record}{}", detail.pointer)),
            RecordPath::Root => (String::new(), detail.pointer.clone()),
        };
        let mut message = format!("line {line}");
        if let Some(column) = &rule.column {
            instance_path.extend(["/", &segment(column)]);
            message.extend([", column ", column]);
        } else if !pointer.is_empty() {
            instance_path.push_str(&shortened(&pointer, MAX_PATH_BYTES));
            message.extend([", at ", &cut(&pointer)]);
        }
        message.extend([": ", &detail.message]);
        if let Some(hint) = detail.hint.as_deref().filter(|_| with_hint) {
            message.extend(["; ", hint]);
        }
        let schema_path = rule.schema_path.clone();
        let keyword = rule.keyword.to_string();
        let cell = self.cells.get(rule.id.index as usize).map(|column| format!("{column}{line}"));
        Finding { instance_path, schema_path, keyword, message, line: Some(line), cell, member: None }
    }
}
