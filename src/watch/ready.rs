//! Which settled files may be taken, with their companions, and why the others wait.

use std::ffi::OsStr;
use std::ops::Bound;
use std::path::Path;
use std::time::Instant;

use jiff::Timestamp;

use super::batch::{BATCH_BYTES, BATCH_FILES, Lane, Name, ReadyFile, SettledFile};
use super::tracker::{Readiness, TrackedFile, Tracker, dated_as_unfinished};
use crate::config::names::{NameKind, Template};
use crate::spool::{FileKind, FileStamp};
use intaked_engine::report::escape;

/// A name in the inbound folder that has not been filed.
#[derive(Clone, Debug)]
pub struct WaitingFile<'a> {
    pub name: &'a Name,
    pub stamp: FileStamp,
    pub since: Instant,
    pub is_stuck: bool,
    pub is_deferred: bool,
    pub may_be_truncated: bool,
    /// Whether the name is that of a delivery. A link or a pipe under such a name counts too.
    pub is_delivery: bool,
}

impl Tracker {
    /// The marker or checksum file of `name`, if it is there. One marker for a whole folder also
    /// serves the folders below it that have none of their own.
    fn companion(&self, template: &Template, name: &OsStr) -> Option<(&Name, &TrackedFile)> {
        let paths = Path::new(name).ancestors().filter(|path| !path.as_os_str().is_empty());
        paths.take(if template.is_fixed_name() { usize::MAX } else { 1 }).find_map(|path| {
            let canonical = template.apply(path.as_os_str());
            let other_case = || self.files.get_key_value(self.case_variants.get(&canonical)?);
            self.files
                .get_key_value(canonical.as_os_str())
                .or_else(other_case)
                .map(|(name, tracked)| (name, &**tracked))
        })
    }

    /// The deliveries that `companion` belongs to.
    fn owners<'a>(
        &'a self,
        template: &'a Template,
        companion: &'a OsStr,
    ) -> impl Iterator<Item = (&'a Name, &'a TrackedFile)> {
        let start = template.owner_prefix(companion).unwrap_or_default();
        let from = self.files.range::<OsStr, _>((Bound::Included(start.as_os_str()), Bound::Unbounded));
        // In an owner's path the prefix is followed by a dot or by nothing. A slash is the byte after a dot,
        // so the prefix and a slash end the range. A fixed name owns the whole folder.
        let end =
            [start.as_encoded_bytes(), if template.is_fixed_name() { b"\xff\xff\xff\xff" } else { b"/" }].concat();
        let in_range = from.take_while(move |(name, _)| name.as_encoded_bytes() < end.as_slice());
        in_range.map(|(name, tracked)| (name, &**tracked)).filter(move |(name, tracked)| {
            tracked.is_delivery()
                && tracked.state != Readiness::Taken
                && self.companion(template, name).is_some_and(|(own, _)| **own == *companion)
        })
    }

    /// Queues the deliveries that `name` belongs with, so that [`Tracker::take`] checks whether they are ready.
    pub(super) fn mark_candidate(&mut self, name: &Name) {
        let inbound = self.inbound.clone();
        let files: Vec<_> = match (inbound.name_rules.classify(name), &inbound.name_rules.checksum) {
            (NameKind::Checksum, Some(template)) => self.owners(template, name).map(|(name, _)| name.clone()).collect(),
            _ => vec![name.clone()],
        };
        for file in files {
            // A file that did not match the old checksum file may match the new one.
            if let Some(tracked) =
                self.files.get_mut(&file).filter(|tracked| tracked.state == Readiness::ChecksumMismatch)
            {
                tracked.state = Readiness::Settled;
            }
            let key = self.group_key(&file);
            if !inbound.ordered && self.candidates.back() != Some(&key) {
                self.candidates.push_back(key);
            }
        }
    }

    /// The name that stands for the group of `name`: its marker if it has one, as files under one marker are
    /// claimed together, and otherwise `name` itself.
    fn group_key(&self, name: &Name) -> Name {
        let marker = self
            .inbound
            .name_rules
            .marker
            .as_ref()
            .filter(|_| self.inbound.name_rules.classify(name) != NameKind::Marker);
        marker.and_then(|template| self.companion(template, name)).map_or(name, |(marker, _)| marker).clone()
    }

    fn settled(&self, name: &OsStr) -> Option<SettledFile> {
        let (name, tracked) =
            self.files.get_key_value(name).filter(|(_, tracked)| tracked.state == Readiness::Settled)?;
        Some(SettledFile { name: name.clone(), stamp: tracked.stamp })
    }

    /// All the files of a group, if all are ready.
    fn ready_group(&self, key: &Name) -> Option<Vec<ReadyFile>> {
        let rules = &self.inbound.name_rules;
        let ready = |name: &Name, marker: Option<SettledFile>| {
            let file = self.settled(name)?;
            let tracked =
                self.files.get(name).filter(|tracked| tracked.is_delivery() && !self.unfinished.contains(name))?;
            let checksum = match &rules.checksum {
                Some(template) => Some(self.settled(self.companion(template, name)?.0)?),
                None => None,
            };
            let is_older = |other: &SettledFile| {
                other.stamp.modified < file.stamp.modified || other.stamp.changed < file.stamp.changed
            };
            Some(ReadyFile {
                checksum_may_be_stale: !tracked.is_stuck && checksum.as_ref().is_some_and(is_older),
                is_abandoned: tracked.truncation_evidence.is_some(),
                file,
                marker,
                checksum,
            })
        };
        match &rules.marker {
            None => Some(vec![ready(key, None)?]),
            Some(template) => {
                let marker = self.settled(key).filter(|_| rules.classify(key) == NameKind::Marker)?;
                let group: Vec<_> = self
                    .owners(template, key)
                    .map(|(name, _)| ready(name, Some(marker.clone())))
                    .collect::<Option<_>>()?;
                (!group.is_empty()).then_some(group)
            }
        }
    }

    /// Whether the file has settled, and its marker and checksum file are there.
    pub fn is_ready(&self, name: &Name) -> bool {
        let rules = &self.inbound.name_rules;
        let has = |template: &Template| self.companion(template, name).is_some();
        let is_settled = |tracked: &TrackedFile| tracked.is_delivery() && tracked.state == Readiness::Settled;
        self.files.get(name).is_some_and(|tracked| is_settled(tracked))
            && rules.marker.iter().chain(&rules.checksum).all(has)
    }

    /// When the last of the file and its companions was written. `None` if one of them is missing, held or still open.
    pub fn arrived_at(&self, name: &Name) -> Option<Timestamp> {
        let file = self.files.get(name).filter(|tracked| tracked.is_delivery())?;
        let written_at = |tracked: &TrackedFile| {
            (tracked.state != Readiness::Held && !tracked.has_writer).then(|| tracked.stamp.changed_at())
        };
        let mut latest = written_at(file)?;
        let rules = &self.inbound.name_rules;
        for template in rules.marker.iter().chain(&rules.checksum) {
            let (_, companion) = self.companion(template, name)?;
            latest = latest.max(written_at(companion)?);
        }
        Some(latest)
    }

    /// The name that an ordered inbound takes next. An upload under a temporary name holds its
    /// place until it counts as abandoned.
    fn first_in_order(&self) -> Option<&Name> {
        let holds_place = |tracked: &TrackedFile| {
            tracked.is_delivery()
                || tracked.kind == FileKind::File && tracked.name_kind == NameKind::Temporary && !tracked.is_stuck
        };
        self.files.iter().find(|(_, tracked)| holds_place(tracked)).map(|(name, _)| name)
    }

    /// Returns a batch of ready files. The caller must pass each back to [`Tracker::finish_claim`].
    pub fn take(&mut self, lane: Lane) -> Vec<ReadyFile> {
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        while batch.len() < BATCH_FILES && batch_bytes <= BATCH_BYTES {
            let key = match lane {
                _ if self.inbound.ordered => self.first_in_order().map(|name| self.group_key(name)),
                Lane::Small => self.candidates.pop_front(),
                Lane::Large => self.large_groups.pop_front(),
            };
            let Some(key) = key else { break };
            if let Some(group) = self.ready_group(&key) {
                let bytes = group.iter().map(|ready| ready.file.stamp.size).fold(0, u64::saturating_add);
                if lane == Lane::Small && Lane::of(bytes) == Lane::Large && !self.inbound.ordered {
                    self.large_groups.push_back(key);
                    continue;
                }
                for name in group.iter().flat_map(ReadyFile::names) {
                    self.set_state(name, Readiness::Taken);
                }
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
        let is_late = |waiting: &WaitingFile<'_>| !waiting.is_stuck && waiting.since + self.inbound.stuck_after <= now;
        let mut stuck: Vec<_> =
            self.waiting().filter(is_late).map(|waiting| (waiting.name.clone(), waiting.stamp.size)).collect();
        stuck.retain(|(name, _)| {
            let Some(tracked) = self.files.get_mut(name) else { return false };
            tracked.is_stuck = true;
            // A marker with no file beside it expires, so that an old marker cannot release a new upload.
            if tracked.name_kind == NameKind::Marker && tracked.state == Readiness::Settled {
                tracked.state = Readiness::Held;
            }
            // No newer checksum file has come, so the old one now counts, and the file will be quarantined
            // rather than reported as stuck.
            let mismatch_is_final = tracked.state == Readiness::ChecksumMismatch;
            if mismatch_is_final {
                self.set_state(name, Readiness::Settled);
            }
            !mismatch_is_final
        });
        stuck
    }

    /// Every name that is not filed. A companion is listed only if the file that it belongs to is missing.
    pub fn waiting(&self) -> impl Iterator<Item = WaitingFile<'_>> {
        let is_listed = |(name, tracked): &(&Name, &TrackedFile)| {
            let template = match tracked.name_kind {
                NameKind::Marker => &self.inbound.name_rules.marker,
                NameKind::Checksum => &self.inbound.name_rules.checksum,
                _ => &None,
            };
            template.as_ref().is_none_or(|template| {
                tracked.state != Readiness::Taken && self.owners(template, name).next().is_none()
            })
        };
        self.files.iter().map(|(name, tracked)| (name, &**tracked)).filter(is_listed).map(|(name, tracked)| {
            WaitingFile {
                name,
                stamp: tracked.stamp,
                since: tracked.first_seen,
                is_stuck: tracked.is_stuck,
                is_deferred: tracked.fault.is_some(),
                may_be_truncated: tracked.truncation_evidence.is_some(),
                is_delivery: tracked.name_kind == NameKind::Delivery && tracked.kind != FileKind::Folder,
            }
        })
    }

    /// Why `name` waits.
    pub fn cause(&self, name: &Name) -> String {
        let Some(tracked) = self.files.get(name) else { return String::new() };
        let rules = &self.inbound.name_rules;
        let absent = |template: &Option<Template>| {
            let template = template.as_ref()?;
            let is_absent = self.companion(template, name).is_none_or(|(_, tracked)| tracked.state == Readiness::Held);
            is_absent.then(|| escape::name(template.apply(name)))
        };
        match (tracked.kind, tracked.name_kind, tracked.state) {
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
            _ if let Some(evidence) = tracked.truncation_evidence => {
                let wait = humantime::format_duration(self.inbound.resume_within);
                return format!("it may be truncated, so the sender has {wait} to resume the upload: {evidence}");
            }
            _ if let Some(marker) = absent(&rules.marker) => return format!("it waits for its marker {marker}"),
            _ if let Some(checksum) = absent(&rules.checksum) => {
                return format!("it waits for its checksum file {checksum}");
            }
            _ if self.unfinished.contains(name) => "it waits behind an earlier delivery of its name",
            (.., Readiness::ChecksumMismatch) => "it doesn't match its checksum file, which is older and may be stale",
            (.., Readiness::Settling(_)) => "it has not stayed unchanged for long enough",
            _ => match self.first_in_order().filter(|first| self.inbound.ordered && *first != name) {
                Some(first) => return format!("it waits behind {}", escape::name(first)),
                None => "it waits for its turn, or for the files that go with it",
            },
        }
        .to_owned()
    }
}

impl TrackedFile {
    fn is_delivery(&self) -> bool {
        self.name_kind == NameKind::Delivery && self.kind == FileKind::File
    }
}
