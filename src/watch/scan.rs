//! Lists an inbound folder, or looks up single names in it. These calls block while the mount hangs.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::batch::Name;
use crate::config::Inbound;
use crate::config::names::{self, NameKind};
use crate::spool::{Dir, FileKind, FileStamp, InboundFolder, WriterStatus};

/// The most names that an inbound tracks in memory. The rest wait on disk for a later scan.
pub const MAX_NAMES: usize = 250_000;

/// A folder deeper than this is reported, not entered.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub stamp: FileStamp,
    pub kind: FileKind,
    /// `None` unless the file was probed for a writer.
    pub writer: Option<WriterStatus>,
}

/// Whether a file at `path` is tracked: the file is not ignored, and scans enter every folder above it.
pub fn is_tracked_path(inbound: &Inbound, path: &OsStr) -> bool {
    let mut folders = Path::new(path).ancestors().skip(1).map(Path::as_os_str).filter(|folder| !folder.is_empty());
    folders.all(|folder| inbound.recursive && is_entered(inbound, folder))
        && inbound.name_rules.classify(path) != NameKind::Ignored
}

fn is_entered(inbound: &Inbound, folder: &OsStr) -> bool {
    !matches!(inbound.name_rules.classify(folder), NameKind::Ignored | NameKind::Temporary)
}

/// Hidden folders belong to the partner's account, such as `.ssh`, or to us.
pub fn is_hidden(path: &OsStr) -> bool {
    names::split(path).1.starts_with(b".")
}

/// Lists every name to be tracked, in name order. A sub-folder itself is listed only if the scan does not enter it.
pub fn list_folder(inbound: &Inbound, root: &Arc<Dir>) -> io::Result<Vec<(Name, Observation)>> {
    let mut found = Vec::new();
    scan_folder(inbound, root, Path::new(""), &mut found)?;
    sort_and_truncate(&mut found, |(a, _), (b, _)| a.cmp(b));
    Ok(found)
}

/// Sorts `items`, and keeps the first [`MAX_NAMES`].
fn sort_and_truncate<T>(items: &mut Vec<T>, order: fn(&T, &T) -> std::cmp::Ordering) {
    items.sort_unstable_by(order);
    items.truncate(MAX_NAMES);
}

fn scan_folder(inbound: &Inbound, folder: &Dir, prefix: &Path, found: &mut Vec<(Name, Observation)>) -> io::Result<()> {
    let mut names = Vec::<Name>::new();
    folder.list(|name| {
        if inbound.name_rules.classify(prefix.join(&name).as_os_str()) != NameKind::Ignored {
            names.push(name.into());
        }
        if names.len() >= 2 * MAX_NAMES {
            sort_and_truncate(&mut names, Ord::cmp);
        }
    })?;
    sort_and_truncate(&mut names, Ord::cmp);
    for name in names {
        let Some(stat) = folder.stat(&*name)? else { continue };
        let path = prefix.join(&*name);
        if stat.kind == FileKind::Folder {
            let enters =
                inbound.recursive && is_entered(inbound, path.as_os_str()) && prefix.iter().count() < MAX_DEPTH;
            // One sub-folder that we may not read must not hold up the others.
            if is_hidden(&name)
                || enters && folder.child(&name).and_then(|child| scan_folder(inbound, &child, &path, found)).is_ok()
            {
                continue;
            }
        }
        // In a backlog, a second copy of each name would take megabytes.
        let path = if prefix.as_os_str().is_empty() { name } else { path.as_os_str().into() };
        found.push((path, Observation { stamp: stat.stamp, kind: stat.kind, writer: None }));
        if found.len() >= 2 * MAX_NAMES {
            sort_and_truncate(found, |(a, _), (b, _)| a.cmp(b));
        }
    }
    Ok(())
}

/// `None` if the name is gone or cannot be reached; the next listing tells which.
pub fn look_up(root: &InboundFolder, path: &OsStr, probe: bool) -> Option<Observation> {
    let (folder, name) = root.dir.parent_of(path).ok()?;
    let stat = folder.stat(name).ok()??;
    let writer = (probe && stat.kind == FileKind::File).then(|| match folder.read(name) {
        Ok((file, _)) => root.writer(&folder, &file),
        // Somebody holds a lease for writing, as Samba does for its clients.
        Err(error) if error.kind() == ErrorKind::WouldBlock => WriterStatus::Open,
        // Claiming the file will meet the same error, and report it.
        Err(_) => WriterStatus::Closed,
    });
    Some(Observation { stamp: stat.stamp, kind: stat.kind, writer })
}
