//! `status`, `history`, `show`, `retry` and `release`, with and without a daemon; and reloads.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use crate::support::*;

const LENIENT: &str =
    r#"{ "format": "csv", "columns": [{ "name": "deliveryId" }, { "name": "quantity" }, { "name": "email" }] }"#;

/// Quarantines a file, and returns its id.
fn quarantine(site: &Site, name: &str) -> String {
    site.deliver(name, bad_csv(name));
    assert_eq!(site.once(), 1);
    site.events("delivery.quarantined").pop().unwrap()["delivery"].as_str().unwrap().to_owned()
}

#[test]
fn history_filters_and_show_takes_a_prefix() {
    let site = Site::new("");
    site.deliver("good.csv", good_csv(1));
    let id = quarantine(&site, "bad.csv");
    let files = |filter: &[&str]| {
        let listed = site.run(&[&["history", "--json"], filter].concat()).json();
        listed.as_array().unwrap().iter().map(|one| one["file"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(files(&["--outcome", "Quarantined"]), ["bad.csv"]);
    assert_eq!(files(&["--file", "go*", "--since", "1h", "--inbound", "acme"]), ["good.csv"]);
    assert_eq!(files(&["--file", "GO*.Csv", "-n", "1"]), ["good.csv"]);
    assert_eq!(files(&["--sha256", &sha256(good_csv(1))]), ["good.csv"]);
    assert_eq!(
        (files(&["--reason", "duplicate"]).len(), files(&["--until", "2020-01-01"]).len(), files(&["-n", "1"]).len()),
        (0, 0, 1)
    );

    // The findings outlive a report that somebody removes.
    let report = site.report("quarantine/bad.csv");
    fs::remove_file(site.path("quarantine/bad.csv.report.json")).unwrap();
    assert_eq!(site.run(&["show", &id[..13].to_lowercase(), "--json"]).json(), report);
    assert_says(site.run(&["show", &id]).ok().out, "'three' is not an integer");
    assert_says(site.run(&["show", &id[..2]]).err, "ambiguous");
}

#[test]
fn retry_checks_again_with_or_without_a_daemon() {
    for with_daemon in [false, true] {
        let site = Site::new("");
        let first = quarantine(&site, "a.csv");
        let daemon = with_daemon.then(|| site.start());
        let again = site.run(&["retry", "--json", &first]);
        assert_eq!((again.code, &again.json()["delivery"]["retryOf"]), (1, &json!(first)));
        assert_says(site.run(&["retry", &first]).err, "already");

        site.write("delivery.csv-profile.json", LENIENT);
        if let Some(daemon) = &daemon {
            daemon.signal(Signal::HUP);
            site.await_events("daemon.reloaded", 1);
        }
        site.run(&["retry", again.json()["delivery"]["id"].as_str().unwrap()]).ok();
        assert_eq!(site.report("accepted/a.csv")["valid"], true);
        wait_until("the entry to go", || site.list("quarantine").is_empty());
    }
}

#[test]
fn release_records_who_and_why() {
    let site = Site::new("");
    let (id, edited) = (quarantine(&site, "a.csv"), quarantine(&site, "b.csv"));
    let _daemon = site.start();
    site.run(&["release", &id, "--reason", "confirmed by phone"]).ok();
    let report = site.report("accepted/a.csv");
    assert_eq!(
        (&report["status"], &report["delivery"]["released"]["reason"]),
        (&json!("INVALID"), &json!("confirmed by phone"))
    );
    assert_eq!(site.await_events("delivery.released", 1)["delivery"], report["delivery"]["id"]);

    site.write("quarantine/b.csv", "something else");
    assert_says(site.run(&["release", &edited, "--reason", "x"]).err, "has changed");
}

#[test]
fn release_is_refused_where_the_profile_writes_an_output() {
    let site = Site::new("profile = 'orders.cleansing.json'\noriginals = 'originals'");
    let refused = site.run(&["release", &quarantine(&site, "a.csv"), "--reason", "x"]);
    assert_eq!((refused.code, site.list("accepted").len()), (2, 0));
    assert_says(refused.err, "writes an output");
}

#[test]
fn status_is_told_from_the_folders() {
    let site = Site::new("marker = '{name}.done'\nstuck_after = '0s'");
    site.deliver("a.csv", good_csv(1));
    let status = || site.run(&["status", "--json"]).ok().json()["inbounds"][0].clone();
    assert_eq!((&status()["watched"], &status()["files"][0]["state"]), (&json!(false), &json!("stuck")));
    assert!(!site.path("state").exists());
    let _daemon = site.start();
    assert_eq!(status()["watched"], true);
    assert_says(site.run(&["status"]).out, "a.csv.done");
}

#[test]
#[ignore = "needs root"]
fn commands_under_sudo_leave_nothing_of_roots() {
    let site = Site::new("").unprivileged();
    let id = quarantine(&site, "a.csv");
    site.run(&["status"]).ok();
    site.run(&["release", &id, "--reason", "x"]).ok();
    for folder in ["state", "accepted", "quarantine"] {
        assert!(
            site.path(folder).read_dir().unwrap().all(|entry| entry.unwrap().metadata().unwrap().uid() != 0),
            "{folder}"
        );
    }
}

#[test]
fn a_bad_reload_leaves_the_old_config_in_service() {
    let site = Site::new("");
    let daemon = site.start();
    site.write("lenient.json", LENIENT);
    site.configure("profile = 'lenient.json'\n[[inbound.route]]\nmatch = 'x'\nprofile = 'missing.json'");
    daemon.signal(Signal::HUP);
    assert_says(site.await_events("daemon.reload_failed", 1), "missing.json");
    site.deliver("a.csv", bad_csv(1));
    site.await_events("delivery.quarantined", 1);
}

#[test]
fn a_reload_that_would_abandon_a_delivery_is_refused() {
    let site = Site::on_ledger("", "");
    let daemon = site.start();
    fs::remove_dir(site.path("accepted")).unwrap();
    site.deliver("a.csv", good_csv(1));
    site.await_events("delivery.deferred", 1);
    site.configure("name = 'renamed'");
    daemon.signal(Signal::HUP);
    assert_says(site.await_events("daemon.reload_failed", 1), "unfinished");

    // A reload makes the folders, and then nothing is in the way.
    for (count, keys) in [(1, ""), (2, "name = 'renamed'")] {
        site.configure(keys);
        wait_until("a reload that is taken", || {
            daemon.signal(Signal::HUP);
            site.events("daemon.reloaded").len() >= count
        });
        site.await_events("delivery.accepted", 1);
    }
    wait_until("the new name", || {
        let name = format!("{}.csv", site.events("").len());
        site.pass_one(&name);
        site.events("delivery.accepted").pop().unwrap()["inbound"] == "renamed"
    });
}

#[test]
fn reloads_under_load_lose_nothing() {
    let site = Site::new("");
    let daemon = site.start();
    for id in 0..600 {
        site.deliver(format!("{id}.csv"), good_csv(id));
        if id % 30 == 0 {
            site.configure(&format!("name = 'acme{}'", id / 90));
            daemon.signal(Signal::HUP);
            site.await_events("daemon.reload", id / 30 + 1);
        }
    }
    site.await_events("delivery.accepted", 600);
    daemon.stop();
    assert_eq!(
        (site.list("accepted").len(), site.events("delivery.").len(), site.list("quarantine").len()),
        (1200, 600, 0)
    );
}

#[test]
fn history_finds_names_by_any_glob() {
    let site = Site::new("recursive = true");
    // Random, so that no database can compress it into an index entry.
    let mut random = fastrand::Rng::with_seed(1);
    let folder = |_| std::iter::repeat_with(|| random.alphanumeric()).take(250).chain(['/']).collect::<String>();
    let deep = (0..12).map(folder).collect::<String>() + "deep.csv";
    ["A1.csv", "a2.csv", "a-.csv", "a].csv", "a%.csv", "é_.csv", &deep]
        .iter()
        .for_each(|name| site.deliver(name, good_csv(name.len().to_string() + &sha256(name)[..8])));
    site.once();
    for (glob, expected) in [
        ("a[0-9].CSV", &["A1.csv", "a2.csv"][..]),
        ("a[^0-9%].csv", &["a-.csv", "a].csv"]),
        ("a[]%].csv", &["a%.csv", "a].csv"]),
        ("a[1-].csv", &["A1.csv", "a-.csv"]),
        ("a[2-1].csv", &["a2.csv"]),
        ("a[1.csv", &[]),
        ("a%*", &["a%.csv"]),
        ("?_.csv", &["é_.csv"]),
        ("*/deep.csv", &[&deep]),
    ] {
        let found = site.run(&["history", "--json", "--file", glob]).ok().json();
        let mut names: Vec<_> = found.as_array().unwrap().iter().map(|one| one["file"].as_str().unwrap()).collect();
        names.sort();
        assert_eq!(names, expected, "{glob}");
    }
}
