//! What only callers of the library can do.

use std::fs;
use std::io::Cursor;

use intaked_engine::{Job, Profile, ProfileSource, Verdict, check, check_stream};
use jiff::civil::Date;

#[test]
fn a_bundled_profile_compiles_without_its_files() {
    let cases = [
        (
            r#"{ "format": "csv", "columns": [{ "name": "a", "lookup": { "file": "part", "column": "a" } }] }"#,
            "a\n1\n",
            "a\n1\n2\n",
        ),
        (r#"{ "items": { "$ref": "part" } }"#, r#"{ "const": 1 }"#, "[1, 2]"),
    ];
    for (text, part, data) in cases {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("profile.json"), text).unwrap();
        fs::write(folder.path().join("part"), part).unwrap();
        let report = |profile| check(&profile, &mut Cursor::new(data), Job::new(None, Date::MAX)).report;
        let from_disk = report(Profile::load(folder.path().join("profile.json")).unwrap());
        let sent = serde_json::to_string(&Profile::bundle(&folder.path().join("profile.json"), None).unwrap()).unwrap();
        drop(folder);

        let source: ProfileSource = serde_json::from_str(&sent).unwrap();
        assert_eq!((from_disk.finding_count, from_disk), (1, report(Profile::from_source(source).unwrap())));
    }
}

#[test]
fn a_stream_serves_for_all_but_a_zip() {
    let profile = Profile::from_text("p", r#"{ "format": "csv", "columns": [{ "name": "a" }] }"#).unwrap();
    let from_stream =
        |name: &str| check_stream(&profile, &mut &b"a\n1\n"[..], Job::new(Some(name.as_ref()), Date::MAX));
    let checked = from_stream("a.csv");
    assert_eq!((checked.verdict, checked.report.records.total, checked.report.file.size), (Verdict::Accept, 1, 4));
    assert!(from_stream("a.zip").report.error.unwrap().message.contains("save it to a file first"));
}
