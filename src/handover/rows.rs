//! The retry of a partial delivery, which checks only the rows that were rejected.
//!
//! The entry claims the file of rejected rows, so those rows can be retried only once. The rows
//! themselves are read from the original, which stays where it is. If none of them passes, the
//! file goes back and nothing is filed.

use std::ffi::OsString;
use std::io::{self, ErrorKind};

use super::entry::{Delay, Entry};
use super::names::PartNames;
use super::request_error::RequestError;
use super::task::Handover;
use super::ticket::{EntryFile, Original, PartKind, SourceFile};
use super::validate::{CheckedFile, Validation};
use crate::config::Destination;
use crate::spool::{FileKind, PendingSyncs, WriterStatus};
use intaked_engine::report::{Delivery, DeliveryId, Report, escape};
use intaked_engine::{RejectedRows, Verdict};

/// Where a file of rejected rows goes back to, if a later delivery has taken its name meanwhile.
fn fallback_path(delivered_as: &str, partial: DeliveryId) -> OsString {
    PartNames::new(&escape::unescape_name(delivered_as), None, None).with_id(partial).flat().path(PartKind::Rejected)
}

impl Handover<'_> {
    /// The file of rejected rows that a partial delivery left, and its original.
    pub(super) fn find_rejected_rows(
        &mut self,
        report: &Report,
        partial: &Delivery,
    ) -> Result<(SourceFile, Original), RequestError> {
        let (Some(rejected), Some(original), Some(sha256)) =
            (&partial.rejected, &partial.original, &report.file.sha256)
        else {
            return Err(RequestError::RejectedRowsGone);
        };
        let is_still_ours = !self.filer.ledger.has_later_rejected_rows_at(partial.id, rejected)?;
        let fallback = fallback_path(&report.file.name, partial.id);
        let quarantine = self.folders.get(Destination::Quarantine)?;
        let find = |path: OsString| {
            let (folder, name) = quarantine.parent_of(&path).ok()?;
            let stat = folder.stat(name).ok()?.filter(|stat| stat.kind == FileKind::File)?;
            Some(SourceFile { path: escape::name(&path), stamp: stat.stamp })
        };
        let source = match find(fallback) {
            None if is_still_ours => find(escape::unescape_name(rejected)),
            found => found,
        };
        let source = source.ok_or(RequestError::RejectedRowsGone)?;
        Ok((source, Original { path: original.clone(), sha256: sha256.clone() }))
    }

    pub(super) fn check_rejected_rows(
        &mut self,
        entry: &Entry,
        partial: DeliveryId,
        original: &Original,
    ) -> Result<CheckedFile, Delay> {
        let (cause, report) = match self.check_against_original(entry, original) {
            Ok((checked, _)) if checked.report.file.sha256.as_ref() != Some(&original.sha256) => {
                ("its original has been changed, or replaced by a later one".to_owned(), None)
            }
            Ok((checked, verdict)) if verdict.is_accepted() && checked.report.records.total > 0 => {
                return Ok(checked);
            }
            Ok((checked, _)) => ("none of its rejected rows can be filed".to_owned(), Some(checked.report)),
            Err(error) if self.filer.is_stopping() => return Err(error.into()),
            Err(error) => (error.to_string(), None),
        };
        self.put_back(entry, partial)?;
        let report = report.map(|report| Report { output: None, ..report });
        let _ = self.filer.ledger.fail_request(entry.id(), &cause, report.as_ref());
        Err(Delay::Gone)
    }

    fn check_against_original(&mut self, entry: &Entry, original: &Original) -> io::Result<(CheckedFile, Verdict)> {
        let rows = RejectedRows::read(entry.work.read(entry.file_name(EntryFile::File))?.0)
            .map_err(|error| io::Error::other(format!("its rejected rows cannot be read at line {}", error.line())))?;
        let path = escape::unescape_name(&original.path);
        let (folder, name) = self.folders.get(Destination::Originals)?.parent_of(&path)?;
        let (file, stat) = folder.read(name)?;
        let route = self.filer.inbound.route(&escape::unescape_name(&entry.ticket.name));
        let route = route.ok_or_else(|| io::Error::other("no route of the inbound matches its name any more"))?;
        let mut checked = CheckedFile::new(entry, file, stat, WriterStatus::Unknown);
        let verdict = self.validate(entry, route, &mut checked, Validation::RejectedRows(&rows))?;
        Ok((checked, verdict))
    }

    fn put_back(&mut self, entry: &Entry, partial: DeliveryId) -> io::Result<()> {
        let quarantine = self.folders.get(Destination::Quarantine)?;
        // These renames are synced separately. A failure of the shared syncs here would hide an error in
        // another entry's writes from that entry.
        let mut syncs = PendingSyncs::default();
        let mut move_to = |path: OsString| {
            let (folder, name) = quarantine.make_parent_of(&path, &mut syncs)?;
            syncs.add_folder(&folder);
            entry.work.rename(entry.file_name(EntryFile::File), &folder, name)
        };
        match move_to(escape::unescape_name(&entry.ticket.file.path)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                move_to(fallback_path(&entry.ticket.name, partial))?
            }
            moved => moved?,
        }
        syncs.add_folder(&entry.work);
        syncs.run()
    }
}
