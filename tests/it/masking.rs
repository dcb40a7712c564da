//! A sensitive value stays out of the report, also where it has slipped into another column.

use crate::support::*;

const CARD: &str = "4111222233334444";

fn cards(keys: Value) -> Value {
    let name = json!({ "name": "name", "maxLength": 4 });
    with(
        &csv(json!([name, { "name": "card", "sensitive": true }, { "name": "n", "type": "integer", "maximum": 9 }])),
        keys,
    )
}

#[track_caller]
fn assert_hidden(profile: &Value, data: &str) {
    for secret in [CARD, "hunter2"] {
        let report = check(profile, data.replace("SECRET", secret)).report;
        assert!(report["valid"] == false && !report.to_string().contains(secret), "{report}");
    }
}

#[test]
fn a_misread_row_shows_none_of_its_values() {
    for rows in
        ["A;SECRET;1,,\n", "A SECRET 1,,\n", "A;SECRET;1,x,1\n", "\"A,SECRET,1\nB\",x,2\n", "A,x,\"1\nB,SECRET,2\"\n"]
    {
        assert_hidden(&cards(json!({})), &format!("name,card,n\n{rows}"));
    }
    let unique = with(&cards(json!({ "uniqueBy": ["name"] })), json!({ "header": false }));
    assert_hidden(&unique, "A;SECRET;1,,\nA;SECRET;1,,\n");
    check(&cards(json!({})), format!("name,card,n\nA,1,{CARD}\n")).says("'***' is above the maximum");
}

#[test]
fn a_header_that_is_joined_to_a_row_shows_none_of_it() {
    for keys in [json!({}), json!({ "header": ["name", "card", "n"] })] {
        assert_hidden(&cards(keys.clone()), "name,card,n,A,SECRET,1\n");
        assert_hidden(&cards(keys), "name,card,nA,SECRET,1\n");
    }
    check(&cards(json!({})), "name,card,n,note\n").says("'note'");
}

#[test]
fn a_row_that_is_read_right_shows_its_other_values() {
    check(&cards(json!({})), format!("name,card,n\nA,{CARD},three\n")).says("'three' is not an integer");
}

#[test]
fn a_json_schema_can_mark_a_value_or_a_whole_object() {
    let schema = json!({
        "type": "object",
        "$defs": { "short": { "type": "string", "maxLength": 3 } },
        "properties": {
            "card": { "$ref": "#/$defs/short", "sensitive": true },
            "login": { "sensitive": true, "additionalProperties": false, "properties": { "password": { "maxLength": 3 } } },
            "name": { "$ref": "#/$defs/short" }
        },
        "allOf": [{ "properties": { "card": { "pattern": "^x" } } }]
    });
    for data in [
        r#"{"card": "SECRET"}"#,
        r#"{"login": {"password": "SECRET"}}"#,
        r#"{"login": {"SECRET": 1}}"#,
        r#""{\"card\": \"SECRET\"}""#,
    ] {
        assert_hidden(&schema, data);
    }
    check(&schema, r#"{"card": "x", "name": "Okafor"}"#).has(&["/name maxLength"]).says("Okafor");

    let old_draft = with(&schema, json!({ "$schema": "http://json-schema.org/draft-07/schema#" }));
    check(&old_draft, "{}").has(&["profile error"]).says("ignores every key beside $ref");
}

#[test]
fn a_mark_that_validation_never_reaches_still_masks() {
    let (integer, mark) = (
        json!({ "c": { "type": "integer" }, "z": { "items": { "type": "string" } } }),
        json!({ "properties": { "c": { "sensitive": true } } }),
    );
    for schema in [
        json!({ "properties": integer, "allOf": [mark] }),
        json!({ "properties": integer, "anyOf": [{ "required": ["c"] }, mark] }),
        json!({ "properties": { "c": { "type": "array", "items": { "$ref": "#/$defs/s" } } }, "$defs": { "s": { "sensitive": true } } }),
    ] {
        for items in [0, 70_000] {
            let messages = check(&schema, json!({ "c": "SECRET", "z": vec![1; items] }).to_string()).messages();
            assert!(messages.contains("***") && !messages.contains("SECRET"), "{schema}");
        }
    }
    check(&json!({ "type": "string", "sensitive": "true" }), "1").has(&["profile error"]);
}
