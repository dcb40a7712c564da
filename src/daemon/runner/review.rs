//! Reviews every unfiled file: reports those that are stuck, and updates the metrics and the notes for
//! `status`. A review takes time in proportion to the backlog, so a large backlog is reviewed less often.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::{JobResult, RunnerContext};
use crate::daemon::delayed::{DelayedEntries, DelayedEntry};
use crate::ledger::Note;
use crate::spool::FileStamp;
use crate::telemetry::{Event, UnfiledDetails, metrics};
use crate::watch::{Name, Tracker};
use intaked_engine::report::escape;

const MIN_GAP: Duration = Duration::from_millis(100);
const GAP_FOR_EACH_NAME: Duration = Duration::from_micros(10);
const MAX_NOTES: usize = 1000;

#[derive(Default)]
struct BacklogTotals {
    files: usize,
    stuck: usize,
    deferred: usize,
    oldest: Option<Instant>,
    oldest_not_stuck: Option<Instant>,
}

impl BacklogTotals {
    fn add(&mut self, since: Instant, is_stuck: bool, is_deferred: bool) {
        let earlier = |oldest: Option<Instant>| Some(oldest.map_or(since, |oldest| oldest.min(since)));
        self.files += 1;
        self.oldest = earlier(self.oldest);
        if is_stuck {
            self.stuck += 1;
        } else {
            self.oldest_not_stuck = earlier(self.oldest_not_stuck);
        }
        if is_deferred {
            self.deferred += 1;
        }
    }
}

pub struct BacklogReview {
    due: Option<Instant>,
    not_before: Instant,
    /// The notes that were last written, or are being written. `None` if the file's content is unknown.
    notes: Option<Vec<Note>>,
    is_writing: bool,
}

impl BacklogReview {
    pub fn new(now: Instant) -> Self {
        Self { due: Some(now), not_before: now, notes: None, is_writing: false }
    }

    pub fn next(&self) -> Option<Instant> {
        self.due.map(|due| due.max(self.not_before))
    }

    pub fn request(&mut self, now: Instant) {
        self.due = Some(now);
    }

    pub fn wrote_notes(&mut self, result: &io::Result<()>, now: Instant) {
        self.is_writing = false;
        if result.is_ok() { self.request(now) } else { self.notes = None }
    }

    pub fn run_if_due(
        &mut self,
        context: &mut RunnerContext,
        tracker: &mut Tracker,
        unfinished: &mut DelayedEntries,
        now: Instant,
    ) {
        if self.next().is_none_or(|due| due > now) {
            return;
        }
        let inbound = Arc::clone(&context.inbound);
        let stuck_after = context.inbound.stuck_after;
        for (name, size) in tracker.newly_stuck(now) {
            Self::report_stuck(context, tracker, &name, size);
        }
        for (id, delayed) in &mut unfinished.delayed {
            if delayed.since + stuck_after <= now && !delayed.is_stuck {
                delayed.is_stuck = true;
                Event::DeliveryStuck(delayed.unfiled(&inbound.name, *id)).emit();
            }
        }

        let mut totals = BacklogTotals::default();
        let mut notes = Vec::new();
        for DelayedEntry { name, cause, since, is_stuck, is_deferred, .. } in unfinished.delayed.values() {
            totals.add(*since, *is_stuck, *is_deferred);
            if (*is_stuck || *is_deferred) && notes.len() < MAX_NOTES {
                notes.push(Note { name: name.clone(), cause: cause.clone(), stuck: *is_stuck, deferred: *is_deferred });
            }
        }
        for file in tracker.waiting() {
            totals.add(file.since, file.is_stuck, file.is_deferred);
            if (file.is_stuck || file.is_deferred || file.may_be_truncated) && notes.len() < MAX_NOTES {
                let name = escape::name(file.name);
                let cause = tracker.cause(file.name);
                notes.push(Note { name, cause, stuck: file.is_stuck, deferred: file.is_deferred });
            }
        }
        metrics::update(&inbound.name, |health| {
            health.backlog = totals.files;
            health.stuck = totals.stuck;
            health.deferred = totals.deferred;
            health.oldest = totals.oldest;
        });

        notes.sort_by_key(|note| !note.deferred);
        self.due = totals.oldest_not_stuck.map(|since| since + stuck_after);
        self.not_before =
            now + if totals.files == 0 { Duration::ZERO } else { MIN_GAP + GAP_FOR_EACH_NAME * totals.files as u32 };
        if !self.is_writing && self.notes.as_ref() != Some(&notes) {
            self.notes = Some(notes.clone());
            self.is_writing = true;
            let ledger = Arc::clone(&context.shared.ledger);
            context.jobs.spawn_blocking(move || {
                JobResult::WroteNotes(ledger.write_notes(&inbound.name, &notes).map_err(Into::into))
            });
        }
    }

    fn report_stuck(context: &RunnerContext, tracker: &Tracker, name: &Name, size: u64) {
        Event::DeliveryStuck(UnfiledDetails {
            inbound: &context.inbound.name,
            file: &escape::name(name),
            size,
            id: None,
            cause: &tracker.cause(name),
        })
        .emit();
    }

    /// The last review of a single run. A file that has waited past `stuck_after` may become ready here, to
    /// be quarantined.
    pub fn run_last(
        &mut self,
        context: &mut RunnerContext,
        tracker: &mut Tracker,
        unfinished: &mut DelayedEntries,
        now: Instant,
    ) {
        let age = |stamp: FileStamp| {
            Duration::try_from(jiff::Timestamp::now().duration_since(stamp.changed_at())).unwrap_or_default()
        };
        tracker.backdate(now, age);
        self.due = Some(now);
        self.not_before = now;
        self.run_if_due(context, tracker, unfinished, now);
    }

    /// At the end of a single run: says why each delivery that is left could not be filed.
    pub fn report_unfiled(context: &mut RunnerContext, tracker: &Tracker, unfinished: &DelayedEntries) {
        for file in tracker.waiting().filter(|file| file.is_delivery) {
            context.summary.has_unfiled = true;
            if !file.is_deferred && !file.is_stuck {
                Self::report_stuck(context, tracker, file.name, file.stamp.size);
            }
        }
        for (id, delayed) in &unfinished.delayed {
            context.summary.has_unfiled = true;
            if !delayed.is_deferred && !delayed.is_stuck {
                Event::DeliveryStuck(delayed.unfiled(&context.inbound.name, *id)).emit();
            }
        }
    }
}
