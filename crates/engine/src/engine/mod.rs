//! One pass over a file: read, hash, split, check, write, report.
//!
//! ```text
//! container -> reader -> rules -> merger -> sinks
//! ```
//!
//! A *container* yields the file's bytes and hashes them, one thread at a time. On any thread, a *reader*
//! turns a chunk of whole records into a batch, and the *rules* check it. The *merger* takes the batches
//! in file order, and does all that depends on order. A *sink* writes the rows that passed. So a report is
//! the same for any chunk size and any number of threads.

mod check;
mod checker;
mod collector;
mod csv;
mod excerpt;
mod file;
mod fixed;
mod fixed_field;
mod footer;
mod header;
mod job;
mod json;
mod merge;
mod other_sheet;
mod part;
mod pieces;
mod preamble;
mod reader;
mod rejected;
mod set;
mod setup;
mod sheet_cell;
mod sink;
mod table;
mod tail;
mod workbook;

pub use self::check::{check, check_rejected, check_stream};
pub use self::job::{Batches, Checked, FirstValue, Job, Output, Verdict};
pub use self::pieces::{Piece, PieceError, Planned, plan};
pub use self::rejected::RejectedRows;
pub use self::tail::Tail;
