//! One pass of the engine, as an iterator of events. The engine runs on a thread of its own, so that Python's
//! thread can see Ctrl-C, and it waits while its events are not taken, so that memory stays flat.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::file::InputFile;
use crate::profile::Profile;
use crate::task::{Event, Goal, Payload, Task};

const SIGNAL_POLL: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "intaked._native")]
pub struct Pass {
    cancel: Arc<AtomicBool>,
    events: Mutex<Receiver<Event>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[pymethods]
impl Pass {
    #[staticmethod]
    fn check(
        source: &Bound<'_, PyAny>,
        name: Option<OsString>,
        profile: Py<Profile>,
        with_rows: bool,
    ) -> PyResult<Self> {
        let goal = if with_rows { Goal::Read } else { Goal::Validate };
        Self::start(profile, Task { goal, file: InputFile::open(source)?, name, today: today() })
    }

    #[staticmethod]
    fn plan(
        source: &Bound<'_, PyAny>,
        name: OsString,
        profile: Py<Profile>,
        today: &str,
        piece_bytes: u64,
    ) -> PyResult<Self> {
        let (file, today) = (InputFile::open(source)?, today.parse().map_err(invalid)?);
        Self::start(profile, Task { goal: Goal::Plan { piece_bytes }, file, name: Some(name), today })
    }

    #[staticmethod]
    fn read_piece(source: &Bound<'_, PyAny>, piece: &str, profile: Py<Profile>, batch_bytes: usize) -> PyResult<Self> {
        let goal = Goal::ReadPiece { piece: serde_json::from_str(piece).map_err(invalid)?, batch_bytes };
        Self::start(profile, Task { goal, file: InputFile::open(source)?, name: None, today: today() })
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<(&'static str, Payload)>> {
        loop {
            match py.detach(|| self.events.lock().recv_timeout(SIGNAL_POLL)) {
                Ok(event) => return event.map(Some),
                Err(RecvTimeoutError::Timeout) => py.check_signals().inspect_err(|_| self.close())?,
                // A panic must not pass for the end of the rows.
                Err(RecvTimeoutError::Disconnected) => {
                    let ended = py.detach(|| self.thread.lock().take().map_or(Ok(()), JoinHandle::join));
                    return ended.map(|()| None).map_err(|_| PyRuntimeError::new_err("the engine has panicked"));
                }
            }
        }
    }
}

impl Pass {
    fn start(profile: Py<Profile>, task: Task) -> PyResult<Self> {
        let (cancel, (sender, events)) = (Arc::<AtomicBool>::default(), mpsc::sync_channel(1));
        let own_cancel = Arc::clone(&cancel);
        let thread = thread::Builder::new().spawn(move || task.run(&profile.get().compiled, &own_cancel, &sender))?;
        Ok(Self { cancel, events: Mutex::new(events), thread: Mutex::new(Some(thread)) })
    }

    /// The thread is not awaited, as it may be stuck in a read.
    fn close(&self) {
        self.cancel.store(true, Ordering::Relaxed);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.close();
    }
}

fn today() -> jiff::civil::Date {
    jiff::ZonedDateTime::now().date()
}

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}
