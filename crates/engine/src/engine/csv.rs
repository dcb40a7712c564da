//! Turns the records of a CSV chunk into rows.

use std::borrow::Cow;
use std::ops::Range;

use super::checker::Checker;
use super::reader::{Decoded, RecordReader};
use super::sheet_cell::{self, Sheet};
use crate::format::csv::repeated_header::{self, HeaderNames, Repeat};
use crate::format::csv::{Dialect, Field, Tokenizer, is_blank};
use crate::format::footer::{LineFormat, LineValue};
use crate::format::lines::LineEnds;
use crate::format::source::{Ending, ReadError};
use crate::format::workbook::sheet_text::MARGIN_MARK;
use crate::profile::table::{FieldLayout, Table, TypeLayout};
use crate::report::escape::shown;
use crate::report::{Failure, FailureKind, counted};
use crate::rules::batch::{Cell, CellState, CellWriter};
use crate::rules::fault::Detail;
use crate::rules::screen::Screen;

/// How many fields the records of one file have. Fields beyond the data must be empty.
#[derive(Clone, Copy, Debug)]
pub enum Width {
    /// Each record has the fields of its type, and then `extra` empty ones.
    OfType { extra: usize },
    /// Every record has this many fields, as when a spreadsheet saves records of several types.
    Padded(usize),
    /// Every record has `total` fields, of which the header names the first `named`.
    Header { named: usize, total: usize },
    /// For a pipeline config without a header: any row that reaches the config's last field is wide enough.
    AtLeast,
}

impl Width {
    /// The fields that must be present and empty, in a record of `found` fields whose type has `type_width`.
    #[inline]
    fn padding(self, type_width: usize, found: usize) -> Range<usize> {
        match self {
            Self::OfType { extra } => type_width..type_width + extra,
            Self::Padded(total) => type_width..total.max(type_width),
            Self::Header { named, total } => named..total,
            Self::AtLeast => found.max(type_width)..found.max(type_width),
        }
    }

    #[inline]
    pub fn fits(self, type_width: usize, text: &str, fields: &[Field]) -> bool {
        let padding = self.padding(type_width, fields.len());
        padding.end == fields.len() && is_blank(text, &fields[padding])
    }
}

#[inline(always)]
fn pass_screens(screens: &[(usize, &Screen)], fields: &[Field], text: &str) -> bool {
    for &(index, screen) in screens {
        let Some(field) = fields.get(index) else { return false };
        let span = field.span();
        if field.escaped || !screen.passes(&text.as_bytes()[span.start..], span.end - span.start) {
            return false;
        }
    }
    true
}

#[inline(always)]
fn trimmed<'a>(layout: &FieldLayout, field: &Field, text: &'a str) -> &'a str {
    let value = field.text(text, layout.trim);
    if layout.trims_quoted { value.trim_matches([' ', '\t']) } else { value }
}

pub struct CsvReader<'a> {
    /// The profile's table, or a copy of it if the header line moved or added columns.
    pub table: Cow<'a, Table>,
    pub dialect: Dialect,
    pub width: Width,
    pub pads_short_rows: bool,
    pub ignores_extra: bool,
    /// The names that the header line has.
    pub header: HeaderNames,
    /// For a pipeline config: a row that starts with these names is a header, and is skipped.
    pub header_prefix: Option<&'a [String]>,
    /// Set if the text was made from a sheet.
    pub sheet: Option<Sheet>,
    /// On a sheet, the fields within the table that the header has no name for.
    pub unnamed: Vec<usize>,
}

impl RecordReader for CsvReader<'_> {
    fn path_segment(&self) -> &'static str {
        "rows"
    }

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        let cut = self.dialect.cut(bytes)?;
        if !self.has_one_column() {
            return Some(cut);
        }
        // In a file of one column, a blank line is an empty value only if more values follow. So blank lines
        // stay in the same chunk as the line after them.
        let content = bytes[..cut].trim_ascii_end().len();
        (content > 0).then(|| content + LineEnds::ASCII.first(&bytes[content..]).next)
    }

    fn read(&self, chunk: &Decoded<'_>, checker: &mut Checker<'_>) -> Result<u32, ReadError> {
        let (text, ending) = (chunk.text, &chunk.ending);
        let values_end = if self.has_one_column() { text.trim_ascii_end().len() } else { 0 };
        let mut tokenizer = Tokenizer::new(text.as_bytes(), &self.dialect, ending);
        let (mut fields, table) = (Vec::new(), &*self.table);
        // In a file with one record type, a row that passes all its screens needs no further checks.
        let setup = checker.setup;
        let padding = self.width.padding(table.types[0].width, 0);
        let has_fast_path =
            setup.needs_only_screens() && self.sheet.is_none() && self.header_prefix.is_none() && padding.is_empty();
        let screens = &setup.types[0].screens[..];
        while let Some(record) = tokenizer.next(&mut fields)? {
            if has_fast_path
                && fields.len() == padding.end
                && record.has_line_end
                && pass_screens(screens, &fields, text)
                && !is_blank(text, &fields)
                && self.header.repeat_in(text, &fields).is_none()
            {
                checker.count_passed();
                continue;
            }
            if !checker.begin_line(record.line, record.has_line_end) {
                continue;
            }
            if record.is_comment {
                checker.count_skipped();
            } else if is_blank(text, &fields) && (record.span.start >= values_end || fields.len() > 1) {
                checker.add_blank(record.span);
            } else if let Some(repeat) = self.header_in(text, &fields) {
                if repeat == Repeat::Reordered {
                    let message = "a second header has the columns in another order; files may have been joined";
                    return Err(ReadError::new(Failure::new(FailureKind::Malformed, message), record.line));
                }
                checker.checked.chunk.has_header = true;
                match self.header_prefix {
                    Some(_) => checker.count_skipped(),
                    None => checker.add_unreadable(None, record.span, self.table.header_rule, || {
                        "this row is a header, where data belongs; files may have been joined".to_owned()
                    }),
                }
            } else if let Some(record_type) = self.record_type(text, &fields) {
                let layout = &self.table.types[record_type];
                if self.sheet.is_some() {
                    self.add_sheet_row(record_type, record.span, text, &fields, checker);
                } else if self.width.fits(layout.width, text, &fields)
                    || self.tolerates_width(layout, text, &fields, checker)
                {
                    if self.table.has_sensitive && !self.width.fits(layout.width, text, &fields) {
                        checker.mark_misshapen(record_type);
                    }
                    let cell = |column: &FieldLayout, writer: CellWriter<'_>| self.cell(column, text, &fields, writer);
                    if !has_fast_path && pass_screens(&setup.types[record_type].screens, &fields, text) {
                        checker.add_screened_row(record_type, record.span, |index| fields[index].span(), cell);
                    } else {
                        let columns = layout.fields.iter();
                        checker.add_row(record_type, record.span, columns, |column, writer, _, _| cell(column, writer));
                    }
                } else {
                    let is_cut_off = !record.has_line_end && matches!(ending, Ending::End);
                    checker.add_unreadable(Some(record_type), record.span, layout.width_rule, || {
                        self.wrong_width(layout, text, &fields, is_cut_off)
                    });
                }
            } else {
                checker.add_unreadable(None, record.span, self.table.record_type_rule, || {
                    let first = fields.first().map_or("", |field| field.text(text, true));
                    format!(
                        "the record, which starts with {}, is of no known type",
                        shown(first, self.table.has_sensitive)
                    )
                });
            }
        }
        Ok(tokenizer.position().1)
    }

    fn values(&self, chunk: &Decoded<'_>, raw: Range<usize>, layout: &TypeLayout) -> Vec<String> {
        let (text, mut fields) = (&chunk.text[raw], Vec::new());
        let _ = Tokenizer::new(text.as_bytes(), &self.dialect, &Ending::End).next(&mut fields);
        let values = self.dialect.values(text, &fields);
        layout.fields.iter().map(|field| values.get(field.span.clone()).unwrap_or_default().concat()).collect()
    }

    fn has_multi_line_rows(&self) -> bool {
        self.sheet.is_none()
    }

    fn delimiter(&self) -> Option<u8> {
        let delimiter = self.sheet.as_ref().map_or(&self.dialect.delimiter, |sheet| &sheet.stated_delimiter);
        <[u8; 1]>::try_from(delimiter.as_bytes()).ok().map(|[byte]| byte)
    }

    fn cell_names(&self) -> Vec<String> {
        self.sheet.as_ref().map(|sheet| sheet.cell_names(&self.table)).unwrap_or_default()
    }
}

impl CsvReader<'_> {
    pub fn has_one_column(&self) -> bool {
        !self.table.has_record_types && self.width.padding(self.table.types[0].width, 2) == (1..1)
    }

    fn add_sheet_row(
        &self,
        record_type: usize,
        raw: Range<usize>,
        text: &str,
        fields: &[Field],
        checker: &mut Checker<'_>,
    ) {
        let layout = &self.table.types[record_type];
        let mut outside = self.unnamed.iter().copied().chain(self.width.padding(layout.width, 0).start..fields.len());
        let has_value =
            |index| fields.get(index).is_some_and(|field: &Field| !field.text(text, false).trim().is_empty());
        let is_beside_table = text.get(raw.clone()).is_some_and(|row| row.trim_end().ends_with(MARGIN_MARK));
        if is_beside_table && self.ignores_extra {
            return checker.count_skipped();
        } else if is_beside_table || !self.ignores_extra && outside.any(has_value) {
            let message = "the row has a value in a column that the table lacks; \
                           remove it, or state \"extraColumns\": \"ignore\"";
            return checker.add_unreadable(Some(record_type), raw, layout.width_rule, || message.to_owned());
        }
        let columns = layout.fields.iter().zip(layout.record.columns.iter().zip(&layout.record.actions));
        checker.add_row(record_type, raw, columns, |(field_layout, (column, actions)), writer, faults, place| {
            match fields.get(field_layout.span.start).filter(|_| field_layout.span.end > 0) {
                Some(field) if !field.quoted && !field.span().is_empty() => {
                    let (cell, problem) = sheet_cell::read(text, field.span(), column, actions, writer);
                    if let Some(problem) = problem {
                        faults.add(place, column.rules.type_rule, || problem.explain(field.text(text, false)));
                    }
                    cell
                }
                _ => self.cell(field_layout, text, fields, writer),
            }
        });
    }

    /// Whether the profile accepts a row even though it has the wrong width.
    fn tolerates_width(&self, layout: &TypeLayout, text: &str, fields: &[Field], checker: &mut Checker<'_>) -> bool {
        let Some(extra) = fields.get(self.width.padding(layout.width, fields.len()).start..) else {
            return self.pads_short_rows;
        };
        let has_extra = !is_blank(text, extra);
        if self.ignores_extra && has_extra && matches!(self.width, Width::Header { .. }) {
            let message = "the row has more values than the header has names, and the last are ignored; \
                           if a value holds the delimiter, it must be in quotes";
            checker.add_fault(self.table.unnamed_rule, || message.to_owned());
        }
        self.ignores_extra || self.pads_short_rows && !has_extra
    }

    #[inline]
    fn header_in(&self, text: &str, fields: &[Field]) -> Option<Repeat> {
        let starts_with = |names: &[String]| {
            (1..=fields.len()).contains(&names.len())
                && fields.iter().zip(names).all(|(field, name)| repeated_header::name(field.text(text, true)) == name)
        };
        self.header
            .repeat_in(text, fields)
            .or_else(|| self.header_prefix.is_some_and(starts_with).then_some(Repeat::InOrder))
    }

    #[inline(always)]
    pub fn record_type(&self, text: &str, fields: &[Field]) -> Option<usize> {
        if !self.table.has_record_types {
            return Some(0);
        }
        self.table.types.iter().position(|layout| {
            layout.selector.iter().all(|condition| {
                let column = &layout.fields[condition.column];
                let is_met = |value| condition.is_met_by(&layout.record.columns, value, CellState::AsRead, None);
                fields.get(column.span.start).is_some_and(|field| is_met(trimmed(column, field, text)))
            })
        })
    }

    #[inline(always)]
    fn cell(&self, layout: &FieldLayout, text: &str, fields: &[Field], writer: CellWriter<'_>) -> Cell {
        let Some(field) = fields.get(layout.span.start).filter(|_| layout.span.end > 0) else {
            return Cell::default();
        };
        let span = field.span();
        let may_be_padding = |at: usize| text.as_bytes().get(at).is_some_and(|byte| *byte <= b' ');
        let may_be_padded = may_be_padding(span.start) | may_be_padding(span.end.wrapping_sub(1));
        if field.escaped | may_be_padded & (span.start != span.end) {
            return self.unusual_cell(layout, text, field, writer);
        }
        Cell::in_input(span)
    }

    #[inline(never)]
    fn unusual_cell(&self, layout: &FieldLayout, text: &str, field: &Field, writer: CellWriter<'_>) -> Cell {
        let mut value = trimmed(layout, field, text);
        // On a sheet, quotes only say that a cell is text.
        if self.dialect.is_sheet && layout.trim {
            value = value.trim_matches(' ');
        }
        if field.escaped {
            return writer.text(CellState::AsRead, |out| self.dialect.unescape(field, value, out));
        }
        let start = value.as_ptr().addr() - text.as_ptr().addr();
        Cell::in_input(start..start + value.len())
    }

    fn wrong_width(&self, layout: &TypeLayout, text: &str, fields: &[Field], is_cut_off: bool) -> Detail {
        let found = fields.len();
        let padding = self.width.padding(layout.width, fields.len());
        let hint = if found < padding.start {
            is_cut_off.then_some("the file ends in the middle of this record, and may be cut off")
        } else if found < padding.end {
            Some("the header or the other records end with a delimiter, so this one may have lost a value")
        } else if is_blank(text, &fields[padding.start..]) {
            Some("either a value holds an unquoted delimiter, or this record ends with a delimiter and others don't")
        } else {
            Some("a value that holds the delimiter, such as a number with a comma, must be in quotes")
        };
        let message = if found == padding.end {
            format!("the row has values past its {}", counted(padding.start, "field"))
        } else {
            format!("the row has {} instead of {}", counted(found, "field"), padding.end)
        };
        Detail::hinted(message, hint.map(String::from))
    }
}

impl LineFormat for CsvReader<'_> {
    fn line_ends(&self) -> LineEnds {
        LineEnds::ASCII
    }

    fn is_blank(&self, line: &[u8]) -> bool {
        self.dialect.is_blank(line)
    }

    fn cells(&self, line: &str) -> Option<Vec<LineValue>> {
        let mut fields = Vec::new();
        let _ = Tokenizer::new(line.as_bytes(), &self.dialect, &Ending::End).next(&mut fields);
        let layout = self.record_type(line, &fields).map(|record_type| &self.table.types[record_type]);
        let is_known = layout.is_some_and(|layout| !layout.selector.is_empty());
        let mut cells = self.dialect.cells(line).filter(|_| !is_known && !self.has_one_column())?;
        for ((field, column), actions) in layout
            .into_iter()
            .flat_map(|layout| layout.fields.iter().zip(&layout.record.columns).zip(&layout.record.actions))
        {
            if let Some([cell]) = cells.get_mut(field.span.clone()) {
                if column.rules.lists(&cell.text) && !cell.text.is_empty() {
                    return None;
                }
                cell.is_in_number_column = column.rules.value_type.is_number() || !actions.is_empty();
            }
        }
        Some(cells)
    }

    fn record_starts(&self, bytes: &[u8]) -> Vec<usize> {
        self.dialect.record_starts(bytes)
    }
}
