//! What all requests share.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::throttle::Throttle;
use crate::config::Config;
use crate::ledger::{Ledger, LedgerError};

/// The locks and permits bound the work that takes a core for long, which leaves the others to filing.
pub struct Site {
    /// A reload replaces it.
    pub config: Mutex<Arc<Config>>,
    /// A ledger on a server, whose connections take too long to make for each request.
    pooled_ledger: Option<Ledger>,
    /// Held while a password is checked.
    pub throttle: Arc<tokio::sync::Mutex<Throttle>>,
    /// For uploads, which take room in the temporary folder.
    pub uploads: Arc<Semaphore>,
    /// For checking an upload, and for hashing a download.
    pub reading: Arc<Semaphore>,
}

impl Site {
    pub fn new(config: &Config) -> Self {
        Self {
            config: Mutex::new(Arc::new(config.clone())),
            pooled_ledger: config.cluster.as_ref().and_then(|_| Ledger::open_or_empty(config).ok()),
            throttle: Arc::default(),
            uploads: Arc::new(Semaphore::new(4)),
            reading: Arc::new(Semaphore::new(1)),
        }
    }

    pub fn ledger(&self) -> Result<Ledger, LedgerError> {
        self.pooled_ledger.clone().map_or_else(|| Ledger::open_or_empty(&self.config()), Ok)
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.lock())
    }
}
