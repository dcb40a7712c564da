//! The asynchronous layer: scheduling, signals, reload, systemd, deadlines and hooks.
//!
//! One thread schedules, and never touches a file system that could hang: all such work runs on
//! blocking threads, so one inbound's dead mount holds up no other.

mod cluster;
mod delayed;
mod hooks;
mod metrics_server;
mod reload;
mod runner;
mod service;
mod shared;
mod signals;
mod systemd;

pub use self::service::run;
pub use self::shared::{RunMode, RunSummary};
