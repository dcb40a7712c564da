//! The SQLite ledger: past deliveries, and what is still owed. This is the only SQL.
//!
//! Recovery never depends on it; the work folders hold all that is unfinished.

mod deliveries;
mod owed;

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

pub use self::deliveries::{Filter, Summary};
pub use self::owed::{Judged, Note, OwedHook, Request};
use crate::report::escape::shown_path;
use crate::report::{DeliveryId, Outcome, Reason};

/// Version `n` is what the first `n` of these make. A released one never changes.
const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];

const FILE_NAME: &str = "ledger.sqlite3";

#[derive(Debug)]
pub struct Ledger {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Ledger {
    /// Opens the ledger in the folder `state`, and makes it if it is missing.
    pub fn open(state: &Path) -> io::Result<Self> {
        let path = state.join(FILE_NAME);
        // Reports quote values from files. SQLite would let all read them, and gives its other
        // files the mode of this one.
        match fs::OpenOptions::new().write(true).create_new(true).mode(0o640).open(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(io::Error::new(error.kind(), format!("cannot make {}: {error}", shown_path(&path))));
            }
            _ => {}
        }
        Self::new(Connection::open(&path), path)
    }

    /// For commands that only look: a ledger that is missing reads as empty, and stays missing.
    pub fn open_to_read(state: &Path) -> io::Result<Self> {
        let path = state.join(FILE_NAME);
        let exists = path
            .try_exists()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", shown_path(&path))))?;
        Self::new(if exists { Connection::open(&path) } else { Connection::open_in_memory() }, path)
    }

    fn new(connection: rusqlite::Result<Connection>, path: PathBuf) -> io::Result<Self> {
        let ledger = Self { connection: Mutex::new(connection.map_err(|error| explain(&path, &error))?), path };
        if ledger.with(migrate)? > MIGRATIONS.len() {
            return Err(io::Error::other(format!(
                "the ledger {} was written by a later version of intaked",
                shown_path(&ledger.path)
            )));
        }
        Ok(ledger)
    }

    /// Reads the end of every table and index, which is where new rows go. Reading every page
    /// would make the start as slow as the ledger is old.
    pub fn verify(&self) -> io::Result<()> {
        const SMALL_PAGES: u64 = 16 << 10;
        let verdict: String = self.with(|connection| {
            if connection.pragma_query_value(None, "page_count", |row| row.get::<_, u64>(0))? <= SMALL_PAGES {
                return connection.query_one("PRAGMA quick_check(1)", [], |row| row.get(0));
            }
            let ends = "SELECT 'ok', (SELECT max(id) FROM deliveries), (SELECT max(id) FROM reports), (SELECT max(name) FROM deliveries),
                        (SELECT max(sha256) FROM deliveries), (SELECT max(inbound) FROM deliveries), (SELECT count(*) FROM hooks)";
            connection.query_one(ends, [], |row| row.get(0))
        })?;
        if verdict == "ok" { Ok(()) } else { Err(corrupt(&self.path, &verdict)) }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> io::Result<T> {
        work(&mut self.connection.lock()).map_err(|error| explain(&self.path, &error))
    }
}

/// Returns the version that the ledger has afterwards.
fn migrate(connection: &mut Connection) -> rusqlite::Result<usize> {
    connection.busy_timeout(Duration::from_secs(10))?;
    // FULL: a work entry is dropped on the strength of a commit.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")?;
    let version =
        |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, usize>(0));
    if version(connection)? < MIGRATIONS.len() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (done, migration) in MIGRATIONS.iter().enumerate().skip(version(&transaction)?) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", done + 1)?;
        }
        transaction.commit()?;
    }
    version(connection)
}

fn explain(path: &Path, error: &rusqlite::Error) -> io::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => corrupt(path, &error.to_string()),
        _ => io::Error::other(format!("the ledger {}: {error}", shown_path(path))),
    }
}

fn corrupt(path: &Path, cause: &str) -> io::Error {
    io::Error::other(format!(
        "the ledger {} is corrupt ({cause}); restore it, or move it and its -wal and -shm files aside to start with no history",
        shown_path(path)
    ))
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
