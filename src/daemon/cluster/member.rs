//! Starts and stops runners as this host gains and loses inbounds.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use intaked_engine::report::DeliveryId;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};

use super::group::{Group, Phase};
use super::heartbeat::{self, HeartbeatTask, Snapshot};
use super::placement;
use super::tenure::Tenure;
use crate::config::{Cluster, Inbound};
use crate::daemon::runner::RunnerHandle;
use crate::daemon::shared::{OpenResult, RunMode, Shared, exit_on_panic};
use crate::handover::OpenError;
use crate::ledger::Host;
use crate::telemetry::metrics;

/// How long a free group is left to the host that should take it, which may have died too. After an outage of
/// the database, it is also the time that the other hosts get to beat again.
const TAKEOVER_GRACE: Duration = Duration::from_millis(1500);

/// What [`Member::advance`] reacts to.
pub struct Wake(Option<(GroupKey, JobResult)>);

enum JobResult {
    Probed(io::Result<()>),
    TookOver(Result<(Tenure, Vec<OpenResult>), OpenError>),
    Ended,
}

/// Tells a group from the one that a reload has replaced.
type GroupKey = u64;

pub struct Member {
    id: String,
    lease: Duration,
    shared: Shared,
    /// In the order in which all hosts assign them.
    groups: Vec<(GroupKey, Group)>,
    next_key: GroupKey,
    jobs: JoinSet<(GroupKey, JobResult)>,
    heartbeat: HeartbeatTask,
    probe_timer: Interval,
}

impl Member {
    pub fn new(cluster: &Cluster, shared: Shared, inbounds: &[Arc<Inbound>]) -> Self {
        let (id, name) =
            (DeliveryId::generate().to_string(), rustix::system::uname().nodename().to_string_lossy().into_owned());
        let mut probe_timer = tokio::time::interval(2 * heartbeat::interval(cluster.lease));
        probe_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let heartbeat = HeartbeatTask::start(cluster, id.clone(), name);
        let mut member = Self {
            id,
            lease: cluster.lease,
            shared,
            groups: Vec::new(),
            next_key: 0,
            jobs: JoinSet::new(),
            heartbeat,
            probe_timer,
        };
        member.configure(inbounds, &mut Vec::new());
        member
    }

    /// A group that gains or loses an inbound, or whose folders change, is given up and then taken anew.
    pub fn configure(&mut self, inbounds: &[Arc<Inbound>], runners: &mut Vec<RunnerHandle>) {
        let mut old: BTreeMap<_, _> = std::mem::take(&mut self.groups).into_iter().collect();
        for inbounds in placement::groups(inbounds) {
            let is_same = |_: &_, group: &mut Group| {
                group.inbounds.len() == inbounds.len()
                    && group.inbounds.iter().zip(&inbounds).all(|(a, b)| a.is_same(b))
            };
            let kept = old.extract_if(.., is_same).next();
            self.next_key += 1;
            let (key, mut group) = kept.unwrap_or_else(|| (self.next_key, Group::new(Vec::new(), Instant::now())));
            (group.inbounds, group.makes_folders) = (inbounds, !matches!(group.phase, Phase::Serving(_)));
            self.groups.push((key, group));
        }
        for (key, mut group) in old {
            group.log_loss("its config has changed", true);
            group.names().for_each(metrics::remove_inbound);
            end_tenure(&mut self.jobs, key, &mut group, runners, true);
        }
        self.probe_timer.reset_immediately();
    }

    /// Waits for the first takeovers. A single run fails if another host has one of its inbounds.
    pub async fn join(&mut self, runners: &mut Vec<RunnerHandle>) -> Result<(), OpenError> {
        loop {
            let wake = self.wait().await;
            self.advance(wake, runners);
            let snapshot = self.snapshot();
            let is_elsewhere = |name: &str| {
                snapshot
                    .as_ref()
                    .and_then(|snapshot| snapshot.roster.owner(name))
                    .is_some_and(|host| host.id != self.id)
            };
            let mut inbounds = self.groups.iter().flat_map(|(_, group)| &group.inbounds);
            if let Some(inbound) =
                inbounds.find(|inbound| self.shared.mode != RunMode::Serve && is_elsewhere(&inbound.name))
            {
                return Err(OpenError::Locked(inbound.paths.inbound.clone()));
            }
            let is_settled = |group: &Group| {
                matches!(group.phase, Phase::Serving(_)) || group.has_fault() || group.names().any(is_elsewhere)
            };
            if self.groups.iter().all(|(_, group)| is_settled(group)) || self.heartbeat.is_away() {
                return Ok(());
            }
        }
    }

    /// Whether every inbound has its runner on this host.
    pub fn serves_all(&self) -> bool {
        self.groups.iter().all(|(_, group)| matches!(&group.phase, Phase::Serving(tenure) if !tenure.is_over(None)))
    }

    fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.heartbeat.snapshot.borrow().clone()?.ok()
    }

    pub fn is_ledger_away(&self) -> bool {
        self.heartbeat.is_away()
    }

    /// Nothing is lost if this is cancelled.
    pub async fn wait(&mut self) -> Wake {
        tokio::select! {
            biased;
            Some(result) = self.jobs.join_next() => return Wake(Some(exit_on_panic(result))),
            _ = self.heartbeat.snapshot.changed() => {}
            _ = self.probe_timer.tick() => self.start_probes(),
        }
        Wake(None)
    }

    fn start_probes(&mut self) {
        let (snapshot, now) = (self.snapshot(), Instant::now());
        for &mut (key, ref mut group) in &mut self.groups {
            group.time_out_probe(self.lease, now);
            if let Some(probe) = group.start_probe(snapshot.as_ref().map(|snapshot| &snapshot.roster), now) {
                self.jobs.spawn_blocking(move || (key, JobResult::Probed(probe())));
            }
        }
    }

    pub fn advance(&mut self, Wake(mut ended): Wake, runners: &mut Vec<RunnerHandle>) {
        let now = Instant::now();
        let mut may_have_changed = ended.is_none();
        while let Some((key, result)) = ended.take().or_else(|| self.jobs.try_join_next().map(exit_on_panic)) {
            let Some((_, group)) = self.groups.iter_mut().find(|(other, _)| *other == key) else { continue };
            let was_ready = group.is_ready(now);
            match result {
                JobResult::Probed(result) => group.probe_ended(result),
                JobResult::TookOver(Ok((tenure, opened))) => {
                    group.took_over(tenure.clone());
                    runners.extend(tenure.start_runners(&group.inbounds, opened));
                }
                JobResult::TookOver(Err(error)) => group.failed_to_take_over(&error, now),
                JobResult::Ended => group.phase = Phase::standby(now),
            }
            may_have_changed |= group.is_ready(now) != was_ready;
        }
        if may_have_changed {
            self.review(runners, now);
        }
    }

    /// Compares each group with the roster, and publishes what this host can serve.
    fn review(&mut self, runners: &mut Vec<RunnerHandle>, now: Instant) {
        let snapshot = self.snapshot();
        let names: Vec<Vec<_>> = self.groups.iter().map(|(_, group)| group.names().collect()).collect();
        let assigned =
            snapshot.as_ref().map(|snapshot| placement::assign(&snapshot.roster, &names)).unwrap_or_default();
        for index in 0..self.groups.len() {
            let assigned = assigned.get(index).copied().flatten();
            self.review_tenure(index, snapshot.as_deref(), assigned, runners, now);
            if let Some(snapshot) = &snapshot {
                self.review_standby(index, snapshot, assigned, now);
                self.groups[index].1.log_differences(&snapshot.roster, &self.id, now);
            }
            self.groups[index].1.log_availability();
        }
        let health = metrics::health();
        self.heartbeat.offer(self.groups.iter().flat_map(|(_, group)| group.offers(&health, now)).collect());
    }

    fn review_tenure(
        &mut self,
        index: usize,
        snapshot: Option<&Snapshot>,
        assigned: Option<&Host>,
        runners: &mut Vec<RunnerHandle>,
        now: Instant,
    ) {
        let (key, group) = &mut self.groups[index];
        let Phase::Serving(tenure) = &group.phase else { return };
        let roster = snapshot.map(|snapshot| &snapshot.roster);
        let is_listed_as_ours = group
            .names()
            .all(|name| roster.and_then(|roster| roster.owner(name)).is_some_and(|host| host.id == self.id));
        let gives_up = match assigned {
            // The loss is logged once it is known, as this host may well take the group again.
            _ if tenure.is_over(roster) => false,
            _ if !group.is_ready(now) => {
                group.log_loss("this host cannot use its folders", false);
                true
            }
            Some(host) if host.id != self.id && is_listed_as_ours && self.shared.mode == RunMode::Serve => {
                group.log_loss(&format!("it is handed over to {}, which has fewer inbounds", host.name), true);
                true
            }
            _ => return,
        };
        end_tenure(&mut self.jobs, *key, group, runners, gives_up);
    }

    fn review_standby(&mut self, index: usize, snapshot: &Snapshot, assigned: Option<&Host>, now: Instant) {
        let &mut (key, ref mut group) = &mut self.groups[index];
        let owner = group.names().find_map(|name| snapshot.roster.owner(name));
        let is_offered = snapshot
            .roster
            .hosts
            .iter()
            .any(|host| host.id == self.id && group.names().all(|name| host.can_serve(name)));
        let is_ready = is_offered && group.is_ready(now);
        let Phase::Standby { since, free_since } = &mut group.phase else { return };
        if snapshot.asked_at < *since {
            return;
        }
        *free_since = owner.is_none().then(|| free_since.unwrap_or(now));
        let takes_over = match owner {
            Some(owner) if owner.id == self.id => assigned.is_some(),
            Some(owner) => {
                let is_served_whole = group.names().all(|name| snapshot.roster.owner(name).is_some());
                group.makes_folders &= !is_served_whole;
                group.forget_failure(now);
                return group.log_loss(&format!("{} has taken it over", owner.name), false);
            }
            None if snapshot.recovered_at.is_some_and(|at| now < at + TAKEOVER_GRACE) => false,
            None => {
                assigned.is_some_and(|host| host.id == self.id)
                    || free_since.is_some_and(|since| since + TAKEOVER_GRACE <= now)
            }
        };
        if takes_over && is_ready {
            let (shared, id, inbounds) =
                (self.shared.clone(), self.id.clone(), group.with_ownerships(Some(&snapshot.roster)));
            if inbounds.iter().any(|(_, last)| last.host.as_ref() != Some(&id)) {
                group.log_loss("another host has had it meanwhile", false);
            }
            group.phase = Phase::TakingOver;
            let makes_folders = group.makes_folders;
            self.jobs.spawn_blocking(move || {
                (key, JobResult::TookOver(Tenure::begin(&shared, &id, &inbounds, makes_folders)))
            });
        }
    }

    /// Tells the running steps to end.
    pub fn stop(&self) {
        for (_, group) in &self.groups {
            if let Phase::Serving(tenure) = &group.phase {
                tenure.stop();
            }
        }
    }

    /// Frees this host's inbounds for the others. Call this once the runners have ended.
    pub async fn leave(mut self) {
        if self.shared.mode == RunMode::Serve {
            self.groups.iter_mut().for_each(|(_, group)| group.log_loss("this host is stopping", true));
        }
        self.heartbeat.leave().await;
    }
}

fn end_tenure(
    jobs: &mut JoinSet<(GroupKey, JobResult)>,
    key: GroupKey,
    group: &mut Group,
    runners: &mut Vec<RunnerHandle>,
    gives_up: bool,
) {
    if let Phase::Serving(tenure) = std::mem::replace(&mut group.phase, Phase::Ending) {
        let ended = tenure.end(runners, gives_up);
        jobs.spawn(async move {
            ended.await;
            (key, JobResult::Ended)
        });
    }
}
