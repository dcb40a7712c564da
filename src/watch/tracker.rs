//! Follows each name in an inbound until it has settled: its stamp has stayed the same for long
//! enough, and no writer has it open.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::back_off::back_off;
use super::batch::{ClaimResult, Name, ReadyFile};
use super::events::FileEvent;
use super::scan::{MAX_NAMES, Observation, is_tracked_path};
use crate::config::Inbound;
use crate::config::names::{NameKind, NameRules};
use crate::spool::{FileKind, FileStamp, WriterStatus};

/// With `settle = "0s"`, a file that stays open must not be probed without pause.
const MIN_PROBE_GAP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Readiness {
    /// The file is to be probed for a writer at this time.
    Settling(Instant),
    Settled,
    /// The file doesn't match its checksum file, which may be left from an earlier upload.
    ChecksumMismatch,
    /// Waiting cannot make the name ready: it is no regular file, a temporary name, a copy dated as
    /// unfinished, or an expired marker.
    Held,
    /// The hand-over is claiming the file. Changes to the name are ignored until the result comes back.
    Taken,
}

#[derive(Debug)]
pub(super) struct TrackedFile {
    pub stamp: FileStamp,
    pub kind: FileKind,
    pub name_kind: NameKind,
    pub state: Readiness,
    pub first_seen: Instant,
    unchanged_since: Instant,
    pub has_writer: bool,
    /// How often the file has changed, and so restarted its wait.
    pub restarts: u8,
    pub failures: u8,
    /// Why the last claim failed.
    pub fault: Option<Box<str>>,
    pub is_stuck: bool,
    /// Why its upload seems to have broken off, while it waits for the sender to resume.
    pub truncation_evidence: Option<&'static str>,
}

#[derive(Debug)]
pub struct Tracker {
    pub(super) inbound: Arc<Inbound>,
    /// The values are boxed to save memory, as the nodes of a `BTreeMap` that is filled in order stay half empty.
    pub(super) files: BTreeMap<Name, Box<TrackedFile>>,
    /// Companions whose names differ from their template in letter case, by the template's spelling.
    pub(super) case_variants: HashMap<OsString, Name>,
    timers: BTreeSet<(Instant, Name)>,
    /// Names that were written to and not closed, as far as events tell.
    writing: HashSet<Name>,
    /// Names whose previous upload is claimed but not filed. A new upload must not overtake the previous one.
    pub(super) unfinished: HashSet<Name>,
    /// The keys of groups that may have become ready.
    pub(super) candidates: VecDeque<Name>,
    /// The keys of groups that were found ready, but are too large for the small lane.
    pub(super) large_groups: VecDeque<Name>,
}

/// Some tools leave an unfinished copy under its final name, and mark it with a date long past. For such a
/// date, this returns the explanation for the operator.
pub(super) fn dated_as_unfinished(stamp: FileStamp) -> Option<&'static str> {
    /// From the start of 1 January 1980 in the easternmost time zone to the end of 2 January.
    const ROBOCOPY: Range<i64> = 315_532_800 - 14 * 3600..315_532_800 + 48 * 3600;
    match stamp.modified / 1_000_000_000 {
        0 => Some("it is dated 1970, as rsync --partial leaves an upload that was cut off"),
        seconds if ROBOCOPY.contains(&seconds) => {
            Some("it is dated January 1980, as Robocopy leaves an unfinished copy")
        }
        _ => None,
    }
}

impl Tracker {
    pub fn new(inbound: Arc<Inbound>) -> Self {
        Self {
            inbound,
            files: BTreeMap::new(),
            case_variants: HashMap::new(),
            timers: BTreeSet::new(),
            writing: HashSet::new(),
            unfinished: HashSet::new(),
            candidates: VecDeque::new(),
            large_groups: VecDeque::new(),
        }
    }

    /// Applies new settings. Every file is classified again, but keeps the time that it has waited.
    pub fn configure(&mut self, inbound: Arc<Inbound>) {
        self.inbound = inbound;
        for name in self.files.keys().cloned().collect::<Vec<_>>() {
            match self.files.get_mut(&name).filter(|tracked| tracked.state != Readiness::Taken) {
                Some(tracked) if is_tracked_path(&self.inbound, &name) => {
                    tracked.name_kind = self.inbound.name_rules.classify(&name);
                    let since = tracked.unchanged_since;
                    self.restart_wait(&name, since);
                }
                Some(_) => self.forget(&name),
                None => {}
            }
        }
    }

    /// Records a file-system event, and returns the name if it should be looked up now.
    pub fn note_event(&mut self, name: &OsStr, event: FileEvent, now: Instant) -> Option<Name> {
        let name = is_tracked_path(&self.inbound, name).then(|| Name::from(name))?;
        match event {
            FileEvent::Writing if self.writing.len() < MAX_NAMES => _ = self.writing.insert(name.clone()),
            FileEvent::Closed => _ = self.writing.remove(&name),
            _ => {}
        }
        match (self.files.get(&name).map(|tracked| tracked.state), event) {
            // The next probe will see the change. A lookup after every write would keep the scanner busy.
            (Some(Readiness::Taken), _) | (Some(Readiness::Settling(_) | Readiness::Held), FileEvent::Writing) => {
                return None;
            }
            // Some clients stat their file after closing it, and fail if it has gone, so the wait starts at the close.
            (Some(Readiness::Settling(_)), FileEvent::Closed) => self.restart_wait(&name, now),
            _ => {}
        }
        Some(name)
    }

    pub fn set_unfinished(&mut self, names: HashSet<Name>) {
        let freed: Vec<_> = self.unfinished.difference(&names).cloned().collect();
        self.unfinished = names;
        for name in &freed {
            self.mark_candidate(name);
        }
    }

    /// For `run --once`, which does not know what earlier runs saw: a held or mismatched file counts as
    /// having waited since it last changed.
    pub fn backdate(&mut self, now: Instant, age: impl Fn(FileStamp) -> Duration) {
        for tracked in self
            .files
            .values_mut()
            .filter(|tracked| matches!(tracked.state, Readiness::Held | Readiness::ChecksumMismatch))
        {
            let since = now.checked_sub(age(tracked.stamp).min(self.inbound.stuck_after));
            tracked.first_seen = tracked.first_seen.min(since.unwrap_or(now));
        }
    }

    pub fn events_were_lost(&mut self) {
        self.writing.clear();
    }

    /// `listing` must be in name order. A tracked name that it lacks has gone.
    pub fn apply_listing(&mut self, listing: Vec<(Name, Observation)>, now: Instant) {
        let is_listed = |name: &Name| listing.binary_search_by(|(listed, _)| listed.cmp(name)).is_ok();
        for name in self.files.keys().filter(|name| !is_listed(name)).cloned().collect::<Vec<_>>() {
            self.observe(name, None, now);
        }
        self.case_variants.retain(|_, name| self.files.contains_key(name));
        for (name, observation) in listing {
            self.observe(name, Some(observation), now);
        }
    }

    pub fn observe(&mut self, name: Name, observation: Option<Observation>, now: Instant) {
        let is_full = self.files.len() >= MAX_NAMES;
        match (self.files.get_mut(&name), observation) {
            (Some(tracked), _) if tracked.state == Readiness::Taken => {}
            (Some(_), None) => self.forget(&name),
            (Some(tracked), Some(Observation { stamp, kind, .. }))
                if (tracked.stamp, tracked.kind) != (stamp, kind) =>
            {
                tracked.stamp = stamp;
                tracked.kind = kind;
                tracked.restarts = tracked.restarts.saturating_add(1);
                tracked.fault = None;
                self.restart_wait(&name, now);
            }
            (Some(_), Some(Observation { writer: Some(writer), .. })) => self.apply_probe(&name, writer, now),
            (None, Some(Observation { stamp, kind, .. })) if !is_full => {
                let name_kind = self.inbound.name_rules.classify(&name);
                let tracked = TrackedFile {
                    stamp,
                    kind,
                    name_kind,
                    state: Readiness::Held,
                    first_seen: now,
                    unchanged_since: now,
                    has_writer: false,
                    restarts: 0,
                    failures: 0,
                    fault: None,
                    is_stuck: false,
                    truncation_evidence: None,
                };
                self.files.insert(name.clone(), Box::new(tracked));
                self.restart_wait(&name, now);
            }
            _ => {}
        }
    }

    fn apply_probe(&mut self, name: &Name, writer: WriterStatus, now: Instant) {
        let Some(tracked) = self.files.get_mut(name).filter(|tracked| matches!(tracked.state, Readiness::Settling(_)))
        else {
            return;
        };
        // Setting the mtime also gives a write event with no close. Only a real write leaves the mtime and
        // the ctime equal.
        let was_written = tracked.stamp.modified == tracked.stamp.changed && self.writing.contains(name);
        tracked.has_writer = writer == WriterStatus::Open || writer == WriterStatus::Unknown && was_written;
        if tracked.has_writer {
            tracked.unchanged_since = now;
            tracked.truncation_evidence = None;
            return self.set_state(name, Readiness::Settling(now + self.inbound.settle_time(false).max(MIN_PROBE_GAP)));
        }
        // A marker's content doesn't matter, so a marker is never doubtful. An empty file is not doubtful
        // where a marker confirms that the upload is complete.
        let is_vouched_for = self.inbound.name_rules.marker.is_some();
        let doubtful = tracked.name_kind != NameKind::Marker
            && (writer == WriterStatus::Unknown || tracked.stamp.size == 0 && !is_vouched_for);
        let due = tracked.unchanged_since + self.inbound.settle_time(doubtful);
        self.set_state(name, if due <= now { Readiness::Settled } else { Readiness::Settling(due) });
    }

    /// Starts the name's wait afresh from `since`.
    fn restart_wait(&mut self, name: &Name, since: Instant) {
        let NameRules { marker, checksum, .. } = &self.inbound.name_rules;
        let canonical = marker.iter().chain(checksum).find_map(|template| template.canonical_spelling(name));
        if let Some(canonical) = canonical
            && *canonical != **name
        {
            self.case_variants.insert(canonical, name.clone());
        }
        let Some(tracked) = self.files.get_mut(name) else { return };
        tracked.unchanged_since = since;
        tracked.truncation_evidence = None;
        let is_unfinished_copy =
            tracked.name_kind == NameKind::Delivery && dated_as_unfinished(tracked.stamp).is_some();
        let is_held = tracked.kind != FileKind::File || tracked.name_kind == NameKind::Temporary || is_unfinished_copy;
        self.set_state(
            name,
            if is_held { Readiness::Held } else { Readiness::Settling(since + self.inbound.settle_time(false)) },
        );
    }

    pub(super) fn set_state(&mut self, name: &Name, state: Readiness) {
        let Some(tracked) = self.files.get_mut(name) else { return };
        if let Readiness::Settling(due) = std::mem::replace(&mut tracked.state, state) {
            self.timers.remove(&(due, name.clone()));
        }
        match state {
            Readiness::Settling(due) => _ = self.timers.insert((due, name.clone())),
            Readiness::Settled => self.mark_candidate(name),
            _ => {}
        }
    }

    fn forget(&mut self, name: &Name) {
        self.set_state(name, Readiness::Held);
        // Other files under the same marker may have waited for this one.
        if self.inbound.name_rules.marker.is_some() {
            self.mark_candidate(name);
        }
        self.files.remove(name);
    }

    /// The number of tracked names.
    pub fn backlog(&self) -> usize {
        self.files.len()
    }

    /// About how many files wait for nothing but their turn.
    pub fn queued(&self) -> usize {
        self.candidates.len()
    }

    /// When the next probe is due.
    pub fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// The names to probe. Each stays due until it has been passed to [`Tracker::observe`].
    pub fn due(&self, now: Instant) -> impl Iterator<Item = &Name> {
        self.timers.iter().take_while(move |(due, _)| *due <= now).map(|(_, name)| name)
    }

    /// Whether some file may yet become ready by mere waiting.
    pub fn is_settling(&self) -> bool {
        let may_settle = |tracked: &TrackedFile| !tracked.has_writer && tracked.restarts < 3 && tracked.fault.is_none();
        self.timers.iter().any(|(_, name)| self.files.get(name).is_some_and(|tracked| may_settle(tracked)))
    }

    /// Records the result of claiming a file that [`Tracker::take`] returned. Returns `true` on the file's
    /// first failure, which the caller logs.
    pub fn finish_claim(&mut self, ready: &ReadyFile, result: ClaimResult, now: Instant) -> bool {
        for companion in ready.names().skip(1) {
            match self.files.get_mut(companion) {
                // If a marker had to stay in the folder, the next lookup finds it again.
                Some(_) if matches!(result, ClaimResult::Claimed) => _ = self.files.remove(companion),
                // This bypasses `set_state`, which would queue the group at once. The file's own state
                // decides when to try again.
                Some(tracked) => tracked.state = Readiness::Settled,
                None => {}
            }
        }
        let name = &ready.file.name;
        let Some(tracked) = self.files.get_mut(name) else { return false };
        match result {
            ClaimResult::Claimed => _ = self.files.remove(name),
            ClaimResult::Changed => {
                tracked.restarts = tracked.restarts.saturating_add(1);
                self.restart_wait(name, now);
            }
            // `stuck_after` passed while the file was being hashed, so the mismatch is final.
            ClaimResult::ChecksumMismatch if tracked.is_stuck => self.set_state(name, Readiness::Settled),
            ClaimResult::ChecksumMismatch => tracked.state = Readiness::ChecksumMismatch,
            ClaimResult::MaybeTruncated(evidence) => {
                tracked.truncation_evidence = Some(evidence);
                tracked.fault = None;
                let due = tracked.unchanged_since + self.inbound.resume_within;
                self.set_state(name, Readiness::Settling(due));
            }
            ClaimResult::Failed(fault) => {
                tracked.failures = tracked.failures.saturating_add(1);
                tracked.fault = Some(fault.into());
                let is_first_failure = tracked.failures == 1;
                let due = now + back_off(tracked.failures.into());
                self.set_state(name, Readiness::Settling(due));
                return is_first_failure;
            }
        }
        false
    }
}
