//! One delivery in a work folder.

use std::io::{self, Read};
use std::sync::Arc;

use super::state::{Decision, Durability, EntryState};
use super::ticket::{EntryFile, Plan, Staged, Ticket, TicketLine, VERSION};
use crate::spool::{Dir, FileStamp, PendingSyncs};
use crate::watch::BATCH_BYTES;
use intaked_engine::report::escape::shown_path;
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

/// A sync of the claimed file that has begun, and may have failed. See [`TicketLine::Syncing`].
#[derive(Debug)]
pub(super) struct SyncAttempt {
    /// The hash that the file had before the sync. An oversized file has none.
    pub sha256: Option<String>,
}

#[derive(Debug)]
pub struct Entry {
    pub(super) ticket: Ticket,
    pub(super) work: Arc<Dir>,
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
    /// The place in a series that the ticket's last [`TicketLine::Waiting`] names.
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

    fn new(ticket: Ticket, work: &Arc<Dir>) -> Self {
        Self {
            settled: ticket.file.stamp,
            ticket,
            work: Arc::clone(work),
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

    pub(super) fn create(ticket: Ticket, work: &Arc<Dir>, syncs: &mut PendingSyncs) -> io::Result<Self> {
        let entry = Self::new(ticket, work);
        let name = entry.file_name(EntryFile::Ticket);
        let file = work.create(&name, 0o600)?;
        let written = work.write(&name, &file, &encode_line(&TicketLine::Claim(&entry.ticket))?);
        written.inspect_err(|_| _ = work.remove(&name))?;
        syncs.add_file(work, file);
        Ok(entry)
    }

    /// Returns all entries of a work folder, oldest first, and the names of the tickets that a crash left
    /// without a complete first line.
    pub(super) fn read_all(work: &Arc<Dir>) -> io::Result<(Vec<Self>, Vec<String>)> {
        let mut names = Vec::new();
        work.list(|name| names.extend(name.into_string().ok().filter(|name| name.ends_with(".ticket"))))?;
        names.sort();
        let (mut entries, mut torn) = (Vec::new(), Vec::new());
        for name in names {
            match Self::read(work, &name) {
                Ok(Some(entry)) => entries.push(entry),
                Ok(None) => torn.push(name),
                // A running daemon has removed the ticket since the listing.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok((entries, torn))
    }

    fn read(work: &Arc<Dir>, name: &str) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        work.read(name)?.0.read_to_end(&mut bytes)?;
        // A line that a crash cut short is not JSON, and is skipped. A line that is JSON but no known
        // `TicketLine` was written by a later version.
        let mut lines = bytes
            .split(|&byte| byte == b'\n')
            .filter(|line| serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok())
            .map(|line| serde_json::from_slice::<TicketLine<Ticket, Plan>>(line).ok());
        let mut entry = match lines.next() {
            Some(Some(TicketLine::Claim(ticket))) if (1..=VERSION).contains(&ticket.version) => Self::new(ticket, work),
            // No file is moved before its ticket is complete, so this ticket has no entry.
            None if work.stat(name.replace(".ticket", ".file"))?.is_none() => return Ok(None),
            _ => {
                let path = shown_path(work.path().join(name));
                return Err(io::Error::other(format!(
                    "{path} is damaged, or from a later version of intaked; move it aside with the files of its id"
                )));
            }
        };
        let mut crashes = 0;
        for line in lines {
            let Some(line) = line else {
                entry.state = EntryState::Unknown;
                break;
            };
            match line {
                TicketLine::Checking => crashes += 1,
                TicketLine::Checked => crashes = 0,
                TicketLine::CrashLoop => crashes = MAX_CRASHES - 1,
                TicketLine::Claim(ticket) => entry.ticket = ticket,
                TicketLine::Syncing(sha256) => entry.sync_attempt = Some(SyncAttempt { sha256 }),
                TicketLine::Waiting(place) => entry.waits_at = Some(place),
                TicketLine::Plan(plan) => {
                    entry.waits_at = None;
                    // After a kill, the plan that we read may be in the page cache only.
                    let durability = Durability::Written;
                    let decision = Decision { plan, durability, reservation: None, published_parts: None };
                    entry.state = EntryState::Decided(Box::new(decision));
                }
                TicketLine::Withdrawn => entry.state = EntryState::Claimed,
            }
        }
        entry.is_resumed = true;
        entry.crashes = Some(crashes);
        Ok(Some(entry))
    }

    pub(super) fn file_name(&self, entry_file: EntryFile) -> String {
        Staged::Claimed(entry_file).name(self.ticket.id)
    }

    pub(super) fn has_file(&self, entry_file: EntryFile) -> io::Result<bool> {
        Ok(self.work.stat(self.file_name(entry_file))?.is_some())
    }

    pub(super) fn append(&self, line: &TicketLine<&Ticket, &Plan>, syncs: &mut PendingSyncs) -> io::Result<()> {
        let name = self.file_name(EntryFile::Ticket);
        let file = self.work.open_to_append(&name)?;
        self.work.write(&name, &file, &encode_line(line)?)?;
        syncs.add_file(&self.work, file);
        Ok(())
    }

    /// Appends and syncs a line on its own.
    pub(super) fn append_and_sync(&self, line: &TicketLine<&Ticket, &Plan>) -> io::Result<()> {
        let mut syncs = PendingSyncs::default();
        self.append(line, &mut syncs).and_then(|()| syncs.run())
    }

    /// Removes the entry. The ticket goes last, so that no file is ever left in the work folder without a ticket.
    pub(super) fn discard(&self) -> io::Result<()> {
        let companions = self.ticket.companions.iter().map(|(entry_file, _)| *entry_file);
        let file = (!matches!(self.state, EntryState::Logged)).then_some(EntryFile::File);
        companions
            .chain(file)
            .chain([EntryFile::Ticket])
            .try_for_each(|entry_file| self.work.remove(self.file_name(entry_file)))
    }
}

/// Each line also starts with a newline, which separates it from a line that a crash cut short.
fn encode_line(line: &TicketLine<&Ticket, &Plan>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![b'\n'];
    serde_json::to_writer(&mut bytes, line)?;
    bytes.push(b'\n');
    Ok(bytes)
}
