//! Why a workbook cannot be read.

use std::fmt::Display;

use crate::report::{Failure, FailureKind};

pub fn damaged(cause: impl Display) -> Failure {
    let message = format!("the workbook is damaged or cut off ({cause}); save it again, and send it again");
    Failure::new(FailureKind::Malformed, message)
}

pub fn has_password() -> Failure {
    Failure::new(FailureKind::Malformed, "the workbook is protected by a password; save it without one")
}

pub fn past_limit(what: &str) -> Failure {
    Failure::new(FailureKind::Limit, format!("the workbook is past the limit of {what}"))
}
