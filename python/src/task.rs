//! What the engine's thread does with one file, and the events that it sends on the way.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::SyncSender;

use arrow_array::RecordBatch;
use intaked_engine::report::{Failure, FailureKind};
use intaked_engine::{Checked, Job, Piece, PieceError, Planned, Profile};
use jiff::civil::Date;
use pyo3::create_exception;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::file::InputFile;
use crate::profile::ProfileError;
use crate::rows::Rows;

create_exception!(intaked, ChangedError, PyOSError, "A file's bytes are no longer those that were planned.");

/// Rejected rows are sent on in lots of about this size.
const REJECTED_BYTES: usize = 1 << 20;

pub enum Goal {
    Validate,
    /// All good rows come in one event.
    Read,
    Plan {
        piece_bytes: u64,
    },
    /// Good rows come in events of about this size.
    ReadPiece {
        piece: Box<Piece>,
        batch_bytes: usize,
    },
}

pub struct Task {
    pub goal: Goal,
    pub file: InputFile,
    pub name: Option<OsString>,
    pub today: Date,
}

#[derive(IntoPyObject)]
pub enum Payload {
    Rows(Rows),
    Bytes(Vec<u8>),
    Text(String),
    Flag(bool),
}

/// A kind, and what goes with it. `_native.pyi` lists them.
pub type Event = PyResult<(&'static str, Payload)>;

struct Outlet<'a>(&'a SyncSender<Event>);

impl Outlet<'_> {
    fn send(&self, kind: &'static str, payload: Payload) -> io::Result<()> {
        self.0.send(Ok((kind, payload))).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn send_rows(&self, batches: Vec<RecordBatch>) -> io::Result<()> {
        if batches.is_empty() { Ok(()) } else { self.send("rows", Payload::Rows(Rows(batches))) }
    }

    fn send_result(&self, Checked { report, verdict }: Checked) -> PyResult<()> {
        match &report.error {
            Some(Failure { kind: FailureKind::Profile, message, .. }) => {
                return Err(ProfileError::new_err(message.clone()));
            }
            Some(Failure { kind: FailureKind::Io, message, .. }) => return Err(PyOSError::new_err(message.clone())),
            _ => {}
        }
        self.send("report", Payload::Text(serde_json::to_string(&report).map_err(io::Error::from)?))?;
        Ok(self.send("accepted", Payload::Flag(verdict.is_accepted()))?)
    }
}

/// Sends whole lines. The engine flushes after each batch of them.
struct RejectedLines<'a> {
    outlet: &'a Outlet<'a>,
    lines: Vec<u8>,
}

impl RejectedLines<'_> {
    fn send(&mut self) -> io::Result<()> {
        if self.lines.is_empty() {
            Ok(())
        } else {
            self.outlet.send("rejected", Payload::Bytes(std::mem::take(&mut self.lines)))
        }
    }
}

impl Write for RejectedLines<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.lines.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.lines.len() < REJECTED_BYTES { Ok(()) } else { self.send() }
    }
}

impl Task {
    pub fn run(mut self, profile: &Profile, cancel: &AtomicBool, events: &SyncSender<Event>) {
        if let Err(error) = self.work(profile, cancel, &Outlet(events)) {
            // If nobody listens any more, nobody needs to know.
            let _ = events.send(Err(self.file.error.unwrap_or(error)));
        }
    }

    fn work(&mut self, profile: &Profile, cancel: &AtomicBool, outlet: &Outlet<'_>) -> PyResult<()> {
        let Self { goal, file, name, today } = self;
        let limit = if let Goal::ReadPiece { batch_bytes, .. } = goal { *batch_bytes } else { usize::MAX };
        let (mut batches, mut bytes) = (Vec::new(), 0);
        let mut gather = |batch: RecordBatch| {
            bytes += batch.get_array_memory_size();
            batches.push(batch);
            if bytes < limit {
                return Ok(());
            }
            bytes = 0;
            outlet.send_rows(std::mem::take(&mut batches))
        };
        let mut rejected = RejectedLines { outlet, lines: Vec::new() };
        let mut job = Job { size: file.size, cancel: Some(cancel), ..Job::new(name.as_deref(), *today) };
        match goal {
            Goal::Validate => {}
            Goal::Plan { .. } => job.batches = profile.has_rows().then_some(&mut gather),
            Goal::Read | Goal::ReadPiece { .. } => {
                // Spark takes no views.
                job.string_views = matches!(goal, Goal::Read);
                job.batches = Some(&mut gather);
                job.rejected = Some(&mut rejected);
            }
        }
        let checked = match goal {
            Goal::Validate | Goal::Read if file.size.is_none() => {
                Some(intaked_engine::check_stream(profile, file, job))
            }
            Goal::Validate | Goal::Read => Some(intaked_engine::check(profile, file, job)),
            Goal::Plan { piece_bytes } => {
                let Planned { checked, pieces } = intaked_engine::plan(profile, file, job, *piece_bytes);
                for piece in pieces {
                    outlet.send("piece", Payload::Text(serde_json::to_string(&piece).map_err(io::Error::from)?))?;
                }
                Some(checked)
            }
            Goal::ReadPiece { piece, .. } => {
                // The cluster gives each worker one core.
                piece.read(profile, file, Job { threads: Some(1), ..job }).map_err(|error| match error {
                    PieceError::Changed => ChangedError::new_err(error.to_string()),
                    PieceError::Failed(_) => PyOSError::new_err(error.to_string()),
                })?;
                None
            }
        };
        outlet.send_rows(batches)?;
        rejected.send()?;
        checked.map_or(Ok(()), |checked| outlet.send_result(checked))
    }
}
