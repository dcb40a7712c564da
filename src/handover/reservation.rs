//! What a delivery holds in memory between its decision and its entry in the ledger: the names of
//! its parts, and its hash for duplicate checks.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::sync::{Arc, LazyLock};

use intaked_engine::report::DeliveryId;
use parking_lot::Mutex;

use crate::spool::FolderId;

/// One inbound's deliveries that are to be accepted, but are not in the ledger yet: their names
/// and hashes.
#[derive(Debug, Default)]
pub struct InFlight(pub Mutex<BTreeMap<DeliveryId, (String, String)>>);

/// Names that are promised to a delivery. Inbounds may share a destination, so there is one set.
static PROMISED: LazyLock<Mutex<HashSet<(FolderId, OsString)>>> = LazyLock::new(Mutex::default);

#[derive(Debug)]
pub struct Reservation {
    pub id: DeliveryId,
    in_flight: Arc<InFlight>,
    pub names: Vec<(FolderId, OsString)>,
}

impl Reservation {
    pub fn new(id: DeliveryId, in_flight: &Arc<InFlight>) -> Self {
        Self { id, in_flight: Arc::clone(in_flight), names: Vec::new() }
    }

    /// Keeps the first `kept`.
    pub fn release_names(&mut self, kept: usize) {
        let mut promised = PROMISED.lock();
        self.names.drain(kept..).for_each(|name| _ = promised.remove(&name));
    }

    pub fn promise(&mut self, folder: FolderId, path: OsString) -> bool {
        let is_new = PROMISED.lock().insert((folder, path.clone()));
        self.names.extend(is_new.then_some((folder, path)));
        is_new
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release_names(0);
        self.in_flight.0.lock().remove(&self.id);
    }
}
