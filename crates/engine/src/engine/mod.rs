//! One pass over a file: read, hash, split, check, write, report.
//!
//! There are three roles. A *source* cuts the file into chunks of whole records, one thread at a
//! time, and hashes them on the way. A *reader* checks a chunk, on any thread. A *merger* takes
//! the results in file order, and does all that depends on order. So a report is the same for any
//! chunk size and any number of threads.

mod batch;
mod csv;
mod fixed;
pub(crate) mod footer;
mod header;
pub(crate) mod input;
mod json;
mod merge;
mod output;
pub(crate) mod parallel;
mod rejected;
mod table;
mod tail;
pub(crate) mod window;

use std::ffi::OsStr;
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64};

use jiff::civil::Date;

use self::input::Input;
pub use self::input::hash;
use self::rejected::Selection;
pub use self::rejected::{RejectedRows, check_rejected};
pub use self::tail::Tail;
use crate::format::archive::Archive;
use crate::profile::table::Table;
use crate::profile::{Body, Format, OutputFormat, Profile};
use crate::report::{Failure, FailureKind, Finding, Report, counted, escape};
use crate::rules::unique::Seen;

/// Fits a core's cache beside the tables that check it.
const CHUNK_BYTES: usize = 256 << 10;

/// One file's check, and where its results go.
pub struct Job<'a> {
    /// The file's name. Its ending tells of an archive, or of JSON Lines.
    pub name: Option<&'a OsStr>,
    /// Its size, if that is known beforehand.
    pub size: Option<u64>,
    /// What `isNotFutureDate` takes for today.
    pub today: Date,
    /// The format that the caller expects. It must agree with the profile.
    pub format: Option<Format>,
    /// The most that an archive may unpack to.
    pub max_size: u64,
    /// Takes the rows that pass.
    pub output: Option<Output<'a>>,
    /// Takes the rows that fail, as JSON Lines, up to the first that is more than `maxInvalid` counts.
    pub rejected: Option<&'a mut (dyn Write + Send)>,
    /// No more rejected rows are written once they take this much.
    pub max_rejected_bytes: u64,
    /// Once set, the check ends soon with an `io` error.
    pub cancel: Option<&'a AtomicBool>,
    /// Counts the bytes read.
    pub progress: Option<&'a AtomicU64>,
    /// The most threads to use; by default, one for each core.
    pub threads: Option<usize>,
    /// How much a thread takes at a time.
    pub chunk_bytes: usize,
}

/// Where the rows that pass are written.
pub struct Output<'a> {
    /// The name that the report gives it.
    pub name: String,
    /// CSV or JSON Lines.
    pub format: OutputFormat,
    /// Takes its bytes.
    pub sink: &'a mut (dyn Write + Send),
}

impl<'a> Job<'a> {
    /// A plain check, with no output.
    pub fn new(name: Option<&'a OsStr>, today: Date) -> Self {
        Self {
            name,
            size: None,
            today,
            format: None,
            max_size: u64::MAX,
            output: None,
            rejected: None,
            max_rejected_bytes: u64::MAX,
            cancel: None,
            progress: None,
            threads: None,
            chunk_bytes: CHUNK_BYTES,
        }
    }
}

/// What the profile makes of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// All of it is good.
    Accept,
    /// Some rows are bad, and the profile lets the rest through.
    Partial,
    /// Some rows are bad, and for this profile that condemns the file.
    BadRows,
    /// The file is wrong as a whole, or could not be checked.
    Refuse,
}

/// The result of [`check`].
#[derive(Debug)]
pub struct Checked {
    /// What was found.
    pub report: Report,
    /// What follows from it.
    pub verdict: Verdict,
}

/// Checks and hashes a file. `file` is sought only if it is an archive.
pub fn check(profile: &Profile, file: &mut (impl Read + Seek + Send), job: Job<'_>) -> Checked {
    check_part(profile, file, job, None, &mut Seen::default())
}

/// `keys` are those of `uniqueBy`, which the check adds to.
fn check_part(
    profile: &Profile,
    file: &mut (impl Read + Seek + Send),
    mut job: Job<'_>,
    selection: Option<Selection<'_>>,
    keys: &mut Seen,
) -> Checked {
    let mut report = Report::new(job.name.map_or("-".into(), escape::name), job.size.unwrap_or(0));
    let mut input = Input::new(file, &job);
    let result = read(profile, &mut input, &mut job, Scope { selection, keys }, &mut report);
    let finished = match &result {
        Err(failure) if !failure.kind.is_input_error() => Ok(()),
        _ => input.finish(&mut report.file),
    };
    let verdict = finished.and(result).unwrap_or_else(|failure| {
        report.fail(failure);
        Verdict::Refuse
    });
    if verdict == Verdict::Refuse {
        report.output = None;
    }
    report.shorten_lists();
    Checked { report, verdict }
}

/// Which rows a pass checks, and the keys that are taken already.
struct Scope<'a> {
    selection: Option<Selection<'a>>,
    keys: &'a mut Seen,
}

fn read(
    profile: &Profile,
    input: &mut Input<'_, impl Read + Seek + Send>,
    job: &mut Job<'_>,
    scope: Scope<'_>,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    let name = job.name.and_then(|name| Path::new(name).file_name()).map(OsStr::as_bytes);
    let (archive, unpacked_name) = Archive::split(name.unwrap_or_default());
    report.profile = Some(profile.facts(format(profile, None, unpacked_name)?));
    if let (Some(pattern), Some(name)) = (&profile.file_name, name)
        && ![name, unpacked_name].iter().any(|name| pattern.matches(&String::from_utf8_lossy(name)))
    {
        report.add(Finding::on_file(
            "fileNamePattern",
            format!("the file's name does not match {}", escape::quoted(&pattern.source)),
        ));
    }
    let member = input.prepare(archive)?;
    let format = format(profile, job.format, member.as_ref().map_or(unpacked_name, |member| member.as_bytes()))?;
    report.profile = Some(profile.facts(format));

    let (misnamed, is_whole_file) = (report.finding_count > 0, scope.selection.is_none());
    let verdict = match &profile.body {
        Body::Table(table) => table::check(profile, table, input, job, scope, report)?,
        Body::Pipeline(pipeline) => table::check(profile, &pipeline.provisional, input, job, scope, report)?,
        Body::Schema(_) if job.output.is_some() || job.rejected.is_some() => {
            return Err(Failure::new(
                FailureKind::Profile,
                "only CSV and fixed-width profiles write an output or rejected rows",
            ));
        }
        Body::Schema(schema) => json::check(profile, schema, format, input, job, report)?,
    };
    let mends = profile.table().is_some_and(Table::mends_utf8);
    if let Some(finding) = input.utf8_signs.finding(profile.encoding, mends && verdict.is_some()) {
        report.add_first(finding);
        return Ok(Verdict::Refuse);
    }
    // No verdict means that the records were not read, so their number says nothing.
    let Some(verdict) = verdict else { return Ok(Verdict::Refuse) };
    let (total, before) = (report.records.total, report.finding_count);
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
    Ok(if misnamed || report.finding_count > before { Verdict::Refuse } else { verdict })
}

fn format(profile: &Profile, asked: Option<Format>, name: &[u8]) -> Result<Format, Failure> {
    let name = name.to_ascii_lowercase();
    match (profile.format, asked) {
        (Some(own), None) => Ok(own),
        (Some(own), Some(asked)) if own == asked => Ok(own),
        (None, Some(asked @ (Format::Json | Format::Jsonl))) => Ok(asked),
        (None, None) if name.ends_with(b".jsonl") || name.ends_with(b".ndjson") => Ok(Format::Jsonl),
        (None, None) => Ok(Format::Json),
        (own, Some(asked)) => {
            let own = own.unwrap_or(Format::Json);
            Err(Failure::new(
                FailureKind::Profile,
                format!("the input format is given as {asked}, but the profile is for {own}"),
            ))
        }
    }
}

/// The finding on a file with nothing in it.
fn empty_file(keyword: &str) -> Finding {
    Finding::on_file(keyword, "the file is empty")
}
