//! Gives ready files, entries that are due and operators' requests to the hand-over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use intaked_engine::report::DeliveryId;

use super::context::{FilingResult, JobResult, RunnerContext};
use crate::daemon::delayed::DelayedEntries;
use crate::handover::{Entry, Filer, Task};
use crate::ledger::Request;
use crate::watch::{Lane, Tracker};

/// How many jobs each lane runs at a time. A job of the small lane waits for syncs half of its time.
const LANES: [(Lane, usize); 2] = [(Lane::Small, 4), (Lane::Large, 3)];

/// With this many claimed deliveries postponed, further files are left in the inbound.
const MAX_UNFINISHED: usize = 1000;

#[derive(Default)]
pub struct FilingQueue {
    /// `None` while the inbound folder cannot be reached.
    filer: Option<Filer>,
    pub unfinished: DelayedEntries,
    requests: BTreeMap<DeliveryId, Request>,
    /// The lane of each running job. An operator's request has none.
    running: Vec<Option<Lane>>,
}

impl FilingQueue {
    /// `entries` are all that recovery found unfinished.
    pub fn open(&mut self, context: &RunnerContext, mut filer: Filer, entries: Vec<Entry>, now: Instant) {
        filer.inbound = Arc::clone(&context.inbound);
        filer.waits_for_resume = context.is_serving();
        self.filer = Some(filer);
        let known: Vec<_> = self.unfinished.delayed.keys().copied().collect();
        self.apply_results(context, &known, entries, now);
    }

    pub fn close(&mut self) {
        self.filer = None;
    }

    pub fn configure(&mut self, context: &RunnerContext, now: Instant) {
        if let Some(filer) = &mut self.filer {
            filer.inbound = Arc::clone(&context.inbound);
        }
        self.unfinished.retry_after_reload(now);
    }

    pub fn add_request(&mut self, request: Request) {
        self.requests.insert(request.id, request);
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Whether some delivery is claimed and not filed.
    pub fn is_busy(&self) -> bool {
        !self.is_idle() || !self.unfinished.delayed.is_empty()
    }

    pub fn start_jobs(&mut self, context: &mut RunnerContext, tracker: &mut Tracker, now: Instant) {
        if self.filer.is_none() {
            for id in std::mem::take(&mut self.requests).into_keys() {
                let ledger = Arc::clone(&context.shared.ledger);
                tokio::task::spawn_blocking(move || ledger.fail_request(id, "its inbound is unavailable", None));
            }
            return;
        }
        if !self.running.contains(&None)
            && let Some(id) = self.requests.keys().copied().find(|id| !self.unfinished.is_taken(*id))
            && let Some(request) = self.requests.remove(&id)
        {
            let task = match request.ends_wait().then(|| self.unfinished.take(id)).flatten() {
                Some(entry) => Task::EndWait(Box::new(entry), request),
                None => Task::Request(request),
            };
            self.start(context, None, task);
        }
        let ordered = context.inbound.ordered;
        for (lane, max_jobs) in LANES {
            let is_free = |running: &[Option<Lane>]| match ordered {
                true => running.is_empty(),
                false => running.iter().filter(|other| **other == Some(lane)).count() < max_jobs,
            };
            while is_free(&self.running)
                && let Some(task) = self.next_task(tracker, lane, ordered, now)
            {
                self.start(context, Some(lane), task);
            }
        }
    }

    /// Returns whether the turn of some entry in a series has come.
    pub fn wake_series(&mut self, is_quiet: bool, now: Instant) -> bool {
        self.filer.as_ref().is_some_and(|filer| self.unfinished.wake_series(&filer.series, is_quiet, now))
    }

    fn next_task(&mut self, tracker: &mut Tracker, lane: Lane, ordered: bool, now: Instant) -> Option<Task> {
        let due = self.unfinished.take_due(lane, ordered, now);
        if !due.is_empty() {
            return Some(Task::Resume(due));
        }
        let max_unfinished = if ordered { 1 } else { MAX_UNFINISHED };
        if self.unfinished.active().nth(max_unfinished - 1).is_some() {
            return None;
        }
        let ready = tracker.take(lane);
        (!ready.is_empty()).then_some(Task::Claim(ready))
    }

    fn start(&mut self, context: &mut RunnerContext, lane: Option<Lane>, task: Task) {
        let Some(filer) = self.filer.clone() else { return };
        let resumed = match &task {
            Task::Resume(entries) => entries.iter().map(Entry::id).collect(),
            Task::EndWait(entry, _) => vec![entry.id()],
            Task::Claim(_) | Task::Request(_) => Vec::new(),
        };
        self.running.push(lane);
        // An ordered inbound files one delivery at a time, so no small files could overtake a large archive,
        // and the small lane's limit is not applied.
        let effective_lane = lane.filter(|_| !context.inbound.ordered).unwrap_or(Lane::Large);
        let file =
            move || JobResult::Filed(FilingResult { lane, resumed, task_result: filer.run(task, effective_lane) });
        context.jobs.spawn_blocking(file);
    }

    pub fn job_ended(
        &mut self,
        context: &RunnerContext,
        lane: Option<Lane>,
        resumed: &[DeliveryId],
        unfinished: Vec<Entry>,
        now: Instant,
    ) {
        if let Some(index) = self.running.iter().position(|other| *other == lane) {
            self.running.swap_remove(index);
        }
        self.apply_results(context, resumed, unfinished, now);
    }

    /// Queues the `unfinished` entries again, and forgets the other `given` entries, which are done.
    fn apply_results(&mut self, context: &RunnerContext, given: &[DeliveryId], unfinished: Vec<Entry>, now: Instant) {
        for entry in unfinished {
            self.unfinished.add(&context.inbound, entry, now);
        }
        self.unfinished.forget_finished(given);
    }
}
