//! Times `history` and the console on a ledger of a million deliveries.

use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

use super::daemon::{Daemon, small_file};
use super::{intaked, median, time};

/// Deliveries to 20 inbounds, one every 15 seconds up to now. One in 50 is quarantined.
fn fill_ledger(folder: &Path) {
    drop(Daemon::start(folder, "", 1));
    let mut ledger = rusqlite::Connection::open(folder.join("state/ledger.sqlite3")).unwrap();
    let (transaction, mut random) = (ledger.transaction().unwrap(), fastrand::Rng::with_seed(1));
    let now = jiff::Timestamp::now().as_millisecond().cast_unsigned();
    for number in 0..1_000_000_u64 {
        let time = now - (1_000_000 - number) * 15_000;
        let (outcome, reason) = if number % 50 == 0 { ("quarantined", Some("invalid")) } else { ("accepted", None) };
        let (id, name, hash) = (
            ulid::Ulid::from_parts(time, 0).to_string(),
            format!("orders_{number}.csv"),
            format!("{:064x}", random.u128(..)),
        );
        let mut insert = transaction
            .prepare_cached(
                "INSERT INTO deliveries VALUES (NULL, ?1, ?2, ?3, ?4, ?5, 1000, ?6, 27, 0, ?7, ?7, ?7, 0, NULL, NULL)",
            )
            .unwrap();
        insert.execute(rusqlite::params![id, (number % 20).to_string(), name, outcome, reason, hash, time]).unwrap();
    }
    let count_days = "INSERT INTO daily_counts
                      SELECT date(filed_at / 1000, 'unixepoch', 'localtime'), inbound, outcome, count(*), min(sequence), max(sequence)
                      FROM deliveries GROUP BY 1, 2, 3";
    transaction.execute(count_days, []).unwrap();
    transaction.commit().unwrap();
}

/// The day so many days ago.
fn day(ago: i64) -> jiff::civil::Date {
    jiff::ZonedDateTime::now().date().saturating_sub(jiff::Span::new().days(ago))
}

pub fn command(folder: &Path) -> String {
    fill_ledger(folder);
    let filters = [
        "",
        "--inbound 7",
        "--reason checksum",
        &format!("--since {} --until {}", day(100), day(99)),
        "--file orders_77.csv",
        "--file orders_*",
        "--file *.txt",
    ];
    let measure = |filter: &str| {
        let run = |_| {
            time(
                intaked()
                    .args(["history", "--config"])
                    .arg(folder.join("intaked.toml"))
                    .args(filter.split_whitespace()),
                0,
            )
        };
        format!("`{filter}` {:.0} ms", 1e3 * median((0..5).map(run).collect()))
    };
    filters.map(measure).join(", ")
}

pub fn console(folder: &Path) -> String {
    fill_ledger(folder);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    Daemon::configure(folder, "settle = '0s'", 20);
    let config = folder.join("intaked.toml");
    fs::write(&config, format!("{}\n[web]\nlisten = '{address}'", fs::read_to_string(&config).unwrap())).unwrap();
    let mut daemon = Daemon::run(folder);
    let mut large = File::create(folder.join("large.csv")).unwrap();
    let (header, rows) =
        small_file(0).split_once('\n').map(|(header, rows)| (format!("{header}\n"), rows.to_owned())).unwrap();
    let block = format!("{}bad\n", rows.repeat(1000));
    std::io::Write::write_all(&mut large, header.as_bytes()).unwrap();
    (0..2_000_000_000 / block.len() + 1).for_each(|_| std::io::Write::write_all(&mut large, block.as_bytes()).unwrap());
    drop(large);
    fs::rename(folder.join("large.csv"), folder.join("in0/large.csv")).unwrap();
    let delivery = format!("/deliveries/{}", daemon.event()["delivery"].as_str().unwrap());

    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).build().into();
    let paths = [
        "/",
        "/inbounds/7",
        "/deliveries",
        "/deliveries?q=orders_77.csv",
        "/deliveries?q=orders",
        "/deliveries?q=nothing",
        "/deliveries?q=*.txt",
        "/deliveries?q=nothing&inbound=7",
        "/deliveries?q=orders&inbound=0&outcome=quarantined",
        "/deliveries?reason=checksum",
        &format!("/deliveries?to={}&outcome=accepted", day(100)),
        &format!("/deliveries?from={}&q=77777", day(150)),
        &delivery,
    ];
    fs::write(folder.join("password"), "a password").unwrap();
    let users = [("all", &[][..]), ("two", &["--inbound", "0", "--inbound", "7"])].map(|(name, limits)| {
        let mut add = intaked();
        add.args(["user", "add", name, "--role", "operator", "--password-stdin", "--config"]).arg(&config).args(limits);
        time(add.stdin(File::open(folder.join("password")).unwrap()), 0);
        let answer =
            agent.post(format!("http://{address}/login")).send_form([("name", name), ("password", "a password")]);
        answer.unwrap().headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    });
    let measure = |path: &str| {
        let load = |cookie: &String| {
            let start = Instant::now();
            agent
                .get(format!("http://{address}{path}"))
                .header("cookie", cookie)
                .call()
                .unwrap()
                .body_mut()
                .read_to_vec()
                .unwrap();
            start.elapsed()
        };
        let [all, two] = users.each_ref().map(|cookie| 1e3 * median((0..5).map(|_| load(cookie)).collect()));
        format!("\n  `{path}` {all:.0} ms, and {two:.0} ms for a user of two inbounds")
    };
    paths.map(measure).concat()
}
