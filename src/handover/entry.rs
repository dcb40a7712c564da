//! One delivery in a work folder.

use std::io::{self, Read};
use std::sync::Arc;

use super::state::{Decision, Durability, EntryState};
use super::ticket::{EntryFile, Plan, Staged, Ticket, TicketLine, VERSION};
use crate::spool::{Dir, FileStamp, Syncs};
use crate::watch::BATCH_BYTES;
use intaked_engine::report::DeliveryId;
use intaked_engine::report::escape::shown_path;

/// After so many checks that never ended, the file is to blame.
pub(super) const MAX_CRASHES: u32 = 3;

/// Why an entry is not filed yet.
#[derive(Clone, Debug)]
pub enum Delay {
    /// It has not had its turn.
    Queued,
    /// It is an archive that unpacks to too much to be filed among small files.
    Large,
    /// It has changed or has a writer, and settles afresh where it lies.
    Unsettled { doubtful: bool },
    /// A fault of ours.
    Fault(String),
    /// Checking it has brought the daemon down, again and again.
    Suspect,
    /// Its file is not there.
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
            Self::Fault(cause) => cause,
            Self::Suspect => "the daemon has ended three times while checking it, perhaps for want of memory",
            Self::Gone => "its ticket cannot be removed from the work folder",
        }
    }
}

#[derive(Debug)]
pub struct Entry {
    pub(super) ticket: Ticket,
    pub(super) work: Arc<Dir>,
    pub(super) state: EntryState,
    /// The claimed file as it was when it had settled.
    pub(super) settled: FileStamp,
    /// Whether some step may have been taken in part.
    pub(super) is_resumed: bool,
    /// For an entry found at the start: how many checks of it never ended.
    pub(super) crashes: Option<u32>,
    /// Set once a sync of the claimed file has begun, with the hash that the file had then.
    pub(super) synced_as: Option<Option<String>>,
    /// It has been set back as [`Delay::Large`].
    pub(super) is_large: bool,
    pub delay: Delay,
}

impl Entry {
    pub fn id(&self) -> DeliveryId {
        self.ticket.id
    }

    /// The path under which it was delivered, as reports write it.
    pub fn name(&self) -> &str {
        &self.ticket.name
    }

    pub fn size(&self) -> u64 {
        self.settled.size
    }

    pub fn received_at(&self) -> jiff::Timestamp {
        self.ticket.received_at
    }

    /// When its upload ended, as the change times of the file and its companions tell.
    pub fn arrived_at(&self) -> jiff::Timestamp {
        let Ticket { file, companions, retry, received_at, .. } = &self.ticket;
        let changes = companions.iter().map(|(_, take)| take).chain([file]).map(|take| take.stamp.changed_at());
        changes.max().filter(|changed| retry.is_none() && changed < received_at).unwrap_or(*received_at)
    }

    /// The size that counts towards a batch.
    pub fn batch_bytes(&self) -> u64 {
        if self.is_large { self.size().max(BATCH_BYTES + 1) } else { self.size() }
    }

    fn of(ticket: Ticket, work: &Arc<Dir>) -> Self {
        Self {
            settled: ticket.file.stamp,
            ticket,
            work: Arc::clone(work),
            state: EntryState::Claimed,
            is_resumed: false,
            crashes: None,
            synced_as: None,
            is_large: false,
            delay: Delay::Queued,
        }
    }

    pub(super) fn create(ticket: Ticket, work: &Arc<Dir>, syncs: &mut Syncs) -> io::Result<Self> {
        let entry = Self::of(ticket, work);
        let name = entry.claimed(EntryFile::Ticket);
        let file = work.create(&name, 0o600)?;
        let written = work.write(&name, &file, &line(&TicketLine::Claim(&entry.ticket))?);
        written.inspect_err(|_| _ = work.remove(&name))?;
        syncs.add_file(work, file);
        Ok(entry)
    }

    /// All entries of a work folder, oldest first, and the names of the tickets that hold none.
    pub(super) fn read_all(work: &Arc<Dir>) -> io::Result<(Vec<Self>, Vec<String>)> {
        let mut names = Vec::new();
        work.list(|name| names.extend(name.into_string().ok().filter(|name| name.ends_with(".ticket"))))?;
        names.sort();
        let (mut entries, mut torn) = (Vec::new(), Vec::new());
        for name in names {
            match Self::read(work, &name) {
                Ok(Some(entry)) => entries.push(entry),
                Ok(None) => torn.push(name),
                // A running daemon has dropped it since.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok((entries, torn))
    }

    fn read(work: &Arc<Dir>, name: &str) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        work.read(name)?.0.read_to_end(&mut bytes)?;
        // A line that a crash tore is no JSON. One that is JSON but doesn't parse is a later version's.
        let mut lines = bytes
            .split(|&byte| byte == b'\n')
            .filter(|line| serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok())
            .map(|line| serde_json::from_slice::<TicketLine<Ticket, Plan>>(line).ok());
        let mut entry = match lines.next() {
            Some(Some(TicketLine::Claim(ticket))) if (1..=VERSION).contains(&ticket.version) => Self::of(ticket, work),
            // Nothing is moved before its ticket is whole.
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
                TicketLine::Suspected => crashes = MAX_CRASHES - 1,
                TicketLine::Claim(ticket) => entry.ticket = ticket,
                TicketLine::Syncing(sha256) => entry.synced_as = Some(sha256),
                TicketLine::Plan(plan) => {
                    // After a kill, what we read may be in the page cache only.
                    let durability = Durability::Written;
                    let decision = Decision { plan, durability, reservation: None, published_parts: None };
                    entry.state = EntryState::Decided(Box::new(decision));
                }
                TicketLine::Withdrawn => entry.state = EntryState::Claimed,
            }
        }
        (entry.is_resumed, entry.crashes) = (true, Some(crashes));
        Ok(Some(entry))
    }

    pub(super) fn claimed(&self, claimed: EntryFile) -> String {
        Staged::Claimed(claimed).name(self.ticket.id)
    }

    pub(super) fn has_claimed(&self, claimed: EntryFile) -> io::Result<bool> {
        Ok(self.work.stat(self.claimed(claimed))?.is_some())
    }

    pub(super) fn append(&self, new: &TicketLine<&Ticket, &Plan>, syncs: &mut Syncs) -> io::Result<()> {
        let name = self.claimed(EntryFile::Ticket);
        let file = self.work.open_to_append(&name)?;
        self.work.write(&name, &file, &line(new)?)?;
        syncs.add_file(&self.work, file);
        Ok(())
    }

    /// Appends and syncs a line on its own.
    pub(super) fn note(&self, new: &TicketLine<&Ticket, &Plan>) -> io::Result<()> {
        let mut syncs = Syncs::default();
        self.append(new, &mut syncs).and_then(|()| syncs.run())
    }

    /// Removes the entry. The ticket goes last, so that nothing is ever left without one.
    pub(super) fn discard(&self) -> io::Result<()> {
        let companions = self.ticket.companions.iter().map(|(claimed, _)| *claimed);
        companions
            .chain([EntryFile::File, EntryFile::Ticket])
            .try_for_each(|claimed| self.work.remove(self.claimed(claimed)))
    }
}

/// A line starts with its line end too, which parts it from a torn one before it.
fn line(line: &TicketLine<&Ticket, &Plan>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![b'\n'];
    serde_json::to_writer(&mut bytes, line)?;
    bytes.push(b'\n');
    Ok(bytes)
}
