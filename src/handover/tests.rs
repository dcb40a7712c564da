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
use crate::spool::failpoint::HOOK;
use crate::watch::{Lane, ReadyFile, Tracker, scan};

const GOOD: &str = "n\n1\n";
const BAD: &str = "n\nx\n";
const MIXED: &str = "n\n2\ny\n";

struct Fixture {
    near: tempfile::TempDir,
    _far: tempfile::TempDir,
    inbound: Arc<Inbound>,
    ledger: Arc<Ledger>,
    /// The name and bytes of each file that the consumer took.
    taken: Rc<RefCell<Vec<(String, String)>>>,
    /// Files whose sync has failed. They read as before, but a reboot would leave them empty.
    unsynced: Rc<RefCell<Vec<File>>>,
    /// How many deliveries had their event.
    told: Cell<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// This one step fails.
    Failure(usize),
    /// No step from this one on happens, and all in memory is lost.
    Crash(usize),
}

impl Fixture {
    /// Three deliveries under one marker, each with its checksum: a good one, a bad one, and one
    /// that gives an output, an original and rejected rows.
    fn new(across_mounts: bool) -> Self {
        // In memory, where thousands of runs cost no real syncs.
        let near = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let far = if across_mounts { tempfile::tempdir() } else { tempfile::tempdir_in(near.path()) }.unwrap();
        let write = |name: &str, text: &str| fs::write(near.path().join(name), text).unwrap();
        let columns = r#""format": "csv", "columns": [{ "name": "n", "type": "integer" }]"#;
        write("plain.json", &format!("{{ {columns} }}"));
        write("reject.json", &format!(r#"{{ {columns}, "onInvalidRow": "reject" }}"#));
        let (accepted, originals) = (far.path().join("accepted"), far.path().join("originals"));
        let config = format!(
            "state = 'state'\n[[inbound]]\nname = 'a'\npath = 'in'\naccepted = {accepted:?}\noriginals = {originals:?}\nquarantine = 'quarantine'
             settle = '0s'\nmarker = 'READY'\nchecksum = '{{name}}.sha256'\nprofile = 'plain.json'\nroute = [{{ match = 'mixed*', profile = 'reject.json' }}]"
        );
        write("intaked.toml", &config);
        let inbound = Config::load(&near.path().join("intaked.toml")).unwrap().inbounds.remove(0);
        make_folders(&inbound).unwrap();
        for (name, text) in [("good.csv", GOOD), ("bad.csv", BAD), ("mixed.csv", MIXED)] {
            write(&format!("in/{name}"), text);
            write(&format!("in/{name}.sha256"), &intaked_engine::report::hex(&Sha256::digest(text)));
        }
        write("in/READY", "");
        let ledger = Arc::new(Ledger::open_to_read(near.path()).unwrap());
        Self { near, _far: far, inbound, ledger, taken: Rc::default(), unsynced: Rc::default(), told: Cell::new(0) }
    }

    /// One life of a daemon, until nothing is left or it crashes. Returns whether the trouble came.
    fn live(&self, trouble: Option<Trouble>, meddle: impl Fn(&str) + 'static) -> bool {
        let (steps, accepted, taken) =
            (Rc::new(Cell::new(0)), self.inbound.paths.accepted.clone(), Rc::clone(&self.taken));
        let (counted, inbound, unsynced) = (Rc::clone(&steps), Arc::clone(&self.inbound), Rc::clone(&self.unsynced));
        HOOK.set(Some(Box::new(move |verb| {
            consume(&accepted, &mut taken.borrow_mut(), &unsynced.borrow());
            meddle(verb);
            let step = counted.replace(counted.get() + 1);
            if verb == "sync" && trouble.is_some_and(|(Trouble::Failure(at) | Trouble::Crash(at))| step == at) {
                unsynced.borrow_mut().extend(awaiting_sync(&inbound));
            }
            match (trouble, step) {
                (Some(Trouble::Failure(at)), step) if step == at => Err(io::Error::other("injected")),
                (Some(Trouble::Crash(at)), step) if step >= at => Err(io::Error::other("injected")),
                _ => Ok(()),
            }
        })));
        let open = || Filer::open(Arc::clone(&self.inbound), Arc::clone(&self.ledger), Arc::default());
        if let Ok((filer, mut unfinished)) = open().or_else(|_| open()) {
            for _ in 0..4 {
                for task in [Task::Resume(std::mem::take(&mut unfinished)), Task::Claim(self.ready(&filer))] {
                    let mut done = filer.run(task, Lane::Small);
                    self.told.set(self.told.get() + done.filed.len());
                    unfinished.append(&mut done.unfinished);
                }
            }
        }
        HOOK.set(None);
        consume(&self.inbound.paths.accepted, &mut self.taken.borrow_mut(), &self.unsynced.borrow());
        trouble.is_some_and(|(Trouble::Failure(at) | Trouble::Crash(at))| at < steps.get())
    }

    /// Looking is not the hand-over's, so it meets no trouble.
    fn ready(&self, filer: &Filer) -> Vec<ReadyFile> {
        let (hook, now, mut tracker) = (HOOK.take(), Instant::now(), Tracker::new(Arc::clone(&self.inbound)));
        tracker.scanned(scan::folder(&self.inbound, &filer.folder.dir).unwrap(), now);
        for name in tracker.due(now).cloned().collect::<Vec<_>>() {
            // Another test's child process may hold a copy of a descriptor that we wrote through.
            let observation = scan::name(&filer.folder, &name, false)
                .map(|seen| scan::Observation { writer: Some(crate::spool::Writer::Closed), ..seen });
            tracker.saw(name, observation, now + Duration::from_secs(1));
        }
        HOOK.set(hook);
        tracker.take(Lane::Small)
    }

    fn names(&self, folder: &Path) -> Vec<String> {
        let mut names: Vec<_> = self
            .near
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
        assert!(self.unsynced.borrow().iter().all(|file| file.metadata().unwrap().nlink() == 0), "{case:?}");
        let history = self.ledger.history(&crate::ledger::Filter { limit: 10, ..Default::default() }).unwrap();
        assert!(history.len() == 3 && self.told.get() >= 3, "{case:?}");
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
        let (report, bytes) = (fs::read(report_name(&path)).unwrap(), fs::read_to_string(&path).unwrap());
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(
            report.get("output").unwrap_or(&report["file"])["sha256"],
            intaked_engine::report::hex(&Sha256::digest(&bytes))
        );
        assert!(unsynced.iter().all(|file| inode(file.metadata()) != inode(path.metadata())), "{path:?}");
        fs::remove_file(&path).unwrap();
        taken.push((path.file_name().unwrap().to_str().unwrap().to_owned(), bytes));
    }
}

/// Runs `case` for each step until it says that there is no such step.
fn each_step(stride: usize, mut case: impl FnMut(usize) -> bool) -> usize {
    (0..).step_by(stride).take_while(|&at| case(at)).count()
}

fn every_step_in_turn(across_mounts: bool) {
    for trouble in [Trouble::Failure, Trouble::Crash] {
        let steps = each_step(1, |at| {
            let fixture = Fixture::new(across_mounts);
            let came = fixture.live(Some(trouble(at)), |_| ());
            // A failure is got over without a restart, but for a ticket that could not be removed.
            assert!(matches!(trouble(at), Trouble::Crash(_)) || fixture.taken.borrow().len() == 2, "{:?}", trouble(at));
            fixture.live(None, |_| ());
            fixture.assert_all_filed_once(trouble(at));
            came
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

fn every_step_of_recovery(across_mounts: bool, stride: usize) {
    each_step(stride, |first| {
        let mut crashed = false;
        for trouble in [Trouble::Failure, Trouble::Crash] {
            each_step(1, |second| {
                let fixture = Fixture::new(across_mounts);
                crashed = fixture.live(Some(Trouble::Crash(first)), |_| ());
                let came = fixture.live(Some(trouble(second)), |_| ());
                fixture.live(None, |_| ());
                fixture.assert_all_filed_once((first, trouble(second)));
                came
            });
        }
        crashed
    });
}

#[test]
fn trouble_at_every_step_of_some_recoveries() {
    every_step_of_recovery(false, 41);
}

#[test]
#[ignore = "slow"]
fn trouble_at_every_step_of_every_recovery_on_one_mount() {
    every_step_of_recovery(false, 1);
}

#[test]
#[ignore = "slow"]
fn trouble_at_every_step_of_every_recovery_across_mounts() {
    every_step_of_recovery(true, 1);
}

/// Runs `act` once, just before the plan is carried out.
fn before_publishing(fixture: &Fixture, act: impl Fn(&Path) + 'static) -> impl Fn(&str) + 'static {
    let (work, accepted): (PathBuf, _) =
        (fixture.inbound.paths.quarantine.join(".intaked-work-a"), fixture.inbound.paths.accepted.clone());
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
        let fixture = Fixture::new(false);
        let came = fixture.live(
            Some(Trouble::Crash(at)),
            before_publishing(&fixture, |accepted| fs::create_dir(accepted.join("good.csv")).unwrap()),
        );
        fixture.live(None, |_| ());
        let has_stranger = fixture.inbound.paths.accepted.join("good.csv").is_dir();
        let (taken, names) = (fixture.taken.borrow(), fixture.names(&fixture.inbound.paths.accepted));
        let good: Vec<_> = taken.iter().filter(|(_, bytes)| bytes == GOOD).map(|(name, _)| name).collect();
        assert!(good.len() == 1 && (good[0] == "good.csv") != has_stranger, "{at}: {taken:?}");
        assert_eq!(
            names.iter().filter(|name| name.ends_with(".json") || name.ends_with(".tmp")).count(),
            2,
            "{at}: {names:?}"
        );
        assert!(came || has_stranger);
        came
    });
}

#[test]
fn staged_copies_that_go_with_their_folder_are_not_taken_for_published() {
    let fixture = Fixture::new(true);
    let replace = |accepted: &Path| fs::remove_dir_all(accepted).and_then(|()| fs::create_dir(accepted)).unwrap();
    fixture.live(None, before_publishing(&fixture, replace));
    assert_eq!(fixture.taken.borrow().len(), 2);
}

#[test]
fn a_staged_copy_that_is_swept_away_is_not_taken_for_published() {
    let fixture = Fixture::new(true);
    let sweep = |accepted: &Path| {
        accepted.read_dir().unwrap().for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap())
    };
    fixture.live(None, before_publishing(&fixture, sweep));
    assert_eq!(fixture.taken.borrow().len(), 2);
}
