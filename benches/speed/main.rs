//! `cargo bench` generates seeded workloads and times the real binary on them.
//!
//! Words after `--` choose the rows whose names hold them. `INTAKED_BENCH_MB` sets the size of a
//! workload, and `benches/peers/run` adds the peers. `INTAKED_BASELINE` names another build of
//! intaked to time in alternation with this one, and `INTAKED_BENCH_KEEP` a folder to keep the
//! workloads in, for a profiler.

mod daemon;
mod peers;
mod workloads;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use self::daemon::Daemon;
use self::peers::Peers;
use self::workloads::Workload;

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
        "| Workload | `validate`, MB/s | Peak MiB | Daemon, MB/s | {SMALL_ROWS} rows: `validate`, ms | {SMALL_ROWS} rows: daemon, ms | Peers, MB/s |"
    );
    println!("|---|--:|--:|--:|--:|--:|---|");
    for workload in workloads::all().iter().filter(|workload| is_wanted(workload.name)) {
        let (scratch, kept) = (scratch(), std::env::var_os("INTAKED_BENCH_KEEP"));
        let name = workload.name.replace(|c: char| !c.is_alphanumeric(), "");
        let folder = kept.map_or_else(|| scratch.path().to_owned(), |kept| Path::new(&kept).join(name));
        fs::create_dir_all(&folder).unwrap();
        measure(workload, &folder, megabytes * 1_000_000, peers.as_ref());
    }
    println!();
    for (name, measure) in daemon::MEASURES.into_iter().filter(|(name, _)| is_wanted(name)) {
        println!("{name}: {}", measure(scratch().path()));
    }
    if let Some(peers) = peers.filter(|_| is_wanted("shell loop")) {
        println!("shell loop: {:.0} files/s\n{}", peers.shell_loop(scratch().path()), peers.versions());
    }
}

fn measure(workload: &Workload, folder: &Path, bytes: u64, peers: Option<&Peers>) {
    let file = |stem: &str| folder.join(format!("{stem}.{}", workload.ending));
    let (large, small, planted, profile) = (file("large"), file("small"), file("planted"), folder.join("profile.json"));
    fs::write(&profile, workload.profile.to_string()).unwrap();
    let megabytes = workload.write(&large, |_, written| written < bytes, false).1 as f64 / 1e6;
    workload.write(&small, |rows, _| rows < SMALL_ROWS, false);
    let ours = |file: &Path| workload.command(&profile, file);

    let peers: Vec<_> = peers.iter().flat_map(|peers| workload.peers.iter().map(move |name| (*name, *peers))).collect();
    if !peers.is_empty() {
        // Each must find every planted fault, or it isn't doing the same job.
        let good = workload.write(&planted, |rows, _| rows < 5000, true).0;
        let report: serde_json::Value =
            serde_json::from_slice(&ours(&planted).args(["--report", "json"]).output().unwrap().stdout).unwrap();
        assert!(good < 5000 && report["records"]["invalid"] == 5000 - good, "{}", report["records"]);
        peers.iter().for_each(|(name, peers)| assert_eq!(peers.run(name, &profile, &planted).1, Some(good), "{name}"));
    }
    let (mut times, mut theirs) = (Vec::new(), vec![Vec::new(); peers.len()]);
    let (baseline, mut baseline_times) = (std::env::var_os("INTAKED_BASELINE"), Vec::new());
    for _ in 0..ROUNDS {
        if let Some(program) = &baseline {
            let _ = fs::remove_file(folder.join("out.csv"));
            baseline_times.push(time(Command::new(program).args(ours(&large).get_args()), workload.code));
        }
        let _ = fs::remove_file(folder.join("out.csv"));
        times.push(time(&mut ours(&large), workload.code));
        for ((name, peers), times) in peers.iter().zip(&mut theirs) {
            let _ = fs::remove_file(folder.join("out.csv"));
            times.push(peers.run(name, &profile, &large).0);
        }
    }
    let (seconds, peak) = (median(times), memory(&mut ours(&large)));
    let small_ms = 1e3 * median((0..50).map(|_| time(&mut ours(&small), workload.code)).collect());
    let theirs = peers.iter().zip(theirs).map(|((name, _), times)| (*name, median(times)));
    let theirs = theirs.chain(baseline.map(|_| ("baseline", median(baseline_times))));
    let theirs: Vec<_> =
        theirs.map(|(name, their)| format!("{name} {:.0} ({:.2}×)", megabytes / their, their / seconds)).collect();

    let mut through_daemon = ["–".to_owned(), "–".to_owned()];
    if !workload.infers {
        let mut daemon = Daemon::start(folder, "settle = '0s'\nduplicates = 'accept'", 1);
        let mut file = |path: &Path, rounds| median((0..rounds).map(|_| daemon.file(path)).collect());
        through_daemon = [format!("{:.0}", megabytes / file(&large, 3)), format!("{:.1}", 1e3 * file(&small, 20))];
    }
    let [large_rate, small_time] = through_daemon;
    println!(
        "| {} | {:.0} | {peak:.0} | {large_rate} | {small_ms:.1} | {small_time} | {} |",
        workload.name,
        megabytes / seconds,
        theirs.join(", ")
    );
}
