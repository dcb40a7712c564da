//! `intaked retry`, `release` and `quarantine`. Each leaves a request in the ledger for the process that holds
//! the inbound's lock. If no process does, the command takes the lock and carries out the request itself.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::operator;
use super::terminal::{Exit, print, print_error, print_json};
use crate::config::Config;
use crate::daemon::{self, RunMode};
use crate::handover::{self, Entry, OpenError, RequestError};
use crate::ledger::{Ledger, Request, RequestFailure};
use crate::monitor::unfiled;
use crate::telemetry;
use intaked_engine::report::escape::printable;
use intaked_engine::report::{self, Delivery, Outcome, Report, SeriesPlace};

const POLL: Duration = Duration::from_millis(50);

/// A daemon that takes no request in this time uses another ledger, or has stalled.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(30);

/// Check quarantined deliveries, or the rejected rows of partial ones, again
///
/// A running daemon uses the profiles that it has loaded, so reload it first. Each retry is a new
/// delivery that names the old one. Exit: 0 accepted, 1 refused again or partial, 2 not done.
#[derive(clap::Args)]
pub struct RetryCommand {
    /// Each delivery's id, or the start of it
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Print each new report as JSON
    #[arg(long)]
    json: bool,
}

/// Accept a quarantined delivery as an exception
///
/// Its report keeps the findings, and gains your name and reason. Where the profile writes an
/// output, only a file that the profile itself does not refuse can be released. A delivery that
/// waits for its turn in a series can be released too, and the series then goes on from it.
#[derive(clap::Args)]
pub struct ReleaseCommand {
    /// The delivery's id, or the start of it
    id: String,
    /// Why it may pass
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Print the new report as JSON
    #[arg(long)]
    json: bool,
}

/// Quarantine a delivery that waits for its turn in a series
///
/// Use it for a file whose number is wrong. The series stays where it is.
#[derive(clap::Args)]
pub struct QuarantineCommand {
    /// The delivery's id as `intaked status` shows it, or the start of it
    id: String,
}

enum Action {
    Retry,
    Release(report::Release),
    Quarantine,
}

impl Action {
    fn verb(&self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Release(_) => "release",
            Self::Quarantine => "quarantine",
        }
    }
}

impl QuarantineCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let exit = run_requests(config, &[self.id], &Action::Quarantine, false)?;
        Ok(if exit == Exit::Refused { Exit::Good } else { exit })
    }
}

impl RetryCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        run_requests(config, &self.ids, &Action::Retry, self.json)
    }
}

impl ReleaseCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        run_requests(config, &[self.id], &Action::Release(operator::signed_reason(self.reason)?), self.json)
    }
}

fn run_requests(path: &Path, ids: &[String], action: &Action, json: bool) -> Result<Exit> {
    let (config, ledger) = operator::open_ledger(path)?;
    telemetry::init(config.log)?;
    let mut worst = Exit::Good;
    for id in ids {
        let result =
            submit_and_wait(&config, &ledger, id, action).with_context(|| format!("cannot {} {id}", action.verb()));
        worst = worst
            .max(result.and_then(|report| print_result(&report, json)).unwrap_or_else(|error| print_error(&error)));
    }
    Ok(worst)
}

fn print_result(report: &Report, json: bool) -> Result<Exit> {
    match &report.delivery {
        _ if json => print_json(report)?,
        Some(delivery) => print(format_args!("{} as delivery {}\n{}", delivery.outcome, delivery.id, report.text()))?,
        None => print(format_args!("nothing was filed, and the rejected rows stay as they were\n{}", report.text()))?,
    }
    if let Some(Delivery { released: Some(_), series: Some(SeriesPlace { glob, number: Some(number) }), .. }) =
        &report.delivery
        && !json
    {
        print(format_args!("the series {} goes on from number {number}\n", printable(glob)))?;
    }
    let is_accepted = report.delivery.as_ref().is_some_and(|delivery| delivery.outcome == Outcome::Accepted);
    Ok(if is_accepted { Exit::Good } else { Exit::Refused })
}

/// The request for a delivery that is ahead of its turn in a series, if `prefix` starts the id of one.
fn request_for_waiting(config: &Config, prefix: &str, release: Option<&report::Release>) -> Result<Option<Request>> {
    let mut found = Vec::new();
    for inbound in &config.inbounds {
        let is_meant = |entry: &Entry| entry.id().to_string().starts_with(&prefix.to_uppercase());
        found.extend(Entry::waiting(inbound)?.into_iter().filter(is_meant).map(|entry| (inbound, entry)));
    }
    let found = operator::only_match(prefix, found, |(_, entry)| (entry.id(), entry.name()))?;
    Ok(found.map(|(inbound, entry)| handover::request_for_waiting(&inbound.name, entry.id(), release.cloned())))
}

fn request_for(config: &Config, ledger: &Ledger, id: &str, action: &Action) -> Result<Request> {
    let release = match action {
        Action::Quarantine => {
            return request_for_waiting(config, id, None)?.context("no delivery with that id waits in a series");
        }
        Action::Release(release)
            if ledger.deliveries_with_id_prefix(id)?.is_empty()
                && let Some(request) = request_for_waiting(config, id, Some(release))? =>
        {
            return Ok(request);
        }
        Action::Release(release) => Some(release.clone()),
        Action::Retry => None,
    };
    Ok(handover::request_for(operator::find_delivery(ledger, id)?, release)?)
}

fn submit_and_wait(config: &Config, ledger: &Ledger, id: &str, action: &Action) -> Result<Report> {
    let request = request_for(config, ledger, id, action)?;
    let inbound = config.inbound(&request.inbound).ok_or(RequestError::InboundRemoved)?;
    ledger.add_request(&request)?;
    let _withdraw = scopeguard::guard((), |()| _ = ledger.drop_request(request.id));
    let requested_at = Instant::now();
    let mut has_run = false;
    loop {
        if let Some(report) = ledger.report(request.id)? {
            return Ok(report);
        } else if let Some(RequestFailure { cause, report }) = ledger.request_failure(request.id)? {
            return report.context(cause);
        }
        ensure!(!has_run, "it is not filed yet; see `intaked status`");
        if !unfiled::is_watched(inbound, ledger)? {
            let mut single_inbound_config = Config::load(&config.path)?;
            single_inbound_config.inbounds.retain(|other: &Arc<_>| other.name == inbound.name);
            match daemon::run(single_inbound_config, RunMode::Requests) {
                Err(OpenError::Locked(_)) => {}
                Err(error) => return Err(error.into()),
                Ok(_) => has_run = true,
            }
            continue;
        }
        ensure!(
            requested_at.elapsed() < DAEMON_TIMEOUT || !ledger.take_request(request.id)?,
            "the daemon that holds the inbound's lock doesn't answer"
        );
        std::thread::sleep(POLL);
    }
}
