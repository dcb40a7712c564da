//! Turns the records of a fixed-width chunk into rows.

use std::borrow::Cow;
use std::ops::Range;

use super::checker::Checker;
use super::fixed_field::{FieldReader, View};
use super::reader::{Decoded, RecordReader};
use crate::format::encoding::Encoding;
use crate::format::fixed::{Frame, Framer, Framing, TAIL_BYTES};
use crate::format::footer::{self, LineFormat, LineValue};
use crate::format::lines::{self, LineEnds};
use crate::format::source::{Ending, ReadError, Source, as_utf8};
use crate::format::stored::Storage;
use crate::format::{MAX_RECORD_BYTES, nul, record_too_long};
use crate::profile::table::{FieldLayout, FixedOptions, Table, TypeLayout};
use crate::report::escape::shown;
use crate::report::{Failure, Finding, counted};
use crate::rules::fault::Detail;

/// A file with no line end in this many bytes is taken to have none at all.
const LOOKAHEAD_BYTES: usize = 1 << 20;

pub fn line_ends(encoding: Encoding) -> LineEnds {
    if encoding.is_ebcdic() { LineEnds::EBCDIC } else { LineEnds::ASCII }
}

pub struct FixedReader<'a> {
    table: &'a Table,
    options: FixedOptions,
    encoding: Encoding,
    fields: FieldReader,
    framer: Framer,
    longest: usize,
    /// The length of every record, if all types have the same.
    uniform_length: Option<usize>,
    /// Whether every column of some type is a binary one, so that a record of NULs is a row of zeros.
    is_all_binary: bool,
}

impl<'a> FixedReader<'a> {
    pub fn new(table: &'a Table, options: FixedOptions, encoding: Encoding, source: &mut Source<'_>) -> Self {
        let longest = table.types.iter().map(|layout| layout.width).max().unwrap_or(1);
        let uniform_length = table.types.iter().all(|layout| layout.width == longest).then_some(longest);
        let framer = Framer {
            framing: options.framing,
            ends: line_ends(encoding),
            in_chars: !options.cuts_bytes,
            binary: options.has_binary_fields,
            byte_order: options.byte_order,
        };
        let holds_zero = |field: &FieldLayout| {
            field.span.is_empty() || matches!(field.stored.storage, Storage::Binary | Storage::Bytes)
        };
        let is_all_binary = table.types.iter().any(|layout| layout.fields.iter().all(holds_zero));
        let mut reader = Self {
            table,
            options,
            encoding,
            fields: FieldReader::new(encoding, options, table.has_sensitive),
            framer,
            longest,
            uniform_length,
            is_all_binary,
        };
        if options.framing == Framing::Lines && uniform_length.is_some() && reader.is_one_long_line(source) {
            reader.framer.framing = Framing::Fixed;
        }
        reader
    }

    /// The finding on a file whose descriptor words are not of the kind that the profile states.
    pub fn wrong_framing(&self, source: &mut Source<'_>) -> Option<Finding> {
        let (start, ending) = self.framer.framing.has_descriptors().then(|| source.peek(LOOKAHEAD_BYTES))?;
        let fits = |length| self.table.types.iter().any(|layout| layout.width == length);
        let other = self.framer.find_fitting(start, !matches!(ending, Ending::More), fits)?;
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
        if self.options.has_binary_fields {
            // Any byte of a binary field may look like a line end, but a line end after each of the first
            // records is no coincidence.
            let (mut bytes, _) = source.peek(8 * (self.longest + 2));
            while let Some(rest) = bytes.get(self.longest..).filter(|rest| !rest.is_empty()) {
                match ends.width(rest) {
                    0 => return !self.options.pads_short_records || ends.first(bytes).length > self.longest,
                    width => bytes = &rest[width..],
                }
            }
            return false;
        }
        let (start, _) = source.peek(self.longest * char::MAX_LEN_UTF8 + 1);
        if self.framer.length(&start[..ends.first(start).length]) <= self.longest {
            return false;
        }
        let (bytes, ending) = source.peek(LOOKAHEAD_BYTES.max(2 * self.longest * char::MAX_LEN_UTF8));
        let is_whole = matches!(ending, Ending::End);
        let line = if is_whole { self.without_final_line_end(bytes) } else { bytes };
        ends.first(line).length == line.len() && (!is_whole || self.framer.length(line).is_multiple_of(self.longest))
    }

    fn without_final_line_end<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        let is_end =
            |byte: &u8| self.framer.ends.width(&[*byte]) > 0 || !self.encoding.is_ebcdic() && *byte == lines::CTRL_Z;
        &bytes[..bytes.len() - bytes.iter().rev().take(TAIL_BYTES - 1).take_while(|byte| is_end(byte)).count()]
    }

    /// The length of the record that `bytes` start with.
    #[inline]
    fn measure(&self, bytes: &[u8]) -> Option<usize> {
        self.uniform_length.or_else(|| {
            let raw =
                &bytes[..bytes.len().min(self.longest * if self.options.cuts_bytes { 1 } else { char::MAX_LEN_UTF8 })];
            let (mut buffer, mut offsets) = (Vec::new(), Vec::new());
            let text = if self.options.cuts_bytes {
                self.fields.ascii_view(raw, &mut buffer)
            } else {
                raw.utf8_chunks().next()?.valid()
            };
            let record_type = self.record_type(self.fields.view(&raw[..text.len()], text, 0, &mut offsets))?;
            Some(self.table.types[record_type].width)
        })
    }

    #[inline]
    fn record_type(&self, view: View<'_, '_>) -> Option<usize> {
        if !self.table.has_record_types {
            return Some(0);
        }
        let selects =
            |layout: &TypeLayout| layout.selector.iter().all(|condition| self.fields.meets(view, layout, condition));
        self.table.types.iter().position(selects)
    }

    fn read_record(
        &self,
        view: View<'_, '_>,
        raw: Range<usize>,
        ends_with_line_end: bool,
        checker: &mut Checker<'_>,
    ) -> Result<(), Failure> {
        if raw.len() > MAX_RECORD_BYTES {
            return Err(self.hole_in(view.raw).unwrap_or_else(|| record_too_long("")));
        }
        if view.raw.first() == Some(&0) && view.raw.iter().all(|&byte| byte == 0) && !self.is_all_binary {
            return Err(nul::hole("the record has only NUL bytes"));
        }
        // What lies between the columns must be in the encoding too.
        if self.options.cuts_bytes
            && !self.options.has_binary_fields
            && !matches!(self.encoding, Encoding::Page(_) | Encoding::Latin1)
            && !view.raw.is_ascii()
        {
            self.encoding.decode(view.raw, &mut String::new())?;
        }
        if self.table.comment.as_ref().is_some_and(|mark| view.text.starts_with(mark)) {
            checker.count_skipped();
            return Ok(());
        }
        if view.text.bytes().all(|byte| byte == b' ') {
            checker.add_blank(raw);
            return Ok(());
        }
        let Some(record_type) = self.record_type(view) else {
            if let Some(hole) = self.hole_in(view.raw) {
                return Err(hole);
            }
            checker.add_unreadable(None, raw, self.table.record_type_rule, || {
                let start: String = view.text.chars().take(20).collect();
                format!(
                    "the record, which starts with {}, is of no known type",
                    shown(&start, self.table.has_sensitive)
                )
            });
            return Ok(());
        };
        let layout = &self.table.types[record_type];
        if view.length() != layout.width && !self.may_pad(layout, view.length()) {
            if let Some(hole) = self.hole_in(view.raw) {
                return Err(hole);
            }
            checker.add_unreadable(Some(record_type), raw, layout.width_rule, || {
                self.wrong_length(layout, view, ends_with_line_end)
            });
            return Ok(());
        }
        self.fields.check_encoding(view, layout)?;
        checker.add_row(
            record_type,
            raw,
            layout.fields.iter().zip(&layout.record.columns),
            |(field, column), writer, faults, place| {
                let (cell, error) = self.fields.cell(view, (field, column), writer);
                if let Some(error) = error {
                    faults.add(place, column.rules.type_rule, || self.fields.explain(view, field, error));
                }
                cell
            },
        );
        Ok(())
    }

    /// For bytes that are not a valid record: the failure, if a long run of NULs has overwritten their line ends.
    fn hole_in(&self, bytes: &[u8]) -> Option<Failure> {
        let is_hole = |run: &[u8]| run.len() > self.longest && run[0] == 0;
        let may_be_hole = bytes.len() > self.longest && bytes.contains(&0) && self.framer.framing == Framing::Lines;
        (may_be_hole && bytes.chunk_by(PartialEq::eq).any(is_hole))
            .then(|| nul::hole("the record has a run of NUL bytes that is longer than a record"))
    }

    /// Spaces that a sender trimmed can be put back; digits that were cut off cannot.
    fn may_pad(&self, layout: &TypeLayout, length: usize) -> bool {
        let mut fields = layout.fields.iter().zip(&layout.record.columns);
        self.options.pads_short_records
            && length < layout.width
            && !fields.any(|(field, column)| {
                field.span.start < length
                    && length < field.span.end
                    && (column.rules.value_type.is_number() || field.stored.storage != Storage::Text)
            })
    }

    fn wrong_length(&self, layout: &TypeLayout, view: View<'_, '_>, ends_with_line_end: bool) -> Detail {
        let length = view.length();
        let unit = if self.options.cuts_bytes && !self.encoding.is_single_byte() { "byte" } else { "character" };
        let hint = if !self.options.cuts_bytes && view.raw.len() == layout.width {
            Some("it is right in bytes but not in characters: pad by characters, or state \"positions\": \"bytes\"")
        } else if self.encoding == Encoding::UTF8
            && str::from_utf8(view.raw).is_ok_and(|text| text.chars().count() == layout.width)
        {
            Some("it is right in characters but not in bytes: pad by bytes, or state \"positions\": \"characters\"")
        } else if view.text.contains('\t') {
            Some("it holds a tab, where positions need spaces")
        } else if length > layout.width {
            view.text.ends_with(' ').then_some("it may be padded with too many spaces")
        } else if !ends_with_line_end {
            Some("the file ends in the middle of this record, and may be cut off")
        } else if self.options.pads_short_records {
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
    fn framing_finding(&self, offset: u64, cause: Option<String>, left: usize) -> Finding {
        let message = match (cause, self.framer.framing) {
            (Some(cause), _) => format!("at byte offset {offset} {cause}"),
            (None, Framing::Fixed) => format!(
                "the file is not a whole number of records of length {}: {} left over at byte offset {offset}; it may be cut off, or have line ends",
                self.uniform_length.map_or("its types'".to_owned(), |length| length.to_string()),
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

impl RecordReader for FixedReader<'_> {
    fn path_segment(&self) -> &'static str {
        "records"
    }

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.framer.cut(bytes, self.longest, &|bytes: &[u8]| self.measure(bytes))
    }

    fn decode<'a>(&self, bytes: &'a [u8], ending: &Ending, buffer: &'a mut Vec<u8>) -> (&'a str, Ending) {
        if self.options.cuts_bytes {
            (self.fields.ascii_view(bytes, buffer), ending.clone())
        } else {
            as_utf8(bytes, ending)
        }
    }

    fn read(&self, chunk: &Decoded<'_>, checker: &mut Checker<'_>) -> Result<u32, ReadError> {
        let (text, ending) = (chunk.text, &chunk.ending);
        let mut raw = &chunk.bytes[..text.len()];
        let is_lines = self.framer.framing == Framing::Lines;
        let mut ends_with_line_end = true;
        if matches!(ending, Ending::End) && !self.options.has_binary_fields {
            let content = self.without_final_line_end(raw);
            ends_with_line_end = raw[content.len()..].iter().any(|&byte| self.framer.ends.width(&[byte]) > 0);
            raw = match self.framer.framing {
                Framing::Fixed => content,
                Framing::Lines if self.options.cuts_bytes && !self.encoding.is_ebcdic() => {
                    &raw[..lines::before_ctrl_z(raw)]
                }
                _ => raw,
            };
        }
        let mut offsets = Vec::new();
        let mut at = 0;
        let mut line = 0;
        let mut block_left = 0;
        while at < raw.len() {
            let rest = &raw[at..];
            let (record, next) =
                match (self.framer.next_record(rest, &mut block_left, &|bytes: &[u8]| self.measure(bytes)), ending) {
                    // A last record with no line end may hold a byte that looks like one.
                    (_, Ending::End)
                        if is_lines && self.options.has_binary_fields && self.measure(rest) == Some(rest.len()) =>
                    {
                        (0..rest.len(), rest.len())
                    }
                    (Frame::Whole { record, next }, _) => (record, next),
                    (Frame::Partial, Ending::Broken(failure)) => {
                        return Err(ReadError::new(self.hole_in(rest).unwrap_or_else(|| failure.clone()), line));
                    }
                    _ if matches!(ending, Ending::End) && self.without_final_line_end(rest).is_empty() => break,
                    (Frame::Partial, _) if is_lines => (0..rest.len(), rest.len()),
                    (frame, _) => {
                        let cause = if let Frame::Bad(cause) = frame { Some(cause) } else { None };
                        checker.checked.chunk.framing_finding =
                            Some(self.framing_finding(chunk.offset + at as u64, cause, rest.len()));
                        break;
                    }
                };
            let has_line_end = if is_lines { next > record.end } else { ends_with_line_end };
            let record = at + record.start..at + record.end;
            if checker.begin_line(line, has_line_end) {
                let view = self.fields.view(&raw[record.clone()], text, record.start, &mut offsets);
                self.read_record(view, record, has_line_end, checker)
                    .map_err(|failure| ReadError::new(failure, line))?;
            }
            at += next;
            line += u32::from(has_line_end || !is_lines);
        }
        if let Ending::Broken(failure) = ending { Err(ReadError::new(failure.clone(), line)) } else { Ok(line) }
    }

    fn values(&self, chunk: &Decoded<'_>, raw: Range<usize>, layout: &TypeLayout) -> Vec<String> {
        let mut offsets = Vec::new();
        let view = self.fields.view(&chunk.bytes[raw.clone()], chunk.text, raw.start, &mut offsets);
        layout.fields.iter().zip(&layout.record.columns).map(|column| self.fields.text(view, column)).collect()
    }

    /// The record as text if it is text, and otherwise in hexadecimal.
    fn raw_text<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        self.fields.text_or_hex(bytes).into()
    }

    fn has_lines(&self) -> bool {
        self.framer.framing == Framing::Lines && !self.options.has_binary_fields
    }
}

impl LineFormat for FixedReader<'_> {
    fn line_ends(&self) -> LineEnds {
        self.framer.ends
    }

    fn text<'b>(&self, line: &'b [u8]) -> Cow<'b, str> {
        if self.encoding == Encoding::UTF8 { String::from_utf8_lossy(line) } else { self.raw_text(line) }
    }

    fn is_blank(&self, line: &[u8]) -> bool {
        line.iter().all(|&byte| footer::is_blank_char(self.fields.ascii(byte).into()))
    }

    /// Report programs do not align totals and notes with the columns, so cells are split at runs of spaces.
    fn cells(&self, line: &str) -> Option<Vec<LineValue>> {
        let layout = self.table.types.first().filter(|_| !self.table.has_record_types)?;
        let chars: Vec<_> = line.chars().collect();
        let is_empty =
            |field: &&FieldLayout| chars.iter().take(field.span.end).skip(field.span.start).all(|c| *c == ' ');
        let gaps = layout.fields.iter().filter(|field| !field.span.is_empty()).filter(is_empty).map(|_| "");
        let texts = line.split("  ").map(str::trim).filter(|text| !text.is_empty()).chain(gaps);
        Some(texts.map(|text| LineValue { text: text.to_owned(), is_in_number_column: true }).collect())
    }

    fn record_starts(&self, bytes: &[u8]) -> Vec<usize> {
        self.framer.ends.ranges(bytes, 0).map(|(line, _)| line.start).collect()
    }
}
