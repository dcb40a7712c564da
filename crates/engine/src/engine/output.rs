//! Writes the rows that pass, as CSV or JSON Lines.

use std::io::{self, Write};

use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use crate::profile::OutputFormat;
use crate::profile::table::{Table, TypeLayout};
use crate::report::{OutputFacts, hex};
use crate::rules::fault::Faults;
use crate::rules::kind::{Kind, Value};
use crate::rules::record::RecordType;
use crate::rules::row::Row;

/// The column that carries a record's type, where there are several.
const TYPE_COLUMN: &str = "$record";

/// What the output of one file looks like.
pub struct Writing {
    format: OutputFormat,
    delimiter: u8,
    names: Vec<String>,
    /// For each record type and each name, the column that fills it.
    sources: Vec<Vec<Option<usize>>>,
    /// Each name as JSON, with its colon.
    keys: Vec<String>,
}

impl Writing {
    pub fn new<'a>(table: &'a Table, format: OutputFormat, input_delimiter: Option<u8>) -> Self {
        let mut names = IndexSet::new();
        names.extend(table.typed.then_some(TYPE_COLUMN));
        let places = |layout: &'a TypeLayout| {
            layout
                .output_order
                .iter()
                .copied()
                .map(|column| (names.insert_full(layout.record.columns[column].name.as_str()).0, column))
                .collect()
        };
        let places: Vec<Vec<_>> = table.types.iter().map(places).collect();
        let sources = |places: Vec<(usize, usize)>| {
            let mut sources = vec![None; names.len()];
            places.into_iter().for_each(|(place, column)| sources[place] = Some(column));
            sources
        };
        Self {
            format,
            delimiter: table.output.delimiter.or(input_delimiter.filter(|&byte| byte != b'"')).unwrap_or(b','),
            sources: places.into_iter().map(sources).collect(),
            keys: names.iter().map(|&name| format!("{}:", serde_json::Value::from(name))).collect(),
            names: names.into_iter().map(String::from).collect(),
        }
    }
}

/// Writes one chunk's rows to memory. Nothing there can fail, so errors are dropped.
pub struct RowWriter<'a> {
    writing: &'a Writing,
    pub bytes: Vec<u8>,
    /// Where each field of the current CSV row starts.
    starts: Vec<usize>,
    quoter: csv_core::Writer,
    spare: String,
}

impl<'a> RowWriter<'a> {
    pub fn new(writing: &'a Writing, bytes: Vec<u8>) -> Self {
        let quoter = csv_core::WriterBuilder::new().delimiter(writing.delimiter).build();
        Self { writing, bytes, starts: Vec::new(), quoter, spare: String::new() }
    }

    pub fn write(&mut self, table: &Table, kind: usize, row: &Row<'_>, faults: &mut Faults) {
        match self.writing.format {
            OutputFormat::Csv => self.write_csv(table, kind, row, faults),
            OutputFormat::Jsonl => self.write_jsonl(table, kind, row),
        }
    }

    fn write_csv(&mut self, table: &Table, kind: usize, row: &Row<'_>, faults: &mut Faults) {
        let (record, out, delimiter) = (&table.types[kind].record, &mut self.bytes, self.writing.delimiter);
        self.starts.clear();
        for (index, &source) in self.writing.sources[kind].iter().enumerate() {
            let unsourced = if table.typed && index == 0 { &record.name } else { "" };
            let text = source.map_or(unsourced, |column| csv_text(record, row, column, &mut self.spare));
            self.starts.push(out.len());
            if is_formula(text) && table.output.escape_formulas {
                let name = source.map_or("", |column| &record.columns[column].name);
                faults.add(table.formula_rule, || {
                    format!("{name} would run as a formula in a spreadsheet, so the output has an apostrophe before it")
                });
                out.push(b'\'');
            }
            out.extend_from_slice(text.as_bytes());
            out.push(delimiter);
        }
        // One count over the whole row shows whether any field needs quotes.
        let written = &out[self.starts[0]..];
        let is_special = |byte: u8| u8::from((byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r'));
        let specials =
            written.chunks(128).map(|part| usize::from(part.iter().fold(0, |count, &byte| count + is_special(byte))));
        if specials.sum::<usize>() > self.starts.len() || written.len() == 1 {
            self.quote_row();
        }
        self.bytes.last_mut().into_iter().for_each(|last| *last = b'\n');
    }

    /// From the last field back, so that the starts of the others hold.
    fn quote_row(&mut self) {
        let mut end = self.bytes.len() - 1;
        for &start in self.starts.iter().rev() {
            let field = &self.bytes[start..end];
            // A row of one empty field would be a blank line.
            if self.quoter.should_quote(field) || self.starts.len() == 1 && field.is_empty() {
                let mut quoted = vec![b'"'; 2 * field.len() + 2];
                let (_, _, length) = csv_core::quote(field, &mut quoted[1..], b'"', b'\\', true);
                self.bytes.splice(start..end, quoted[..length + 2].iter().copied());
            }
            end = start.saturating_sub(1);
        }
    }

    fn write_jsonl(&mut self, table: &Table, kind: usize, row: &Row<'_>) {
        let (record, out, mut separator) = (&table.types[kind].record, &mut self.bytes, b'{');
        for (index, (key, source)) in self.writing.keys.iter().zip(&self.writing.sources[kind]).enumerate() {
            if source.is_some() || table.typed && index == 0 {
                out.push(std::mem::replace(&mut separator, b','));
                out.extend(key.as_bytes());
                match *source {
                    Some(column) => write_json(record, row, column, &mut self.spare, out),
                    None => _ = serde_json::to_writer(&mut *out, &record.name),
                }
            }
        }
        out.extend(b"}\n");
    }
}

#[inline]
fn csv_text<'t>(record: &RecordType, row: &'t Row<'_>, column: usize, spare: &'t mut String) -> &'t str {
    if let Some(number) = record.columns[column].with_implied_point(row.text(column), row.state(column)) {
        spare.clear();
        number.write(spare);
        return spare;
    }
    row.text(column)
}

fn write_json(record: &RecordType, row: &Row<'_>, column: usize, spare: &mut String, out: &mut Vec<u8>) {
    let is_typed = matches!(record.columns[column].rules.kind, Kind::Integer | Kind::Decimal | Kind::Boolean(_));
    match is_typed.then(|| record.value(row, column)).flatten() {
        Some(Value::Number(number)) => {
            spare.clear();
            number.write(spare);
            out.extend(spare.as_bytes());
        }
        Some(Value::Boolean(boolean)) => _ = serde_json::to_writer(out, &boolean),
        _ if row.text(column).is_empty() => out.extend(b"null"),
        _ => _ = serde_json::to_writer(out, row.text(column)),
    }
}

/// Whether a spreadsheet would run it. A signed number, a phone number or a handle calls nothing.
#[inline]
fn is_formula(text: &str) -> bool {
    // Whether a value starts with a letter or a digit is a coin toss, so one test takes both.
    const MAY_LEAD: u128 = 1 << b'=' | 1 << b'+' | 1 << b'-' | 1 << b'@' | ((1 << (b' ' + 1)) - 1);
    if MAY_LEAD >> text.as_bytes().first().map_or(b'a', |first| *first.min(&127)) & 1 == 0 {
        return false;
    }
    match text.as_bytes().trim_ascii_start() {
        [b'=', _, ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => {
            let calls = |pair: &[u8]| pair[0].is_ascii_alphanumeric() && matches!(pair[1], b'(' | b'|' | b'!');
            rest.windows(2).any(calls) && rest.iter().any(u8::is_ascii_alphabetic)
        }
        _ => false,
    }
}

/// The output's file, hashed as it is written.
pub struct Sink<'a> {
    name: String,
    file: &'a mut (dyn Write + Send),
    hasher: Sha256,
    size: u64,
}

impl<'a> Sink<'a> {
    pub fn new(name: String, file: &'a mut (dyn Write + Send), writing: &Writing) -> io::Result<Self> {
        let mut sink = Self { name, file, hasher: Sha256::new(), size: 0 };
        if writing.format == OutputFormat::Csv {
            let mut header = csv::WriterBuilder::new().delimiter(writing.delimiter).from_writer(Vec::new());
            // A pipeline config takes its names from the partner's file.
            header.write_record(
                writing.names.iter().map(|name| if is_formula(name) { format!("'{name}") } else { name.clone() }),
            )?;
            sink.write(&header.into_inner().unwrap_or_default())?;
        }
        Ok(sink)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    pub fn finish(self, rows: u64) -> OutputFacts {
        OutputFacts { name: self.name, size: self.size, sha256: hex(&self.hasher.finalize()), rows }
    }
}
