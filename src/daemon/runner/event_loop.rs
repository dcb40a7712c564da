//! Connects the parts of a runner, and waits for whatever comes next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use intaked_engine::report::Outcome;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::context::{FilingResult, JobResult, RunnerContext};
use super::filing::FilingQueue;
use super::review::BacklogReview;
use super::scanning::Scanner;
use super::upkeep::{self, DeadlineWatch, HookQueue, LogBacklog};
use crate::config::Inbound;
use crate::daemon::shared::{OpenResult, RunMode, RunSummary, SHUTDOWN_GRACE, Shared, exit_on_panic};
use crate::ledger::Request;
use crate::telemetry::metrics;

pub enum RunnerCommand {
    Configure(Arc<Inbound>),
    Request(Request),
    /// A hook has been dropped, and others may have waited behind it.
    RunHooks,
    /// No more requests follow, so the runner ends once all its work is done.
    Finish,
    Stop,
}

pub struct Runner {
    context: RunnerContext,
    scanner: Scanner,
    filing: FilingQueue,
    hooks: HookQueue,
    deadlines: DeadlineWatch,
    log_backlog: LogBacklog,
    review: BacklogReview,
    /// Whether the runner has claimed deliveries that are not filed yet.
    pub busy: Arc<AtomicBool>,
}

/// Spaces runners a millisecond apart. If hundreds started their jobs at once, they would need thousands of
/// threads, and their scans would coincide from then on.
async fn stagger() {
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
}

impl Runner {
    pub fn new(shared: Shared, inbound: Arc<Inbound>, opened: Option<OpenResult>) -> Self {
        let now = Instant::now();
        metrics::add_inbound(&inbound.name);
        let mut runner = Self {
            scanner: Scanner::new(&inbound, now),
            context: RunnerContext { shared, inbound, jobs: JoinSet::new(), summary: RunSummary::default() },
            filing: FilingQueue::default(),
            hooks: HookQueue::default(),
            deadlines: DeadlineWatch::default(),
            log_backlog: LogBacklog::default(),
            review: BacklogReview::new(now),
            busy: Arc::default(),
        };
        runner.hooks.retry_all(now);
        // A single run checks deadlines last, after filing the deliveries that meet them.
        if runner.context.is_serving() {
            runner.deadlines.job.schedule(now);
        }
        if runner.context.shared.mode != RunMode::Requests {
            runner.log_backlog.job.schedule(now);
        }
        upkeep::sync_with_ledger(&runner.context);
        if let Some(opened) = opened {
            runner.opened(opened, now);
        }
        runner
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<RunnerCommand>) -> RunSummary {
        let mut command = None;
        let mut is_finishing = false;
        let mut is_last_round = false;
        stagger().await;
        'running: loop {
            while let Some(command) = command.take().or_else(|| commands.try_recv().ok()) {
                match command {
                    RunnerCommand::Configure(inbound) => {
                        stagger().await;
                        self.configure(inbound, Instant::now());
                    }
                    RunnerCommand::Request(request) => self.filing.add_request(request),
                    RunnerCommand::RunHooks => self.hooks.job.schedule(Instant::now()),
                    RunnerCommand::Finish => is_finishing = true,
                    RunnerCommand::Stop => break 'running,
                }
            }
            let now = Instant::now();
            self.start_due_jobs(now);
            if is_finishing && self.context.jobs.is_empty() && !self.is_settling() {
                if self.context.shared.mode == RunMode::Once && !is_last_round {
                    is_last_round = true;
                    self.review.run_last(
                        &mut self.context,
                        &mut self.scanner.tracker,
                        &mut self.filing.unfinished,
                        now,
                    );
                    self.deadlines.job.schedule(now);
                    continue;
                }
                BacklogReview::report_unfiled(&mut self.context, &self.scanner.tracker, &self.filing.unfinished);
                break;
            }
            let due = self.next_due(now);
            tokio::select! {
                received = commands.recv() => command = Some(received.unwrap_or(RunnerCommand::Stop)),
                Some(result) = self.context.jobs.join_next() => self.job_ended(exit_on_panic(result), Instant::now()),
                // While a scan runs, file-system events are merged in the queue, and wait for the next scan.
                () = self.scanner.has_events.notified(), if !self.scanner.job.is_running() => {}
                () = tokio::time::sleep_until(due.unwrap_or(now).into()), if due.is_some() => {}
            }
        }
        self.shut_down().await
    }

    fn start_due_jobs(&mut self, now: Instant) {
        let context = &mut self.context;
        self.review.run_if_due(context, &mut self.scanner.tracker, &mut self.filing.unfinished, now);
        if !context.shared.stop.load(Ordering::Relaxed) {
            // Recovery must not meet an entry that a job still works on.
            if self.filing.is_idle() && self.scanner.reopen_if_due(context, now) {
                self.filing.unfinished.drop_entries();
            }
            self.scanner.scan_if_due(context, now);
            self.filing.start_jobs(context, &mut self.scanner.tracker, now);
            let is_quiet =
                self.filing.is_idle() && !self.scanner.job.is_running() && !self.scanner.tracker.is_settling();
            if self.filing.wake_series(is_quiet, now) {
                self.filing.start_jobs(context, &mut self.scanner.tracker, now);
            }
            self.hooks.start_if_due(context, now);
            self.deadlines.start_if_due(context, now);
            self.log_backlog.start_if_due(context, now);
        }
        self.busy.store(self.filing.is_busy(), Ordering::Relaxed);
    }

    fn configure(&mut self, inbound: Arc<Inbound>, now: Instant) {
        let recursive_changed = inbound.recursive != self.context.inbound.recursive;
        self.context.inbound = inbound;
        self.scanner.configure(&self.context, recursive_changed, now);
        self.filing.configure(&self.context, now);
        upkeep::sync_with_ledger(&self.context);
        self.hooks.retry_all(now);
        self.deadlines.job.schedule(now);
    }

    fn job_ended(&mut self, result: JobResult, now: Instant) {
        let context = &mut self.context;
        match result {
            JobResult::Opened(opened) => self.opened(opened, now),
            JobResult::Scanned(result) => {
                self.scanner.scanned(context, result, now);
                if !self.scanner.has_folder() {
                    self.filing.close();
                }
            }
            JobResult::Filed(result) => self.filed(result, now),
            JobResult::RanHooks(next) => self.hooks.ended(context, next, now),
            JobResult::CheckedDeadlines(status) => {
                if status.as_ref().is_ok_and(|status| status.has_new_hooks) {
                    self.hooks.job.schedule(now);
                }
                self.deadlines.ended(context, status, now);
            }
            JobResult::LoggedBacklog(result) => self.log_backlog.ended(context, &result, now),
            JobResult::WroteNotes(result) => return self.review.wrote_notes(&result, now),
        }
        self.review.request(now);
    }

    fn opened(&mut self, opened: OpenResult, now: Instant) {
        self.scanner.opened(&mut self.context, opened.as_ref().map(|(filer, _)| Arc::clone(&filer.folder)), now);
        if let Ok((filer, entries)) = opened {
            self.filing.open(&self.context, filer, entries, now);
            self.scanner.tracker.set_unfinished(self.filing.unfinished.names());
            self.busy.store(self.filing.is_busy(), Ordering::Relaxed);
        }
    }

    fn filed(&mut self, FilingResult { lane, resumed, task_result }: FilingResult, now: Instant) {
        let context = &mut self.context;
        self.scanner.apply_results(context, task_result.claim_results, now);
        self.filing.job_ended(context, lane, &resumed, task_result.unfinished, now);
        self.scanner.tracker.set_unfinished(self.filing.unfinished.names());
        context.summary.has_refused |= task_result.filed.iter().any(|outcome| *outcome != Outcome::Accepted);
        if task_result.filed.iter().any(|outcome| context.inbound.hooks.command(*outcome).is_some()) {
            self.hooks.job.schedule(now);
        }
        if task_result.has_unlogged {
            self.log_backlog.job.schedule(now);
        }
        if !task_result.filed.is_empty() {
            self.deadlines.note_delivery(now);
        }
    }

    /// Whether some file may yet be filed by mere waiting.
    fn is_settling(&self) -> bool {
        self.scanner.tracker.is_settling()
            || self.filing.unfinished.is_settling(self.context.inbound.ordered) && self.scanner.has_folder()
    }

    fn next_due(&self, now: Instant) -> Option<Instant> {
        if self.context.shared.stop.load(Ordering::Relaxed) {
            return None;
        }
        let recurring = [&self.hooks.job, &self.deadlines.job, &self.log_backlog.job].map(|job| job.next());
        let timers = [
            self.scanner.next_due(&self.context, self.filing.is_idle()),
            self.filing.unfinished.next_due(self.context.inbound.ordered, now),
            self.review.next(),
        ];
        timers.into_iter().chain(recurring.into_iter().filter(|_| self.context.is_serving())).flatten().min()
    }

    /// Waits for the jobs that hold the lock or a delivery, and for a running hook. Aborting the remaining
    /// jobs kills a hook that has not ended by then.
    async fn shut_down(mut self) -> RunSummary {
        let deadline = tokio::time::Instant::now() + SHUTDOWN_GRACE / 2;
        while (!self.filing.is_idle() || self.scanner.job.is_running() || self.hooks.job.is_running())
            && let Ok(Some(result)) = tokio::time::timeout_at(deadline, self.context.jobs.join_next()).await
        {
            self.job_ended(exit_on_panic(result), Instant::now());
        }
        self.context.jobs.shutdown().await;
        metrics::remove_inbound(&self.context.inbound.name);
        self.scanner.unwatch(&self.context);
        self.context.summary
    }
}
