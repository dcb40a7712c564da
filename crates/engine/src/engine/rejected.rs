//! The file of rejected rows: writing it, and checking its rows again.

use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Read, Write};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::report::{Failure, FailureKind, Finding};

/// One line of the file.
#[derive(Serialize, Deserialize)]
pub struct RejectedRow {
    pub line: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw: Option<String>,
    #[serde(skip_deserializing)]
    pub findings: Vec<Finding>,
}

pub struct RejectedWriter<'a> {
    file: BufWriter<&'a mut (dyn Write + Send)>,
    line: Vec<u8>,
    rows_left: u64,
    bytes_left: u64,
    pub omits_text: bool,
}

impl<'a> RejectedWriter<'a> {
    /// The row that reaches either limit is still written; after it, the writer is full.
    pub fn new(file: &'a mut (dyn Write + Send), max_rows: u64, max_bytes: u64, omits_text: bool) -> Self {
        Self { file: BufWriter::new(file), line: Vec::new(), rows_left: max_rows, bytes_left: max_bytes, omits_text }
    }

    pub fn is_full(&self) -> bool {
        self.rows_left == 0 || self.bytes_left == 0
    }

    pub fn write(&mut self, row: &RejectedRow) -> io::Result<()> {
        self.line.clear();
        serde_json::to_writer(&mut self.line, row)?;
        self.line.push(b'\n');
        self.rows_left = self.rows_left.saturating_sub(1);
        self.bytes_left = self.bytes_left.saturating_sub(self.line.len() as u64);
        self.file.write_all(&self.line)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The rows that an earlier check rejected: a hash of each one's text if it has that, by its line.
pub struct RejectedRows(HashMap<u64, Option<u64>>);

impl RejectedRows {
    /// Reads a file that [`Job::rejected`](crate::Job::rejected) received.
    pub fn read(file: impl Read) -> serde_json::Result<Self> {
        let rows = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter::<RejectedRow>();
        rows.map(|row| row.map(|row| (row.line, row.raw.map(|raw| xxh3_64(raw.as_bytes())))))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// Some of a file's rows. The others are passed over as if they were not there.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    Rejected(&'a RejectedRows),
    AllBut(&'a RejectedRows),
}

impl Selection<'_> {
    pub fn contains(self, line: u64) -> bool {
        match self {
            Self::Rejected(rows) => rows.0.contains_key(&line),
            Self::AllBut(rows) => !rows.0.contains_key(&line),
        }
    }

    /// Makes sure that the record on `line` is the one that was rejected.
    pub fn verify(self, line: u64, raw: impl FnOnce() -> String) -> Result<(), Failure> {
        match self {
            Self::Rejected(rows)
                if rows.0.get(&line).is_none_or(|hash| hash.is_some_and(|hash| hash != xxh3_64(raw().as_bytes()))) =>
            {
                let message = "the record is not the row that was rejected; the file of rejected rows has been \
                               edited, or the profile now cuts records differently";
                Err(Failure::new(FailureKind::Malformed, message).at_line(line))
            }
            _ => Ok(()),
        }
    }
}
