//! Filed deliveries whose event the log could not take.

use std::io;

use rusqlite::{TransactionBehavior, params};

use super::{Json, Ledger};
use crate::report::{DeliveryId, Report};

impl Ledger {
    pub fn add_unlogged(&self, inbound: &str, ids: &[DeliveryId]) -> io::Result<()> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for id in ids {
                transaction
                    .prepare_cached("INSERT OR IGNORE INTO unlogged VALUES (?, ?)")?
                    .execute(params![id, inbound])?;
            }
            transaction.commit()
        })
    }

    /// The reports of the first `limit`.
    pub fn unlogged(&self, inbound: &str, limit: u32) -> io::Result<Vec<Report>> {
        let sql =
            "SELECT report FROM unlogged JOIN reports USING (id) WHERE inbound = ? ORDER BY unlogged.rowid LIMIT ?";
        self.rows(sql, params![inbound, limit], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }

    pub fn count_unlogged(&self, inbound: &str) -> io::Result<usize> {
        let count = self.row("SELECT count(*) FROM unlogged WHERE inbound = ?", [inbound], |row| row.get(0))?;
        Ok(count.unwrap_or(0))
    }

    pub fn remove_unlogged(&self, ids: &[DeliveryId]) -> io::Result<()> {
        self.run("DELETE FROM unlogged WHERE id IN (SELECT value FROM json_each(?))", [Json(ids)]).map(drop)
    }
}
