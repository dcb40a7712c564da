//! Follows each name in an inbound until it has settled: its stamp has stayed the same for long
//! enough, and no writer has it open.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::look::{MAX_NAMES, Sighting, is_of_interest};
use super::{Hint, Ready, back_off};
use crate::config::Inbound;
use crate::config::names::{Class, Names};
use crate::spool::{Kind, Stamp, Writer};

/// With `settle = "0s"`, a file that stays open must not be probed without pause.
const MIN_PROBE_GAP: Duration = Duration::from_millis(100);

/// A path from the inbound folder.
pub type Name = Arc<OsStr>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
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
    pub stamp: Stamp,
    pub kind: Kind,
    pub class: Class,
    pub state: State,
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

/// What the hand-over did with a file that it was given.
#[derive(Debug)]
pub enum Returned {
    Claimed,
    /// It was not the file that had settled.
    Changed,
    Mismatched,
    /// Its upload seems to have broken off, on this evidence.
    Suspect(&'static str),
    Failed(String),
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
pub(super) fn dated_as_unfinished(stamp: Stamp) -> Option<&'static str> {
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
            match self.names.get_mut(&name).filter(|tracked| tracked.state != State::Taken) {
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
    pub fn hint(&mut self, name: &OsStr, hint: Hint, now: Instant) -> Option<Name> {
        let name = is_of_interest(&self.inbound, name).then(|| Name::from(name))?;
        match hint {
            Hint::Writing if self.writing.len() < MAX_NAMES => _ = self.writing.insert(name.clone()),
            Hint::Closed => _ = self.writing.remove(&name),
            _ => {}
        }
        match (self.names.get(&name).map(|tracked| tracked.state), hint) {
            // The probe that is due will see the change; a look at each write would spin.
            (Some(State::Taken), _) | (Some(State::Settling(_) | State::Held), Hint::Writing) => return None,
            // Clients look at their file after closing it, and fail if it has gone.
            (Some(State::Settling(_)), Hint::Closed) => self.restart(&name, now),
            _ => {}
        }
        Some(name)
    }

    pub fn set_unfinished(&mut self, names: HashSet<Name>) {
        let freed: Vec<_> = self.unfinished.difference(&names).cloned().collect();
        self.unfinished = names;
        freed.iter().for_each(|name| self.nominate(name));
    }

    /// For a single run, which has no memory of earlier ones: what waits on nothing but time has
    /// waited since it last changed.
    pub fn backdate(&mut self, now: Instant, age: impl Fn(Stamp) -> Duration) {
        for tracked in
            self.names.values_mut().filter(|tracked| matches!(tracked.state, State::Held | State::Mismatched))
        {
            let since = now.checked_sub(age(tracked.stamp).min(self.inbound.stuck_after));
            tracked.first_seen = tracked.first_seen.min(since.unwrap_or(now));
        }
    }

    pub fn events_were_lost(&mut self) {
        self.writing.clear();
    }

    /// `listing` is in name order, and all that is not in it has gone.
    pub fn scanned(&mut self, listing: Vec<(Name, Sighting)>, now: Instant) {
        let is_listed = |name: &Name| listing.binary_search_by(|(listed, _)| listed.cmp(name)).is_ok();
        for name in self.names.keys().filter(|name| !is_listed(name)).cloned().collect::<Vec<_>>() {
            self.saw(name, None, now);
        }
        self.respelled.retain(|_, name| self.names.contains_key(name));
        for (name, sighting) in listing {
            self.saw(name, Some(sighting), now);
        }
    }

    pub fn saw(&mut self, name: Name, sighting: Option<Sighting>, now: Instant) {
        let is_full = self.names.len() >= MAX_NAMES;
        match (self.names.get_mut(&name), sighting) {
            (Some(tracked), _) if tracked.state == State::Taken => {}
            (Some(_), None) => self.forget(&name),
            (Some(tracked), Some(Sighting { stamp, kind, .. })) if (tracked.stamp, tracked.kind) != (stamp, kind) => {
                (tracked.stamp, tracked.kind, tracked.restarts) = (stamp, kind, tracked.restarts.saturating_add(1));
                tracked.fault = None;
                self.restart(&name, now);
            }
            (Some(_), Some(Sighting { writer: Some(writer), .. })) => self.probed(&name, writer, now),
            (None, Some(Sighting { stamp, kind, .. })) if !is_full => {
                let class = self.inbound.names.class(&name);
                let tracked = Tracked {
                    stamp,
                    kind,
                    class,
                    state: State::Held,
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
        let Some(tracked) = self.names.get_mut(name).filter(|tracked| matches!(tracked.state, State::Settling(_)))
        else {
            return;
        };
        // Setting the mtime gives a write event too, and no close; but only a write leaves both times equal.
        let was_written = tracked.stamp.modified == tracked.stamp.changed && self.writing.contains(name);
        tracked.has_writer = writer == Writer::Open || writer == Writer::Unknown && was_written;
        if tracked.has_writer {
            (tracked.unchanged_since, tracked.suspicion) = (now, None);
            return self.set_state(name, State::Settling(now + self.inbound.settle(false).max(MIN_PROBE_GAP)));
        }
        // A marker says all by being there, and vouches for its file.
        let is_vouched_for = self.inbound.names.marker.is_some();
        let doubtful =
            tracked.class != Class::Marker && (writer == Writer::Unknown || tracked.stamp.size == 0 && !is_vouched_for);
        let due = tracked.unchanged_since + self.inbound.settle(doubtful);
        self.set_state(name, if due <= now { State::Settled } else { State::Settling(due) });
    }

    /// Starts the name's wait afresh from `since`.
    fn restart(&mut self, name: &Name, since: Instant) {
        let Names { marker, checksum, .. } = &self.inbound.names;
        let usual = marker.iter().chain(checksum).find_map(|template| template.respell(name));
        self.respelled.extend(usual.filter(|usual| **usual != **name).map(|usual| (usual, name.clone())));
        let Some(tracked) = self.names.get_mut(name) else { return };
        (tracked.unchanged_since, tracked.suspicion) = (since, None);
        let is_fragment = tracked.class == Class::Delivery && dated_as_unfinished(tracked.stamp).is_some();
        let is_held = tracked.kind != Kind::File || tracked.class == Class::Temporary || is_fragment;
        self.set_state(name, if is_held { State::Held } else { State::Settling(since + self.inbound.settle(false)) });
    }

    pub(super) fn set_state(&mut self, name: &Name, state: State) {
        let Some(tracked) = self.names.get_mut(name) else { return };
        if let State::Settling(due) = std::mem::replace(&mut tracked.state, state) {
            self.timers.remove(&(due, name.clone()));
        }
        match state {
            State::Settling(due) => _ = self.timers.insert((due, name.clone())),
            State::Settled => self.nominate(name),
            _ => {}
        }
    }

    fn forget(&mut self, name: &Name) {
        self.set_state(name, State::Held);
        // Others may have waited for it, under one marker.
        if self.inbound.names.marker.is_some() {
            self.nominate(name);
        }
        self.names.remove(name);
    }

    /// About how many files wait for nothing but their turn.
    pub fn queued(&self) -> usize {
        if self.inbound.ordered { 0 } else { self.candidates.len() }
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
    pub fn returned(&mut self, ready: &Ready, returned: Returned, now: Instant) -> bool {
        for companion in ready.names().skip(1) {
            match self.names.get_mut(companion) {
                // A marker that had to stay is found again at the next look.
                Some(_) if matches!(returned, Returned::Claimed) => _ = self.names.remove(companion),
                // Not nominated: its file decides when to try again.
                Some(tracked) => tracked.state = State::Settled,
                None => {}
            }
        }
        let name = &ready.file.name;
        let Some(tracked) = self.names.get_mut(name) else { return false };
        match returned {
            Returned::Claimed => _ = self.names.remove(name),
            Returned::Changed => {
                tracked.restarts = tracked.restarts.saturating_add(1);
                self.restart(name, now);
            }
            // Its wait ran out while it was being hashed.
            Returned::Mismatched if tracked.is_stuck => self.set_state(name, State::Settled),
            Returned::Mismatched => tracked.state = State::Mismatched,
            Returned::Suspect(evidence) => {
                (tracked.suspicion, tracked.fault) = (Some(evidence), None);
                let due = tracked.unchanged_since + self.inbound.resume_within;
                self.set_state(name, State::Settling(due));
            }
            Returned::Failed(fault) => {
                tracked.failures = tracked.failures.saturating_add(1);
                tracked.fault = Some(fault.into());
                let (is_news, due) = (tracked.failures == 1, now + back_off(tracked.failures.into()));
                self.set_state(name, State::Settling(due));
                return is_news;
            }
        }
        false
    }
}
