//! The order of the steps from claim to event. Each step is in a file of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::entry::{Delay, Entry};
use super::filer::{Filer, Task, TaskResult};
use super::folders;
use super::folders::OpenError;
use super::state::EntryState;
use super::task::Handover;
use crate::config::Inbound;
use crate::ledger::Ledger;
use crate::watch::Lane;

/// A group is filed once its reports list so many findings, which bounds its memory.
const GROUP_FINDINGS: usize = 5000;

impl Filer {
    /// Locks the inbound, completes the claims that were cut short, and returns all that is
    /// unfinished. Only then may the folder be scanned.
    pub fn open(
        inbound: Arc<Inbound>,
        ledger: Arc<Ledger>,
        stop: Arc<AtomicBool>,
    ) -> Result<(Self, Vec<Entry>), OpenError> {
        let folder = Arc::new(folders::lock(&inbound)?);
        let filer = Self { folder, waits_for_senders: false, inbound, ledger, stop, in_flight: Arc::default() };
        let entries = filer.recover()?;
        Ok((filer, entries))
    }

    /// Blocks until the task is done, or has been set back.
    pub fn run(&self, task: Task, lane: Lane) -> TaskResult {
        let mut handover = Handover::new(self, lane);
        let entries = match task {
            Task::Claim(batch) => handover.claim(batch),
            Task::Resume(entries) => entries,
            Task::Request(request) => handover.claim_requested(&request).into_iter().collect(),
        };
        handover.file(entries);
        handover.done
    }
}

impl Handover<'_> {
    fn file(&mut self, entries: Vec<Entry>) {
        let (mut group, mut findings) = (Vec::new(), 0);
        for mut entry in entries {
            let is_behind = self.filer.inbound.ordered && !self.done.unfinished.is_empty();
            match if self.filer.is_stopping() || is_behind { Err(Delay::Queued) } else { self.prepare(&mut entry) } {
                Ok(()) => {
                    if let EntryState::Decided(decision) = &entry.state {
                        findings += decision.plan.report.findings.len() + decision.plan.report.warnings.len();
                    }
                    group.push(entry);
                }
                Err(delay) => self.postpone(entry, delay),
            }
            if self.filer.inbound.ordered || findings >= GROUP_FINDINGS {
                self.finish(std::mem::take(&mut group));
                findings = 0;
            }
        }
        self.finish(group);
    }

    /// Leaves the entry with a plan, and with all its parts staged.
    fn prepare(&mut self, entry: &mut Entry) -> Result<(), Delay> {
        if matches!(entry.state, EntryState::Unknown) {
            let cause = "its ticket has a line from a later version of intaked; run that version to file it";
            return Err(Delay::Fault(cause.to_owned()));
        } else if entry.is_resumed {
            self.review_plan(entry)?;
        }
        if matches!(entry.state, EntryState::Claimed) {
            if entry.is_resumed {
                self.complete_claim(entry)?;
                self.clear_staged(entry)?;
            }
            let checked = self.check(entry)?;
            self.stage(entry, checked)?;
        }
        Ok(())
    }

    /// Takes a group through the steps that share their syncs.
    fn finish(&mut self, group: Vec<Entry>) {
        // Staged parts are durable before a plan names them, a plan before anything is published,
        // and what is published before the entry that vouches for it is dropped.
        let group = self.each(group, Self::begin_sync_of_claimed);
        let group = self.all(group, |handover, _| handover.syncs.run());
        let group = self.each(group, Self::record_plan);
        let group = self.all(group, Self::sync_plans);
        let group = self.each(group, Self::publish);
        let group = self.all(group, |handover, _| handover.syncs.run());
        let group = self.each(group, Self::drop_claimed);
        let group = self.all(group, Self::enter_in_ledger);
        // The event goes before the entry does, so a crash can repeat it but never lose it.
        let group = self.all(group, Self::log_events);
        self.each(group, |_, entry| entry.discard());
    }
}
