//! Whether this host sees an inbound's folders as the other hosts do.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use intaked_engine::report::escape::{self, shown_path};

use super::epoch::STAGING_ROOT;
use super::folders::{configured_folders, work_folders};
use crate::config::Inbound;
use crate::spool::Dir;

/// Fails if a mount has unsafe options, or as [`probe_mounts`] does.
pub fn check_mounts(inbound: &Inbound, network_paths: &[String]) -> io::Result<()> {
    probe_mounts(inbound, network_paths)?;
    configured_folders(&inbound.paths).try_for_each(|path| nearest_folder(path)?.check_mount_options())
}

/// Asks each folder's server, and so blocks while a mount hangs. Fails if a share seems not to be mounted: a
/// host that served the empty folder underneath would keep the real one from every other host.
pub fn probe_mounts(inbound: &Inbound, network_paths: &[String]) -> io::Result<()> {
    // The file server itself may be one of the hosts. It sees the hidden folders that the others have made.
    let is_real = |path: &Path| match inbound.paths.destinations().any(|destination| destination == path) {
        true => path.join(STAGING_ROOT).exists(),
        false => Dir::open(path).is_ok_and(|folder| {
            work_folders(inbound).unwrap_or_default().iter().any(|work| work.shares_mount(&folder))
        }),
    };
    for path in configured_folders(&inbound.paths) {
        if !nearest_folder(path)?.has_unseen_writers() && network_paths.contains(&escape::name(path)) && !is_real(path)
        {
            let path = shown_path(path);
            return Err(io::Error::other(format!("{path} was on a share when it was last served; mount the share")));
        }
    }
    Ok(())
}

/// The inbound's folders that are on network or FUSE mounts: on this host, or as is `known` of earlier owners.
pub(super) fn network_paths(inbound: &Inbound, known: &[String]) -> io::Result<Vec<String>> {
    let mut paths = Vec::new();
    for path in configured_folders(&inbound.paths) {
        if known.contains(&escape::name(path)) || Dir::open(path)?.has_unseen_writers() {
            paths.push(escape::name(path));
        }
    }
    Ok(paths)
}

/// The folder, or the one in which it would be made.
fn nearest_folder(path: &Path) -> io::Result<Arc<Dir>> {
    match (Dir::open(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => nearest_folder(parent),
        (opened, _) => opened,
    }
}
