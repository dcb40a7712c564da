//! How far each expectation has been judged, and the deliveries that meet its deadlines.

use std::io;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use rusqlite::{named_params, params};

use super::{Json, Ledger, Millis};
use crate::report::DeliveryId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Judged {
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
    pub fn judged(&self, inbound: &str, key: &str) -> io::Result<Option<Judged>> {
        let sql = "SELECT judged_until, overdue_since, spent_through FROM expectations WHERE inbound = ? AND key = ?";
        self.row(sql, [inbound, key], |row| {
            let (Millis(until), overdue_since, spent_through): (_, Option<Millis>, _) = row.try_into()?;
            Ok(Judged { until, overdue_since: overdue_since.map(|time| time.0), spent_through })
        })
    }

    pub fn set_judged(&self, inbound: &str, key: &str, judged: Judged) -> io::Result<()> {
        let values =
            params![inbound, key, Millis(judged.until), judged.overdue_since.map(Millis), judged.spent_through];
        self.run("INSERT OR REPLACE INTO expectations VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    /// So that an expectation which is put back one day is not judged on the time in between.
    pub fn keep_expectations(&self, inbound: &str, keys: &[String]) -> io::Result<()> {
        let sql = "DELETE FROM expectations WHERE inbound = ? AND key NOT IN (SELECT value FROM json_each(?))";
        self.run(sql, params![inbound, Json(keys)]).map(drop)
    }

    pub fn last_sequence(&self) -> io::Result<i64> {
        Ok(self.row("SELECT max(sequence) FROM deliveries", [], |row| row.get(0))?.flatten().unwrap_or(0))
    }

    /// The first accepted delivery that arrived within `span`, and whose name `matches`. Arrival is
    /// by the file server's clock, which may be behind ours, so a claim within the span counts too.
    pub fn first_in_time(
        &self,
        inbound: &str,
        span: RangeInclusive<Timestamp>,
        spent_through: i64,
        matches: impl Fn(&str) -> bool,
    ) -> io::Result<Option<InTime>> {
        let sql = "SELECT id, received_at, name FROM deliveries INDEXED BY deliveries_by_time
                   WHERE received_at >= :from AND inbound = :inbound AND outcome != 'quarantined' AND NOT rows_only
                   AND arrived_at <= :until AND (arrived_at >= :from OR received_at <= :until AND sequence > :spent)
                   ORDER BY received_at";
        let (from, until) = (Millis(*span.start()), Millis(*span.end()));
        self.with(|connection| {
            let mut statement = connection.prepare_cached(sql)?;
            let mut rows = statement.query(
                named_params! { ":inbound": inbound, ":from": from, ":until": until, ":spent": spent_through },
            )?;
            while let Some(row) = rows.next()? {
                if matches(row.get_ref(2)?.as_str()?) {
                    return Ok(Some(InTime { id: row.get(0)?, received_at: row.get::<_, Millis>(1)?.0 }));
                }
            }
            Ok(None)
        })
    }
}
