//! Gives ready files, entries that are due and operators' requests to the hand-over.

use std::sync::Arc;
use std::time::Instant;

use super::{Job, Runner};
use crate::daemon::Mode;
use crate::handover::{Done, Entry, Task};
use crate::report::{DeliveryId, Outcome, escape};
use crate::telemetry::{Event, Unfiled};
use crate::watch::{Lane, Returned};

/// Jobs at a time. Two of small files let one check while the other syncs.
const LANES: [(Lane, usize); 2] = [(Lane::Small, 2), (Lane::Large, 3)];

/// With so many claimed deliveries set back, the rest are better left where they are.
const MAX_UNFINISHED: usize = 1000;

impl Runner {
    pub(super) fn start_filing(&mut self, now: Instant) {
        if self.desk.is_none() {
            for id in std::mem::take(&mut self.requests).into_keys() {
                let ledger = Arc::clone(&self.shared.ledger);
                tokio::task::spawn_blocking(move || ledger.fail_request(id, "its inbound is unavailable", None));
            }
            return;
        }
        if !self.filing.contains(&None)
            && let Some((_, request)) = self.requests.pop_first()
        {
            self.file(None, Task::Request(request));
        }
        let ordered = self.inbound.ordered;
        for (lane, most) in LANES {
            while if ordered {
                self.filing.is_empty()
            } else {
                self.filing.iter().filter(|other| **other == Some(lane)).count() < most
            } {
                let due = self.unfinished.take_due(lane, ordered, now);
                if !due.is_empty() {
                    self.file(Some(lane), Task::Resume(due));
                    continue;
                }
                let has_room = self.unfinished.waiters.len() < if ordered { 1 } else { MAX_UNFINISHED };
                match has_room.then(|| self.tracker.take(lane)).filter(|ready| !ready.is_empty()) {
                    Some(ready) => self.file(Some(lane), Task::Claim(ready)),
                    None => break,
                }
            }
        }
    }

    fn file(&mut self, lane: Option<Lane>, task: Task) {
        let Some(desk) = self.desk.clone() else { return };
        let given =
            if let Task::Resume(entries) = &task { entries.iter().map(Entry::id).collect() } else { Vec::new() };
        self.filing.push(lane);
        // An ordered inbound files one at a time, so there is nothing to make way for.
        let sized_as = lane.filter(|_| !self.inbound.ordered).unwrap_or(Lane::Large);
        self.jobs.spawn_blocking(move || Job::Filed(lane, given, desk.run(task, sized_as)));
    }

    pub(super) fn filed(&mut self, lane: Option<Lane>, given: &[DeliveryId], done: Done, now: Instant) {
        if let Some(index) = self.filing.iter().position(|other| *other == lane) {
            self.filing.swap_remove(index);
        }
        for (ready, returned) in done.returned {
            let cause = if let Returned::Failed(cause) = &returned { cause.clone() } else { String::new() };
            // Hints on these names were passed over while they were taken. A single run doesn't
            // wait for the next upload under the file's name.
            let skips_file = self.shared.mode != Mode::Serve && matches!(returned, Returned::Claimed);
            self.nominated.extend(ready.names().skip(skips_file.into()).cloned());
            if self.tracker.returned(&ready, returned, now) {
                let (inbound, file) = (&self.inbound.name, &escape::name(&ready.file.name));
                Event::DeliveryDeferred(Unfiled {
                    inbound,
                    file,
                    size: ready.file.stamp.size,
                    id: None,
                    cause: &cause,
                })
                .emit();
            }
        }
        done.unfinished.into_iter().for_each(|entry| self.unfinished.add(&self.inbound, entry, now));
        self.unfinished.forget_finished(given);
        self.tracker.set_unfinished(self.unfinished.names());
        self.tally.refused |= done.filed.iter().any(|outcome| *outcome != Outcome::Accepted);
        if done.filed.iter().any(|outcome| self.inbound.hooks.command(*outcome).is_some()) {
            self.hooks.schedule(now);
        }
        if done.has_unlogged {
            self.unlogged.schedule(now);
        }
        if self.is_overdue && !done.filed.is_empty() {
            self.deadlines.schedule(now);
        }
    }
}
