//! Retries and releases on their way from an operator's command to the daemon.

use std::io;

use rusqlite::params;

use super::{Json, Ledger};
use crate::report::{DeliveryId, Release, Report};

/// An operator's wish that a delivery be checked again, or released.
#[derive(Clone, Debug)]
pub struct Request {
    /// The id that the new delivery gets.
    pub id: DeliveryId,
    pub inbound: String,
    pub delivery: DeliveryId,
    pub release: Option<Release>,
}

/// Why a request made no new delivery.
#[derive(Debug)]
pub struct RequestFailure {
    pub cause: String,
    /// Where rejected rows were checked, and none of them passed.
    pub report: Option<Report>,
}

impl Ledger {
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

    pub fn fail_request(&self, id: DeliveryId, cause: &str, report: Option<&Report>) -> io::Result<()> {
        let sql = "UPDATE requests SET failure = ?, report = ? WHERE id = ?";
        self.run(sql, params![cause, report.map(Json), id]).map(drop)
    }

    pub fn request_failure(&self, id: DeliveryId) -> io::Result<Option<RequestFailure>> {
        self.row("SELECT failure, report FROM requests WHERE id = ? AND failure IS NOT NULL", [id], |row| {
            Ok(RequestFailure { cause: row.get(0)?, report: row.get::<_, Option<Json<_>>>(1)?.map(|report| report.0) })
        })
    }

    pub fn drop_request(&self, id: DeliveryId) -> io::Result<()> {
        self.run("DELETE FROM requests WHERE id = ?", [id]).map(drop)
    }
}
