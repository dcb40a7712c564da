//! Copies the rows of listed findings into the report's excerpt.

use std::cell::LazyCell;

use super::checker::CheckedBatch;
use super::collector::Collector;
use super::reader::{Decoded, RecordReader};
use crate::profile::table::{Table, TypeLayout};
use crate::report::escape::{MASK, cut, shortened};
use crate::report::{BadRow, BadRows, Excerpt, MAX_LISTED, Records, RowContent};
use crate::rules::batch::{Record, Row};

const MAX_UNSPLIT_BYTES: usize = 400;

pub struct ExcerptWriter<'a> {
    table: &'a Table,
    reader: &'a dyn RecordReader,
    bytes_left: usize,
    /// The number of rows in a spreadsheet that the report's counts leave out, which is the header. `None` if
    /// rows need no numbers of their own.
    uncounted_rows: Option<u64>,
    /// The number of records and skipped lines above the current chunk.
    counted_rows: u64,
}

impl<'a> ExcerptWriter<'a> {
    pub fn new(table: &'a Table, reader: &'a dyn RecordReader, uncounted_rows: Option<u64>, above: Records) -> Self {
        let bytes_left = if table.masks_all_values { 0 } else { Excerpt::MAX_BYTES };
        Self { table, reader, bytes_left, uncounted_rows, counted_rows: above.skipped }
    }

    pub fn end_chunk(&mut self, so_far: Records) {
        self.counted_rows = so_far.total + so_far.skipped;
    }

    /// Call it before the batch is added to the `collector`.
    pub fn add(&mut self, chunk: &Decoded<'_>, checked: &mut CheckedBatch, collector: &mut Collector<'_>) {
        let reader = self.reader;
        let record_starts = LazyCell::new(|| reader.record_starts(chunk.bytes));
        let listed = checked.faults.findings.sorted().iter().take(MAX_LISTED - collector.report.findings.len());
        let mut places: Vec<_> = listed.map(|fault| fault.place.record).collect();
        places.dedup();
        let mut records = checked.batch.records.iter();
        for record in places.into_iter().map_while(|place| records.find(|record| record.place.record == place)) {
            if self.bytes_left == 0 {
                return;
            }
            let line = collector.locate(record.place).line;
            let sheet_row = self.uncounted_rows.map(|uncounted| {
                // Splitting the chunk again is needless if every line above the record is a record.
                let in_chunk = match record.place.line == record.place.record {
                    true => record.place.line as usize + 1,
                    false => record_starts.partition_point(|start| *start <= record.raw.start as usize),
                };
                uncounted + self.counted_rows + in_chunk as u64
            });
            let layout = &self.table.types[record.record_type.map_or(0, usize::from)];
            let content = self.content(chunk, record, layout, checked.batch.row(chunk.text, record));
            let row = BadRow { line, sheet_row: sheet_row.filter(|row| *row < line), content };
            self.bytes_left = self.bytes_left.saturating_sub(row.bytes());
            rows_of(layout, &mut collector.report.excerpt).push(row);
        }
    }

    /// The record is read anew, because its cells have been rewritten by actions, or left out by screens.
    fn content(&self, chunk: &Decoded<'_>, record: &Record, layout: &TypeLayout, row: Option<Row<'_>>) -> RowContent {
        let raw = record.raw.start as usize..record.raw.end as usize;
        let Some(row) = row else {
            let text = if self.table.has_sensitive { MASK.into() } else { self.reader.raw_text(&chunk.bytes[raw]) };
            return RowContent::Unsplit(shortened(&text, MAX_UNSPLIT_BYTES));
        };
        let values = self.reader.values(chunk, raw, layout);
        let shown = |index: usize| match &*values[index] {
            "" => String::new(),
            value if layout.record.columns[index].rules.is_masked(value, row.masking()) => MASK.to_owned(),
            value => cut(value).into_owned(),
        };
        RowContent::Values(layout.columns_in_file().into_iter().map(shown).collect())
    }
}

fn rows_of<'e>(layout: &TypeLayout, Excerpt { tables, .. }: &'e mut Excerpt) -> &'e mut Vec<BadRow> {
    let record = &layout.record;
    let position = tables.iter().position(|table| table.record_type == record.name).unwrap_or_else(|| {
        let columns = layout.columns_in_file().into_iter().map(|index| record.columns[index].name.clone()).collect();
        tables.push(BadRows { record_type: record.name.clone(), columns, ..BadRows::default() });
        tables.len() - 1
    });
    &mut tables[position].rows
}
