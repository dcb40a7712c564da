//! Byte orders, blocks and edited numbers.

use crate::support::*;

fn fixed(columns: Value, keys: Value) -> Value {
    with(&json!({ "format": "fixed-width", "columns": columns }), keys)
}

#[track_caller]
fn values(profile: &Value, data: &[u8]) -> String {
    convert(profile, data).has(&[]).rows().iter().map(|row| row["n"].to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn edited_numbers_follow_the_decimal_separator() {
    let edited =
        |keys| fixed(json!([{ "name": "n", "start": 1, "length": 9, "storage": "edited", "signed": true }]), keys);
    assert_eq!(
        values(&edited(json!({ "decimalSeparator": "," })), b"+0012,500\n1.012,50-\n******,**\n"),
        "12.500 -1012.50 0"
    );
    assert_eq!(values(&edited(json!({})), b"******.**\n**,***.**\n******.05\n   12,500\n"), "0 0 0.05 12500");
    check(&edited(json!({})), "+0012,500").has(&["/records/0/n type"]).says("decimalSeparator");
}

#[test]
fn binary_numbers_follow_the_byte_order() {
    let column = json!({ "name": "n", "start": 1, "length": 2, "storage": "binary", "signed": true });
    let little = json!({ "byteOrder": "little", "framing": "fixed" });
    assert_eq!(values(&fixed(json!([column]), little.clone()), b"\x01\0\xfe\xff"), "1 -2");
    assert_eq!(values(&fixed(json!([with(&column, json!({ "byteOrder": "big" }))]), little), b"\x01\0"), "256");
}

#[test]
fn descriptor_words_of_another_kind_are_named() {
    let profile = |framing: &str, order: &str| {
        fixed(
            json!([{ "name": "n", "start": 1, "length": 2, "type": "integer" }]),
            json!({ "framing": framing, "byteOrder": order }),
        )
    };
    let blocked = b"\0\x10\0\0\0\x06\0\x0012\0\x06\0\x0034\0\x0a\0\0\0\x06\0\x0056";
    for (data, framing, order, hint) in [
        (&blocked[..], "bdw", "big", r#"fit "framing": "bdw""#),
        (b"\x06\0\0\x0012\x06\0\0\x0034\x06\0\0\x0056", "rdw", "little", r#"fit "byteOrder": "little""#),
        (
            b"\0\0\x02\x0012\0\0\x02\x0034\0\0\x02\x0056",
            "rdw-exclusive",
            "little",
            r#""rdw-exclusive" and "byteOrder""#,
        ),
    ] {
        assert_eq!(values(&profile(framing, order), data), "12 34 56");
        check(&profile("rdw", "big"), data).has(&["recordLength"]).says(hint);
    }
    assert_eq!(check(&profile("bdw", "big"), blocked.repeat(50_000)).has(&[]).report["records"]["total"], 150_000);
    check(&profile("bdw", "big"), &blocked[..blocked.len() - 1]).has(&["recordLength"]).says("cut off");
    check(&profile("bdw", "big"), b"\0\x0c\0\0\0\x06\0\x001234").has(&["recordLength"]).says("don't fill");
}

#[test]
fn a_comma_that_cannot_start_decimals_groups_thousands() {
    for (pictures, data, expected) in [
        ("05 A PIC ZZZZ,ZZ9.", "  12,500", 12500),
        ("05 A PIC 9999,999.\n05 B PIC Z,ZZ9.99.", "0012,5001,234.50", 12500),
    ] {
        let mut profile = crate::drafts::draft("import", "a.cpy", format!("01 R.\n{pictures}\n"), &[]).ok().json();
        profile["groupSeparator"] = json!(",");
        assert_eq!(convert(&profile, format!("{data}\n")).has(&[]).rows()[0]["A"], expected);
    }
}
