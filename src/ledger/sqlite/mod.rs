//! The ledger of a single host: one SQLite file, with one connection that all threads share.

mod connection;

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;

pub use self::connection::SqliteConnection;
use super::error::Result;
use crate::spool::Dir;
use crate::telemetry::Event;

const FILE_NAME: &str = "ledger.sqlite3";

#[derive(Debug)]
pub struct SqliteFile {
    pub state_dir: PathBuf,
    /// `None` after the file was found deleted or replaced, until the database has been opened again.
    connection: Mutex<Option<SqliteConnection>>,
    /// Whether to reopen the database when its file is deleted or replaced.
    reopens_if_replaced: bool,
}

impl SqliteFile {
    /// Creates the file in `state_dir` whenever it is missing.
    pub fn open(state_dir: &Path) -> Result<Self> {
        Dir::make(state_dir)?;
        let connection = Mutex::new(Some(SqliteConnection::create(&state_dir.join(FILE_NAME))?));
        Ok(Self { state_dir: state_dir.to_owned(), connection, reopens_if_replaced: true })
    }

    /// A file that is missing reads as empty, and stays missing.
    pub fn open_or_empty(state_dir: &Path) -> Result<Self> {
        let connection = Mutex::new(Some(SqliteConnection::open_or_empty(&state_dir.join(FILE_NAME))?));
        Ok(Self { state_dir: state_dir.to_owned(), connection, reopens_if_replaced: false })
    }

    pub fn is_outdated(state_dir: &Path) -> bool {
        SqliteConnection::is_outdated(&state_dir.join(FILE_NAME))
    }

    /// Makes sure first that the file is still in its place, unless that was seen within `max_age`.
    pub fn with_connection<T>(
        &self,
        max_age: Duration,
        work: impl FnOnce(&SqliteConnection) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.connection.lock();
        if let Some(gone) =
            slot.take_if(|connection| self.reopens_if_replaced && !connection.is_still_in_place(max_age))
        {
            gone.abandon();
        }
        match &*slot {
            Some(connection) => work(connection),
            None => work(slot.insert(self.reopen()?)),
        }
    }

    fn reopen(&self) -> Result<SqliteConnection> {
        let path = self.state_dir.join(FILE_NAME);
        let was_deleted = !path.exists();
        Dir::make(&self.state_dir)?;
        SqliteConnection::create(&path).inspect(|_| Event::LedgerReplaced { path: &path, was_deleted }.emit())
    }
}
