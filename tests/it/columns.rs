//! Column types and constraints, and the rules across fields and records.

use crate::support::*;

/// Checks each value in a column `v`, and returns the keyword that it breaks, or nothing.
fn verdicts(column: &Value, values: &[&str]) -> Vec<String> {
    let profile =
        with(&csv(json!([{ "name": "k" }, with(column, json!({ "name": "v" }))])), json!({ "delimiter": "|" }));
    let faults =
        check(&profile, values.iter().fold("k|v\n".to_owned(), |text, value| format!("{text}k|{value}\n"))).faults();
    assert!(faults.iter().all(|fault| fault.starts_with("/rows/")), "{faults:?}");
    let of_row = |row| {
        faults.iter().filter_map(|fault| fault.strip_prefix(&format!("/rows/{row}/v "))).collect::<Vec<_>>().join("+")
    };
    (0..values.len()).map(of_row).collect()
}

#[test]
fn each_rule_passes_the_good_and_names_the_bad() {
    let nines = "9".repeat(38);
    for (column, good, keyword, bad) in [
        (
            json!({ "type": "integer" }),
            &["0", "-7", "+007", &nines, ""][..],
            "type",
            &["1.5", "3.0", "1e3", "1 000", "٣", "-", &"9".repeat(39)][..],
        ),
        (json!({ "type": "decimal" }), &["1", "-.5", "0.10"], "type", &["1,5", "NaN", "1.2.3", "1."]),
        (json!({ "type": "decimal", "maxDecimals": 2 }), &["1.23", "5"], "maxDecimals", &["1.234"]),
        (json!({ "type": "decimal", "minimum": 0.1 }), &["0.1", "0.10"], "minimum", &["0.09999999999999999999"]),
        (json!({ "type": "decimal", "impliedDecimals": 2, "maximum": 123.45 }), &["12345"], "maximum", &["12346"]),
        (
            json!({ "type": "decimal", "decimalSeparator": ",", "groupSeparator": ".", "unit": "€" }),
            &["1.000", "3.600,00\u{a0}€", "€5"],
            "type",
            &["1.5", "5 $"],
        ),
        (json!({ "type": "boolean" }), &["TRUE", "no", "Y", "0"], "type", &["ja", "2", "truee"]),
        (json!({ "type": "boolean", "format": ["J", "N"] }), &["J", "N"], "type", &["Y"]),
        (
            json!({ "type": "date" }),
            &["2028-02-29"],
            "type",
            &["2027-02-29", "2027-1-5", "05.01.2027", "2027-01-05 00:00"],
        ),
        (
            json!({ "type": "date", "format": ["dd.MM.yy", "yyyyMMdd"], "minimum": "2027-01-01" }),
            &["01.01.27", "20270101"],
            "minimum",
            &["31.12.26"],
        ),
        (json!({ "type": "time", "maximum": "17:00" }), &["17:00:00", "08:15"], "maximum", &["17:00:00.001"]),
        (
            json!({ "type": "datetime" }),
            &["2027-01-05T06:30:00Z", "2027-01-05 06:30:00.5+01:00"],
            "type",
            &["2027-01-05", "2027-01-05T24:00:00"],
        ),
        (json!({ "type": "email" }), &["ops@example.org"], "type", &["ops@example", "a b@example.org"]),
        (
            json!({ "type": "uuid" }),
            &["123E4567-e89b-12d3-a456-426614174000"],
            "type",
            &["123e4567e89b12d3a456426614174000"],
        ),
        (json!({ "type": "iban" }), &["DE89 3704 0044 0532 0130 00"], "type", &["DE88370400440532013000"]),
        (json!({ "type": "aba" }), &["021000021"], "type", &["021000020", "21000021"]),
        (json!({ "required": true, "missingValues": ["n/a"] }), &["x", "\" \""], "required", &["", "  ", "n/a"]),
        (json!({ "minLength": 2 }), &["😀😀", ""], "minLength", &["😀"]),
        (json!({ "maxLength": 2, "trim": false }), &["éé"], "maxLength", &["ab "]),
        (json!({ "pattern": "\\d{2}" }), &["12"], "pattern", &["123", "١٢"]),
        (json!({ "enum": ["EUR", "USD"] }), &["EUR"], "enum", &["eur"]),
        (json!({ "type": "decimal", "const": 1.5 }), &["1.50"], "const", &["1.51"]),
    ] {
        assert_eq!(verdicts(&column, good), vec![""; good.len()], "{column}");
        assert_eq!(verdicts(&column, bad), vec![keyword; bad.len()], "{column}");
    }
}

#[test]
fn a_cause_that_the_rows_share_is_named_once() {
    for (kind, value, cause) in [
        ("decimal", "12,5", "decimal comma"),
        ("decimal", "1.234,50", "group separator"),
        ("integer", "3.0", "saved with decimals"),
        ("integer", "1.23E+15", "scientific notation"),
        ("date", "31.01.2027", "written as dd.MM.yyyy"),
        ("date", "01/02/2027", "dd/MM/yyyy or MM/dd/yyyy"),
        ("integer", "NULL", "missingValues"),
        ("integer", "7\u{a0}", "U+00A0"),
    ] {
        let checked = check(
            &csv(json!([{ "name": "k" }, { "name": "v", "type": kind }])),
            format!("k;v\n{}", format!("k;{value}\n").repeat(3)),
        );
        assert_eq!(
            (&checked.report["findingCount"], checked.messages().matches(cause).count()),
            (&json!(3), 1),
            "{}",
            checked.messages()
        );
    }
}

#[test]
fn a_finding_has_its_paths_and_its_physical_line() {
    let checked = check(
        &csv(json!([{ "name": "note" }, { "name": "a/b~", "type": "integer" }])),
        "note,a/b~\n\"two\r\nlines\",1\n\nx,three\n",
    );
    let finding = json!({
        "instancePath": "/rows/1/a~1b~0", "schemaPath": "/columns/a~1b~0/type", "keyword": "type",
        "message": "line 5, column a/b~: 'three' is not an integer", "line": 5
    });
    assert_eq!(
        (&checked.report["findings"], &checked.report["findingsByRule"]),
        (&json!([finding]), &json!({ "/columns/a~1b~0/type": 1 }))
    );
}

#[test]
fn a_report_lists_the_first_thousand_and_counts_all() {
    let report = check(
        &csv(json!([{ "name": "v", "type": "integer" }])),
        format!("v\n{}", format!("{}\n", "x".repeat(300)).repeat(2500)),
    )
    .report;
    assert_eq!(
        (report["findings"].as_array().unwrap().len(), &report["findings"][999]["line"], &report["findingCount"]),
        (1000, &json!(1001), &json!(2500))
    );
    assert_says(&report["findings"][0]["message"], &format!("'{}…'", "x".repeat(100)));
}

#[test]
fn a_warning_changes_no_status_and_a_secret_is_masked_everywhere() {
    let warned = check(&csv(json!([{ "name": "v", "maxLength": 1, "severity": "warning" }])), "v\nlong\n");
    assert_eq!(
        (&warned.report["status"], &warned.report["warnings"][0]["keyword"]),
        (&json!("VALID"), &json!("maxLength"))
    );

    let copy = json!({ "name": "copy", "computed": true, "maxLength": 1, "actions": [{ "rule": "concatFields", "fields": ["pin"], "delimiter": "" }] });
    let profile = with(
        &csv(json!([{ "name": "pin", "sensitive": true, "maxLength": 1 }, { "name": "other" }, copy])),
        json!({ "uniqueBy": ["pin"], "checks": [{ "name": "same", "compare": ["pin", "==", "other"] }] }),
    );
    for data in ["pin,other\nhunter2,x\nhunter2,y\n", "hunter2,x\n", "hunter2,other\n"] {
        let report = check(&profile, data).report;
        assert!(report["valid"] == false && !report.to_string().contains("hunter2"), "{report}");
    }
}

#[test]
fn checks_hold_across_fields() {
    let profile = with(
        &csv(
            json!([{ "name": "country" }, { "name": "state" }, { "name": "ordered", "type": "date" }, { "name": "shipped", "type": "date", "format": "d.M.yyyy" }]),
        ),
        json!({ "checks": [
            { "name": "stateInUS", "when": { "country": { "const": "US" } }, "then": { "state": { "required": true } } },
            { "name": "shipsAfterOrder", "compare": ["shipped", ">=", "ordered"] }
        ] }),
    );
    let checked = check(
        &profile,
        "country,state,ordered,shipped\nUS,,,\n,,2027-01-10,9.1.2027\nDE,,2027-01-10,10.1.2027\nUS,NY,soon,1.1.2027\n",
    );
    checked.has(&["/rows/0 check", "/rows/1 check", "/rows/3/ordered type"]);
    assert_eq!(checked.report["findings"][1]["schemaPath"], "/checks/shipsAfterOrder");
}

#[test]
fn a_key_repeats_by_value_and_its_parts_do_not_run_together() {
    let profile = with(
        &csv(json!([{ "name": "a" }, { "name": "b" }, { "name": "n", "type": "integer" }])),
        json!({ "uniqueBy": ["a", "b", "n"] }),
    );
    check(&profile, "a,b,n\nab,c,1\na,bc,1\nab,c,01\n").has(&["/rows/2 uniqueBy"]).says("repeated from line 2");
}

#[test]
fn a_lookup_is_read_with_the_profile() {
    let site = Site::new("");
    site.write("codes.csv", "\u{feff}label;Code\r\nGermany;DE\r\n\r\nFrance;FR\r\n");
    let profile = csv(json!([{ "name": "v", "lookup": { "file": site.path("codes.csv"), "column": "code" } }]));
    check(&profile, "v\nDE\nFR\nXX\n").has(&["/rows/2/v lookup"]);
}

#[test]
fn a_condition_with_its_own_type_reads_the_text_anew() {
    for (column, own, value) in [
        ("date", json!({ "type": "date", "format": "dd.MM.yyyy" }), "2021-12-31"),
        ("decimal", json!({ "type": "integer" }), "1e2"),
        ("boolean", json!({ "type": "boolean", "format": ["Y", "N"] }), "true"),
    ] {
        let keys = json!({ "uniqueBy": ["a"], "checks": [{ "name": "w", "then": { "a": own } }] });
        check(&with(&csv(json!([{ "name": "a", "type": column }])), keys), format!("a\n{value}\n"))
            .has(&["/rows/0 check"]);
    }
}
