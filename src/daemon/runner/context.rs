//! What every part of a runner needs, and the results that their jobs come back with.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use intaked_engine::report::DeliveryId;
use tokio::task::JoinSet;

use crate::config::Inbound;
use crate::daemon::shared::{OpenResult, RunMode, RunSummary, Shared};
use crate::handover::TaskResult;
use crate::monitor::deadlines::DeadlineStatus;
use crate::watch::scan::Observation;
use crate::watch::{Lane, Name};

pub struct RunnerContext {
    pub shared: Shared,
    pub inbound: Arc<Inbound>,
    pub jobs: JoinSet<JobResult>,
    pub summary: RunSummary,
}

impl RunnerContext {
    /// Whether the daemon keeps watching. Otherwise this is a single run, which does each job once and waits
    /// for no timer.
    pub fn is_serving(&self) -> bool {
        self.shared.mode == RunMode::Serve
    }
}

pub enum JobResult {
    Opened(OpenResult),
    Scanned(io::Result<ScanResult>),
    Filed(FilingResult),
    /// Holds the time at which the next hook is due.
    RanHooks(io::Result<Option<Instant>>),
    LoggedBacklog(io::Result<()>),
    CheckedDeadlines(io::Result<DeadlineStatus>),
    WroteNotes(io::Result<()>),
}

pub enum ScanResult {
    Found {
        /// The whole folder, if it was listed.
        listing: Option<Vec<(Name, Observation)>>,
        /// The names that were looked up singly.
        names: Vec<(Name, Option<Observation>)>,
    },
    /// Another folder has the inbound's path now.
    Replaced,
}

pub struct FilingResult {
    /// `None` for an operator's request.
    pub lane: Option<Lane>,
    /// The entries that the job was to resume.
    pub resumed: Vec<DeliveryId>,
    pub task_result: TaskResult,
}
