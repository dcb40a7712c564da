//! The first step: moves a file and its companions into the work folder, which frees their names
//! for the next upload.
//!
//! The tickets of a whole batch are durable before the first rename, and files go before their
//! companions. So recovery can always finish a claim, and a marker never outlives its files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use jiff::Timestamp;

use super::checksum;
use super::entry::{Delay, Entry};
use super::filer::Filer;
use super::folders::work_folders;
use super::state::EntryState;
use super::task::Handover;
use super::ticket::{EntryFile, SourceFile, Ticket, TicketLine, VERSION};
use super::truncation::UnconfirmedFile;
use crate::spool::{Dir, FileKind, Writer};
use crate::watch::{ClaimResult, Lane, ReadyFile, SettledFile};
use intaked_engine::report::{DeliveryId, escape};

impl From<io::Error> for ClaimResult {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock => Self::Changed,
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<&SettledFile> for SourceFile {
    fn from(seen: &SettledFile) -> Self {
        Self { path: escape::name(&seen.name), stamp: seen.stamp }
    }
}

impl Filer {
    pub(super) fn recover(&self) -> io::Result<Vec<Entry>> {
        let mut handover = Handover::new(self, Lane::Large);
        handover.folders.work(false, &mut handover.syncs)?;
        handover.syncs.run()?;
        let mut entries = Vec::new();
        for work in work_folders(&self.inbound)? {
            let (found, torn) = Entry::read_all(&work)?;
            torn.iter().try_for_each(|name| work.remove(name))?;
            entries.extend(found);
        }
        let (undecided, mut decided): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| matches!(entry.state, EntryState::Claimed));
        for Entry { ticket, state, .. } in &mut decided {
            if let EntryState::Decided(decision) = state {
                decision.reservation = Some(handover.reserve_planned(ticket, &decision.plan));
            }
        }
        decided.extend(handover.complete_claims(undecided)?);
        decided.sort_by_key(Entry::id);
        Ok(decided)
    }
}

impl Entry {
    fn marker(&self) -> Option<&str> {
        self.ticket.companions.iter().find(|(claimed, _)| *claimed == EntryFile::Marker).map(|(_, take)| &*take.path)
    }
}

impl Handover<'_> {
    pub(super) fn claim(&mut self, batch: Vec<ReadyFile>) -> Vec<Entry> {
        let work = self.folders.work(false, &mut self.syncs).map_err(|error| error.to_string());
        let (mut left, mut ticketed) = (Vec::new(), Vec::new());
        for ready in batch {
            match work.clone().map_err(ClaimResult::Failed).and_then(|work| self.write_ticket(&ready, &work)) {
                Ok(entry) => ticketed.push((ready, entry)),
                Err(returned) => left.push((ready, returned)),
            }
        }
        let markers = |left: &[(ReadyFile, ClaimResult)]| -> HashSet<_> {
            left.iter().filter_map(|(ready, _)| Some(escape::name(&ready.marker.as_ref()?.name))).collect()
        };
        let ticketed_entries = ticketed.iter_mut().map(|(_, entry)| entry);
        let synced = self.leave_markers(ticketed_entries, &markers(&left)).map_err(|error| error.to_string());

        let (mut claimed, mut untaken) = (Vec::new(), Vec::new());
        for (ready, entry) in ticketed {
            let is_behind = self.filer.inbound.ordered && !left.is_empty();
            let take = |()| Ok(!is_behind && self.take(&entry, EntryFile::File, &entry.ticket.file)?);
            match synced.clone().map_err(ClaimResult::Failed).and_then(take) {
                Ok(true) => {
                    self.done.returned.push((ready, ClaimResult::Claimed));
                    claimed.push(entry);
                }
                refused => {
                    left.push((ready, refused.err().unwrap_or(ClaimResult::Changed)));
                    untaken.push(entry);
                }
            }
        }
        if !untaken.is_empty() {
            claimed = self.all(claimed, |handover, claimed| handover.leave_markers(claimed, &markers(&left)));
        }
        for entry in untaken {
            match entry.has_claimed(EntryFile::File) {
                Ok(false) => _ = entry.discard(),
                // The rename may have happened all the same; resuming finds out.
                _ => self.postpone(entry, Delay::Unsettled { doubtful: false }),
            }
        }
        self.done.returned.append(&mut left);
        self.each(claimed, |handover, entry| handover.take_companions(entry))
    }

    /// Strikes these markers from the tickets, and syncs. A marker must stay for as long as one of
    /// its files does, or that file would wait for ever.
    fn leave_markers<'e>(
        &mut self,
        entries: impl IntoIterator<Item = &'e mut Entry>,
        staying: &HashSet<String>,
    ) -> io::Result<()> {
        let mut result = Ok(());
        for entry in entries.into_iter().filter(|entry| entry.marker().is_some_and(|marker| staying.contains(marker))) {
            entry.ticket.companions.retain(|(claimed, _)| *claimed != EntryFile::Marker);
            result = result.and(entry.append(&TicketLine::Claim(&entry.ticket), &mut self.syncs));
        }
        result.and(self.syncs.run())
    }

    /// At the start: finishes each claim that has moved a file, and drops the tickets of the rest.
    fn complete_claims(&mut self, entries: Vec<Entry>) -> io::Result<Vec<Entry>> {
        let mut begun = HashSet::new();
        for entry in &entries {
            begun.extend(entry.has_claimed(EntryFile::File)?.then(|| entry.marker().map(String::from)).flatten());
        }
        let (mut claimed, mut untaken) = (Vec::new(), Vec::new());
        for entry in entries {
            if entry.marker().is_some_and(|marker| begun.contains(marker)) && !entry.has_claimed(EntryFile::File)? {
                // If this fails, the file stays where a scan finds it.
                let _ = self.take(&entry, EntryFile::File, &entry.ticket.file);
            }
            if entry.has_claimed(EntryFile::File)? { claimed.push(entry) } else { untaken.push(entry) }
        }
        // A power cut can undo a claim and keep what was staged on another disk. Such parts are
        // only litter, so one that stays must not stop the start.
        untaken.iter().for_each(|entry| _ = self.clear_staged(entry));
        self.leave_markers(&mut claimed, &untaken.iter().filter_map(Entry::marker).map(String::from).collect())?;
        untaken.iter().try_for_each(Entry::discard)?;
        // Resuming tries again, and reports what fails.
        claimed.iter().for_each(|entry| _ = self.take_companions(entry));
        Ok(claimed)
    }

    fn write_ticket(&mut self, ready: &ReadyFile, work: &Arc<Dir>) -> Result<Entry, ClaimResult> {
        if self.filer.is_stopping() {
            return Err(ClaimResult::Changed);
        }
        if let Some(seen) = ready.checksum.as_ref().filter(|_| ready.doubts_checksum) {
            // DeadlineCursor where it lies, so that a new checksum file can still join it.
            let stated = checksum::read(self.open(seen)?, &ready.file.name)?;
            if ready.file.stamp.size <= self.filer.inbound.max_size
                && stated != Some(intaked_engine::hash(self.open(&ready.file)?, &self.filer.stop)?)
            {
                return Err(ClaimResult::Mismatched);
            }
        }
        let companions = [(EntryFile::Checksum, &ready.checksum), (EntryFile::Marker, &ready.marker)];
        let ticket = Ticket {
            version: VERSION,
            id: DeliveryId::generate(),
            name: escape::name(&ready.file.name),
            received_at: Timestamp::now(),
            file: (&ready.file).into(),
            companions: companions
                .into_iter()
                .filter_map(|(claimed, seen)| Some((claimed, seen.as_ref()?.into())))
                .collect(),
            retry: None,
            expects_line_end: self.hold_if_suspect(ready)?,
        };
        Ok(Entry::create(ticket, work, &mut self.syncs)?)
    }

    fn open(&self, seen: &SettledFile) -> Result<File, ClaimResult> {
        match self.filer.folder.dir.parent_of(&seen.name).and_then(|(folder, name)| folder.read(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(ClaimResult::Changed),
            opened => Ok(opened?.0),
        }
    }

    /// Leaves a file that seems cut off where its sender can resume it. For any other, returns
    /// whether the check is to take a missing final line end as a sign of that.
    fn hold_if_suspect(&self, ready: &ReadyFile) -> Result<bool, ClaimResult> {
        let (inbound, SettledFile { name, stamp }) = (&self.filer.inbound, &ready.file);
        if ready.is_abandoned || !UnconfirmedFile::may_be_suspect(inbound, name, stamp.size) {
            return Ok(ready.is_abandoned);
        }
        let Some(file) = UnconfirmedFile::read(inbound, name, &self.open(&ready.file)?, stamp.size)? else {
            return Ok(false);
        };
        let sender_ends_lines = file.sender_ends_lines(self.filer)?;
        match file.evidence(sender_ends_lines) {
            Some(evidence) if self.filer.waits_for_senders => Err(ClaimResult::Suspect(evidence)),
            _ => Ok(sender_ends_lines),
        }
    }

    /// Moves one file into the entry, if it is still the one that the ticket names.
    pub(super) fn take(&mut self, entry: &Entry, claimed: EntryFile, take: &SourceFile) -> io::Result<bool> {
        let path = escape::unescape_name(&take.path);
        let (folder, name) = match self.folders.origin(entry.ticket.retry.is_some())?.parent_of(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(false),
            found => found?,
        };
        // Any checksum file will do: it is held against the bytes, whatever its stamp.
        if !folder.stat(name)?.is_some_and(|stat| {
            stat.kind == FileKind::File && (stat.stamp == take.stamp || claimed == EntryFile::Checksum)
        }) {
            return Ok(false);
        }
        // Held across the rename, so that no other file can get its inode number.
        let held = (claimed == EntryFile::File).then(|| folder.read(name)).transpose()?;
        let has_writer = |file| self.filer.folder.writer(&folder, file) == Writer::Open;
        if held.as_ref().is_some_and(|(file, stat)| stat.stamp != take.stamp || has_writer(file)) {
            return Ok(false);
        }
        let target = entry.claimed(claimed);
        folder.rename(name, &entry.work, &target)?;
        self.syncs.add_folder(&folder);
        self.syncs.add_folder(&entry.work);
        // A rename takes whatever has the name by then. Another upload settles afresh in the
        // check; anything that is no file goes back.
        if entry.work.stat(&target)?.is_some_and(|stat| stat.kind != FileKind::File) {
            return entry.work.rename(&target, &folder, name).map(|()| false);
        }
        Ok(true)
    }

    pub(super) fn take_companions(&mut self, entry: &Entry) -> io::Result<()> {
        for (claimed, take) in &entry.ticket.companions {
            if !entry.has_claimed(*claimed)? {
                self.take(entry, *claimed, take)?;
            }
        }
        Ok(())
    }

    pub(super) fn complete_claim(&mut self, entry: &Entry) -> Result<(), Delay> {
        // The file itself is taken only at the start: later, the tracker may have given it out again.
        if !entry.has_claimed(EntryFile::File)? {
            return Err(Delay::Gone);
        }
        // The renames of an earlier try may not have been synced.
        self.syncs.add_folder(&entry.work);
        self.syncs.add_folder(&self.folders.origin(entry.ticket.retry.is_some())?);
        Ok(self.take_companions(entry)?)
    }
}
