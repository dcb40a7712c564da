//! `profile infer`.

use crate::drafts::{columns, draft};
use crate::support::*;

#[test]
fn infer_finds_the_layout_and_stays_cautious() {
    let sample = "Export\n\nid;zip;code;day;either;amount;mail;note\n1;10115;007;31.01.2027;01/02/2027;1.234,5;a@example.org;x\n2;80331;120;01.02.2027;03/04/2027;7;b@example.org;\n";
    let ran = draft("infer", "a.csv", sample, &[]).ok();
    let profile = ran.json();
    assert_eq!(
        columns(&profile, &["name", "type", "format", "required"]),
        [
            "id integer true",
            "zip true",
            "code true",
            "day date dd.MM.yyyy true",
            "either true",
            "amount decimal true",
            "mail email true",
            "note"
        ]
    );
    assert_eq!(["delimiter", "decimalSeparator", "groupSeparator"].map(|key| &profile[key]), [";", ",", "."]);
    assert_says(&ran.err, "'either' is ambiguous and stays text: its dates could be day-first");
    assert_eq!(ran.out.lines().filter(|line| line.contains("\"name\"")).count(), 8);
    assert_says(draft("infer", "a.csv", "n;m\n1.000;x\n", &[]).err, "could start decimals or group thousands");
    assert_eq!(draft("infer", "a.csv", "1,5;2,5\n3,5;4,5\n", &[]).json()["delimiter"], ";");
    assert_eq!(draft("infer", "a.csv", "1,x\n2,y\n", &[]).json()["header"], false);
}

fn infer(samples: &[&str]) -> Value {
    let site = Site::new("");
    let paths: Vec<_> = (0..samples.len()).map(|index| site.path(format!("{index}.csv"))).collect();
    paths.iter().zip(samples).for_each(|(path, sample)| site.write(path, sample));
    run(intaked().args(["profile", "infer"]).args(paths)).ok().json()
}

#[test]
fn a_header_with_repeated_or_empty_names_is_matched_and_never_counted() {
    let table = ";Stock;Unit;Sold;Unit\n1;1.200,50;kg;3,25;t\n2;900,00;kg;4,00;t\n";
    let profile = infer(&[&format!("Stock list;printed today\nSite;North\n\n{table}")]);
    assert_eq!(columns(&profile, &["name", "aliases"]), ["column1 []", "Stock", "Unit", "Sold", "Unit 5 [Unit]"]);
    let rows = convert(&profile, format!("Site;North\n{table}")).has(&[]).rows();
    assert_eq!((rows.len(), &rows[0]["Sold"], &rows[0]["Unit 5"]), (2, &json!(3.25), &json!("t")));
    let swapped = convert(&profile, ";Sold;Unit;Stock;Unit\n1;3,25;kg;1.200,50;t\n").has(&[]).rows();
    assert_eq!(swapped[0], rows[0]);
}

#[test]
fn headers_are_told_from_records() {
    for (sample, names) in [
        ("region,2025,2026\nnorth,10,12\nsouth,2030,7\n", "region 2025 2026"),
        ("region,202512,202601\nnorth,10,12\n", "region 202512 202601"),
        ("region,2026\nnorth,10.5\n", "region 2026"),
        ("region,2027-01-31,2027-02-28\nnorth,10,12\n", "region 2027-01-31 2027-02-28"),
        ("Date,Text,Debit,\n2027-01-14,TEA,3.20\n2027-01-15,BUN,1.00\n", "Date Text Debit"),
        ("Date,Text,Debit\n2027-01-14,TEA,3.20,\n2027-01-15,BUN,1.00,\n", "Date Text Debit"),
        (
            "sep=;\nRelease;7;\nZone;UTC;\nAt;In;Out\n08/19/2026 12.15 AM;0.5;0.1\n08/19/2026 1.15 PM;0.5;0.2\n",
            "At In Out",
        ),
        ("Release;7;\nAt;In;Out\nnoon;0.5;0.1\nnight;0.5;0.2\n", "At In Out"),
        ("Ann,1984,2011\nBob,1990,2015\n", "column1 column2 column3"),
        ("north,2025\nsouth,17\n", "column1 column2"),
    ] {
        assert_eq!(columns(&infer(&[sample]), &["name"]).join(" "), names, "{sample}");
    }
}

#[test]
fn amounts_as_accountants_write_them_are_numbers() {
    let sample = "id,price,net,due,fee,mixed,code\n1,$12.50,(12.50),12.50-,-,$1.50,12E3\n2,\"$1,200.00\",3.00,4.00,0.25,€2.50,7\n";
    let profile = infer(&[sample]);
    let row = r#"{"id":1,"price":12.50,"net":-12.50,"due":-12.50,"fee":null,"mixed":"$1.50","code":"12E3"}"#;
    assert_eq!(convert(&profile, sample).has(&[]).output.as_ref().unwrap().lines().next(), Some(row));
    let whole = infer(&["price,net\n$12,(212)\n$415,415\n"]);
    assert_eq!(columns(&whole, &["type"]), ["decimal", "decimal"]);
    check(&whole, "price,net\nUSD 5,1\n€5,1\n").has(&["/rows/0/price type", "/rows/1/price type"]);
    check(&infer(&["id,net\n1,($2.50)\n"]), "id,net\n1,USD 5\n2,€5\n3,JPY 5\n")
        .has(&["/rows/1/net formatAmount", "/rows/2/net formatAmount"]);
}

#[test]
fn several_samples_give_optional_columns_and_aliases() {
    let samples = ["id,name,qty,old\n1,a,2,x\n", "id,title,qty\n1,a,2\n", "new,id,name,qty\n2027-01-01,1,a,2\n"];
    let described = columns(&infer(&samples), &["name", "aliases", "optional"]);
    assert_eq!(described, ["id", "name [title]", "qty", "old true", "new true"]);
    let both = infer(&["id,net,tax\n1,2,3\n", "id,gross,tax\n1,5,3\n", "id,net,gross,tax\n1,2,5,3\n"]);
    assert_eq!(columns(&both, &["name", "aliases", "optional"]), ["id", "net true", "tax", "gross true"]);
}

#[test]
fn a_footer_is_drafted_and_teaches_the_columns_nothing() {
    let table = "day,shop,amount\n2027-01-04,Totalcare,1.50\n2027-01-05,Li,2.00\n";
    for footer in [
        "Total,,3.50\n",
        "\n\"Figures are provisional, and may change.\"\nDate downloaded 05/01/2027 10:11\n",
        "These figures are not final,,\n,,\nThey were printed on 5 January,,\n",
        "Total (2 items),,3.50\n",
        "Total, ,3.50\n",
        "\"\",\"Total\",\"3.50\"\n",
        ",,\nThe data is provided as is,,\nDate downloaded 05/01/2027,,\n",
        "Total,,3.50\nPrinted on 5 January 2027\n",
    ] {
        let profile = infer(&[&format!("{table}{footer}")]);
        assert_eq!(columns(&profile, &["type", "required"]), ["date true", "true", "decimal true"], "{footer}");
        for tomorrow in [format!("{table}{}", footer.replace('5', "6")), table.to_owned()] {
            assert_eq!(check(&profile, tomorrow).has(&[]).report["records"]["total"], 2, "{profile}");
        }
    }
}

#[test]
fn a_drafted_footer_fits_the_totals_of_another_month() {
    let file = |label| format!("name,town,sum\nA,B,1.00\nC,D,2.00\n{label},,3.00\n");
    for (sample, next) in [
        ("Total December", "Total January"),
        ("Dec. 2026 Grand Total", "Jan. 2027 Grand Total"),
        ("Summe Februar", "Summe März"),
        ("Q4 total", "Q1 total"),
        ("Total for Q4 2026", "Total for Q1 2027"),
        ("Total for Dec-26", "Total for Jan-27"),
        ("Total: 4 items", "Total: 1 item"),
        ("Invoice total incl. VAT", "Invoice total incl. VAT"),
    ] {
        let profile = infer(&[&file(sample)]);
        assert_eq!(check(&profile, file(next)).has(&[]).report["records"]["total"], 2, "{profile}");
        check(&profile, file("Total Marine")).has(&["/rows/2/town required"]);
    }
}

#[test]
fn a_drafted_footer_takes_no_firm_named_total() {
    let profile = infer(&["name,town,sum\nA,B,1.00\nC,D,2.00\nTotal,,3.00\n"]);
    let checked = check(&profile, "name,town,sum\nTotal,Paris,5.00\nTotal,,5.00\n");
    assert_eq!(checked.has(&[]).report["records"]["total"], 1);
}

#[test]
fn totals_without_a_label_are_not_drafted_as_a_record() {
    let ran = draft("infer", "a.csv", "name,town,sum\nA,B,1.00\nC,D,2.00\n,,3.00\n", &[]);
    assert_eq!((ran.code, columns(&ran.json(), &["required"])), (1, vec!["true".to_owned(); 3]));
    assert_says(ran.err, "like a row of totals");
}

#[test]
fn json_is_called_json() {
    for sample in ["[\n  {\"a\": 1},\n  {\"a\": 2}\n]\n", "{\"a\":1,\"b\":2}\n{\"a\":3,\"b\":4}\n"] {
        assert_says(draft("infer", "a.txt", sample, &[]).err, "it is JSON");
    }
    assert_eq!(columns(&infer(&["[id],[n]\n1,2\n"]), &["name"]), ["[id]", "[n]"]);
}
