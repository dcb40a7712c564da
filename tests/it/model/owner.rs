//! What one owner does, in the order of `handover`'s `takeover.rs`, `fence.rs`, `recover.rs`, `claim.rs` and `steps.rs`.

use super::world::{Item, Kind, Name, World};

#[derive(Clone, Copy, Debug)]
pub struct Safeguards {
    /// The fence: a drain ends only when the old folder has been removed.
    pub removes_old_folders: bool,
    /// A missing file is believed only once the epoch is confirmed.
    pub doubts_absence: bool,
}

impl Safeguards {
    pub const ALL: Self = Self { removes_old_folders: true, doubts_absence: true };
}

/// A plan that is being carried out. An owner that has read it from the disk must look for each part.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Progress {
    name: Name,
    is_resumed: bool,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Step {
    Raise,
    MakeFolder {
        kind: Kind,
        oldest: usize,
    },
    ConfirmFolders {
        oldest: usize,
    },
    Drain {
        kind: Kind,
        old: usize,
        oldest: usize,
    },
    FinishTakeover,
    List,
    DoubtListing {
        has_ticket: bool,
        plan: Option<Name>,
    },
    LookForFile,
    DoubtNoFile,
    LookForMarker,
    DoubtNoMarker,
    Scan,
    ConfirmBeforeClaim,
    WriteTicket,
    ClaimFile,
    ClaimMarker,
    /// Removes the staged parts, and then checks the file or gives up.
    Clear {
        goes_on: bool,
    },
    Check,
    Stage(Item),
    WritePlan(Progress),
    ConfirmBeforePublishing(Progress),
    RemoveStagedFirstReport(Progress),
    LookForFirstReport(Progress),
    RemoveFirstReport(Progress),
    LookForPart(Item, Progress),
    DoubtNoPart(Item, Progress),
    Publish(Item, Progress),
    StageSecondReport(Progress),
    WriteSecondPlan(Progress),
    RemoveFile,
    Record,
    /// Removes the entry's files from this one on.
    Discard(Item),
    DiscardPlans,
    Resting,
    Stopped,
}

impl Step {
    pub fn choices(self, world: &World) -> usize {
        match self {
            Self::Resting | Self::Stopped => 0,
            Self::Drain { kind, old, .. } => world.list(old, kind).count().max(1),
            _ => 1,
        }
    }

    pub fn is_publishing(&self) -> bool {
        matches!(self, Self::Publish(..))
    }

    /// Whether the step asks the ledger, and so stops a deposed owner.
    pub fn needs_epoch(self, safeguards: Safeguards) -> bool {
        use Step::*;
        match self {
            DoubtListing { .. } | DoubtNoFile | DoubtNoMarker | DoubtNoPart(..) => safeguards.doubts_absence,
            ConfirmFolders { .. }
            | FinishTakeover
            | ConfirmBeforeClaim
            | ConfirmBeforePublishing(_)
            | Record
            | Resting => true,
            _ => false,
        }
    }

    /// Takes this step for the owner `me`, and returns the next one.
    pub fn take(self, me: usize, choice: usize, world: &mut World, safeguards: Safeguards) -> Self {
        if self.needs_epoch(safeguards) && world.epoch != me + 1 {
            return Self::Stopped;
        }
        (self.take_over(me, choice, world, safeguards))
            .or_else(|| self.recover_or_claim(me, world))
            .or_else(|| self.stage(me, world))
            .or_else(|| self.publish(me, world))
            .unwrap_or_else(|| self.finish(me, world))
    }

    fn take_over(self, me: usize, choice: usize, world: &mut World, safeguards: Safeguards) -> Option<Self> {
        use Step::*;
        let drain_from = |kind, old, oldest| match kind {
            _ if old < me => Drain { kind, old, oldest },
            Kind::Work if oldest < me => Drain { kind: Kind::Staging, old: oldest, oldest },
            _ => FinishTakeover,
        };
        Some(match self {
            Raise => {
                world.epoch += 1;
                MakeFolder { kind: Kind::Work, oldest: world.oldest }
            }
            MakeFolder { kind, oldest } => {
                *world.folder(me, kind) = Some(0);
                if kind == Kind::Work { MakeFolder { kind: Kind::Staging, oldest } } else { ConfirmFolders { oldest } }
            }
            ConfirmFolders { oldest } => drain_from(Kind::Work, oldest, oldest),
            Drain { kind, old, oldest } => {
                let Some(item) = world.list(old, kind).nth(choice) else {
                    world.folder(old, kind).take_if(|_| safeguards.removes_old_folders);
                    return Some(drain_from(kind, old + 1, oldest));
                };
                if world.add(me, item) && world.remove(old, item) { self } else { Stopped }
            }
            FinishTakeover => {
                world.oldest = me;
                List
            }
            _ => return None,
        })
    }

    fn recover_or_claim(self, me: usize, world: &mut World) -> Option<Self> {
        use Step::*;
        Some(match self {
            List => {
                let plans = world
                    .list(me, Kind::Work)
                    .filter_map(|item| if let Item::Plan(_, name) = item { Some(name) } else { None });
                DoubtListing { has_ticket: world.has(me, Item::Ticket), plan: plans.last() }
            }
            DoubtListing { has_ticket: false, .. } => DiscardPlans,
            DoubtListing { plan: Some(name), .. } => WritePlan(Progress { name, is_resumed: true }),
            DoubtListing { plan: None, .. } => LookForFile,
            LookForFile => {
                if world.has(me, Item::File) {
                    LookForMarker
                } else {
                    DoubtNoFile
                }
            }
            DoubtNoFile => Discard(Item::Marker),
            LookForMarker => {
                if world.has(me, Item::Marker) {
                    Clear { goes_on: true }
                } else {
                    DoubtNoMarker
                }
            }
            DoubtNoMarker => ClaimMarker,
            Scan => {
                if world.has_file && world.has_marker {
                    ConfirmBeforeClaim
                } else {
                    Resting
                }
            }
            ConfirmBeforeClaim => WriteTicket,
            WriteTicket => {
                if world.add(me, Item::Ticket) {
                    ClaimFile
                } else {
                    Stopped
                }
            }
            ClaimFile if world.has_file && world.add(me, Item::File) => {
                world.has_file = false;
                ClaimMarker
            }
            ClaimFile => LookForFile,
            ClaimMarker => {
                world.has_marker = world.has_marker && !world.add(me, Item::Marker);
                Clear { goes_on: true }
            }
            _ => return None,
        })
    }

    fn stage(self, me: usize, world: &mut World) -> Option<Self> {
        use Step::*;
        Some(match self {
            Clear { goes_on } => {
                let staged = world.list(me, Kind::Staging).next();
                match staged {
                    Some(item) if world.remove(me, item) => self,
                    _ if goes_on => Check,
                    _ => Stopped,
                }
            }
            Check => {
                if world.has(me, Item::File) {
                    Stage(Item::Copy)
                } else {
                    Clear { goes_on: false }
                }
            }
            Stage(item) if !world.add(me, item) => Clear { goes_on: false },
            Stage(Item::Copy) => Stage(Item::Report(Name::Plain)),
            Stage(_) => WritePlan(Progress { name: Name::Plain, is_resumed: false }),
            WritePlan(progress) => {
                if world.add(me, Item::Plan(me, progress.name)) {
                    ConfirmBeforePublishing(progress)
                } else {
                    Stopped
                }
            }
            StageSecondReport(progress) => {
                if world.add(me, Item::Report(Name::WithId)) {
                    WriteSecondPlan(progress)
                } else {
                    Stopped
                }
            }
            WriteSecondPlan(progress) if world.add(me, Item::Plan(me, Name::WithId)) => {
                RemoveStagedFirstReport(Progress { name: Name::WithId, ..progress })
            }
            WriteSecondPlan(_) => Stopped,
            _ => return None,
        })
    }

    fn publish(self, me: usize, world: &mut World) -> Option<Self> {
        use Step::*;
        let begin = |part, progress: Progress| {
            if progress.is_resumed { LookForPart(part, progress) } else { Publish(part, progress) }
        };
        let after = |part, progress| if part == Item::Copy { RemoveFile } else { begin(Item::Copy, progress) };
        let begin_report = |progress: Progress| begin(Item::Report(progress.name), progress);
        Some(match self {
            ConfirmBeforePublishing(progress) if progress.name == Name::Plain => begin_report(progress),
            ConfirmBeforePublishing(progress) => RemoveStagedFirstReport(progress),
            RemoveStagedFirstReport(progress) => {
                world.remove(me, Item::Report(Name::Plain));
                LookForFirstReport(progress)
            }
            LookForFirstReport(progress) if world.has_report[Name::Plain as usize] => RemoveFirstReport(progress),
            LookForFirstReport(progress) => begin_report(progress),
            RemoveFirstReport(_) if world.folder(me, Kind::Staging).is_none() => Stopped,
            RemoveFirstReport(progress) => {
                world.has_report[Name::Plain as usize] = false;
                begin_report(progress)
            }
            LookForPart(part, progress) => {
                if world.has(me, part) {
                    Publish(part, progress)
                } else {
                    DoubtNoPart(part, progress)
                }
            }
            DoubtNoPart(part, progress) => after(part, progress),
            Publish(Item::Copy, progress) if progress.name == Name::Plain && world.is_name_taken => {
                StageSecondReport(progress)
            }
            Publish(part, _) if !world.remove(me, part) => Stopped,
            Publish(part, progress) => {
                let has_report = &mut world.has_report[progress.name as usize];
                if part == Item::Copy {
                    world.has_lacked_report |= !*has_report;
                    world.deliveries += 1;
                } else {
                    *has_report = true;
                }
                after(part, progress)
            }
            _ => return None,
        })
    }

    fn finish(self, me: usize, world: &mut World) -> Self {
        use Step::*;
        match self {
            RemoveFile => {
                world.remove(me, Item::File);
                Record
            }
            Record => {
                world.is_recorded = true;
                Discard(Item::Marker)
            }
            Discard(item) => match (item, world.remove(me, item)) {
                (Item::Marker, _) => Discard(Item::File),
                (Item::File, _) => Discard(Item::Ticket),
                (_, true) => DiscardPlans,
                (_, false) => Scan,
            },
            DiscardPlans => {
                let debris = world.list(me, Kind::Work).find(|item| matches!(item, Item::Plan(..) | Item::Marker));
                if debris.is_some_and(|item| world.remove(me, item)) { self } else { Scan }
            }
            other => unreachable!("{other:?} has no successor"),
        }
    }
}
