//! Sends each event to the log and to its metric together, so that the two cannot drift apart.

use std::collections::BTreeSet;
use std::io;

use intaked_engine::report::{Delivery, DeliveryId, Report};
use parking_lot::Mutex;

use super::event::{self, Event};
use super::queue::{self, LogStalled, check_log, flush};
use super::{log, metrics};
use crate::config::Log;

pub fn init(log: Log) -> io::Result<()> {
    log::install_subscriber(log)?;
    queue::start_writer()
}

impl Event<'_> {
    /// Counts the event, and queues its log line. This never blocks.
    pub fn emit(self) {
        let line = self.line();
        metrics::count_event(line.event, line.fields.inbound.as_deref().unwrap_or_default());
        queue::push(line, true);
    }
}

pub struct FiledDelivery<'a> {
    pub report: &'a Report,
    pub delivery: &'a Delivery,
    pub report_path: std::path::PathBuf,
}

/// Logs the events of filed deliveries, and waits until they are written. After an error the caller must keep
/// the deliveries and call again; a line that is still in the queue is not queued twice.
pub fn log_filings(filings: &[FiledDelivery<'_>]) -> Result<(), LogStalled> {
    static QUEUED: Mutex<BTreeSet<DeliveryId>> = Mutex::new(BTreeSet::new());
    check_log()?;
    for FiledDelivery { report, delivery, report_path } in filings {
        let is_new = QUEUED.lock().insert(delivery.id);
        if is_new {
            queue::push(event::filed(report, delivery, report_path), false);
        }
    }
    flush()?;
    let mut queued = QUEUED.lock();
    for filing in filings {
        queued.remove(&filing.delivery.id);
    }
    Ok(())
}
