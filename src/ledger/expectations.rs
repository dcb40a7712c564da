//! How far each expectation's deadlines have been checked, and the deliveries that meet them.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::error::Result;
use super::hooks::MissedDeadline;
use super::store::Ledger;
use super::value::{Params, Row};
use intaked_engine::report::DeliveryId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadlineCursor {
    /// Every deadline up to this time has been checked.
    pub until: Timestamp,
    /// The first deadline that is still unmet.
    pub overdue_since: Option<Timestamp>,
    /// A file that arrives just before a deadline and is claimed just after it must not meet the next
    /// deadline too. For deliveries up to this sequence number, only the arrival time counts.
    pub spent_through: i64,
}

/// A delivery that meets a deadline.
pub struct TimelyDelivery {
    pub id: DeliveryId,
    pub received_at: Timestamp,
}

impl Ledger {
    pub fn deadline_cursor(&self, inbound: &str, key: &str) -> Result<Option<DeadlineCursor>> {
        let sql = "SELECT judged_until, overdue_since, spent_through FROM expectations WHERE inbound = ? AND key = ?";
        self.row(sql, &[&inbound, &key], |row| {
            Ok(DeadlineCursor { until: row.take()?, overdue_since: row.take()?, spent_through: row.take()? })
        })
    }

    /// Stores the cursor, together with a pending hook for each of the `missed` deadlines.
    pub fn set_deadline_cursor(
        &self,
        inbound: &str,
        key: &str,
        cursor: DeadlineCursor,
        missed: &[MissedDeadline],
    ) -> Result<()> {
        self.transaction(|database| {
            for MissedDeadline { expected, due } in missed {
                let sql = "INSERT INTO hooks (id, inbound, sequence, expected, deadline) VALUES (?, ?, -1, ?, ?)";
                database.execute(sql, &[&DeliveryId::generate(), &inbound, expected, due])?;
            }
            let values: Params<'_> = &[&inbound, &key, &cursor.until, &cursor.overdue_since, &cursor.spent_through];
            let sql = "INSERT INTO expectations VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (inbound, key)
                       DO UPDATE SET judged_until = ?3, overdue_since = ?4, spent_through = ?5";
            database.execute(sql, values).map(drop)
        })
    }

    /// Deletes the cursors of all expectations but `keys`. An expectation that is put back later then does
    /// not report the deadlines in between.
    pub fn retain_expectations(&self, inbound: &str, keys: &[String]) -> Result<()> {
        let stored: Vec<String> =
            self.rows("SELECT key FROM expectations WHERE inbound = ?", &[&inbound], Row::take)?;
        let delete =
            |key| self.execute("DELETE FROM expectations WHERE inbound = ? AND key = ?", &[&inbound, &key]).map(drop);
        stored.iter().filter(|key| !keys.contains(key)).try_for_each(delete)
    }

    pub fn last_sequence(&self) -> Result<i64> {
        Ok(self.row("SELECT max(sequence) FROM deliveries", &[], Row::take)?.flatten().unwrap_or(0))
    }

    /// The first accepted delivery that arrived within `window`, and whose name `matches`. The arrival time
    /// comes from the file server's clock, which may be behind ours, so a claim within the window counts too.
    pub fn first_timely_delivery(
        &self,
        inbound: &str,
        window: RangeInclusive<Timestamp>,
        spent_through: i64,
        matches: impl Fn(&str) -> bool,
    ) -> Result<Option<TimelyDelivery>> {
        let sql = "SELECT id, received_at, name FROM deliveries INDEXED BY deliveries_by_time
                   WHERE received_at >= ?2 AND inbound = ?1 AND outcome != 'quarantined' AND NOT rows_only
                   AND arrived_at <= ?3 AND (arrived_at >= ?2 OR received_at <= ?3 AND sequence > ?4)
                   ORDER BY received_at";
        let first_match = |row: &mut Row| {
            let delivery = TimelyDelivery { id: row.take()?, received_at: row.take()? };
            Ok(matches(&row.take::<String>()?).then_some(delivery))
        };
        self.read(|database| database.find(sql, &[&inbound, window.start(), window.end(), &spent_through], first_match))
    }
}
