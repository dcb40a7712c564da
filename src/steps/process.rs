//! Runs one program on a file, within limits on time and output.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use intaked_engine::Cancelled;
use intaked_engine::report::{Content, hex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use sha2::{Digest, Sha256};

/// What systemd tells the daemon alone. No program that the daemon starts inherits these.
pub const SYSTEMD_VARIABLES: [&str; 4] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM"];

/// How much of the start of standard error is kept.
const KEPT_BYTES: usize = 1 << 20;

/// How soon a stop of the daemon is noticed.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// A step has failed for a reason that is not the file's, so the delivery is deferred.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct StepFault {
    pub cause: String,
    /// What the program printed. It may quote the file, so it is never logged.
    pub stderr: String,
}

impl StepFault {
    pub fn error(cause: String, stderr: &[u8]) -> io::Error {
        io::Error::other(Self { cause, stderr: String::from_utf8_lossy(stderr).into() })
    }
}

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub timeout: Duration,
    pub max_output_bytes: u64,
    pub stop: &'a AtomicBool,
}

pub struct Finished {
    /// `None` if the program was killed because its output went past the limit.
    pub status: Option<ExitStatus>,
    pub stderr: Vec<u8>,
    /// The number of all lines on standard error, if more were printed than `stderr` keeps.
    pub stderr_lines: Option<u64>,
    pub output: Content,
}

/// Gives `input` to the program, from its start, and writes what it prints to `output`. Afterwards, the
/// program and all that it started are gone, and both files are at their start.
pub fn run(
    command: &mut Command,
    input: Option<&File>,
    output: Option<&File>,
    limits: Limits<'_>,
) -> io::Result<Finished> {
    let name = command.get_program().to_string_lossy().into_owned();
    let rewind = |file: Option<&File>| file.map_or(Ok(()), |mut file| file.rewind());
    rewind(input)?;
    for systemd_variable in SYSTEMD_VARIABLES {
        command.env_remove(systemd_variable);
    }
    command.stdin(input.map(File::try_clone).transpose()?.map_or(Stdio::null(), Stdio::from));
    command.stdout(if output.is_some() { Stdio::piped() } else { Stdio::null() }).stderr(Stdio::piped());
    let child = command
        .process_group(0)
        .spawn()
        .map_err(|error| StepFault::error(format!("cannot run {name}: {error}"), &[]))?;
    // The group is killed before its leader is reaped, so that its id cannot have been given to another.
    let mut child = scopeguard::guard(child, |mut child| {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
    });
    let exit = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
    let mut stdout = child.stdout.take().map(Pipe::new).transpose()?;
    let mut stderr = child.stderr.take().map(Pipe::new).transpose()?;

    let (deadline, mut buffer) = (Instant::now() + limits.timeout, vec![0; 256 << 10]);
    let (mut hasher, mut size, mut kept, mut lines) = (Sha256::new(), 0, Vec::new(), 0);
    let mut has_exited = false;
    while size <= limits.max_output_bytes {
        if limits.stop.load(Ordering::Relaxed) {
            return Err(io::Error::other(Cancelled));
        } else if Instant::now() > deadline {
            let limit = humantime::format_duration(limits.timeout);
            return Err(StepFault::error(
                format!("{name} timed out: it took longer than its timeout ({limit})"),
                &kept,
            ));
        }
        let printed = Pipe::read(&mut stdout, &mut buffer)?;
        output.map_or(Ok(()), |mut file| file.write_all(printed))?;
        hasher.update(printed);
        size += printed.len() as u64;
        let is_idle = printed.is_empty();

        let complained = Pipe::read(&mut stderr, &mut buffer)?;
        lines += memchr::memchr_iter(b'\n', complained).count() as u64;
        kept.extend(complained.iter().take(KEPT_BYTES - kept.len()));
        if is_idle && complained.is_empty() {
            // The pipes are not read to their end, as a process that the program left behind may hold them.
            if has_exited {
                break;
            }
            let pipes = [&stdout, &stderr].into_iter().flatten().map(|pipe| pipe.0.as_fd());
            let mut watched: Vec<_> =
                [exit.as_fd()].into_iter().chain(pipes).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            match poll(&mut watched, Some(&POLL_INTERVAL)) {
                Ok(_) | Err(rustix::io::Errno::INTR) => has_exited = !watched[0].revents().is_empty(),
                Err(error) => return Err(error.into()),
            }
        }
    }
    let mut child = scopeguard::ScopeGuard::into_inner(child);
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let status = Some(child.wait()?).filter(|_| size <= limits.max_output_bytes);
    rewind(input).and(rewind(output))?;
    let stderr_lines = (kept.len() == KEPT_BYTES).then_some(lines);
    Ok(Finished { status, stderr: kept, stderr_lines, output: Content { size, sha256: hex(&hasher.finalize()) } })
}

/// A pipe that never blocks.
struct Pipe(File);

impl Pipe {
    fn new(pipe: impl Into<std::os::fd::OwnedFd>) -> io::Result<Self> {
        let pipe = File::from(pipe.into());
        // A larger pipe lets the program work on while its last output is hashed.
        let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
        Ok(rustix::io::ioctl_fionbio(&pipe, true).map(|()| Self(pipe))?)
    }

    /// What is in the pipe now. At its end, the pipe becomes `None`.
    fn read<'b>(pipe: &mut Option<Self>, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
        match pipe.as_mut().map_or(Ok(0), |pipe| pipe.0.read(buffer)) {
            Ok(0) => *pipe = None,
            Ok(length) => return Ok(&buffer[..length]),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error),
        }
        Ok(&[])
    }
}
