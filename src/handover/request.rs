//! Claims a delivery that an operator wants retried or released. From there it takes
//! the ordinary way, as a new delivery that names the old one.

use std::ffi::OsString;
use std::io;

use jiff::Timestamp;

use super::decide::delivery_in;
use super::ticket::{Claimed, Place, Retry, Take, Ticket, VERSION};
use super::{Entry, Run, report_name};
use crate::engine;
use crate::ledger::Request;
use crate::report::{Delivery, Outcome, Reason, Report, escape};
use crate::spool::Kind;

impl Run<'_> {
    /// A refusal goes to the ledger, where the operator's command waits for it.
    pub(super) fn claim_requested(&mut self, request: &Request) -> Option<Entry> {
        let ledger = &self.desk.ledger;
        if !ledger.take_request(request.id).ok()? {
            return None;
        }
        let refuse = |cause: &str| _ = ledger.fail_request(request.id, cause, None);
        let mut entry = self.ticket_for(request).map_err(|error| refuse(&error.to_string())).ok()?;
        match self.syncs.run().and_then(|()| self.take(&entry, Claimed::File, &entry.ticket.file)) {
            Ok(true) => {}
            Ok(false) => refuse("its file is being written to, or has just been taken"),
            Err(error) => refuse(&error.to_string()),
        }
        // Resuming takes the companions, or drops the ticket if the file was not taken.
        entry.is_resumed = true;
        Some(entry)
    }

    fn ticket_for(&mut self, request: &Request) -> io::Result<Entry> {
        let Some(report @ Report { delivery: Some(old), .. }) = &self.desk.ledger.report(request.delivery)? else {
            return Err(io::Error::other("the ledger has no report of it"));
        };
        let (file, companions, original) = match old.outcome {
            Outcome::Quarantined => {
                self.find_quarantined(request, report, old).map(|(file, more)| (file, more, None))?
            }
            Outcome::Partial if request.release.is_none() => {
                self.find_rejected_rows(report, old).map(|(file, original)| (file, Vec::new(), Some(original)))?
            }
            _ => return Err(io::Error::other("it was not quarantined")),
        };
        let ticket = Ticket {
            version: VERSION,
            id: request.id,
            name: report.file.name.clone(),
            received_at: Timestamp::now(),
            file,
            companions,
            retry: Some(Retry { of: old.id, release: request.release.clone(), original }),
            expects_line_end: old.reason == Some(Reason::Truncated),
        };
        let work = self.folders.work(true, &mut self.syncs)?;
        Entry::create(ticket, &work, &mut self.syncs)
    }

    /// The file of a quarantined delivery, and its companions.
    fn find_quarantined(
        &mut self,
        request: &Request,
        Report { file, .. }: &Report,
        old: &Delivery,
    ) -> io::Result<(Take, Vec<(Claimed, Take)>)> {
        let (inbound, refusal) = (&self.desk.inbound, |cause: &str| io::Error::other(cause.to_owned()));
        let profile = inbound.profile(&escape::unescape_name(&file.name));
        let is_about_content = !matches!(old.reason, Some(Reason::Duplicate | Reason::Truncated | Reason::Checksum));
        if request.release.is_some()
            && is_about_content
            && profile.is_some_and(|profile| profile.output_format().is_some())
        {
            return Err(refusal(
                "its profile writes an output, which a released file would not have; mend the file or the profile, and retry",
            ));
        }

        let (quarantine, path) = (self.folders.get(Place::Quarantine)?, escape::unescape_name(&old.stored_as));
        let gone = || refusal("its file is no longer in quarantine");
        let (folder, name) = quarantine.parent_of(&path).map_err(|_| gone())?;
        let find = |path: OsString| -> io::Result<_> {
            let stat = folder
                .stat(std::path::Path::new(&path).file_name().unwrap_or_default())?
                .filter(|stat| stat.kind == Kind::File);
            Ok(stat.map(|stat| Take { path: escape::name(path), stamp: stat.stamp }))
        };
        let take = find(path.clone())?.ok_or_else(gone)?;
        // The name may have gone to a later delivery; the report beside it says whose it is.
        let owner = delivery_in(&folder, &report_name(name))?.map(|delivery| delivery.id);
        if owner.is_some_and(|owner| owner != old.id) {
            return Err(gone());
        }
        if (request.release.is_some() || owner.is_none())
            && let Some(recorded) = &file.sha256
            && *recorded != engine::hash(folder.read(name)?.0, &self.desk.stop)?
        {
            return Err(refusal("the file in quarantine has changed since it was checked; retry it first"));
        }
        let checksum =
            inbound.names.checksum.as_ref().map(|template| find(template.apply(&path))).transpose()?.flatten();
        if inbound.names.checksum.is_some() && checksum.is_none() && request.release.is_none() {
            return Err(refusal("its checksum file is not beside it; put the right one there, or release it"));
        }
        let companions =
            [(Claimed::Checksum, checksum), (Claimed::Report, find(report_name(&path))?.filter(|_| owner.is_some()))];
        Ok((take, companions.into_iter().filter_map(|(claimed, take)| Some((claimed, take?))).collect()))
    }
}
