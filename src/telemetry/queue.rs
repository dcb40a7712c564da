//! Hands log lines to the one thread that writes them. A pipe that nobody reads, or a full disk,
//! then holds up that thread and no other.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::event::Event;
use super::line::LogLine;
use super::{log, stderr};

/// A line that takes longer than this to write means that the log has stalled.
const STALLED_AFTER: Duration = Duration::from_secs(1);

/// The longest wait for a log that is slow, but has not stalled.
const MAX_FLUSH: Duration = Duration::from_secs(5);

/// With this many lines waiting, further lines are dropped and counted. The events of filed deliveries are
/// never dropped.
const MAX_LINES: usize = 10_000;

#[derive(Debug, thiserror::Error)]
#[error("the log cannot be written: {0}")]
pub struct LogStalled(String);

struct Queue {
    /// Whether the writer thread has been started.
    has_writer: bool,
    lines: VecDeque<LogLine>,
    pushed: u64,
    written: u64,
    dropped: u64,
    writing_since: Option<Instant>,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    has_writer: false,
    lines: VecDeque::new(),
    pushed: 0,
    written: 0,
    dropped: 0,
    writing_since: None,
});
static PUSHED: Condvar = Condvar::new();
static WRITTEN: Condvar = Condvar::new();

impl Queue {
    fn check(&self) -> Result<(), LogStalled> {
        match self.writing_since {
            Some(since) if since.elapsed() >= STALLED_AFTER => {
                Err(LogStalled(stderr::last_error().unwrap_or_else(|| "nothing is reading it".to_owned())))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn start_writer() -> io::Result<()> {
    std::thread::Builder::new().name("log".into()).spawn(write_lines)?;
    QUEUE.lock().has_writer = true;
    Ok(())
}

fn write_lines() {
    let mut queue = QUEUE.lock();
    loop {
        let Some(line) = queue.lines.pop_front() else {
            WRITTEN.notify_all();
            PUSHED.wait(&mut queue);
            continue;
        };
        let started = *queue.writing_since.insert(Instant::now());
        parking_lot::MutexGuard::unlocked(&mut queue, || log::write(&line));
        queue.writing_since = None;
        queue.written += 1;
        if started.elapsed() >= STALLED_AFTER || queue.dropped > 0 {
            let event =
                Event::DaemonLogResumed { after: started.elapsed(), dropped: std::mem::take(&mut queue.dropped) };
            queue.lines.push_back(event.line());
            queue.pushed += 1;
        }
    }
}

/// Queues a line, and never blocks. A full queue drops the line only if `may_drop` is set.
pub(super) fn push(line: LogLine, may_drop: bool) {
    let mut queue = QUEUE.lock();
    if may_drop && queue.lines.len() >= MAX_LINES {
        queue.dropped += 1;
    } else if queue.has_writer && log::is_enabled(line.level) {
        queue.lines.push_back(line);
        queue.pushed += 1;
        PUSHED.notify_one();
    }
}

pub fn check_log() -> Result<(), LogStalled> {
    QUEUE.lock().check()
}

/// Waits until every event so far is written, or the log has stalled.
pub fn flush() -> Result<(), LogStalled> {
    let mut queue = QUEUE.lock();
    let started = Instant::now();
    let pushed = queue.pushed;
    while queue.written < pushed {
        queue.check()?;
        if started.elapsed() > MAX_FLUSH {
            return Err(LogStalled("it is read too slowly".to_owned()));
        }
        WRITTEN.wait_for(&mut queue, Duration::from_millis(20));
    }
    Ok(())
}
