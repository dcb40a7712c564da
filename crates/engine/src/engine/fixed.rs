//! Turns the records of a fixed-width chunk into rows.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use super::batch::Checker;
use super::footer::{self, Lines};
use super::table::Records;
use crate::format::csv::Stop;
use crate::format::encoding::{Encoding, NOT_ASCII};
use crate::format::fixed::{Frame, Framer, Framing, TAIL_BYTES, trimmed};
use crate::format::lines::{self, LineEnds};
use crate::format::source::{Chunk, Ending, Source, as_utf8};
use crate::format::stored::{Flaw, Storage, TOO_LONG};
use crate::format::{MAX_RECORD_BYTES, nul, record_too_long};
use crate::profile::table::{Cell, FixedOptions, Table, TypeLayout};
use crate::report::escape::shown;
use crate::report::{Failure, Finding, counted, hex};
use crate::rules::decimal::Decimal;
use crate::rules::fault::Detail;
use crate::rules::row::{Row, State};

/// A file with no line end this far in has none.
const SIGHT_BYTES: usize = 1 << 20;

pub fn line_ends(encoding: Encoding) -> LineEnds {
    if encoding.is_ebcdic() { LineEnds::EBCDIC } else { LineEnds::ASCII }
}

pub struct FixedRecords<'a> {
    table: &'a Table,
    options: FixedOptions,
    encoding: Encoding,
    ascii_view: [u8; 256],
    framer: Framer,
    longest: usize,
    /// The length of every record, if all types have the same.
    uniform: Option<usize>,
    /// Whether every column of some type is a binary one, so that a record of NULs is a row of zeros.
    is_all_binary: bool,
}

/// One record. `text` has as many bytes as `raw`: it is the same text, or its ASCII view.
#[derive(Clone, Copy)]
struct View<'c, 'o> {
    raw: &'c [u8],
    text: &'c str,
    /// `text` and all of the chunk after it, for reading in whole windows.
    onward: &'c [u8],
    /// Whether `text` lacks none of its characters.
    is_exact: bool,
    /// Where each character starts, if positions count characters and some take several bytes.
    offsets: &'o [usize],
}

impl View<'_, '_> {
    fn length(&self) -> usize {
        self.offsets.len().checked_sub(1).unwrap_or(self.raw.len())
    }

    /// The bytes of these positions, as far as the record has them.
    #[inline]
    fn bytes(&self, span: &Range<usize>) -> Range<usize> {
        let offset = |position: usize| {
            if self.offsets.is_empty() {
                position.min(self.raw.len())
            } else {
                self.offsets[position.min(self.length())]
            }
        };
        offset(span.start)..offset(span.end)
    }
}

enum Unread {
    Undecodable(Failure),
    Flawed(Flaw),
}

impl<'a> FixedRecords<'a> {
    pub fn new(table: &'a Table, options: FixedOptions, encoding: Encoding, source: &mut Source<'_>) -> Self {
        let longest = table.types.iter().map(|layout| layout.width).max().unwrap_or(1);
        let uniform = table.types.iter().all(|layout| layout.width == longest).then_some(longest);
        let framer = Framer {
            framing: options.framing,
            ends: line_ends(encoding),
            in_chars: !options.raw,
            binary: options.binary,
            byte_order: options.byte_order,
        };
        let holds_zero =
            |cell: &Cell| cell.span.is_empty() || matches!(cell.stored.storage, Storage::Binary | Storage::Bytes);
        let is_all_binary = table.types.iter().any(|layout| layout.cells.iter().all(holds_zero));
        let mut records = Self {
            table,
            options,
            encoding,
            ascii_view: encoding.ascii_view(),
            framer,
            longest,
            uniform,
            is_all_binary,
        };
        if options.framing == Framing::Lines && uniform.is_some() && records.is_one_long_line(source) {
            records.framer.framing = Framing::Fixed;
        }
        records
    }

    /// The finding on a file whose descriptor words are not of the kind that the profile states.
    pub fn misframed(&self, source: &mut Source<'_>) -> Option<Finding> {
        let (start, ending) = self.framer.framing.has_descriptors().then(|| source.peek(SIGHT_BYTES))?;
        let fits = |length| self.table.types.iter().any(|layout| layout.width == length);
        let other = self.framer.better(start, !matches!(ending, Ending::More), fits)?;
        let keys = [
            (other.framing != self.framer.framing).then(|| format!("\"framing\": \"{}\"", other.framing)),
            (other.byte_order != self.framer.byte_order).then(|| format!("\"byteOrder\": \"{}\"", other.byte_order)),
        ];
        let keys = keys.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        let message =
            format!("the file's descriptor words are of another kind than the profile states; they fit {keys}");
        Some(Finding::on_file("recordLength", message))
    }

    fn is_one_long_line(&self, source: &mut Source<'_>) -> bool {
        let ends = self.framer.ends;
        if self.options.binary {
            // Any byte may look like a line end; one after each of the first records is no chance.
            let (mut bytes, _) = source.peek(8 * (self.longest + 2));
            while let Some(rest) = bytes.get(self.longest..).filter(|rest| !rest.is_empty()) {
                match ends.width(rest) {
                    0 => return !self.options.pad || ends.first(bytes).length > self.longest,
                    width => bytes = &rest[width..],
                }
            }
            return false;
        }
        let (start, _) = source.peek(self.longest * char::MAX_LEN_UTF8 + 1);
        if self.framer.length(&start[..ends.first(start).length]) <= self.longest {
            return false;
        }
        let (bytes, ending) = source.peek(SIGHT_BYTES.max(2 * self.longest * char::MAX_LEN_UTF8));
        let is_whole = matches!(ending, Ending::End);
        let line = if is_whole { self.without_final_line_end(bytes) } else { bytes };
        ends.first(line).length == line.len() && (!is_whole || self.framer.length(line).is_multiple_of(self.longest))
    }

    fn without_final_line_end<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        let is_end =
            |byte: &u8| self.framer.ends.width(&[*byte]) > 0 || !self.encoding.is_ebcdic() && *byte == lines::CTRL_Z;
        &bytes[..bytes.len() - bytes.iter().rev().take(TAIL_BYTES - 1).take_while(|byte| is_end(byte)).count()]
    }

    fn view_of(&self, raw: &[u8]) -> String {
        let view = match self.encoding.is_ebcdic() {
            true => raw.iter().map(|&byte| self.ascii_view[usize::from(byte)]).collect(),
            false => raw.iter().map(|&byte| if byte.is_ascii() { byte } else { NOT_ASCII }).collect(),
        };
        String::from_utf8(view).unwrap_or_default()
    }

    fn view<'c, 'o>(&self, raw: &'c [u8], onward: &'c str, offsets: &'o mut Vec<usize>) -> View<'c, 'o> {
        let text = &onward[..raw.len()];
        offsets.clear();
        if !self.options.raw && !raw.is_ascii() {
            offsets.extend(text.char_indices().map(|(offset, _)| offset).chain([text.len()]));
        }
        let is_exact = !self.options.raw || memchr::memchr(NOT_ASCII, text.as_bytes()).is_none();
        View { raw, text, onward: onward.as_bytes(), is_exact, offsets }
    }

    /// The length of the record that `bytes` start with.
    #[inline]
    fn measure(&self, bytes: &[u8]) -> Option<usize> {
        self.uniform.or_else(|| {
            let raw = &bytes[..bytes.len().min(self.longest * if self.options.raw { 1 } else { char::MAX_LEN_UTF8 })];
            let text = if self.options.raw { self.view_of(raw) } else { raw.utf8_chunks().next()?.valid().to_owned() };
            let kind = self
                .kind(self.view(&raw[..text.len()], &text, &mut Vec::new()), &mut Row::new(self.table.widest_row()))?;
            Some(self.table.types[kind].width)
        })
    }

    #[inline]
    fn kind<'c>(&self, view: View<'c, '_>, row: &mut Row<'c>) -> Option<usize> {
        if !self.table.typed {
            return Some(0);
        }
        self.table.types.iter().position(|layout| {
            layout.selector.iter().all(|condition| {
                let column = condition.column;
                self.read_cell(view, layout, column, row).is_ok()
                    && condition.is_met_by(&layout.record, row.text(column), row.state(column))
            })
        })
    }

    #[inline(always)]
    fn read_cell<'c>(
        &self,
        view: View<'c, '_>,
        layout: &TypeLayout,
        column: usize,
        row: &mut Row<'c>,
    ) -> Result<(), Unread> {
        let Cell { span, trim, stored, screen, .. } = &layout.cells[column];
        let bytes = view.bytes(span);
        if stored.storage == Storage::Text {
            let bytes = if *trim { trimmed(view.onward, bytes) } else { bytes };
            let text = &view.text[bytes.clone()];
            if !view.is_exact && text.bytes().fold(false, |found, byte| found | (byte == NOT_ASCII)) {
                return self
                    .encoding
                    .decode(&view.raw[bytes], row.rewrite(column, State::Read))
                    .map_err(Unread::Undecodable);
            }
            row.set_screened(column, text, screen.passes(&view.onward[bytes.start..], text.len()));
            return Ok(());
        }
        let (raw, out) = (&view.raw[bytes.clone()], row.rewrite(column, State::Plain));
        if stored.storage == Storage::Bytes {
            out.push_str(&hex(raw).to_uppercase());
        } else if let Some((units, scale)) = stored.number(raw, &view.text.as_bytes()[bytes]).map_err(Unread::Flawed)? {
            let column = &layout.record.columns[column];
            let implied = if scale == 0 { column.numbers.implied } else { 0 };
            Decimal::new(units, scale)
                .and_then(|number| number.shift(implied))
                .ok_or(Unread::Flawed(TOO_LONG))?
                .write(out);
            // A date or code that is stored as a number needs its leading zeros.
            if !column.rules.kind.is_number() && stored.storage == Storage::Zoned && units >= 0 {
                *out = format!("{out:0>width$}", width = raw.len());
            }
        }
        Ok(())
    }

    fn read_record<'c>(
        &self,
        view: View<'c, '_>,
        raw: Range<usize>,
        is_ended: bool,
        row: &mut Row<'c>,
        checker: &mut Checker<'_>,
    ) -> Result<(), Failure> {
        if raw.len() > MAX_RECORD_BYTES {
            return Err(self.hole_in(view.raw).unwrap_or_else(|| record_too_long("")));
        }
        if view.raw.first() == Some(&0) && view.raw.iter().all(|&byte| byte == 0) && !self.is_all_binary {
            return Err(nul::hole("the record has only NUL bytes"));
        }
        // What lies between the columns must be in the encoding too.
        if self.options.raw
            && !self.options.binary
            && !matches!(self.encoding, Encoding::Page(_) | Encoding::Latin1)
            && !view.raw.is_ascii()
        {
            self.encoding.decode(view.raw, &mut String::new())?;
        }
        if self.table.comment.as_ref().is_some_and(|mark| view.text.starts_with(mark)) {
            checker.skip();
            return Ok(());
        }
        if view.text.bytes().all(|byte| byte == b' ') {
            checker.blank(raw);
            return Ok(());
        }
        let Some(kind) = self.kind(view, row) else {
            self.hole_in(view.raw).map_or(Ok(()), Err)?;
            checker.refuse(None, raw, self.table.record_type_rule, || {
                let start: String = view.text.chars().take(20).collect();
                format!(
                    "the record, which starts with {}, is of no known type",
                    shown(&start, self.table.has_sensitive)
                )
            });
            return Ok(());
        };
        let layout = &self.table.types[kind];
        if view.length() != layout.width && !self.may_pad(layout, view.length()) {
            self.hole_in(view.raw).map_or(Ok(()), Err)?;
            checker.refuse(Some(kind), raw, layout.width_rule, || self.wrong_length(layout, view, is_ended));
            return Ok(());
        }
        for (index, cell) in layout.cells.iter().enumerate() {
            match self.read_cell(view, layout, index, row) {
                Ok(()) => {}
                Err(Unread::Undecodable(failure)) => return Err(failure),
                Err(Unread::Flawed(flaw)) => {
                    let rules = &layout.record.columns[index].rules;
                    // Under "severity": "warning" the row goes on, and keeps what it held.
                    row.rewrite(index, State::Unreadable)
                        .push_str(&hex(&view.raw[view.bytes(&cell.span)]).to_uppercase());
                    // Bad bytes in a number are the usual sign of a record that has shifted.
                    let is_masked = self.table.has_sensitive;
                    checker.batch.faults.add(rules.type_rule, || {
                        let bytes = if is_masked { "***" } else { row.text(index) };
                        let mut message = format!("the bytes {bytes} ");
                        if !cell.stored.storage.is_binary() && !is_masked {
                            let _ =
                                write!(message, "({}) ", shown(&self.raw(&view.raw[view.bytes(&cell.span)]), false));
                        }
                        message + &format!("are no {} number: it has {flaw}", cell.stored.storage)
                    });
                }
            }
        }
        checker.check(kind, row, raw)
    }

    /// For bytes that are no good record: the hole that has taken the place of line ends in them.
    fn hole_in(&self, bytes: &[u8]) -> Option<Failure> {
        let is_hole = |run: &[u8]| run.len() > self.longest && run[0] == 0;
        let may_be_hole = bytes.len() > self.longest && bytes.contains(&0) && self.framer.framing == Framing::Lines;
        (may_be_hole && bytes.chunk_by(PartialEq::eq).any(is_hole))
            .then(|| nul::hole("the record has a run of NUL bytes that is longer than a record"))
    }

    /// Spaces that a sender trimmed can be put back; digits that were cut off cannot.
    fn may_pad(&self, layout: &TypeLayout, length: usize) -> bool {
        let mut cells = layout.cells.iter().zip(&layout.record.columns);
        self.options.pad
            && length < layout.width
            && !cells.any(|(cell, column)| {
                cell.span.start < length
                    && length < cell.span.end
                    && (column.rules.kind.is_number() || cell.stored.storage != Storage::Text)
            })
    }

    fn wrong_length(&self, layout: &TypeLayout, view: View<'_, '_>, is_ended: bool) -> Detail {
        let (length, unit) =
            (view.length(), if self.options.raw && !self.encoding.is_single_byte() { "byte" } else { "character" });
        let hint = if !self.options.raw && view.raw.len() == layout.width {
            Some("it is right in bytes but not in characters: pad by characters, or state \"positions\": \"bytes\"")
        } else if self.encoding == Encoding::UTF8
            && str::from_utf8(view.raw).is_ok_and(|text| text.chars().count() == layout.width)
        {
            Some("it is right in characters but not in bytes: pad by bytes, or state \"positions\": \"characters\"")
        } else if view.text.contains('\t') {
            Some("it holds a tab, where positions need spaces")
        } else if length > layout.width {
            view.text.ends_with(' ').then_some("it may be padded with too many spaces")
        } else if !is_ended {
            Some("the file ends in the middle of this record, and may be cut off")
        } else if self.options.pad {
            Some("it ends inside a number, which padding cannot mend")
        } else {
            Some("if the sender trims trailing spaces, state \"shortRecords\": \"pad\"")
        };
        Detail::hinted(
            format!("the record has {} instead of {}", counted(length, unit), layout.width),
            hint.map(String::from),
        )
    }

    /// Without line ends, one record of the wrong length shifts all that follow, and nobody can
    /// tell which it was.
    fn unframed(&self, offset: u64, cause: Option<String>, left: usize) -> Finding {
        let message = match (cause, self.framer.framing) {
            (Some(cause), _) => format!("at byte offset {offset} {cause}"),
            (None, Framing::Fixed) => format!(
                "the file is not a whole number of records of length {}: {} left over at byte offset {offset}; it may be cut off, or have line ends",
                self.uniform.map_or("its types'".to_owned(), |length| length.to_string()),
                counted(left, "byte"),
            ),
            (None, _) => format!(
                "the descriptor word at byte offset {offset} promises more than the {} left; the file may be cut off",
                counted(left, "byte")
            ),
        };
        Finding::on_file("recordLength", message)
    }
}

impl Records for FixedRecords<'_> {
    const NOUN: &'static str = "records";

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.framer.cut(bytes, self.longest, &|bytes: &[u8]| self.measure(bytes))
    }

    fn read(&self, chunk: &Chunk, checker: &mut Checker<'_>) -> Result<u32, Stop> {
        let ascii_view = self.options.raw.then(|| self.view_of(chunk.bytes()));
        let (text, ending) = match &ascii_view {
            Some(view) => (view.as_str(), chunk.ending.clone()),
            None => as_utf8(chunk.bytes(), &chunk.ending),
        };
        let (mut raw, is_lines) = (&chunk.bytes()[..text.len()], self.framer.framing == Framing::Lines);
        let mut is_ended = true;
        if matches!(ending, Ending::End) && !self.options.binary {
            let content = self.without_final_line_end(raw);
            is_ended = raw[content.len()..].iter().any(|&byte| self.framer.ends.width(&[byte]) > 0);
            raw = match self.framer.framing {
                Framing::Fixed => content,
                Framing::Lines if self.options.raw && !self.encoding.is_ebcdic() => &raw[..lines::before_ctrl_z(raw)],
                _ => raw,
            };
        }
        let (mut row, mut offsets, mut at, mut line) = (Row::new(self.table.widest_row()), Vec::new(), 0, 0);
        let mut block_left = 0;
        while at < raw.len() {
            let rest = &raw[at..];
            let (record, next) =
                match (self.framer.next_record(rest, &mut block_left, &|bytes: &[u8]| self.measure(bytes)), &ending) {
                    // A last record with no line end may hold a byte that looks like one.
                    (_, Ending::End) if is_lines && self.options.binary && self.measure(rest) == Some(rest.len()) => {
                        (0..rest.len(), rest.len())
                    }
                    (Frame::Whole { record, next }, _) => (record, next),
                    (Frame::Partial, Ending::Broken(failure)) => {
                        return Err((self.hole_in(rest).unwrap_or_else(|| failure.clone()), line));
                    }
                    _ if matches!(ending, Ending::End) && self.without_final_line_end(rest).is_empty() => break,
                    (Frame::Partial, _) if is_lines => (0..rest.len(), rest.len()),
                    (frame, _) => {
                        let cause = if let Frame::Bad(cause) = frame { Some(cause) } else { None };
                        checker.batch.unframed = Some(self.unframed(chunk.offset + at as u64, cause, rest.len()));
                        break;
                    }
                };
            let has_line_end = if is_lines { next > record.end } else { is_ended };
            let record = at + record.start..at + record.end;
            if checker.begin(line, has_line_end) {
                let view = self.view(&raw[record.clone()], &text[record.start..], &mut offsets);
                self.read_record(view, record, has_line_end, &mut row, checker).map_err(|failure| (failure, line))?;
            }
            (at, line) = (at + next, line + u32::from(has_line_end || !is_lines));
        }
        if let Ending::Broken(failure) = ending { Err((failure, line)) } else { Ok(line) }
    }

    /// In hexadecimal, unless the record is text.
    fn raw<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        let mut text = String::new();
        let is_text = self.encoding.decode(bytes, &mut text).is_ok()
            && (!self.options.binary || !text.contains(char::is_control));
        if is_text { text } else { hex(bytes).to_uppercase() }.into()
    }

    fn has_lines(&self) -> bool {
        self.framer.framing == Framing::Lines && !self.options.binary
    }
}

impl Lines for FixedRecords<'_> {
    fn line_ends(&self) -> LineEnds {
        self.framer.ends
    }

    fn text<'b>(&self, line: &'b [u8]) -> Cow<'b, str> {
        if self.encoding == Encoding::UTF8 { String::from_utf8_lossy(line) } else { self.raw(line) }
    }

    fn is_blank(&self, line: &[u8]) -> bool {
        line.iter().all(|&byte| footer::is_blank_char(self.ascii_view[usize::from(byte)].into()))
    }

    /// A report writer puts its totals and notes wherever it likes, so runs of spaces part the cells.
    fn cells(&self, line: &str) -> Option<Vec<footer::Cell>> {
        let layout = self.table.types.first().filter(|_| !self.table.typed)?;
        let chars: Vec<_> = line.chars().collect();
        let is_empty = |cell: &&Cell| chars.iter().take(cell.span.end).skip(cell.span.start).all(|c| *c == ' ');
        let gaps = layout.cells.iter().filter(|cell| !cell.span.is_empty()).filter(is_empty).map(|_| "");
        let texts = line.split("  ").map(str::trim).filter(|text| !text.is_empty()).chain(gaps);
        Some(texts.map(|text| footer::Cell { text: text.to_owned(), is_in_number_column: true }).collect())
    }

    fn record_starts(&self, bytes: &[u8]) -> Vec<usize> {
        self.framer.ends.ranges(bytes, 0).map(|(line, _)| line.start).collect()
    }
}
