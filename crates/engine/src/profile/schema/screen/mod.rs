//! A fast path in front of the jsonschema crate. One pass over a value's text checks its syntax, its keys
//! and the common keywords, and says "surely good" or "look closer".
//!
//! The screen never finds a fault: whatever it doesn't pass goes to the crate as usual. So it may refuse any
//! good value, but must pass no bad one. A property test and the JSON Schema Test Suite hold it to that.

mod build;
mod node;
mod scan;
#[cfg(test)]
mod tests;

pub use self::node::{JsonScreen, NodeId, PartValidators};
pub use self::scan::Scanner;
