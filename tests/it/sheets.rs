//! Workbooks that have other sheets beside the table.

use crate::support::*;

pub fn book_of(sheets: &[(&str, &str)]) -> Vec<u8> {
    let mut book = rust_xlsxwriter::Workbook::new();
    for (name, rows) in sheets {
        let sheet = book.add_worksheet().set_name(*name).unwrap();
        for (row, line) in (0..).zip(rows.lines()) {
            sheet.write_row(row, 0, line.split(',')).unwrap();
        }
    }
    book.save_to_buffer().unwrap()
}

/// Checks a workbook of two sheets, under a profile that has the columns of the first.
fn check_beside(table: &str, other: &str) -> Checked {
    let columns: Vec<_> = table.lines().next().unwrap().split(',').map(|name| json!({ "name": name })).collect();
    let profile = json!({ "format": "excel", "extraColumns": "ignore", "columns": columns });
    check(&profile, book_of(&[("Table", table), ("Other", other)]))
}

const LINES: &str = "sku,name,colour,price\nA,Bolt,red,1.5\nB,Nut,blue,2";

#[test]
fn rows_that_go_on_in_a_sheet_whose_header_does_not_fit_are_not_lost() {
    let columns = json!([{ "name": "sku" }, { "name": "name" }, { "name": "colour" }, { "name": "price" }]);
    let profile = json!({ "format": "excel", "columns": columns });
    for more in [
        "C,Pin,red,3",
        "C,Pin,,3\nD,3M tape,red,1",
        "C,Pin,red,3\nD,Cap,red,n/a",
        "sku,name,color,price\nC,Pin,,",
        "sku,name,colour,price,note\nC,Pin,red,3,new",
    ] {
        let book = book_of(&[("Lines", LINES), ("More", more)]);
        check(&profile, &book).has(&["sheet"]).says("'More' seems to have more rows");
        check(&with(&profile, json!({ "sheet": 1 })), &book).has(&[]);
    }
    for (lines, more) in [
        ("sku,name,price,note\nA,Bolt,1.5,new\nB,Nut,2,", "C,Pin,3\nD,Cap,4"),
        ("name,town,paid\nA,B,1\nA,B,2", "C,D,\nE,F,\nG,H,3"),
        (LINES, "C,Pin,red,3,check\nD,Cap,red,4"),
        ("sku,name,price,stock\nA,Bolt,1.5,\nB,Nut,2,", "C,Pin,3,7"),
        ("sku,name,price\nA,Bolt,1.5,check,this\nB,Nut,2", "C,Pin,3"),
        ("sku,name,colour,price\nA,Bolt,red,1.5,check", "sku,name,color,price\nC,Pin,red,3"),
        ("sku,colour,price\nA,red,1.5", "sku,color,price\nC,red,3"),
    ] {
        check_beside(lines, more).has(&["sheet"]);
    }
}

#[test]
fn summaries_lookups_and_notes_on_other_sheets_are_passed_over() {
    for other in [
        "colour,price\nred,1.5\nblue,2",
        "Prices are net.",
        "sku,colour,price\nA,red,1",
        "code,label,unit,rate\nK,Kilo,kg,2",
        "Units\ncode,label,unit,rate\nK,Kilo,kg,2\nG,Gram,g,1",
    ] {
        check_beside(LINES, other).has(&[]);
    }
    let sales = "customer,qty,net,tax,note\nA,1,2,3,new\nB,1,2,3,";
    for (lines, other) in [
        (sales, "Sum of net,Column Labels\nRow Labels,2025,2026,Grand Total\nNorth,3,4.5,7.5\nSouth,1,1,2\nEast,1,1,2"),
        (sales, ",Qty,Net,Tax\nNorth,3,4.5,1"),
        (sales, "Region,2025,2026\nNorth,3,4.5"),
        (sales, "Region,Qty,Net\nNorth,3,4.5,,check"),
        ("sku,name,qty,price\nA,Bolt,1,2\nB,Nut,1,", "Control totals\nRows,,9\nTotal,,13.5"),
        ("sku,name,qty,price\nA,Bolt,1,2", "EUR,Euro,1\nUSD,US dollar,1.08"),
        ("id,name,town,price\n1,A,B,", "1. Fill in one row each\n2. Send by Friday,,See portal"),
        ("region,customer,amount\nNorth,A,1", "Region,Customers,Amount\nNorth,1,1"),
        ("region,net,margin\nNorth,1,1", "Region,Net %,Margin %\nNorth,1,1"),
    ] {
        check_beside(lines, other).has(&[]);
    }
}

#[test]
fn a_draft_names_its_sheet_only_where_it_must() {
    let infer =
        |other| crate::drafts::draft("infer", "a.xlsx", book_of(&[("December", LINES), ("Other", other)]), &[]).ok();
    let drafted = infer("Prices are net.");
    assert_says(&drafted.err, "--sheet chooses another: 'Other'");
    check(&drafted.json(), book_of(&[("January", LINES)])).has(&[]);
    assert_eq!(infer(LINES).json()["sheet"], "December");

    let totalled = format!("{LINES}\n,,,3.5");
    let failed =
        crate::drafts::draft("infer", "a.xlsx", book_of(&[("December", &totalled), ("Other", &totalled)]), &[]);
    assert_eq!((failed.code, &failed.json()["sheet"]), (1, &json!("December")));
}
