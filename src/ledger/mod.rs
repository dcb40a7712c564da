//! The ledger: past deliveries, and work that is still pending. This is the only SQL.
//!
//! Recovery never depends on it; the work folders hold all that is unfinished.

mod deliveries;
mod error;
mod expectations;
mod hooks;
mod requests;
mod sqlite;
mod store;
mod unlogged;
mod value;

pub use self::deliveries::{Filed, Filter, LineEnd, Summary};
pub use self::error::LedgerError;
pub use self::expectations::DeadlineCursor;
pub use self::hooks::{DroppedHook, PendingHook};
pub use self::requests::{Request, RequestFailure};
pub use self::store::Ledger;
