//! `cargo bench` generates seeded workloads and times the real binary on them.
//!
//! Words after `--` choose the rows whose names hold them. `INTAKED_BENCH_MB` sets the size of a
//! workload, and `benches/peers/run` adds the peers. `INTAKED_BASELINE` names another build of
//! intaked to time in alternation with this one, and `INTAKED_BENCH_KEEP` a folder to keep the
//! workloads in, for a profiler.

mod daemon;
mod history;
mod orders;
mod packing;
mod peers;
mod rules;
mod workloads;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use self::daemon::Daemon;
use self::peers::Peers;
use self::workloads::{Workload, Yardstick};

const ROUNDS: usize = 5;
const SMALL_ROWS: u64 = 10;

fn intaked() -> Command {
    Command::new(env!("CARGO_BIN_EXE_intaked"))
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

fn peak_mib(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kib.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}

/// Of the whole process, which must end with `code`.
fn time(command: &mut Command, code: i32) -> Duration {
    let start = Instant::now();
    assert_eq!(command.stdout(Stdio::null()).status().unwrap().code(), Some(code), "{command:?}");
    start.elapsed()
}

/// In a run of its own, as watching takes time.
fn memory(command: &mut Command) -> f64 {
    let (mut child, mut peak) = (command.stdout(Stdio::null()).spawn().unwrap(), 0.0);
    while child.try_wait().unwrap().is_none() {
        peak = peak_mib(child.id()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    peak
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let megabytes: u64 = std::env::var("INTAKED_BENCH_MB").map_or(250, |size| size.parse().unwrap());
    let peers = Peers::installed();
    let scratch = || tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();

    println!(
        "| Workload | `validate`, MB/s | Daemon, MB/s | Peak MiB | A tenth: MB/s | A tenth: MiB \
         | {SMALL_ROWS} rows: `validate`, ms | {SMALL_ROWS} rows: daemon, ms | Compared with, MB/s |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|---|");
    for workload in workloads::all().iter().filter(|workload| is_wanted(workload.name)) {
        let (scratch, kept) = (scratch(), std::env::var_os("INTAKED_BENCH_KEEP"));
        let name = workload.name.replace(|c: char| !c.is_alphanumeric(), "");
        let folder = kept.map_or_else(|| scratch.path().to_owned(), |kept| Path::new(&kept).join(name));
        fs::create_dir_all(&folder).unwrap();
        match packing::missing_program(workload.ending) {
            Some(program) => eprintln!("{} is left out, as it needs {program}", workload.name),
            None => measure(workload, &folder, megabytes * 1_000_000 / workload.divisor, peers.as_ref()),
        }
    }
    println!();
    for (name, measure) in daemon::MEASURES.into_iter().filter(|(name, _)| is_wanted(name)) {
        println!("{name}: {}", measure(scratch().path()));
    }
    if let Some(peers) = peers.filter(|_| is_wanted("shell loop")) {
        println!("shell loop: {:.0} files/s\n{}", peers.shell_loop(scratch().path()), peers.versions());
    }
}

/// Reads and hashes a file, on one core.
fn time_sha256(path: &Path) -> Duration {
    let (start, mut hasher) = (Instant::now(), Sha256::new());
    let (mut file, mut buffer) = (File::open(path).unwrap(), vec![0; 256 << 10]);
    while let length @ 1.. = file.read(&mut buffer).unwrap() {
        hasher.update(&buffer[..length]);
    }
    std::hint::black_box(hasher.finalize());
    start.elapsed()
}

/// Each peer must find every planted fault, or it isn't doing the same job.
fn check_peers(workload: &Workload, peers: &Peers, profile: &Path, planted: &Path) {
    let good = workload.write(planted, |rows, _| rows < 5000, true).0;
    let output = workload.command(profile, planted).args(["--report", "json"]).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(good < 5000 && report["records"]["invalid"] == 5000 - good, "{}", report["records"]);
    for name in workload.peers {
        assert_eq!(peers.run(name, profile, planted).1, Some(good), "{name}");
    }
}

type Contender<'a> = (&'a str, Box<dyn Fn() -> Duration + 'a>);

/// The median seconds of each, run in alternation.
fn race(contenders: &[Contender<'_>], output: &Path) -> Vec<f64> {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for ((_, run), times) in contenders.iter().zip(&mut times) {
            let _ = fs::remove_file(output);
            times.push(run());
        }
    }
    times.into_iter().map(median).collect()
}

fn measure(workload: &Workload, folder: &Path, bytes: u64, peers: Option<&Peers>) {
    let file = |stem: &str| folder.join(format!("{stem}.{}", workload.ending));
    let (large, tenth, small, profile) = (&file("large"), &file("tenth"), &file("small"), &folder.join("profile.json"));
    fs::write(profile, workload.profile.to_string()).unwrap();
    let keys = format!("settle = '0s'\nduplicates = 'accept'\n{}", workload.steps);
    Daemon::configure(folder, &keys, 1);
    let write = |path, bytes| workload.write(path, |_, written| written < bytes, false).1 as f64 / 1e6;
    let (megabytes, tenth_megabytes) = (write(large, bytes), write(tenth, bytes / 10));
    workload.write(small, |rows, _| rows < SMALL_ROWS, false);
    let ours = |file: &Path| workload.command(profile, file);

    let mut contenders: Vec<Contender<'_>> = vec![
        ("intaked", Box::new(|| time(&mut ours(large), workload.code))),
        ("a tenth", Box::new(|| time(&mut ours(tenth), workload.code))),
    ];
    if let Some(peers) = peers.filter(|_| !workload.peers.is_empty()) {
        check_peers(workload, peers, profile, &file("planted"));
        for name in workload.peers {
            contenders.push((name, Box::new(|| peers.run(name, profile, large).0)));
        }
    }
    match workload.yardstick {
        Yardstick::None => {}
        Yardstick::Sha256 => contenders.push(("SHA-256", Box::new(|| time_sha256(large)))),
        Yardstick::PlainCopy => {
            let (mut plain, path) = (workload.profile.clone(), folder.join("plain.json"));
            plain["columns"][11]["actions"] = serde_json::json!([]);
            fs::write(&path, plain.to_string()).unwrap();
            contenders.push(("plain copy", Box::new(move || time(&mut workload.command(&path, large), 0))));
        }
    }
    if let Some(program) = std::env::var_os("INTAKED_BASELINE") {
        let baseline = move |file| {
            let mut command = Command::new(&program);
            command.args(ours(file).get_args());
            command
        };
        // An older build may not know the profile's keys.
        if baseline(small).output().unwrap().status.code() == Some(workload.code) {
            contenders.push(("baseline", Box::new(move || time(&mut baseline(large), workload.code))));
        }
    }
    let seconds = race(&contenders, &folder.join("out"));
    let others = contenders.iter().zip(&seconds).skip(2);
    let others: Vec<_> = others
        .map(|((name, _), other)| format!("{name} {:.0} ({:.2}×)", megabytes / other, other / seconds[0]))
        .collect();
    let (peak, tenth_peak) = (memory(&mut ours(large)), memory(&mut ours(tenth)));
    let small_ms = 1e3 * median((0..20).map(|_| time(&mut ours(small), workload.code)).collect());

    let (mut daemon_rate, mut daemon_ms) = ("–".to_owned(), "–".to_owned());
    if !workload.infers {
        let mut daemon = Daemon::start(folder, &keys, 1);
        let mut file = |path: &Path, rounds| median((0..rounds).map(|_| daemon.file(path)).collect());
        daemon_rate = format!("{:.0}", megabytes / file(large, 3));
        daemon_ms = format!("{:.1}", 1e3 * file(small, 20));
    }
    println!(
        "| {} | {:.0} | {daemon_rate} | {peak:.0} | {:.0} | {tenth_peak:.0} | {small_ms:.1} | {daemon_ms} | {} |",
        workload.name,
        megabytes / seconds[0],
        tenth_megabytes / seconds[1],
        others.join(", ")
    );
}
