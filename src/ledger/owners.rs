//! Taking an inbound over, and giving it up. Each takeover starts a new epoch.

use super::error::{LedgerError, Result};
use super::store::{Fence, Ledger};
use super::value::{Params, Row};

impl Ledger {
    /// Starts each fence's epoch, provided that its inbound is still in the epoch that stands beside it. Either
    /// all start or none does. Returns for each inbound the oldest epoch that may still have folders.
    pub fn start_epochs(&self, changes: &[(u64, Fence)]) -> Result<Vec<u64>> {
        // A host that froze in the middle of a statement is not idle, so no timeout ends its transaction. `xmax` is
        // the transaction that has locked the row.
        let end_blocker =
            "SELECT pg_terminate_backend(pid) FROM owners JOIN pg_stat_activity ON backend_xid = owners.xmax
                           WHERE inbound = ? AND epoch = ? AND xact_start < now() - interval '1 second'";
        let swap = "INSERT INTO owners (inbound, epoch, host) VALUES (?1, ?2, ?3)
                    ON CONFLICT (inbound) DO UPDATE SET epoch = ?2, host = ?3 WHERE owners.epoch = ?4
                    RETURNING oldest_epoch";
        self.transaction(|database| {
            database.execute("SET LOCAL lock_timeout = '2s'", &[])?;
            let start = |(seen, Fence { inbound, epoch, host, .. }): &(u64, Fence)| {
                database.execute(end_blocker, &[inbound, seen])?;
                let values: Params<'_> = &[inbound, epoch, host, seen];
                database.row(swap, values, Row::take)?.ok_or(LedgerError::Deposed)
            };
            changes.iter().map(start).collect()
        })
    }

    /// Notes that only the current epoch has folders now. Call this on the fenced handle.
    pub fn finish_takeover(&self, inbound: &str, network_paths: &Vec<String>) -> Result<()> {
        let sql = "UPDATE owners SET oldest_epoch = epoch, network_paths = ? WHERE inbound = ?";
        self.execute(sql, &[network_paths, &inbound]).map(drop)
    }

    /// Frees the inbound for another host. Call this on the fenced handle.
    pub fn give_up(&self, inbound: &str) -> Result<()> {
        self.execute("UPDATE owners SET host = NULL WHERE inbound = ?", &[&inbound]).map(drop)
    }
}

#[cfg(test)]
impl Ledger {
    pub fn forget_everything(&self) {
        for table in ["deliveries", "reports", "excerpts", "owners"] {
            self.execute(&format!("DELETE FROM {table}"), &[]).unwrap();
        }
    }
}
