//! `intaked make-folders`, which the systemd unit runs as root before a start or a reload.

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, lchown};
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::User;

use super::terminal::Exit;
use crate::config::{Config, PACKAGE_ROOT};
use intaked_engine::report::escape::shown_path;

/// Make the config's missing folders directly under /srv/intaked, and give them to the service
///
/// That folder is root's, as sshd demands of every folder above a chroot. The service makes all
/// deeper folders itself.
#[derive(clap::Args)]
pub struct MakeFoldersCommand {
    /// The service's user
    #[arg(long, value_name = "USER")]
    owner: String,
}

impl MakeFoldersCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let config = Config::load_without_profiles(config)?;
        let owner = User::from_name(&self.owner)?.with_context(|| format!("there is no user {}", self.owner))?;
        // A folder of several hosts that is missing here is a share that is not mounted.
        let inbounds = config.inbounds.iter().filter(|_| config.cluster.is_none());
        let paths = inbounds.flat_map(|inbound| inbound.paths.all()).chain([&*config.state_dir]);
        let is_top = |folder: &&Path| folder.parent() == Some(PACKAGE_ROOT.as_ref());
        for folder in paths.filter_map(|path| path.ancestors().find(is_top)) {
            match DirBuilder::new().mode(0o750).create(folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made
                    .and_then(|()| lchown(folder, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())))
                    .with_context(|| format!("cannot make {}", shown_path(folder)))?,
            }
        }
        Ok(Exit::Good)
    }
}
