//! Hooks that have yet to succeed, and those that an operator has given up.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::error::Result;
use super::store::Ledger;
use super::value::Row;
use intaked_engine::report::DeliveryId;

/// A hook's `due` counts milliseconds from here, so that setting the wall clock changes no wait.
static CLOCK_START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Debug, Serialize)]
pub struct PendingHook {
    pub delivery: DeliveryId,
    pub inbound: String,
    pub file: String,
    pub attempts: u32,
    /// It means something only to the process that runs the inbound's hooks.
    #[serde(skip)]
    pub due: Instant,
    /// Of the last failure.
    pub cause: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DroppedHook {
    pub delivery: DeliveryId,
    pub inbound: String,
    pub by: String,
    pub reason: String,
    pub at: Timestamp,
}

impl DroppedHook {
    const SELECT: &str = "SELECT id, inbound, dropped_by, reason, dropped_at FROM dropped_hooks";

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self { delivery: row.take()?, inbound: row.take()?, by: row.take()?, reason: row.take()?, at: row.take()? })
    }
}

impl Ledger {
    /// The first `limit` of an inbound's hooks: in the order of filing, or else those due first.
    pub fn pending_hooks(&self, inbound: &str, in_filing_order: bool, limit: u32) -> Result<Vec<PendingHook>> {
        let sql = format!(
            "SELECT id, hooks.inbound, name, attempts, due, cause FROM hooks JOIN deliveries USING (id)
             WHERE hooks.inbound = ? ORDER BY {} hooks.sequence LIMIT ?",
            if in_filing_order { "" } else { "due," }
        );
        self.rows(&sql, &[&inbound, &limit], |row| {
            let (delivery, inbound, file, attempts) = (row.take()?, row.take()?, row.take()?, row.take()?);
            let due = *CLOCK_START + Duration::from_millis(row.take()?);
            Ok(PendingHook { delivery, inbound, file, attempts, due, cause: row.take()? })
        })
    }

    pub fn count_pending_hooks(&self, inbound: &str) -> Result<usize> {
        self.count("SELECT count(*) FROM hooks WHERE inbound = ?", &[&inbound])
    }

    /// After a start or a reload, the cause of a hook's failing may be gone.
    pub fn make_hooks_due(&self, inbound: &str) -> Result<()> {
        self.execute("UPDATE hooks SET due = 0 WHERE inbound = ? AND due > 0", &[&inbound])
    }

    pub fn hook_succeeded(&self, delivery: DeliveryId) -> Result<()> {
        self.execute("DELETE FROM hooks WHERE id = ?", &[&delivery])
    }

    pub fn hook_failed(&self, delivery: DeliveryId, cause: &str, wait: Duration) -> Result<()> {
        let due = (CLOCK_START.elapsed() + wait).as_millis() as u64;
        let sql = "UPDATE hooks SET attempts = attempts + 1, cause = ?, due = ? WHERE id = ?";
        self.execute(sql, &[&cause, &due, &delivery])
    }

    /// Returns whether the hook was still pending.
    pub fn drop_hook(&self, DroppedHook { delivery, inbound, by, reason, at }: &DroppedHook) -> Result<bool> {
        self.transaction(|transaction| {
            let was_pending = transaction.execute("DELETE FROM hooks WHERE id = ?", &[&delivery])? == 1;
            if was_pending {
                let sql =
                    "INSERT INTO dropped_hooks (id, inbound, dropped_by, reason, dropped_at) VALUES (?, ?, ?, ?, ?)";
                transaction.execute(sql, &[&delivery, &inbound, &by, &reason, at])?;
            }
            Ok(was_pending)
        })
    }

    pub fn dropped_hook(&self, delivery: DeliveryId) -> Result<Option<DroppedHook>> {
        self.row(&format!("{} WHERE id = ?", DroppedHook::SELECT), &[&delivery], DroppedHook::read)
    }

    /// Those that the daemon has yet to log.
    pub fn newly_dropped_hooks(&self) -> Result<Vec<DroppedHook>> {
        self.rows(&format!("{} WHERE NOT is_logged", DroppedHook::SELECT), &[], DroppedHook::read)
    }

    pub fn dropped_hook_is_logged(&self, delivery: DeliveryId) -> Result<()> {
        self.execute("UPDATE dropped_hooks SET is_logged = true WHERE id = ?", &[&delivery])
    }
}
