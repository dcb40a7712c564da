//! Goes over all that is unfiled: reports what is stuck, and keeps the metrics and the
//! notes for `status` current. It takes time in proportion to the backlog, so a large one is reviewed seldom.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Job, Runner};
use crate::daemon::notes::{self, Note};
use crate::report::escape;
use crate::spool::Stamp;
use crate::telemetry::{Event, Unfiled, metrics};
use crate::watch::Name;

const MIN_GAP: Duration = Duration::from_millis(100);
const GAP_FOR_EACH_NAME: Duration = Duration::from_micros(10);
const MAX_NOTES: usize = 1000;

pub struct Review {
    due: Option<Instant>,
    not_before: Instant,
    /// What the file of notes holds or is being given, if that is known.
    notes: Option<Vec<Note>>,
    is_writing: bool,
}

impl Review {
    pub fn new(now: Instant) -> Self {
        Self { due: Some(now), not_before: now, notes: None, is_writing: false }
    }

    pub fn next(&self) -> Option<Instant> {
        self.due.map(|due| due.max(self.not_before))
    }

    pub fn soon(&mut self, now: Instant) {
        self.due = Some(now);
    }

    pub fn noted(&mut self, is_written: bool, now: Instant) {
        self.is_writing = false;
        if is_written { self.soon(now) } else { self.notes = None }
    }
}

impl Runner {
    pub(super) fn review(&mut self, now: Instant) {
        if self.review.next().is_none_or(|due| due > now) {
            return;
        }
        let (inbound, stuck_after) = (Arc::clone(&self.inbound), self.inbound.stuck_after);
        for (name, size) in self.tracker.newly_stuck(now) {
            self.report_stuck(&name, size);
        }
        for (id, waiter) in &mut self.unfinished.waiters {
            if waiter.since + stuck_after <= now && !std::mem::replace(&mut waiter.is_stuck, true) {
                Event::DeliveryStuck(waiter.unfiled(&inbound.name, *id)).emit();
            }
        }

        let (mut backlog, mut stuck, mut deferred, mut oldest, mut next_stuck) =
            (0, 0, 0, None::<Instant>, None::<Instant>);
        let mut notes = Vec::new();
        let mut count = |since: Instant, [is_stuck, is_deferred, is_suspect]: [bool; 3], describe: &dyn Fn() -> _| {
            (backlog, stuck, deferred) =
                (backlog + 1, stuck + usize::from(is_stuck), deferred + usize::from(is_deferred));
            oldest = oldest.into_iter().chain([since]).min();
            next_stuck = next_stuck.into_iter().chain((!is_stuck).then(|| since + stuck_after)).min();
            if (is_stuck || is_deferred || is_suspect) && notes.len() < MAX_NOTES {
                let (name, cause) = describe();
                notes.push(Note { name, cause, stuck: is_stuck, deferred: is_deferred });
            }
        };
        for waiter in self.unfinished.waiters.values() {
            count(waiter.since, [waiter.is_stuck, waiter.is_deferred, false], &|| {
                (waiter.name.clone(), waiter.cause.clone())
            });
        }
        for file in self.tracker.waiting() {
            count(file.since, [file.is_stuck, file.is_deferred, file.is_suspect], &|| {
                (escape::name(file.name), self.tracker.cause(file.name))
            });
        }
        metrics::update(&inbound.name, |health| {
            (health.backlog, health.stuck, health.deferred, health.oldest) = (backlog, stuck, deferred, oldest)
        });

        notes.sort_by_key(|note| !note.deferred);
        self.review.due = next_stuck;
        self.review.not_before =
            now + if backlog == 0 { Duration::ZERO } else { MIN_GAP + GAP_FOR_EACH_NAME * backlog as u32 };
        if !self.review.is_writing && self.review.notes.as_ref() != Some(&notes) {
            (self.review.notes, self.review.is_writing) = (Some(notes.clone()), true);
            let state = Arc::clone(&self.shared.state);
            self.jobs.spawn_blocking(move || Job::Noted(notes::write(&state, &inbound.name, &notes).is_ok()));
        }
    }

    fn report_stuck(&self, name: &Name, size: u64) {
        Event::DeliveryStuck(Unfiled {
            inbound: &self.inbound.name,
            file: &escape::name(name),
            size,
            id: None,
            cause: &self.tracker.cause(name),
        })
        .emit();
    }

    /// Near the end of a single run: what has waited too long may decide more, and deadlines are due.
    pub(super) fn start_last_round(&mut self, now: Instant) {
        let age = |stamp: Stamp| {
            Duration::try_from(jiff::Timestamp::now().duration_since(stamp.changed_at())).unwrap_or_default()
        };
        self.tracker.backdate(now, age);
        (self.review.due, self.review.not_before) = (Some(now), now);
        self.review(now);
        self.deadlines.schedule(now);
    }

    /// At the end of a single run: says why each delivery that is left could not be filed.
    pub(super) fn report_unfiled(&mut self) {
        for file in self.tracker.waiting().filter(|file| file.is_delivery) {
            self.tally.unfiled = true;
            if !file.is_deferred && !file.is_stuck {
                self.report_stuck(file.name, file.stamp.size);
            }
        }
        for (id, waiter) in &self.unfinished.waiters {
            self.tally.unfiled = true;
            if !waiter.is_deferred && !waiter.is_stuck {
                Event::DeliveryStuck(waiter.unfiled(&self.inbound.name, *id)).emit();
            }
        }
    }
}
