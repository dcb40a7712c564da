//! How far each expectation has been judged, and the deliveries that meet its deadlines.

use std::ops::{ControlFlow, RangeInclusive};

use jiff::Timestamp;

use super::error::Result;
use super::store::Ledger;
use super::value::{Params, Row};
use intaked_engine::report::DeliveryId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadlineCursor {
    pub until: Timestamp,
    /// The first deadline that is still unmet.
    pub overdue_since: Option<Timestamp>,
    /// The deliveries up to this sequence number may have met a deadline that they were claimed
    /// after, so the time of their claim must not meet the next one too.
    pub spent_through: i64,
}

/// A delivery that meets a deadline.
pub struct InTime {
    pub id: DeliveryId,
    pub received_at: Timestamp,
}

impl Ledger {
    pub fn judged(&self, inbound: &str, key: &str) -> Result<Option<DeadlineCursor>> {
        let sql = "SELECT judged_until, overdue_since, spent_through FROM expectations WHERE inbound = ? AND key = ?";
        self.row(sql, &[&inbound, &key], |row| {
            Ok(DeadlineCursor { until: row.take()?, overdue_since: row.take()?, spent_through: row.take()? })
        })
    }

    pub fn set_deadline_cursor(&self, inbound: &str, key: &str, judged: DeadlineCursor) -> Result<()> {
        let values: Params<'_> = &[&inbound, &key, &judged.until, &judged.overdue_since, &judged.spent_through];
        self.execute("INSERT OR REPLACE INTO expectations VALUES (?, ?, ?, ?, ?)", values)
    }

    /// So that an expectation which is put back one day is not judged on the time in between.
    pub fn keep_expectations(&self, inbound: &str, keys: &[String]) -> Result<()> {
        let stored: Vec<String> =
            self.rows("SELECT key FROM expectations WHERE inbound = ?", &[&inbound], Row::take)?;
        let delete = |key| self.execute("DELETE FROM expectations WHERE inbound = ? AND key = ?", &[&inbound, &key]);
        stored.iter().filter(|key| !keys.contains(key)).try_for_each(delete)
    }

    pub fn last_sequence(&self) -> Result<i64> {
        Ok(self.row("SELECT max(sequence) FROM deliveries", &[], Row::take)?.flatten().unwrap_or(0))
    }

    /// The first accepted delivery that arrived within `span`, and whose name `matches`. Arrival is
    /// by the file server's clock, which may be behind ours, so a claim within the span counts too.
    pub fn first_in_time(
        &self,
        inbound: &str,
        span: RangeInclusive<Timestamp>,
        spent_through: i64,
        matches: impl Fn(&str) -> bool,
    ) -> Result<Option<InTime>> {
        let sql = "SELECT id, received_at, name FROM deliveries INDEXED BY deliveries_by_time
                   WHERE received_at >= ?2 AND inbound = ?1 AND outcome != 'quarantined' AND NOT rows_only
                   AND arrived_at <= ?3 AND (arrived_at >= ?2 OR received_at <= ?3 AND sequence > ?4)
                   ORDER BY received_at";
        let first_match = |row: &mut Row| {
            let delivery = InTime { id: row.take()?, received_at: row.take()? };
            Ok(if matches(&row.take::<String>()?) { ControlFlow::Break(delivery) } else { ControlFlow::Continue(()) })
        };
        self.with(|database| database.query(sql, &[&inbound, span.start(), span.end(), &spent_through], first_match))
    }
}
