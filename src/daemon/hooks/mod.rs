//! Runs `on_accepted`, `on_quarantined` and `on_missing`, one at a time for each inbound. A hook is pending in the
//! ledger until it has succeeded, so it runs at least once and holds up no filing.

mod environment;
mod process;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::shared::{Shared, run_blocking};
use crate::config::{Hooks, Inbound};
use crate::ledger::{Ledger, MissedDeadline};
use crate::telemetry::{self, Deadline, Event, HookSubject, metrics};
use intaked_engine::report::Report;

const MAX_BACK_OFF: Duration = Duration::from_mins(5);

/// Runs the hooks that are due, and returns the time at which the next one is due. `retries_all` first makes
/// every pending hook due. In an ordered inbound, no hook runs until the one before it has succeeded.
pub async fn run_pending(shared: Shared, inbound: Arc<Inbound>, mut retries_all: bool) -> io::Result<Option<Instant>> {
    let started = Instant::now();
    for iteration in (0_u64..).take_while(|_| !shared.stop.load(Ordering::Relaxed)) {
        let ledger = Arc::clone(&shared.ledger);
        let job_inbound = Arc::clone(&inbound);
        let makes_due = std::mem::take(&mut retries_all);
        let is_due = move |due: Option<Instant>| due.is_none_or(|due| due <= started);
        let next_hook = run_blocking(move || {
            if makes_due {
                ledger.make_hooks_due(&job_inbound.name)?;
            }
            let hook = ledger.next_hook(&job_inbound.name, job_inbound.orders_hooks())?;
            // Counting takes time in proportion to the queue, so it is done only now and then, and at the end.
            if iteration % 1000 == 0 || hook.as_ref().is_none_or(|hook| !is_due(hook.due)) {
                let pending = ledger.count_pending_hooks(&job_inbound.name)?;
                metrics::update(&job_inbound.name, |health| health.pending_hooks = pending);
            }
            let Some(hook) = hook else { return Ok(None) };
            // Otherwise a deposed owner would run the hook beside the new one.
            ledger.confirm_epoch()?;
            Ok::<_, io::Error>(Some((ledger.full_report(hook.delivery)?, hook)))
        });
        let (report, hook) = match next_hook.await? {
            Some((report, hook)) if is_due(hook.due) => (report, hook),
            later => return Ok(later.and_then(|(_, hook)| hook.due)),
        };
        let mut result = Ok(());
        // A hook whose command has been removed from the config counts as having succeeded.
        if let Some(subject) = subject(&inbound.name, &report, &hook.missed)
            && let Some(command) = command(&inbound.hooks, subject)
        {
            let (job_inbound, job_report, missed) = (Arc::clone(&inbound), report.clone(), hook.missed.clone());
            let state_dir = Arc::clone(&shared.state_dir);
            let variables =
                run_blocking(move || environment::of_hook(&job_inbound, &state_dir, job_report, missed)).await;
            result = process::run(command, variables, &inbound, &shared.state_dir).await;
            if let Err(cause) = &result {
                Event::HookFailed { subject, attempt: hook.attempts + 1, cause }.emit();
            }
        }
        let ledger = Arc::clone(&shared.ledger);
        let wait = Duration::from_secs(1 << hook.attempts.min(16));
        let record = move || match result {
            Ok(()) => ledger.hook_succeeded(hook.delivery),
            Err(cause) => ledger.hook_failed(hook.delivery, &cause, wait.min(MAX_BACK_OFF)),
        };
        run_blocking(record).await?;
    }
    Ok(None)
}

fn subject<'a>(
    inbound: &'a str,
    report: &'a Option<Report>,
    missed: &'a Option<MissedDeadline>,
) -> Option<HookSubject<'a>> {
    match missed {
        Some(MissedDeadline { expected, due }) => {
            Some(HookSubject::Missing(Deadline { inbound, glob: expected, due: *due }))
        }
        None => report.as_ref().map(HookSubject::Delivery),
    }
}

fn command<'a>(hooks: &'a Hooks, subject: HookSubject<'_>) -> Option<&'a [String]> {
    match subject {
        HookSubject::Delivery(report) => hooks.command(report.delivery.as_ref()?.outcome),
        HookSubject::Missing(_) => hooks.on_missing.as_deref(),
    }
}

/// Logs the hooks that operators have dropped from the inbounds that `is_ours` selects, and returns the name
/// of each hook's inbound.
pub fn log_dropped(ledger: &Ledger, is_ours: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
    let mut inbounds = Vec::new();
    for hook in ledger.unlogged_dropped_hooks()?.into_iter().filter(|hook| is_ours(&hook.inbound)) {
        let report = ledger.report(hook.delivery)?;
        if let Some(subject) = subject(&hook.inbound, &report, &hook.missed).filter(|_| telemetry::check_log().is_ok())
        {
            Event::HookDropped { subject, by: &hook.by, reason: &hook.reason }.emit();
        }
        if telemetry::check_log().and_then(|()| telemetry::flush()).is_ok() {
            ledger.mark_dropped_hook_logged(hook.delivery)?;
        }
        inbounds.push(hook.inbound);
    }
    Ok(inbounds)
}
