//! Takes inbounds over from whichever hosts had them, and fences those hosts out.
//!
//! 1. Raise the epoch in the ledger, make the epoch's folders, and confirm the epoch.
//! 2. Move everything out of the older epochs' work folders, and remove those. No older owner can now claim a
//!    file or write a plan.
//! 3. Do the same with their staging folders. No older owner can now publish anything.
//! 4. Confirm the epoch again. Recovery then finds what it would find after a crash of its own host.
//!
//! `tests/it/model` checks this order, and must change with it.

use std::collections::{HashMap, hash_map};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use intaked_engine::report::escape;

use super::epoch::Epoch;
use super::fence::{Root, drain_all, identity_file};
use super::folders::OpenError;
use super::mounts::{check_mounts, network_paths};
use super::reservation::ReservedNames;
use crate::config::Inbound;
use crate::ledger::{Fence, Ledger, NewEpoch, Ownership};
use crate::spool::{FolderId, InboundFolder};

/// Takes over inbounds that share destinations, each from the ownership that was last seen. Returns the fenced
/// ledger and the epoch of each. No name in the destinations is safe to use before all of them are fenced.
pub fn take_over<'a>(
    inbounds: &'a [(Arc<Inbound>, Ownership)],
    ledger: &Ledger,
    host: &str,
    stop: &Arc<AtomicBool>,
) -> Result<Vec<(Ledger, Epoch)>, OpenError> {
    let prepare = |(inbound, seen): &'a (Arc<Inbound>, Ownership)| Takeover::prepare(inbound, seen, host, stop);
    let takeovers = inbounds.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;
    let oldest_epochs = ledger.start_epochs(&takeovers.iter().map(Takeover::new_epoch).collect::<Vec<_>>())?;
    let mut common = Common::default();
    takeovers
        .into_iter()
        .zip(oldest_epochs)
        .map(|(takeover, oldest)| takeover.finish(ledger, oldest, &mut common))
        .collect()
}

/// What the inbounds of one group must agree on.
#[derive(Default)]
struct Common {
    reserved_names: Arc<ReservedNames>,
    /// The identities in each staging root.
    identities: HashMap<PathBuf, Vec<u64>>,
}

/// The takeover of one inbound.
struct Takeover<'a> {
    inbound: &'a Inbound,
    seen: &'a Ownership,
    roots: Vec<Root>,
    fence: Fence,
}

impl<'a> Takeover<'a> {
    /// Does all that can fail without harm to the current owner, and chooses the epoch.
    fn prepare(
        inbound: &'a Inbound,
        seen: &'a Ownership,
        host: &str,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self, OpenError> {
        check_mounts(inbound, &seen.network_paths)?;
        let roots = Root::make_all(inbound)?;
        // The folders are ahead of the ledger if that was restored from a backup.
        let (mut highest, mut keeps_single_host_out) = (seen.epoch, false);
        for root in &roots {
            let last = root.epochs()?.into_iter().max();
            highest = highest.max(last.unwrap_or(0));
            keeps_single_host_out |= last.is_some() && root.is_work();
        }
        if !keeps_single_host_out && InboundFolder::is_locked(&inbound.paths.inbound)? {
            return Err(OpenError::Locked(inbound.paths.inbound.clone()));
        }
        let fence =
            Fence { inbound: inbound.name.clone(), epoch: highest + 1, host: host.to_owned(), stop: Arc::clone(stop) };
        Ok(Self { inbound, seen, roots, fence })
    }

    fn new_epoch(&self) -> NewEpoch<'_> {
        NewEpoch {
            fence: &self.fence,
            after: self.seen.epoch,
            folders: self.inbound.paths.all().map(escape::name).collect(),
        }
    }

    fn finish(self, ledger: &Ledger, oldest: u64, common: &mut Common) -> Result<(Ledger, Epoch), OpenError> {
        let (number, ledger) = (self.fence.epoch, ledger.fenced(self.fence));
        let own_paths = drain_all(&self.roots, oldest, number, &ledger)?;
        let reserved_names = Arc::clone(&common.reserved_names);
        let mut epoch = Epoch { number, identities: HashMap::new(), own_paths, reserved_names };
        for root in &self.roots {
            let Some((destination, _)) = root.destination else { continue };
            let numbers = match common.identities.entry(root.dir.path().to_owned()) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(unknown) => unknown.insert(root.identities()?),
            };
            epoch.own_paths.push(root.dir.path().join(identity_file(numbers[0])));
            epoch.identities.insert(destination, numbers.iter().copied().map(FolderId::chosen).collect());
        }
        ledger.finish_takeover(&self.inbound.name, &network_paths(self.inbound, &self.seen.network_paths)?)?;
        Ok((ledger, epoch))
    }
}
