//! Which settled files may be taken, with their companions, and why the others wait.

use std::ffi::OsStr;
use std::ops::Bound;
use std::path::Path;
use std::time::Instant;

use jiff::Timestamp;

use super::batch::{BATCH_BYTES, BATCH_FILES, Lane, Name, ReadyFile, SettledFile};
use super::tracker::{Readiness, Tracked, Tracker, dated_as_unfinished};
use crate::config::names::{NameKind, Template};
use crate::spool::{FileKind, FileStamp};
use intaked_engine::report::escape;

/// A name that is not filed.
#[derive(Clone, Debug)]
pub struct Waiting<'a> {
    pub name: &'a Name,
    pub stamp: FileStamp,
    pub since: Instant,
    pub is_stuck: bool,
    pub is_deferred: bool,
    pub is_suspect: bool,
    /// Whether it is, or stands in place of, a delivery.
    pub is_delivery: bool,
}

impl Tracker {
    /// The marker or checksum file of `name`, if it is there. One marker for a whole folder also
    /// serves the folders below it that have none of their own.
    fn companion(&self, template: &Template, name: &OsStr) -> Option<(&Name, &Tracked)> {
        let paths = Path::new(name).ancestors().filter(|path| !path.as_os_str().is_empty());
        paths.take(if template.is_one_name() { usize::MAX } else { 1 }).find_map(|path| {
            let usual = template.apply(path.as_os_str());
            let other_case = || self.names.get_key_value(self.respelled.get(&usual)?);
            self.names.get_key_value(usual.as_os_str()).or_else(other_case).map(|(name, tracked)| (name, &**tracked))
        })
    }

    /// The deliveries that `companion` belongs to.
    fn owners<'a>(
        &'a self,
        template: &'a Template,
        companion: &'a OsStr,
    ) -> impl Iterator<Item = (&'a Name, &'a Tracked)> {
        let start = template.owners_start(companion).unwrap_or_default();
        let from = self.names.range::<OsStr, _>((Bound::Included(start.as_os_str()), Bound::Unbounded));
        // After a name or stem comes a dot or nothing, and a slash is the next byte up.
        let end = [start.as_encoded_bytes(), if template.is_one_name() { b"\xff\xff\xff\xff" } else { b"/" }].concat();
        let near = from.take_while(move |(name, _)| name.as_encoded_bytes() < end.as_slice());
        near.map(|(name, tracked)| (name, &**tracked)).filter(move |(name, tracked)| {
            tracked.is_delivery()
                && tracked.state != Readiness::Taken
                && self.companion(template, name).is_some_and(|(own, _)| **own == *companion)
        })
    }

    /// Notes that whatever `name` belongs with may be ready now.
    pub(super) fn mark_candidate(&mut self, name: &Name) {
        let inbound = self.inbound.clone();
        let files: Vec<_> = match (inbound.names.class(name), &inbound.names.checksum) {
            (NameKind::Checksum, Some(template)) => self.owners(template, name).map(|(name, _)| name.clone()).collect(),
            _ => vec![name.clone()],
        };
        for file in files {
            // A new checksum file may be the one that it has waited for.
            if let Some(tracked) = self.names.get_mut(&file).filter(|tracked| tracked.state == Readiness::Mismatched) {
                tracked.state = Readiness::Settled;
            }
            let key = self.key(&file);
            if !inbound.ordered && self.candidates.back() != Some(&key) {
                self.candidates.push_back(key);
            }
        }
    }

    /// Files under one marker are taken together, so the marker stands for them.
    fn key(&self, name: &Name) -> Name {
        let marker = self.inbound.names.marker.as_ref().filter(|_| self.inbound.names.class(name) != NameKind::Marker);
        marker.and_then(|template| self.companion(template, name)).map_or(name, |(marker, _)| marker).clone()
    }

    fn settled(&self, name: &OsStr) -> Option<SettledFile> {
        let (name, tracked) =
            self.names.get_key_value(name).filter(|(_, tracked)| tracked.state == Readiness::Settled)?;
        Some(SettledFile { name: name.clone(), stamp: tracked.stamp })
    }

    /// All the files of a group, if all are ready.
    fn group(&self, key: &Name) -> Option<Vec<ReadyFile>> {
        let names = &self.inbound.names;
        let ready = |name: &Name, marker: Option<SettledFile>| {
            let (file, tracked) = (
                self.settled(name)?,
                self.names.get(name).filter(|tracked| tracked.is_delivery() && !self.unfinished.contains(name))?,
            );
            let checksum = match &names.checksum {
                Some(template) => Some(self.settled(self.companion(template, name)?.0)?),
                None => None,
            };
            let is_older = |other: &SettledFile| {
                other.stamp.modified < file.stamp.modified || other.stamp.changed < file.stamp.changed
            };
            Some(ReadyFile {
                doubts_checksum: !tracked.is_stuck && checksum.as_ref().is_some_and(is_older),
                is_abandoned: tracked.suspicion.is_some(),
                file,
                marker,
                checksum,
            })
        };
        match &names.marker {
            None => Some(vec![ready(key, None)?]),
            Some(template) => {
                let marker = self.settled(key).filter(|_| names.class(key) == NameKind::Marker)?;
                let group: Vec<_> = self
                    .owners(template, key)
                    .map(|(name, _)| ready(name, Some(marker.clone())))
                    .collect::<Option<_>>()?;
                (!group.is_empty()).then_some(group)
            }
        }
    }

    /// Whether the file lacks nothing of its own.
    pub fn is_ready(&self, name: &Name) -> bool {
        let names = &self.inbound.names;
        let has = |template: &Template| self.companion(template, name).is_some();
        let is_settled = |tracked: &Tracked| tracked.is_delivery() && tracked.state == Readiness::Settled;
        self.names.get(name).is_some_and(|tracked| is_settled(tracked))
            && names.marker.iter().chain(&names.checksum).all(has)
    }

    /// When the file and its companions had all been written, if they have been and are closed.
    pub fn arrived_at(&self, name: &Name) -> Option<Timestamp> {
        let (names, file) = (&self.inbound.names, self.names.get(name).filter(|tracked| tracked.is_delivery())?);
        let companions = names.marker.iter().chain(&names.checksum);
        let mut all = companions.map(|template| Some(self.companion(template, name)?.1)).chain([Some(&**file)]);
        all.try_fold(Timestamp::MIN, |latest, tracked| {
            let tracked = tracked.filter(|tracked| tracked.state != Readiness::Held && !tracked.has_writer)?;
            Some(latest.max(tracked.stamp.changed_at()))
        })
    }

    /// The name that an ordered inbound takes next. An upload under a temporary name holds its
    /// place until it counts as abandoned.
    fn first_in_order(&self) -> Option<&Name> {
        let holds_place = |tracked: &Tracked| {
            tracked.is_delivery()
                || tracked.kind == FileKind::File && tracked.class == NameKind::Temporary && !tracked.is_stuck
        };
        self.names.iter().find(|(_, tracked)| holds_place(tracked)).map(|(name, _)| name)
    }

    /// Gives out ready files, each to come back through [`Tracker::returned`].
    pub fn take(&mut self, lane: Lane) -> Vec<ReadyFile> {
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_FILES && batch_bytes <= BATCH_BYTES {
            let key = match lane {
                _ if self.inbound.ordered => self.first_in_order().map(|name| self.key(name)),
                Lane::Small => self.candidates.pop_front(),
                Lane::Large => self.large.pop_front(),
            };
            let Some(key) = key else { break };
            if let Some(group) = self.group(&key) {
                let bytes = group.iter().map(|ready| ready.file.stamp.size).fold(0, u64::saturating_add);
                if lane == Lane::Small && Lane::of(bytes) == Lane::Large && !self.inbound.ordered {
                    self.large.push_back(key);
                    continue;
                }
                group.iter().flat_map(ReadyFile::names).for_each(|name| self.set_state(name, Readiness::Taken));
                batch.extend(group);
                batch_bytes = bytes.saturating_add(batch_bytes);
            }
            if self.inbound.ordered {
                break;
            }
        }
        batch
    }

    /// Marks and returns the names, with their sizes, that have now waited for too long.
    pub fn newly_stuck(&mut self, now: Instant) -> Vec<(Name, u64)> {
        let is_late = |waiting: &Waiting<'_>| !waiting.is_stuck && waiting.since + self.inbound.stuck_after <= now;
        let mut stuck: Vec<_> =
            self.waiting().filter(is_late).map(|waiting| (waiting.name.clone(), waiting.stamp.size)).collect();
        stuck.retain(|(name, _)| {
            let Some(tracked) = self.names.get_mut(name) else { return false };
            tracked.is_stuck = true;
            // A marker that came with no file must not vouch for whatever comes next.
            if tracked.class == NameKind::Marker && tracked.state == Readiness::Settled {
                tracked.state = Readiness::Held;
            }
            // Its wait is over: the checksum file counts now, and it is quarantined.
            let is_decided = tracked.state == Readiness::Mismatched;
            if is_decided {
                self.set_state(name, Readiness::Settled);
            }
            !is_decided
        });
        stuck
    }

    /// All that is not filed. A companion counts only if its file is not there.
    pub fn waiting(&self) -> impl Iterator<Item = Waiting<'_>> {
        let counts = |(name, tracked): &(&Name, &Tracked)| {
            let template = match tracked.class {
                NameKind::Marker => &self.inbound.names.marker,
                NameKind::Checksum => &self.inbound.names.checksum,
                _ => &None,
            };
            template.as_ref().is_none_or(|template| {
                tracked.state != Readiness::Taken && self.owners(template, name).next().is_none()
            })
        };
        self.names.iter().map(|(name, tracked)| (name, &**tracked)).filter(counts).map(|(name, tracked)| Waiting {
            name,
            stamp: tracked.stamp,
            since: tracked.first_seen,
            is_stuck: tracked.is_stuck,
            is_deferred: tracked.fault.is_some(),
            is_suspect: tracked.suspicion.is_some(),
            is_delivery: tracked.class == NameKind::Delivery && tracked.kind != FileKind::Folder,
        })
    }

    /// Why `name` waits.
    pub fn cause(&self, name: &Name) -> String {
        let Some(tracked) = self.names.get(name) else { return String::new() };
        let names = &self.inbound.names;
        let absent = |template: &Option<Template>| {
            let template = template.as_ref()?;
            let is_absent = self.companion(template, name).is_none_or(|(_, tracked)| tracked.state == Readiness::Held);
            is_absent.then(|| escape::name(template.apply(name)))
        };
        match (tracked.kind, tracked.class, tracked.state) {
            (FileKind::Link, ..) => "it is a symbolic link, which is never followed",
            (FileKind::Special, ..) => "it is a pipe, socket or device, which is never opened",
            (FileKind::Folder, NameKind::Delivery, _) if self.inbound.recursive => {
                "it is a folder that cannot be read, or lies too deep"
            }
            (FileKind::Folder, NameKind::Delivery, _) => "it is a folder, and the inbound is not recursive",
            (_, NameKind::Temporary, _) => "it has a temporary name, and its upload may have been abandoned",
            (_, NameKind::Marker | NameKind::Checksum, _) => {
                "it is a marker or checksum file whose own file is not there"
            }
            (.., Readiness::Taken) => "it is being checked and filed",
            (.., Readiness::Held) if let Some(cause) = dated_as_unfinished(tracked.stamp) => cause,
            _ if tracked.has_writer => "a writer has it open",
            _ if let Some(fault) = &tracked.fault => fault,
            _ if let Some(evidence) = tracked.suspicion => {
                let wait = humantime::format_duration(self.inbound.resume_within);
                return format!("it may be truncated, so the sender has {wait} to resume the upload: {evidence}");
            }
            _ if let Some(marker) = absent(&names.marker) => return format!("it waits for its marker {marker}"),
            _ if let Some(checksum) = absent(&names.checksum) => {
                return format!("it waits for its checksum file {checksum}");
            }
            _ if self.unfinished.contains(name) => "it waits behind an earlier delivery of its name",
            (.., Readiness::Mismatched) => "it doesn't match its checksum file, which is older and may be stale",
            (.., Readiness::Settling(_)) => "it has not stayed unchanged for long enough",
            _ => match self.first_in_order().filter(|first| self.inbound.ordered && *first != name) {
                Some(first) => return format!("it waits behind {}", escape::name(first)),
                None => "it waits for its turn, or for the files that go with it",
            },
        }
        .to_owned()
    }
}

impl Tracked {
    fn is_delivery(&self) -> bool {
        self.class == NameKind::Delivery && self.kind == FileKind::File
    }
}
