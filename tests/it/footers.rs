//! What stands below the records.

use crate::support::*;

const TABLE: &str = "firm,city,day,amount\nAcme,Bonn,2027-01-04,1000.00\nLi,Rome,2027-01-05,328.25\n";
const NOTES: &str = "\n\"Figures are provisional\" and may change, as ever\nDate downloaded 05/01/2027\n";

fn profile(keys: Value) -> Value {
    let columns = json!([{ "name": "firm" }, { "name": "city" }, { "name": "day", "type": "date" }, { "name": "amount", "type": "decimal" }]);
    with(&csv(columns), keys)
}

#[track_caller]
fn assert_has_two_rows(profile: &Value, data: impl AsRef<[u8]>) {
    let checked = convert(profile, data);
    assert_eq!((checked.has(&[]).rows().len(), checked.messages()), (2, String::new()));
}

#[test]
fn a_last_row_of_totals_is_a_finding() {
    let untyped = csv(json!([{ "name": "firm" }, { "name": "city" }, { "name": "day" }, { "name": "amount" }]));
    for last in [
        "Total,,,1328.25",
        "\"TOTAL:\",\"\",\"\",\"1,328.25\"\r\n\r\n,,,\r\n",
        ",,Summe,1328.25\n",
        "Итого,1328.25\n",
        "Total USD,,,1328.25\n",
        "Total (2 items),,,1328.25\n",
        "Total for January,,,1328.25\n",
        "Total December,,,1328.25\n",
        "Dec. 2026 Grand Total,,,1328.25\n",
        "Invoice total incl. VAT,,,1328.25\n",
        "合計,,2,$1328.25\n\x1a",
    ] {
        for profile in [&profile(json!({})), &untyped] {
            check(profile, format!("{TABLE}{last}")).has(&["/rows/2 footer"]).says(r#""footer": {"lines": 1}"#);
        }
        assert_has_two_rows(&profile(json!({ "footer": { "lines": 1 } })), format!("{TABLE}{last}"));
    }
    let set_aside = convert(&profile(json!({ "onInvalidRow": "reject" })), format!("{TABLE}Total,,,1328.25\n"));
    assert_eq!((set_aside.rows().len(), &set_aside.rejected[0]["raw"]), (2, &json!("Total,,,1328.25")));
}

#[test]
fn a_firm_named_total_is_data() {
    for last in [
        "Total,Paris,,5\n",
        "Total,,2027-01-06,5\n",
        "Total,,,5\nWu,,,1\n",
        "Totalcare,,,5\n",
        "Total Energies,,,5\n",
        "Total Sales Ltd,,,5\n",
        "Jan Soma,,,5\n",
        "Wu,\"x\nTotal\",,5\n",
    ] {
        check(&profile(json!({})), format!("{TABLE}{last}")).has(&[]);
    }
    check(&profile(json!({ "footer": false })), format!("{TABLE}Total,,,5\n")).has(&[]);
    check(&csv(json!([{ "name": "firm" }])), "firm\nShell\nTotal\n").has(&[]);
    let listed = csv(json!([{ "name": "kind", "enum": ["Net", "Total"] }, { "name": "sum", "type": "decimal" }]));
    check(&listed, "kind,sum\nNet,1\nTotal,2\n").has(&[]);
}

#[test]
fn a_padded_note_hides_no_row_of_totals() {
    let data = format!("{TABLE}Total,,,1328.25\nDate downloaded 05/01/2027,,,\n");
    check(&profile(json!({})), &data).has(&["/rows/2 footer"]).says(r#"{"lines": 2}"#);
    check(&profile(json!({ "footer": { "from": "Date" } })), &data).has(&["/rows/2 footer"]).says("widen the pattern");
    assert_has_two_rows(&profile(json!({ "footer": { "from": "Total" } })), &data);
}

#[test]
fn notes_below_the_rows_are_one_finding_until_the_profile_states_them() {
    let data = format!("{TABLE}{NOTES}");
    let checked = check(&profile(json!({})), &data);
    assert_eq!(checked.has(&["/rows/2 footer"]).says(r#"{"lines": 2}"#).report["findings"][0]["line"], 5);
    check(&profile(json!({ "footer": { "lines": 1 } })), &data).has(&["/rows/2 footer"]).says(r#"{"lines": 2}"#);
    for footer in [json!({ "lines": 2 }), json!({ "from": "Figures|Total" })] {
        assert_has_two_rows(&profile(json!({ "footer": footer })), &data);
    }
    let mails = csv(json!([{ "name": "mail", "type": "email" }, { "name": "count", "type": "integer" }]));
    check(&mails, "mail,count\na@example.org,1\nnot an address,10\n").has(&["/rows/1/mail type"]);
    // A record that has lost its end is no note.
    check(&profile(json!({})), format!("{TABLE}Acme Ltd,Bonn\n")).has(&["/rows/2 columns"]);
}

#[test]
fn a_stated_footer_hides_no_record() {
    let from = profile(json!({ "footer": { "from": "End of" } }));
    let notes = "A remark\n".repeat(100_000);
    assert_has_two_rows(&from, format!("{TABLE}End of report\n{notes}"));
    assert_has_two_rows(&from, TABLE.replace("Rome", "\"Rome\nEnd of the road\""));
    check(&from, format!("{TABLE}End of report\n{notes}Wu,Oslo,,1\n")).has(&["footer"]).says("line 100005");
    check(&from, format!("{TABLE}End of Days Ltd,Oslo,2027-01-06,1\n")).has(&[]).says("reads as a record");

    let counted = profile(json!({ "footer": { "lines": 1 } }));
    check(&counted, TABLE).has(&[]).says("the footer may be missing");
    check(&counted, format!("{TABLE}Wu,Os{}", "\0".repeat(600))).has(&["nul"]);
}

#[test]
fn fixed_width_files_have_footers_too() {
    let columns = json!([{ "name": "firm", "start": 1, "length": 8 }, { "name": "sum", "start": 9, "length": 6, "type": "decimal" }]);
    let fixed = json!({ "format": "fixed-width", "columns": columns });
    let data = "Acme      1.50\nLi        2.00\nTOTAL     3.50\n*** END OF REPORT ***\n";
    check(&fixed, data).has(&["/records/2 footer"]).says(r#"{"lines": 2}"#);
    assert_has_two_rows(&with(&fixed, json!({ "footer": { "from": "TOTAL " } })), data);
}
