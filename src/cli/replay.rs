//! `intaked replay`

use std::fmt::{self, Display, Write as _};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use intaked_engine::report::escape::{printable, unescape_name};
use intaked_engine::report::{Delivery, DeliveryId, Outcome, Reason, Report, counted};
use intaked_engine::{Checked, Job, Profile, Verdict};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::operator::{self, local_time, parse_time, table};
use super::terminal::{Exit, print, print_json};
use crate::config::{Config, Inbound, Route};
use crate::handover::{StoredFile, open_stored};
use crate::ledger::{DeliverySummary, HistoryFilter, Ledger};
use crate::steps::Steps;

/// Try a changed profile on past deliveries, and list the verdicts that would change
///
/// It checks the stored files under their delivered names, and moves nothing. Exit: 0 no verdict
/// would change, 1 some would, 2 some file could not be checked.
#[derive(clap::Args)]
pub struct ReplayCommand {
    /// The inbound whose deliveries are checked
    #[arg(long, value_name = "NAME")]
    inbound: String,
    /// The profile to try. If it has the file name of one of the inbound's profiles, only that
    /// profile's deliveries are checked
    #[arg(long, short, value_name = "FILE")]
    profile: PathBuf,
    /// The field metadata of a pipeline config
    #[arg(long, value_name = "FILE")]
    metadata: Option<PathBuf>,
    /// Only those received since: a span such as 90d, a local date or time, or a timestamp
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Only those whose name matches this glob, in any letter case
    #[arg(long, value_name = "GLOB")]
    file: Option<String>,
    /// Print JSON, with the new report of each change
    #[arg(long)]
    json: bool,
}

/// What a profile makes of a file, leaving aside all that the inbound judges.
#[derive(Clone, Copy, PartialEq, Serialize)]
struct ProfileVerdict {
    outcome: Outcome,
    /// In a partial delivery.
    #[serde(rename = "rejectedRows", skip_serializing_if = "Option::is_none")]
    rejected_rows: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    delivery: DeliveryId,
    file: String,
    received_at: Timestamp,
    was: ProfileVerdict,
    now: ProfileVerdict,
    report: Report,
}

#[derive(Serialize)]
struct Unchecked {
    delivery: DeliveryId,
    file: String,
    cause: String,
}

#[derive(Default, Serialize)]
struct Summary {
    checked: usize,
    /// The deliveries whose files have been taken away or changed.
    gone: usize,
    changes: Vec<Change>,
    errors: Vec<Unchecked>,
}

enum Replayed {
    Same,
    Changed(Box<Change>),
    Gone,
}

impl ReplayCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let profile = Profile::load_with_metadata(&self.profile, self.metadata.as_deref())?;
        let config = Config::load(config)?;
        let inbound = operator::find_inbound(&config, &self.inbound)?;
        operator::become_service_user(&config)?;
        let ledger = Ledger::open_or_empty(&config)?;
        let (since, file) = (self.since, self.file);
        let filter = HistoryFilter { inbounds: vec![self.inbound], since, file, limit: u32::MAX, ..Default::default() };

        let has_name = |route: &Route| Path::new(&route.profile.path()).file_name() == self.profile.file_name();
        let replaces_one = inbound.routes.iter().any(has_name);
        let is_routed_here = |file: &str| !replaces_one || inbound.route(&unescape_name(file)).is_some_and(has_name);
        let mut deliveries = ledger.history(&filter)?;
        deliveries.retain(|delivery| is_profiles_verdict(delivery) && is_routed_here(&delivery.file));
        deliveries.reverse();

        let summary = Replay { inbound: &inbound, profile: &profile, ledger: &ledger }.all(&deliveries);
        if self.json { print_json(&summary) } else { print(summary.text()) }?;
        Ok(match &summary {
            Summary { errors, .. } if !errors.is_empty() => Exit::Failed,
            Summary { changes, .. } if !changes.is_empty() => Exit::Refused,
            _ => Exit::Good,
        })
    }
}

/// Whether the profile decided the delivery's outcome, and no later delivery has taken its file over.
fn is_profiles_verdict(delivery: &DeliverySummary) -> bool {
    let has_moved = delivery.outcome == Outcome::Quarantined && delivery.retried_as.is_some();
    matches!(delivery.reason, None | Some(Reason::Invalid | Reason::Unreadable)) && !has_moved && !delivery.is_rows_only
}

struct Replay<'a> {
    inbound: &'a Inbound,
    profile: &'a Profile,
    ledger: &'a Ledger,
}

impl Replay<'_> {
    fn all(&self, deliveries: &[DeliverySummary]) -> Summary {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
        let bar = ProgressBar::new(deliveries.iter().map(|delivery| delivery.size).sum())
            .with_style(style.unwrap_or(ProgressStyle::default_bar()));
        let (next, results) = (AtomicUsize::new(0), parking_lot::Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(|| {
                    while let index = next.fetch_add(1, Ordering::Relaxed)
                        && let Some(delivery) = deliveries.get(index)
                    {
                        let replayed = self.one(delivery.id);
                        results.lock().push((index, replayed));
                        bar.inc(delivery.size);
                    }
                });
            }
        });
        bar.finish_and_clear();

        let (mut results, mut summary) = (results.into_inner(), Summary::default());
        results.sort_by_key(|(index, _)| *index);
        for (DeliverySummary { id, file, .. }, (_, replayed)) in deliveries.iter().zip(results) {
            match replayed {
                Ok(Replayed::Same) => summary.checked += 1,
                Ok(Replayed::Changed(change)) => {
                    summary.checked += 1;
                    summary.changes.push(*change);
                }
                Ok(Replayed::Gone) => summary.gone += 1,
                Err(error) => {
                    summary.errors.push(Unchecked { delivery: *id, file: file.clone(), cause: format!("{error:#}") })
                }
            }
        }
        summary
    }

    fn one(&self, id: DeliveryId) -> Result<Replayed> {
        let old = self.ledger.report(id)?.context("the ledger has no report of it")?;
        let delivery = old.delivery.as_ref().context("its report names no delivery")?;
        let Some((file, sha256)) = open_stored(&self.inbound.paths, &old, StoredFile::Delivered)? else {
            return Ok(Replayed::Gone);
        };
        let name = unescape_name(&old.file.name);
        // `verify` changes no bytes, and has no bearing on what the profile makes of them.
        let steps = self.inbound.route(&name).map(|route| Steps { verify: None, ..route.steps.clone() });
        let today = delivery.received_at.to_zoned_datetime(TimeZone::system()).date();
        let job = Job { size: Some(old.file.size), max_size: self.inbound.max_size, ..Job::new(Some(&name), today) };
        let Checked { report, verdict } = steps.unwrap_or_default().check(self.profile, &file, job, true)?;
        if let Some(failure) = report.error.as_ref().filter(|failure| !failure.kind.is_input_error()) {
            return Err(failure.clone().into());
        } else if report.file.sha256 != sha256 {
            return Ok(Replayed::Gone);
        }
        let outcome = match verdict {
            Verdict::Accept => Outcome::Accepted,
            Verdict::Partial => Outcome::Partial,
            Verdict::BadRows | Verdict::Refuse => Outcome::Quarantined,
        };
        let (was, now) = (ProfileVerdict::of_filed(&old, delivery), ProfileVerdict::new(outcome, &report));
        let (file, received_at) = (old.file.name.clone(), delivery.received_at);
        Ok(match was == now {
            true => Replayed::Same,
            false => Replayed::Changed(Box::new(Change { delivery: id, file, received_at, was, now, report })),
        })
    }
}

impl ProfileVerdict {
    fn new(outcome: Outcome, report: &Report) -> Self {
        Self { outcome, rejected_rows: (outcome == Outcome::Partial).then_some(report.records.invalid) }
    }

    /// A released file was accepted even if its profile refused it.
    fn of_filed(report: &Report, delivery: &Delivery) -> Self {
        const INBOUNDS_RULES: [&str; 4] = ["/truncated", "/checksum", "/signature", "/verify"];
        let was_refused = delivery.outcome == Outcome::Accepted
            && (report.error.is_some()
                || report.findings_by_rule.keys().any(|rule| !INBOUNDS_RULES.contains(&&**rule)));
        Self::new(if was_refused { Outcome::Quarantined } else { delivery.outcome }, report)
    }
}

impl Display for ProfileVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rejected_rows {
            Some(rows) => write!(f, "{} ({} rejected)", self.outcome, counted(rows, "row")),
            None => self.outcome.fmt(f),
        }
    }
}

impl Summary {
    fn text(&self) -> String {
        let row = |Change { delivery, file, received_at, was, now, report }: &Change| {
            let first = report
                .error
                .as_ref()
                .map(|error| &error.message)
                .or(report.findings.first().map(|first| &first.message));
            let first = first.cloned().unwrap_or_default();
            [delivery.to_string(), local_time(*received_at), file.clone(), was.to_string(), now.to_string(), first]
        };
        let mut text = String::new();
        if !self.changes.is_empty() {
            text = table(["ID", "RECEIVED", "FILE", "WAS", "WOULD BE", "FIRST FINDING"], self.changes.iter().map(row))
                + "\n";
        }
        for Unchecked { delivery, file, cause } in &self.errors {
            let _ = writeln!(text, "cannot check {delivery} ({}): {}", printable(file), printable(cause));
        }
        let (checked, changed) = (counted(self.checked as u64, "file"), counted(self.changes.len() as u64, "verdict"));
        let _ = writeln!(text, "{checked} checked, {} no longer stored; {changed} would change", self.gone);
        text
    }
}
