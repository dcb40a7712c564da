//! One event as it is written.

use intaked_engine::report::DeliveryId;
use jiff::Timestamp;
use tracing::Level;

pub struct Line {
    pub level: Level,
    pub event: &'static str,
    pub message: String,
    pub fields: Fields,
}

#[derive(Default)]
pub struct Fields {
    pub inbound: Option<String>,
    pub delivery: Option<DeliveryId>,
    pub file: Option<String>,
    pub size: Option<u64>,
    pub sha256: Option<String>,
    pub report: Option<String>,
    pub reason: Option<&'static str>,
    pub findings: Option<u64>,
    pub cause: Option<String>,
    pub expected: Option<String>,
    pub due: Option<Timestamp>,
}
