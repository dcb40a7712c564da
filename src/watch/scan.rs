//! Looks at an inbound folder: all of it, or some names. This blocks for as long as its mount does.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::batch::Name;
use crate::config::Inbound;
use crate::config::names::{self, NameKind};
use crate::spool::{Dir, FileKind, FileStamp, InboundFolder, Writer};

/// The most names that an inbound keeps in mind. The rest wait on disk for a later scan.
pub const MAX_NAMES: usize = 250_000;

/// A folder deeper than this is reported, not entered.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub stamp: FileStamp,
    pub kind: FileKind,
    /// Where it was asked for.
    pub writer: Option<Writer>,
}

/// Whether the tracker has any business with this path, should it be no folder.
pub fn is_of_interest(inbound: &Inbound, path: &OsStr) -> bool {
    let mut folders = Path::new(path).ancestors().skip(1).map(Path::as_os_str).filter(|folder| !folder.is_empty());
    folders.all(|folder| inbound.recursive && is_entered(inbound, folder))
        && inbound.names.class(path) != NameKind::Ignored
}

fn is_entered(inbound: &Inbound, folder: &OsStr) -> bool {
    !matches!(inbound.names.class(folder), NameKind::Ignored | NameKind::Temporary)
}

/// Hidden folders belong to the partner's account, such as `.ssh`, or to us.
pub fn is_hidden(path: &OsStr) -> bool {
    names::split(path).1.starts_with(b".")
}

/// Everything of interest, in name order. A folder is listed only if it is not entered.
pub fn folder(inbound: &Inbound, root: &Arc<Dir>) -> io::Result<Vec<(Name, Observation)>> {
    let mut found = Vec::new();
    scan_folder(inbound, root, Path::new(""), &mut found)?;
    keep_first(&mut found, |(a, _), (b, _)| a.cmp(b));
    Ok(found)
}

fn keep_first<T>(items: &mut Vec<T>, order: fn(&T, &T) -> std::cmp::Ordering) {
    items.sort_unstable_by(order);
    items.truncate(MAX_NAMES);
}

fn scan_folder(inbound: &Inbound, folder: &Dir, prefix: &Path, found: &mut Vec<(Name, Observation)>) -> io::Result<()> {
    let mut names = Vec::<OsString>::new();
    folder.list(|name| {
        if inbound.names.class(prefix.join(&name).as_os_str()) != NameKind::Ignored {
            names.push(name);
        }
        if names.len() >= 2 * MAX_NAMES {
            keep_first(&mut names, Ord::cmp);
        }
    })?;
    keep_first(&mut names, Ord::cmp);
    for name in names {
        let Some(stat) = folder.stat(&name)? else { continue };
        let path = prefix.join(&name);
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
        found.push((path.as_os_str().into(), Observation { stamp: stat.stamp, kind: stat.kind, writer: None }));
        if found.len() >= 2 * MAX_NAMES {
            keep_first(found, |(a, _), (b, _)| a.cmp(b));
        }
    }
    Ok(())
}

/// `None` if the name is gone, or out of reach; a scan tells which.
pub fn name(root: &InboundFolder, path: &OsStr, probe: bool) -> Option<Observation> {
    let (folder, name) = root.dir.parent_of(path).ok()?;
    let stat = folder.stat(name).ok()??;
    let writer = (probe && stat.kind == FileKind::File).then(|| match folder.read(name) {
        Ok((file, _)) => root.writer(&folder, &file),
        // Somebody holds a lease for writing, as Samba does for its clients.
        Err(error) if error.kind() == ErrorKind::WouldBlock => Writer::Open,
        // The claim meets the same error, and reports it.
        Err(_) => Writer::Closed,
    });
    Some(Observation { stamp: stat.stamp, kind: stat.kind, writer })
}
