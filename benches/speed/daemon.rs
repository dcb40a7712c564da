//! What only the running daemon can show.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{history, intaked, peak_mib};

type Measure = fn(&Path) -> String;

pub const MEASURES: [(&str, Measure); 7] = [
    ("20,000 small files", |folder| backlog(folder, 20_000, "")),
    ("20,000 small files on PostgreSQL", backlog_on_postgres),
    ("200,000 small files", |folder| backlog(folder, 200_000, "")),
    ("latency past settle", latency),
    ("idle, 500 inbounds", idle),
    ("history of a million", history::command),
    ("console with a million", history::console),
];

pub const PROFILE: &str = include_str!("../../config/profiles/delivery.csv-profile.json");

/// About 1 KB, and different for each `id`.
pub fn small_file(id: usize) -> String {
    format!("deliveryId;quantity;email\n{}", format!("DEL-{id:06};12;warehouse@example.org\n").repeat(27))
}

pub struct Daemon {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
    folder: PathBuf,
}

impl Daemon {
    /// Its inbounds are `in0`, `in1` and so on, under the folder's `profile.json`.
    pub fn configure(folder: &Path, keys: &str, inbounds: usize) {
        let inbound = |n| {
            format!(
                "[[inbound]]\nname = '{n}'\npath = 'in{n}'\naccepted = 'a{n}'\nquarantine = 'q{n}'\noriginals = 'o{n}'\nprofile = 'profile.json'\n{keys}\n"
            )
        };
        fs::write(
            folder.join("intaked.toml"),
            format!("state = 'state'\n{}", (0..inbounds).map(inbound).collect::<String>()),
        )
        .unwrap();
    }

    pub fn start(folder: &Path, keys: &str, inbounds: usize) -> Self {
        Self::configure(folder, keys, inbounds);
        Self::run(folder)
    }

    /// On the config that is in the folder.
    pub fn run(folder: &Path) -> Self {
        let _ =
            File::create_new(folder.join("profile.json")).and_then(|_| fs::write(folder.join("profile.json"), PROFILE));
        let mut child = intaked()
            .args(["run", "--config"])
            .arg(folder.join("intaked.toml"))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut daemon =
            Self { log: BufReader::new(child.stderr.take().unwrap()).lines(), child, folder: folder.to_owned() };
        while daemon.event()["event"] != "daemon.ready" {}
        daemon
    }

    pub fn event(&mut self) -> Value {
        serde_json::from_str(&self.log.next().unwrap().unwrap()).unwrap()
    }

    /// From the rename of a synced copy to its event.
    pub fn file(&mut self, path: &Path) -> Duration {
        let upload = self.folder.join("upload");
        fs::copy(path, &upload).and_then(|_| File::open(&upload)?.sync_all()).unwrap();
        let start = Instant::now();
        fs::rename(upload, self.folder.join("in0").join(path.file_name().unwrap())).unwrap();
        assert!(self.event()["report"].is_string());
        let taken = start.elapsed();
        let filed = ["a0", "q0", "o0"].into_iter().flat_map(|place| self.folder.join(place).read_dir().unwrap());
        filed.flatten().for_each(|entry| _ = fs::remove_file(entry.path()));
        taken
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// From the start of the process to the last event, with the files not yet synced.
fn backlog(folder: &Path, files: usize, top_keys: &str) -> String {
    fs::create_dir(folder.join("in0")).unwrap();
    (0..files).for_each(|id| fs::write(folder.join(format!("in0/{id:06}.csv")), small_file(id)).unwrap());
    Daemon::configure(folder, "settle = '0s'", 1);
    let config = folder.join("intaked.toml");
    fs::write(&config, top_keys.to_owned() + &fs::read_to_string(&config).unwrap()).unwrap();
    let start = Instant::now();
    let mut daemon = Daemon::run(folder);
    assert!(daemon.log.by_ref().take(files).all(|line| line.unwrap().contains("delivery.accepted")));
    format!(
        "{:.0} files/s, {:.0} MiB",
        files as f64 / start.elapsed().as_secs_f64(),
        peak_mib(daemon.child.id()).unwrap()
    )
}

fn backlog_on_postgres(folder: &Path) -> String {
    let [Ok(user), Ok(port), Ok(password)] = ["PGUSER", "PGPORT", "PGPASSWORD"].map(std::env::var) else {
        return "not measured; run `pg_virtualenv -t -o fsync=on cargo bench -- PostgreSQL`".into();
    };
    fs::write(folder.join("password"), password).unwrap();
    let keys = format!("ledger = 'postgresql://{user}@localhost:{port}/postgres'\nledger_password_file = 'password'\n");
    backlog(folder, 20_000, &keys)
}

fn latency(folder: &Path) -> String {
    let (mut daemon, settle) = (Daemon::start(folder, "settle = '100ms'", 1), Duration::from_millis(100));
    let file = |id| {
        fs::write(folder.join(format!("in0/{id}.csv")), small_file(id)).unwrap();
        let closed = Instant::now();
        assert_eq!(daemon.event()["event"], "delivery.accepted");
        closed.elapsed().saturating_sub(settle)
    };
    let mut times: Vec<_> = (0..100).map(file).collect();
    times.sort();
    format!("median {:.1?}, p95 {:.1?}", times[49], times[94])
}

fn idle(folder: &Path) -> String {
    let (daemon, watched) = (Daemon::start(folder, "", 500), Duration::from_secs(60));
    let ticks = || -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", daemon.child.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    std::thread::sleep(Duration::from_secs(5));
    let before = ticks();
    std::thread::sleep(watched);
    // A tick is a hundredth of a second, so ticks a second are per cent.
    format!(
        "{:.2}% of a core, {:.0} MiB",
        (ticks() - before) as f64 / watched.as_secs_f64(),
        peak_mib(daemon.child.id()).unwrap()
    )
}
