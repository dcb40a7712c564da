//! Where each series stands. [`Ledger::record`] moves a series on, in the delivery's own transaction.

use jiff::Timestamp;

use super::error::Result;
use super::store::Ledger;
use super::value::Row;

/// Adds the delivery `?4`, with the number `?3`, to the series `?2` of the inbound `?1`.
pub(super) const MOVE_ON: &str = "
    INSERT INTO series
    SELECT ?1, ?2, deliveries.sequence, ?3, deliveries.records,
           CASE WHEN ?3 <= last.number THEN coalesce(last.resumes_at, last.number + 1) END,
           CASE WHEN ?3 <= last.number THEN received_at WHEN ?3 >= last.resumes_at THEN NULL ELSE last.went_back_at END
    FROM deliveries LEFT JOIN (
        SELECT * FROM series WHERE inbound = ?1 AND glob = ?2 AND number IS NOT NULL ORDER BY sequence DESC LIMIT 1
    ) AS last ON true
    WHERE id = ?4";

/// The release of a used number starts a new count, or only corrects one file. The next delivery shows which.
#[derive(Clone, Copy, Debug)]
pub struct SeriesPosition {
    pub next: u64,
    /// Right after such a release, the number that was due before it. It is due as well.
    pub resumes_at: Option<u64>,
    /// When the current count began with such a release.
    pub went_back_at: Option<Timestamp>,
}

impl Ledger {
    /// `None` until a delivery has started the series.
    pub fn series_position(&self, inbound: &str, glob: &str) -> Result<Option<SeriesPosition>> {
        let sql = "SELECT number + 1, resumes_at, went_back_at FROM series
                   WHERE inbound = ? AND glob = ? AND number IS NOT NULL ORDER BY sequence DESC LIMIT 1";
        self.row(sql, &[&inbound, &glob], |row| {
            Ok(SeriesPosition { next: row.take()?, resumes_at: row.take()?, went_back_at: row.take()? })
        })
    }

    /// The numbers of records in the series' last `limit` accepted deliveries.
    pub fn recent_volumes(&self, inbound: &str, glob: &str, limit: u32) -> Result<Vec<u64>> {
        let sql = "SELECT records FROM series WHERE inbound = ? AND glob = ? ORDER BY sequence DESC LIMIT ?";
        self.rows(sql, &[&inbound, &glob, &limit], Row::take)
    }
}
