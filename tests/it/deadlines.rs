//! Expectations: when a delivery counts as missing.

use crate::support::*;

#[test]
fn a_missing_delivery_is_reported_and_then_late() {
    let site = Site::new("[[inbound.expect]]\nmatch = 'orders_*.csv'\nby = '* * * * * *'\nwithin = '1h'");
    let _daemon = site.start();
    assert_eq!(site.await_events("delivery.missing", 1)["expected"], "orders_*.csv");
    assert_says(site.run(&["status"]).out, "overdue");
    site.pass_one("ORDERS_1.csv");
    assert_eq!(site.await_events("delivery.late", 1)["file"], "ORDERS_1.csv");
}

#[test]
fn a_file_that_came_in_time_is_not_missing_while_it_is_filed() {
    let every_second = |glob| format!("[[inbound.expect]]\nmatch = '{glob}'\nby = '* * * * * *'\nwithin = '1h'\n");
    let site = Site::new(&format!("settle = '3s'\n{}", ["good*", "bad*"].map(every_second).concat()));
    site.deliver("good.csv", good_csv(1));
    site.deliver("bad.csv", bad_csv(1));
    let _daemon = site.start();
    site.await_events("delivery.accepted", 1);
    site.await_events("delivery.missing", 3);
    assert!(site.events("delivery.missing").iter().all(|event| event["expected"] == "bad*"));
    assert_eq!(site.events("delivery.late").len(), 0);
}

#[test]
fn a_schedule_that_never_fires_is_refused() {
    let site = Site::new("[[inbound.expect]]\nby = '0 6 30 2 *'");
    assert_says(site.run(&["check"]).err, "would never come");
}

/// Runs once at each time, after delivering any file, and returns the deadlines that were missed.
fn missed(keys: &str, runs: &[(&str, Option<String>)]) -> Vec<Value> {
    let mut site = Site::new(&format!("[[inbound.expect]]\nby = '30 6 * * *'\ntimezone = 'UTC'\n{keys}"));
    for (time, file) in runs {
        file.iter().for_each(|bytes| site.deliver("orders.csv", bytes));
        site = site.under(&["env", "TZ=UTC", "faketime", "-m", "--exclude-monotonic", time]);
        assert_ne!(site.once(), 2);
    }
    site.events("delivery.missing").iter().map(|event| event["due"].clone()).collect()
}

#[test]
#[ignore = "needs faketime"]
fn a_file_that_came_before_a_day_off_meets_the_next_deadline() {
    let runs = [("2020-01-06 12:00", Some(good_csv(1))), ("2020-01-09 12:00", None)];
    assert_eq!(missed("except = ['2020-01-07']", &runs), ["2020-01-09T06:30:00Z"]);
}

#[test]
#[ignore = "needs faketime"]
fn a_repeat_of_yesterdays_file_meets_no_deadline() {
    let runs =
        [("2020-01-06 05:00", Some(good_csv(1))), ("2020-01-07 05:00", Some(good_csv(1))), ("2020-01-07 07:00", None)];
    assert_eq!(missed("", &runs), ["2020-01-07T06:30:00Z"]);
}

#[test]
fn on_missing_runs_until_it_succeeds_and_holds_up_no_other_hook() {
    let site = Site::new(
        r#"ordered = true
           on_accepted = ['touch', 'loaded']
           on_missing = ['sh', '-c', 'test -e up && echo "$INTAKED_INBOUND $INTAKED_EXPECTED $INTAKED_DUE" >>paged']
           [[inbound.expect]]
           match = 'orders_*.csv'
           by = '* * * * * *'"#,
    );
    let daemon = site.start();
    assert_eq!(site.await_events("hook.failed", 1)["expected"], "orders_*.csv");
    site.pass_one("other.csv");
    wait_until("the delivery's hook", || site.path("loaded").exists());
    site.await_events("delivery.missing", 2);
    daemon.stop();

    let hooks = site.run(&["hook", "list", "--json"]).json();
    site.run(&["hook", "drop", hooks[0]["delivery"].as_str().unwrap(), "--reason", "known"]).ok();
    site.write("up", "");
    site.once();
    let dues = site.events("delivery.missing").into_iter().map(|event| event["due"].as_str().unwrap().to_owned());
    let mut dues: Vec<_> = dues.map(|due| format!("acme orders_*.csv {due}")).collect();
    dues.dedup();
    assert_eq!(site.read("paged").lines().collect::<Vec<_>>(), dues[1..]);
    assert_eq!(site.events("hook.dropped")[0]["due"], hooks[0]["missed"]["due"]);
}
