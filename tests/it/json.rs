//! JSON and JSON Lines against a JSON Schema.

use crate::support::*;

fn schema() -> Value {
    shipped_profile("delivery.schema.json")
}

#[test]
fn a_finding_points_at_its_value_and_its_line() {
    let checked = check(&schema(), fixture("json/invalid-values.json"));
    let finding = &checked.has(&["/quantity type"]).report["findings"][0];
    assert_eq!((&finding["schemaPath"], &finding["line"]), (&json!("/properties/quantity/type"), &json!(3)));
    check(&schema(), r#"{"email": "nobody", "quantity": 0, "deliveryId": "x"}"#)
        .has(&["/email format", "/quantity minimum"]);
}

#[test]
fn the_name_or_the_profile_says_json_lines() {
    let lines = [b"\xef\xbb\xbf\r\n", &fixture("json/invalid-values.jsonl")[..]].concat();
    let faults = ["/records/1 required", "/records/1/quantity minimum"];
    assert_eq!(check_as(&schema(), "a.NDJSON", &lines, None).has(&faults).report["findings"][0]["line"], 3);
    check_as(&schema(), "a.jsonl.gz", gzip(&lines), None).has(&faults);
    check(&json!({ "format": "jsonl", "version": 1, "schema": schema() }), &lines).has(&faults);
    check(&schema(), &lines).has(&["malformed error, line 3"]).says("*.jsonl");
    check_as(&schema(), "a.jsonl", b"[\n{}\n]\n", None).has(&["malformed error, line 1"]).says("whole on one line");
    check(&schema(), " \n").has(&["empty"]);
}

#[test]
fn a_repeated_key_is_a_finding_however_it_is_spelled() {
    let any = json!({ "type": ["array", "object"] });
    check(&any, r#"[{"a": 1}, {"a": {"b": 1, "\u0062" : 2}}]"#).has(&["/1/a/b duplicateKey"]);
    check(&any, r#"{"a": "\": :", "b": {"a": "x :"}}"#).has(&[]);
}

#[test]
fn a_ref_reaches_files_and_never_the_network() {
    let site = Site::new("");
    site.write("parts/quantity.json", r#"{ "type": "integer" }"#);
    site.write("data", r#""three""#);
    for (schema, code) in [
        (json!({ "$ref": "parts/quantity.json" }), 1),
        (json!({ "$id": "https://example.invalid/s/order.json", "$ref": "parts/quantity.json" }), 1),
        (json!({ "$ref": format!("http://127.0.0.1:{}/quantity.json", free_port()) }), 2),
    ] {
        site.write("schema.json", schema.to_string());
        let ran = run(intaked().args(["validate", "-p"]).args([site.path("schema.json"), site.path("data")]));
        assert_eq!(ran.code, code, "{ran:?}");
        assert!(code == 1 || ran.err.contains("never reaches the network"), "{ran:?}");
    }
}

#[test]
fn numbers_are_exact() {
    for (schema, number, keyword) in [
        (r#"{ "type": "integer" }"#, "12345678901234567.5", "type"),
        (r#"{ "type": "number", "multipleOf": 0.01 }"#, "123456789012345.675", "multipleOf"),
        (r#"{ "type": "number", "maximum": 99999999999999999999 }"#, "100000000000000000001", "maximum"),
    ] {
        check(&serde_json::from_str(schema).unwrap(), number).has(&[keyword]);
    }
}

#[test]
fn a_format_is_asserted_in_every_draft_or_refused() {
    let draft7 = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "items": { "format": "uuid" } });
    check(&draft7, r#"["6f9619ff-8b86-d011-b42d-00c04fc964ff", "x"]"#).has(&["/1 format"]);
    check(&json!({ "items": { "format": "datetime" } }), "[]")
        .has(&["profile error"])
        .says("did you mean \"date-time\"");
    check(&json!({ "properties": { "format": { "format": "int32" } } }), "{}").has(&[]);
}

#[test]
fn a_failed_alternative_names_its_nearest_branch() {
    let kind = |name: &str, key: &str| json!({ "type": "object", "properties": { "kind": { "const": name }, key: { "type": "integer", "minimum": 1 } } });
    for keyword in ["oneOf", "anyOf"] {
        let schema =
            json!({ "items": { keyword: [{ "type": "string" }, kind("card", "cvc"), kind("bank", "branch")] } });
        let checked = check(&schema, r#"[{ "kind": "bank", "branch": 0 }]"#);
        checked
            .has(&[&format!("/0 {keyword}")])
            .says(&format!("{keyword}/2, where at /branch, 0 is less than the minimum of 1"));
    }
}

#[test]
fn schemas_hear_what_is_ignored_and_no_more() {
    check(&json!({ "type": "string", "nullable": true }), "null")
        .has(&["type"])
        .says("nullable is OpenAPI's and is ignored");
    check(&json!({ "uniqueItems": true }), "[1, 1]").has(&["uniqueItems"]);
}

#[test]
fn records_names_an_array_whose_items_are_checked_as_lines_are() {
    let item = json!({ "type": "object", "required": ["id"], "properties": { "id": { "type": "integer" } } });
    let profile = |pointer| json!({ "format": "json", "records": pointer, "schema": item, "minRecords": 1 });
    let document = r#"{ "note": "[", "data": { "a/b": [
        { "id": 1 },
        { "id": "two" },
        {}
    ], "count": 3 } }"#;
    let checked = check(&profile("/data/a~1b"), document);
    checked.has(&["/records/1/id type", "/records/2 required"]).says("line 3, at /id");
    assert_eq!(checked.report["records"], json!({ "total": 3, "invalid": 2, "skipped": 0 }));
    check(&profile(""), r#"[{ "id": 1 }]"#).has(&[]);
    check(&profile("/1"), r#"[[], []]"#).has(&["minRecords"]);
    check(&profile("/data"), document).has(&["records"]).says("no array at '/data'");
    check(&profile("/a"), r#"{ "a": [{ "id": 1 }], "a": [] }"#).has(&["duplicateKey"]);
    check(&profile("/a"), r#"{ "a": [{ "id": 1 }]"#).has(&["malformed error, line 1"]).says("cut off");
    check(&profile("items"), document).has(&["profile error"]).says("JSON Pointer");
}
