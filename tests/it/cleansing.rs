//! Actions, rejected rows, outputs and pipeline configs.

use crate::support::*;

/// What `actions` make of each value: the new one, `!` for a failure, and `?` after it for a warning.
pub fn cleansed(profile_keys: &Value, actions: &Value, values: &[&str]) -> Vec<String> {
    let profile = with(
        &csv(json!([{ "name": "k" }, { "name": "v", "actions": actions }])),
        with(profile_keys, json!({ "onInvalidRow": "reject" })),
    );
    let rows = values.iter().enumerate().map(|(index, value)| format!("{index},\"{}\"\n", value.replace('"', "\"\"")));
    let checked = convert(&profile, format!("k,v\n{}", rows.collect::<String>()));
    let (rows, warnings) = (checked.rows(), checked.report["warnings"].to_string());
    assert_eq!(rows.len() + checked.rejected.len(), values.len());
    let result = |index: usize| {
        let value = rows
            .iter()
            .find(|row| row["k"] == *index.to_string())
            .map_or("!", |row| row["v"].as_str().unwrap_or_default());
        format!("{value}{}", if warnings.contains(&format!("/rows/{index}/v")) { "?" } else { "" })
    };
    (0..values.len()).map(result).collect()
}

#[test]
fn each_rule_does_what_it_says() {
    let (nines, today) = ("9".repeat(38), jiff::ZonedDateTime::now().date().to_string());
    for (action, cases) in [
        (json!({ "rule": "toUpperCase" }), &[("straße", "STRASSE"), ("i", "I")][..]),
        (json!({ "rule": "toLowerCase" }), &[("ΟΔΟΣ É", "οδος é"), ("AB", "ab")]),
        (
            json!({ "rule": "toUTF8" }),
            &[("JosÃ©", "José"), ("José", "José"), ("â‚¬", "€"), ("â\u{82}¬", "€"), ("東京", "東京")],
        ),
        (
            json!({ "rule": "formatInteger" }),
            &[("$1,234", "1234"), ("-12 pcs", "-12"), ("406.0", "406"), ("1.234.567", "1234567"), ("007", "007")],
        ),
        (
            json!({ "rule": "formatInteger" }),
            &[
                ("12.50", "!"),
                ("19,2", "!"),
                ("1.000", "!"),
                ("1.23E+15", "!"),
                ("5k", "!"),
                ("1 1/2", "!"),
                ("drei", "!"),
            ],
        ),
        (
            json!({ "rule": "formatAmount" }),
            &[
                ("1,234.56", "1234.56"),
                ("1.234,56", "1234.56"),
                ("1 234,56 €", "1234.56"),
                ("Rs.1,23,456.7", "123456.7"),
            ],
        ),
        (
            json!({ "rule": "formatAmount" }),
            &[
                ("(12.50)", "-12.50"),
                ("12.50-", "-12.50"),
                ("0.125", "0.125"),
                ("12,-", "12"),
                ("1,234", "!"),
                ("1.234", "!"),
            ],
        ),
        (
            json!({ "rule": "formatAmount" }),
            &[
                ("1,2,3", "!"),
                ("10-20", "!"),
                ("12.50 CR", "!"),
                ("DR 12.50", "!"),
                ("12,50 S", "!"),
                ("2 grand", "!"),
                ("<5", "!"),
                ("5½", "!"),
                ("\u{2011}12.50", "-12.50"),
                ("5%", "!"),
                (&format!("{nines}9"), "!"),
            ],
        ),
        (
            json!({ "rule": "formatAmount", "decimalSeparator": "," }),
            &[("1,234", "1.234"), ("1.234", "1234"), ("12.50", "!")],
        ),
        (json!({ "rule": "removeNonNumeric" }), &[("-12.50", "1250"), ("é٣", "")]),
        (json!({ "rule": "removeSpecialCharacters" }), &[("Jose\u{301} & 東京-1!", "Jose\u{301}  東京1")]),
        (json!({ "rule": "emptyIfRegexMatch", "pattern": "n/a|é" }), &[(" n/a ", ""), ("é", ""), ("n/a!", "n/a!")]),
        (json!({ "rule": "isAlpha" }), &[("azAZ", "azAZ"), ("é", "!"), ("a b", "!")]),
        (json!({ "rule": "matchesRegex", "pattern": "\\d+" }), &[("12", "12"), ("12a", "!"), ("٣", "!")]),
        (json!({ "rule": "isNumeric" }), &[("-1.5", "-1.5"), ("007", "007"), ("1e3", "!"), ("٣", "!"), ("1,5", "!")]),
        (
            json!({ "rule": "isValidDate" }),
            &[("2028-02-29", "2028-02-29"), ("2027-02-29", "!"), ("2027-01-32", "!"), ("２027-01-01", "!")],
        ),
        (json!({ "rule": "isMinLength", "length": 2 }), &[("éé", "éé"), ("é", "!")]),
        (json!({ "rule": "isMaxLength", "length": 2 }), &[("éé", "éé"), ("ééé", "!")]),
        (json!({ "rule": "isNotFutureDate" }), &[(&today, &today), ("9999-01-01", "!"), ("é", "!")]),
        (
            json!({ "rule": "dateIsAfter", "date": "2027-01-31", "format": "d.M.yyyy" }),
            &[("1.2.2027", "1.2.2027"), ("31.1.2027", "!"), ("é", "!")],
        ),
        (json!({ "rule": "sum", "value": 0.2 }), &[("0.1", "0.3"), ("é", "!"), (&nines, "!")]),
        (json!({ "rule": "subtractValue", "value": "1" }), &[("0.5", "-0.5"), ("é", "!"), (&format!("-{nines}"), "!")]),
        (json!({ "rule": "divideValue", "value": 3 }), &[("1.5", "0.5"), ("2", "0.6666666667"), ("é", "!")]),
        (json!({ "rule": "divideValue", "value": 8, "decimals": 2 }), &[("1", "0.12"), ("3", "0.38")]),
        (json!({ "rule": "divideValue", "value": 0 }), &[("7", "7?")]),
        (json!({ "rule": "replaceRegex", "pattern": "(\\d)", "replacement": "$1x$" }), &[("é1 2", "é1x$ 2x$")]),
        (
            json!({ "rule": "transformDate", "from": "yyyy-MM-dd", "to": "MM/dd/yyyy" }),
            &[("2027-01-31", "01/31/2027"), ("2027-02-30", "!"), ("01/31/2027", "!")],
        ),
    ] {
        // All of these pass over an empty value.
        let (values, expected): (Vec<&str>, Vec<&str>) = cases.iter().copied().chain([("", "")]).unzip();
        assert_eq!(cleansed(&json!({}), &json!([action]), &values), expected, "{action}");
    }
    assert_eq!(
        cleansed(&json!({}), &json!([{ "rule": "addValueIfNullOrEmpty", "value": "é" }]), &["", " ", "x"]),
        ["é", "é", "x"]
    );
}

#[test]
fn actions_run_in_sequence_and_separators_describe_the_input_only() {
    let actions = json!([{ "rule": "isAlpha", "sequence": 2 }, { "rule": "removeSpecialCharacters", "sequence": 1 }]);
    assert_eq!(cleansed(&json!({}), &actions, &["a-b"]), ["ab"]);
    let german = json!({ "decimalSeparator": ",", "groupSeparator": "." });
    assert_eq!(cleansed(&german, &json!([{ "rule": "formatInteger" }]), &["1.000"]), ["1000"]);
    assert_eq!(
        cleansed(&german, &json!([{ "rule": "sum", "value": 0.125 }, { "rule": "sum", "value": 1 }]), &["1.000,5"]),
        ["1001.625"]
    );
}

#[test]
fn rules_that_read_other_fields_see_their_final_values() {
    let profile = csv(json!([
        { "name": "label", "actions": [{ "rule": "concatFields", "fields": ["label", "b", "sum"], "delimiter": "–" }] },
        { "name": "sum", "computed": true, "type": "decimal", "actions": [{ "rule": "sumFields", "fields": ["a", "b"] }] },
        { "name": "a", "actions": [{ "rule": "formatAmount" }] },
        { "name": "b" },
        { "name": "rest", "actions": [{ "rule": "subtractFields", "fields": ["a"] }] }
    ]));
    let checked = check_as(
        &profile,
        "data",
        format!("label;a;b;rest\nx;1,5 €;2;10\n;;;0\né;1;zwei;\nx;1;{};\n", "9".repeat(38)),
        Some("out.csv"),
    );
    assert_eq!(checked.output.as_deref(), Some("label;sum;a;b;rest\nx–2–3.5;3.5;1.5;2;8.5\n0;0;;;0\n"));
    checked.has(&["/rows/2/sum sumFields", "/rows/3/sum sumFields"]).says("'zwei' in 'b' is no number");
    assert_eq!(checked.report["findings"][0]["schemaPath"], "/columns/sum/actions/0");
}

#[test]
fn a_pipeline_config_passes_over_what_its_rules_cannot_read() {
    let config = json!({ "fields_config": [
        { "name": "day", "actions": [{ "rule": "transformDate", "from": "yyyy-MM-dd", "to": "MM/dd/yyyy" }] },
        { "name": "sum", "actions": [{ "rule": "sumFields", "fields": ["more"] }] },
    ] });
    let checked = check_as(&config, "data", "day,sum,more\nsoon,1,two\n", Some("out.csv"));
    assert_eq!(checked.has(&[]).output.as_deref(), Some("day,sum,more\nsoon,1,two\n"));
    checked.says("was left as it is").says("was left out");
}

#[test]
fn a_pipeline_header_in_another_order_is_not_read_as_a_row() {
    let metadata = json!([{ "name": "id", "index": 0 }, { "name": "shop", "index": 1 }]);
    for header in ["id,shop", "id,sh"] {
        let config = json!({ "header": header, "metadata": metadata, "fields_config": [] });
        check(&config, "shop,id\nWeb,7\n").has(&["header"]).says("in another order");
    }
}

#[test]
fn no_row_vanishes() {
    let profile = with(
        &csv(json!([{ "name": "id", "sensitive": true }, { "name": "n", "type": "integer" }])),
        json!({ "onInvalidRow": "reject", "uniqueBy": ["id"] }),
    );
    let checked = check_as(&profile, "data", "id,n\na,1\n\"b\nb\",x\na,2\nc\nd,4\n", Some("out.csv"));
    assert_eq!(checked.output.as_deref(), Some("id,n\na,1\nd,4\n"));
    let rejected: Vec<_> =
        checked.rejected.iter().map(|row| json!([row["line"], row["raw"], row["findings"][0]["keyword"]])).collect();
    assert_eq!(json!(rejected), json!([[3, "\"b\nb\",x", "type"], [5, "a,2", "uniqueBy"], [6, "c", "columns"]]));
    assert_eq!(
        checked.report["output"],
        json!({ "name": "out.csv", "size": 13, "sha256": sha256("id,n\na,1\nd,4\n"), "rows": 2 })
    );
}

#[test]
fn past_max_invalid_there_is_no_output() {
    let profile = |most| {
        with(&csv(json!([{ "name": "n", "type": "integer" }])), json!({ "onInvalidRow": "reject", "maxInvalid": most }))
    };
    for (most, is_written) in [(json!(1), true), (json!(0), false), (json!("25%"), true), (json!("24.9%"), false)] {
        assert_eq!(convert(&profile(most.clone()), "n\n1\n2\n3\nx\n").output.is_some(), is_written, "{most}");
    }
}

#[test]
fn json_lines_have_exact_types_and_csv_runs_no_formula() {
    let profile = csv(
        json!([{ "name": "n", "type": "decimal", "impliedDecimals": 2 }, { "name": "b", "type": "boolean" }, { "name": "s" }]),
    );
    let data = "n,b,s\n-012345678901234567890123,Y,=1+1\n,,+49 (30) 1\n";
    let lines =
        "{\"n\":-123456789012345678901.23,\"b\":true,\"s\":\"=1+1\"}\n{\"n\":null,\"b\":null,\"s\":\"+49 (30) 1\"}\n";
    assert_eq!(convert(&profile, data).output.as_deref(), Some(lines));
    let escaped = check_as(&profile, "data", data, Some("out.csv"));
    assert_eq!(
        escaped.says("formula").output.as_deref(),
        Some("n,b,s\n-123456789012345678901.23,Y,'=1+1\n,,+49 (30) 1\n")
    );
    let kept = with(&profile, json!({ "output": { "format": "csv", "delimiter": "|", "formulas": "keep" } }));
    assert_says(check_as(&kept, "data", data, Some("out.csv")).output.unwrap(), "|Y|=1+1");
}

fn pipeline(keys: Value) -> Value {
    let id = json!({ "name": "id", "required": true, "actions": [{ "rule": "toUpperCase", "sequence": 1 }, { "rule": "isAlpha", "sequence": 2 }] });
    with(&json!({ "delimiter": ",", "header": "index,Order", "fields_config": [id] }), keys)
}

#[test]
fn a_pipeline_config_maps_fields_by_index() {
    let dynamic =
        json!({ "name": "both", "actions": [{ "rule": "concatFields", "fields": ["id", "shop"], "delimiter": "/" }] });
    let mut profile = pipeline(json!({ "metadata": [{ "name": "shop", "index": 2 }, { "name": "id", "index": 1 }] }));
    profile["fields_config"].as_array_mut().unwrap().insert(0, dynamic);
    let data =
        "index,Order ID,shop,x\n0,a, \"Amazon.in, CO\" ,b\nindex,Order ID,shop,x\nindex,Orderly,s,x\n1,b2,s,x\n2,c,s\n";
    let checked = check_as(&profile, "data", data, Some("out.csv"));
    assert_eq!(
        checked.output.as_deref(),
        Some("shop,id,both\n\"Amazon.in, CO\",A,\"A/Amazon.in, CO\"\ns,ORDERLY,ORDERLY/s\n")
    );
    assert_eq!(checked.has(&["/rows/2/id isAlpha", "/rows/3 columns"]).report["records"]["skipped"], 2);
    check(&profile, "0,a,s\n").has(&[]).says("no line starts with the header");
}

#[test]
fn without_metadata_the_header_line_names_the_fields() {
    let checked = check_as(&pipeline(json!({ "header": "" })), "data", "n,id\n1,a\n", Some("out.csv"));
    assert_eq!(checked.has(&[]).output.as_deref(), Some("n,id\n1,A\n"));
    check(&pipeline(json!({})), "index,Order ID\n1,a\n").has(&["header"]).says("the header lacks 'id'");
}

#[test]
fn a_misspelt_header_is_quarantined_and_blocks_no_corrected_file() {
    let site = Site::new("profile = 'pipeline.json'\noriginals = 'originals'");
    site.write("pipeline.json", pipeline(json!({ "header": "" })).to_string());
    let _daemon = site.start();
    site.deliver("a.csv", "n,idd\n1,a\n");
    assert_eq!(site.await_events("delivery.", 1)["reason"], "invalid");
    site.deliver("a.csv", "n,id\n1,a\n");
    assert_eq!(site.await_events("delivery.", 2)["event"], "delivery.accepted");
}

#[test]
fn a_joined_number_keeps_its_value() {
    let join = |field| json!([{ "rule": "concatFields", "fields": [field], "delimiter": "" }]);
    let columns = json!([
        { "name": "a", "actions": [{ "rule": "formatAmount" }] },
        { "name": "b", "impliedDecimals": 2 },
        { "name": "c", "computed": true, "type": "decimal", "actions": join("a") },
        { "name": "d", "computed": true, "type": "decimal", "actions": join("b") }
    ]);
    let profile = with(&csv(columns), json!({ "decimalSeparator": ",", "groupSeparator": "." }));
    assert_eq!(
        convert(&profile, "a;b\n1,125;12345\n").rows(),
        [json!({ "a": "1.125", "b": 123.45, "c": 1.125, "d": 123.45 })]
    );
}
