//! Gives ready files, entries that are due and operators' requests to the hand-over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use intaked_engine::report::DeliveryId;

use super::context::{Context, FilingResult, JobResult};
use crate::daemon::unfinished::Unfinished;
use crate::handover::{Entry, Filer, Task};
use crate::ledger::Request;
use crate::watch::{Lane, Tracker};

/// Jobs at a time. Two of small files let one check while the other syncs.
const LANES: [(Lane, usize); 2] = [(Lane::Small, 2), (Lane::Large, 3)];

/// With so many claimed deliveries set back, the rest are better left where they are.
const MAX_UNFINISHED: usize = 1000;

#[derive(Default)]
pub struct FilingQueue {
    /// `None` while the inbound folder cannot be reached.
    filer: Option<Filer>,
    pub unfinished: Unfinished,
    requests: BTreeMap<DeliveryId, Request>,
    /// The lane of each running job. An operator's request has none.
    running: Vec<Option<Lane>>,
}

impl FilingQueue {
    /// `entries` are all that recovery found unfinished.
    pub fn open(&mut self, context: &Context, mut filer: Filer, entries: Vec<Entry>, now: Instant) {
        (filer.inbound, filer.waits_for_senders) = (Arc::clone(&context.inbound), context.is_serving());
        self.filer = Some(filer);
        let known: Vec<_> = self.unfinished.delayed.keys().copied().collect();
        self.take_back(context, &known, entries, now);
    }

    pub fn close(&mut self) {
        self.filer = None;
    }

    pub fn configure(&mut self, context: &Context, now: Instant) {
        if let Some(filer) = &mut self.filer {
            filer.inbound = Arc::clone(&context.inbound);
        }
        self.unfinished.retry_faults(now);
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

    pub fn start_jobs(&mut self, context: &mut Context, tracker: &mut Tracker, now: Instant) {
        if self.filer.is_none() {
            for id in std::mem::take(&mut self.requests).into_keys() {
                let ledger = Arc::clone(&context.shared.ledger);
                tokio::task::spawn_blocking(move || ledger.fail_request(id, "its inbound is unavailable", None));
            }
            return;
        }
        if !self.running.contains(&None)
            && let Some((_, request)) = self.requests.pop_first()
        {
            self.start(context, None, Task::Request(request));
        }
        let ordered = context.inbound.ordered;
        for (lane, most) in LANES {
            let is_free = |running: &[Option<Lane>]| match ordered {
                true => running.is_empty(),
                false => running.iter().filter(|other| **other == Some(lane)).count() < most,
            };
            while is_free(&self.running)
                && let Some(task) = self.next_task(tracker, lane, ordered, now)
            {
                self.start(context, Some(lane), task);
            }
        }
    }

    fn next_task(&mut self, tracker: &mut Tracker, lane: Lane, ordered: bool, now: Instant) -> Option<Task> {
        let due = self.unfinished.take_due(lane, ordered, now);
        if !due.is_empty() {
            return Some(Task::Resume(due));
        }
        let has_room = self.unfinished.delayed.len() < if ordered { 1 } else { MAX_UNFINISHED };
        has_room.then(|| tracker.take(lane)).filter(|ready| !ready.is_empty()).map(Task::Claim)
    }

    fn start(&mut self, context: &mut Context, lane: Option<Lane>, task: Task) {
        let Some(filer) = self.filer.clone() else { return };
        let resumed =
            if let Task::Resume(entries) = &task { entries.iter().map(Entry::id).collect() } else { Vec::new() };
        self.running.push(lane);
        // An ordered inbound files one at a time, so there is nothing to make way for.
        let sized_as = lane.filter(|_| !context.inbound.ordered).unwrap_or(Lane::Large);
        let file = move || JobResult::Filed(FilingResult { lane, resumed, done: filer.run(task, sized_as) });
        context.jobs.spawn_blocking(file);
    }

    pub fn job_ended(
        &mut self,
        context: &Context,
        lane: Option<Lane>,
        resumed: &[DeliveryId],
        unfinished: Vec<Entry>,
        now: Instant,
    ) {
        if let Some(index) = self.running.iter().position(|other| *other == lane) {
            self.running.swap_remove(index);
        }
        self.take_back(context, resumed, unfinished, now);
    }

    /// Of the entries that were `given` out, those that have not come back as `unfinished` are done.
    fn take_back(&mut self, context: &Context, given: &[DeliveryId], unfinished: Vec<Entry>, now: Instant) {
        for entry in unfinished {
            self.unfinished.add(&context.inbound, entry, now);
        }
        self.unfinished.forget_finished(given);
    }
}
