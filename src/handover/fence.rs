//! The fence: empties the folders of an inbound's older epochs, and removes them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use intaked_engine::report::escape::shown_path;

use super::entry::Entry;
use super::epoch::{STAGING_ROOT, epoch_of, staging_prefix};
use super::folders::{Folders, Origin, WORK_MODE, require_private, work_folders};
use super::ticket::Staged;
use crate::config::{Destination, Inbound};
use crate::ledger::Ledger;
use crate::spool::{Dir, PendingSyncs};

/// How the name of a file starts that gives a destination its identity.
const IDENTITY_PREFIX: &str = "id-";

/// How long an older folder may refuse to go before the takeover fails.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

/// Makes the new epoch's folders, drains all older ones into them, and returns their paths.
pub fn drain_all(roots: &[Root], oldest: u64, epoch: u64, ledger: &Ledger) -> io::Result<Vec<PathBuf>> {
    let mut syncs = PendingSyncs::default();
    let mut own_folders = Vec::new();
    for root in roots {
        root.dir.create_folder(&root.name_of(epoch), WORK_MODE)?;
        let own = root.dir.child(&root.name_of(epoch))?;
        syncs.add_folder(&root.dir);
        syncs.add_folder(&own);
        own_folders.push(own);
    }
    // A later owner may have looked for these folders before they were there, and so will never remove them.
    ledger.confirm_epoch()?;
    for (root, own) in roots.iter().zip(&own_folders) {
        root.drain(oldest, epoch, own, ledger)?;
    }
    adopt_from_single_host(roots, &own_folders, &mut syncs)?;
    syncs.run()?;
    Ok(own_folders.iter().map(|own| own.path().to_owned()).collect())
}

/// A folder that has a sub-folder for each epoch of an inbound: a work folder, or a destination's staging root.
pub struct Root {
    pub dir: Arc<Dir>,
    prefix: String,
    /// `None` for a work folder.
    pub destination: Option<(Destination, Arc<Dir>)>,
}

impl Root {
    /// The work folders come first.
    pub fn make_all(inbound: &Inbound) -> io::Result<Vec<Self>> {
        let inbound_dir = Dir::open(&inbound.paths.inbound)?;
        let (mut folders, mut syncs) = (Folders::new(inbound, &inbound_dir, None), PendingSyncs::default());
        folders.work(Origin::Inbound, &mut syncs)?;
        folders.work(Origin::Quarantine, &mut syncs)?;
        let work_root = |dir| Self { dir, prefix: String::new(), destination: None };
        let mut roots: Vec<_> = work_folders(inbound)?.into_iter().map(work_root).collect();
        for destination in Destination::all_of(&inbound.paths) {
            let folder = folders.get(destination)?;
            let dir = require_private(folder.make_child(STAGING_ROOT.as_ref(), WORK_MODE, &mut syncs)?)?;
            roots.push(Self { dir, prefix: staging_prefix(&inbound.name), destination: Some((destination, folder)) });
        }
        syncs.run().map(|()| roots)
    }

    pub fn is_work(&self) -> bool {
        self.destination.is_none()
    }

    fn name_of(&self, epoch: u64) -> OsString {
        format!("{}{epoch}", self.prefix).into()
    }

    pub fn epochs(&self) -> io::Result<Vec<u64>> {
        Ok(self.dir.names()?.iter().filter_map(|name| epoch_of(name, &self.prefix)).collect())
    }

    /// Empties and removes the folders of all epochs before `epoch`. The ledger says which those are, as a
    /// listing may come from a cache. The listing counts too, as the ledger may have lost commits, and as an SMB
    /// server reports a folder removed while another client still has it open.
    fn drain(&self, oldest: u64, epoch: u64, own: &Dir, ledger: &Ledger) -> io::Result<()> {
        let mut older: BTreeSet<_> = (oldest.max(1)..epoch).collect();
        let mut first_round_ended = None;
        loop {
            older.extend(self.epochs()?.into_iter().filter(|other| *other < epoch));
            let Some(&stubborn) = older.first() else { return Ok(()) };
            if first_round_ended.is_some_and(|ended: Instant| ended.elapsed() > DRAIN_TIMEOUT) {
                let path = shown_path(self.dir.path().join(self.name_of(stubborn)));
                return Err(io::Error::other(format!(
                    "cannot remove {path}; an earlier owner may have a file open in it"
                )));
            } else if first_round_ended.is_some() {
                std::thread::sleep(Duration::from_millis(10));
                ledger.confirm_epoch()?;
            }
            for other in std::mem::take(&mut older) {
                let name = self.name_of(other);
                unless_gone(self.dir.child(&name).and_then(|old| self.move_all(&old, own)))?;
                if !self.dir.remove_folder(&name)? {
                    older.insert(other);
                }
            }
            first_round_ended.get_or_insert_with(Instant::now);
        }
    }

    fn move_all(&self, old: &Dir, own: &Dir) -> io::Result<()> {
        old.names()?.iter().try_for_each(|name| unless_gone(self.move_one(old, name, own)))
    }

    fn move_one(&self, old: &Dir, name: &OsStr, own: &Dir) -> io::Result<()> {
        // That is how an NFS client renames a file which it has removed, but still has open.
        if name.as_bytes().starts_with(b".nfs") {
            return old.remove(name);
        }
        let Some((_, destination)) = &self.destination else { return old.rename(name, own, name) };
        // Anything but a staged part is a leftover report or receipt, on its way to a name with an id. Its
        // sub-folder is not known, so it ends at the top.
        let target = if name.as_bytes().starts_with(Staged::PREFIX.as_bytes()) { own } else { destination };
        match old.rename(name, target, name) {
            // The old owner has staged the part a second time, so no plan names it.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => old.remove(name),
            moved => moved,
        }
    }

    /// Reads the destination's identities, or gives it one. Its metadata cannot serve, as two clients may not
    /// report the same. If two hosts choose one at the same time, both stay valid.
    pub fn identities(&self) -> io::Result<Vec<u64>> {
        let parse = |name: &OsString| name.to_str()?.strip_prefix(IDENTITY_PREFIX)?.parse().ok();
        let mut numbers: Vec<u64> = self.dir.names()?.iter().filter_map(parse).collect();
        if numbers.is_empty() {
            numbers.push(getrandom::u64().map_err(io::Error::other)?);
            let mut syncs = PendingSyncs::default();
            syncs.add_file(&self.dir, self.dir.create(&identity_file(numbers[0]), 0o600)?);
            syncs.run()?;
        }
        Ok(numbers)
    }
}

pub fn identity_file(number: u64) -> String {
    format!("{IDENTITY_PREFIX}{number}")
}

/// Moves the entries that a daemon with a ledger of its own has left. The tickets go last, as only they show
/// which staged parts are this inbound's.
fn adopt_from_single_host(roots: &[Root], own_folders: &[Arc<Dir>], syncs: &mut PendingSyncs) -> io::Result<()> {
    let pairs = || roots.iter().zip(own_folders);
    for (work, own_work) in pairs().filter(|(root, _)| root.is_work()) {
        for entry in Entry::read_all(&work.dir, None)?.entries {
            for ((_, destination), own) in pairs().filter_map(|(root, own)| Some((root.destination.as_ref()?, own))) {
                syncs.add_folder(destination);
                Staged::all_names(entry.id())
                    .try_for_each(|name| unless_gone(destination.rename(&name, own, &name)))?;
            }
        }
        let mut files = work.dir.names()?.into_iter().filter(|name| epoch_of(name, "").is_none()).peekable();
        if files.peek().is_some() {
            syncs.run()?;
            files.try_for_each(|name| unless_gone(work.dir.rename(&name, own_work, &name)))?;
            syncs.add_folder(&work.dir);
            syncs.add_folder(own_work);
        }
    }
    Ok(())
}

/// An older owner may still be moving files, and a later one may be too.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => Ok(()),
        other => other,
    }
}
