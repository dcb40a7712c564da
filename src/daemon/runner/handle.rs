//! How the daemon steers a runner.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::event_loop::{Runner, RunnerCommand};
use crate::config::Inbound;
use crate::daemon::shared::{OpenResult, RunSummary, Shared, exit_on_panic};
use crate::ledger::Request;

/// The daemon's end of a runner.
pub struct RunnerHandle {
    pub inbound: Arc<Inbound>,
    commands: mpsc::UnboundedSender<RunnerCommand>,
    busy: Arc<AtomicBool>,
    task: JoinHandle<RunSummary>,
}

impl RunnerHandle {
    /// If `opened` is `None`, the runner opens the inbound itself.
    pub fn start(shared: &Shared, inbound: Arc<Inbound>, opened: Option<OpenResult>) -> Self {
        let (commands, received) = mpsc::unbounded_channel();
        let runner = Runner::new(shared.clone(), Arc::clone(&inbound), opened);
        Self { inbound, commands, busy: Arc::clone(&runner.busy), task: tokio::spawn(runner.run(received)) }
    }

    /// Whether the runner has claimed deliveries that are not filed yet.
    pub fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed)
    }

    pub fn configure(&mut self, inbound: Arc<Inbound>) {
        self.inbound = Arc::clone(&inbound);
        self.send(RunnerCommand::Configure(inbound));
    }

    pub fn request(&self, request: Request) {
        self.send(RunnerCommand::Request(request));
    }

    pub fn run_hooks(&self) {
        self.send(RunnerCommand::RunHooks);
    }

    pub async fn finish(&mut self) -> RunSummary {
        self.send(RunnerCommand::Finish);
        exit_on_panic((&mut self.task).await)
    }

    /// Tells the runners at once to start no more jobs. The future waits until their running steps have ended.
    pub fn stop_all(runners: Vec<Self>) -> impl Future {
        runners.iter().for_each(|runner| runner.send(RunnerCommand::Stop));
        join_all(runners.into_iter().map(|runner| runner.task))
    }

    fn send(&self, command: RunnerCommand) {
        // The send fails only if the runner has ended.
        let _ = self.commands.send(command);
    }
}
