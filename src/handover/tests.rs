//! Fails, and crashes at, every file-system step in turn, also during recovery, while a consumer
//! takes each file the moment it appears.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::names::report_name;
use super::*;
use crate::config::{Config, Inbound};
use crate::ledger::Ledger;
use crate::spool::failpoint::CALLBACK;
use crate::watch::{Lane, ReadyFile, Tracker, scan};

const RECEIPTS: &str = "receipts = 'outbox'";
const GOOD: &str = "n\n1\n";
const BAD: &str = "n\nx\n";
const MIXED: &str = "n\n2\ny\n";
/// The step makes it `n\n3\n`.
const CODED: &str = "N\n3\n";

struct Fixture {
    root: tempfile::TempDir,
    _destinations: tempfile::TempDir,
    inbound: Arc<Inbound>,
    ledger: Arc<Ledger>,
    /// The name and bytes of each file that the consumer took.
    taken: Rc<RefCell<Vec<(String, String)>>>,
    /// Files whose sync has failed. They read as before, but a reboot would leave them empty.
    unsynced: Rc<RefCell<Vec<File>>>,
    /// How many deliveries have had their event logged.
    logged: Cell<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// This one step fails.
    Failure(usize),
    /// This step and all later ones fail, and the state in memory is lost.
    Crash(usize),
}

impl Fixture {
    /// Three deliveries under one marker, each with its checksum: a good one, a bad one, and one
    /// that gives an output, an original and rejected rows.
    fn new(across_mounts: bool, keys: &str) -> Self {
        Self::with(across_mounts, keys, &[("good.csv", GOOD), ("bad.csv", BAD), ("mixed.csv", MIXED)])
    }

    /// A name that ends in `.pgp` goes through a step. `tr` stands in for gpg, as the hand-over treats the
    /// results of both alike.
    fn with(across_mounts: bool, keys: &str, deliveries: &[(&str, &str)]) -> Self {
        // /dev/shm is in memory, so thousands of runs cost no real syncs.
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let destinations = if across_mounts { tempfile::tempdir() } else { tempfile::tempdir_in(root.path()) }.unwrap();
        let write = |name: &str, text: &str| fs::write(root.path().join(name), text).unwrap();
        let columns = r#""format": "csv", "columns": [{ "name": "n", "type": "integer" }]"#;
        write("plain.json", &format!("{{ {columns} }}"));
        write("reject.json", &format!(r#"{{ {columns}, "onInvalidRow": "reject" }}"#));
        let accepted = destinations.path().join("accepted");
        let originals = destinations.path().join("originals");
        let config = format!(
            "state = 'state'\n[[inbound]]\nname = 'a'\npath = 'in'\naccepted = {accepted:?}\noriginals = {originals:?}\nquarantine = 'quarantine'\n{keys}
             settle = '0s'\nmarker = 'READY'\nchecksum = '{{name}}.sha256'\nprofile = 'plain.json'
             series = [{{ match = 's*', number = {{ name = 's(.)' }} }}]
             route = [{{ match = 'mixed*', profile = 'reject.json' }},
                      {{ match = '*.pgp', profile = 'plain.json', prepare = {{ run = ['tr', 'N', 'n'] }} }}]"
        );
        write("intaked.toml", &config);
        let inbound = Config::load(&root.path().join("intaked.toml")).unwrap().inbounds.remove(0);
        make_folders(&inbound).unwrap();
        for (name, text) in deliveries {
            write(&format!("in/{name}"), text);
            write(&format!("in/{name}.sha256"), &intaked_engine::report::hex(&Sha256::digest(text)));
        }
        write("in/READY", "");
        let ledger = Arc::new(Ledger::open_or_empty(root.path()).unwrap());
        Self {
            root,
            _destinations: destinations,
            inbound,
            ledger,
            taken: Rc::default(),
            unsynced: Rc::default(),
            logged: Cell::new(0),
        }
    }

    /// Runs a daemon until nothing is left to file, or until it crashes. `before_step` is called before each
    /// file-system step. Returns whether the run reached the step of the fault.
    fn run_daemon(&self, fault: Option<Fault>, before_step: impl Fn(&str) + 'static) -> bool {
        let steps = Rc::new(Cell::new(0));
        let accepted = self.inbound.paths.accepted.clone();
        let taken = Rc::clone(&self.taken);
        let step_counter = Rc::clone(&steps);
        let inbound = Arc::clone(&self.inbound);
        let unsynced = Rc::clone(&self.unsynced);
        CALLBACK.set(Some(Box::new(move |verb| {
            consume(&accepted, &mut taken.borrow_mut(), &unsynced.borrow());
            before_step(verb);
            let step = step_counter.replace(step_counter.get() + 1);
            if verb == "sync" && fault.is_some_and(|(Fault::Failure(at) | Fault::Crash(at))| step == at) {
                unsynced.borrow_mut().extend(awaiting_sync(&inbound));
            }
            match (fault, step) {
                (Some(Fault::Failure(at)), step) if step == at => Err(io::Error::other("injected")),
                (Some(Fault::Crash(at)), step) if step >= at => Err(io::Error::other("injected")),
                _ => Ok(()),
            }
        })));
        let open = || Filer::open(Arc::clone(&self.inbound), Arc::clone(&self.ledger), Arc::default());
        if let Ok((filer, mut unfinished)) = open().or_else(|_| open()) {
            for _ in 0..4 {
                unfinished.iter_mut().for_each(|entry| entry.may_start_series = entry.name() == "s1.csv");
                let resumed = (Task::Resume(std::mem::take(&mut unfinished)), Lane::Large);
                for (task, lane) in [resumed, (Task::Claim(self.ready(&filer)), Lane::Small)] {
                    let mut done = filer.run(task, lane);
                    self.logged.set(self.logged.get() + done.filed.len());
                    unfinished.append(&mut done.unfinished);
                }
            }
        }
        CALLBACK.set(None);
        consume(&self.inbound.paths.accepted, &mut self.taken.borrow_mut(), &self.unsynced.borrow());
        fault.is_some_and(|(Fault::Failure(at) | Fault::Crash(at))| at < steps.get())
    }

    /// Scans for ready files. Scanning is not part of the hand-over, so no fault is injected here.
    fn ready(&self, filer: &Filer) -> Vec<ReadyFile> {
        let callback = CALLBACK.take();
        let now = Instant::now();
        let mut tracker = Tracker::new(Arc::clone(&self.inbound));
        tracker.apply_listing(scan::list_folder(&self.inbound, &filer.folder.dir).unwrap(), now);
        for name in tracker.due(now).cloned().collect::<Vec<_>>() {
            // Another test's child process may hold a copy of a descriptor that we wrote through.
            let observation = scan::look_up(&filer.folder, &name, false)
                .map(|seen| scan::Observation { writer: Some(crate::spool::WriterStatus::Closed), ..seen });
            tracker.observe(name, observation, now + Duration::from_secs(1));
        }
        CALLBACK.set(callback);
        tracker.take(Lane::Small)
    }

    fn names(&self, folder: &Path) -> Vec<String> {
        let mut names: Vec<_> = self
            .root
            .path()
            .join(folder)
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    #[track_caller]
    fn assert_all_filed_once(&self, case: impl std::fmt::Debug) {
        let paths = &self.inbound.paths;
        let mut taken = self.taken.borrow().clone();
        taken.sort();
        assert_eq!(taken, [("good.csv".into(), GOOD.into()), ("mixed.csv".into(), "n\n2\n".into())], "{case:?}");
        let folders = [
            &paths.inbound,
            &paths.accepted,
            paths.originals.as_ref().unwrap(),
            &paths.quarantine,
            &paths.quarantine.join(".intaked-work-a"),
        ];
        let expected = [
            "",
            "good.csv.report.json good.csv.sha256 mixed.csv.report.json",
            "mixed.csv mixed.csv.sha256",
            ".intaked-work-a bad.csv bad.csv.report.json bad.csv.sha256 mixed.csv.rejected.jsonl",
            "",
        ];
        assert_eq!(folders.map(|folder| self.names(folder).join(" ")), expected, "{case:?}");
        assert_eq!(
            [folders[2].join("mixed.csv"), folders[3].join("bad.csv")].map(|path| fs::read_to_string(path).unwrap()),
            [MIXED, BAD],
            "{case:?}"
        );
        let receipts = "bad.csv.problems.csv bad.csv.receipt.html good.csv.receipt.html \
                        mixed.csv.problems.csv mixed.csv.receipt.html";
        assert!(self.inbound.paths.receipts.iter().all(|outbox| self.names(outbox).join(" ") == receipts), "{case:?}");
        assert!(self.unsynced.borrow().iter().all(|file| file.metadata().unwrap().nlink() == 0), "{case:?}");
        let history = self.ledger.history(&crate::ledger::HistoryFilter { limit: 10, ..Default::default() }).unwrap();
        assert!(history.len() == 3 && self.logged.get() >= 3, "{case:?}");
    }
}

/// The files of every entry that has staged its report, and has no plan yet.
fn awaiting_sync(inbound: &Inbound) -> Vec<File> {
    let work = inbound.paths.quarantine.join(".intaked-work-a");
    let listings = inbound.paths.all().chain([&*work]).filter_map(|folder| folder.read_dir().ok());
    let paths: Vec<_> = listings.flatten().map(|entry| entry.unwrap().path()).collect();
    let has_ending = |path: &Path, ending: &str| path.extension() == Some(ending.as_ref());
    let mut files = Vec::new();
    for ticket in paths.iter().filter(|path| has_ending(path, "ticket")) {
        let id = ticket.file_stem().unwrap().to_str().unwrap();
        let parts = || paths.iter().filter(|path| *path != ticket && path.to_str().unwrap().contains(id));
        if parts().any(|path| has_ending(path, "tmp")) && !fs::read_to_string(ticket).unwrap().contains("\"plan\"") {
            files.extend(parts().map(|path| File::open(path).unwrap()));
        }
    }
    files
}

/// Takes every delivery in `accepted`, each of which must be durable and have its whole report beside it.
fn consume(accepted: &Path, taken: &mut Vec<(String, String)>, unsynced: &[File]) {
    let inode = |file: io::Result<fs::Metadata>| file.map(|file| (file.dev(), file.ino())).unwrap();
    for path in accepted
        .read_dir()
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file() && path.extension() == Some("csv".as_ref()))
    {
        let report = fs::read(report_name(&path)).unwrap();
        let bytes = fs::read_to_string(&path).unwrap();
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(
            report.get("output").or(report.get("content")).unwrap_or(&report["file"])["sha256"],
            intaked_engine::report::hex(&Sha256::digest(&bytes))
        );
        assert!(unsynced.iter().all(|file| inode(file.metadata()) != inode(path.metadata())), "{path:?}");
        fs::remove_file(&path).unwrap();
        taken.push((path.file_name().unwrap().to_str().unwrap().to_owned(), bytes));
    }
}

/// Runs `case` for every `stride`th step until it returns `false`, and returns the number of steps that it reached.
fn each_step(stride: usize, mut case: impl FnMut(usize) -> bool) -> usize {
    (0..).step_by(stride).take_while(|&at| case(at)).count()
}

fn every_step_in_turn(across_mounts: bool) {
    for fault in [Fault::Failure, Fault::Crash] {
        let steps = each_step(1, |at| {
            let fixture = Fixture::new(across_mounts, RECEIPTS);
            let was_injected = fixture.run_daemon(Some(fault(at)), |_| ());
            // After a single failure, both deliveries reach the consumer without a restart. Only a ticket
            // that could not be removed needs one.
            assert!(matches!(fault(at), Fault::Crash(_)) || fixture.taken.borrow().len() == 2, "{:?}", fault(at));
            fixture.run_daemon(None, |_| ());
            fixture.assert_all_filed_once(fault(at));
            was_injected
        });
        assert!(steps > 100, "{steps}");
    }
}

#[test]
fn trouble_at_every_step_on_one_mount() {
    every_step_in_turn(false);
}

#[test]
fn trouble_at_every_step_across_mounts() {
    every_step_in_turn(true);
}

#[test]
fn trouble_at_every_step_leaves_a_steps_result_only_in_accepted() {
    for (fault, across_mounts) in [(Fault::Failure as fn(_) -> _, false), (Fault::Crash, false), (Fault::Crash, true)] {
        let steps = each_step(1, |at| {
            let fixture = Fixture::with(across_mounts, RECEIPTS, &[("good.csv.pgp", CODED), ("bad.csv.pgp", "N\nx\n")]);
            let was_injected = fixture.run_daemon(Some(fault(at)), |_| ());
            fixture.run_daemon(None, |_| ());
            let paths = &fixture.inbound.paths;
            let work = paths.quarantine.join(".intaked-work-a");
            let folders = [&paths.accepted, paths.originals.as_ref().unwrap(), &paths.quarantine, &work];
            let expected = [
                "good.csv.report.json",
                "good.csv.pgp good.csv.pgp.sha256",
                ".intaked-work-a bad.csv.pgp bad.csv.pgp.report.json bad.csv.pgp.sha256",
                "",
            ];
            assert_eq!(folders.map(|folder| fixture.names(folder).join(" ")), expected, "{:?}", fault(at));
            assert_eq!(*fixture.taken.borrow(), [("good.csv".into(), "n\n3\n".into())], "{:?}", fault(at));
            assert_eq!(fs::read_to_string(folders[2].join("bad.csv.pgp")).unwrap(), "N\nx\n");
            was_injected
        });
        assert!(steps > 50, "{steps}");
    }
}

/// Its time grows with the square of the steps, so only a run with a `stride` can afford receipts.
fn every_step_of_recovery(across_mounts: bool, keys: &str, stride: usize) {
    each_step(stride, |first| {
        let mut crashed = false;
        for fault in [Fault::Failure, Fault::Crash] {
            each_step(1, |second| {
                let fixture = Fixture::new(across_mounts, keys);
                crashed = fixture.run_daemon(Some(Fault::Crash(first)), |_| ());
                let was_injected = fixture.run_daemon(Some(fault(second)), |_| ());
                fixture.run_daemon(None, |_| ());
                fixture.assert_all_filed_once((first, fault(second)));
                was_injected
            });
        }
        crashed
    });
}

#[test]
fn trouble_at_every_step_of_some_recoveries() {
    every_step_of_recovery(false, RECEIPTS, 41);
}

#[test]
#[ignore = "slow"]
fn trouble_at_every_step_of_every_recovery_on_one_mount() {
    every_step_of_recovery(false, "", 1);
}

#[test]
#[ignore = "slow"]
fn trouble_at_every_step_of_every_recovery_across_mounts() {
    every_step_of_recovery(true, "", 1);
}

#[test]
fn a_series_moves_on_exactly_once_after_trouble_at_any_step() {
    for fault in [Fault::Failure, Fault::Crash] {
        let steps = each_step(1, |at| {
            let fixture =
                Fixture::with(false, RECEIPTS, &[("s1.csv", GOOD), ("s2.csv", "n\n2\n"), ("s2b.csv", "n\n3\n")]);
            let was_injected = fixture.run_daemon(Some(fault(at)), |_| ());
            fixture.run_daemon(None, |_| ());
            let numbers: Vec<_> = fixture.taken.borrow().iter().map(|(name, _)| name[..2].to_owned()).collect();
            assert_eq!(numbers, ["s1", "s2"], "{:?}", fault(at));
            assert_eq!(fixture.ledger.recent_volumes("a", "s*", 9).unwrap().len(), 2, "{:?}", fault(at));
            assert_eq!(fixture.ledger.series_position("a", "s*").unwrap().unwrap().next, 3, "{:?}", fault(at));
            was_injected
        });
        assert!(steps > 100, "{steps}");
    }
}

/// Runs `act` once, just before the plan is carried out.
fn before_publishing(fixture: &Fixture, act: impl Fn(&Path) + 'static) -> impl Fn(&str) + 'static {
    let work: PathBuf = fixture.inbound.paths.quarantine.join(".intaked-work-a");
    let accepted = fixture.inbound.paths.accepted.clone();
    let is_done = Cell::new(false);
    move |verb| {
        let has_plan = || {
            work.read_dir()
                .unwrap()
                .any(|entry| fs::read_to_string(entry.unwrap().path()).unwrap().contains("\"plan\""))
        };
        if verb == "move" && !is_done.get() && has_plan() {
            is_done.set(true);
            act(&accepted);
        }
    }
}

#[test]
fn a_name_that_a_stranger_takes_at_the_last_moment_is_not_overwritten() {
    each_step(1, |at| {
        let fixture = Fixture::new(false, RECEIPTS);
        let was_injected = fixture.run_daemon(
            Some(Fault::Crash(at)),
            before_publishing(&fixture, |accepted| fs::create_dir(accepted.join("good.csv")).unwrap()),
        );
        fixture.run_daemon(None, |_| ());
        let has_stranger = fixture.inbound.paths.accepted.join("good.csv").is_dir();
        let taken = fixture.taken.borrow();
        let names = fixture.names(&fixture.inbound.paths.accepted);
        let good: Vec<_> = taken.iter().filter(|(_, bytes)| bytes == GOOD).map(|(name, _)| name).collect();
        assert!(good.len() == 1 && (good[0] == "good.csv") != has_stranger, "{at}: {taken:?}");
        assert_eq!(
            names.iter().filter(|name| name.ends_with(".json") || name.ends_with(".tmp")).count(),
            2,
            "{at}: {names:?}"
        );
        assert!(was_injected || has_stranger);
        was_injected
    });
}

#[test]
fn staged_copies_that_go_with_their_folder_are_not_taken_for_published() {
    let fixture = Fixture::new(true, RECEIPTS);
    let replace = |accepted: &Path| fs::remove_dir_all(accepted).and_then(|()| fs::create_dir(accepted)).unwrap();
    fixture.run_daemon(None, before_publishing(&fixture, replace));
    assert_eq!(fixture.taken.borrow().len(), 2);
}

#[test]
fn a_staged_copy_that_is_swept_away_is_not_taken_for_published() {
    let fixture = Fixture::new(true, RECEIPTS);
    let sweep = |accepted: &Path| {
        accepted.read_dir().unwrap().for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap())
    };
    fixture.run_daemon(None, before_publishing(&fixture, sweep));
    assert_eq!(fixture.taken.borrow().len(), 2);
}
