//! Whether somebody has a file open for writing. The kernel refuses a read lease on such a file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::dir::Dir;

/// From `<asm-generic/fcntl.h>`; the libc crate has it for a few targets only.
const F_SETSIG: libc::c_int = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriterStatus {
    Open,
    Closed,
    /// We lack the right to take a lease, or a writer could be on another machine or underneath this mount.
    Unknown,
}

impl Dir {
    /// `file` is in this folder, and open for reading only.
    pub(super) fn writer(&self, file: &File) -> WriterStatus {
        // A writer that comes while we hold the lease makes the kernel signal us. SIGIO would
        // end the process; SIGURG is ignored by default.
        let leased = fcntl(file, F_SETSIG, libc::SIGURG).and_then(|()| fcntl(file, libc::F_SETLEASE, libc::F_RDLCK));
        if leased.is_ok() {
            let _ = fcntl(file, libc::F_SETLEASE, libc::F_UNLCK);
        }
        match leased {
            Ok(()) if !self.has_unseen_writers() => WriterStatus::Closed,
            // NFS and SMB say "busy" for a file that nobody has open.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !self.is_remote() => WriterStatus::Open,
            _ => WriterStatus::Unknown,
        }
    }
}

/// Neither rustix nor nix offers leases.
#[expect(unsafe_code)]
fn fcntl(file: &File, command: libc::c_int, argument: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open while it is borrowed, and both commands take a plain integer.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
