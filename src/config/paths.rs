//! The folders of an inbound.

use std::path::{Path, PathBuf};

use intaked_engine::report::Outcome;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Where an inbound keeps things. All paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub inbound: PathBuf,
    pub accepted: PathBuf,
    pub quarantine: PathBuf,
    pub originals: Option<PathBuf>,
    pub receipts: Option<PathBuf>,
    pub work: Option<PathBuf>,
}

/// A folder that deliveries are published in. Tickets on users' disks hold these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Destination {
    Accepted,
    Quarantine,
    Originals,
    Receipts,
}

impl Paths {
    pub fn all(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&*self.inbound).chain(self.destinations()).chain(self.work.as_deref())
    }

    pub fn destinations(&self) -> impl Iterator<Item = &Path> {
        Destination::VARIANTS.iter().filter_map(|destination| destination.path(self))
    }

    /// The folder that holds a delivery with this outcome, and its report.
    pub fn for_outcome(&self, outcome: Outcome) -> &Path {
        if outcome == Outcome::Quarantined { &self.quarantine } else { &self.accepted }
    }
}

impl Destination {
    pub fn path(self, paths: &Paths) -> Option<&Path> {
        match self {
            Self::Accepted => Some(&paths.accepted),
            Self::Quarantine => Some(&paths.quarantine),
            Self::Originals => paths.originals.as_deref(),
            Self::Receipts => paths.receipts.as_deref(),
        }
    }

    /// Those that an inbound has.
    pub fn all_of(paths: &Paths) -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|destination| destination.path(paths).is_some())
    }
}
