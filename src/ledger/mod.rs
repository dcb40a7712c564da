//! The ledger: past deliveries, and work that is still pending. No other module contains SQL.
//!
//! It is a SQLite file on a single host, and a PostgreSQL database where several hosts share the folders. The work
//! folders hold every unfinished delivery, so a lost ledger loses no file.

mod database;
mod deliveries;
mod error;
mod expectations;
mod history;
mod hooks;
mod hosts;
mod import;
mod notes;
mod owners;
mod postgres;
mod record;
mod requests;
mod series;
mod sqlite;
mod store;
mod unlogged;
mod users;
mod value;

pub use self::error::LedgerError;
pub use self::expectations::DeadlineCursor;
pub use self::history::{DailyCount, DeliverySummary, HistoryFilter};
pub use self::hooks::{DroppedHook, MissedDeadline, PendingHook};
pub use self::hosts::{Heartbeat, Host, Offer, Offers, Owners, Ownership, Roster, Service};
pub use self::notes::Note;
pub use self::owners::NewEpoch;
pub use self::record::{LineEnd, NewDelivery};
pub use self::requests::{Request, RequestFailure};
pub use self::series::SeriesPosition;
pub use self::store::{Fence, Ledger};
pub use self::users::{Role, User};
