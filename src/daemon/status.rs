//! The status of an inbound: what is unfiled, overdue or pending.

use std::io;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::deadlines::DeadlineCheck;
use super::unfiled::{self, UnfiledFile, UnfiledListing};
pub use super::unfiled::{UnfiledState, is_watched};
use crate::config::Inbound;
use crate::ledger::{Ledger, PendingHook};

const MAX_HOOKS: u32 = 100;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InboundStatus {
    pub name: String,
    /// Whether any intaked process holds the inbound's lock.
    pub watched: bool,
    /// Why its folders cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    pub last_accepted: Option<Timestamp>,
    pub files: Vec<UnfiledFile>,
    pub overdue: Vec<Overdue>,
    #[serde(rename = "owedHooks")]
    pub pending_hooks: Vec<PendingHook>,
    /// The number of filed deliveries whose event has not been logged yet.
    pub unlogged: usize,
}

#[derive(Debug, Serialize)]
pub struct Overdue {
    #[serde(rename = "match")]
    pub glob: String,
    pub due: Timestamp,
}

impl InboundStatus {
    /// Whether a fault of ours, rather than of a partner, needs an operator.
    pub fn has_fault(&self) -> bool {
        self.watched && self.unavailable.is_some()
            || self.unlogged > 0
            || self.files.iter().any(|file| file.is_deferred)
    }
}

pub fn of_inbound(
    inbound: &Arc<Inbound>,
    ledger: &Ledger,
    state_dir: &Path,
    now: Timestamp,
) -> io::Result<InboundStatus> {
    let UnfiledListing { is_watched, unavailable, files } = unfiled::list(inbound, state_dir, now);
    let check = DeadlineCheck { inbound, ledger, now, unfiled: &|| &files };
    let mut overdue = Vec::new();
    for expectation in &inbound.expectations {
        let cursor =
            check.advance(expectation, ledger.deadline_cursor(&inbound.name, &expectation.key())?, &mut |_| ())?;
        overdue.extend(cursor.overdue_since.map(|due| Overdue { glob: expectation.glob.source().to_owned(), due }));
    }
    Ok(InboundStatus {
        name: inbound.name.clone(),
        watched: is_watched,
        unavailable,
        last_accepted: ledger.last_accepted_at(&inbound.name)?,
        files,
        overdue,
        pending_hooks: ledger.pending_hooks(&inbound.name, true, MAX_HOOKS)?,
        unlogged: ledger.count_unlogged(&inbound.name)?,
    })
}
