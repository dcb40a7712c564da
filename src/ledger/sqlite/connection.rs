//! The SQLite database: opening and migrating it, running statements, and noticing when its files
//! have been taken away.

use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use intaked_engine::report::escape::shown_path;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, params_from_iter};

use crate::ledger::database::{Database, RowVisitor, Statement};
use crate::ledger::error::{LedgerError, Result};
use crate::ledger::value::{Row, SqlValue};

/// Schema version `n` is the result of the first `n` migrations. A released migration never changes.
const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];

/// The name suffixes of the database, of its write-ahead log, and of that log's index.
const SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];

/// A file's device and inode, if it is there.
type FileId = Option<(u64, u64)>;

#[derive(Debug)]
pub struct SqliteConnection {
    connection: Connection,
    path: PathBuf,
    /// The files that the connection has open, in the order of [`SUFFIXES`].
    files: [FileId; 3],
    /// When the files were last looked at.
    last_seen: Instant,
}

impl SqliteConnection {
    /// Makes the file if it is missing.
    pub fn create(path: &Path) -> Result<Self> {
        // Reports quote values from partners' files, and SQLite would create the database world-readable. It
        // gives the -wal and -shm files the database's mode.
        match fs::OpenOptions::new().write(true).create_new(true).mode(0o640).open(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                Err(io::Error::new(error.kind(), format!("cannot make {}: {error}", shown_path(path))).into())
            }
            _ => Self::new(Connection::open(path), path),
        }
    }

    /// A file that is missing reads as empty, and stays missing.
    pub fn open_or_empty(path: &Path) -> Result<Self> {
        let exists = path
            .try_exists()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", shown_path(path))))?;
        Self::new(if exists { Connection::open(path) } else { Connection::open_in_memory() }, path)
    }

    /// Whether the file is a ledger that would be migrated when it is opened.
    pub fn is_outdated(path: &Path) -> bool {
        let version =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).and_then(|file| version(&file));
        version.is_ok_and(|version| (1..MIGRATIONS.len()).contains(&version))
    }

    fn new(connection: rusqlite::Result<Connection>, path: &Path) -> Result<Self> {
        let mut connection = connection.map_err(|error| to_ledger_error(path, &error))?;
        if migrate(&mut connection).map_err(|error| to_ledger_error(path, &error))? > MIGRATIONS.len() {
            return Err(LedgerError::TooNew(shown_path(path)));
        }
        Ok(Self {
            last_seen: Instant::now(),
            connection,
            path: path.to_owned(),
            files: file_paths(path).map(|path| file_id(&path)),
        })
    }

    /// Looks for corruption. In a large database it reads only the end of every table and index,
    /// which is where new rows go: reading every page would make the start as slow as the ledger is old.
    pub fn verify(&self) -> Result<()> {
        const MAX_PAGES_FOR_FULL_CHECK: u64 = 16 << 10;
        const READ_LAST_ROWS: &str =
            "SELECT 'ok', (SELECT max(sequence) FROM deliveries), (SELECT max(id) FROM deliveries),
                            (SELECT max(id) FROM reports), (SELECT max(name) FROM deliveries),
                            (SELECT max(sha256) FROM deliveries), (SELECT max(inbound) FROM deliveries),
                            (SELECT count(*) FROM hooks)";
        let database: &dyn Database = self;
        let page_count = database.row("PRAGMA page_count", &[], Row::take::<u64>)?;
        let is_small = page_count.is_none_or(|pages| pages <= MAX_PAGES_FOR_FULL_CHECK);
        match database.row(if is_small { "PRAGMA quick_check(1)" } else { READ_LAST_ROWS }, &[], Row::take::<String>)? {
            Some(cause) if cause != "ok" => Err(LedgerError::Corrupt { path: self.path.clone(), cause }),
            _ => Ok(()),
        }
    }

    /// SQLite would go on writing to a file that has been deleted or replaced, and report no error.
    pub fn is_still_in_place(&mut self, max_age: Duration) -> bool {
        if self.last_seen.elapsed() < max_age {
            return true;
        }
        self.last_seen = Instant::now();
        self.files == file_paths(&self.path).map(|path| file_id(&path))
    }

    /// Closes a database whose file was deleted or replaced, and removes its -wal and -shm files.
    pub fn abandon(self) {
        // If the ledger was moved aside, this gives it the commits that are still in the write-ahead log.
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        // Our write-ahead log would corrupt a backup that has been put in the ledger's place.
        for (path, ours) in file_paths(&self.path).iter().zip(self.files).skip(1) {
            if file_id(path) == ours {
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Database for SqliteConnection {
    fn execute_all(&self, statements: &[Statement<'_>]) -> Result<Vec<usize>> {
        let execute =
            |Statement { sql, values }: &Statement<'_>| self.connection.prepare_cached(sql)?.execute(bind(values));
        statements.iter().map(execute).collect::<Result<_, _>>().map_err(|error| to_ledger_error(&self.path, &error))
    }

    fn visit_rows(&self, Statement { sql, values }: &Statement<'_>, visit: RowVisitor<'_>) -> Result<()> {
        let to_ledger_error = |error| to_ledger_error(&self.path, &error);
        let mut statement = self.connection.prepare_cached(sql).map_err(to_ledger_error)?;
        let columns = statement.column_count();
        let mut rows = statement.query(bind(values)).map_err(to_ledger_error)?;
        while let Some(row) = rows.next().map_err(to_ledger_error)? {
            let value = |column| {
                row.get(column).map(|value| match value {
                    Value::Integer(integer) => SqlValue::Integer(integer),
                    Value::Text(text) => SqlValue::Text(text),
                    _ => SqlValue::Null,
                })
            };
            let values = (0..columns).map(value).collect::<rusqlite::Result<Vec<_>>>().map_err(to_ledger_error)?;
            if visit(Row(values.into_iter()))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn begin(&self) -> Result<()> {
        self.execute_all(&[Statement::new("BEGIN IMMEDIATE", &[])]).map(drop)
    }
}

fn bind(values: &[SqlValue]) -> impl rusqlite::Params {
    params_from_iter(values.iter().map(|value| match value {
        SqlValue::Null => ValueRef::Null,
        SqlValue::Integer(integer) => ValueRef::Integer(*integer),
        SqlValue::Text(text) => ValueRef::from(text.as_str()),
    }))
}

fn file_paths(path: &Path) -> [PathBuf; 3] {
    SUFFIXES.map(|suffix| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    })
}

fn file_id(path: &Path) -> FileId {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

fn version(connection: &Connection) -> rusqlite::Result<usize> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Returns the version that the ledger has afterwards.
fn migrate(connection: &mut Connection) -> rusqlite::Result<usize> {
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(64);
    // `synchronous` must be FULL, because a work entry is deleted as soon as its delivery is committed.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")?;
    // Hashes reach every page of their index, so a batch rewrites many. A page that several batches have
    // changed is copied from the write-ahead log only once.
    connection.execute_batch("PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 16384")?;
    if version(connection)? < MIGRATIONS.len() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (index, migration) in MIGRATIONS.iter().enumerate().skip(version(&transaction)?) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", index + 1)?;
        }
        transaction.commit()?;
    }
    version(connection)
}

fn to_ledger_error(path: &Path, error: &rusqlite::Error) -> LedgerError {
    let path = path.to_owned();
    let cause = error.to_string();
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => LedgerError::Corrupt { path, cause },
        _ => LedgerError::Statement { ledger: shown_path(path), cause },
    }
}
