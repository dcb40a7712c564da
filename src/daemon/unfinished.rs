//! One inbound's claimed deliveries that were set back, and when each is tried again.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use crate::config::Inbound;
use crate::handover::{Entry, Setback};
use crate::report::DeliveryId;
use crate::report::escape::unescape_name;
use crate::telemetry::{Event, Unfiled};
use crate::watch::{BATCH_BYTES, BATCH_FILES, Lane, Name, back_off};

/// A file that keeps bringing the daemon down gets another try this seldom, and after a reload.
const SUSPECT_WAIT: Duration = Duration::from_hours(1);

pub struct Waiter {
    /// `None` while the hand-over has it.
    entry: Option<Entry>,
    due: Instant,
    setbacks: u32,
    pub since: Instant,
    pub name: String,
    pub size: u64,
    pub cause: String,
    pub is_deferred: bool,
    pub is_stuck: bool,
}

#[derive(Default)]
pub struct Unfinished {
    pub waiters: BTreeMap<DeliveryId, Waiter>,
}

impl Waiter {
    pub fn unfiled<'a>(&'a self, inbound: &'a str, id: DeliveryId) -> Unfiled<'a> {
        Unfiled { inbound, file: &self.name, size: self.size, id: Some(id), cause: &self.cause }
    }
}

impl Unfinished {
    pub fn add(&mut self, inbound: &Inbound, entry: Entry, now: Instant) {
        let id = entry.id();
        let waiter = self.waiters.entry(id).or_insert_with(|| Waiter {
            entry: None,
            due: now,
            setbacks: 0,
            since: now,
            name: entry.name().to_owned(),
            size: 0,
            cause: String::new(),
            is_deferred: false,
            is_stuck: false,
        });
        waiter.setbacks += u32::from(!matches!(entry.setback, Setback::Queued | Setback::Large));
        let (wait, is_fault) = match entry.setback {
            Setback::Queued | Setback::Large => (Duration::ZERO, false),
            Setback::Unsettled { doubtful } => (inbound.settle(doubtful).max(back_off(0)), false),
            Setback::Fault(_) | Setback::Gone => (back_off(waiter.setbacks), true),
            Setback::Suspect => (SUSPECT_WAIT, true),
        };
        (waiter.due, waiter.size, waiter.cause) = (now + wait, entry.size(), entry.setback.cause().to_owned());
        waiter.entry = Some(entry);
        if is_fault && !std::mem::replace(&mut waiter.is_deferred, true) {
            Event::DeliveryDeferred(waiter.unfiled(&inbound.name, id)).emit();
        }
    }

    /// Of the entries that were given out, those that have not come back are done.
    pub fn forget_finished(&mut self, given: &[DeliveryId]) {
        for id in given {
            if self.waiters.get(id).is_some_and(|waiter| waiter.entry.is_none()) {
                self.waiters.remove(id);
            }
        }
    }

    /// While the folder is opened again, which reads them anew.
    pub fn drop_entries(&mut self) {
        self.waiters.values_mut().for_each(|waiter| waiter.entry = None);
    }

    pub fn names(&self) -> HashSet<Name> {
        self.waiters.values().map(|waiter| unescape_name(&waiter.name).into()).collect()
    }

    /// Those that may be tried next: in an ordered inbound, only the oldest.
    fn eligible(&self, ordered: bool) -> impl Iterator<Item = &Waiter> {
        self.waiters.values().take(if ordered { 1 } else { usize::MAX }).filter(|waiter| waiter.entry.is_some())
    }

    pub fn take_due(&mut self, lane: Lane, ordered: bool, now: Instant) -> Vec<Entry> {
        let waiters = self.waiters.values_mut().take(if ordered { 1 } else { usize::MAX });
        let mut due = waiters
            .filter(|waiter| waiter.due <= now)
            .filter_map(|waiter| waiter.entry.take_if(|entry| Lane::of(entry.batch_bytes()) == lane));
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
        self.eligible(ordered).map(|waiter| waiter.due).filter(|due| *due > now).min()
    }

    pub fn retry_faults(&mut self, now: Instant) {
        self.waiters.values_mut().filter(|waiter| waiter.is_deferred).for_each(|waiter| waiter.due = now);
    }

    /// Whether one may yet be filed by mere waiting.
    pub fn is_settling(&self, ordered: bool) -> bool {
        self.eligible(ordered).any(|waiter| !waiter.is_deferred && waiter.setbacks < 3)
    }
}
