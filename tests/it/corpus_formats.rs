//! Other people's workbooks, EDI interchanges and sets, from the folder that `INTAKED_CORPUS` names.

use crate::corpus::data;
use crate::support::*;

fn sheet(name: &str, columns: &[&str], more: Value) -> Checked {
    let columns: Vec<_> = columns.iter().map(|name| json!({ "name": name })).collect();
    let profile = with(&json!({ "format": "excel", "header": false, "columns": columns }), more);
    convert(&profile, data(&format!("workbooks/{name}")))
}

#[track_caller]
fn column_a(checked: &Checked) -> Vec<Value> {
    checked.has(&[]).rows().iter().map(|row| row["a"].clone()).collect()
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn twin_workbooks_hold_the_same_dates() {
    for name in ["date.xlsx", "date.xlsb", "date.xls", "date_1904.xlsx", "date_1904.xlsb", "date_1904.xls"] {
        assert_eq!(column_a(&sheet(name, &["a", "b"], json!({}))), ["2021-01-01", "2021-01-02", "255:10:10"], "{name}");
    }
    let moments = ["2021-01-01", "2021-01-01T10:10:10", "10:10:10"];
    assert_eq!(column_a(&sheet("date.ods", &["a", "b"], json!({})))[..3], moments);
    assert_eq!(column_a(&sheet("date_iso.xlsx", &["a"], json!({ "footer": false })))[..3], moments);
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn workbooks_with_quirks_are_read() {
    for ending in ["xlsx", "xlsb", "xls", "ods"] {
        let rows = column_a(&sheet(&format!("any_sheets.{ending}"), &["a", "b"], json!({})));
        assert_eq!(rows[..3], ["1", "3", "5"], "{ending}");
    }
    for name in ["merge_cells.xlsx", "merge_cells.xls"] {
        let rows = sheet(name, &["a", "b", "c"], json!({})).has(&[]).rows();
        assert_eq!(rows[0], json!({ "a": "Row Merge", "b": null, "c": "Not Merged" }));
    }
    assert_eq!(column_a(&sheet("has_x000D_inline.xlsx", &["a"], json!({}))), ["ABC\r\nDEF"]);
    assert_eq!(column_a(&sheet("inlineStr_cdata.xlsx", &["a", "b"], json!({}))), ["Hello CDATA", "12345"]);
    let first = |name| column_a(&sheet(name, &["a"], json!({ "extraColumns": "ignore", "sheet": 1 }))).remove(0);
    assert_eq!(first("richtext-namespaced.xlsx"), "inline string\nLine 2\nLine 3");
    assert!(first("strict_iso_paths.xlsx").is_string());

    let rows = sheet("temperature-in-middle.xlsx", &["label", "value"], json!({ "header": null })).has(&[]).rows();
    assert_eq!(rows[0], json!({ "label": "celsius", "value": "22.2222" }));
    let rows = sheet("header-row.xlsx", &["Columns", "Column A", "Column B", "Column C"], json!({ "header": null }));
    assert_eq!(rows.has(&[]).rows()[0]["Column C"], "3");

    let errors = sheet("errors.xlsx", &["a"], json!({ "footer": false }));
    assert_eq!(errors.says("#DIV/0!").says("#N/A").report["findingCount"], 7);
    sheet("pass_protected.xlsx", &["a"], json!({})).has(&["malformed error"]).says("password");
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn edi_counts_hold_but_for_one() {
    let checked = |profile, name| check(&shipped_profile(profile), data(&format!("edi/{name}.edi")));
    for name in ["invoice810_po850_dual", "simple810", "simple997-multiple-interchanges"] {
        checked("x12.json", name).has(&[]);
    }
    checked("edifact.json", "invoic_d93a_una").has(&[]);
    checked("edifact.json", "invoic_d97b").has(&[]);
    checked("edifact.json", "orders-with-group").has(&["/rows/19/segments equals"]).says("'21'").says("'18'");
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn a_transit_feed_has_no_broken_reference() {
    let feed = |short_records: &str, trip_key: &str| {
        let member = |name: &str, columns: &[&str]| {
            let columns = columns.iter().map(|name| json!({ "name": name })).collect();
            let keys = json!({ "extraColumns": "ignore", "shortRecords": short_records });
            json!({ "match": name, "profile": with(&csv(columns), keys) })
        };
        let reference = |from, column, to, key| json!({ "from": from, "columns": [column], "to": to, "keys": [key] });
        let profile = json!({ "format": "set", "extraMembers": "ignore", "members": [
            member("routes.txt", &["route_id"]),
            member("stops.txt", &["stop_id"]),
            member("trips.txt", &["route_id", "trip_id"]),
            member("stop_times.txt", &["trip_id", "stop_id"]),
        ], "references": [
            reference("trips.txt", "route_id", "routes.txt", "route_id"),
            reference("stop_times.txt", "trip_id", "trips.txt", trip_key),
            reference("stop_times.txt", "stop_id", "stops.txt", "stop_id"),
        ] });
        check(&profile, data("gtfs/sample-feed-1.zip"))
    };
    assert_eq!(feed("pad", "trip_id").has(&[]).report["members"].as_array().unwrap().len(), 11);
    feed("reject", "trip_id").says("stop_times.txt, line").says("5");
    feed("pad", "route_id").says("'AB1' is no route_id");
}
