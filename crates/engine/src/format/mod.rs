//! From a file's bytes to chunks of records. Each format owns its option types, and none knows about profiles.

pub mod archive;
pub mod blocks;
mod code_page;
pub mod container;
pub mod csv;
pub mod encoding;
pub mod fixed;
pub mod footer;
pub mod json;
pub mod lines;
pub mod mislabel;
pub mod nul;
pub mod parallel;
pub mod signature;
pub mod source;
pub mod stored;
pub mod text;
pub mod workbook;

use crate::report::{Failure, FailureKind};

/// The longest record or JSON line.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// The most fields in a record, and columns in a profile.
pub const MAX_COLUMNS: usize = 16_384;

pub fn record_too_long(cause: &str) -> Failure {
    Failure::new(FailureKind::Limit, format!("the record is longer than the limit of 16 MiB{cause}"))
}
