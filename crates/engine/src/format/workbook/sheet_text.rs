//! A sheet as CSV in which nothing is lost. Each row is one line, so a line's number is its row's.
//!
//! A text cell is always in quotes, and any other cell never is. Its type then shows in its spelling:
//!
//! | Cell | Spelling |
//! |---|---|
//! | Number | `-12.5`, at 15 significant digits; `00123` if its format has those zeros |
//! | Date, time | `2027-01-31`, `08:30:00.250`, `2027-01-31T08:30:00` |
//! | A date whose format hides its time | `2027-01-31 08:30:00` |
//! | Boolean | `TRUE` |
//! | Error | `#DIV/0!` |
//! | A formula with no stored result | `=` |

use std::io::Write;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

use super::failure::{damaged, past_limit};
use super::number_format::{DIGIT, NumberStyle};
use crate::format::csv::SHEET_ESCAPE;
use crate::format::{MAX_COLUMNS, MAX_RECORD_BYTES};
use crate::report::Failure;

/// What a spreadsheet shows for a date that it cannot show.
pub const NO_DATE: &str = "####";
pub const NO_RESULT: &str = "=";

/// Ends a row whose cells are all to the left of the table. It is an empty text, which no cell is written as.
pub const MARGIN_MARK: &str = ",\"\"";

/// A spreadsheet keeps no more digits than this.
pub const SIGNIFICANT_DIGITS: usize = 15;

/// As many as LibreOffice's largest sheets have.
const MAX_ROWS: u32 = 1 << 24;
pub const DAY_MILLIS: i64 = 86_400_000;

/// A cell's row and column, both from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub row: u32,
    pub column: u32,
}

/// The columns that a table, or one row, fills.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub first_column: u32,
    pub width: u32,
    pub filled: u32,
}

#[derive(Default)]
pub struct SheetText {
    pub bytes: Vec<u8>,
    /// Whether dates count from 1904, as old Macintosh workbooks do.
    pub is_1904: bool,
    /// Set to learn which columns each row fills.
    pub row_extents: Option<Vec<Extent>>,
    table: Extent,
    last: Option<Position>,
    /// The number of fields that the current row has so far.
    fields: u32,
    /// The current row's cells to the left of the table, each after a comma.
    margin: Vec<u8>,
    /// The length of the current row's texts.
    row_bytes: usize,
}

/// Appends `text` as a text cell. An empty text appends nothing.
pub fn encode_text(text: &str, out: &mut Vec<u8>) {
    if text.is_empty() {
        return;
    }
    out.push(b'"');
    if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"')) {
        for byte in text.bytes() {
            match byte {
                b'"' => out.extend(b"\"\""),
                // A control character becomes the letter that names it, so that a row stays on one line.
                ..b' ' => out.extend([SHEET_ESCAPE, byte + b'@']),
                _ => out.push(byte),
            }
        }
    } else {
        out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
}

impl SheetText {
    /// Lines start at the table's first column, and are padded to its width.
    pub fn new(table: Extent) -> Self {
        Self { table, ..Self::default() }
    }

    /// Writes what stands before the cell at `at`, and returns where the cell's text goes.
    #[inline(always)]
    fn begin(&mut self, at: Position) -> Result<&mut Vec<u8>, Failure> {
        self.begin_text(at, 0)
    }

    /// Like [`Self::begin`], for a cell whose `length` may be great.
    #[inline(always)]
    fn begin_text(&mut self, at: Position, length: usize) -> Result<&mut Vec<u8>, Failure> {
        if self.last.is_some_and(|last| at <= last) {
            return Err(damaged("its cells are out of order"));
        } else if at.row >= MAX_ROWS || at.column as usize >= MAX_COLUMNS {
            return Err(past_limit("16,777,216 rows and 16,384 columns"));
        } else if self.last.is_none_or(|last| last.row != at.row) {
            self.begin_row(at);
        }
        self.last = Some(at);
        if let Some(row) = self.row_extents.as_mut().and_then(|rows| rows.last_mut()) {
            (row.width, row.filled) = (at.column + 1 - row.first_column, row.filled + 1);
        }
        self.row_bytes += length;
        if self.row_bytes > MAX_RECORD_BYTES {
            return Err(past_limit("16 MiB for one row"));
        }
        let Some(field) = at.column.checked_sub(self.table.first_column) else {
            self.margin.push(b',');
            return Ok(&mut self.margin);
        };
        self.pad_to(field + 1);
        Ok(&mut self.bytes)
    }

    #[inline(always)]
    fn pad_to(&mut self, fields: u32) {
        (self.fields.max(1)..fields).for_each(|_| self.bytes.push(b','));
        self.fields = self.fields.max(fields);
    }

    fn begin_row(&mut self, at: Position) {
        self.end_row();
        self.row_bytes = 0;
        let blank_rows = at.row - self.last.map_or(0, |last| last.row + 1);
        self.bytes.resize(self.bytes.len() + blank_rows as usize, b'\n');
        if let Some(rows) = &mut self.row_extents {
            rows.push(Extent { first_column: at.column, ..Extent::default() });
        }
    }

    /// Ends the current row, if there is one. Cells to the left of the table follow its last column, so that
    /// they shift nothing. In a row that has no others, such as a title, they come first, and [`MARGIN_MARK`] follows.
    pub fn end_row(&mut self) {
        if self.fields > 0 {
            self.pad_to(self.table.width);
            self.bytes.append(&mut self.margin);
        } else if self.margin.is_empty() {
            return;
        } else {
            self.bytes.extend(self.margin.drain(..).skip(1));
            self.bytes.extend(MARGIN_MARK.as_bytes());
        }
        self.bytes.push(b'\n');
        self.fields = 0;
    }

    /// A cell that is spelled already. One that is empty is left out.
    #[inline(always)]
    pub fn encoded(&mut self, at: Position, cell: &[u8]) -> Result<(), Failure> {
        if cell.is_empty() { Ok(()) } else { self.begin_text(at, cell.len()).map(|out| out.extend_from_slice(cell)) }
    }

    pub fn text(&mut self, at: Position, text: &str) -> Result<(), Failure> {
        if text.is_empty() { Ok(()) } else { self.begin_text(at, text.len()).map(|out| encode_text(text, out)) }
    }

    pub fn boolean(&mut self, at: Position, value: bool) -> Result<(), Failure> {
        self.encoded(at, if value { b"TRUE" } else { b"FALSE" })
    }

    pub fn no_result(&mut self, at: Position) -> Result<(), Failure> {
        self.encoded(at, NO_RESULT.as_bytes())
    }

    pub fn error(&mut self, at: Position, name: &str) -> Result<(), Failure> {
        let name = name.bytes().filter(|byte| byte.is_ascii_alphanumeric() || b"/!?_:".contains(byte));
        self.begin(at).map(|out| out.extend([b'#'].into_iter().chain(name.take(40))))
    }

    /// A number as XML stores it.
    #[inline(always)]
    pub fn number_text(&mut self, at: Position, text: &[u8], style: &NumberStyle) -> Result<(), Failure> {
        if matches!(style, NumberStyle::Number) && is_shortest_form(text) {
            return self.encoded(at, text);
        }
        let number = str::from_utf8(text).ok().and_then(|text| text.trim().parse().ok());
        self.number(at, number.ok_or_else(|| damaged("a number cell holds no number"))?, style)
    }

    pub fn number(&mut self, at: Position, number: f64, style: &NumberStyle) -> Result<(), Failure> {
        let is_code = (0.0..1e15).contains(&number) && number.fract() == 0.0;
        match style {
            _ if !number.is_finite() => self.error(at, "NUM!"),
            NumberStyle::UpTo(limit, styles) => self.number(at, number, &styles[usize::from(number > *limit as f64)]),
            NumberStyle::Code(code) if is_code => self.code(at, itoa::Buffer::new().format(number as u64), code),
            NumberStyle::Number | NumberStyle::Code(_) => self.begin(at).map(|out| write_number(number, out)),
            _ => self.serial_date(at, (number * DAY_MILLIS as f64).round() as i64, style),
        }
    }

    /// Fills the code's places from the right. Digits that are left over stand in the first.
    fn code(&mut self, at: Position, digits: &str, code: &str) -> Result<(), Failure> {
        let places = code.matches(DIGIT).count();
        let digits = format!("{}{digits}", "0".repeat(places.saturating_sub(digits.len())));
        let (first, others) = digits.split_at(digits.len() + 1 - places);
        let mut fillers = [first].into_iter().chain(others.split_inclusive(|_| true)).chain([""]);
        let shown: String = code.split(DIGIT).flat_map(|literal| [literal, fillers.next().unwrap_or("")]).collect();
        if places == code.len() { self.encoded(at, shown.as_bytes()) } else { self.text(at, &shown) }
    }

    fn serial_date(&mut self, at: Position, millis: i64, style: &NumberStyle) -> Result<(), Failure> {
        let days = millis.div_euclid(DAY_MILLIS);
        // Excel takes 1900 for a leap year, so its days before March count from a day later.
        let epoch = match (style, days) {
            (NumberStyle::Duration, _) => return self.duration(at, millis),
            (NumberStyle::Time, _) => return self.duration(at, millis % DAY_MILLIS),
            _ if self.is_1904 => Date::constant(1904, 1, 1),
            (_, 0) if millis > 0 => return self.duration(at, millis),
            (_, 0) => return self.encoded(at, b"1900-01-00"),
            (_, 60) => return self.encoded(at, b"1900-02-29"),
            (_, 1..60) => Date::constant(1899, 12, 31),
            _ => Date::constant(1899, 12, 30),
        };
        match epoch.to_datetime(Time::MIN).checked_add(SignedDuration::from_millis(millis)) {
            Ok(moment) => self.moment(at, moment, style),
            Err(_) => self.encoded(at, NO_DATE.as_bytes()),
        }
    }

    pub fn moment(&mut self, at: Position, moment: DateTime, style: &NumberStyle) -> Result<(), Failure> {
        let rounded = moment.round(jiff::Unit::Millisecond).ok().filter(|moment| moment.year() > 0);
        let Some(moment) = rounded else { return self.encoded(at, NO_DATE.as_bytes()) };
        let millis = moment.time().duration_since(Time::MIN).as_millis() as i64;
        let separator = match style {
            NumberStyle::Time => return self.duration(at, millis),
            NumberStyle::DateTime => b'T',
            _ if millis == 0 => return self.begin(at).map(|out| _ = write!(out, "{}", moment.date())),
            NumberStyle::Date => b' ',
            _ => b'T',
        };
        let out = self.begin(at)?;
        let _ = write!(out, "{}{}", moment.date(), char::from(separator));
        write_clock(millis, out);
        Ok(())
    }

    /// Below 24 hours, it is a time of day.
    pub fn duration(&mut self, at: Position, millis: i64) -> Result<(), Failure> {
        self.begin(at).map(|out| write_clock(millis, out))
    }
}

/// Writing to a `Vec` cannot fail, here or elsewhere in this file.
fn write_clock(millis: i64, out: &mut Vec<u8>) {
    let (sign, millis) = (if millis < 0 { "-" } else { "" }, millis.unsigned_abs());
    let seconds = millis / 1000;
    let _ = write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if millis % 1000 != 0 {
        let _ = write!(out, ".{:03}", millis % 1000);
    }
}

/// Whether `text` is what [`write_number`] would write.
#[inline(always)]
fn is_shortest_form(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let points = digits.iter().filter(|byte| **byte == b'.').count();
    let has_only_digits = digits.iter().filter(|byte| byte.is_ascii_digit()).count() + points == digits.len();
    let starts_well = matches!(digits, [b'1'..=b'9', ..] | [b'0', b'.', ..]) || text == b"0";
    let ends_well = points == 0 || points == 1 && matches!(digits.last(), Some(b'1'..=b'9'));
    digits.len() <= SIGNIFICANT_DIGITS && has_only_digits && starts_well && ends_well
}

fn write_number(number: f64, out: &mut Vec<u8>) {
    let start = out.len();
    // The shortest form that reads back as the same number mostly has few enough digits.
    let _ = write!(out, "{}", number + 0.0);
    if out.len() - start > SIGNIFICANT_DIGITS {
        out.truncate(start);
        let rounded = format!("{number:.*e}", SIGNIFICANT_DIGITS - 1).parse().unwrap_or(number);
        let _ =
            if (1e-20..1e38).contains(&rounded.abs()) { write!(out, "{rounded}") } else { write!(out, "{rounded:e}") };
    }
}

/// A column's letters, such as `AB` for 27.
pub fn column_name(column: u32) -> String {
    let letter = char::from(b'A' + (column % 26) as u8);
    (column / 26).checked_sub(1).map_or_else(|| letter.into(), |higher| format!("{}{letter}", column_name(higher)))
}
