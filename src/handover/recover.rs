//! Finds the unfinished entries after a start or a takeover, and completes the claims that were interrupted.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use intaked_engine::report::escape::shown_path;

use super::entry::Entry;
use super::filer::Filer;
use super::folders::{Origin, epoch_folder, epoch_folders, work_folders};
use super::state::EntryState;
use super::task::Handover;
use super::ticket::EntryFile;
use crate::spool::Dir;
use crate::watch::Lane;

impl Filer {
    pub(super) fn recover(&self) -> io::Result<Vec<Entry>> {
        let mut handover = Handover::new(self, Lane::Large);
        handover.folders.work(Origin::Inbound, &mut handover.syncs)?;
        handover.syncs.run()?;
        let mut entries = Vec::new();
        for work in work_folders(&self.inbound)? {
            let work = self.own_part_of(work)?;
            let listing = Entry::read_all(&work, self.epoch_number())?;
            // A ticket or a plan could be missing from the listing because a later owner has moved it.
            self.ledger.confirm_epoch()?;
            listing.debris.iter().try_for_each(|name| work.remove(name))?;
            entries.extend(listing.entries);
        }
        let (undecided, mut decided): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| matches!(entry.state, EntryState::Claimed));
        for Entry { ticket, state, .. } in &mut decided {
            if let EntryState::Decided(decision) = state {
                decision.reservation = Some(handover.reserve_planned(ticket, &decision.plan));
            }
        }
        decided.extend(handover.recover_claims(undecided)?);
        decided.sort_by_key(Entry::id);
        self.fail_lost_requests(&decided);
        Ok(decided)
    }

    /// The folder within `work` that holds our entries.
    fn own_part_of(&self, work: Arc<Dir>) -> io::Result<Arc<Dir>> {
        match self.epoch_number() {
            Some(epoch) => epoch_folder(&work, epoch),
            None => match epoch_folders(&work)?.first() {
                None => Ok(work),
                Some(folder) => Err(io::Error::other(format!(
                    "hosts with a shared ledger serve it; set ledger in this config too, or stop them and remove {} \
                     once that is empty",
                    shown_path(folder.path())
                ))),
            },
        }
    }

    /// An operator's command waits for each request that was taken, even if a crash came before its claim.
    fn fail_lost_requests(&self, entries: &[Entry]) {
        for id in self.ledger.taken_requests(&self.inbound.name).unwrap_or_default() {
            if entries.iter().all(|entry| entry.id() != id || !entry.ticket.is_requested()) {
                let _ = self.ledger.fail_request(id, "the daemon stopped before it began; try again", None);
            }
        }
    }
}

impl Handover<'_> {
    /// Finishes each claim that has moved a file, and deletes the tickets of the others.
    fn recover_claims(&mut self, entries: Vec<Entry>) -> io::Result<Vec<Entry>> {
        let mut begun_markers = HashSet::new();
        for entry in &entries {
            if self.filer.has_file(entry, EntryFile::File)?
                && let Some(marker) = entry.marker()
            {
                begun_markers.insert(marker.to_owned());
            }
        }
        let (mut claimed, mut unused_entries) = (Vec::new(), Vec::new());
        for entry in entries {
            if entry.marker().is_some_and(|marker| begun_markers.contains(marker))
                && !self.filer.has_file(&entry, EntryFile::File)?
            {
                // If this fails, the file stays where a scan finds it.
                let _ = self.claim_file(&entry, EntryFile::File, &entry.ticket.file);
            }
            if self.filer.has_file(&entry, EntryFile::File)? { claimed.push(entry) } else { unused_entries.push(entry) }
        }
        // A power cut can undo a claim but keep the parts that were staged on another disk. Such leftovers
        // are harmless, so a failure to remove them must not stop the start-up.
        for entry in &unused_entries {
            let _ = self.clear_staged(entry);
        }
        self.leave_markers(&mut claimed, &unused_entries.iter().filter_map(Entry::marker).map(String::from).collect())?;
        unused_entries.iter().try_for_each(Entry::discard)?;
        // An error is ignored here, because resuming the entry tries again and reports it.
        for entry in &claimed {
            let _ = self.claim_companions(entry);
        }
        Ok(claimed)
    }
}
