//! The second step: hashes and validates the claimed file in one read, and confirms that the file did not
//! change meanwhile.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use intaked_engine::Tail;
use intaked_engine::report::{Failure, FailureKind, Finding, Reason, escape};
use parking_lot::Mutex;

use super::checksum;
use super::entry::{Delay, Entry, MAX_CRASHES, SyncAttempt};
use super::task::Handover;
use super::ticket::{EntryFile, TicketLine};
use super::truncation::UnvouchedFile;
use super::validate::{CheckedFile, Validation};
use crate::config::NO_ROUTE;
use crate::ledger::LineEnd;
use crate::spool::{InboundFolder, PendingSyncs, Stat, WriterStatus};
use crate::watch::{BATCH_BYTES, Lane};

/// Entries found at start-up are checked one at a time, so that a crash can be blamed on one of them.
static RECOVERY_CHECK: Mutex<()> = Mutex::new(());

impl Handover<'_> {
    pub(super) fn check(&mut self, entry: &mut Entry) -> Result<CheckedFile, Delay> {
        let Some(crashes) = entry.crashes else { return self.check_unguarded(entry) };
        if crashes >= MAX_CRASHES {
            // The file gets another attempt after a long wait or at the next start. The cause may have been
            // fixed by then, or the crashes may have been power cuts.
            let _ = entry.append(&TicketLine::CrashLoop, &mut PendingSyncs::default());
            entry.crashes = Some(0);
            return Err(Delay::CrashLoop);
        }
        // The wait is bounded, as another inbound's mount may hang.
        let _only_check = RECOVERY_CHECK.try_lock_for(Duration::from_secs(10));
        // These ticket lines need only survive a crash of the process, so they are not synced. On a full disk
        // they cannot be written, and the check goes ahead without them.
        let _ = entry.append(&TicketLine::Checking, &mut PendingSyncs::default());
        let checked = self.check_unguarded(entry);
        let _ = entry.append(&TicketLine::Checked, &mut PendingSyncs::default());
        entry.crashes = None;
        checked
    }

    fn check_unguarded(&mut self, entry: &mut Entry) -> Result<CheckedFile, Delay> {
        if let Some((partial, original)) = entry.ticket.rows_retry() {
            return self.check_rejected_rows(entry, partial, original);
        }
        let (file, stat) = entry.work.read(entry.file_name(EntryFile::File))?;
        let writer = entry.confirm_settled(&self.filer.folder, &file, stat)?;
        let mut checked = CheckedFile::new(entry, file, stat, writer);
        self.check_content(entry, &mut checked)?;
        // A release overrides every reason, as long as there is something to publish. There is not if a step
        // has made nothing of the file, or if the profile refuses the file and would write an output.
        let route = self.filer.inbound.route(&escape::unescape_name(&entry.ticket.name));
        let lacks_content = route.is_some_and(|route| route.steps.change_bytes()) && checked.content.is_none();
        let lacks_output =
            checked.output.is_some() && !matches!(checked.reason, Some(Reason::Signature | Reason::Refused));
        let reason_despite_release = checked.reason.filter(|_| lacks_content || lacks_output);
        self.check_integrity(entry, &mut checked)?;
        checked.writer = entry.confirm_unchanged(&self.filer.folder, &checked)?;
        if entry.ticket.is_release() {
            checked.reason = reason_despite_release;
        }
        Ok(checked)
    }

    fn check_content(&mut self, entry: &Entry, checked: &mut CheckedFile) -> Result<(), Delay> {
        let inbound = &self.filer.inbound;
        let path = escape::unescape_name(&entry.ticket.name);
        let size = checked.stat.stamp.size;
        let max_size = inbound.max_size;
        match inbound.route(&path) {
            _ if size > max_size => {
                let message = format!("the file has {size} bytes, more than the limit of max_size ({max_size})");
                checked.report.fail(Failure::new(FailureKind::Limit, message));
                checked.reason = Some(Reason::Oversized);
            }
            // Another program may take long, and must not hold up a batch of small files.
            Some(route) if self.lane == Lane::Small && !route.steps.is_empty() => return Err(Delay::Large),
            Some(route) => {
                // Only unpacking shows how large an archive is. In the small lane an archive gets a small
                // limit, and moves to the large lane if it exceeds that.
                let is_small_lane_archive = self.lane == Lane::Small && route.profile.may_unpack(path.as_bytes());
                let limit = if is_small_lane_archive { max_size.min(BATCH_BYTES) } else { max_size };
                self.validate(entry, route, checked, Validation::File { max_size: limit })?;
                if limit < max_size
                    && checked.report.error.as_ref().is_some_and(|error| error.kind == FailureKind::Limit)
                {
                    return Err(Delay::Large);
                }
            }
            None => {
                checked.report.add(Finding::on_file("route", NO_ROUTE));
                checked.reason = Some(Reason::Unrouted);
            }
        }
        if checked.report.file.sha256.is_none() && (size <= max_size || entry.ticket.is_release()) {
            checked.report.file.sha256 = Some(intaked_engine::hash(&checked.file, &self.filer.stop)?);
        }
        Ok(())
    }

    /// Checks that the upload is complete and undamaged. A failure here replaces any other reason for quarantine.
    fn check_integrity(&mut self, entry: &Entry, checked: &mut CheckedFile) -> io::Result<()> {
        let path = escape::unescape_name(&entry.ticket.name);
        let stamp = checked.stat.stamp;
        let Some(actual) = checked.report.file.sha256.clone() else { return Ok(()) };
        let mut refuse = |reason, keyword, message: String| {
            checked.report.add_first(Finding::on_file(keyword, message));
            checked.reason = Some(reason);
        };
        if let Some(file) = UnvouchedFile::read(&self.filer.inbound, &path, &checked.file, stamp.size)? {
            if let Some(evidence) = file.evidence(entry.ticket.expects_line_end) {
                let message = format!("the upload seems to have broken off: {evidence}; send the file again");
                refuse(Reason::Truncated, "truncated", message);
            }
            checked.line_end = Some(LineEnd { profile: file.profile.path(), is_present: file.tail == Tail::LineEnd });
        }
        if entry.has_companion(EntryFile::Checksum) {
            match checksum::read(entry.work.read(entry.file_name(EntryFile::Checksum))?.0, &path)? {
                Some(stated) if stated == actual => {}
                Some(stated) => {
                    let message = format!(
                        "the checksum file gives {stated}, but the file has {actual}; it may be cut off or damaged"
                    );
                    refuse(Reason::Checksum, "checksum", message);
                }
                None => refuse(Reason::Checksum, "checksum", "the checksum file holds no SHA-256 for this file".into()),
            }
        }
        if let Some(SyncAttempt { sha256: Some(earlier_sha256) }) = &entry.sync_attempt
            && entry.ticket.file.stamp.is_same_content(stamp)
            && *earlier_sha256 != actual
        {
            let message =
                format!("the disk failed to store the file, which had the hash {earlier_sha256}; send it again");
            refuse(Reason::Checksum, "checksum", message);
        }
        Ok(())
    }
}

impl Entry {
    pub(super) fn has_companion(&self, companion: EntryFile) -> bool {
        self.ticket.companions.iter().any(|(other, _)| *other == companion)
    }

    fn confirm_settled(&mut self, inbound: &InboundFolder, file: &File, stat: Stat) -> Result<WriterStatus, Delay> {
        let writer = inbound.writer(&self.work, file);
        let before = std::mem::replace(&mut self.settled, stat.stamp);
        if writer == WriterStatus::Open || !before.is_same_content(stat.stamp) {
            return Err(Delay::Unsettled { doubtful: writer == WriterStatus::Unknown || stat.stamp.size == 0 });
        }
        Ok(writer)
    }

    /// Fails if the file has changed since the check read it. The ctime is compared too, because a sender
    /// cannot set it back.
    pub(super) fn confirm_unchanged(
        &mut self,
        inbound: &InboundFolder,
        checked: &CheckedFile,
    ) -> Result<WriterStatus, Delay> {
        let stat = Stat::of(&checked.file)?;
        let writer = self.confirm_settled(inbound, &checked.file, stat)?;
        if stat.stamp == checked.stat.stamp {
            Ok(writer)
        } else {
            Err(Delay::Unsettled { doubtful: writer == WriterStatus::Unknown })
        }
    }
}
