//! Small files that could take unbounded memory, time or disk. Each runs under a cap on memory, and
//! work that grew quadratically would outlast the test run.

use crate::limits::{assert_refused, capped};
use crate::support::*;

/// Threads' stacks and buffers, besides what the file itself needs.
const MIB: u32 = 128;

#[track_caller]
fn validate(profile: &Value, name: &str, data: impl AsRef<[u8]>) -> Value {
    let site = Site::new("");
    site.write(name, data);
    let report = capped(&site, MIB, profile, name);
    assert!(serde_json::to_vec_pretty(&report).unwrap().len() < 2_000_000);
    report
}

fn ones(count: usize) -> String {
    format!("[{}1]", "1,".repeat(count - 1))
}

#[test]
fn a_document_with_a_finding_in_every_value_lists_the_first() {
    let strings = json!({ "items": { "type": "string" } });
    // With `contains`, the array cannot be streamed.
    let held_whole = with(&strings, json!({ "contains": true }));
    for (name, data) in [("a.json.gz", gzip(ones(1_000_000))), ("a.jsonl", ones(1_000_000).into())] {
        let report = validate(&held_whole, name, data);
        assert_eq!((&report["status"], report["findings"].as_array().unwrap().len()), (&json!("INVALID"), 1000));
        assert_says(&report["findings"][999]["instancePath"], "/999");
        assert_says(&report["warnings"][0]["message"], "too many findings to count");
    }
    for (schema, count) in [(held_whole, 50_000), (strings, 100_000)] {
        let exact = validate(&schema, "a.json", ones(count));
        assert_eq!((&exact["findingCount"], &exact["warnings"]), (&json!(count), &json!([])));
    }
}

#[test]
fn a_malformed_document_takes_no_more_memory_than_a_valid_one() {
    let start = ones(2_000_000).replace(']', ",");
    for (end, kind) in [("", "malformed"), (r#""\ud800"]"#, "malformed"), (&"[".repeat(200), "limit")] {
        for schema in [json!(true), json!({ "contains": true })] {
            assert_eq!(validate(&schema, "a.json", start.clone() + end)["error"]["kind"], kind);
        }
    }
}

#[test]
fn a_recursive_choice_does_not_double_its_errors_at_each_level() {
    for choice in ["anyOf", "oneOf"] {
        let branch = |key| json!({ "type": "object", "properties": { "child": { "$ref": "#" } }, "required": [key] });
        let nested = format!("{}1{}", r#"{"a":1,"child":"#.repeat(60), "}".repeat(60));
        let report = validate(&json!({ choice: [branch("a"), branch("b")] }), "a.json", nested);
        assert_eq!((&report["findingCount"], &report["findings"][0]["keyword"]), (&json!(1), &json!(choice)));
    }
}

#[test]
fn only_true_findings_are_listed_once_counting_has_stopped() {
    let schema =
        json!({ "allOf": [{ "properties": { "a": { "items": { "type": "string" } } } }, { "required": ["b"] }] });
    let report = validate(&schema, "a.json", format!(r#"{{"a": {}, "b": 1}}"#, ones(100_000)));
    assert_eq!(report["findingsByRule"].as_object().unwrap().len(), 1, "{}", report["findingsByRule"]);
}

#[test]
fn a_long_key_is_not_repeated_in_every_finding() {
    let key = "\\u0001".repeat(100_000);
    let schema = json!({ "additionalProperties": { "items": { "type": "string" } } });
    for inner in [ones(5000), format!("{{{}\"a\":1}}", "\"a\":1,".repeat(5000))] {
        let report = validate(&schema, "a.json", format!(r#"{{"{key}": {inner}}}"#));
        assert!(report["findings"][0]["instancePath"].as_str().unwrap().ends_with('…'));
    }
}

#[test]
fn unique_items_tells_long_integers_apart_in_linear_time() {
    let schema = json!({ "type": "array", "uniqueItems": true });
    let numbers: String = (0..80_000).map(|low| format!("9{low:019},")).collect();
    assert_eq!(validate(&schema, "a.json", format!("[{numbers}1]"))["status"], "VALID");
    assert_eq!(validate(&schema, "a.json", format!("[{numbers}9.0e19]"))["findings"][0]["keyword"], "uniqueItems");
    check(&schema, r#"[{"a": [1.50, "\u0078"], "b": -0}, {"b": 0.0, "a": [15e-1, "x"]}]"#).has(&["uniqueItems"]);
    check(&schema, r#"[1, -1, 10, "1", [1], [[1]], [], {}, {"1": 1}, true, "true", null, [1, 2], [2, 1]]"#).has(&[]);
}

#[test]
fn a_number_with_a_huge_exponent_is_not_computed_with() {
    let schema = json!({ "items": { "multipleOf": 0.3 } });
    assert_refused(&validate(&schema, "a.json", format!("[{}3]", "3E-9999,".repeat(100_000))), "exponent");
    check(&schema, "[3e400, 3E+2, 3e-1]").has(&[]);
}

#[test]
fn the_json_parsers_private_keys_are_ordinary_keys() {
    for key in ["$serde_json::private::RawValue", "$serde_json::private::Number"] {
        let odd = format!(r#"{{"{key}": "x"}}"#);
        let string = json!({ "type": "string" });
        check(&json!({ "properties": { "n": string } }), format!(r#"{{"n": {odd}}}"#)).has(&["/n type"]);
        check(&json!({ "anyOf": [string, { "enum": [1] }] }), &odd).has(&["anyOf"]);
        let schema = json!({ "type": "array", "uniqueItems": true, "unevaluatedItems": false });
        check(&schema, format!("[{}1]", format!("{odd},").repeat(20))).has(&["uniqueItems", "unevaluatedItems"]);
    }
}

#[test]
fn a_pattern_that_cannot_finish_is_a_limit_and_no_verdict() {
    let long = "a".repeat(1 << 20);
    for pattern in ["^(?:(?!b).)*$", "(?=.*b)c"] {
        let text = format!("\"{long}\"");
        assert_refused(&validate(&json!({ "pattern": pattern }), "a.json", &text), "look-around");
        assert_refused(&validate(&json!({ "not": { "pattern": pattern } }), "a.json", &text), "look-around");
        let keyed = json!({ "patternProperties": { pattern: false } });
        assert_refused(&validate(&keyed, "a.json", format!("{{{text}: 1}}")), "look-around");
    }
    let explosive = json!({ "pattern": "^(?:(?=a)a+)+b\\b" });
    assert_refused(&validate(&explosive, "a.json", format!("\"{}\"", &long[..60])), "steps back");

    let both = json!({ "properties": { "short": { "pattern": "^(?:(?!b).)*$" }, "long": { "pattern": "^a+$" } } });
    check(&both, json!({ "short": "ac", "long": long }).to_string()).has(&[]);
    check(&both, r#"{"short": "ab"}"#).has(&["/short pattern"]).says("\"ab\" does not match");
}

#[test]
fn replace_regex_is_bounded_only_where_it_reads_the_value_again_and_again() {
    let replacing = |pattern| {
        csv(json!([{ "name": "v", "actions": [{ "rule": "replaceRegex", "pattern": pattern, "replacement": "x" }] }]))
    };
    let long = format!("v\nA\n{}\n", "A".repeat(200_000));
    check(&replacing(".*[^A-Z]|[A-Z]"), &long).has(&["limit error, line 3"]).says("replaceRegex in column v");
    assert_eq!(convert(&replacing("[A-Z]"), &long).rows()[1]["v"], "x".repeat(200_000));
}

#[test]
fn rejected_rows_end_with_the_one_that_makes_quarantine_certain() {
    let profile =
        with(&csv(json!([{ "name": "n", "type": "integer" }])), json!({ "onInvalidRow": "reject", "maxInvalid": 10 }));
    let checked = convert(&profile, format!("n\n{}", "x\n".repeat(300_000)));
    assert_eq!((checked.rejected.len(), &checked.report["records"]["invalid"]), (11, &json!(300_000)));
}

#[test]
fn inbounds_hold_large_documents_one_at_a_time() {
    let inbound = |name| {
        format!(
            "[[inbound]]\nname = '{name}'\npath = '{name}/in'\naccepted = '{name}/a'\nquarantine = '{name}/q'\nprofile = 'any.json'\nsettle = '0s'\n"
        )
    };
    let names = ["a", "b", "c", "d", "e", "f"];
    let site = Site::new(&names.map(inbound).concat());
    site.write("any.json", "true");
    names.iter().for_each(|name| site.write(format!("{name}/in/big.json"), format!("\"{}\"", "x".repeat(40 << 20))));
    let daemon = site.start();
    site.await_events("delivery.accepted", names.len());
    assert!(daemon.peak_mib() < 130, "{} MiB", daemon.peak_mib());
}

#[test]
fn backtracking_has_one_budget_for_a_document_and_a_leading_look_ahead_needs_none() {
    let texts = json!(vec!["b".repeat(20_000); 3]).to_string();
    check(&json!({ "items": { "pattern": "(?=b)b" } }), &texts).has(&["limit error, line 1"]);
    check(&json!({ "items": { "pattern": "^(?!\\s*$).+" } }), &texts).has(&[]);
}

#[test]
fn an_array_is_streamed_whatever_its_size() {
    let items = format!("[{}1]", format!("\"{}\",", "x".repeat(1000)).repeat(150_000));
    let text = json!({ "type": "string" });
    let records = json!({ "format": "json", "records": "/items", "schema": text });
    for (profile, document) in [(records, format!("{{\"items\":{items}}}")), (json!({ "items": text }), items)] {
        assert_says(&validate(&profile, "a.json", document)["findings"][0]["instancePath"], "/150000");
    }
}

#[test]
fn long_names_on_two_sheets_are_compared_in_little_memory() {
    let header = |start, end| format!("{start},{}{end}", "x".repeat(32_000));
    let book = crate::sheets::book_of(&[("Table", &header("id", "a")), ("Other", &header("code", "ab"))]);
    let profile = json!({ "format": "excel", "extraColumns": "ignore", "columns": [{ "name": "id" }] });
    assert_eq!(validate(&profile, "a.xlsx", book)["valid"], true);
}
