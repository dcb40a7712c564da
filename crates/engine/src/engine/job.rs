//! What a check is asked to do, and what it returns.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arrow_array::RecordBatch;
use jiff::civil::Date;

use crate::format::container::Control;
use crate::format::text::CHUNK_BYTES;
use crate::profile::table::Table;
use crate::profile::{Format, OutputFormat};
use crate::report::Report;

/// One file's check, and where its results go.
pub struct Job<'a> {
    /// The file's name. Its extension says whether the file is an archive, or JSON Lines.
    pub name: Option<&'a OsStr>,
    /// The name that the file was delivered under, if it has been decrypted since.
    pub delivered_name: Option<&'a OsStr>,
    /// Whether a file whose name ends in `.gz` or `.zip` is checked unpacked.
    pub unpacks: bool,
    /// The file's size, if that is known beforehand.
    pub size: Option<u64>,
    /// What `isNotFutureDate` takes for today.
    pub today: Date,
    /// The format that the caller expects. It must agree with the profile.
    pub format: Option<Format>,
    /// The most that an archive may unpack to.
    pub max_size: u64,
    /// Takes the rows that pass.
    pub output: Option<Output<'a>>,
    /// Takes the rows that pass as Arrow, in place of `output`.
    pub batches: Option<Batches<'a>>,
    /// Whether text in `batches` is `Utf8View`, which Polars takes without converting it, rather than `Utf8`.
    pub string_views: bool,
    /// Takes the rows that fail, as JSON Lines. If `maxInvalid` is a count, writing stops after the first row
    /// beyond it.
    pub rejected: Option<&'a mut (dyn Write + Send)>,
    /// No more rejected rows are written once they take this much.
    pub max_rejected_bytes: u64,
    /// Whether findings mask every value, and rejected rows lack their text, as for a file that came encrypted.
    pub hides_values: bool,
    /// Takes one value from the file, such as its sequence number.
    pub first_value: Option<FirstValue<'a>>,
    /// Once set, the check ends soon with an `io` error.
    pub cancel: Option<&'a AtomicBool>,
    /// Counts the bytes read.
    pub progress: Option<&'a AtomicU64>,
    /// The most threads to use; by default, one for each core.
    pub threads: Option<usize>,
    /// How many bytes a thread takes at a time.
    pub chunk_bytes: usize,
}

/// Where the rows that pass are written.
pub struct Output<'a> {
    /// The output's name in the report.
    pub name: String,
    /// CSV, JSON Lines or Parquet.
    pub format: OutputFormat,
    /// Receives the output's bytes.
    pub sink: &'a mut (dyn Write + Send),
}

/// Receives batches of rows in file order, with the types that they have in Parquet. The first batch has no rows, and
/// comes as soon as the header is read. A decimal column that has no scale is text.
pub type Batches<'a> = &'a mut (dyn FnMut(RecordBatch) -> io::Result<()> + Send);

/// Asks for a column's value in the first valid record that has the column.
pub struct FirstValue<'a> {
    /// The column's name, or `type.column` where the profile has several record types.
    pub column: &'a str,
    /// Receives the value, in its canonical spelling.
    pub text: &'a mut Option<String>,
}

impl<'a> Job<'a> {
    /// A plain check, with no output.
    pub fn new(name: Option<&'a OsStr>, today: Date) -> Self {
        Self {
            name,
            delivered_name: None,
            unpacks: true,
            size: None,
            today,
            format: None,
            max_size: u64::MAX,
            output: None,
            batches: None,
            string_views: false,
            rejected: None,
            max_rejected_bytes: u64::MAX,
            hides_values: false,
            first_value: None,
            cancel: None,
            progress: None,
            threads: None,
            chunk_bytes: CHUNK_BYTES,
        }
    }

    /// Shortens its lifetime, which the compiler doesn't do by itself behind `&mut dyn`.
    pub(crate) fn shorten<'b>(self) -> Job<'b>
    where
        'a: 'b,
    {
        let Self { name, delivered_name, unpacks, size, today, format, max_size, max_rejected_bytes, .. } = self;
        let Self { string_views, hides_values, first_value, cancel, progress, threads, chunk_bytes, .. } = self;
        Job {
            output: self.output.map(|Output { name, format, sink }| Output { name, format, sink }),
            batches: self.batches.map(|batches| batches as _),
            rejected: self.rejected.map(|rejected| rejected as _),
            name,
            delivered_name,
            unpacks,
            size,
            today,
            format,
            max_size,
            max_rejected_bytes,
            string_views,
            hides_values,
            first_value,
            cancel,
            progress,
            threads,
            chunk_bytes,
        }
    }

    /// How many times the usual size the chunks and batches of `table` have. Each column of a batch becomes an array
    /// with a fixed cost in time and memory, which outweighs its values if a wide table leaves it only a few rows.
    pub(crate) fn batch_scale(&self, table: &Table) -> usize {
        let writes_parquet = self.output.as_ref().is_some_and(|output| output.format == OutputFormat::Parquet);
        let columns = table.types.iter().map(|layout| layout.fields.len()).max().unwrap_or(0);
        if writes_parquet { (columns / 256).clamp(1, 8) } else { 1 }
    }

    pub(crate) fn control(&self) -> Control<'a> {
        Control { cancel: self.cancel, progress: self.progress }
    }
}

/// What the profile makes of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// All of it is good.
    Accept,
    /// Some rows are bad, and the profile lets the rest through.
    Partial,
    /// Some rows are bad, and the profile refuses a file with any bad row.
    BadRows,
    /// The file is wrong as a whole, or could not be checked.
    Refuse,
}

impl Verdict {
    /// Whether the file is accepted, in whole or without its bad rows.
    pub fn is_accepted(self) -> bool {
        matches!(self, Self::Accept | Self::Partial)
    }
}

/// The result of [`check`](crate::check).
#[derive(Debug)]
pub struct Checked {
    /// What was found.
    pub report: Report,
    /// What should happen to the file.
    pub verdict: Verdict,
}
