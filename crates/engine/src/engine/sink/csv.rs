//! CSV with a header row. A field has quotes only where it needs them.

use std::io;

use super::canonical;
use super::csv_writer::CsvWriter;
use super::file::SharedFile;
use super::interface::{Encoder, Rows, Sink};
use super::layout::{ColumnSource, OutputLayout};
use crate::profile::table::TypeLayout;
use crate::rules::batch::{Cell, Row, Texts};
use crate::rules::fault::Faults;
use crate::rules::record::RecordType;

pub struct CsvSink<'a> {
    layout: OutputLayout<'a>,
    delimiter: u8,
    /// Set if every value is written as its cell has it: each column's index, and whether it may need quotes.
    verbatim_columns: Option<Vec<(usize, bool)>>,
    /// For each record type, the columns in which a valid value can be a formula.
    formula_columns: Vec<Vec<usize>>,
    file: &'a dyn SharedFile,
}

impl<'a> CsvSink<'a> {
    pub fn new(layout: OutputLayout<'a>, input_delimiter: Option<u8>, file: &'a dyn SharedFile) -> io::Result<Self> {
        let delimiter = layout.table.output.delimiter.or(input_delimiter.filter(|&byte| byte != b'"')).unwrap_or(b',');
        let mut header = CsvWriter::new(delimiter);
        // Column names need escaping too, because a pipeline config takes them from the partner's file.
        layout.names.iter().for_each(|name| header.push_field(name.as_bytes(), name.len(), is_formula(name)));
        header.end_row(0);
        file.append(header.bytes())?;

        let columns = &layout.table.types[0].record.columns;
        let is_canonical = layout.table.output.has_canonical_values;
        let verbatim = |source: &ColumnSource| match *source {
            ColumnSource::Column(index) if columns[index].numbers.implied == 0 && !is_canonical => {
                Some((index, [delimiter, b'"', b'\n', b'\r'].into_iter().any(|byte| columns[index].may_contain(byte))))
            }
            _ => None,
        };
        let formula_columns = |TypeLayout { record, .. }: &TypeLayout| {
            let may_be_formula = |index: &usize| b"=(|!".iter().any(|&byte| record.columns[*index].may_contain(byte));
            (0..record.columns.len()).filter(may_be_formula).collect()
        };
        Ok(Self {
            verbatim_columns: layout.sources[0].iter().map(verbatim).collect(),
            formula_columns: layout.table.types.iter().map(formula_columns).collect(),
            layout,
            delimiter,
            file,
        })
    }
}

impl Sink for CsvSink<'_> {
    fn encoder(&self) -> Box<dyn Encoder + '_> {
        let writer = CsvWriter::new(self.delimiter);
        Box::new(CsvEncoder { sink: self, writer, has_formulas: false, scratch: String::new() })
    }
}

struct CsvEncoder<'a> {
    sink: &'a CsvSink<'a>,
    writer: CsvWriter,
    /// Whether the current batch has a value to escape.
    has_formulas: bool,
    scratch: String,
}

impl Encoder for CsvEncoder<'_> {
    fn prepare(&mut self, rows: Rows<'_>, faults: &mut Faults) {
        let OutputLayout { table, names, sources, .. } = &self.sink.layout;
        if table.output.has_canonical_values {
            canonical::guard_centuries(&self.sink.layout, rows, faults);
        }
        self.has_formulas = false;
        if !table.output.escape_formulas || !self.sink.has_formula(rows) {
            return;
        }
        for (record_type, row) in rows.all() {
            for (name, source) in names.iter().zip(&sources[record_type]) {
                if matches!(source, ColumnSource::Column(index) if is_formula(row.text(*index)))
                    && !faults.is_invalid(row.place())
                {
                    self.has_formulas = true;
                    faults.add(row.place(), table.formula_rule, || {
                        format!(
                            "{name} would run as a formula in a spreadsheet, so the output has an apostrophe before it"
                        )
                    });
                }
            }
        }
    }

    fn encode(&mut self, rows: Rows<'_>, faults: &Faults) {
        let OutputLayout { table, sources, .. } = &self.sink.layout;
        self.writer.length = 0;
        for (record_type, row) in rows.valid(faults) {
            if let (Some(columns), false) = (&self.sink.verbatim_columns, self.has_formulas) {
                let cells = row.cells();
                self.writer.push_row(
                    row.texts,
                    columns.iter().map(|&(index, may_need_quotes)| (cells[index], may_need_quotes)),
                );
            } else {
                let start = self.writer.length;
                sources[record_type]
                    .iter()
                    .for_each(|&source| self.push_formatted(&table.types[record_type].record, row, source));
                self.writer.end_row(start);
            }
        }
    }

    fn write(&mut self) -> io::Result<()> {
        self.sink.file.append(self.writer.bytes())
    }
}

impl CsvEncoder<'_> {
    fn push_formatted(&mut self, record: &RecordType, row: Row<'_>, source: ColumnSource) {
        let text = match source {
            ColumnSource::Absent => "",
            ColumnSource::TypeName => &record.name,
            ColumnSource::Column(index) if self.sink.layout.table.output.has_canonical_values => {
                canonical::spell(&record.columns[index], row, index, self.sink.layout.today, &mut self.scratch)
                    .unwrap_or_else(|| {
                        self.sink.file.count_nulled(1);
                        ""
                    })
            }
            ColumnSource::Column(index) => match record.columns[index].with_implied_point(row, index) {
                Some(number) => {
                    self.scratch.clear();
                    number.write(&mut self.scratch);
                    &self.scratch
                }
                None => row.text(index),
            },
        };
        self.writer.push_field(text.as_bytes(), text.len(), self.has_formulas && is_formula(text));
    }
}

impl CsvSink<'_> {
    fn has_formula(&self, Rows { input, batch }: Rows<'_>) -> bool {
        let texts = Texts { input, written: &batch.written };
        let is_formula = |cell: Cell| {
            may_start_formula(texts.bytes_from(cell).first().copied().unwrap_or(b'a')) & !cell.is_empty()
                && is_formula(texts.text(cell))
        };
        let mut grids = batch.grids.iter().zip(&self.formula_columns);
        grids.any(|(grid, columns)| columns.iter().any(|&index| grid.column(index).any(is_formula)))
    }
}

/// Uses a table, because a branch on whether a value starts with a letter or a digit would often be mispredicted.
#[inline(always)]
fn may_start_formula(first: u8) -> bool {
    static MAY_START: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte < 128 {
            table[byte as usize] = matches!(byte, 0..=b' ' | b'=' | b'+' | b'-' | b'@');
            byte += 1;
        }
        table
    };
    MAY_START[usize::from(first)]
}

/// Whether a spreadsheet would run `text` as a formula. A signed number, a phone number or an `@name` calls no
/// function, so it is left alone.
pub fn is_formula(text: &str) -> bool {
    match text.as_bytes().trim_ascii_start() {
        [b'=', _, ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => {
            let calls = |pair: &[u8]| pair[0].is_ascii_alphanumeric() && matches!(pair[1], b'(' | b'|' | b'!');
            rest.windows(2).any(calls) && rest.iter().any(u8::is_ascii_alphabetic)
        }
        _ => false,
    }
}
