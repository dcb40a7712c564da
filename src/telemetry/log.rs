//! Where log lines go: the journal, a terminal, or JSON on standard error.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU8, Ordering};

use tracing::Level;
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use super::line::LogLine;
use super::stderr::PersistentStderr;
use crate::config::{Log, LogFormat, LogLevel};
use intaked_engine::report::escape::printable;

/// Only events with this target are written, which keeps out the log lines of libraries.
const TARGET: &str = "intaked";

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Info as u8);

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

pub fn install_subscriber(log: Log) -> io::Result<()> {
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
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).map_err(io::Error::other)
}

/// Blocks until the line is written.
pub(super) fn write(LogLine { level, event, message, fields }: &LogLine) {
    // `tracing` needs the level as a constant, so each level has its own call site.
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

fn journal() -> io::Result<tracing_journald::Layer> {
    let layer = tracing_journald::layer()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot reach the journal: {error}")))?;
    let priorities = PriorityMappings { info: Priority::Informational, ..PriorityMappings::new() };
    Ok(layer.with_field_prefix(None).with_priority_mappings(priorities))
}

/// Whether standard error leads to the journal. systemd puts that stream's device and inode in
/// `JOURNAL_STREAM`. They are compared because a child process can inherit the variable but have its output
/// redirected.
fn is_journal_stream() -> bool {
    let stream = rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|named| stream == Ok(named))
}
