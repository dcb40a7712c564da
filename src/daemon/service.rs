//! The daemon from start to stop.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit};

use super::runner::Handle;
use super::shared::{GRACE, Mode, RunSummary, Shared, blocking};
use super::signals::Signals;
use super::{hooks, http, systemd};
use crate::config::{Config, Inbound};
use crate::handover::{self, OpenError};
use crate::ledger::Ledger;
use crate::telemetry::{self, Event, Unfiled};
use crate::watch::Events;

/// How often the ledger is asked for operators' requests.
const REQUEST_POLL: Duration = Duration::from_millis(500);

pub struct Daemon {
    pub config: Config,
    pub shared: Shared,
    pub inbounds: Vec<Handle>,
    pub http: Option<http::Server>,
}

/// Returns an error only if it cannot start.
pub fn run(config: Config, mode: Mode) -> Result<RunSummary, OpenError> {
    // A batch holds a few descriptors for each file. Failing this, a large batch is deferred.
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let ledger = Arc::new(Ledger::open(&config.state)?);
    ledger.verify()?;
    let events = (mode == Mode::Serve).then(|| Arc::new(Events::new()));
    let shared = Shared { mode, ledger, state: config.state.as_path().into(), events, stop: Arc::default() };
    let signals = Signals::listen(&shared.stop)?;
    let filers = shared.open_all(&config.inbounds)?;

    let has_orphans = mode != Mode::Requests
        && report_orphans(filers.iter().filter(|(_, opened)| opened.is_ok()).map(|(inbound, _)| &**inbound), &config);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8192).build()?;
    let summary = runtime.block_on(async {
        let http = config.metrics.filter(|_| mode == Mode::Serve).map(http::Server::bind).transpose()?;
        let inbounds =
            filers.into_iter().map(|(inbound, opened)| Handle::start(&shared, inbound, Some(opened))).collect();
        Ok(Daemon { config, shared, inbounds, http }.serve(&signals).await)
    });
    // A thread that hangs on a dead mount must not keep the process alive.
    runtime.shutdown_background();
    let is_logged = telemetry::flush().is_ok();
    summary.map(|summary: RunSummary| RunSummary { unfiled: summary.unfiled || has_orphans || !is_logged, ..summary })
}

/// Returns whether there are any.
fn report_orphans<'a>(inbounds: impl Iterator<Item = &'a Inbound>, config: &Config) -> bool {
    let mut told = std::collections::HashSet::new();
    for inbound in inbounds {
        for (entry, cause) in
            handover::orphans(inbound, &config.inbounds).iter().filter(|(entry, _)| told.insert(entry.id()))
        {
            Event::DeliveryStuck(Unfiled {
                inbound: &inbound.name,
                file: entry.name(),
                size: entry.size(),
                id: Some(entry.id()),
                cause,
            })
            .emit();
        }
    }
    !told.is_empty()
}

impl Daemon {
    async fn serve(mut self, signals: &Signals) -> RunSummary {
        let is_service = self.shared.mode == Mode::Serve;
        if is_service {
            Event::DaemonReady { inbounds: self.inbounds.len() }.emit();
            systemd::ready();
        }
        let mut summary = RunSummary::default();
        let work = async {
            if !is_service {
                self.pass_on_requests().await;
                while let Some(inbound) = self.inbounds.last_mut() {
                    summary.add(inbound.finish().await);
                    self.inbounds.pop();
                }
                return;
            }
            // One timer for the whole loop, as reloads in quick succession would keep restarting a new one.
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
            () = systemd::keep_alive(), if is_service => {}
            () = signals.stop.notified() => summary.unfiled = true,
        }
        let stopping: Vec<_> = self.inbounds.into_iter().map(Handle::stop).collect();
        if is_service {
            systemd::stopping();
        }
        let all_stopped = async {
            for task in stopping {
                let _ = task.await;
            }
        };
        let _ = tokio::time::timeout(GRACE, all_stopped).await;
        if is_service {
            Event::DaemonStopped.emit();
        }
        summary
    }

    /// Passes on what operators' commands have left in the ledger.
    async fn pass_on_requests(&self) {
        let (ledger, inbounds) = (Arc::clone(&self.shared.ledger), self.config.inbounds.clone());
        // A command that serves its own request has the operator's terminal for a log.
        let logs_drops = self.shared.mode != Mode::Requests;
        let (requests, with_dropped_hooks) = blocking(move || {
            let is_ours = |name: &str| logs_drops && inbounds.iter().any(|inbound| inbound.name == name);
            (ledger.open_requests().unwrap_or_default(), hooks::log_dropped(&ledger, is_ours).unwrap_or_default())
        })
        .await;
        let handle = |name: &str| self.inbounds.iter().find(|handle| handle.inbound.name == name);
        for request in requests {
            if let Some(handle) = handle(&request.inbound) {
                handle.request(request);
            }
        }
        with_dropped_hooks.iter().filter_map(|name| handle(name)).for_each(Handle::run_hooks);
    }
}
