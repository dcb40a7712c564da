//! `intaked hook`

use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::operator::{self, local_time, table};
use super::terminal::{Exit, print, print_json};
use crate::ledger::{DroppedHook, PendingHook};

#[derive(clap::Subcommand)]
pub enum HookCommand {
    /// List the hooks that have yet to succeed, the oldest first
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Give up a pending hook
    ///
    /// It is not run again. Your name and reason are recorded with the delivery, and logged.
    Drop {
        /// The id that `hook list` shows, or the start of it
        id: String,
        /// Why it is given up
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Print the record as JSON
        #[arg(long)]
        json: bool,
    },
}

impl HookCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        match self {
            Self::List { json } => list(config, json),
            Self::Drop { id, reason, json } => drop_hook(config, &id, reason, json),
        }
        .map(|()| Exit::Good)
    }
}

fn list(config: &Path, json: bool) -> Result<()> {
    let (config, ledger) = operator::open_ledger(config)?;
    let mut hooks = Vec::new();
    for inbound in &config.inbounds {
        hooks.extend(ledger.pending_hooks(&inbound.name, u32::MAX)?);
    }
    if json {
        return print_json(&hooks);
    }
    let row = |PendingHook { delivery, inbound, file, missed, attempts, cause, .. }| {
        let file = missed.map_or(file, |missed| format!("{}, missing at {}", missed.expected, local_time(missed.due)));
        [delivery.to_string(), inbound, file, attempts.to_string(), cause.unwrap_or_default()]
    };
    print(table(["ID", "INBOUND", "FILE", "ATTEMPTS", "LAST FAILURE"], hooks.into_iter().map(row)))
}

fn drop_hook(config: &Path, id: &str, reason: String, json: bool) -> Result<()> {
    let signed = operator::signed_reason(reason)?;
    let ledger = operator::open_ledger(config)?.1;
    let Some(hook) = operator::only_match(id, ledger.hooks_with_id_prefix(id)?, |hook| (hook.delivery, &hook.file))?
    else {
        bail!("delivery {} has no pending hook; see `intaked hook list`", operator::find_delivery(&ledger, id)?.id);
    };
    let PendingHook { delivery, inbound, missed, .. } = hook;
    let dropped = DroppedHook { delivery, inbound, by: signed.by, reason: signed.reason, at: Timestamp::now(), missed };
    ensure!(ledger.drop_hook(&dropped)?, "the hook has just succeeded");
    let subject = if dropped.missed.is_some() { "the missed deadline" } else { "delivery" };
    if json { print_json(&dropped) } else { print(format_args!("dropped the hook of {subject} {delivery}\n")) }
}
