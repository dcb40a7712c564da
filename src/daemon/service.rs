//! The daemon from start to stop.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit};

use super::runner::RunnerHandle;
use super::shared::{RunMode, RunSummary, SHUTDOWN_GRACE, Shared, run_blocking};
use super::signals::Signals;
use super::{hooks, metrics_server, systemd};
use crate::config::{Config, Inbound};
use crate::handover::{self, OpenError};
use crate::http::Server;
use crate::ledger::Ledger;
use crate::telemetry::{self, Event, UnfiledDetails};
use crate::watch::FolderWatcher;
use crate::web::Console;

/// How often the ledger is asked for operators' requests.
const REQUEST_POLL: Duration = Duration::from_millis(500);

pub struct Daemon {
    pub config: Config,
    pub shared: Shared,
    pub runners: Vec<RunnerHandle>,
    pub metrics_server: Option<Server>,
    pub console: Option<Console>,
}

/// Runs the daemon until it is stopped or, in a single run, done. Returns an error only if the daemon cannot start.
pub fn run(config: Config, mode: RunMode) -> Result<RunSummary, OpenError> {
    // A batch holds a few descriptors for each file, so the limit is raised. If that fails, a large batch is deferred.
    let hard_limit = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: hard_limit, maximum: hard_limit });

    let ledger = Arc::new(Ledger::open(&config.state_dir)?);
    ledger.verify()?;
    let watcher = (mode == RunMode::Serve).then(|| Arc::new(FolderWatcher::new()));
    let shared = Shared { mode, ledger, state_dir: config.state_dir.as_path().into(), watcher, stop: Arc::default() };
    let signals = Signals::listen(&shared.stop)?;
    let filers = shared.open_all(&config.inbounds)?;

    let has_orphans = mode != RunMode::Requests
        && report_orphans(filers.iter().filter(|(_, opened)| opened.is_ok()).map(|(inbound, _)| &**inbound), &config);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8192).build()?;
    let summary = runtime.block_on(async {
        let is_serving = mode == RunMode::Serve;
        let metrics_server = config.metrics_address.filter(|_| is_serving).map(metrics_server::start).transpose()?;
        let console = if is_serving { Console::start(&config)? } else { None };
        let runners =
            filers.into_iter().map(|(inbound, opened)| RunnerHandle::start(&shared, inbound, Some(opened))).collect();
        Ok(Daemon { config, shared, runners, metrics_server, console }.serve(&signals).await)
    });
    // A thread that hangs on a dead mount must not keep the process alive.
    runtime.shutdown_background();
    let is_logged = telemetry::flush().is_ok();
    summary.map(|summary: RunSummary| RunSummary {
        has_unfiled: summary.has_unfiled || has_orphans || !is_logged,
        ..summary
    })
}

/// Logs each entry that no configured inbound would resume, and returns whether there is any.
fn report_orphans<'a>(inbounds: impl Iterator<Item = &'a Inbound>, config: &Config) -> bool {
    let mut reported = std::collections::HashSet::new();
    for inbound in inbounds {
        for (entry, cause) in
            handover::orphans(inbound, &config.inbounds).iter().filter(|(entry, _)| reported.insert(entry.id()))
        {
            Event::DeliveryStuck(UnfiledDetails {
                inbound: &inbound.name,
                file: entry.name(),
                size: entry.size(),
                id: Some(entry.id()),
                cause,
            })
            .emit();
        }
    }
    !reported.is_empty()
}

impl Daemon {
    async fn serve(mut self, signals: &Signals) -> RunSummary {
        let is_serving = self.shared.mode == RunMode::Serve;
        if is_serving {
            let console = self.config.web.as_ref().map(|web| web.listen.url());
            Event::DaemonReady { inbounds: self.runners.len(), console: console.as_deref() }.emit();
            systemd::ready();
        }
        let mut summary = RunSummary::default();
        let work = async {
            if !is_serving {
                self.pass_on_requests().await;
                while let Some(runner) = self.runners.last_mut() {
                    summary.add(runner.finish().await);
                    self.runners.pop();
                }
                return;
            }
            // One timer serves the whole loop. Reloads in quick succession would keep restarting a timer made
            // inside it.
            let mut poll = tokio::time::interval(REQUEST_POLL);
            poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    () = signals.reload.notified() => self.reload().await,
                    _ = poll.tick() => self.pass_on_requests().await,
                }
            }
        };
        tokio::select! {
            () = work => {}
            () = systemd::keep_alive(), if is_serving => {}
            () = signals.stop.notified() => summary.has_unfiled = true,
        }
        let stopping: Vec<_> = self.runners.into_iter().map(RunnerHandle::stop).collect();
        if is_serving {
            systemd::stopping();
        }
        let all_stopped = async {
            for task in stopping {
                let _ = task.await;
            }
        };
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, all_stopped).await;
        if is_serving {
            Event::DaemonStopped.emit();
        }
        summary
    }

    /// Passes on what operators' commands have left in the ledger.
    async fn pass_on_requests(&self) {
        let ledger = Arc::clone(&self.shared.ledger);
        let inbounds = self.config.inbounds.clone();
        // When `retry` or `release` carries out its own request, its log is the operator's terminal. Dropped
        // hooks are left for the daemon to log.
        let logs_dropped_hooks = self.shared.mode != RunMode::Requests;
        let (requests, with_dropped_hooks) = run_blocking(move || {
            let is_ours = |name: &str| logs_dropped_hooks && inbounds.iter().any(|inbound| inbound.name == name);
            (ledger.pending_requests().unwrap_or_default(), hooks::log_dropped(&ledger, is_ours).unwrap_or_default())
        })
        .await;
        let handle = |name: &str| self.runners.iter().find(|handle| handle.inbound.name == name);
        for request in requests {
            if let Some(handle) = handle(&request.inbound) {
                handle.request(request);
            }
        }
        with_dropped_hooks.iter().filter_map(|name| handle(name)).for_each(RunnerHandle::run_hooks);
    }
}
