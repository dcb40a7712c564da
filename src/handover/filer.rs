//! The [`Filer`], which files one inbound's deliveries, and the tasks that it runs.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use intaked_engine::report::{DeliveryId, Outcome};
use parking_lot::Mutex;

use super::entry::Entry;
use super::epoch::Epoch;
use super::reservation::{InFlight, Reservation, ReservedNames};
use super::ticket::EntryFile;
use crate::config::Inbound;
use crate::ledger::{Ledger, Request};
use crate::spool::{Dir, InboundFolder, Stat};
use crate::watch::{ClaimResult, ReadyFile};

/// Everything that is needed to file one inbound's deliveries.
#[derive(Clone)]
pub struct Filer {
    pub inbound: Arc<Inbound>,
    /// `None` on a single host.
    pub(super) epoch: Option<Arc<Epoch>>,
    /// The inbound folder, which a single host has locked.
    pub folder: Arc<InboundFolder>,
    /// Whether a file that seems truncated waits for its sender to resume the upload, rather than being
    /// quarantined at once.
    pub waits_for_resume: bool,
    pub(super) ledger: Arc<Ledger>,
    /// Once this is set, work in progress is left for the next start.
    pub(super) stop: Arc<AtomicBool>,
    pub(super) in_flight: Arc<InFlight>,
    pub series: Arc<SeriesProgress>,
}

/// What an inbound's tasks share about its series.
#[derive(Default)]
pub struct SeriesProgress {
    /// Held from the judgement of a delivery in a series until it is in the ledger, or postponed.
    pub(super) lock: Mutex<()>,
    /// For each series that has started, the number that was last seen to be due.
    next: Mutex<HashMap<String, u64>>,
}

impl SeriesProgress {
    pub fn next(&self, glob: &str) -> Option<u64> {
        self.next.lock().get(glob).copied()
    }

    pub(super) fn set_next(&self, glob: &str, next: Option<u64>) {
        match next {
            Some(next) => self.next.lock().insert(glob.to_owned(), next),
            None => self.next.lock().remove(glob),
        };
    }
}

pub enum Task {
    Claim(Vec<ReadyFile>),
    Resume(Vec<Entry>),
    Request(Request),
    /// An operator's decision on an entry that is ahead of its turn in a series.
    EndWait(Box<Entry>, Request),
}

/// What became of a [`Task`].
#[derive(Default)]
pub struct TaskResult {
    pub claim_results: Vec<(ReadyFile, ClaimResult)>,
    pub filed: Vec<Outcome>,
    /// The entries to be resumed later. The `delay` of each says why.
    pub unfinished: Vec<Entry>,
    /// Whether some events were stored in the ledger, because the log could not be written.
    pub has_unlogged: bool,
}

impl Filer {
    pub(super) fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Whether a step that failed is left to the next start or the next owner, rather than being a fault to report.
    pub(super) fn is_leaving(&self) -> bool {
        if !self.is_stopping() {
            // This sets `stop` if the epoch is over, or the database is away.
            let _ = self.ledger.confirm_epoch();
        }
        self.is_stopping()
    }

    pub(super) fn epoch_number(&self) -> Option<u64> {
        self.epoch.as_ref().map(|epoch| epoch.number)
    }

    /// Looks for a file in a work or staging folder. Its absence shows how far the entry has come, unless a later
    /// owner has moved it. So `None` is returned only once the epoch is confirmed.
    pub(super) fn find_own(&self, folder: &Dir, name: &str) -> io::Result<Option<Stat>> {
        let found = folder.stat(name)?;
        if found.is_none() {
            self.ledger.confirm_epoch()?;
        }
        Ok(found)
    }

    pub(super) fn has_file(&self, entry: &Entry, entry_file: EntryFile) -> io::Result<bool> {
        Ok(self.find_own(&entry.work, &entry.file_name(entry_file))?.is_some())
    }

    pub(super) fn new_reservation(&self, id: DeliveryId) -> Reservation {
        static OF_SINGLE_HOST: LazyLock<Arc<ReservedNames>> = LazyLock::new(Arc::default);
        Reservation::new(
            id,
            &self.in_flight,
            self.epoch.as_ref().map_or(&OF_SINGLE_HOST, |epoch| &epoch.reserved_names),
        )
    }
}
