//! The files that `validate` writes.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use intaked_engine::report::escape::shown_path;
use tempfile::TempPath;

pub fn file_name(path: &Path) -> &std::ffi::OsStr {
    path.file_name().unwrap_or(path.as_os_str())
}

/// A file that appears whole or not at all.
pub struct OutputFile {
    pub path: PathBuf,
    pub file: File,
    /// `None` for a pipe or device, which is written directly.
    pub temporary: Option<TempPath>,
}

impl OutputFile {
    /// `data` is the file whose rows it gets, and `inputs` are the other files that the command reads.
    pub fn create(path: &Path, data: &Metadata, inputs: &[Metadata]) -> Result<Self> {
        let existing = path.metadata().ok();
        let is_same = |other: &Metadata| {
            existing.as_ref().is_some_and(|own| (own.dev(), own.ino()) == (other.dev(), other.ino()))
        };
        ensure!(
            !inputs.iter().chain([data]).any(|input| input.is_file() && is_same(input)),
            "it is an input of this command"
        );
        // `/dev/stdout` may be redirected to a log that is being appended to, so the open stream is used
        // rather than the path.
        for stream in [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()] {
            let file = File::from(stream?);
            if is_same(&file.metadata()?) {
                return Ok(Self { path: path.to_owned(), file, temporary: None });
            }
        }
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { path: path.to_owned(), file: File::options().write(true).open(path)?, temporary: None });
        }
        let path = std::path::absolute(path)?;
        let path = path
            .canonicalize()
            .or_else(|_| path.with_file_name("").canonicalize().map(|folder| folder.join(file_name(&path))))?;
        // Nobody may read the rows who could not read them before.
        let new_mode = if data.is_file() { data.mode() & 0o666 | 0o600 } else { 0o666 };
        let mode = existing.as_ref().map_or(new_mode, |existing| existing.mode() & 0o777);
        let mut builder = tempfile::Builder::new();
        let (file, temporary) = builder
            .prefix(".intaked-")
            .suffix(".tmp")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(path.with_file_name(""))?
            .into_parts();
        let created = file.metadata()?;
        if existing.is_none() && data.is_file() && created.gid() != data.gid() {
            // To the input, the members of this group are just others.
            let as_others = (data.mode() & 0o007) << 3;
            // A file system without modes refuses this, and there all files have the same readers anyway.
            let _ = file.set_permissions(Permissions::from_mode(created.mode() & (0o707 | as_others)));
        }
        Ok(Self { path, file, temporary: Some(temporary) })
    }

    pub fn persist(self) -> Result<()> {
        self.temporary
            .map_or(Ok(()), |temporary| temporary.persist(&self.path))
            .with_context(|| format!("cannot write {}", shown_path(&self.path)))
    }
}
