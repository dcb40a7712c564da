//! When a file is taken, and when it is not.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::{Duration, UNIX_EPOCH};

use crate::support::*;

/// Waits until `file` is reported stuck, and returns why.
fn stuck(site: &Site, file: &str) -> String {
    wait_for(file, || site.events("delivery.stuck").into_iter().find(|event| event["file"] == file))["cause"]
        .to_string()
}

#[test]
fn a_file_with_a_writer_waits_however_still_it_is() {
    let site = Site::new("stuck_after = '400ms'");
    let _daemon = site.start();
    let mut upload = File::create(site.path("in/slow.csv")).unwrap();
    upload.write_all(good_csv(1).as_bytes()).unwrap();
    assert_says(stuck(&site, "slow.csv"), "a writer has it open");
    upload.write_all(b"DEL-2;4;ops@example.org\n").unwrap();
    drop(upload);
    site.await_events("delivery.accepted", 1);
    assert_eq!(site.report("accepted/slow.csv")["records"]["total"], 2);
}

#[test]
fn what_is_no_delivery_is_left_alone_and_reported_once() {
    let site = Site::new("stuck_after = '100ms'\nignore = ['*.LOG']");
    for name in
        ["a.csv.part", ".b.csv.Xy12", ".DS_Store", "Thumbs.db", "~$c.xlsx", "d.log", "folder/e.csv", "fragment.csv"]
    {
        site.deliver(name, good_csv(name));
    }
    File::options().write(true).open(site.path("in/fragment.csv")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    site.write("secret", good_csv("secret"));
    symlink(site.path("secret"), site.path("in/link.csv")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, site.path("in/pipe.csv"), 0o644.into()).unwrap();
    let _daemon = site.start();

    let expected = [
        ("a.csv.part", "temporary"),
        (".b.csv.Xy12", "temporary"),
        ("folder", "recursive"),
        ("fragment.csv", "1970"),
        ("link.csv", "link"),
        ("pipe.csv", "pipe"),
    ];
    expected.iter().for_each(|(file, cause)| assert_says(stuck(&site, file), cause));
    fs::rename(site.path("in/a.csv.part"), site.path("in/a.csv")).unwrap();
    site.await_events("delivery.accepted", 1);
    assert_eq!(site.list("accepted"), ["a.csv", "a.csv.report.json"]);
    let left = |event: &Value| event["file"] != "a.csv";
    assert_eq!(site.events("delivery.stuck").into_iter().filter(left).count(), expected.len());
}

#[test]
fn a_copy_that_robocopy_has_dated_1980_waits_for_its_real_date() {
    let site = Site::new("stuck_after = '100ms'");
    let set_day = |name: &str, days_since_1970: u64| {
        let file = File::options().write(true).open(site.path("in").join(name)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_hours(24 * days_since_1970)).unwrap();
    };
    for (name, day) in [("first.csv", 3652), ("second.csv", 3653)] {
        site.deliver(name, good_csv(name));
        set_day(name, day);
    }
    let _daemon = site.start();
    ["first.csv", "second.csv"].iter().for_each(|name| assert_says(stuck(&site, name), "Robocopy"));
    set_day("second.csv", 3655);
    assert_eq!(site.await_events("delivery.accepted", 1)["file"], "second.csv");
    assert_eq!(site.list("in"), ["first.csv"]);
}

#[test]
fn a_marker_releases_its_files_together_and_goes_with_them() {
    let site = Site::new("marker = '{stem}.ok'\nstuck_after = '100ms'");
    let _daemon = site.start();
    ["day1.csv", "day1.txt", "day10.csv"].iter().for_each(|name| site.deliver(name, good_csv(name)));
    assert_says(stuck(&site, "day1.csv"), "day1.ok");
    site.deliver("day1.ok", "");
    site.await_events("delivery.accepted", 2);
    assert_eq!(site.list("in"), ["day10.csv"]);
    assert_eq!(site.list("accepted"), ["day1.csv", "day1.csv.report.json", "day1.txt", "day1.txt.report.json"]);
}

#[test]
fn a_checksum_file_must_match_and_is_filed_too() {
    let site = Site::new("checksum = '{name}.sha256'");
    for (name, hash) in [("good.csv", sha256(good_csv(1))), ("cut.csv", sha256("more"))] {
        site.deliver(name, good_csv(1));
        site.deliver(format!("{name}.sha256"), format!("{hash}  {name}\n"));
    }
    site.deliver("alone.csv", good_csv(2));
    assert_eq!(site.once(), 2);
    assert_eq!(site.list("accepted"), ["good.csv", "good.csv.report.json", "good.csv.sha256"]);
    assert_eq!(site.list("quarantine"), ["cut.csv", "cut.csv.report.json", "cut.csv.sha256"]);
    assert_eq!(site.report("quarantine/cut.csv")["delivery"]["reason"], "checksum");
    assert_says(stuck(&site, "alone.csv"), "alone.csv.sha256");
}

#[test]
fn an_older_checksum_file_that_differs_may_be_stale() {
    let prepare = |keys: &str| {
        let site = Site::new(&format!("checksum = '{{name}}.sha256'\n{keys}"));
        site.deliver("a.csv.sha256", sha256("yesterday"));
        File::options().write(true).open(site.path("in/a.csv.sha256")).unwrap().set_modified(UNIX_EPOCH).unwrap();
        site.deliver("a.csv", good_csv(1));
        site
    };
    let site = prepare("");
    assert_eq!(site.once(), 2);
    assert_says(stuck(&site, "a.csv"), "stale");
    let _daemon = site.start();
    site.deliver("a.csv.sha256", sha256(good_csv(1)));
    site.await_events("delivery.accepted", 1);

    let site = prepare("stuck_after = '300ms'");
    let _daemon = site.start();
    assert_eq!(site.await_events("delivery.quarantined", 1)["reason"], "checksum");
}

#[test]
fn sub_folders_keep_their_path_and_links_are_not_followed() {
    let site = Site::new("recursive = true");
    site.write("elsewhere/secret.csv", good_csv(0));
    symlink(site.path("elsewhere"), site.path("in/link")).unwrap();
    let _daemon = site.start();
    site.pass_one("2027/01/a.csv");
    assert_eq!(site.report("accepted/2027/01/a.csv")["delivery"]["storedAs"], "2027/01/a.csv");
    assert_eq!(
        (site.list("accepted"), site.list("elsewhere")),
        (vec!["2027".to_owned()], vec!["secret.csv".to_owned()])
    );
}

#[test]
fn an_ordered_inbound_waits_behind_an_earlier_name() {
    let site = Site::new("ordered = true\nstuck_after = '300ms'");
    let mut first = File::create(site.path("in/1.csv")).unwrap();
    first.write_all(good_csv(1).as_bytes()).unwrap();
    (2..6).rev().for_each(|id| site.deliver(format!("{id}.csv"), good_csv(id)));
    let _daemon = site.start();
    assert_says(stuck(&site, "2.csv"), "behind 1.csv");
    drop(first);
    site.await_events("delivery.accepted", 5);
    let order: Vec<_> = site.events("delivery.accepted").iter().map(|event| event["file"].clone()).collect();
    assert_eq!(order, ["1.csv", "2.csv", "3.csv", "4.csv", "5.csv"]);
}

#[test]
fn events_alone_find_a_file() {
    let site = Site::new("rescan = '1h'");
    let _daemon = site.start();
    site.pass_one("first.csv");
    // As OpenSSH renames: the final name gets only a create event.
    site.write("upload", good_csv(1));
    fs::hard_link(site.path("upload"), site.path("in/linked.csv")).unwrap();
    fs::remove_file(site.path("upload")).unwrap();
    site.await_events("delivery.accepted", 2);
}

#[test]
fn a_marker_that_came_alone_vouches_for_no_later_file() {
    let site = Site::new("marker = '{name}.done'\nstuck_after = '300ms'");
    site.deliver("a.csv.done", "");
    let _daemon = site.start();
    stuck(&site, "a.csv.done");
    site.deliver("a.csv", good_csv(1));
    assert_says(stuck(&site, "a.csv"), "waits for its marker");
    site.deliver("a.csv.done", "now");
    site.await_events("delivery.accepted", 1);
}

#[test]
fn what_file_servers_and_jobs_keep_for_themselves_is_left_alone() {
    let site = Site::new("recursive = true");
    for name in ["@eaDir/a.csv/thumb", "x/#recycle/b.csv", "_temporary/0/part-0", "c.csv.partial~", "x/d.csv"] {
        site.deliver(name, good_csv(name));
    }
    assert_eq!(site.once(), 0);
    assert_eq!((site.events("delivery.").len(), site.list("accepted/x").len()), (1, 2));
}

#[test]
fn markers_and_checksum_files_are_known_in_either_case() {
    let site = Site::new("marker = '{stem}.fin'\nchecksum = '{name}.sha256'");
    site.deliver("B.CSV", good_csv(1));
    site.deliver(
        "B.CSV.SHA256",
        format!("\r\nAlgorithm  Hash  Path\r\n---------  ----  ----\r\nSHA256  {}  C:\\B.CSV\r\n", sha256(good_csv(1))),
    );
    site.deliver("B.FIN", "");
    assert_eq!((site.once(), site.list("in").len()), (0, 0));
    assert_eq!(site.report("accepted/B.CSV")["valid"], true);
}

#[test]
fn one_marker_releases_the_folders_below_it() {
    let site = Site::new("recursive = true\nmarker = '_SUCCESS'");
    ["job/day=1/a.csv", "job/day=2/hour=0/a.csv", "other/day=1/a.csv"]
        .iter()
        .for_each(|name| site.deliver(name, good_csv(name)));
    let _daemon = site.start();
    site.await_status("waits for its marker");
    site.deliver("job/_SUCCESS", "");
    site.await_events("delivery.accepted", 2);
    assert_eq!((site.list("accepted"), site.list("in/job").len()), (vec!["job".to_owned()], 2));
}
