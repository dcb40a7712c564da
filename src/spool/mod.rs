//! The file-system steps. This is the only code that moves a delivery.
//!
//! Below a configured folder everything goes through descriptors and `O_NOFOLLOW`, as a partner
//! can put a link in place of any name at any time. Nothing here overwrites.

mod dir;
mod exports;
pub mod failpoint;
mod inbound;
mod probe;
mod stat;
mod sync;

pub use self::dir::{Dir, FolderId, explain};
pub use self::inbound::InboundFolder;
pub use self::probe::Writer;
pub use self::stat::{FileKind, FileStamp, Stat};
pub use self::sync::{Syncs, check_write_back};
