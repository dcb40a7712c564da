//! An inbound's folders. Each task opens them again, so that a replaced folder is noticed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::epoch::{Epoch, STAGING_ROOT, epoch_of, staging_prefix};
use super::ticket::{Part, Ticket};
use crate::config::{Destination, Inbound, Paths};
use crate::spool::{Dir, FolderId, InboundFolder, PendingSyncs, Stat};
use intaked_engine::report::escape::shown_path;

pub(super) const WORK_PREFIX: &str = ".intaked-work-";
pub(super) const WORK_MODE: u32 = 0o700;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is locked: another intaked is watching it", shown_path(.0))]
    Locked(PathBuf),
    #[error(transparent)]
    Ledger(#[from] crate::ledger::LedgerError),
    #[error(transparent)]
    Failed(#[from] io::Error),
}

pub fn lock(inbound: &Inbound) -> Result<InboundFolder, OpenError> {
    let folder = InboundFolder::open(&inbound.paths.inbound)?;
    // `status` takes the lock for a moment, to see whether anybody has it.
    for _ in 0..10 {
        if folder.lock()? {
            return Ok(folder);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(OpenError::Locked(inbound.paths.inbound.clone()))
}

pub(super) fn configured_folders(paths: &Paths) -> impl Iterator<Item = &Path> {
    let work_parent = paths.work.as_deref().and_then(Path::parent);
    std::iter::once(&*paths.inbound).chain(paths.destinations()).chain(work_parent)
}

/// Creates the configured folders. Call this only at start-up and on a reload: a folder that vanishes later
/// may be a mount that dropped out, and files must not pile up underneath the mount point.
pub fn make_folders(inbound: &Inbound) -> io::Result<()> {
    configured_folders(&inbound.paths).try_for_each(Dir::make)
}

pub(super) fn check_mount(inbound: &Dir, work: &Dir) -> io::Result<()> {
    if inbound.shares_mount(work) {
        Ok(())
    } else {
        Err(io::Error::other("the work folder must be on the same mount as the inbound's path"))
    }
}

fn work_name(inbound: &Inbound) -> OsString {
    format!("{WORK_PREFIX}{}", inbound.name).into()
}

/// Fails unless the work folder is ours. A partner who owns the parent folder can rename our work folder, and
/// put their own in its place.
pub(super) fn require_private(work: Arc<Dir>) -> io::Result<Arc<Dir>> {
    check_private(work.path(), work.stat_self()?).map(|()| work)
}

pub(super) fn check_private(work: &Path, Stat { owner, mode, .. }: Stat) -> io::Result<()> {
    let our_uid = rustix::process::geteuid().as_raw();
    if owner == our_uid && mode & 0o722 == WORK_MODE {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "the work folder {} has owner {owner} and mode {mode:04o}; it must have owner {our_uid}, and mode 0700 or \
         another that lets nobody else write; on a CIFS mount, set uid and dir_mode",
        shown_path(work)
    )))
}

/// The work folders that exist, at every place where this inbound may have had one.
pub fn work_folders(inbound: &Inbound) -> io::Result<Vec<Arc<Dir>>> {
    let Paths { inbound: path, quarantine, work, .. } = &inbound.paths;
    let open = |path: PathBuf| {
        let name = path.file_name().unwrap_or_default();
        match Dir::open(path.parent()?).and_then(|parent| parent.child(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened.and_then(require_private)),
        }
    };
    let defaults = [quarantine.join(work_name(inbound)), path.join(work_name(inbound))];
    let [in_quarantine, in_inbound] = defaults.clone().map(open);
    // A partner can create a folder of this name in the inbound. Its errors are ignored unless we need a work
    // folder there.
    let is_needed = || {
        work.is_none()
            && Dir::open(path).and_then(|path| Ok(!path.shares_mount(&*Dir::open(quarantine)?))).unwrap_or(false)
    };
    let in_inbound = in_inbound.filter(|opened| opened.is_ok() || is_needed());
    [work.clone().filter(|work| !defaults.contains(work)).and_then(open), in_quarantine, in_inbound]
        .into_iter()
        .flatten()
        .collect()
}

pub(super) fn epoch_folder(work: &Dir, epoch: u64) -> io::Result<Arc<Dir>> {
    work.child(epoch.to_string().as_ref())
}

/// The folders of all epochs in a work folder. A single host's work folder has none.
pub(super) fn epoch_folders(work: &Dir) -> io::Result<Vec<Arc<Dir>>> {
    let open = |name: &OsString| match epoch_folder(work, epoch_of(name, "")?) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened),
    };
    work.names()?.iter().filter_map(open).collect()
}

/// Where a file is claimed from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Inbound,
    /// For a retry or a release.
    Quarantine,
}

impl Ticket {
    pub(super) fn origin(&self) -> Origin {
        if self.retry.is_some() { Origin::Quarantine } else { Origin::Inbound }
    }
}

/// Opens each folder on first use, and keeps it open for the rest of the task.
pub struct Folders<'a> {
    inbound: &'a Inbound,
    inbound_dir: &'a Arc<Dir>,
    epoch: Option<&'a Epoch>,
    destinations: HashMap<Destination, Arc<Dir>>,
    staging: HashMap<Destination, Arc<Dir>>,
}

impl<'a> Folders<'a> {
    pub fn new(inbound: &'a Inbound, inbound_dir: &'a Arc<Dir>, epoch: Option<&'a Epoch>) -> Self {
        Self { inbound, inbound_dir, epoch, destinations: HashMap::new(), staging: HashMap::new() }
    }

    pub fn get(&mut self, destination: Destination) -> io::Result<Arc<Dir>> {
        if let Some(folder) = self.destinations.get(&destination) {
            return Ok(Arc::clone(folder));
        }
        let path = destination.path(&self.inbound.paths);
        let folder =
            Dir::open(path.ok_or_else(|| io::Error::other(format!("the inbound has no {destination} folder")))?)?;
        self.destinations.insert(destination, Arc::clone(&folder));
        Ok(folder)
    }

    /// Where the parts for `destination` wait. On a single host, that is the destination itself.
    pub fn staging(&mut self, destination: Destination) -> io::Result<Arc<Dir>> {
        let Some(epoch) = self.epoch else { return self.get(destination) };
        if let Some(folder) = self.staging.get(&destination) {
            return Ok(Arc::clone(folder));
        }
        let root = require_private(self.get(destination)?.child(STAGING_ROOT.as_ref())?)?;
        let folder = root.child(format!("{}{}", staging_prefix(&self.inbound.name), epoch.number).as_ref())?;
        self.staging.insert(destination, Arc::clone(&folder));
        Ok(folder)
    }

    /// Renames a published file within `folder`. On several hosts it goes by way of the staging folder, or a
    /// deposed owner could rename a newer file of that name.
    pub fn rename_published(
        &mut self,
        destination: Destination,
        folder: &Dir,
        name: &OsStr,
        new_name: &OsStr,
    ) -> io::Result<()> {
        if self.epoch.is_none() {
            return folder.rename(name, folder, new_name);
        } else if folder.stat(new_name)?.is_some() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let staging = self.staging(destination)?;
        let moved_in = folder.rename(name, &staging, new_name);
        // A share can report a failure for a rename that it has made.
        staging.rename(new_name, folder, new_name).or_else(|error| moved_in.and(Err(error)))
    }

    /// Removes a published file. On several hosts it is first moved to the staging folder, as `staged`, for the
    /// same reason.
    pub fn remove_published(
        &mut self,
        destination: Destination,
        folder: &Dir,
        name: &OsStr,
        staged: &str,
    ) -> io::Result<()> {
        if self.epoch.is_none() {
            return folder.remove(name);
        }
        let staging = self.staging(destination)?;
        staging.remove(staged)?;
        folder.rename(name, &staging, staged)?;
        staging.remove(staged)
    }

    fn shared_identities(&self, destination: Destination) -> &[FolderId] {
        self.epoch.and_then(|epoch| epoch.identities.get(&destination)).map_or(&[], Vec::as_slice)
    }

    pub fn identity(&mut self, destination: Destination) -> io::Result<FolderId> {
        let shared = self.shared_identities(destination).first().copied();
        shared.map_or_else(|| Ok(self.get(destination)?.identity()), Ok)
    }

    /// Whether the part's destination is still the folder in which it was staged.
    pub fn is_unchanged(&mut self, Part { destination, folder, .. }: &Part) -> io::Result<bool> {
        Ok(self.shared_identities(*destination).contains(folder) || self.get(*destination)?.identity() == *folder)
    }

    pub fn origin(&mut self, origin: Origin) -> io::Result<Arc<Dir>> {
        match origin {
            Origin::Inbound => Ok(Arc::clone(self.inbound_dir)),
            Origin::Quarantine => self.get(Destination::Quarantine),
        }
    }

    /// Opens the work folder on the mount of `origin`. A single host creates it if it is missing.
    pub fn work(&mut self, origin: Origin, syncs: &mut PendingSyncs) -> io::Result<Arc<Dir>> {
        let (parent, name) = self.work_location(origin)?;
        let work = match self.epoch {
            Some(epoch) => epoch_folder(&*require_private(parent.child(&name)?)?, epoch.number)?,
            None => require_private(parent.make_child(&name, WORK_MODE, syncs)?)?,
        };
        check_mount(&*self.origin(origin)?, &work).map(|()| work)
    }

    /// The parent and the name of the work folder for `origin`.
    pub(super) fn work_location(&mut self, origin: Origin) -> io::Result<(Arc<Dir>, OsString)> {
        let is_retry = origin == Origin::Quarantine;
        let from_config = self.inbound.paths.work.as_deref().and_then(|work| work.parent().zip(work.file_name()));
        if let Some((parent, name)) = from_config.filter(|_| !is_retry) {
            return Ok((Dir::open(parent)?, name.to_owned()));
        }
        let quarantine = self.get(Destination::Quarantine)?;
        let parent = if is_retry || quarantine.shares_mount(self.inbound_dir) {
            quarantine
        } else {
            Arc::clone(self.inbound_dir)
        };
        Ok((parent, work_name(self.inbound)))
    }
}
