//! Events and scans in, ready files out.
//!
//! File-system events only trigger a check, as no event proves that a file is complete. [`Tracker`] decides
//! readiness from the file's own metadata. It does no I/O, and the caller passes in the time.

mod back_off;
mod batch;
mod events;
mod ready;
pub mod scan;
#[cfg(test)]
mod tests;
mod tracker;

pub use self::back_off::back_off;
pub use self::batch::{BATCH_BYTES, BATCH_FILES, ClaimResult, Lane, Name, ReadyFile, SettledFile};
pub use self::events::{FileEventQueue, FolderWatcher};
pub use self::tracker::Tracker;
