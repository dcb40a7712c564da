//! The files that a profile is compiled from: on disk, or bundled to be sent elsewhere.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The CSV tokenizer, which reads lookup files, keeps offsets in 32 bits.
const MAX_RESOURCE_BYTES: u64 = 1 << 30;

/// A profile's text and every file that it names, such as lookups and the targets of `$ref`.
/// It compiles on any machine without reading a disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileSource {
    /// The name of the profile itself among `files`. Relative names in it start from here.
    pub path: PathBuf,
    /// The name of a pipeline config's field metadata among `files`.
    pub metadata: Option<PathBuf>,
    /// The bytes of each file, by its name.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

/// Gives a profile its files while it is compiled, and remembers them.
#[derive(Debug, Default)]
pub struct Resources {
    files: Mutex<BTreeMap<PathBuf, Vec<u8>>>,
    reads_disk: bool,
}

impl Resources {
    pub fn on_disk() -> Self {
        Self { reads_disk: true, ..Self::default() }
    }

    pub fn bundled(files: BTreeMap<PathBuf, Vec<u8>>) -> Self {
        Self { files: Mutex::new(files), reads_disk: false }
    }

    /// Reads a file that the user has named, which may be a pipe.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut files = self.files.lock();
        if self.reads_disk && !files.contains_key(path) {
            files.insert(path.to_owned(), std::fs::read(path)?);
        }
        files
            .get(path)
            .cloned()
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not among the profile's files"))
    }

    /// Reads a file that a profile names. It must be a regular file, so that the read cannot go on for ever.
    pub fn read_named(&self, path: &Path) -> io::Result<Vec<u8>> {
        match self.reads_disk.then(|| path.metadata()).transpose()? {
            Some(file) if !file.is_file() || file.len() > MAX_RESOURCE_BYTES => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "it must be a regular file of at most 1 GiB"))
            }
            _ => self.read(path),
        }
    }

    /// Takes all the files that have been read.
    pub fn take_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        std::mem::take(&mut self.files.lock())
    }
}
