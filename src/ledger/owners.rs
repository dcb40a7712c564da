//! Taking an inbound over, and giving it up. Each takeover starts a new epoch.

use super::error::{LedgerError, Result};
use super::store::{Fence, Ledger};
use super::value::{Params, Row};

/// The start of an epoch.
pub struct NewEpoch<'a> {
    pub fence: &'a Fence,
    /// The epoch that the inbound must still be in.
    pub after: u64,
    pub folders: Vec<String>,
}

impl Ledger {
    /// Starts all of the epochs, or none. Returns for each inbound the oldest epoch that may still have folders.
    pub fn start_epochs(&self, epochs: &[NewEpoch<'_>]) -> Result<Vec<u64>> {
        // A host that froze in the middle of a statement is not idle, so no timeout ends its transaction. `xmax` is
        // the transaction that has locked the row.
        let end_blocker =
            "SELECT pg_terminate_backend(pid) FROM owners JOIN pg_stat_activity ON backend_xid = owners.xmax
                           WHERE inbound = ? AND epoch = ? AND xact_start < now() - interval '1 second'";
        let swap = "INSERT INTO owners (inbound, epoch, host, folders) VALUES (?1, ?2, ?3, ?4)
                    ON CONFLICT (inbound) DO UPDATE SET epoch = ?2, host = ?3, folders = ?4 WHERE owners.epoch = ?5
                    RETURNING oldest_epoch";
        // A host with another config may know the same folders under another name.
        let rival = r"SELECT name, inbound FROM owners JOIN offers USING (host, inbound) JOIN live_hosts ON id = host
                      WHERE is_ready AND host != ? AND string_to_array(folders, E'\n') && string_to_array(?, E'\n')";
        self.transaction(|database| {
            database.execute("SET LOCAL lock_timeout = '2s'", &[])?;
            let start = |NewEpoch { fence: Fence { inbound, epoch, host, .. }, after, folders }: &NewEpoch<'_>| {
                database.execute(end_blocker, &[inbound, after])?;
                let values: Params<'_> = &[inbound, epoch, host, &folders.join("\n"), after];
                database.row(swap, values, Row::take)?.ok_or(LedgerError::Deposed)
            };
            let oldest_epochs = epochs.iter().map(start).collect::<Result<_>>()?;
            for NewEpoch { fence, folders, .. } in epochs {
                let refusal = |row: &mut Row| Ok(LedgerError::FolderInUse { host: row.take()?, inbound: row.take()? });
                database.row(rival, &[&fence.host, &folders.join("\n")], refusal)?.map_or(Ok(()), Err)?;
            }
            Ok(oldest_epochs)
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
