//! Keeps the tracker up to date with the inbound folder, one look at a time, and opens the folder
//! again when it has gone or been replaced.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Job, Runner};
use crate::daemon::{Mode, Opened, Unopened};
use crate::spool::{Dir, Kind};
use crate::telemetry::{Event, metrics};
use crate::watch::look::{self, Sighting};
use crate::watch::{Name, Tracker, back_off};

/// Probes in one look, so that the first of a backlog are filed while the rest are probed.
const MAX_PROBES: usize = 2048;

/// No scan starts while so many files wait for nothing but their turn.
const LONG_QUEUE: usize = 10_000;

/// A large backlog is scanned seldom, or draining it would take quadratic time.
const SCAN_GAP_FOR_EACH_NAME: Duration = Duration::from_micros(200);

/// A look that takes longer than this means that the mount hangs.
const PATIENCE: Duration = Duration::from_secs(60);

pub enum Looked {
    Saw {
        listing: Option<Vec<(Name, Sighting)>>,
        names: Vec<(Name, Option<Sighting>)>,
    },
    /// Another folder has the path now.
    Replaced,
}

impl Runner {
    pub(super) fn start_look(&mut self, now: Instant) {
        if let Some(started) = self.look.started {
            if now >= started + PATIENCE {
                self.set_unavailable(Some("its folder has not answered for a minute"));
            }
            return;
        }
        let happened = self.hints.take();
        let Some(folder) = self.desk.as_ref().map(|desk| Arc::clone(&desk.folder)) else {
            // Recovery must not meet an entry that a job still works on.
            if self.filing.is_empty() && self.look.start_if_due(now) {
                self.unfinished.drop_entries();
                let (shared, inbound) = (self.shared.clone(), Arc::clone(&self.inbound));
                self.jobs.spawn_blocking(move || Job::Opened(shared.open(&inbound)));
            }
            return;
        };
        self.nominated.extend(happened.names.iter().filter_map(|(name, hint)| self.tracker.hint(name, *hint, now)));
        if happened.overflowed {
            self.tracker.events_were_lost();
        }
        if let Some(cause) = happened.watch_error.filter(|_| !std::mem::replace(&mut self.is_unwatched, true)) {
            Event::InboundUnwatched { inbound: &self.inbound.name, cause: &cause }.emit();
        }
        if happened.wants_scan {
            self.look.schedule(now);
        }
        // What a scan found would only queue behind these, and listing them again takes much memory.
        if self.shared.mode == Mode::Serve
            && self.tracker.queued() > LONG_QUEUE
            && self.look.next().is_some_and(|due| due <= now)
        {
            self.look.cancel();
            self.look.schedule(now + Duration::from_secs(1));
        }
        let probes = self.tracker.due(now).take(MAX_PROBES).map(|name| (name.clone(), true));
        let names: Vec<_> =
            std::mem::take(&mut self.nominated).into_iter().map(|name| (name, false)).chain(probes).collect();
        let scans = self.look.start_if_due(now);
        if !scans && names.is_empty() {
            return;
        }
        self.look.started = Some(now);
        let inbound = Arc::clone(&self.inbound);
        let look = move || {
            if scans && !Dir::open(&inbound.paths.inbound)?.is_same(&folder.dir) {
                return Ok(Looked::Replaced);
            }
            if scans && !folder.refresh()? {
                return Err(io::Error::other(Unopened::Locked(inbound.paths.inbound.clone())));
            }
            let listing = scans.then(|| look::scan(&inbound, &folder.dir)).transpose()?;
            let sighted = |(name, probe): (Name, bool)| (look::at(&folder, &name, probe), name);
            Ok(Looked::Saw {
                listing,
                names: names.into_iter().map(sighted).map(|(sighting, name)| (name, sighting)).collect(),
            })
        };
        self.jobs.spawn_blocking(move || Job::Looked(look()));
    }

    pub(super) fn next_look(&self) -> Option<Instant> {
        match self.look.started {
            Some(started) => (!self.is_unavailable).then(|| started + PATIENCE),
            None if self.desk.is_none() => self.look.next().filter(|_| self.filing.is_empty()),
            None => self.look.next().into_iter().chain(self.tracker.next_due()).min(),
        }
    }

    pub(super) fn looked(&mut self, looked: io::Result<Looked>, now: Instant) {
        self.look.started = None;
        match looked {
            Ok(Looked::Saw { listing, names }) => {
                if let Some(listing) = listing {
                    let is_cut_short = listing.len() >= look::MAX_NAMES;
                    let gap = self.inbound.rescan.max(SCAN_GAP_FOR_EACH_NAME * listing.len() as u32);
                    self.tracker.scanned(listing, now);
                    self.failures = 0;
                    self.set_unavailable(None);
                    if self.shared.mode == Mode::Serve {
                        self.look.schedule(now + gap);
                    } else {
                        // What the scan had no room for stays for the next run.
                        self.tally.unfiled |= is_cut_short;
                    }
                }
                // A folder that was moved in brings its files with no event for them.
                if self.inbound.recursive
                    && names.iter().any(|(_, sighting)| sighting.is_some_and(|seen| seen.kind == Kind::Folder))
                {
                    self.look.schedule(now);
                }
                names.into_iter().for_each(|(name, sighting)| self.tracker.saw(name, sighting, now));
            }
            Ok(Looked::Replaced) => self.lose_folder(None, now),
            Err(error) => self.lose_folder(Some(&error.to_string()), now),
        }
    }

    pub(super) fn opened(&mut self, opened: Opened, now: Instant) {
        self.look.started = None;
        match opened {
            Ok((mut desk, entries)) => {
                (desk.inbound, desk.waits_for_senders) = (Arc::clone(&self.inbound), self.shared.mode == Mode::Serve);
                self.desk = Some(desk);
                self.busy.store(!entries.is_empty(), std::sync::atomic::Ordering::Relaxed);
                entries.into_iter().for_each(|entry| self.unfinished.add(&self.inbound, entry, now));
                self.unfinished.forget_finished(&self.unfinished.waiters.keys().copied().collect::<Vec<_>>());
                self.tracker.set_unfinished(self.unfinished.names());
                self.look.cancel();
                if self.shared.mode != Mode::Requests {
                    self.look.schedule(now);
                }
                self.watch();
            }
            Err(error) => self.lose_folder(Some(&error.to_string()), now),
        }
    }

    pub(super) fn watch(&mut self) {
        self.is_unwatched = false;
        if let Some(events) = &self.shared.events {
            events.watch(self.inbound.paths.inbound.clone(), self.inbound.recursive, Arc::clone(&self.hints));
        }
    }

    fn lose_folder(&mut self, cause: Option<&str>, now: Instant) {
        (self.desk, self.tracker) = (None, Tracker::new(Arc::clone(&self.inbound)));
        self.nominated.clear();
        self.look.cancel();
        if self.shared.mode == Mode::Serve {
            self.look.schedule(now + back_off(self.failures).min(self.inbound.rescan));
        }
        self.failures += 1;
        self.tally.unfiled = true;
        if cause.is_some() {
            self.set_unavailable(cause);
        }
    }

    /// Says so once for each change.
    fn set_unavailable(&mut self, cause: Option<&str>) {
        if std::mem::replace(&mut self.is_unavailable, cause.is_some()) != cause.is_some() {
            let inbound = &self.inbound.name;
            metrics::update(inbound, |health| health.unavailable = cause.is_some());
            cause
                .map_or(Event::InboundRecovered { inbound }, |cause| Event::InboundUnavailable { inbound, cause })
                .emit();
        }
    }
}
