//! Every framing, in characters and in bytes, with stored numbers and control totals.
#![no_main]

use std::sync::LazyLock;

static PROFILES: LazyLock<Vec<intaked_engine::Profile>> = LazyLock::new(|| {
    let mut profiles = intaked_fuzz::compile(&[include_str!("../../config/profiles/nacha.json")]);
    for framing in ["lines", "fixed", "rdw"] {
        for encoding in ["UTF-8", "IBM273", "Shift_JIS"] {
            for storage in ["text", "zoned", "packed", "edited"] {
                let columns = |kind| {
                    format!(
                        r#"[{{ "name": "k", "start": 1, "length": 1, "const": "{kind}" }},
                            {{ "name": "n", "start": 3, "length": 3, "storage": "{storage}" }}]"#
                    )
                };
                let head = format!(r#""format": "fixed-width", "framing": "{framing}", "encoding": "{encoding}""#);
                let (a, b) = (columns('A'), columns('B'));
                profiles.extend(intaked_fuzz::compile(&[
                    &format!(r#"{{ {head}, "shortRecords": "pad", "columns": {a} }}"#),
                    &format!(
                        r#"{{ {head}, "records": [{{ "name": "a", "columns": {a} }},
                                                  {{ "name": "b", "recordLength": 7, "columns": {b} }}] }}"#
                    ),
                ]));
            }
        }
    }
    profiles
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| intaked_fuzz::read(&PROFILES, input));
