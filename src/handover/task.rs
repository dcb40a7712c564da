//! A running task, and the two ways in which its entries take a step: one by one, or together.

use std::io;

use parking_lot::MutexGuard;

use super::entry::{Delay, Entry};
use super::filer::{Filer, TaskResult};
use super::folders::Folders;
use crate::spool::PendingSyncs;
use crate::watch::Lane;

/// The state of one running task.
pub(super) struct Handover<'a> {
    pub(super) filer: &'a Filer,
    pub(super) folders: Folders<'a>,
    /// What the next sync must cover.
    pub(super) syncs: PendingSyncs,
    pub(super) lane: Lane,
    /// Held while the current group has a delivery of a series.
    pub(super) series_lock: Option<MutexGuard<'a, ()>>,
    pub(super) result: TaskResult,
}

impl<'a> Handover<'a> {
    pub(super) fn new(filer: &'a Filer, lane: Lane) -> Self {
        let folders = Folders::new(&filer.inbound, &filer.folder.dir, filer.epoch.as_deref());
        Self { filer, folders, syncs: PendingSyncs::default(), lane, series_lock: None, result: TaskResult::default() }
    }

    /// Runs `step` on each entry, and returns the entries that passed. An entry that fails is postponed.
    pub(super) fn step_each(
        &mut self,
        group: Vec<Entry>,
        step: impl Fn(&mut Self, &mut Entry) -> io::Result<()>,
    ) -> Vec<Entry> {
        let mut passed = Vec::with_capacity(group.len());
        for mut entry in group {
            match step(self, &mut entry) {
                Ok(()) => passed.push(entry),
                Err(error) => self.postpone(entry, error.into()),
            }
        }
        passed
    }

    /// Runs `step` once for the whole group. If it fails, every entry is postponed, and none is returned.
    pub(super) fn step_together(
        &mut self,
        mut group: Vec<Entry>,
        step: impl FnOnce(&mut Self, &mut [Entry]) -> io::Result<()>,
    ) -> Vec<Entry> {
        if !group.is_empty()
            && let Err(error) = step(self, &mut group)
        {
            for entry in group.drain(..) {
                self.postpone(entry, Delay::Fault(error.to_string()));
            }
        }
        group
    }

    pub(super) fn postpone(&mut self, mut entry: Entry, delay: Delay) {
        if entry.state.start_over() && !matches!(delay, Delay::Queued) {
            // A full disk may be the cause, so the space is freed now. If that fails, resuming the entry tries again.
            let _ = self.clear_staged(&entry);
        }
        match delay {
            // The ticket names a file that was never taken, or that somebody has removed.
            Delay::Gone if entry.discard().is_ok() => return,
            Delay::Fault(_) if self.filer.is_leaving() => entry.delay = Delay::Queued,
            delay => entry.delay = delay,
        }
        let excuse = match &entry.delay {
            Delay::Fault(cause) => Some(format!("it is deferred, and will be tried again: {cause}")),
            Delay::Ahead(place) if self.filer.series.next(&place.glob).is_some() => {
                Some("it is ahead of its turn in its series, and now waits; see `intaked status`".to_owned())
            }
            _ => None,
        };
        if let Some(excuse) = excuse.filter(|_| entry.ticket.is_requested()) {
            let _ = self.filer.ledger.fail_request(entry.ticket.id, &excuse, None);
        }
        entry.is_large |= matches!(entry.delay, Delay::Large);
        entry.is_resumed = true;
        self.result.unfinished.push(entry);
    }
}
