//! .ods (OpenDocument 1.3, section 9). One part has all its sheets, so their cells are held in memory.

use std::collections::HashSet;

use jiff::civil::DateTime;

use super::book::{Book, Cells, MAX_SHEETS, SheetInfo};
use super::failure::{check_name, damaged, past_limit};
use super::number_format::{DIGIT, NumberStyle, is_quantity};
use super::shared_strings::SharedStrings;
use super::sheet_text::{DAY_MILLIS, Position, SheetText};
use super::xlsx_cells::millis;
use super::xml::{Node, Tag, Xml, push_text};
use crate::report::Failure;

const MAX_CELLS: usize = 5_000_000;

/// The most spaces that one element stands for in a text. Other cells are read from their values, and need few.
const MAX_TEXT_SPACES: u32 = 1 << 15;
const MAX_OTHER_SPACES: u32 = 32;

#[derive(Clone)]
enum Value {
    /// Its number among the shared strings.
    Text(u32),
    /// With the number of digits that it is padded to.
    Number(f64, u8),
    Moment {
        moment: DateTime,
        shows_time: bool,
    },
    Duration(i64),
    Boolean(bool),
    Error(Box<str>),
    NoResult,
}

#[derive(Default)]
pub struct Ods {
    sheets: Vec<SheetInfo>,
    /// For each sheet.
    cells: Vec<Vec<(Position, Value)>>,
    cell_count: usize,
    strings: SharedStrings,
}

/// The attributes of a cell.
struct CellTag {
    kind: String,
    value: String,
    has_formula: bool,
    repeats: u32,
}

impl CellTag {
    fn of(tag: &Tag<'_>) -> Result<Self, Failure> {
        // LibreOffice states an error in a second attribute of the same name.
        let kind = tag.all("value-type").reduce(|first, other| if other == "error" { other } else { first });
        let kind = kind.unwrap_or_default().into_owned();
        let value = tag.get(&format!("{kind}-value")).or_else(|| tag.get("value")).unwrap_or_default().into();
        let repeats = repeats(tag, "number-columns-repeated")?;
        Ok(Self { kind, value, has_formula: tag.get("formula").is_some(), repeats })
    }
}

fn repeats(tag: &Tag<'_>, attribute: &str) -> Result<u32, Failure> {
    Some(tag.number(attribute)?.unwrap_or(1))
        .filter(|count| *count > 0)
        .ok_or_else(|| damaged(format!("{attribute} is 0")))
}

impl Ods {
    pub fn open(mut xml: Xml<'_>) -> Result<Self, Failure> {
        let (mut book, mut style, mut hidden_styles) = (Self::default(), String::new(), HashSet::new());
        let mut row = 0_u32;
        loop {
            match xml.next()? {
                Node::Open(_) if hidden_styles.len() > MAX_SHEETS => return Err(past_limit("10,000 sheets")),
                Node::Open(tag) => match tag.name() {
                    "style" => style = tag.get("name").unwrap_or_default().into(),
                    "table-properties" if tag.get("display").is_some_and(|shown| shown == "false") => {
                        check_name(&style)?;
                        hidden_styles.insert(std::mem::take(&mut style));
                    }
                    "table" => {
                        let is_visible = tag.get("style-name").is_none_or(|style| !hidden_styles.contains(&*style));
                        let name = tag.get("name").unwrap_or_default().into();
                        SheetInfo { name, is_visible, has_cells: true }.add_to(&mut book.sheets)?;
                        book.cells.push(Vec::new());
                        row = 0;
                    }
                    "table-row" => {
                        let end = row.saturating_add(repeats(&tag, "number-rows-repeated")?);
                        let cells = book.read_row(&mut xml)?;
                        book.add_rows(std::mem::replace(&mut row, end)..end, &cells)?;
                    }
                    // These hold tables that are no sheets.
                    "shapes" | "dde-links" | "tracked-changes" => xml.skip_element()?,
                    _ => {}
                },
                Node::End => return Ok(book),
                _ => {}
            }
        }
    }

    fn make_room(&self, cells: usize) -> Result<(), Failure> {
        if self.cell_count + cells > MAX_CELLS { Err(past_limit("5,000,000 cells in an .ods file")) } else { Ok(()) }
    }

    fn add_rows(&mut self, rows: std::ops::Range<u32>, cells: &[(u32, Value)]) -> Result<(), Failure> {
        self.make_room(rows.len() * cells.len())?;
        self.cell_count += rows.len() * cells.len();
        let sheet = self.cells.last_mut().ok_or_else(|| damaged("a row stands outside any sheet"))?;
        for row in rows.take_while(|_| !cells.is_empty()) {
            sheet.extend(cells.iter().map(|(column, value)| (Position { row, column: *column }, value.clone())));
        }
        Ok(())
    }

    /// The cells that have a value, each with its column.
    fn read_row(&mut self, xml: &mut Xml<'_>) -> Result<Vec<(u32, Value)>, Failure> {
        let (depth, mut column, mut cells) = (xml.depth, 0_u32, Vec::new());
        while xml.depth >= depth {
            let Node::Open(tag) = xml.next()? else { continue };
            // A cell that a merged range covers is read like any other, as in the other formats.
            let tag = CellTag::of(&tag)?;
            let is_text = matches!(&*tag.kind, "string" | "") && tag.value.is_empty();
            let shown = shown_text(xml, if is_text { MAX_TEXT_SPACES } else { MAX_OTHER_SPACES })?;
            let end = column.saturating_add(tag.repeats);
            if let Some(value) = self.value(&tag, shown.as_deref())? {
                self.make_room(cells.len() + tag.repeats as usize)?;
                cells.extend((column..end).map(|column| (column, value.clone())));
            }
            column = end;
        }
        Ok(cells)
    }

    fn value(
        &mut self,
        CellTag { kind, value, has_formula, .. }: &CellTag,
        shown: Option<&str>,
    ) -> Result<Option<Value>, Failure> {
        let (has_text, shown) = (shown.is_some(), shown.unwrap_or_default());
        let unreadable = || damaged("a cell's value cannot be read");
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        // A code shows the number's digits with hyphens between them, or with zeros in front and some literal.
        let is_code = || {
            let digits: String = shown.chars().filter(char::is_ascii_digit).collect();
            let is_padded = digits.starts_with('0') && digits.trim_start_matches('0') == value && !is_digits(shown);
            shown.contains('-') && shown.split('-').all(is_digits)
                || is_padded
                    && shown.ends_with(|c: char| c.is_ascii_digit())
                    && !is_quantity(
                        &shown.chars().map(|c| if c.is_ascii_digit() { DIGIT } else { c }).collect::<String>(),
                    )
        };
        Ok(Some(match kind.as_str() {
            // LibreOffice stores a boolean so if the cell's format is a general one.
            "float" if matches!((&**value, shown), ("1", "TRUE") | ("0", "FALSE")) => Value::Boolean(value == "1"),
            "float" if is_code() && value.len() <= 15 && is_digits(value) => Value::Text(self.strings.push(shown)?),
            "float" | "percentage" | "currency" => {
                let is_padded = is_digits(shown) && shown.starts_with('0');
                Value::Number(
                    value.parse().map_err(|_| unreadable())?,
                    if is_padded { shown.len().min(40) as u8 } else { 0 },
                )
            }
            "date" => match value.trim_end_matches('Z').parse() {
                Ok(moment) => Value::Moment { moment, shows_time: shown.contains(':') },
                Err(_) => Value::Error("VALUE!".into()),
            },
            "time" => {
                let millis = millis(value.parse().map_err(|_| unreadable())?);
                // A time of day is stored with its days, which its format leaves out.
                let shown_hours = shown.split_once(':').and_then(|(hours, _)| hours.trim().parse::<i64>().ok());
                Value::Duration(if shown_hours.is_some_and(|hours| hours < 24) { millis % DAY_MILLIS } else { millis })
            }
            "boolean" => Value::Boolean(value == "true"),
            "error" => Value::Error(shown.chars().take(40).collect()),
            "" if *has_formula && !has_text => Value::NoResult,
            _ if !value.is_empty() => Value::Text(self.strings.push(value)?),
            _ if !shown.is_empty() => Value::Text(self.strings.push(shown)?),
            _ => return Ok(None),
        }))
    }
}

/// Reads to the end of a cell, and returns its paragraphs, if it has any, without comments and drawings.
fn shown_text(xml: &mut Xml<'_>, max_spaces: u32) -> Result<Option<String>, Failure> {
    let (depth, mut text, mut paragraphs) = (xml.depth, String::new(), 0);
    while xml.depth >= depth {
        let is_in_paragraph = xml.depth > depth;
        match xml.next()? {
            Node::Open(tag) => match tag.name() {
                "p" | "h" if !is_in_paragraph => {
                    push_text(&mut text, if paragraphs > 0 { "\n" } else { "" })?;
                    paragraphs += 1;
                }
                _ if !is_in_paragraph => xml.skip_element()?,
                "s" => push_text(&mut text, &" ".repeat(tag.number("c")?.unwrap_or(1).min(max_spaces) as usize))?,
                "tab" => push_text(&mut text, "\t")?,
                "line-break" => push_text(&mut text, "\n")?,
                _ => {}
            },
            Node::Text(part) if is_in_paragraph => push_text(&mut text, &part)?,
            _ => {}
        }
    }
    Ok((paragraphs > 0).then_some(text))
}

impl Book for Ods {
    fn sheets(&self) -> &[SheetInfo] {
        &self.sheets
    }

    fn cells(&mut self, sheet: usize) -> Result<Box<dyn Cells + '_>, Failure> {
        Ok(Box::new(OdsCells { strings: &self.strings, cells: self.cells[sheet].iter() }))
    }
}

struct OdsCells<'a> {
    strings: &'a SharedStrings,
    cells: std::slice::Iter<'a, (Position, Value)>,
}

impl Cells for OdsCells<'_> {
    fn advance(&mut self, out: &mut SheetText) -> Result<bool, Failure> {
        let Some(&(at, ref value)) = self.cells.next() else { return Ok(false) };
        match *value {
            Value::Text(number) => out.encoded(at, self.strings.get(number)?),
            Value::Number(number, ..2) => out.number(at, number, &NumberStyle::Number),
            Value::Number(number, width) => out.number(at, number, &NumberStyle::parse(&"0".repeat(width.into()))),
            Value::Moment { moment, shows_time } => {
                out.moment(at, moment, if shows_time { &NumberStyle::DateTime } else { &NumberStyle::Date })
            }
            Value::Duration(millis) => out.duration(at, millis),
            Value::Boolean(value) => out.boolean(at, value),
            Value::Error(ref name) => out.error(at, name),
            Value::NoResult => out.no_result(at),
        }?;
        Ok(true)
    }
}
