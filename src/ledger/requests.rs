//! Retries and releases on their way from an operator's command to the daemon.

use super::error::Result;
use super::store::Ledger;
use super::value::{Params, Row};
use intaked_engine::report::{DeliveryId, Release, Report};

/// An operator's request to check a delivery again, or to release it.
#[derive(Clone, Debug)]
pub struct Request {
    /// The id that the new delivery gets.
    pub id: DeliveryId,
    pub inbound: String,
    pub delivery: DeliveryId,
    pub release: Option<Release>,
}

impl Request {
    /// Whether it is about a delivery that waits for its turn in a series, and so keeps its id.
    pub fn ends_wait(&self) -> bool {
        self.id == self.delivery
    }
}

/// Why a request made no new delivery.
#[derive(Debug)]
pub struct RequestFailure {
    pub cause: String,
    /// The report of the check, if rejected rows were retried and none of them passed.
    pub report: Option<Report>,
}

impl Ledger {
    pub fn add_request(&self, request: &Request) -> Result<()> {
        let values: Params<'_> = &[&request.id, &request.inbound, &request.delivery, &request.release];
        let sql = "INSERT INTO requests (id, inbound, delivery, release) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (id) DO UPDATE SET release = ?4, taken = false, failure = NULL, report = NULL";
        self.execute(sql, values).map(drop)
    }

    pub fn pending_requests(&self) -> Result<Vec<Request>> {
        self.rows("SELECT id, inbound, delivery, release FROM requests WHERE NOT taken ORDER BY id", &[], |row| {
            Ok(Request { id: row.take()?, inbound: row.take()?, delivery: row.take()?, release: row.take()? })
        })
    }

    /// Marks the request as taken. Returns `true` to the first caller only.
    pub fn take_request(&self, id: DeliveryId) -> Result<bool> {
        let sql = "UPDATE requests SET taken = true WHERE id = ? AND NOT taken";
        Ok(self.execute(sql, &[&id])? == 1)
    }

    /// The inbound's requests that were taken, and have neither failed nor made a delivery.
    pub fn taken_requests(&self, inbound: &str) -> Result<Vec<DeliveryId>> {
        self.rows("SELECT id FROM requests WHERE inbound = ? AND taken AND failure IS NULL", &[&inbound], Row::take)
    }

    pub fn fail_request(&self, id: DeliveryId, cause: &str, report: Option<&Report>) -> Result<()> {
        let sql = "UPDATE requests SET failure = ?, report = ? WHERE id = ?";
        self.execute(sql, &[&cause, &report, &id]).map(drop)
    }

    pub fn request_failure(&self, id: DeliveryId) -> Result<Option<RequestFailure>> {
        self.row("SELECT failure, report FROM requests WHERE id = ? AND failure IS NOT NULL", &[&id], |row| {
            Ok(RequestFailure { cause: row.take()?, report: row.take()? })
        })
    }

    pub fn drop_request(&self, id: DeliveryId) -> Result<()> {
        self.execute("DELETE FROM requests WHERE id = ?", &[&id]).map(drop)
    }
}
