//! The catalogue of events. No event carries a value from inside a file.

use std::path::Path;
use std::time::Duration;

use intaked_engine::report::escape::{self, shown_path};
use intaked_engine::report::{Delivery, DeliveryId, Outcome, Report, counted};
use jiff::Timestamp;
use tracing::Level;

use super::line::{LogFields, LogLine};

/// What an event says about a file that is still in an inbound or in its work folder.
#[derive(Clone, Copy, Debug)]
pub struct UnfiledDetails<'a> {
    pub inbound: &'a str,
    /// As [`escape::name`] writes it.
    pub file: &'a str,
    pub size: u64,
    /// `None` until the file has been claimed.
    pub id: Option<DeliveryId>,
    pub cause: &'a str,
}

/// A deadline of an expectation.
#[derive(Clone, Copy, Debug)]
pub struct Deadline<'a> {
    pub inbound: &'a str,
    pub glob: &'a str,
    pub due: Timestamp,
}

/// What a hook runs for.
#[derive(Clone, Copy, Debug)]
pub enum HookSubject<'a> {
    Delivery(&'a Report),
    Missing(Deadline<'a>),
}

impl HookSubject<'_> {
    /// How a message names the subject, and the fields that describe it.
    fn describe(self) -> (String, LogFields) {
        match self {
            Self::Delivery(report) => (report.file.name.clone(), LogFields::of_report(report)),
            Self::Missing(deadline) => {
                (format!("the missing {}", deadline.glob), LogFields::default().with_deadline(deadline))
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    DaemonReady { inbounds: usize, console: Option<&'a str> },
    DaemonReloaded { inbounds: usize },
    DaemonReloadFailed { cause: &'a str },
    DaemonStopped,
    DaemonPanicked { location: &'a str },
    DaemonLogResumed { after: Duration, dropped: u64 },
    LedgerReplaced { path: &'a Path, was_deleted: bool },
    LedgerUnavailable { cause: &'a str },
    LedgerRecovered,
    DeliveryDeferred(UnfiledDetails<'a>),
    DeliveryStuck(UnfiledDetails<'a>),
    DeliveryMissing(Deadline<'a>),
    DeliveryLate { deadline: Deadline<'a>, report: &'a Report },
    InboundUnavailable { inbound: &'a str, cause: &'a str },
    InboundRecovered { inbound: &'a str },
    InboundUnwatched { inbound: &'a str, cause: &'a str },
    InboundAcquired { inbound: &'a str, epoch: u64 },
    InboundLost { inbound: &'a str, cause: &'a str, is_planned: bool },
    InboundDiffers { inbound: &'a str, host: &'a str },
    HookFailed { subject: HookSubject<'a>, attempt: u32, cause: &'a str },
    HookDropped { subject: HookSubject<'a>, by: &'a str, reason: &'a str },
}

impl LogFields {
    fn of_inbound(inbound: &str) -> Self {
        Self { inbound: Some(inbound.into()), ..Self::default() }
    }

    fn of_report(report: &Report) -> Self {
        let delivery = report.delivery.as_ref();
        Self {
            inbound: delivery.map(|delivery| delivery.inbound.clone()),
            delivery: delivery.map(|delivery| delivery.id),
            file: Some(report.file.name.clone()),
            size: Some(report.file.size),
            sha256: report.file.sha256.clone(),
            reason: delivery.and_then(|delivery| delivery.reason).map(Into::into),
            findings: Some(report.finding_count).filter(|&count| count > 0),
            ..Self::default()
        }
    }

    fn of_unfiled(UnfiledDetails { inbound, file, size, id, cause }: UnfiledDetails<'_>) -> Self {
        Self { delivery: id, file: Some(file.into()), size: Some(size), ..Self::of_inbound(inbound).with_cause(cause) }
    }

    fn with_cause(self, cause: &str) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    fn with_deadline(self, Deadline { inbound, glob, due }: Deadline<'_>) -> Self {
        Self { inbound: Some(inbound.into()), expected: Some(glob.into()), due: Some(due), ..self }
    }
}

impl Event<'_> {
    pub(super) fn line(self) -> LogLine {
        let line = |level, event, message: String, fields| LogLine { level, event, message, fields };
        let no_fields = LogFields::default();
        match self {
            Self::DaemonReady { inbounds, console } => {
                let console = console.map(|url| format!("; the console is at {url}")).unwrap_or_default();
                line(
                    Level::INFO,
                    "daemon.ready",
                    format!("watching {}{console}", counted(inbounds, "inbound")),
                    no_fields,
                )
            }
            Self::DaemonReloaded { inbounds } => {
                let message = format!("reloaded; watching {}", counted(inbounds, "inbound"));
                line(Level::INFO, "daemon.reloaded", message, no_fields)
            }
            Self::DaemonReloadFailed { cause } => {
                let message = format!("the old config stays in service: {cause}");
                line(Level::ERROR, "daemon.reload_failed", message, no_fields.with_cause(cause))
            }
            Self::DaemonPanicked { location } => line(
                Level::ERROR,
                "daemon.panicked",
                format!("a bug in intaked, at {location}; please report it"),
                no_fields,
            ),
            Self::DaemonStopped => line(Level::INFO, "daemon.stopped", "stopped".into(), no_fields),
            Self::DaemonLogResumed { after, dropped } => {
                let after = counted(after.as_secs(), "second");
                let dropped = counted(dropped, "event");
                let message = format!("the log could not be written for {after}; {dropped} had to be dropped");
                line(Level::WARN, "daemon.log_resumed", message, no_fields)
            }
            Self::LedgerReplaced { path, was_deleted } => ledger_replaced(path, was_deleted),
            Self::LedgerUnavailable { cause } => {
                let message = format!("this host files nothing until the ledger is back: {cause}");
                line(Level::ERROR, "ledger.unavailable", message, no_fields.with_cause(cause))
            }
            Self::LedgerRecovered => line(Level::INFO, "ledger.recovered", "the ledger is back".into(), no_fields),
            Self::DeliveryDeferred(unfiled @ UnfiledDetails { inbound, file, cause, .. }) => {
                let message = format!("{inbound}: {file} waits and will be tried again: {cause}");
                line(Level::ERROR, "delivery.deferred", message, LogFields::of_unfiled(unfiled))
            }
            Self::DeliveryStuck(unfiled @ UnfiledDetails { inbound, file, cause, .. }) => {
                let message = format!("{inbound}: {file} is still not filed: {cause}");
                line(Level::WARN, "delivery.stuck", message, LogFields::of_unfiled(unfiled))
            }
            Self::DeliveryMissing(deadline @ Deadline { inbound, glob, due }) => {
                let message = format!("{inbound}: no good {glob} had come by {due}");
                line(Level::ERROR, "delivery.missing", message, no_fields.with_deadline(deadline))
            }
            Self::DeliveryLate { deadline: deadline @ Deadline { inbound, due, .. }, report } => {
                let message = format!("{inbound}: {}, due by {due}, has come", report.file.name);
                line(Level::WARN, "delivery.late", message, LogFields::of_report(report).with_deadline(deadline))
            }
            Self::InboundUnavailable { inbound, cause } => {
                let message = format!("{inbound} cannot be watched: {cause}");
                line(Level::ERROR, "inbound.unavailable", message, LogFields::of_inbound(inbound).with_cause(cause))
            }
            Self::InboundRecovered { inbound } => {
                let message = format!("{inbound} is watched again");
                line(Level::INFO, "inbound.recovered", message, LogFields::of_inbound(inbound))
            }
            Self::InboundUnwatched { inbound, cause } => {
                let message = format!("{inbound} has no inotify watch, so only scans find its files: {cause}");
                line(Level::WARN, "inbound.unwatched", message, LogFields::of_inbound(inbound).with_cause(cause))
            }
            Self::InboundAcquired { inbound, epoch } => {
                let message = format!("{inbound} is now served by this host, in epoch {epoch}");
                line(Level::INFO, "inbound.acquired", message, LogFields::of_inbound(inbound))
            }
            Self::InboundLost { inbound, cause, is_planned } => {
                let message = format!("{inbound} is no longer served by this host: {cause}");
                let level = if is_planned { Level::INFO } else { Level::WARN };
                line(level, "inbound.lost", message, LogFields::of_inbound(inbound).with_cause(cause))
            }
            Self::InboundDiffers { inbound, host } => {
                let cause = format!("the config or a profile on {host} differs from this host's");
                let message = format!("{inbound} may not be served as configured until all hosts agree: {cause}");
                line(Level::WARN, "inbound.differs", message, LogFields::of_inbound(inbound).with_cause(&cause))
            }
            Self::HookFailed { subject, attempt, cause } => {
                let (name, fields) = subject.describe();
                let message = format!("the hook for {name} failed (attempt {attempt}) and will be run again: {cause}");
                line(Level::ERROR, "hook.failed", message, fields.with_cause(cause))
            }
            Self::HookDropped { subject, by, reason } => {
                let (name, fields) = subject.describe();
                let message = format!("the hook for {name} was dropped by {by}: {reason}");
                line(Level::WARN, "hook.dropped", message, fields.with_cause(reason))
            }
        }
    }
}

fn ledger_replaced(path: &Path, was_deleted: bool) -> LogLine {
    let cause = if was_deleted {
        "was deleted and has been made anew, with no history and no pending hooks"
    } else {
        "was replaced, or lost one of its files, and has been opened again"
    };
    let message = format!("the ledger {} {cause}", shown_path(path));
    let fields = LogFields::default().with_cause(&format!("the ledger {cause}"));
    LogLine { level: Level::ERROR, event: "ledger.replaced", message, fields }
}

/// The event of a filed delivery.
pub(super) fn filed(report: &Report, delivery: &Delivery, report_path: &Path) -> LogLine {
    let (level, event, what) = describe_outcome(report, delivery);
    let message = format!("{}: {} {what}", delivery.inbound, report.file.name);
    let fields = LogFields { report: Some(escape::name(report_path)), ..LogFields::of_report(report) };
    LogLine { level, event, message, fields }
}

fn describe_outcome(report: &Report, delivery: &Delivery) -> (Level, &'static str, String) {
    let records = report.records;
    match (delivery.outcome, &delivery.released) {
        (_, Some(release)) => {
            (Level::INFO, "delivery.released", format!("was released by {}: {}", release.by, release.reason))
        }
        (Outcome::Accepted, _) => {
            (Level::INFO, "delivery.accepted", format!("was accepted with {}", counted(records.total, "record")))
        }
        (Outcome::Partial, _) => (
            Level::WARN,
            "delivery.partial",
            format!("was accepted without {} of its {} rows", records.invalid, records.total),
        ),
        (Outcome::Quarantined, _) => {
            let reason: &str = delivery.reason.map_or("invalid", Into::into);
            let detail = report
                .error
                .as_ref()
                .map_or_else(|| counted(report.finding_count, "finding"), |error| error.kind.to_string());
            (
                Level::WARN,
                "delivery.quarantined",
                format!("was quarantined as {reason} ({detail}); see `intaked show {}`", delivery.id),
            )
        }
    }
}
