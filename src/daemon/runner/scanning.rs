//! Keeps the tracker up to date with the inbound folder, one scan at a time, and opens the folder
//! again when it has gone or been replaced.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use intaked_engine::report::escape;
use tokio::sync::Notify;

use super::context::{Context, JobResult, ScanResult};
use super::schedule::ScheduledJob;
use crate::config::Inbound;
use crate::daemon::shared::Mode;
use crate::handover::OpenError;
use crate::spool::{Dir, FileKind, InboundFolder};
use crate::telemetry::{Event, Unfiled, metrics};
use crate::watch::{ClaimResult, EventQueue, Name, ReadyFile, Tracker, back_off, scan};

/// Probes in one job, so that the first files of a backlog are filed while the rest are probed.
const MAX_PROBES: usize = 2048;

/// The folder is listed no sooner after the last time than this for each tracked name, which is
/// about how long filing one takes. Draining a large backlog would otherwise take quadratic time.
const LISTING_GAP_PER_NAME: Duration = Duration::from_micros(200);

/// A scan that takes longer than this means that the mount hangs.
const SCAN_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Scanner {
    pub tracker: Tracker,
    /// It is due when the folder is to be listed, or opened again.
    pub job: ScheduledJob,
    pub has_events: Arc<Notify>,
    /// `None` while it cannot be reached.
    folder: Option<Arc<InboundFolder>>,
    queue: Arc<EventQueue>,
    /// Names to look up in the next job.
    changed: HashSet<Name>,
    last_listed: Option<Instant>,
    /// How often in a row the folder could not be read.
    failures: u32,
    is_unavailable: bool,
    /// It has been logged that inotify cannot watch the folder.
    is_unwatched: bool,
}

impl Scanner {
    pub fn new(inbound: &Arc<Inbound>, now: Instant) -> Self {
        let (has_events, mut job) = (Arc::new(Notify::new()), ScheduledJob::default());
        let wake = Arc::clone(&has_events);
        job.schedule(now);
        Self {
            tracker: Tracker::new(Arc::clone(inbound)),
            job,
            has_events,
            folder: None,
            queue: EventQueue::new(move || wake.notify_one()),
            changed: HashSet::new(),
            last_listed: None,
            failures: 0,
            is_unavailable: false,
            is_unwatched: false,
        }
    }

    pub fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub fn configure(&mut self, context: &Context, changes_depth: bool, now: Instant) {
        self.tracker.configure(Arc::clone(&context.inbound));
        if changes_depth || self.is_unwatched {
            self.watch(context);
        }
        self.job.schedule(now);
    }

    /// Returns whether it has started to open the folder, which also runs recovery.
    pub fn reopen_if_due(&mut self, context: &mut Context, now: Instant) -> bool {
        let starts = self.folder.is_none() && self.job.start_if_due(now);
        if starts {
            let (shared, inbound) = (context.shared.clone(), Arc::clone(&context.inbound));
            context.jobs.spawn_blocking(move || JobResult::Opened(shared.open(&inbound)));
        }
        starts
    }

    pub fn scan_if_due(&mut self, context: &mut Context, now: Instant) {
        if let Some(started) = self.job.started {
            if now >= started + SCAN_TIMEOUT {
                self.set_unavailable(context, Some("its folder has not answered for a minute"));
            }
            return;
        }
        let events = self.queue.take();
        let Some(folder) = self.folder.clone() else { return };
        self.changed.extend(events.names.iter().filter_map(|(name, hint)| self.tracker.hint(name, *hint, now)));
        if events.overflowed {
            self.tracker.events_were_lost();
        }
        if let Some(cause) = events.watch_error.filter(|_| !std::mem::replace(&mut self.is_unwatched, true)) {
            Event::InboundUnwatched { inbound: &context.inbound.name, cause: &cause }.emit();
        }
        if events.wants_scan {
            self.job.schedule(now);
        }
        let probes = self.tracker.due(now).take(MAX_PROBES).map(|name| (name.clone(), true));
        let changed = std::mem::take(&mut self.changed).into_iter().map(|name| (name, false));
        let names: Vec<_> = changed.chain(probes).collect();
        let lists = self.next_listing(context).is_some_and(|due| due <= now) && self.job.start_if_due(now);
        if lists || !names.is_empty() {
            self.job.started = Some(now);
            let inbound = Arc::clone(&context.inbound);
            context.jobs.spawn_blocking(move || JobResult::Scanned(run_scan(&inbound, &folder, lists, names)));
        }
    }

    fn next_listing(&self, context: &Context) -> Option<Instant> {
        let gap = LISTING_GAP_PER_NAME * self.tracker.backlog() as u32;
        let earliest = self.last_listed.filter(|_| context.is_serving()).map(|last| last + gap);
        self.job.next().map(|due| earliest.map_or(due, |earliest| due.max(earliest)))
    }

    pub fn next_due(&self, context: &Context, may_reopen: bool) -> Option<Instant> {
        match self.job.started {
            Some(started) => (!self.is_unavailable).then(|| started + SCAN_TIMEOUT),
            None if self.folder.is_none() => self.job.next().filter(|_| may_reopen),
            None => self.next_listing(context).into_iter().chain(self.tracker.next_due()).min(),
        }
    }

    pub fn scanned(&mut self, context: &mut Context, result: io::Result<ScanResult>, now: Instant) {
        self.job.end(None);
        let (listing, names) = match result {
            Ok(ScanResult::Found { listing, names }) => (listing, names),
            Ok(ScanResult::Replaced) => return self.lose_folder(context, None, now),
            Err(error) => return self.lose_folder(context, Some(&error.to_string()), now),
        };
        if let Some(listing) = listing {
            if context.is_serving() {
                self.job.schedule(now + context.inbound.rescan);
            } else {
                // What the listing had no room for stays for the next run.
                context.summary.unfiled |= listing.len() >= scan::MAX_NAMES;
            }
            self.tracker.scanned(listing, now);
            (self.failures, self.last_listed) = (0, Some(now));
            self.set_unavailable(context, None);
        }
        for (name, observation) in names {
            // A folder that was moved in brings its files with no event for them.
            if context.inbound.recursive && observation.is_some_and(|seen| seen.kind == FileKind::Folder) {
                self.job.schedule(now);
            }
            self.tracker.saw(name, observation, now);
        }
    }

    pub fn opened(&mut self, context: &mut Context, folder: Result<Arc<InboundFolder>, &OpenError>, now: Instant) {
        self.job = ScheduledJob::default();
        match folder {
            Ok(folder) => {
                self.folder = Some(folder);
                if context.shared.mode != Mode::Requests {
                    self.job.schedule(now);
                }
                self.watch(context);
            }
            Err(error) => self.lose_folder(context, Some(&error.to_string()), now),
        }
    }

    /// Takes back the files that the hand-over was given to claim.
    pub fn take_back(&mut self, context: &Context, files: Vec<(ReadyFile, ClaimResult)>, now: Instant) {
        for (ready, returned) in files {
            let cause = if let ClaimResult::Failed(cause) = &returned { cause.clone() } else { String::new() };
            // Events on these names were ignored while the hand-over had them. A single run doesn't
            // wait for the next upload under the file's name.
            let skips_file = !context.is_serving() && matches!(returned, ClaimResult::Claimed);
            self.changed.extend(ready.names().skip(skips_file.into()).cloned());
            if self.tracker.returned(&ready, returned, now) {
                let (inbound, file, size) =
                    (&context.inbound.name, &escape::name(&ready.file.name), ready.file.stamp.size);
                Event::DeliveryDeferred(Unfiled { inbound, file, size, id: None, cause: &cause }).emit();
            }
        }
    }

    fn watch(&mut self, Context { shared, inbound, .. }: &Context) {
        self.is_unwatched = false;
        if let Some(events) = &shared.events {
            events.watch(inbound.paths.inbound.clone(), inbound.recursive, Arc::clone(&self.queue));
        }
    }

    pub fn unwatch(self, context: &Context) {
        if let Some(events) = &context.shared.events {
            events.forget(self.queue);
        }
    }

    fn lose_folder(&mut self, context: &mut Context, cause: Option<&str>, now: Instant) {
        (self.folder, self.tracker) = (None, Tracker::new(Arc::clone(&context.inbound)));
        self.changed.clear();
        self.job.cancel();
        if context.is_serving() {
            self.job.schedule(now + back_off(self.failures).min(context.inbound.rescan));
        }
        self.failures += 1;
        context.summary.unfiled = true;
        if cause.is_some() {
            self.set_unavailable(context, cause);
        }
    }

    /// Logs each change once.
    fn set_unavailable(&mut self, context: &Context, cause: Option<&str>) {
        if std::mem::replace(&mut self.is_unavailable, cause.is_some()) != cause.is_some() {
            let inbound = &context.inbound.name;
            metrics::update(inbound, |health| health.unavailable = cause.is_some());
            match cause {
                Some(cause) => Event::InboundUnavailable { inbound, cause }.emit(),
                None => Event::InboundRecovered { inbound }.emit(),
            }
        }
    }
}

/// Looks up each name, with whether to probe it for a writer, and `lists` the whole folder too if asked.
fn run_scan(
    inbound: &Inbound,
    folder: &InboundFolder,
    lists: bool,
    names: Vec<(Name, bool)>,
) -> io::Result<ScanResult> {
    if lists && !Dir::open(&inbound.paths.inbound)?.is_same(&folder.dir) {
        return Ok(ScanResult::Replaced);
    }
    if lists && !folder.refresh()? {
        return Err(io::Error::other(OpenError::Locked(inbound.paths.inbound.clone())));
    }
    let listing = lists.then(|| scan::folder(inbound, &folder.dir)).transpose()?;
    let look_up = |(name, probe): (Name, bool)| {
        let observation = scan::name(folder, &name, probe);
        (name, observation)
    };
    Ok(ScanResult::Found { listing, names: names.into_iter().map(look_up).collect() })
}
