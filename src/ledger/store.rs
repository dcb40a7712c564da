//! The handle through which all threads share the ledger. The queries are in the sibling modules.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::database::Database;
use super::error::{LedgerError, Result};
use super::postgres::Pool;
use super::sqlite::{SqliteConnection, SqliteFile};
use super::value::{Params, Row};
use crate::config::{Config, Inbound};
use crate::spool::InboundFolder;
use crate::timeout::with_timeout;

#[derive(Clone)]
pub struct Ledger {
    pub(super) backend: Arc<Backend>,
    fence: Option<Fence>,
}

pub(super) enum Backend {
    Sqlite(SqliteFile),
    Postgres(Pool),
}

/// Limits a handle to one epoch of one inbound.
#[derive(Clone)]
pub struct Fence {
    pub inbound: String,
    pub epoch: u64,
    pub host: String,
    /// Set once the epoch is found to be over, or the database to be away.
    pub stop: Arc<AtomicBool>,
}

impl Fence {
    const IS_OURS: &str = "SELECT 1 FROM owners WHERE inbound = ? AND epoch = ? AND host = ?";

    fn check(&self, database: &dyn Database, sql: &str) -> Result<()> {
        database.row(sql, &[&self.inbound, &self.epoch, &self.host], |_| Ok(()))?.ok_or(LedgerError::Deposed)
    }
}

impl Ledger {
    /// For the daemon: creates the ledger whenever it is missing.
    pub fn open(config: &Config) -> Result<Self> {
        Self::new(config, SqliteFile::open)
    }

    /// For commands: a SQLite file that is missing reads as empty, and stays missing.
    pub fn open_or_empty(config: &Config) -> Result<Self> {
        Self::new(config, SqliteFile::open_or_empty)
    }

    /// Whether opening the ledger would migrate its SQLite file, after which no earlier version can open it.
    pub fn is_outdated(config: &Config) -> bool {
        config.cluster.is_none() && SqliteFile::is_outdated(&config.state_dir)
    }

    fn new(config: &Config, open_file: fn(&std::path::Path) -> Result<SqliteFile>) -> Result<Self> {
        let is_watched = |inbound: &Arc<Inbound>| {
            let path = inbound.paths.inbound.clone();
            with_timeout(move || InboundFolder::is_locked(&path)).flatten().unwrap_or(false)
        };
        if Self::is_outdated(config) && config.inbounds.iter().any(is_watched) {
            return Err(LedgerError::InUseByEarlierVersion);
        }
        let backend = match &config.cluster {
            Some(cluster) => Backend::Postgres(Pool::new(cluster.clone())),
            None => Backend::Sqlite(open_file(&config.state_dir)?),
        };
        Ok(Self { backend: Arc::new(backend), fence: None })
    }

    /// A handle whose writes fail once the fence's epoch is over.
    pub fn fenced(&self, fence: Fence) -> Self {
        Self { backend: Arc::clone(&self.backend), fence: Some(fence) }
    }

    /// Whether several hosts can use it, which is so on PostgreSQL.
    pub fn is_shared(&self) -> bool {
        matches!(*self.backend, Backend::Postgres(_))
    }

    /// Fails if the database is corrupt, or cannot be used.
    pub fn verify(&self) -> Result<()> {
        match &*self.backend {
            Backend::Sqlite(file) => file.with_connection(Duration::ZERO, SqliteConnection::verify),
            Backend::Postgres(pool) => pool.verify().map(drop),
        }
    }

    /// Fails if this handle's epoch is over. A later owner raises the epoch before it moves any file, so whatever
    /// was seen in the folders before this call succeeded was not that owner's doing.
    pub fn confirm_epoch(&self) -> Result<()> {
        let Some(fence) = &self.fence else { return Ok(()) };
        self.read(|database| fence.check(database, Fence::IS_OURS))
    }

    pub(super) fn read<T>(&self, work: impl FnOnce(&dyn Database) -> Result<T>) -> Result<T> {
        // SQLite's files are checked at most every 2 ms, because that check costs more than a query.
        self.with_database(Duration::from_millis(2), work)
    }

    fn with_database<T>(&self, max_age: Duration, work: impl FnOnce(&dyn Database) -> Result<T>) -> Result<T> {
        let result = match &*self.backend {
            Backend::Sqlite(file) => file.with_connection(max_age, |connection| work(connection)),
            Backend::Postgres(pool) => pool.with_connection(|connection| work(connection)),
        };
        if let Some(fence) = &self.fence
            && let Err(LedgerError::Deposed | LedgerError::Unreachable { .. } | LedgerError::LogIn { .. }) = result
        {
            fence.stop.store(true, Ordering::Relaxed);
        }
        result
    }

    /// Every write passes here. The lock on the owner's row holds off a takeover until the commit. It also makes
    /// an inbound's transactions commit in the order of their sequence numbers, as they do on SQLite.
    pub(super) fn transaction<T>(&self, work: impl FnOnce(&dyn Database) -> Result<T>) -> Result<T> {
        self.with_database(Duration::ZERO, |database| {
            database.transaction(|database| {
                if let Some(fence) = &self.fence {
                    fence.check(database, &format!("{} FOR NO KEY UPDATE", Fence::IS_OURS))?;
                }
                work(database)
            })
        })
    }

    /// Returns the number of rows that changed.
    pub(super) fn execute(&self, sql: &str, params: Params<'_>) -> Result<usize> {
        self.transaction(|database| database.execute(sql, params))
    }

    pub(super) fn row<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.read(|database| database.row(sql, params, read))
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.read(|database| database.rows(sql, params, read))
    }

    /// The result of a `SELECT count(*)`.
    pub(super) fn count(&self, sql: &str, params: Params<'_>) -> Result<usize> {
        Ok(self.row(sql, params, Row::take::<u64>)?.unwrap_or(0) as usize)
    }
}
