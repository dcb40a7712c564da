//! Totals in headers, and the NACHA profile's rules across records.

use crate::support::*;

fn headed(equals: Value, keys: Value) -> Value {
    let records = json!([
        { "name": "head", "columns": [{ "name": "kind", "const": "H" }, { "name": "n", "type": "decimal", "equals": equals }] },
        { "name": "item", "columns": [{ "name": "kind", "const": "D" }, { "name": "amount", "type": "decimal" }] }
    ]);
    with(&json!({ "format": "csv", "records": records }), keys)
}

#[test]
fn a_total_in_a_header_is_compared_when_its_scope_ends() {
    for keys in [json!({}), json!({ "sequence": "(head item*)+" })] {
        for equals in
            [json!({ "count": ["item"] }), json!({ "count": "item", "since": "head" }), json!({ "sum": "item.amount" })]
        {
            let profile = headed(equals, keys.clone());
            check(&profile, "H,2\nD,1\nD,1\nH,0\nH,1\nD,1\n").has(&[]);
            check(&profile, "H,0\nD,1\nD,1\n").has(&["/rows/0/n equals"]).says("line 1, column n: the file states '0'");
            let checked = check(&profile, format!("H,1\nH,1\nD,x\nH,7\n{}", "D,1\n".repeat(200_000)));
            checked.has(&["/rows/0/n equals", "/rows/2/amount type", "/rows/3/n equals"]).says("is '200000'");
            assert_eq!(checked.report["records"]["invalid"], 3);
        }
        check(&headed(json!({ "count": ["head", "item"] }), keys), "H,3\nD,1\nD,1\n").has(&[]);
    }
}

#[test]
fn a_running_total_in_a_trailer_is_still_compared_at_once() {
    let mut profile = headed(json!({ "count": ["item"] }), json!({}));
    check(&profile, "D,1\nH,1\nD,1\nH,2\n").has(&[]);
    profile["sequence"] = json!("(item* head)+");
    check(&profile, "H,0\nD,1\nH,1\n").has(&[]);
}

/// A file of one batch with one entry, and totals that agree with it.
fn nacha(class: u16, code: u8, cents: u64, flag: u8, has_addenda: bool) -> String {
    let (debit, credit) = if code % 10 >= 5 { (cents, 0) } else { (0, cents) };
    let (count, totals) = (1 + u8::from(has_addenda), format!("0002100002{debit:012}{credit:012}"));
    let records = [
        Some("101 021000021 1234567892701040930A094101".to_owned()),
        Some(format!("5{class}{:36}1234567890PPDPAYROLL         000000   1021000020000001", "ACME")),
        Some(format!("6{code}021000021{:17}{cents:010}{:39}{flag}021000020000001", "12345", "")),
        has_addenda.then(|| "705REMARK".to_owned()),
        Some(format!("8{class}{count:06}{totals}1234567890{:25}021000020000001", "")),
        Some(format!("9000001000001{count:08}{totals}")),
    ];
    records.into_iter().flatten().map(|record| format!("{record:94}\n")).collect()
}

#[test]
fn nacha_files_that_balance_can_still_be_wrong() {
    let (profile, good) = (shipped_profile("nacha.json"), nacha(220, 22, 100, 0, false));
    for valid in [&good, &nacha(225, 27, 100, 1, true), &nacha(200, 23, 0, 0, false)] {
        check(&profile, valid).has(&[]);
    }
    for (data, fault) in [
        (good.replacen("0000000100 ", "000000010{ ", 1), "/records/2/amount type"),
        (nacha(220, 27, 100, 0, false), "/records/3 check"),
        (nacha(225, 22, 100, 0, false), "/records/3 check"),
        (nacha(220, 23, 100, 0, false), "/records/2 check"),
        (nacha(200, 59, 0, 0, false), "/records/2/transactionCode pattern"),
        (nacha(220, 22, 100, 1, false), "/records/2/addendaRecordIndicator equals"),
        (nacha(220, 22, 100, 0, true), "/records/2/addendaRecordIndicator equals"),
        (good.replacen("021000021", "021000022", 1), "/records/0/immediateDestination type"),
    ] {
        check(&profile, data).has(&[fault]);
    }
}
