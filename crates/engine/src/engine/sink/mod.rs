//! Writes the rows that pass. Every format of output is a [`Sink`].

mod arrow;
mod batches;
mod canonical;
mod csv;
mod csv_writer;
mod file;
mod interface;
mod json_lines;
mod layout;
mod parquet;

use std::io;

use jiff::civil::Date;

pub use self::canonical::spell;
pub use self::file::OutputFile;
pub use self::interface::{Encoder, Rows, Sink};
use self::layout::OutputLayout;
use super::job::Batches;
use crate::profile::OutputFormat;
use crate::profile::table::Table;

pub fn open<'a>(
    format: OutputFormat,
    table: &'a Table,
    today: Date,
    input_delimiter: Option<u8>,
    file: &'a OutputFile<'_>,
) -> io::Result<Box<dyn Sink + 'a>> {
    let layout = OutputLayout::new(table, today);
    Ok(match format {
        OutputFormat::Csv => Box::new(csv::CsvSink::new(layout, input_delimiter, file)?),
        OutputFormat::Jsonl => Box::new(json_lines::JsonLinesSink::new(layout, file)),
        OutputFormat::Parquet => Box::new(parquet::ParquetSink::new(layout, file)?),
    })
}

pub fn open_batches<'a>(
    table: &'a Table,
    today: Date,
    receiver: Batches<'a>,
    uses_views: bool,
    keeps_rows: bool,
) -> io::Result<Box<dyn Sink + 'a>> {
    let layout = arrow::ArrowLayout::new(OutputLayout::new(table, today), uses_views);
    Ok(Box::new(batches::BatchSink::new(layout, receiver, keeps_rows)?))
}
