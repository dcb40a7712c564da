//! Why an operator's retry or release cannot be carried out.

use std::io;

use intaked_engine::report::{DeliveryId, Outcome};

use crate::ledger::LedgerError;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the ledger has no report of it")]
    NoReport,
    #[error("it was not quarantined, but {0}")]
    NotQuarantined(Outcome),
    #[error("it has been retried or released already, as {0}")]
    AlreadyRetried(DeliveryId),
    #[error("it no longer waits for its turn")]
    NoLongerWaiting,
    #[error("its inbound is no longer in the config")]
    InboundRemoved,
    #[error(
        "its profile writes an output, which a released file would not have; mend the file or the profile, and retry"
    )]
    NeedsOutput,
    #[error("its profile has changed since the daemon loaded it; reload the daemon, and retry")]
    ProfileChanged,
    #[error("its file is no longer in quarantine")]
    FileGone,
    #[error("its rejected rows are no longer in quarantine")]
    RejectedRowsGone,
    #[error("the file in quarantine has changed since it was checked; retry it first")]
    FileChanged,
    #[error("its file is being written to, or has just been taken")]
    FileBusy,
    #[error("its checksum file is not beside it; put the right one there, or release it")]
    ChecksumGone,
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
