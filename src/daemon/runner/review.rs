//! Goes over all that is unfiled: reports what is stuck, and keeps the metrics and the
//! notes for `status` current. It takes time in proportion to the backlog, so a large one is reviewed seldom.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::{Context, JobResult};
use crate::daemon::notes::{self, Note};
use crate::daemon::unfinished::Unfinished;
use crate::spool::FileStamp;
use crate::telemetry::{Event, Unfiled, metrics};
use crate::watch::{Name, Tracker};
use intaked_engine::report::escape;
use std::io;

const MIN_GAP: Duration = Duration::from_millis(100);
const GAP_FOR_EACH_NAME: Duration = Duration::from_micros(10);
const MAX_NOTES: usize = 1000;

pub struct BacklogReview {
    due: Option<Instant>,
    not_before: Instant,
    /// What the file of notes holds or is being given, if that is known.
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
        context: &mut Context,
        tracker: &mut Tracker,
        unfinished: &mut Unfinished,
        now: Instant,
    ) {
        if self.next().is_none_or(|due| due > now) {
            return;
        }
        let (inbound, stuck_after) = (Arc::clone(&context.inbound), context.inbound.stuck_after);
        for (name, size) in tracker.newly_stuck(now) {
            Self::report_stuck(context, tracker, &name, size);
        }
        for (id, delayed) in &mut unfinished.delayed {
            if delayed.since + stuck_after <= now && !std::mem::replace(&mut delayed.is_stuck, true) {
                Event::DeliveryStuck(delayed.unfiled(&inbound.name, *id)).emit();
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
        for delayed in unfinished.delayed.values() {
            count(delayed.since, [delayed.is_stuck, delayed.is_deferred, false], &|| {
                (delayed.name.clone(), delayed.cause.clone())
            });
        }
        for file in tracker.waiting() {
            count(file.since, [file.is_stuck, file.is_deferred, file.is_suspect], &|| {
                (escape::name(file.name), tracker.cause(file.name))
            });
        }
        metrics::update(&inbound.name, |health| {
            (health.backlog, health.stuck, health.deferred, health.oldest) = (backlog, stuck, deferred, oldest)
        });

        notes.sort_by_key(|note| !note.deferred);
        self.due = next_stuck;
        self.not_before =
            now + if backlog == 0 { Duration::ZERO } else { MIN_GAP + GAP_FOR_EACH_NAME * backlog as u32 };
        if !self.is_writing && self.notes.as_ref() != Some(&notes) {
            (self.notes, self.is_writing) = (Some(notes.clone()), true);
            let state = Arc::clone(&context.shared.state);
            context.jobs.spawn_blocking(move || JobResult::WroteNotes(notes::write(&state, &inbound.name, &notes)));
        }
    }

    fn report_stuck(context: &Context, tracker: &Tracker, name: &Name, size: u64) {
        Event::DeliveryStuck(Unfiled {
            inbound: &context.inbound.name,
            file: &escape::name(name),
            size,
            id: None,
            cause: &tracker.cause(name),
        })
        .emit();
    }

    /// Near the end of a single run: what has waited too long may decide more.
    pub fn run_last(
        &mut self,
        context: &mut Context,
        tracker: &mut Tracker,
        unfinished: &mut Unfinished,
        now: Instant,
    ) {
        let age = |stamp: FileStamp| {
            Duration::try_from(jiff::Timestamp::now().duration_since(stamp.changed_at())).unwrap_or_default()
        };
        tracker.backdate(now, age);
        (self.due, self.not_before) = (Some(now), now);
        self.run_if_due(context, tracker, unfinished, now);
    }

    /// At the end of a single run: says why each delivery that is left could not be filed.
    pub fn report_unfiled(context: &mut Context, tracker: &Tracker, unfinished: &Unfinished) {
        for file in tracker.waiting().filter(|file| file.is_delivery) {
            context.summary.unfiled = true;
            if !file.is_deferred && !file.is_stuck {
                Self::report_stuck(context, tracker, file.name, file.stamp.size);
            }
        }
        for (id, delayed) in &unfinished.delayed {
            context.summary.unfiled = true;
            if !delayed.is_deferred && !delayed.is_stuck {
                Event::DeliveryStuck(delayed.unfiled(&context.inbound.name, *id)).emit();
            }
        }
    }
}
