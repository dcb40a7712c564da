//! The command line of `validate`, `check` and `init`.

use std::fs::{self, File};

use crate::support::*;

fn validate(site: &Site, arguments: &[&str]) -> Ran {
    run(intaked()
        .current_dir(site.path(""))
        .args(["validate", "--profile", "delivery.csv-profile.json"])
        .args(arguments))
}

#[test]
fn the_exit_code_is_the_worst_of_all_files() {
    let site = Site::new("");
    site.write("good", good_csv(1));
    site.write("bad", bad_csv(1));
    assert_eq!(
        [&["good"][..], &["--input", "bad", "good"], &["missing", "bad"]].map(|files| validate(&site, files).code),
        [0, 1, 2]
    );
    let reports = validate(&site, &["--report", "JSON", "--input-format", "CSV", "good", "missing"]).out;
    assert_eq!(
        reports.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["status"].clone()).collect::<Vec<_>>(),
        ["VALID", "ERROR"]
    );
    let contradicted = validate(&site, &["--input-format", "json", "good"]);
    assert_eq!(contradicted.code, 2);
    assert_says(contradicted.out, "the profile is for csv");
}

#[test]
fn the_text_report_names_line_column_value_and_rule_without_colour() {
    let site = Site::new("");
    site.write("bad", good_csv(1).replace(";3;", ";\x1b[31m3;"));
    let mut command = intaked();
    command
        .args(["validate", "--schema"])
        .arg(site.path("delivery.csv-profile.json"))
        .arg("-")
        .stdin(File::open(site.path("bad")).unwrap());
    let text = run(&mut command).out;
    assert_says(&text, r"line 2, column quantity: '\u{1b}[31m3' is not an integer");
    assert_says(&text, "[type]");
    assert!(!text.contains('\x1b'));
}

#[test]
fn an_output_is_whole_or_absent_and_never_the_input() {
    let site = Site::new("");
    site.write("good", good_csv(1));
    site.write("out.csv", "yesterday");
    for spoiled in [bad_csv(1), good_csv(1) + "\"unclosed"] {
        site.write("spoiled", spoiled);
        assert_ne!(validate(&site, &["spoiled", "--output", "out.csv"]).code, 0);
        assert_eq!(site.read("out.csv"), "yesterday");
    }
    fs::hard_link(site.path("good"), site.path("twin")).unwrap();
    assert_says(validate(&site, &["good", "--output", "twin"]).out, "an input of this command");
    validate(&site, &["good", "--output", "out.csv"]).ok();
    assert_eq!(site.read("out.csv"), good_csv(1));
    assert!(!site.list("").iter().any(|name| name.ends_with(".tmp")));
}

#[test]
fn check_lists_all_that_is_wrong_with_its_line() {
    let site = Site::new("");
    assert_says(site.run(&["check"]).ok().out, "is good");
    for (keys, phrases) in [
        ("setle = '1s'", &["line 10", "did you mean `settle`?"][..]),
        ("settle = 'soon'", &["no length of time"]),
        (
            "accepted = 'in/done'\nmarker = '{nam}.ok'\nmode = '999'",
            &["lies within the path", "{name} or {stem}", "octal"],
        ),
        ("profile = 'orders.cleansing.json'", &["needs originals"]),
        ("quarantine = 'intaked.toml'", &["not a folder"]),
        ("[[inbound.expect]]\nby = '61 * * * *'\ntimezone = 'Mars/Olympus'", &["no cron expression", "no time zone"]),
    ] {
        site.configure(keys);
        let ran = site.run(&["check"]);
        assert_eq!(ran.code, 2, "{keys}");
        phrases.iter().for_each(|phrase| assert_says(&ran.err, phrase));
    }
    assert!(!site.path("accepted").exists());
}

#[test]
fn a_broken_profile_stops_the_start_and_touches_nothing() {
    let site = Site::new("");
    site.write("delivery.csv-profile.json", "{ \"format\": \"csv\",\n  \"colums\": [] }");
    site.deliver("a.csv", good_csv(1));
    assert_eq!(site.once(), 2);
    assert_says(site.read("log"), "delivery.csv-profile.json, line 2: unknown key `colums`; did you mean `columns`?");
    assert_eq!(site.list("in"), ["a.csv"]);
}

#[test]
fn the_commands_that_init_prints_work_and_it_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let init = || run(intaked().current_dir(&folder).args(["init", "my site"]));
    let printed = init().ok().out;
    let ran = crate::docs::shell(
        &printed.lines().filter(|line| line.starts_with("  ")).collect::<Vec<_>>().join("\n"),
        folder.path(),
    );
    assert_says(&ran.out, "accepted");
    assert_says(&ran.out, "quarantined (invalid)");
    fs::write(folder.path().join("my site/intaked.toml"), "mine").unwrap();
    assert_eq!(init().code, 2);
    assert_eq!(fs::read_to_string(folder.path().join("my site/intaked.toml")).unwrap(), "mine");
}

/// The modes of the files that `validate` writes for an input of that `mode` and `group`.
fn output_modes(mode: u32, group: Option<u32>) -> [u32; 2] {
    use std::os::unix::fs::{PermissionsExt, chown};
    let site = Site::new("");
    site.write("private.csv", bad_csv(1));
    chown(site.path("private.csv"), None, group).unwrap();
    fs::set_permissions(site.path("private.csv"), PermissionsExt::from_mode(mode)).unwrap();
    let arguments = "validate -p delivery.csv-profile.json private.csv --output good.csv --rejected bad.jsonl";
    run(intaked().args(arguments.split(' ')).current_dir(site.path("")));
    ["good.csv", "bad.jsonl"].map(|name| site.path(name).metadata().unwrap().permissions().mode() & 0o777)
}

#[test]
fn the_rows_of_a_private_file_stay_private() {
    assert_eq!(output_modes(0o400, None), [0o600; 2]);
}

#[test]
#[ignore = "needs root"]
fn the_rows_of_one_group_are_not_opened_to_another() {
    assert_eq!(output_modes(0o640, None), [0o640; 2]);
    assert_eq!(output_modes(0o640, Some(4242)), [0o600; 2]);
    assert_eq!(output_modes(0o644, Some(4242)), [0o644; 2]);
}
