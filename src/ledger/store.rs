//! The handle through which all threads share one database. The queries are in the sibling modules.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;

use super::error::Result;
use super::sqlite::Database;
use super::value::{Params, Row};
use crate::spool::Dir;
use crate::telemetry::Event;

const FILE_NAME: &str = "ledger.sqlite3";

#[derive(Debug)]
pub struct Ledger {
    path: PathBuf,
    /// `None` after the file was found deleted or replaced, until the database has been opened again.
    database: Mutex<Option<Database>>,
    /// Whether to reopen the database when its file is deleted or replaced.
    reopens_if_replaced: bool,
}

impl Ledger {
    /// For the daemon: creates the ledger in `state_dir` whenever it is missing.
    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE_NAME);
        Dir::make(state_dir)?;
        Ok(Self { database: Mutex::new(Some(Database::create(&path)?)), path, reopens_if_replaced: true })
    }

    /// For commands: a ledger that is missing reads as empty, and stays missing.
    pub fn open_or_empty(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE_NAME);
        Ok(Self { database: Mutex::new(Some(Database::open_or_empty(&path)?)), path, reopens_if_replaced: false })
    }

    /// Fails if the database is corrupt.
    pub fn verify(&self) -> Result<()> {
        self.with_database(Database::verify)
    }

    pub(super) fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        self.with_database_checked(Duration::ZERO, work)
    }

    /// Makes sure first that the database is still in its place, unless that was seen within `max_age`.
    fn with_database_checked<T>(&self, max_age: Duration, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        let mut slot = self.database.lock();
        if let Some(gone) = slot.take_if(|database| self.reopens_if_replaced && !database.is_still_in_place(max_age)) {
            gone.abandon();
        }
        match &*slot {
            Some(database) => work(database),
            None => work(slot.insert(self.reopen()?)),
        }
    }

    fn reopen(&self) -> Result<Database> {
        let was_deleted = !self.path.exists();
        self.path.parent().map_or(Ok(()), Dir::make)?;
        Database::create(&self.path).inspect(|_| Event::LedgerReplaced { path: &self.path, was_deleted }.emit())
    }

    pub(super) fn transaction<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        self.with_database(|database| database.transaction(work))
    }

    pub(super) fn execute(&self, sql: &str, params: Params<'_>) -> Result<()> {
        self.with_database(|database| database.execute(sql, params)).map(drop)
    }

    pub(super) fn row<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        // Each small file costs a few of these queries, and looking at the ledger's files takes longer than they do.
        self.with_database_checked(Duration::from_millis(2), |database| database.row(sql, params, read))
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        let collect = |row: &mut Row| {
            rows.push(read(row)?);
            Ok(ControlFlow::<()>::Continue(()))
        };
        self.with_database(|database| database.query(sql, params, collect))?;
        Ok(rows)
    }

    /// The result of a `SELECT count(*)`.
    pub(super) fn count(&self, sql: &str, params: Params<'_>) -> Result<usize> {
        Ok(self.row(sql, params, Row::take::<u64>)?.unwrap_or(0) as usize)
    }
}
