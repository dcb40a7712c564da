//! The ways back for rejected rows, and for files that a cleansing profile has refused.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::support::*;

fn set_maximum(site: &Site, maximum: u32, keys: Value) {
    let columns = json!([{ "name": "id" }, { "name": "amount", "type": "integer", "maximum": maximum }]);
    site.write("profile.json", with(&with(&csv(columns), json!({ "onInvalidRow": "reject" })), keys).to_string());
}

fn cleansing_site(profile_keys: Value) -> Site {
    let site = Site::new("profile = 'profile.json'\noriginals = 'originals'");
    set_maximum(&site, 10, profile_keys);
    site
}

/// Returns the exit code, the new delivery's id and its output.
fn retry(site: &Site, id: &str) -> (i32, String, String) {
    let ran = site.run(&["retry", "--json", id]);
    let text = |key: &str| ran.json()["delivery"][key].as_str().unwrap().to_owned();
    assert_eq!(text("retryOf"), id);
    (ran.code, text("id"), site.read(format!("accepted/{}", text("storedAs"))))
}

#[test]
fn rejected_rows_are_retried_and_none_is_delivered_twice() {
    for with_daemon in [false, true] {
        let site = cleansing_site(json!({}));
        site.deliver("a.csv", "id,amount\nA,1\n\"B\nb\",20\nC,3\nD,300\n");
        assert_eq!(site.once(), 1);
        let (first, rejected) = (site.last_id("delivery.partial"), site.read("quarantine/a.csv.rejected.jsonl"));
        let futile = site.run(&["retry", &first]);
        assert_eq!((futile.code, site.read("quarantine/a.csv.rejected.jsonl")), (1, rejected));
        assert_says(futile.out, "nothing was filed");

        set_maximum(&site, 100, json!({}));
        let daemon = with_daemon.then(|| site.start());
        let (code, second, rows) = retry(&site, &first);
        assert_eq!((code, &*rows), (1, "id,amount\n\"B\nb\",20\n"));
        assert_says(site.run(&["retry", &first]).err, "already");
        drop(daemon);

        set_maximum(&site, 1000, json!({}));
        let (code, _, rows) = retry(&site, &second);
        assert_eq!((code, &*rows), (0, "id,amount\nD,300\n"));
        assert_eq!(site.read("accepted/a.csv"), "id,amount\nA,1\nC,3\n");
        assert_eq!((site.list("quarantine").len(), site.list("originals").len()), (0, 1));
    }
}

#[test]
fn a_retried_row_does_not_repeat_the_key_of_a_delivered_one() {
    let site = cleansing_site(json!({ "uniqueBy": ["id"] }));
    site.deliver("a.csv", "id,amount\nA,1\nA,2\nB,20\n");
    assert_eq!(site.once(), 1);
    set_maximum(&site, 100, json!({ "uniqueBy": ["id"] }));
    assert_eq!(retry(&site, &site.last_id("delivery.partial")).2, "id,amount\nB,20\n");
}

#[test]
fn rows_are_not_retried_from_an_original_that_has_changed() {
    let site = cleansing_site(json!({}));
    site.deliver("a.csv", "id,amount\nA,1\nB,20\n");
    assert_eq!(site.once(), 1);
    site.write("originals/a.csv", "id,amount\nB,2\nA,1\n");
    assert_says(site.run(&["retry", &site.last_id("delivery.partial")]).err, "has been changed");
    assert_eq!(site.list("quarantine"), ["a.csv.rejected.jsonl"]);
}

#[test]
fn a_released_duplicate_gets_its_output() {
    let site = cleansing_site(json!({}));
    for _ in 0..2 {
        site.deliver("a.csv", "id,amount\nA,1\nB,20\n");
        assert_eq!(site.once(), 1);
    }
    let id = site.last_id("delivery.quarantined");
    let delivery = &site.run(&["release", "--json", &id, "--reason", "a true second order"]).json()["delivery"];
    assert_eq!(delivery["outcome"], "partial");
    assert_eq!(site.read(format!("accepted/{}", delivery["storedAs"].as_str().unwrap())), "id,amount\nA,1\n");
}

#[test]
fn many_rejected_rows_are_written_only_if_they_are_kept() {
    let rows = format!("id,amount\nA,1\n{}", "B,x\n".repeat(120_000));
    let site = cleansing_site(json!({}));
    site.deliver("a.csv", &rows);
    assert_eq!(site.once(), 1);
    let rejected = site.read("quarantine/a.csv.rejected.jsonl");
    assert!(rejected.len() > 17 << 20);
    assert_eq!((rejected.lines().count(), site.read("accepted/a.csv")), (120_000, "id,amount\nA,1\n".into()));

    for limit in [json!(10), json!("1%")] {
        // No file may grow past 17 MiB.
        let site = cleansing_site(json!({ "maxInvalid": limit })).under(&["prlimit", "--fsize=17825792"]);
        site.deliver("a.csv", &rows);
        assert_eq!(site.once(), 1);
        assert_eq!(site.list("quarantine"), ["a.csv", "a.csv.report.json"]);
    }
}

#[test]
fn reloads_in_quick_succession_starve_no_retry() {
    let site = Site::new("");
    let daemon = site.start();
    site.deliver("a.csv", bad_csv(1));
    site.await_events("delivery.quarantined", 1);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = scopeguard::guard((), |()| is_done.store(true, Ordering::Relaxed));
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                daemon.signal(Signal::HUP);
                // The pace is the point of this test.
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        });
        site.await_events("daemon.reloaded", 1);
        assert_eq!(site.run(&["retry", &site.last_id("delivery.")]).code, 1);
    });
}

#[test]
fn a_retry_is_not_spent_on_a_profile_that_the_daemon_has_yet_to_reload() {
    let site = cleansing_site(json!({}));
    let daemon = site.start();
    site.deliver("a.csv", "id,amount\nA,20\n");
    site.await_events("delivery.quarantined", 1);
    let id = site.last_id("delivery.quarantined");
    set_maximum(&site, 100, json!({}));
    assert_says(site.run(&["retry", &id]).err, "reload the daemon");
    daemon.signal(Signal::HUP);
    site.await_events("daemon.reloaded", 1);
    assert_eq!(retry(&site, &id).2, "id,amount\nA,20\n");
}
