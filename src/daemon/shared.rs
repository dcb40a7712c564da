//! What the tasks of all inbounds share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::config::Inbound;
use crate::handover::{self, Entry, Epoch, Filer, OpenError};
use crate::ledger::Ledger;
use crate::timeout::with_timeout;
use crate::watch::FolderWatcher;

/// How long running steps get to end at a shutdown. Whatever takes longer is resumed at the next start.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunMode {
    /// Watch until told to stop.
    Serve,
    /// File what is in the inbounds, and then exit.
    Once,
    /// Carry out operators' requests, and take nothing new.
    Requests,
}

/// What all inbounds share. On several hosts, each runner gets its own `ledger`, `epoch` and `stop`.
#[derive(Clone)]
pub struct Shared {
    pub mode: RunMode,
    pub ledger: Arc<Ledger>,
    pub epoch: Option<Arc<Epoch>>,
    pub state_dir: Arc<std::path::Path>,
    pub watcher: Option<Arc<FolderWatcher>>,
    pub stop: Arc<AtomicBool>,
}

/// An inbound's filer, and the unfinished entries that recovery found.
pub type OpenResult = Result<(Filer, Vec<Entry>), OpenError>;

/// How a run went.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunSummary {
    /// Something was quarantined, wholly or in part.
    pub has_refused: bool,
    /// Something was left undone: a file was not filed, or an event was not logged.
    pub has_unfiled: bool,
}

impl RunSummary {
    pub fn add(&mut self, other: Self) {
        self.has_refused |= other.has_refused;
        self.has_unfiled |= other.has_unfiled;
    }
}

impl Shared {
    /// Opens every inbound. Only a folder that cannot be made, or is locked, fails the whole call. Any other
    /// fault may be caused by one partner or one mount, and affects that inbound alone.
    pub fn open_all(&self, inbounds: &[Arc<Inbound>]) -> Result<Vec<(Arc<Inbound>, OpenResult)>, OpenError> {
        let open = |inbound: &Arc<Inbound>| {
            let shared = self.clone();
            let job_inbound = Arc::clone(inbound);
            let opened =
                match with_timeout(move || handover::make_folders(&job_inbound).map(|()| shared.open(&job_inbound))) {
                    Ok(made_and_opened) => made_and_opened?,
                    Err(timeout) => Err(timeout.into()),
                };
            if let Err(locked @ OpenError::Locked(_)) = opened {
                return Err(locked);
            }
            Ok((Arc::clone(inbound), opened))
        };
        inbounds.iter().map(open).collect()
    }

    pub fn open(&self, inbound: &Arc<Inbound>) -> OpenResult {
        Filer::open(Arc::clone(inbound), Arc::clone(&self.ledger), self.epoch.clone(), Arc::clone(&self.stop))
    }
}

/// Runs `work` on a blocking thread. A panic there is a bug outside the check of a file, and ends the process.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    exit_on_panic(tokio::task::spawn_blocking(work).await)
}

pub fn exit_on_panic<T>(result: Result<T, tokio::task::JoinError>) -> T {
    // The panic has been reported. systemd starts us again, and recovery does the rest.
    result.unwrap_or_else(|_| std::process::exit(101))
}
