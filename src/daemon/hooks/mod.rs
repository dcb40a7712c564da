//! Runs `on_accepted` and `on_quarantined`, one at a time for each inbound. A hook is pending in the
//! ledger until it has succeeded, so it runs at least once and holds up no filing.

mod process;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::shared::{Shared, blocking};
use crate::config::Inbound;
use crate::ledger::Ledger;
use crate::telemetry::{self, Event, metrics};
use intaked_engine::report::Report;

const MAX_BACK_OFF: Duration = Duration::from_mins(5);

/// Runs the hooks that are due, and returns when the next one is. `afresh` makes all due. In an
/// ordered inbound, no hook runs until the one before it has succeeded.
pub async fn run_pending(shared: Shared, inbound: Arc<Inbound>, mut retries_all: bool) -> io::Result<Option<Instant>> {
    let started = Instant::now();
    for turn in (0_u64..).take_while(|_| !shared.stop.load(Ordering::Relaxed)) {
        let (ledger, own, makes_due) =
            (Arc::clone(&shared.ledger), Arc::clone(&inbound), std::mem::take(&mut retries_all));
        let is_due = move |due: Instant, attempts| attempts == 0 || makes_due || due <= started;
        let first = blocking(move || {
            if makes_due {
                ledger.make_hooks_due(&own.name)?;
            }
            let hook = ledger.pending_hooks(&own.name, own.ordered, 1)?.pop();
            // Counting takes as long as the list is, so a long one is not counted at every turn.
            if turn % 1000 == 0 || hook.as_ref().is_none_or(|hook| !is_due(hook.due, hook.attempts)) {
                let pending = ledger.count_pending_hooks(&own.name)?;
                metrics::update(&own.name, |health| health.pending_hooks = pending);
            }
            hook.map(|hook| Ok::<_, io::Error>((ledger.report(hook.delivery)?, hook))).transpose()
        });
        let (report, hook) = match first.await? {
            Some((report, hook)) if is_due(hook.due, hook.attempts) => (report, hook),
            later => return Ok(later.map(|(_, hook)| hook.due)),
        };
        let mut result = Ok(());
        // One that has been taken out of the config is no longer pending.
        if let Some(report @ Report { delivery: Some(delivery), .. }) = &report
            && let Some(command) = inbound.hooks.command(delivery.outcome)
        {
            result = process::run(command, &inbound, report, delivery, &shared.state).await;
            if let Err(cause) = &result {
                Event::HookFailed { report, attempt: hook.attempts + 1, cause }.emit();
            }
        }
        let (ledger, wait) = (Arc::clone(&shared.ledger), Duration::from_secs(1 << hook.attempts.min(16)));
        let record = move || match result {
            Ok(()) => ledger.hook_succeeded(hook.delivery),
            Err(cause) => ledger.hook_failed(hook.delivery, &cause, wait.min(MAX_BACK_OFF)),
        };
        blocking(record).await?;
    }
    Ok(None)
}

/// Logs the hooks that operators have dropped from these inbounds, and returns each one's inbound.
pub fn log_dropped(ledger: &Ledger, is_ours: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
    let mut inbounds = Vec::new();
    for hook in ledger.newly_dropped_hooks()?.into_iter().filter(|hook| is_ours(&hook.inbound)) {
        if let Some(report) = ledger.report(hook.delivery)?.as_ref().filter(|_| telemetry::check_log().is_ok()) {
            Event::HookDropped { report, by: &hook.by, reason: &hook.reason }.emit();
        }
        if telemetry::check_log().and_then(|()| telemetry::flush()).is_ok() {
            ledger.dropped_hook_is_logged(hook.delivery)?;
        }
        inbounds.push(hook.inbound);
    }
    Ok(inbounds)
}
