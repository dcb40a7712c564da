//! What the file system says of a name.

use std::fs::File;
use std::io;

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

/// The metadata that changes when a file is written. These times are never compared with our clock, because
/// senders preserve old times and servers' clocks differ from ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    pub inode: u64,
    pub size: u64,
    /// The mtime, in nanoseconds since 1970.
    pub modified: i64,
    /// The ctime, in nanoseconds since 1970.
    pub changed: i64,
}

impl FileStamp {
    /// Whether the stamps are equal apart from the ctime, which a rename changes.
    pub fn is_same_content(self, other: Self) -> bool {
        Self { changed: other.changed, ..self } == other
    }

    /// The ctime as a timestamp. Whether a file has settled never depends on this value.
    pub fn changed_at(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.changed / 1_000_000).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    Special,
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub stamp: FileStamp,
    pub kind: FileKind,
    pub has_single_link: bool,
    pub owner: u32,
    pub group: u32,
    /// The nine permission bits.
    pub mode: u32,
}

impl Stat {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(rustix::fs::fstat(file)?.into())
    }
}

impl From<rustix::fs::Stat> for Stat {
    fn from(stat: rustix::fs::Stat) -> Self {
        let nanos = |seconds: i64, nanos| seconds.saturating_mul(1_000_000_000).saturating_add(nanos as i64);
        Self {
            stamp: FileStamp {
                inode: stat.st_ino,
                size: stat.st_size.unsigned_abs(),
                modified: nanos(stat.st_mtime, stat.st_mtime_nsec),
                changed: nanos(stat.st_ctime, stat.st_ctime_nsec),
            },
            kind: match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => FileKind::File,
                FileType::Directory => FileKind::Folder,
                FileType::Symlink => FileKind::Link,
                _ => FileKind::Special,
            },
            has_single_link: stat.st_nlink == 1,
            owner: stat.st_uid,
            group: stat.st_gid,
            mode: stat.st_mode & 0o777,
        }
    }
}
