//! Runs a route's steps and its profile on a claimed file.

use std::fs::File;
use std::io::{self, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};

use intaked_engine::report::{FileFacts, Reason, Report, escape};
use intaked_engine::{FirstValue, Job, Output, OutputFormat, RejectedRows, Verdict};

use super::entry::Entry;
use super::task::Handover;
use super::ticket::{PartKind, Staged};
use crate::config::{Destination, Route};
use crate::ledger::LineEnd;
use crate::spool::{Stat, WriterStatus};
use crate::steps::{Context, StepsResult};

/// Rejected rows can take a hundred times the size of their file. The first pass writes at most this many
/// bytes of them, or the file's size if that is larger. If they need more and are to be kept, a second pass
/// writes them all.
const FIRST_PASS_REJECTED_BYTES: u64 = 16 << 20;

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
    /// What `pgp` and `prepare` made of the file. It has a staged name, unless there is an output.
    pub content: Option<File>,
    pub line_end: Option<LineEnd>,
    /// The value of the column that holds the file's number in its series.
    pub series_value: Option<String>,
}

impl CheckedFile {
    pub(super) fn new(entry: &Entry, file: File, stat: Stat, writer: WriterStatus) -> Self {
        let report = Report::new(entry.ticket.name.clone(), stat.stamp.size);
        Self {
            report,
            reason: None,
            file,
            stat,
            writer,
            output: None,
            content: None,
            line_end: None,
            series_value: None,
        }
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
    /// Runs the route's steps and the engine, which write their results under staged names. A failure that is
    /// not the file's fault is returned as an error.
    pub(super) fn validate(
        &mut self,
        entry: &Entry,
        route: &Route,
        checked: &mut CheckedFile,
        validation: Validation<'_>,
    ) -> io::Result<Verdict> {
        if route.steps.is_empty() {
            return self.apply_profile(entry, route, checked, validation);
        }
        let mut result = self.run_steps(entry, route, &checked.file, validation)?;
        if route.steps.decrypt() {
            result.hide_messages();
        }
        // A partial delivery has been accepted, even if its signer's key has expired since.
        if result.reaches_profile && matches!(validation, Validation::RejectedRows(_)) {
            result.refusal = None;
        }
        let mut verdict = Verdict::Refuse;
        if result.reaches_profile {
            checked.content = result.content.as_ref().map(|(file, _)| file.try_clone()).transpose()?;
            verdict = self.apply_profile(entry, route, checked, validation)?;
        } else {
            let path = escape::unescape_name(&entry.ticket.name);
            checked.report.profile = route.profile.facts_for(route.steps.content_path(&path));
        }
        if route.steps.change_bytes() || !result.reaches_profile {
            checked.file.rewind()?;
            let sha256 = Some(intaked_engine::hash(&checked.file, &self.filer.stop)?);
            checked.report.file = FileFacts { name: entry.ticket.name.clone(), size: checked.stat.stamp.size, sha256 };
        }
        // The profile's own reason is kept where it would outlast a release.
        let profile_reason = checked.reason.filter(|_| checked.output.is_some());
        checked.reason = profile_reason.or(result.add_to(&mut checked.report)).or(checked.reason);
        Ok(verdict)
    }

    /// Plaintext is written only in `accepted`, and has a name there only if it is to be published. Nobody else
    /// may read it until it is staged.
    fn run_steps(
        &mut self,
        entry: &Entry,
        route: &Route,
        delivered: &File,
        validation: Validation<'_>,
    ) -> io::Result<StepsResult> {
        let is_published = route.profile.output_format().is_none() && matches!(validation, Validation::File { .. });
        let filer = self.filer;
        let create = &mut |is_last| {
            let staging = self.folders.staging(Destination::Accepted)?;
            let name = Staged::from(PartKind::Content).name(entry.id());
            let file = staging.create(&name, 0o600)?;
            if is_last && is_published { Ok(file) } else { staging.remove(&name).map(|()| file) }
        };
        let is_released = entry.ticket.is_release() || matches!(validation, Validation::RejectedRows(_));
        route.steps.run(delivered, Context { max_size: filer.inbound.max_size, stop: &filer.stop, is_released, create })
    }

    fn apply_profile(
        &mut self,
        entry: &Entry,
        route: &Route,
        checked: &mut CheckedFile,
        validation: Validation<'_>,
    ) -> io::Result<Verdict> {
        let mode = self.mode_for_own_files(checked.stat);
        let mut create = |destination, kind: PartKind| {
            self.folders.staging(destination)?.create(&Staged::from(kind).name(entry.id()), mode)
        };
        // Retried rows can be filed only as an output, so they get one even if the profile no longer writes any.
        let is_rows_only = matches!(validation, Validation::RejectedRows(_));
        if let Some(format) = route.profile.output_format().or(is_rows_only.then_some(OutputFormat::Csv)) {
            checked.output = Some(StagedOutput {
                format,
                rows: create(Destination::Accepted, PartKind::Output)?,
                rejected: create(Destination::Quarantine, PartKind::Rejected)?,
            });
        }
        let first_pass_limit = FIRST_PASS_REJECTED_BYTES.max(checked.stat.stamp.size);
        let mut verdict = self.run_engine(entry, route, checked, validation, first_pass_limit)?;
        if let Some(StagedOutput { rows, rejected, .. }) =
            checked.output.as_mut().filter(|_| verdict == Verdict::Partial)
            && rejected.metadata()?.len() >= first_pass_limit
        {
            for file in [rows, rejected] {
                file.set_len(0).and_then(|()| file.rewind())?;
            }
            verdict = self.run_engine(entry, route, checked, validation, u64::MAX)?;
        }
        checked.reason = match (&checked.report.error, verdict) {
            (Some(error), _) if !error.kind.is_input_error() => return Err(error.clone().into()),
            (Some(_), _) => Some(Reason::Unreadable),
            (None, verdict) => (!verdict.is_accepted()).then_some(Reason::Invalid),
        };
        Ok(verdict)
    }

    fn run_engine(
        &self,
        entry: &Entry,
        route: &Route,
        checked: &mut CheckedFile,
        validation: Validation<'_>,
        max_rejected_bytes: u64,
    ) -> io::Result<Verdict> {
        let path = escape::unescape_name(&entry.ticket.name);
        let mut job = Job {
            size: Some(checked.stat.stamp.size),
            max_size: self.filer.inbound.max_size,
            max_rejected_bytes,
            hides_values: route.steps.decrypt(),
            cancel: Some(&self.filer.stop),
            ..Job::new(Some(&path), jiff::ZonedDateTime::now().date())
        };
        if let Some(StagedOutput { format, rows, rejected }) = &mut checked.output {
            job.output = Some(Output { name: String::new(), format: *format, sink: rows });
            let rejects_rows = route.profile.rejects_rows() || matches!(validation, Validation::RejectedRows(_));
            job.rejected = rejects_rows.then_some(rejected);
        }
        let number_column = self.filer.inbound.series_of(&path).and_then(|series| series.number_column.as_deref());
        job.first_value = number_column.map(|column| FirstValue { column, text: &mut checked.series_value });
        if let Some(content) = &checked.content {
            job = route.steps.adapt(job, content)?;
        }
        let (profile, mut file) = (&*route.profile, checked.content.as_ref().unwrap_or(&checked.file));
        file.rewind()?;
        let check = || match validation {
            Validation::File { max_size } => Ok(intaked_engine::check(profile, &mut file, Job { max_size, ..job })),
            Validation::RejectedRows(rows) => intaked_engine::check_rejected(profile, &mut file, rows, job),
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
