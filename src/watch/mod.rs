//! Events and scans in, ready files out.
//!
//! No event proves that a file is whole, so events only nominate names, and looking at them is
//! the truth. [`Tracker`] decides; it does no I/O and is told the time.

mod events;
pub mod look;
mod ready;
#[cfg(test)]
mod tests;
mod tracker;

use std::time::Duration;

pub use self::events::{Events, Hint, Hints};
pub use self::ready::{BATCH_BYTES, BATCH_FILES, Lane, Ready, Seen};
pub use self::tracker::{Name, Returned, Tracker};

/// How long to wait after so many failures in a row.
pub fn back_off(failures: u32) -> Duration {
    Duration::from_millis(125 << failures.min(7)).min(Duration::from_secs(10))
}
