//! When a recurring job is due, and whether it is running.

use std::time::Instant;

/// Recurring work of which one job runs at a time.
#[derive(Debug, Default)]
pub struct ScheduledJob {
    due: Option<Instant>,
    pub started: Option<Instant>,
}

impl ScheduledJob {
    pub fn is_running(&self) -> bool {
        self.started.is_some()
    }

    /// Makes the job due no later than `at`.
    pub fn schedule(&mut self, at: Instant) {
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    pub fn cancel(&mut self) {
        self.due = None;
    }

    /// When the job may start next. `None` while it is running or not scheduled.
    pub fn next(&self) -> Option<Instant> {
        self.due.filter(|_| !self.is_running())
    }

    pub fn start_if_due(&mut self, now: Instant) -> bool {
        let starts = self.next().is_some_and(|due| due <= now);
        if starts {
            *self = Self { due: None, started: Some(now) };
        }
        starts
    }

    pub fn end(&mut self, next: Option<Instant>) {
        self.started = None;
        if let Some(next) = next {
            self.schedule(next);
        }
    }
}
