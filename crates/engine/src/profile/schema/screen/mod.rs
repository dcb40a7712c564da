//! A fast path in front of the jsonschema crate. One pass over a value's text checks its syntax, its keys
//! and the common keywords, and says "surely good" or "look closer".
//!
//! The screen never reports a fault: whatever it doesn't pass goes to the crate as usual. So it may fail to
//! pass a good value, but must never pass a bad one. A property test and the JSON Schema Test Suite check that.

mod build;
mod node;
mod scan;
#[cfg(test)]
mod tests;

pub use self::node::{FallbackValidators, JsonScreen, NodeId};
pub use self::scan::Scanner;
