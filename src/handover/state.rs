//! How far an entry has come.
//!
//! A claimed entry has published nothing, so it can always start over. Once its plan may be on disk, the
//! entry is not staged again, because a missing staged file then means that the part was published.

use std::io;

use super::reservation::Reservation;
use super::ticket::Plan;

#[derive(Debug, Default)]
pub enum EntryState {
    /// The file is in the work folder, and has no verdict yet.
    #[default]
    Claimed,
    /// All its parts are staged, and the plan says where each goes.
    Decided(Box<Decision>),
    /// All its parts are durably in place, and the ledger has yet to record it.
    Published(Box<Decision>),
    /// It is in the ledger, and its event has yet to be logged.
    Recorded(Box<Plan>),
    /// Only its ticket is left to remove.
    Logged,
    /// A later version of intaked has added a line to the ticket, so this version must not touch the entry.
    Unknown,
}

#[derive(Debug)]
pub struct Decision {
    pub plan: Plan,
    pub durability: Durability,
    /// Keeps other deliveries from taking the plan's names, and shows the file's hash to their duplicate checks.
    pub reservation: Option<Reservation>,
    /// How many of the parts have been published. `None` after a restart, when only the disk can tell.
    pub published_parts: Option<usize>,
}

/// Whether a plan is in the ticket on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    InMemory,
    /// The plan has been written but not synced, so it may or may not survive a power cut.
    Written,
    Synced,
}

/// A step was tried on an entry that has not taken the steps before it.
#[derive(Debug, thiserror::Error)]
#[error("a step was taken out of order, which is a bug in intaked")]
pub struct OutOfOrder;

impl From<OutOfOrder> for io::Error {
    fn from(error: OutOfOrder) -> Self {
        Self::other(error)
    }
}

impl EntryState {
    /// Fails unless the entry is published or further on. A resumed entry may skip the steps that it has
    /// taken, but no others.
    pub fn expect_published(&self) -> io::Result<()> {
        match self {
            Self::Published(_) | Self::Recorded(_) | Self::Logged => Ok(()),
            Self::Claimed | Self::Decided(_) | Self::Unknown => Err(OutOfOrder.into()),
        }
    }

    pub fn set_durability(&mut self, durability: Durability) {
        if let Self::Decided(decision) = self {
            decision.durability = durability;
        }
    }

    pub fn mark_published(&mut self) {
        *self = match std::mem::take(self) {
            Self::Decided(decision) => Self::Published(decision),
            other => other,
        };
    }

    /// This drops the reservation, as duplicate checks now find the delivery in the ledger.
    pub fn mark_recorded(&mut self) {
        *self = match std::mem::take(self) {
            Self::Published(decision) => Self::Recorded(Box::new(decision.plan)),
            other => other,
        };
    }

    /// Discards a plan that was never written to the ticket. Returns whether the entry is now [`EntryState::Claimed`].
    pub fn start_over(&mut self) -> bool {
        if matches!(self, Self::Decided(decision) if decision.durability == Durability::InMemory) {
            *self = Self::Claimed;
        }
        matches!(self, Self::Claimed)
    }
}
