//! Metrics, the log, and what systemd is told.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};

use crate::support::*;

#[test]
fn metrics_count_deliveries_and_health_follows_the_inbound() {
    let port = free_port();
    let site = Site::new(&format!("stuck_after = '0s'\n[metrics]\nlisten = '127.0.0.1:{port}'"));
    let _daemon = site.start();
    site.deliver("secret-name.csv", bad_csv(1));
    site.deliver("abandoned.part", "");
    site.await_events("delivery.quarantined", 1);
    let metrics = wait_for("the backlog", || {
        get(port, "/metrics").filter(|text| text.contains("intaked_stuck_files{inbound=\"acme\"} 1"))
    });
    assert_says(&metrics, r#"intaked_deliveries_total{inbound="acme",outcome="quarantined",reason="invalid"} 1"#);
    assert!(!metrics.contains("secret-name"));
    assert_says(get(port, "/healthz").unwrap(), "200 OK");
    fs::remove_dir_all(site.path("in")).unwrap();
    site.await_events("inbound.unavailable", 1);
    assert_says(get(port, "/healthz").unwrap(), "503");
}

#[test]
fn systemd_hears_of_readiness_the_watchdog_and_the_stop() {
    let site = Site::new("");
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_nonblocking(true).unwrap();
    let hear = |word: &str| {
        wait_until(word, || {
            let mut message = [0; 256];
            socket.recv(&mut message).is_ok_and(|length| String::from_utf8_lossy(&message[..length]).contains(word))
        });
    };
    let mut command = Command::new("sh");
    command.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" run", env!("CARGO_BIN_EXE_intaked")]).stderr(Stdio::null());
    command
        .env("INTAKED_CONFIG", site.path("intaked.toml"))
        .env("NOTIFY_SOCKET", site.path("notify"))
        .env("WATCHDOG_USEC", "300000");
    let daemon = Daemon(command.spawn().unwrap());
    ["READY=1\nSTATUS=1 inbound", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
    daemon.signal(rustix::process::Signal::TERM);
    hear("STOPPING=1");
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_scrapes_the_daemon_and_promtool_approves() {
    let (port, its_port) = (free_port(), free_port());
    let site = Site::new(&format!("[metrics]\nlisten = '127.0.0.1:{port}'"));
    let _daemon = site.start();
    site.pass_one("a.csv");
    site.write("metrics.txt", get(port, "/metrics").unwrap().split_once("\r\n\r\n").unwrap().1);
    run(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(site.path("metrics.txt")).unwrap())).ok();
    run(Command::new("promtool").args(["test", "rules"]).arg(project("monitoring/alerts.test.yml"))).ok();

    let rules = project("monitoring/alerts.yml");
    site.write("prometheus.yml", format!("rule_files: [{rules:?}]\nscrape_configs: [{{job_name: intaked, scrape_interval: 1s, static_configs: [{{targets: ['127.0.0.1:{port}']}}]}}]"));
    let mut command = Command::new("prometheus");
    command.current_dir(site.path("")).stderr(Stdio::null());
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        &format!("--web.listen-address=127.0.0.1:{its_port}"),
    ]);
    let _prometheus = Daemon(command.spawn().unwrap());
    wait_until("a scrape", || {
        get(its_port, "/api/v1/query?query=sum(intaked_deliveries_total)")
            .is_some_and(|answer| answer.contains(r#","1"]"#))
    });
    // Every metric that a rule names is one that the daemon has.
    let (rules, metrics) = (fs::read_to_string(rules).unwrap(), site.read("metrics.txt"));
    rules
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        // Only several hosts have that one, and `cluster::database` looks for it.
        .filter(|word| word.starts_with("intaked_") && *word != "intaked_ledger_up")
        .for_each(|name| assert_says(&metrics, &format!("\n{name}")));
}

/// The names of the files whose `delivery.accepted` is in `log`, which must have only whole lines.
fn accepted_in(log: &str) -> HashSet<String> {
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["event"] == "delivery.accepted").map(|event| event["file"].to_string()).collect()
}

#[test]
fn a_log_pipe_that_nobody_reads_stops_no_filing_and_loses_no_event() {
    let port = free_port();
    let site = Site::new(&format!("[metrics]\nlisten = '127.0.0.1:{port}'"));
    (0..500).for_each(|id| site.deliver(format!("{id}.csv"), good_csv(id)));
    let mut daemon = site.spawn(|command| command.stderr(Stdio::piped()));
    let mut pipe = daemon.0.stderr.take().unwrap();
    let health = wait_for("the alarm", || get(port, "/healthz").filter(|answer| answer.contains("503")));
    assert_says(health, "the log cannot be written");
    assert_says(get(port, "/metrics").unwrap(), "intaked_log_up 0");
    site.deliver("last.csv", good_csv("last"));
    wait_until("all to be filed", || site.list("accepted").len() == 2 * 501 && site.list("quarantine").is_empty());
    assert_eq!(site.run(&["status"]).code, 1);
    daemon.stop();

    let mut piped = String::new();
    pipe.read_to_string(&mut piped).unwrap();
    assert!(accepted_in(&piped).len() < 500);
    assert_eq!(site.once(), 0);
    assert_eq!(accepted_in(&(piped + &site.read("log"))).len(), 501);
    site.run(&["status"]).ok();
}

#[test]
#[ignore = "needs root"]
fn events_wait_while_the_logs_disk_is_full() {
    let site = Site::new("");
    let _disk = Mount::new("mount", &["-t", "tmpfs", "-o", "size=64k", "tmpfs"], site.path("logs"));
    let start = || {
        let log = File::options().create(true).append(true).open(site.path("logs/log")).unwrap();
        site.spawn(|command| command.stderr(log))
    };
    assert!(fs::write(site.path("logs/ballast"), [0; 100 << 10]).is_err());
    let file_unlogged = |count: usize| {
        site.deliver(format!("{count}.csv"), good_csv(count));
        wait_until("the filing", || site.run(&["status", "--json"]).json()["inbounds"][0]["unlogged"] == count);
    };
    let killed = start();
    file_unlogged(1);
    drop(killed);
    let _daemon = start();
    file_unlogged(2);
    fs::remove_file(site.path("logs/ballast")).unwrap();
    wait_until("the events", || site.run(&["status"]).code == 0);
    assert_eq!(accepted_in(&site.read("logs/log")).len(), 2);
    assert_says(site.read("logs/log"), "daemon.log_resumed");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_watch_that_cannot_be_set_is_logged_and_scans_go_on() {
    for limit in ["watches", "instances"] {
        // A user namespace has limits of its own.
        let script = format!("echo 0 > /proc/sys/user/max_inotify_{limit} && exec \"$@\"");
        let site = Site::new("").under(&["unshare", "--map-root-user", "sh", "-c", &script, "sh"]);
        let _daemon = site.start();
        assert_says(&site.await_events("inbound.unwatched", 1)["cause"], &format!("max_user_{limit}"));
        site.pass_one("a.csv");
    }
}
