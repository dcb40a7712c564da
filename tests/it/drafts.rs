//! `profile import`, but for SQL.

use crate::support::*;

pub fn draft(command: &str, name: &str, text: impl AsRef<[u8]>, options: &[&str]) -> Ran {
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
fn a_table_schema_keeps_its_constraints() {
    let schema = json!({ "primaryKey": "id", "missingValues": ["", "-"], "foreignKeys": [], "fields": [
        { "name": "id", "type": "integer", "constraints": { "minimum": 1 } },
        { "name": "at", "type": "datetime", "format": "%d.%m.%YT%H:%M" },
        { "name": "sum", "type": "number", "decimalChar": "," }
    ] });
    let ran = draft("import", "a.json", format!("{schema:#}"), &[]).ok();
    check(&ran.json(), "id;at;sum\n1;5.01.2027T6:30;1,5\n0;-;-\n1;;\n")
        .has(&["/rows/1/id minimum", "/rows/2 uniqueBy"]);
    assert_says(ran.err, "line 7: foreignKeys is not carried over");
}

#[test]
fn copybooks_are_read_as_their_tools_write_them() {
    let keys = ["name", "start", "length", "storage", "enum", "minimum"];
    let tagged = format!(
        "CHG-01 01  ACCOUNT EXTERNAL.\n2.10A      05  CLASS PIC X.\nJSMITH         88  IS-VIP VALUE 'Y'.\n{:72}00000040\n\
         \x20          05  AGE PIC 99.\n               88  IS-SENIOR VALUE 65 THRU 99.\n",
        format!("03.004{:>66}", "05  CODE PIC S9(3)V COMP-3.")
    );
    let ran = draft("import", "a.cpy", &tagged, &[]).ok();
    assert_eq!(columns(&ran.json(), &keys), ["CLASS 1 1", "CODE 2 2 packed", "AGE 4 2 zoned"]);
    assert_says(ran.err, "IS-VIP is the only 88 level");

    for period in ["", "."] {
        let declared = format!(
            "           EXEC SQL DECLARE A.B TABLE\n           ( N DECIMAL(5, 2) NOT NULL\n           ) END-EXEC{period}\n\
             \x20      01  DCLB.\n           10 N PIC S9(3)V99 USAGE COMP-3.\n"
        );
        assert_eq!(columns(&draft("import", "a.cpy", &declared, &[]).ok().json(), &keys), ["N 1 3 packed"]);
    }
}

#[test]
fn a_draft_says_what_it_assumes_of_commas_and_byte_order() {
    let read = |clauses: &str, options: &[&str], data: &[u8]| {
        let ran = draft("import", "a.cpy", format!("{clauses}\n"), options).ok();
        (convert(&ran.json(), data).has(&[]).rows()[0]["N"].to_string(), ran.err)
    };
    for (picture, data, value, note) in [
        ("+9999,999", "+0012,500", "12.500", "start the decimals"),
        ("Z.ZZ9,99-", "1.012,50-", "-1012.50", "start the decimals"),
        ("ZZ9,999", " 12,500", "12500", "group thousands"),
        ("ZZ,ZZ9.99", " 1,012.50", "1012.50", ""),
        ("$$,$$9", "$1,012", "1012", ""),
    ] {
        let (found, notes) = read(&format!("01 R.\n05 N PIC {picture}."), &[], data.as_bytes());
        assert_eq!((&*found, notes.is_empty()), (value, note.is_empty()), "{picture}: {notes}");
        assert_says(notes, note);
    }
    let stated = "SPECIAL-NAMES.\nDECIMAL-POINT IS COMMA.\n01 R.\n05 N PIC ZZ9,999.";
    assert_eq!(read(stated, &[], b" 12,500"), ("12.500".into(), String::new()));

    let native = "01 R.\n05 N PIC S9(4) COMP-5.";
    for (encoding, data, note) in [("ASCII", b"\x01\0", "little-endian"), ("IBM037", b"\0\x01", "big-endian")] {
        let (found, notes) = read(native, &["--encoding", encoding, "--framing", "fixed"], data);
        assert_eq!(found, "1");
        assert_says(notes, note);
    }
}

#[test]
fn dds_dates_and_times_are_read_as_ibm_i_means_them() {
    let field = |name: &str, kind: &str, keywords: &str| {
        format!("     A            {name:<10}      {kind}         {keywords}\n")
    };
    let fields = [
        field("BORN", "L", "DATFMT(*DMY)"),
        field("ISO", "T", ""),
        field("HMS", "T", "TIMFMT(*HMS)"),
        field("AT", "Z", ""),
    ];
    let profile = draft("import", "a.pf", format!("     A          R REC\n{}", fields.concat()), &[]).ok().json();
    assert_eq!(profile["columns"][0]["baseYear"], 1940);
    check(&profile, "16/07/6824.00.0024:00:009999-12-31-24.00.00.000000").has(&[]);
    check(&profile, "16/07/6824.00.0124:01:002027-12-31-23.00.00.000000")
        .has(&["/records/0/ISO type", "/records/0/HMS type"]);
}
