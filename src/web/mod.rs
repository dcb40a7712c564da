//! The console: pages that are rendered on the server, for people without a shell.
//!
//! It has its own threads, and its own connections to the ledger, so that no page can hold up
//! filing. `routes.rs` lists every page, and `visit.rs` decides who may see them.

mod actions;
mod chart;
mod deliveries;
mod delivery;
mod downloads;
mod inbound;
mod login;
mod overview;
mod page;
mod routes;
pub mod secrets;
mod site;
mod throttle;
mod trial;
mod visit;

pub use self::routes::Console;
