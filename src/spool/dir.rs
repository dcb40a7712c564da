//! An open folder, and the steps on the names in it. Every error says what was tried, and where.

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
const REMOTE: [u32; 11] = [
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
const FUSE: u32 = 0x6573_5546;
/// ext4, XFS, Btrfs and tmpfs: `syncfs` is known to make all their files durable.
const SYNCED_WHOLE: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994];

/// Tells a folder from one that has taken its place, also after a restart. Inode numbers alone
/// are reused at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FolderId {
    inode: u64,
    born: Option<(i64, u32)>,
}

#[derive(Debug)]
pub struct Dir {
    pub(super) file: File,
    path: PathBuf,
    identity: FolderId,
    pub(super) device: (u32, u32),
    mount: u64,
    magic: u32,
}

impl Dir {
    /// A configured folder. Its path is the operator's, so links in it are followed.
    pub fn open(path: &Path) -> io::Result<Arc<Self>> {
        let opened = fs::open(path, OPEN_FOLDER, Mode::empty()).and_then(|fd| Self::new(fd.into(), path.to_owned()));
        opened.map_err(|error| explain("open", path, error.into()))
    }

    /// Makes a configured folder, and those above it, durably.
    pub fn make(path: &Path) -> io::Result<()> {
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new()
            .recursive(true)
            .mode(FOLDER_MODE)
            .create(path)
            .map_err(|error| explain("make", path, error))?;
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
        let (identity, device) = (FolderId { inode: stat.stx_ino, born }, (stat.stx_dev_major, stat.stx_dev_minor));
        Ok(Arc::new(Self {
            magic: fs::fstatfs(&file)?.f_type as u32,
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

    /// Whether a rename can reach `other`. Two bind mounts of a disk share their device, and two
    /// Btrfs subvolumes their mount.
    pub fn shares_mount(&self, other: &Self) -> bool {
        (self.mount, self.device) == (other.mount, other.device)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.shares_mount(other) && self.identity == other.identity
    }

    pub(super) fn is_remote(&self) -> bool {
        REMOTE.contains(&self.magic)
    }

    /// Whether files can be written without this mount's knowing.
    pub(super) fn is_shared(&self) -> bool {
        self.is_remote() || self.magic == FUSE
    }

    pub(super) fn can_sync_whole(&self) -> bool {
        SYNCED_WHOLE.contains(&self.magic)
    }

    /// Takes the folder's lock for as long as it stays open. `false` if somebody holds it.
    pub(super) fn lock(&self) -> io::Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(explain("lock", &self.path, error)),
        }
    }

    pub fn own_stat(&self) -> io::Result<Stat> {
        Stat::of(&self.file)
    }

    pub(super) fn attempt<T, E: Into<io::Error>>(
        &self,
        verb: &str,
        name: &OsStr,
        work: impl FnOnce() -> Result<T, E>,
    ) -> io::Result<T> {
        failpoint::step(verb)
            .and_then(|()| work().map_err(Into::into))
            .map_err(|error| explain(verb, &self.path.join(name), error))
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Arc<Self>> {
        self.attempt("open", name, || {
            Self::new(
                fs::openat(&self.file, name, OPEN_FOLDER | OFlags::NOFOLLOW, Mode::empty())?.into(),
                self.path.join(name),
            )
        })
    }

    /// The folder that holds the relative `path`, and its last name.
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
            return Err(explain("reach", &self.path.join(path), ErrorKind::InvalidFilename.into()));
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
        failpoint::step("list").and_then(|()| Ok(read()?)).map_err(|error| explain("list", &self.path, error))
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

    /// Opens a regular file. Callers look first; should something else have taken the name since,
    /// it is neither followed, waited for nor read.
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
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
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
        let (name, new_name) = (name.as_ref(), new_name.as_ref());
        let renamed = failpoint::step("move").and_then(|()| {
            match fs::renameat_with(&self.file, name, &to.file, new_name, RenameFlags::NOREPLACE) {
                // NFS and FUSE. Looking first leaves a gap, but within it only a stranger could take
                // the name: our own names are reserved.
                Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => match to.stat(new_name)? {
                    Some(_) => Err(Errno::EXIST.into()),
                    None => Ok(fs::renameat(&self.file, name, &to.file, new_name)?),
                },
                renamed => Ok(renamed?),
            }
        });
        renamed.map_err(|error| {
            let from = self.path.join(name);
            let owners = [&self.path, &to.path].map(|folder| ownership(folder, &error)).concat();
            io::Error::new(
                error.kind(),
                format!("cannot move {} to {}: {error}{owners}", shown_path(&from), shown_path(&to.path)),
            )
        })
    }

    /// A name that is gone already is no error.
    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.attempt("remove", name.as_ref(), || match fs::unlinkat(&self.file, name.as_ref(), AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => removed,
        })
    }
}

/// Adds what was tried and where, and for a refusal who owns it.
pub fn explain(verb: &str, path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}{}", shown_path(path), ownership(path, &error)))
}

/// For a refusal: who owns `path`, or the nearest folder above it that can be seen.
fn ownership(path: &Path, error: &io::Error) -> String {
    let seen = |path| Some((path, Stat::from(fs::lstat::<&Path>(path).ok()?)));
    match (error.kind() == ErrorKind::PermissionDenied).then(|| path.ancestors().find_map(seen)).flatten() {
        Some((path, Stat { owner, group, mode, .. })) => {
            format!(
                " ({} has owner {owner}, group {group} and mode {mode:04o}; we are user {})",
                shown_path(path),
                rustix::process::geteuid().as_raw()
            )
        }
        None => String::new(),
    }
}

/// Some network file systems have no sync for folders, as their server does it at each step.
pub(super) fn sync_folder(folder: &File) -> io::Result<()> {
    folder.sync_all().or_else(|error| if error.kind() == io::ErrorKind::InvalidInput { Ok(()) } else { Err(error) })
}
