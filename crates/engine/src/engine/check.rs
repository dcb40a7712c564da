//! The entry points: what is the same for every format.

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::job::{Checked, Job, Verdict};
use super::rejected::{RejectedRows, Selection};
use super::table::Scope;
use super::{json, table};
use crate::format::archive::Archive;
use crate::format::container::{Container, Input};
use crate::format::text::TextFile;
use crate::profile::table::Table;
use crate::profile::{Body, Profile};
use crate::report::{Failure, FailureKind, Finding, Report, counted, escape};
use crate::rules::unique::SeenKeys;

/// Checks and hashes a file, which must be positioned at its start.
pub fn check(profile: &Profile, file: &mut (impl Read + Seek + Send), job: Job<'_>) -> Checked {
    check_part(profile, Input::Seekable(file), job, None, &mut SeenKeys::default())
}

/// Like [`check`], for a pipe or a download. A zip archive cannot be read this way.
pub fn check_stream(profile: &Profile, stream: &mut (impl Read + Send), job: Job<'_>) -> Checked {
    check_part(profile, Input::Stream(stream), job, None, &mut SeenKeys::default())
}

/// Checks only these `rows` of `original`. They are read from the original file, with its header and encoding,
/// and their findings keep its line numbers.
pub fn check_rejected(
    profile: &Profile,
    original: &mut (impl Read + Seek + Send),
    rows: &RejectedRows,
    job: Job<'_>,
) -> io::Result<Checked> {
    // The rows that were delivered keep their `uniqueBy` keys, even those below a rejected row, so they are read first.
    let mut keys = SeenKeys::default();
    if profile.table().is_some_and(Table::has_keys) {
        let key_scan =
            Job { size: job.size, max_size: job.max_size, cancel: job.cancel, ..Job::new(job.name, job.today) };
        let delivered =
            check_part(profile, Input::Seekable(original), key_scan, Some(Selection::AllBut(rows)), &mut keys);
        if delivered.verdict == Verdict::Refuse {
            return Ok(delivered);
        }
        original.rewind()?;
    }
    Ok(check_part(profile, Input::Seekable(original), job, Some(Selection::Rejected(rows)), &mut keys))
}

/// `keys` holds the `uniqueBy` keys that are already taken, and the check adds to it.
fn check_part(
    profile: &Profile,
    input: Input<'_>,
    mut job: Job<'_>,
    selection: Option<Selection<'_>>,
    keys: &mut SeenKeys,
) -> Checked {
    let mut report = Report::new(job.name.map_or("-".into(), escape::name), job.size.unwrap_or(0));
    let mut container = Container::new(input.shorten(), job.size, job.max_size, job.control());
    let mut result = read(profile, &mut container, &mut job, Scope { selection, keys }, &mut report);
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
    Checked { report, verdict }
}

fn read(
    profile: &Profile,
    container: &mut Container<'_>,
    job: &mut Job<'_>,
    scope: Scope<'_>,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    let name = job.name.and_then(|name| Path::new(name).file_name()).map(OsStr::as_bytes);
    let (archive, unpacked_name) = Archive::split(name.unwrap_or_default());
    report.profile = Some(profile.facts(profile.format_of(None, unpacked_name)?));
    if let (Some(pattern), Some(name)) = (&profile.file_name, name)
        && ![name, unpacked_name].iter().any(|name| pattern.matches(&String::from_utf8_lossy(name)))
    {
        let message = format!("the file's name does not match {}", escape::quoted(&pattern.source));
        report.add(Finding::on_file("fileNamePattern", message));
    }
    let member = container.only_member(archive)?;
    let format = profile.format_of(job.format, member.name().map_or(unpacked_name, str::as_bytes))?;
    report.profile = Some(profile.facts(format));

    let has_wrong_name = report.finding_count > 0;
    let is_whole_file = scope.selection.is_none();
    let stated_encoding = profile.encoding;
    let chunk_bytes = job.chunk_bytes;
    let mut file = TextFile { container, member, stated_encoding, chunk_bytes, utf8_evidence: Arc::default() };
    let verdict = match &profile.body {
        Body::Table(table) => table::check(table, &mut file, job, scope, report)?,
        Body::Schema(_) if job.output.is_some() || job.rejected.is_some() => {
            let message = "only CSV and fixed-width profiles write an output or rejected rows";
            return Err(Failure::new(FailureKind::Profile, message));
        }
        Body::Schema(schema) => json::check(schema, format, &mut file, job, report)?,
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
    Ok(if has_wrong_name || report.finding_count > findings_before { Verdict::Refuse } else { verdict })
}
