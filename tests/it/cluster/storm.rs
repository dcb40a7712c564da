//! Seeded faults on three hosts under load. `INTAKED_ROUNDS` and `INTAKED_SEED` choose a longer or another run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::load::{self, INBOUNDS, Load};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Freeze,
    DatabaseCrash,
    /// The host loses its network, and with it both the share and the database.
    Partition,
    PowerCut,
}

/// What the daemons run on.
pub trait Machines {
    const FAULTS: &[Fault];
    /// The wait between two looks at the share.
    const POLL: Duration;

    fn inject(&mut self, host: usize, fault: Fault);
    fn mend(&mut self, host: usize, fault: Fault);
}

pub struct Storm<'a> {
    pub hosts: &'a [Site],
    pub share: &'a Path,
    pub database: &'a Postgres,
    pub load: Load,
}

#[derive(Default)]
struct Tally {
    faults: BTreeMap<Fault, usize>,
    mid_flight: usize,
    /// From a host's fault to the next owner's `inbound.acquired`.
    takeovers: Vec<Duration>,
}

impl Storm<'_> {
    pub fn run<M: Machines>(mut self, machines: &mut M, default_rounds: u64) {
        let (rounds, seed) = (setting("INTAKED_ROUNDS", default_rounds), setting("INTAKED_SEED", 1));
        let (mut random, mut tally, done, share) =
            (fastrand::Rng::with_seed(seed), Tally::default(), AtomicBool::new(false), self.share);
        let hosts = self.hosts;
        let _show_logs = scopeguard::guard_on_unwind((), |()| {
            for host in hosts {
                let log = host.read("log");
                let lines: Vec<_> = log.lines().filter(|line| !line.contains("\"report\"")).collect();
                eprintln!("{}\n", lines[lines.len().saturating_sub(12)..].join("\n"));
            }
        });
        std::thread::scope(|scope| {
            let _stop_consumer = scopeguard::guard((), |()| done.store(true, Ordering::Relaxed));
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    load::consume(share);
                    std::thread::sleep(M::POLL);
                }
            });
            (0..rounds).for_each(|_| self.round(machines, &mut random, &mut tally));
            let is_filed = |(name, _): &(&str, &str)| !self.load.is_waiting(name) && self.load.in_flight(name) == 0;
            wait_until("all to be filed", || INBOUNDS.iter().all(is_filed) && INBOUNDS.iter().all(is_filed));
        });
        load::consume(share);
        self.load.assert_filed_once(self.hosts);
        let Tally { faults, mid_flight, mut takeovers } = tally;
        takeovers.sort();
        let (median, longest) = (takeovers[takeovers.len() / 2], takeovers[takeovers.len() - 1]);
        println!(
            "seed {seed}: {faults:?}, {mid_flight} of them with deliveries in flight; {} deliveries; {} timed takeovers, \
             the median in {median:.1?} and the longest in {longest:.1?}",
            self.load.count(),
            takeovers.len()
        );
        assert!(mid_flight > 0);
    }

    fn round<M: Machines>(&mut self, machines: &mut M, random: &mut fastrand::Rng, tally: &mut Tally) {
        let (inbound, fault) = (INBOUNDS[random.usize(..INBOUNDS.len())].0, M::FAULTS[random.usize(..M::FAULTS.len())]);
        for (name, _) in INBOUNDS.iter().filter(|(name, _)| *name != inbound) {
            self.load.send(name, random.usize(..6), random);
        }
        wait_until("the inbound to be served", || !self.load.is_waiting(inbound));
        let epoch = self.load.epoch(inbound);
        self.load.send(inbound, random.usize(5..20), random);
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.load.in_flight(inbound) == 0 && self.load.is_waiting(inbound) && Instant::now() < deadline {
            std::thread::sleep(M::POLL / 4);
        }
        // The moments are the point of this test, so they are slept for.
        std::thread::sleep(M::POLL.mul_f64(random.f64() * 20.0));
        let victim = wait_for("an owner", || super::owner(self.hosts, inbound));
        let (injected_at, readies) = (Instant::now(), self.hosts[victim].events("daemon.ready").len());
        if fault == Fault::DatabaseCrash {
            self.database.crash()
        } else {
            machines.inject(victim, fault)
        }
        *tally.faults.entry(fault).or_default() += 1;
        tally.mid_flight += usize::from(self.load.in_flight(inbound) > 0);
        self.load.send(inbound, random.usize(..6), random);

        match (fault, random.u8(..3)) {
            (Fault::DatabaseCrash, _) => std::thread::sleep(Duration::from_millis(random.u64(..1500))),
            // The old owner comes back in the middle of the takeover.
            (Fault::Freeze | Fault::Partition, 0) => {
                while self.load.epoch(inbound) == epoch && injected_at.elapsed() < Duration::from_mins(1) {
                    std::thread::sleep(M::POLL / 4);
                }
            }
            _ => {
                wait_until("a takeover", || super::owner(self.hosts, inbound) != Some(victim));
                tally.takeovers.push(injected_at.elapsed());
                std::thread::sleep(M::POLL.mul_f64(random.f64() * 20.0));
            }
        }
        if fault == Fault::DatabaseCrash {
            self.database.resume()
        } else {
            machines.mend(victim, fault)
        }
        if matches!(fault, Fault::Kill | Fault::PowerCut) {
            self.hosts[victim].await_events("daemon.ready", readies + 1);
        }
    }
}

struct Processes<'a> {
    hosts: &'a [Site],
    daemons: Vec<Daemon>,
}

impl Machines for Processes<'_> {
    const FAULTS: &'static [Fault] = &[Fault::Kill, Fault::Kill, Fault::Freeze, Fault::Freeze, Fault::DatabaseCrash];
    const POLL: Duration = Duration::from_millis(1);

    fn inject(&mut self, host: usize, fault: Fault) {
        self.daemons[host].signal(if fault == Fault::Kill { Signal::KILL } else { Signal::STOP });
    }

    fn mend(&mut self, host: usize, fault: Fault) {
        match fault {
            Fault::Kill => self.daemons[host] = self.hosts[host].spawn(|command| command),
            _ => self.daemons[host].signal(Signal::CONT),
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn kills_freezes_and_database_crashes_lose_nothing() {
    let (database, share) = (Postgres::start("127.0.0.1"), tempfile::tempdir().unwrap());
    let hosts = [(); 3].map(|()| Site::on_ledger(&database.keys("1s"), &load::config(share.path())));
    let load = Load::new(share.path());
    let mut processes = Processes { hosts: &hosts, daemons: hosts.iter().map(Site::start).collect() };
    Storm { hosts: &hosts, share: share.path(), database: &database, load }.run(&mut processes, 50);
}
