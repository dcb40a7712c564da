//! The ledger's files: opening and migrating them, and noticing when they have been taken away.

use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use crate::report::escape::shown_path;

/// Version `n` is what the first `n` of these make. A released one never changes.
const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];

/// The endings of the database, of its write-ahead log, and of that log's index.
const ENDINGS: [&str; 3] = ["", "-wal", "-shm"];

/// A file's device and inode, if it is there.
type FileId = Option<(u64, u64)>;

#[derive(Debug)]
pub struct Database {
    pub connection: Connection,
    /// The files that the connection has open, in the order of [`ENDINGS`].
    files: [FileId; 3],
}

impl Database {
    /// Makes the file if it is missing.
    pub fn create(path: &Path) -> io::Result<Self> {
        // Reports quote values from files. SQLite would let all read them, and gives its other
        // files the mode of this one.
        match fs::OpenOptions::new().write(true).create_new(true).mode(0o640).open(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                Err(io::Error::new(error.kind(), format!("cannot make {}: {error}", shown_path(path))))
            }
            _ => Self::new(Connection::open(path), path),
        }
    }

    /// A file that is missing reads as empty, and stays missing.
    pub fn open_or_empty(path: &Path) -> io::Result<Self> {
        let exists = path
            .try_exists()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", shown_path(path))))?;
        Self::new(if exists { Connection::open(path) } else { Connection::open_in_memory() }, path)
    }

    fn new(connection: rusqlite::Result<Connection>, path: &Path) -> io::Result<Self> {
        let mut connection = connection.map_err(|error| explain(path, &error))?;
        if migrate(&mut connection).map_err(|error| explain(path, &error))? > MIGRATIONS.len() {
            let path = shown_path(path);
            return Err(io::Error::other(format!("the ledger {path} was written by a later version of intaked")));
        }
        Ok(Self { connection, files: file_paths(path).map(|path| file_id(&path)) })
    }

    /// SQLite would go on writing to a file that has been deleted or replaced, and report no error.
    pub fn is_still_at(&self, path: &Path) -> bool {
        self.files == file_paths(path).map(|path| file_id(&path))
    }

    /// Closes a database that is no longer at `path`, and clears the way for the one that is.
    pub fn abandon(self, path: &Path) {
        // A ledger that was moved aside gets the commits that are still in its log.
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        // Our log would corrupt a backup that has been put in the ledger's place.
        for (path, ours) in file_paths(path).iter().zip(self.files).skip(1) {
            if file_id(path) == ours {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn file_paths(path: &Path) -> [PathBuf; 3] {
    ENDINGS.map(|ending| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        name.into()
    })
}

fn file_id(path: &Path) -> FileId {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Returns the version that the ledger has afterwards.
fn migrate(connection: &mut Connection) -> rusqlite::Result<usize> {
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(64);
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

pub fn explain(path: &Path, error: &rusqlite::Error) -> io::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => corrupt(path, &error.to_string()),
        _ => io::Error::other(format!("the ledger {}: {error}", shown_path(path))),
    }
}

pub fn corrupt(path: &Path, cause: &str) -> io::Error {
    io::Error::other(format!(
        "the ledger {} is corrupt ({cause}); restore it, or move it and its -wal and -shm files aside to start with no history",
        shown_path(path)
    ))
}
