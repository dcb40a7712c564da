//! The ledger: past deliveries, and work that is still pending. No other module contains SQL.
//!
//! Crash recovery never depends on the ledger, because the work folders hold every unfinished delivery.

mod deliveries;
mod error;
mod expectations;
mod history;
mod hooks;
mod requests;
mod series;
mod sqlite;
mod store;
mod unlogged;
mod users;
mod value;

pub use self::deliveries::{LineEnd, NewDelivery};
pub use self::error::LedgerError;
pub use self::expectations::DeadlineCursor;
pub use self::history::{DailyCount, DeliverySummary, HistoryFilter};
pub use self::hooks::{DroppedHook, MissedDeadline, PendingHook};
pub use self::requests::{Request, RequestFailure};
pub use self::series::SeriesPosition;
pub use self::store::Ledger;
pub use self::users::{Role, User};
