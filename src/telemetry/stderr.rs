//! Writes the log to standard error without losing lines to a full disk.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use parking_lot::Mutex;

/// Why the write that is being retried has failed.
static LAST_ERROR: Mutex<Option<String>> = Mutex::new(None);

pub fn last_error() -> Option<String> {
    LAST_ERROR.lock().clone()
}

/// Standard error, with every failed write retried until it succeeds. A full disk then delays a line, but
/// neither loses nor splits it.
pub struct PersistentStderr;

impl Write for PersistentStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static FIRST_WRITE: std::sync::Once = std::sync::Once::new();
        FIRST_WRITE.call_once(|| {
            if ends_in_torn_line() {
                write_persistently(b"\n");
            }
        });
        Ok(write_persistently(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_persistently(bytes: &[u8]) -> usize {
    loop {
        // This bypasses the standard library's lock on stderr, which would block every other thread that prints.
        let written = rustix::io::write(io::stderr(), bytes);
        *LAST_ERROR.lock() = written.err().map(|error| io::Error::from(error).to_string());
        if let Ok(written) = written {
            return written;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A daemon that is killed while the disk is full leaves half a line in a log file.
fn ends_in_torn_line() -> bool {
    const STDERR: &str = "/proc/self/fd/2";
    let mut last = [b'\n'];
    if let Some(size) = std::fs::metadata(STDERR).ok().filter(|log| log.is_file()).map(|log| log.len()) {
        let _ = File::open(STDERR).and_then(|log| log.read_at(&mut last, size.saturating_sub(1)));
    }
    last != [b'\n']
}
