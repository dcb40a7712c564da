//! What an inbound has not filed, and why. This is worked out from the folders and the daemon's notes, so it
//! is available whether or not a daemon runs.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use crate::config::Inbound;
use crate::handover::Entry;
use crate::ledger::{Ledger, Note};
use crate::spool::InboundFolder;
use crate::timeout::with_timeout;
use crate::watch::{Tracker, scan};
use intaked_engine::report::{DeliveryId, SeriesPlace, escape};

const NO_DAEMON: &str = "no daemon is watching this inbound";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum UnfiledState {
    Stuck,
    Deferred,
    Waiting,
}

#[derive(Debug, Serialize)]
pub struct UnfiledFile {
    pub file: String,
    pub state: UnfiledState,
    pub cause: String,
    pub size: u64,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryId>,
    /// Set if the file is ahead of its turn in a series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<SeriesPlace>,
    /// When the upload ended. `None` unless the file now waits only for our own work.
    #[serde(skip)]
    pub arrived_at: Option<Timestamp>,
    /// Whether a fault on our side holds the file up. `state` does not show that once the file is also stuck.
    #[serde(skip)]
    pub is_deferred: bool,
}

#[derive(Debug, Default)]
pub struct UnfiledListing {
    /// Whether some intaked holds the inbound's lock or its lease.
    pub is_watched: bool,
    /// Why its folders cannot be read.
    pub unavailable: Option<String>,
    /// Stuck files come first, then deferred ones, then waiting ones.
    pub files: Vec<UnfiledFile>,
}

/// Unless the caller knows whether the inbound `is_watched`, the lock on its folder tells.
pub fn list(inbound: &Arc<Inbound>, ledger: &Ledger, is_watched: Option<bool>, now: Timestamp) -> UnfiledListing {
    let job_inbound = Arc::clone(inbound);
    let read_folders = move || {
        let mut listing = UnfiledListing::default();
        // A file moves from the inbound to the work folder, so reading them in this order misses no file.
        let results = [listing.add_waiting(&job_inbound, is_watched, now), listing.add_claimed(&job_inbound, now)];
        UnfiledListing {
            unavailable: results.into_iter().find_map(Result::err).map(|error| error.to_string()),
            ..listing
        }
    };
    let mut listing = with_timeout(read_folders).unwrap_or_else(|timeout| UnfiledListing {
        unavailable: Some(timeout.to_string()),
        ..UnfiledListing::default()
    });
    // The daemon's notes take precedence, because the daemon knows of faults and writers, and measures waits
    // on a monotonic clock.
    let notes = ledger.notes(&inbound.name);
    for file in &mut listing.files {
        if let Some(note) = notes.get(&file.file).filter(|note| listing.is_watched || note.deferred) {
            file.state = match (note.stuck, note.deferred) {
                (true, _) => UnfiledState::Stuck,
                (_, true) => file.state.min(UnfiledState::Deferred),
                _ => file.state,
            };
            file.cause = note.cause.clone();
            file.arrived_at = None;
            file.is_deferred = note.deferred;
        }
    }
    listing.files.sort_by_key(|file| (file.state, file.delivery.is_none()));
    listing
}

/// Why a file that is ahead of its turn is not filed.
pub fn waits_for(next: u64) -> String {
    format!("it waits for number {next} of its series")
}

/// Only the files that the daemon has noted as stuck or deferred. It reads no inbound folder, so it is quick
/// however large the backlog is.
pub fn noted(inbound: &str, ledger: &Ledger, now: Timestamp) -> UnfiledListing {
    let file = |Note { name, cause, stuck, deferred }| UnfiledFile {
        file: name,
        state: match (stuck, deferred) {
            (true, _) => UnfiledState::Stuck,
            (_, true) => UnfiledState::Deferred,
            _ => UnfiledState::Waiting,
        },
        cause,
        size: 0,
        since: now,
        delivery: None,
        series: None,
        arrived_at: None,
        is_deferred: deferred,
    };
    let mut files: Vec<_> = ledger.notes(inbound).into_values().map(file).collect();
    files.sort_by(|a, b| (a.state, &a.file).cmp(&(b.state, &b.file)));
    UnfiledListing { is_watched: true, unavailable: None, files }
}

fn age(since: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(now.duration_since(since)).unwrap_or_default()
}

impl UnfiledFile {
    fn new(inbound: &Inbound, now: Timestamp, file: String, size: u64, since: Timestamp, cause: String) -> Self {
        let state = if age(since, now) >= inbound.stuck_after { UnfiledState::Stuck } else { UnfiledState::Waiting };
        Self { file, state, cause, size, since, delivery: None, series: None, arrived_at: None, is_deferred: false }
    }
}

impl UnfiledListing {
    /// Gives a new tracker one listing and one probe of each file, which brings it to the same state as the
    /// daemon's tracker.
    fn add_waiting(&mut self, inbound: &Arc<Inbound>, is_watched: Option<bool>, now: Timestamp) -> io::Result<()> {
        self.is_watched = is_watched.map_or_else(|| InboundFolder::is_locked(&inbound.paths.inbound), Ok)?;
        let folder = InboundFolder::open(&inbound.paths.inbound)?;
        let mut tracker = Tracker::new(Arc::clone(inbound));
        let start = Instant::now();
        tracker.apply_listing(scan::list_folder(inbound, &folder.dir)?, start);
        for name in tracker.due(start + inbound.settle_time(true)).cloned().collect::<Vec<_>>() {
            let observation = scan::look_up(&folder, &name, true);
            let unchanged_for =
                observation.map_or(Duration::ZERO, |observation| age(observation.stamp.changed_at(), now));
            tracker.observe(name, observation, start + unchanged_for.min(inbound.settle_time(true)));
        }
        for waiting in tracker.waiting() {
            let name = waiting.name;
            let stamp = waiting.stamp;
            let cause = if !self.is_watched && tracker.is_ready(name) { NO_DAEMON.into() } else { tracker.cause(name) };
            let file = UnfiledFile::new(inbound, now, escape::name(name), stamp.size, stamp.changed_at(), cause);
            self.files.push(UnfiledFile { arrived_at: tracker.arrived_at(name), ..file });
        }
        Ok(())
    }

    fn add_claimed(&mut self, inbound: &Inbound, now: Timestamp) -> io::Result<()> {
        let cause = if self.is_watched { "it is being checked and filed" } else { NO_DAEMON };
        for entry in Entry::unfinished(inbound)? {
            let file =
                UnfiledFile::new(inbound, now, entry.name().into(), entry.size(), entry.received_at(), cause.into());
            let arrived_at = entry.waits_at.is_none().then(|| entry.arrived_at());
            self.files.push(UnfiledFile { delivery: Some(entry.id()), arrived_at, series: entry.waits_at, ..file });
        }
        Ok(())
    }
}

pub fn is_watched(inbound: &Inbound, ledger: &Ledger) -> io::Result<bool> {
    match ledger.service(&inbound.name)? {
        Some(service) => Ok(service.host.is_some()),
        None => InboundFolder::is_locked(&inbound.paths.inbound),
    }
}
