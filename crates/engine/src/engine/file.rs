//! What is the same for one file of any format: its name, its hash, and the number of its records.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::job::{Checked, Job, Verdict};
use super::table::Scope;
use super::{json, table, workbook};
use crate::format::archive::Archive;
use crate::format::container::Container;
use crate::format::text::TextFile;
use crate::format::workbook::{SIGNATURE_BYTES, has_signature};
use crate::profile::table::{Table, TypeLayout};
use crate::profile::{Body, Format, OutputFormat, Profile};
use crate::report::{Failure, FailureKind, Finding, Report, counted, escape};

fn file_name(path: Option<&OsStr>) -> Option<&[u8]> {
    path.and_then(|path| Path::new(path).file_name()).map(OsStr::as_bytes)
}

/// Checks the file's name, lets `read` check its content, and hashes it.
pub fn check_with<'c, 'j>(
    profile: &Profile,
    mut container: Container<'c>,
    mut job: Job<'j>,
    read: impl FnOnce(&mut Container<'c>, &mut Job<'j>, &mut Report) -> Result<Verdict, Failure>,
) -> Checked {
    let mut report = Report::new(job.name.map_or("-".into(), escape::name), job.size.unwrap_or(0));
    let mut result = begin(profile, &job, &mut report).and_then(|()| {
        let has_wrong_name = report.finding_count > 0;
        read(&mut container, &mut job, &mut report)
            .map(|verdict| if has_wrong_name { Verdict::Refuse } else { verdict })
    });
    report.unpacked = report
        .unpacked
        .or(container.unpacked.take())
        .filter(|_| result.as_ref().is_ok_and(|verdict| *verdict != Verdict::Refuse));
    // The hash covers the whole file, however far the check got.
    if result.as_ref().err().is_none_or(|failure| failure.kind.is_input_error()) {
        match container.finish() {
            Ok((size, sha256)) => (report.file.size, report.file.sha256) = (size, Some(sha256)),
            Err(error) => result = Err(error.into()),
        }
    }
    let verdict = result.unwrap_or_else(|failure| {
        report.fail(failure);
        Verdict::Refuse
    });
    if verdict == Verdict::Refuse {
        report.output = None;
    }
    report.shorten_lists();
    let wordings = profile.wordings(&report);
    report.excerpt.wordings.extend(wordings);
    Checked { report, verdict }
}

fn begin(profile: &Profile, job: &Job<'_>, report: &mut Report) -> Result<(), Failure> {
    let unpacked_name = file_name(job.name).map(|name| Archive::split(name).1);
    let format = profile.format_of(None, unpacked_name.unwrap_or_default())?;
    report.profile = Some(profile.facts(format));
    profile.format_of(job.format, &[])?;
    if profile.table().is_none() && (job.output.is_some() || job.batches.is_some() || job.rejected.is_some()) {
        return Err(Failure::new(
            FailureKind::Profile,
            "only a profile with columns writes an output or rejected rows",
        ));
    }
    if job.output.as_ref().is_some_and(|output| output.format == OutputFormat::Parquet)
        && let Some(cause) =
            profile.table().iter().flat_map(|table| &table.types).flat_map(TypeLayout::unfit_for_parquet).next()
    {
        return Err(Failure::new(FailureKind::Profile, cause));
    }
    let mut names = [file_name(job.name), unpacked_name, file_name(job.delivered_name)].into_iter().flatten();
    if let (Some(pattern), Some(_)) = (&profile.file_name, job.name)
        && !names.any(|name| pattern.matches(&String::from_utf8_lossy(name)))
    {
        let message = format!("the file's name does not match {}", escape::quoted(&pattern.source));
        report.add(Finding::on_file("fileNamePattern", message));
    }
    Ok(())
}

/// Checks the content of a file that is no set.
pub fn read(
    profile: &Profile,
    container: &mut Container<'_>,
    job: &mut Job<'_>,
    scope: Scope<'_>,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    if matches!(profile.body, Body::Any) {
        return Ok(Verdict::Accept);
    }
    let (archive, unpacked_name) = Archive::split(file_name(job.name).unwrap_or_default());
    let member = container.only_member(archive.filter(|_| job.unpacks))?;
    let mut format = profile.format_of(job.format, member.name().map_or(unpacked_name, str::as_bytes))?;
    let start = if format == Format::Excel { container.peek(&member, SIGNATURE_BYTES)? } else { Vec::new() };
    if job.format.is_none() && profile.takes(Format::Csv) && !has_signature(&start) {
        format = Format::Csv;
    }
    report.profile = Some(profile.facts(format));

    let is_whole_file = scope.selection.is_none();
    let stated_encoding = profile.encoding;
    let chunk_bytes = job.chunk_bytes.saturating_mul(profile.table().map_or(1, |table| job.batch_scale(table)));
    let mut file = TextFile { container, member, stated_encoding, chunk_bytes, utf8_evidence: Arc::default() };
    let masked = profile.table().filter(|_| job.hides_values).map(Table::with_all_values_masked);
    let verdict = match &profile.body {
        Body::Table(table) if format == Format::Excel => workbook::check(
            masked.as_ref().unwrap_or(table),
            profile.sheet.as_ref(),
            &mut file,
            &start,
            job,
            scope,
            report,
        )?,
        Body::Table(table) => table::check(masked.as_ref().unwrap_or(table), &mut file, job, scope, report)?,
        Body::Schema(schema) => json::check(schema, format, &mut file, job, report)?,
        Body::Set(_) | Body::Any => None,
    };
    let mends = profile.table().is_some_and(Table::mends_utf8);
    if let Some(finding) = file.utf8_evidence.finding(profile.encoding, mends && verdict.is_some()) {
        report.add_first(finding);
        return Ok(Verdict::Refuse);
    }
    // No verdict means that the records were not read, so their number says nothing.
    let Some(verdict) = verdict else { return Ok(Verdict::Refuse) };
    let total = report.records.total;
    let findings_before = report.finding_count;
    if let Some(least) = profile.min_records.filter(|least| is_whole_file && total < *least) {
        report.add(Finding::on_file(
            "minRecords",
            format!("the file has {}, fewer than {least}", counted(total, "record")),
        ));
    }
    if let Some(most) = profile.max_records.filter(|most| is_whole_file && total > *most) {
        report.add(Finding::on_file(
            "maxRecords",
            format!("the file has {}, more than {most}", counted(total, "record")),
        ));
    }
    Ok(if report.finding_count > findings_before { Verdict::Refuse } else { verdict })
}
