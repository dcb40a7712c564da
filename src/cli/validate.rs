//! `intaked validate`

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};

use super::operator;
use super::output_file::{OutputFile, file_name};
use super::terminal::{Exit, json_text, print};
use crate::config::Config;
use crate::receipt::Receipt;
use crate::steps::{StepFault, Steps};
use intaked_engine::report::escape::{self, shown_path};
use intaked_engine::report::{Failure, FailureKind, Finding, Report, Status};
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
    #[arg(long, short, visible_alias = "schema", value_name = "FILE", required_unless_present = "inbound")]
    profile: Option<PathBuf>,
    /// Apply this inbound's routes and steps, from the config, in place of one profile
    #[arg(long, value_name = "NAME", conflicts_with_all = ["profile", "metadata"])]
    inbound: Option<String>,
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
    /// Write the rows that pass, as .csv, .jsonl or .parquet by the name's ending. Where the daemon would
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
    FixedWidth,
    Json,
    Jsonl,
    Excel,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    /// The receipt that a partner gets
    Html,
}

impl ValidateCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let files: Vec<_> = self.input.iter().chain(&self.files).collect();
        ensure!(
            files.len() == 1 || self.output.is_none() && self.rejected.is_none(),
            "--output and --rejected take one file at a time"
        );
        ensure!(files.len() == 1 || self.report != ReportFormat::Html, "--report html takes one file at a time");
        self.output_format()?;
        let inbound = self.inbound.as_ref().map(|name| operator::find_inbound(&Config::load(config)?, name));
        let inbound = inbound.transpose()?;
        let profile =
            match self.profile.as_ref().map(|path| Profile::load_with_metadata(path, self.metadata.as_deref())) {
                Some(Err(problems)) if self.report != ReportFormat::Json => return Err(problems.into()),
                loaded => loaded,
            };
        let mut worst = Status::Valid;
        for path in files {
            let check = |profile, steps, max_size| {
                self.check(profile, steps, max_size, path)
                    .map_err(|error| Failure::new(FailureKind::Io, format!("{error:#}")))
            };
            let route = inbound.as_ref().and_then(|inbound| {
                let within = std::path::absolute(path)
                    .ok()
                    .and_then(|path| Some(path.strip_prefix(&inbound.paths.inbound).ok()?.to_owned()));
                Some((
                    inbound.route(within.as_ref().map_or(file_name(path), |within| within.as_os_str()))?,
                    inbound.max_size,
                ))
            });
            let no_steps = Steps::default();
            let checked = match (&profile, route) {
                (Some(Ok(profile)), _) => check(profile, &no_steps, u64::MAX),
                (Some(Err(problems)), _) => Err(Failure::new(FailureKind::Profile, problems.summary())),
                (None, Some((route, max_size))) => check(&route.profile, &route.steps, max_size),
                (None, None) => {
                    let mut report = Report::new(String::new(), path.metadata().map_or(0, |file| file.len()));
                    report.add(Finding::on_file("route", crate::config::NO_ROUTE));
                    Ok(report)
                }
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
            let text = match self.report {
                ReportFormat::Text => report.text().to_string(),
                ReportFormat::Json => json_text(&report)?,
                ReportFormat::Html => Receipt::new(&report).page(),
            };
            if [&self.output, &self.rejected].into_iter().flatten().any(|path| is_stdout(path)) {
                let _ = anstream::stderr().write_all(text.as_bytes());
            } else {
                print(text)?;
            }
            worst = worst.max(report.status);
        }
        Ok(match worst {
            Status::Valid => Exit::Good,
            Status::Invalid => Exit::Refused,
            Status::Error => Exit::Failed,
        })
    }

    /// The format that the ending of `--output` names. A name with no ending, such as `/dev/stdout`, names none.
    fn output_format(&self) -> Result<Option<OutputFormat>> {
        let Some(ending) = self.output.as_deref().and_then(Path::extension) else { return Ok(None) };
        match &*ending.to_string_lossy().to_lowercase() {
            "ndjson" => Ok(Some(OutputFormat::Jsonl)),
            ending => ending.parse().map(Some).map_err(|_| {
                anyhow!("--output cannot write .{ending}; end its name in .csv, .jsonl, .ndjson or .parquet")
            }),
        }
    }

    fn check(&self, profile: &Profile, steps: &Steps, max_size: u64, path: &Path) -> Result<Report> {
        let is_stdin = path == "-";
        let opened = if is_stdin { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) };
        let mut file = opened.with_context(|| format!("cannot read {}", shown_path(path)))?;
        let metadata = file.metadata()?;
        let inputs: Vec<_> =
            profile.files().iter().chain(&self.metadata).filter_map(|path| path.metadata().ok()).collect();
        let create = |path: &Option<PathBuf>| {
            path.as_ref()
                .map(|path| {
                    OutputFile::create(path, &metadata, &inputs)
                        .with_context(|| format!("cannot write {}", shown_path(path)))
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
        job.max_size = max_size;
        job.format = self.input_format.to_possible_value().and_then(|name| name.get_name().parse::<Format>().ok());
        job.rejected = rejected.as_mut().map(|target| &mut target.file as _);
        let format = self.output_format()?.or(profile.output_format()).unwrap_or(OutputFormat::Csv);
        job.output = output.as_mut().zip(self.output.as_ref()).map(|(target, path)| Output {
            name: escape::name(file_name(path)),
            format,
            sink: &mut target.file,
        });
        // Standard input is always read as a stream: even if it is a file, the shell may have read a part of it.
        let is_seekable = metadata.is_file() && !is_stdin;
        if !is_seekable && (!steps.is_empty() || profile.needs_seeking()) {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut file, &mut copy).and_then(|_| copy.rewind())?;
            file = copy;
        }
        let Checked { mut report, verdict } = with_progress(metadata.len(), &progress, || match steps.is_empty() {
            true if is_seekable || profile.needs_seeking() => Ok(intaked_engine::check(profile, &mut file, job)),
            true => Ok(intaked_engine::check_stream(profile, &mut file, job)),
            false => steps.check(profile, &file, job, false).inspect_err(show_stderr),
        })?;

        // A file with bad rows gets an output only together with `--rejected`, so that no row is silently lost.
        let keeps_output = verdict.is_accepted() || verdict == Verdict::BadRows && rejected.is_some();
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

fn is_stdout(path: &Path) -> bool {
    ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].map(Path::new).contains(&path)
}

/// Shows what a step that failed has printed.
fn show_stderr(error: &io::Error) {
    let fault = error.get_ref().and_then(|inner| inner.downcast_ref::<StepFault>());
    for line in fault.iter().flat_map(|fault| fault.stderr.lines()) {
        let _ = writeln!(io::stderr(), "{}", escape::printable(line));
    }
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
