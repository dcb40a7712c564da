//! The first step: moves a file and its companions into the work folder, which frees their names
//! for the next upload.
//!
//! The tickets of a whole batch are durable before the first rename, and files are moved before their
//! companions. Recovery can therefore always finish a claim, and a marker never stays in the inbound after
//! its files have left.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use jiff::Timestamp;

use super::checksum;
use super::entry::{Delay, Entry};
use super::folders::Origin;
use super::task::Handover;
use super::ticket::{EntryFile, SourceFile, Ticket, TicketLine, VERSION};
use super::truncation::UnvouchedFile;
use crate::spool::{Dir, FileKind, WriterStatus};
use crate::watch::{ClaimResult, ReadyFile, SettledFile};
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
    fn from(settled: &SettledFile) -> Self {
        Self { path: escape::name(&settled.name), stamp: settled.stamp }
    }
}

impl Entry {
    pub(super) fn marker(&self) -> Option<&str> {
        self.ticket
            .companions
            .iter()
            .find(|(entry_file, _)| *entry_file == EntryFile::Marker)
            .map(|(_, source)| &*source.path)
    }
}

impl Handover<'_> {
    pub(super) fn claim(&mut self, batch: Vec<ReadyFile>) -> Vec<Entry> {
        // While the database is away, files stay where they are.
        let confirmed = self.filer.ledger.confirm_epoch().map_err(io::Error::from);
        let work = confirmed.and_then(|()| self.folders.work(Origin::Inbound, &mut self.syncs));
        let work = work.map_err(|error| error.to_string());
        let (mut not_claimed, mut ticketed) = (Vec::new(), Vec::new());
        for ready in batch {
            match work.clone().map_err(ClaimResult::Failed).and_then(|work| self.write_ticket(&ready, &work)) {
                Ok(entry) => ticketed.push((ready, entry)),
                Err(refusal) => not_claimed.push((ready, refusal)),
            }
        }
        let markers = |not_claimed: &[(ReadyFile, ClaimResult)]| -> HashSet<_> {
            not_claimed.iter().filter_map(|(ready, _)| Some(escape::name(&ready.marker.as_ref()?.name))).collect()
        };
        let ticketed_entries = ticketed.iter_mut().map(|(_, entry)| entry);
        let synced = self.leave_markers(ticketed_entries, &markers(&not_claimed)).map_err(|error| error.to_string());

        let (mut claimed, mut unused_entries) = (Vec::new(), Vec::new());
        for (ready, entry) in ticketed {
            let is_behind = self.filer.inbound.ordered && !not_claimed.is_empty();
            let is_claimed = match &synced {
                Err(cause) => Err(ClaimResult::Failed(cause.clone())),
                Ok(()) if is_behind => Ok(false),
                Ok(()) => self.claim_file(&entry, EntryFile::File, &entry.ticket.file).map_err(ClaimResult::from),
            };
            if let Ok(true) = is_claimed {
                self.result.claim_results.push((ready, ClaimResult::Claimed));
                claimed.push(entry);
            } else {
                not_claimed.push((ready, is_claimed.err().unwrap_or(ClaimResult::Changed)));
                unused_entries.push(entry);
            }
        }
        if !unused_entries.is_empty() {
            claimed = self
                .step_together(claimed, |handover, claimed| handover.leave_markers(claimed, &markers(&not_claimed)));
        }
        for entry in unused_entries {
            match self.filer.has_file(&entry, EntryFile::File) {
                Ok(false) => _ = entry.discard(),
                // The rename may have happened despite the error. Resuming the entry finds out.
                _ => self.postpone(entry, Delay::Unsettled { doubtful: false }),
            }
        }
        if not_claimed.iter().any(|(_, result)| matches!(result, ClaimResult::Failed(_))) && self.filer.is_leaving() {
            not_claimed.iter_mut().for_each(|(_, result)| *result = ClaimResult::Changed);
        }
        self.result.claim_results.append(&mut not_claimed);
        self.step_each(claimed, |handover, entry| handover.claim_companions(entry))
    }

    /// Removes the markers in `staying` from the tickets, and runs the pending syncs. A marker must stay in
    /// the inbound for as long as one of its files does, or that file would wait for ever.
    pub(super) fn leave_markers<'e>(
        &mut self,
        entries: impl IntoIterator<Item = &'e mut Entry>,
        staying: &HashSet<String>,
    ) -> io::Result<()> {
        let mut result = Ok(());
        for entry in entries.into_iter().filter(|entry| entry.marker().is_some_and(|marker| staying.contains(marker))) {
            entry.ticket.companions.retain(|(entry_file, _)| *entry_file != EntryFile::Marker);
            result = result.and(entry.append(&TicketLine::Claim(&entry.ticket), &mut self.syncs));
        }
        result.and(self.syncs.run())
    }

    fn write_ticket(&mut self, ready: &ReadyFile, work: &Arc<Dir>) -> Result<Entry, ClaimResult> {
        if self.filer.is_stopping() {
            return Err(ClaimResult::Changed);
        }
        if let Some(settled) = ready.checksum.as_ref().filter(|_| ready.checksum_may_be_stale) {
            // The file is compared while it is still in the inbound, so that a newer checksum file can still
            // arrive for it.
            let stated = checksum::read(self.open(settled)?, &ready.file.name)?;
            if ready.file.stamp.size <= self.filer.inbound.max_size
                && stated != Some(intaked_engine::hash(self.open(&ready.file)?, &self.filer.stop)?)
            {
                return Err(ClaimResult::ChecksumMismatch);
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
                .filter_map(|(entry_file, settled)| Some((entry_file, settled.as_ref()?.into())))
                .collect(),
            retry: None,
            gap_release: None,
            is_given_up: false,
            expects_line_end: self.hold_if_truncated(ready)?,
        };
        Ok(Entry::create(ticket, work, self.filer.epoch_number(), &mut self.syncs)?)
    }

    fn open(&self, settled: &SettledFile) -> Result<File, ClaimResult> {
        match self.filer.folder.dir.parent_of(&settled.name).and_then(|(folder, name)| folder.read(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(ClaimResult::Changed),
            opened => Ok(opened?.0),
        }
    }

    /// Refuses to claim a file that seems truncated, so that its sender can resume the upload. For any other
    /// file, returns whether the check is to treat a missing final line end as truncation.
    fn hold_if_truncated(&self, ready: &ReadyFile) -> Result<bool, ClaimResult> {
        let inbound = &self.filer.inbound;
        let SettledFile { name, stamp } = &ready.file;
        if ready.is_abandoned || !UnvouchedFile::may_be_truncated(inbound, name, stamp.size) {
            return Ok(ready.is_abandoned);
        }
        let Some(file) = UnvouchedFile::read(inbound, name, &self.open(&ready.file)?, stamp.size)? else {
            return Ok(false);
        };
        let sender_ends_lines = file.sender_ends_lines(self.filer)?;
        match file.evidence(sender_ends_lines) {
            Some(evidence) if self.filer.waits_for_resume => Err(ClaimResult::MaybeTruncated(evidence)),
            _ => Ok(sender_ends_lines),
        }
    }

    /// Moves one file into the entry, if it is still the one that the ticket names.
    pub(super) fn claim_file(&mut self, entry: &Entry, entry_file: EntryFile, source: &SourceFile) -> io::Result<bool> {
        let path = escape::unescape_name(&source.path);
        let (folder, name) = match self.folders.origin(entry.ticket.origin())?.parent_of(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(false),
            found => found?,
        };
        // A checksum file may have changed since the ticket was written, because the check compares it with
        // the file's bytes anyway.
        if !folder.stat(name)?.is_some_and(|stat| {
            stat.kind == FileKind::File && (stat.stamp == source.stamp || entry_file == EntryFile::Checksum)
        }) {
            return Ok(false);
        }
        // The file stays open across the rename, so that no other file can get its inode number.
        let open_file = (entry_file == EntryFile::File).then(|| folder.read(name)).transpose()?;
        let has_writer = |file| self.filer.folder.writer(&folder, file) == WriterStatus::Open;
        if open_file.as_ref().is_some_and(|(file, stat)| stat.stamp != source.stamp || has_writer(file)) {
            return Ok(false);
        }
        let target = entry.file_name(entry_file);
        folder.rename(name, &entry.work, &target)?;
        self.syncs.add_folder(&folder);
        self.syncs.add_folder(&entry.work);
        // The rename moves whatever has the name at that moment. If that is a newer upload, the check notices
        // and waits for it to settle. Anything that is not a regular file is moved back.
        if entry.work.stat(&target)?.is_some_and(|stat| stat.kind != FileKind::File) {
            return entry.work.rename(&target, &folder, name).map(|()| false);
        }
        Ok(true)
    }

    pub(super) fn claim_companions(&mut self, entry: &Entry) -> io::Result<()> {
        for (entry_file, source) in &entry.ticket.companions {
            if !entry.is_resumed || !self.filer.has_file(entry, *entry_file)? {
                self.claim_file(entry, *entry_file, source)?;
            }
        }
        Ok(())
    }

    pub(super) fn complete_claim(&mut self, entry: &Entry) -> Result<(), Delay> {
        // Only recovery at start-up may claim the file itself. Later, the tracker may have given the same
        // file to another task.
        if !self.filer.has_file(entry, EntryFile::File)? {
            return Err(Delay::Gone);
        }
        // The renames of an earlier try may not have been synced.
        self.syncs.add_folder(&entry.work);
        self.syncs.add_folder(&self.folders.origin(entry.ticket.origin())?);
        Ok(self.claim_companions(entry)?)
    }
}
