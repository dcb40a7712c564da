//! One host's time as the owner of an inbound that several hosts share.
//!
//! An owner can lose its inbound at any moment without knowing, as when it is frozen. So each epoch has its own
//! work and staging folders, and every step that moves or removes a delivery goes through one of them. The next
//! owner empties these folders and removes them (`takeover.rs`), after which every such step fails.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::reservation::ReservedNames;
use crate::config::Destination;
use crate::spool::FolderId;

/// The folder in each destination that holds the epochs' staging folders.
pub(super) const STAGING_ROOT: &str = ".intaked-staging";

#[derive(Debug)]
pub struct Epoch {
    pub number: u64,
    /// The identities that hosts have given each destination. New plans use the first.
    pub(super) identities: HashMap<Destination, Vec<FolderId>>,
    /// The epoch's folders, and the files that hold its identities.
    pub(super) own_paths: Vec<PathBuf>,
    /// Shared with the inbounds that have a destination in common with this one.
    pub(super) reserved_names: Arc<ReservedNames>,
}

impl Epoch {
    /// An epoch's folders are never made again, so it cannot go on once one of them has gone.
    pub fn is_intact(&self) -> bool {
        self.own_paths.iter().all(|path| path.exists())
    }
}

/// How the name of an inbound's staging folder starts. The epoch's number follows.
pub(super) fn staging_prefix(inbound: &str) -> String {
    format!("{inbound}.")
}

/// The epoch of a folder whose name is `prefix` and a number.
pub(super) fn epoch_of(name: &std::ffi::OsStr, prefix: &str) -> Option<u64> {
    name.to_str()?.strip_prefix(prefix)?.parse::<u32>().ok().map(u64::from)
}
