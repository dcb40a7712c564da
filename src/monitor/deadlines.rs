//! Checks the deadlines of each `[[inbound.expect]]` against the ledger. The caller passes in the time. A
//! cursor in the ledger records the progress, so a deadline that passed while the daemon was down is checked
//! too.

use std::io;

use jiff::Timestamp;

use super::unfiled::{UnfiledFile, UnfiledState};
use crate::config::{Expectation, Inbound};
use crate::ledger::{DeadlineCursor, Ledger, MissedDeadline};
use crate::telemetry::{self, Deadline, Event};
use intaked_engine::report::escape::unescape_name;

/// After a long downtime, at most this many deadlines are checked in one call.
const MAX_DEADLINES_PER_CHECK: usize = 1000;

#[derive(Debug, Default)]
pub struct DeadlineStatus {
    /// The first deadline that has not been checked yet.
    pub next: Option<Timestamp>,
    pub overdue: usize,
    /// A deadline has passed, but a file that arrived in time is still being filed, and may meet it.
    pub awaits_filing: bool,
    /// A deadline was missed, and its hook is now pending.
    pub has_new_hooks: bool,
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
        let mut status = DeadlineStatus::default();
        let name = &self.inbound.name;
        for expectation in &self.inbound.expectations {
            let stored = self.ledger.deadline_cursor(name, &expectation.key())?;
            // Events are logged before the cursor is stored, so a crash can repeat an event but never lose
            // it. While the log is stalled the cursor stays, and the same deadlines are checked repeatedly to
            // keep the metrics current.
            let can_log = telemetry::check_log().is_ok();
            let mut missed = Vec::new();
            let cursor = self.advance(expectation, stored, &mut |event| {
                if let (Event::DeliveryMissing(Deadline { glob, due, .. }), Some(_)) =
                    (event, &self.inbound.hooks.on_missing)
                {
                    missed.push(MissedDeadline { expected: glob.to_owned(), due });
                }
                if can_log {
                    emit(event);
                }
            })?;
            if stored != Some(cursor) && (stored.is_none() || can_log && telemetry::flush().is_ok()) {
                self.ledger.set_deadline_cursor(name, &expectation.key(), cursor, &missed)?;
                status.has_new_hooks |= !missed.is_empty();
            }
            let next = expectation.deadlines_after(cursor.until).next();
            status.overdue += usize::from(cursor.overdue_since.is_some());
            status.awaits_filing |= next.is_some_and(|due| due <= self.now && self.is_being_filed(expectation, due));
            status.next = [status.next, next].into_iter().flatten().min();
        }
        Ok(status)
    }

    /// Checks the deadlines that have passed since `stored`, and returns the new cursor without storing it.
    pub fn advance(
        &self,
        expectation: &Expectation,
        stored: Option<DeadlineCursor>,
        emit: &mut dyn FnMut(Event<'_>),
    ) -> io::Result<DeadlineCursor> {
        let Self { inbound, ledger, now, .. } = *self;
        // A new expectation starts now, so earlier deadlines are not reported.
        let mut cursor = stored.unwrap_or(DeadlineCursor { until: now, overdue_since: None, spent_through: 0 });
        // If the clock has been set back, the deadlines after `now` have yet to come.
        cursor.until = cursor.until.min(now);
        cursor.overdue_since = cursor.overdue_since.filter(|due| *due <= now);

        let deadline = |due| Deadline { inbound: &inbound.name, glob: expectation.glob.source(), due };
        let first_timely_delivery = |due, until, spent_through| {
            let matches = |name: &str| expectation.glob.matches(&unescape_name(name));
            ledger.first_timely_delivery(&inbound.name, expectation.window_start(due)..=until, spent_through, matches)
        };
        let passed =
            expectation.deadlines_after(cursor.until).take_while(|due| *due <= now).take(MAX_DEADLINES_PER_CHECK);
        // Ends the overdue state if a delivery for the missed deadline has arrived by `until`.
        let report_late = |cursor: &mut DeadlineCursor, until, emit: &mut dyn FnMut(Event<'_>)| -> io::Result<()> {
            if let Some(missed) = cursor.overdue_since
                && let Some(late) = first_timely_delivery(missed, until, cursor.spent_through)?
            {
                if let Some(report) = &ledger.report(late.id)? {
                    emit(Event::DeliveryLate { deadline: deadline(missed), report });
                }
                cursor.overdue_since = None;
            }
            Ok(())
        };
        for due in passed {
            report_late(&mut cursor, due, emit)?;
            let mut met_by = first_timely_delivery(due, due, cursor.spent_through)?;
            if met_by.is_none() {
                if self.is_being_filed(expectation, due) {
                    return Ok(cursor);
                }
                // The file may have been filed while `is_being_filed` read the folders.
                met_by = first_timely_delivery(due, due, cursor.spent_through)?;
            }
            match met_by {
                Some(delivery) if delivery.received_at > due => cursor.spent_through = ledger.last_sequence()?,
                Some(_) => {}
                None => {
                    emit(Event::DeliveryMissing(deadline(due)));
                    cursor.overdue_since.get_or_insert(due);
                }
            }
            cursor.until = due;
        }
        report_late(&mut cursor, now, emit)?;
        Ok(cursor)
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
