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
use super::scan::{MAX_NAMES, Observation, is_of_interest};
use crate::config::Inbound;
use crate::config::names::{NameKind, Names};
use crate::spool::{FileKind, FileStamp, Writer};

/// With `settle = "0s"`, a file that stays open must not be probed without pause.
const MIN_PROBE_GAP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Readiness {
    /// To be probed at this time.
    Settling(Instant),
    Settled,
    /// It doesn't match a checksum file that may be yesterday's.
    Mismatched,
    /// It cannot become ready as it is.
    Held,
    /// The hand-over has it. The name's next upload waits its turn.
    Taken,
}

#[derive(Debug)]
pub(super) struct Tracked {
    pub stamp: FileStamp,
    pub kind: FileKind,
    pub class: NameKind,
    pub state: Readiness,
    pub first_seen: Instant,
    unchanged_since: Instant,
    pub has_writer: bool,
    pub restarts: u8,
    pub failures: u8,
    pub fault: Option<Box<str>>,
    pub is_stuck: bool,
    /// Why its upload seems to have broken off, while it waits for the sender to resume.
    pub suspicion: Option<&'static str>,
}

#[derive(Debug)]
pub struct Tracker {
    pub(super) inbound: Arc<Inbound>,
    /// Boxed, as the nodes of a map that is filled in order stay half empty.
    pub(super) names: BTreeMap<Name, Box<Tracked>>,
    /// Companions whose names differ from their template in letter case, by the template's spelling.
    pub(super) respelled: HashMap<OsString, Name>,
    timers: BTreeSet<(Instant, Name)>,
    /// Names that were written to and not closed, as far as events tell.
    writing: HashSet<Name>,
    /// Names whose last upload is claimed but not filed. The next must not overtake it.
    pub(super) unfinished: HashSet<Name>,
    /// Names whose group may have become ready, and groups known to be ready and large.
    pub(super) candidates: VecDeque<Name>,
    pub(super) large: VecDeque<Name>,
}

/// Some tools leave an unfinished copy under its final name, and mark it with a date long past.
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
            names: BTreeMap::new(),
            respelled: HashMap::new(),
            timers: BTreeSet::new(),
            writing: HashSet::new(),
            unfinished: HashSet::new(),
            candidates: VecDeque::new(),
            large: VecDeque::new(),
        }
    }

    /// Takes new settings. Every file is judged again, but keeps the time that it has waited.
    pub fn configure(&mut self, inbound: Arc<Inbound>) {
        self.inbound = inbound;
        for name in self.names.keys().cloned().collect::<Vec<_>>() {
            match self.names.get_mut(&name).filter(|tracked| tracked.state != Readiness::Taken) {
                Some(tracked) if is_of_interest(&self.inbound, &name) => {
                    tracked.class = self.inbound.names.class(&name);
                    let since = tracked.unchanged_since;
                    self.restart(&name, since);
                }
                Some(_) => self.forget(&name),
                None => {}
            }
        }
    }

    /// Returns the name if it is worth a look now.
    pub fn hint(&mut self, name: &OsStr, hint: FileEvent, now: Instant) -> Option<Name> {
        let name = is_of_interest(&self.inbound, name).then(|| Name::from(name))?;
        match hint {
            FileEvent::Writing if self.writing.len() < MAX_NAMES => _ = self.writing.insert(name.clone()),
            FileEvent::Closed => _ = self.writing.remove(&name),
            _ => {}
        }
        match (self.names.get(&name).map(|tracked| tracked.state), hint) {
            // The probe that is due will see the change; a look at each write would spin.
            (Some(Readiness::Taken), _) | (Some(Readiness::Settling(_) | Readiness::Held), FileEvent::Writing) => {
                return None;
            }
            // Clients look at their file after closing it, and fail if it has gone.
            (Some(Readiness::Settling(_)), FileEvent::Closed) => self.restart(&name, now),
            _ => {}
        }
        Some(name)
    }

    pub fn set_unfinished(&mut self, names: HashSet<Name>) {
        let freed: Vec<_> = self.unfinished.difference(&names).cloned().collect();
        self.unfinished = names;
        freed.iter().for_each(|name| self.mark_candidate(name));
    }

    /// For a single run, which has no memory of earlier ones: what waits on nothing but time has
    /// waited since it last changed.
    pub fn backdate(&mut self, now: Instant, age: impl Fn(FileStamp) -> Duration) {
        for tracked in
            self.names.values_mut().filter(|tracked| matches!(tracked.state, Readiness::Held | Readiness::Mismatched))
        {
            let since = now.checked_sub(age(tracked.stamp).min(self.inbound.stuck_after));
            tracked.first_seen = tracked.first_seen.min(since.unwrap_or(now));
        }
    }

    pub fn events_were_lost(&mut self) {
        self.writing.clear();
    }

    /// `listing` is in name order, and all that is not in it has gone.
    pub fn scanned(&mut self, listing: Vec<(Name, Observation)>, now: Instant) {
        let is_listed = |name: &Name| listing.binary_search_by(|(listed, _)| listed.cmp(name)).is_ok();
        for name in self.names.keys().filter(|name| !is_listed(name)).cloned().collect::<Vec<_>>() {
            self.saw(name, None, now);
        }
        self.respelled.retain(|_, name| self.names.contains_key(name));
        for (name, observation) in listing {
            self.saw(name, Some(observation), now);
        }
    }

    pub fn saw(&mut self, name: Name, observation: Option<Observation>, now: Instant) {
        let is_full = self.names.len() >= MAX_NAMES;
        match (self.names.get_mut(&name), observation) {
            (Some(tracked), _) if tracked.state == Readiness::Taken => {}
            (Some(_), None) => self.forget(&name),
            (Some(tracked), Some(Observation { stamp, kind, .. }))
                if (tracked.stamp, tracked.kind) != (stamp, kind) =>
            {
                (tracked.stamp, tracked.kind, tracked.restarts) = (stamp, kind, tracked.restarts.saturating_add(1));
                tracked.fault = None;
                self.restart(&name, now);
            }
            (Some(_), Some(Observation { writer: Some(writer), .. })) => self.probed(&name, writer, now),
            (None, Some(Observation { stamp, kind, .. })) if !is_full => {
                let class = self.inbound.names.class(&name);
                let tracked = Tracked {
                    stamp,
                    kind,
                    class,
                    state: Readiness::Held,
                    first_seen: now,
                    unchanged_since: now,
                    has_writer: false,
                    restarts: 0,
                    failures: 0,
                    fault: None,
                    is_stuck: false,
                    suspicion: None,
                };
                self.names.insert(name.clone(), Box::new(tracked));
                self.restart(&name, now);
            }
            _ => {}
        }
    }

    fn probed(&mut self, name: &Name, writer: Writer, now: Instant) {
        let Some(tracked) = self.names.get_mut(name).filter(|tracked| matches!(tracked.state, Readiness::Settling(_)))
        else {
            return;
        };
        // Setting the mtime gives a write event too, and no close; but only a write leaves both times equal.
        let was_written = tracked.stamp.modified == tracked.stamp.changed && self.writing.contains(name);
        tracked.has_writer = writer == Writer::Open || writer == Writer::Unknown && was_written;
        if tracked.has_writer {
            (tracked.unchanged_since, tracked.suspicion) = (now, None);
            return self.set_state(name, Readiness::Settling(now + self.inbound.settle(false).max(MIN_PROBE_GAP)));
        }
        // A marker says all by being there, and vouches for its file.
        let is_vouched_for = self.inbound.names.marker.is_some();
        let doubtful = tracked.class != NameKind::Marker
            && (writer == Writer::Unknown || tracked.stamp.size == 0 && !is_vouched_for);
        let due = tracked.unchanged_since + self.inbound.settle(doubtful);
        self.set_state(name, if due <= now { Readiness::Settled } else { Readiness::Settling(due) });
    }

    /// Starts the name's wait afresh from `since`.
    fn restart(&mut self, name: &Name, since: Instant) {
        let Names { marker, checksum, .. } = &self.inbound.names;
        let usual = marker.iter().chain(checksum).find_map(|template| template.respell(name));
        self.respelled.extend(usual.filter(|usual| **usual != **name).map(|usual| (usual, name.clone())));
        let Some(tracked) = self.names.get_mut(name) else { return };
        (tracked.unchanged_since, tracked.suspicion) = (since, None);
        let is_fragment = tracked.class == NameKind::Delivery && dated_as_unfinished(tracked.stamp).is_some();
        let is_held = tracked.kind != FileKind::File || tracked.class == NameKind::Temporary || is_fragment;
        self.set_state(
            name,
            if is_held { Readiness::Held } else { Readiness::Settling(since + self.inbound.settle(false)) },
        );
    }

    pub(super) fn set_state(&mut self, name: &Name, state: Readiness) {
        let Some(tracked) = self.names.get_mut(name) else { return };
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
        // Others may have waited for it, under one marker.
        if self.inbound.names.marker.is_some() {
            self.mark_candidate(name);
        }
        self.names.remove(name);
    }

    /// How many names it tracks.
    pub fn backlog(&self) -> usize {
        self.names.len()
    }

    /// When the next probe is due.
    pub fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// The names to probe. Each stays due until it has been seen.
    pub fn due(&self, now: Instant) -> impl Iterator<Item = &Name> {
        self.timers.iter().take_while(move |(due, _)| *due <= now).map(|(_, name)| name)
    }

    /// Whether some file may yet become ready by mere waiting.
    pub fn is_settling(&self) -> bool {
        let may_settle = |tracked: &Tracked| !tracked.has_writer && tracked.restarts < 3 && tracked.fault.is_none();
        self.timers.iter().any(|(_, name)| self.names.get(name).is_some_and(|tracked| may_settle(tracked)))
    }

    /// Takes back what [`Tracker::take`] gave out. Returns whether its failure is news.
    pub fn returned(&mut self, ready: &ReadyFile, returned: ClaimResult, now: Instant) -> bool {
        for companion in ready.names().skip(1) {
            match self.names.get_mut(companion) {
                // A marker that had to stay is found again at the next look.
                Some(_) if matches!(returned, ClaimResult::Claimed) => _ = self.names.remove(companion),
                // Not nominated: its file decides when to try again.
                Some(tracked) => tracked.state = Readiness::Settled,
                None => {}
            }
        }
        let name = &ready.file.name;
        let Some(tracked) = self.names.get_mut(name) else { return false };
        match returned {
            ClaimResult::Claimed => _ = self.names.remove(name),
            ClaimResult::Changed => {
                tracked.restarts = tracked.restarts.saturating_add(1);
                self.restart(name, now);
            }
            // Its wait ran out while it was being hashed.
            ClaimResult::Mismatched if tracked.is_stuck => self.set_state(name, Readiness::Settled),
            ClaimResult::Mismatched => tracked.state = Readiness::Mismatched,
            ClaimResult::Suspect(evidence) => {
                (tracked.suspicion, tracked.fault) = (Some(evidence), None);
                let due = tracked.unchanged_since + self.inbound.resume_within;
                self.set_state(name, Readiness::Settling(due));
            }
            ClaimResult::Failed(fault) => {
                tracked.failures = tracked.failures.saturating_add(1);
                tracked.fault = Some(fault.into());
                let (is_news, due) = (tracked.failures == 1, now + back_off(tracked.failures.into()));
                self.set_state(name, Readiness::Settling(due));
                return is_news;
            }
        }
        false
    }
}
