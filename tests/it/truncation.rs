//! Uploads that broke off, as far as their last bytes show it.

use std::fs::File;
use std::io::Write;

use crate::support::*;

/// A valid file of `size` bytes whose last record has no line end.
fn unended(size: usize) -> String {
    let rows = good_csv(size) + &"DEL-1002;12;warehouse@example.org\n".repeat(size / 34 - 3);
    let last = ";1;a@example.org";
    format!("{rows}{}{last}", "D".repeat(size - rows.len() - last.len()))
}

/// Files it in a run of its own, and returns the reason, or else the outcome.
fn file(site: &Site, name: &str, bytes: impl AsRef<[u8]>) -> String {
    site.deliver(name, bytes);
    site.once();
    let delivery = &site.run(&["show", "--json", &site.last_id("delivery.")]).json()["delivery"];
    delivery.get("reason").unwrap_or(&delivery["outcome"]).as_str().unwrap().to_owned()
}

fn evidence(site: &Site, name: &str) -> String {
    let finding = &site.report(&format!("quarantine/{name}"))["findings"][0];
    assert_eq!(finding["keyword"], "truncated");
    finding["message"].to_string()
}

#[test]
fn a_suspect_file_waits_for_its_sender_to_resume() {
    let site = Site::new("");
    let _daemon = site.start();
    site.deliver("a.csv", unended(2048));
    site.await_status("may be truncated");
    assert_says(site.run(&["status"]).ok().out, "multiple of 1,024");
    site.deliver("prompt.csv", unended(2049));
    assert_eq!(site.await_events("delivery.", 1)["file"], "prompt.csv");

    File::options().append(true).open(site.path("in/a.csv")).unwrap().write_all(b".uk\n").unwrap();
    assert_eq!(site.await_events("delivery.accepted", 2)["sha256"], sha256(unended(2048) + ".uk\n"));
}

#[test]
fn one_that_is_not_resumed_is_quarantined_until_it_is_released() {
    let site = Site::new("resume_within = '200ms'");
    let _daemon = site.start();
    site.deliver("a.csv", unended(2048));
    assert_eq!(site.await_events("delivery.quarantined", 1)["reason"], "truncated");
    assert_says(evidence(&site, "a.csv"), "multiple of 1,024");
    let again = site.run(&["retry", "--json", &site.last_id("delivery.")]).json();
    assert_eq!(again["delivery"]["reason"], "truncated");
    site.run(&["release", again["delivery"]["id"].as_str().unwrap(), "--reason", "it is whole"]).ok();
    assert_eq!(site.read("accepted/a.csv"), unended(2048));
}

#[test]
fn a_missing_line_end_is_suspect_after_three_files_that_had_one() {
    let site = Site::new("");
    for id in 0..2 {
        assert_eq!(file(&site, &format!("early{id}.csv"), good_csv(id)), "accepted");
    }
    assert_eq!(file(&site, "after-two.csv", unended(1500)), "accepted");
    for id in 2..5 {
        assert_eq!(file(&site, &format!("later{id}.csv"), good_csv(id)), "accepted");
    }
    assert_eq!(file(&site, "after-three.csv", unended(1501)), "truncated");
    assert_says(evidence(&site, "after-three.csv"), "last three");
    site.run(&[
        "validate",
        "--profile",
        site.path("delivery.csv-profile.json").to_str().unwrap(),
        site.path("quarantine/after-three.csv").to_str().unwrap(),
    ])
    .ok();
    assert_eq!(file(&site, "short.csv", unended(1023)), "accepted");
}

#[test]
fn only_nuls_count_where_truncated_is_accept() {
    let site = Site::new("truncated = 'accept'");
    assert_eq!(file(&site, "a.csv", unended(2048)), "accepted");
    assert_eq!(file(&site, "b.csv", good_csv(1) + &"\0".repeat(5000)), "truncated");
    assert_says(evidence(&site, "b.csv"), "NUL");
}

#[test]
fn a_marker_vouches_for_the_file() {
    let site = Site::new("marker = '{name}.done'");
    site.deliver("a.csv.done", "");
    assert_eq!(file(&site, "a.csv", unended(2048)), "accepted");
}

#[test]
fn every_format_in_lines_is_judged_in_its_own_encoding() {
    let text = json!([{ "name": "text" }]);
    let field = json!({ "format": "fixed-width", "columns": [{ "name": "text", "start": 1, "length": 15 }] });
    let lines = |last_byte: &str| "111111111111111\n".repeat(127) + "111111111111111" + last_byte;
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let ebcdic = |text: String| text.bytes().map(|byte| if byte == b'\n' { 0x25 } else { 0xf1 }).collect::<Vec<_>>();
    let headless = |encoding: &str| with(&csv(text.clone()), json!({ "header": false, "encoding": encoding }));
    let cases = [
        (headless("utf-16le"), utf16 as fn(_) -> _),
        (headless("cp037"), ebcdic),
        (field, String::into_bytes),
        (json!({ "format": "jsonl", "schema": { "type": "integer" } }), String::into_bytes),
    ];
    for (profile, encode) in cases {
        let site = Site::new("profile = 'profile.json'");
        site.write("profile.json", profile.to_string());
        assert_eq!(file(&site, "whole", encode(lines("\n"))), "accepted", "{profile}");
        assert_eq!(file(&site, "cut", encode(lines("1"))), "truncated", "{profile}");
    }
}

#[test]
fn a_released_file_gets_its_output() {
    let site = Site::new("originals = 'originals'");
    let profile = with(&shipped_profile("delivery.csv-profile.json"), json!({ "output": { "format": "jsonl" } }));
    site.write("delivery.csv-profile.json", profile.to_string());
    assert_eq!(file(&site, "a.csv", unended(2048)), "truncated");
    site.run(&["release", &site.last_id("delivery."), "--reason", "it is whole"]).ok();
    assert_eq!(site.report("accepted/a.jsonl")["output"]["rows"], unended(2048).lines().count() - 1);
    assert_eq!(site.read("originals/a.csv"), unended(2048));
}

#[test]
fn text_that_goes_through_prepare_is_inspected_too() {
    let site = Site::new("originals = 'originals'\nprepare = { run = ['gzip', '-dc'] }");
    assert_eq!(file(&site, "cut.csv", unended(2048)), "truncated");
    let mut packed = gzip(good_csv(1));
    packed.resize(2048, 0);
    assert_eq!(file(&site, "padded.csv", packed), "accepted");
}

#[test]
fn what_prepare_turns_into_lines_needs_no_line_end_itself() {
    let site = Site::new("originals = 'originals'\nduplicates = 'accept'\nprepare = { run = ['cat', 'converted'] }");
    site.write("converted", good_csv(1));
    let padded = |start: &str, end: &str| format!("{start}{}{end}", " ".repeat(2048 - start.len() - end.len()));
    assert_eq!(file(&site, "a.xml", padded("\u{feff}<orders>\n", "</orders>")), "accepted");
    assert_eq!(file(&site, "a.json", padded("[\n", "]")), "accepted");
    assert_eq!(file(&site, "a.ebcdic", [0xc1; 2048]), "accepted");
    assert_eq!(file(&site, "a.jsonl", padded("{}\n{", "")), "truncated");
    assert_eq!(file(&site, "a.txt", padded("A-1\n", "A-")), "truncated");
}
