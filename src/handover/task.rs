//! One task on its way, and how its entries take a step: each alone, or all together.

use std::io;

use super::entry::{Delay, Entry};
use super::filer::{Filer, TaskResult};
use super::folders::Folders;
use crate::spool::Syncs;
use crate::watch::Lane;

/// One task on its way.
pub(super) struct Handover<'a> {
    pub(super) filer: &'a Filer,
    pub(super) folders: Folders<'a>,
    /// What the next sync must cover.
    pub(super) syncs: Syncs,
    pub(super) lane: Lane,
    pub(super) done: TaskResult,
}

impl<'a> Handover<'a> {
    pub(super) fn new(filer: &'a Filer, lane: Lane) -> Self {
        let folders = Folders::new(&filer.inbound, &filer.folder.dir);
        Self { filer, folders, syncs: Syncs::default(), lane, done: TaskResult::default() }
    }

    /// A step that each entry takes, and may fail, alone.
    pub(super) fn each(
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

    /// A step that all take, or fail, together.
    pub(super) fn all(
        &mut self,
        mut group: Vec<Entry>,
        step: impl FnOnce(&mut Self, &mut [Entry]) -> io::Result<()>,
    ) -> Vec<Entry> {
        if !group.is_empty()
            && let Err(error) = step(self, &mut group)
        {
            group.drain(..).for_each(|entry| self.postpone(entry, Delay::Fault(error.to_string())));
        }
        group
    }

    pub(super) fn postpone(&mut self, mut entry: Entry, delay: Delay) {
        if entry.state.start_over() && !matches!(delay, Delay::Queued) {
            // Frees the space now, as a full disk may be the cause. Resuming does it for certain.
            let _ = self.clear_staged(&entry);
        }
        match delay {
            // The ticket names a file that was never taken, or that somebody has removed.
            Delay::Gone if entry.discard().is_ok() => return,
            Delay::Fault(_) if self.filer.is_stopping() => entry.delay = Delay::Queued,
            delay => entry.delay = delay,
        }
        if let (Delay::Fault(cause), Some(_)) = (&entry.delay, &entry.ticket.retry) {
            let cause = format!("it is deferred, and will be tried again: {cause}");
            let _ = self.filer.ledger.fail_request(entry.ticket.id, &cause, None);
        }
        entry.is_large |= matches!(entry.delay, Delay::Large);
        entry.is_resumed = true;
        self.done.unfinished.push(entry);
    }
}
