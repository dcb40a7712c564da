//! The file-system steps. This is the only code that moves a delivery.
//!
//! Below a configured folder everything goes through descriptors and `O_NOFOLLOW`, as a partner
//! can put a link in place of any name at any time. Nothing here overwrites.

mod dir;
mod exports;
mod inbound;
mod probe;
pub mod seam;
mod stat;
mod sync;

pub use self::dir::{Dir, Identity, explain};
pub use self::inbound::InboundFolder;
pub use self::probe::Writer;
pub use self::stat::{Kind, Stamp, Stat};
pub use self::sync::{Syncs, check_write_back};
