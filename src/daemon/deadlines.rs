//! Judges each `[[inbound.expect]]` against the ledger. It is told the time, and remembers in the
//! ledger how far it got, so a deadline that passed while the daemon was down is judged too.

use std::io;

use jiff::{SignedDuration, Timestamp};

use crate::config::{Expectation, Inbound};
use crate::ledger::{Judged, Ledger};
use crate::report::DeliveryId;
use crate::report::escape::unescape_name;
use crate::telemetry::{Deadline, Event};

/// After a long time down, so many deadlines are judged in one go.
const MAX_AT_ONCE: usize = 1000;

#[derive(Debug, Default)]
pub struct Standing {
    pub next: Option<Timestamp>,
    pub overdue: usize,
}

pub fn judge(
    inbound: &Inbound,
    ledger: &Ledger,
    now: Timestamp,
    emit: &mut dyn FnMut(Event<'_>),
) -> io::Result<Standing> {
    let mut standing = Standing::default();
    for expectation in &inbound.expectations {
        let stored = ledger.judged(&inbound.name, &expectation.key())?;
        let judged = advance(inbound, expectation, ledger, stored, now, emit)?;
        // Events go first, so a crash can repeat one but never lose it.
        if stored != Some(judged) {
            ledger.set_judged(&inbound.name, &expectation.key(), judged)?;
        }
        standing.overdue += usize::from(judged.overdue_since.is_some());
        standing.next = standing.next.into_iter().chain(expectation.deadlines_after(judged.until).next()).min();
    }
    Ok(standing)
}

/// How an expectation stands at `now`. It writes nothing.
pub fn advance(
    inbound: &Inbound,
    expectation: &Expectation,
    ledger: &Ledger,
    stored: Option<Judged>,
    now: Timestamp,
    emit: &mut dyn FnMut(Event<'_>),
) -> io::Result<Judged> {
    // A new expectation has no past.
    let mut judged = stored.unwrap_or(Judged { until: now, overdue_since: None });
    let deadline = |due| Deadline { inbound: &inbound.name, glob: expectation.glob.source(), due };
    let first_good = |due, until: Timestamp| -> io::Result<Option<DeliveryId>> {
        let until = until.checked_add(SignedDuration::from_millis(1)).unwrap_or(until);
        ledger.first_good(&inbound.name, expectation.opens(due), until, |name| {
            expectation.glob.matches(&unescape_name(name))
        })
    };
    let passed = expectation.deadlines_after(judged.until).take_while(|due| *due <= now).take(MAX_AT_ONCE);
    for due in passed.map(Some).chain([None]) {
        if let Some(missed) = judged.overdue_since
            && let Some(late) = first_good(missed, due.unwrap_or(now))?
        {
            ledger
                .report(late)?
                .iter()
                .for_each(|report| emit(Event::DeliveryLate { deadline: deadline(missed), report }));
            judged.overdue_since = None;
        }
        let Some(due) = due else { break };
        if first_good(due, due)?.is_none() {
            emit(Event::DeliveryMissing(deadline(due)));
            judged.overdue_since.get_or_insert(due);
        }
        judged.until = due;
    }
    Ok(judged)
}

#[cfg(test)]
mod tests;
