//! A report as its sender reads it. The page that is mailed and the console's view are one rendering.

mod grid;
mod headline;
mod problem;
mod problems_csv;
mod view;
mod wording;

pub use self::grid::{Grid, GridCell, GridRow};
pub use self::view::{HEAD_BYTES, Receipt, delivery_of, local_time};
pub use self::wording::{capitalized, grouped};
