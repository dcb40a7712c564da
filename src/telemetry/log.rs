//! Where log lines go: the journal, a terminal, or JSON on standard error.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU8, Ordering};

use tracing::Level;
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use crate::config::{Log, LogFormat, LogLevel};

/// Libraries log too, and their lines are no events of ours.
pub const TARGET: &str = "intaked";

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Info as u8);

pub fn set_level(level: LogLevel) {
    LEVEL.store(level as u8, Ordering::Relaxed);
}

pub fn init(log: Log) -> io::Result<()> {
    set_level(log.level);
    let plain = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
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
    let filter = dynamic_filter_fn(|event, _| {
        let level = match *event.level() {
            Level::ERROR => LogLevel::Error,
            Level::WARN => LogLevel::Warn,
            _ => LogLevel::Info,
        };
        event.target() == TARGET && level as u8 <= LEVEL.load(Ordering::Relaxed)
    });
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer.with_filter(filter)))
        .map_err(io::Error::other)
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
