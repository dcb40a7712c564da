//! Exports whose columns, or whose rows' widths, are not always the same.

use crate::support::*;

fn payments(keys: Value) -> Value {
    let columns = json!([
        { "name": "Date", "aliases": ["Booked"], "required": true },
        { "name": "Text", "optional": true },
        { "name": "Debit", "type": "decimal" }
    ]);
    with(&csv(columns), keys)
}

fn either_way() -> [Value; 2] {
    [payments(json!({})), payments(json!({ "header": ["Date", "Text", "Debit"] }))]
}

#[track_caller]
fn output(profile: &Value, data: &str) -> String {
    check_as(profile, "data", data, Some("out.csv")).has(&[]).output.clone().unwrap()
}

#[test]
fn only_the_header_or_only_the_rows_may_end_in_a_delimiter() {
    let clean = "Date,Text,Debit\n14/01/2027,TEA,3.20\n15/01/2027,BUN,\n";
    for profile in either_way() {
        assert_eq!(output(&profile, &clean.replacen('\n', ",\n", 1)), clean);
        assert_eq!(output(&profile, &clean.replace('\n', ",\n").replacen(",\n", "\n", 1)), clean);
        check(&profile, format!("{clean}16/01/2027,TEA, BUN,\n")).has(&["/rows/2 columns"]);
    }
}

#[test]
fn a_column_may_be_renamed_or_missing_and_the_output_keeps_its_shape() {
    for profile in either_way() {
        assert_eq!(output(&profile, "Booked,Debit\n14/01/2027,3.20\n"), "Date,Text,Debit\n14/01/2027,,3.20\n");
        check(&profile, "Booked,Debit\n,3.20\n").has(&["/rows/0/Date required"]);
        check(&profile, "Date,Text\n").has(&["header"]).says("the header lacks 'Debit'");
    }
    check(&payments(json!({})), "Date,Booked,Debit\n").has(&["header"]).says("twice");
    check(&payments(json!({ "header": false })), "").has(&["profile error"]).says("aliases and optional");
}

#[test]
fn an_optional_column_is_not_ignored_silently_for_its_spelling() {
    let optional = |name| json!({ "name": name, "optional": true });
    let columns = json!([{ "name": "id" }, optional("net_price"), optional("address2"), optional("rate")]);
    for header in [json!({}), json!({ "header": ["id", "net_price", "address2", "rate"] })] {
        let profile = with(&with(&csv(columns.clone()), header), json!({ "extraColumns": "ignore" }));
        for name in ["Net Price", "netPrice", "net_pirce", "net_prices", "net_prce"] {
            let warning = format!("line 1: the column '{name}' is ignored, and 'net_price' is read as empty");
            check(&profile, format!("id,{name}\n1,2\n")).has(&[]).says(&warning);
        }
        assert_eq!(check(&profile, "id,address3,date,gross_price,net_prize,net_price %\n1,2,3,4,5,6\n").messages(), "");
    }
}

#[test]
fn a_repeated_name_goes_to_the_columns_that_answer_to_it_in_order() {
    let columns = json!([{ "name": "row", "aliases": [""] }, { "name": "net", "aliases": ["EUR"] }, { "name": "tax", "aliases": ["EUR"] }]);
    for keys in [json!({}), json!({ "header": ["", "EUR", "EUR"] })] {
        assert_eq!(output(&with(&csv(columns.clone()), keys), ",EUR,EUR\n1,100,19\n"), "row,net,tax\n1,100,19\n");
    }
}

#[test]
fn rows_may_be_short_or_long_where_the_profile_says_so() {
    let data = "Date,Text,Debit\n1,a\n2,b,3,x\n";
    for profile in either_way() {
        check(&with(&profile, json!({ "shortRecords": "pad" })), data).has(&["/rows/1 columns"]);
        check(&with(&profile, json!({ "extraColumns": "ignore" })), data)
            .has(&["/rows/0 columns"])
            .says("must be in quotes");
        let lenient = with(&profile, json!({ "shortRecords": "pad", "extraColumns": "ignore" }));
        assert_eq!(output(&lenient, data), "Date,Text,Debit\n1,a,\n2,b,3\n");
    }
    let segments = with(&crate::batch::batches(), json!({ "shortRecords": "pad", "extraColumns": "ignore" }));
    check(&segments, "H,1,x,y\nD\nT,1,1\n").has(&[]);
}
