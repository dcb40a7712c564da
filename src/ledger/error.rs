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
    #[error("the ledger {0} was written by a later version of intaked")]
    TooNew(String),
    #[error("an earlier version of intaked is still running, and could not use the migrated ledger; stop it first")]
    InUseByEarlierVersion,
    /// The database refused a statement, as when it is locked or its disk is full.
    #[error("the ledger {ledger}: {cause}")]
    Statement { ledger: String, cause: String },
    /// The server is down, or the connection to it has broken.
    #[error("the ledger {ledger} cannot be reached: {cause}")]
    Unreachable { ledger: String, cause: String },
    /// Waiting will not help, as with a wrong password or certificate.
    #[error("cannot log in to the ledger {ledger}: {cause}")]
    LogIn { ledger: String, cause: String },
    #[error("another host has taken the inbound over")]
    Deposed,
    #[error("{host} uses one of its folders for the inbound {inbound}; give all hosts the same config")]
    FolderInUse { host: String, inbound: String },
    #[error("the ledger has {0} already, and only an empty one can be imported into")]
    NotEmpty(String),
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
