//! Takes the records that a reader finds in a chunk, and checks them a batch at a time.

use std::ops::Range;

use super::plan::Plan;
use crate::format::parallel::Halt;
use crate::format::source::ReadError;
use crate::report::Finding;
use crate::rules::batch::{Batch, Cell, CellWriter, Texts};
use crate::rules::fault::{Detail, Faults, Place, RuleId};
use crate::rules::record::GridCheck;

/// A chunk of ordinary rows is one batch. One of very short rows, or of rows with many columns that are
/// not in the file, takes several.
const MAX_BATCH_CELLS: usize = 160 << 10;

/// A record takes as much memory as so many cells.
const CELLS_PER_RECORD: usize = 4;

/// A batch, and what checking it has found. Each thread uses one again and again.
#[derive(Default)]
pub struct CheckedBatch {
    pub batch: Batch,
    pub faults: Faults,
    /// For each of the batch's records, the hash of its `uniqueBy` key.
    pub keys: Vec<Option<u128>>,
    /// All records, with those that the batch leaves out.
    pub total: u32,
    pub skipped: u64,
    pub chunk: ChunkFacts,
    scratch: String,
}

/// What a reader has learnt about its chunk as a whole.
#[derive(Default)]
pub struct ChunkFacts {
    /// In the chunk's last batch: its number of lines, or why it could not be read to its end.
    pub end: Option<Result<u32, ReadError>>,
    /// Set where records cannot be told apart, which makes every other finding meaningless.
    pub unframed: Option<Finding>,
    pub has_header: bool,
    /// A footer that runs to the end of the file has begun, in this chunk or before it.
    pub is_in_footer: bool,
    /// Whether its last record has a line end, if it has a record.
    pub is_ended: Option<bool>,
}

pub struct Checker<'a> {
    pub plan: &'a Plan<'a>,
    pub checked: &'a mut CheckedBatch,
    /// The chunk's text.
    input: &'a str,
    /// The number of the chunk's first line. It is known, and needed, only with a selection.
    first_line: u64,
    line: u32,
    cells: usize,
    /// Takes each batch. After an error, the rest of the chunk is read to no effect.
    deliver: &'a mut dyn FnMut(&mut CheckedBatch) -> Result<(), Halt>,
    result: Result<(), Halt>,
}

impl<'a> Checker<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        input: &'a str,
        first_line: u64,
        checked: &'a mut CheckedBatch,
        deliver: &'a mut dyn FnMut(&mut CheckedBatch) -> Result<(), Halt>,
    ) -> Self {
        checked.chunk = ChunkFacts::default();
        let mut checker = Self { plan, checked, input, first_line, line: 0, cells: 0, deliver, result: Ok(()) };
        checker.start_batch();
        checker
    }

    fn start_batch(&mut self) {
        let CheckedBatch { batch, faults, total, skipped, .. } = self.checked;
        batch.reset(self.plan.table.types.iter().map(|layout| layout.fields.len()));
        faults.reset(self.plan.budget());
        (*total, *skipped, self.cells) = (0, 0, 0);
    }

    /// Checks and delivers the last batch. `lines` is what the reader has returned.
    pub fn finish(mut self, lines: Result<u32, ReadError>) -> Result<(), Halt> {
        self.checked.chunk.end = Some(lines);
        self.end_batch();
        self.result
    }

    /// Turns to what stands on `line` of the chunk. Returns whether that is to be checked.
    #[inline(always)]
    pub fn begin(&mut self, line: u32, has_line_end: bool) -> bool {
        (self.line, self.checked.chunk.is_ended) = (line, Some(has_line_end));
        self.plan.selection.is_none_or(|selection| selection.contains(self.first_line + u64::from(line)))
    }

    /// Counts a record that needs no more than its screens, and has its line end.
    #[inline(always)]
    pub fn pass(&mut self) {
        self.checked.total += 1;
        self.checked.chunk.is_ended = Some(true);
    }

    pub fn skip(&mut self) {
        self.checked.skipped += 1;
    }

    #[inline(always)]
    fn place(&self) -> Place {
        Place { record: self.checked.total, line: self.line }
    }

    /// Adds a fault on the current record, before that is added itself.
    pub fn add_fault<D: Into<Detail>>(&mut self, rule: RuleId, detail: impl FnOnce() -> D) {
        self.checked.faults.add(self.place(), rule, detail);
    }

    pub fn blank(&mut self, raw: Range<usize>) {
        match self.plan.table.blank_rule {
            Some(rule) => self.refuse(None, raw, rule, || "the row is blank".to_owned()),
            None => self.skip(),
        }
    }

    /// Adds a record whose values cannot be read.
    pub fn refuse<D: Into<Detail>>(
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
        columns: impl ExactSizeIterator<Item = C>,
        mut read: impl FnMut(C, CellWriter<'_>, &mut Faults, Place) -> Cell,
    ) {
        let (place, width) = (self.place(), columns.len());
        let CheckedBatch { batch, faults, .. } = self.checked;
        batch.push_row(record_type, place, raw, columns, |column, writer| read(column, writer, faults, place));
        self.count_record(width);
    }

    #[inline(always)]
    fn count_record(&mut self, cells: usize) {
        self.checked.total += 1;
        self.cells += cells + CELLS_PER_RECORD;
        if self.cells > MAX_BATCH_CELLS {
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
        let (Plan { table, today, keeps_values, utf8_signs, .. }, input) = (self.plan, self.input);
        let CheckedBatch { batch: Batch { grids, written, .. }, faults, scratch, .. } = self.checked;
        for ((layout, grid), keeps_values) in table.types.iter().zip(grids).zip(keeps_values) {
            let (record, texts) = (&layout.record, Texts { input, written });
            if grid.len() == 0 {
                continue;
            } else if table.has_sensitive {
                record.decide_masking(grid, texts, |column| !layout.fields[column].span.is_empty());
            }
            if let Some(signs) = utf8_signs.filter(|signs| signs.are_open()) {
                let mut unmended = (0..record.columns.len()).filter(|&column| !record.actions[column].mend_utf8());
                if unmended.any(|column| grid.rows(texts).any(|row| !row.text(column).is_ascii())) {
                    signs.note_unmended_value();
                }
            }
            record.check(&mut GridCheck { grid, input, written, scratch, faults, today: *today, keeps_values });
        }
    }

    fn hash_keys(&mut self) {
        let (CheckedBatch { batch, keys, .. }, mut scratch) = (&mut *self.checked, Vec::new());
        keys.clear();
        if self.plan.table.has_keys() {
            keys.extend(batch.records.iter().map(|record| {
                let record_type = &self.plan.table.types[usize::from(record.record_type?)].record;
                record_type.key.as_ref()?.hash(&record_type.columns, batch.row(self.input, record)?, &mut scratch)
            }));
        }
    }
}
