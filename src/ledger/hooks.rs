//! Hooks that have yet to succeed, and those that an operator has given up.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::error::Result;
use super::store::Ledger;
use super::value::Row;
use intaked_engine::report::DeliveryId;

/// A hook's `due` column counts milliseconds from this instant, so that setting the wall clock changes no wait.
static CLOCK_START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Debug, Serialize)]
pub struct PendingHook {
    pub delivery: DeliveryId,
    pub inbound: String,
    pub file: String,
    pub attempts: u32,
    /// When to try next, or `None` for at once. The value is valid only in the process that runs the inbound's hooks.
    #[serde(skip)]
    pub due: Option<Instant>,
    /// Why the last attempt failed.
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
    /// Up to `limit` pending hooks of an inbound, sorted by filing order or else by due time.
    pub fn pending_hooks(&self, inbound: &str, in_filing_order: bool, limit: u32) -> Result<Vec<PendingHook>> {
        let sql = format!(
            "SELECT id, hooks.inbound, name, attempts, due, cause FROM hooks JOIN deliveries USING (id)
             WHERE hooks.inbound = ? ORDER BY {} hooks.sequence LIMIT ?",
            if in_filing_order { "" } else { "due," }
        );
        self.rows(&sql, &[&inbound, &limit], |row| {
            Ok(PendingHook {
                delivery: row.take()?,
                inbound: row.take()?,
                file: row.take()?,
                attempts: row.take()?,
                due: Some(row.take()?).filter(|due| *due > 0).map(|due| *CLOCK_START + Duration::from_millis(due)),
                cause: row.take()?,
            })
        })
    }

    pub fn count_pending_hooks(&self, inbound: &str) -> Result<usize> {
        self.count("SELECT count(*) FROM hooks WHERE inbound = ?", &[&inbound])
    }

    /// Makes every pending hook due now, because a start or a reload may have removed the cause of a failure.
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

    /// The dropped hooks that the daemon has not logged yet.
    pub fn unlogged_dropped_hooks(&self) -> Result<Vec<DroppedHook>> {
        self.rows(&format!("{} WHERE NOT is_logged", DroppedHook::SELECT), &[], DroppedHook::read)
    }

    pub fn mark_dropped_hook_logged(&self, delivery: DeliveryId) -> Result<()> {
        self.execute("UPDATE dropped_hooks SET is_logged = true WHERE id = ?", &[&delivery])
    }
}
