use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;
use crate::profile::Profile;

/// Whatever follows a value, the screen passes only what the rules do; and it passes a fair share
/// of that, or the test would hold for a screen that passes nothing.
#[test]
fn a_screen_passes_only_what_the_rules_pass() {
    const NUMBER: &str = r"[-+ ]?[0-9]{0,3}([.,][0-9]{0,3})?[ x.]?|-?[0-9]{13,17}|-?[0-9]";
    for (keys, values) in [
        (r#""required": true, "minLength": 2, "maxLength": 6"#, "[a é😀\t]{0,8}|[a-z]{4,7}"),
        (r#""pattern": "[A-C]{2}-\\d""#, "[@-D]{2}[-,][/-:]x?"),
        (r#""pattern": "[a ]*é?", "missingValues": ["b"]"#, "[ab é]{0,4}"),
        (r#""enum": ["a", "ab", "abcdefghijklmnop", " a"], "maxLength": 2"#, "[ab \0]{0,3}|abcdefghijklmnop?"),
        (r#""type": "boolean", "const": true"#, "(?i:true|false|y|n|1|0)e?"),
        (r#""type": "email""#, r"[ab1._+é-]{1,4}@[ab@_-]{1,3}\.[ab.`\[]{1,2}|a{38,46}@b\.cd?|[a.]{1,3}@?[a.]{1,3}"),
        (r#""type": "date""#, "[02][0-1]2[0-8]-[01][0-9]-[0-3][0-9] ?"),
        (r#""type": "date", "format": ["dd.MM.yyyy", "d/M/yy"]"#, r"[0-3][0-9][./][01][0-9]\.(2027|2028|0000)"),
        (r#""type": "integer""#, NUMBER),
        (r#""type": "integer", "minimum": 1, "maximum": 100"#, NUMBER),
        (r#""type": "integer", "minimum": -7.5, "maximum": -2"#, NUMBER),
        (r#""type": "decimal", "minimum": -5, "maximum": 70.5, "maxDecimals": 2"#, NUMBER),
        (r#""type": "decimal", "minimum": 0.5, "decimalSeparator": ",", "groupSeparator": ".""#, NUMBER),
        (r#""type": "decimal", "maximum": -0.5"#, NUMBER),
    ] {
        let profile =
            Profile::from_text("p", &format!(r#"{{ "format": "csv", "columns": [{{ "name": "v", {keys} }}] }}"#))
                .unwrap();
        let column = &profile.table().unwrap().types[0].record.columns[0];
        let (screen, passed) = (Screen::of(column), std::cell::Cell::new(0));
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 3000,
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let outcome = TestRunner::new(config).run(&(values, "[0-9a.@,-]{4}"), |(value, next)| {
            if screen.passes(format!("{value}{}", next.repeat(WINDOW)).as_bytes(), value.len()) {
                prop_assert!(column.rules.first_breach(&value, None, &column.numbers).is_none());
                prop_assert!(value.trim() == value && !column.missing.contains(&value));
                passed.set(passed.get() + usize::from(!value.is_empty()));
            }
            Ok(())
        });
        assert_eq!((outcome, passed.get() > 20), (Ok(()), true), "{keys}");
    }
}
