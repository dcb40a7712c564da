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

/// A cell's text must end before this offset.
pub const MAX_TEXT_BYTES: usize = 1 << 30;

/// A span of text and its flags. They share one word, which takes one instruction to load or store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell(u64);

impl Cell {
    const START: u64 = MAX_TEXT_BYTES as u64 - 1;
    const LENGTH_SHIFT: u32 = 34;
    /// The text is in [`Texts::written`] rather than in the chunk.
    const WRITTEN: u64 = 1 << 30;
    const PLAIN: u64 = 1 << 31;
    const UNREADABLE: u64 = 1 << 32;
    const CHECKED: u64 = 1 << 33;

    /// A span of the chunk.
    #[inline(always)]
    pub fn in_input(span: Range<usize>) -> Self {
        Self(((span.end - span.start) as u64) << Self::LENGTH_SHIFT | span.start as u64)
    }

    #[inline(always)]
    pub(super) fn written(span: Range<usize>, state: CellState) -> Self {
        let state = match state {
            CellState::AsRead => 0,
            CellState::Plain => Self::PLAIN,
            CellState::Unreadable => Self::UNREADABLE | Self::CHECKED,
        };
        Self(Self::in_input(span).0 | Self::WRITTEN | state)
    }

    /// The same span, whose text is in the plain spelling.
    #[inline(always)]
    pub fn plain(self) -> Self {
        Self(self.0 | Self::PLAIN)
    }

    #[inline(always)]
    fn start(self) -> usize {
        (self.0 & Self::START) as usize
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.0 >> Self::LENGTH_SHIFT) as usize
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn state(self) -> CellState {
        match self.0 {
            bits if bits & Self::UNREADABLE != 0 => CellState::Unreadable,
            bits if bits & Self::PLAIN != 0 => CellState::Plain,
            _ => CellState::AsRead,
        }
    }

    /// Whether no more actions or rules need to run on the cell.
    #[inline(always)]
    pub fn is_checked(self) -> bool {
        self.0 & Self::CHECKED != 0
    }

    #[inline(always)]
    pub(super) fn mark_checked_if(&mut self, is_checked: bool) {
        self.0 |= u64::from(is_checked) * Self::CHECKED;
    }

    pub(super) fn mark_unreadable(&mut self) {
        self.0 |= Self::UNREADABLE | Self::CHECKED;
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
        if cell.0 & Cell::WRITTEN != 0 { self.written } else { self.input }
    }

    #[inline(always)]
    pub fn text(self, cell: Cell) -> &'a str {
        &self.holding(cell)[cell.start()..cell.start() + cell.len()]
    }

    /// The cell's bytes and all that follows them, for code that reads whole SIMD lanes.
    #[inline(always)]
    pub fn bytes_from(self, cell: Cell) -> &'a [u8] {
        &self.holding(cell).as_bytes()[cell.start()..]
    }
}

/// One column's parsed values, by row. A value that is absent has not been parsed, or doesn't parse.
#[derive(Debug, Default)]
pub struct Values(Vec<Option<Value>>);

impl Values {
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&Value> {
        self.0.get(row)?.as_ref()
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, value: Value) {
        if row >= self.0.len() {
            self.0.resize(row + 64, None);
        }
        self.0[row] = Some(value);
    }

    #[inline(always)]
    pub fn forget(&mut self, row: usize) {
        if let Some(slot) = self.0.get_mut(row) {
            *slot = None;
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
    /// The rows that were padded or cut to fit, in order. Their values may stand in the wrong columns.
    pub(super) misshapen_rows: Vec<usize>,
    pub(super) values: Vec<Values>,
    /// The rows whose screens a reader has not tested, or that did not pass them all.
    pub(super) unscreened_rows: Vec<u32>,
}

impl Grid {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn mark_next_row_misshapen(&mut self) {
        self.misshapen_rows.push(self.len());
    }

    /// Makes messages mask every value of every row.
    pub fn mask_all(&mut self) {
        self.maskings.resize(self.len(), Masking::All);
    }

    #[inline(always)]
    pub(super) fn cell_mut(&mut self, row: usize, column: usize) -> &mut Cell {
        &mut self.cells[row * self.values.len() + column]
    }

    #[inline(always)]
    pub fn column(&self, index: usize) -> impl Iterator<Item = Cell> {
        self.cells.chunks_exact(self.values.len()).map(move |row| row[index])
    }

    #[inline(always)]
    pub(super) fn column_mut(&mut self, index: usize) -> impl Iterator<Item = &mut Cell> {
        self.cells.chunks_exact_mut(self.values.len()).map(move |row| &mut row[index])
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
    pub fn parsed(self, column: usize) -> Option<&'a Value> {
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

    /// A cell that means `value`, whatever its text says.
    pub fn typed(self, value: Value, write: impl FnOnce(&mut String)) -> Cell {
        self.values.set(self.row, value);
        self.text(CellState::Plain, write)
    }

    #[inline]
    pub fn number(self, number: Decimal) -> Cell {
        self.values.set(self.row, Value::Number(number));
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
            grid.unscreened_rows.clear();
            grid.maskings.clear();
            grid.misshapen_rows.clear();
            grid.values.resize_with(width, Values::default);
            grid.values.iter_mut().for_each(|values| values.0.clear());
        }
    }

    /// Adds a record whose values cannot be read.
    pub fn push_unread(&mut self, record_type: Option<usize>, place: Place, raw: Range<usize>) {
        let record_type = record_type.map(|index| index as u8);
        self.records.push(Record { place, raw: raw.start as u32..raw.end as u32, record_type, row: None });
    }

    /// Adds a record. `read` makes the cell for each of `columns`. If the row has passed its screens,
    /// `screened` has the spans of those other cells that are needed.
    #[inline(always)]
    pub fn push_row<C>(
        &mut self,
        record_type: usize,
        place: Place,
        raw: Range<usize>,
        screened: Option<impl Iterator<Item = (usize, Range<usize>)>>,
        columns: impl Iterator<Item = (usize, C)>,
        mut read: impl FnMut(C, CellWriter<'_>) -> Cell,
    ) {
        let grid = &mut self.grids[record_type];
        let written = &mut self.written;
        let row = grid.len();
        let first_cell = grid.cells.len();
        grid.cells.resize(first_cell + grid.values.len(), Cell(Cell::CHECKED));
        let (cells, values) = (&mut grid.cells[first_cell..][..grid.values.len()], &mut grid.values[..]);
        match screened {
            Some(spans) => spans.for_each(|(index, span)| cells[index].0 |= Cell::in_input(span).0),
            None => grid.unscreened_rows.push(row as u32),
        }
        for (index, column) in columns {
            cells[index] = read(column, CellWriter { written, values: &mut values[index], row });
        }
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
