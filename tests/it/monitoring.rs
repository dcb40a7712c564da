//! Hooks, deadlines, metrics and what systemd is told.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};

use crate::support::*;

fn get(port: u16, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok().map(|_| answer)
}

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
    let pid = wait_for("the hook", || std::fs::read_to_string(site.path("pid")).ok()?.trim().parse::<u32>().ok());
    assert_says(site.await_events("hook.failed", 1), "timed out");
    daemon.stop();
    wait_until("its end", || std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
}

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
    std::fs::remove_dir_all(site.path("in")).unwrap();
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
    run(Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(site.path("metrics.txt")).unwrap()))
    .ok();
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
    let (rules, metrics) = (std::fs::read_to_string(rules).unwrap(), site.read("metrics.txt"));
    rules
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("intaked_"))
        .for_each(|name| assert_says(&metrics, &format!("{name}{{")));
}
