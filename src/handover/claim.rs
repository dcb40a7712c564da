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

use super::folders::work_folders;
use super::ticket::{Claimed, Line, Take, Ticket, VERSION};
use super::truncation::Unvouched;
use super::{Desk, Entry, Run, Setback, checksum};
use crate::engine;
use crate::report::{DeliveryId, escape};
use crate::spool::{Dir, Kind, Writer};
use crate::watch::{Lane, Ready, Returned, Seen};

impl From<io::Error> for Returned {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock => Self::Changed,
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<&Seen> for Take {
    fn from(seen: &Seen) -> Self {
        Self { path: escape::name(&seen.name), stamp: seen.stamp }
    }
}

impl Desk {
    pub(super) fn recover(&self) -> io::Result<Vec<Entry>> {
        let mut run = Run::new(self, Lane::Large);
        run.folders.work(false, &mut run.syncs)?;
        run.syncs.run()?;
        let mut entries = Vec::new();
        for work in work_folders(&self.inbound)? {
            let (found, torn) = Entry::read_all(&work)?;
            torn.iter().try_for_each(|name| work.remove(name))?;
            entries.extend(found);
        }
        let (mut decided, undecided): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.plan.is_some());
        decided.iter_mut().for_each(|entry| run.reserve_planned(entry));
        decided.extend(run.complete_claims(undecided)?);
        decided.sort_by_key(Entry::id);
        Ok(decided)
    }
}

impl Entry {
    fn marker(&self) -> Option<&str> {
        self.ticket.companions.iter().find(|(claimed, _)| *claimed == Claimed::Marker).map(|(_, take)| &*take.path)
    }
}

impl Run<'_> {
    pub(super) fn claim(&mut self, batch: Vec<Ready>) -> Vec<Entry> {
        let work = self.folders.work(false, &mut self.syncs).map_err(|error| error.to_string());
        let (mut left, mut ticketed) = (Vec::new(), Vec::new());
        for ready in batch {
            match work.clone().map_err(Returned::Failed).and_then(|work| self.write_ticket(&ready, &work)) {
                Ok(entry) => ticketed.push((ready, entry)),
                Err(returned) => left.push((ready, returned)),
            }
        }
        let markers = |left: &[(Ready, Returned)]| -> HashSet<_> {
            left.iter().filter_map(|(ready, _)| Some(escape::name(&ready.marker.as_ref()?.name))).collect()
        };
        let ticketed_entries = ticketed.iter_mut().map(|(_, entry)| entry);
        let synced = self.leave_markers(ticketed_entries, &markers(&left)).map_err(|error| error.to_string());

        let (mut claimed, mut untaken) = (Vec::new(), Vec::new());
        for (ready, entry) in ticketed {
            let is_behind = self.desk.inbound.ordered && !left.is_empty();
            let take = |()| Ok(!is_behind && self.take(&entry, Claimed::File, &entry.ticket.file)?);
            match synced.clone().map_err(Returned::Failed).and_then(take) {
                Ok(true) => {
                    self.done.returned.push((ready, Returned::Claimed));
                    claimed.push(entry);
                }
                refused => {
                    left.push((ready, refused.err().unwrap_or(Returned::Changed)));
                    untaken.push(entry);
                }
            }
        }
        if !untaken.is_empty() {
            claimed = self.all(claimed, |run, claimed| run.leave_markers(claimed, &markers(&left)));
        }
        for entry in untaken {
            match entry.has_claimed(Claimed::File) {
                Ok(false) => _ = entry.discard(),
                // The rename may have happened all the same; resuming finds out.
                _ => self.set_back(entry, Setback::Unsettled { doubtful: false }),
            }
        }
        self.done.returned.append(&mut left);
        self.each(claimed, |run, entry| run.take_companions(entry))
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
            entry.ticket.companions.retain(|(claimed, _)| *claimed != Claimed::Marker);
            result = result.and(entry.append(&Line::Claim(&entry.ticket), &mut self.syncs));
        }
        result.and(self.syncs.run())
    }

    /// At the start: finishes each claim that has moved a file, and drops the tickets of the rest.
    fn complete_claims(&mut self, entries: Vec<Entry>) -> io::Result<Vec<Entry>> {
        let mut begun = HashSet::new();
        for entry in &entries {
            begun.extend(entry.has_claimed(Claimed::File)?.then(|| entry.marker().map(String::from)).flatten());
        }
        let (mut claimed, mut untaken) = (Vec::new(), Vec::new());
        for entry in entries {
            if entry.marker().is_some_and(|marker| begun.contains(marker)) && !entry.has_claimed(Claimed::File)? {
                // If this fails, the file stays where a scan finds it.
                let _ = self.take(&entry, Claimed::File, &entry.ticket.file);
            }
            if entry.has_claimed(Claimed::File)? { claimed.push(entry) } else { untaken.push(entry) }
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

    fn write_ticket(&mut self, ready: &Ready, work: &Arc<Dir>) -> Result<Entry, Returned> {
        if self.desk.is_stopping() {
            return Err(Returned::Changed);
        }
        if let Some(seen) = ready.checksum.as_ref().filter(|_| ready.doubts_checksum) {
            // Judged where it lies, so that a new checksum file can still join it.
            let stated = checksum::read(self.open(seen)?, &ready.file.name)?;
            if ready.file.stamp.size <= self.desk.inbound.max_size
                && stated != Some(engine::hash(self.open(&ready.file)?, &self.desk.stop)?)
            {
                return Err(Returned::Mismatched);
            }
        }
        let companions = [(Claimed::Checksum, &ready.checksum), (Claimed::Marker, &ready.marker)];
        let ticket = Ticket {
            version: VERSION,
            id: DeliveryId::new(),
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

    fn open(&self, seen: &Seen) -> Result<File, Returned> {
        match self.desk.folder.dir.parent_of(&seen.name).and_then(|(folder, name)| folder.read(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Returned::Changed),
            opened => Ok(opened?.0),
        }
    }

    /// Leaves a file that seems cut off where its sender can resume it. For any other, returns
    /// whether the check is to take a missing final line end as a sign of that.
    fn hold_if_suspect(&self, ready: &Ready) -> Result<bool, Returned> {
        let (inbound, Seen { name, stamp }) = (&self.desk.inbound, &ready.file);
        if ready.is_abandoned || !Unvouched::may_be_suspect(inbound, name, stamp.size) {
            return Ok(ready.is_abandoned);
        }
        let Some(file) = Unvouched::read(inbound, name, &self.open(&ready.file)?, stamp.size)? else {
            return Ok(false);
        };
        let sender_ends_lines = file.sender_ends_lines(self.desk)?;
        match file.evidence(sender_ends_lines) {
            Some(evidence) if self.desk.waits_for_senders => Err(Returned::Suspect(evidence)),
            _ => Ok(sender_ends_lines),
        }
    }

    /// Moves one file into the entry, if it is still the one that the ticket names.
    pub(super) fn take(&mut self, entry: &Entry, claimed: Claimed, take: &Take) -> io::Result<bool> {
        let path = escape::unescape_name(&take.path);
        let (folder, name) = match self.folders.origin(entry.ticket.retry.is_some())?.parent_of(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(false),
            found => found?,
        };
        // Any checksum file will do: it is held against the bytes, whatever its stamp.
        if !folder
            .stat(name)?
            .is_some_and(|stat| stat.kind == Kind::File && (stat.stamp == take.stamp || claimed == Claimed::Checksum))
        {
            return Ok(false);
        }
        // Held across the rename, so that no other file can get its inode number.
        let held = (claimed == Claimed::File).then(|| folder.read(name)).transpose()?;
        let has_writer = |file| self.desk.folder.writer(&folder, file) == Writer::Open;
        if held.as_ref().is_some_and(|(file, stat)| stat.stamp != take.stamp || has_writer(file)) {
            return Ok(false);
        }
        let target = entry.claimed(claimed);
        folder.rename(name, &entry.work, &target)?;
        self.syncs.add_folder(&folder);
        self.syncs.add_folder(&entry.work);
        // A rename takes whatever has the name by then. Another upload settles afresh in the
        // check; anything that is no file goes back.
        if entry.work.stat(&target)?.is_some_and(|stat| stat.kind != Kind::File) {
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

    pub(super) fn complete_claim(&mut self, entry: &Entry) -> Result<(), Setback> {
        // The file itself is taken only at the start: later, the tracker may have given it out again.
        if !entry.has_claimed(Claimed::File)? {
            return Err(Setback::Gone);
        }
        // The renames of an earlier try may not have been synced.
        self.syncs.add_folder(&entry.work);
        self.syncs.add_folder(&self.folders.origin(entry.ticket.retry.is_some())?);
        Ok(self.take_companions(entry)?)
    }
}
