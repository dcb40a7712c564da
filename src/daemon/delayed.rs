//! One inbound's claimed deliveries that were postponed, and when each is tried again.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use crate::config::Inbound;
use crate::handover::{Delay, Entry, SeriesProgress};
use crate::monitor::unfiled::waits_for;
use crate::telemetry::{Event, UnfiledDetails};
use crate::watch::{BATCH_BYTES, BATCH_FILES, Lane, Name, back_off};
use intaked_engine::report::escape::unescape_name;
use intaked_engine::report::{DeliveryId, SeriesPlace};

/// How long a file whose check keeps crashing the daemon waits for its next attempt. A reload ends the wait.
const CRASH_LOOP_WAIT: Duration = Duration::from_hours(1);

/// In an inbound that is never quiet, a new series waits this long for lower numbers before it starts.
const SERIES_START_WAIT: Duration = Duration::from_mins(1);

pub struct DelayedEntry {
    /// `None` while the hand-over works on the entry.
    entry: Option<Entry>,
    due: Instant,
    /// Set while the entry waits for its turn in a series. It is then not due, and holds up no other file.
    parked_at: Option<SeriesPlace>,
    failed_attempts: u32,
    pub since: Instant,
    pub name: String,
    pub size: u64,
    pub cause: String,
    pub is_deferred: bool,
    pub is_stuck: bool,
}

#[derive(Default)]
pub struct DelayedEntries {
    pub delayed: BTreeMap<DeliveryId, DelayedEntry>,
}

impl DelayedEntry {
    pub fn unfiled<'a>(&'a self, inbound: &'a str, id: DeliveryId) -> UnfiledDetails<'a> {
        UnfiledDetails { inbound, file: &self.name, size: self.size, id: Some(id), cause: &self.cause }
    }
}

impl DelayedEntries {
    pub fn add(&mut self, inbound: &Inbound, entry: Entry, now: Instant) {
        let id = entry.id();
        let delayed = self.delayed.entry(id).or_insert_with(|| DelayedEntry {
            entry: None,
            due: now,
            parked_at: None,
            failed_attempts: 0,
            since: now,
            name: entry.name().to_owned(),
            size: 0,
            cause: String::new(),
            is_deferred: false,
            is_stuck: false,
        });
        if !matches!(entry.delay, Delay::Queued | Delay::Large | Delay::Ahead(_)) {
            delayed.failed_attempts += 1;
        }
        let (wait, is_fault) = match entry.delay {
            Delay::Queued | Delay::Large | Delay::Ahead(_) => (Duration::ZERO, false),
            Delay::BehindUnrecorded => (back_off(delayed.failed_attempts), false),
            Delay::Unsettled { doubtful } => (inbound.settle_time(doubtful).max(back_off(0)), false),
            Delay::Fault(_) | Delay::Gone => (back_off(delayed.failed_attempts), true),
            Delay::CrashLoop => (CRASH_LOOP_WAIT, true),
        };
        delayed.due = now + wait;
        delayed.size = entry.size();
        delayed.cause = entry.delay.cause().to_owned();
        delayed.parked_at = if let Delay::Ahead(place) = &entry.delay { Some(place.clone()) } else { None };
        delayed.is_deferred &= delayed.parked_at.is_none();
        delayed.entry = Some(entry);
        if is_fault && !delayed.is_deferred {
            delayed.is_deferred = true;
            Event::DeliveryDeferred(delayed.unfiled(&inbound.name, id)).emit();
        }
    }

    /// Forgets each entry in `given` that the hand-over has not returned, as that entry is done.
    pub fn forget_finished(&mut self, given: &[DeliveryId]) {
        for id in given {
            if self.is_taken(*id) {
                self.delayed.remove(id);
            }
        }
    }

    /// Drops the entries before the folder is opened again, because recovery reads them from the disk anew.
    pub fn drop_entries(&mut self) {
        for delayed in self.delayed.values_mut() {
            delayed.entry = None;
        }
    }

    pub fn names(&self) -> HashSet<Name> {
        self.active().map(|delayed| unescape_name(&delayed.name).into()).collect()
    }

    /// The entries that don't wait for their turn in a series.
    pub fn active(&self) -> impl Iterator<Item = &DelayedEntry> {
        self.delayed.values().filter(|delayed| delayed.parked_at.is_none())
    }

    /// Makes the entries due whose turn has come, and returns whether there are any. Files that arrive
    /// together are checked in any order, so a new series starts, with its lowest number, only once the
    /// inbound `is_quiet`.
    pub fn wake_series(&mut self, progress: &SeriesProgress, is_quiet: bool, now: Instant) -> bool {
        let mut woken = Vec::new();
        let mut starters = BTreeMap::new();
        for (&id, delayed) in &mut self.delayed {
            let Some(SeriesPlace { glob, number: Some(number) }) = &delayed.parked_at else { continue };
            match progress.next(glob) {
                Some(next) if *number <= next => woken.push((id, false)),
                Some(next) => delayed.cause = waits_for(next),
                None => {
                    let (lowest, may_start) = starters.entry(glob.clone()).or_insert(((*number, id), is_quiet));
                    *lowest = (*lowest).min((*number, id));
                    *may_start |= delayed.since + SERIES_START_WAIT <= now;
                }
            }
        }
        woken.extend(starters.into_values().filter(|(_, may_start)| *may_start).map(|((_, id), _)| (id, true)));
        for (id, may_start) in &woken {
            if let Some(DelayedEntry { parked_at, entry: Some(entry), .. }) = self.delayed.get_mut(id) {
                (*parked_at, entry.may_start_series) = (None, *may_start);
            }
        }
        !woken.is_empty()
    }

    /// Whether a job works on this entry.
    pub fn is_taken(&self, id: DeliveryId) -> bool {
        self.delayed.get(&id).is_some_and(|delayed| delayed.entry.is_none())
    }

    pub fn take(&mut self, id: DeliveryId) -> Option<Entry> {
        let delayed = self.delayed.get_mut(&id)?;
        delayed.parked_at = None;
        delayed.entry.take()
    }

    /// The entries that may be tried next. In an ordered inbound, that is only the oldest.
    fn eligible(&self, ordered: bool) -> impl Iterator<Item = &DelayedEntry> {
        self.active().take(if ordered { 1 } else { usize::MAX }).filter(|delayed| delayed.entry.is_some())
    }

    pub fn take_due(&mut self, lane: Lane, ordered: bool, now: Instant) -> Vec<Entry> {
        let delayed = self.delayed.values_mut().filter(|delayed| delayed.parked_at.is_none()).take(if ordered {
            1
        } else {
            usize::MAX
        });
        let mut due = delayed
            .filter(|delayed| delayed.due <= now)
            .filter_map(|delayed| delayed.entry.take_if(|entry| Lane::of(entry.batch_bytes()) == lane));
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < BATCH_FILES
            && bytes <= BATCH_BYTES
            && let Some(entry) = due.next()
        {
            bytes += entry.batch_bytes();
            batch.push(entry);
        }
        batch
    }

    /// When the next entry becomes due. Entries that are due already are left out, as they wait for a free lane.
    pub fn next_due(&self, ordered: bool, now: Instant) -> Option<Instant> {
        self.eligible(ordered).map(|delayed| delayed.due).filter(|due| *due > now).min()
    }

    /// A new config may have mended a fault, or changed a series.
    pub fn retry_after_reload(&mut self, now: Instant) {
        for delayed in self.delayed.values_mut().filter(|delayed| delayed.is_deferred || delayed.parked_at.is_some()) {
            (delayed.due, delayed.parked_at) = (now, None);
        }
    }

    /// Whether some entry may yet be filed if we only wait.
    pub fn is_settling(&self, ordered: bool) -> bool {
        self.eligible(ordered).any(|delayed| !delayed.is_deferred && delayed.failed_attempts < 3)
    }
}
