//! Turns the records of a CSV chunk into rows.

use std::borrow::Cow;
use std::ops::Range;

use super::batch::Checker;
use super::header::{self, HeaderNames, Repeat};
use super::table::Records;
use crate::format::csv::{Dialect, Field, Stop, Tokenizer, is_blank};
use crate::format::lines::LineEnds;
use crate::format::source::{Chunk, Ending};
use crate::profile::table::{Cell, Table, TypeLayout};
use crate::report::escape::shown;
use crate::report::{Failure, FailureKind, counted};
use crate::rules::fault::Detail;
use crate::rules::row::{Row, State};

/// How many fields the records of one file have. Those past the data must be empty.
#[derive(Clone, Copy, Debug)]
pub enum Width {
    /// Each has so many more than its type.
    Own { extra: usize },
    /// All have this many, as a spreadsheet saves records of several types.
    Padded(usize),
    /// As the header line has them.
    Header { named: usize, total: usize },
    /// No header says how many a pipeline's rows have, so any that reach its last field will do.
    AtLeast,
}

impl Width {
    /// The fields that must be there and be empty, for a record of a type that is `own` wide.
    #[inline]
    fn padding(self, own: usize, found: usize) -> Range<usize> {
        match self {
            Self::Own { extra } => own..own + extra,
            Self::Padded(total) => own..total.max(own),
            Self::Header { named, total } => named..total,
            Self::AtLeast => found.max(own)..found.max(own),
        }
    }

    #[inline]
    pub fn fits(self, own: usize, text: &str, fields: &[Field]) -> bool {
        let padding = self.padding(own, fields.len());
        padding.end == fields.len() && is_blank(text, &fields[padding])
    }
}

#[inline(always)]
fn is_good(cell: &Cell, field: &Field, text: &str) -> bool {
    field.plain(text).is_some_and(|(rest, length)| cell.screen.passes(rest, length))
}

#[inline(always)]
fn trimmed<'a>(cell: &Cell, field: &Field, text: &'a str) -> &'a str {
    let value = field.text(text, cell.trim);
    if cell.trims_quoted { value.trim_matches([' ', '\t']) } else { value }
}

pub struct CsvRecords<'a> {
    /// Its own where the header line moved or named the columns.
    pub table: Cow<'a, Table>,
    pub dialect: Dialect,
    pub width: Width,
    pub pads_short_rows: bool,
    pub ignores_extra: bool,
    /// The names that the header line has.
    pub header: HeaderNames,
    /// A pipeline config's: a row that starts with these is skipped.
    pub skipped_start: Option<&'a [String]>,
}

impl Records for CsvRecords<'_> {
    const NOUN: &'static str = "rows";

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        let cut = self.dialect.cut(bytes)?;
        if !self.has_one_column() {
            return Some(cut);
        }
        // Whether blank lines are values depends on what follows them, so they stay with that.
        let content = bytes[..cut].trim_ascii_end().len();
        (content > 0).then(|| content + LineEnds::ASCII.first(&bytes[content..]).next)
    }

    fn read(&self, chunk: &Chunk, checker: &mut Checker<'_>) -> Result<u32, Stop> {
        let (text, ending) = chunk.text();
        let values_end = if self.has_one_column() { text.trim_ascii_end().len() } else { 0 };
        let mut tokenizer = Tokenizer::new(text.as_bytes(), &self.dialect, &ending);
        let (mut fields, mut row) = (Vec::new(), Row::new(self.table.widest_row()));
        let table = &*self.table;
        // The usual row of a file with one type: no more to do than a glance at each value.
        let glances = table
            .types
            .first()
            .filter(|layout| !table.typed && self.skipped_start.is_none() && checker.screens_suffice(layout));
        let glances = glances
            .map(|layout| (&layout.cells[..], self.width.padding(layout.width, 0)))
            .filter(|(_, padding)| padding.is_empty());
        while let Some(record) = tokenizer.next(&mut fields)? {
            if let Some((cells, padding)) = &glances
                && fields.len() == padding.end
                && record.has_line_end
                && cells.iter().all(|cell| is_good(cell, &fields[cell.span.start], text))
                && !is_blank(text, &fields)
                && self.header.repeat_in(text, &fields).is_none()
            {
                checker.pass();
                continue;
            }
            if !checker.begin(record.line, record.has_line_end) {
                continue;
            }
            if record.is_comment {
                checker.skip();
            } else if is_blank(text, &fields) && (record.span.start >= values_end || fields.len() > 1) {
                checker.blank(record.span);
            } else if let Some(repeat) = self.header_in(text, &fields) {
                if repeat == Repeat::Reordered {
                    let message = "a second header has the columns in another order; files may have been joined";
                    return Err((Failure::new(FailureKind::Malformed, message), record.line));
                }
                checker.batch.has_header = true;
                match self.skipped_start {
                    Some(_) => checker.skip(),
                    None => checker.refuse(None, record.span, self.table.header_rule, || {
                        "this row is a header, where data belongs; files may have been joined".to_owned()
                    }),
                }
            } else if let Some(kind) = self.kind(text, &fields) {
                let layout = &self.table.types[kind];
                if self.width.fits(layout.width, text, &fields) || self.tolerates_width(layout, text, &fields, checker)
                {
                    self.fill(&mut row, layout, text, &fields);
                    checker.check(kind, &mut row, record.span).map_err(|failure| (failure, record.line))?;
                } else {
                    let is_cut_off = !record.has_line_end && matches!(ending, Ending::End);
                    checker.refuse(Some(kind), record.span, layout.width_rule, || {
                        self.wrong_width(layout, text, &fields, is_cut_off)
                    });
                }
            } else {
                checker.refuse(None, record.span, self.table.record_type_rule, || {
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

    fn delimiter(&self) -> Option<u8> {
        <[u8; 1]>::try_from(self.dialect.delimiter.as_bytes()).ok().map(|[byte]| byte)
    }
}

impl CsvRecords<'_> {
    pub fn has_one_column(&self) -> bool {
        !self.table.typed && self.width.padding(self.table.types[0].width, 2) == (1..1)
    }

    /// For a row of the wrong width: whether the profile takes it all the same.
    fn tolerates_width(&self, layout: &TypeLayout, text: &str, fields: &[Field], checker: &mut Checker<'_>) -> bool {
        let Some(extra) = fields.get(self.width.padding(layout.width, fields.len()).start..) else {
            return self.pads_short_rows;
        };
        let has_extra = !is_blank(text, extra);
        if self.ignores_extra && has_extra && matches!(self.width, Width::Header { .. }) {
            let message = "the row has more values than the header has names, and the last are ignored; \
                           if a value holds the delimiter, it must be in quotes";
            checker.batch.faults.add(self.table.unnamed_rule, || message.to_owned());
        }
        self.ignores_extra || self.pads_short_rows && !has_extra
    }

    #[inline]
    fn header_in(&self, text: &str, fields: &[Field]) -> Option<Repeat> {
        let starts_with = |names: &[String]| {
            (1..=fields.len()).contains(&names.len())
                && fields.iter().zip(names).all(|(field, name)| header::name(field.text(text, true)) == name)
        };
        self.header
            .repeat_in(text, fields)
            .or_else(|| self.skipped_start.is_some_and(starts_with).then_some(Repeat::InOrder))
    }

    #[inline(always)]
    pub fn kind(&self, text: &str, fields: &[Field]) -> Option<usize> {
        if !self.table.typed {
            return Some(0);
        }
        self.table.types.iter().position(|layout| {
            layout.selector.iter().all(|condition| {
                let cell = &layout.cells[condition.column];
                let field = fields.get(cell.span.start);
                field.is_some_and(|field| condition.is_met_by(&layout.record, trimmed(cell, field, text), State::Read))
            })
        })
    }

    #[inline]
    fn fill<'c>(&self, row: &mut Row<'c>, layout: &TypeLayout, text: &'c str, fields: &[Field]) {
        for (column, cell) in layout.cells.iter().enumerate() {
            match fields.get(cell.span.clone()).and_then(<[_]>::first) {
                None => row.set(column, ""),
                Some(field) if field.escaped => {
                    self.dialect.unescape(field, trimmed(cell, field, text), row.rewrite(column, State::Read))
                }
                Some(field) if is_good(cell, field, text) => row.set_screened(column, field.text(text, false), true),
                Some(field) => row.set(column, trimmed(cell, field, text)),
            }
        }
    }

    fn wrong_width(&self, layout: &TypeLayout, text: &str, fields: &[Field], is_cut_off: bool) -> Detail {
        let (found, padding) = (fields.len(), self.width.padding(layout.width, fields.len()));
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
