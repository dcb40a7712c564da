//! Tells the lines below a table's records from those records.

mod guess;
mod lines;

pub use self::guess::{MONTHS, is_footer_line, is_padded_note, is_total_label, is_total_row, unstated_start};
pub use self::lines::{FooterLimit, LineFormat, LineValue, is_blank_char};
