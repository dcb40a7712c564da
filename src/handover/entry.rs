//! One delivery in a work folder.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use super::state::EntryState;
use super::ticket::{EntryFile, Staged, Ticket};
use crate::spool::{Dir, FileStamp};
use crate::watch::BATCH_BYTES;
use intaked_engine::report::{DeliveryId, SeriesPlace};

/// After this many checks that ended in a crash of the daemon, the file is taken to be the cause.
pub(super) const MAX_CRASHES: u32 = 3;

/// Why an entry is not filed yet.
#[derive(Clone, Debug)]
pub enum Delay {
    /// The entry has not had its turn.
    Queued,
    /// The file is an archive that unpacks to too much for the small lane.
    Large,
    /// The file has changed or has a writer, and must settle again in the work folder.
    Unsettled { doubtful: bool },
    /// The file's number is not due yet, or its series has not started.
    Ahead(SeriesPlace),
    /// An earlier delivery of the file's series has a plan, but is not in the ledger yet.
    BehindUnrecorded,
    /// A fault on our side, such as a full disk.
    Fault(String),
    /// Checking the file has crashed the daemon [`MAX_CRASHES`] times.
    CrashLoop,
    /// The entry's file is not in the work folder.
    Gone,
}

impl From<io::Error> for Delay {
    fn from(error: io::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

impl Delay {
    pub fn cause(&self) -> &str {
        match self {
            Self::Queued | Self::Large => "it is claimed, and waits for its turn",
            Self::Unsettled { .. } => "it was written to after it was claimed",
            Self::Ahead(_) => "it waits for its series to start",
            Self::BehindUnrecorded => "it waits for an earlier delivery of its series to be filed",
            Self::Fault(cause) => cause,
            Self::CrashLoop => "the daemon has ended three times while checking it, perhaps for want of memory",
            Self::Gone => "its ticket cannot be removed from the work folder",
        }
    }
}

/// A sync of the claimed file that has begun, and may have failed. See `TicketLine::Syncing`.
#[derive(Debug)]
pub(super) struct SyncAttempt {
    /// The hash that the file had before the sync. An oversized file has none.
    pub sha256: Option<String>,
}

#[derive(Debug)]
pub struct Entry {
    pub(super) ticket: Ticket,
    pub(super) work: Arc<Dir>,
    /// `None` on a single host.
    pub(super) epoch: Option<u64>,
    /// The files that hold the ticket's later lines, on several hosts.
    pub(super) line_files: RefCell<Vec<String>>,
    pub(super) state: EntryState,
    /// The claimed file as it was when it had settled.
    pub(super) settled: FileStamp,
    /// Whether an earlier attempt may have left a step half done.
    pub(super) is_resumed: bool,
    /// How many checks of the file ended in a crash. `None` unless the entry was found at start-up.
    pub(super) crashes: Option<u32>,
    /// Set once a sync of the claimed file has begun.
    pub(super) sync_attempt: Option<SyncAttempt>,
    /// Whether the entry has ever been postponed with [`Delay::Large`].
    pub(super) is_large: bool,
    /// The place in a series that the ticket's last `TicketLine::Waiting` names.
    pub waits_at: Option<SeriesPlace>,
    /// Whether no lower number is in sight, so that the entry starts its series if that has not started.
    pub may_start_series: bool,
    pub delay: Delay,
}

impl Entry {
    pub fn id(&self) -> DeliveryId {
        self.ticket.id
    }

    /// The path under which the file was delivered, as reports write it.
    pub fn name(&self) -> &str {
        &self.ticket.name
    }

    pub fn size(&self) -> u64 {
        self.settled.size
    }

    pub fn received_at(&self) -> jiff::Timestamp {
        self.ticket.received_at
    }

    /// When the upload ended, judged by the ctimes of the file and its companions.
    pub fn arrived_at(&self) -> jiff::Timestamp {
        let Ticket { file, companions, retry, received_at, .. } = &self.ticket;
        let changes = companions.iter().map(|(_, source)| source).chain([file]).map(|source| source.stamp.changed_at());
        changes.max().filter(|changed| retry.is_none() && changed < received_at).unwrap_or(*received_at)
    }

    /// The size that counts towards a batch. An archive that proved large counts as too large for the small lane.
    pub fn batch_bytes(&self) -> u64 {
        if self.is_large { self.size().max(BATCH_BYTES + 1) } else { self.size() }
    }

    pub(super) fn new(ticket: Ticket, work: &Arc<Dir>, epoch: Option<u64>) -> Self {
        Self {
            settled: ticket.file.stamp,
            ticket,
            work: Arc::clone(work),
            epoch,
            line_files: RefCell::default(),
            state: EntryState::Claimed,
            is_resumed: false,
            crashes: None,
            sync_attempt: None,
            is_large: false,
            waits_at: None,
            may_start_series: false,
            delay: Delay::Queued,
        }
    }

    pub(super) fn file_name(&self, entry_file: EntryFile) -> String {
        Staged::Claimed(entry_file).name(self.ticket.id)
    }
}
