//! Finds the files of a past delivery.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use intaked_engine::report::{Report, escape};

use crate::config::Paths;
use crate::spool::Dir;

/// One of the files that a delivery has left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoredFile {
    /// The bytes as they came.
    Delivered,
    /// What took their place in `accepted`: an output, or the result of the steps.
    Replacement,
}

/// Opens the file that is where this one was stored, if it still has the right size, and returns it with the
/// hash that it must have. A later delivery may have taken the name, so only that hash proves it the same.
pub fn open_stored(paths: &Paths, report: &Report, which: StoredFile) -> io::Result<Option<(File, Option<String>)>> {
    let Some(delivery) = &report.delivery else { return Ok(None) };
    let main = Some((paths.for_outcome(delivery.outcome), &delivery.stored_as));
    let delivered = Some((report.file.size, report.file.sha256.clone()));
    let (place, facts) = match (which, &delivery.original) {
        (StoredFile::Delivered, Some(original)) => (paths.originals.as_deref().zip(Some(original)), delivered),
        (StoredFile::Delivered, None) => (main, delivered),
        (StoredFile::Replacement, Some(_)) => {
            let output = report.output.as_ref().map(|output| (output.size, Some(output.sha256.clone())));
            (main, output.or(report.content.as_ref().map(|content| (content.size, Some(content.sha256.clone())))))
        }
        (StoredFile::Replacement, None) => (None, None),
    };
    let (Some((root, name)), Some((size, sha256))) = (place, facts) else { return Ok(None) };
    Ok(open(root, name)?.filter(|(_, found)| *found == size).map(|(file, _)| (file, sha256)))
}

/// Follows no symbolic link below `root`. Returns the file with its size.
fn open(root: &Path, stored_as: &str) -> io::Result<Option<(File, u64)>> {
    let path = escape::unescape_name(stored_as);
    match Dir::open(root).and_then(|root| root.parent_of(&path)).and_then(|(folder, name)| folder.read(name)) {
        Ok((file, stat)) => Ok(Some((file, stat.stamp.size))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}
