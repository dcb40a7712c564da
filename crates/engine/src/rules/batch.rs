//! The records of one chunk while they are checked, as a grid of cells for each record type.
//!
//! A cell is a span of the chunk's text until something rewrites it, so no value allocates. Rules run
//! down one column at a time. A value that is needed twice is parsed once, into its column of [`Value`]s.

use std::ops::Range;

use super::decimal::Decimal;
use super::fault::Place;
use super::masking::Masking;
use super::value::Value;

/// How a cell's text is to be understood.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CellState {
    /// The text is in the format that the profile states for the input.
    #[default]
    AsRead,
    /// The text was made from a typed value, so it is in
    /// [`NumberFormat::PLAIN`](super::number::NumberFormat::PLAIN) whatever the profile states.
    Plain,
    /// The cell has a finding that leaves it without a value, so later rules ignore it.
    Unreadable,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    start: u32,
    length: u32,
    /// Whether its text is in [`Texts::written`] rather than in the chunk.
    is_written: bool,
    pub state: CellState,
    /// No more actions or rules need to run on it.
    pub is_checked: bool,
}

impl Cell {
    /// A span of the chunk.
    #[inline(always)]
    pub fn in_input(span: Range<usize>, is_checked: bool) -> Self {
        Self { start: span.start as u32, length: (span.end - span.start) as u32, is_checked, ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn written(span: Range<usize>, state: CellState) -> Self {
        Self { is_written: true, state, is_checked: state == CellState::Unreadable, ..Self::in_input(span, false) }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.length as usize
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.length == 0
    }
}

/// The two texts that cells are spans of.
#[derive(Clone, Copy, Debug)]
pub struct Texts<'a> {
    pub input: &'a str,
    pub written: &'a str,
}

impl<'a> Texts<'a> {
    #[inline(always)]
    fn holding(self, cell: Cell) -> &'a str {
        if cell.is_written { self.written } else { self.input }
    }

    #[inline(always)]
    pub fn text(self, cell: Cell) -> &'a str {
        &self.holding(cell)[cell.start as usize..cell.start as usize + cell.len()]
    }

    /// The cell's bytes and all that follows them, for code that reads whole SIMD lanes.
    #[inline(always)]
    pub fn bytes_from(self, cell: Cell) -> &'a [u8] {
        &self.holding(cell).as_bytes()[cell.start as usize..]
    }
}

/// One column's parsed values, by row. A value that is absent has not been parsed, or doesn't parse.
#[derive(Debug, Default)]
pub struct Values(Vec<Option<Value>>);

impl Values {
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<Value> {
        self.0.get(row).copied().flatten()
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, value: Option<Value>) {
        if let Some(slot) = self.0.get_mut(row) {
            *slot = value;
        } else if value.is_some() {
            if self.0.len() < row {
                self.0.resize(row, None);
            }
            self.0.push(value);
        }
    }
}

/// The rows of one record type.
#[derive(Debug, Default)]
pub struct Grid {
    /// The cells in row-major order.
    cells: Vec<Cell>,
    pub(super) places: Vec<Place>,
    /// What messages mask in each row. Empty if the profile has no sensitive column.
    pub(super) maskings: Vec<Masking>,
    pub(super) values: Vec<Values>,
    /// For each column, whether some cell's rules have yet to run.
    pub(super) has_unchecked: Vec<bool>,
}

impl Grid {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.places.len()
    }

    #[inline(always)]
    pub(super) fn cell_mut(&mut self, row: usize, column: usize) -> &mut Cell {
        &mut self.cells[row * self.values.len() + column]
    }

    #[inline(always)]
    pub fn row<'a>(&'a self, texts: Texts<'a>, index: usize) -> Row<'a> {
        Row { texts, grid: self, index, first_cell: index * self.values.len() }
    }

    pub fn rows<'a>(&'a self, texts: Texts<'a>) -> impl Iterator<Item = Row<'a>> {
        (0..self.len()).map(move |index| self.row(texts, index))
    }
}

/// A view of one row.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub texts: Texts<'a>,
    grid: &'a Grid,
    index: usize,
    first_cell: usize,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn cell(self, column: usize) -> Cell {
        self.grid.cells[self.first_cell + column]
    }

    #[inline(always)]
    pub fn cells(self) -> &'a [Cell] {
        &self.grid.cells[self.first_cell..][..self.grid.values.len()]
    }

    #[inline(always)]
    pub fn text(self, column: usize) -> &'a str {
        self.texts.text(self.cell(column))
    }

    #[inline(always)]
    pub fn parsed(self, column: usize) -> Option<Value> {
        self.grid.values[column].get(self.index)
    }

    #[inline(always)]
    pub fn place(self) -> Place {
        self.grid.places[self.index]
    }

    #[inline]
    pub fn masking(self) -> Masking {
        self.grid.maskings.get(self.index).copied().unwrap_or_default()
    }
}

/// One record, whether or not its values could be read.
#[derive(Clone, Debug)]
pub struct Record {
    pub place: Place,
    /// Its bytes in the chunk.
    pub raw: Range<u32>,
    pub record_type: Option<u8>,
    /// Its row in the grid of its type.
    pub row: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Batch {
    /// In file order. A record that its screens have passed may be left out, if nothing else needs it.
    pub records: Vec<Record>,
    pub grids: Vec<Grid>,
    /// The text of every value that is no span of the chunk.
    pub written: String,
}

/// Makes the cells that are no spans of the chunk, for [`Batch::push_row`].
pub struct CellWriter<'a> {
    written: &'a mut String,
    values: &'a mut Values,
    row: usize,
}

impl<'a> CellWriter<'a> {
    /// A writer for a value that belongs to no row.
    pub fn detached(written: &'a mut String, values: &'a mut Values) -> Self {
        Self { written, values, row: 0 }
    }

    /// `write` appends the cell's text.
    #[inline]
    pub fn text(self, state: CellState, write: impl FnOnce(&mut String)) -> Cell {
        let start = self.written.len();
        write(self.written);
        Cell::written(start..self.written.len(), state)
    }

    #[inline]
    pub fn number(self, number: Decimal) -> Cell {
        self.values.set(self.row, Some(Value::Number(number)));
        self.text(CellState::Plain, |out| number.write(out))
    }
}

impl Batch {
    /// Empties the batch. `widths` has the number of columns of each record type.
    pub fn reset(&mut self, widths: impl ExactSizeIterator<Item = usize>) {
        self.records.clear();
        self.written.clear();
        self.grids.resize_with(widths.len(), Grid::default);
        for (grid, width) in
            self.grids.iter_mut().zip(widths).filter(|(grid, width)| grid.len() > 0 || grid.values.len() != *width)
        {
            grid.cells.clear();
            grid.places.clear();
            grid.maskings.clear();
            grid.values.resize_with(width, Values::default);
            grid.values.iter_mut().for_each(|values| values.0.clear());
            grid.has_unchecked.clear();
            grid.has_unchecked.resize(width, false);
        }
    }

    /// Adds a record whose values cannot be read.
    pub fn push_unread(&mut self, record_type: Option<usize>, place: Place, raw: Range<usize>) {
        let record_type = record_type.map(|index| index as u8);
        self.records.push(Record { place, raw: raw.start as u32..raw.end as u32, record_type, row: None });
    }

    /// Adds a record. `read` makes the cell for each of `columns`.
    #[inline(always)]
    pub fn push_row<C>(
        &mut self,
        record_type: usize,
        place: Place,
        raw: Range<usize>,
        columns: impl Iterator<Item = C>,
        mut read: impl FnMut(C, CellWriter<'_>) -> Cell,
    ) {
        let grid = &mut self.grids[record_type];
        let written = &mut self.written;
        let row = grid.len();
        let columns = columns.zip(grid.values.iter_mut().zip(&mut grid.has_unchecked));
        grid.cells.extend(columns.map(|(column, (values, has_unchecked))| {
            let cell = read(column, CellWriter { written, values, row });
            *has_unchecked |= !cell.is_checked;
            cell
        }));
        grid.places.push(place);
        let raw = raw.start as u32..raw.end as u32;
        let record_type = Some(record_type as u8);
        self.records.push(Record { place, raw, record_type, row: Some(row as u32) });
    }

    #[inline(always)]
    pub fn row<'a>(&'a self, input: &'a str, record: &Record) -> Option<Row<'a>> {
        let texts = Texts { input, written: &self.written };
        Some(self.grids[usize::from(record.record_type?)].row(texts, record.row? as usize))
    }
}
