//! Claims a delivery that an operator wants retried or released. It then takes the ordinary steps, as a new
//! delivery that refers to the old one.

use std::ffi::OsString;
use std::io;

use jiff::Timestamp;

use super::entry::Entry;
use super::folders::Origin;
use super::names::{delivery_of_report, report_name};
use super::request_error::RequestError;
use super::task::Handover;
use super::ticket::{EntryFile, Retry, SourceFile, Ticket, TicketLine, VERSION};
use crate::config::Destination;
use crate::ledger::{DeliverySummary, Request};
use crate::spool::FileKind;
use intaked_engine::report::{Delivery, DeliveryId, Outcome, Reason, Release, Report, escape};

/// The request to retry a filed delivery, or with `release` to release it.
pub fn request_for(old: DeliverySummary, release: Option<Release>) -> Result<Request, RequestError> {
    match (old.outcome, old.retried_as, &release) {
        (Outcome::Accepted, ..) | (Outcome::Partial, _, Some(_)) => Err(RequestError::NotQuarantined(old.outcome)),
        (_, Some(new), _) => Err(RequestError::AlreadyRetried(new)),
        _ => Ok(Request { id: DeliveryId::generate(), inbound: old.inbound, delivery: old.id, release }),
    }
}

/// The request to release a delivery that waits for its turn in a series, or without `release` to quarantine it.
pub fn request_for_waiting(inbound: &str, waiting: DeliveryId, release: Option<Release>) -> Request {
    Request { id: waiting, inbound: inbound.to_owned(), delivery: waiting, release }
}

impl Handover<'_> {
    /// If the request is refused, the cause is written to the ledger, where the operator's command polls for it.
    pub(super) fn claim_requested(&mut self, request: &Request) -> Option<Entry> {
        let ledger = &self.filer.ledger;
        if !ledger.take_request(request.id).ok()? {
            return None;
        }
        let refuse = |error: RequestError| _ = ledger.fail_request(request.id, &error.to_string(), None);
        if request.ends_wait() {
            refuse(RequestError::NoLongerWaiting);
            return None;
        }
        let mut entry = self.create_retry_entry(request).map_err(refuse).ok()?;
        match self.syncs.run().and_then(|()| self.claim_file(&entry, EntryFile::File, &entry.ticket.file)) {
            Ok(true) => {}
            Ok(false) => refuse(RequestError::FileBusy),
            Err(error) => refuse(error.into()),
        }
        // Resuming takes the companions, or drops the ticket if the file was not taken.
        entry.is_resumed = true;
        Some(entry)
    }

    /// Records in the ticket that the entry waits for its turn no longer.
    pub(super) fn end_wait(&mut self, mut entry: Entry, request: &Request) -> Entry {
        let ledger = &self.filer.ledger;
        if ledger.take_request(request.id).unwrap_or(false) {
            let (gap_release, is_given_up) = (request.release.clone(), request.release.is_none());
            let ticket = Ticket { version: VERSION, gap_release, is_given_up, ..entry.ticket.clone() };
            match entry.append_and_sync(&TicketLine::Claim(&ticket)) {
                Ok(()) => entry.ticket = ticket,
                Err(error) => _ = ledger.fail_request(request.id, &error.to_string(), None),
            }
        }
        entry
    }

    fn create_retry_entry(&mut self, request: &Request) -> Result<Entry, RequestError> {
        let Some(report @ Report { delivery: Some(old), .. }) = &self.filer.ledger.report(request.delivery)? else {
            return Err(RequestError::NoReport);
        };
        // The old profile would refuse the file once more, and the partner would get a second receipt for it.
        let route = self.filer.inbound.route(&escape::unescape_name(&report.file.name));
        if request.release.is_none() && route.is_some_and(|route| route.profile.is_outdated()) {
            return Err(RequestError::ProfileChanged);
        }
        let (file, companions, original) = match old.outcome {
            Outcome::Quarantined => {
                let (file, companions) = self.find_quarantined(request, report, old)?;
                (file, companions, None)
            }
            Outcome::Partial if request.release.is_none() => {
                let (file, original) = self.find_rejected_rows(report, old)?;
                (file, Vec::new(), Some(original))
            }
            outcome => return Err(RequestError::NotQuarantined(outcome)),
        };
        let ticket = Ticket {
            version: VERSION,
            id: request.id,
            name: report.file.name.clone(),
            received_at: Timestamp::now(),
            file,
            companions,
            retry: Some(Retry { of: old.id, release: request.release.clone(), reason: old.reason, original }),
            gap_release: None,
            is_given_up: false,
            expects_line_end: old.reason == Some(Reason::Truncated),
        };
        let work = self.folders.work(Origin::Quarantine, &mut self.syncs)?;
        Ok(Entry::create(ticket, &work, self.filer.epoch_number(), &mut self.syncs)?)
    }

    /// The file of a quarantined delivery, and its companions.
    fn find_quarantined(
        &mut self,
        request: &Request,
        Report { file, .. }: &Report,
        old: &Delivery,
    ) -> Result<(SourceFile, Vec<(EntryFile, SourceFile)>), RequestError> {
        let inbound = &self.filer.inbound;
        let route = inbound.route(&escape::unescape_name(&file.name));
        let is_about_content = !matches!(
            old.reason,
            Some(
                Reason::Duplicate
                    | Reason::Truncated
                    | Reason::Checksum
                    | Reason::Signature
                    | Reason::Refused
                    | Reason::Series
                    | Reason::Volume
            )
        );
        if request.release.is_some()
            && is_about_content
            && route.is_some_and(|route| route.profile.output_format().is_some())
        {
            return Err(RequestError::NeedsOutput);
        }

        let quarantine = self.folders.get(Destination::Quarantine)?;
        let path = escape::unescape_name(&old.stored_as);
        let (folder, name) = quarantine.parent_of(&path).map_err(|_| RequestError::FileGone)?;
        let find = |path: OsString| -> io::Result<_> {
            let stat = folder
                .stat(std::path::Path::new(&path).file_name().unwrap_or_default())?
                .filter(|stat| stat.kind == FileKind::File);
            Ok(stat.map(|stat| SourceFile { path: escape::name(path), stamp: stat.stamp }))
        };
        let source = find(path.clone())?.ok_or(RequestError::FileGone)?;
        // A later delivery may have taken the name. The report beside the file says which delivery it is.
        let owner = delivery_of_report(&folder, &report_name(name))?.map(|delivery| delivery.id);
        if owner.is_some_and(|owner| owner != old.id) {
            return Err(RequestError::FileGone);
        }
        if (request.release.is_some() || owner.is_none())
            && let Some(recorded) = &file.sha256
            && *recorded != intaked_engine::hash(folder.read(name)?.0, &self.filer.stop)?
        {
            return Err(RequestError::FileChanged);
        }
        let checksum =
            inbound.name_rules.checksum.as_ref().map(|template| find(template.apply(&path))).transpose()?.flatten();
        if inbound.name_rules.checksum.is_some() && checksum.is_none() && request.release.is_none() {
            return Err(RequestError::ChecksumGone);
        }
        let companions = [
            (EntryFile::Checksum, checksum),
            (EntryFile::Report, find(report_name(&path))?.filter(|_| owner.is_some())),
        ];
        Ok((source, companions.into_iter().filter_map(|(entry_file, source)| Some((entry_file, source?))).collect()))
    }
}
