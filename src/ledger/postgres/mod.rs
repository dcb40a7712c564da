//! The ledger of several hosts: a PostgreSQL database, with a pool of connections.

mod connection;
mod glob;
mod login;
mod pool;
mod schema;
mod values;

pub use self::glob::glob_to_regex;
pub use self::pool::Pool;
