//! Values that could be read as another value, and ordinary ones in odd spellings.

use crate::cleansing::cleansed;
use crate::support::*;

#[track_caller]
fn assert_cleanses(actions: Value, cases: &[(&str, &str)]) {
    let (values, expected): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    assert_eq!(cleansed(&json!({}), &actions, &values), expected, "{values:?}");
}

/// Each value as a JSON Lines output has it, or the keyword of its finding.
fn read(column: Value, values: &[&str]) -> Vec<String> {
    let profile = csv(json!([{ "name": "k" }, with(&column, json!({ "name": "v" }))]));
    let one = |value: &&str| {
        let checked = convert(&profile, format!("k;v\n1;{value}\n"));
        let finding = checked.report["findings"][0]["keyword"].as_str().map(String::from);
        finding.unwrap_or_else(|| checked.rows()[0]["v"].to_string().replace('"', ""))
    };
    values.iter().map(one).collect()
}

#[test]
fn only_currencies_are_dropped_from_an_amount() {
    let good = [
        ("NOK 5.00", "5.00"),
        ("5 usd", "5"),
        ("US$ 5", "5"),
        ("5 zł", "5"),
        ("5 $US", "5"),
        ("KSh 5", "5"),
        ("₹500/-", "500"),
        ("(CHF 5)", "-5"),
    ];
    assert_cleanses(json!([{ "rule": "formatAmount" }]), &good);
    let bad = ["3 mil", "NEG 5.00", "5 all", "50¢", "50 c", "#5", "5?", "(5", "--5", "-(5)"];
    assert_cleanses(json!([{ "rule": "formatAmount" }]), &bad.map(|value| (value, "!")));
}

#[test]
fn an_integer_is_one_number() {
    let bad = ["10-20", "2 x 6", "1 2", "12:30", "3 mil", "NEG 5", "2 dozen", "5 milioni", "moins 5", "▲5"];
    assert_cleanses(json!([{ "rule": "formatInteger" }]), &bad.map(|value| (value, "!")));
    assert_cleanses(json!([{ "rule": "formatInteger" }]), &[("1 200 pcs", "1200")]);
    assert_cleanses(json!([{ "rule": "sum", "value": "0.000" }, { "rule": "formatInteger" }]), &[("12", "12")]);
}

#[test]
fn products_are_exact_or_rounded_once() {
    assert_cleanses(
        json!([{ "rule": "multiplyValue", "value": 1.19 }]),
        &[("0.1", "0.119"), ("x", "!"), (&"9".repeat(38), "!")],
    );
    assert_cleanses(
        json!([{ "rule": "multiplyValue", "value": 0.5, "decimals": 2 }]),
        &[("0.25", "0.12"), ("4", "2.00")],
    );
    let product = json!({ "name": "p", "computed": true, "actions": [{ "rule": "multiplyFields", "fields": ["a", "b"], "decimals": 1 }] });
    let checked = convert(
        &csv(json!([{ "name": "k" }, { "name": "a" }, { "name": "b" }, product])),
        "k,a,b\n1,1.5,-3\n2,2,x\n3,,4\n",
    );
    let products: Vec<_> =
        checked.has(&["/rows/1/p multiplyFields"]).rows().iter().map(|row| row["p"].clone()).collect();
    assert_eq!(products, [json!("-4.5"), json!(null)]);
}

#[test]
fn scientific_notation_is_exact_unless_a_spreadsheet_has_rounded_it() {
    let values =
        ["5.5E-7", "1e-05", "1.23450E+03", "-9.9e10", "1.23456789012E+11", "1.23457E+11", "1E+15", "1e", "1e999"];
    let expected = ["0.00000055", "0.00001", "1234.50", "-99000000000", "123456789012", "type", "type", "type", "type"];
    assert_eq!(read(json!({ "type": "decimal" }), &values), expected);
    assert_eq!(
        read(json!({ "type": "decimal", "decimalSeparator": ",", "maximum": 1 }), &["1,5E-3", "1,5E1"]),
        ["0.0015", "maximum"]
    );
    for kind in ["integer", "decimal"] {
        check(&csv(json!([{ "name": "v", "type": kind }])), "v\n1.23457E+11\n").says("a spreadsheet has rounded it");
    }
}

#[test]
fn a_century_is_never_assumed_far_ahead() {
    let year = jiff::ZonedDateTime::now().year();
    let [near, far] = [20, 21].map(|ahead| format!("16-07-{:02}", (year + ahead) % 100));
    let rewrite = json!({ "rule": "transformDate", "from": "dd-MM-yy", "to": "yyyy-MM-dd" });
    assert_cleanses(json!([rewrite]), &[(&near, &format!("{}-07-16", year + 20)), (&far, "!")]);
    assert_cleanses(
        json!([with(&rewrite, json!({ "baseYear": 1940 }))]),
        &[("16-07-68", "1968-07-16"), ("16-07-39", "2039-07-16")],
    );
    assert_eq!(cleansed(&json!({ "baseYear": 1900 }), &json!([rewrite]), &["16-07-10"]), ["1910-07-16"]);
    assert_cleanses(json!([with(&rewrite, json!({ "to": "yyMMdd" }))]), &[("16-07-99", "990716")]);

    let date = json!({ "type": "date", "format": "dd-MM-yy" });
    let bounded = with(&date, json!({ "maximum": "2020-01-01" }));
    assert_eq!(read(date.clone(), &["16-07-99"]), ["16-07-99"]);
    assert_eq!(read(bounded.clone(), &["16-07-99"]), ["baseYear"]);
    assert_eq!(read(with(&bounded, json!({ "baseYear": 1940 })), &["16-07-99"]), ["16-07-99"]);
    let pair = csv(json!([with(&date, json!({ "name": "a" })), with(&date, json!({ "name": "b" }))]));
    check(&with(&pair, json!({ "checks": [{ "name": "c", "compare": ["a", ">", "b"] }] })), "a,b\n16-07-99,16-07-20\n")
        .has(&["/rows/0/a baseYear"]);
    for rule in [json!({ "rule": "isNotFutureDate" }), json!({ "rule": "dateIsAfter", "date": "2000-01-01" })] {
        let actions = json!([with(&rule, json!({ "format": "dd-MM-yy" }))]);
        check(&csv(json!([{ "name": "v", "actions": actions }])), "v\n16-07-99\n").says("baseYear");
    }
}

#[test]
fn dates_and_times_in_odd_spellings() {
    for (from, value, expected) in [
        ("dd MMM yy", "06 Sept 26", "09-06 00:00"),
        ("EEE d MMM yyyy", "Thurs 1 July 2027", "07-01 00:00"),
        ("yyyyMMdd Hmm", "20270104 930", "01-04 09:30"),
        ("yyyyMMdd Hmmss", "20270104 113000", "01-04 11:30"),
        ("Mddyyyy", "1042027", "01-04 00:00"),
        ("Mdyyyy", "1312027", "01-31 00:00"),
        ("Mdyyyy", "11112027", "11-11 00:00"),
        ("Mdyyyy", "1112027", "!"),
        ("yyyyMd", "2027121", "!"),
        ("yyyyMd Hm", "2027131 123", "!"),
        ("MddyyHmm", "111112130", "!"),
        ("MddyyyyHmm", "10520271030", "01-05 10:30"),
        ("yyyyMd Hm", "202711 2359", "01-01 23:59"),
        ("yyyyMMdd Hms", "20270104 1234", "!"),
        ("yyyy-MM-dd-HH.mm.ss", "2027-01-31-24.00.00", "02-01 00:00"),
        ("yyyyMMdd HH:mm a", "20270104 13:00 PM", "01-04 13:00"),
    ] {
        assert_cleanses(json!([{ "rule": "transformDate", "from": from, "to": "MM-dd HH:mm" }]), &[(value, expected)]);
    }
    assert_eq!(read(json!({ "type": "time", "format": "HH:mm a" }), &["01:00 PM", "12:30 AM"]), ["type", "type"]);
}

#[test]
fn a_stated_trim_reaches_into_quotes() {
    let amount = json!({ "type": "decimal", "unit": "€" });
    assert_eq!(read(with(&amount, json!({ "trim": true })), &["\" -110.7 €\""]), ["-110.7"]);
    assert_eq!(read(json!({}), &["\" a \""]), [" a "]);
}

#[test]
fn identifiers_with_right_check_digits_can_still_be_none() {
    let iban = |country: &str, account: &str| {
        let digits = |check: u32| {
            format!("{account}{country}{check:02}")
                .chars()
                .map(|c| c.to_digit(36).unwrap().to_string())
                .collect::<String>()
        };
        let check = (2..=98).find(|&check| {
            digits(check).bytes().fold(0, |rest, digit| (rest * 10 + u32::from(digit - b'0')) % 97) == 1
        });
        format!("{country}{:02}{account}", check.unwrap())
    };
    let [good, short, stateless] =
        [iban("SA", &"1".repeat(20)), iban("SA", &"1".repeat(19)), iban("US", &"1".repeat(20))];
    assert_eq!(read(json!({ "type": "iban" }), &[&good, &short, &stateless]), [&good, "type", "type"]);
    assert_eq!(read(json!({ "type": "aba" }), &["000000000"]), ["type"]);
}

#[test]
fn a_rejected_row_holds_no_key() {
    let columns = csv(json!([{ "name": "id" }, { "name": "n", "type": "integer" }]));
    let checked =
        convert(&with(&columns, json!({ "uniqueBy": ["id"], "onInvalidRow": "reject" })), "id,n\nA,x\nA,1\nA,2\n");
    assert_eq!(
        checked.has(&["/rows/0/n type", "/rows/2 uniqueBy"]).says("from line 3").rows(),
        [json!({ "id": "A", "n": 1 })]
    );
}

#[test]
fn utf8_under_a_legacy_encoding_is_a_finding_unless_it_is_mended() {
    let profile = |encoding: &str, actions: Value| {
        with(&csv(json!([{ "name": "name", "actions": actions }, { "name": "city" }])), json!({ "encoding": encoding }))
    };
    for encoding in ["windows-1252", "ISO-8859-1", "windows-1251", "IBM850"] {
        check(&profile(encoding, json!([])), "name,city\nJosé,Bonn\n").has(&["encoding"]).says("the file is UTF-8");
    }
    let mending = profile("windows-1252", json!([{ "rule": "toUTF8" }]));
    assert_eq!(convert(&mending, "name,city\nJosé,Bonn\n").has(&[]).rows()[0]["name"], "José");
    check(&mending, "name,city\nJosé,Köln\n").has(&["encoding"]);
    for genuine in [&b"NESTL\xc9\xae,Bonn"[..], b"\xc3\xa9,K\xf6ln", b"Li,Caf\xe9"] {
        check(&profile("windows-1252", json!([])), [b"name,city\n", genuine].concat()).has(&[]);
    }
    check(&profile("GBK", json!([])), b"name,city\n\xc5\xae,\xd0\xa1\xd1\xa7\n").has(&[]);
    check(&profile("GBK", json!([])), "name,city\nJosé,Bonn\n").has(&["encoding"]);
    let json = json!({ "format": "json", "encoding": "windows-1252", "schema": { "type": "string" } });
    check(&json, "\"José\"").has(&["encoding"]);
}
