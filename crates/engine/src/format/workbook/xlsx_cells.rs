//! The cells of an .xlsx sheet. Those in the spelling that nearly all programs write are scanned straight from
//! the buffer, and any other goes through the XML parser.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};

use super::book::Cells;
use super::failure::damaged;
use super::number_format::Styles;
use super::shared_strings::SharedStrings;
use super::sheet_text::{Position, SheetText};
use super::xml::{Node, Xml};
use crate::format::MAX_COLUMNS;
use crate::report::Failure;

/// What a workbook's sheets share.
#[derive(Default)]
pub struct Context {
    pub strings: SharedStrings,
    pub styles: Styles,
    pub is_1904: bool,
    /// The writer has not calculated its formulas: it asks for that to be done on opening, or on demand.
    pub is_uncalculated: bool,
}

/// A `<c>` element.
struct StoredCell<'a> {
    at: Position,
    style: u32,
    /// Its `t` attribute.
    kind: &'a [u8],
    value: Option<&'a [u8]>,
    has_formula: bool,
}

pub struct XlsxCells<'a> {
    xml: Xml<'a>,
    context: &'a Context,
    /// Where a cell stands that doesn't say so itself.
    next: Position,
    next_row: u32,
    /// Whether the parser has just read a tag in a row, and so has taken nothing of what follows.
    may_scan: bool,
    value: String,
    /// For each column, the first row below an array formula that has not been calculated. Only the first cell
    /// of such a formula's range has the formula.
    array_ends: Vec<u32>,
}

impl Cells for XlsxCells<'_> {
    fn advance(&mut self, out: &mut SheetText) -> Result<bool, Failure> {
        out.is_1904 = self.context.is_1904;
        self.read(out)
            .map_err(|failure| if failure.kind.is_input_error() { self.xml.root_cause(failure) } else { failure })
    }
}

impl<'a> XlsxCells<'a> {
    pub fn new(xml: Xml<'a>, context: &'a Context) -> Self {
        Self {
            xml,
            context,
            next: Position::default(),
            next_row: 0,
            may_scan: false,
            value: String::new(),
            array_ends: Vec::new(),
        }
    }

    fn read(&mut self, out: &mut SheetText) -> Result<bool, Failure> {
        if self.may_scan && self.array_ends.is_empty() {
            let (buffered, written) = (self.xml.buffered(), out.bytes.len());
            let mut rest = buffered;
            while let Some((cell, after)) = scan_cell(rest) {
                self.context.write(&cell, out)?;
                (self.next, rest) = (Position { column: cell.at.column + 1, ..cell.at }, after);
                // One row can repeat a long shared text thousands of times.
                if out.bytes.len() - written > buffered.len() {
                    break;
                }
            }
            self.xml.consume(buffered.len() - rest.len());
        }
        self.may_scan = false;
        let is_section = self.xml.depth == 1;
        match self.xml.next()? {
            Node::Open(tag) if is_section && tag.name() != "sheetData" => self.xml.skip_element()?,
            Node::Open(tag) if tag.name() == "row" => {
                let row = tag.number("r")?.map_or(self.next_row, |number| number.wrapping_sub(1));
                (self.next, self.next_row) = (Position { row, column: 0 }, row.saturating_add(1));
                self.may_scan = true;
            }
            Node::Open(tag) if tag.name() == "c" => {
                let whole = |name: Cow<'_, str>| {
                    position(name.as_bytes()).filter(|(_, rest)| rest.is_empty()).map(|(at, _)| at)
                };
                let at =
                    tag.get("r").map_or(Some(self.next), whole).ok_or_else(|| damaged("a cell has no valid name"))?;
                let (style, kind) = (tag.number("s")?.unwrap_or(0), tag.get("t").unwrap_or_default().into_owned());
                self.read_cell(StoredCell { at, style, kind: kind.as_bytes(), value: None, has_formula: false }, out)?;
                self.next = Position { column: at.column.saturating_add(1), ..at };
                self.may_scan = true;
            }
            Node::End => return Ok(false),
            _ => {}
        }
        Ok(true)
    }

    fn read_cell(&mut self, mut cell: StoredCell<'_>, out: &mut SheetText) -> Result<(), Failure> {
        let (depth, mut has_value) = (self.xml.depth, false);
        while self.xml.depth >= depth {
            let Node::Open(tag) = self.xml.next()? else { continue };
            if let name @ ("v" | "is") = tag.name() {
                let leaf = (name == "is").then_some("t");
                self.value.clear();
                self.xml.text_within(leaf, "rPh", &mut self.value)?;
                has_value = true;
            } else {
                cell.has_formula |= tag.name() == "f";
                if self.context.is_uncalculated
                    && tag.get("t").is_some_and(|kind| kind == "array")
                    && let Some(last) =
                        tag.get("ref").and_then(|range| Some(position(range.split_once(':')?.1.as_bytes())?.0))
                {
                    let end = (last.column as usize).min(MAX_COLUMNS) + 1;
                    self.array_ends.resize(self.array_ends.len().max(end), 0);
                    self.array_ends.get_mut(cell.at.column as usize..end).unwrap_or_default().fill(last.row + 1);
                }
                self.xml.skip_element()?;
            }
        }
        cell.has_formula |= self.array_ends.get(cell.at.column as usize).is_some_and(|end| cell.at.row < *end);
        self.context.write(&StoredCell { value: has_value.then_some(self.value.as_bytes()), ..cell }, out)
    }
}

impl Context {
    #[inline(always)]
    fn write(&self, cell: &StoredCell<'_>, out: &mut SheetText) -> Result<(), Failure> {
        let (at, value) = (cell.at, cell.value.unwrap_or_default());
        // XlsxWriter stores 0 as the result of every formula.
        let lacks_result = || match cell.kind {
            b"str" | b"inlineStr" => cell.value.is_none(),
            _ => value.is_empty() || self.is_uncalculated && value == b"0",
        };
        let text = || str::from_utf8(value).map_err(|_| damaged("a cell is not UTF-8"));
        match cell.kind {
            _ if cell.has_formula && lacks_result() => out.no_result(at),
            _ if value.is_empty() => Ok(()),
            b"" | b"n" => out.number_text(at, value, self.styles.get(cell.style)),
            b"s" => {
                let number = digits(value.trim_ascii()).filter(|(_, rest)| rest.is_empty());
                out.encoded(at, self.strings.get(number.map_or(u32::MAX, |(number, _)| number))?)
            }
            b"str" | b"inlineStr" => out.text(at, &unescaped(text()?)),
            b"b" => out.boolean(at, !matches!(value.trim_ascii(), b"0" | b"false")),
            b"e" => out.error(at, text()?),
            b"d" => match text()?.trim().trim_end_matches('Z') {
                text if let Ok(moment) = text.parse::<DateTime>() => {
                    out.moment(at, moment, self.styles.get(cell.style))
                }
                text if let Ok(time) = text.parse::<Time>() => out.duration(at, millis(time.duration_since(Time::MIN))),
                text if let Ok(duration) = text.parse() => out.duration(at, millis(duration)),
                text => out.text(at, text),
            },
            _ => Err(damaged("a cell has an unknown type")),
        }
    }
}

pub fn millis(duration: SignedDuration) -> i64 {
    duration.as_millis_f64().round() as i64
}

/// The cell that `bytes` start with, and what follows it. `None` leaves it to the XML parser.
#[inline(always)]
fn scan_cell(bytes: &[u8]) -> Option<(StoredCell<'_>, &[u8])> {
    let (at, rest) = position(bytes.strip_prefix(b"<c r=\"")?)?;
    let (style, rest) = rest.strip_prefix(b"\" s=\"").map_or(Some((0, rest)), digits)?;
    let (kind, rest) = match rest.strip_prefix(b"\" t=\"") {
        Some(rest) => rest.split_at(rest.iter().position(|byte| !byte.is_ascii_alphabetic())?),
        None => (&[][..], rest),
    };
    let (value, rest) = if let Some(rest) = rest.strip_prefix(b"\"><v>") {
        let (value, rest) = until_tag(rest)?;
        (Some(value), rest.strip_prefix(b"</v></c>")?)
    } else if let Some(rest) = rest.strip_prefix(b"\"><is>") {
        let (value, rest) = plain_text(rest)?;
        (Some(value), rest.strip_prefix(b"</is></c>")?)
    } else {
        (None, rest.strip_prefix(b"\"/>").or_else(|| rest.strip_prefix(b"\" />"))?)
    };
    Some((StoredCell { at, style, kind, value, has_formula: false }, rest))
}

/// The content of the `<t>` element that `bytes` start with, and what follows the element.
#[inline(always)]
pub fn plain_text(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = bytes.strip_prefix(b"<t>").or_else(|| bytes.strip_prefix(b"<t xml:space=\"preserve\">"))?;
    let (text, rest) = until_tag(rest)?;
    Some((text, rest.strip_prefix(b"</t>")?))
}

/// Stops early at what XML would change: an entity, or a carriage return.
#[inline(always)]
fn until_tag(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|byte| matches!(byte, b'<' | b'&' | b'\r')).map(|end| bytes.split_at(end))
}

#[inline(always)]
fn digits(mut bytes: &[u8]) -> Option<(u32, &[u8])> {
    let mut number = u32::from(bytes.split_off_first().filter(|byte| byte.is_ascii_digit())? - b'0');
    while let [digit @ b'0'..=b'9', rest @ ..] = bytes {
        (number, bytes) = (number.checked_mul(10)?.checked_add((digit - b'0').into())?, rest);
    }
    Some((number, bytes))
}

/// Reads a cell's name, such as `C7`.
#[inline(always)]
fn position(mut bytes: &[u8]) -> Option<(Position, &[u8])> {
    let mut column = 0_u32;
    while let [letter @ b'A'..=b'Z', rest @ ..] = bytes {
        (column, bytes) = (column.checked_mul(26)?.checked_add((letter - b'A' + 1).into())?, rest);
    }
    let (row, rest) = digits(bytes)?;
    Some((Position { row: row.checked_sub(1)?, column: column.checked_sub(1)? }, rest))
}

/// Replaces each `_x000D_`, which stands for a character that XML cannot hold.
#[inline]
pub fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&b'_') {
        return text.into();
    }
    let (mut units, mut rest) = (Vec::new(), text);
    while let Some(c) = rest.chars().next() {
        let hex = rest.strip_prefix("_x").and_then(|rest| rest.get(..5)?.strip_suffix('_'));
        match hex.filter(|hex| !hex.starts_with('+')).and_then(|hex| u16::from_str_radix(hex, 16).ok()) {
            Some(unit) => {
                units.push(unit);
                rest = &rest["_x0000_".len()..];
            }
            None => {
                units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
                rest = &rest[c.len_utf8()..];
            }
        }
    }
    String::from_utf16_lossy(&units).into()
}
