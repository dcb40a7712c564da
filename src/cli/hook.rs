//! `intaked hook`

use std::path::Path;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::operator::{self, table};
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
    /// Give up a delivery's pending hook
    ///
    /// It is not run again. Your name and reason are recorded with the delivery, and logged.
    Drop {
        /// The delivery's id, or the start of it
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
        hooks.extend(ledger.pending_hooks(&inbound.name, true, u32::MAX)?);
    }
    if json {
        return print_json(&hooks);
    }
    let row = |PendingHook { delivery, inbound, file, attempts, cause, .. }| {
        [delivery.to_string(), inbound, file, attempts.to_string(), cause.unwrap_or_default()]
    };
    print(table(["ID", "INBOUND", "FILE", "ATTEMPTS", "LAST FAILURE"], hooks.into_iter().map(row)))
}

fn drop_hook(config: &Path, id: &str, reason: String, json: bool) -> Result<()> {
    let signed = operator::signed_reason(reason)?;
    let ledger = operator::open_ledger(config)?.1;
    let delivery = operator::find_delivery(&ledger, id)?;
    let dropped = DroppedHook {
        delivery: delivery.id,
        inbound: delivery.inbound,
        by: signed.by,
        reason: signed.reason,
        at: Timestamp::now(),
    };
    ensure!(ledger.drop_hook(&dropped)?, "delivery {} has no pending hook; see `intaked hook list`", delivery.id);
    if json { print_json(&dropped) } else { print(format_args!("dropped the hook of delivery {}\n", delivery.id)) }
}
