//! What the tasks of all inbounds share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::config::{Inbound, with_timeout};
use crate::handover::{self, Entry, Filer, OpenError};
use crate::ledger::Ledger;
use crate::watch::Events;

/// How long steps that are under way may take to end. What outlasts it is resumed at the next start.
pub const GRACE: Duration = Duration::from_secs(3);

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
pub struct Shared {
    pub mode: Mode,
    pub ledger: Arc<Ledger>,
    pub state: Arc<std::path::Path>,
    pub events: Option<Arc<Events>>,
    pub stop: Arc<AtomicBool>,
}

/// An inbound's filer, and what it has left unfinished.
pub type Opened = Result<(Filer, Vec<Entry>), OpenError>;

/// How a run went.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunSummary {
    /// Something was quarantined, wholly or in part.
    pub refused: bool,
    pub unfiled: bool,
}

impl RunSummary {
    pub fn add(&mut self, other: Self) {
        *self = Self { refused: self.refused | other.refused, unfiled: self.unfiled | other.unfiled };
    }
}

impl Shared {
    /// Only a folder that cannot be made, or is locked, keeps all from starting. Any other fault
    /// may be one partner's doing or one mount's, and is that inbound's alone.
    pub fn open_all(&self, inbounds: &[Arc<Inbound>]) -> Result<Vec<(Arc<Inbound>, Opened)>, OpenError> {
        let open = |inbound: &Arc<Inbound>| {
            let (shared, own) = (self.clone(), Arc::clone(inbound));
            let opened = match with_timeout(move || handover::make_folders(&own).map(|()| shared.open(&own))) {
                Ok(Ok(Err(locked @ OpenError::Locked(_)))) => return Err(locked),
                Ok(made) => made?,
                Err(silence) => Err(silence.into()),
            };
            Ok((Arc::clone(inbound), opened))
        };
        inbounds.iter().map(open).collect()
    }

    pub fn open(&self, inbound: &Arc<Inbound>) -> Opened {
        Filer::open(Arc::clone(inbound), Arc::clone(&self.ledger), Arc::clone(&self.stop))
    }
}

/// A panic in `work` is a bug of ours outside any check, and ends the process.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work).await)
}

pub fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    // The panic has been reported. systemd starts us again, and recovery does the rest.
    result.unwrap_or_else(|_| std::process::exit(101))
}
