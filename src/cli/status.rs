//! `intaked status`

use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use jiff::Timestamp;

use super::operator::{self, local_time, table};
use super::terminal::{Exit, print, print_json};
use crate::monitor::status::{self, InboundStatus};
use crate::monitor::unfiled::{self, UnfiledState};
use intaked_engine::report::counted;

/// More rows would scroll the stuck files off the screen. `--json` lists every file.
const MAX_ROWS: usize = 50;

/// Show what waits, is stuck or is overdue
///
/// It works whether or not the daemon is running. Exit 1: a fault on our side needs mending, such
/// as a deferred delivery. A file that merely waits, is stuck or is overdue is no such fault.
#[derive(clap::Args)]
pub struct StatusCommand {
    /// Print JSON, with every file
    #[arg(long)]
    json: bool,
}

impl StatusCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let (config, ledger) = operator::open_ledger(config)?;
        let now = Timestamp::now();
        let mut inbounds = Vec::new();
        for inbound in &config.inbounds {
            let service = ledger.service(&inbound.name)?;
            let listing = unfiled::list(inbound, &ledger, service.as_ref().map(|service| service.host.is_some()), now);
            inbounds.push(status::of_inbound(inbound, &ledger, service, listing, now)?);
        }
        let exit = if inbounds.iter().any(InboundStatus::has_fault) { Exit::Refused } else { Exit::Good };
        if self.json {
            print_json(&serde_json::json!({ "inbounds": inbounds }))?;
            return Ok(exit);
        }
        print(table(
            ["INBOUND", "DAEMON", "WAITING", "DEFERRED", "STUCK", "OVERDUE", "LAST ACCEPTED"],
            inbounds.iter().map(overview),
        ))?;
        let details: Vec<_> = inbounds.iter().flat_map(details).collect();
        if !details.is_empty() {
            print(format_args!("\n{}", table(["INBOUND", "STATE", "WHAT", "SIZE", "SINCE", "WHY"], details)))?;
        }
        Ok(exit)
    }
}

fn overview(inbound: &InboundStatus) -> [String; 7] {
    let count = |state| inbound.files.iter().filter(|file| file.state == state).count().to_string();
    [
        inbound.name.clone(),
        match (&inbound.host, inbound.watched) {
            (Some(host), _) => format!("watching on {host}"),
            (None, true) => "watching".into(),
            (None, false) => "none".into(),
        },
        count(UnfiledState::Waiting),
        count(UnfiledState::Deferred),
        count(UnfiledState::Stuck),
        inbound.overdue.len().to_string(),
        inbound.last_accepted.map_or("never".into(), local_time),
    ]
}

fn details(inbound: &InboundStatus) -> Vec<[String; 6]> {
    let row = |state: &str, what: &str, size, since: Option<Timestamp>, why: &str| {
        [inbound.name.clone(), state.into(), what.into(), size, since.map(local_time).unwrap_or_default(), why.into()]
    };
    let unavailable = inbound.unavailable.iter().map(|cause| row("unavailable", "", String::new(), None, cause));
    let differs = inbound
        .configs_differ
        .then(|| row("differs", "", String::new(), None, "the hosts' configs or profiles differ for it"));
    let overdue = inbound
        .overdue
        .iter()
        .map(|overdue| row("overdue", &overdue.glob, String::new(), Some(overdue.due), "no good delivery has come"));
    let series =
        inbound.series.iter().map(|series| row("series", &series.glob, String::new(), None, &series.summary()));
    let files = inbound.files.iter().map(|file| {
        let why = match file.delivery.filter(|_| file.series.is_some()) {
            Some(id) => format!("{}; to end the wait, release or quarantine {id}", file.cause),
            None => file.cause.clone(),
        };
        row(&file.state.to_string(), &file.file, ByteSize(file.size).to_string(), Some(file.since), &why)
    });
    let hooks = inbound.pending_hooks.iter().map(|hook| {
        row(
            "hook owed",
            &hook.delivery.to_string(),
            String::new(),
            None,
            hook.cause.as_deref().unwrap_or("it has not run yet"),
        )
    });
    let more = (inbound.files.len() > MAX_ROWS).then(|| {
        row("…", &format!("{} more", inbound.files.len() - MAX_ROWS), String::new(), None, "--json lists all")
    });
    let unlogged = (inbound.unlogged > 0).then(|| {
        row("unlogged", &counted(inbound.unlogged, "event"), String::new(), None, "the log could not be written")
    });
    unavailable
        .chain(differs)
        .chain(unlogged)
        .chain(overdue)
        .chain(series)
        .chain(files.take(MAX_ROWS))
        .chain(more)
        .chain(hooks.take(MAX_ROWS))
        .collect()
}
