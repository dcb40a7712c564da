//! An inbound's recurring work besides filing: hooks, deadlines, and events that the log has yet to take.

use std::cell::LazyCell;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Job, Runner};
use crate::daemon::deadlines::{Judge, Standing};
use crate::daemon::{Mode, hooks, unfiled};
use crate::handover;
use crate::telemetry::metrics;

/// The wall clock can jump, so a wait for one of its times is taken in steps no longer than this.
/// It is also the wait after the ledger has failed.
const WALL_CLOCK_STEP: Duration = Duration::from_secs(10);

/// The wait after the log has stalled, and while a deadline awaits a filing.
const SHORT_WAIT: Duration = Duration::from_secs(1);

/// Work of which one job runs at a time.
#[derive(Debug, Default)]
pub struct Chore {
    due: Option<Instant>,
    pub started: Option<Instant>,
}

impl Chore {
    pub fn due(at: Instant) -> Self {
        Self { due: Some(at), started: None }
    }

    pub fn is_running(&self) -> bool {
        self.started.is_some()
    }

    /// No later than `at`.
    pub fn schedule(&mut self, at: Instant) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    pub fn cancel(&mut self) {
        self.due = None;
    }

    pub fn next(&self) -> Option<Instant> {
        self.due.filter(|_| !self.is_running())
    }

    pub fn start_if_due(&mut self, now: Instant) -> bool {
        let starts = self.next().is_some_and(|due| due <= now);
        if starts {
            *self = Self { due: None, started: Some(now) };
        }
        starts
    }

    fn end(&mut self, next: Option<Instant>) {
        self.started = None;
        next.into_iter().for_each(|next| self.schedule(next));
    }
}

impl Runner {
    /// Brings the ledger in line with the settings, and the metrics with the ledger.
    pub(super) fn take_up_history(&self) {
        if self.shared.mode != Mode::Serve {
            return;
        }
        let (inbound, ledger) = (Arc::clone(&self.inbound), Arc::clone(&self.shared.ledger));
        tokio::task::spawn_blocking(move || {
            let accepted = ledger.last_accepted_at(&inbound.name)?;
            metrics::update(&inbound.name, |health| health.last_accepted = health.last_accepted.max(accepted));
            ledger.keep_expectations(
                &inbound.name,
                &inbound.expectations.iter().map(|expectation| expectation.key()).collect::<Vec<_>>(),
            )
        });
    }

    pub(super) fn start_chores(&mut self, now: Instant) {
        if self.hooks.start_if_due(now) {
            let afresh = std::mem::take(&mut self.hooks_afresh);
            let run = hooks::run_pending(self.shared.clone(), Arc::clone(&self.inbound), afresh);
            self.jobs.spawn(async { Job::RanHooks(run.await) });
        }
        if self.deadlines.start_if_due(now) {
            let (inbound, shared) = (Arc::clone(&self.inbound), self.shared.clone());
            self.jobs.spawn_blocking(move || {
                let now = Timestamp::now();
                // A single run judges last, when it has filed all that it can.
                let files = LazyCell::new(|| match shared.mode {
                    Mode::Serve => unfiled::survey(&inbound, &shared.state, now).files,
                    _ => Vec::new(),
                });
                let judge = Judge { inbound: &inbound, ledger: &shared.ledger, now, unfiled: &|| &files };
                Job::Judged(judge.judge_all(&mut |event| event.emit()))
            });
            // A delivery that is filed meanwhile may be the one that it finds missing.
            self.is_overdue = true;
        }
        if self.unlogged.start_if_due(now) {
            let (inbound, ledger) = (Arc::clone(&self.inbound), Arc::clone(&self.shared.ledger));
            self.jobs.spawn_blocking(move || Job::Logged(handover::log_unlogged(&inbound, &ledger)));
        }
    }

    /// A single run does each chore as far as it can, and doesn't wait to repeat it.
    fn if_serving(&self, next: Option<Instant>) -> Option<Instant> {
        next.filter(|_| self.shared.mode == Mode::Serve)
    }

    pub(super) fn ran_hooks(&mut self, next: io::Result<Option<Instant>>, now: Instant) {
        // Without its reset, a hook would wait for a time on an earlier daemon's clock.
        self.hooks_afresh |= next.is_err();
        self.hooks.end(self.if_serving(next.unwrap_or(Some(now + WALL_CLOCK_STEP))));
    }

    pub(super) fn judged(&mut self, standing: io::Result<Standing>, now: Instant) {
        let until = |time: Timestamp| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
        let wait = standing.map_or(Some(WALL_CLOCK_STEP), |Standing { next, overdue, awaits_filing }| {
            self.is_overdue = overdue > 0;
            metrics::update(&self.inbound.name, |health| health.overdue = overdue);
            if awaits_filing { Some(SHORT_WAIT) } else { next.map(until) }
        });
        self.deadlines.end(self.if_serving(wait.map(|wait| now + wait.min(WALL_CLOCK_STEP))));
    }

    pub(super) fn logged(&mut self, result: &io::Result<()>, now: Instant) {
        self.tally.unfiled |= result.is_err();
        self.unlogged.end(self.if_serving(result.is_err().then(|| now + SHORT_WAIT)));
    }
}
