//! What the passes over JSON Lines, an array and a whole document share.

use parking_lot::Mutex;

use super::document::ValueChecker;
use crate::engine::collector::{Collector, SharedBudget};
use crate::format::container::Control;
use crate::format::source::ReadError;
use crate::profile::schema::Schema;
use crate::profile::schema::screen::Scanner;
use crate::report::{Failure, FailureKind};

pub struct JsonPass<'a> {
    pub schema: &'a Schema,
    pub hides_values: bool,
    pub control: Control<'a>,
    pub budget: &'a SharedBudget,
    pub collector: Mutex<Collector<'a>>,
}

/// One thread's scanner and checker, with the counts of records in its current chunk.
pub struct JsonWorker<'a> {
    pub scanner: Scanner<'a>,
    pub checker: ValueChecker<'a>,
    pub total: u32,
    pub skipped: u64,
}

impl<'a> JsonPass<'a> {
    pub fn new_worker(&self) -> JsonWorker<'a> {
        let scanner = Scanner::new(&self.schema.screen);
        let checker = ValueChecker::new(self.schema, self.hides_values, self.control);
        JsonWorker { scanner, checker, total: 0, skipped: 0 }
    }

    pub fn start_chunk(&self, worker: &mut JsonWorker<'_>) {
        worker.checker.faults.reset(self.budget.get());
        (worker.total, worker.skipped) = (0, 0);
    }

    /// `lines` is the chunk's number of lines, or why it could not be read to its end.
    pub fn merge(&self, worker: &mut JsonWorker<'_>, lines: Result<u32, ReadError>) -> Result<(), Failure> {
        let mut collector = self.collector.lock();
        collector.add(&worker.checker.book, &mut worker.checker.faults, worker.total.into(), worker.skipped);
        collector.end_chunk(lines)
    }
}

pub fn too_large() -> Failure {
    let message = "the JSON document is larger than the limit of 1 GiB; send JSON Lines instead, \
                   or name its array of records in the profile's records";
    Failure::new(FailureKind::Limit, message)
}
