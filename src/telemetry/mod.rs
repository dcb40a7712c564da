//! The catalogue of events. Each yields its log line and its metric, so the two cannot drift
//! apart. No event carries a value from inside a file.

mod log;
pub mod metrics;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tracing::Level;

pub use self::log::{init, set_level};
use crate::report::escape::{self, printable};
use crate::report::{Delivery, DeliveryId, Outcome, Report, counted};

/// A file in an inbound or in its work folder.
#[derive(Clone, Copy, Debug)]
pub struct Unfiled<'a> {
    pub inbound: &'a str,
    /// As [`escape::name`] writes it.
    pub file: &'a str,
    pub size: u64,
    /// Once it has been claimed.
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

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    DaemonReady { inbounds: usize },
    DaemonReloaded { inbounds: usize },
    DaemonReloadFailed { cause: &'a str },
    DaemonStopped,
    DaemonPanicked { place: &'a str },
    DeliveryFiled { report: &'a Report, delivery: &'a Delivery, report_path: &'a Path },
    DeliveryDeferred(Unfiled<'a>),
    DeliveryStuck(Unfiled<'a>),
    DeliveryMissing(Deadline<'a>),
    DeliveryLate { deadline: Deadline<'a>, report: &'a Report },
    InboundUnavailable { inbound: &'a str, cause: &'a str },
    InboundRecovered { inbound: &'a str },
    HookFailed { report: &'a Report, attempt: u32, cause: &'a str },
}

/// The flat fields of a log line.
#[derive(Default)]
struct Line<'a> {
    inbound: Option<&'a str>,
    delivery: Option<DeliveryId>,
    file: Option<&'a str>,
    size: Option<u64>,
    sha256: Option<&'a str>,
    report: Option<String>,
    reason: Option<&'static str>,
    findings: Option<u64>,
    cause: Option<&'a str>,
    expected: Option<&'a str>,
    due: Option<Timestamp>,
}

impl<'a> Line<'a> {
    fn of_report(report: &'a Report) -> Self {
        let delivery = report.delivery.as_ref();
        Self {
            inbound: delivery.map(|delivery| &*delivery.inbound),
            delivery: delivery.map(|delivery| delivery.id),
            file: Some(&report.file.name),
            size: Some(report.file.size),
            sha256: report.file.sha256.as_deref(),
            reason: delivery.and_then(|delivery| delivery.reason).map(Into::into),
            findings: Some(report.finding_count).filter(|&count| count > 0),
            ..Self::default()
        }
    }

    fn of_unfiled(Unfiled { inbound, file, size, id, cause }: Unfiled<'a>) -> Self {
        Self {
            inbound: Some(inbound),
            delivery: id,
            file: Some(file),
            size: Some(size),
            cause: Some(cause),
            ..Self::default()
        }
    }

    fn with_deadline(self, Deadline { inbound, glob, due }: Deadline<'a>) -> Self {
        Self { inbound: Some(inbound), expected: Some(glob), due: Some(due), ..self }
    }
}

impl<'a> Event<'a> {
    pub fn emit(self) {
        let (level, name, message, line) = self.describe();
        match self {
            Self::DeliveryFiled { report, delivery, .. } => {
                let taken =
                    Duration::try_from(Timestamp::now().duration_since(delivery.received_at)).unwrap_or_default();
                metrics::count_delivery(delivery, report.file.size, taken);
            }
            _ => metrics::count_event(name, line.inbound.unwrap_or_default()),
        }
        // A level is part of a call site, so each needs its own.
        macro_rules! log {
            ($level:expr) => {
                tracing::event!(
                    target: log::TARGET,
                    $level,
                    event = name,
                    inbound = line.inbound,
                    delivery = line.delivery.map(tracing::field::display),
                    file = line.file,
                    size = line.size,
                    sha256 = line.sha256,
                    report = line.report,
                    reason = line.reason,
                    findings = line.findings,
                    cause = line.cause,
                    expected = line.expected,
                    due = line.due.map(tracing::field::display),
                    "{}",
                    printable(&message),
                )
            };
        }
        match level {
            Level::ERROR => log!(Level::ERROR),
            Level::WARN => log!(Level::WARN),
            _ => log!(Level::INFO),
        }
    }

    fn describe(self) -> (Level, &'static str, String, Line<'a>) {
        let none = Line::default();
        match self {
            Self::DaemonReady { inbounds } => {
                (Level::INFO, "daemon.ready", format!("watching {}", counted(inbounds, "inbound")), none)
            }
            Self::DaemonReloaded { inbounds } => {
                (Level::INFO, "daemon.reloaded", format!("reloaded; watching {}", counted(inbounds, "inbound")), none)
            }
            Self::DaemonReloadFailed { cause } => (
                Level::ERROR,
                "daemon.reload_failed",
                format!("the old config stays in service: {cause}"),
                Line { cause: Some(cause), ..none },
            ),
            Self::DaemonPanicked { place } => {
                (Level::ERROR, "daemon.panicked", format!("a bug in intaked, at {place}; please report it"), none)
            }
            Self::DaemonStopped => (Level::INFO, "daemon.stopped", "stopped".into(), none),
            Self::DeliveryFiled { report, delivery, report_path } => {
                let (level, name, what) = filing(report, delivery);
                let message = format!("{}: {} {what}", delivery.inbound, report.file.name);
                (level, name, message, Line { report: Some(escape::name(report_path)), ..Line::of_report(report) })
            }
            Self::DeliveryDeferred(unfiled @ Unfiled { inbound, file, cause, .. }) => (
                Level::ERROR,
                "delivery.deferred",
                format!("{inbound}: {file} waits and will be tried again: {cause}"),
                Line::of_unfiled(unfiled),
            ),
            Self::DeliveryStuck(unfiled @ Unfiled { inbound, file, cause, .. }) => (
                Level::WARN,
                "delivery.stuck",
                format!("{inbound}: {file} is still not filed: {cause}"),
                Line::of_unfiled(unfiled),
            ),
            Self::DeliveryMissing(deadline @ Deadline { inbound, glob, due }) => (
                Level::ERROR,
                "delivery.missing",
                format!("{inbound}: no good {glob} had come by {due}"),
                none.with_deadline(deadline),
            ),
            Self::DeliveryLate { deadline: deadline @ Deadline { inbound, due, .. }, report } => {
                let message = format!("{inbound}: {}, due by {due}, has come", report.file.name);
                (Level::WARN, "delivery.late", message, Line::of_report(report).with_deadline(deadline))
            }
            Self::InboundUnavailable { inbound, cause } => {
                let line = Line { inbound: Some(inbound), cause: Some(cause), ..none };
                (Level::ERROR, "inbound.unavailable", format!("{inbound} cannot be watched: {cause}"), line)
            }
            Self::InboundRecovered { inbound } => (
                Level::INFO,
                "inbound.recovered",
                format!("{inbound} is watched again"),
                Line { inbound: Some(inbound), ..none },
            ),
            Self::HookFailed { report, attempt, cause } => {
                let message = format!(
                    "the hook for {} failed (attempt {attempt}) and will be run again: {cause}",
                    report.file.name
                );
                (Level::ERROR, "hook.failed", message, Line { cause: Some(cause), ..Line::of_report(report) })
            }
        }
    }
}

fn filing(report: &Report, delivery: &Delivery) -> (Level, &'static str, String) {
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
