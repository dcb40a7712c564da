//! The inbound folder: its lock, and who else can write to it.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use parking_lot::Mutex;
use rustix::fs::FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared};
use rustix::fs::flock;

use super::dir::{Dir, explain};
use super::exports;
use super::probe::Writer;
use super::stat::Stat;

/// A folder's own lock never reaches another host, but a lock on a file does.
const LOCK_FILE: &str = ".intaked-lock";

#[derive(Debug)]
pub struct InboundFolder {
    pub dir: Arc<Dir>,
    is_exported: AtomicBool,
    lock_file: Mutex<Option<HeldFile>>,
}

impl InboundFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let dir = Dir::open(path)?;
        Ok(Self { dir, is_exported: exports::is_exported(path).into(), lock_file: Mutex::default() })
    }

    /// Whether somebody has `file` open for writing. It came through this inbound, and is in `folder`.
    pub fn writer(&self, folder: &Dir, file: &File) -> Writer {
        match folder.writer(file) {
            Writer::Closed if self.is_exported.load(Ordering::Relaxed) => Writer::Unknown,
            writer => writer,
        }
    }

    /// Takes the lock for as long as this stays open. `false` if somebody else holds it.
    pub fn lock(&self) -> io::Result<bool> {
        Ok(self.dir.lock()? && self.hold_lock_file()?)
    }

    /// Catches up with the export table, and with a partner who has deleted the lock file. `false`
    /// if another host has the lock now.
    pub fn refresh(&self) -> io::Result<bool> {
        self.is_exported.store(exports::is_exported(self.dir.path()), Ordering::Relaxed);
        self.hold_lock_file()
    }

    /// Whether some intaked holds the lock. It makes no file.
    pub fn is_locked(&self) -> io::Result<bool> {
        let is_locked_elsewhere = |(file, _)| self.lock_file(&file, libc::F_RDLCK).is_ok_and(|is_free| !is_free);
        Ok(!self.dir.lock()? || self.dir.read(LOCK_FILE).is_ok_and(is_locked_elsewhere))
    }

    /// Partners see the file, so it is made only where another host can reach the folder.
    fn hold_lock_file(&self) -> io::Result<bool> {
        let (mut held, found) = (self.lock_file.lock(), self.dir.stat(LOCK_FILE)?);
        let is_needed = self.dir.is_shared() || self.is_exported.load(Ordering::Relaxed);
        let is_held = held.as_ref().zip(found).is_some_and(|(held, found)| held.inode == found.stamp.inode);
        if is_held || found.is_none() && !is_needed {
            return Ok(true);
        }
        let file = match self.dir.open_or_create(LOCK_FILE, 0o660) {
            // Any partner can put something under that name.
            Err(_) if !is_needed => return Ok(true),
            opened => opened?,
        };
        let path = self.dir.path().join(LOCK_FILE);
        let is_ours = self.lock_file(&file, libc::F_WRLCK).map_err(|error| explain("lock", &path, error))?;
        *held = is_ours.then(|| HeldFile::new(file)).transpose()?;
        Ok(is_ours)
    }

    /// Locks the file for as long as it stays open. `false` if somebody else holds it.
    fn lock_file(&self, file: &File, kind: libc::c_int) -> io::Result<bool> {
        let operation = if kind == libc::F_RDLCK { NonBlockingLockShared } else { NonBlockingLockExclusive };
        let mut locked = flock(file, operation).map_err(|error| Errno::from_raw(error.raw_os_error()));
        // A client's `flock` reaches an NFS or SMB server as a record lock, which is another kind.
        if !self.dir.is_shared() {
            let whole =
                libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
            locked = locked.and_then(|()| fcntl(file, FcntlArg::F_OFD_SETLK(&whole)).map(drop));
        }
        match locked {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            // A share without locks can still be served by one host.
            Ok(()) | Err(Errno::ENOLCK | Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(true),
            Err(error) => Err(error.into()),
        }
    }
}

/// Keeps a file open, and so its lock, without a descriptor for it.
///
/// On FUSE, closing a descriptor waits for the server. With one open on a mount that hangs, the
/// daemon could neither exit nor start any inbound's hook. So the file waits in a socket's queue.
#[derive(Debug)]
struct HeldFile {
    inode: u64,
    _queue: UnixDatagram,
}

impl HeldFile {
    fn new(file: File) -> io::Result<Self> {
        let (sender, _queue) = UnixDatagram::pair()?;
        let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
        sendmsg::<()>(sender.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::empty(), None)?;
        Ok(Self { inode: Stat::of(&file)?.stamp.inode, _queue })
    }
}
