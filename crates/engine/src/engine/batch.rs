//! Checks the rows of one chunk, and notes what the merger will need to know about them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use jiff::civil::Date;

use super::output::{RowWriter, Writing};
use super::rejected::Selection;
use crate::format::csv::Stop;
use crate::format::mislabel::Utf8Signs;
use crate::profile::table::{Table, TypeLayout};
use crate::report::escape::cut;
use crate::report::{Failure, Finding, MAX_LISTED, Records};
use crate::rules::action::Context;
use crate::rules::fault::{Detail, Faults, Place, RuleId};
use crate::rules::row::Row;
use crate::rules::total::Entry;

/// What every thread needs to know about the pass.
pub struct Plan<'a> {
    pub table: &'a Table,
    today: Date,
    pub writing: Option<Writing>,
    /// Rejected rows carry all their findings, however many the report lists.
    pub keeps_all: AtomicBool,
    pub selection: Option<Selection<'a>>,
    /// Where some columns mend UTF-8, so that it matters which others have any.
    pub utf8_signs: Option<&'a Utf8Signs>,
    /// The number of the first line of the chunk that is merged next.
    pub next_line: AtomicU64,
    /// Whether the merger needs a [`Trace`] of each record.
    traces: bool,
    /// How many more findings, and warnings, the report lists.
    pub room: [AtomicUsize; 2],
}

impl<'a> Plan<'a> {
    pub fn new(
        table: &'a Table,
        today: Date,
        writing: Option<Writing>,
        keeps_all: bool,
        selection: Option<Selection<'a>>,
    ) -> Self {
        let is_ordered = table.sequence.is_some()
            || !table.totals.is_empty()
            || table.types.iter().any(|layout| layout.record.key.is_some());
        Self {
            table,
            today,
            writing,
            keeps_all: keeps_all.into(),
            selection,
            utf8_signs: None,
            next_line: AtomicU64::default(),
            traces: is_ordered || keeps_all || selection.is_some(),
            room: [MAX_LISTED, MAX_LISTED].map(AtomicUsize::new),
        }
    }

    pub fn room(&self) -> [usize; 2] {
        let [findings, warnings] = self.room.each_ref().map(|room| room.load(Ordering::Relaxed));
        [if self.keeps_all.load(Ordering::Relaxed) { usize::MAX } else { findings }, warnings]
    }
}

/// One record, for the rules that need file order. Each `_end` is where its part of a batch's
/// buffer ends; it starts where that of the record before ends.
#[derive(Debug)]
pub struct Trace {
    pub key: Option<u128>,
    pub line: u32,
    /// `None` for a record of no known type.
    pub kind: Option<u8>,
    pub invalid: bool,
    pub raw: Range<u32>,
    pub entries_end: u32,
    pub key_text_end: u32,
    pub output_end: usize,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub records: Records,
    pub lines: u32,
    pub faults: Faults,
    pub traces: Vec<Trace>,
    /// With the index of their total.
    pub entries: Vec<(usize, Entry)>,
    /// Keys as a message would show them, while the report has room for one.
    pub key_texts: String,
    pub output: Vec<u8>,
    /// Why the chunk could not be read to its end.
    pub stop: Option<Stop>,
    /// Set where records cannot be told apart, which makes every other finding meaningless.
    pub unframed: Option<Finding>,
    pub has_header: bool,
    /// A footer that runs to the end of the file has begun, in this chunk or before it.
    pub is_in_footer: bool,
    /// Whether its last record has a line end, if it has a record.
    pub is_ended: Option<bool>,
}

pub struct Checker<'a> {
    plan: &'a Plan<'a>,
    pub batch: &'a mut Batch,
    writer: Option<RowWriter<'a>>,
    shows_keys: bool,
    spare: String,
    key: Vec<u8>,
    line: u32,
}

impl<'a> Checker<'a> {
    pub fn new(plan: &'a Plan<'a>, batch: &'a mut Batch) -> Self {
        batch.faults.reset(&plan.table.book, plan.room());
        batch.traces.clear();
        batch.entries.clear();
        batch.key_texts.clear();
        batch.output.clear();
        (batch.records, batch.has_header, batch.is_in_footer, batch.is_ended) =
            (Records::default(), false, false, None);
        let writer = plan.writing.as_ref().map(|writing| RowWriter::new(writing, std::mem::take(&mut batch.output)));
        Self { plan, batch, writer, shows_keys: plan.room()[0] > 0, spare: String::new(), key: Vec::new(), line: 0 }
    }

    pub fn finish(self, result: Result<u32, Stop>) {
        self.batch.output = self.writer.map(|writer| writer.bytes).unwrap_or_default();
        (self.batch.lines, self.batch.stop) = result.map_or_else(|stop| (0, Some(stop)), |lines| (lines, None));
    }

    /// Turns to what stands on `line` of the chunk. Returns whether that is to be checked.
    #[inline]
    pub fn begin(&mut self, line: u32, has_line_end: bool) -> bool {
        self.line = line;
        self.batch.is_ended = Some(has_line_end);
        self.batch.faults.begin(Place { record: self.batch.records.total as u32, line });
        let line_in_file = || self.plan.next_line.load(Ordering::Relaxed) + u64::from(line);
        self.plan.selection.is_none_or(|selection| selection.contains(line_in_file()))
    }

    /// Whether a record of this type is done with once every screen has passed its value.
    pub fn screens_suffice(&self, layout: &TypeLayout) -> bool {
        !self.plan.traces
            && self.writer.is_none()
            && layout.record.checks.is_empty()
            && layout.cells.iter().all(|cell| cell.screen.can_pass())
    }

    /// A plan for the same table that writes nothing, and checks every record.
    pub fn plain_plan(&self) -> Plan<'a> {
        Plan::new(self.plan.table, self.plan.today, None, false, None)
    }

    /// Counts such a record, which has its line end.
    #[inline]
    pub fn pass(&mut self) {
        self.batch.records.total += 1;
        self.batch.is_ended = Some(true);
    }

    pub fn skip(&mut self) {
        self.batch.records.skipped += 1;
    }

    pub fn blank(&mut self, raw: Range<usize>) {
        match self.plan.table.blank_rule {
            Some(rule) => self.refuse(None, raw, rule, || "the row is blank".to_owned()),
            None => self.skip(),
        }
    }

    /// A record whose values cannot be read.
    pub fn refuse<D: Into<Detail>>(
        &mut self,
        kind: Option<usize>,
        raw: Range<usize>,
        rule: RuleId,
        detail: impl FnOnce() -> D,
    ) {
        self.batch.faults.add(rule, detail);
        self.count(kind, None, raw);
    }

    #[inline]
    pub fn check(&mut self, kind: usize, row: &mut Row<'_>, raw: Range<usize>) -> Result<(), Failure> {
        let (table, faults) = (self.plan.table, &mut self.batch.faults);
        let TypeLayout { record, cells, .. } = &table.types[kind];
        if table.has_sensitive {
            faults.masking = record.masking(row, |column| !cells[column].span.is_empty());
        }
        if let Some(signs) = self.plan.utf8_signs.filter(|signs| signs.are_open())
            && (0..cells.len()).any(|index| !row.text(index).is_ascii() && !record.columns[index].mends_utf8())
        {
            signs.note_unmended_value();
        }
        record.check(
            row,
            &mut Context { columns: &record.columns, today: self.plan.today, faults, spare: &mut self.spare },
        );
        if faults.failure.is_some() {
            return faults.failure.take().map_or(Ok(()), Err);
        }
        if let Some(writer) = &mut self.writer
            && !faults.failed()
        {
            writer.write(table, kind, row, faults);
        }
        self.count(Some(kind), Some(row), raw);
        Ok(())
    }

    #[inline]
    fn count(&mut self, kind: Option<usize>, row: Option<&Row<'_>>, raw: Range<usize>) {
        self.batch.records.total += 1;
        self.batch.records.invalid += u64::from(self.batch.faults.failed());
        if self.plan.traces {
            self.trace(kind, row, raw);
        }
    }

    fn trace(&mut self, kind: Option<usize>, row: Option<&Row<'_>>, raw: Range<usize>) {
        let (batch, mut hash) = (&mut *self.batch, None);
        if let Some(layout) = kind.map(|kind| &self.plan.table.types[kind]) {
            let record = &layout.record;
            batch.entries.extend(
                layout.roles.iter().filter_map(|(total, role)| Some((*total, role.entry(record, row, &batch.faults)?))),
            );
            if let (Some(key), Some(row)) = (&record.key, row) {
                hash = key.hash(record, row, &mut self.key);
                for (index, &column) in key.columns.iter().enumerate().filter(|_| self.shows_keys) {
                    let is_masked = record.columns[column].rules.is_masked(row.text(column), batch.faults.masking);
                    let text = if is_masked { "***".into() } else { cut(row.text(column)) };
                    if index > 0 {
                        batch.key_texts.push_str("', '");
                    }
                    batch.key_texts.push_str(&text);
                }
            }
        }
        batch.traces.push(Trace {
            key: hash,
            line: self.line,
            kind: kind.map(|kind| kind as u8),
            invalid: batch.faults.failed(),
            raw: raw.start as u32..raw.end as u32,
            entries_end: batch.entries.len() as u32,
            key_text_end: batch.key_texts.len() as u32,
            output_end: self.writer.as_ref().map_or(0, |writer| writer.bytes.len()),
        });
    }
}
