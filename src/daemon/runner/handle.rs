//! How the daemon steers a runner.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::event_loop::{Command, Runner};
use crate::config::Inbound;
use crate::daemon::shared::{Opened, RunSummary, Shared, joined};
use crate::ledger::Request;

/// The daemon's end of a runner.
pub struct Handle {
    pub inbound: Arc<Inbound>,
    commands: mpsc::UnboundedSender<Command>,
    busy: Arc<AtomicBool>,
    task: JoinHandle<RunSummary>,
}

impl Handle {
    /// Without a filer, the runner opens its own.
    pub fn start(shared: &Shared, inbound: Arc<Inbound>, opened: Option<Opened>) -> Self {
        let (commands, received) = mpsc::unbounded_channel();
        let runner = Runner::new(shared.clone(), Arc::clone(&inbound), opened);
        Self { inbound, commands, busy: Arc::clone(&runner.busy), task: tokio::spawn(runner.run(received)) }
    }

    /// Whether it has claimed deliveries that are not filed.
    pub fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed)
    }

    pub fn configure(&mut self, inbound: Arc<Inbound>) {
        self.inbound = Arc::clone(&inbound);
        self.send(Command::Configure(inbound));
    }

    pub fn request(&self, request: Request) {
        self.send(Command::Request(request));
    }

    pub fn run_hooks(&self) {
        self.send(Command::RunHooks);
    }

    pub async fn finish(&mut self) -> RunSummary {
        self.send(Command::Finish);
        joined((&mut self.task).await)
    }

    /// It starts nothing more. The task ends once its deliveries' steps have.
    pub fn stop(self) -> JoinHandle<RunSummary> {
        self.send(Command::Stop);
        self.task
    }

    fn send(&self, command: Command) {
        // Only a runner that has ended doesn't listen.
        let _ = self.commands.send(command);
    }
}
