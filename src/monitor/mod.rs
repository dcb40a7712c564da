//! Works out what is unfiled, overdue or pending, for the daemon, `intaked status` and the console alike.

pub mod deadlines;
pub mod status;
pub mod unfiled;
