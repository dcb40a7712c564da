//! Outputs whose values have their types: Parquet, and text with canonical values.

use std::process::Command;

use crate::support::*;

fn typed() -> Value {
    json!({ "format": "csv", "delimiter": ";", "columns": [
        { "name": "n", "type": "integer" },
        { "name": "amount", "type": "decimal", "maxDecimals": 4, "decimalSeparator": ",", "groupSeparator": "." },
        { "name": "paid", "type": "boolean", "format": ["J", "N"] },
        { "name": "day", "type": "date", "format": "dd.MM.yyyy" },
        { "name": "time", "type": "time" },
        { "name": "at", "type": "datetime" },
        { "name": "local", "type": "datetime", "format": "yyyyMMddHHmm" },
        { "name": "note" },
    ] })
}

const TYPED: &str = "n;amount;paid;day;time;at;local;note
-9223372036854775808;9999999999999999999999999999999999,9999;J;31.12.1969;00:00:00.000001;1969-12-31T23:59:59.999999-05:30;190001020304;=1+1 é
+007;-1.234,5;N;01.01.0001;23:59;2027-01-04 06:30:00Z;999912312359;\"a;\"\"b\"
;;;;;;;only
";

fn output(profile: &Value, keys: Value) -> Value {
    with(profile, json!({ "output": keys }))
}

fn one_column(column: Value) -> Value {
    csv(json!([{ "name": "k" }, with(&column, json!({ "name": "v" }))]))
}

/// The report of `validate`, and what the three readers agree that the Parquet file holds.
#[track_caller]
fn read_back(profile: &Value, data: impl AsRef<[u8]>) -> (Value, Value) {
    let site = Site::new("");
    site.write("profile.json", profile.to_string());
    site.write("data", data);
    let arguments = ["validate", "-p", "profile.json", "data", "--output", "out.parquet", "--report", "json"];
    let report = run(intaked().current_dir(site.path("")).args(arguments)).json();
    assert_eq!(report["output"]["sha256"], sha256(std::fs::read(site.path("out.parquet")).unwrap()));
    let mut python = Command::new(project("target/lint/bin/python"));
    let read = run(python.arg(project("tests/read_parquet.py")).arg(site.path("out.parquet"))).ok().json();
    assert!(read["polars"] == read["pyarrow"] && read["duckdb"] == read["pyarrow"], "{:.3000}", read.to_string());
    (report, read)
}

#[test]
#[ignore = "needs DuckDB, Polars and pyarrow"]
fn other_programs_read_each_type_back_exactly() {
    let read = read_back(&typed(), TYPED).1;
    let types = json!({
        "n": "int64", "amount": "decimal128(38, 4)", "paid": "bool", "day": "date32[day]", "time": "time64[us]",
        "at": "timestamp[us, tz=UTC]", "local": "timestamp[us]", "note": "string",
    });
    assert_eq!(read["types"], types);
    let rows = json!([
        { "n": i64::MIN, "amount": "9999999999999999999999999999999999.9999", "paid": true, "day": "1969-12-31",
          "time": "00:00:00.000001", "at": "1970-01-01T05:29:59.999999+00:00", "local": "1900-01-02T03:04:00",
          "note": "=1+1 é" },
        { "n": 7, "amount": "-1234.5000", "paid": false, "day": "0001-01-01", "time": "23:59:00",
          "at": "2027-01-04T06:30:00+00:00", "local": "9999-12-31T23:59:00", "note": "a;\"b" },
        { "n": null, "amount": null, "paid": null, "day": null, "time": null, "at": null, "local": null, "note": "only" },
    ]);
    assert_eq!(read["pyarrow"], rows);

    let empty = read_back(&typed(), TYPED.split_inclusive('\n').next().unwrap()).1;
    assert_eq!((&empty["types"], &empty["pyarrow"]), (&types, &json!([])));
}

#[test]
#[ignore = "needs DuckDB, Polars and pyarrow"]
fn row_groups_keep_the_order_and_leave_out_rejected_rows() {
    let columns = json!([{ "name": "id", "type": "integer" }, { "name": "text" }]);
    let profile = with(&csv(columns), json!({ "onInvalidRow": "reject", "uniqueBy": ["id"] }));
    let row = |id: u64| match id % 1000 {
        500 => format!("{};repeated\n", id - 1),
        999 => "99999999999999999999;too large\n".to_owned(),
        _ => format!("{id};{id:0300}\n"),
    };
    let (report, read) = read_back(&profile, format!("id;text\n{}", (0..100_000).map(row).collect::<String>()));
    let ids = read["pyarrow"].as_array().unwrap().iter().map(|row| row["id"].as_u64().unwrap());
    assert!(ids.eq((0..100_000).filter(|id| ![500, 999].contains(&(id % 1000)))));
    assert!(read["groups"].as_u64() > Some(2) && report["output"]["rows"] == 99_800);
}

#[test]
#[ignore = "needs DuckDB, Polars and pyarrow"]
fn every_tabular_format_becomes_parquet() {
    let fixed = json!({ "format": "fixed-width", "records": [
        { "name": "head", "columns": [
            { "name": "kind", "start": 1, "length": 1, "const": "H" },
            { "name": "value", "start": 2, "length": 8, "type": "date", "format": "yyyyMMdd" }] },
        { "name": "item", "columns": [
            { "name": "kind", "start": 1, "length": 1, "const": "D" },
            { "name": "value", "start": 2, "length": 3, "type": "integer" },
            { "name": "price", "start": 5, "length": 4, "storage": "zoned", "impliedDecimals": 2 },
            { "name": "card", "start": 9, "length": 20, "type": "integer" }] },
    ] });
    let rows = json!([
        { "$record": "head", "kind": "H", "value": "2027-01-04", "price": null, "card": null },
        { "$record": "item", "kind": "D", "value": "12", "price": "12.50", "card": "99999999999999999999" },
    ]);
    assert_eq!(read_back(&fixed, "H20270104\nD012125099999999999999999999\n").1["pyarrow"], rows);

    let columns = json!([{ "name": "sku" }, { "name": "price", "type": "decimal", "maxDecimals": 6 }, { "name": "listed", "type": "date" }]);
    let profile = json!({ "format": "excel", "extraColumns": "ignore", "columns": columns });
    let first = &read_back(&profile, fixture("workbooks/decorated.xlsx")).1["pyarrow"][0];
    assert_eq!(*first, json!({ "sku": "00123", "price": "0.300000", "listed": "2027-01-31" }));
}

#[test]
#[ignore = "needs DuckDB, Polars and pyarrow"]
fn a_wide_table_keeps_its_rows_in_order() {
    let names: Vec<_> = (0..600).map(|index| format!("c{index}")).collect();
    let columns: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
    // Short rows fill several batches in one chunk, and the file takes more than one chunk.
    let values: Vec<_> = (0..1200).map(|row| row.to_string()).collect();
    let rows: String = values.iter().map(|value| format!("{}{value}\n", ",".repeat(599))).collect();
    let (_, read) = read_back(&csv(json!(columns)), format!("{}\n{rows}", names.join(",")));
    let last: Vec<_> = read["pyarrow"].as_array().unwrap().iter().map(|row| &row["c599"]).collect();
    assert_eq!(json!(last), json!(values));
}

#[test]
#[ignore = "needs DuckDB, Polars and pyarrow"]
fn a_value_that_a_warning_let_pass_is_null_and_counted() {
    let profile = one_column(json!({ "type": "decimal", "maxDecimals": 1, "severity": "warning" }));
    let (report, read) = read_back(&profile, "k;v\na;n/a\nb;1.25\nc;1.20\nd;\n");
    let values: Vec<_> = read["pyarrow"].as_array().unwrap().iter().map(|row| &row["v"]).collect();
    assert_eq!((json!(values), &report["output"]["nulled"]), (json!([null, null, "1.2", null]), &json!(2)));
}

#[test]
fn a_value_that_parquet_cannot_hold_is_a_finding() {
    for (column, value, cause) in [
        (json!({ "type": "integer" }), "9223372036854775808", "64-bit"),
        (json!({ "type": "decimal", "maxDecimals": 2 }), &"9".repeat(37), "more digits"),
        (json!({ "type": "datetime" }), "2027-01-04T06:30:00.1234567", "six digits"),
        (json!({ "type": "datetime", "format": "yyyy-MM-dd HH:mm:ss.SSSSSSS" }), "2300-01-01 00:00:00.0000001", "2262"),
        (json!({ "type": "time" }), "06:30+01:00", "offset"),
        (json!({ "type": "time", "format": "HH.mm.ss" }), "24.00.00", "end of a day"),
        (json!({ "type": "date", "format": "dd-MM-yy" }), "16-07-99", "baseYear"),
    ] {
        let (profile, data) = (one_column(column), format!("k;v\na;{value}\n"));
        check(&profile, &data).has(&[]);
        check_as(&profile, "data", &data, Some("out.parquet")).has(&["/rows/0/v type"]).says(cause);
        // Without `--output`, the verdict is still the daemon's.
        let checked = check(&output(&profile, json!({ "format": "parquet" })), &data);
        assert_eq!(checked.has(&["/rows/0/v type"]).report.get("output"), None);
    }
}

#[test]
fn a_decimal_needs_its_scale() {
    let profile = one_column(json!({ "type": "decimal" }));
    check_as(&profile, "data", "k;v\n", Some("out.parquet")).has(&["profile error"]).says("'v' needs maxDecimals");
    check(&output(&profile, json!({ "format": "parquet" })), "k;v\n").has(&["profile error"]).says("impliedDecimals");
}

#[test]
fn an_unknown_ending_is_refused() {
    let site = Site::new("");
    site.write("data.csv", good_csv(1));
    let arguments = ["validate", "-p", "delivery.csv-profile.json", "data.csv", "--output", "out.xlsx"];
    let ran = run(intaked().current_dir(site.path("")).args(arguments));
    assert_says(&ran.err, "cannot write .xlsx");
    assert!(ran.code == 2 && !site.path("out.xlsx").exists());
}

#[test]
fn canonical_values_have_one_spelling() {
    let profile = output(&typed(), json!({ "values": "canonical", "formulas": "keep", "delimiter": "," }));
    let expected = "n,amount,paid,day,time,at,local,note
-9223372036854775808,9999999999999999999999999999999999.9999,true,1969-12-31,00:00:00.000001,1969-12-31T23:59:59.999999-05:30,1900-01-02T03:04:00,=1+1 é
7,-1234.5,false,0001-01-01,23:59:00,2027-01-04T06:30:00+00:00,9999-12-31T23:59:00,\"a;\"\"b\"
,,,,,,,only
";
    assert_eq!(check_as(&profile, "data", TYPED, Some("out.csv")).has(&[]).output.as_deref(), Some(expected));
    let row = &convert(&profile, TYPED).rows()[1];
    assert_eq!((&row["day"], &row["paid"], &row["n"]), (&json!("0001-01-01"), &json!(false), &json!(7)));
}

#[test]
fn canonical_values_are_never_made_up() {
    let canonical = |column| output(&one_column(column), json!({ "values": "canonical" }));
    for ending in ["out.csv", "out.jsonl"] {
        let write = |column, value| check_as(&canonical(column), "data", format!("k;v\na;{value}\n"), Some(ending));
        let warned = write(json!({ "type": "date", "severity": "warning" }), "soon");
        assert!(warned.report["output"]["nulled"] == 1 && !warned.output.unwrap().contains("soon"));
        write(json!({ "type": "date", "format": "dd-MM-yy" }), "16-07-99").has(&["/rows/0/v type"]).says("baseYear");
        let doubtful = write(json!({ "type": "date", "format": "dd-MM-yy", "severity": "warning" }), "16-07-99");
        assert!(doubtful.report["output"]["nulled"] == 1 && !doubtful.output.unwrap().contains("99"));
        for (format, value) in [("MM/yyyy", "07/2027"), ("yyyy-MM[-dd]", "2027-07"), ("dd/MM[/yyyy]", "28/02")] {
            assert_says(write(json!({ "type": "date", "format": format }), value).output.unwrap(), value);
        }
        assert_says(write(json!({ "type": "time", "format": "HH.mm.ss" }), "24.00.00").output.unwrap(), "24:00:00");
    }
}

#[test]
fn rows_on_standard_output_are_followed_by_no_report() {
    let site = Site::new("");
    site.write("data.csv", good_csv(1));
    let arguments = ["validate", "-p", "delivery.csv-profile.json", "data.csv", "--output", "/dev/stdout"];
    let ran = run(intaked().current_dir(site.path("")).args(arguments)).ok();
    assert!(ran.out.lines().count() == 2 && ran.err.starts_with("VALID"), "{}", ran.out);
}

#[test]
fn the_daemon_files_parquet() {
    let site = Site::new("profile = 'typed.json'\noriginals = 'originals'");
    site.write("typed.json", output(&typed(), json!({ "format": "parquet" })).to_string());
    site.deliver("a.csv", TYPED);
    assert_eq!(site.once(), 0);
    assert_eq!(site.report("accepted/a.parquet")["output"]["rows"], 3);
    assert!(site.read("accepted/a.parquet").starts_with("PAR1") && site.read("originals/a.csv") == TYPED);
}
