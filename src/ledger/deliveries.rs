//! What filing needs to know of earlier deliveries.

use intaked_engine::report::{DeliveryId, Report};
use jiff::Timestamp;

use super::error::Result;
use super::store::Ledger;
use super::value::{Row, like_literal, to_json};

/// The deliveries of which a new file can be a duplicate.
const ACCEPTED_SINCE: &str = "inbound = ?2 AND received_at >= ?3 AND outcome != 'quarantined' AND NOT rows_only";

impl Ledger {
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
        let sql = r"SELECT report FROM deliveries AS own
                    JOIN deliveries AS later ON later.sequence > own.sequence AND later.inbound = own.inbound
                    JOIN reports ON reports.id = later.id
                    WHERE own.id = ? AND later.outcome = 'partial' AND report LIKE ? ESCAPE '\'";
        let mentions_path = format!("%{}%", like_literal(&to_json(&path)));
        let stores_at_path =
            |row: &mut Row| Ok(row.take::<Report>()?.delivery.filter(|later| later.rejected.as_deref() == Some(path)));
        Ok(self.read(|database| database.find(sql, &[&id, &mentions_path], stores_at_path))?.is_some())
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
