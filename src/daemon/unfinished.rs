//! One inbound's claimed deliveries that were set back, and when each is tried again.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use crate::config::Inbound;
use crate::handover::{Delay, Entry};
use crate::telemetry::{Event, Unfiled};
use crate::watch::{BATCH_BYTES, BATCH_FILES, Lane, Name, back_off};
use intaked_engine::report::DeliveryId;
use intaked_engine::report::escape::unescape_name;

/// A file that keeps bringing the daemon down gets another try this seldom, and after a reload.
const SUSPECT_WAIT: Duration = Duration::from_hours(1);

pub struct DelayedEntry {
    /// `None` while the hand-over has it.
    entry: Option<Entry>,
    due: Instant,
    delays: u32,
    pub since: Instant,
    pub name: String,
    pub size: u64,
    pub cause: String,
    pub is_deferred: bool,
    pub is_stuck: bool,
}

#[derive(Default)]
pub struct Unfinished {
    pub delayed: BTreeMap<DeliveryId, DelayedEntry>,
}

impl DelayedEntry {
    pub fn unfiled<'a>(&'a self, inbound: &'a str, id: DeliveryId) -> Unfiled<'a> {
        Unfiled { inbound, file: &self.name, size: self.size, id: Some(id), cause: &self.cause }
    }
}

impl Unfinished {
    pub fn add(&mut self, inbound: &Inbound, entry: Entry, now: Instant) {
        let id = entry.id();
        let delayed = self.delayed.entry(id).or_insert_with(|| DelayedEntry {
            entry: None,
            due: now,
            delays: 0,
            since: now,
            name: entry.name().to_owned(),
            size: 0,
            cause: String::new(),
            is_deferred: false,
            is_stuck: false,
        });
        delayed.delays += u32::from(!matches!(entry.delay, Delay::Queued | Delay::Large));
        let (wait, is_fault) = match entry.delay {
            Delay::Queued | Delay::Large => (Duration::ZERO, false),
            Delay::Unsettled { doubtful } => (inbound.settle(doubtful).max(back_off(0)), false),
            Delay::Fault(_) | Delay::Gone => (back_off(delayed.delays), true),
            Delay::Suspect => (SUSPECT_WAIT, true),
        };
        (delayed.due, delayed.size, delayed.cause) = (now + wait, entry.size(), entry.delay.cause().to_owned());
        delayed.entry = Some(entry);
        if is_fault && !std::mem::replace(&mut delayed.is_deferred, true) {
            Event::DeliveryDeferred(delayed.unfiled(&inbound.name, id)).emit();
        }
    }

    /// Of the entries that were given out, those that have not come back are done.
    pub fn forget_finished(&mut self, given: &[DeliveryId]) {
        for id in given {
            if self.delayed.get(id).is_some_and(|delayed| delayed.entry.is_none()) {
                self.delayed.remove(id);
            }
        }
    }

    /// While the folder is opened again, which reads them anew.
    pub fn drop_entries(&mut self) {
        self.delayed.values_mut().for_each(|delayed| delayed.entry = None);
    }

    pub fn names(&self) -> HashSet<Name> {
        self.delayed.values().map(|delayed| unescape_name(&delayed.name).into()).collect()
    }

    /// Those that may be tried next: in an ordered inbound, only the oldest.
    fn eligible(&self, ordered: bool) -> impl Iterator<Item = &DelayedEntry> {
        self.delayed.values().take(if ordered { 1 } else { usize::MAX }).filter(|delayed| delayed.entry.is_some())
    }

    pub fn take_due(&mut self, lane: Lane, ordered: bool, now: Instant) -> Vec<Entry> {
        let delayed = self.delayed.values_mut().take(if ordered { 1 } else { usize::MAX });
        let mut due = delayed
            .filter(|delayed| delayed.due <= now)
            .filter_map(|delayed| delayed.entry.take_if(|entry| Lane::of(entry.batch_bytes()) == lane));
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_FILES
            && bytes <= BATCH_BYTES
            && let Some(entry) = due.next()
        {
            bytes += entry.batch_bytes();
            batch.push(entry);
        }
        batch
    }

    /// Those that are due already wait for a lane, not for the clock.
    pub fn next_due(&self, ordered: bool, now: Instant) -> Option<Instant> {
        self.eligible(ordered).map(|delayed| delayed.due).filter(|due| *due > now).min()
    }

    pub fn retry_faults(&mut self, now: Instant) {
        self.delayed.values_mut().filter(|delayed| delayed.is_deferred).for_each(|delayed| delayed.due = now);
    }

    /// Whether one may yet be filed by mere waiting.
    pub fn is_settling(&self, ordered: bool) -> bool {
        self.eligible(ordered).any(|delayed| !delayed.is_deferred && delayed.delays < 3)
    }
}
