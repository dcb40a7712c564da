//! The share and the ledger, as far as one delivery concerns them.

pub const MAX_OWNERS: usize = 4;

/// The names that a plan gives its parts. A first plan has plain ones.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Name {
    Plain,
    WithId,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Kind {
    Work,
    Staging,
}

/// A file in a work or staging folder.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Item {
    Ticket,
    File,
    Marker,
    /// The plan that an owner has written, as a line file.
    Plan(usize, Name),
    Copy,
    Report(Name),
}

impl Item {
    const FIRST_PLAN_BIT: usize = 6;

    pub fn kind(self) -> Kind {
        if matches!(self, Self::Copy | Self::Report(_)) { Kind::Staging } else { Kind::Work }
    }

    /// Later plans have higher bits, as their names sort later.
    fn bit(self) -> u16 {
        1 << match self {
            Self::Ticket => 0,
            Self::File => 1,
            Self::Marker => 2,
            Self::Copy => 3,
            Self::Report(name) => 4 + name as usize,
            Self::Plan(owner, name) => Self::FIRST_PLAN_BIT + 2 * owner + name as usize,
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        let plans = (0..MAX_OWNERS).flat_map(|owner| [Name::Plain, Name::WithId].map(|name| Self::Plan(owner, name)));
        [Self::Ticket, Self::File, Self::Marker, Self::Copy, Self::Report(Name::Plain), Self::Report(Name::WithId)]
            .into_iter()
            .chain(plans)
    }
}

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct World {
    /// The number of owners so far, and the first that may still have folders.
    pub epoch: usize,
    pub oldest: usize,
    pub is_recorded: bool,
    /// These two are about the inbound folder.
    pub has_file: bool,
    pub has_marker: bool,
    /// By owner and kind. `None` is a folder that does not exist.
    folders: [[Option<u16>; 2]; MAX_OWNERS],
    /// The rest is about the destination, from which a consumer takes each copy at once.
    pub has_report: [bool; 2],
    pub deliveries: u8,
    pub has_lacked_report: bool,
    pub is_name_taken: bool,
}

impl Default for World {
    fn default() -> Self {
        Self {
            epoch: 0,
            oldest: 0,
            is_recorded: false,
            has_file: true,
            has_marker: true,
            folders: Default::default(),
            has_report: [false; 2],
            deliveries: 0,
            has_lacked_report: false,
            is_name_taken: false,
        }
    }
}

impl World {
    pub fn folder(&mut self, owner: usize, kind: Kind) -> &mut Option<u16> {
        &mut self.folders[owner][kind as usize]
    }

    pub fn has(&self, owner: usize, item: Item) -> bool {
        self.folders[owner][item.kind() as usize].is_some_and(|items| items & item.bit() != 0)
    }

    pub fn list(&self, owner: usize, kind: Kind) -> impl Iterator<Item = Item> {
        Item::all().filter(move |item| item.kind() == kind && self.has(owner, *item))
    }

    /// Returns `false` if the folder has gone.
    pub fn add(&mut self, owner: usize, item: Item) -> bool {
        self.folder(owner, item.kind()).as_mut().map(|items| *items |= item.bit()).is_some()
    }

    /// Returns whether the item was there.
    pub fn remove(&mut self, owner: usize, item: Item) -> bool {
        let was_there = self.has(owner, item);
        self.folder(owner, item.kind()).iter_mut().for_each(|items| *items &= !item.bit());
        was_there
    }
}
