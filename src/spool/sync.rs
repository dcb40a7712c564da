//! Makes a step durable for all the deliveries that take it together.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::dir::explain;
use super::{Dir, seam};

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
            seam::step("sync").and_then(|()| work()).map_err(|error| explain("sync", folder.path(), error))
        };
        files.iter().try_for_each(|(folder, file)| sync(folder, &|| file.sync_all()))?;
        folders.iter().try_for_each(|folder| sync(folder, &|| sync_folder(&folder.file)))?;
        whole.iter().try_for_each(|folder| sync(folder, &|| Ok(rustix::fs::syncfs(&folder.file)?)))
    }
}

/// Some network file systems have no sync for folders, as their server does it at each step.
pub(super) fn sync_folder(folder: &File) -> io::Result<()> {
    folder.sync_all().or_else(|error| if error.kind() == io::ErrorKind::InvalidInput { Ok(()) } else { Err(error) })
}
