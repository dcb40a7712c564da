//! The third step: puts every part on the mount of its destination, so that publishing needs only renames.

use std::cell::LazyCell;
use std::fs::{File, FileTimes, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{PermissionsExt, fchown};

use jiff::Timestamp;

use super::entry::{Delay, Entry, SyncAttempt};
use super::names::PartNames;
use super::reservation::Reservation;
use super::state::{Decision, Durability, EntryState, OutOfOrder};
use super::task::Handover;
use super::ticket::{EntryFile, Part, PartKind, Plan, Staged, TicketLine};
use super::validate::CheckedFile;
use crate::config::Destination;
use crate::receipt::Receipt;
use crate::spool::{PendingSyncs, Stat, WriterStatus, check_write_back, failpoint, with_path_context};
use intaked_engine::OutputFormat;
use intaked_engine::report::{Delivery, DeliveryId, Finding, Outcome, Reason, Report, escape};

impl Handover<'_> {
    pub(super) fn stage(&mut self, entry: &mut Entry, mut checked: CheckedFile) -> Result<(), Delay> {
        let mut reservation = self.filer.new_reservation(entry.id());
        let series = if checked.reason.is_none() { self.enter_series(entry)? } else { None };
        let duplicate = if checked.reason.is_none() { self.find_duplicate(entry, &checked.report)? } else { None };
        if let Some(duplicate) = duplicate.filter(|duplicate| duplicate.is_refused) {
            checked.report.add_first(Finding::on_file(
                "duplicate",
                format!("the same content was accepted before, as delivery {}", duplicate.of),
            ));
            checked.reason = Some(Reason::Duplicate);
        }
        let series = series.filter(|_| checked.reason.is_none());
        let series = series.map(|series| self.judge_series(entry, series, &mut checked)).transpose()?;
        if series.is_some() && checked.reason.is_some() {
            reservation.release_hash();
        }
        let has_steps = self
            .filer
            .inbound
            .route(&escape::unescape_name(&entry.ticket.name))
            .is_some_and(|route| route.steps.change_bytes());
        if checked.reason.is_some() && (checked.output.take().is_some() || has_steps) {
            (checked.report.output, checked.content) = (None, None);
            self.clear_staged(entry)?;
        }
        let output = checked.output.take();
        let content = checked.content.take();
        let outcome = match (&checked.reason, &output) {
            (Some(_), _) => Outcome::Quarantined,
            (None, Some(_)) if checked.report.records.invalid > 0 => Outcome::Partial,
            (None, _) => Outcome::Accepted,
        };
        let output_format = output.as_ref().map(|output| output.format);
        let mut parts = Vec::new();
        for (kind, destination, path) in
            self.name_parts(entry, outcome, (output_format, content.is_some()), &mut reservation)?
        {
            let staged = match kind {
                PartKind::Delivered => self.stage_delivered(entry, &checked, destination)?,
                PartKind::Checksum => self.stage_checksum(entry, destination)?,
                // Its name is reserved all the same, so that no earlier list stays beside the new receipt.
                PartKind::Problems if checked.report.valid => continue,
                _ => kind.into(),
            };
            parts.push(Part { kind, staged, destination, folder: self.folders.identity(destination)?, path });
        }
        if let (Some(content), None) = (content, &output) {
            // File systems without modes refuse.
            let _ = content.set_permissions(Permissions::from_mode(self.mode_for_own_files(checked.stat)));
            self.syncs.add_file(&self.folders.staging(Destination::Accepted)?, content);
        }
        if let Some(output) = output {
            self.syncs.add_file(&self.folders.staging(Destination::Accepted)?, output.rows);
            match (self.folders.staging(Destination::Quarantine)?, outcome) {
                (quarantine, Outcome::Partial) => self.syncs.add_file(&quarantine, output.rejected),
                (quarantine, _) => quarantine.remove(Staged::from(PartKind::Rejected).name(entry.id()))?,
            }
        }
        let retry = entry.ticket.retry.clone();
        checked.report.delivery = Some(Delivery {
            id: entry.id(),
            inbound: self.filer.inbound.name.clone(),
            outcome,
            reason: checked.reason,
            stored_as: String::new(),
            original: entry.ticket.rows_retry().map(|(_, original)| original.path.clone()),
            rejected: None,
            receipt: None,
            duplicate_of: duplicate.map(|duplicate| duplicate.of),
            rows_only: entry.ticket.rows_retry().is_some(),
            retry_of: retry.as_ref().map(|retry| retry.of),
            released: (entry.ticket.gap_release.clone().or(retry.and_then(|retry| retry.release)))
                .filter(|_| outcome != Outcome::Quarantined),
            series,
            received_at: entry.ticket.received_at,
            filed_at: Timestamp::now(),
        });
        let line_end = checked.line_end.filter(|_| outcome != Outcome::Quarantined);
        self.stage_receipts(entry, &checked.report, &parts)?;
        let excerpt = std::mem::take(&mut checked.report.excerpt);
        let mut plan = Plan { report: checked.report, excerpt, parts, stale_reports: Vec::new(), line_end };
        self.stage_report(&mut plan, self.mode_for_own_files(checked.stat))?;
        let durability = Durability::InMemory;
        let reservation = Some(reservation);
        entry.state =
            EntryState::Decided(Box::new(Decision { plan, durability, reservation, published_parts: Some(0) }));
        Ok(())
    }

    /// Lists the delivery's parts in the order of publishing, and reserves a path for each.
    fn name_parts(
        &mut self,
        entry: &Entry,
        outcome: Outcome,
        (output_format, has_content): (Option<OutputFormat>, bool),
        reservation: &mut Reservation,
    ) -> io::Result<Vec<(PartKind, Destination, String)>> {
        let path = escape::unescape_name(&entry.ticket.name);
        let plain = PartNames::new(&path, output_format, self.filer.inbound.name_rules.checksum.as_ref())
            .with_content(has_content);
        // A partner may be able to remove what is staged in `receipts`, which makes the entry start over. So
        // those parts come first, when nothing else is published yet.
        let receipts = [PartKind::Problems, PartKind::Receipt].map(|kind| (kind, Destination::Receipts));
        let mut parts = if self.filer.inbound.paths.receipts.is_some() { receipts.to_vec() } else { Vec::new() };
        parts.extend(parts_to_publish(entry, outcome, plain.main_part()));
        let mut named = Vec::new();
        // Names are chosen for each destination separately, so that yesterday's file in `originals` does not
        // force an id into the name of today's output.
        for same_destination in parts.chunk_by(|(_, a), (_, b)| a == b) {
            let plain = plain.clone().in_destination(same_destination[0].1);
            let naming = self.choose_name(&entry.ticket, plain, same_destination, reservation)?;
            for &(kind, destination) in same_destination {
                named.push((kind, destination, escape::name(naming.path(kind))));
            }
        }
        Ok(named)
    }

    /// Writes the plan's paths into its report, and stages the report.
    pub(super) fn stage_report(&mut self, plan: &mut Plan, mode: u32) -> io::Result<()> {
        let Plan { report: Report { delivery: Some(delivery), output, .. }, parts, .. } = plan else {
            return Err(OutOfOrder.into());
        };
        let path = |kind| parts.iter().find(|part| part.kind == kind).map(|part| part.path.clone());
        delivery.stored_as =
            path(PartKind::Output).or(path(PartKind::Content)).or(path(PartKind::Delivered)).unwrap_or_default();
        delivery.rejected = path(PartKind::Rejected);
        delivery.receipt = path(PartKind::Receipt);
        if let Some(output) = output {
            output.name.clone_from(&delivery.stored_as);
        }
        if output.is_some() || path(PartKind::Content).is_some() {
            delivery.original = path(PartKind::Delivered).or(delivery.original.take());
        }
        let id = delivery.id;
        let mut bytes = serde_json::to_vec_pretty(&plan.report)?;
        bytes.push(b'\n');
        let mut reports = plan.parts.iter().filter(|part| part.kind == PartKind::Report);
        reports.try_for_each(|part| self.stage_bytes(id, part, &bytes, mode))
    }

    fn stage_receipts(&mut self, entry: &Entry, report: &Report, parts: &[Part]) -> io::Result<()> {
        // The partner is neither its owner nor, as a rule, in its group. The folder's mode decides who gets to it.
        const MODE: u32 = 0o644;
        let receipt = LazyCell::new(|| Receipt::new(report));
        parts.iter().try_for_each(|part| match part.kind {
            PartKind::Receipt => self.stage_bytes(entry.id(), part, receipt.page().as_bytes(), MODE),
            PartKind::Problems => self.stage_bytes(entry.id(), part, &receipt.problems_csv(), MODE),
            _ => Ok(()),
        })
    }

    fn stage_bytes(&mut self, id: DeliveryId, part: &Part, bytes: &[u8], mode: u32) -> io::Result<()> {
        let folder = self.folders.staging(part.destination)?;
        let name = part.staged.name(id);
        let file = folder.create(&name, mode)?;
        folder.write(&name, &file, bytes)?;
        self.syncs.add_file(&folder, file);
        Ok(())
    }

    fn stage_delivered(
        &mut self,
        entry: &mut Entry,
        checked: &CheckedFile,
        destination: Destination,
    ) -> Result<Staged, Delay> {
        let (staged, sha256) = self.stage_claimed(
            entry,
            EntryFile::File,
            (&checked.file, checked.stat, checked.writer),
            PartKind::Delivered,
            destination,
        )?;
        if let Some(copied) = sha256 {
            entry.confirm_unchanged(&self.filer.folder, checked)?;
            if checked.report.file.sha256.as_ref().is_some_and(|checked| *checked != copied) {
                return Err(Delay::Unsettled { doubtful: true });
            }
        }
        Ok(staged)
    }

    fn stage_checksum(&mut self, entry: &Entry, destination: Destination) -> io::Result<Staged> {
        let (file, stat) = entry.work.read(entry.file_name(EntryFile::Checksum))?;
        let writer = self.filer.folder.writer(&entry.work, &file);
        let (staged, _) =
            self.stage_claimed(entry, EntryFile::Checksum, (&file, stat, writer), PartKind::Checksum, destination)?;
        Ok(staged)
    }

    /// Stages a file from the work folder: the file itself where a rename is safe, and otherwise a copy. For
    /// a copy, the hash of the copied bytes is returned too.
    fn stage_claimed(
        &mut self,
        entry: &Entry,
        entry_file: EntryFile,
        source: (&File, Stat, WriterStatus),
        kind: PartKind,
        destination: Destination,
    ) -> io::Result<(Staged, Option<String>)> {
        let (mut file, stat, writer) = source;
        let folder = self.folders.staging(destination)?;
        let mode = self.filer.inbound.mode;
        // Through another link or an open descriptor, a partner could change accepted bytes.
        let is_ours_alone = stat.has_single_link && writer == WriterStatus::Closed;
        if entry.work.shares_mount(&folder) && is_ours_alone && mode.is_none() && entry.sync_attempt.is_none() {
            return Ok((Staged::Claimed(entry_file), None));
        }
        let name = Staged::from(kind).name(entry.id());
        let copy = folder.create(&name, mode.unwrap_or(stat.mode))?;
        file.rewind()?;
        let copied = failpoint::step("copy")
            .and_then(|()| intaked_engine::hash(Tee { source: file, copy: &copy }, &self.filer.stop));
        let sha256 = copied.map_err(|error| with_path_context("write", &folder.path().join(&name), error))?;
        // As with `mv`, a time or an owner that we lack the right to preserve is not an error.
        let _ = file.metadata().and_then(|source| copy.set_times(FileTimes::new().set_modified(source.modified()?)));
        if mode.is_none() {
            let _ =
                fchown(&copy, Some(stat.owner), Some(stat.group)).or_else(|_| fchown(&copy, None, Some(stat.group)));
        }
        self.syncs.add_file(&folder, copy);
        Ok((kind.into(), Some(sha256)))
    }

    /// Adds the claimed files that are published as they are to the next sync, as the sender's
    /// program may never have synced them. If that sync fails, the next try stages copies.
    pub(super) fn begin_sync_of_claimed(&mut self, entry: &mut Entry) -> io::Result<()> {
        let EntryState::Decided(decision) = &entry.state else { return entry.state.expect_published() };
        let Decision { plan, durability: Durability::InMemory, .. } = &**decision else { return Ok(()) };
        for part in plan.parts.iter().filter(|part| matches!(part.staged, Staged::Claimed(_))) {
            if entry.sync_attempt.is_none() {
                // The line need only survive a crash of the process: after a reboot, the check reads what is
                // really on the disk.
                entry.append(&TicketLine::Syncing(plan.report.file.sha256.clone()), &mut PendingSyncs::default())?;
                entry.sync_attempt = Some(SyncAttempt { sha256: plan.report.file.sha256.clone() });
            }
            // This task opened the destination folder, so a `syncfs` through it reports every later write
            // error on that disk.
            let folder = self.folders.get(part.destination)?;
            let name = part.staged.name(entry.id());
            let (file, _) = entry.work.read(&name)?;
            check_write_back(&file)
                .map_err(|error| with_path_context("sync", &entry.work.path().join(&name), error))?;
            self.syncs.add_file(&folder, file);
        }
        Ok(())
    }

    /// Removes what an entry without a plan has staged. A folder that is gone holds nothing.
    pub(super) fn clear_staged(&mut self, entry: &Entry) -> io::Result<()> {
        for destination in Destination::all_of(&self.filer.inbound.paths) {
            let folder = match self.folders.staging(destination) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                folder => folder?,
            };
            for name in Staged::all_names(entry.id()) {
                // The stat comes first, because on a read-only mount even removing a missing name fails.
                if folder.stat(&name)?.is_some() {
                    folder.remove(&name)?;
                    self.syncs.add_folder(&folder);
                }
            }
        }
        Ok(())
    }
}

/// The parts in the order of publishing. The file that consumers wait for comes last, just after its report.
fn parts_to_publish(entry: &Entry, outcome: Outcome, main_part: PartKind) -> Vec<(PartKind, Destination)> {
    let is_replaced = main_part != PartKind::Delivered;
    let has_checksum = entry.has_companion(EntryFile::Checksum);
    let has_original = is_replaced && entry.ticket.rows_retry().is_none();
    let main_destination =
        if outcome == Outcome::Quarantined { Destination::Quarantine } else { Destination::Accepted };
    let parts = [
        has_checksum
            .then_some((PartKind::Checksum, if is_replaced { Destination::Originals } else { main_destination })),
        has_original.then_some((PartKind::Delivered, Destination::Originals)),
        (outcome == Outcome::Partial).then_some((PartKind::Rejected, Destination::Quarantine)),
        Some((PartKind::Report, main_destination)),
        Some((main_part, main_destination)),
    ];
    parts.into_iter().flatten().collect()
}

/// Copies to `copy` every byte that is read from `source`.
struct Tee<'a> {
    source: &'a File,
    copy: &'a File,
}

impl Read for Tee<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(out)?;
        self.copy.write_all(&out[..length]).map(|()| length)
    }
}
