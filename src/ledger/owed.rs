//! What is still to be done or to be told: hooks, operators' requests, deadlines and notes.

use std::io;

use jiff::Timestamp;
use rusqlite::{OptionalExtension, Params, Row, TransactionBehavior, params};
use serde::Serialize;

use super::{Json, Ledger, Millis};
use crate::report::{DeliveryId, Release};

#[derive(Clone, Debug, Serialize)]
pub struct OwedHook {
    pub delivery: DeliveryId,
    pub attempts: u32,
    #[serde(skip)]
    pub due: Timestamp,
    /// Of the last failure.
    pub cause: Option<String>,
}

/// An operator's wish that a quarantined delivery be checked again, or released.
#[derive(Clone, Debug)]
pub struct Request {
    /// The id that the new delivery gets.
    pub id: DeliveryId,
    pub inbound: String,
    pub delivery: DeliveryId,
    pub release: Option<Release>,
}

/// How far an expectation has been judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Judged {
    pub until: Timestamp,
    pub overdue_since: Option<Timestamp>,
}

/// Why a file is not filed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub name: String,
    pub cause: String,
    pub stuck: bool,
    pub deferred: bool,
}

impl Ledger {
    fn run(&self, sql: &str, values: impl Params) -> io::Result<usize> {
        self.with(|connection| connection.prepare_cached(sql)?.execute(values))
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> io::Result<Vec<T>> {
        self.with(|connection| connection.prepare_cached(sql)?.query_map(values, read)?.collect())
    }

    /// The `limit` hooks that are due first.
    pub fn owed_hooks(&self, inbound: &str, limit: u32) -> io::Result<Vec<OwedHook>> {
        let sql = "SELECT id, attempts, due, cause FROM hooks WHERE inbound = ? ORDER BY due, id LIMIT ?";
        self.rows(sql, params![inbound, limit], |row| {
            Ok(OwedHook {
                delivery: row.get(0)?,
                attempts: row.get(1)?,
                due: row.get::<_, Millis>(2)?.0,
                cause: row.get(3)?,
            })
        })
    }

    pub fn count_owed_hooks(&self, inbound: &str) -> io::Result<usize> {
        self.with(|connection| {
            connection
                .prepare_cached("SELECT count(*) FROM hooks WHERE inbound = ?")?
                .query_one([inbound], |row| row.get(0))
        })
    }

    /// After a start or a reload, the cause of a hook's failing may be gone.
    pub fn make_hooks_due(&self, inbound: &str) -> io::Result<()> {
        self.run("UPDATE hooks SET due = 0 WHERE inbound = ? AND due > 0", [inbound]).map(drop)
    }

    pub fn hook_succeeded(&self, delivery: DeliveryId) -> io::Result<()> {
        self.run("DELETE FROM hooks WHERE id = ?", [delivery]).map(drop)
    }

    pub fn hook_failed(&self, delivery: DeliveryId, cause: &str, due: Timestamp) -> io::Result<()> {
        self.run(
            "UPDATE hooks SET attempts = attempts + 1, cause = ?, due = ? WHERE id = ?",
            params![cause, Millis(due), delivery],
        )
        .map(drop)
    }

    pub fn add_request(&self, request: &Request) -> io::Result<()> {
        let values = params![request.id, request.inbound, request.delivery, request.release.as_ref().map(Json)];
        self.run("INSERT INTO requests (id, inbound, delivery, release) VALUES (?, ?, ?, ?)", values).map(drop)
    }

    pub fn open_requests(&self) -> io::Result<Vec<Request>> {
        self.rows("SELECT id, inbound, delivery, release FROM requests WHERE NOT taken ORDER BY id", [], |row| {
            let release = row.get::<_, Option<Json<_>>>(3)?.map(|release| release.0);
            Ok(Request { id: row.get(0)?, inbound: row.get(1)?, delivery: row.get(2)?, release })
        })
    }

    /// Whether the request was still there to be taken. Only one caller ever hears yes.
    pub fn take_request(&self, id: DeliveryId) -> io::Result<bool> {
        Ok(self.run("UPDATE requests SET taken = true WHERE id = ? AND NOT taken", [id])? == 1)
    }

    pub fn fail_request(&self, id: DeliveryId, failure: &str) -> io::Result<()> {
        self.run("UPDATE requests SET failure = ? WHERE id = ?", params![failure, id]).map(drop)
    }

    pub fn request_failure(&self, id: DeliveryId) -> io::Result<Option<String>> {
        Ok(self.rows("SELECT failure FROM requests WHERE id = ?", [id], |row| row.get(0))?.pop().flatten())
    }

    pub fn drop_request(&self, id: DeliveryId) -> io::Result<()> {
        self.run("DELETE FROM requests WHERE id = ?", [id]).map(drop)
    }

    pub fn judged(&self, inbound: &str, key: &str) -> io::Result<Option<Judged>> {
        let sql = "SELECT judged_until, overdue_since FROM expectations WHERE inbound = ? AND key = ?";
        let read = |row: &Row<'_>| {
            Ok(Judged {
                until: row.get::<_, Millis>(0)?.0,
                overdue_since: row.get::<_, Option<Millis>>(1)?.map(|time| time.0),
            })
        };
        self.with(|connection| connection.prepare_cached(sql)?.query_row([inbound, key], read).optional())
    }

    pub fn set_judged(&self, inbound: &str, key: &str, judged: Judged) -> io::Result<()> {
        let values = params![inbound, key, Millis(judged.until), judged.overdue_since.map(Millis)];
        self.run("INSERT OR REPLACE INTO expectations VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// So that an expectation which is put back one day is not judged on the time in between.
    pub fn keep_expectations(&self, inbound: &str, keys: &[String]) -> io::Result<()> {
        self.run(
            "DELETE FROM expectations WHERE inbound = ? AND key NOT IN (SELECT value FROM json_each(?))",
            params![inbound, Json(keys)],
        )
        .map(drop)
    }

    pub fn notes(&self, inbound: &str) -> io::Result<Vec<Note>> {
        self.rows("SELECT name, cause, stuck, deferred FROM notes WHERE inbound = ?", [inbound], |row| {
            Ok(Note { name: row.get(0)?, cause: row.get(1)?, stuck: row.get(2)?, deferred: row.get(3)? })
        })
    }

    pub fn set_notes(&self, inbound: &str, notes: &[Note]) -> io::Result<()> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute("DELETE FROM notes WHERE inbound = ?", [inbound])?;
            for Note { name, cause, stuck, deferred } in notes {
                transaction
                    .prepare_cached("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?)")?
                    .execute(params![inbound, name, cause, stuck, deferred])?;
            }
            transaction.commit()
        })
    }
}
