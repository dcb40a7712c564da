//! Decides whether a delivery is a duplicate, and finds free names for its parts. The delivery's hash and
//! names are reserved in memory from here until the delivery is in the ledger.

use std::io::{self, ErrorKind};

use intaked_engine::report::{DeliveryId, Outcome, Report, escape};
use jiff::Timestamp;

use super::entry::Entry;
use super::names::{PartNames, delivery_of_receipt, delivery_of_report};
use super::reservation::{InFlightDelivery, Reservation};
use super::task::Handover;
use super::ticket::{PartKind, Plan, Ticket};
use crate::config::{Destination, Duplicates};
use crate::spool::FileKind;

/// An earlier delivery with the same content.
#[derive(Clone, Copy)]
pub struct Duplicate {
    pub of: DeliveryId,
    pub is_refused: bool,
}

impl Handover<'_> {
    /// After a restart, reserves the names and the hash of a plan that was read from its ticket.
    pub(super) fn reserve_planned(&mut self, ticket: &Ticket, plan: &Plan) -> Reservation {
        let mut reservation = self.filer.new_reservation(ticket.id);
        for part in &plan.parts {
            let folder = self.folders.identity(part.destination).unwrap_or(part.folder);
            reservation.reserve_name(folder, escape::unescape_name(&part.path));
        }
        let is_accepted = ticket.rows_retry().is_none()
            && plan.report.delivery.as_ref().is_some_and(|delivery| delivery.outcome != Outcome::Quarantined);
        if let Some(sha256) = plan.report.data_sha256().map(String::from).filter(|_| is_accepted) {
            self.filer.in_flight.lock().insert(ticket.id, InFlightDelivery { name: ticket.name.clone(), sha256 });
        }
        reservation
    }

    /// Looks for an earlier delivery with the same content as one that would otherwise be accepted. Unless the
    /// new delivery is refused, it counts as in flight until its [`Reservation`] is dropped.
    pub(super) fn find_duplicate(&self, entry: &Entry, report: &Report) -> io::Result<Option<Duplicate>> {
        let inbound = &self.filer.inbound;
        let ledger = &self.filer.ledger;
        let name = &entry.ticket.name;
        let (Some(sha256), None) = (report.data_sha256(), entry.ticket.rows_retry()) else { return Ok(None) };
        let since = Timestamp::now().checked_sub(inbound.duplicate_window).unwrap_or(Timestamp::UNIX_EPOCH);
        // The lock is held throughout, so that of two equal files exactly one counts as the first.
        let mut in_flight = self.filer.in_flight.lock();
        let same_content = if !report.has_data() {
            // A file with no records has the same bytes every day, and is not a duplicate.
            None
        } else if let Some((id, _)) = in_flight.iter().rfind(|(_, other)| other.sha256 == sha256) {
            Some(*id)
        } else {
            // A delivery from before the ledger kept the hash of an archive's data has only that of its file.
            let of_file = report.file.sha256.as_deref().filter(|of_file| *of_file != sha256);
            let find = |hash| ledger.last_accepted_with(&inbound.name, hash, since);
            find(sha256)?.or(of_file.map(find).transpose()?.flatten())
        };
        let duplicate = match (same_content, inbound.duplicates) {
            (None, _) => None,
            (Some(of), _) if entry.ticket.is_release() => Some(Duplicate { of, is_refused: false }),
            (Some(of), Duplicates::Accept) => Some(Duplicate { of, is_refused: false }),
            (Some(of), Duplicates::AnyName) => Some(Duplicate { of, is_refused: true }),
            (Some(of), Duplicates::SameName) => {
                let recorded = ledger.last_accepted_as(&inbound.name, name, since)?;
                let last_of_name = match in_flight.iter().rfind(|(_, other)| other.name == *name) {
                    Some((id, other)) => Some((*id, Some(other.sha256.clone()))),
                    None => recorded,
                };
                match last_of_name {
                    Some((id, Some(other))) if other == sha256 || Some(&other) == report.file.sha256.as_ref() => {
                        Some(Duplicate { of: id, is_refused: true })
                    }
                    _ => Some(Duplicate { of, is_refused: false }),
                }
            }
        };
        if !duplicate.is_some_and(|duplicate| duplicate.is_refused) {
            in_flight.insert(entry.id(), InFlightDelivery { name: name.clone(), sha256: sha256.to_owned() });
        }
        Ok(duplicate)
    }

    /// Reserves names for parts that share a destination: the delivered name if it is free, and otherwise a
    /// name with the delivery's id in it.
    pub(super) fn choose_name<'n>(
        &mut self,
        ticket: &Ticket,
        plain: PartNames<'n>,
        parts: &[(PartKind, Destination)],
        reservation: &mut Reservation,
    ) -> io::Result<PartNames<'n>> {
        let with_id = plain.clone().with_id(reservation.id);
        let reserved_before = reservation.names.len();
        let candidates = [plain.is_usable().then_some(plain), Some(with_id.clone()), Some(with_id.flat())];
        for naming in candidates.into_iter().flatten() {
            if self.reserve(ticket, &naming, parts, reservation)? {
                return Ok(naming);
            }
            reservation.release_names(reserved_before);
        }
        Err(io::Error::other("no name is free for it, not even the one with its id"))
    }

    fn reserve(
        &mut self,
        ticket: &Ticket,
        naming: &PartNames<'_>,
        parts: &[(PartKind, Destination)],
        reservation: &mut Reservation,
    ) -> io::Result<bool> {
        let mut leftovers = Vec::new();
        for &(kind, destination) in parts {
            let root = self.folders.get(destination)?;
            let (path, is_receipt) = (naming.path(kind), destination == Destination::Receipts);
            // The name is reserved before the stat, so that two deliveries can never both find it free.
            if !reservation.reserve_name(self.folders.identity(destination)?, path.clone()) {
                return Ok(false);
            }
            let (folder, name) = match root.parent_of(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(false),
                // A partner's own folder in the outbox must not hold up its deliveries.
                Err(error) if error.kind() == ErrorKind::PermissionDenied && is_receipt => return Ok(false),
                Ok((folder, _)) if is_receipt && !folder.is_same(&root) && !folder.is_writable() => return Ok(false),
                found => found?,
            };
            match (folder.stat(name)?, kind) {
                (None, _) => {}
                (Some(stat), PartKind::Report | PartKind::Checksum | PartKind::Receipt | PartKind::Problems)
                    if stat.kind == FileKind::File =>
                {
                    leftovers.push((kind, folder, name.to_owned()))
                }
                (Some(_), _) => return Ok(false),
            }
        }
        // A consumer has taken an earlier file of this name, and left its report or checksum file behind.
        // Those leftovers are renamed with the earlier delivery's id, and so is the receipt of an earlier file.
        let earlier = match leftovers.iter().find(|(kind, ..)| matches!(kind, PartKind::Report | PartKind::Receipt)) {
            // The receipt of an old file's retry does not displace that of a later file.
            Some((PartKind::Receipt, folder, name)) => delivery_of_receipt(folder, name)?
                .filter(|earlier| ticket.retry.as_ref().is_none_or(|retry| retry.of == *earlier)),
            Some((_, folder, name)) => delivery_of_report(folder, name)?.map(|earlier| earlier.id),
            None if leftovers.is_empty() => return Ok(true),
            None => Some(DeliveryId::generate()),
        };
        let Some(earlier) = earlier else { return Ok(false) };
        for (kind, folder, name) in leftovers {
            let new_name = naming.clone().flat().with_id(earlier).path(kind);
            match self.folders.rename_published(parts[0].1, &folder, &name, &new_name) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(true)
    }
}
