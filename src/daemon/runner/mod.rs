//! The task that runs one inbound. It owns the inbound's state, starts each piece of slow work as
//! a job, and sleeps until a job ends, a hint comes or a timer is due.

mod chores;
mod filing;
mod looking;
mod review;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tokio::sync::{Notify, mpsc};
use tokio::task::{JoinHandle, JoinSet};

use self::chores::Chore;
use self::looking::Looked;
use self::review::Review;
use super::deadlines::Standing;
use super::unfinished::Unfinished;
use super::{Mode, Opened, Shared, joined};
use crate::config::Inbound;
use crate::handover::{Desk, Done};
use crate::ledger::Request;
use crate::report::DeliveryId;
use crate::telemetry::metrics;
use crate::watch::{Hints, Lane, Name, Tracker};

/// How a run went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Something was quarantined, wholly or in part.
    pub refused: bool,
    pub unfiled: bool,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        *self = Self { refused: self.refused | other.refused, unfiled: self.unfiled | other.unfiled };
    }
}

enum Order {
    Configure(Arc<Inbound>),
    Request(Request),
    /// A hook has been dropped, and others may have waited behind it.
    RunHooks,
    /// No more requests follow: end when all is done.
    Finish,
    Stop,
}

/// The daemon's end of a runner.
pub struct Handle {
    pub inbound: Arc<Inbound>,
    orders: mpsc::UnboundedSender<Order>,
    busy: Arc<AtomicBool>,
    task: JoinHandle<Tally>,
}

impl Handle {
    /// Without a desk, the runner opens its own.
    pub fn start(shared: &Shared, inbound: Arc<Inbound>, opened: Option<Opened>) -> Self {
        let (orders, received) = mpsc::unbounded_channel();
        let runner = Runner::new(shared.clone(), Arc::clone(&inbound), opened);
        Self { inbound, orders, busy: Arc::clone(&runner.busy), task: tokio::spawn(runner.run(received)) }
    }

    /// Whether it has claimed deliveries that are not filed.
    pub fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed)
    }

    pub fn configure(&mut self, inbound: Arc<Inbound>) {
        self.inbound = Arc::clone(&inbound);
        self.send(Order::Configure(inbound));
    }

    pub fn request(&self, request: Request) {
        self.send(Order::Request(request));
    }

    pub fn run_hooks(&self) {
        self.send(Order::RunHooks);
    }

    pub async fn finish(&mut self) -> Tally {
        self.send(Order::Finish);
        joined((&mut self.task).await)
    }

    /// It starts nothing more. The task ends once its deliveries' steps have.
    pub fn stop(self) -> JoinHandle<Tally> {
        self.send(Order::Stop);
        self.task
    }

    fn send(&self, order: Order) {
        // Only a runner that has ended doesn't listen.
        let _ = self.orders.send(order);
    }
}

enum Job {
    Opened(Opened),
    Looked(io::Result<Looked>),
    /// With the entries that it was given.
    Filed(Option<Lane>, Vec<DeliveryId>, Done),
    RanHooks(io::Result<Option<Instant>>),
    Logged(io::Result<()>),
    Judged(io::Result<Standing>),
    Noted(bool),
}

struct Runner {
    shared: Shared,
    inbound: Arc<Inbound>,
    /// `None` while the folder cannot be reached.
    desk: Option<Desk>,
    /// How often in a row opening it has failed.
    failures: u32,
    is_unavailable: bool,
    /// It has been logged that inotify cannot watch it.
    is_unwatched: bool,
    tracker: Tracker,
    hints: Arc<Hints>,
    hinted: Arc<Notify>,
    /// Names to look at next.
    nominated: HashSet<Name>,
    unfinished: Unfinished,
    requests: BTreeMap<DeliveryId, Request>,
    jobs: JoinSet<Job>,
    /// The lane of each filing job; a request has none.
    filing: Vec<Option<Lane>>,
    /// Its due time is that of the next scan, or of the next try at opening.
    look: Chore,
    hooks: Chore,
    hooks_afresh: bool,
    deadlines: Chore,
    is_overdue: bool,
    unlogged: Chore,
    review: Review,
    busy: Arc<AtomicBool>,
    tally: Tally,
}

/// Lets runners pass a millisecond apart. Hundreds that start their jobs in one instant would need
/// thousands of threads, and would scan in step from then on.
async fn take_turn() {
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
}

impl Runner {
    fn new(shared: Shared, inbound: Arc<Inbound>, opened: Option<Opened>) -> Self {
        let (now, hinted) = (Instant::now(), Arc::new(Notify::new()));
        let wake = Arc::clone(&hinted);
        metrics::update(&inbound.name, |_| ());
        let mut runner = Self {
            tracker: Tracker::new(Arc::clone(&inbound)),
            shared,
            inbound,
            desk: None,
            failures: 0,
            is_unavailable: false,
            is_unwatched: false,
            hints: Hints::new(move || wake.notify_one()),
            hinted,
            nominated: HashSet::new(),
            unfinished: Unfinished::default(),
            requests: BTreeMap::new(),
            jobs: JoinSet::new(),
            filing: Vec::new(),
            look: Chore::due(now),
            hooks: Chore::due(now),
            hooks_afresh: true,
            deadlines: Chore::default(),
            is_overdue: false,
            unlogged: Chore::default(),
            review: Review::new(now),
            busy: Arc::default(),
            tally: Tally::default(),
        };
        // A single run judges deadlines last, when it has filed what meets them.
        if runner.shared.mode == Mode::Serve {
            runner.deadlines.schedule(now);
        }
        if runner.shared.mode != Mode::Requests {
            runner.unlogged.schedule(now);
        }
        runner.take_up_history();
        if let Some(opened) = opened {
            runner.opened(opened, now);
        }
        runner
    }

    async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>) -> Tally {
        let (mut order, mut is_finishing, mut is_last_round) = (None, false, false);
        take_turn().await;
        'running: loop {
            while let Some(order) = order.take().or_else(|| orders.try_recv().ok()) {
                match order {
                    Order::Configure(inbound) => {
                        take_turn().await;
                        self.configure(inbound, Instant::now());
                    }
                    Order::Request(request) => _ = self.requests.insert(request.id, request),
                    Order::RunHooks => self.hooks.schedule(Instant::now()),
                    Order::Finish => is_finishing = true,
                    Order::Stop => break 'running,
                }
            }
            let now = Instant::now();
            self.review(now);
            if !self.shared.stop.load(Ordering::Relaxed) {
                self.start_look(now);
                self.start_filing(now);
                self.start_chores(now);
            }
            self.busy.store(!self.filing.is_empty() || !self.unfinished.waiters.is_empty(), Ordering::Relaxed);
            if is_finishing && self.jobs.is_empty() && !self.is_settling() {
                if self.shared.mode == Mode::Once && !std::mem::replace(&mut is_last_round, true) {
                    self.start_last_round(now);
                    continue;
                }
                self.report_unfiled();
                break;
            }
            let due = self.next_due(now);
            tokio::select! {
                received = orders.recv() => order = Some(received.unwrap_or(Order::Stop)),
                Some(job) = self.jobs.join_next() => self.job_ended(joined(job), Instant::now()),
                // Hints pile up, and fold together, while a look is under way.
                () = self.hinted.notified(), if !self.look.is_running() => {}
                () = tokio::time::sleep_until(due.unwrap_or(now).into()), if due.is_some() => {}
            }
        }
        self.wind_down().await
    }

    fn configure(&mut self, inbound: Arc<Inbound>, now: Instant) {
        let rewatches = inbound.recursive != self.inbound.recursive || self.is_unwatched;
        self.inbound = Arc::clone(&inbound);
        self.tracker.configure(Arc::clone(&inbound));
        if let Some(desk) = &mut self.desk {
            desk.inbound = inbound;
        }
        if rewatches {
            self.watch();
        }
        self.take_up_history();
        self.unfinished.retry_faults(now);
        self.hooks_afresh = true;
        [&mut self.look, &mut self.hooks, &mut self.deadlines].into_iter().for_each(|chore| chore.schedule(now));
    }

    fn job_ended(&mut self, job: Job, now: Instant) {
        match job {
            Job::Opened(opened) => self.opened(opened, now),
            Job::Looked(looked) => self.looked(looked, now),
            Job::Filed(lane, given, done) => self.filed(lane, &given, done, now),
            Job::RanHooks(next) => self.ran_hooks(next, now),
            Job::Judged(standing) => self.judged(standing, now),
            Job::Logged(result) => self.logged(&result, now),
            Job::Noted(is_written) => return self.review.noted(is_written, now),
        }
        self.review.soon(now);
    }

    fn is_settling(&self) -> bool {
        self.tracker.is_settling() || self.unfinished.is_settling(self.inbound.ordered) && self.desk.is_some()
    }

    fn next_due(&self, now: Instant) -> Option<Instant> {
        if self.shared.stop.load(Ordering::Relaxed) {
            return None;
        }
        let is_service = self.shared.mode == Mode::Serve;
        let timers = [
            self.next_look(),
            self.unfinished.next_due(self.inbound.ordered, now),
            self.hooks.next().filter(|_| is_service),
            self.deadlines.next().filter(|_| is_service),
            self.unlogged.next().filter(|_| is_service),
            self.review.next(),
        ];
        timers.into_iter().flatten().min()
    }

    /// Waits for the jobs that hold the lock or a delivery. Dropping the rest ends a running hook.
    async fn wind_down(mut self) -> Tally {
        let patience = tokio::time::Instant::now() + super::GRACE / 2;
        while (!self.filing.is_empty() || self.look.is_running() || self.hooks.is_running())
            && let Ok(Some(job)) = tokio::time::timeout_at(patience, self.jobs.join_next()).await
        {
            self.job_ended(joined(job), Instant::now());
        }
        self.jobs.shutdown().await;
        metrics::forget(&self.inbound.name);
        if let Some(events) = &self.shared.events {
            events.forget(self.hints);
        }
        self.tally
    }
}
