//! The second step: hashes and validates the claimed file in one read, and makes sure that it
//! stood still meanwhile.

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use parking_lot::Mutex;

use super::ticket::{Claimed, Line, Place, Role, Staged};
use super::{Entry, Run, Setback, checksum};
use crate::engine::{self, Job, Output, Verdict};
use crate::profile::{OutputFormat, Profile};
use crate::report::{Failure, FailureKind, Finding, Reason, Report, escape};
use crate::spool::{Stat, Syncs, Writer};

/// After so many checks that never ended, the file is to blame.
pub(super) const MAX_CRASHES: u32 = 3;

/// Entries found at the start are checked one at a time, so that a crash points at one of them.
static ALONE: Mutex<()> = Mutex::new(());

/// A check that stands.
pub struct Checked {
    pub report: Report,
    /// Why it is to be quarantined, duplicates aside.
    pub reason: Option<Reason>,
    pub file: File,
    pub stat: Stat,
    pub writer: Writer,
    /// Staged already.
    pub output: Option<Written>,
}

pub struct Written {
    pub format: OutputFormat,
    pub rows: File,
    pub rejected: File,
}

impl Run<'_> {
    pub(super) fn check(&mut self, entry: &mut Entry) -> Result<Checked, Setback> {
        let Some(crashes) = entry.crashes else { return self.check_now(entry) };
        if crashes >= MAX_CRASHES {
            // It gets another chance after a long wait or at the next start, as the cause may have
            // been mended, or may have been power cuts.
            let _ = entry.append(&Line::Suspected, &mut Syncs::default());
            entry.crashes = Some(0);
            return Err(Setback::Suspect);
        }
        // The wait is bounded, as another inbound's mount may hang.
        let _alone = ALONE.try_lock_for(Duration::from_secs(10));
        // These need only outlive the process, so they are not synced. On a full disk they fail,
        // and the check goes ahead without them.
        let _ = entry.append(&Line::Checking, &mut Syncs::default());
        let checked = self.check_now(entry);
        let _ = entry.append(&Line::Checked, &mut Syncs::default());
        entry.crashes = None;
        checked
    }

    fn check_now(&mut self, entry: &mut Entry) -> Result<Checked, Setback> {
        let (file, stat) = entry.work.read(entry.claimed(Claimed::File))?;
        entry.confirm_settled(&file, stat)?;
        let (inbound, path) = (&self.desk.inbound, escape::unescape_name(&entry.ticket.name));
        let is_released = entry.ticket.retry.as_ref().is_some_and(|retry| retry.release.is_some());
        let report = Report::new(entry.ticket.name.clone(), stat.stamp.size);
        let mut checked = Checked { report, reason: None, file, stat, writer: Writer::Unknown, output: None };
        let is_oversized = stat.stamp.size > inbound.max_size;
        match inbound.profile(&path).filter(|_| !is_oversized) {
            Some(profile) => self.validate(entry, profile, &mut checked, is_released)?,
            None if is_oversized => {
                let message = format!(
                    "the file has {} bytes, more than the limit of max_size ({})",
                    stat.stamp.size, inbound.max_size
                );
                checked.report.fail(Failure::new(FailureKind::Limit, message));
                checked.reason = Some(Reason::Oversized);
            }
            None => {
                checked.report.add(Finding::on_file(
                    "route",
                    "no route of the inbound matches the file's name, and it has no default profile",
                ));
                checked.reason = Some(Reason::Unrouted);
            }
        }
        if checked.report.file.sha256.is_none() && (!is_oversized || is_released) {
            checked.report.file.sha256 = Some(engine::hash(&checked.file, &self.desk.stop)?);
        }
        if let Some(actual) = checked.report.file.sha256.as_ref().filter(|_| entry.came_with(Claimed::Checksum)) {
            let stated = checksum::read(entry.work.read(entry.claimed(Claimed::Checksum))?.0, &path)?;
            if stated.as_ref() != Some(actual) {
                let message = stated.map_or("the checksum file holds no SHA-256 for this file".to_owned(), |stated| {
                    format!("the checksum file gives {stated}, but the file has {actual}; it may be cut off or damaged")
                });
                checked.report.add_first(Finding::on_file("checksum", message));
                checked.reason = Some(Reason::Checksum);
            }
        }
        checked.writer = entry.confirm_unchanged(&checked)?;
        if is_released {
            checked.reason = None;
        }
        Ok(checked)
    }

    fn validate(
        &mut self,
        entry: &Entry,
        profile: &Profile,
        checked: &mut Checked,
        is_released: bool,
    ) -> io::Result<()> {
        let path = escape::unescape_name(&entry.ticket.name);
        let mode = self.mode_of_own(checked.stat);
        let mut create =
            |place, role: Role| self.folders.get(place)?.create(&Staged::from(role).name(entry.id()), mode);
        if let Some(format) = profile.output_format() {
            if is_released {
                return Err(io::Error::other("its profile now writes an output, so it cannot be released"));
            }
            checked.output = Some(Written {
                format,
                rows: create(Place::Accepted, Role::Output)?,
                rejected: create(Place::Quarantine, Role::Rejected)?,
            });
        }
        let mut job = Job::new(Some(&path), jiff::ZonedDateTime::now().date());
        (job.size, job.max_size, job.cancel) =
            (Some(checked.stat.stamp.size), self.desk.inbound.max_size, Some(&*self.desk.stop));
        if let Some(Written { format, rows, rejected }) = &mut checked.output {
            job.output = Some(Output { name: String::new(), format: *format, sink: rows });
            job.rejected = profile.rejects_rows().then_some(rejected);
        }
        // The panic's own message could quote the file.
        let result = catch_unwind(AssertUnwindSafe(|| engine::check(profile, &mut checked.file, job)));
        let engine::Checked { report, verdict } =
            result.map_err(|_| io::Error::other("the check panicked, which is a bug in intaked"))?;
        checked.reason = match (&report.error, verdict) {
            (Some(error), _) if !error.kind.is_the_files() => return Err(io::Error::other(error.message.clone())),
            (Some(_), _) => Some(Reason::Unreadable),
            (None, Verdict::Accept | Verdict::Partial) => None,
            (None, Verdict::BadRows | Verdict::Refuse) => Some(Reason::Invalid),
        };
        checked.report = report;
        Ok(())
    }

    /// The mode of what we write beside a delivery. It quotes the delivery, so it is no more open.
    pub(super) fn mode_of_own(&self, delivered: Stat) -> u32 {
        self.desk.inbound.mode.map_or(0o600 | delivered.mode & 0o044, |mode| mode & 0o666)
    }
}

impl Entry {
    pub(super) fn came_with(&self, claimed: Claimed) -> bool {
        self.ticket.companions.iter().any(|(other, _)| *other == claimed)
    }

    fn confirm_settled(&mut self, file: &File, stat: Stat) -> Result<Writer, Setback> {
        let (writer, before) = (self.work.writer(file), std::mem::replace(&mut self.settled, stat.stamp));
        if writer == Writer::Open || !before.is_same_content(stat.stamp) {
            return Err(Setback::Unsettled { doubtful: writer == Writer::Unknown || stat.stamp.size == 0 });
        }
        Ok(writer)
    }

    /// Whether the file is still what was read. Its change time counts too, as nobody can set that back.
    pub(super) fn confirm_unchanged(&mut self, checked: &Checked) -> Result<Writer, Setback> {
        let stat = Stat::of(&checked.file)?;
        let writer = self.confirm_settled(&checked.file, stat)?;
        if stat.stamp == checked.stat.stamp {
            Ok(writer)
        } else {
            Err(Setback::Unsettled { doubtful: writer == Writer::Unknown })
        }
    }
}
