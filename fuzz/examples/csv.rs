//! The tokenizer, the header search, and the rules behind them.
#![no_main]

use std::sync::LazyLock;

static PROFILES: LazyLock<Vec<intaked_engine::Profile>> = LazyLock::new(|| {
    intaked_fuzz::compile(&[
        include_str!("../../config/profiles/delivery.csv-profile.json"),
        include_str!("../../config/profiles/orders.cleansing.json"),
        r#"{ "format": "csv", "header": false, "columns": [{ "name": "a", "actions": [{ "rule": "formatInteger" }] }] }"#,
        r##"{ "format": "csv", "header": false, "delimiter": "||", "escape": "\\", "comment": "#", "encoding": "UTF-16",
              "columns": [{ "name": "a", "type": "datetime" }, { "name": "b", "type": "iban" }] }"##,
        r#"{ "header": "a,b", "fields_config": [{ "name": "a", "actions": [{ "rule": "divideValue", "value": 7 }] }] }"#,
    ])
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| intaked_fuzz::read(&PROFILES, input));
