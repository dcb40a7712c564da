//! What an inbound has not filed, and why, worked out from its folders and the daemon's notes. So
//! it is the same whether or not a daemon runs.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::notes;
use crate::config::{Inbound, with_timeout};
use crate::handover::Entry;
use crate::spool::InboundFolder;
use crate::watch::{Tracker, scan};
use intaked_engine::report::{DeliveryId, escape};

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
    /// When its upload ended, if it now waits for nothing but our own work.
    #[serde(skip)]
    pub arrived_at: Option<Timestamp>,
    /// A fault of ours holds it up. Its state doesn't say so once it is stuck too.
    #[serde(skip)]
    pub is_deferred: bool,
}

#[derive(Debug, Default)]
pub struct Survey {
    /// Whether some intaked holds the inbound's lock.
    pub is_watched: bool,
    /// Why its folders cannot be read.
    pub unavailable: Option<String>,
    /// The worst first.
    pub files: Vec<UnfiledFile>,
}

pub fn survey(inbound: &Arc<Inbound>, state: &Path, now: Timestamp) -> Survey {
    let own = Arc::clone(inbound);
    let look = move || {
        let mut survey = Survey::default();
        // A file moves from the inbound to the work folder, so in this order none is missed.
        let looked = [survey.add_waiting(&own, now), survey.add_claimed(&own, now)];
        Survey { unavailable: looked.into_iter().find_map(Result::err).map(|error| error.to_string()), ..survey }
    };
    let mut survey = with_timeout(look)
        .unwrap_or_else(|silence| Survey { unavailable: Some(silence.to_string()), ..Survey::default() });
    // The daemon knows of faults and writers, and has a clock that nobody can set.
    let notes = notes::read(state, &inbound.name);
    for file in &mut survey.files {
        if let Some(note) = notes.get(&file.file).filter(|note| survey.is_watched || note.deferred) {
            file.state = match (note.stuck, note.deferred) {
                (true, _) => UnfiledState::Stuck,
                (_, true) => file.state.min(UnfiledState::Deferred),
                _ => file.state,
            };
            (file.cause, file.arrived_at, file.is_deferred) = (note.cause.clone(), None, note.deferred);
        }
    }
    survey.files.sort_by_key(|file| (file.state, file.delivery.is_none()));
    survey
}

fn age(since: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(now.duration_since(since)).unwrap_or_default()
}

impl UnfiledFile {
    fn new(inbound: &Inbound, now: Timestamp, file: String, size: u64, since: Timestamp, cause: String) -> Self {
        let state = if age(since, now) >= inbound.stuck_after { UnfiledState::Stuck } else { UnfiledState::Waiting };
        Self { file, state, cause, size, since, delivery: None, arrived_at: None, is_deferred: false }
    }
}

impl Survey {
    /// A tracker that is shown one scan, and then a probe of each file, knows what the daemon's does.
    fn add_waiting(&mut self, inbound: &Arc<Inbound>, now: Timestamp) -> io::Result<()> {
        self.is_watched = is_watched(inbound)?;
        let folder = InboundFolder::open(&inbound.paths.inbound)?;
        let (mut tracker, start) = (Tracker::new(Arc::clone(inbound)), Instant::now());
        tracker.scanned(scan::folder(inbound, &folder.dir)?, start);
        for name in tracker.due(start + inbound.settle(true)).cloned().collect::<Vec<_>>() {
            let observation = scan::name(&folder, &name, true);
            let unchanged_for =
                observation.map_or(Duration::ZERO, |observation| age(observation.stamp.changed_at(), now));
            tracker.saw(name, observation, start + unchanged_for.min(inbound.settle(true)));
        }
        for waiting in tracker.waiting() {
            let (name, stamp) = (waiting.name, waiting.stamp);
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
            self.files.push(UnfiledFile { delivery: Some(entry.id()), arrived_at: Some(entry.arrived_at()), ..file });
        }
        Ok(())
    }
}

pub fn is_watched(inbound: &Inbound) -> io::Result<bool> {
    InboundFolder::open(&inbound.paths.inbound)?.is_locked()
}
