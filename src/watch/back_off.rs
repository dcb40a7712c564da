//! The wait between attempts that fail.

use std::time::Duration;

/// How long to wait after `failures` consecutive failures.
pub fn back_off(failures: u32) -> Duration {
    Duration::from_millis(125 << failures.min(7)).min(Duration::from_secs(10))
}
