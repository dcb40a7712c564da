//! An inbound's folders. Each task opens them anew, so one that was replaced is noticed.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::ticket::Destination;
use crate::config::{Inbound, Paths};
use crate::spool::{Dir, InboundFolder, Stat, Syncs};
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

pub(super) fn configured(paths: &Paths) -> impl Iterator<Item = &Path> {
    let work_parent = paths.work.as_deref().and_then(Path::parent);
    [Some(&*paths.inbound), Some(&paths.accepted), Some(&paths.quarantine), paths.originals.as_deref(), work_parent]
        .into_iter()
        .flatten()
}

/// Only at the start and on a reload: a folder that vanishes later may be a mount that dropped
/// out, and files must not pile up underneath it.
pub fn make_folders(inbound: &Inbound) -> io::Result<()> {
    configured(&inbound.paths).try_for_each(Dir::make)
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

/// A partner who owns the folder above can rename ours away, and put their own in its place.
pub(super) fn own(work: Arc<Dir>) -> io::Result<Arc<Dir>> {
    check_private(work.path(), work.own_stat()?).map(|()| work)
}

pub(super) fn check_private(work: &Path, Stat { owner, mode, .. }: Stat) -> io::Result<()> {
    let us = rustix::process::geteuid().as_raw();
    if owner == us && mode & 0o722 == WORK_MODE {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "the work folder {} has owner {owner} and mode {mode:04o}; it must have owner {us}, and mode 0700 or \
         another that lets nobody else write; on a CIFS mount, set uid and dir_mode",
        shown_path(work)
    )))
}

/// The work folders that exist, at every place where this inbound may have had one.
pub fn work_folders(inbound: &Inbound) -> io::Result<Vec<Arc<Dir>>> {
    let Paths { inbound: path, quarantine, work, .. } = &inbound.paths;
    let open = |path: PathBuf| match Dir::open(path.parent()?)
        .and_then(|parent| parent.child(path.file_name().unwrap_or_default()))
    {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened.and_then(own)),
    };
    let defaults = [quarantine.join(work_name(inbound)), path.join(work_name(inbound))];
    let [in_quarantine, in_path] = defaults.clone().map(open);
    // Where we have no need of one, a partner's imitation is none of our business.
    let is_needed = || {
        work.is_none()
            && Dir::open(path).and_then(|path| Ok(!path.shares_mount(&*Dir::open(quarantine)?))).unwrap_or(false)
    };
    let in_path = in_path.filter(|opened| opened.is_ok() || is_needed());
    [work.clone().filter(|work| !defaults.contains(work)).and_then(open), in_quarantine, in_path]
        .into_iter()
        .flatten()
        .collect()
}

pub struct Folders<'a> {
    inbound: &'a Inbound,
    source: &'a Arc<Dir>,
    places: [Option<Arc<Dir>>; 3],
}

impl<'a> Folders<'a> {
    pub fn new(inbound: &'a Inbound, source: &'a Arc<Dir>) -> Self {
        Self { inbound, source, places: Default::default() }
    }

    pub fn get(&mut self, place: Destination) -> io::Result<Arc<Dir>> {
        if let Some(folder) = &self.places[place as usize] {
            return Ok(Arc::clone(folder));
        }
        let paths = &self.inbound.paths;
        let path = match place {
            Destination::Accepted => &paths.accepted,
            Destination::Quarantine => &paths.quarantine,
            Destination::Originals => {
                paths.originals.as_ref().ok_or_else(|| io::Error::other("the inbound has no originals folder"))?
            }
        };
        Ok(Arc::clone(self.places[place as usize].insert(Dir::open(path)?)))
    }

    /// Where files are claimed from: the inbound folder, or for a retry `quarantine`.
    pub fn origin(&mut self, is_retry: bool) -> io::Result<Arc<Dir>> {
        if is_retry { self.get(Destination::Quarantine) } else { Ok(Arc::clone(self.source)) }
    }

    /// The work folder that a rename from the origin can reach.
    pub fn work(&mut self, is_retry: bool, syncs: &mut Syncs) -> io::Result<Arc<Dir>> {
        let (parent, name) = self.work_place(is_retry)?;
        let work = own(parent.make_child(&name, WORK_MODE, syncs)?)?;
        check_mount(&*self.origin(is_retry)?, &work).map(|()| work)
    }

    /// The folder that holds that work folder, and its name there.
    pub(super) fn work_place(&mut self, is_retry: bool) -> io::Result<(Arc<Dir>, OsString)> {
        let stated = self.inbound.paths.work.as_deref().and_then(|work| work.parent().zip(work.file_name()));
        if let Some((parent, name)) = stated.filter(|_| !is_retry) {
            return Ok((Dir::open(parent)?, name.to_owned()));
        }
        let quarantine = self.get(Destination::Quarantine)?;
        let parent =
            if is_retry || quarantine.shares_mount(self.source) { quarantine } else { Arc::clone(self.source) };
        Ok((parent, work_name(self.inbound)))
    }
}
