//! The SQLite ledger: past deliveries, and what is still owed. This is the only SQL.
//!
//! Recovery never depends on it; the work folders hold all that is unfinished.

mod deliveries;
mod expectations;
mod file;
mod hooks;
mod requests;
mod unlogged;

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row};

pub use self::deliveries::{Filed, Filter, LineEnd, Summary};
pub use self::expectations::Judged;
use self::file::{Database, corrupt, explain};
pub use self::hooks::{DroppedHook, PendingHook};
pub use self::requests::{Request, RequestFailure};
use crate::report::{DeliveryId, Outcome, Reason};
use crate::spool::Dir;
use crate::telemetry::Event;

const FILE_NAME: &str = "ledger.sqlite3";

#[derive(Debug)]
pub struct Ledger {
    path: PathBuf,
    /// `None` from when its file is found gone until another has been opened.
    database: Mutex<Option<Database>>,
    /// Whether a file that is deleted or replaced while it is open is noticed.
    follows_path: bool,
}

impl Ledger {
    /// For the daemon: makes the ledger in the folder `state` whenever it is missing.
    pub fn open(state: &Path) -> io::Result<Self> {
        let path = state.join(FILE_NAME);
        Dir::make(state)?;
        Ok(Self { database: Mutex::new(Some(Database::create(&path)?)), path, follows_path: true })
    }

    /// For commands: a ledger that is missing reads as empty, and stays missing.
    pub fn open_to_read(state: &Path) -> io::Result<Self> {
        let path = state.join(FILE_NAME);
        Ok(Self { database: Mutex::new(Some(Database::open_or_empty(&path)?)), path, follows_path: false })
    }

    /// Reads the end of every table and index, which is where new rows go. Reading every page
    /// would make the start as slow as the ledger is old.
    pub fn verify(&self) -> io::Result<()> {
        const SMALL_PAGES: u64 = 16 << 10;
        let verdict: String = self.with(|connection| {
            if connection.pragma_query_value(None, "page_count", |row| row.get::<_, u64>(0))? <= SMALL_PAGES {
                return connection.query_one("PRAGMA quick_check(1)", [], |row| row.get(0));
            }
            let ends = "SELECT 'ok', (SELECT max(sequence) FROM deliveries), (SELECT max(id) FROM deliveries), (SELECT max(id) FROM reports), (SELECT max(name) FROM deliveries),
                        (SELECT max(sha256) FROM deliveries), (SELECT max(inbound) FROM deliveries), (SELECT count(*) FROM hooks)";
            connection.query_one(ends, [], |row| row.get(0))
        })?;
        if verdict == "ok" { Ok(()) } else { Err(corrupt(&self.path, &verdict)) }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> io::Result<T> {
        let mut slot = self.database.lock();
        if let Some(gone) = slot.take_if(|database| self.follows_path && !database.is_still_at(&self.path)) {
            gone.abandon(&self.path);
        }
        let database = match &mut *slot {
            Some(database) => database,
            None => slot.insert(self.reopen()?),
        };
        work(&mut database.connection).map_err(|error| explain(&self.path, &error))
    }

    fn reopen(&self) -> io::Result<Database> {
        let was_deleted = !self.path.exists();
        self.path.parent().map_or(Ok(()), Dir::make)?;
        Database::create(&self.path).inspect(|_| Event::LedgerReplaced { path: &self.path, was_deleted }.emit())
    }

    /// Returns the number of rows that changed.
    fn run(&self, sql: &str, values: impl Params) -> io::Result<usize> {
        self.with(|connection| connection.prepare_cached(sql)?.execute(values))
    }

    fn row<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> io::Result<Option<T>> {
        self.with(|connection| connection.prepare_cached(sql)?.query_row(values, read).optional())
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> io::Result<Vec<T>> {
        self.with(|connection| connection.prepare_cached(sql)?.query_map(values, read)?.collect())
    }
}

/// A time as the ledger stores it.
struct Millis(Timestamp);

impl ToSql for Millis {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        assign.assign_int(self.0.as_millisecond())
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_millisecond(value.as_i64()?).map(Self).map_err(FromSqlError::other)
    }
}

macro_rules! stored_as_text {
    ($($kind:ty),*) => {$(
        impl ToSql for $kind {
            fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
                assign.assign_transient_text(self.to_string())
            }
        }

        impl FromSql for $kind {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(FromSqlError::other)
            }
        }
    )*};
}

stored_as_text!(DeliveryId, Outcome, Reason);

/// A value that the ledger stores as JSON.
struct Json<T>(T);

impl<T: serde::Serialize> ToSql for Json<T> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        assign.assign_transient_text(text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?)
    }
}

impl<T: serde::de::DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}
