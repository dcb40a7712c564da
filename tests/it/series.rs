//! Series: numbers, gaps, repeats and volume.

use std::time::Duration;

use crate::support::*;

const SERIES: &str = "[[inbound.series]]\nmatch = 'ship_*.csv'\nnumber = { name = '_(\\d+)\\.csv$' }";

fn send(site: &Site, numbers: impl IntoIterator<Item = u64>) {
    numbers.into_iter().for_each(|number| site.deliver(format!("ship_{number}.csv"), good_csv(number)));
}

/// The numbers of the accepted deliveries, in the ledger's order.
fn accepted(site: &Site) -> Vec<u64> {
    let history = site.run(&["history", "--json", "--outcome", "accepted", "--file", "ship*", "-n", "999"]).json();
    let number = |delivery: &Value| delivery["file"].as_str()?.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok();
    history.as_array().unwrap().iter().rev().filter_map(number).collect()
}

fn status(site: &Site) -> Value {
    site.run(&["status", "--json"]).json()["inbounds"][0].take()
}

fn release(site: &Site, id: &str) -> Ran {
    site.run(&["release", id, "--reason", "agreed", "--json"])
}

#[track_caller]
fn assert_quarantined(site: &Site, name: &str, reason: &str, cause: &str) {
    let report = site.report(&format!("quarantine/{name}"));
    assert_eq!((&report["delivery"]["reason"], &report["findings"][0]["keyword"]), (&json!(reason), &json!(reason)));
    assert_says(&report["findings"][0]["message"], cause);
}

#[test]
fn a_file_that_is_ahead_waits_until_the_gap_is_filled() {
    for keys in ["", "ordered = true"] {
        let site = Site::new(&format!("{keys}\nstuck_after = '500ms'\n{SERIES}"));
        send(&site, [10, 9]);
        let _daemon = site.start();
        site.await_events("delivery.accepted", 2);
        send(&site, [13, 12]);
        site.await_status("number 11 is due, and 2 files wait for it, from 12 to 13");
        assert_eq!(site.await_events("delivery.stuck", 2)["cause"], "it waits for number 11 of its series");
        site.pass_one("other.csv");
        send(&site, [11]);
        site.await_events("delivery.accepted", 6);
        assert_eq!(accepted(&site), [9, 10, 11, 12, 13]);
        assert_eq!(status(&site)["series"], json!([{ "match": "ship_*.csv", "next": 14, "waiting": [] }]));
    }
}

#[test]
fn a_used_number_is_quarantined_and_a_release_goes_on_from_it() {
    let site = Site::new(SERIES);
    send(&site, 1..=3);
    assert_eq!(site.once(), 0);
    site.deliver("ship_02.csv", good_csv("other"));
    site.deliver("ship_x.csv", good_csv("x"));
    site.deliver("ship_4.csv", bad_csv(4));
    assert_eq!(site.once(), 1);
    assert_quarantined(&site, "ship_02.csv", "series", "past number 2; the next that is due is 4");
    assert_quarantined(&site, "ship_x.csv", "series", "name has no number");

    let id = site.report("quarantine/ship_02.csv")["delivery"]["id"].take();
    let released = release(&site, id.as_str().unwrap()).ok().json();
    assert_eq!(released["delivery"]["series"], json!({ "match": "ship_*.csv", "number": 2 }));
    assert_eq!(status(&site)["series"][0]["next"], 3);
}

/// Accepts 1 to 4, lets 6 wait, and releases another file with the number 2.
fn gone_back() -> Site {
    let site = Site::new(SERIES);
    send(&site, [1, 2, 3, 4, 6]);
    site.once();
    site.deliver("ship_02.csv", good_csv("other"));
    site.once();
    let released = site.run(&["release", &site.last_id("delivery.quarantined"), "--reason", "agreed"]).ok();
    assert_says(released.out, "the series ship_*.csv goes on from number 2");
    site
}

#[test]
fn after_a_correction_the_series_goes_on_as_before() {
    let site = gone_back();
    send(&site, [5]);
    assert_eq!((site.once(), accepted(&site)), (0, vec![1, 2, 3, 4, 2, 5, 6]));
}

#[test]
fn a_new_count_takes_no_file_that_waited_from_the_old() {
    let site = gone_back();
    for number in 3..=6 {
        site.deliver(format!("ship_0{number}.csv"), good_csv(format!("new{number}")));
        site.once();
    }
    assert_quarantined(&site, "ship_6.csv", "series", "it was waiting when its series started a new count");
    assert_eq!(accepted(&site), [1, 2, 3, 4, 2, 3, 4, 5, 6]);
}

#[test]
fn a_waiting_file_can_be_quarantined() {
    let site = Site::new(SERIES);
    send(&site, [1, 2027]);
    site.once();
    let id = status(&site)["files"][0]["delivery"].take();
    site.run(&["quarantine", id.as_str().unwrap()]).ok();
    assert_quarantined(&site, "ship_2027.csv", "series", "an operator has ended its wait");
    assert_eq!(status(&site)["series"], json!([{ "match": "ship_*.csv", "next": 2, "waiting": [] }]));
    assert_says(site.run(&["quarantine", id.as_str().unwrap()]).err, "no delivery with that id waits");
}

#[test]
fn a_failing_hook_holds_up_the_later_numbers() {
    let hook = r#"['sh', '-c', 'test "$INTAKED_FILE" != ship_1.csv']"#;
    let site = Site::new(&format!("on_accepted = {hook}\n{SERIES}"));
    send(&site, [1, 2]);
    site.once();
    assert_eq!(accepted(&site), [1, 2]);
    assert_eq!(site.run(&["hook", "list", "--json"]).json().as_array().unwrap().len(), 2);
}

#[test]
fn a_release_skips_a_gap_with_or_without_a_daemon() {
    for has_daemon in [false, true] {
        let site = Site::new(SERIES);
        send(&site, [1, 3, 4]);
        assert_eq!(site.once(), 2);
        let _daemon = has_daemon.then(|| site.start());
        let files = status(&site)["files"].take();
        let third = files.as_array().unwrap().iter().find(|file| file["series"]["number"] == 3).unwrap();
        assert_eq!(third["cause"], "it waits for number 2 of its series");
        let released = release(&site, third["delivery"].as_str().unwrap()).ok().json();
        assert_eq!(released["delivery"]["released"]["reason"], "agreed");
        wait_until("the next", || accepted(&site) == [1, 3, 4]);
    }
}

#[test]
fn a_release_for_another_reason_still_takes_its_turn() {
    let site = Site::new(SERIES);
    send(&site, [1]);
    site.deliver("ship_3.csv", bad_csv(3));
    site.once();
    assert_says(release(&site, &site.last_id("delivery.quarantined")).err, "ahead of its turn");
    send(&site, [2]);
    assert_eq!((site.once(), accepted(&site)), (0, vec![1, 2, 3]));
}

#[test]
fn the_numbers_in_the_name_and_in_a_column_must_agree() {
    let keys =
        |column| format!("profile = 'batch.json'\n{}", SERIES.replace(" }", &format!(", column = '{column}' }}")));
    let site = Site::new(&keys("sequence"));
    let kind = |letter| json!({ "name": "kind", "const": letter });
    let records = json!([
        { "name": "item", "columns": [kind("D"), { "name": "sequence" }] },
        { "name": "head", "columns": [kind("H"), { "name": "sequence", "type": "integer" }] },
    ]);
    site.write("batch.json", json!({ "format": "csv", "delimiter": ",", "records": records }).to_string());
    assert_says(site.run(&["check"]).err, "no profile of this inbound has this column");
    site.configure(&keys("head.sequence"));
    for (name, text) in [("ship_7.csv", "D,1\nH,007\n"), ("ship_8.csv", "H,9\n"), ("ship_9.csv", "D,9\n")] {
        site.deliver(name, text);
    }
    assert_eq!((site.once(), accepted(&site)), (1, vec![7]));
    assert_quarantined(&site, "ship_8.csv", "series", "name has the number 8, but head.sequence has 9");
    assert_quarantined(&site, "ship_9.csv", "series", "no number of its series in head.sequence");
}

#[test]
fn a_column_alone_can_number_a_series() {
    let site = Site::new("[[inbound.series]]\nnumber = { column = 'quantity' }");
    for (name, number) in [("a.csv", 6), ("b.csv", 5), ("c.csv", 4)] {
        site.deliver(name, good_csv(1).replace(";3;", &format!(";{number};")));
    }
    assert_eq!(site.once(), 0);
    let files: Vec<_> = site.events("delivery.accepted").iter().map(|event| event["file"].clone()).collect();
    assert_eq!(files, ["c.csv", "b.csv", "a.csv"]);
}

#[test]
fn volume_is_judged_from_the_fourth_delivery_on() {
    let site = Site::new(&format!("{SERIES}\nvolume = {{ min = '50%', max = '300%' }}"));
    let file = |number: u64, rows: usize| {
        let more = format!("DEL-{number};3;ops@example.org\n").repeat(rows - 1);
        site.deliver(format!("ship_{number}.csv"), good_csv(number) + &more);
        site.once()
    };
    assert_eq!([file(1, 100), file(2, 1), file(3, 10), file(4, 4)], [0, 0, 0, 1]);
    assert_quarantined(&site, "ship_4.csv", "volume", "4 records, less than 50% of the usual 10");
    release(&site, &site.last_id("delivery.quarantined")).ok();
    assert_eq!([file(5, 22), file(5, 21)], [1, 0]);
    assert_quarantined(&site, "ship_5.csv", "volume", "more than 300% of the usual 7 (the median of the last 4");

    // Another file has taken the number of the one that is released.
    let large = site.last_id("delivery.quarantined");
    assert_eq!(file(6, 10), 0);
    release(&site, &large).ok();
    assert_eq!(status(&site)["series"][0]["next"], 7);

    // A release from waiting says nothing of a file's size.
    file(8, 1);
    assert_eq!(release(&site, status(&site)["files"][0]["delivery"].as_str().unwrap()).code, 1);
    assert_quarantined(&site, "ship_8.csv", "volume", "1 record, less than 50%");
}

#[test]
fn a_shuffled_series_with_repeats_and_kills_is_accepted_in_order_once() {
    const LAST: u64 = 120;
    let mut random = fastrand::Rng::with_seed(18);
    let site = Site::new(&format!("duplicates = 'accept'\n{SERIES}"));
    send(&site, [1]);
    assert_eq!(site.once(), 0);
    let mut names: Vec<_> = (2..=LAST).map(|number| format!("ship_{number}.csv")).collect();
    names.extend((1..=LAST).step_by(4).map(|number| format!("ship_0{number}.csv")));
    // Shuffled within overlapping windows, so that the series keeps moving while the kills fall.
    names.sort_by_cached_key(|name| name[5..name.len() - 4].parse::<u64>().unwrap() + random.u64(..20));
    for some in names.chunks(6) {
        let _daemon = site.start();
        for name in some {
            site.write("upload", good_csv(name));
            std::fs::rename(site.path("upload"), site.path("in").join(name)).unwrap();
        }
        wait_until("a claim", || site.list("in").len() < some.len());
        std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
    }
    wait_until("a run after the last lease", || site.once() != 2);
    assert_eq!(accepted(&site), Vec::from_iter(1..=LAST));
    let repeats = site.run(&["history", "--json", "--reason", "series"]).json();
    assert_eq!(repeats.as_array().unwrap().len() as u64, LAST / 4);
    assert_eq!(
        [site.list("accepted").len(), site.list("quarantine").len()].map(|files| files as u64),
        [2 * LAST, LAST / 2]
    );
    // A crash may repeat an event, but consumers hear of the numbers in order.
    let number = |event: &Value| {
        event["file"].as_str().unwrap().trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().unwrap()
    };
    let mut heard = Vec::new();
    for number in site.events("delivery.accepted").iter().map(number) {
        heard.extend((!heard.contains(&number)).then_some(number));
    }
    assert_eq!(heard, Vec::from_iter(1..=LAST));
}
