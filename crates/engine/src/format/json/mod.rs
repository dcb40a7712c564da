//! JSON text: its syntax, and the view of it that the schema validator gets.

pub mod array;
mod meter;
mod node;
mod syntax;
mod unique;

pub use self::meter::{ErrorSite, Exceeded, Meter, SchemaCost};
pub use self::node::{Metered, MeteredNode};
pub use self::syntax::{
    LARGE_BYTES, MAX_DOCUMENT_BYTES, cause, check_syntax, check_syntax_if_large, locate, max_key_count, repeated_keys,
};
