//! Up to four owners of one inbound take turns, one file-system step at a time. A deposed owner goes on for as
//! long as nothing stops it. These tests need the PostgreSQL server that `pg_virtualenv` starts.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use super::fixture::{Fixture, GOOD, RECEIPTS, file_all};
use crate::config::{Cluster, Config};
use crate::handover::{Filer, take_over};
use crate::ledger::{Heartbeat, Ledger, Offers};
use crate::spool::failpoint::CALLBACK;

/// An owner on a thread of its own, which waits before each step.
struct Owner {
    go: Sender<()>,
    waiting: Receiver<()>,
    /// Returns how many events the owner has logged.
    thread: JoinHandle<usize>,
}

impl Owner {
    fn start(fixture: &Fixture, heartbeat: &mut Heartbeat, host: usize) -> Self {
        let ((go, may_go), (is_waiting, waiting)) = (channel(), channel());
        let seen = heartbeat.beat(Offers::new()).unwrap().owners.remove("a").unwrap_or_default();
        let (inbound, ledger) = (Arc::clone(&fixture.inbound), Arc::clone(&fixture.ledger));
        let serve = move || {
            CALLBACK.set(Some(Box::new(move |_| {
                is_waiting.send(()).map(|()| may_go.recv().unwrap()).map_err(std::io::Error::other)
            })));
            let _end_turns = scopeguard::guard((), |()| CALLBACK.set(None));
            let stop = Arc::default();
            let (ledger, epoch) =
                take_over(&[(Arc::clone(&inbound), seen)], &ledger, &host.to_string(), &stop).ok()?.pop()?;
            let (filer, mut entries) = Filer::open(inbound, Arc::new(ledger), Some(Arc::new(epoch)), stop).ok()?;
            // Recovery checks one file at a time in each process, which would make the owners wait for one another.
            entries.iter_mut().for_each(|entry| entry.crashes = None);
            Some(file_all(&filer, entries))
        };
        let owner = Self { go, waiting, thread: std::thread::spawn(move || serve().unwrap_or(0)) };
        owner.waiting.recv().unwrap();
        owner
    }

    /// Returns `false` once the owner has ended.
    fn step(&self) -> bool {
        self.go.send(()).is_ok() && self.waiting.recv().is_ok()
    }
}

struct Rig {
    ledger: Arc<Ledger>,
    heartbeat: Heartbeat,
    random: fastrand::Rng,
    _password_file: tempfile::NamedTempFile,
}

impl Rig {
    fn new() -> Self {
        let variable = |name| std::env::var(name).expect("run this test under pg_virtualenv");
        let mut database = tokio_postgres::Config::new();
        database.host("localhost").port(variable("PGPORT").parse().unwrap()).dbname("postgres");
        database.user(variable("PGUSER")).ssl_mode(tokio_postgres::config::SslMode::Disable);
        let password_file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&password_file, variable("PGPASSWORD")).unwrap();
        let cluster = Cluster {
            database,
            password_file: Some(password_file.path().to_owned()),
            ca_file: None,
            lease: std::time::Duration::from_mins(1),
        };
        let heartbeat = Heartbeat::new(&cluster, "rig".into(), "rig".into());
        let ledger = Arc::new(Ledger::open(&Config { cluster: Some(cluster), ..Config::for_test("") }).unwrap());
        Self { ledger, heartbeat, random: fastrand::Rng::with_seed(1), _password_file: password_file }
    }

    /// The first owner takes `first_steps` before the second starts. `act` is called before every step. Returns
    /// whether the first owner had more steps to take.
    fn run(&mut self, fixture: &mut Fixture, first_steps: usize, act: impl Fn(&Fixture)) -> bool {
        fixture.ledger = Arc::clone(&self.ledger);
        fixture.ledger.forget_everything();
        let advance = |owner: &Owner, steps: usize| {
            (0..steps).all(|_| {
                fixture.consume();
                act(fixture);
                owner.step()
            })
        };
        let mut owners = vec![Owner::start(fixture, &mut self.heartbeat, 0)];
        let was_interrupted = advance(&owners[0], first_steps);
        for host in 1..self.random.usize(2..=4) {
            owners.push(Owner::start(fixture, &mut self.heartbeat, host));
            for _ in 0..self.random.usize(..12) {
                advance(&owners[host], self.random.usize(..60));
                advance(&owners[self.random.usize(..host)], self.random.usize(..4));
            }
        }
        self.finish(fixture, owners, advance);
        was_interrupted
    }

    /// The second owner takes `steps` of its recovery, and a third then moves the claimed file before its ticket. To
    /// the second, the entry now looks like one whose claim never happened. Returns whether it had more steps to take.
    fn run_with_a_vanishing_file(&mut self, fixture: &mut Fixture, steps: usize) -> bool {
        fixture.ledger = Arc::clone(&self.ledger);
        fixture.ledger.forget_everything();
        let work = fixture.inbound.paths.quarantine.join(".intaked-work-a");
        let claimed_in = |epoch: &str| {
            let mut paths = work.join(epoch).read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
            paths.find(|path| path.extension() == Some("file".as_ref()))
        };
        let advance = |owner: &Owner, steps: usize| (0..steps).all(|_| owner.step());
        let first = Owner::start(fixture, &mut self.heartbeat, 0);
        while claimed_in("1").is_none() && first.step() {}
        let second = Owner::start(fixture, &mut self.heartbeat, 1);
        while work.join("1").exists() && second.step() {}
        let was_interrupted = advance(&second, steps);
        let third = Owner::start(fixture, &mut self.heartbeat, 2);
        while !work.join("3").exists() && third.step() {}
        if let Some(file) = claimed_in("2") {
            fs::rename(&file, work.join("3").join(file.file_name().unwrap())).unwrap();
        }
        advance(&second, usize::MAX);
        self.finish(fixture, vec![first, second, third], advance);
        was_interrupted
    }

    fn finish(&mut self, fixture: &Fixture, mut owners: Vec<Owner>, advance: impl Fn(&Owner, usize) -> bool) {
        // An owner that started earlier may have won the race for the epoch, so none is sure to be the last.
        while !owners.is_empty() {
            let owner = owners.swap_remove(self.random.usize(..owners.len()));
            advance(&owner, usize::MAX);
            fixture.logged.set(fixture.logged.get() + owner.thread.join().unwrap());
        }
        let last = Owner::start(fixture, &mut self.heartbeat, 9);
        advance(&last, usize::MAX);
        fixture.logged.set(fixture.logged.get() + last.thread.join().unwrap());
        fixture.consume();
        remove_empty_epochs(fixture);
    }
}

/// Fails unless the epochs' folders are empty, and leaves the folders as a single host would.
fn remove_empty_epochs(fixture: &Fixture) {
    let paths = &fixture.inbound.paths;
    let staging_roots: Vec<_> = paths.destinations().map(|folder| folder.join(".intaked-staging")).collect();
    for root in staging_roots.iter().chain([&paths.quarantine.join(".intaked-work-a")]) {
        for path in root.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { fs::remove_dir(&path) } else { fs::remove_file(&path) }
                .unwrap_or_else(|_| panic!("{:?}", fixture.names(&path)));
        }
    }
    staging_roots.iter().for_each(|root| fs::remove_dir(root).unwrap());
}

fn has_plan(work: &Path) -> bool {
    let mut names = work.read_dir().into_iter().flatten().flat_map(|epoch| epoch.unwrap().path().read_dir().unwrap());
    names.any(|name| name.unwrap().path().extension() == Some("line".as_ref()))
}

/// The cases share one database, so they are one test.
#[test]
#[ignore = "needs pg_virtualenv"]
fn owners_that_take_turns_file_each_delivery_once() {
    let mut rig = Rig::new();
    for across_mounts in [false, true] {
        let steps = (0..).take_while(|&at| {
            let mut fixture = Fixture::new(across_mounts, RECEIPTS);
            let was_interrupted = rig.run(&mut fixture, at, |_| ());
            fixture.assert_all_filed_once((across_mounts, at));
            was_interrupted
        });
        assert!(steps.count() > 100);
    }

    let steps = (0..).take_while(|&at| {
        let mut fixture = Fixture::with(false, "", &[("good.csv", GOOD)]);
        let was_interrupted = rig.run_with_a_vanishing_file(&mut fixture, at);
        assert_eq!(*fixture.taken.borrow(), [("good.csv".into(), GOOD.into())], "{at}");
        was_interrupted
    });
    assert!(steps.count() > 20);

    // A consumer has left an old checksum file to be moved aside, and a stranger takes the name once it is planned.
    let steps = (0..).take_while(|&at| {
        let mut fixture = Fixture::with(true, "", &[("good.csv", GOOD)]);
        let accepted = fixture.inbound.paths.accepted.clone();
        fs::write(accepted.join("good.csv.sha256"), "old").unwrap();
        let was_interrupted = rig.run(&mut fixture, at, |fixture| {
            if has_plan(&fixture.inbound.paths.quarantine.join(".intaked-work-a")) {
                let _ = fs::create_dir(accepted.join("good.csv"));
            }
        });
        let (taken, names) = (fixture.taken.borrow(), fixture.names(&accepted));
        assert!(taken.len() == 1 && taken[0].0 != "good.csv", "{at}: {taken:?}");
        let count = |ending| names.iter().filter(|name| name.ends_with(ending)).count();
        assert_eq!((count(".json"), count(".sha256"), names.len()), (1, 2, 4), "{at}: {names:?}");
        was_interrupted
    });
    assert!(steps.count() > 100);
}
