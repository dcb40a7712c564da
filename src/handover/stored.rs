//! Finds the files of a past delivery.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use intaked_engine::report::{Delivery, Report, escape};

use crate::config::Paths;
use crate::spool::Dir;

/// Opens the file that is where the delivered bytes were stored, if it still has their size. A later delivery
/// may have taken the name, so only the hash proves that it is the same file.
pub fn open_delivered(paths: &Paths, report: &Report, delivery: &Delivery) -> io::Result<Option<File>> {
    let file = match (&delivery.original, &paths.originals) {
        (Some(original), Some(originals)) => open(originals, original)?,
        (Some(_), None) => None,
        (None, _) => open(paths.for_outcome(delivery.outcome), &delivery.stored_as)?,
    };
    Ok(file.filter(|(_, size)| *size == report.file.size).map(|(file, _)| file))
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
