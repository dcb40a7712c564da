//! Runs the steps one after another.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use intaked_engine::report::{Content, Failure, FailureKind};
use intaked_engine::{Archive, Job, UnpackLimit};

use super::pgp::Pgp;
use super::process::{self, Limits, StepFault};
use super::verdict::{Refusal, StepsResult};

#[derive(Clone, Debug, Default)]
pub struct Steps {
    pub pgp: Option<Arc<Pgp>>,
    pub prepare: Option<StepCommand>,
    pub verify: Option<StepCommand>,
}

#[derive(Clone, Debug)]
pub struct StepCommand {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub working_dir: PathBuf,
    /// The exit codes that blame the file.
    pub refuse: Vec<i32>,
    pub timeout: Duration,
}

pub struct Context<'a> {
    pub max_size: u64,
    pub stop: &'a AtomicBool,
    /// Whether an operator has released the file, so that the steps go on wherever they can.
    pub is_released: bool,
    /// Makes a file for a step's result, open for writing and reading. It is told whether that result is the last.
    pub create: &'a mut dyn FnMut(bool) -> io::Result<File>,
}

impl Steps {
    pub fn is_empty(&self) -> bool {
        !self.change_bytes() && self.verify.is_none()
    }

    /// Whether the profile checks other bytes than were delivered.
    pub fn change_bytes(&self) -> bool {
        self.pgp.is_some() || self.prepare.is_some()
    }

    /// Whether deliveries come encrypted, so that nothing of their content may be stored outside `accepted`.
    pub fn decrypt(&self) -> bool {
        self.pgp.as_ref().is_some_and(|pgp| pgp.decrypts())
    }

    /// The path that the steps' result has, for a file that was delivered as `path`.
    pub fn content_path<'p>(&self, path: &'p OsStr) -> &'p OsStr {
        if self.change_bytes() { Self::without_pgp_ending(path) } else { path }
    }

    pub fn without_pgp_ending(path: &OsStr) -> &OsStr {
        let is_pgp = |ending: &[u8; 4]| [b".pgp", b".gpg", b".asc"].iter().any(|pgp| pgp.eq_ignore_ascii_case(ending));
        match path.as_bytes().split_last_chunk() {
            Some((stem @ [.., last], ending)) if *last != b'/' && is_pgp(ending) => OsStr::from_bytes(stem),
            _ => path,
        }
    }

    /// Makes the `job` for a delivered file into the job for the steps' result.
    pub fn adapt<'j>(&self, job: Job<'j>, content: &File) -> io::Result<Job<'j>> {
        let name = job.name.map(|name| self.content_path(name));
        // `prepare` may have unpacked the archive that the name speaks of.
        let mut start = [0; 2];
        content.read_at(&mut start, 0)?;
        let unpacks = match name.and_then(|name| Archive::split(name.as_bytes()).0) {
            Some(Archive::Gzip) if self.prepare.is_some() => start == [0x1f, 0x8b],
            Some(Archive::Zip) if self.prepare.is_some() => start == *b"PK",
            _ => true,
        };
        let size = Some(content.metadata()?.len());
        Ok(Job { name, delivered_name: job.name, unpacks, size, ..job })
    }

    /// An error means that the fault is not the file's.
    pub fn run(&self, delivered: &File, context: Context<'_>) -> io::Result<StepsResult> {
        let Context { max_size, stop, is_released, create } = context;
        let limit = UnpackLimit::new(Some(delivered.metadata()?.len()), max_size);
        let limits = |timeout| Limits { timeout, max_output_bytes: limit.bytes_left(), stop };
        let too_large = |step: &str| {
            let message = format!("{step} makes more of the file than the limit of {}", limit.name());
            Refusal::Unreadable(Failure::new(FailureKind::Limit, message))
        };
        let refused = |refusal| Ok(StepsResult { refusal: Some(refusal), ..StepsResult::default() });
        let mut result = StepsResult::default();

        if let Some(pgp) = &self.pgp {
            let plain = create(self.prepare.is_none())?;
            let Some(opened) = pgp.open(delivered, &plain, limits(pgp.timeout))? else {
                return refused(too_large("pgp"));
            };
            match opened.signer {
                Ok(signer) => result.signed_by = signer,
                Err(refusal @ Refusal::Signature(_)) if is_released => result.refusal = Some(refusal),
                Err(refusal) => return refused(refusal),
            }
            result.content = Some((plain, opened.content));
        }
        if let Some(prepare) = &self.prepare {
            let (prepared, plain) = (create(true)?, result.content.take());
            let input = plain.as_ref().map_or(delivered, |(file, _)| file);
            match prepare.run("prepare", input, Some(&prepared), limits(prepare.timeout))? {
                Some(Ok(content)) => result.content = Some((prepared, content)),
                refusal => {
                    let refusal = refusal.and_then(Result::err).unwrap_or_else(|| too_large("prepare"));
                    return Ok(StepsResult { refusal: Some(refusal), ..result });
                }
            }
        }
        if let Some(verify) = &self.verify {
            let input = result.content.as_ref().map_or(delivered, |(file, _)| file);
            let refusal = verify.run("verify", input, None, limits(verify.timeout))?.and_then(Result::err);
            result.refusal = result.refusal.or(refusal);
        }
        result.reaches_profile = result.refusal.is_none() || is_released;
        Ok(result)
    }
}

impl StepCommand {
    /// `None` if its output is past the limit.
    fn run(
        &self,
        key: &str,
        input: &File,
        output: Option<&File>,
        limits: Limits<'_>,
    ) -> io::Result<Option<Result<Content, Refusal>>> {
        let mut command = Command::new(&self.program);
        let finished =
            process::run(command.args(&self.arguments).current_dir(&self.working_dir), Some(input), output, limits)?;
        match finished.status {
            None => Ok(None),
            Some(status) if status.success() => Ok(Some(Ok(finished.output))),
            Some(status) if status.code().is_some_and(|code| self.refuse.contains(&code)) => {
                Ok(Some(Err(Refusal::of_command(key, &finished))))
            }
            Some(status) => {
                let cause = format!(
                    "{key}: {} ended with {status}; `intaked validate --inbound` shows what it prints",
                    self.program.display()
                );
                Err(StepFault::error(cause, &finished.stderr))
            }
        }
    }
}
