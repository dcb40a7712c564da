//! The file-system steps. This is the only code that moves a delivery.
//!
//! Below a configured folder everything goes through descriptors and `O_NOFOLLOW`, because a partner can
//! replace any name with a link at any time. No rename here overwrites a file.

mod dir;
mod exports;
pub mod failpoint;
mod inbound;
mod mount_options;
mod probe;
mod stat;
mod sync;

pub use self::dir::{Dir, FolderId, with_path_context};
pub use self::inbound::InboundFolder;
pub use self::probe::WriterStatus;
pub use self::stat::{FileKind, FileStamp, Stat};
pub use self::sync::{PendingSyncs, check_write_back};
