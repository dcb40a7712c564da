//! intaked watches inbound folders, validates and hashes each delivery, and files it exactly once.
//!
//! This library re-exports the file checker of `intaked-engine`: load a [`Profile`], describe a [`Job`], and
//! [`check`] returns the same [`report::Report`] that the daemon writes.
//!
//! ```
//! use std::io::Cursor;
//!
//! use intaked::{Job, Profile, Verdict};
//!
//! let profile = Profile::from_text(
//!     "orders.json",
//!     r#"{ "format": "csv", "columns": [{ "name": "id" }, { "name": "quantity", "type": "integer" }] }"#,
//! )?;
//! let job = Job::new(Some("orders.csv".as_ref()), jiff::ZonedDateTime::now().date());
//! let checked = intaked::check(&profile, &mut Cursor::new("id;quantity\nA-1;three\n"), job);
//!
//! assert_eq!(checked.verdict, Verdict::BadRows);
//! assert_eq!(checked.report.findings[0].message, "line 2, column quantity: 'three' is not an integer");
//! # Ok::<(), intaked::Problems>(())
//! ```

// Each module imports only from those below it: see docs/architecture.md.
mod cli;

mod daemon;

mod web;

mod http;

mod monitor;

mod handover;

mod receipt;

mod watch;

mod ledger;

mod spool;

mod telemetry;

mod config;

mod steps;

mod timeout;

#[doc(hidden)]
pub use cli::main;
pub use intaked_engine::{Checked, Format, Job, Output, OutputFormat, Problems, Profile, Verdict, check, report};
