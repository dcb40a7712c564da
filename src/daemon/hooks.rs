//! Runs `on_accepted` and `on_quarantined`, one at a time for each inbound. A hook is owed in the
//! ledger until it has succeeded, so it runs at least once and holds up no filing.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use super::{Shared, blocking};
use crate::config::Inbound;
use crate::handover::whereabouts;
use crate::report::escape::{shown_path, unescape_name};
use crate::report::{Delivery, Report};
use crate::telemetry::{Event, metrics};

const MAX_BACK_OFF: Duration = Duration::from_mins(5);

/// Runs the hooks that are due, and returns when the next one is. `afresh` makes all due.
pub async fn run_owed(shared: Shared, inbound: Arc<Inbound>, mut afresh: bool) -> io::Result<Option<Timestamp>> {
    let started = Timestamp::now();
    for turn in (0_u64..).take_while(|_| !shared.stop.load(Ordering::Relaxed)) {
        let (ledger, name, makes_due) = (Arc::clone(&shared.ledger), inbound.name.clone(), std::mem::take(&mut afresh));
        let first = blocking(move || {
            if makes_due {
                ledger.make_hooks_due(&name)?;
            }
            let hook = ledger.owed_hooks(&name, 1)?.pop();
            // Counting takes as long as the list is, so a long one is not counted at every turn.
            if turn % 1000 == 0 || hook.as_ref().is_none_or(|hook| hook.due > started) {
                let owed = ledger.count_owed_hooks(&name)?;
                metrics::update(&name, |health| health.hooks_owed = owed);
            }
            hook.map(|hook| Ok::<_, io::Error>((ledger.report(hook.delivery)?, hook))).transpose()
        });
        let (report, hook) = match first.await? {
            Some((report, hook)) if hook.due <= started => (report, hook),
            later => return Ok(later.map(|(_, hook)| hook.due)),
        };
        let mut result = Ok(());
        // One that has been taken out of the config is no longer owed.
        if let Some(report @ Report { delivery: Some(delivery), .. }) = &report
            && let Some(command) = inbound.hooks.command(delivery.outcome)
        {
            result = run(command, &inbound, report, delivery, &shared.state).await;
            if let Err(cause) = &result {
                Event::HookFailed { report, attempt: hook.attempts + 1, cause }.emit();
            }
        }
        let ledger = Arc::clone(&shared.ledger);
        let again = Timestamp::now()
            .checked_add(MAX_BACK_OFF.min(Duration::from_secs(1 << hook.attempts.min(16))))
            .unwrap_or(Timestamp::MAX);
        blocking(move || {
            result.map_or_else(
                |cause| ledger.hook_failed(hook.delivery, &cause, again),
                |()| ledger.hook_succeeded(hook.delivery),
            )
        })
        .await?;
    }
    Ok(None)
}

/// What it prints may quote the file, so it goes to the state folder and not to the log.
async fn run(
    words: &[String],
    inbound: &Arc<Inbound>,
    report: &Report,
    delivery: &Delivery,
    state: &Path,
) -> Result<(), String> {
    let Some((program, arguments)) = words.split_first() else { return Ok(()) };
    let output = state.join(format!("hook-{}.out", inbound.name));
    let mut command =
        Command::new(if program.contains('/') { inbound.hooks.folder.join(program) } else { program.into() });
    command.args(arguments).current_dir(&inbound.hooks.folder).process_group(0);
    for ours in ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM"] {
        command.env_remove(ours);
    }
    let (path, runtime) = (output.clone(), tokio::runtime::Handle::current());
    let about = (Arc::clone(inbound), report.clone(), delivery.clone());
    let spawned = blocking(move || {
        command.envs(facts(&about.0, &about.1, &about.2));
        let file = File::options().write(true).create(true).truncate(true).mode(0o640).open(path)?;
        let _context = runtime.enter();
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()
    });
    let mut child = spawned.await.map_err(|error| format!("cannot run {program}: {error}"))?;
    // At its time limit or at our stop, all that it started goes with it.
    let group = scopeguard::guard(child.id().and_then(|id| Pid::from_raw(id.cast_signed())), |group| {
        group.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    });
    let cause = match tokio::time::timeout(inbound.hooks.timeout, child.wait()).await {
        Ok(status) => {
            scopeguard::ScopeGuard::into_inner(group);
            match status.map_err(|error| error.to_string())? {
                status if status.success() => return Ok(()),
                status => format!("{program} ended with {status}"),
            }
        }
        Err(_) => {
            drop(group);
            format!(
                "{program} timed out: it took longer than hook_timeout ({})",
                humantime::format_duration(inbound.hooks.timeout)
            )
        }
    };
    let kept = output.with_extension("failed");
    let message = format!("{cause}; its output is in {}", shown_path(&kept));
    Err(blocking(move || std::fs::rename(output, kept)).await.map_or(cause, |()| message))
}

fn facts(inbound: &Inbound, report: &Report, delivery: &Delivery) -> [(&'static str, OsString); 13] {
    let paths = &inbound.paths;
    let (path, report_path) = whereabouts(paths.of(delivery.outcome), delivery);
    let within = |folder: Option<&Path>, name: &Option<String>| {
        folder.zip(name.as_ref()).map(|(folder, name)| folder.join(unescape_name(name))).unwrap_or_default()
    };
    [
        ("INTAKED_DELIVERY", delivery.id.to_string().into()),
        ("INTAKED_INBOUND", delivery.inbound.clone().into()),
        ("INTAKED_OUTCOME", delivery.outcome.to_string().into()),
        ("INTAKED_REASON", delivery.reason.map(|reason| reason.to_string()).unwrap_or_default().into()),
        ("INTAKED_FILE", unescape_name(&report.file.name)),
        ("INTAKED_REPORT", report_path.into()),
        ("INTAKED_PATH", path.unwrap_or_default().into()),
        ("INTAKED_ORIGINAL", within(paths.originals.as_deref(), &delivery.original).into()),
        ("INTAKED_REJECTED", within(Some(&paths.quarantine), &delivery.rejected).into()),
        ("INTAKED_SIZE", report.file.size.to_string().into()),
        ("INTAKED_SHA256", report.file.sha256.clone().unwrap_or_default().into()),
        ("INTAKED_RECORDS", report.records.total.to_string().into()),
        ("INTAKED_FINDINGS", report.finding_count.to_string().into()),
    ]
}
