//! The ledger on PostgreSQL: logging in, outages, and moving a site over.

use std::fs;
use std::process::Stdio;

use crate::ledger::{history, released_site};
use crate::support::*;

#[test]
fn a_password_in_the_config_is_refused_and_never_shown() {
    for (keys, advice) in [
        ("ledger = 'postgresql://intaked:hunter2@db/intaked'", "ledger_password_file"),
        ("ledger = 'postgresql://db/intaked?password=hunter2'", "ledger_password_file"),
        ("ledger = 'postgresql://db/intaked?password=x&hunter2=y'", "ledger_password_file"),
        ("ledger = 'postgresql://db/intaked&password=hunter2'", "ledger_password_file"),
        ("ledger = 'host=db pwd=hunter2'", "postgresql://USER@HOST/DATABASE"),
        ("ledger = \"postgresql://intaked:hunter2@db/intaked", "line 2"),
        ("ledger_password = 'hunter2'", "ledger_password_file"),
        ("database = 'postgresql://intaked:hunter2@db/intaked'", "unknown key"),
        ("lease = '10s'", "this needs ledger"),
    ] {
        let site = Site::on_ledger(&format!("{keys}\n"), "");
        let check = site.run(&["check"]);
        assert_eq!((check.code, site.once()), (2, 2));
        assert_says(&check.err, advice);
        assert!(!(check.err + &site.read("log")).contains("hunter2"), "{keys}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_or_certificate_stops_the_start() {
    let (database, other) = (Postgres::start("127.0.0.1"), Postgres::start("127.0.0.1"));
    let keys = database.keys("1s");
    let [own_certificate, other_certificate] =
        [&database, &other].map(|server| server.path("server.crt").display().to_string());
    fs::write(other.path("wrong"), "hunter2").unwrap();
    for (keys, cause) in [
        (
            keys.replace(database.path("password").to_str().unwrap(), other.path("wrong").to_str().unwrap()),
            "password authentication failed",
        ),
        (keys.replace(&own_certificate, &other_certificate), "invalid peer certificate"),
        (keys.replace("127.0.0.1", "localhost"), "not valid for name"),
        (
            keys.replace("/intaked'", "/intaked?sslmode=verify-full'").replace("ledger_ca_file", "#"),
            "invalid peer certificate",
        ),
        (keys.replace("/intaked'", "/intaked?sslmode=disable'"), "no encryption"),
    ] {
        let site = Site::on_ledger(&keys, "");
        let (check, mut daemon) = (site.run(&["check"]), site.spawn(|command| command));
        assert_eq!((check.code, wait_for("its end", || daemon.0.try_wait().unwrap()).code()), (2, Some(2)));
        for text in [check.err, site.read("log")] {
            assert_says(&text, cause);
            assert!(!text.contains("hunter2") && !text.contains(DATABASE_PASSWORD));
        }
    }
    Site::on_ledger(&keys, "").run(&["check"]).ok();
    assert_eq!(database.sql_in("intaked", "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_database_is_away_nothing_is_filed_and_one_event_says_why() {
    let database = Postgres::start("127.0.0.1");
    let site = Site::on_ledger(&database.keys("5s"), "");
    let port = free_port();
    site.write("intaked.toml", site.read("intaked.toml") + &format!("[metrics]\nlisten = '127.0.0.1:{port}'"));
    database.crash();
    let _daemon = site.start();
    for outage in 1..=2 {
        assert_says(site.await_events("ledger.unavailable", outage), "cannot be reached");
        wait_until("the metric", || get(port, "/metrics").unwrap().contains("intaked_ledger_up 0"));
        assert_says(get(port, "/healthz").unwrap(), "the ledger is unavailable");
        let filed = site.events("delivery.").len();
        site.deliver(format!("good{outage}.csv"), good_csv(outage));
        site.deliver(format!("bad{outage}.csv"), bad_csv(outage));
        // There is no event to wait for, and the files would be filed within a tenth of this.
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert_eq!((site.list("in").len(), site.events("delivery.").len()), (2, filed));
        database.resume();
        site.await_events("delivery.", filed + 2);
        wait_until("the entries to be removed", || site.list("quarantine").len() == 2 * outage);
        database.crash();
    }
    site.await_events("ledger.unavailable", 3);
    let names = site.events("").into_iter().map(|event| event["event"].as_str().unwrap().to_owned());
    let alarms: Vec<_> = names
        .filter(|name| name.ends_with("unavailable") || name.ends_with("deferred") || name.ends_with("lost"))
        .collect();
    assert_eq!(alarms, ["ledger.unavailable"; 3]);
    assert!(!site.read("log").contains(DATABASE_PASSWORD));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_never_answers_does_not_keep_the_next_from_being_tried() {
    let (database, frozen) = (Postgres::start("127.0.0.1"), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let site = Site::on_ledger(&database.keys("2s").replace('@', &format!("@{},", frozen.local_addr().unwrap())), "");
    site.deliver("a.csv", good_csv(1));
    assert_eq!((site.once(), history(&site).len()), (0, 1));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_that_has_lost_its_epochs_still_finds_every_entry() {
    let database = Postgres::start("127.0.0.1");
    let site = Site::on_ledger(&database.keys("1s"), "series = [{ number = { name = 's(.)' } }]");
    site.deliver("s1.csv", good_csv(1));
    assert_eq!([site.once(), site.once()], [0, 0]);
    site.deliver("s3.csv", good_csv(3));
    assert_eq!(site.once(), 2);
    database.sql_in("intaked", "DELETE FROM owners");
    site.deliver("s2.csv", good_csv(2));
    assert_eq!(site.once(), 0);
    assert_eq!(history(&site), ["s1.csv accepted", "s2.csv accepted", "s3.csv accepted"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_site_of_the_first_release_moves_over_with_its_unfinished_deliveries() {
    let (database, site) = (Postgres::start("127.0.0.1"), released_site());
    site.add_user("ann --role operator");
    let file = site.path("state/ledger.sqlite3");
    let import = || site.run(&["ledger", "import", file.to_str().unwrap()]);
    let contents = || {
        [&["history"][..], &["hook", "list"], &["user", "list"]]
            .map(|command| site.run(&[command, &["--json"]].concat()).json())
    };
    let before = contents();
    assert_says(import().err, "no ledger key");
    site.write("intaked.toml", database.keys("1s") + &site.read("intaked.toml"));
    assert_says(import().ok().out, "3 deliveries");
    assert_eq!(contents(), before);
    assert_says(import().err, "only an empty one");

    // `import` relies on the order of the columns.
    let sqlite = rusqlite::Connection::open(&file).unwrap();
    let columns = "SELECT own.name, group_concat(columns.name ORDER BY cid) FROM sqlite_schema AS own, pragma_table_info(own.name) AS columns
                   WHERE own.type = 'table' GROUP BY 1";
    for table in sqlite.prepare(columns).unwrap().query_map([], |row| <(String, String)>::try_from(row)).unwrap() {
        let (table, columns) = table.unwrap();
        let sql = format!(
            "SELECT string_agg(attname, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
        );
        assert_eq!(database.sql_in("intaked", &sql), columns);
    }

    site.write("go", "");
    site.deliver("good.csv", site.read("accepted/good.csv"));
    assert_eq!(site.once(), 1);
    let mut after = history(&site).split_off(3);
    after.sort();
    assert_eq!(after, ["claimed.csv accepted", "good.csv quarantined", "published.csv accepted"]);
    assert_eq!((site.list("accepted").len(), site.read("loaded").lines().count()), (8, 4));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn calls_that_have_timed_out_do_not_pile_up_on_the_server() {
    let database = Postgres::start("127.0.0.1");
    let host = Site::on_ledger(&database.keys("1s"), "");
    let _daemon = host.start();
    let mut psql = database.psql("intaked", "intaked");
    psql.args(["--command", "LOCK TABLE hosts; SELECT pg_sleep(600)"]);
    let _holder = Daemon(psql.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let beats =
        "SELECT min(query_start) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'UPDATE hosts%'";
    let oldest = || database.sql_in("intaked", beats);
    wait_until("a beat to wait", || !oldest().is_empty());
    let first = oldest();
    wait_until("the server to give that beat up", || oldest() != first);
}
