//! Makes a step durable for all the deliveries that take it together.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use rustix::fs::{self, Mode};

use super::dir::{Dir, FOLDER_MODE, explain, sync_folder};
use super::failpoint;

/// From so many files on, one sync of their whole file system is cheaper than one for each. Below
/// it, that would wait for other people's uploads to no purpose.
const WHOLE_FROM: usize = 12;

/// What has been written, but not yet synced.
#[derive(Default)]
pub struct Syncs {
    files: Vec<(Arc<Dir>, File)>,
    folders: Vec<Arc<Dir>>,
    /// One folder for each file system that is to be synced whole.
    whole: Vec<Arc<Dir>>,
}

impl Syncs {
    /// The file's bytes, and its name in `folder`.
    pub fn add_file(&mut self, folder: &Arc<Dir>, file: File) {
        if self.is_whole(folder) {
            return;
        }
        self.add_folder(folder);
        self.files.push((Arc::clone(folder), file));
        if folder.can_sync_whole()
            && self.files.iter().filter(|(other, _)| other.device == folder.device).count() >= WHOLE_FROM
        {
            self.files.retain(|(other, _)| other.device != folder.device);
            self.folders.retain(|other| other.device != folder.device);
            self.whole.push(Arc::clone(folder));
        }
    }

    pub fn add_folder(&mut self, folder: &Arc<Dir>) {
        if !self.is_whole(folder) && !self.folders.iter().any(|other| other.is_same(folder)) {
            self.folders.push(Arc::clone(folder));
        }
    }

    fn is_whole(&self, folder: &Dir) -> bool {
        self.whole.iter().any(|other| other.device == folder.device)
    }

    /// After an error, none of it may be taken for durable, even if a second try succeeds: the
    /// kernel reports a failed write once.
    pub fn run(&mut self) -> io::Result<()> {
        let Self { files, folders, whole } = std::mem::take(self);
        let sync = |folder: &Dir, work: &dyn Fn() -> io::Result<()>| {
            failpoint::step("sync").and_then(|()| work()).map_err(|error| explain("sync", folder.path(), error))
        };
        files.iter().try_for_each(|(folder, file)| sync(folder, &|| file.sync_all()))?;
        folders.iter().try_for_each(|folder| sync(folder, &|| sync_folder(&folder.file)))?;
        whole.iter().try_for_each(|folder| sync(folder, &|| Ok(rustix::fs::syncfs(&folder.file)?)))
    }
}

/// Making folders, which leaves their parents to be synced.
impl Dir {
    /// Opens a folder in this one, and makes it first if it is missing.
    pub fn make_child(self: &Arc<Self>, name: &OsStr, mode: u32, syncs: &mut Syncs) -> io::Result<Arc<Self>> {
        match self.child(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
        syncs.add_folder(self);
        match self.attempt("make", name, || fs::mkdirat(&self.file, name, Mode::from_raw_mode(mode))) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => self.child(name),
        }
    }

    /// Like [`Dir::parent_of`], but makes what is missing.
    pub fn make_parent_of<'a>(
        self: &Arc<Self>,
        path: &'a OsStr,
        syncs: &mut Syncs,
    ) -> io::Result<(Arc<Self>, &'a OsStr)> {
        self.walk(path, |folder, name| folder.make_child(name, FOLDER_MODE, syncs))
    }
}

/// Fails if an earlier write of the file's bytes to the disk has failed, and nobody has heard yet.
///
/// A sync of the whole file system would miss that once any other has reported it. Unlike `fsync`,
/// this doesn't flush the disk's cache, so it is cheap enough for every file. No crate offers it.
#[expect(unsafe_code)]
pub fn check_write_back(file: &File) -> io::Result<()> {
    // SAFETY: the descriptor is open while it is borrowed, and the other arguments are plain integers.
    if unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WAIT_BEFORE) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    // A sandbox may lack the call, or forbid it.
    if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) { Ok(()) } else { Err(error) }
}
