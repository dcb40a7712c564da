//! Kills and power cuts at random moments under load. `INTAKED_ROUNDS` and `INTAKED_SEED` choose
//! a longer or another run.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::*;

/// Plain deliveries, and cleansed ones with an original and rejected rows, all under `root`.
fn site_under(root: &str, accepted: &str) -> Site {
    Site::new(&format!(
        "path = '{root}/in'\naccepted = '{accepted}'\nquarantine = '{root}/quarantine'\noriginals = '{root}/originals'\nsettle = '0s'
         marker = '{{name}}.done'\n[[inbound.route]]\nmatch = 'shop*'\nprofile = 'orders.cleansing.json'"
    ))
}

/// What has been sent: each name's bytes, and the outcome that it must have.
#[derive(Default)]
struct Sent(BTreeMap<String, (String, &'static str)>);

impl Sent {
    fn send(&mut self, inbound: &Path, random: &mut fastrand::Rng) {
        let id = self.0.len();
        let (name, bytes, outcome) = match random.u8(..5) {
            0 => (format!("bad{id}.csv"), bad_csv(id), "quarantined"),
            1 => (
                format!("shop{id}.csv"),
                format!("order;customer;day;net;shipping\na-{id};x;;1;\nb-1;y;;2;\n;z;;3;\n"),
                "partial",
            ),
            _ => (
                format!("good{id}.csv"),
                good_csv(id) + &"DEL-0;1;a@example.org\n".repeat(random.usize(..300)),
                "accepted",
            ),
        };
        fs::write(inbound.join(&name), &bytes).unwrap();
        fs::write(inbound.join(format!("{name}.done")), "").unwrap();
        self.0.insert(name, (bytes, outcome));
    }

    /// The file is bad, so that it stays on its disk and is synced where it lies.
    fn send_across_a_failed_sync(&mut self, site: &Site, disk: &FlakyDisk) {
        let (name, bytes) = (format!("bad{}.csv", self.0.len()), bad_csv(self.0.len()));
        disk.write_unsyncable(&site.path("disk/in").join(&name), &bytes);
        site.write(format!("disk/in/{name}.done"), "");
        assert_eq!(site.once(), 2);
        assert_says(site.events("delivery.deferred").last().unwrap(), "cannot sync");
        disk.mend();
        // The next sync of the whole disk reports the failure once more.
        let _ = rustix::fs::syncfs(File::open(site.path("disk")).unwrap());
        file_the_rest(site);
        self.0.insert(name, (bytes, "quarantined"));
    }

    /// Every delivery is in exactly one place, once, with a whole report and its event.
    /// `accepted` is where accepted files lie now; their reports stay in `reports`.
    fn assert_filed(&self, site: &Site, root: &str, accepted: &Path, reports: &Path) {
        let mut ids = HashMap::new();
        for event in site.events("delivery.").iter().filter(|event| event["report"].is_string()) {
            let first = ids.entry(event["file"].as_str().unwrap().to_owned()).or_insert(event["delivery"].clone());
            assert_eq!(*first, event["delivery"], "filed twice: {event}");
        }
        let (quarantine, mut expected) = (site.path(root).join("quarantine"), Vec::new());
        for (name, (bytes, outcome)) in &self.0 {
            let (file, beside) = if *outcome == "quarantined" {
                (quarantine.join(name), &*quarantine)
            } else {
                (accepted.join(name), reports)
            };
            let (report_path, original) =
                (beside.join(format!("{name}.report.json")), site.path(root).join("originals").join(name));
            let report = read_json(&report_path);
            assert_eq!(
                (&report["delivery"]["outcome"], &report["delivery"]["id"]),
                (&json!(outcome), &ids[name]),
                "{name}"
            );
            assert_eq!(report["file"]["sha256"], sha256(bytes), "{name}");
            assert_eq!(
                &fs::read_to_string(if *outcome == "partial" { &original } else { &file }).unwrap(),
                bytes,
                "{name}"
            );
            if *outcome == "partial" {
                let rejected = quarantine.join(format!("{name}.rejected.jsonl"));
                assert_eq!(report["output"]["sha256"], sha256(fs::read(&file).unwrap()), "{name}");
                assert_eq!(read_json(&rejected)["line"], 4, "{name}");
                expected.extend([original, rejected]);
            }
            expected.extend([file, report_path]);
        }
        let mut found: Vec<_> = [&site.path(root), accepted, reports].into_iter().flat_map(files_under).collect();
        found.retain(|path| !["ledger", "/state/"].iter().any(|own| path.to_string_lossy().contains(own)));
        found.sort();
        found.dedup();
        expected.sort();
        assert_eq!(
            found.iter().filter(|path| expected.binary_search(path).is_err()).collect::<Vec<_>>(),
            [""; 0].map(Path::new)
        );
        assert_eq!(site.run(&["history", "--json", "-n", "1000000"]).json().as_array().unwrap().len(), self.0.len());
    }
}

fn has_entries_in_flight(site: &Site) -> bool {
    site.path("disk/quarantine/.intaked-work-acme").read_dir().is_ok_and(|mut work| work.next().is_some())
}

/// Takes each file the moment it appears. Returns how many it took.
fn consume(accepted: &Path, taken: &Path) -> usize {
    let names = accepted.read_dir().unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap());
    let take = |name: String| {
        assert!(!taken.join(&name).exists(), "{name} came twice");
        assert!(read_json(accepted.join(format!("{name}.report.json")))["delivery"].is_object());
        fs::rename(accepted.join(&name), taken.join(&name)).unwrap();
    };
    names.filter(|name| name.ends_with(".csv")).map(take).count()
}

/// Lets the daemon run until it has been busy for a random while.
fn run_for_a_moment(site: &Site, random: &mut fastrand::Rng) -> Daemon {
    let logged = fs::metadata(site.path("log")).map_or(0, |log| log.len() as usize);
    let daemon = if random.u8(..5) == 0 { site.spawn(|command| command) } else { site.start() };
    if random.u8(..3) == 0 {
        // On a slow machine, time alone would never reach the last steps.
        wait_until("a filing", || site.read("log")[logged..].contains("\"report\""));
        return daemon;
    }
    // The moment is the point of this test, so it is slept for.
    std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
    daemon
}

/// A file whose check was hit three times running is deferred until the next run.
fn file_the_rest(site: &Site) {
    assert!((0..2).any(|_| site.once() != 2), "{:?}", site.events("delivery.deferred").last());
}

fn kill_again_and_again(far_side: &Path) {
    let (rounds, seed) = (setting("INTAKED_ROUNDS", 50), setting("INTAKED_SEED", 1));
    let (accepted, taken) = (far_side.join("accepted"), far_side.join("taken"));
    let site = site_under("disk", accepted.to_str().unwrap());
    [&accepted, &taken, &site.path("disk/in")].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    let (mut random, mut sent, done, mut mid_flight) =
        (fastrand::Rng::with_seed(seed), Sent::default(), AtomicBool::new(false), 0);
    std::thread::scope(|scope| {
        let _stop_consumer = scopeguard::guard((), |()| done.store(true, Ordering::Relaxed));
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                consume(&accepted, &taken);
                std::thread::yield_now();
            }
        });
        for round in 1..=rounds {
            if round % 10 == 0 {
                // Or a backlog would build up, and every later kill would hit the same step.
                file_the_rest(&site);
            }
            (0..random.usize(1..30)).for_each(|_| sent.send(&site.path("disk/in"), &mut random));
            drop(run_for_a_moment(&site, &mut random));
            mid_flight += usize::from(has_entries_in_flight(&site));
        }
        file_the_rest(&site);
    });
    consume(&accepted, &taken);
    sent.assert_filed(&site, "disk", &taken, &accepted);
    println!(
        "seed {seed}: {rounds} kills, {mid_flight} of them with deliveries in flight; {} deliveries",
        sent.0.len()
    );
    assert!(mid_flight > 0);
}

#[test]
fn kills_lose_nothing_on_one_mount() {
    kill_again_and_again(tempfile::tempdir().unwrap().path());
}

#[test]
#[ignore = "needs /dev/shm"]
fn kills_lose_nothing_across_mounts() {
    kill_again_and_again(tempfile::tempdir_in("/dev/shm").unwrap().path());
}

#[test]
#[ignore = "needs root and loop devices"]
fn power_cuts_lose_nothing() {
    let (rounds, seed) = (setting("INTAKED_ROUNDS", 20), setting("INTAKED_SEED", 1));
    // Two disks lose different amounts in one cut, which no single journal can put in order.
    let site = site_under("disk", "far/accepted");
    site.write("intaked.toml", site.read("intaked.toml").replace("\"state\"", "\"disk/state\""));
    let [near, far] = ["near-memory", "far-memory"].map(|name| FlakyDisk::new(site.path(name)));
    let mount = || [near.mount(site.path("disk")), far.mount(site.path("far"))];
    let (mut random, mut sent, mut mid_flight) = (fastrand::Rng::with_seed(seed), Sent::default(), 0);
    let (accepted, taken) = (site.path("far/accepted"), site.path("far/taken"));
    for round in 1..=rounds {
        let mut disks = mount();
        [&accepted, &taken, &site.path("disk/in")].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        mid_flight += usize::from(has_entries_in_flight(&site));
        if round % 10 == 0 {
            file_the_rest(&site);
            sent.send_across_a_failed_sync(&site, &near);
        }
        consume(&accepted, &taken);
        (0..random.usize(1..25)).for_each(|_| sent.send(&site.path("disk/in"), &mut random));
        // What the sender has not made durable is not ours to keep.
        ["disk", "far"].iter().for_each(|name| rustix::fs::syncfs(File::open(site.path(name)).unwrap()).unwrap());
        let daemon = run_for_a_moment(&site, &mut random);
        std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
        // A journal is also committed by its timer and by other programs.
        if random.bool() {
            let other =
                File::create(site.path(["disk/state/ledger-other", "far/ledger-other"][random.usize(..2)])).unwrap();
            other.sync_all().unwrap();
        }
        random.shuffle(&mut disks);
        disks.iter().for_each(Mount::cut_power);
        drop(daemon);
    }
    let _disks = mount();
    file_the_rest(&site);
    consume(&accepted, &taken);
    sent.assert_filed(&site, "disk", &taken, &accepted);
    println!(
        "seed {seed}: {rounds} power cuts, {mid_flight} of them with deliveries in flight; {} deliveries",
        sent.0.len()
    );
    assert!(mid_flight > 0);
}
