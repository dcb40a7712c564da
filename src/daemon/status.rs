//! How an inbound stands, worked out from its folders and the ledger. So it is the same whether or
//! not a daemon runs.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::deadlines;
use crate::config::{Inbound, patiently};
use crate::handover::Entry;
use crate::ledger::{Ledger, OwedHook};
use crate::report::{DeliveryId, escape};
use crate::spool::Dir;
use crate::watch::{Tracker, look};

const MAX_HOOKS: u32 = 100;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub name: String,
    /// Whether some intaked holds its lock.
    pub watched: bool,
    /// Why its folders cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    pub last_accepted: Option<Timestamp>,
    pub files: Vec<UnfiledFile>,
    pub overdue: Vec<Overdue>,
    pub owed_hooks: Vec<OwedHook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Stuck,
    Deferred,
    Waiting,
}

#[derive(Debug, Serialize)]
pub struct UnfiledFile {
    pub file: String,
    pub state: State,
    pub cause: String,
    pub size: u64,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryId>,
}

#[derive(Debug, Serialize)]
pub struct Overdue {
    #[serde(rename = "match")]
    pub glob: String,
    pub due: Timestamp,
}

pub fn of(inbound: &Arc<Inbound>, ledger: &Ledger, now: Timestamp) -> io::Result<Standing> {
    let own = Arc::clone(inbound);
    let look = move || {
        let (mut watched, mut files) = (false, Vec::new());
        let unavailable = unfiled(&own, now, &mut watched, &mut files).err();
        (watched, files, unavailable)
    };
    let (watched, mut files, unavailable) =
        patiently(look).unwrap_or_else(|silence| (false, Vec::new(), Some(silence)));
    let unavailable = unavailable.map(|error| error.to_string());
    // The daemon knows of faults and writers, and has a clock that nobody can set.
    let notes: std::collections::HashMap<_, _> =
        ledger.notes(&inbound.name)?.into_iter().map(|note| (note.name.clone(), note)).collect();
    for file in &mut files {
        if let Some(note) = notes.get(&file.file).filter(|note| watched || note.deferred) {
            (file.state, file.cause) =
                (if note.stuck { State::Stuck } else { file.state.min(State::Deferred) }, note.cause.clone());
        }
    }
    files.sort_by_key(|file| file.state);
    let mut overdue = Vec::new();
    for expectation in &inbound.expectations {
        let judged = deadlines::advance(
            inbound,
            expectation,
            ledger,
            ledger.judged(&inbound.name, &expectation.key())?,
            now,
            &mut |_| (),
        )?;
        overdue.extend(judged.overdue_since.map(|due| Overdue { glob: expectation.glob.source().to_owned(), due }));
    }
    let (last_accepted, owed_hooks) =
        (ledger.last_accepted_at(&inbound.name)?, ledger.owed_hooks(&inbound.name, MAX_HOOKS)?);
    Ok(Standing { name: inbound.name.clone(), watched, unavailable, last_accepted, files, overdue, owed_hooks })
}

pub fn is_watched(inbound: &Inbound) -> io::Result<bool> {
    Ok(!Dir::open(&inbound.paths.inbound)?.lock()?)
}

/// What it has found before an error stays found.
fn unfiled(
    inbound: &Arc<Inbound>,
    now: Timestamp,
    is_locked: &mut bool,
    files: &mut Vec<UnfiledFile>,
) -> io::Result<()> {
    let watched = is_watched(inbound).unwrap_or(false);
    *is_locked = watched;
    let age = |since| Duration::try_from(now.duration_since(since)).unwrap_or_default();
    let file = |file, size, since, cause, delivery| {
        let state = if age(since) >= inbound.stuck_after { State::Stuck } else { State::Waiting };
        UnfiledFile { file, state, cause, size, since, delivery }
    };
    let idle = || "no daemon is watching this inbound".to_owned();
    let claimed = Entry::unfinished(inbound)?.into_iter().map(|entry| {
        let cause = if watched { "it is being checked and filed".to_owned() } else { idle() };
        file(entry.name().to_owned(), entry.size(), entry.received_at(), cause, Some(entry.id()))
    });

    files.extend(claimed);

    // A tracker that is shown one scan, and then a probe of each file, knows what the daemon's does.
    let (folder, mut tracker, start) =
        (Dir::open(&inbound.paths.inbound)?, Tracker::new(Arc::clone(inbound)), Instant::now());
    tracker.scanned(look::scan(inbound, &folder)?, start);
    for name in tracker.due(start + inbound.settle(true)).cloned().collect::<Vec<_>>() {
        let sighting = look::at(&folder, &name, true);
        let unchanged_for = sighting.map_or(Duration::ZERO, |sighting| age(sighting.stamp.changed_at()));
        tracker.saw(name, sighting, start + unchanged_for.min(inbound.settle(true)));
    }
    let waiting = tracker.waiting().map(|waiting| {
        let cause = if !watched && tracker.is_ready(waiting.name) { idle() } else { tracker.cause(waiting.name) };
        file(escape::name(waiting.name), waiting.stamp.size, waiting.stamp.changed_at(), cause, None)
    });
    files.extend(waiting);
    Ok(())
}
