//! Judges each `[[inbound.expect]]` against the ledger. It is told the time, and remembers in the
//! ledger how far it got, so a deadline that passed while the daemon was down is judged too.

use std::io;

use jiff::Timestamp;

use super::unfiled::{UnfiledFile, UnfiledState};
use crate::config::{Expectation, Inbound};
use crate::ledger::{DeadlineCursor, Ledger};
use crate::telemetry::{self, Deadline, Event};
use intaked_engine::report::escape::unescape_name;

/// After a long time down, so many deadlines are judged in one go.
const MAX_AT_ONCE: usize = 1000;

#[derive(Debug, Default)]
pub struct DeadlineStatus {
    /// The first deadline that is not judged yet.
    pub next: Option<Timestamp>,
    pub overdue: usize,
    /// A deadline has passed, and its verdict waits for a file that came in time.
    pub awaits_filing: bool,
}

pub struct DeadlineCheck<'a> {
    pub inbound: &'a Inbound,
    pub ledger: &'a Ledger,
    pub now: Timestamp,
    /// Lists the inbound's unfiled files. It is called only before a deadline is declared missed.
    pub unfiled: &'a dyn Fn() -> &'a [UnfiledFile],
}

impl DeadlineCheck<'_> {
    pub fn check_all(&self, emit: &mut dyn FnMut(Event<'_>)) -> io::Result<DeadlineStatus> {
        let (mut standing, name) = (DeadlineStatus::default(), &self.inbound.name);
        for expectation in &self.inbound.expectations {
            let stored = self.ledger.judged(name, &expectation.key())?;
            // Events go first, so a crash can repeat one but never lose it. While the log has
            // stalled, the same deadlines are judged again and again, for the metrics alone.
            let can_log = telemetry::check_log().is_ok();
            let judged = self.advance(expectation, stored, &mut |event| {
                if can_log {
                    emit(event);
                }
            })?;
            if stored != Some(judged) && (stored.is_none() || can_log && telemetry::flush().is_ok()) {
                self.ledger.set_deadline_cursor(name, &expectation.key(), judged)?;
            }
            let next = expectation.deadlines_after(judged.until).next();
            standing.overdue += usize::from(judged.overdue_since.is_some());
            standing.awaits_filing |= next.is_some_and(|due| due <= self.now && self.is_being_filed(expectation, due));
            standing.next = standing.next.into_iter().chain(next).min();
        }
        Ok(standing)
    }

    /// How an expectation stands now. It writes nothing.
    pub fn advance(
        &self,
        expectation: &Expectation,
        stored: Option<DeadlineCursor>,
        emit: &mut dyn FnMut(Event<'_>),
    ) -> io::Result<DeadlineCursor> {
        let Self { inbound, ledger, now, .. } = *self;
        // A new expectation has no past.
        let mut judged = stored.unwrap_or(DeadlineCursor { until: now, overdue_since: None, spent_through: 0 });
        // The clock has been set back, so the deadlines since then are yet to come.
        (judged.until, judged.overdue_since) = (judged.until.min(now), judged.overdue_since.filter(|due| *due <= now));

        let deadline = |due| Deadline { inbound: &inbound.name, glob: expectation.glob.source(), due };
        let first_in_time = |due, until, spent_through| {
            let matches = |name: &str| expectation.glob.matches(&unescape_name(name));
            ledger.first_in_time(&inbound.name, expectation.opens(due)..=until, spent_through, matches)
        };
        let passed = expectation.deadlines_after(judged.until).take_while(|due| *due <= now).take(MAX_AT_ONCE);
        for due in passed.map(Some).chain([None]) {
            if let Some(missed) = judged.overdue_since
                && let Some(late) = first_in_time(missed, due.unwrap_or(now), judged.spent_through)?
            {
                if let Some(report) = &ledger.report(late.id)? {
                    emit(Event::DeliveryLate { deadline: deadline(missed), report });
                }
                judged.overdue_since = None;
            }
            let Some(due) = due else { break };
            let mut met_by = first_in_time(due, due, judged.spent_through)?;
            if met_by.is_none() {
                if self.is_being_filed(expectation, due) {
                    break;
                }
                // It may have been filed while the folders were looked at.
                met_by = first_in_time(due, due, judged.spent_through)?;
            }
            match met_by {
                Some(delivery) if delivery.received_at > due => judged.spent_through = ledger.last_sequence()?,
                Some(_) => {}
                None => {
                    emit(Event::DeliveryMissing(deadline(due)));
                    judged.overdue_since.get_or_insert(due);
                }
            }
            judged.until = due;
        }
        Ok(judged)
    }

    /// Whether a file that came by `due` is still settling, queued or being checked.
    fn is_being_filed(&self, expectation: &Expectation, due: Timestamp) -> bool {
        (self.unfiled)().iter().any(|file| {
            file.state == UnfiledState::Waiting
                && file.arrived_at.is_some_and(|arrived_at| arrived_at <= due)
                && expectation.glob.matches(&unescape_name(&file.file))
        })
    }
}

#[cfg(test)]
mod tests;
