//! An inbound with a few deliveries, and a consumer that takes each file the moment it appears.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::config::{Config, Inbound};
use crate::handover::names::report_name;
use crate::handover::{Entry, Filer, Task, make_folders};
use crate::ledger::Ledger;
use crate::spool::failpoint::CALLBACK;
use crate::watch::{Lane, ReadyFile, Tracker, scan};

pub const RECEIPTS: &str = "receipts = 'outbox'";
pub const GOOD: &str = "n\n1\n";
const BAD: &str = "n\nx\n";
const MIXED: &str = "n\n2\ny\n";
/// The step makes it `n\n3\n`.
pub const CODED: &str = "N\n3\n";

pub struct Fixture {
    root: tempfile::TempDir,
    _destinations: tempfile::TempDir,
    pub inbound: Arc<Inbound>,
    pub ledger: Arc<Ledger>,
    /// The name and bytes of each file that the consumer took.
    pub taken: Rc<RefCell<Vec<(String, String)>>>,
    /// Files whose sync has failed. They read as before, but a reboot would leave them empty.
    unsynced: Rc<RefCell<Vec<File>>>,
    /// How many deliveries have had their event logged.
    pub logged: Cell<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// This one step fails.
    Failure(usize),
    /// This step and all later ones fail, and the state in memory is lost.
    Crash(usize),
    /// Like `Crash`, but counts only the steps that change the disk. A crash at any other step leaves the same.
    CrashAtChange(usize),
}

impl Fault {
    fn step(self) -> usize {
        let (Self::Failure(at) | Self::Crash(at) | Self::CrashAtChange(at)) = self;
        at
    }
}

impl Fixture {
    /// Three deliveries under one marker, each with its checksum: a good one, a bad one, and one
    /// that gives an output, an original and rejected rows.
    pub fn new(across_mounts: bool, keys: &str) -> Self {
        Self::with(across_mounts, keys, &[("good.csv", GOOD), ("bad.csv", BAD), ("mixed.csv", MIXED)])
    }

    /// A name that ends in `.pgp` goes through a step. `tr` stands in for gpg, as the hand-over treats the
    /// results of both alike.
    pub fn with(across_mounts: bool, keys: &str, deliveries: &[(&str, &str)]) -> Self {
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
        let config = Config::load(&root.path().join("intaked.toml")).unwrap();
        let inbound = Arc::clone(&config.inbounds[0]);
        make_folders(&inbound).unwrap();
        for (name, text) in deliveries {
            write(&format!("in/{name}"), text);
            write(&format!("in/{name}.sha256"), &intaked_engine::report::hex(&Sha256::digest(text)));
        }
        write("in/READY", "");
        let ledger = Arc::new(Ledger::open_or_empty(&config).unwrap());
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
    pub fn run_daemon(&self, fault: Option<Fault>, before_step: impl Fn(&str) + 'static) -> bool {
        let steps = Rc::new(Cell::new(0));
        let accepted = self.inbound.paths.accepted.clone();
        let taken = Rc::clone(&self.taken);
        let step_counter = Rc::clone(&steps);
        let inbound = Arc::clone(&self.inbound);
        let unsynced = Rc::clone(&self.unsynced);
        CALLBACK.set(Some(Box::new(move |verb| {
            consume(&accepted, &mut taken.borrow_mut(), &unsynced.borrow());
            before_step(verb);
            let Some(fault) = fault else { return Ok(()) };
            let only_reads = ["look at", "open", "read", "list"].contains(&verb);
            if only_reads && matches!(fault, Fault::CrashAtChange(at) if step_counter.get() <= at) {
                return Ok(());
            }
            let step = step_counter.replace(step_counter.get() + 1);
            if verb == "sync" && step == fault.step() {
                unsynced.borrow_mut().extend(awaiting_sync(&inbound));
            }
            let fails = step == fault.step() || step > fault.step() && !matches!(fault, Fault::Failure(_));
            if fails { Err(io::Error::other("injected")) } else { Ok(()) }
        })));
        let open = || Filer::open(Arc::clone(&self.inbound), Arc::clone(&self.ledger), None, Arc::default());
        if let Ok((filer, unfinished)) = open().or_else(|_| open()) {
            self.logged.set(self.logged.get() + file_all(&filer, unfinished));
        }
        CALLBACK.set(None);
        self.consume();
        fault.is_some_and(|fault| fault.step() < steps.get())
    }

    pub fn consume(&self) {
        consume(&self.inbound.paths.accepted, &mut self.taken.borrow_mut(), &self.unsynced.borrow());
    }

    pub fn names(&self, folder: &Path) -> Vec<String> {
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
    pub fn assert_all_filed_once(&self, case: impl std::fmt::Debug) {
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

/// Resumes and claims a few times in turn. Returns how many events it has logged.
pub fn file_all(filer: &Filer, mut unfinished: Vec<Entry>) -> usize {
    let mut logged = 0;
    for _ in 0..4 {
        unfinished.iter_mut().for_each(|entry| entry.may_start_series = entry.name() == "s1.csv");
        let resumed = (Task::Resume(std::mem::take(&mut unfinished)), Lane::Large);
        for (task, lane) in [resumed, (Task::Claim(ready(filer)), Lane::Small)] {
            let mut done = filer.run(task, lane);
            logged += done.filed.len();
            unfinished.append(&mut done.unfinished);
        }
    }
    logged
}

/// Scans for ready files. Scanning is not part of the hand-over, so no fault is injected here.
fn ready(filer: &Filer) -> Vec<ReadyFile> {
    let callback = CALLBACK.take();
    let now = Instant::now();
    let mut tracker = Tracker::new(Arc::clone(&filer.inbound));
    tracker.apply_listing(scan::list_folder(&filer.inbound, &filer.folder.dir).unwrap(), now);
    for name in tracker.due(now).cloned().collect::<Vec<_>>() {
        // Another test's child process may hold a copy of a descriptor that we wrote through.
        let observation = scan::look_up(&filer.folder, &name, false)
            .map(|seen| scan::Observation { writer: Some(crate::spool::WriterStatus::Closed), ..seen });
        tracker.observe(name, observation, now + Duration::from_secs(1));
    }
    CALLBACK.set(callback);
    tracker.take(Lane::Small)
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
