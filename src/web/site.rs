//! What all requests share.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::throttle::Throttle;
use crate::config::Config;

/// The locks and permits bound the work that takes a core for long, which leaves the others to filing.
pub struct Site {
    /// A reload replaces it.
    pub config: Mutex<Arc<Config>>,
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
            throttle: Arc::default(),
            uploads: Arc::new(Semaphore::new(4)),
            reading: Arc::new(Semaphore::new(1)),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.lock())
    }
}
