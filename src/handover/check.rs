//! The second step: hashes and validates the claimed file in one read, and makes sure that it
//! stood still meanwhile.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use parking_lot::Mutex;

use super::checksum;
use super::entry::{Delay, Entry, MAX_CRASHES};
use super::task::Handover;
use super::ticket::{Destination, EntryFile, PartKind, Staged, TicketLine};
use super::truncation::UnconfirmedFile;
use crate::ledger::LineEnd;
use crate::spool::{InboundFolder, Stat, Syncs, Writer};
use crate::watch::{BATCH_BYTES, Lane};
use intaked_engine::Archive;
use intaked_engine::report::{Failure, FailureKind, Finding, Reason, Report, escape};
use intaked_engine::{Job, Output, RejectedRows, Tail, Verdict};
use intaked_engine::{OutputFormat, Profile};

/// Rejected rows can take a hundred times the size of their file. Past this or that size, they are
/// written only once it is known that they will be kept.
const EAGER_REJECTED_BYTES: u64 = 16 << 20;

/// Entries found at the start are checked one at a time, so that a crash points at one of them.
static ALONE: Mutex<()> = Mutex::new(());

/// A check that stands.
pub struct CheckedFile {
    pub report: Report,
    /// Why it is to be quarantined, duplicates aside.
    pub reason: Option<Reason>,
    pub file: File,
    pub stat: Stat,
    pub writer: Writer,
    /// Staged already.
    pub output: Option<StagedOutput>,
    pub line_end: Option<LineEnd>,
}

impl CheckedFile {
    pub(super) fn new(entry: &Entry, file: File, stat: Stat, writer: Writer) -> Self {
        let report = Report::new(entry.ticket.name.clone(), stat.stamp.size);
        Self { report, reason: None, file, stat, writer, output: None, line_end: None }
    }
}

/// What to validate.
#[derive(Clone, Copy)]
pub enum Validation<'a> {
    /// The whole file, which may unpack to so many bytes.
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
        let Some(crashes) = entry.crashes else { return self.check_now(entry) };
        if crashes >= MAX_CRASHES {
            // It gets another chance after a long wait or at the next start, as the cause may have
            // been mended, or may have been power cuts.
            let _ = entry.append(&TicketLine::Suspected, &mut Syncs::default());
            entry.crashes = Some(0);
            return Err(Delay::Suspect);
        }
        // The wait is bounded, as another inbound's mount may hang.
        let _alone = ALONE.try_lock_for(Duration::from_secs(10));
        // These need only outlive the process, so they are not synced. On a full disk they fail,
        // and the check goes ahead without them.
        let _ = entry.append(&TicketLine::Checking, &mut Syncs::default());
        let checked = self.check_now(entry);
        let _ = entry.append(&TicketLine::Checked, &mut Syncs::default());
        entry.crashes = None;
        checked
    }

    fn check_now(&mut self, entry: &mut Entry) -> Result<CheckedFile, Delay> {
        if let Some((partial, original)) = entry.ticket.rows_of() {
            return self.check_rejected_rows(entry, partial, original);
        }
        let (file, stat) = entry.work.read(entry.claimed(EntryFile::File))?;
        let writer = entry.confirm_settled(&self.filer.folder, &file, stat)?;
        let mut checked = CheckedFile::new(entry, file, stat, writer);
        self.check_content(entry, &mut checked)?;
        // A release cannot make an output of a file that its profile refuses.
        let stands_despite_release = checked.reason.filter(|_| checked.output.is_some());
        self.check_wholeness(entry, &mut checked)?;
        checked.writer = entry.confirm_unchanged(&self.filer.folder, &checked)?;
        if entry.ticket.is_release() {
            checked.reason = stands_despite_release;
        }
        Ok(checked)
    }

    fn check_content(&mut self, entry: &Entry, checked: &mut CheckedFile) -> Result<(), Delay> {
        let (inbound, path) = (&self.filer.inbound, escape::unescape_name(&entry.ticket.name));
        let (size, max_size) = (checked.stat.stamp.size, inbound.max_size);
        match inbound.profile(&path) {
            _ if size > max_size => {
                let message = format!("the file has {size} bytes, more than the limit of max_size ({max_size})");
                checked.report.fail(Failure::new(FailureKind::Limit, message));
                checked.reason = Some(Reason::Oversized);
            }
            Some(profile) => {
                // Only unpacking shows how large an archive is. Among small files, it gets a small limit.
                let is_on_trial = self.lane == Lane::Small && Archive::split(path.as_bytes()).0.is_some();
                let limit = if is_on_trial { max_size.min(BATCH_BYTES) } else { max_size };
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

    /// Whether all that was sent has arrived. If not, that is the reason, whatever else is wrong.
    fn check_wholeness(&mut self, entry: &Entry, checked: &mut CheckedFile) -> io::Result<()> {
        let (path, stamp) = (escape::unescape_name(&entry.ticket.name), checked.stat.stamp);
        let Some(actual) = checked.report.file.sha256.clone() else { return Ok(()) };
        let mut refuse = |reason, keyword, message: String| {
            checked.report.add_first(Finding::on_file(keyword, message));
            checked.reason = Some(reason);
        };
        if let Some(file) = UnconfirmedFile::read(&self.filer.inbound, &path, &checked.file, stamp.size)? {
            if let Some(evidence) = file.evidence(entry.ticket.expects_line_end) {
                let message = format!("the upload seems to have broken off: {evidence}; send the file again");
                refuse(Reason::Truncated, "truncated", message);
            }
            checked.line_end = Some(LineEnd { profile: file.profile.path(), is_present: file.tail == Tail::LineEnd });
        }
        if entry.came_with(EntryFile::Checksum) {
            match checksum::read(entry.work.read(entry.claimed(EntryFile::Checksum))?.0, &path)? {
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
        if let Some(Some(synced_as)) =
            entry.synced_as.as_ref().filter(|_| entry.ticket.file.stamp.is_same_content(stamp))
            && *synced_as != actual
        {
            let message = format!("the disk failed to store the file, which had the hash {synced_as}; send it again");
            refuse(Reason::Checksum, "checksum", message);
        }
        Ok(())
    }

    /// Runs the engine, which leaves its output staged. A fault that is not the file's is an error.
    pub(super) fn validate(
        &mut self,
        entry: &Entry,
        profile: &Profile,
        checked: &mut CheckedFile,
        validation: Validation<'_>,
    ) -> io::Result<Verdict> {
        let mode = self.mode_of_own(checked.stat);
        let mut create =
            |place, role: PartKind| self.folders.get(place)?.create(&Staged::from(role).name(entry.id()), mode);
        // Rows can be filed only as an output, even if the profile no longer writes one.
        let is_rows_only = matches!(validation, Validation::RejectedRows(_));
        if let Some(format) = profile.output_format().or(is_rows_only.then_some(OutputFormat::Csv)) {
            checked.output = Some(StagedOutput {
                format,
                rows: create(Destination::Accepted, PartKind::Output)?,
                rejected: create(Destination::Quarantine, PartKind::Rejected)?,
            });
        }
        let eager_bytes = EAGER_REJECTED_BYTES.max(checked.stat.stamp.size);
        let mut verdict = self.run_engine(entry, profile, checked, validation, eager_bytes)?;
        if let Some(StagedOutput { rows, rejected, .. }) =
            checked.output.as_mut().filter(|_| verdict == Verdict::Partial)
            && rejected.metadata()?.len() >= eager_bytes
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
        // The panic's own message could quote the file.
        let result = catch_unwind(AssertUnwindSafe(check));
        let intaked_engine::Checked { report, verdict } =
            result.map_err(|_| io::Error::other("the check panicked, which is a bug in intaked"))??;
        checked.report = report;
        Ok(verdict)
    }

    /// The mode of what we write beside a delivery. It quotes the delivery, so it is no more open.
    pub(super) fn mode_of_own(&self, delivered: Stat) -> u32 {
        self.filer.inbound.mode.map_or(0o600 | delivered.mode & 0o044, |mode| mode & 0o666)
    }
}

impl Entry {
    pub(super) fn came_with(&self, claimed: EntryFile) -> bool {
        self.ticket.companions.iter().any(|(other, _)| *other == claimed)
    }

    fn confirm_settled(&mut self, inbound: &InboundFolder, file: &File, stat: Stat) -> Result<Writer, Delay> {
        let (writer, before) = (inbound.writer(&self.work, file), std::mem::replace(&mut self.settled, stat.stamp));
        if writer == Writer::Open || !before.is_same_content(stat.stamp) {
            return Err(Delay::Unsettled { doubtful: writer == Writer::Unknown || stat.stamp.size == 0 });
        }
        Ok(writer)
    }

    /// Whether the file is still what was read. Its change time counts too, as nobody can set that back.
    pub(super) fn confirm_unchanged(
        &mut self,
        inbound: &InboundFolder,
        checked: &CheckedFile,
    ) -> Result<Writer, Delay> {
        let stat = Stat::of(&checked.file)?;
        let writer = self.confirm_settled(inbound, &checked.file, stat)?;
        if stat.stamp == checked.stat.stamp {
            Ok(writer)
        } else {
            Err(Delay::Unsettled { doubtful: writer == Writer::Unknown })
        }
    }
}
