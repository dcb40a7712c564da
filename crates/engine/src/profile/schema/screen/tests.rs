use std::cell::Cell;

use jsonschema::json::JsonText;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::Scanner;
use crate::format::json::{Meter, MeteredNode, repeated_keys};
use crate::profile::{Body, Profile};

const NUMBER: &str = r"-?[0-9]{1,3}(\.[0-9]{0,3})?([eE][-+]?[0-9]{0,3})?|-?[0-9]{14,17}|-?[0-9](\.[0-9]{1,2})?|-|\+1";
const STRING: &str = r#""([ab é😀\t]|\\[n"u\\x]|\\u00e9|\\ud83d|\\ude00|\\ud83d\\ude00){0,5}"|"[ab]{1,3}"|"a{30,34}""#;

/// Scalars, and arrays and objects of them, of which some are malformed.
fn any_json() -> BoxedStrategy<String> {
    let scalar = prop_oneof![NUMBER, "[0-9]", STRING, "true|false|null|nul"];
    let nested = scalar.prop_recursive(3, 12, 3, |inner| {
        let member =
            (r#""([abc]|\\u0061|a_rather_long_key_[12])" ?: ?"#, inner.clone()).prop_map(|(key, value)| key + &value);
        let join = |[open, close]: [&'static str; 2]| {
            move |(parts, comma, end): (Vec<String>, String, String)| {
                format!("{open}{}{end}{close}", parts.join(&comma))
            }
        };
        let glue = |parts| (prop::collection::vec(parts, 0..4), ",|,|,|, |\n,| ", "||||| |,");
        prop_oneof![glue(inner).prop_map(join(["[", "]"])), glue(member.boxed()).prop_map(join(["{", "}"]))]
    });
    nested.boxed()
}

fn cases() -> Vec<(Value, BoxedStrategy<String>)> {
    let text = |pattern: &str| proptest::string::string_regex(&format!("\"({pattern})\"")).unwrap().boxed();
    let small = json!({ "type": "integer", "maximum": 5 });
    vec![
        (json!(true), any_json()),
        (json!({ "type": ["integer", "null"] }), any_json()),
        (json!({ "minimum": -5, "exclusiveMaximum": 7, "multipleOf": 0.1 }), NUMBER.boxed()),
        (json!({ "type": "integer", "exclusiveMinimum": 0, "maximum": 100.5 }), NUMBER.boxed()),
        (
            json!({ "$schema": "http://json-schema.org/draft-04/schema#", "minimum": 3, "exclusiveMinimum": true }),
            NUMBER.boxed(),
        ),
        (json!({ "multipleOf": 3 }), NUMBER.boxed()),
        (json!({ "minLength": 2, "maxLength": 3 }), STRING.boxed()),
        (json!({ "minLength": 1 }), STRING.boxed()),
        (json!({ "enum": ["a", "ab", "é", 1, null, [1]], "maxLength": 1 }), any_json()),
        (json!({ "pattern": r"^[A-C]{2}-\d$" }), text("[@-D]{2}[-,][/-:]x?")),
        (json!({ "pattern": r"^a|b$" }), text("[abc]{0,3}")),
        (json!({ "pattern": r"^(a|b\.)+[\w-]?$", "minLength": 2 }), text(r"[ab.é-]{0,4}")),
        (json!({ "pattern": r"^a\$" }), text(r"a\$?b?")),
        (json!({ "format": "date" }), text("[02][0-1]2[0-8]-[01][0-9]-[0-3][0-9] ?")),
        (json!({ "format": "email" }), text(r"[ab1._+é-]{1,4}@[ab1@_-]{1,3}\.[ab1.]{1,2}|a@xn--?a\.b")),
        (json!({ "type": "array", "items": small, "minItems": 1, "maxItems": 2 }), any_json()),
        (
            json!({ "properties": { "a": small, "a_rather_long_key_1": false }, "required": ["b"], "type": "object" }),
            any_json(),
        ),
        (json!({ "properties": { "a": true }, "additionalProperties": false, "type": "object" }), any_json()),
        (json!({ "anyOf": [small, { "type": "array", "items": { "$ref": "#" } }] }), any_json()),
        (
            json!({ "allOf": [{ "$ref": "#/$defs/a" }], "minimum": 2, "$defs": { "a": small } }),
            "-?[0-9](\\.[05])?".boxed(),
        ),
        (json!({ "type": "array", "items": { "oneOf": [small, { "minimum": 3 }], "uniqueItems": true } }), any_json()),
    ]
}

/// The screen passes only what the crate does; and it passes a fair share of that, or the test would
/// hold for a screen that passes nothing.
#[test]
fn a_screen_passes_only_what_the_crate_passes() {
    for (schema, values) in cases() {
        let profile = Profile::from_text("p", &json!({ "format": "json", "schema": schema }).to_string()).unwrap();
        let Body::Schema(compiled) = &profile.body else { panic!() };
        let (scanner, passed) = (std::cell::RefCell::new(Scanner::new(&compiled.screen)), Cell::new(0));
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 1500,
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let outcome = TestRunner::new(config).run(&(values, "| {64}|(,\"a1){16}"), |(value, after)| {
            if scanner.borrow_mut().passes(compiled.screen.root, &format!("{value}{after}"), 0) == Some(value.len()) {
                let (document, meter) = (JsonText::parse(value.as_bytes())?, Meter::new(&value, compiled.cost));
                prop_assert!(compiled.validator.is_valid(MeteredNode::root(document.root(), &meter)));
                prop_assert_eq!(meter.exceeded(), None);
                repeated_keys(&value, &mut |pointer, _| panic!("{pointer} is repeated"));
                passed.set(passed.get() + 1);
            }
            Ok(())
        });
        assert_eq!((outcome, passed.get() > 10), (Ok(()), true), "{schema}");
    }
}
