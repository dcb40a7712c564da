//! Validates, hashes and cleanses a data file in one parallel pass.
//!
//! Three types meet in [`check`]. A [`Profile`] says what a file must look like, and is compiled once.
//! A [`Job`] describes one file, and where its good and bad rows go. The [`report::Report`] that comes
//! back lists what was found. The crate moves no files and starts no runtime.
//!
//! ```
//! use std::io::Cursor;
//!
//! use intaked_engine::{Job, Profile, Verdict};
//!
//! let profile = Profile::from_text(
//!     "orders.json",
//!     r#"{ "format": "csv", "columns": [{ "name": "id" }, { "name": "quantity", "type": "integer" }] }"#,
//! )?;
//! let job = Job::new(Some("orders.csv".as_ref()), jiff::ZonedDateTime::now().date());
//! let checked = intaked_engine::check(&profile, &mut Cursor::new("id;quantity\nA-1;three\n"), job);
//!
//! assert_eq!(checked.verdict, Verdict::BadRows);
//! assert_eq!(checked.report.findings[0].message, "line 2, column quantity: 'three' is not an integer");
//! # Ok::<(), intaked_engine::Problems>(())
//! ```

// Each module imports only from those listed below it.
pub mod draft;

mod engine;

mod profile;

mod format;

mod rules;

pub mod report;

pub use engine::{
    Batches, Checked, FirstValue, Job, Output, Piece, PieceError, Planned, RejectedRows, Tail, Verdict, check,
    check_rejected, check_stream, plan,
};
pub use format::archive::{Archive, UnpackLimit};
pub use format::container::{Cancelled, hash};
pub use format::encoding::{Encoding, decode};
pub use format::fixed::Framing;
pub use profile::{
    ColumnSpecification, Format, OutputFormat, Problems, Profile, ProfileSource, RecordSpecification, Specification,
};
