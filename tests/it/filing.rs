//! Where deliveries end up, under which names, and with what events.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use crate::support::*;

const ROUTES: &str = r#"
    [[inbound.route]]
    match = "*.DAT"
    profile = "delivery.cobol-profile.json"
    [[inbound.route]]
    match = "*.{json,jsonl}"
    profile = "delivery.schema.json"
"#;

#[test]
fn every_fixture_lands_in_its_place_with_its_report_and_one_event() {
    let site = Site::new(ROUTES);
    let folders = ["csv", "fixed-width", "json"].map(|folder| project("fixtures").join(folder));
    let files: Vec<_> = folders.iter().flat_map(|folder| folder.read_dir().unwrap().flatten()).collect();
    let (before, after) = files.split_at(files.len() / 2);
    let deliver = |files: &[fs::DirEntry]| {
        files.iter().for_each(|file| site.deliver(file.file_name(), fs::read(file.path()).unwrap()))
    };
    deliver(before);
    let daemon = site.start();
    deliver(after);
    site.await_events("delivery.", files.len());
    daemon.stop();

    for file in &files {
        let name = file.file_name().into_string().unwrap();
        let (folder, status, reason) = match name.split(['-', '.']).next().unwrap() {
            "valid" => ("accepted", "VALID", Value::Null),
            "invalid" => ("quarantine", "INVALID", json!("invalid")),
            _ => ("quarantine", "ERROR", json!("unreadable")),
        };
        let path = format!("{folder}/{name}");
        assert_eq!(fs::read(site.path(&path)).unwrap(), fs::read(file.path()).unwrap());
        let report = site.report(&path);
        assert_eq!((&report["status"], &report["delivery"]["reason"]), (&json!(status), &reason), "{name}");
        assert_says(
            run(Command::new("sha256sum").arg(site.path(&path))).out,
            report["file"]["sha256"].as_str().unwrap(),
        );
        let events: Vec<_> = site.events("delivery.").into_iter().filter(|event| event["file"] == name).collect();
        let [event] = &events[..] else { panic!("{events:?}") };
        assert_eq!((&event["delivery"], &event["sha256"]), (&report["delivery"]["id"], &report["file"]["sha256"]));
        assert_eq!(read_json(event["report"].as_str().unwrap()), report);
    }
    assert_eq!(site.list("in"), [""; 0]);
    assert!(!site.read("log").contains("three"), "a value reached the log");
    assert_eq!(site.events("daemon.stopped").len(), 1);
}

#[test]
fn the_daemon_and_validate_write_the_same_report() {
    let site = Site::new("");
    site.deliver("data", bad_csv(1));
    assert_eq!(site.once(), 1);
    let mut filed = site.report("quarantine/data");
    filed.as_object_mut().unwrap().shift_remove("delivery");
    let mut validate = intaked();
    validate.current_dir(site.path("")).args([
        "validate",
        "-p",
        "delivery.csv-profile.json",
        "--report",
        "json",
        "quarantine/data",
    ]);
    assert_eq!(run(&mut validate).json(), filed);
}

#[test]
fn a_taken_name_gets_the_id_and_a_left_report_moves_aside() {
    let site = Site::new("");
    let file = |id| {
        site.deliver("orders.csv", good_csv(id));
        assert_eq!(site.once(), 0);
        site.events("delivery.accepted").pop().unwrap()["delivery"].as_str().unwrap().to_owned()
    };
    let (first, second) = (file(1), file(2));
    assert_eq!(site.read("accepted/orders.csv"), good_csv(1));
    assert_eq!(site.report(&format!("accepted/orders.{second}.csv"))["file"]["name"], "orders.csv");

    fs::remove_file(site.path("accepted/orders.csv")).unwrap();
    let third = file(3);
    assert_eq!(site.report("accepted/orders.csv")["delivery"]["id"], third);
    assert_eq!(read_json(site.path(format!("accepted/orders.{first}.csv.report.json")))["delivery"]["id"], first);
}

#[test]
fn odd_names_are_filed_and_stay_text() {
    let site = Site::new("");
    let long = format!("{}.csv", "é".repeat(125));
    let names = [
        &b"caf\xe9.csv"[..],
        b"two\nlines\x1b[2J.csv",
        b"'; DROP TABLE deliveries; --",
        long.as_bytes(),
        b"x.csv.report.json",
        b"-rf",
    ];
    names.iter().enumerate().for_each(|(id, name)| site.deliver(OsStr::from_bytes(name), good_csv(id)));
    assert_eq!(site.once(), 0);

    assert_eq!(site.list("accepted").len(), 2 * names.len());
    assert!(site.path("accepted").join(OsStr::from_bytes(names[0])).exists());
    assert!(!site.path("accepted/x.csv.report.json").exists(), "a delivery passes for a report");
    assert!(site.events("delivery.accepted").iter().any(|event| event["file"] == r"caf\xe9.csv"));
    let history = site.run(&["history"]).ok().out;
    assert_eq!(history.lines().count(), 1 + names.len());
    assert!(!history.contains('\x1b') && !site.read("log").contains('\x1b'));
}

/// Delivers each in turn, and returns each one's outcome, and whether it names an earlier one.
fn repeats(keys: &str, files: &[(&str, &str)]) -> Vec<String> {
    let site = Site::new(keys);
    let file = |(name, bytes): &(&str, &str)| {
        site.deliver(name, bytes);
        site.once();
        let report = read_json(site.events("delivery.").pop().unwrap()["report"].as_str().unwrap());
        assert_eq!(report["valid"], report["delivery"]["outcome"] == "accepted");
        let repeat = if report["delivery"]["duplicateOf"].is_string() { "+" } else { "" };
        format!("{}{repeat}", report["delivery"]["reason"].as_str().unwrap_or("ok"))
    };
    files.iter().map(file).collect()
}

#[test]
fn duplicates_follow_their_policy() {
    let (a, b, none) = (&*good_csv("a"), &*good_csv("b"), "deliveryId;quantity;email\n");
    let files = [("x", a), ("x", a), ("y", a), ("x", b), ("x", a), ("z", none), ("z", none)];
    assert_eq!(repeats("", &files), ["ok", "duplicate+", "ok+", "ok", "ok+", "ok", "ok"]);
    assert_eq!(repeats("duplicates = 'any-name'", &files[..3]), ["ok", "duplicate+", "duplicate+"]);
    assert_eq!(repeats("duplicates = 'accept'", &files[..2]), ["ok", "ok+"]);
    assert_eq!(repeats("duplicate_window = '1ms'", &files[..2]), ["ok", "ok"]);
}

#[test]
fn of_twins_in_flight_one_is_the_first() {
    let site = Site::new("duplicates = 'any-name'");
    (0..600).for_each(|id| site.deliver(format!("{id}.csv"), good_csv("same")));
    assert_eq!(site.once(), 1);
    assert_eq!((site.events("delivery.accepted").len(), site.events("delivery.quarantined").len()), (1, 599));
}

#[test]
fn unrouted_and_oversized_files_say_why() {
    let site = Site::new(&format!("profile\nmax_size = '100B'\n{ROUTES}"));
    site.deliver("notes.txt", "hello");
    site.deliver("big.dat", [b' '; 101]);
    assert_eq!(site.once(), 1);
    let unrouted = site.report("quarantine/notes.txt");
    assert_eq!((&unrouted["delivery"]["reason"], &unrouted["findingCount"]), (&json!("unrouted"), &json!(1)));
    let big = read_json(site.path("quarantine/big.dat.report.json"));
    assert_eq!(
        (&big["delivery"]["reason"], &big["error"]["kind"], &big["file"]["sha256"]),
        (&json!("oversized"), &json!("limit"), &Value::Null)
    );
}

#[test]
fn a_second_link_cannot_change_accepted_bytes() {
    let site = Site::new("");
    site.write("partners-own", good_csv(1));
    fs::hard_link(site.path("partners-own"), site.path("in/a.csv")).unwrap();
    assert_eq!(site.once(), 0);
    site.write("partners-own", "changed");
    assert_eq!(site.read("accepted/a.csv"), good_csv(1));
}

#[test]
fn a_delivery_keeps_its_mode_unless_one_is_set() {
    for (keys, mode) in [("", 0o604), ("mode = '0640'", 0o640)] {
        let site = Site::new(keys);
        site.deliver("a.csv", good_csv(1));
        fs::set_permissions(site.path("in/a.csv"), fs::Permissions::from_mode(0o604)).unwrap();
        assert_eq!(site.once(), 0);
        assert_eq!(site.path("accepted/a.csv").metadata().unwrap().mode() & 0o777, mode);
    }
}

#[test]
fn a_cleansed_delivery_has_its_output_its_original_and_its_rejected_rows() {
    let site = Site::new("profile = 'orders.cleansing.json'\noriginals = 'originals'");
    let packed = gzip(fixture("cleansing/orders.csv"));
    site.deliver("orders.txt.gz", &packed);
    site.deliver("hopeless.csv", "order;customer;day;net;shipping\n;;;x;\n");
    assert_eq!(site.once(), 1);

    assert_eq!(site.list("accepted"), ["orders.csv", "orders.csv.report.json"]);
    assert_eq!(site.read("accepted/orders.csv").as_bytes(), fixture("cleansing/orders.expected.csv"));
    assert_eq!(fs::read(site.path("originals/orders.txt.gz")).unwrap(), packed);
    assert_eq!(site.list("quarantine"), ["hopeless.csv", "hopeless.csv.report.json", "orders.txt.gz.rejected.jsonl"]);
    let report = site.report("accepted/orders.csv");
    assert_eq!(
        (&report["status"], &report["delivery"]["outcome"], &report["output"]["rows"]),
        (&json!("INVALID"), &json!("partial"), &json!(2))
    );
    assert_eq!(site.events("delivery.partial").len(), 1);
}

#[test]
fn an_inbound_has_one_daemon() {
    let site = Site::on_ledger("", "");
    let _daemon = site.start();
    let second = site.run(&["run"]);
    assert_eq!(second.code, 2);
    assert_says(second.err, "locked");
}

#[test]
fn a_consumer_gets_its_name_every_day_whatever_else_is_left() {
    for keys in ["", "profile = 'orders.cleansing.json'\noriginals = 'originals'"] {
        let site = Site::new(&format!("checksum = '{{name}}.sha256'\n{keys}"));
        for day in 1..=3 {
            let bytes = if keys.is_empty() {
                good_csv(day)
            } else {
                format!("order;customer;day;net;shipping\na-{day};x;;1;\n;;;1;\n")
            };
            site.deliver("orders.csv", &bytes);
            site.deliver("orders.csv.sha256", sha256(&bytes));
            site.once();
            assert_eq!(site.report("accepted/orders.csv")["file"]["sha256"], sha256(&bytes));
            fs::remove_file(site.path("accepted/orders.csv")).unwrap();
        }
    }
}

#[test]
fn a_folder_that_clashes_with_a_file_is_left_out_of_the_path() {
    let site = Site::new("recursive = true");
    site.deliver("x.csv", good_csv(1));
    site.deliver("x.csv.report.json/y.csv", good_csv(2));
    assert_eq!((site.once(), site.list("accepted").len()), (0, 4));
}
