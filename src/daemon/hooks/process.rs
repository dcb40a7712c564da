//! Runs one hook as a process, within its limits on time and output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::environment::Variables;
use crate::config::Inbound;
use crate::daemon::shared::run_blocking;
use intaked_engine::report::escape::shown_path;

/// How much of the end of a failed hook's output is kept.
const KEPT_BYTES: usize = 64 << 10;

/// A hook that prints more than this is in a loop.
const MAX_PRINTED_BYTES: usize = 1 << 30;

/// Runs the hook, and returns the cause if it fails. The hook's output may quote the file, so it is saved in
/// the state folder and not logged.
pub async fn run(
    command_line: &[String],
    variables: Variables,
    inbound: &Inbound,
    state_dir: &Path,
) -> Result<(), String> {
    let Some((program, arguments)) = command_line.split_first() else { return Ok(()) };
    let mut command =
        Command::new(if program.contains('/') { inbound.hooks.working_dir.join(program) } else { program.into() });
    command.args(arguments).envs(variables).current_dir(&inbound.hooks.working_dir).process_group(0);
    for systemd_variable in crate::steps::SYSTEMD_VARIABLES {
        command.env_remove(systemd_variable);
    }
    let runtime = tokio::runtime::Handle::current();
    let spawned = run_blocking(move || {
        let (reader, writer) = io::pipe()?;
        let _context = runtime.enter();
        let child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok::<_, io::Error>((child, pipe::Receiver::from_owned_fd(reader.into())?))
    });
    let (mut child, mut pipe) = spawned.await.map_err(|error| format!("cannot run {program}: {error}"))?;
    // If the hook exceeds a limit or the daemon stops, every process that the hook started is killed too.
    let group = scopeguard::guard(child.id().and_then(|id| Pid::from_raw(id.cast_signed())), |group| {
        if let Some(group) = group {
            let _ = kill_process_group(group, Signal::KILL);
        }
    });
    let mut output = VecDeque::new();
    let cause = match tokio::time::timeout(inbound.hooks.timeout, wait(&mut child, &mut pipe, &mut output)).await {
        Ok(Ok(status)) => {
            scopeguard::ScopeGuard::into_inner(group);
            // The pipe is drained, because closing it would kill a process that the hook left running.
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
            if status.success() {
                return Ok(());
            }
            format!("{program} ended with {status}")
        }
        Ok(Err(error)) => format!("{program} was stopped: {error}"),
        Err(_) => {
            let limit = humantime::format_duration(inbound.hooks.timeout);
            format!("{program} timed out: it took longer than hook_timeout ({limit})")
        }
    };
    let path = state_dir.join(format!("hook-{}.failed", inbound.name));
    let message = format!("{cause}; its output is in {}", shown_path(&path));
    let keep = move || {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o640).open(path)?;
        file.write_all(output.make_contiguous())
    };
    Err(run_blocking(keep).await.map_or(cause, |()| message))
}

/// Waits for the hook to exit, and keeps the end of what it prints in `output`.
async fn wait(child: &mut Child, pipe: &mut pipe::Receiver, output: &mut VecDeque<u8>) -> io::Result<ExitStatus> {
    let mut buffer = vec![0; KEPT_BYTES];
    let mut printed = 0;
    let mut keep = |bytes: &[u8]| {
        output.drain(..(output.len() + bytes.len()).saturating_sub(KEPT_BYTES));
        output.extend(bytes);
    };
    while printed <= MAX_PRINTED_BYTES {
        tokio::select! {
            status = child.wait() => {
                // One more read gets the end of the output, which is the most useful part: a pipe holds no
                // more than the buffer.
                let length = rustix::io::read(&*pipe, &mut buffer[..]).unwrap_or(0);
                keep(&buffer[..length]);
                return status;
            }
            Ok(length @ 1..) = pipe.read(&mut buffer) => {
                keep(&buffer[..length]);
                printed += length;
            }
        }
    }
    Err(io::Error::other("it printed more than the limit of 1 GiB"))
}
