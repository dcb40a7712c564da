//! Faults of ours: a delivery waits, is never quarantined for them, and goes on unaided.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt, chown};

use rustix::process::Signal;

use crate::support::*;

fn set_mode(site: &Site, path: &str, mode: u32) {
    fs::set_permissions(site.path(path), fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_destination_that_is_gone_defers_once_and_is_not_made_again() {
    let site = Site::new("");
    let _daemon = site.start();
    fs::remove_dir(site.path("accepted")).unwrap();
    site.deliver("a.csv", good_csv(1));
    assert_says(site.await_events("delivery.deferred", 1), "accepted");
    site.deliver("bad.csv", bad_csv(1));
    site.await_events("delivery.quarantined", 1);
    assert!(!site.path("accepted").exists());

    fs::create_dir(site.path("accepted")).unwrap();
    site.await_events("delivery.accepted", 1);
    assert_eq!(site.read("accepted/a.csv"), good_csv(1));
    assert_eq!(site.events("delivery.deferred").len(), 1);
}

#[test]
fn an_inbound_that_is_removed_is_watched_again_when_it_is_back() {
    let site = Site::new("");
    let _daemon = site.start();
    fs::remove_dir(site.path("in")).unwrap();
    site.await_events("inbound.unavailable", 1);
    site.pass_one("a.csv");
    assert_eq!((site.events("inbound.unavailable").len(), site.events("inbound.recovered").len()), (1, 1));
    assert_eq!(site.run(&["run"]).code, 2, "the new folder is not locked");
}

#[test]
fn a_work_folder_that_others_can_write_to_is_not_used() {
    let site = Site::new("");
    fs::create_dir_all(site.path("quarantine/.intaked-work-acme")).unwrap();
    set_mode(&site, "quarantine/.intaked-work-acme", 0o777);
    site.deliver("a.csv", good_csv(1));
    assert_eq!(site.once(), 2);
    assert_says(site.read("log"), "mode 0700");
    assert_eq!(site.list("in"), ["a.csv"]);
}

/// Sparse, and far too large to be hashed before a test gives up.
fn deliver_huge(site: &Site) {
    File::create(site.path("in/huge.csv")).unwrap().write_all_at(b"\n", 90 << 30).unwrap();
}

#[test]
fn a_stop_in_the_middle_of_a_huge_file_loses_nothing() {
    let site = Site::new("");
    deliver_huge(&site);
    let daemon = site.start();
    wait_until("the claim", || site.list("in").is_empty());
    site.pass_one("small.csv");
    daemon.stop();
    assert_eq!(site.events("delivery.").len(), 1);
    assert_eq!(site.run(&["status", "--json"]).json()["inbounds"][0]["files"][0]["file"], "huge.csv");
}

#[test]
fn a_file_that_keeps_bringing_the_daemon_down_is_deferred() {
    let site = Site::new("");
    deliver_huge(&site);
    let work = "quarantine/.intaked-work-acme";
    let tickets = || {
        site.list(work)
            .iter()
            .filter(|name| name.ends_with("ticket"))
            .map(|name| site.read(format!("{work}/{name}")))
            .collect::<String>()
    };
    for crashes in 0..=3 {
        let _killed = site.start();
        wait_until("the check", || site.list("in").is_empty() && tickets().matches("checking").count() == crashes);
    }
    let daemon = site.start();
    assert_says(site.await_events("delivery.deferred", 1), "three times");
    site.pass_one("bystander.csv");
    daemon.stop();
    let _daemon = site.start();
    wait_until("one more try", || tickets().matches("checking").count() == 4);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_defers_until_there_is_room() {
    let site = Site::new("");
    let _disk = Mount::new("mount", &["-t", "tmpfs", "-o", "size=256k", "tmpfs"], site.path("accepted"));
    assert!(fs::write(site.path("accepted/ballast"), [0; 300 << 10]).is_err());
    let _daemon = site.start();
    site.deliver("a.csv", good_csv(1));
    assert_says(site.await_events("delivery.deferred", 1), "No space left");
    fs::remove_file(site.path("accepted/ballast")).unwrap();
    site.await_events("delivery.accepted", 1);
    assert_eq!(site.list("accepted"), ["a.csv", "a.csv.report.json"]);
    assert_eq!((site.events("delivery.").len(), site.list("quarantine").len()), (2, 0));
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_file_whose_write_back_failed_is_written_again() {
    for (restarts, bystanders) in [(false, 0), (true, 0), (false, 30)] {
        let site = Site::new("path = 'disk/in'\naccepted = 'disk/accepted'\nquarantine = 'disk/quarantine'");
        let disk = FlakyDisk::new(site.path("memory"));
        let mount = disk.mount(site.path("disk"));
        let bytes = good_csv(0) + &"DEL-1;1;a@example.org\n".repeat(5000);
        // With so many, the whole file system is synced in place of each file.
        (0..bystanders).for_each(|id| site.write(format!("disk/in/{id}.csv"), good_csv(id)));
        fs::create_dir_all(site.path("disk/in")).unwrap();
        disk.write_unsyncable(&site.path("disk/in/a.csv"), &bytes);
        let mut daemon = site.start();
        assert_says(site.await_events("delivery.deferred", 1), "cannot sync");
        if restarts {
            drop(daemon);
            disk.mend();
            daemon = site.start();
        } else {
            disk.mend();
        }
        site.await_events("delivery.accepted", 1 + bystanders);
        daemon.stop();
        drop(mount);
        let _mount = disk.mount(site.path("disk"));
        assert_eq!(site.report("disk/accepted/a.csv")["file"]["sha256"], sha256(&bytes));
    }
}

#[test]
#[ignore = "needs root"]
fn bind_mounts_of_one_disk_are_crossed_by_copying() {
    let site = Site::new("");
    let _mounts = ["accepted", "quarantine"].map(|name| {
        site.write(format!("real-{name}/.keep"), "");
        Mount::new("mount", &["--bind", site.path(format!("real-{name}")).to_str().unwrap()], site.path(name))
    });
    site.deliver("good.csv", good_csv(1));
    site.deliver("bad.csv", bad_csv(1));
    assert_eq!(site.once(), 1);
    assert_eq!(
        (&site.report("accepted/good.csv")["valid"], &site.report("quarantine/bad.csv")["valid"]),
        (&json!(true), &json!(false))
    );
    assert_eq!(site.list("in"), [""; 0]);
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_mount_with_no_events_and_no_noreplace_overwrites_nothing() {
    let site = Site::new("path = 'fuse/in'\naccepted = 'fuse/accepted'\nquarantine = 'fuse/quarantine'");
    let _mount = bindfs(&site, &[], "under", "fuse");
    let daemon = site.start();
    for id in 1..=2 {
        site.write("under/upload", good_csv(id));
        fs::rename(site.path("under/upload"), site.path("under/in/a.csv")).unwrap();
        site.await_events("delivery.accepted", id);
    }
    daemon.stop();
    assert_eq!((site.read("under/accepted/a.csv"), site.list("under/accepted").len()), (good_csv(1), 4));
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_hung_mount_holds_up_no_other_inbound() {
    let other = "[[inbound]]\nname = 'hung'\npath = 'fuse/in'\naccepted = 'fuse/a'\nquarantine = 'fuse/q'\nprofile = 'delivery.csv-profile.json'\nsettle = '30ms'\nrescan = '10ms'";
    let site = Site::new(&format!("on_accepted = ['touch', 'hook-ran']\n{other}"));
    let (_mount, server) = bindfs(&site, &[], "under", "fuse");
    let first = site.start();
    // The kernel lets no process end while a FUSE server has one of its requests in hand, so none may be under way.
    first.freeze();
    server.freeze();
    first.signal(Signal::CONT);
    let resume = scopeguard::guard((), |()| server.signal(Signal::CONT));
    site.write("under/in/waiting.csv", good_csv(1));
    ["a.csv", "b.csv"].iter().for_each(|name| site.pass_one(name));
    wait_until("the hook", || site.path("hook-ran").exists());
    first.stop();
    let _second = site.start();
    site.pass_one("c.csv");
    assert_says(site.run(&["status"]).out, "don't answer");
    assert_eq!(site.events("delivery.").len(), 3);
    drop(resume);
    assert_eq!(site.await_events("delivery.accepted", 4)["inbound"], "hung");
}

#[test]
#[ignore = "slow"]
fn an_overflowing_event_queue_loses_no_file() {
    let site = Site::new("rescan = '1h'");
    let daemon = site.start();
    site.pass_one("first.csv");
    daemon.signal(Signal::STOP);
    let queue: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    // Two files by turns, as the kernel folds an event into an equal one before it.
    let mut noise = ["in/.DS_Store", "in/Thumbs.db"].map(|name| File::create(site.path(name)).unwrap());
    (0..=queue).for_each(|turn| noise[turn % 2].write_all(b".").unwrap());
    site.deliver("unannounced.csv", good_csv(1));
    daemon.signal(Signal::CONT);
    site.await_events("delivery.accepted", 2);
}

#[test]
#[ignore = "needs root"]
fn an_unprivileged_daemon_files_what_another_user_owns() {
    let site = Site::new("stuck_after = '500ms'").unprivileged();
    let _daemon = site.start();
    site.pass_one("first.csv");
    let partners = |name: &str, mode| {
        site.write("upload", good_csv(name));
        chown(site.path("upload"), Some(4242), Some(4242)).unwrap();
        set_mode(&site, "upload", mode);
        fs::rename(site.path("upload"), site.path("in").join(name)).unwrap();
    };
    partners("private.csv", 0o600);
    assert_says(site.await_events("delivery.deferred", 1), "owner 4242, group 4242 and mode 0600");
    set_mode(&site, "in/private.csv", 0o644);
    site.await_events("delivery.accepted", 2);

    // With no lease to be had, a write with no close after it still means a writer.
    let mut upload = File::create(site.path("in/open.csv")).unwrap();
    upload.write_all(good_csv(1).as_bytes()).unwrap();
    wait_until("the report of it", || site.events("delivery.stuck").iter().any(|event| event["file"] == "open.csv"));
    drop(upload);
    site.await_events("delivery.accepted", 3);

    // As `rsync -a` does to the folder.
    set_mode(&site, "in", 0o000);
    assert_says(site.await_events("inbound.unavailable", 1), "mode 0000");
    set_mode(&site, "in", 0o750);
    site.await_events("inbound.recovered", 1);
    assert_eq!(site.events("delivery.quarantined").len(), 0);
}

#[test]
#[ignore = "slow"]
fn a_2_gb_file_takes_little_memory_and_holds_up_no_small_one() {
    let site = Site::new("");
    let mut big = File::create(site.path("big.csv")).unwrap();
    let rows = "DEL-1002;12;\"warehouse@example.org\"\n".repeat(1 << 15);
    big.write_all(good_csv(0).as_bytes()).unwrap();
    (0..1700).for_each(|_| big.write_all(rows.as_bytes()).unwrap());
    drop(big);
    let daemon = site.start();
    fs::rename(site.path("big.csv"), site.path("in/big.csv")).unwrap();
    wait_until("the claim", || site.list("in").is_empty());
    site.deliver("small.csv", good_csv(1));
    let last = site.await_events("delivery.accepted", 2);
    assert_eq!(last["file"], "big.csv");
    assert!(last["size"].as_u64().unwrap() > 2_000_000_000);
    assert!(daemon.peak_mib() < 64, "{} MiB", daemon.peak_mib());
}

#[test]
#[ignore = "slow"]
fn a_backlog_of_200_000_files_drains_in_little_memory() {
    let site = Site::new("rescan = '10s'\n[log]\nlevel = 'warn'");
    (0..200_000).for_each(|id| fs::write(site.path(format!("in/orders-{id:06}.csv")), good_csv(id)).unwrap());
    let daemon = site.spawn(|command| command);
    for count in (1..=10).map(|tenth| tenth * 20_000) {
        wait_until("the backlog to shrink", || site.path(format!("accepted/orders-{:06}.csv", count - 1)).exists());
    }
    wait_until("the last of it", || {
        site.path("accepted").read_dir().unwrap().count() == 400_000 && site.list("quarantine").is_empty()
    });
    println!("a backlog of 200,000 files: {} MiB", daemon.peak_mib());
    assert!(daemon.peak_mib() < 128, "{} MiB", daemon.peak_mib());
    assert_eq!((site.read("log"), site.list("in").len()), (String::new(), 0));
}

#[test]
fn small_archives_that_unpack_to_gigabytes_hold_up_no_small_file() {
    let site = Site::new("");
    let mut rows = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    rows.write_all("DEL-1002;12;warehouse@example.org\n".repeat(1 << 15).as_bytes()).unwrap();
    let rows = rows.finish().unwrap();
    let archive = |id, members| [gzip(good_csv(id)), rows.repeat(members)].concat();
    assert!(archive(1, 1000).len() < 4 << 20);
    (1..=2).for_each(|id| site.deliver(format!("{id}.csv.gz"), archive(id, 1000)));
    let _daemon = site.start();
    wait_until("the claims", || site.list("in").is_empty());
    site.deliver("small.csv", good_csv(3));
    assert_eq!(site.await_events("delivery.", 1)["file"], "small.csv");

    site.deliver("middling.csv.gz", archive(4, 5));
    wait_until("its report", || site.path("accepted/middling.csv.gz").exists());
    assert_eq!(site.report("accepted/middling.csv.gz")["records"]["total"], 1 + (5 << 15));
}

#[test]
fn a_deferred_delivery_is_neither_overtaken_nor_forgotten() {
    let site = Site::new("stuck_after = '100ms'");
    let daemon = site.start();
    fs::remove_dir(site.path("accepted")).unwrap();
    site.deliver("a.csv", good_csv(1));
    site.await_events("delivery.deferred", 1);
    site.deliver("a.csv", good_csv(2));
    wait_until("the second to wait", || {
        site.events("delivery.stuck").iter().any(|event| event["cause"].to_string().contains("earlier delivery"))
    });
    daemon.stop();

    site.configure("name = 'renamed'\npath = 'elsewhere'");
    assert_says(site.run(&["check"]).err, "no inbound is named 'acme'");
    assert_eq!(site.once(), 2);
    site.configure("");
    assert_eq!(site.once(), 0);
    assert_eq!((site.read("accepted/a.csv"), site.list("accepted").len()), (good_csv(1), 4));
}
