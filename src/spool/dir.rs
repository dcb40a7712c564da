//! An open folder, and the operations on the names in it. Every error says what was tried, and on which path.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags, StatxFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::failpoint;
use super::stat::{FileKind, Stat};
use intaked_engine::report::escape::shown_path;

pub(super) const FOLDER_MODE: u32 = 0o750;
const OPEN_FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// File systems by their magic number, from `statfs(2)`: NFS, SMB, CIFS, SMB2, Ceph, 9P, AFS,
/// Lustre, GPFS, GFS2 and OCFS2.
const NETWORK_FS_TYPES: [u32; 11] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x00c3_6400,
    0x0102_1997,
    0x6b41_4653,
    0x0bd0_0bd0,
    0x4750_4653,
    0x0116_1970,
    0x7461_636f,
];
const FUSE_FS_TYPE: u32 = 0x6573_5546;
/// ext4, XFS, Btrfs and tmpfs: `syncfs` is known to make all their files durable.
const SYNCFS_FS_TYPES: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994];

/// Distinguishes a folder from another that has replaced it, even after a restart. The inode number alone is
/// not enough, because file systems reuse it at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FolderId {
    inode: u64,
    /// The creation time in seconds and nanoseconds, if the file system records one.
    born: Option<(i64, u32)>,
}

impl FolderId {
    /// An identity that was chosen for a folder, rather than read from its metadata.
    pub fn chosen(number: u64) -> Self {
        Self { inode: number, born: None }
    }
}

#[derive(Debug)]
pub struct Dir {
    pub(super) file: File,
    path: PathBuf,
    identity: FolderId,
    pub(super) device: (u32, u32),
    mount: u64,
    fs_type: u32,
}

impl Dir {
    /// Opens a folder named in the config. The operator chose the path, so symbolic links in it are followed.
    pub fn open(path: &Path) -> io::Result<Arc<Self>> {
        let opened = fs::open(path, OPEN_FOLDER, Mode::empty()).and_then(|fd| Self::new(fd.into(), path.to_owned()));
        opened.map_err(|error| with_path_context("open", path, error.into()))
    }

    /// Makes a configured folder, and those above it, durably.
    pub fn make(path: &Path) -> io::Result<()> {
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new()
            .recursive(true)
            .mode(FOLDER_MODE)
            .create(path)
            .map_err(|error| with_path_context("make", path, error))?;
        // A parent that we may write to but not read cannot be synced.
        path.ancestors()
            .skip(1)
            .take(missing)
            .filter_map(|parent| File::open(parent).ok())
            .try_for_each(|parent| sync_folder(&parent))
    }

    fn new(file: File, path: PathBuf) -> Result<Arc<Self>, Errno> {
        let stat = fs::statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::BTIME | StatxFlags::MNT_ID)?;
        let born =
            (stat.stx_mask & StatxFlags::BTIME.bits() != 0).then_some((stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec));
        let identity = FolderId { inode: stat.stx_ino, born };
        let device = (stat.stx_dev_major, stat.stx_dev_minor);
        Ok(Arc::new(Self {
            fs_type: fs::fstatfs(&file)?.f_type as u32,
            file,
            path,
            identity,
            device,
            mount: stat.stx_mnt_id,
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn identity(&self) -> FolderId {
        self.identity
    }

    /// Whether a file can be renamed from this folder into `other`. Both ids must match: two bind mounts of
    /// one disk share a device, and two Btrfs subvolumes share a mount.
    pub fn shares_mount(&self, other: &Self) -> bool {
        (self.mount, self.device) == (other.mount, other.device)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.shares_mount(other) && self.identity == other.identity
    }

    pub fn is_remote(&self) -> bool {
        NETWORK_FS_TYPES.contains(&self.fs_type)
    }

    /// Whether files can be written other than through this mount: by another host, or underneath FUSE.
    pub fn has_unseen_writers(&self) -> bool {
        self.is_remote() || self.fs_type == FUSE_FS_TYPE
    }

    pub(super) fn supports_syncfs(&self) -> bool {
        SYNCFS_FS_TYPES.contains(&self.fs_type)
    }

    /// Locks the folder for as long as it stays open. Returns `false` if another process holds the lock.
    pub(super) fn lock(&self) -> io::Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(with_path_context("lock", &self.path, error)),
        }
    }

    pub fn is_writable(&self) -> bool {
        fs::accessat(&self.file, ".", fs::Access::WRITE_OK, AtFlags::empty()).is_ok()
    }

    pub fn stat_self(&self) -> io::Result<Stat> {
        Stat::of(&self.file)
    }

    /// Runs one operation on `name` behind a failpoint, and adds `verb` and the path to its error.
    pub(super) fn attempt<T, E: Into<io::Error>>(
        &self,
        verb: &str,
        name: &OsStr,
        work: impl FnOnce() -> Result<T, E>,
    ) -> io::Result<T> {
        failpoint::step(verb)
            .and_then(|()| work().map_err(Into::into))
            .map_err(|error| with_path_context(verb, &self.path.join(name), error))
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Arc<Self>> {
        self.attempt("open", name, || {
            Self::new(
                fs::openat(&self.file, name, OPEN_FOLDER | OFlags::NOFOLLOW, Mode::empty())?.into(),
                self.path.join(name),
            )
        })
    }

    /// Opens the folder that holds the relative `path`, and returns that folder with the file name.
    pub fn parent_of<'a>(self: &Arc<Self>, path: &'a OsStr) -> io::Result<(Arc<Self>, &'a OsStr)> {
        self.walk(path, |folder, name| folder.child(name))
    }

    pub(super) fn walk<'a>(
        self: &Arc<Self>,
        path: &'a OsStr,
        mut enter: impl FnMut(&Arc<Self>, &OsStr) -> io::Result<Arc<Self>>,
    ) -> io::Result<(Arc<Self>, &'a OsStr)> {
        let mut names = path.as_bytes().split(|&byte| byte == b'/').map(OsStr::from_bytes);
        if names.clone().any(|name| name.is_empty() || name == "..") {
            return Err(with_path_context("reach", &self.path.join(path), ErrorKind::InvalidFilename.into()));
        }
        let last = names.next_back().unwrap_or(path);
        Ok((names.try_fold(Arc::clone(self), |folder, name| enter(&folder, name))?, last))
    }

    /// Calls `visit` with each name.
    pub fn list(&self, mut visit: impl FnMut(OsString)) -> io::Result<()> {
        let mut read = || {
            for entry in fs::Dir::read_from(&self.file)? {
                let entry = entry?;
                let name = OsStr::from_bytes(entry.file_name().to_bytes());
                if name != "." && name != ".." {
                    visit(name.to_owned());
                }
            }
            Ok::<_, Errno>(())
        };
        failpoint::step("list").and_then(|()| Ok(read()?)).map_err(|error| with_path_context("list", &self.path, error))
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        self.list(|name| names.push(name)).map(|()| names)
    }

    /// `None` if nothing has that name.
    pub fn stat(&self, name: impl AsRef<OsStr>) -> io::Result<Option<Stat>> {
        self.attempt("look at", name.as_ref(), || {
            match fs::statat(&self.file, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT | Errno::NAMETOOLONG) => Ok(None),
                stat => stat.map(|stat| Some(stat.into())),
            }
        })
    }

    /// Opens a regular file. Callers stat the name first, but a partner may have replaced the file since, so
    /// a link is not followed, a pipe is not waited for, and a device is refused.
    pub fn read(&self, name: impl AsRef<OsStr>) -> io::Result<(File, Stat)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        self.attempt("read", name.as_ref(), || {
            let file = File::from(fs::openat(&self.file, name.as_ref(), flags, Mode::empty())?);
            let stat = Stat::of(&file)?;
            if stat.kind == FileKind::File { Ok((file, stat)) } else { Err(io::Error::other("it is no regular file")) }
        })
    }

    /// A new file, with exactly `mode`.
    pub fn create(&self, name: &str, mode: u32) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        self.attempt("create", name.as_ref(), || {
            let file = File::from(fs::openat(&self.file, name, flags, Mode::from_raw_mode(mode))?);
            // Undoes the umask. File systems without modes refuse, and have nothing to undo.
            let _ = fs::fchmod(&file, Mode::from_raw_mode(mode));
            Ok::<_, Errno>(file)
        })
    }

    pub(super) fn open_or_create(&self, name: &str, mode: u32) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = || fs::openat(&self.file, name, flags, Mode::from_raw_mode(mode)).map(File::from);
        self.attempt("open", name.as_ref(), open)
    }

    pub fn open_to_append(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        self.attempt("open", name.as_ref(), || fs::openat(&self.file, name, flags, Mode::empty()).map(File::from))
    }

    pub fn write(&self, name: &str, mut file: &File, bytes: &[u8]) -> io::Result<()> {
        self.attempt("write", name.as_ref(), || file.write_all(bytes))
    }

    /// Fails with `AlreadyExists` rather than overwrite.
    pub fn rename(&self, name: impl AsRef<OsStr>, to: &Self, new_name: impl AsRef<OsStr>) -> io::Result<()> {
        let name = name.as_ref();
        let new_name = new_name.as_ref();
        let renamed = failpoint::step("move").and_then(|()| {
            match fs::renameat_with(&self.file, name, &to.file, new_name, RenameFlags::NOREPLACE) {
                // NFS and FUSE don't support `NOREPLACE`. The stat leaves a race, but only with other
                // programs, because our own deliveries reserve their names.
                Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => match to.stat(new_name)? {
                    Some(_) => Err(Errno::EXIST.into()),
                    None => Ok(fs::renameat(&self.file, name, &to.file, new_name)?),
                },
                renamed => Ok(renamed?),
            }
        });
        renamed.map_err(|error| {
            let from = self.path.join(name);
            let owners = [&self.path, &to.path].map(|folder| describe_owner(folder, &error)).concat();
            io::Error::new(
                error.kind(),
                format!("cannot move {} to {}: {error}{owners}", shown_path(&from), shown_path(&to.path)),
            )
        })
    }

    /// Fails if the name is taken.
    pub fn create_folder(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        self.attempt("make", name, || fs::mkdirat(&self.file, name, Mode::from_raw_mode(mode)))
    }

    /// Returns `false` if the folder is not empty. A folder that is gone already is no error.
    pub fn remove_folder(&self, name: &OsStr) -> io::Result<bool> {
        self.attempt("remove", name, || match fs::unlinkat(&self.file, name, AtFlags::REMOVEDIR) {
            Ok(()) | Err(Errno::NOENT) => Ok(true),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
            Err(error) => Err(error),
        })
    }

    /// A name that is gone already is no error.
    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.remove_if_there(name).map(drop)
    }

    /// Returns whether the name was there.
    pub fn remove_if_there(&self, name: impl AsRef<OsStr>) -> io::Result<bool> {
        self.attempt("remove", name.as_ref(), || match fs::unlinkat(&self.file, name.as_ref(), AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(false),
            removed => removed.map(|()| true),
        })
    }
}

/// Adds the operation and the path to `error`. A permission error also names the path's owner.
pub fn with_path_context(verb: &str, path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}{}", shown_path(path), describe_owner(path, &error)))
}

/// For a permission error, describes the owner of `path`, or of its nearest visible ancestor. For any other
/// error, returns an empty string.
fn describe_owner(path: &Path, error: &io::Error) -> String {
    if error.kind() != ErrorKind::PermissionDenied {
        return String::new();
    }
    let with_stat = |path| Some((path, Stat::from(fs::lstat::<&Path>(path).ok()?)));
    let Some((path, Stat { owner, group, mode, .. })) = path.ancestors().find_map(with_stat) else {
        return String::new();
    };
    format!(
        " ({} has owner {owner}, group {group} and mode {mode:04o}; we are user {})",
        shown_path(path),
        rustix::process::geteuid().as_raw()
    )
}

/// Some network file systems refuse to sync a folder, because their server makes each change durable itself.
/// That refusal is not an error.
pub(super) fn sync_folder(folder: &File) -> io::Result<()> {
    folder.sync_all().or_else(|error| if error.kind() == io::ErrorKind::InvalidInput { Ok(()) } else { Err(error) })
}
