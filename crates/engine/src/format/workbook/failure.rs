//! Why a workbook cannot be read.

use std::fmt::Display;

use crate::report::{Failure, FailureKind};

const MAX_NAME_BYTES: usize = 1024;

pub fn damaged(cause: impl Display) -> Failure {
    let message = format!("the workbook is damaged or cut off ({cause}); save it again, and send it again");
    Failure::new(FailureKind::Malformed, message)
}

/// Fails if the name of a sheet, a part, a style or an XML element is too long to be copied many times.
pub fn check_name(name: &str) -> Result<(), Failure> {
    if name.len() > MAX_NAME_BYTES { Err(past_limit("1,024 bytes for a name")) } else { Ok(()) }
}

pub fn has_password() -> Failure {
    Failure::new(FailureKind::Malformed, "the workbook is protected by a password; save it without one")
}

pub fn past_limit(what: &str) -> Failure {
    Failure::new(FailureKind::Limit, format!("the workbook is past the limit of {what}"))
}
