//! Workbooks as three programs write them. `fixtures/workbooks/make.py` says what each holds.

use std::io::{Cursor, Read};

use crate::support::*;

fn workbook(name: &str) -> Vec<u8> {
    fixture(&format!("workbooks/{name}"))
}

/// The fixtures whose names start so.
fn named(start: &str, count: usize) -> Vec<String> {
    let names = project("fixtures/workbooks").read_dir().unwrap().flatten();
    let names = names.map(|entry| entry.file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.starts_with(start) && !name.ends_with(".csv")).collect();
    assert_eq!(names.len(), count);
    names
}

fn prices() -> Value {
    json!({ "format": ["csv", "excel"], "columns": [
        { "name": "sku", "pattern": "\\d{5}" },
        { "name": "name" },
        { "name": "price", "type": "decimal" },
        { "name": "stock", "type": "integer" },
        { "name": "listed", "type": "date" },
        { "name": "opens", "type": "time" },
        { "name": "changed", "type": "datetime" },
        { "name": "active", "type": "boolean" },
        { "name": "note" },
    ] })
}

fn cards() -> Value {
    json!({ "format": "excel", "columns": [{ "name": "card" }, { "name": "limit", "type": "decimal" }] })
}

/// `prices()` with more keys in one column.
fn prices_with(column: usize, keys: Value) -> Value {
    let mut profile = prices();
    profile["columns"][column] = with(&profile["columns"][column], keys);
    profile
}

fn cells(checked: &Checked) -> Vec<&str> {
    checked.report["findings"].as_array().unwrap().iter().map(|finding| finding["cell"].as_str().unwrap()).collect()
}

/// The workbook with one of its parts changed.
fn edited(name: &str, part: &str, edit: impl Fn(String) -> String) -> Vec<u8> {
    let mut archive = zip::ZipArchive::new(Cursor::new(workbook(name))).unwrap();
    let indexes = 0..archive.len();
    let read = |index| {
        let (mut file, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let name = file.name().unwrap().into_owned();
        let text = if name == part { edit(text) } else { text };
        (name, text)
    };
    zip(&indexes.map(read).collect::<Vec<_>>())
}

#[test]
fn each_programs_workbook_gives_the_rows_of_its_csv_twin() {
    let twin = convert(&prices(), workbook("prices.csv")).has(&[]).rows();
    assert_eq!((twin.len(), &twin[0]["sku"]), (4, &json!("00123")));
    for name in [named("prices", 9), named("decorated", 4)].concat() {
        let checked = convert(&prices(), workbook(&name));
        assert_eq!(checked.has(&[]).rows(), twin, "{name}");
        assert_eq!(checked.report["profile"]["format"], "excel");
    }
}

#[test]
fn a_finding_names_its_row_and_cell() {
    for name in named("decorated", 4) {
        let checked = check(&prices_with(2, json!({ "minimum": 0 })), workbook(&name));
        checked.has(&["/rows/1/price minimum"]);
        assert_eq!((cells(&checked), &checked.report["findings"][0]["line"]), (vec!["'Price list'!E7"], &json!(7)));
    }
}

#[test]
fn dates_and_numbers_are_read_whatever_the_columns_format() {
    let mut profile = prices_with(4, json!({ "format": "dd.MM.yyyy", "maximum": "2038-01-18" }));
    profile["decimalSeparator"] = json!(",");
    profile["onInvalidRow"] = json!("reject");
    let checked = check_as(&profile, "a.xlsx", workbook("prices.openpyxl.xlsx"), Some("out.csv"));
    checked.has(&["/rows/3/listed maximum"]);
    assert_says(checked.output.unwrap(), "00123,Café crème,\"0,3\",12,31.01.2027,");
}

#[test]
fn actions_work_on_cells() {
    let action = json!({ "rule": "transformDate", "from": "dd.MM.yyyy", "to": "yyyy/MM/dd" });
    let profile = prices_with(4, json!({ "type": "string", "actions": [action] }));
    assert_eq!(convert(&profile, workbook("prices.libreoffice.xls")).has(&[]).rows()[1]["listed"], "1999/12/31");
}

#[test]
fn errors_and_lost_digits_are_findings_that_say_so() {
    for name in named("faulty.libreoffice", 3) {
        let checked = check(&cards(), workbook(&name));
        checked.says("has lost the last").says("holds the error #");
        assert_eq!(cells(&checked), ["Cards!A3", "Cards!B4"], "{name}");
    }
}

#[test]
fn a_formula_without_a_result_is_a_finding() {
    let checked = check(&cards(), workbook("faulty.xlsx"));
    assert_eq!(cells(checked.says("no stored result")), ["Cards!A3", "Cards!B4", "Cards!B5"]);
    assert_eq!(cells(check(&cards(), workbook("uncalculated.xlsx")).says("no stored result")), ["Cards!B2"]);
}

/// An uncalculated workbook with these rows, each a list of `A1=text` or of cells in XML.
fn sheet_of(rows: &[&[&str]]) -> Vec<u8> {
    let cell = |cell: &&str| match cell.split_once('=').filter(|_| !cell.starts_with('<')) {
        Some((name, text)) => format!("<c r='{name}' t='inlineStr'><is><t>{text}</t></is></c>"),
        None => cell.to_string(),
    };
    let rows: String =
        rows.iter().map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>())).collect();
    let sheet = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    edited("prices.xlsxwriter.xlsx", "xl/worksheets/sheet1.xml", |_| sheet.clone())
}

#[test]
fn each_cell_of_an_uncalculated_array_formula_is_a_finding() {
    let first = "<c r='B2'><f t='array' ref='B2:B3'>1</f><v>0</v></c>";
    let rest = ["<c r=\"B3\"><v>0</v></c>", "<c r=\"B4\"><v>0</v></c>"];
    let data = sheet_of(&[&["A1=card", "B1=limit"], &["A2=a", first], &["A3=b", rest[0]], &["A4=c", rest[1]]]);
    check(&cards(), data).has(&["/rows/0/limit type", "/rows/1/limit type"]).says("no stored result");
}

#[test]
fn a_label_beside_the_table_is_no_record() {
    let data = sheet_of(&[&["A1=Title"], &["C2=card", "D2=limit"], &["C3=a", "D3=1"], &["A4=Gold"], &["C5=b", "D5=2"]]);
    check(&cards(), &data).has(&["/rows/1 columns"]);
    let rows = convert(&with(&cards(), json!({ "extraColumns": "ignore" })), &data).has(&[]).rows();
    assert_eq!(json!(rows), json!([{ "card": "a", "limit": 1 }, { "card": "b", "limit": 2 }]));
}

#[test]
fn without_a_header_an_empty_first_column_shifts_nothing() {
    let profile = with(&cards(), json!({ "header": false, "extraColumns": "ignore" }));
    check(&profile, sheet_of(&[&["B1=1", "C1=2"]])).has(&["sheet"]);
}

#[test]
fn text_and_stored_results_read_as_in_csv() {
    let rows =
        convert(&with(&cards(), json!({ "onInvalidRow": "reject" })), workbook("faulty.libreoffice.xlsx")).rows();
    assert_eq!(json!(rows).to_string(), r#"[{"card":"0042","limit":12.50},{"card":"b","limit":6}]"#);
}

#[test]
fn two_sheets_that_fit_need_a_choice() {
    let data = workbook("two-sheets.xlsx");
    check(&prices(), &data).has(&["sheet"]).says("'January', 'February'");
    for (sheet, rows) in [(json!("february"), 4), (json!(1), 1)] {
        assert_eq!(convert(&with(&prices(), json!({ "sheet": sheet })), &data).has(&[]).rows().len(), rows);
    }
    check(&with(&prices(), json!({ "sheet": "March" })), &data).has(&["sheet"]).says("no sheet 'March'");
    let hidden = with(&prices(), json!({ "sheet": "Last year" }));
    assert_eq!(convert(&hidden, workbook("decorated.xlsx")).has(&[]).rows().len(), 1);
}

#[test]
fn what_is_no_sound_workbook_is_named() {
    let excel = with(&prices(), json!({ "format": "excel" }));
    let refused = |data: &[u8], cause| _ = check_as(&excel, "a.xls", data, None).has(&["malformed error"]).says(cause);
    refused(b"<html><table><tr><td>sku</td></tr></table></html>", "an HTML page");
    refused(&workbook("prices.csv"), "text, such as CSV");
    refused(&zip(&[("a.csv", "a")]), "no workbook");
    for name in ["prices.openpyxl.xlsx", "prices.libreoffice.xls", "prices.libreoffice.ods"] {
        let data = workbook(name);
        refused(&data[..data.len() / 2], "cut off");
    }
    // The parts are stored unpacked, so only their checksums show the change.
    let mut stored = edited("prices.openpyxl.xlsx", "", |text| text);
    check(&excel, &stored).has(&[]);
    let digit = stored.windows(7).position(|bytes| bytes == b"-1234.5").unwrap() + 1;
    stored[digit] = b'9';
    check(&excel, stored).says("CRC");
}

#[test]
fn a_value_under_a_merged_range_is_read_from_an_ods_file_too() {
    let cover = |xml: String| xml.replace("table:table-cell", "table:covered-table-cell");
    let covered = convert(&prices(), edited("prices.libreoffice.ods", "content.xml", cover));
    assert_eq!(covered.has(&[]).rows(), convert(&prices(), workbook("prices.csv")).rows());
}

#[test]
fn an_error_cell_that_only_warns_makes_no_short_sum() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet().write_row(0, 0, ["a", "b"]).unwrap().write(1, 0, 2).unwrap();
    sheet.write_formula(1, 1, rust_xlsxwriter::Formula::new("=1/0").set_result("#DIV/0!")).unwrap();
    let sum = json!({ "name": "sum", "computed": true, "actions": [{ "rule": "sumFields", "fields": ["a", "b"] }] });
    let profile =
        json!({ "format": "excel", "columns": [{ "name": "a" }, { "name": "b", "severity": "warning" }, sum] });
    check(&profile, book.save_to_buffer().unwrap()).has(&["/rows/0/sum sumFields"]);
}

#[test]
fn a_padded_amount_in_an_ods_file_is_a_number() {
    let profile = json!({ "format": "excel", "columns": [{ "name": "price", "type": "decimal" }] });
    for shown in ["$012", "0 000 012"] {
        let rows = format!(
            "<table-row><table-cell value-type='string'><text:p>price</text:p></table-cell></table-row>\
             <table-row><table-cell value-type='float' value='12'><text:p>{shown}</text:p></table-cell></table-row>"
        );
        let replace_rows = |xml: String| {
            let (start, end) = (xml.find("<table:table-row").unwrap(), xml.find("</table:table>").unwrap());
            format!("{}{rows}{}", &xml[..start], &xml[end..])
        };
        let book = edited("prices.libreoffice.ods", "content.xml", replace_rows);
        assert_eq!(check_as(&profile, "data", book, Some("out.csv")).has(&[]).output.as_deref(), Some("price\n12\n"));
    }
}

#[test]
fn a_small_workbook_cannot_ask_for_much() {
    let sheet = |edit: fn(String) -> String| edited("prices.xlsxwriter.xlsx", "xl/worksheets/sheet1.xml", edit);
    let far = sheet(|xml| xml.replace("<c r=\"I5\"", "<c r=\"I99999999\""));
    check(&prices(), far).says("16,777,216 rows");
    check(&prices(), sheet(|xml| xml.replace("<sheetData>", &"<a>".repeat(300)))).says("256 nested");
    let repeat =
        |xml: String| xml.replace("<table:table-row ", "<table:table-row table:number-rows-repeated=\"3000000\" ");
    check(&prices(), edited("prices.libreoffice.ods", "content.xml", repeat)).has(&["limit error"]);
    let never = |xml: String| xml.replace("<table:table-row ", "<table:table-row table:number-rows-repeated=\"0\" ");
    check(&prices(), edited("prices.libreoffice.ods", "content.xml", never)).says("number-rows-repeated is 0");

    let long_tag = sheet(|xml| xml.replace("<sheetData>", &format!("<{}/><sheetData>", "a".repeat(1025))));
    check(&prices(), long_tag).says("1,024 bytes for a name");
    let list = |sheets: String| {
        edited("prices.xlsxwriter.xlsx", "xl/workbook.xml", |xml| xml.replace("<sheets>", &format!("<sheets>{sheets}")))
    };
    check(&prices(), list(format!("<sheet name=\"{}\"/>", "a".repeat(1025)))).says("1,024 bytes for a name");
    check(&prices(), list("<sheet name=\"a\"/>".repeat(10_000))).says("10,000 sheets");
}

#[test]
fn repeated_texts_and_empty_rows_count_as_unpacked() {
    let with_row = |row: String| {
        let add = |xml: String| xml.replace("</table:table>", &format!("{row}</table:table>"));
        edited("prices.libreoffice.ods", "content.xml", add)
    };
    let text = format!("<text:p>{}</text:p>", "x".repeat(30_000));
    let cells =
        |count| format!("<table-cell value-type='string' number-columns-repeated='{count}'>{text}</table-cell>");
    check(&prices(), with_row(format!("<table-row>{}</table-row>", cells(16_000)))).says("16 MiB for one row");

    let site = Site::new("profile = 'prices.json'\nmax_size = '1MiB'");
    site.write("prices.json", prices().to_string());
    site.deliver("long.ods", with_row(format!("<table-row number-rows-repeated='40'>{}</table-row>", cells(1))));
    let far = format!("<table-row number-rows-repeated='2000000'/><table-row>{}</table-row>", cells(1));
    site.deliver("far.ods", with_row(far));
    site.once();
    for name in ["long.ods", "far.ods"] {
        assert_says(&site.report(&format!("quarantine/{name}"))["error"], "max_size");
    }
}

#[test]
fn a_drafted_profile_accepts_its_workbook() {
    for name in named("decorated", 4) {
        let draft =
            run(intaked().args(["profile", "infer"]).arg(project("fixtures/workbooks").join(&name))).ok().json();
        let types: Vec<_> = draft["columns"].as_array().unwrap().iter().map(|column| &column["type"]).collect();
        let expected = json!([null, null, "decimal", "integer", "date", "time", "datetime", "boolean", null]);
        assert_eq!(json!(types), expected, "{name}");
        assert_eq!(convert(&draft, workbook(&name)).has(&[]).rows().len(), 4);
    }
}

#[test]
fn the_daemon_files_workbooks_and_their_outputs() {
    let site = Site::new("profile = 'prices.json'\noriginals = 'originals'");
    site.write(
        "prices.json",
        with(&prices_with(2, json!({ "minimum": 0 })), json!({ "onInvalidRow": "reject" })).to_string(),
    );
    site.deliver("list.xlsx", workbook("decorated.xlsx"));
    site.deliver("packed.ods.gz", gzip(workbook("prices.libreoffice.ods")));
    site.deliver("cut.xls", &workbook("prices.libreoffice.xls")[..3000]);
    site.once();
    assert_eq!(site.list("originals"), ["list.xlsx", "packed.ods.gz"]);
    assert_eq!(site.report("accepted/list.csv")["output"]["rows"], 3);
    assert_eq!(site.read("accepted/list.csv"), site.read("accepted/packed.csv"));
    assert_eq!(site.report("quarantine/cut.xls")["delivery"]["reason"], "unreadable");

    site.write("prices.json", with(&prices(), json!({ "onInvalidRow": "reject" })).to_string());
    let id = &site.report("accepted/list.csv")["delivery"]["id"];
    assert_eq!(site.run(&["retry", "--json", id.as_str().unwrap()]).ok().json()["output"]["rows"], 1);
}
