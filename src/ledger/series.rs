//! Where each series stands. [`Ledger::record`] moves a series on, in the delivery's own transaction.

use super::error::Result;
use super::store::Ledger;
use super::value::Row;

impl Ledger {
    /// The number that is due. `None` until a delivery has started the series.
    pub fn next_in_series(&self, inbound: &str, glob: &str) -> Result<Option<u64>> {
        let sql = "SELECT number + 1 FROM series WHERE inbound = ? AND glob = ? AND number IS NOT NULL
                   ORDER BY sequence DESC LIMIT 1";
        self.row(sql, &[&inbound, &glob], Row::take)
    }

    /// The numbers of records in the series' last `limit` accepted deliveries.
    pub fn recent_volumes(&self, inbound: &str, glob: &str, limit: u32) -> Result<Vec<u64>> {
        let sql = "SELECT records FROM series WHERE inbound = ? AND glob = ? ORDER BY sequence DESC LIMIT ?";
        self.rows(sql, &[&inbound, &glob, &limit], Row::take)
    }
}
