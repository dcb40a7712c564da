//! What the console's pages show.

use crate::console_access::{console, quarantine};
use crate::support::*;

fn files_in(page: &str) -> Vec<String> {
    let link = regex::Regex::new(r#"<a href="/deliveries/\w{26}">([^<]*)</a>"#).unwrap();
    link.captures_iter(page).map(|found| found[1].to_owned()).collect()
}

#[test]
fn deliveries_are_searched_filtered_and_paged() {
    let (site, _daemon, port) = console();
    let id = quarantine(&site, "100%_bad.csv");
    (0..60).for_each(|number| site.deliver(format!("orders-{number}.csv"), good_csv(number)));
    site.await_events("delivery.accepted", 60);
    let viewer = Client::log_in(port, "viewer");
    let found = |query: &str| files_in(&viewer.get(&format!("/deliveries?{query}")).text);
    let today = jiff::ZonedDateTime::now().date();
    let (yesterday, tomorrow) = (today.yesterday().unwrap(), today.tomorrow().unwrap());
    let hash = sha256(bad_csv("100%_bad.csv")).to_uppercase();
    let queries = [
        "q=%25_",
        "q=BAD",
        "q=1*.CSV",
        "outcome=quarantined&q=&to=",
        "reason=invalid&inbound=acme",
        &format!("q={id}"),
        &format!("q={hash}"),
    ];
    for query in queries.into_iter().chain([&*format!("q=bad&from={yesterday}&to={tomorrow}")]) {
        assert_eq!(found(query), ["100%_bad.csv"], "{query}");
    }
    for query in ["inbound=rival", "outcome=partial", "to=2020-01-01", "from=2999-01-01", "q='%22%3E"] {
        assert_eq!(found(query), [""; 0], "{query}");
    }
    assert_eq!(viewer.get("/deliveries?from=soon").status, 400);
    assert_eq!(viewer.get(&format!("/deliveries?q={}", "a".repeat(5000))).status, 400);

    let first = viewer.get("/deliveries?q=orders").text;
    let older = first.split_once("\" rel=\"next\"").unwrap().0.rsplit('"').next().unwrap().replace("&#38;", "&");
    let all: std::collections::HashSet<_> =
        [files_in(&first), files_in(&viewer.get(&older).text)].concat().into_iter().collect();
    assert_eq!((files_in(&first).len(), all.len()), (50, 60));
    assert_says(viewer.get("/").text, "<b>60</b> accepted");
}

#[test]
fn names_and_values_stay_text() {
    let (site, _daemon, port) = console();
    let name = "<img src=x>\"\r\nX-Evil: 1\u{202e}.csv";
    site.deliver(name, bad_csv(1).replace("three", "<script>alert(1)</script>"));
    site.deliver("<img src=y>.part", "");
    let id = site.await_events("delivery.quarantined", 1)["delivery"].as_str().unwrap().to_owned();
    let operator = Client::log_in(port, "operator");
    wait_until("the waiting file", || operator.get("/").text.contains("src=y"));
    let delivery = format!("/deliveries/{id}");
    for path in [
        "/",
        "/deliveries?q=%22%3E%3Cimg%20src=z%3E",
        "/deliveries",
        &delivery,
        &format!("{delivery}/download/receipt"),
        "/inbounds/acme",
    ] {
        let page = operator.get(path).text;
        assert!(
            page.contains("&#60;img")
                && !["<img src=x", "<img src=y", "<img src=z", "<script>", "\u{202e}"]
                    .iter()
                    .any(|live| page.contains(live)),
            "{path}"
        );
    }
    let download = operator.get(&format!("{delivery}/download/original"));
    assert_eq!((download.status, download.header("x-evil")), (200, ""));
}

#[test]
fn a_tried_file_gets_its_receipt_and_is_not_kept() {
    let (site, _daemon, port) = console();
    let viewer = Client::log_in(port, "viewer");
    assert_says(viewer.upload("acme", "a.csv", good_csv(1)).text, "a.csv has no problems.");
    assert_says(viewer.upload("acme", "a.csv", bad_csv("KEPT")).text, "<mark>three</mark>");
    let bomb = gzip(good_csv("1".repeat(2000)).repeat(500)).repeat(130);
    assert_says(viewer.upload("acme", "a.csv.gz", bomb).text, "would refuse");
    assert_eq!(viewer.upload("acme", "a.csv", vec![b'a'; (100 << 20) + (20 << 10)]).status, 413);
    assert_eq!(site.run(&["history", "--json"]).json(), json!([]));
    crate::pgp::assert_nowhere(&site, "KEPT", &[""]);
}

#[test]
fn a_deliverys_page_has_its_hooks_and_says_why_an_action_failed() {
    let port = free_port();
    let site = Site::new(&format!("on_quarantined = ['test', '-e', 'up']\n[web]\nlisten = '127.0.0.1:{port}'"));
    site.add_user("operator --role operator");
    let _daemon = site.start();
    let (path, operator) = (format!("/deliveries/{}", quarantine(&site, "a.csv")), Client::log_in(port, "operator"));
    wait_until("a failure", || operator.get(&path).text.contains("will run again: test ended with"));
    site.write("up", "");
    wait_until("a success", || operator.get(&path).text.contains("The hook succeeded at attempt"));
    assert_eq!(operator.post(&format!("{path}/release"), &[("reason", " ")]).status, 400);
    std::fs::remove_file(site.path("quarantine/a.csv")).unwrap();
    assert_says(
        operator.post(&format!("{path}/retry"), &[]).text,
        "Nothing was filed: its file is no longer in quarantine.",
    );
}

#[test]
fn a_reload_changes_what_the_console_shows_and_where_it_listens() {
    let ports = [free_port(), free_port()];
    let web = |port| format!("[web]\nlisten = '127.0.0.1:{port}'");
    let site = Site::new(&web(ports[0]));
    site.add_user("viewer --role viewer");
    let daemon = site.start();
    assert_says(&site.events("daemon.ready")[0]["message"], &format!("http://127.0.0.1:{}", ports[0]));
    let profiles = [
        ("nacha.json", "Records of the kind"),
        ("delivery.schema.json", "in the format email"),
        ("x12.json", "Each record ends with"),
    ];
    for (count, (profile, words)) in (1..).zip(profiles) {
        let port = ports[usize::from(count > 1)];
        site.configure(&format!("profile = '{profile}'\n{}", web(port)));
        daemon.signal(rustix::process::Signal::HUP);
        site.await_events("daemon.reloaded", count);
        assert_says(Client::log_in(port, "viewer").get("/inbounds/acme/specification").text, words);
    }
    wait_until("the old port to close", || get(ports[0], "/login").is_none());
}
