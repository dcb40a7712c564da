//! Hooks: their order, their limits, and giving one up.

use std::fs;

use crate::support::*;

#[test]
fn a_hook_is_owed_until_it_succeeds_and_gets_names_as_text() {
    let site = Site::new(r#"on_accepted = ["sh", "-c", 'test -e go && cp "$INTAKED_PATH" "seen-$INTAKED_OUTCOME"']"#);
    let daemon = site.start();
    site.deliver("$(touch pwned); a.csv", good_csv(1));
    assert_says(site.await_events("hook.failed", 1), "exit status: 1");
    drop(daemon);
    assert_says(site.run(&["status"]).out, "hook owed");

    site.write("go", "");
    let _daemon = site.start();
    wait_until("the hook to succeed", || !site.run(&["status"]).out.contains("hook owed"));
    assert_eq!(site.read("seen-accepted"), good_csv(1));
    assert!(!site.path("pwned").exists());
}

#[test]
fn a_hook_that_hangs_is_ended_and_holds_up_nothing() {
    let site = Site::new("on_quarantined = ['sh', '-c', 'echo $$ > pid; exec sleep 600']\nhook_timeout = '500ms'");
    let daemon = site.start();
    site.deliver("a.csv", bad_csv(1));
    site.pass_one("b.csv");
    let pid = wait_for("the hook", || fs::read_to_string(site.path("pid")).ok()?.trim().parse::<u32>().ok());
    assert_says(site.await_events("hook.failed", 1), "timed out");
    daemon.stop();
    wait_until("its end", || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
}

#[test]
fn a_hook_that_prints_for_ever_is_ended_and_fills_no_disk() {
    let site = Site::new("on_accepted = ['yes']");
    let daemon = site.start();
    site.pass_one("a.csv");
    assert_says(site.await_events("hook.failed", 1), "printed more than");
    assert!(site.list("state").iter().all(|name| site.path("state").join(name).metadata().unwrap().len() < 1 << 20));
    assert!(daemon.peak_mib() < 128);
}

#[test]
fn the_last_words_of_a_failed_hook_are_kept() {
    let site = Site::new("on_accepted = ['sh', '-c', 'seq 100000; echo no database >&2; exit 3']");
    site.deliver("a.csv", good_csv(1));
    site.once();
    assert!(site.read("state/hook-acme.failed").ends_with("100000\nno database\n"));
}

/// The hook of `001.csv` fails until the file `go` is there.
fn with_a_failing_first_hook(keys: &str) -> Site {
    let script = r#"[ "$INTAKED_FILE" != 001.csv -o -e go ] && echo "$INTAKED_FILE" >> loaded"#;
    let site = Site::new(&format!("on_accepted = ['sh', '-c', '{script}']\n{keys}"));
    site.write("loaded", "");
    ["001.csv", "002.csv", "004.csv"].iter().for_each(|name| site.deliver(name, good_csv(name)));
    site
}

fn await_loaded(site: &Site, count: usize) -> String {
    wait_for("the hooks", || Some(site.read("loaded")).filter(|loaded| loaded.lines().count() == count))
}

#[test]
fn an_ordered_inbound_keeps_its_hooks_in_order() {
    let site = with_a_failing_first_hook("ordered = true");
    let _daemon = site.start();
    site.await_events("delivery.accepted", 3);
    site.await_events("hook.failed", 2);
    site.write("go", "");
    assert_eq!(await_loaded(&site, 3), "001.csv\n002.csv\n004.csv\n");
}

#[test]
fn elsewhere_a_failing_hook_holds_up_no_other() {
    let site = with_a_failing_first_hook("");
    let _daemon = site.start();
    assert!(!await_loaded(&site, 2).contains("001"));
}

#[test]
fn a_hook_that_is_dropped_is_on_record_and_frees_those_behind_it() {
    let site = with_a_failing_first_hook("ordered = true");
    let _daemon = site.start();
    site.await_events("delivery.accepted", 3);
    site.await_events("hook.failed", 1);
    let (id, pending) = (site.last_id("hook.failed"), site.run(&["hook", "list", "--json"]).ok().json());
    assert_eq!((&pending[0]["delivery"], &pending[2]["file"]), (&json!(id), &json!("004.csv")));
    assert_says(site.run(&["hook", "list"]).out, "001.csv");

    site.run(&["hook", "drop", &id, "--reason", "loaded by hand"]).ok();
    assert_eq!(await_loaded(&site, 2), "002.csv\n004.csv\n");
    assert_eq!(site.await_events("hook.dropped", 1)["delivery"], id);
    assert_says(site.run(&["show", &id]).out, "loaded by hand");
    assert_says(site.run(&["hook", "drop", &id, "--reason", "again"]).err, "no pending hook");
}

#[test]
fn one_run_retries_every_failed_hook() {
    let site = Site::new("on_accepted = ['test', '-e', 'go']");
    (0..3).for_each(|id| site.deliver(format!("{id}.csv"), good_csv(id)));
    site.once();
    let pending = || site.run(&["hook", "list"]).ok().out.matches(".csv").count();
    assert_eq!(pending(), 3);
    site.write("go", "");
    assert_eq!((site.once(), pending()), (0, 0));
}
