//! Takes the records that a reader finds in a chunk, and checks them a batch at a time.

use std::iter;
use std::ops::Range;

use super::setup::{Setup, TypeSetup};
use crate::format::parallel::Halt;
use crate::format::source::ReadError;
use crate::profile::table::FieldLayout;
use crate::report::Finding;
use crate::rules::batch::{Batch, Cell, CellWriter, Texts};
use crate::rules::fault::{Detail, Faults, Place, RuleId};
use crate::rules::record::GridCheck;

/// A chunk of ordinary rows is one batch. One of very short rows, or of rows with many columns that are
/// not in the file, takes several.
const MAX_BATCH_CELLS: usize = 160 << 10;

/// The bookkeeping for one record takes as much memory as this many cells.
const CELLS_PER_RECORD: usize = 4;

/// A batch, and what checking it has found. Each thread reuses one for all its batches.
#[derive(Default)]
pub struct CheckedBatch {
    pub batch: Batch,
    pub faults: Faults,
    /// For each of the batch's records, the hash of its `uniqueBy` key.
    pub keys: Vec<Option<u128>>,
    /// The number of records, including those that passed their screens and so are not in `batch`.
    pub total: u32,
    pub skipped: u64,
    pub chunk: ChunkFacts,
    scratch: String,
}

/// What a reader has learnt about its chunk as a whole.
#[derive(Default)]
pub struct ChunkFacts {
    /// Set only in the chunk's last batch: the chunk's number of lines, or why it could not be read to its end.
    pub end: Option<Result<u32, ReadError>>,
    /// Set if the boundaries between records are lost, which makes every other finding meaningless.
    pub framing_finding: Option<Finding>,
    pub has_header: bool,
    /// A footer that runs to the end of the file has begun, in this chunk or before it.
    pub is_in_footer: bool,
    /// Whether the chunk's last record has a line end. `None` if the chunk has no record.
    pub ends_with_line_end: Option<bool>,
}

pub struct Checker<'a> {
    pub setup: &'a Setup<'a>,
    pub checked: &'a mut CheckedBatch,
    /// The chunk's text.
    input: &'a str,
    /// The number of the chunk's first line. It is known, and needed, only with a selection.
    first_line: u64,
    line: u32,
    cells: usize,
    /// Receives each checked batch. After it returns an error, the rest of the chunk is read but not checked.
    deliver: &'a mut dyn FnMut(&mut CheckedBatch) -> Result<(), Halt>,
    result: Result<(), Halt>,
}

impl<'a> Checker<'a> {
    pub fn new(
        setup: &'a Setup<'a>,
        input: &'a str,
        first_line: u64,
        checked: &'a mut CheckedBatch,
        deliver: &'a mut dyn FnMut(&mut CheckedBatch) -> Result<(), Halt>,
    ) -> Self {
        checked.chunk = ChunkFacts::default();
        let mut checker = Self { setup, checked, input, first_line, line: 0, cells: 0, deliver, result: Ok(()) };
        checker.start_batch();
        checker
    }

    fn start_batch(&mut self) {
        let CheckedBatch { batch, faults, total, skipped, .. } = self.checked;
        batch.reset(self.setup.table.types.iter().map(|layout| layout.fields.len()));
        faults.reset(self.setup.budget());
        *total = 0;
        *skipped = 0;
        self.cells = 0;
    }

    /// Checks and delivers the last batch. `lines` is what the reader has returned.
    pub fn finish(mut self, lines: Result<u32, ReadError>) -> Result<(), Halt> {
        self.checked.chunk.end = Some(lines);
        self.end_batch();
        self.result
    }

    /// Moves to `line` of the chunk. Returns false if the setup's selection leaves that line out.
    #[inline(always)]
    pub fn begin_line(&mut self, line: u32, has_line_end: bool) -> bool {
        self.line = line;
        self.checked.chunk.ends_with_line_end = Some(has_line_end);
        self.setup.selection.is_none_or(|selection| selection.contains(self.first_line + u64::from(line)))
    }

    /// Counts a record that has passed its screens and has a line end. It is not added to the batch.
    #[inline(always)]
    pub fn count_passed(&mut self) {
        self.checked.total += 1;
        self.checked.chunk.ends_with_line_end = Some(true);
    }

    pub fn count_skipped(&mut self) {
        self.checked.skipped += 1;
    }

    #[inline(always)]
    fn place(&self) -> Place {
        Place { record: self.checked.total, line: self.line }
    }

    /// Adds a fault on the current record. Call it before adding the record.
    pub fn add_fault<D: Into<Detail>>(&mut self, rule: RuleId, detail: impl FnOnce() -> D) {
        self.checked.faults.add(self.place(), rule, detail);
    }

    /// Notes that the row that is added next has too many or too few values.
    pub fn mark_misshapen(&mut self, record_type: usize) {
        self.checked.batch.grids[record_type].mark_next_row_misshapen();
    }

    pub fn add_blank(&mut self, raw: Range<usize>) {
        match self.setup.table.blank_rule {
            Some(rule) => self.add_unreadable(None, raw, rule, || "the row is blank".to_owned()),
            None => self.count_skipped(),
        }
    }

    /// Adds a record whose values cannot be read.
    pub fn add_unreadable<D: Into<Detail>>(
        &mut self,
        record_type: Option<usize>,
        raw: Range<usize>,
        rule: RuleId,
        detail: impl FnOnce() -> D,
    ) {
        self.add_fault(rule, detail);
        self.checked.batch.push_unread(record_type, self.place(), raw);
        self.count_record(0);
    }

    /// Adds a record. `read` makes the cell for each of `columns`, and may report a fault on it.
    #[inline(always)]
    pub fn add_row<C>(
        &mut self,
        record_type: usize,
        raw: Range<usize>,
        columns: impl Iterator<Item = C>,
        mut read: impl FnMut(C, CellWriter<'_>, &mut Faults, Place) -> Cell,
    ) {
        let (place, screened) = (self.place(), None::<iter::Empty<_>>);
        let CheckedBatch { batch, faults, .. } = self.checked;
        let read = |column, writer: CellWriter<'_>| read(column, writer, faults, place);
        batch.push_row(record_type, place, raw, screened, columns.enumerate(), read);
        self.count_record(self.setup.types[record_type].uses.len());
    }

    /// Adds a record that has passed its screens. `span` finds a screened field by where it starts, and `read`
    /// makes the other cells.
    #[inline(always)]
    pub fn add_screened_row(
        &mut self,
        record_type: usize,
        raw: Range<usize>,
        span: impl Fn(usize) -> Range<usize>,
        read: impl FnMut(&'a FieldLayout, CellWriter<'_>) -> Cell,
    ) {
        let (place, setup) = (self.place(), &self.setup.types[record_type]);
        let screened = setup.screened_and_read.iter().map(|&(index, start)| (index, span(start)));
        self.checked.batch.push_row(record_type, place, raw, Some(screened), setup.unscreened.iter().copied(), read);
        self.count_record(setup.uses.len());
    }

    #[inline(always)]
    fn count_record(&mut self, cells: usize) {
        self.checked.total += 1;
        self.cells += cells + CELLS_PER_RECORD;
        if self.cells > MAX_BATCH_CELLS * self.setup.batch_scale {
            self.end_batch();
            self.start_batch();
        }
    }

    #[inline(never)]
    fn end_batch(&mut self) {
        if self.result.is_ok() {
            self.run_rules();
            self.hash_keys();
            self.result = (self.deliver)(self.checked);
        }
    }

    fn run_rules(&mut self) {
        let Setup { table, today, types, target_keys, utf8_evidence, .. } = self.setup;
        let input = self.input;
        let CheckedBatch { batch: Batch { grids, written, .. }, faults, scratch, .. } = self.checked;
        for ((layout, grid), TypeSetup { uses, .. }) in table.types.iter().zip(grids).zip(types) {
            let record = &layout.record;
            let texts = Texts { input, written };
            if grid.len() == 0 {
                continue;
            } else if table.masks_all_values {
                grid.mask_all();
            } else if table.has_sensitive {
                record.decide_masking(grid, texts, |column| !layout.fields[column].span.is_empty());
            }
            if let Some(evidence) = utf8_evidence.filter(|evidence| evidence.may_be_utf8()) {
                let mut unmended = (0..record.columns.len()).filter(|&column| !record.actions[column].mends_utf8());
                if unmended.any(|column| grid.rows(texts).any(|row| !row.text(column).is_ascii())) {
                    evidence.note_unmended_value();
                }
            }
            record.check(&mut GridCheck { grid, input, written, scratch, faults, today: *today, uses });
            let texts = Texts { input, written };
            record.targets.iter().for_each(|target| target.collect(target_keys, &record.columns, grid, texts));
            for reference in &record.references {
                reference.check(target_keys, &record.columns, grid, texts, faults);
            }
        }
    }

    fn hash_keys(&mut self) {
        let CheckedBatch { batch, keys, .. } = &mut *self.checked;
        let mut scratch = Vec::new();
        keys.clear();
        if self.setup.table.has_keys() {
            keys.extend(batch.records.iter().map(|record| {
                let record_type = &self.setup.table.types[usize::from(record.record_type?)].record;
                let key = record_type.key.as_ref()?;
                key.hash(&record_type.columns, batch.row(self.input, record)?, key.rule.index.into(), &mut scratch)
            }));
        }
    }
}
