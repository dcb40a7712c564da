//! Delimited text: its tokenizer, where a chunk of it may end, and the lines that may be its header.

mod cut;
pub mod repeated_header;
mod special_bytes;
#[cfg(test)]
mod tests;
mod tokenizer;
pub mod window;

pub use self::tokenizer::{DELIMITERS, Dialect, Field, Tokenizer, is_blank};
