//! What a delivery holds in memory between its decision and its entry in the ledger: the names of
//! its parts, and its hash for duplicate checks.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use intaked_engine::report::DeliveryId;
use parking_lot::Mutex;

use crate::spool::FolderId;

/// One inbound's deliveries that are to be accepted, but are not in the ledger yet.
pub type InFlight = Mutex<BTreeMap<DeliveryId, InFlightDelivery>>;

#[derive(Debug)]
pub struct InFlightDelivery {
    pub name: String,
    pub sha256: String,
}

/// The names that deliveries have reserved. Inbounds that share a destination must use the same set.
pub type ReservedNames = Mutex<HashSet<(FolderId, OsString)>>;

#[derive(Debug)]
pub struct Reservation {
    pub id: DeliveryId,
    in_flight: Arc<InFlight>,
    reserved: Arc<ReservedNames>,
    pub names: Vec<(FolderId, OsString)>,
}

impl Reservation {
    pub fn new(id: DeliveryId, in_flight: &Arc<InFlight>, reserved: &Arc<ReservedNames>) -> Self {
        Self { id, in_flight: Arc::clone(in_flight), reserved: Arc::clone(reserved), names: Vec::new() }
    }

    /// Releases all but the first `kept` names.
    pub fn release_names(&mut self, kept: usize) {
        let mut reserved = self.reserved.lock();
        for name in self.names.drain(kept..) {
            reserved.remove(&name);
        }
    }

    /// Hides the delivery from duplicate checks.
    pub fn release_hash(&self) {
        self.in_flight.lock().remove(&self.id);
    }

    /// Returns `false` if the name is reserved already.
    pub fn reserve_name(&mut self, folder: FolderId, path: OsString) -> bool {
        let is_new = self.reserved.lock().insert((folder, path.clone()));
        if is_new {
            self.names.push((folder, path));
        }
        is_new
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release_names(0);
        self.release_hash();
    }
}
