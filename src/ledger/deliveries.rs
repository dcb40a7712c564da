//! Filed deliveries: recording them, and what filing needs to know of earlier ones.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::series;
use super::store::Ledger;
use super::value::{Params, Row};
use intaked_engine::report::{DeliveryId, Excerpt, Outcome, Report};

/// A delivery to be recorded.
pub struct NewDelivery<'a> {
    pub report: &'a Report,
    pub excerpt: &'a Excerpt,
    /// When the upload ended.
    pub arrived_at: Timestamp,
    pub has_hook: bool,
    pub line_end: Option<&'a LineEnd>,
}

/// Whether an accepted text file had a final line end.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LineEnd {
    /// The path of the file's profile.
    pub profile: String,
    pub is_present: bool,
}

/// The deliveries of which a new file can be a duplicate.
const ACCEPTED_SINCE: &str = "inbound = ?2 AND received_at >= ?3 AND outcome != 'quarantined' AND NOT rows_only";

impl Ledger {
    /// Records the deliveries in one transaction. After a crash a delivery may be recorded already, and is
    /// then skipped.
    pub fn record<'a>(&self, filed: impl IntoIterator<Item = NewDelivery<'a>>) -> Result<()> {
        self.transaction(|database| {
            let run = |sql, params: Params<'_>| database.execute(sql, params);
            for NewDelivery { report, excerpt, arrived_at, has_hook, line_end } in filed {
                let Some(delivery) = &report.delivery else { continue };
                let file = &report.file;
                let id = delivery.id;
                let inbound = &delivery.inbound;
                let data_sha256 = report.data_sha256().filter(|hash| Some(*hash) != file.sha256.as_deref());
                let row: Params<'_> = &[
                    &id,
                    &inbound,
                    &file.name,
                    &delivery.outcome,
                    &delivery.reason,
                    &file.size,
                    &file.sha256,
                    &report.records.total,
                    &report.finding_count,
                    &arrived_at,
                    &delivery.received_at,
                    &delivery.filed_at,
                    &delivery.rows_only,
                    &data_sha256,
                ];
                let sql =
                    "INSERT OR IGNORE INTO deliveries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)";
                if run(sql, row)? == 0 {
                    continue;
                }
                run("INSERT INTO reports VALUES (?, ?)", &[&id, &report])?;
                if !excerpt.is_empty() {
                    run("INSERT INTO excerpts VALUES (?, ?)", &[&id, &excerpt])?;
                }
                if has_hook {
                    let sql = "INSERT INTO hooks (id, inbound, sequence)
                               SELECT id, inbound, sequence FROM deliveries WHERE id = ?";
                    run(sql, &[&id])?;
                }
                if let Some(place) = delivery.series.as_ref().filter(|_| delivery.outcome != Outcome::Quarantined) {
                    run(series::MOVE_ON, &[&inbound, &place.glob, &place.number, &id])?;
                }
                if let Some(LineEnd { profile, is_present }) = line_end {
                    let sql = "INSERT INTO line_ends VALUES (?1, ?2, ?3)
                               ON CONFLICT DO UPDATE SET streak = CASE WHEN ?3 THEN streak + 1 ELSE 0 END";
                    run(sql, &[&inbound, &profile, &is_present])?;
                }
                if let Some(earlier) = delivery.retry_of {
                    run("UPDATE deliveries SET retried_as = ? WHERE id = ?", &[&id, &earlier])?;
                    run("DELETE FROM requests WHERE id = ?", &[&id])?;
                    // A file that has left quarantine no longer needs its hook. After a retry of rejected
                    // rows, the earlier delivery's accepted rows still need theirs.
                    run("DELETE FROM hooks WHERE id = ? AND NOT ?", &[&earlier, &delivery.rows_only])?;
                }
            }
            Ok(())
        })
    }

    /// The id and hash of the last delivery since `since` that was accepted under `name`.
    pub fn last_accepted_as(
        &self,
        inbound: &str,
        name: &str,
        since: Timestamp,
    ) -> Result<Option<(DeliveryId, Option<String>)>> {
        let sql = format!(
            "SELECT id, coalesce(data_sha256, sha256) FROM deliveries INDEXED BY deliveries_by_name
             WHERE name = ?1 COLLATE NOCASE AND name = ?1 AND {ACCEPTED_SINCE} ORDER BY sequence DESC LIMIT 1"
        );
        self.row(&sql, &[&name, &inbound, &since], |row| Ok((row.take()?, row.take()?)))
    }

    /// The last delivery since `since` that was accepted with these bytes, as its file or as its data.
    pub fn last_accepted_with(&self, inbound: &str, sha256: &str, since: Timestamp) -> Result<Option<DeliveryId>> {
        let sql = format!(
            "SELECT id FROM deliveries NOT INDEXED WHERE sequence IN (
                 SELECT max(sequence) FROM deliveries INDEXED BY deliveries_by_hash WHERE sha256 = ?1 AND {ACCEPTED_SINCE}
                 UNION ALL
                 SELECT max(sequence) FROM deliveries INDEXED BY deliveries_by_data WHERE data_sha256 = ?1 AND {ACCEPTED_SINCE}
             ) ORDER BY sequence DESC LIMIT 1"
        );
        self.row(&sql, &[&sha256, &inbound, &since], Row::take)
    }

    pub fn last_accepted_at(&self, inbound: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT filed_at FROM deliveries WHERE inbound = ? AND outcome != 'quarantined'
                   ORDER BY sequence DESC LIMIT 1";
        self.row(sql, &[&inbound], Row::take)
    }

    /// How many consecutive files, up to the latest that this profile accepted, had a final line end.
    pub fn line_end_streak(&self, inbound: &str, profile: &str) -> Result<u32> {
        let sql = "SELECT streak FROM line_ends WHERE inbound = ? AND profile = ?";
        Ok(self.row(sql, &[&inbound, &profile], Row::take)?.unwrap_or(0))
    }

    /// Whether a delivery after `id`, in its inbound, has stored its own rejected rows at `path`.
    pub fn has_later_rejected_rows_at(&self, id: DeliveryId, path: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM deliveries AS own
                   JOIN deliveries AS later ON later.sequence > own.sequence AND later.inbound = own.inbound
                   JOIN reports ON reports.id = later.id
                   WHERE own.id = ? AND later.outcome = 'partial' AND report ->> '$.delivery.rejected' = ?";
        Ok(self.row(sql, &[&id, &path], |_| Ok(()))?.is_some())
    }

    /// The report with its excerpt.
    pub fn full_report(&self, id: DeliveryId) -> Result<Option<Report>> {
        let sql = "SELECT report, excerpt FROM reports LEFT JOIN excerpts USING (id) WHERE id = ?";
        self.row(sql, &[&id], |row| {
            let report = row.take()?;
            Ok(Report { excerpt: row.take::<Option<_>>()?.unwrap_or_default(), ..report })
        })
    }

    pub fn report(&self, id: DeliveryId) -> Result<Option<Report>> {
        self.row("SELECT report FROM reports WHERE id = ?", &[&id], Row::take)
    }
}
