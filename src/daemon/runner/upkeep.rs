//! An inbound's recurring work besides filing: hooks, deadlines, and events that have yet to be logged.

use std::cell::LazyCell;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::context::{JobResult, RunnerContext};
use super::schedule::ScheduledJob;
use crate::daemon::hooks;
use crate::handover;
use crate::monitor::deadlines::{DeadlineCheck, DeadlineStatus};
use crate::monitor::unfiled;
use crate::telemetry::metrics;

/// The wall clock can jump, so a wait for a deadline is split into steps no longer than this. It is also the
/// wait after the ledger has failed.
const WALL_CLOCK_STEP: Duration = Duration::from_secs(10);

/// The wait after the log has stalled, and while a deadline awaits a filing.
const SHORT_WAIT: Duration = Duration::from_secs(1);

/// Loads the time of the last accepted delivery into the metrics, and drops from the ledger the
/// expectations that the config no longer has.
pub fn sync_with_ledger(context: &RunnerContext) {
    if !context.is_serving() {
        return;
    }
    let inbound = Arc::clone(&context.inbound);
    let ledger = Arc::clone(&context.shared.ledger);
    tokio::task::spawn_blocking(move || {
        let accepted = ledger.last_accepted_at(&inbound.name)?;
        metrics::update(&inbound.name, |health| health.last_accepted = health.last_accepted.max(accepted));
        let keys: Vec<_> = inbound.expectations.iter().map(|expectation| expectation.key()).collect();
        ledger.retain_expectations(&inbound.name, &keys)
    });
}

#[derive(Default)]
pub struct HookQueue {
    pub job: ScheduledJob,
    /// Whether the next job runs every pending hook, however long it still had to wait.
    retries_all: bool,
}

impl HookQueue {
    pub fn retry_all(&mut self, now: Instant) {
        self.retries_all = true;
        self.job.schedule(now);
    }

    pub fn start_if_due(&mut self, context: &mut RunnerContext, now: Instant) {
        if self.job.start_if_due(now) {
            let retries_all = std::mem::take(&mut self.retries_all);
            let run = hooks::run_pending(context.shared.clone(), Arc::clone(&context.inbound), retries_all);
            context.jobs.spawn(async { JobResult::RanHooks(run.await) });
        }
    }

    pub fn ended(&mut self, context: &RunnerContext, next: io::Result<Option<Instant>>, now: Instant) {
        // If the reset of the due times failed, a hook would wait for a time on an earlier daemon's clock.
        self.retries_all |= next.is_err();
        self.job.end(next.unwrap_or(Some(now + WALL_CLOCK_STEP)).filter(|_| context.is_serving()));
    }
}

#[derive(Default)]
pub struct DeadlineWatch {
    pub job: ScheduledJob,
    may_be_overdue: bool,
}

impl DeadlineWatch {
    /// Schedules a check after a filing, in case the filed delivery was overdue.
    pub fn note_delivery(&mut self, now: Instant) {
        if self.may_be_overdue {
            self.job.schedule(now);
        }
    }

    pub fn start_if_due(&mut self, context: &mut RunnerContext, now: Instant) {
        if !self.job.start_if_due(now) {
            return;
        }
        let inbound = Arc::clone(&context.inbound);
        let shared = context.shared.clone();
        let is_serving = context.is_serving();
        context.jobs.spawn_blocking(move || {
            let now = Timestamp::now();
            // A single run checks deadlines last, when it has filed all that it can.
            let list = || unfiled::list(&inbound, &shared.ledger, Some(true), now).files;
            let files = LazyCell::new(|| if is_serving { list() } else { Vec::new() });
            let check = DeadlineCheck { inbound: &inbound, ledger: &shared.ledger, now, unfiled: &|| &files };
            JobResult::CheckedDeadlines(check.check_all(&mut |event| event.emit()))
        });
        // A delivery that is filed meanwhile may be the one that the job finds missing.
        self.may_be_overdue = true;
    }

    pub fn ended(&mut self, context: &RunnerContext, status: io::Result<DeadlineStatus>, now: Instant) {
        let until = |time: Timestamp| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
        let wait = match status {
            Ok(DeadlineStatus { next, overdue, awaits_filing, .. }) => {
                self.may_be_overdue = overdue > 0;
                metrics::update(&context.inbound.name, |health| health.overdue = overdue);
                if awaits_filing { Some(SHORT_WAIT) } else { next.map(until) }
            }
            Err(_) => Some(WALL_CLOCK_STEP),
        };
        self.job.end(wait.map(|wait| now + wait.min(WALL_CLOCK_STEP)).filter(|_| context.is_serving()));
    }
}

/// The events of filed deliveries that wait in the ledger, because the log could not be written.
#[derive(Default)]
pub struct LogBacklog {
    pub job: ScheduledJob,
}

impl LogBacklog {
    pub fn start_if_due(&mut self, context: &mut RunnerContext, now: Instant) {
        if self.job.start_if_due(now) {
            let inbound = Arc::clone(&context.inbound);
            let ledger = Arc::clone(&context.shared.ledger);
            context.jobs.spawn_blocking(move || JobResult::LoggedBacklog(handover::log_unlogged(&inbound, &ledger)));
        }
    }

    pub fn ended(&mut self, context: &mut RunnerContext, result: &io::Result<()>, now: Instant) {
        context.summary.has_unfiled |= result.is_err();
        self.job.end((result.is_err() && context.is_serving()).then(|| now + SHORT_WAIT));
    }
}
