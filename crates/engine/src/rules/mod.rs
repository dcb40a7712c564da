//! Types, constraints, actions and totals: what it means for a value, a record or a file to be
//! right. Nothing here does I/O or knows where a value came from.

pub mod action;
pub mod amount;
pub mod batch;
pub mod check;
pub mod column;
pub mod constraint;
pub mod date;
pub mod decimal;
pub mod fault;
pub mod hint;
mod identifier;
pub mod masking;
pub mod number;
pub mod output_type;
pub mod pattern;
pub mod record;
pub mod reference;
pub mod running_totals;
pub mod screen;
pub mod sequence;
pub mod total;
pub mod unique;
pub mod value;
