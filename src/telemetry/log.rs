//! Where log lines go: the journal, a terminal, or JSON on standard error.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tracing::Level;
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use super::queue;
use crate::config::{Log, LogFormat, LogLevel};
use crate::report::DeliveryId;
use crate::report::escape::printable;

/// Libraries log too, and their lines are no events of ours.
const TARGET: &str = "intaked";

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Info as u8);

/// One event as it is written.
pub struct Line {
    pub level: Level,
    pub event: &'static str,
    pub message: String,
    pub fields: Fields,
}

#[derive(Default)]
pub struct Fields {
    pub inbound: Option<String>,
    pub delivery: Option<DeliveryId>,
    pub file: Option<String>,
    pub size: Option<u64>,
    pub sha256: Option<String>,
    pub report: Option<String>,
    pub reason: Option<&'static str>,
    pub findings: Option<u64>,
    pub cause: Option<String>,
    pub expected: Option<String>,
    pub due: Option<Timestamp>,
}

pub fn set_level(level: LogLevel) {
    LEVEL.store(level as u8, Ordering::Relaxed);
}

pub(super) fn is_enabled(level: Level) -> bool {
    let level = match level {
        Level::ERROR => LogLevel::Error,
        Level::WARN => LogLevel::Warn,
        _ => LogLevel::Info,
    };
    level as u8 <= LEVEL.load(Ordering::Relaxed)
}

pub fn init(log: Log) -> io::Result<()> {
    set_level(log.level);
    let plain = fmt::layer().with_writer(|| PersistentStderr).with_target(false).log_internal_errors(false);
    let layer = match log.format {
        LogFormat::Journald => journal()?.boxed(),
        LogFormat::Auto
            if is_journal_stream()
                && let Ok(journal) = journal() =>
        {
            journal.boxed()
        }
        LogFormat::Json => plain.json().flatten_event(true).boxed(),
        LogFormat::Auto if !io::stderr().is_terminal() => plain.json().flatten_event(true).boxed(),
        LogFormat::Auto | LogFormat::Text => {
            // The message says all that a person needs; the fields are for machines.
            let fields = debug_fn(|out, field, value| match field.name() {
                "message" => write!(out, "{value:?}"),
                "event" => write!(out, " [{}]", format!("{value:?}").trim_matches('"')),
                _ => Ok(()),
            });
            plain
                .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
                .fmt_fields(fields)
                .boxed()
        }
    };
    let layer = layer.with_filter(filter_fn(|event| event.target() == TARGET));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).map_err(io::Error::other)?;
    queue::start_writer()
}

/// Blocks until the line is written.
pub(super) fn write(Line { level, event, message, fields }: &Line) {
    // A level is part of a call site, so each needs its own.
    macro_rules! log {
        ($level:expr) => {
            tracing::event!(
                target: TARGET,
                $level,
                event = *event,
                inbound = fields.inbound,
                delivery = fields.delivery.map(tracing::field::display),
                file = fields.file,
                size = fields.size,
                sha256 = fields.sha256,
                report = fields.report,
                reason = fields.reason,
                findings = fields.findings,
                cause = fields.cause,
                expected = fields.expected,
                due = fields.due.map(tracing::field::display),
                "{}",
                printable(message),
            )
        };
    }
    match *level {
        Level::ERROR => log!(Level::ERROR),
        Level::WARN => log!(Level::WARN),
        _ => log!(Level::INFO),
    }
}

/// Standard error, on which a write that fails is tried until it succeeds. So a full disk delays a
/// line, and neither loses nor tears it.
struct PersistentStderr;

impl Write for PersistentStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static FIRST_WRITE: std::sync::Once = std::sync::Once::new();
        FIRST_WRITE.call_once(|| _ = ends_in_torn_line().then(|| write_persistently(b"\n")));
        Ok(write_persistently(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_persistently(bytes: &[u8]) -> usize {
    loop {
        // Not through the standard library's lock, which would hold up whoever else prints.
        match rustix::io::write(io::stderr(), bytes) {
            Ok(written) => return written,
            Err(error) => queue::note_error(&error.into()),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A daemon that is killed while the disk is full leaves half a line in a log file.
fn ends_in_torn_line() -> bool {
    const STDERR: &str = "/proc/self/fd/2";
    let mut last = [b'\n'];
    if let Some(size) = std::fs::metadata(STDERR).ok().filter(|log| log.is_file()).map(|log| log.len()) {
        let _ = File::open(STDERR).and_then(|log| log.read_at(&mut last, size.saturating_sub(1)));
    }
    last != [b'\n']
}

fn journal() -> io::Result<tracing_journald::Layer> {
    let layer = tracing_journald::layer()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot reach the journal: {error}")))?;
    let priorities = PriorityMappings { info: Priority::Informational, ..PriorityMappings::new() };
    Ok(layer.with_field_prefix(None).with_priority_mappings(priorities))
}

/// systemd names the device and inode of the stream that it connected. A child that inherits the
/// variable, but has its output redirected, is not logging to the journal.
fn is_journal_stream() -> bool {
    let stream = rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|named| stream == Ok(named))
}
