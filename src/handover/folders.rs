//! An inbound's folders. Each task opens them anew, so one that was replaced is noticed.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::Access;

use super::Entry;
use super::ticket::Place;
use crate::config::{Inbound, PACKAGE_ROOT, Paths};
use crate::profile::Problems;
use crate::report::escape::shown_path;
use crate::spool::{Dir, InboundFolder, Stat, Syncs};

const WORK_PREFIX: &str = ".intaked-work-";
const WORK_MODE: u32 = 0o700;

#[derive(Debug, thiserror::Error)]
pub enum Unopened {
    #[error("{} is locked: another intaked is watching it", shown_path(.0))]
    Locked(PathBuf),
    #[error(transparent)]
    Failed(#[from] io::Error),
}

pub fn lock(inbound: &Inbound) -> Result<InboundFolder, Unopened> {
    let folder = InboundFolder::open(&inbound.paths.inbound)?;
    // `status` takes the lock for a moment, to see whether anybody has it.
    for _ in 0..10 {
        if folder.lock()? {
            return Ok(folder);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Unopened::Locked(inbound.paths.inbound.clone()))
}

fn configured(paths: &Paths) -> impl Iterator<Item = &Path> {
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

/// What is wrong with the folders, and with `state`, for this user. It leaves nothing changed.
pub fn inspect(inbounds: &[Arc<Inbound>], state: &Path) -> Problems {
    let mut problems = Problems::default();
    for path in inbounds.iter().flat_map(|inbound| configured(&inbound.paths)).chain([state]) {
        let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
        let (what, access) = if nearest == path { ("use it", Access::READ_OK) } else { ("make it", Access::EXISTS) };
        if !nearest.is_dir() {
            problems.add(Problems::of_file(nearest, "this is not a folder"));
        } else if nearest != path && nearest == PACKAGE_ROOT {
            // The unit makes it, as root.
        } else if let Err(error) = rustix::fs::access(nearest, access | Access::WRITE_OK | Access::EXEC_OK) {
            problems.add(Problems::of_file(
                path,
                format_args!("this user cannot {what}: {}", crate::spool::explain("write to", nearest, error.into())),
            ));
        }
    }
    for inbound in inbounds {
        for (entry, cause) in orphans(inbound, inbounds) {
            problems.add(Problems::of_file(entry.name().as_ref(), cause));
        }
        let Ok(folder) = Dir::open(&inbound.paths.inbound) else { continue };
        let work_parent = inbound.paths.work.as_deref().and_then(|work| Dir::open(work.parent()?).ok());
        let same_mount = work_parent.map_or(Ok(()), |parent| check_mount(&folder, &parent));
        let usable =
            same_mount.and_then(|()| Entry::unfinished(inbound)).and_then(|_| try_work_folder(inbound, &folder));
        if let Err(error) = usable {
            problems.add(Problems::of_file(&inbound.paths.inbound, error));
        }
    }
    problems
}

/// Some mounts, such as CIFS, give every folder one fixed owner and mode. Only making a folder, and
/// removing it again, shows whether the work folder would be refused there.
fn try_work_folder(inbound: &Inbound, folder: &Arc<Dir>) -> io::Result<()> {
    let Ok((parent, name)) = Folders::new(inbound, folder).work_place(false) else { return Ok(()) };
    let trial = format!(".intaked-trial-{}", std::process::id());
    if parent.stat(&name)?.is_none()
        && let Ok(made) = parent.make_child(trial.as_ref(), WORK_MODE, &mut Syncs::default())
    {
        let stat = made.own_stat();
        std::fs::remove_dir(made.path())?;
        check_private(&parent.path().join(name), stat?)?;
    }
    Ok(())
}

fn check_mount(inbound: &Dir, work: &Dir) -> io::Result<()> {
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
fn own(work: Arc<Dir>) -> io::Result<Arc<Dir>> {
    check_private(work.path(), work.own_stat()?).map(|()| work)
}

fn check_private(work: &Path, Stat { owner, mode, .. }: Stat) -> io::Result<()> {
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

/// The entries beside this inbound's that no inbound in `all` would resume, as a change of name
/// leaves them, each with the way out.
pub fn orphans(inbound: &Inbound, all: &[Arc<Inbound>]) -> Vec<(Entry, String)> {
    let mut orphans = Vec::new();
    for parent in
        [&inbound.paths.quarantine, &inbound.paths.inbound].into_iter().filter_map(|path| Dir::open(path).ok())
    {
        let mut names = Vec::new();
        let _ = parent
            .list(|name| names.extend(name.to_str().and_then(|name| name.strip_prefix(WORK_PREFIX)).map(String::from)));
        for name in names.iter().filter(|name| all.iter().all(|other| other.name != **name)) {
            let Ok(work) = parent.child(format!("{WORK_PREFIX}{name}").as_ref()).and_then(own) else { continue };
            let cause = format!(
                "it lies in {}, and no inbound is named '{name}'; bring that name back until it is filed",
                shown_path(work.path())
            );
            orphans
                .extend(Entry::read_all(&work).unwrap_or_default().0.into_iter().map(|entry| (entry, cause.clone())));
        }
    }
    orphans
}

impl Entry {
    /// What the work folders hold. It changes nothing, so it needs no lock.
    pub fn unfinished(inbound: &Inbound) -> io::Result<Vec<Self>> {
        let lists =
            work_folders(inbound)?.iter().map(|work| Ok(Self::read_all(work)?.0)).collect::<io::Result<Vec<_>>>()?;
        Ok(lists.into_iter().flatten().collect())
    }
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

    pub fn get(&mut self, place: Place) -> io::Result<Arc<Dir>> {
        if let Some(folder) = &self.places[place as usize] {
            return Ok(Arc::clone(folder));
        }
        let paths = &self.inbound.paths;
        let path = match place {
            Place::Accepted => &paths.accepted,
            Place::Quarantine => &paths.quarantine,
            Place::Originals => {
                paths.originals.as_ref().ok_or_else(|| io::Error::other("the inbound has no originals folder"))?
            }
        };
        Ok(Arc::clone(self.places[place as usize].insert(Dir::open(path)?)))
    }

    /// Where files are claimed from: the inbound folder, or for a retry `quarantine`.
    pub fn origin(&mut self, is_retry: bool) -> io::Result<Arc<Dir>> {
        if is_retry { self.get(Place::Quarantine) } else { Ok(Arc::clone(self.source)) }
    }

    /// The work folder that a rename from the origin can reach.
    pub fn work(&mut self, is_retry: bool, syncs: &mut Syncs) -> io::Result<Arc<Dir>> {
        let (parent, name) = self.work_place(is_retry)?;
        let work = own(parent.make_child(&name, WORK_MODE, syncs)?)?;
        check_mount(&*self.origin(is_retry)?, &work).map(|()| work)
    }

    /// The folder that holds that work folder, and its name there.
    fn work_place(&mut self, is_retry: bool) -> io::Result<(Arc<Dir>, OsString)> {
        let stated = self.inbound.paths.work.as_deref().and_then(|work| work.parent().zip(work.file_name()));
        if let Some((parent, name)) = stated.filter(|_| !is_retry) {
            return Ok((Dir::open(parent)?, name.to_owned()));
        }
        let quarantine = self.get(Place::Quarantine)?;
        let parent =
            if is_retry || quarantine.shares_mount(self.source) { quarantine } else { Arc::clone(self.source) };
        Ok((parent, work_name(self.inbound)))
    }
}
