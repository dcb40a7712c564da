//! The order of the steps from claim to event. Each step is in a file of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::entry::{Delay, Entry};
use super::epoch::Epoch;
use super::filer::{Filer, Task, TaskResult};
use super::folders;
use super::folders::OpenError;
use super::state::EntryState;
use super::task::Handover;
use crate::config::Inbound;
use crate::ledger::Ledger;
use crate::spool::InboundFolder;
use crate::watch::Lane;

/// A group is filed as soon as its reports list this many findings, which bounds the group's memory.
const MAX_GROUP_FINDINGS: usize = 5000;

impl Filer {
    /// Locks the inbound unless it has an `epoch`, completes the claims that a crash interrupted, and returns every
    /// unfinished entry. The folder must not be scanned before this returns.
    pub fn open(
        inbound: Arc<Inbound>,
        ledger: Arc<Ledger>,
        epoch: Option<Arc<Epoch>>,
        stop: Arc<AtomicBool>,
    ) -> Result<(Self, Vec<Entry>), OpenError> {
        let folder =
            if epoch.is_some() { InboundFolder::open(&inbound.paths.inbound)? } else { folders::lock(&inbound)? };
        let filer = Self {
            epoch,
            folder: Arc::new(folder),
            waits_for_resume: false,
            inbound,
            ledger,
            stop,
            in_flight: Arc::default(),
            series: Arc::default(),
        };
        let entries = filer.recover()?;
        Ok((filer, entries))
    }

    /// Blocks until each of the task's deliveries is filed or postponed.
    pub fn run(&self, task: Task, lane: Lane) -> TaskResult {
        let mut handover = Handover::new(self, lane);
        let entries = match task {
            Task::Claim(batch) => handover.claim(batch),
            Task::Resume(entries) => entries,
            Task::Request(request) => handover.claim_requested(&request).into_iter().collect(),
            Task::EndWait(entry, request) => vec![handover.end_wait(*entry, &request)],
        };
        handover.file_entries(entries);
        handover.result
    }
}

impl Handover<'_> {
    fn file_entries(&mut self, entries: Vec<Entry>) {
        let mut group = Vec::new();
        let mut findings = 0;
        for mut entry in entries {
            let is_behind = self.filer.inbound.ordered
                && self.result.unfinished.iter().any(|other| !matches!(other.delay, Delay::Ahead(_)));
            // The next entry may be of the same series, and must find this one in the ledger.
            let is_planned = !self.filer.inbound.series.is_empty() && !matches!(entry.state, EntryState::Claimed);
            let prepared =
                if self.filer.is_stopping() || is_behind { Err(Delay::Queued) } else { self.prepare(&mut entry) };
            match prepared {
                Ok(()) => {
                    if let EntryState::Decided(decision) = &entry.state {
                        findings += decision.plan.report.findings.len() + decision.plan.report.warnings.len();
                    }
                    group.push(entry);
                }
                Err(delay) => self.postpone(entry, delay),
            }
            if self.filer.inbound.ordered || self.series_lock.is_some() || is_planned || findings >= MAX_GROUP_FINDINGS
            {
                self.publish_group(std::mem::take(&mut group));
                self.series_lock = None;
                findings = 0;
            }
        }
        self.publish_group(group);
    }

    /// Leaves the entry with a plan, and with all its parts staged.
    fn prepare(&mut self, entry: &mut Entry) -> Result<(), Delay> {
        if matches!(entry.state, EntryState::Unknown) {
            let cause = "its ticket has a line from a later version of intaked; run that version to file it";
            return Err(Delay::Fault(cause.to_owned()));
        } else if entry.is_resumed {
            self.withdraw_plan_if_lost(entry)?;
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
    fn publish_group(&mut self, group: Vec<Entry>) {
        // Staged parts are durable before a plan names them. The plan is durable before anything is
        // published. The published parts are durable before the entry is removed.
        let group = self.step_each(group, Self::begin_sync_of_claimed);
        let group = self.step_together(group, |handover, _| handover.syncs.run());
        let group = self.step_each(group, Self::record_plan);
        let group = self.step_together(group, Self::sync_plans);
        // The folders alone fence a deposed owner out. This keeps anything from being filed while the database is away.
        let group = self.step_together(group, |handover, _| Ok(handover.filer.ledger.confirm_epoch()?));
        let group = self.step_each(group, Self::publish);
        let group = self.step_together(group, |handover, _| handover.syncs.run());
        let group = self.step_each(group, Self::remove_claimed_file);
        let group = self.step_together(group, Self::record_in_ledger);
        // The event is logged before the entry is removed, so a crash can repeat the event but never lose it.
        let group = self.step_together(group, Self::log_events);
        self.step_each(group, Self::remove_entry);
    }

    fn remove_entry(&mut self, entry: &mut Entry) -> io::Result<()> {
        // A deposed owner may have staged a part for a second plan that it could no longer write.
        if entry.is_resumed && entry.epoch.is_some() {
            self.clear_staged(entry)?;
        }
        entry.discard()
    }
}
