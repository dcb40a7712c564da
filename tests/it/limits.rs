//! Input past each limit is refused by name, within a cap on memory.

use std::fs::File;
use std::process::Command;

use crate::support::*;

/// Runs intaked with at most `mib` of memory for its data.
fn run_capped(site: &Site, mib: u32, arguments: &str) -> Ran {
    let script = format!("ulimit -d {}; exec \"$0\" {arguments}", mib << 10);
    run(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_intaked")]).current_dir(site.path("")))
}

/// The report of `validate` under such a cap.
pub fn capped(site: &Site, mib: u32, profile: &Value, name: &str) -> Value {
    site.write("profile.json", profile.to_string());
    run_capped(site, mib, &format!("validate -p profile.json --report json {name}")).json()
}

#[track_caller]
pub fn assert_refused(report: &Value, limit: &str) {
    assert_eq!(report["error"]["kind"], "limit", "{report}");
    assert_says(&report["error"]["message"], limit);
}

#[test]
fn a_record_past_a_limit_is_refused_at_its_line() {
    let (site, long) = (Site::new(""), "1".repeat((16 << 20) + 1));
    let text = csv(json!([{ "name": "v" }]));
    let fixed = json!({ "format": "fixed-width", "columns": [{ "name": "v", "start": 1, "length": 1 }] });
    for (profile, data, limit) in [
        (&text, format!("v\n{long}\n"), "16 MiB"),
        (&text, format!("v\n\"{long}{long}"), "16 MiB"),
        (&text, format!("v\n{}\n", ",".repeat(16_384)), "16,384 columns"),
        (&fixed, format!("v\n{long}\n"), "16 MiB"),
        (&json!({ "format": "jsonl", "schema": true }), format!("1\n\"{long}\"\n"), "16 MiB"),
        (&json!(true), format!("\n{}", "[".repeat(100_000)), "128 deep"),
    ] {
        site.write("data", data);
        let report = capped(&site, 512, profile, "data");
        assert_refused(&report, limit);
        assert_eq!(report["error"]["line"], 2);
    }
    check(&text, format!("v\n{}\n", &long[1..])).has(&[]);
}

#[test]
fn an_archive_may_not_unpack_past_max_size() {
    let site = Site::new("max_size = '10KiB'");
    site.deliver("a.csv.gz", gzip(good_csv(1) + &"\n".repeat(10 << 10)));
    assert_eq!(site.once(), 1);
    assert_refused(&site.report("quarantine/a.csv.gz"), "max_size");
}

#[test]
#[ignore = "slow"]
fn a_gibibyte_too_much_is_refused_without_being_held() {
    let site = Site::new("");
    File::create(site.path("big.json")).unwrap().set_len((1 << 30) + 1).unwrap();
    assert_refused(&capped(&site, 512, &json!(true), "big.json"), "1 GiB");

    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut member, format!("{}\n", "a".repeat(1 << 16)).repeat(256).as_bytes()).unwrap();
    site.write("bomb.gz", member.finish().unwrap().repeat(200));
    assert_refused(
        &capped(&site, 512, &with(&csv(json!([{ "name": "v" }])), json!({ "header": false })), "bomb.gz"),
        "500 times",
    );
    assert_refused(&capped(&site, 512, &json!(true), "bomb.gz"), "limit of 1 GiB");
}

#[test]
#[ignore = "slow"]
fn bad_rows_take_no_memory_and_keys_little() {
    let site = Site::new("");
    let keys = 4_000_000;
    site.write("data", (0..keys).fold("v\n".to_owned(), |text, key| text + &format!("k{key}\n")));
    // Each thread's stack and buffers count too.
    let base = 24 + 4 * std::thread::available_parallelism().unwrap().get().min(8) as u32;
    assert_eq!(capped(&site, base, &csv(json!([{ "name": "v", "type": "integer" }])), "data")["findingCount"], keys);
    assert_eq!(
        capped(
            &site,
            base + ((keys * 40) >> 20),
            &with(&csv(json!([{ "name": "v" }])), json!({ "uniqueBy": ["v"] })),
            "data"
        )["valid"],
        true
    );
}

#[test]
fn the_rows_of_a_dump_take_little_memory_to_import() {
    let site = Site::new("");
    let rows = "INSERT INTO t VALUES (1, 'a', 2, 'b', 3, 'c');\nINSERT INTO t VALUES (1, 'a', 2, 'b', 3, 'c');\r\n"
        .repeat(150_000);
    site.write("dump.sql", rows + "INSERT INTO t VALUES (1); CREATE TABLE t (n INT);\n");
    let draft = run_capped(&site, 256, "profile import dump.sql");
    assert_eq!(draft.ok().json()["columns"][0]["name"], "n");
}
