//! The third step: puts all that is to be published on its destination's mount, so that
//! publishing takes nothing but renames.

use std::fs::{File, FileTimes};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::fchown;

use jiff::Timestamp;

use super::check::CheckedFile;
use super::entry::{Delay, Entry};
use super::names::Naming;
use super::reservation::Reservation;
use super::state::{Decision, Durability, EntryState, OutOfOrder};
use super::task::Handover;
use super::ticket::{Destination, EntryFile, Part, PartKind, Plan, Staged, TicketLine};
use crate::spool::{Stat, Syncs, Writer, check_write_back, explain, failpoint};
use intaked_engine::report::{Delivery, Finding, Outcome, Reason, Report, escape};

impl Handover<'_> {
    pub(super) fn stage(&mut self, entry: &mut Entry, mut checked: CheckedFile) -> Result<(), Delay> {
        let mut reservation = Reservation::new(entry.id(), &self.filer.in_flight);
        let repeat = if checked.reason.is_none() { self.find_duplicate(entry, &checked.report)? } else { None };
        if let Some(repeat) = repeat.filter(|repeat| repeat.is_refused) {
            checked.report.add_first(Finding::on_file(
                "duplicate",
                format!("the same bytes were accepted before, as delivery {}", repeat.of),
            ));
            checked.reason = Some(Reason::Duplicate);
        }
        if checked.reason.is_some() && checked.output.take().is_some() {
            checked.report.output = None;
            self.clear_staged(entry)?;
        }
        let written = checked.output.take();
        let outcome = match (&checked.reason, &written) {
            (Some(_), _) => Outcome::Quarantined,
            (None, Some(_)) if checked.report.records.invalid > 0 => Outcome::Partial,
            (None, _) => Outcome::Accepted,
        };
        let places = places(entry, outcome, written.is_some());
        let (inbound, path) = (&self.filer.inbound, escape::unescape_name(&entry.ticket.name));
        let naming =
            Naming::new(&path, written.as_ref().map(|written| written.format), inbound.names.checksum.as_ref());
        // Each place has its own say: yesterday's original must not cost today's output its name.
        let mut named = Vec::new();
        for together in places.chunk_by(|a, b| a.1 == b.1) {
            let naming = self.choose_name(naming.clone(), together, &mut reservation)?;
            named.extend(together.iter().map(|&(role, place)| (role, place, escape::name(naming.path(role)))));
        }

        let mut parts = Vec::new();
        for (role, place, path) in named {
            let staged = match role {
                PartKind::Delivered => self.stage_delivered(entry, &checked, place)?,
                PartKind::Checksum => {
                    let (file, stat) = entry.work.read(entry.claimed(EntryFile::Checksum))?;
                    let writer = self.filer.folder.writer(&entry.work, &file);
                    self.stage_claimed(entry, EntryFile::Checksum, (&file, stat, writer), role, place)?.0
                }
                _ => role.into(),
            };
            parts.push(Part { role, staged, place, folder: self.folders.get(place)?.identity(), path });
        }
        if let Some(written) = written {
            self.syncs.add_file(&self.folders.get(Destination::Accepted)?, written.rows);
            match (self.folders.get(Destination::Quarantine)?, outcome) {
                (quarantine, Outcome::Partial) => self.syncs.add_file(&quarantine, written.rejected),
                (quarantine, _) => quarantine.remove(Staged::from(PartKind::Rejected).name(entry.id()))?,
            }
        }
        let retry = entry.ticket.retry.clone();
        checked.report.delivery = Some(Delivery {
            id: entry.id(),
            inbound: inbound.name.clone(),
            outcome,
            reason: checked.reason,
            stored_as: String::new(),
            original: entry.ticket.rows_of().map(|(_, original)| original.path.clone()),
            rejected: None,
            duplicate_of: repeat.map(|repeat| repeat.of),
            retry_of: retry.as_ref().map(|retry| retry.of),
            released: retry.and_then(|retry| retry.release).filter(|_| outcome != Outcome::Quarantined),
            received_at: entry.ticket.received_at,
            filed_at: Timestamp::now(),
        });
        let line_end = checked.line_end.filter(|_| outcome != Outcome::Quarantined);
        let mut plan = Plan { report: checked.report, parts, outdated: Vec::new(), line_end };
        self.stage_report(&mut plan, self.mode_of_own(checked.stat))?;
        let (durability, reservation) = (Durability::InMemory, Some(reservation));
        entry.state =
            EntryState::Decided(Box::new(Decision { plan, durability, reservation, published_parts: Some(0) }));
        Ok(())
    }

    /// Writes the plan's paths into its report, and stages that.
    pub(super) fn stage_report(&mut self, plan: &mut Plan, mode: u32) -> io::Result<()> {
        let Plan { report: Report { delivery: Some(delivery), output, .. }, parts, .. } = plan else {
            return Err(OutOfOrder.into());
        };
        let path = |role| parts.iter().find(|part| part.role == role).map(|part| part.path.clone());
        delivery.stored_as = path(PartKind::Output).or(path(PartKind::Delivered)).unwrap_or_default();
        delivery.rejected = path(PartKind::Rejected);
        if let Some(output) = output {
            output.name.clone_from(&delivery.stored_as);
            delivery.original = path(PartKind::Delivered).or(delivery.original.take());
        }
        let id = delivery.id;
        let mut bytes = serde_json::to_vec_pretty(&plan.report)?;
        bytes.push(b'\n');
        for part in plan.parts.iter().filter(|part| part.role == PartKind::Report) {
            let (folder, name) = (self.folders.get(part.place)?, part.staged.name(id));
            let file = folder.create(&name, mode)?;
            folder.write(&name, &file, &bytes)?;
            self.syncs.add_file(&folder, file);
        }
        Ok(())
    }

    fn stage_delivered(
        &mut self,
        entry: &mut Entry,
        checked: &CheckedFile,
        place: Destination,
    ) -> Result<Staged, Delay> {
        let (staged, sha256) = self.stage_claimed(
            entry,
            EntryFile::File,
            (&checked.file, checked.stat, checked.writer),
            PartKind::Delivered,
            place,
        )?;
        if let Some(copied) = sha256 {
            entry.confirm_unchanged(&self.filer.folder, checked)?;
            if checked.report.file.sha256.as_ref().is_some_and(|checked| *checked != copied) {
                return Err(Delay::Unsettled { doubtful: true });
            }
        }
        Ok(staged)
    }

    /// Returns the hash too, if it made a copy.
    fn stage_claimed(
        &mut self,
        entry: &Entry,
        claimed: EntryFile,
        source: (&File, Stat, Writer),
        role: PartKind,
        place: Destination,
    ) -> io::Result<(Staged, Option<String>)> {
        let ((mut file, stat, writer), folder, mode) = (source, self.folders.get(place)?, self.filer.inbound.mode);
        // Through another link or an open descriptor, a partner could change accepted bytes.
        let is_out_of_reach = stat.is_only_link && writer == Writer::Closed;
        if entry.work.shares_mount(&folder) && is_out_of_reach && mode.is_none() && entry.synced_as.is_none() {
            return Ok((Staged::Claimed(claimed), None));
        }
        let name = Staged::from(role).name(entry.id());
        let copy = folder.create(&name, mode.unwrap_or(stat.mode))?;
        file.rewind()?;
        let copied = failpoint::step("copy").and_then(|()| intaked_engine::hash(Tee(file, &copy), &self.filer.stop));
        let sha256 = copied.map_err(|error| explain("write", &folder.path().join(&name), error))?;
        // As with `mv`, what we may not keep is let go.
        let _ = file.metadata().and_then(|source| copy.set_times(FileTimes::new().set_modified(source.modified()?)));
        if mode.is_none() {
            let _ =
                fchown(&copy, Some(stat.owner), Some(stat.group)).or_else(|_| fchown(&copy, None, Some(stat.group)));
        }
        self.syncs.add_file(&folder, copy);
        Ok((role.into(), Some(sha256)))
    }

    /// Adds the claimed files that are published as they are to the next sync, as the sender's
    /// program may never have synced them. If that sync fails, the next try stages copies.
    pub(super) fn begin_sync_of_claimed(&mut self, entry: &mut Entry) -> io::Result<()> {
        let EntryState::Decided(decision) = &entry.state else { return entry.state.expect_published() };
        let Decision { plan, durability: Durability::InMemory, .. } = &**decision else { return Ok(()) };
        for part in plan.parts.iter().filter(|part| matches!(part.staged, Staged::Claimed(_))) {
            if entry.synced_as.is_none() {
                // The line need only outlive the process: after a reboot, a check reads what the disk has.
                entry.append(&TicketLine::Syncing(plan.report.file.sha256.clone()), &mut Syncs::default())?;
                entry.synced_as = Some(plan.report.file.sha256.clone());
            }
            // This task opened the destination, so it hears of every later failure on that disk.
            let (folder, name) = (self.folders.get(part.place)?, part.staged.name(entry.id()));
            let (file, _) = entry.work.read(&name)?;
            check_write_back(&file).map_err(|error| explain("sync", &entry.work.path().join(&name), error))?;
            self.syncs.add_file(&folder, file);
        }
        Ok(())
    }

    /// Removes what an entry without a plan has staged. A folder that is gone holds nothing.
    pub(super) fn clear_staged(&mut self, entry: &Entry) -> io::Result<()> {
        let places = [Destination::Accepted, Destination::Quarantine]
            .into_iter()
            .chain(self.filer.inbound.paths.originals.as_ref().map(|_| Destination::Originals));
        for place in places {
            let folder = match self.folders.get(place) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                folder => folder?,
            };
            for name in (0..=Staged::SECOND_REPORT).map(|number| Staged::Numbered(number).name(entry.id())) {
                // Looking first: on a read-only mount even a name that isn't there cannot be removed.
                if folder.stat(&name)?.is_some() {
                    folder.remove(&name)?;
                    self.syncs.add_folder(&folder);
                }
            }
        }
        Ok(())
    }
}

/// The parts in the order of publishing: the report next to last, what consumers wait for last.
fn places(entry: &Entry, outcome: Outcome, has_output: bool) -> Vec<(PartKind, Destination)> {
    let (has_checksum, has_original) =
        (entry.came_with(EntryFile::Checksum), has_output && entry.ticket.rows_of().is_none());
    let main = if outcome == Outcome::Quarantined { Destination::Quarantine } else { Destination::Accepted };
    let parts = [
        has_checksum.then_some((PartKind::Checksum, if has_output { Destination::Originals } else { main })),
        has_original.then_some((PartKind::Delivered, Destination::Originals)),
        (outcome == Outcome::Partial).then_some((PartKind::Rejected, Destination::Quarantine)),
        Some((PartKind::Report, main)),
        Some((if has_output { PartKind::Output } else { PartKind::Delivered }, main)),
    ];
    parts.into_iter().flatten().collect()
}

/// Writes what is read through it.
struct Tee<'a>(&'a File, &'a File);

impl Read for Tee<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(out)?;
        self.1.write_all(&out[..length]).map(|()| length)
    }
}
