//! One event as it is written.

use intaked_engine::report::DeliveryId;
use jiff::Timestamp;
use tracing::Level;

pub struct LogLine {
    pub level: Level,
    pub event: &'static str,
    pub message: String,
    pub fields: LogFields,
}

#[derive(Default)]
pub struct LogFields {
    pub inbound: Option<String>,
    pub delivery: Option<DeliveryId>,
    pub file: Option<String>,
    pub size: Option<u64>,
    pub sha256: Option<String>,
    pub report: Option<String>,
    pub reason: Option<&'static str>,
    pub findings: Option<u64>,
    pub cause: Option<String>,
    /// The glob of the expectation that a deadline event is about.
    pub expected: Option<String>,
    pub due: Option<Timestamp>,
}
