//! Record types, control totals, and data from mainframes.

use crate::support::*;

pub fn batches() -> Value {
    let total = |name, equals| json!({ "name": name, "type": "decimal", "equals": equals });
    json!({ "format": "csv", "sequence": "(head item* tail)+", "records": [
        { "name": "head", "columns": [{ "name": "kind", "const": "H" }, { "name": "batch" }] },
        { "name": "item", "columns": [{ "name": "kind", "const": "D" }, { "name": "amount", "type": "decimal" }] },
        { "name": "tail", "columns": [
            { "name": "kind", "const": "T" },
            { "name": "batch", "equals": { "value": "head.batch" } },
            total("count", json!({ "count": ["item"], "since": "head" })),
            total("total", json!({ "sum": "item.amount", "since": "head" }))
        ] }
    ] })
}

#[test]
fn totals_must_agree_and_each_fault_is_one_finding() {
    let good = "H,1\nD,0.1\nD,0.2\nT,1,2,0.30\nH,2\nT,2,0,0\n";
    for (from, to, faults, cause) in [
        ("", "", &[][..], ""),
        (
            "0.30",
            "0.31",
            &["/rows/3/total equals"],
            "states '0.31', but the sum of item.amount since the last head is '0.3'",
        ),
        ("T,2", "T,3", &["/rows/5/batch equals"], "head.batch is '2'"),
        ("D,0.2\n", "", &["/rows/2/count equals", "/rows/2/total equals"], ""),
        ("D,0.2", "D,x", &["/rows/2/amount type"], ""),
        ("D,0.2", "D,0,2", &["/rows/2 columns"], ""),
        ("D,0.2", "X,0.2", &["/rows/2 recordType"], ""),
        ("T,2,0,0\n", "", &["sequence"], "ends where item or tail must follow"),
        ("T,1,2,0.30\n", "", &["/rows/3 sequence"], "a head record cannot stand here"),
    ] {
        check(&batches(), good.replacen(from, to, 1)).has(faults).says(cause);
    }
    assert_eq!(
        check(&batches(), good.replace("0.30", "1")).report["findings"][0]["schemaPath"],
        "/records/tail/columns/total/equals"
    );
    // As a spreadsheet saves it: every record as wide as the widest.
    check(&batches(), "H,1,,\nD,5,,\nT,1,1,5\n").has(&[]);
    assert_eq!(convert(&batches(), good).rows()[1], json!({ "$record": "item", "kind": "D", "amount": 0.1 }));
}

#[test]
fn a_sum_past_38_digits_is_a_finding() {
    let nines = "9".repeat(38);
    check(&batches(), format!("H,1\nD,{nines}\nD,1\nT,1,2,0\n"))
        .has(&["/rows/3/total equals"])
        .says("more than 38 digits");
}

fn stored() -> Value {
    json!({ "format": "fixed-width", "encoding": "cp273", "recordLength": 10, "columns": [
        { "name": "text", "start": 1, "length": 3 },
        { "name": "zoned", "start": 4, "length": 3, "type": "decimal", "storage": "zoned", "signed": true, "impliedDecimals": 1 },
        { "name": "packed", "start": 7, "length": 2, "type": "integer", "storage": "packed", "signed": true },
        { "name": "binary", "start": 9, "length": 2, "type": "integer", "storage": "binary" }
    ] })
}

/// Its numbers hold the bytes of each EBCDIC line end.
const RECORD: &[u8] = b"\xc0\xc2\x40\xf1\xf2\xd3\x25\x0d\x00\x15";

#[test]
fn every_framing_gives_the_same_values() {
    for (framing, before, after) in [
        ("lines", &b""[..], &b"\x15"[..]),
        ("lines", b"", b""),
        ("fixed", b"", b""),
        ("rdw", b"\0\x0e\0\0", b""),
        ("rdw-exclusive", b"\0\x0a\0\0", b""),
    ] {
        let rows = convert(&with(&stored(), json!({ "framing": framing })), [before, RECORD, after].concat().repeat(3))
            .has(&[])
            .rows();
        assert_eq!(rows, vec![json!({ "text": "äB", "zoned": -12.3, "packed": -250, "binary": 21 }); 3], "{framing}");
    }
}

#[test]
fn a_bad_number_shows_its_bytes_and_bad_framing_its_offset() {
    let framed = |framing| with(&stored(), json!({ "framing": framing }));
    check(&framed("fixed"), b"\xc1\xc2\x40\xf1\xc2\xf3\x12\x34\0\0")
        .has(&["/records/0/zoned type", "/records/0/packed type"])
        .says("F1C2F3")
        .says("1234");
    check(&framed("fixed"), [RECORD, &RECORD[1..], RECORD].concat()).has(&["recordLength"]).says("offset 20");
    check(&framed("rdw"), [b"\0\x0e\0\0", RECORD, b"\0\x0e\x01\0", RECORD].concat())
        .has(&["recordLength"])
        .says("offset 14");
    check(&framed("rdw"), [b"\0\x0e\0\0", &RECORD[..5]].concat()).has(&["recordLength"]).says("cut off");
}

#[test]
fn padding_restores_spaces_but_no_digits() {
    let profile = json!({ "format": "fixed-width", "shortRecords": "pad", "recordLength": 9, "columns": [
        { "name": "a", "start": 1, "length": 3 }, { "name": "n", "start": 4, "length": 3, "type": "integer" }
    ] });
    check(&profile, "ab\nabc123\nabc12\n").has(&["/records/2 recordLength"]).says("inside a number");
}

#[test]
fn types_may_differ_in_length_without_line_ends() {
    let kind = |name: &str, length| json!({ "name": name, "recordLength": length, "columns": [{ "name": "kind", "start": 1, "length": 1, "const": name }] });
    let profile = json!({ "format": "fixed-width", "framing": "fixed", "records": [kind("A", 2), kind("B", 4)] });
    assert_eq!(check(&profile, "AéBéééAx\n").has(&[]).report["records"]["total"], 3);
}

#[test]
fn the_daemon_turns_ebcdic_into_utf8() {
    let site = Site::new("profile = 'stored.json'\noriginals = 'originals'");
    site.write("stored.json", with(&stored(), json!({ "output": { "format": "csv" } })).to_string());
    site.deliver("ACCOUNTS.PS", RECORD);
    assert_eq!(site.once(), 0);
    assert_eq!(site.read("accepted/ACCOUNTS.csv"), "text,zoned,packed,binary\näB,-12.3,-250,21\n");
}

#[test]
fn a_column_that_only_warns_switches_off_no_total() {
    let mut profile = batches();
    profile["records"][1]["columns"][1]["severity"] = "warning".into();
    check(&profile, "H,1\nD,5\nD,x\nT,1,2,999\n").has(&["/rows/3/total equals"]).says("unknown");
}
