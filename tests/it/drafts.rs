//! `profile infer` and `profile import`.

use crate::support::*;

fn draft(command: &str, name: &str, text: &str, options: &[&str]) -> Ran {
    let site = Site::new("");
    site.write(name, text);
    run(intaked().args(["profile", command]).arg(site.path(name)).args(options))
}

/// Each column's values for `keys`, as one line.
pub fn columns(profile: &Value, keys: &[&str]) -> Vec<String> {
    let line = |column: &Value| {
        keys.iter()
            .filter_map(|key| column.get(key))
            .map(|value| value.to_string().replace('"', ""))
            .collect::<Vec<_>>()
            .join(" ")
    };
    profile["columns"].as_array().unwrap().iter().map(line).collect()
}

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

const COPYBOOK: &str = "
000100* An order.                                                       ORDERS01
000200 01  ORDER-REC.                                                   ORDERS01
000300     05  KIND          PIC X.
               88  IS-HEAD   VALUE 'H'.
               88  IS-LINE   VALUE 'L'.
           05  HEAD.
               10  FILLER    PIC X(2).
               10  QTY       PIC S9(3) COMP-3 OCCURS 2 TIMES.
               10  RATE      PIC SVPP9 SIGN LEADING SEPARATE.
           05  LINE-DATA REDEFINES HEAD.
               10  PRICE     PIC 9(5)V99 COMP VALUE 0.
";

#[test]
fn a_copybook_gives_its_first_definition_or_record_types() {
    let keys = ["name", "start", "length", "storage", "impliedDecimals", "enum", "const"];
    let ran = draft("import", "order.cpy", COPYBOOK, &[]).ok();
    assert_eq!(
        columns(&ran.json(), &keys),
        ["KIND 1 1 [H,L]", "QTY-1 4 2 packed", "QTY-2 6 2 packed", "RATE 8 2 zoned 3"]
    );
    assert_eq!((&ran.json()["recordLength"], &ran.json()["sourceLanguage"]), (&json!(9), &json!("COBOL")));
    assert_says(ran.err, "line 11: LINE-DATA REDEFINES HEAD");

    let typed = draft("import", "order.cpy", COPYBOOK, &["--chosen-by", "kind"]).ok();
    assert_eq!(columns(&typed.json()["records"][1], &keys), ["KIND 1 1 L", "PRICE 2 4 binary 2"]);
    assert_says(typed.err, "line 12: VALUE is not carried over");
}

#[test]
fn what_would_shift_positions_is_an_error_with_its_line() {
    for (name, text) in [
        ("a.cpy", "01 R.\n05 A PIC 9(4) COMP SYNC.\n"),
        ("a.cpy", "01 R.\n05 A PIC X OCCURS 1 TO 5 DEPENDING ON N.\n05 N PIC 9.\n"),
        ("a.cpy", "01 R.\n05 A PIC X(2) VALUE SPACES\n05 B PIC X.\n"),
        ("a.cpy", "01 R.\nCOPY OTHER.\n"),
        ("a.cpy", "01 R.\n05 A PIC X(2)\n05 B PIC X.\n"),
        ("a.rpgle", "dcl-ds r;\n  a likeds(other);\nend-ds;\n"),
        ("a.pf", "     A          R REC\n     A            A         R\n"),
    ] {
        let ran = draft("import", name, text, &[]);
        assert_eq!((ran.code, ran.out.as_str()), (2, ""), "{text}");
        assert_says(ran.err, "line 2:");
    }
}

#[test]
fn an_rpg_data_structure_is_laid_out() {
    let text = "**free\n// An order; really.\ndcl-ds order qualified;\n  id int(10);\n  *n char(2);\n  net packed(7 : 2) inz(0);\n  gross like(net);\n  day date(*eur);\n  flag ind dim(2);\n  year char(4) overlay(day:7);\nend-ds;\n";
    let ran = draft("import", "order.txt", text, &["--from", "rpg"]).ok();
    assert_eq!(
        columns(&ran.json(), &["name", "start", "length", "type"]),
        [
            "id 1 4 integer",
            "net 7 4 decimal",
            "gross 11 4 decimal",
            "day 15 10 date",
            "flag_1 25 1 boolean",
            "flag_2 26 1 boolean"
        ]
    );
    assert_says(ran.err, "line 10: year overlays");
}

#[test]
fn a_table_is_found_in_a_script() {
    let script = "SET nonsense!; -- CREATE TABLE ghost (a int);\nCREATE TABLE other (a int);\nCREATE TABLE IF NOT EXISTS shop.orders (\n  id varchar(8),\n  n smallint NOT NULL CHECK (n > 0),\n  state text CHECK (state IN ('a', 'b')) DEFAULT 'a'\n) ENGINE=x;\nALTER TABLE ONLY shop.orders ADD CONSTRAINT k PRIMARY KEY (id);\n";
    assert_says(draft("import", "a.sql", script, &[]).err, "--table: 'other', 'shop.orders'");
    let ran = draft("import", "a.sql", script, &["--table", "ORDERS"]).ok();
    assert_eq!(
        columns(&ran.json(), &["name", "maxLength", "minimum", "enum", "required"]),
        ["id 8 true", "n 1 true", "state [a,b]"]
    );
    assert_eq!(ran.json()["uniqueBy"], json!(["id"]));
    assert_says(ran.err, "line 6: DEFAULT 'a' is not carried over");
}

#[test]
fn a_table_schema_keeps_its_constraints() {
    let schema = json!({ "primaryKey": "id", "missingValues": ["", "-"], "foreignKeys": [], "fields": [
        { "name": "id", "type": "integer", "constraints": { "minimum": 1 } },
        { "name": "at", "type": "datetime", "format": "%d.%m.%YT%H:%M" },
        { "name": "sum", "type": "number", "decimalChar": "," }
    ] });
    let ran = draft("import", "a.json", &format!("{schema:#}"), &[]).ok();
    check(&ran.json(), "id;at;sum\n1;5.01.2027T6:30;1,5\n0;-;-\n1;;\n")
        .has(&["/rows/1/id minimum", "/rows/2 uniqueBy"]);
    assert_says(ran.err, "line 7: foreignKeys is not carried over");
}
