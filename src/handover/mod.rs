//! One synchronous state machine from claim to event. The daemon, `--once`, `retry` and recovery
//! all use it.
//!
//! `sequence.rs` has the order of the steps, and `state.rs` the states that an entry passes through.
//! `docs/guarantees.md` shows what each state looks like on disk. On several hosts the steps are the same, and
//! `epoch.rs` says what keeps a deposed owner from taking them.

mod check;
mod checksum;
mod claim;
mod decide;
mod entry;
mod epoch;
mod fence;
mod filer;
mod folders;
mod inspect;
mod journal;
mod mounts;
mod names;
mod publish;
mod recover;
mod request;
mod request_error;
mod reservation;
mod rows;
mod sequence;
mod series;
mod stage;
mod state;
mod stored;
mod takeover;
mod task;
#[cfg(test)]
mod tests;
mod ticket;
mod truncation;
mod validate;

pub use self::entry::{Delay, Entry};
pub use self::epoch::Epoch;
pub use self::filer::{Filer, SeriesProgress, Task, TaskResult};
pub use self::folders::{OpenError, make_folders};
pub use self::inspect::{inspect, orphans};
pub use self::mounts::{check_mounts, probe_mounts};
pub use self::names::{current_paths, trusted_receipt_path};
pub use self::publish::log_unlogged;
pub use self::request::{request_for, request_for_waiting};
pub use self::request_error::RequestError;
pub use self::stored::{StoredFile, open_stored};
pub use self::takeover::take_over;
