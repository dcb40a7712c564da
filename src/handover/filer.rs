//! What files one inbound's deliveries, and the tasks that it takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use intaked_engine::report::Outcome;

use super::entry::Entry;
use super::reservation::InFlight;
use crate::config::Inbound;
use crate::ledger::{Ledger, Request};
use crate::spool::InboundFolder;
use crate::watch::{ClaimResult, ReadyFile};

/// All that filing one inbound's deliveries takes.
#[derive(Clone)]
pub struct Filer {
    pub inbound: Arc<Inbound>,
    /// The inbound folder, locked.
    pub folder: Arc<InboundFolder>,
    /// Whether a file that seems cut off waits for its sender, rather than being quarantined at once.
    pub waits_for_senders: bool,
    pub(super) ledger: Arc<Ledger>,
    /// Once set, whatever is under way is left for the next start.
    pub(super) stop: Arc<AtomicBool>,
    pub(super) in_flight: Arc<InFlight>,
}

pub enum Task {
    Claim(Vec<ReadyFile>),
    Resume(Vec<Entry>),
    Request(Request),
}

/// What became of a [`Task`].
#[derive(Default)]
pub struct TaskResult {
    pub returned: Vec<(ReadyFile, ClaimResult)>,
    pub filed: Vec<Outcome>,
    /// Each has its delay, and is to be resumed.
    pub unfinished: Vec<Entry>,
    /// Some events have been left in the ledger, as the log could not take them.
    pub has_unlogged: bool,
}

impl Filer {
    pub(super) fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
