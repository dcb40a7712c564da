//! Parquet. Batches gather into a row group in file order. The thread that fills a group compresses it while
//! the others go on, and finished groups are written in their order.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use parking_lot::Mutex;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::arrow::{Arrays, ArrowLayout};
use super::file::SharedFile;
use super::interface::{Encoder, Rows, Sink};
use super::layout::OutputLayout;
use crate::rules::fault::Faults;

/// The size of a row group in memory. Each thread may hold one.
const GROUP_BYTES: usize = 8 << 20;

/// A wide table has larger groups, because the footer describes each column of each group, and is held in memory.
const GROUP_BYTES_PER_COLUMN: usize = 32 << 10;
const MAX_GROUP_BYTES: usize = 128 << 20;

/// A column whose distinct values take more than this goes on without a dictionary, which would only cost time.
const MAX_DICTIONARY_BYTES: usize = 16 << 10;

pub struct ParquetSink<'a> {
    layout: ArrowLayout<'a>,
    file: &'a dyn SharedFile,
    factory: ArrowRowGroupWriterFactory,
    filling: Mutex<RowGroup>,
    writer: Mutex<GroupWriter<'a>>,
}

#[derive(Default)]
struct RowGroup {
    number: usize,
    /// The columns of each batch.
    batches: Vec<Vec<ArrayRef>>,
    bytes: usize,
}

struct GroupWriter<'a> {
    file: SerializedFileWriter<&'a dyn SharedFile>,
    /// The groups that were compressed before an earlier one, by their numbers.
    waiting: BTreeMap<usize, Vec<ArrowColumnChunk>>,
}

impl<'a> ParquetSink<'a> {
    pub fn new(layout: OutputLayout<'a>, file: &'a dyn SharedFile) -> io::Result<Self> {
        let layout = ArrowLayout::new(layout, false);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(MAX_DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        // The least and the greatest text take a tenth of the time, and seldom let a reader skip a group.
        let texts = layout.schema.fields().iter().filter(|field| field.data_type().is_string());
        let properties = texts.fold(properties, |properties, field| {
            properties.set_column_statistics_enabled(field.name().as_str().into(), EnabledStatistics::None)
        });
        let open = || {
            let schema = ArrowSchemaConverter::new().convert(&layout.schema)?.root_schema_ptr();
            let writer = SerializedFileWriter::new(file, schema, Arc::new(properties.build()))?;
            Ok((ArrowRowGroupWriterFactory::try_new(&writer, Arc::clone(&layout.schema))?, writer))
        };
        let (factory, writer) = open().map_err(to_io_error)?;
        let writer = Mutex::new(GroupWriter { file: writer, waiting: BTreeMap::new() });
        Ok(Self { layout, file, factory, filling: Mutex::default(), writer })
    }

    fn write_group(&self, RowGroup { number, batches, .. }: RowGroup) -> Result<(), ParquetError> {
        let mut chunks = Vec::new();
        let mut batches: Vec<_> = batches.into_iter().map(Vec::into_iter).collect();
        for (mut column, field) in
            self.factory.create_column_writers(number)?.into_iter().zip(self.layout.schema.fields())
        {
            for array in batches.iter_mut().filter_map(Iterator::next) {
                compute_leaves(field, &array)?.iter().try_for_each(|leaf| column.write(leaf))?;
            }
            chunks.push(column.close()?);
        }
        let GroupWriter { file, waiting } = &mut *self.writer.lock();
        waiting.insert(number, chunks);
        while let Some(chunks) = waiting.remove(&file.flushed_row_groups().len()) {
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(())
    }
}

impl Sink for ParquetSink<'_> {
    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(ParquetEncoder { sink: self, arrays: Arrays::default(), full_group: None })
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        let last = std::mem::take(&mut *self.filling.lock());
        if !last.batches.is_empty() {
            self.write_group(last).map_err(to_io_error)?;
        }
        self.writer.into_inner().file.close().map(drop).map_err(to_io_error)
    }
}

struct ParquetEncoder<'a, 's> {
    sink: &'s ParquetSink<'a>,
    arrays: Arrays,
    /// The group that this thread's last batch has filled.
    full_group: Option<RowGroup>,
}

impl Encoder for ParquetEncoder<'_, '_> {
    fn prepare(&mut self, rows: Rows<'_>, faults: &mut Faults) {
        self.arrays = self.sink.layout.prepare(rows, faults, true);
    }

    fn encode(&mut self, rows: Rows<'_>, faults: &Faults) {
        self.sink.layout.update(&mut self.arrays, rows, faults);
    }

    fn write(&mut self) -> io::Result<()> {
        let Arrays { columns, rows: 1.., nulled, .. } = std::mem::take(&mut self.arrays) else { return Ok(()) };
        self.sink.file.count_nulled(nulled);
        let max_bytes = (GROUP_BYTES_PER_COLUMN * columns.len()).clamp(GROUP_BYTES, MAX_GROUP_BYTES);
        let mut group = self.sink.filling.lock();
        group.bytes += columns.iter().map(|array| array.get_array_memory_size()).sum::<usize>();
        group.batches.push(columns);
        if group.bytes >= max_bytes {
            let next = RowGroup { number: group.number + 1, ..RowGroup::default() };
            self.full_group = Some(std::mem::replace(&mut group, next));
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.full_group.take().map_or(Ok(()), |group| self.sink.write_group(group).map_err(to_io_error))
    }
}

/// A full disk keeps its own kind and message.
fn to_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
