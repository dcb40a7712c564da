//! `intaked validate`

use std::fs::{File, Metadata, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::TempPath;

use super::terminal::{Exit, print, print_json};
use intaked_engine::report::escape::{self, shown_path};
use intaked_engine::report::{Failure, FailureKind, Report, Status};
use intaked_engine::{Checked, Job, Output, Verdict};
use intaked_engine::{Format, OutputFormat, Profile};

/// A smaller file is done before a progress bar could be read.
const MIN_BYTES_FOR_PROGRESS: u64 = 64 << 20;

/// Check files as the daemon would, and move nothing
///
/// Prints one report for each file. Exit: 0 valid, 1 invalid, 2 could not check; the worst of all
/// files.
#[derive(clap::Args)]
pub struct ValidateCommand {
    /// A profile, a JSON Schema or a pipeline config
    #[arg(long, short, visible_alias = "schema", value_name = "FILE")]
    profile: PathBuf,
    /// The files to check; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "input")]
    files: Vec<PathBuf>,
    /// A file to check, like the positional ones
    #[arg(long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// The files' format; auto follows the profile
    #[arg(long, default_value = "auto", ignore_case = true, value_name = "FORMAT")]
    input_format: InputFormat,
    /// How reports are printed
    #[arg(long, default_value = "text", ignore_case = true, value_name = "FORMAT")]
    report: ReportFormat,
    /// Write the rows that pass, as JSON Lines if the name ends in .jsonl. Where the daemon would
    /// quarantine the file for its bad rows, only together with --rejected
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the rows that fail, with their findings, as JSON Lines
    #[arg(long, value_name = "FILE")]
    rejected: Option<PathBuf>,
    /// The field metadata of a pipeline config
    #[arg(long, value_name = "FILE")]
    metadata: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum InputFormat {
    Auto,
    Csv,
    #[value(alias = "fixed_width")]
    FixedWidth,
    Json,
    Jsonl,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ReportFormat {
    Text,
    Json,
}

impl ValidateCommand {
    pub(super) fn run(self) -> Result<Exit> {
        let files: Vec<_> = self.input.iter().chain(&self.files).collect();
        ensure!(
            files.len() == 1 || self.output.is_none() && self.rejected.is_none(),
            "--output and --rejected take one file at a time"
        );
        let profile = match Profile::load_with_metadata(&self.profile, self.metadata.as_deref()) {
            Err(problems) if self.report == ReportFormat::Text => return Err(problems.into()),
            loaded => loaded,
        };
        let mut worst = Status::Valid;
        for path in files {
            let checked = match &profile {
                Ok(profile) => {
                    self.check(profile, path).map_err(|error| Failure::new(FailureKind::Io, format!("{error:#}")))
                }
                Err(problems) => Err(Failure::new(FailureKind::Profile, problems.summary())),
            };
            let mut report = checked.unwrap_or_else(|failure| {
                let mut report = Report::new(String::new(), 0);
                report.fail(failure);
                report
            });
            // Text shows the whole path, so that a reader can tell files of one name apart. JSON has only the
            // file name, so that a report does not depend on the file's folder.
            report.file.name =
                escape::name(if self.report == ReportFormat::Text { path.as_os_str() } else { file_name(path) });
            if self.report == ReportFormat::Text {
                print(report.text())?
            } else {
                print_json(&report)?
            }
            worst = worst.max(report.status);
        }
        Ok(match worst {
            Status::Valid => Exit::Good,
            Status::Invalid => Exit::Refused,
            Status::Error => Exit::Failed,
        })
    }

    fn check(&self, profile: &Profile, path: &Path) -> Result<Report> {
        let is_stdin = path == "-";
        let opened = if is_stdin { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) };
        let mut file = opened.with_context(|| format!("cannot read {}", shown_path(path)))?;
        let metadata = file.metadata()?;
        let inputs: Vec<_> = profile
            .files()
            .iter()
            .chain(&self.metadata)
            .filter_map(|path| path.metadata().ok())
            .chain([metadata.clone()])
            .collect();
        let create = |path: &Option<PathBuf>| {
            path.as_ref()
                .map(|path| {
                    OutputFile::create(path, &inputs).with_context(|| format!("cannot write {}", shown_path(path)))
                })
                .transpose()
        };
        let mut output = create(&self.output)?;
        let mut rejected = create(&self.rejected)?;
        ensure!(
            output.as_ref().zip(rejected.as_ref()).is_none_or(|(a, b)| a.path != b.path || a.temporary.is_none()),
            "--output and --rejected name the same file"
        );

        let progress = AtomicU64::new(0);
        let mut job = Job::new((!is_stdin).then(|| file_name(path)), jiff::ZonedDateTime::now().date());
        job.size = metadata.is_file().then_some(metadata.len());
        job.progress = Some(&progress);
        job.format = self.input_format.to_possible_value().and_then(|name| name.get_name().parse::<Format>().ok());
        job.rejected = rejected.as_mut().map(|target| &mut target.file as _);
        job.output = output.as_mut().zip(self.output.as_ref()).map(|(target, path)| {
            let format = match path.extension().map(|ending| ending.to_ascii_lowercase()) {
                Some(ending) if ending == "jsonl" || ending == "ndjson" => OutputFormat::Jsonl,
                Some(ending) if ending == "csv" => OutputFormat::Csv,
                _ => profile.output_format().unwrap_or(OutputFormat::Csv),
            };
            Output { name: escape::name(file_name(path)), format, sink: &mut target.file }
        });
        let Checked { mut report, verdict } = with_progress(metadata.len(), &progress, || {
            // Standard input is always read as a stream: even if it is a file, the shell may have read a part of it.
            if metadata.is_file() && !is_stdin {
                intaked_engine::check(profile, &mut file, job)
            } else {
                intaked_engine::check_stream(profile, &mut file, job)
            }
        });

        // A file with bad rows gets an output only together with `--rejected`, so that no row is silently lost.
        let keeps_output =
            matches!(verdict, Verdict::Accept | Verdict::Partial) || verdict == Verdict::BadRows && rejected.is_some();
        if let Some(rejected) = rejected
            && report.status != Status::Error
        {
            rejected.persist()?;
        }
        match output {
            Some(output) if keeps_output => output.persist()?,
            Some(output) => {
                report.output = None;
                let advice = if verdict == Verdict::BadRows { "; add --rejected FILE to split its rows" } else { "" };
                let _ = writeln!(
                    io::stderr(),
                    "{} was not written, as the file would be quarantined{advice}",
                    shown_path(&output.path)
                );
            }
            None => {}
        }
        Ok(report)
    }
}

fn file_name(path: &Path) -> &std::ffi::OsStr {
    path.file_name().unwrap_or(path.as_os_str())
}

fn with_progress<T>(size: u64, progress: &AtomicU64, work: impl FnOnce() -> T) -> T {
    if size < MIN_BYTES_FOR_PROGRESS || !io::stderr().is_terminal() {
        return work();
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")
        .unwrap_or(ProgressStyle::default_bar());
    let bar = ProgressBar::new(size).with_style(style);
    let (sender, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(progress.load(Ordering::Relaxed));
            }
            bar.finish_and_clear();
        });
        // Dropping the sender stops the progress thread, even if `work` panics.
        let _stop_on_drop = sender;
        work()
    })
}

/// A file that appears whole or not at all.
struct OutputFile {
    path: PathBuf,
    file: File,
    /// `None` for a pipe or device, which is written directly.
    temporary: Option<TempPath>,
}

impl OutputFile {
    fn create(path: &Path, inputs: &[Metadata]) -> Result<Self> {
        let existing = path.metadata().ok();
        let is_same = |other: &Metadata| {
            existing.as_ref().is_some_and(|own| (own.dev(), own.ino()) == (other.dev(), other.ino()))
        };
        ensure!(!inputs.iter().any(|input| input.is_file() && is_same(input)), "it is an input of this command");
        // `/dev/stdout` may be redirected to a log that is being appended to, so the open stream is used
        // rather than the path.
        for stream in [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()] {
            let file = File::from(stream?);
            if is_same(&file.metadata()?) {
                return Ok(Self { path: path.to_owned(), file, temporary: None });
            }
        }
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { path: path.to_owned(), file: File::options().write(true).open(path)?, temporary: None });
        }
        let path = std::path::absolute(path)?;
        let path = path
            .canonicalize()
            .or_else(|_| path.with_file_name("").canonicalize().map(|folder| folder.join(file_name(&path))))?;
        let mode = existing.map_or(0o666, |existing| existing.mode() & 0o777);
        let mut builder = tempfile::Builder::new();
        let (file, temporary) = builder
            .prefix(".intaked-")
            .suffix(".tmp")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(path.with_file_name(""))?
            .into_parts();
        Ok(Self { path, file, temporary: Some(temporary) })
    }

    fn persist(self) -> Result<()> {
        self.temporary
            .map_or(Ok(()), |temporary| temporary.persist(&self.path))
            .with_context(|| format!("cannot write {}", shown_path(&self.path)))
    }
}
