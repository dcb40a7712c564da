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
    /// The hook of a missed deadline has an id of its own here.
    pub delivery: DeliveryId,
    pub inbound: String,
    /// For a missed deadline, the glob of the expected file.
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<MissedDeadline>,
    pub attempts: u32,
    /// When to try next, or `None` for at once. The value is valid only in the process that runs the inbound's hooks.
    #[serde(skip)]
    pub due: Option<Instant>,
    /// Why the last attempt failed.
    pub cause: Option<String>,
}

/// What `on_missing` runs for.
#[derive(Clone, Debug, Serialize)]
pub struct MissedDeadline {
    /// The expectation's glob.
    pub expected: String,
    pub due: Timestamp,
}

impl MissedDeadline {
    fn read(row: &mut Row) -> Result<Option<Self>> {
        Ok(row.take::<Option<_>>()?.zip(row.take()?).map(|(expected, due)| Self { expected, due }))
    }
}

impl PendingHook {
    const SELECT: &str = "SELECT id, hooks.inbound, coalesce(name, expected), expected, deadline, attempts, due, cause
                          FROM hooks LEFT JOIN deliveries USING (id) WHERE coalesce(name, expected) IS NOT NULL";

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            delivery: row.take()?,
            inbound: row.take()?,
            file: row.take()?,
            missed: MissedDeadline::read(row)?,
            attempts: row.take()?,
            due: Some(row.take()?).filter(|due| *due > 0).map(|due| *CLOCK_START + Duration::from_millis(due)),
            cause: row.take()?,
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct DroppedHook {
    pub delivery: DeliveryId,
    pub inbound: String,
    pub by: String,
    pub reason: String,
    pub at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<MissedDeadline>,
}

impl DroppedHook {
    const SELECT: &str = "SELECT id, inbound, dropped_by, reason, dropped_at, expected, deadline FROM dropped_hooks";

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            delivery: row.take()?,
            inbound: row.take()?,
            by: row.take()?,
            reason: row.take()?,
            at: row.take()?,
            missed: MissedDeadline::read(row)?,
        })
    }
}

impl Ledger {
    /// Up to `limit` pending hooks of an inbound: those of missed deadlines, and then the others in filing order.
    pub fn pending_hooks(&self, inbound: &str, limit: u32) -> Result<Vec<PendingHook>> {
        let sql = format!("{} AND hooks.inbound = ? ORDER BY hooks.sequence, id LIMIT ?", PendingHook::SELECT);
        self.rows(&sql, &[&inbound, &limit], PendingHook::read)
    }

    /// The hook that is due first. With `in_filing_order`, a delivery's hook waits for those of earlier
    /// deliveries. The hook of a missed deadline waits for none, and holds up none.
    pub fn next_hook(&self, inbound: &str, in_filing_order: bool) -> Result<Option<PendingHook>> {
        let may_run =
            "AND hooks.sequence <= coalesce((SELECT min(sequence) FROM hooks WHERE inbound = ?1 AND sequence >= 0), 0)";
        let sql = format!(
            "{} AND hooks.inbound = ?1 {} ORDER BY due, hooks.sequence, id LIMIT 1",
            PendingHook::SELECT,
            if in_filing_order { may_run } else { "" }
        );
        self.row(&sql, &[&inbound], PendingHook::read)
    }

    /// The first few pending hooks whose id starts with `prefix`.
    pub fn hooks_with_id_prefix(&self, prefix: &str) -> Result<Vec<PendingHook>> {
        let sql = format!("{} AND id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 5", PendingHook::SELECT);
        self.rows(&sql, &[&prefix.to_ascii_uppercase()], PendingHook::read)
    }

    pub fn count_pending_hooks(&self, inbound: &str) -> Result<usize> {
        self.count("SELECT count(*) FROM hooks WHERE inbound = ?", &[&inbound])
    }

    /// Makes every pending hook due now, because a start or a reload may have removed the cause of a failure.
    pub fn make_hooks_due(&self, inbound: &str) -> Result<()> {
        self.execute("UPDATE hooks SET due = 0 WHERE inbound = ? AND due > 0", &[&inbound]).map(drop)
    }

    pub fn hook_succeeded(&self, delivery: DeliveryId) -> Result<()> {
        self.transaction(|database| {
            let sql =
                "INSERT INTO finished_hooks SELECT id, attempts + 1, ? FROM hooks WHERE id = ? AND expected IS NULL";
            database.execute(sql, &[&Timestamp::now(), &delivery])?;
            database.execute("DELETE FROM hooks WHERE id = ?", &[&delivery]).map(drop)
        })
    }

    /// When the delivery's hook succeeded, and at which attempt.
    pub fn finished_hook(&self, delivery: DeliveryId) -> Result<Option<(Timestamp, u32)>> {
        let sql = "SELECT finished_at, attempts FROM finished_hooks WHERE id = ?";
        self.row(sql, &[&delivery], |row| Ok((row.take()?, row.take()?)))
    }

    pub fn hook_failed(&self, delivery: DeliveryId, cause: &str, wait: Duration) -> Result<()> {
        let due = (CLOCK_START.elapsed() + wait).as_millis() as u64;
        let sql = "UPDATE hooks SET attempts = attempts + 1, cause = ?, due = ? WHERE id = ?";
        self.execute(sql, &[&cause, &due, &delivery]).map(drop)
    }

    /// Returns whether the hook was still pending.
    pub fn drop_hook(&self, DroppedHook { delivery, by, reason, at, .. }: &DroppedHook) -> Result<bool> {
        self.transaction(|transaction| {
            let sql = "INSERT INTO dropped_hooks (id, inbound, dropped_by, reason, dropped_at, expected, deadline)
                       SELECT id, inbound, ?, ?, ?, expected, deadline FROM hooks WHERE id = ?";
            transaction.execute(sql, &[&by, &reason, at, &delivery])?;
            Ok(transaction.execute("DELETE FROM hooks WHERE id = ?", &[&delivery])? == 1)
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
        self.execute("UPDATE dropped_hooks SET is_logged = true WHERE id = ?", &[&delivery]).map(drop)
    }
}
