//! Why the ledger could not be read or written.

use std::io;
use std::path::PathBuf;

use intaked_engine::report::escape::shown_path;

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(
        "the ledger {} is corrupt ({cause}); restore it, or move it and its -wal and -shm files aside to start with no history",
        shown_path(.path)
    )]
    Corrupt { path: PathBuf, cause: String },
    #[error("the ledger {} was written by a later version of intaked", shown_path(.0))]
    TooNew(PathBuf),
    /// The database refused a statement, as when it is locked or its disk is full.
    #[error("the ledger {}: {cause}", shown_path(.path))]
    Statement { path: PathBuf, cause: String },
    #[error("the ledger holds a value that cannot be read: {0}")]
    BadValue(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<LedgerError> for io::Error {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Io(error) => error,
            other => Self::other(other),
        }
    }
}
