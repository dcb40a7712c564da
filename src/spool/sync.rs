//! Collects the syncs of a batch of deliveries, so that they are made together.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use super::dir::{Dir, FOLDER_MODE, sync_folder, with_path_context};
use super::failpoint;

/// From this many files on, one `syncfs` is cheaper than an `fsync` for each file. For fewer files, `syncfs`
/// would needlessly wait for other people's uploads.
const SYNCFS_MIN_FILES: usize = 12;

/// What has been written, but not yet synced.
#[derive(Default)]
pub struct PendingSyncs {
    files: Vec<(Arc<Dir>, File)>,
    folders: Vec<Arc<Dir>>,
    /// One folder for each file system that is to be synced whole.
    file_systems: Vec<Arc<Dir>>,
    drafts: Vec<Draft>,
}

/// A file that gets its name only once its content is durable.
struct Draft {
    folder: Arc<Dir>,
    name: String,
    final_name: String,
}

impl PendingSyncs {
    /// Adds the file's contents, and its entry in `folder`.
    pub fn add_file(&mut self, folder: &Arc<Dir>, file: File) {
        if self.is_covered_by_syncfs(folder) {
            return;
        }
        self.add_folder(folder);
        self.files.push((Arc::clone(folder), file));
        if folder.supports_syncfs()
            && self.files.iter().filter(|(other, _)| other.device == folder.device).count() >= SYNCFS_MIN_FILES
        {
            self.files.retain(|(other, _)| other.device != folder.device);
            self.folders.retain(|other| other.device != folder.device);
            self.file_systems.push(Arc::clone(folder));
        }
    }

    /// Like [`Self::add_file`]. The file is renamed to `final_name` after its sync, and the rename is synced too.
    pub fn add_draft(&mut self, folder: &Arc<Dir>, file: File, name: String, final_name: String) {
        self.add_file(folder, file);
        self.drafts.push(Draft { folder: Arc::clone(folder), name, final_name });
    }

    pub fn add_folder(&mut self, folder: &Arc<Dir>) {
        if !self.is_covered_by_syncfs(folder) && !self.folders.iter().any(|other| other.is_same(folder)) {
            self.folders.push(Arc::clone(folder));
        }
    }

    fn is_covered_by_syncfs(&self, folder: &Dir) -> bool {
        self.file_systems.iter().any(|other| other.device == folder.device)
    }

    /// Syncs all that was added. After an error none of those writes counts as durable, even if a second try
    /// succeeds, because the kernel reports a failed write only once.
    pub fn run(&mut self) -> io::Result<()> {
        let drafts = std::mem::take(&mut self.drafts);
        let finished = self.sync_all().and_then(|()| {
            for Draft { folder, name, final_name } in &drafts {
                folder.rename(name, folder, final_name)?;
                self.add_folder(folder);
            }
            self.sync_all()
        });
        finished.inspect_err(|_| drafts.iter().for_each(|draft| _ = draft.folder.remove(&draft.name)))
    }

    fn sync_all(&mut self) -> io::Result<()> {
        let Self { files, folders, file_systems, .. } = std::mem::take(self);
        let sync = |folder: &Dir, work: &dyn Fn() -> io::Result<()>| {
            failpoint::step("sync")
                .and_then(|()| work())
                .map_err(|error| with_path_context("sync", folder.path(), error))
        };
        files.iter().try_for_each(|(folder, file)| sync(folder, &|| file.sync_all()))?;
        folders.iter().try_for_each(|folder| sync(folder, &|| sync_folder(&folder.file)))?;
        file_systems.iter().try_for_each(|folder| sync(folder, &|| Ok(rustix::fs::syncfs(&folder.file)?)))
    }
}

/// Creating a folder changes its parent, so these methods add the parent to `syncs`.
impl Dir {
    /// Opens a folder in this one, and makes it first if it is missing.
    pub fn make_child(self: &Arc<Self>, name: &OsStr, mode: u32, syncs: &mut PendingSyncs) -> io::Result<Arc<Self>> {
        match self.child(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
        syncs.add_folder(self);
        match self.create_folder(name, mode) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => self.child(name),
        }
    }

    /// Like [`Dir::parent_of`], but makes what is missing.
    pub fn make_parent_of<'a>(
        self: &Arc<Self>,
        path: &'a OsStr,
        syncs: &mut PendingSyncs,
    ) -> io::Result<(Arc<Self>, &'a OsStr)> {
        self.walk(path, |folder, name| folder.make_child(name, FOLDER_MODE, syncs))
    }
}

/// Fails if the kernel could not write the file's pages to the disk, and has not reported that error yet.
///
/// `syncfs` would miss the error once another `syncfs` has reported it. Unlike `fsync`, this call doesn't
/// flush the disk's cache, so it is cheap enough for every file. No crate offers it.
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
