//! Decides whether a delivery is a duplicate, and finds names that are free for its parts.
//! Both hold in memory from here until the delivery is in the ledger.

use std::io::{self, ErrorKind};

use intaked_engine::report::{DeliveryId, Outcome, Report, escape};
use jiff::Timestamp;

use super::entry::Entry;
use super::names::{Naming, delivery_in};
use super::reservation::Reservation;
use super::task::Handover;
use super::ticket::{Destination, PartKind, Plan, Ticket};
use crate::config::Duplicates;
use crate::spool::FileKind;

/// An earlier delivery with the same bytes.
#[derive(Clone, Copy)]
pub struct Duplicate {
    pub of: DeliveryId,
    pub is_refused: bool,
}

impl Handover<'_> {
    /// Reserves again what a plan from before the start had reserved.
    pub(super) fn reserve_planned(&self, ticket: &Ticket, plan: &Plan) -> Reservation {
        let mut reservation = Reservation::new(ticket.id, &self.filer.in_flight);
        for part in &plan.parts {
            reservation.promise(part.folder, escape::unescape_name(&part.path));
        }
        let is_accepted = ticket.rows_of().is_none()
            && plan.report.delivery.as_ref().is_some_and(|delivery| delivery.outcome != Outcome::Quarantined);
        if let Some(sha256) = plan.report.file.sha256.clone().filter(|_| is_accepted) {
            self.filer.in_flight.0.lock().insert(ticket.id, (ticket.name.clone(), sha256));
        }
        reservation
    }

    /// For a delivery that is otherwise to be accepted. Unless it is refused, it is in flight
    /// from now on, until its [`Reservation`] is dropped.
    pub(super) fn find_duplicate(&self, entry: &Entry, report: &Report) -> io::Result<Option<Duplicate>> {
        let (inbound, ledger, name) = (&self.filer.inbound, &self.filer.ledger, &entry.ticket.name);
        let (Some(sha256), None) = (&report.file.sha256, entry.ticket.rows_of()) else { return Ok(None) };
        let since = Timestamp::now().checked_sub(inbound.duplicate_window).unwrap_or(Timestamp::UNIX_EPOCH);
        // Held throughout, so that of two equal files one is the first.
        let mut in_flight = self.filer.in_flight.0.lock();
        let flying = || in_flight.iter().rev();
        // "Nothing today" looks the same every day.
        let twin = match flying().find(|(_, (_, other))| other == sha256) {
            _ if report.records.total == 0 => None,
            Some((id, _)) => Some(*id),
            None => ledger.last_accepted_with(&inbound.name, sha256, since)?,
        };
        let is_released = entry.ticket.is_release();
        let repeat = match (twin, inbound.duplicates) {
            (None, _) => None,
            (Some(of), policy) if is_released || policy == Duplicates::Accept => {
                Some(Duplicate { of, is_refused: false })
            }
            (Some(of), Duplicates::AnyName) => Some(Duplicate { of, is_refused: true }),
            (Some(of), _) => {
                let flying =
                    flying().find(|(_, (other, _))| other == name).map(|(id, (_, sha256))| (*id, Some(sha256.clone())));
                let namesake = flying
                    .or(ledger.last_accepted_as(&inbound.name, name, since)?)
                    .filter(|(_, other)| other.as_ref() == Some(sha256));
                Some(namesake.map_or(Duplicate { of, is_refused: false }, |(of, _)| Duplicate { of, is_refused: true }))
            }
        };
        if !repeat.is_some_and(|repeat| repeat.is_refused) {
            in_flight.insert(entry.id(), (name.clone(), sha256.clone()));
        }
        Ok(repeat)
    }

    /// For parts that lie together: the delivered name if it is free, and else one with the id in it.
    pub(super) fn choose_name<'n>(
        &mut self,
        plain: Naming<'n>,
        parts: &[(PartKind, Destination)],
        reservation: &mut Reservation,
    ) -> io::Result<Naming<'n>> {
        let (with_id, kept) = (plain.clone().with_id(reservation.id), reservation.names.len());
        for naming in plain.is_usable().then_some(plain).into_iter().chain([with_id.clone(), with_id.flat()]) {
            if self.reserve(&naming, parts, reservation)? {
                return Ok(naming);
            }
            reservation.release_names(kept);
        }
        Err(io::Error::other("no name is free for it, not even the one with its id"))
    }

    fn reserve(
        &mut self,
        naming: &Naming<'_>,
        parts: &[(PartKind, Destination)],
        reservation: &mut Reservation,
    ) -> io::Result<bool> {
        let mut left = Vec::new();
        for &(role, place) in parts {
            let (root, path) = (self.folders.get(place)?, naming.path(role));
            // Promised before it is looked at, so that a name is never free to two at once.
            if !reservation.promise(root.identity(), path.clone()) {
                return Ok(false);
            }
            let (folder, name) = match root.parent_of(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(false),
                found => found?,
            };
            match (folder.stat(name)?, role) {
                (None, _) => {}
                (Some(stat), PartKind::Report | PartKind::Checksum) if stat.kind == FileKind::File => {
                    left.push((role, folder, name.to_owned()))
                }
                (Some(_), _) => return Ok(false),
            }
        }
        // A consumer has taken the file and left what lay beside it, which moves aside.
        let old = match left.iter().find(|(role, ..)| *role == PartKind::Report) {
            Some((_, folder, name)) => delivery_in(folder, name)?.map(|old| old.id),
            None if left.is_empty() => return Ok(true),
            None => Some(DeliveryId::generate()),
        };
        let Some(old) = old else { return Ok(false) };
        for (role, folder, name) in left {
            match folder.rename(&name, &folder, naming.clone().flat().with_id(old).path(role)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(true)
    }
}
