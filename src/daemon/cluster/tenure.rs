//! This host's ownership of one group of inbounds, from the takeover to its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::config::Inbound;
use crate::daemon::runner::RunnerHandle;
use crate::daemon::shared::{OpenResult, Shared, run_blocking};
use crate::handover::{self, OpenError};
use crate::ledger::{LedgerError, Ownership, Roster};

#[derive(Clone)]
pub struct Tenure {
    /// Stops the group's work. The ledger sets it when an epoch is over, or the database is away.
    stop: Arc<AtomicBool>,
    /// Each inbound's name, and what its runner works with.
    inbounds: Arc<[(String, Shared)]>,
}

impl Tenure {
    /// Blocks until the earlier owners are fenced out, and returns what recovery has found in each inbound.
    pub fn begin(
        shared: &Shared,
        host: &str,
        inbounds: &[(Arc<Inbound>, Ownership)],
        makes_folders: bool,
    ) -> Result<(Self, Vec<OpenResult>), OpenError> {
        for (inbound, seen) in inbounds.iter().filter(|_| makes_folders) {
            handover::probe_mounts(inbound, &seen.network_paths).and_then(|()| handover::make_folders(inbound))?;
        }
        let stop = Arc::<AtomicBool>::default();
        let taken = handover::take_over(inbounds, &shared.ledger, host, &stop).map_err(|error| {
            // Files that vanish are no fault of the folders if a later owner has moved them.
            if stop.load(Ordering::Relaxed) { LedgerError::Deposed.into() } else { error }
        })?;
        let (mut opened, mut fenced) = (Vec::new(), Vec::new());
        for ((inbound, _), (ledger, epoch)) in inbounds.iter().zip(taken) {
            let shared = Shared {
                ledger: Arc::new(ledger),
                epoch: Some(Arc::new(epoch)),
                stop: Arc::clone(&stop),
                ..shared.clone()
            };
            opened.push(shared.open(inbound));
            fenced.push((inbound.name.clone(), shared));
        }
        if stop.load(Ordering::Relaxed) {
            return Err(LedgerError::Deposed.into());
        }
        Ok((Self { stop, inbounds: fenced.into() }, opened))
    }

    /// `inbounds` are those of [`Self::begin`], perhaps with newer settings.
    pub fn start_runners(&self, inbounds: &[Arc<Inbound>], opened: Vec<OpenResult>) -> Vec<RunnerHandle> {
        let parts = self.inbounds.iter().zip(inbounds).zip(opened);
        parts
            .map(|(((_, shared), inbound), opened)| RunnerHandle::start(shared, Arc::clone(inbound), Some(opened)))
            .collect()
    }

    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Each inbound's name and epoch.
    pub fn epochs(&self) -> impl Iterator<Item = (&str, u64)> {
        self.inbounds.iter().filter_map(|(name, shared)| Some((&**name, shared.epoch.as_ref()?.number)))
    }

    pub fn is_over(&self, roster: Option<&Roster>) -> bool {
        let latest = |name| roster.and_then(|roster| roster.owners.get(name)).map_or(0, |latest| latest.epoch);
        self.stop.load(Ordering::Relaxed) || self.epochs().any(|(name, own)| latest(name) > own)
    }

    /// Stops the tenure if one of its folders has gone. This blocks while a mount hangs.
    pub fn check_folders(&self) {
        if !self.inbounds.iter().filter_map(|(_, shared)| shared.epoch.as_ref()).all(|epoch| epoch.is_intact()) {
            self.stop();
        }
    }

    /// Stops the group's runners. The future waits for them, and with `gives_up` then frees the inbounds.
    pub fn end(self, runners: &mut Vec<RunnerHandle>, gives_up: bool) -> impl Future<Output = ()> + use<> {
        self.stop();
        let is_ours = |runner: &mut RunnerHandle| self.inbounds.iter().any(|(name, _)| *name == runner.inbound.name);
        let all_stopped = RunnerHandle::stop_all(runners.extract_if(.., is_ours).collect());
        async move {
            all_stopped.await;
            if gives_up {
                // After a failure the inbound is still this host's, which then takes it again.
                let _ = run_blocking(move || {
                    self.inbounds.iter().try_for_each(|(name, shared)| shared.ledger.give_up(name))
                })
                .await;
            }
        }
    }
}
