//! `intaked retry` and `intaked release`. Both leave a request in the ledger for whoever holds the
//! inbound's lock. If nobody does, the command takes the lock and carries it out itself.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{Uid, User};

use super::{Exit, complain, operator, print, print_json};
use crate::config::Config;
use crate::daemon::{self, Mode, Unopened, status};
use crate::ledger::{Ledger, Request};
use crate::report::{self, DeliveryId, Outcome, Report};
use crate::telemetry;

const POLL: Duration = Duration::from_millis(50);

/// A daemon that takes no request in this time uses another ledger, or has stalled.
const PATIENCE: Duration = Duration::from_secs(30);

/// Check quarantined deliveries again
///
/// A running daemon uses the profiles that it has loaded, so reload it first. Each retry is a new
/// delivery that names the old one. Exit: 0 accepted, 1 quarantined again or partial, 2 not done.
#[derive(clap::Args)]
pub struct Retry {
    /// Each delivery's id, or the start of it
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Print each new report as JSON
    #[arg(long)]
    json: bool,
}

/// Accept a quarantined delivery on your recorded word
///
/// Its report keeps the findings, and gains your name and reason. It is refused where the profile
/// writes an output.
#[derive(clap::Args)]
pub struct Release {
    /// The delivery's id, or the start of it
    id: String,
    /// Why it may pass
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Print the new report as JSON
    #[arg(long)]
    json: bool,
}

impl Retry {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        carry_out(config, &self.ids, None, self.json)
    }
}

impl Release {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        ensure!(!self.reason.trim().is_empty(), "the reason is empty");
        let uid = Uid::current();
        let behind_sudo = std::env::var("SUDO_USER").ok().filter(|_| uid.is_root());
        let by = behind_sudo.or(User::from_uid(uid)?.map(|user| user.name)).unwrap_or_else(|| format!("user {uid}"));
        carry_out(config, &[self.id], Some(&report::Release { by, reason: self.reason }), self.json)
    }
}

fn carry_out(path: &Path, ids: &[String], release: Option<&report::Release>, json: bool) -> Result<Exit> {
    let (config, ledger) = operator::open_ledger(path)?;
    telemetry::init(config.log)?;
    let mut worst = Exit::Good;
    for id in ids {
        let done = request(&config, &ledger, id, release)
            .with_context(|| format!("cannot {} {id}", if release.is_some() { "release" } else { "retry" }));
        worst = worst.max(done.and_then(|report| tell(&report, json)).unwrap_or_else(|error| complain(&error)));
    }
    Ok(worst)
}

fn tell(report: &Report, json: bool) -> Result<Exit> {
    let delivery = report.delivery.as_ref().context("its report names no delivery")?;
    if json {
        print_json(report)?
    } else {
        print(format_args!("{} as delivery {}\n{}", delivery.outcome, delivery.id, report.text()))?
    }
    Ok(if delivery.outcome == Outcome::Accepted { Exit::Good } else { Exit::Refused })
}

fn request(config: &Config, ledger: &Ledger, id: &str, release: Option<&report::Release>) -> Result<Report> {
    let old = operator::find(ledger, id)?;
    ensure!(old.outcome == Outcome::Quarantined, "it was not quarantined, but {}", old.outcome);
    if let Some(new) = old.retried_as {
        bail!("it has been retried or released already, as {new}");
    }
    let inbound = config
        .inbounds
        .iter()
        .find(|inbound| inbound.name == old.inbound)
        .context("its inbound is no longer in the config")?;
    let request = Request { id: DeliveryId::new(), inbound: old.inbound, delivery: old.id, release: release.cloned() };
    ledger.add_request(&request)?;
    let _withdraw = scopeguard::guard((), |()| _ = ledger.drop_request(request.id));
    let (asked, mut has_run) = (Instant::now(), false);
    loop {
        if let Some(report) = ledger.report(request.id)? {
            return Ok(report);
        } else if let Some(failure) = ledger.request_failure(request.id)? {
            bail!(failure);
        }
        ensure!(!has_run, "it is not filed yet; see `intaked status`");
        if !status::is_watched(inbound)? {
            let mut own = Config::load(&config.path)?;
            own.inbounds.retain(|other: &Arc<_>| other.name == inbound.name);
            match daemon::run(own, Mode::Requests) {
                Err(Unopened::Locked(_)) => {}
                done => has_run = done.map(|_| true)?,
            }
            continue;
        }
        ensure!(
            asked.elapsed() < PATIENCE || !ledger.take_request(request.id)?,
            "the daemon that holds the inbound's lock doesn't answer"
        );
        std::thread::sleep(POLL);
    }
}
