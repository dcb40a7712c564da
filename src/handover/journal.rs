//! Writes an entry's ticket, and reads it back.
//!
//! A single host appends every line. On several hosts, a deposed owner's append would still land after the ticket
//! has been moved. So there each later line that matters is a file of its own, which gets its name by a rename
//! within the epoch's folder.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use intaked_engine::report::escape::shown_path;

use super::entry::{Entry, MAX_CRASHES, SyncAttempt};
use super::state::{Decision, Durability, EntryState};
use super::ticket::{EntryFile, Plan, Ticket, TicketLine, VERSION};
use crate::spool::{Dir, PendingSyncs};

const LINE_ENDING: &str = ".line";
const DRAFT_ENDING: &str = ".draft";

/// What is in a work folder.
#[derive(Default)]
pub(super) struct WorkListing {
    /// The oldest comes first.
    pub entries: Vec<Entry>,
    /// What a crash left of tickets: those without a complete first line, and what belongs to none.
    pub debris: Vec<String>,
}

impl Entry {
    pub(super) fn create(
        ticket: Ticket,
        work: &Arc<Dir>,
        epoch: Option<u64>,
        syncs: &mut PendingSyncs,
    ) -> io::Result<Self> {
        let entry = Self::new(ticket, work, epoch);
        syncs.add_file(work, entry.write_new(&entry.file_name(EntryFile::Ticket), &TicketLine::Claim(&entry.ticket))?);
        Ok(entry)
    }

    fn write_new(&self, name: &str, line: &TicketLine<&Ticket, &Plan>) -> io::Result<std::fs::File> {
        let file = self.work.create(name, 0o600)?;
        self.work.write(name, &file, &encode_line(line)?).inspect_err(|_| _ = self.work.remove(name))?;
        Ok(file)
    }

    /// Unless the line is a hint, it counts only once `syncs` has run.
    pub(super) fn append(&self, line: &TicketLine<&Ticket, &Plan>, syncs: &mut PendingSyncs) -> io::Result<()> {
        if let Some(epoch) = self.epoch.filter(|_| !line.is_hint()) {
            static COUNT: AtomicU64 = AtomicU64::new(0);
            // The names sort in the order of writing.
            let stem = format!("{}.{epoch:010}-{:020}", self.id(), COUNT.fetch_add(1, Ordering::Relaxed));
            let (draft, name) = (format!("{stem}{DRAFT_ENDING}"), format!("{stem}{LINE_ENDING}"));
            syncs.add_draft(&self.work, self.write_new(&draft, line)?, draft, name.clone());
            self.line_files.borrow_mut().push(name);
        } else {
            let name = self.file_name(EntryFile::Ticket);
            let file = self.work.open_to_append(&name)?;
            self.work.write(&name, &file, &encode_line(line)?)?;
            syncs.add_file(&self.work, file);
        }
        Ok(())
    }

    /// Appends and syncs a line on its own.
    pub(super) fn append_and_sync(&self, line: &TicketLine<&Ticket, &Plan>) -> io::Result<()> {
        let mut syncs = PendingSyncs::default();
        self.append(line, &mut syncs).and_then(|()| syncs.run())
    }

    /// Removes the entry. The ticket goes after the claimed files, so that none is ever left without a ticket. It
    /// goes before its later lines, so that an earlier plan never looks like the last.
    pub(super) fn discard(&self) -> io::Result<()> {
        let companions = self.ticket.companions.iter().map(|(entry_file, _)| *entry_file);
        let file = (!matches!(self.state, EntryState::Logged)).then_some(EntryFile::File);
        companions.chain(file).try_for_each(|entry_file| self.work.remove(self.file_name(entry_file)))?;
        // If a later owner has moved the ticket, it needs the lines too.
        if self.work.remove_if_there(self.file_name(EntryFile::Ticket))? {
            self.line_files.borrow().iter().try_for_each(|name| self.work.remove(name))?;
        }
        Ok(())
    }

    /// The entries will write their lines as of `epoch`.
    pub(super) fn read_all(work: &Arc<Dir>, epoch: Option<u64>) -> io::Result<WorkListing> {
        let mut names: Vec<_> = work.names()?.into_iter().filter_map(|name| name.into_string().ok()).collect();
        names.sort();
        let mut listing = WorkListing::default();
        for of_one_id in names.chunk_by(|a, b| a.split('.').next() == b.split('.').next()) {
            let ending_in = |ending| of_one_id.iter().filter(move |name| name.ends_with(ending)).cloned();
            listing.debris.extend(ending_in(DRAFT_ENDING));
            let Some(ticket) = ending_in(".ticket").next() else {
                // The last owner removed the ticket while these were being moved. A claimed file is never debris.
                let endings = [LINE_ENDING, ".marker", ".checksum", ".report"].into_iter().filter(|_| epoch.is_some());
                listing.debris.extend(endings.flat_map(ending_in));
                continue;
            };
            match Self::read(work, epoch, &ticket, ending_in(LINE_ENDING).collect()) {
                Ok(Some(entry)) => listing.entries.push(entry),
                Ok(None) => listing.debris.push(ticket),
                // A running daemon has removed the ticket since the listing.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(listing)
    }

    fn read(work: &Arc<Dir>, epoch: Option<u64>, name: &str, line_files: Vec<String>) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        for name in std::iter::once(name).chain(line_files.iter().map(String::as_str)) {
            work.read(name)?.0.read_to_end(&mut bytes)?;
        }
        // A line that a crash cut short is not JSON, and is skipped. A line that is JSON but no known
        // `TicketLine` was written by a later version.
        let mut lines = bytes
            .split(|&byte| byte == b'\n')
            .filter(|line| serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok())
            .map(|line| serde_json::from_slice::<TicketLine<Ticket, Plan>>(line).ok());
        let mut entry = match lines.next() {
            Some(Some(TicketLine::Claim(ticket))) if (1..=VERSION).contains(&ticket.version) => {
                Self::new(ticket, work, epoch)
            }
            // No file is moved before its ticket is complete, so this ticket has no entry.
            None if work.stat(name.replace(".ticket", ".file"))?.is_none() => return Ok(None),
            _ => {
                let path = shown_path(work.path().join(name));
                return Err(io::Error::other(format!(
                    "{path} is damaged, or from a later version of intaked; move it aside with the files of its id"
                )));
            }
        };
        entry.replay(lines);
        entry.line_files = line_files.into();
        Ok(Some(entry))
    }

    /// Applies the lines after the first. `None` stands for a line that this version does not know.
    fn replay(&mut self, lines: impl Iterator<Item = Option<TicketLine<Ticket, Plan>>>) {
        let mut crashes = 0;
        for line in lines {
            let Some(line) = line else {
                self.state = EntryState::Unknown;
                break;
            };
            match line {
                TicketLine::Checking => crashes += 1,
                TicketLine::Checked => crashes = 0,
                // Each crash leads to a takeover, so one more attempt at each would bring down host after host.
                TicketLine::CrashLoop if self.epoch.is_some() => crashes = MAX_CRASHES,
                TicketLine::CrashLoop => crashes = MAX_CRASHES - 1,
                TicketLine::Claim(ticket) => self.ticket = ticket,
                TicketLine::Syncing(sha256) => self.sync_attempt = Some(SyncAttempt { sha256 }),
                TicketLine::Waiting(place) => self.waits_at = Some(place),
                TicketLine::Plan(plan) => {
                    self.waits_at = None;
                    // After a kill, the plan that we read may be in the page cache only.
                    let durability = Durability::Written;
                    let decision = Decision { plan, durability, reservation: None, published_parts: None };
                    self.state = EntryState::Decided(Box::new(decision));
                }
                TicketLine::Withdrawn => self.state = EntryState::Claimed,
            }
        }
        self.is_resumed = true;
        self.crashes = Some(crashes);
    }
}

/// Each line also starts with a newline, which separates it from a line that a crash cut short.
fn encode_line(line: &TicketLine<&Ticket, &Plan>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![b'\n'];
    serde_json::to_writer(&mut bytes, line)?;
    bytes.push(b'\n');
    Ok(bytes)
}
