//! Events, the log that they are written to, and the metrics.

mod emit;
mod event;
mod line;
mod log;
pub mod metrics;
mod queue;
mod stderr;

pub use self::emit::{FiledDelivery, init, log_filings};
pub use self::event::{Deadline, Event, HookSubject, UnfiledDetails};
pub use self::log::set_level;
pub use self::queue::{check_log, flush};
