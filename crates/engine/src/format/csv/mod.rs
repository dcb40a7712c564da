//! Delimited text: its tokenizer, where a chunk of it may end, and the lines that may be its header.

mod cut;
pub mod repeated_header;
mod special_bytes;
pub mod terminator;
#[cfg(test)]
mod tests;
mod tokenizer;
pub mod window;

pub use self::tokenizer::{DELIMITERS, Dialect, Field, SHEET_ESCAPE, SPARE_ESCAPE, Tokenizer, is_blank};
