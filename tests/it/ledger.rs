//! The ledger: lost, locked, full, written under a wrong clock, or by an earlier release.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

pub fn history(site: &Site) -> Vec<String> {
    let line = |one: &Value| format!("{} {}", one["file"].as_str().unwrap(), one["outcome"].as_str().unwrap());
    site.run(&["history", "--json"]).json().as_array().unwrap().iter().rev().map(line).collect()
}

#[test]
fn a_corrupt_ledger_stops_the_start_and_a_missing_one_is_made() {
    let site = Site::new("");
    site.write("state/ledger.sqlite3", [7; 4096]);
    site.deliver("a.csv", good_csv(1));
    assert_eq!(site.once(), 2);
    assert_says(site.read("log"), "corrupt");
    fs::remove_file(site.path("state/ledger.sqlite3")).unwrap();
    assert_eq!(site.once(), 0);
}

#[test]
fn a_ledger_that_is_deleted_under_the_daemon_is_made_anew() {
    for doomed in ["state/ledger.sqlite3", "state"] {
        let site = Site::new("");
        let daemon = site.start();
        site.pass_one("before.csv");
        wait_until("its removal", || run(Command::new("rm").arg("-r").arg(site.path(doomed))).code == 0);
        assert_says(site.await_events("ledger.replaced", 1), "deleted");
        site.pass_one("after.csv");
        drop(daemon);
        assert_eq!(history(&site), ["after.csv accepted"]);
    }
}

/// Delivers a file that the ledger cannot take until `mend` is called.
fn assert_status_tells(site: &Site, cause: &str, mend: impl FnOnce()) {
    site.deliver("a.csv", good_csv(1));
    assert_says(site.await_events("delivery.deferred", 1), cause);
    site.await_status(cause);
    let status = site.run(&["status", "--json"]);
    assert_eq!((status.code, &status.json()["inbounds"][0]["files"][0]["state"]), (1, &json!("deferred")));
    mend();
    wait_until("all to be well", || {
        history(site).contains(&"a.csv accepted".into()) && site.run(&["status"]).code == 0
    });
}

#[test]
fn status_fails_while_the_ledger_is_locked() {
    let site = Site::new("");
    let _daemon = site.start();
    site.pass_one("first.csv");
    let other = rusqlite::Connection::open(site.path("state/ledger.sqlite3")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_status_tells(&site, "locked", || drop(other));
}

#[test]
#[ignore = "needs root"]
fn status_fails_while_the_ledgers_disk_is_full() {
    let site = Site::new("");
    let _disk = Mount::new("mount", &["-t", "tmpfs", "-o", "size=2m", "tmpfs"], site.path("state"));
    let _daemon = site.start();
    site.pass_one("first.csv");
    assert!(fs::write(site.path("state/ballast"), vec![0; 3 << 20]).is_err());
    assert_status_tells(&site, "full", || fs::remove_file(site.path("state/ballast")).unwrap());
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_that_is_set_back_changes_no_order_and_no_wait() {
    let library = run(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])).ok().out;
    let site = Site::new(r#"on_accepted = ["sh", "-c", 'test -e go && echo "$INTAKED_FILE" >> loaded']"#);
    let set_clock = |offset: &str| {
        site.write("new-clock", offset);
        fs::rename(site.path("new-clock"), site.path("clock")).unwrap();
    };
    set_clock("+1d");
    let daemon = site.spawn(|command| {
        command.env("LD_PRELOAD", library.trim()).env("FAKETIME_TIMESTAMP_FILE", site.path("clock"));
        command.envs(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1")))
    });
    let send = |count, version| {
        site.deliver("a.csv", good_csv(version));
        site.await_events("delivery.", count)
    };
    let fast = send(1, 1);
    site.await_events("hook.failed", 2);
    set_clock("+0");
    site.write("go", "");
    wait_until("the hook", || site.path("loaded").exists());

    daemon.stop();
    let _daemon = site.start();
    assert!(send(2, 2)["delivery"].as_str() < fast["delivery"].as_str());
    assert_eq!(send(3, 2)["reason"], "duplicate");
    assert_eq!(send(4, 1)["event"], "delivery.accepted");
    assert_eq!(history(&site), ["a.csv accepted", "a.csv accepted", "a.csv quarantined", "a.csv accepted"]);
}

/// Version 0.1.0 wrote the fixture. It was killed twice: with `published.csv` in `accepted` but not
/// in the ledger, and with `claimed.csv` claimed. Its hook had failed for every delivery.
pub fn released_site() -> Site {
    let site = Site::new("");
    run(Command::new("cp").arg("-r").arg(project("fixtures/released/0.1.0/.")).arg(site.path(""))).ok();
    fs::set_permissions(site.path("quarantine/.intaked-work-acme"), fs::Permissions::from_mode(0o700)).unwrap();
    // So that the test doesn't age out of the window.
    site.write("intaked.toml", site.read("intaked.toml").replace("settle", "duplicate_window = '100y'\nsettle"));
    site
}

#[test]
fn what_the_first_release_stored_opens_whole() {
    let site = released_site();
    let before = history(&site);
    assert_eq!(before.len(), 3);
    let id = |report: &Value| report["delivery"]["id"].as_str().unwrap().to_owned();
    let reports = ["accepted/good.csv", "quarantine/bad.csv", "accepted/mixed.csv"].map(|path| site.report(path));
    for report in &reports {
        assert_eq!(site.run(&["show", "--json", &id(report)]).json(), *report);
    }

    site.write("go", "");
    site.deliver("good.csv", site.read("accepted/good.csv"));
    assert_eq!(site.once(), 1);
    let mut after = history(&site).split_off(before.len());
    after.sort();
    assert_eq!(after, ["claimed.csv accepted", "good.csv quarantined", "published.csv accepted"]);
    assert_eq!(site.report("quarantine/good.csv")["delivery"]["duplicateOf"], id(&reports[0]));
    assert_eq!((site.list("accepted").len(), site.read("loaded").lines().count()), (8, 4));

    let lenient = site.read("reject.json").replace("integer", "string");
    ["plain.json", "reject.json"].iter().for_each(|name| site.write(name, &lenient));
    site.run(&["retry", &id(&reports[1]), &id(&reports[2])]).ok();
}

#[test]
fn an_old_ledger_is_migrated_neither_by_check_nor_under_its_daemon() {
    let site = released_site();
    let version = || {
        let ledger = rusqlite::Connection::open(site.path("state/ledger.sqlite3")).unwrap();
        ledger.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap()
    };
    site.run(&["check"]).ok();
    // The first release holds this lock for as long as it runs.
    let inbound = fs::File::open(site.path("in")).unwrap();
    inbound.lock().unwrap();
    assert_says(site.run(&["status"]).err, "an earlier version of intaked is still running");
    assert_eq!((site.once(), version()), (2, 1));
    inbound.unlock().unwrap();
    site.run(&["history"]).ok();
    assert_eq!(version(), 2);
}

#[test]
fn a_ticket_line_from_a_later_version_stops_only_its_own_entry() {
    let (site, work) = (released_site(), "quarantine/.intaked-work-acme");
    let tickets = site.path(work).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let ticket = tickets.into_iter().find(|path| site.read(path).contains("claimed.csv")).unwrap();
    let known = site.read(&ticket);
    site.write(&ticket, format!("{known}\n{{\"plan\":{{\"torn\n{{\"countersign\":1}}\n"));
    site.write("go", "");
    assert_eq!(site.once(), 2);
    assert_says(&site.events("delivery.deferred")[0], "a later version");
    assert!(history(&site).contains(&"published.csv accepted".to_owned()));
    assert!(ticket.with_extension("file").exists() && !site.path("accepted/claimed.csv").exists());

    site.write(&ticket, format!("{known}\n{{\"plan\":{{\"torn"));
    assert_eq!(site.once(), 0);
    assert!(site.path("accepted/claimed.csv").exists());
}
