//! Broken profiles, and the schema of good ones.

use crate::support::*;

#[test]
fn a_broken_profile_gives_its_place() {
    let column = |keys| csv(json!([with(&json!({ "name": "a" }), keys)]));
    let action = |action| column(json!({ "actions": [action] }));
    let reads =
        |name: &str, other: &str| json!({ "name": name, "actions": [{ "rule": "sumFields", "fields": [other] }] });
    let fixed = |columns| json!({ "format": "fixed-width", "recordLength": 5, "columns": columns });
    let typed =
        |keys| with(&json!({ "format": "csv", "records": [{ "name": "r", "columns": [{ "name": "a" }] }] }), keys);
    for (profile, phrase) in [
        (json!({ "format": "cvs", "columns": [] }), "did you mean \"csv\"?"),
        (json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "columns": [] }), "needs a \"format\""),
        (json!({ "fromat": "csv" }), "accept everything"),
        (json!({ "format": "json" }), "needs a schema"),
        (json!({ "type": "objekt" }), "no valid JSON Schema"),
        (with(&column(json!({})), json!({ "version": 2 })), "/version"),
        (with(&column(json!({})), json!({ "recordLength": 2 })), "a csv profile has no recordLength"),
        (with(&column(json!({})), json!({ "header": ["b"] })), "no name in the header for the column 'a'"),
        (with(&column(json!({})), json!({ "uniqueBy": ["b"] })), "/uniqueBy/0"),
        (with(&column(json!({})), json!({ "encoding": "klingon" })), "no known encoding"),
        (column(json!({ "requried": true })), "did you mean `required`?"),
        (column(json!({ "type": "intger" })), "did you mean `integer`?"),
        (column(json!({ "pattern": "(a" })), "/columns/0/pattern"),
        (column(json!({ "type": "integer", "minimum": 2, "maximum": 1 })), "minimum is above maximum"),
        (column(json!({ "minimum": 2 })), "state the column's type"),
        (column(json!({ "type": "date", "format": "YYYY-MM-DD" })), "week-based"),
        (column(json!({ "type": "decimal", "groupSeparator": "." })), "state decimalSeparator too"),
        (column(json!({ "computed": true })), "no action could fill it"),
        (action(json!({ "rule": "toUppercase" })), "did you mean `toUpperCase`?"),
        (action(json!({ "rule": "isMinLength" })), "missing field `length`"),
        (action(json!({ "rule": "isAlpha", "length": 1 })), "`length`"),
        (action(json!({ "rule": "replaceRegex", "pattern": "a", "replacement": "$1" })), "no group 1"),
        (csv(json!([reads("a", "b"), reads("b", "a")])), "cycle: a → b → a"),
        (csv(json!([reads("a", "nobody")])), "no column 'nobody'"),
        (
            fixed(json!([{ "name": "a", "start": 1, "length": 3 }, { "name": "b", "start": 3, "length": 1 }])),
            "'b' overlaps 'a'",
        ),
        (fixed(json!([{ "name": "a", "start": 4, "length": 3 }])), "past recordLength"),
        (typed(json!({ "sequence": "r+ s" })), "no record type 's'"),
        (typed(json!({ "onInvalidRow": "reject" })), "rejected singly"),
        (
            json!({ "fields_config": [{ "name": "ghost" }], "metadata": [{ "name": "a", "index": 0 }] }),
            "'ghost' is not in the file",
        ),
    ] {
        check(&profile, "a\n1\n").has(&["profile error"]).says("profile.json, line 1").says(phrase);
    }
}

#[test]
fn the_committed_schema_is_current_and_the_shipped_profiles_keep_it() {
    let schema = run(intaked().args(["profile", "schema"])).json();
    assert_eq!(
        schema,
        read_json(project("config/profile.schema.json")),
        "run `intaked profile schema > config/profile.schema.json`"
    );
    let profiles = project("config/profiles").read_dir().unwrap().map(|entry| read_json(entry.unwrap().path()));
    assert!(
        profiles
            .filter(|profile| profile.get("format").is_some())
            .map(|profile| _ = check(&schema, profile.to_string()).has(&[]))
            .count()
            >= 4
    );
    assert_eq!(
        check(&schema, csv(json!([{ "name": "a", "actions": [{ "rule": "isMinLength" }] }])).to_string()).report["valid"],
        false
    );
}
