//! One JSON object a row. Numbers and booleans have their JSON types, and an empty value is null.

use std::io;

use super::canonical;
use super::file::SharedFile;
use super::interface::{Encoder, Rows, Sink};
use super::layout::{ColumnSource, OutputLayout};
use crate::rules::batch::Row;
use crate::rules::column::Column;
use crate::rules::fault::Faults;
use crate::rules::value::{Value, ValueType};

pub struct JsonLinesSink<'a> {
    layout: OutputLayout<'a>,
    /// Each column's name as a JSON string, followed by a colon.
    keys: Vec<String>,
    file: &'a dyn SharedFile,
}

impl<'a> JsonLinesSink<'a> {
    pub fn new(layout: OutputLayout<'a>, file: &'a dyn SharedFile) -> Self {
        let keys = layout.names.iter().map(|&name| format!("{}:", serde_json::Value::from(name))).collect();
        Self { layout, keys, file }
    }
}

impl Sink for JsonLinesSink<'_> {
    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(JsonLinesEncoder { sink: self, bytes: Vec::new(), scratch: String::new() })
    }
}

struct JsonLinesEncoder<'a> {
    sink: &'a JsonLinesSink<'a>,
    /// Writing to memory cannot fail, so serde's errors are dropped.
    bytes: Vec<u8>,
    scratch: String,
}

impl Encoder for JsonLinesEncoder<'_> {
    fn prepare(&mut self, rows: Rows<'_>, faults: &mut Faults) {
        if self.sink.layout.table.output.has_canonical_values {
            canonical::guard_centuries(&self.sink.layout, rows, faults);
        }
    }

    fn encode(&mut self, rows: Rows<'_>, faults: &Faults) {
        let JsonLinesSink { layout, keys, .. } = self.sink;
        self.bytes.clear();
        for (record_type, row) in rows.valid(faults) {
            let record = &layout.table.types[record_type].record;
            let mut separator = b'{';
            for (key, source) in
                keys.iter().zip(&layout.sources[record_type]).filter(|(_, source)| **source != ColumnSource::Absent)
            {
                self.bytes.push(std::mem::replace(&mut separator, b','));
                self.bytes.extend(key.as_bytes());
                match *source {
                    ColumnSource::Column(index) => self.push_value(&record.columns[index], row, index),
                    _ => _ = serde_json::to_writer(&mut self.bytes, &record.name),
                }
            }
            self.bytes.extend(b"}\n");
        }
    }

    fn write(&mut self) -> io::Result<()> {
        self.sink.file.append(&self.bytes)
    }
}

impl JsonLinesEncoder<'_> {
    fn push_value(&mut self, column: &Column, row: Row<'_>, index: usize) {
        let is_typed =
            matches!(column.rules.value_type, ValueType::Integer | ValueType::Decimal | ValueType::Boolean(_));
        match is_typed.then(|| column.value(row, index)).flatten() {
            Some(Value::Number(number)) => {
                self.scratch.clear();
                number.write(&mut self.scratch);
                self.bytes.extend(self.scratch.as_bytes());
            }
            Some(Value::Boolean(boolean)) => _ = serde_json::to_writer(&mut self.bytes, &boolean),
            _ if row.cell(index).is_empty() => self.bytes.extend(b"null"),
            _ if self.sink.layout.table.output.has_canonical_values => {
                let text = canonical::spell(column, row, index, self.sink.layout.today, &mut self.scratch);
                if text.is_none() {
                    self.sink.file.count_nulled(1);
                }
                _ = serde_json::to_writer(&mut self.bytes, &text);
            }
            _ => _ = serde_json::to_writer(&mut self.bytes, row.text(index)),
        }
    }
}
