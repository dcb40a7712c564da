//! What this host knows of one group of inbounds, and the events that it logs about them.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::tenure::Tenure;
use crate::config::Inbound;
use crate::handover::{self, OpenError};
use crate::ledger::{Host, Offer, Ownership, Roster};
use crate::telemetry::Event;
use crate::telemetry::metrics::{self, Health};
use crate::watch::back_off;

/// Hosts race for an inbound, so the ledger may refuse a takeover this often before that counts as a fault.
const MAX_LOST_RACES: u32 = 3;

/// Hosts that are reloaded one after another differ for a moment.
const MAX_UNLOGGED_DIFFERENCE: Duration = Duration::from_secs(3);

pub enum Phase {
    /// Only a roster that was asked for after `since` shows what has become of the group.
    Standby {
        since: Instant,
        free_since: Option<Instant>,
    },
    TakingOver,
    Serving(Tenure),
    Ending,
}

impl Phase {
    pub fn standby(now: Instant) -> Self {
        Self::Standby { since: now, free_since: None }
    }
}

pub struct Group {
    pub inbounds: Vec<Arc<Inbound>>,
    pub phase: Phase,
    /// Holds from a start or a reload until some host serves the group. A folder that vanishes later is not made again.
    pub makes_folders: bool,
    /// When the running probe began.
    probing_since: Option<Instant>,
    /// `None` before the first probe has ended.
    probed: Option<Result<(), String>>,
    /// Why the last takeover failed, and when the next may be tried.
    failure: Option<(String, Instant)>,
    failures: u32,
    /// These three hold what the log has said, so that only changes are logged.
    is_acquired: bool,
    is_unavailable: bool,
    differing: HashSet<String>,
    /// Since when some host has differed from this one.
    differs_since: Option<Instant>,
}

impl Group {
    pub fn new(inbounds: Vec<Arc<Inbound>>, now: Instant) -> Self {
        Self {
            inbounds,
            phase: Phase::standby(now),
            makes_folders: true,
            probing_since: None,
            probed: None,
            failure: None,
            failures: 0,
            is_acquired: false,
            is_unavailable: false,
            differing: HashSet::new(),
            differs_since: None,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.inbounds.iter().map(|inbound| &*inbound.name)
    }

    pub fn with_ownerships(&self, roster: Option<&Roster>) -> Vec<(Arc<Inbound>, Ownership)> {
        let ownership = |name| roster.and_then(|roster| roster.owners.get(name)).cloned().unwrap_or_default();
        self.inbounds.iter().map(|inbound| (Arc::clone(inbound), ownership(&inbound.name))).collect()
    }

    /// A job that asks the group's mounts whether they answer. `None` while the last one has not returned.
    pub fn start_probe(
        &mut self,
        roster: Option<&Roster>,
        now: Instant,
    ) -> Option<impl FnOnce() -> io::Result<()> + use<>> {
        if self.probing_since.is_some() {
            return None;
        }
        self.probing_since = Some(now);
        let probe = if self.probed == Some(Ok(())) { handover::probe_mounts } else { handover::check_mounts };
        let tenure = if let Phase::Serving(tenure) = &self.phase { Some(tenure.clone()) } else { None };
        let inbounds = self.with_ownerships(roster);
        Some(move || {
            inbounds.iter().try_for_each(|(inbound, ownership)| probe(inbound, &ownership.network_paths))?;
            tenure.iter().for_each(Tenure::check_folders);
            Ok(())
        })
    }

    pub fn probe_ended(&mut self, result: io::Result<()>) {
        (self.probing_since, self.probed) = (None, Some(result.map_err(|error| error.to_string())));
    }

    /// Gives up on a probe that has taken a whole lease, so that another host can take over.
    pub fn time_out_probe(&mut self, lease: Duration, now: Instant) {
        if self.probing_since.is_some_and(|since| since + lease < now) {
            self.probed = Some(Err("its folders don't answer".into()));
        }
    }

    pub fn is_ready(&self, now: Instant) -> bool {
        self.probed == Some(Ok(())) && self.failure.as_ref().is_none_or(|(_, until)| *until <= now)
    }

    fn fault(&self) -> Option<&str> {
        let of_probe = self.probed.as_ref().and_then(|probed| probed.as_ref().err());
        of_probe.or(self.failure.as_ref().map(|(cause, _)| cause)).map(String::as_str)
    }

    pub fn has_fault(&self) -> bool {
        self.fault().is_some()
    }

    pub fn took_over(&mut self, tenure: Tenure) {
        (self.makes_folders, self.failure, self.failures) = (false, None, 0);
        self.log_availability();
        if !std::mem::replace(&mut self.is_acquired, true) {
            tenure.epochs().for_each(|(inbound, epoch)| Event::InboundAcquired { inbound, epoch }.emit());
        }
        self.phase = Phase::Serving(tenure);
    }

    pub fn failed_to_take_over(&mut self, error: &OpenError, now: Instant) {
        self.phase = Phase::standby(now);
        self.failures += 1;
        if !matches!(error, OpenError::Ledger(_)) || self.failures > MAX_LOST_RACES {
            // Other hosts get their chance meanwhile, which takes them a few beats.
            self.failure = Some((error.to_string(), now + Duration::from_secs(1) + back_off(self.failures)));
        }
    }

    /// Another host serves the group, so the fault of this host's last takeover no longer matters.
    pub fn forget_failure(&mut self, now: Instant) {
        if self.failure.as_ref().is_none_or(|(_, until)| *until <= now) {
            (self.failure, self.failures) = (None, 0);
        }
    }

    pub fn log_loss(&mut self, cause: &str, is_planned: bool) {
        if std::mem::take(&mut self.is_acquired) {
            self.names().for_each(|inbound| Event::InboundLost { inbound, cause, is_planned }.emit());
        }
    }

    pub fn log_availability(&mut self) {
        let has_changed = self.is_unavailable != self.has_fault();
        self.is_unavailable = self.has_fault();
        for inbound in self.names() {
            match self.fault() {
                Some(cause) if has_changed => Event::InboundUnavailable { inbound, cause }.emit(),
                None if has_changed => Event::InboundRecovered { inbound }.emit(),
                _ => {}
            }
            // An inbound has metrics only on its owner, and on the hosts that cannot serve it.
            match self.fault() {
                Some(cause) => metrics::update(inbound, |health| health.unavailable = Some(cause.to_owned())),
                None if has_changed => metrics::remove_inbound(inbound),
                None => {}
            }
        }
    }

    /// Logs each inbound for which another host has begun to differ from this one.
    pub fn log_differences(&mut self, roster: &Roster, own_id: &str, now: Instant) {
        let mut has_difference = false;
        let has_lasted = self.differs_since.is_some_and(|since| since + MAX_UNLOGGED_DIFFERENCE <= now);
        for Inbound { name: inbound, settings_hash, .. } in self.inbounds.iter().map(Arc::as_ref) {
            let differs = |host: &&Host| host.offers.get(inbound).is_none_or(|offer| offer.settings != *settings_hash);
            let Some(host) = roster.hosts.iter().filter(|host| host.id != own_id && host.is_steady).find(differs)
            else {
                self.differing.remove(inbound);
                continue;
            };
            has_difference = true;
            if has_lasted && self.differing.insert(inbound.clone()) {
                Event::InboundDiffers { inbound, host: &host.name }.emit();
            }
        }
        self.differs_since = has_difference.then(|| self.differs_since.unwrap_or(now));
    }

    pub fn offers(&self, health: &BTreeMap<String, Health>, now: Instant) -> impl Iterator<Item = (String, Offer)> {
        self.inbounds.iter().map(move |inbound| {
            let Health { unavailable, backlog, stuck, .. } = health.get(&inbound.name).cloned().unwrap_or_default();
            let settings = inbound.settings_hash.clone();
            let offer = Offer {
                settings,
                is_ready: self.is_ready(now),
                unavailable,
                backlog: backlog as u64,
                stuck: stuck as u64,
            };
            (inbound.name.clone(), offer)
        })
    }
}
