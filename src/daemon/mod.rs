//! The tokio shell: scheduling, signals, reload, systemd, deadlines and hooks.
//!
//! One thread schedules, and never touches a file system that could hang: all such work runs on
//! blocking threads, so one inbound's dead mount holds up no other.

mod deadlines;
mod hooks;
mod http;
mod notes;
mod reload;
mod runner;
pub mod status;
mod systemd;
mod unfiled;
mod unfinished;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Resource, Rlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use tokio::sync::Notify;

use self::runner::Handle;
pub use self::runner::Tally;
use crate::config::{Config, Inbound, patiently};
pub use crate::handover::Unopened;
use crate::handover::{self, Desk, Entry};
use crate::ledger::Ledger;
use crate::telemetry::{self, Event, Unfiled};
use crate::watch::Events;

/// How long steps that are under way may take to end. What outlasts it is resumed at the next start.
const GRACE: Duration = Duration::from_secs(3);

/// How often the ledger is asked for operators' requests.
const REQUEST_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Watch until told to stop.
    Serve,
    /// File what is there.
    Once,
    /// Carry out operators' requests, and take nothing new.
    Requests,
}

/// What all inbounds share.
#[derive(Clone)]
struct Shared {
    mode: Mode,
    ledger: Arc<Ledger>,
    state: Arc<std::path::Path>,
    events: Option<Arc<Events>>,
    stop: Arc<AtomicBool>,
}

/// An inbound's desk, and what it has left unfinished.
type Opened = Result<(Desk, Vec<Entry>), Unopened>;

struct Daemon {
    config: Config,
    shared: Shared,
    inbounds: Vec<Handle>,
    http: Option<http::Server>,
}

/// Returns an error only if it cannot start.
pub fn run(config: Config, mode: Mode) -> Result<Tally, Unopened> {
    // A batch holds a few descriptors for each file. Failing this, a large batch is deferred.
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let ledger = Arc::new(Ledger::open(&config.state)?);
    ledger.verify()?;
    let events = (mode == Mode::Serve).then(|| Arc::new(Events::new()));
    let shared = Shared { mode, ledger, state: config.state.as_path().into(), events, stop: Arc::default() };
    let signals = Signals::listen(&shared.stop)?;
    let desks = shared.open_all(&config.inbounds)?;

    let has_orphans = mode != Mode::Requests
        && report_orphans(desks.iter().filter(|(_, opened)| opened.is_ok()).map(|(inbound, _)| &**inbound), &config);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8192).build()?;
    let tally = runtime.block_on(async {
        let http = config.metrics.filter(|_| mode == Mode::Serve).map(http::Server::bind).transpose()?;
        let inbounds =
            desks.into_iter().map(|(inbound, opened)| Handle::start(&shared, inbound, Some(opened))).collect();
        Ok(Daemon { config, shared, inbounds, http }.serve(&signals).await)
    });
    // A thread that hangs on a dead mount must not keep the process alive.
    runtime.shutdown_background();
    let is_logged = telemetry::flush().is_ok();
    tally.map(|tally: Tally| Tally { unfiled: tally.unfiled || has_orphans || !is_logged, ..tally })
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

impl Shared {
    /// Only a folder that cannot be made, or is locked, keeps all from starting. Any other fault
    /// may be one partner's doing or one mount's, and is that inbound's alone.
    fn open_all(&self, inbounds: &[Arc<Inbound>]) -> Result<Vec<(Arc<Inbound>, Opened)>, Unopened> {
        let open = |inbound: &Arc<Inbound>| {
            let (shared, own) = (self.clone(), Arc::clone(inbound));
            let opened = match patiently(move || handover::make_folders(&own).map(|()| shared.open(&own))) {
                Ok(Ok(Err(locked @ Unopened::Locked(_)))) => return Err(locked),
                Ok(made) => made?,
                Err(silence) => Err(silence.into()),
            };
            Ok((Arc::clone(inbound), opened))
        };
        inbounds.iter().map(open).collect()
    }

    fn open(&self, inbound: &Arc<Inbound>) -> Opened {
        Desk::open(Arc::clone(inbound), Arc::clone(&self.ledger), Arc::clone(&self.stop))
    }
}

impl Daemon {
    async fn serve(mut self, signals: &Signals) -> Tally {
        let is_service = self.shared.mode == Mode::Serve;
        if is_service {
            Event::DaemonReady { inbounds: self.inbounds.len() }.emit();
            systemd::ready();
        }
        let mut tally = Tally::default();
        let work = async {
            if !is_service {
                self.pass_on_requests().await;
                while let Some(inbound) = self.inbounds.last_mut() {
                    tally.add(inbound.finish().await);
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
            () = signals.stop.notified() => tally.unfiled = true,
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
        tally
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

/// A panic in `work` is a bug of ours outside any check, and ends the process.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work).await)
}

fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    // The panic has been reported. systemd starts us again, and recovery does the rest.
    result.unwrap_or_else(|_| std::process::exit(101))
}

#[derive(Default)]
struct Signals {
    stop: Notify,
    reload: Notify,
}

impl Signals {
    fn listen(stop: &Arc<AtomicBool>) -> io::Result<Arc<Self>> {
        // SIGXFSZ is caught so that a limit on file sizes fails a write, as a full disk does.
        let mut received = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
        let (signals, stop) = (Arc::<Self>::default(), Arc::clone(stop));
        let listening = Arc::clone(&signals);
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            for signal in &mut received {
                match signal {
                    SIGHUP => listening.reload.notify_one(),
                    SIGXFSZ => {}
                    _ => {
                        stop.store(true, Ordering::Relaxed);
                        listening.stop.notify_one();
                    }
                }
            }
        })?;
        Ok(signals)
    }
}
