//! One synchronous state machine from claim to event. The daemon, `--once`, `retry` and recovery
//! all use it.
//!
//! An entry in the work folder is *claimed* until its ticket holds a plan, and *decided* from then
//! on. A claimed entry has published nothing, so it can always start over. A decided one never
//! stages again: a staged name that is gone has been published. `docs/guarantees.md` has the table
//! of states.

mod check;
mod checksum;
mod claim;
mod decide;
mod entry;
mod folders;
mod names;
mod publish;
mod request;
mod rows;
mod stage;
#[cfg(test)]
mod tests;
mod ticket;
mod truncation;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::decide::InFlight;
pub use self::entry::{Entry, Setback};
use self::folders::Folders;
pub use self::folders::{Unopened, inspect, make_folders, orphans};
use self::names::report_name;
pub use self::names::whereabouts;
pub use self::publish::log_unlogged;
use crate::config::Inbound;
use crate::ledger::{Ledger, Request};
use crate::report::Outcome;
use crate::spool::{InboundFolder, Syncs};
use crate::watch::{Lane, Ready, Returned};

/// A group is filed once its reports list so many findings, which bounds its memory.
const GROUP_FINDINGS: usize = 5000;

/// All that filing one inbound's deliveries takes.
#[derive(Clone)]
pub struct Desk {
    pub inbound: Arc<Inbound>,
    /// The inbound folder, locked.
    pub folder: Arc<InboundFolder>,
    /// Whether a file that seems cut off waits for its sender, rather than being quarantined at once.
    pub waits_for_senders: bool,
    ledger: Arc<Ledger>,
    /// Once set, whatever is under way is left for the next start.
    stop: Arc<AtomicBool>,
    in_flight: Arc<InFlight>,
}

pub enum Task {
    Claim(Vec<Ready>),
    Resume(Vec<Entry>),
    Request(Request),
}

/// What became of a [`Task`].
#[derive(Default)]
pub struct Done {
    pub returned: Vec<(Ready, Returned)>,
    pub filed: Vec<Outcome>,
    /// Each has its setback, and is to be resumed.
    pub unfinished: Vec<Entry>,
    /// Some events have been left in the ledger, as the log could not take them.
    pub has_unlogged: bool,
}

impl Desk {
    /// Locks the inbound, completes the claims that were cut short, and returns all that is
    /// unfinished. Only then may the folder be scanned.
    pub fn open(
        inbound: Arc<Inbound>,
        ledger: Arc<Ledger>,
        stop: Arc<AtomicBool>,
    ) -> Result<(Self, Vec<Entry>), Unopened> {
        let folder = Arc::new(folders::lock(&inbound)?);
        let desk = Self { folder, waits_for_senders: false, inbound, ledger, stop, in_flight: Arc::default() };
        let entries = desk.recover()?;
        Ok((desk, entries))
    }

    /// Blocks until the task is done, or has been set back.
    pub fn run(&self, task: Task, lane: Lane) -> Done {
        let mut run = Run::new(self, lane);
        let entries = match task {
            Task::Claim(batch) => run.claim(batch),
            Task::Resume(entries) => entries,
            Task::Request(request) => run.claim_requested(&request).into_iter().collect(),
        };
        run.file(entries);
        run.done
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

/// One task on its way.
struct Run<'a> {
    desk: &'a Desk,
    folders: Folders<'a>,
    /// What the next sync must cover.
    syncs: Syncs,
    lane: Lane,
    done: Done,
}

impl<'a> Run<'a> {
    fn new(desk: &'a Desk, lane: Lane) -> Self {
        let folders = Folders::new(&desk.inbound, &desk.folder.dir);
        Self { desk, folders, syncs: Syncs::default(), lane, done: Done::default() }
    }

    fn file(&mut self, entries: Vec<Entry>) {
        let (mut group, mut findings) = (Vec::new(), 0);
        for mut entry in entries {
            let is_behind = self.desk.inbound.ordered && !self.done.unfinished.is_empty();
            match if self.desk.is_stopping() || is_behind { Err(Setback::Queued) } else { self.prepare(&mut entry) } {
                Ok(()) => {
                    findings +=
                        entry.plan.as_ref().map_or(0, |plan| plan.report.findings.len() + plan.report.warnings.len());
                    group.push(entry);
                }
                Err(setback) => self.set_back(entry, setback),
            }
            if self.desk.inbound.ordered || findings >= GROUP_FINDINGS {
                self.finish(std::mem::take(&mut group));
                findings = 0;
            }
        }
        self.finish(group);
    }

    /// Leaves the entry with a plan, and with all its parts staged.
    fn prepare(&mut self, entry: &mut Entry) -> Result<(), Setback> {
        if entry.is_resumed {
            self.review_plan(entry)?;
        }
        if entry.plan.is_none() {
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
        let group = self.all(group, |run, _| run.syncs.run());
        let group = self.each(group, Self::record_plan);
        let group =
            self.all(group, |run, group| run.syncs.run().map(|()| group.iter_mut().for_each(Entry::plan_is_durable)));
        let group = self.each(group, Self::publish);
        let group = self.all(group, |run, _| run.syncs.run());
        let group = self.each(group, Self::drop_claimed);
        let group = self.all(group, Self::enter_in_ledger);
        // The event goes before the entry does, so a crash can repeat it but never lose it.
        let group = self.all(group, Self::log_events);
        self.each(group, |_, entry| entry.discard());
    }

    /// A step that each entry takes, and may fail, alone.
    fn each(&mut self, group: Vec<Entry>, step: impl Fn(&mut Self, &mut Entry) -> io::Result<()>) -> Vec<Entry> {
        let mut passed = Vec::with_capacity(group.len());
        for mut entry in group {
            match step(self, &mut entry) {
                Ok(()) => passed.push(entry),
                Err(error) => self.set_back(entry, error.into()),
            }
        }
        passed
    }

    /// A step that all take, or fail, together.
    fn all(
        &mut self,
        mut group: Vec<Entry>,
        step: impl FnOnce(&mut Self, &mut [Entry]) -> io::Result<()>,
    ) -> Vec<Entry> {
        if !group.is_empty()
            && let Err(error) = step(self, &mut group)
        {
            group.drain(..).for_each(|entry| self.set_back(entry, Setback::Fault(error.to_string())));
        }
        group
    }

    fn set_back(&mut self, mut entry: Entry, setback: Setback) {
        if entry.start_over() && !matches!(setback, Setback::Queued) {
            // Frees the space now, as a full disk may be the cause. Resuming does it for certain.
            let _ = self.clear_staged(&entry);
        }
        match setback {
            // The ticket names a file that was never taken, or that somebody has removed.
            Setback::Gone if entry.discard().is_ok() => return,
            Setback::Fault(_) if self.desk.is_stopping() => entry.setback = Setback::Queued,
            setback => entry.setback = setback,
        }
        if let (Setback::Fault(cause), Some(_)) = (&entry.setback, &entry.ticket.retry) {
            let cause = format!("it is deferred, and will be tried again: {cause}");
            let _ = self.desk.ledger.fail_request(entry.ticket.id, &cause, None);
        }
        entry.is_large |= matches!(entry.setback, Setback::Large);
        entry.is_resumed = true;
        self.done.unfinished.push(entry);
    }
}
