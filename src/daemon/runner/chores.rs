//! An inbound's recurring work besides filing: hooks and deadlines.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Job, Runner};
use crate::daemon::deadlines::{self, Standing};
use crate::daemon::{Mode, hooks};
use crate::telemetry::metrics;

/// The wall clock can jump, so a wait for one of its times is taken in steps no longer than this.
/// It is also the wait after the ledger has failed.
const WALL_CLOCK_STEP: Duration = Duration::from_secs(10);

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

    fn end(&mut self, next: io::Result<Option<Timestamp>>, now: Instant) {
        self.started = None;
        let until = |time: Timestamp| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
        if let Some(wait) = next.map_or(Some(WALL_CLOCK_STEP), |next| next.map(until)) {
            self.schedule(now + wait.min(WALL_CLOCK_STEP));
        }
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
            let run =
                hooks::run_owed(self.shared.clone(), Arc::clone(&self.inbound), std::mem::take(&mut self.hooks_afresh));
            self.jobs.spawn(async { Job::RanHooks(run.await) });
        }
        if self.deadlines.start_if_due(now) {
            let (inbound, ledger) = (Arc::clone(&self.inbound), Arc::clone(&self.shared.ledger));
            self.jobs.spawn_blocking(move || {
                Job::Judged(deadlines::judge(&inbound, &ledger, Timestamp::now(), &mut |event| event.emit()))
            });
            // A delivery that is filed meanwhile may be the one that it finds missing.
            self.is_overdue = true;
        }
    }

    pub(super) fn ran_hooks(&mut self, next: io::Result<Option<Timestamp>>, now: Instant) {
        self.hooks.end(next.map(|next| next.filter(|_| self.shared.mode == Mode::Serve)), now);
    }

    pub(super) fn judged(&mut self, standing: io::Result<Standing>, now: Instant) {
        if let Ok(Standing { overdue, .. }) = standing {
            self.is_overdue = overdue > 0;
            metrics::update(&self.inbound.name, |health| health.overdue = overdue);
        }
        self.deadlines.end(standing.map(|standing| standing.next.filter(|_| self.shared.mode == Mode::Serve)), now);
    }
}
