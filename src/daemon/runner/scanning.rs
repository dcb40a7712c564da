//! Keeps the tracker up to date with the inbound folder, one scan at a time, and opens the folder
//! again when it has gone or been replaced.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use intaked_engine::report::escape;
use tokio::sync::Notify;

use super::context::{JobResult, RunnerContext, ScanResult};
use super::schedule::ScheduledJob;
use crate::config::Inbound;
use crate::daemon::shared::RunMode;
use crate::handover::OpenError;
use crate::spool::{Dir, FileKind, InboundFolder};
use crate::telemetry::{Event, UnfiledDetails, metrics};
use crate::watch::{ClaimResult, FileEventQueue, Name, ReadyFile, Tracker, back_off, scan};

/// The most probes in one job, so that the first files of a backlog are filed while the rest are probed.
const MAX_PROBES: usize = 2048;

/// The minimum time between two listings, for each tracked name. It is about the time that filing one file
/// takes. Without this gap, draining a large backlog would take quadratic time.
const LISTING_GAP_PER_NAME: Duration = Duration::from_micros(200);

/// The further gap for each file that is ready. Whatever a listing found would queue behind these files, and the
/// listing would hold a second copy of all their names.
const LISTING_GAP_PER_READY_FILE: Duration = Duration::from_millis(2);

/// A scan that takes longer than this means that the mount hangs.
const SCAN_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Scanner {
    pub tracker: Tracker,
    /// This job is due when the folder is to be listed, or opened again.
    pub job: ScheduledJob,
    pub has_events: Arc<Notify>,
    /// `None` while the inbound folder cannot be reached.
    folder: Option<Arc<InboundFolder>>,
    queue: Arc<FileEventQueue>,
    /// Names to look up in the next job.
    changed: HashSet<Name>,
    last_listed: Option<Instant>,
    /// How often in a row the folder could not be read.
    failures: u32,
    is_unavailable: bool,
    /// Whether the failure of inotify to watch the folder has been logged.
    is_unwatched: bool,
}

impl Scanner {
    pub fn new(inbound: &Arc<Inbound>, now: Instant) -> Self {
        let has_events = Arc::new(Notify::new());
        let mut job = ScheduledJob::default();
        let wake = Arc::clone(&has_events);
        job.schedule(now);
        Self {
            tracker: Tracker::new(Arc::clone(inbound)),
            job,
            has_events,
            folder: None,
            queue: FileEventQueue::new(move || wake.notify_one()),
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

    pub fn configure(&mut self, context: &RunnerContext, recursive_changed: bool, now: Instant) {
        self.tracker.configure(Arc::clone(&context.inbound));
        if recursive_changed || self.is_unwatched {
            self.watch(context);
        }
        self.job.schedule(now);
    }

    /// Starts a job that opens the lost folder again and runs recovery, if that is due. Returns whether a job
    /// was started.
    pub fn reopen_if_due(&mut self, context: &mut RunnerContext, now: Instant) -> bool {
        let starts = self.folder.is_none() && self.job.start_if_due(now);
        if starts {
            let shared = context.shared.clone();
            let inbound = Arc::clone(&context.inbound);
            context.jobs.spawn_blocking(move || JobResult::Opened(shared.open(&inbound)));
        }
        starts
    }

    pub fn scan_if_due(&mut self, context: &mut RunnerContext, now: Instant) {
        if let Some(started) = self.job.started {
            if now >= started + SCAN_TIMEOUT {
                self.set_unavailable(context, Some("its folder has not answered for a minute"));
            }
            return;
        }
        let events = self.queue.take();
        let Some(folder) = self.folder.clone() else { return };
        self.changed.extend(events.names.iter().filter_map(|(name, event)| self.tracker.note_event(name, *event, now)));
        if events.overflowed {
            self.tracker.events_were_lost();
        }
        if let Some(cause) = events.watch_error
            && !self.is_unwatched
        {
            self.is_unwatched = true;
            Event::InboundUnwatched { inbound: &context.inbound.name, cause: &cause }.emit();
        }
        if events.wants_scan {
            self.job.schedule(now);
        }
        let probes = self.tracker.due(now).take(MAX_PROBES).map(|name| (name.clone(), true));
        let changed = std::mem::take(&mut self.changed).into_iter().map(|name| (name, false));
        let names: Vec<_> = changed.chain(probes).collect();
        let lists_folder = self.next_listing(context).is_some_and(|due| due <= now) && self.job.start_if_due(now);
        if lists_folder || !names.is_empty() {
            self.job.started = Some(now);
            let inbound = Arc::clone(&context.inbound);
            context.jobs.spawn_blocking(move || JobResult::Scanned(run_scan(&inbound, &folder, lists_folder, names)));
        }
    }

    fn next_listing(&self, context: &RunnerContext) -> Option<Instant> {
        let gap = LISTING_GAP_PER_NAME * self.tracker.backlog() as u32
            + LISTING_GAP_PER_READY_FILE * self.tracker.queued() as u32;
        let earliest = self.last_listed.filter(|_| context.is_serving()).map(|last| last + gap);
        self.job.next().map(|due| earliest.map_or(due, |earliest| due.max(earliest)))
    }

    pub fn next_due(&self, context: &RunnerContext, may_reopen: bool) -> Option<Instant> {
        match self.job.started {
            Some(started) => (!self.is_unavailable).then(|| started + SCAN_TIMEOUT),
            None if self.folder.is_none() => self.job.next().filter(|_| may_reopen),
            None => self.next_listing(context).into_iter().chain(self.tracker.next_due()).min(),
        }
    }

    pub fn scanned(&mut self, context: &mut RunnerContext, result: io::Result<ScanResult>, now: Instant) {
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
                // Files beyond the listing's limit stay for the next run.
                context.summary.has_unfiled |= listing.len() >= scan::MAX_NAMES;
            }
            self.tracker.apply_listing(listing, now);
            self.failures = 0;
            self.last_listed = Some(now);
            self.set_unavailable(context, None);
        }
        for (name, observation) in names {
            // A folder that was moved in brings its files with no event for them.
            if context.inbound.recursive && observation.is_some_and(|seen| seen.kind == FileKind::Folder) {
                self.job.schedule(now);
            }
            self.tracker.observe(name, observation, now);
        }
    }

    pub fn opened(
        &mut self,
        context: &mut RunnerContext,
        folder: Result<Arc<InboundFolder>, &OpenError>,
        now: Instant,
    ) {
        self.job = ScheduledJob::default();
        match folder {
            Ok(folder) => {
                self.folder = Some(folder);
                if context.shared.mode != RunMode::Requests {
                    self.job.schedule(now);
                }
                self.watch(context);
            }
            Err(error) => self.lose_folder(context, Some(&error.to_string()), now),
        }
    }

    /// Passes the results of the hand-over's claims to the tracker.
    pub fn apply_results(&mut self, context: &RunnerContext, files: Vec<(ReadyFile, ClaimResult)>, now: Instant) {
        for (ready, result) in files {
            let cause = if let ClaimResult::Failed(cause) = &result { cause.clone() } else { String::new() };
            // Events on these names were ignored during the claim, so the names are looked up again. A single
            // run doesn't wait for the next upload under a claimed file's name.
            let skips_file = !context.is_serving() && matches!(result, ClaimResult::Claimed);
            let names = ready.names().filter(|name| !skips_file || **name != ready.file.name);
            self.changed.extend(names.cloned());
            if self.tracker.finish_claim(&ready, result, now) {
                let inbound = &context.inbound.name;
                let file = &escape::name(&ready.file.name);
                let size = ready.file.stamp.size;
                Event::DeliveryDeferred(UnfiledDetails { inbound, file, size, id: None, cause: &cause }).emit();
            }
        }
    }

    fn watch(&mut self, RunnerContext { shared, inbound, .. }: &RunnerContext) {
        self.is_unwatched = false;
        if let Some(watcher) = &shared.watcher {
            watcher.watch(inbound.paths.inbound.clone(), inbound.recursive, Arc::clone(&self.queue));
        }
    }

    pub fn unwatch(self, context: &RunnerContext) {
        if let Some(watcher) = &context.shared.watcher {
            watcher.unwatch(self.queue);
        }
    }

    fn lose_folder(&mut self, context: &mut RunnerContext, cause: Option<&str>, now: Instant) {
        self.folder = None;
        self.tracker = Tracker::new(Arc::clone(&context.inbound));
        self.changed.clear();
        self.job.cancel();
        if context.is_serving() {
            self.job.schedule(now + back_off(self.failures).min(context.inbound.rescan));
        }
        self.failures += 1;
        context.summary.has_unfiled = true;
        if cause.is_some() {
            self.set_unavailable(context, cause);
        }
    }

    /// Marks the inbound as unavailable, or with `None` as available. Only a change is logged.
    fn set_unavailable(&mut self, context: &RunnerContext, cause: Option<&str>) {
        if self.is_unavailable != cause.is_some() {
            self.is_unavailable = cause.is_some();
            let inbound = &context.inbound.name;
            metrics::update(inbound, |health| health.unavailable = cause.map(String::from));
            match cause {
                Some(cause) => Event::InboundUnavailable { inbound, cause }.emit(),
                None => Event::InboundRecovered { inbound }.emit(),
            }
        }
    }
}

/// Looks up each name, and probes the file for a writer if the name's flag is set. With `lists_folder`, it
/// also lists the whole folder.
fn run_scan(
    inbound: &Inbound,
    folder: &InboundFolder,
    lists_folder: bool,
    names: Vec<(Name, bool)>,
) -> io::Result<ScanResult> {
    if lists_folder && !Dir::open(&inbound.paths.inbound)?.is_same(&folder.dir) {
        return Ok(ScanResult::Replaced);
    }
    if lists_folder && !folder.refresh()? {
        return Err(io::Error::other(OpenError::Locked(inbound.paths.inbound.clone())));
    }
    let listing = lists_folder.then(|| scan::list_folder(inbound, &folder.dir)).transpose()?;
    let look_up = |(name, probe): (Name, bool)| {
        let observation = scan::look_up(folder, &name, probe);
        (name, observation)
    };
    Ok(ScanResult::Found { listing, names: names.into_iter().map(look_up).collect() })
}
