//! Filed deliveries: recording them, and finding them again.

use std::io;

use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, ToSql, TransactionBehavior, params};
use serde::Serialize;

use super::{Json, Ledger, Millis};
use crate::report::{DeliveryId, Outcome, Reason, Report};

const SUMMARY: &str =
    "SELECT id, inbound, name, outcome, reason, size, sha256, records, findings, filed_at, retried_as FROM deliveries";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: DeliveryId,
    pub inbound: String,
    pub file: String,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub size: u64,
    pub sha256: Option<String>,
    pub records: u64,
    pub findings: u64,
    pub filed_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_as: Option<DeliveryId>,
}

impl Summary {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            inbound: row.get(1)?,
            file: row.get(2)?,
            outcome: row.get(3)?,
            reason: row.get(4)?,
            size: row.get(5)?,
            sha256: row.get(6)?,
            records: row.get(7)?,
            findings: row.get(8)?,
            filed_at: row.get::<_, Millis>(9)?.0,
            retried_as: row.get(10)?,
        })
    }
}

#[derive(Debug, Default)]
pub struct Filter {
    pub inbound: Option<String>,
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    /// A glob, in its letter case.
    pub file: Option<String>,
    pub sha256: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub limit: u32,
}

impl Ledger {
    /// Records filed deliveries, each with whether it is owed a hook. One that is there already,
    /// after a crash, changes nothing.
    pub fn record<'a>(&self, filed: impl IntoIterator<Item = (&'a Report, bool)>) -> io::Result<()> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let run = |sql, values: &[&dyn ToSql]| transaction.prepare_cached(sql)?.execute(values);
            for (report, owes_hook) in filed {
                let (Some(delivery), file) = (&report.delivery, &report.file) else { continue };
                let (id, inbound) = (delivery.id, &delivery.inbound);
                let row = params![
                    id,
                    inbound,
                    file.name,
                    delivery.outcome,
                    delivery.reason,
                    file.size,
                    file.sha256,
                    report.records.total,
                    report.finding_count,
                    Millis(delivery.filed_at)
                ];
                if run("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", row)? == 0 {
                    continue;
                }
                run("INSERT INTO reports VALUES (?, ?)", params![id, Json(report)])?;
                if owes_hook {
                    run("INSERT INTO hooks (id, inbound) VALUES (?, ?)", params![id, inbound])?;
                }
                if let Some(earlier) = delivery.retry_of {
                    run("UPDATE deliveries SET retried_as = ? WHERE id = ?", params![id, earlier])?;
                    run("DELETE FROM hooks WHERE id = ?", params![earlier])?;
                    run("DELETE FROM requests WHERE id = ?", params![id])?;
                }
            }
            transaction.commit()
        })
    }

    /// The id and hash of the last delivery since `since` that was accepted under `name`.
    pub fn last_accepted_as(
        &self,
        inbound: &str,
        name: &str,
        since: Timestamp,
    ) -> io::Result<Option<(DeliveryId, Option<String>)>> {
        let sql = "SELECT id, sha256 FROM deliveries INDEXED BY deliveries_by_name
                   WHERE name = ? AND inbound = ? AND id >= ? AND outcome != 'quarantined' ORDER BY id DESC LIMIT 1";
        let values = params![name, inbound, DeliveryId::first_at(since)];
        self.with(|connection| connection.prepare_cached(sql)?.query_row(values, |row| row.try_into()).optional())
    }

    /// The last delivery since `since` that was accepted with these bytes.
    pub fn last_accepted_with(&self, inbound: &str, sha256: &str, since: Timestamp) -> io::Result<Option<DeliveryId>> {
        let sql = "SELECT id FROM deliveries INDEXED BY deliveries_by_hash
                   WHERE sha256 = ? AND inbound = ? AND id >= ? AND outcome != 'quarantined' ORDER BY id DESC LIMIT 1";
        let values = params![sha256, inbound, DeliveryId::first_at(since)];
        self.with(|connection| connection.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional())
    }

    pub fn last_accepted_at(&self, inbound: &str) -> io::Result<Option<Timestamp>> {
        let sql =
            "SELECT filed_at FROM deliveries WHERE inbound = ? AND outcome != 'quarantined' ORDER BY id DESC LIMIT 1";
        let time = self.with(|connection| {
            connection.prepare_cached(sql)?.query_row([inbound], |row| row.get::<_, Millis>(0)).optional()
        })?;
        Ok(time.map(|time| time.0))
    }

    /// The first delivery received in this span that was good or a duplicate, and whose name `matches`.
    pub fn first_good(
        &self,
        inbound: &str,
        from: Timestamp,
        until: Timestamp,
        matches: impl Fn(&str) -> bool,
    ) -> io::Result<Option<DeliveryId>> {
        let sql = "SELECT id, name FROM deliveries WHERE inbound = ? AND id >= ? AND id < ?
                   AND (outcome != 'quarantined' OR reason = 'duplicate') ORDER BY id";
        self.with(|connection| {
            let mut statement = connection.prepare_cached(sql)?;
            let mut rows =
                statement.query(params![inbound, DeliveryId::first_at(from), DeliveryId::first_at(until)])?;
            while let Some(row) = rows.next()? {
                if matches(row.get_ref(1)?.as_str()?) {
                    return row.get(0).map(Some);
                }
            }
            Ok(None)
        })
    }

    /// The newest first.
    pub fn history(&self, filter: &Filter) -> io::Result<Vec<Summary>> {
        fn clause<'a, T: ToSql>(sql: &'a str, value: &'a Option<T>) -> Option<(&'a str, &'a dyn ToSql)> {
            value.as_ref().map(|value| (sql, value as _))
        }
        let (since, until) = (filter.since.map(DeliveryId::first_at), filter.until.map(DeliveryId::first_at));
        let clauses = [
            clause("inbound = ?", &filter.inbound),
            clause("outcome = ?", &filter.outcome),
            clause("reason = ?", &filter.reason),
            clause("name GLOB ?", &filter.file),
            clause("sha256 = ?", &filter.sha256),
            clause("id >= ?", &since),
            clause("id < ?", &until),
        ];
        let (mut conditions, mut values): (Vec<_>, Vec<_>) = clauses.into_iter().flatten().unzip();
        // Said outright, this lets SQLite use the small index of the others.
        let is_rare = filter.reason.is_some() || filter.outcome.is_some_and(|outcome| outcome != Outcome::Accepted);
        conditions.push(if is_rare { "outcome != 'accepted'" } else { "true" });
        values.push(&filter.limit);
        let index = match filter {
            Filter { sha256: Some(_), .. } => "INDEXED BY deliveries_by_hash",
            _ if is_rare => "INDEXED BY deliveries_not_accepted",
            Filter { file: Some(_), since: None, .. } => "INDEXED BY deliveries_by_name",
            _ => "",
        };
        let find = |source: &str| -> io::Result<Vec<Summary>> {
            let ids = format!("SELECT id FROM {source} WHERE {} ORDER BY id DESC LIMIT ?", conditions.join(" AND "));
            let sql = format!("{SUMMARY} WHERE id IN ({ids}) ORDER BY id DESC");
            self.with(|connection| connection.prepare(&sql)?.query_map(&*values, Summary::read)?.collect())
        };
        // By its index, a glob that fits most names would sort them all. The newest rows answer it.
        if filter.file.is_some() {
            let recent = find("(SELECT * FROM deliveries ORDER BY id DESC LIMIT 5000)")?;
            if recent.len() == filter.limit as usize {
                return Ok(recent);
            }
        }
        find(&format!("deliveries {index}"))
    }

    /// The first few deliveries whose id starts with `prefix`.
    pub fn starting_with(&self, prefix: &str) -> io::Result<Vec<Summary>> {
        let sql = format!("{SUMMARY} WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 5");
        self.with(|connection| {
            connection.prepare(&sql)?.query_map([prefix.to_ascii_uppercase()], Summary::read)?.collect()
        })
    }

    pub fn report(&self, id: DeliveryId) -> io::Result<Option<Report>> {
        let sql = "SELECT report FROM reports WHERE id = ?";
        let report = self.with(|connection| {
            connection.prepare_cached(sql)?.query_row([id], |row| row.get::<_, Json<_>>(0)).optional()
        })?;
        Ok(report.map(|report| report.0))
    }
}
