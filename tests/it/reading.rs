//! Files as people save them: the clean file's result, or a message that names the cause.

use std::io::{Cursor, Write};

use crate::support::*;

const CLEAN: &str = "id,name,amount\n1,Müller,2.50\n2,Li,\n";

fn open() -> Value {
    csv(
        json!([{ "name": "id", "type": "integer", "required": true }, { "name": "name" }, { "name": "amount", "type": "decimal" }]),
    )
}

fn stated() -> Value {
    with(&open(), json!({ "delimiter": ",", "encoding": "UTF-8", "header": ["id", "name", "amount"] }))
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[track_caller]
fn assert_reads_as_clean(profile: &Value, data: impl AsRef<[u8]>) {
    let checked = convert(profile, &data);
    let expected = "{\"id\":1,\"name\":\"Müller\",\"amount\":2.50}\n{\"id\":2,\"name\":\"Li\",\"amount\":null}\n";
    assert_eq!(checked.has(&[]).output.as_deref(), Some(expected), "{:?}", String::from_utf8_lossy(data.as_ref()));
}

#[test]
fn some_ways_of_saving_are_always_read_as_clean() {
    for data in [
        format!("\u{feff}{}", CLEAN.replace("id,name", "\"id\",\"name\"")),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replacen('\n', "\r\n", 1).trim_end().to_owned(),
        format!("{CLEAN}\x1a"),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', ",,,\n"),
        format!("\n,,\n{}", CLEAN.replace('\n', "\n\n,,\n  \n")),
        CLEAN.replace(',', " , "),
    ] {
        assert_reads_as_clean(&open(), &data);
        assert_reads_as_clean(&stated(), &data);
    }
}

#[test]
fn what_the_profile_leaves_open_is_read_and_what_it_states_is_enforced() {
    for (data, fault, cause) in [
        (CLEAN.replace(',', ";").into_bytes(), "header", "delimiter is ';'"),
        (CLEAN.replace(',', "\t").into_bytes(), "header", "delimiter is a tab"),
        (CLEAN.replace("id,name", "ID,Name").into_bytes(), "header", "letter case"),
        (b"name,id,amount\nM\xc3\xbcller,1,2.50\nLi,2,\n".to_vec(), "header", "another order"),
        (format!("Orders \"2027\n\"Q1\" only,,\n\n{CLEAN}").into_bytes(), "header", "\"skipLines\": 3"),
        (format!("sep=|\n{}", CLEAN.replace(',', "|")).into_bytes(), "header", "a sep= line"),
        (utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes), "encoding error, line 1", "UTF-16LE"),
        (utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes), "encoding error, line 1", "UTF-16BE"),
    ] {
        assert_reads_as_clean(&open(), &data);
        check(&stated(), &data).has(&[fault]).says(cause);
    }
}

#[test]
fn what_cannot_be_read_names_its_cause() {
    for (data, faults, cause) in [
        (&b""[..], &["header"][..], "empty"),
        (b"id,amount\n1,2\n3,4\n", &["header"], "lacks 'name'"),
        (b"id,nmae,amount\n", &["header"], "has 'nmae' instead"),
        (b"1,x,2\n", &["header"], "header is missing"),
        (b"id,name,amount\n1,\"x\n2,y\n3,\"z\"\n", &["malformed error, line 2"], "quote"),
        (b"id,name,amount\n1,x,1\n2,M\xfcller,1\n", &["encoding error, line 3"], "0xFC"),
        (b"id,name,amount\n1,x,1\n2,M\xc3", &["encoding error, line 3"], "cut off"),
        (b"id,name,amount\n1,Smith, John,\n", &["/rows/0 columns"], "unquoted delimiter"),
        (b"id,name,amount,\n1,x,2,\n2,y,3\n", &["/rows/1 columns"], "end with a delimiter"),
        (b"id,name,amount\n1,x,2\n2,y", &["/rows/1 columns"], "cut off"),
        (b"id,name,amount\n1,x,2\nid,name,amount\n", &["/rows/1 header"], "joined"),
        (b"i\0d\0,\0n\0a\0m\0e\0,\0", &["encoding error, line 1"], "UTF-16"),
        (b"PK\x03\x04\x14\0", &["malformed error, line 1"], "Excel"),
        (b"id,name,amount\n1,x,2\n\xef\xbb\xbf\"ID\",name,amount\n", &["/rows/1 header"], "joined"),
        (b"id,name,amount\n1,x,2\nid,amount,name\n", &["malformed error, line 3"], "another order"),
        (b"x,\"y\n1,2\n", &["malformed error, line 1"], "never closed"),
        (b"\x85\x01\x0c\x03\x9a\x11", &["malformed error, line 1"], "PGP"),
        (b"\xc1\x5e\x03\x9a\x11", &["malformed error, line 1"], "PGP"),
        (b"\x8c\x0d\x04\x09\x03", &["malformed error, line 1"], "PGP"),
        (b"%PDF-1.7\n", &["malformed error, line 1"], "PDF"),
        (b"\n<!DOCTYPE html>\n<html>", &["malformed error, line 1"], "HTML"),
    ] {
        check(&open(), data).has(faults).says(cause);
        check(&stated(), data).has(faults).says(cause);
    }
}

#[test]
fn a_header_found_by_name_hides_no_data() {
    check(&open(), format!("0,lost,1\n{CLEAN}")).has(&["header"]).says("looks like data");
    check(&open(), format!("0,lost,\n{CLEAN}")).has(&["header"]).says("looks like data");
    check(&open(), "id,name,amount,ID\n").has(&["header"]).says("twice");
    let wider = "note,id,name,amount\nx,1,Müller,2.50\ny,2,Li,\n";
    check(&open(), wider).has(&["header"]).says("extraColumns");
    assert_reads_as_clean(&with(&open(), json!({ "extraColumns": "ignore" })), wider);
}

#[test]
fn without_a_header_the_first_rows_tell_of_the_file() {
    let (profile, rows) = (with(&open(), json!({ "header": false })), CLEAN.split_once('\n').unwrap().1);
    assert_reads_as_clean(&profile, rows);
    assert_reads_as_clean(&profile, format!("sep=,\n{rows}"));
    assert_reads_as_clean(&profile, rows.replace('\n', ",\n"));
    check(&profile, rows.replace(',', ";")).has(&["delimiter"]);
    check(&profile, "1,Smith, John,\n2,Li,\n").has(&["/rows/0 columns"]);
    check(&profile, "").has(&["empty"]);
}

#[test]
fn stated_options_are_enforced() {
    let profile = |keys| with(&open(), keys);
    check(&profile(json!({ "encoding": "ASCII" })), CLEAN).has(&["encoding error, line 2"]).says("looks like UTF-8");
    check(&profile(json!({ "finalNewline": true })), CLEAN.trim_end()).has(&["finalNewline"]);
    check(&profile(json!({ "blankRows": "reject" })), format!("{CLEAN},,\n")).has(&["/rows/2 blankRows"]);
    check(&profile(json!({ "minRecords": 3, "fileNamePattern": "orders_\\d+" })), CLEAN)
        .has(&["fileNamePattern", "minRecords"]);
    check(&profile(json!({ "maxRecords": 1 })), CLEAN).has(&["maxRecords"]);
    assert_reads_as_clean(
        &profile(json!({ "encoding": "windows-1252" })),
        b"id,name,amount\n1,M\xfcller,2.50\n2,Li,\n",
    );
    assert_reads_as_clean(
        &profile(json!({ "comment": "#", "skipLines": 1 })),
        format!("a,b,c\n#x,y,z\n{CLEAN}# \"end\n"),
    );
}

#[test]
fn in_one_column_a_blank_line_between_records_is_a_value() {
    let checked = check(&csv(json!([{ "name": "id", "required": true }])), "id\n1\n\n2\n\n\n");
    assert_eq!(
        checked.has(&["/rows/1/id required"]).report["records"],
        json!({ "total": 3, "invalid": 1, "skipped": 2 })
    );
}

fn zip(members: &[&str]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for name in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(CLEAN.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn archives_are_checked_unpacked() {
    let (packed, zipped) = (gzip(CLEAN), zip(&["a.csv", "__MACOSX/._a.csv"]));
    for (name, data) in [("a.csv.GZ", &packed), ("a.zip", &zipped)] {
        assert_eq!(check_as(&open(), name, data, None).has(&[]).report["records"]["total"], 2);
        check_as(&open(), name, &data[..data.len() - 4], None).says("cut off");
    }
    check_as(&open(), "a.zip", zip(&["a.csv", "b.csv"]), None).says("holds 2 files");
    check_as(&open(), "a.csv", &packed, None).says("name it *.gz");

    let mut twice = zip(&["a.csv", "b.csv"]);
    while let Some(name) = memchr::memmem::find(&twice, b"b.csv") {
        twice[name] = b'a';
    }
    check_as(&open(), "a.zip", twice, None).says("several files of the same name");
    let long_reach = check_as(&open(), "a.zip", fixture("archives/deflate64.zip"), None);
    assert_eq!(long_reach.has(&[]).report["records"]["total"], 4080);
    let padded = [packed, vec![0; 512]].concat();
    check_as(&open(), "a.gz", &padded, None).has(&[]);
    check_as(&open(), "a.gz", [padded, gzip("3,Wu,\n")].concat(), None).says("NUL bytes between");
}

#[test]
fn fixed_width_records_are_never_read_shifted() {
    let profile = shipped_profile("delivery.cobol-profile.json");
    let record = "DMüller        3ops@example.org";
    for clean in [format!("\u{feff}{record}\r\n\r\n{record}\x1a"), format!("{record}{record}\r\n\r\n")] {
        assert_eq!(check(&profile, clean).has(&[]).report["records"]["total"], 2);
    }
    check(&profile, record.replacen("  ", " ", 1)).has(&["/records/0 recordLength"]).says("right in bytes");
    check(&profile, format!("{record}\n{}", &record[..20])).has(&["/records/1 recordLength"]).says("cut off");
    check(&profile, format!("{record}{record}x")).has(&["/records/0 recordLength"]);
    check(&with(&profile, json!({ "positions": "bytes" })), record.replacen("  ", " ", 1)).has(&[]);
}
