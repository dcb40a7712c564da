//! The daemon from start to stop.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use rustix::process::{Resource, Rlimit};
use tokio::task::JoinSet;

use super::cluster::Member;
use super::runner::RunnerHandle;
use super::shared::{RunMode, RunSummary, SHUTDOWN_GRACE, Shared, exit_on_panic, run_blocking};
use super::signals::Signals;
use super::{hooks, metrics_server, systemd};
use crate::config::{Config, Inbound};
use crate::handover::{self, OpenError};
use crate::http::Server;
use crate::ledger::{Ledger, LedgerError, Request};
use crate::spool::Dir;
use crate::telemetry::{self, Event, UnfiledDetails};
use crate::timeout::with_timeout;
use crate::watch::FolderWatcher;
use crate::web::Console;

/// How often the ledger is asked for operators' requests.
const REQUEST_POLL: Duration = Duration::from_millis(500);

/// How long a start waits for its first takeovers before it reports that it is ready, and how long a stop waits
/// to tell the other hosts.
const CLUSTER_WAIT: Duration = Duration::from_secs(3);

pub struct Daemon {
    pub config: Config,
    pub shared: Shared,
    /// On several hosts, only the inbounds that this host owns have one.
    pub runners: Vec<RunnerHandle>,
    /// `None` on a single host.
    pub member: Option<Member>,
    pub metrics_server: Option<Server>,
    pub console: Option<Console>,
}

/// Runs the daemon until it is stopped or, in a single run, done. Returns an error only if the daemon cannot start.
pub fn run(config: Config, mode: RunMode) -> Result<RunSummary, OpenError> {
    // A batch holds a few descriptors for each file, so the limit is raised. If that fails, a large batch is deferred.
    let hard_limit = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: hard_limit, maximum: hard_limit });

    Dir::make(&config.state_dir)?;
    let ledger = Arc::new(Ledger::open(&config)?);
    match ledger.verify() {
        // The heartbeat reports this, and the daemon waits for the database.
        Err(LedgerError::Unreachable { .. }) if mode == RunMode::Serve => {}
        verified => verified?,
    }
    let watcher = (mode == RunMode::Serve).then(|| Arc::new(FolderWatcher::new()));
    let shared = Shared {
        mode,
        ledger,
        epoch: None,
        state_dir: config.state_dir.as_path().into(),
        watcher,
        stop: Arc::default(),
    };
    let signals = Signals::listen(&shared.stop)?;
    let filers = if config.cluster.is_none() { shared.open_all(&config.inbounds)? } else { Vec::new() };

    let has_failed = |inbound| filers.iter().any(|(other, opened)| Arc::ptr_eq(inbound, other) && opened.is_err());
    let has_orphans = mode != RunMode::Requests
        && report_orphans(config.inbounds.iter().filter(|inbound| !has_failed(inbound)), &config);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8192).build()?;
    let summary = runtime.block_on(async {
        let is_serving = mode == RunMode::Serve;
        let metrics_server = config.metrics_address.filter(|_| is_serving).map(metrics_server::start).transpose()?;
        let console = if is_serving { Console::start(&config)? } else { None };
        let runners =
            filers.into_iter().map(|(inbound, opened)| RunnerHandle::start(&shared, inbound, Some(opened))).collect();
        let member = config.cluster.as_ref().map(|cluster| Member::new(cluster, shared.clone(), &config.inbounds));
        Daemon { config, shared, runners, member, metrics_server, console }.serve(&signals).await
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
fn report_orphans<'a>(inbounds: impl Iterator<Item = &'a Arc<Inbound>>, config: &Config) -> bool {
    let mut reported = std::collections::HashSet::new();
    for inbound in inbounds {
        let (job_inbound, all) = (Arc::clone(inbound), config.inbounds.clone());
        let orphans = with_timeout(move || handover::orphans(&job_inbound, &all)).unwrap_or_default();
        for (entry, cause) in orphans.iter().filter(|(entry, _)| reported.insert(entry.id())) {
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
    async fn serve(mut self, signals: &Signals) -> Result<RunSummary, OpenError> {
        let is_serving = self.shared.mode == RunMode::Serve;
        let work = async { if is_serving { self.keep_watching(signals).await } else { self.run_once().await } };
        let summary = tokio::select! {
            ended = work => ended,
            never = systemd::keep_alive(), if is_serving => never,
            () = signals.stop.notified() => Ok(RunSummary { has_unfiled: true, has_refused: false }),
        };
        self.member.iter().for_each(Member::stop);
        let all_stopped = RunnerHandle::stop_all(self.runners);
        if is_serving {
            systemd::stopping();
        }

        let _ = tokio::time::timeout(SHUTDOWN_GRACE, all_stopped).await;
        if let Some(member) = self.member {
            let _ = tokio::time::timeout(CLUSTER_WAIT, member.leave()).await;
        }
        if is_serving {
            Event::DaemonStopped.emit();
        }
        summary
    }

    async fn run_once(&mut self) -> Result<RunSummary, OpenError> {
        let mut summary = RunSummary::default();
        if let Some(member) = &mut self.member {
            member.join(&mut self.runners).await?;
        }
        self.pass_on(run_blocking(self.fetch_requests()).await);
        while let Some(runner) = self.runners.last_mut() {
            summary.add(runner.finish().await);
            self.runners.pop();
        }
        summary.has_unfiled |= self.member.as_ref().is_some_and(|member| !member.serves_all());
        Ok(summary)
    }

    async fn keep_watching(&mut self, signals: &Signals) -> ! {
        if let Some(member) = &mut self.member {
            let _ = tokio::time::timeout(CLUSTER_WAIT, member.join(&mut self.runners)).await;
        }
        let console = self.config.web.as_ref().map(|web| web.listen.url());
        Event::DaemonReady { inbounds: self.config.inbounds.len(), console: console.as_deref() }.emit();
        systemd::ready();
        // One timer serves the whole loop. Reloads in quick succession would keep restarting a timer made inside it.
        let mut poll = tokio::time::interval(REQUEST_POLL);
        poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        // A slow answer from the ledger must hold up neither a reload nor a takeover.
        let mut fetching = JoinSet::new();
        loop {
            let may_fetch = fetching.is_empty() && !self.member.as_ref().is_some_and(Member::is_ledger_away);
            let cluster_news = OptionFuture::from(self.member.as_mut().map(Member::wait));
            tokio::select! {
                () = signals.reload.notified() => self.reload().await,
                Some(wake) = cluster_news => if let Some(member) = &mut self.member {
                    member.advance(wake, &mut self.runners);
                },
                _ = poll.tick(), if may_fetch => drop(fetching.spawn_blocking(self.fetch_requests())),
                Some(requests) = fetching.join_next() => self.pass_on(exit_on_panic(requests)),
            }
        }
    }

    /// A job that reads what operators' commands have left in the ledger.
    fn fetch_requests(&self) -> impl FnOnce() -> Requests + use<> {
        let ledger = Arc::clone(&self.shared.ledger);
        let inbounds: Vec<_> = self.runners.iter().map(|runner| Arc::clone(&runner.inbound)).collect();
        // When `retry` or `release` carries out its own request, its log is the operator's terminal. Dropped
        // hooks are left for the daemon to log.
        let logs_dropped_hooks = self.shared.mode != RunMode::Requests;
        move || {
            let is_ours = |name: &str| logs_dropped_hooks && inbounds.iter().any(|inbound| inbound.name == name);
            Requests {
                pending: ledger.pending_requests().unwrap_or_default(),
                with_dropped_hooks: hooks::log_dropped(&ledger, is_ours).unwrap_or_default(),
            }
        }
    }

    fn pass_on(&self, Requests { pending, with_dropped_hooks }: Requests) {
        let handle = |name: &str| self.runners.iter().find(|handle| handle.inbound.name == name);
        for request in pending {
            if let Some(handle) = handle(&request.inbound) {
                handle.request(request);
            }
        }
        with_dropped_hooks.iter().filter_map(|name| handle(name)).for_each(RunnerHandle::run_hooks);
    }
}

struct Requests {
    pending: Vec<Request>,
    /// The names of the inbounds in which a hook has been dropped.
    with_dropped_hooks: Vec<String>,
}
