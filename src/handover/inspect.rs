//! Finds what would keep an inbound from filing, without changing anything.

use std::io;
use std::sync::Arc;

use intaked_engine::Problems;
use intaked_engine::report::escape::shown_path;
use rustix::fs::Access;

use super::entry::Entry;
use super::folders::{
    Folders, Origin, WORK_MODE, WORK_PREFIX, check_mount, check_private, configured_folders, epoch_folders,
    require_private, work_folders,
};
use super::mounts::check_mounts;
use crate::config::{Config, Inbound, PACKAGE_ROOT};
use crate::ledger::Owners;
use crate::spool::{Dir, PendingSyncs};
use crate::timeout::with_timeout;

/// Lists what keeps the current user from using the inbounds' folders and `state_dir`. It leaves nothing changed.
pub fn inspect(Config { inbounds, state_dir, cluster, .. }: &Config, owners: &Owners) -> Problems {
    let mut problems = Problems::default();
    for path in inbounds.iter().flat_map(|inbound| configured_folders(&inbound.paths)).chain([&**state_dir]) {
        let nearest = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
        let (action, access) = if nearest == path { ("use it", Access::READ_OK) } else { ("make it", Access::EXISTS) };
        if !nearest.is_dir() {
            problems.add(Problems::of_file(nearest, "this is not a folder"));
        } else if nearest != path && nearest == PACKAGE_ROOT {
            // The systemd unit creates this folder, as root.
        } else if let Err(error) = rustix::fs::access(nearest, access | Access::WRITE_OK | Access::EXEC_OK) {
            problems.add(Problems::of_file(
                path,
                format_args!(
                    "this user cannot {action}: {}",
                    crate::spool::with_path_context("write to", nearest, error.into())
                ),
            ));
        }
    }
    for inbound in inbounds {
        for (entry, cause) in orphans(inbound, inbounds) {
            problems.add(Problems::of_file(entry.name().as_ref(), cause));
        }
        let network_paths = owners.get(&inbound.name).map_or(&[][..], |owner| &owner.network_paths);
        if let Some(Err(error)) = cluster.as_ref().map(|_| check_mounts(inbound, network_paths)) {
            problems.add(Problems::of_file(&inbound.paths.inbound, error));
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
    let Ok((parent, name)) = Folders::new(inbound, folder, None).work_location(Origin::Inbound) else { return Ok(()) };
    let trial = format!(".intaked-trial-{}", std::process::id());
    if parent.stat(&name)?.is_none()
        && let Ok(made) = parent.make_child(trial.as_ref(), WORK_MODE, &mut PendingSyncs::default())
    {
        let stat = made.stat_self();
        std::fs::remove_dir(made.path())?;
        check_private(&parent.path().join(name), stat?)?;
    }
    Ok(())
}

/// Finds the entries in work folders whose inbound is not in `all`, as happens when an inbound is renamed.
/// Each comes with a message that tells the operator what to do.
pub fn orphans(inbound: &Inbound, all: &[Arc<Inbound>]) -> Vec<(Entry, String)> {
    let mut orphans = Vec::new();
    for parent in
        [&inbound.paths.quarantine, &inbound.paths.inbound].into_iter().filter_map(|path| Dir::open(path).ok())
    {
        let mut names = Vec::new();
        let _ = parent
            .list(|name| names.extend(name.to_str().and_then(|name| name.strip_prefix(WORK_PREFIX)).map(String::from)));
        for name in names.iter().filter(|name| all.iter().all(|other| other.name != **name)) {
            let Ok(work) = parent.child(format!("{WORK_PREFIX}{name}").as_ref()).and_then(require_private) else {
                continue;
            };
            let cause = format!(
                "it lies in {}, and no inbound is named '{name}'; bring that name back until it is filed",
                shown_path(work.path())
            );
            orphans.extend(entries_in(work).unwrap_or_default().into_iter().map(|entry| (entry, cause.clone())));
        }
    }
    orphans
}

impl Entry {
    /// The entries that are ahead of their turn in a series.
    pub fn waiting(inbound: &Arc<Inbound>) -> io::Result<Vec<Self>> {
        if inbound.series.is_empty() {
            return Ok(Vec::new());
        }
        Ok(Self::unfinished_with_timeout(inbound)?.into_iter().filter(|entry| entry.waits_at.is_some()).collect())
    }

    /// Like [`Self::unfinished`], but fails rather than hang on a dead mount.
    pub fn unfinished_with_timeout(inbound: &Arc<Inbound>) -> io::Result<Vec<Self>> {
        let inbound = Arc::clone(inbound);
        with_timeout(move || Self::unfinished(&inbound))?
    }

    /// Reads the entries in the inbound's work folders. This changes nothing, so it needs no lock.
    pub fn unfinished(inbound: &Inbound) -> io::Result<Vec<Self>> {
        let lists = work_folders(inbound)?.into_iter().map(entries_in).collect::<io::Result<Vec<_>>>()?;
        Ok(lists.into_iter().flatten().collect())
    }
}

/// The entries in a work folder, of whichever epoch.
fn entries_in(work: Arc<Dir>) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for folder in epoch_folders(&work)?.iter().chain([&work]) {
        entries.extend(Entry::read_all(folder, None)?.entries);
    }
    Ok(entries)
}
