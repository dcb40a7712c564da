//! The second step: hashes and validates the claimed file in one read, and confirms that the file did not
//! change meanwhile.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use parking_lot::Mutex;

use super::checksum;
use super::entry::{Delay, Entry, MAX_CRASHES, SyncAttempt};
use super::task::Handover;
use super::ticket::{Destination, EntryFile, PartKind, Staged, TicketLine};
use super::truncation::UnvouchedFile;
use crate::ledger::LineEnd;
use crate::spool::{InboundFolder, PendingSyncs, Stat, WriterStatus};
use crate::watch::{BATCH_BYTES, Lane};
use intaked_engine::Archive;
use intaked_engine::report::{Failure, FailureKind, Finding, Reason, Report, escape};
use intaked_engine::{Job, Output, RejectedRows, Tail, Verdict};
use intaked_engine::{OutputFormat, Profile};

/// Rejected rows can take a hundred times the size of their file. The first pass writes at most this many
/// bytes of them, or the file's size if that is larger. If they need more and are to be kept, a second pass
/// writes them all.
const FIRST_PASS_REJECTED_BYTES: u64 = 16 << 20;

/// Entries found at start-up are checked one at a time, so that a crash can be blamed on one of them.
static RECOVERY_CHECK: Mutex<()> = Mutex::new(());

/// A claimed file, with the result of its check.
pub struct CheckedFile {
    pub report: Report,
    /// Why the file is to be quarantined. Duplicates are detected later.
    pub reason: Option<Reason>,
    pub file: File,
    pub stat: Stat,
    pub writer: WriterStatus,
    /// The files that the check has written, under their staged names.
    pub output: Option<StagedOutput>,
    pub line_end: Option<LineEnd>,
}

impl CheckedFile {
    pub(super) fn new(entry: &Entry, file: File, stat: Stat, writer: WriterStatus) -> Self {
        let report = Report::new(entry.ticket.name.clone(), stat.stamp.size);
        Self { report, reason: None, file, stat, writer, output: None, line_end: None }
    }
}

/// What to validate.
#[derive(Clone, Copy)]
pub enum Validation<'a> {
    /// The whole file, which may unpack to at most `max_size` bytes.
    File {
        max_size: u64,
    },
    RejectedRows(&'a RejectedRows),
}

pub struct StagedOutput {
    pub format: OutputFormat,
    pub rows: File,
    pub rejected: File,
}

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
        // A release overrides every reason but one: if the profile writes an output, a file that the profile
        // refuses has no output to publish.
        let reason_despite_release = checked.reason.filter(|_| checked.output.is_some());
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
        match inbound.profile(&path) {
            _ if size > max_size => {
                let message = format!("the file has {size} bytes, more than the limit of max_size ({max_size})");
                checked.report.fail(Failure::new(FailureKind::Limit, message));
                checked.reason = Some(Reason::Oversized);
            }
            Some(profile) => {
                // Only unpacking shows how large an archive is. In the small lane an archive gets a small
                // limit, and moves to the large lane if it exceeds that.
                let is_small_lane_archive = self.lane == Lane::Small && Archive::split(path.as_bytes()).0.is_some();
                let limit = if is_small_lane_archive { max_size.min(BATCH_BYTES) } else { max_size };
                self.validate(entry, profile, checked, Validation::File { max_size: limit })?;
                if limit < max_size
                    && checked.report.error.as_ref().is_some_and(|error| error.kind == FailureKind::Limit)
                {
                    return Err(Delay::Large);
                }
            }
            None => {
                let message = "no route of the inbound matches the file's name, and it has no default profile";
                checked.report.add(Finding::on_file("route", message));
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

    /// Runs the engine, which writes its output under staged names. A failure that is not the file's fault is
    /// returned as an error.
    pub(super) fn validate(
        &mut self,
        entry: &Entry,
        profile: &Profile,
        checked: &mut CheckedFile,
        validation: Validation<'_>,
    ) -> io::Result<Verdict> {
        let mode = self.mode_for_own_files(checked.stat);
        let mut create = |destination, kind: PartKind| {
            self.folders.get(destination)?.create(&Staged::from(kind).name(entry.id()), mode)
        };
        // Retried rows can be filed only as an output, so they get one even if the profile no longer writes any.
        let is_rows_only = matches!(validation, Validation::RejectedRows(_));
        if let Some(format) = profile.output_format().or(is_rows_only.then_some(OutputFormat::Csv)) {
            checked.output = Some(StagedOutput {
                format,
                rows: create(Destination::Accepted, PartKind::Output)?,
                rejected: create(Destination::Quarantine, PartKind::Rejected)?,
            });
        }
        let first_pass_limit = FIRST_PASS_REJECTED_BYTES.max(checked.stat.stamp.size);
        let mut verdict = self.run_engine(entry, profile, checked, validation, first_pass_limit)?;
        if let Some(StagedOutput { rows, rejected, .. }) =
            checked.output.as_mut().filter(|_| verdict == Verdict::Partial)
            && rejected.metadata()?.len() >= first_pass_limit
        {
            for file in [rows, rejected] {
                file.set_len(0).and_then(|()| file.rewind())?;
            }
            checked.file.rewind()?;
            verdict = self.run_engine(entry, profile, checked, validation, u64::MAX)?;
        }
        checked.reason = match (&checked.report.error, verdict) {
            (Some(error), _) if !error.kind.is_input_error() => return Err(error.clone().into()),
            (Some(_), _) => Some(Reason::Unreadable),
            (None, Verdict::Accept | Verdict::Partial) => None,
            (None, Verdict::BadRows | Verdict::Refuse) => Some(Reason::Invalid),
        };
        Ok(verdict)
    }

    fn run_engine(
        &self,
        entry: &Entry,
        profile: &Profile,
        checked: &mut CheckedFile,
        validation: Validation<'_>,
        max_rejected_bytes: u64,
    ) -> io::Result<Verdict> {
        let path = escape::unescape_name(&entry.ticket.name);
        let mut job = Job {
            size: Some(checked.stat.stamp.size),
            max_size: self.filer.inbound.max_size,
            max_rejected_bytes,
            cancel: Some(&self.filer.stop),
            ..Job::new(Some(&path), jiff::ZonedDateTime::now().date())
        };
        if let Some(StagedOutput { format, rows, rejected }) = &mut checked.output {
            job.output = Some(Output { name: String::new(), format: *format, sink: rows });
            let rejects_rows = profile.rejects_rows() || matches!(validation, Validation::RejectedRows(_));
            job.rejected = rejects_rows.then_some(rejected);
        }
        let check = || match validation {
            Validation::File { max_size } => {
                Ok(intaked_engine::check(profile, &mut checked.file, Job { max_size, ..job }))
            }
            Validation::RejectedRows(rows) => intaked_engine::check_rejected(profile, &mut checked.file, rows, job),
        };
        // The panic's message could quote the file's content, so it is left out of the error.
        let result = catch_unwind(AssertUnwindSafe(check));
        let intaked_engine::Checked { report, verdict } =
            result.map_err(|_| io::Error::other("the check panicked, which is a bug in intaked"))??;
        checked.report = report;
        Ok(verdict)
    }

    /// The mode of reports and outputs. They quote the delivery, so nobody may read them who may not read the
    /// delivered file.
    pub(super) fn mode_for_own_files(&self, delivered: Stat) -> u32 {
        self.filer.inbound.mode.map_or(0o600 | delivered.mode & 0o044, |mode| mode & 0o666)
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
