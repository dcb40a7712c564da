//! Filed deliveries whose event could not be written to the log.

use super::error::Result;
use super::store::Ledger;
use super::value::Row;
use intaked_engine::report::{DeliveryId, Report};

impl Ledger {
    pub fn add_unlogged(&self, inbound: &str, ids: &[DeliveryId]) -> Result<()> {
        let sql = "INSERT INTO unlogged VALUES (?, ?) ON CONFLICT DO NOTHING";
        self.transaction(|database| ids.iter().try_for_each(|id| database.execute(sql, &[id, &inbound]).map(drop)))
    }

    /// The reports of the oldest `limit` unlogged deliveries.
    pub fn unlogged(&self, inbound: &str, limit: u32) -> Result<Vec<Report>> {
        let sql = "SELECT report FROM unlogged JOIN reports USING (id) WHERE inbound = ? ORDER BY unlogged.id LIMIT ?";
        self.rows(sql, &[&inbound, &limit], Row::take)
    }

    pub fn count_unlogged(&self, inbound: &str) -> Result<usize> {
        self.count("SELECT count(*) FROM unlogged WHERE inbound = ?", &[&inbound])
    }

    pub fn remove_unlogged(&self, ids: &[DeliveryId]) -> Result<()> {
        let sql = "DELETE FROM unlogged WHERE id = ?";
        self.transaction(|database| ids.iter().try_for_each(|id| database.execute(sql, &[id]).map(drop)))
    }
}
