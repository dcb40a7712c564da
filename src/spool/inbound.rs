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

use super::dir::{Dir, with_path_context};
use super::exports;
use super::probe::WriterStatus;
use super::stat::Stat;

/// A lock on a folder is invisible to other hosts, so a shared folder also gets a lock on this file.
const LOCK_FILE: &str = ".intaked-lock";

#[derive(Debug)]
pub struct InboundFolder {
    pub dir: Arc<Dir>,
    is_exported: AtomicBool,
    /// `false` where a lease in the ledger takes the place of the lock.
    wants_lock: AtomicBool,
    lock_file: Mutex<Option<HeldFile>>,
}

impl InboundFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let dir = Dir::open(path)?;
        Ok(Self {
            dir,
            is_exported: exports::is_exported(path).into(),
            wants_lock: false.into(),
            lock_file: Mutex::default(),
        })
    }

    /// Whether somebody has `file` open for writing. The file was uploaded to this inbound, and is now in `folder`.
    pub fn writer(&self, folder: &Dir, file: &File) -> WriterStatus {
        match folder.writer(file) {
            WriterStatus::Closed if self.is_exported.load(Ordering::Relaxed) => WriterStatus::Unknown,
            writer => writer,
        }
    }

    /// Locks the inbound until `self` is dropped. Returns `false` if another process holds the lock.
    pub fn lock(&self) -> io::Result<bool> {
        self.wants_lock.store(true, Ordering::Relaxed);
        Ok(self.dir.lock()? && self.hold_lock_file()?)
    }

    /// Reads the NFS export tables again, and recreates the lock file if a partner has deleted it. Returns
    /// `false` if another host has the lock now.
    pub fn refresh(&self) -> io::Result<bool> {
        self.is_exported.store(exports::is_exported(self.dir.path()), Ordering::Relaxed);
        Ok(!self.wants_lock.load(Ordering::Relaxed) || self.hold_lock_file()?)
    }

    /// Whether any intaked process holds the lock on the folder at `path`. This never creates the lock file.
    pub fn is_locked(path: &Path) -> io::Result<bool> {
        let folder = Self::open(path)?;
        let is_locked_elsewhere = |(file, _)| folder.try_lock_file(&file, libc::F_RDLCK).is_ok_and(|is_free| !is_free);
        Ok(!folder.dir.lock()? || folder.dir.read(LOCK_FILE).is_ok_and(is_locked_elsewhere))
    }

    /// Partners can see the lock file, so it is created only where another host can reach the folder.
    fn hold_lock_file(&self) -> io::Result<bool> {
        let mut held = self.lock_file.lock();
        let found = self.dir.stat(LOCK_FILE)?;
        let is_needed = self.dir.has_unseen_writers() || self.is_exported.load(Ordering::Relaxed);
        let is_held = held.as_ref().zip(found).is_some_and(|(held, found)| held.inode == found.stamp.inode);
        if is_held || found.is_none() && !is_needed {
            return Ok(true);
        }
        let file = match self.dir.open_or_create(LOCK_FILE, 0o660) {
            // A partner can put anything under the lock file's name, which must not stop an inbound that
            // needs no lock file.
            Err(_) if !is_needed => return Ok(true),
            opened => opened?,
        };
        let path = self.dir.path().join(LOCK_FILE);
        let is_ours =
            self.try_lock_file(&file, libc::F_WRLCK).map_err(|error| with_path_context("lock", &path, error))?;
        *held = is_ours.then(|| HeldFile::new(file)).transpose()?;
        Ok(is_ours)
    }

    /// Locks the file for as long as it stays open. Returns `false` if another process holds the lock.
    fn try_lock_file(&self, file: &File, kind: libc::c_int) -> io::Result<bool> {
        let operation = if kind == libc::F_RDLCK { NonBlockingLockShared } else { NonBlockingLockExclusive };
        let mut locked = flock(file, operation).map_err(|error| Errno::from_raw(error.raw_os_error()));
        // A client's `flock` reaches an NFS or SMB server as a record lock, which does not conflict with a
        // local `flock`. On a local folder we therefore take both kinds.
        if !self.dir.has_unseen_writers() {
            let whole =
                libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
            locked = locked.and_then(|()| fcntl(file, FcntlArg::F_OFD_SETLK(&whole)).map(drop));
        }
        match locked {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            // A share that has no locks is still usable, provided that only one host watches it.
            Ok(()) | Err(Errno::ENOLCK | Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(true),
            Err(error) => Err(error.into()),
        }
    }
}

/// Keeps a file open, and so its lock, without a descriptor for it.
///
/// On FUSE, closing a descriptor waits for the server. With a descriptor open on a mount that hangs, the
/// daemon could neither exit nor start any inbound's hook. The file is therefore sent to a socket and never
/// received: the socket's queue keeps it open.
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
