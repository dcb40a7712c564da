//! Other people's files and their expected results, from the folder that `INTAKED_CORPUS` names.

use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use crate::drafts::columns;
use crate::support::*;

fn corpus(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("INTAKED_CORPUS").expect("INTAKED_CORPUS names no folder")).join(path)
}

pub fn data(path: &str) -> Vec<u8> {
    fs::read(corpus(path)).unwrap()
}

/// The files at any depth below `folder` that have this ending.
fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let below = |path: PathBuf| {
        if path.is_dir() {
            files(&path, ending)
        } else {
            Vec::from_iter(path.to_str().unwrap().ends_with(ending).then_some(path))
        }
    };
    folder.read_dir().unwrap().flat_map(|entry| below(entry.unwrap().path())).collect()
}

fn named(names: &[&str]) -> Value {
    csv(names.iter().map(|name| json!({ "name": name })).collect())
}

fn import(path: &str, options: &str) -> Value {
    run(intaked().args(["profile", "import"]).arg(corpus(path)).args(options.split_whitespace())).ok().json()
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn csv_spectrum_parses_to_its_json() {
    let cases = files(&corpus("csv-spectrum/csvs"), ".csv");
    assert_eq!(cases.len(), 11);
    for path in cases {
        let expected = read_json(corpus("csv-spectrum/json").join(path.with_extension("json").file_name().unwrap()));
        let names: Vec<_> = expected[0].as_object().unwrap().keys().map(String::as_str).collect();
        let rows = json!(convert(&named(&names), fs::read(&path).unwrap()).has(&[]).rows());
        assert_eq!(rows.to_string().replace(":null", ":\"\""), expected.to_string(), "{path:?}");
    }
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn the_json_schema_test_suite_passes() {
    let mut passed = 0;
    for path in files(&corpus("json-schema-test-suite/tests"), ".json") {
        for group in read_json(&path).as_array().unwrap() {
            let profile = intaked::Profile::from_text(
                "p.json",
                &json!({ "format": "json", "schema": group["schema"] }).to_string(),
            );
            if group["schema"].to_string().contains("localhost:1234")
                && (profile.is_err() || path.ends_with("vocabulary.json"))
            {
                continue;
            }
            let profile = profile.unwrap_or_else(|problems| panic!("{path:?}: {problems}"));
            for case in group["tests"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|case| !case["description"].to_string().contains("only an annotation"))
            {
                // A screen reads whole SIMD lanes, so it passes nothing that stands at the very end.
                for padding in [0, 64] {
                    let (text, job) =
                        (format!("{}{:padding$}", case["data"], ""), intaked::Job::new(None, jiff::civil::Date::MAX));
                    let report = intaked::check(&profile, &mut Cursor::new(text), job).report;
                    assert!(
                        report.valid == case["valid"] && report.error.is_none(),
                        "{path:?}: {}: {}",
                        group["description"],
                        case["description"]
                    );
                }
                passed += 1;
            }
        }
    }
    assert!(passed > 1300, "{passed}");
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn bank_exports_need_short_profiles_and_no_editing() {
    let bank = |day: Value, amount: &str| {
        with(
            &csv(json!([day, { "name": amount, "type": "decimal", "required": true }])),
            json!({ "extraColumns": "ignore", "decimalSeparator": ",", "groupSeparator": "." }),
        )
    };
    let amounts = |profile: &Value, path: &str| -> Vec<String> {
        let rows = convert(profile, data(&format!("exports/german-banks/{path}"))).has(&[]).rows();
        rows.iter().map(|row| row.as_object().unwrap().values().next_back().unwrap().to_string()).collect()
    };
    let dkb = bank(json!({ "name": "Buchungsdatum", "type": "date", "format": "dd.MM.yy" }), "Betrag (€)");
    assert_eq!(amounts(&dkb, "dkb/dkb.csv"), ["1000", "0", "-2000"]);
    check(&dkb, data("exports/german-banks/dkb/dkb_nok_wrongbetrag.csv")).has(&["/rows/0/Betrag (€) type"]);

    let day = json!({ "name": "Buchungstag", "type": "date", "format": "dd.MM.yyyy", "missingValues": ["offen"] });
    assert_eq!(
        amounts(&bank(day.clone(), "Betrag"), "volksbank/Umsaetze_DE12345678901234567890_2023.10.04.csv"),
        ["-6", "600", "-17", "-19.2"]
    );
    let comdirect = with(&bank(day, "Umsatz in EUR"), json!({ "encoding": "ISO-8859-1" }));
    assert_eq!(amounts(&comdirect, "comdirect/umsaetze_1234567890_20231006_1804.csv")[2], "1265.64");
    check(&comdirect, data("exports/german-banks/comdirect/umsaetze_nok_wrongumsatz.csv"))
        .has(&["/rows/0/Umsatz in EUR type"]);

    let time = json!({ "name": "DD.MM.YYYY hh:mm:ss", "type": "datetime", "format": "dd.MM.yyyy HH:mm:ss" });
    let inverter = check(
        &with(&csv(json!([time])), json!({ "extraColumns": "ignore" })),
        data("exports/sep-comma/sma-inverter-daily.csv"),
    );
    assert_eq!(inverter.has(&[]).report["records"]["skipped"], 8);
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn frictionless_and_csvkit_files_get_the_right_verdict() {
    let (two, three, abc) = (named(&["id", "name"]), named(&["id", "name", "age"]), named(&["a", "b", "c"]));
    for (path, profile, faults) in [
        ("frictionless/quirks/bom.csv", two.clone(), &[][..]),
        ("frictionless/quirks/delimiter.csv", two.clone(), &[]),
        ("frictionless/quirks/blank-cells.csv", two.clone(), &[]),
        ("frictionless/quirks/blank-rows.csv", three.clone(), &[]),
        ("frictionless/quirks/without-rows.csv", two.clone(), &[]),
        ("frictionless/quirks/skip-rows-before-headers.csv", two.clone(), &[]),
        ("frictionless/quirks/latin1.csv", two.clone(), &["encoding error, line 3"]),
        ("frictionless/quirks/latin1.csv", with(&two, json!({ "encoding": "latin1" })), &[]),
        ("frictionless/quirks/table-infer-iso-8859-7.csv", with(&three, json!({ "encoding": "ISO-8859-7" })), &[]),
        ("frictionless/quirks/escaping.csv", with(&named(&["ID", "Test"]), json!({ "escape": "\\" })), &[]),
        ("frictionless/quirks/empty.csv", two.clone(), &["header"]),
        ("frictionless/quirks/invalid.csv", two.clone(), &["header"]),
        ("frictionless/quirks/capital-invalid.csv", two.clone(), &["header"]),
        ("frictionless/quirks/blank-headers.csv", three.clone(), &["header"]),
        ("frictionless/quirks/duplicate-headers.csv", three.clone(), &["header"]),
        ("frictionless/quirks/defective-rows.csv", three.clone(), &["/rows/0 columns", "/rows/1 columns"]),
        (
            "frictionless/schemas/unique/unique-field.csv",
            import("frictionless/schemas/unique/unique-field.json", ""),
            &["/rows/8 uniqueBy"],
        ),
        (
            "frictionless/schemas/foreign-key/data.csv",
            import("frictionless/schemas/foreign-key/datapackage.json", "--table data"),
            &[],
        ),
        ("csvkit/mac_newlines.csv", abc.clone(), &[]),
        ("csvkit/test_utf16_big.csv", abc.clone(), &[]),
        ("csvkit/test_utf16_little.csv", abc.clone(), &[]),
    ] {
        assert_eq!(check(&profile, data(path)).faults(), faults, "{path}");
    }
    let layout = csv::Reader::from_reader(&data("csvkit/testfixed_schema.csv")[..])
        .deserialize()
        .map(Result::unwrap)
        .collect::<Vec<(String, u32, u32)>>();
    let columns: Vec<_> = layout
        .iter()
        .map(|(name, start, length)| json!({ "name": name, "start": start + 1, "length": length }))
        .collect();
    let converted = check_as(
        &json!({ "format": "fixed-width", "shortRecords": "pad", "columns": columns }),
        "data",
        data("csvkit/testfixed"),
        Some("out.csv"),
    );
    assert_says(
        converted.has(&[]).output.as_ref().unwrap(),
        "Chicago Sun-Times,1948-01-01,63,True,1.24,14:57:13,1948-01-01T14:57:13,\n",
    );
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn infer_accepts_every_well_formed_file() {
    let ill_formed =
        ["capital-invalid.csv", "empty.csv", "escaping.csv", "invalid.csv", "defective-rows.csv", "countries.csv"];
    let is_ill_formed =
        |path: &PathBuf| path.starts_with(corpus("frictionless")) && ill_formed.iter().any(|name| path.ends_with(name));
    let samples: Vec<_> = files(&corpus(""), ".csv").into_iter().filter(|path| !is_ill_formed(path)).collect();
    assert!(samples.len() > 30);
    for path in samples {
        let infer = |options: &[&str]| run(intaked().args(["profile", "infer"]).arg(&path).args(options));
        let draft =
            Some(infer(&[])).filter(|ran| ran.code == 0).unwrap_or_else(|| infer(&["--encoding", "ISO-8859-1"]).ok());
        check(&draft.json(), fs::read(&path).unwrap()).has(&[]);
    }
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn nacha_files_get_their_verdicts() {
    let nacha = shipped_profile("nacha.json");
    for (name, rule) in [
        ("shr-credit", "/records/fileControl/columns/totalCredit/equals"),
        ("invalid-two-micro-deposits", "/records/entry/columns/amount/type"),
        ("iat-invalidBatchControl", "/records/batchControl/columns/originatingDfi/equals"),
        ("return-no-file-header-control", "/sequence"),
        ("ppd-debit-invalid-entryDetail-checkDigit", "/records/entry/columns/routingNumber/type"),
    ] {
        assert!(
            check(&nacha, data(&format!("moov-ach/faulty/{name}.ach"))).report["findingsByRule"][rule].is_u64(),
            "{name}"
        );
    }
    let valid = files(&corpus("moov-ach/valid"), ".ach");
    assert_eq!(valid.len(), 7);
    for path in valid {
        let mut text = fs::read_to_string(&path).unwrap();
        // This file balances, but its destination's check digit is wrong.
        if text.starts_with("101 100067554") {
            check(&nacha, &text).has(&["/records/0/immediateDestination type"]);
            text.replace_range(12..13, "8");
        }
        check(&nacha, &text).has(&[]);
        let records =
            text.lines().flat_map(|line| line.as_bytes().chunks(94)).take_while(|record| !record.starts_with(b"99"));
        let records: Vec<_> = records.map(<[u8]>::to_vec).collect();
        let refuses = |records: &[Vec<u8>]| check(&nacha, records.join(&b'\n')).report["status"] == "INVALID";
        assert!(!refuses(&records), "{path:?}");
        for index in 0..records.len() {
            assert!(refuses(&[&records[..index], &records[index + 1..]].concat()), "{path:?} without record {index}");
            assert!(
                refuses(&[&records[..index], &[records[index][..30].to_vec()]].concat()),
                "{path:?} cut off in record {index}"
            );
            let mut changed = records.clone();
            changed[index][38] ^= 1;
            assert!(records[index][0] != b'6' || refuses(&changed), "{path:?} with a cent more in record {index}");
        }
    }
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn carddemo_twins_give_the_same_values() {
    for (folder, copybook, ebcdic, ascii, differing) in [
        ("account", "CVACT01Y", "ACCTDATA", "acctdata", &[49][..]),
        ("customer", "CVCUS01Y", "CUSTDATA", "custdata", &[]),
        ("card-xref", "CVACT03Y", "CARDXREF", "cardxref", &[]),
    ] {
        let read = |options, file| {
            convert(
                &import(&format!("carddemo/{folder}/{copybook}.cpy"), options),
                data(&format!("carddemo/{folder}/{file}")),
            )
            .has(&[])
            .rows()
        };
        let (ebcdic, ascii) =
            (read("--encoding IBM037", format!("AWS.M2.CARDDEMO.{ebcdic}.PS")), read("", format!("{ascii}.txt")));
        assert_eq!((ebcdic.len(), ascii.len()), (50, 50));
        assert_eq!((1..=50).filter(|number| ebcdic[number - 1] != ascii[number - 1]).collect::<Vec<_>>(), differing);
    }
}

/// A record of Cobrix's as our flat columns: the last name of each value, numbered within arrays.
fn flattened(value: &Value, name: &str, numbers: &str) -> Vec<(String, Value)> {
    match value {
        Value::Object(keys) => keys.iter().flat_map(|(key, value)| flattened(value, key, numbers)).collect(),
        Value::Array(items) => {
            (1..).zip(items).flat_map(|(number, item)| flattened(item, name, &format!("{numbers}-{number}"))).collect()
        }
        leaf => vec![(format!("{}{numbers}", name.replace("_NP", "").replace('_', "-")), leaf.clone())],
    }
}

/// Holds the columns that both have against each other, and returns how many values agreed.
fn compare(ours: &[Value], expected: &str) -> usize {
    // Numbers become text first, so that 37 digits are compared as they are.
    let exact = regex::Regex::new(r#"(" ?: ?)(-?[0-9][0-9.E-]*)([,}\n])"#).unwrap();
    let parse = |text: &str| {
        serde_json::Deserializer::from_str(&exact.replace_all(text, "$1\"$2\"$3"))
            .into_iter()
            .map(Result::unwrap)
            .collect::<Vec<Value>>()
    };
    let plain = |value: &Value| value.as_str().unwrap_or_default().trim_matches([' ', '\0']).to_owned();
    let (ours, mut agreed) = (parse(&ours.iter().map(|line| line.as_str().unwrap()).collect::<String>()), 0);
    for (index, theirs) in parse(&String::from_utf8(data(expected)).unwrap()).iter().enumerate() {
        let row = theirs.get("ID").and_then(|id| ours.iter().find(|row| row["ID"] == *id)).unwrap_or(&ours[index]);
        for (name, value) in flattened(theirs, "", "")
            .iter()
            .filter(|(name, _)| row.get(name).is_some() && !["FLOAT-01", "DOUBLE-01"].contains(&name.as_str()))
        {
            // Cobrix blanks the control characters of text that is redefined as a binary number.
            if name == "TAXPAYER-STR" && row["TAXPAYER-TYPE"] == "N" {
                continue;
            }
            assert_eq!(plain(&row[name]), plain(value), "{expected}, record {index}, {name}");
            agreed += 1;
        }
    }
    agreed
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn cobrix_sets_give_their_expected_values() {
    let lines = |copybook: &str, options: &str, file: &str, faults: &[&str]| {
        let checked = convert(&import(&format!("cobrix/{copybook}"), options), data(&format!("cobrix/{file}")));
        checked.has(faults).output.as_ref().unwrap().lines().map(Value::from).collect::<Vec<_>>()
    };
    let ebcdic = "--encoding IBM037";
    assert!(
        compare(&lines("test1/test1_copybook.cob", ebcdic, "test1/example.bin", &[]), "cobrix/test1/test1.txt") > 80
    );
    let mut signed = lines("test3/test3_copybook.cob", ebcdic, "test3/TRAN2.AUG31.DATA.dat", &[]);
    signed.retain(|line| line.to_string().contains("S9276511"));
    assert_eq!(compare(&signed, "cobrix/test3/test3.txt"), 360);
    let options =
        "--encoding IBM037 --framing rdw-exclusive --chosen-by SEGMENT-ID --when C=STATIC-DETAILS --when P=CONTACTS";
    assert!(
        compare(
            &lines("test5b/test5_copybook.cob", options, "test5b/COMP.DETAILS.FEB02.DATA.RDW.BE.dat", &[]),
            "cobrix/test5b/test5b.txt"
        ) > 240
    );
    for (page, name) in
        [("037", "037_ext"), ("273", "273"), ("500", "500"), ("1140", "1140"), ("1141", "1141"), ("1148", "1148")]
    {
        let mut rows =
            lines("test9/test9_copybook.cob", &format!("--encoding IBM{page}"), "test9/TRAN.APR14.NPT.DATA.dat", &[]);
        // Cobrix has its own reading of control characters.
        rows.iter_mut().for_each(|line| *line = line.as_str().unwrap().replace("COMPANY-NAME", "ignored").into());
        assert_eq!(compare(&rows, &format!("cobrix/test9/test9_cp{name}.txt")), 300);
    }
    let options = "--encoding IBM037 --chosen-by SEGMENT-ID --when C=COMPANY --when P=PERSON --when B=PO-BOX";
    assert!(
        compare(
            &lines("test16/test16_fix_len_segments.cob", options, "test16/ENTITY.DB.AUG12.DATA.FIX.LEN.dat", &[]),
            "cobrix/test16/test16.txt"
        ) > 150
    );
    assert!(
        compare(
            &lines("test24/test24_copybook.cob", ebcdic, "test24/INTEGR.TYPES.NOV28.DATA.dat", &[]),
            "cobrix/test24/test24.txt"
        ) > 3500
    );

    let faults =
        ["/records/6/WS-DATE-NUM type", "/records/6/WS-AMOUNT-NUMERIC type", "/records/6/WS-AMOUNT-FRACTION type"];
    let rows = lines("test19/test19_display_num.cob", ebcdic, "test19/data.dat", &faults);
    assert_says(
        &rows[0],
        r#"\"WS-AMOUNT-FRACTION\":12134568.76,\"WS-NAME-ALPHABET\":\"ABISHEK\",\"WS-AMOUNT-FRACTION2\":789.09"#,
    );
}

#[test]
#[ignore = "needs INTAKED_CORPUS"]
fn dds_and_ddl_import_with_their_lengths_types_and_keys() {
    let sources = corpus("ibmi-dds").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(
        sources.filter(|name| !name.ends_with(".txt")).map(|name| import(&format!("ibmi-dds/{name}"), "")).count(),
        11
    );
    let keys = ["name", "start", "length", "type", "storage", "impliedDecimals"];
    assert_eq!(
        columns(&import("ibmi-dds/vatdef.pf", ""), &keys)[..5],
        ["VATCODE 1 1", "VATRATE 2 3 decimal packed 2", "VATDESC 5 20", "VATCREA 25 10 date", "VATMOD 35 26 datetime"]
    );
    assert_eq!(import("ibmi-dds/PARAMETER.PF", "")["uniqueBy"], json!(["PACODE", "PASUBCODE"]));

    for dialect in ["db2", "postgresql", "sqlserver"] {
        let invoice = import(&format!("ddl/chinook/chinook_{dialect}.sql"), "--table invoice");
        assert_eq!(
            columns(&invoice, &["type", "maxLength", "maxDecimals", "required"])[3..],
            ["70", "40", "40", "40", "10", "decimal 2 true"],
            "{dialect}"
        );
        assert_eq!(invoice["uniqueBy"], json!([invoice["columns"][0]["name"]]));
    }
    for (table, key) in [
        ("AUTHFRDS", json!(["CARD_NUM", "AUTH_TS"])),
        ("TRNTYCAT", json!(["TRC_TYPE_CODE", "TRC_TYPE_CATEGORY"])),
        ("TRNTYPE", json!(["TR_TYPE"])),
    ] {
        assert_eq!(import(&format!("ddl/carddemo-db2/{table}.ddl"), "")["uniqueBy"], key);
    }
}
