//! Who serves which inbound, and what works from a host that does not.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;

use super::{inbound, load, owner};
use crate::support::*;

/// Two hosts whose inbound `a` is under the first one's `share`, with these further `keys`.
fn two_hosts(database: &Postgres, lease: &str, keys: &str) -> [Site; 2] {
    let hosts = [(); 2].map(|()| Site::on_ledger(&database.keys(lease), ""));
    hosts.iter().for_each(|host| host.configure(&(inbound(&hosts[0].path("share"), "a", "a") + keys)));
    hosts
}

fn send(hosts: &[Site], name: &str, bytes: String) {
    hosts[0].write(format!("share/a/in/{name}"), bytes);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn inbounds_spread_and_those_with_one_destination_stay_together() {
    let (database, share) = (Postgres::start("127.0.0.1"), tempfile::tempdir().unwrap());
    let hosts = [(); 3].map(|()| Site::on_ledger(&database.keys("2s"), &load::config(share.path())));
    let mut daemons = Vec::from(hosts.each_ref().map(Site::start));
    let owners = || ["a", "a2", "b", "c"].map(|name| owner(&hosts, name));
    wait_until("an even spread", || {
        let [a, a2, b, c] = owners();
        a == a2 && a != b && b != c && c != a
    });
    assert_says(hosts[0].await_events("inbound.lost", 1), "fewer inbounds");
    let name = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    assert_says(hosts[2].run(&["status"]).ok().out, &format!("watching on {name}"));
    assert_eq!(hosts[1].run(&["status", "--json"]).json()["inbounds"][3]["host"], name);

    daemons.truncate(1);
    wait_until("the last host to have all", || owners() == [Some(0); 4]);
}

#[test]
fn one_destination_under_two_paths_is_refused() {
    let site = Site::on_ledger("ledger = 'postgresql:///intaked?host=/nowhere'\n", "");
    fs::create_dir_all(site.path("a/accepted")).unwrap();
    std::os::unix::fs::symlink("a", site.path("link")).unwrap();
    site.configure(&[inbound(&site.path(""), "a", "a"), inbound(&site.path(""), "b", "link")].join("[[inbound]]\n"));
    assert_says(site.run(&["check"]).err, "write the same path");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_clean_stop_hands_over_without_waiting_for_the_lease() {
    let database = Postgres::start("127.0.0.1");
    let hosts = two_hosts(&database, "1h", "");
    let (first, _second) = (hosts[0].start(), hosts[1].start());
    hosts[0].await_events("inbound.acquired", 1);
    assert_eq!(hosts[1].once(), 2);
    first.stop();
    send(&hosts, "x.csv", good_csv(1));
    hosts[1].await_events("delivery.accepted", 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_next_owner_goes_on_with_hooks_duplicates_series_and_requests() {
    let database = Postgres::start("127.0.0.1");
    let keys = "on_accepted = ['sh', '-c', 'test -e go && echo $INTAKED_FILE >> loaded']\nstuck_after = '1s'
                series = [{ match = 's*', number = { name = 's(.)' } }]";
    let hosts = two_hosts(&database, "2s", keys);
    let first = hosts[0].start();
    hosts[0].await_events("inbound.acquired", 1);
    let port = free_port();
    hosts[1].write("intaked.toml", hosts[1].read("intaked.toml") + &format!("[web]\nlisten = '127.0.0.1:{port}'"));
    hosts[1].write("go", "");
    let _second = hosts[1].start();
    send(&hosts, "s1.csv", good_csv(1));
    hosts[0].await_events("hook.failed", 1);
    send(&hosts, "s3.csv", good_csv(3));
    send(&hosts, "bad.csv", bad_csv(1));
    let bad = hosts[0].await_events("delivery.quarantined", 1)["delivery"].as_str().unwrap().to_owned();

    hosts[0].add_user("ann --role operator");
    let client = Client::log_in(port, "ann");
    wait_until("the owner's notes", || client.get("/").text.contains("It waits for number 2"));
    assert_eq!(client.get("/deliveries?q=%00").status, 200);
    assert_eq!(client.post(&format!("/deliveries/{bad}/release"), &[("reason", "agreed")]).status, 303);
    hosts[0].await_events("delivery.released", 1);

    first.signal(Signal::STOP);
    send(&hosts, "s1.csv", good_csv(1));
    assert_eq!(hosts[1].await_events("delivery.quarantined", 1)["reason"], "duplicate");
    send(&hosts, "s2.csv", good_csv(2));
    wait_until("the hooks", || {
        fs::read_to_string(hosts[1].path("loaded")).is_ok_and(|loaded| loaded == "s1.csv\nbad.csv\ns2.csv\ns3.csv\n")
    });
    first.signal(Signal::CONT);
    assert_says(hosts[0].await_events("inbound.lost", 1), "has taken it over");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_whose_profiles_differ_say_so_until_a_reload_mends_it() {
    let database = Postgres::start("127.0.0.1");
    let hosts = two_hosts(&database, "1s", "");
    let profile = hosts[1].read("delivery.csv-profile.json");
    hosts[1].write("delivery.csv-profile.json", profile.replace("integer", "decimal"));
    let daemons = hosts.each_ref().map(Site::start);
    hosts.iter().for_each(|host| assert_eq!(host.await_events("inbound.differs", 1)["inbound"], "a"));
    hosts[0].await_status("configs or profiles differ");
    hosts[1].write("delivery.csv-profile.json", profile);
    hosts[1].write("intaked.toml", hosts[1].read("intaked.toml") + "# A comment is no difference.");
    daemons[1].signal(Signal::HUP);
    wait_until("agreement", || !hosts[0].run(&["status"]).out.contains("differ"));
}

#[test]
#[ignore = "needs root, bindfs and PostgreSQL"]
fn a_host_whose_mount_hangs_gives_way() {
    let database = Postgres::start("127.0.0.1");
    let hosts = two_hosts(&database, "1s", "");
    let (_mount, server) = bindfs(&hosts[0], &[], "share", "mounted");
    hosts[0].configure(&inbound(&hosts[0].path("mounted"), "a", "a"));
    let _first = hosts[0].start();
    hosts[0].await_events("inbound.acquired", 1);
    let _second = hosts[1].start();
    server.signal(Signal::STOP);
    let resume = scopeguard::guard((), |()| server.signal(Signal::CONT));
    send(&hosts, "x.csv", good_csv(1));
    hosts[1].await_events("delivery.accepted", 1);
    assert_says(hosts[0].await_events("inbound.unavailable", 1), "don't answer");
    drop(resume);
    hosts[0].await_events("inbound.recovered", 1);
}

#[test]
#[ignore = "needs root, bindfs and PostgreSQL"]
fn a_host_without_the_share_does_not_serve_the_folder_underneath() {
    let database = Postgres::start("127.0.0.1");
    let [host, _] = two_hosts(&database, "1s", "");
    let mount = || bindfs(&host, &[], "server", "share");
    let mounted = mount();
    assert_eq!(host.once(), 0);
    drop(mounted);
    // The file server itself serves the folders for a while.
    fs::rename(host.path("server"), host.path("share")).unwrap();
    assert_eq!(host.once(), 0);
    fs::rename(host.path("share"), host.path("server")).unwrap();
    fs::create_dir(host.path("share")).unwrap();
    assert_says(host.run(&["check"]).err, "mount the share");
    let daemon = host.start();
    assert_says(host.await_events("inbound.unavailable", 1), "mount the share");
    wait_until("status to fail", || host.run(&["status"]).code == 1);
    assert_eq!(host.list("share"), [""; 0]);
    let _mounted = mount();
    host.await_events("inbound.acquired", 3);
    daemon.stop();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stuck_transaction_of_the_old_owner_does_not_hold_up_a_takeover() {
    let database = Postgres::start("127.0.0.1");
    let hosts = two_hosts(&database, "1s", "");
    assert_eq!(hosts[0].once(), 0);
    let mut psql = database.psql("intaked", "intaked");
    psql.args(["--command", "SELECT 1 FROM owners FOR UPDATE; SELECT pg_sleep(600)"])
        .stderr(Stdio::null())
        .stdout(Stdio::null());
    let _stuck = Daemon(psql.spawn().unwrap());
    wait_until("the lock", || {
        database.sql_in("intaked", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
    });
    let _daemon = hosts[1].start();
    hosts[1].await_events("inbound.acquired", 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_with_its_own_ledger_and_those_with_a_shared_one_exclude_each_other() {
    let (database, single) = (Postgres::start("127.0.0.1"), Site::on_ledger("", ""));
    let [shared, _] = two_hosts(&database, "1s", "");
    single.configure(&inbound(&shared.path("share"), "a", "a"));
    assert_eq!(shared.once(), 0);
    fs::remove_dir(shared.path("share/a/quarantine/.intaked-work-a/1")).unwrap();
    let (alone, _daemon) = (single.start(), shared.start());
    assert_says(shared.await_events("inbound.unavailable", 1), "another intaked is watching it");
    alone.stop();
    shared.await_events("inbound.acquired", 2);
    assert_eq!(single.once(), 2);
    assert_says(single.read("log"), "hosts with a shared ledger serve it");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_renamed_inbound_is_not_served_beside_its_old_self() {
    let database = Postgres::start("127.0.0.1");
    let hosts = two_hosts(&database, "2s", "series = [{ number = { name = 's(.)' } }]");
    let first = hosts[0].start();
    hosts[0].await_events("inbound.acquired", 1);
    let second = hosts[1].start();
    send(&hosts, "s1.csv", good_csv(1));
    hosts[0].await_events("delivery.accepted", 1);
    send(&hosts, "s3.csv", good_csv(3));
    hosts[1].await_status("waits for number 2");
    let rename =
        |host: &Site| host.write("intaked.toml", host.read("intaked.toml").replace("name = 'a'", "name = 'new'"));
    rename(&hosts[1]);
    second.signal(Signal::HUP);
    assert_says(hosts[1].await_events("daemon.reload_failed", 1), "unfinished");

    send(&hosts, "s2.csv", good_csv(2));
    hosts[0].await_events("delivery.accepted", 3);
    wait_until("a reload that is taken", || {
        second.signal(Signal::HUP);
        !hosts[1].events("daemon.reloaded").is_empty()
    });
    assert_says(hosts[1].await_events("inbound.unavailable", 1), "uses one of its folders for the inbound a");
    hosts[0].await_status("configs or profiles differ");
    first.stop();
    assert_eq!(hosts[1].await_events("inbound.acquired", 1)["inbound"], "new");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_destination_that_vanishes_is_not_made_again_and_a_new_one_is_used() {
    let database = Postgres::start("127.0.0.1");
    let site = Site::on_ledger(&database.keys("2s"), "");
    let _daemon = site.start();
    site.pass_one("first.csv");
    fs::rename(site.path("accepted"), site.path("rotated")).unwrap();
    assert_says(site.await_events("inbound.unavailable", 1), "accepted");
    fs::create_dir(site.path("accepted")).unwrap();
    site.pass_one("second.csv");
    assert_eq!(site.list("accepted"), ["second.csv", "second.csv.report.json"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_file_that_has_crashed_three_owners_is_not_tried_at_each_takeover() {
    let database = Postgres::start("127.0.0.1");
    let site = Site::on_ledger(&database.keys("2s"), "series = [{ number = { name = 's(.)' } }]");
    for (name, code) in [("s1.csv", 0), ("s3.csv", 2)] {
        site.deliver(name, good_csv(name));
        assert_eq!(site.once(), code);
    }
    let ticket = files_under(&site.path("quarantine"))
        .into_iter()
        .find(|path| path.extension() == Some("ticket".as_ref()))
        .unwrap();
    site.write(&ticket, site.read(&ticket) + &"\"checking\"\n".repeat(3));
    assert_eq!([site.once(), site.once()], [2, 2]);
    assert_eq!(site.events("delivery.deferred").len(), 2);

    let daemon = site.start();
    assert_says(site.await_events("delivery.deferred", 3), "three times");
    daemon.signal(Signal::HUP);
    site.deliver("s2.csv", good_csv(2));
    site.await_events("delivery.accepted", 3);
}
