//! Connections that are opened when they are needed, and kept for the next caller.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::connection::Connection;
use super::schema;
use crate::config::Cluster;
use crate::ledger::error::{LedgerError, Result};

const MAX_CONNECTIONS: usize = 6;

/// How long a call may take, and how long it may wait for a connection.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A connection that has been idle for longer is tried first, as the server may have restarted meanwhile.
const MAX_UNTRIED_IDLE: Duration = Duration::from_millis(100);

pub struct Pool {
    pub cluster: Cluster,
    timeout: Duration,
    slots: Mutex<Slots>,
    has_free_slot: Condvar,
}

#[derive(Default)]
struct Slots {
    /// Each with the time of its last use.
    idle: Vec<(Connection, Instant)>,
    in_use: usize,
}

impl Pool {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, timeout: TIMEOUT, slots: Mutex::default(), has_free_slot: Condvar::new() }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Logs in, and changes nothing. Returns the connection unless the database has no ledger yet.
    pub fn verify(&self) -> Result<Option<Connection>> {
        let connection = Connection::open(&self.cluster, self.timeout)?;
        Ok((schema::verify(&connection)? > 0).then_some(connection))
    }

    pub fn with_connection<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = self.take_slot()?;
        let _free_slot = scopeguard::guard((), |()| {
            self.slots.lock().in_use -= 1;
            self.has_free_slot.notify_one();
        });
        let alive = idle.and_then(|(mut connection, used_at)| {
            (used_at.elapsed() < MAX_UNTRIED_IDLE || connection.answers(&self.cluster)).then_some(connection)
        });
        let connection = alive.map_or_else(|| self.connect(), Ok)?;
        let result = work(&connection);
        let mut slots = self.slots.lock();
        if connection.is_broken() {
            slots.idle.clear()
        } else {
            slots.idle.push((connection, Instant::now()))
        }
        drop(slots);
        result
    }

    fn take_slot(&self) -> Result<Option<(Connection, Instant)>> {
        let mut slots = self.slots.lock();
        let is_full = |slots: &mut Slots| slots.in_use >= MAX_CONNECTIONS;
        if self.has_free_slot.wait_while_for(&mut slots, is_full, self.timeout).timed_out() {
            let cause = "all connections to it are waiting for an answer".into();
            return Err(LedgerError::Unreachable { ledger: self.cluster.ledger_name(), cause });
        }
        slots.in_use += 1;
        Ok(slots.idle.pop())
    }

    fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.cluster, self.timeout)?;
        schema::migrate(&connection).map(|()| connection)
    }
}
