//! Seeded property tests, through the library where a process for each case would be too slow.

use std::io::Cursor;

use intaked::{Job, Output, OutputFormat, Profile};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), cases, failure_persistence: None, ..ProptestConfig::default() }
}

/// The report, the output and the rejected rows.
fn results(
    profile: &Profile,
    data: &[u8],
    writes: bool,
    chunk_bytes: usize,
    threads: usize,
) -> (Value, String, String) {
    let (mut output, mut rejected) = (Vec::new(), Vec::new());
    let mut job = Job::new(None, jiff::civil::Date::MAX);
    (job.chunk_bytes, job.threads) = (chunk_bytes, Some(threads));
    if writes {
        job.output = Some(Output { name: "out".into(), format: OutputFormat::Jsonl, sink: &mut output });
        job.rejected = Some(&mut rejected);
    }
    let report = intaked::check(profile, &mut Cursor::new(data), job).report;
    let (output, rejected) = (String::from_utf8(output).unwrap(), String::from_utf8(rejected).unwrap());
    if report.output.is_none() {
        return (json!(report), String::new(), String::new());
    }
    assert_eq!((output.lines().count() + rejected.lines().count()) as u64, report.records.total);
    (json!(report), output, rejected)
}

/// Holds small chunks on several threads against one chunk on one.
fn assert_same_however_cut(profile: &Value, data: &[u8], chunk_bytes: usize) {
    let writes = profile.get("schema").is_none();
    let profile = Profile::from_text("p", &profile.to_string()).unwrap();
    assert_eq!(results(&profile, data, writes, chunk_bytes, 3), results(&profile, data, writes, 1 << 20, 1));
}

/// Good records first, so that the odd ones lie beyond what is read before chunks begin.
fn after(head: &str, good: impl AsRef<[u8]>, pieces: &[&[u8]]) -> Vec<u8> {
    let records = (9000 / good.as_ref().len()).max(140);
    [head.as_bytes(), &good.as_ref().repeat(records), &pieces.concat().repeat(2)].concat()
}

fn pieces(all: &'static [&'static [u8]]) -> impl Strategy<Value = Vec<&'static [u8]>> {
    prop::collection::vec(prop::sample::select(all), 0..60)
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn a_csv_report_is_the_same_however_it_is_cut(
        odd in pieces(&[b"1,a\n", b"2,b\r\n", b"x,\"c\nd\"\r", b"3,5\" nail\n", b"\n", b"\n", b",\n", b"7", b",", b"4,\xc3\xa9\n", b"n,s\n", b"\x1a"]),
        end in prop::sample::select(vec![&b""[..], b"", b"", b"\"", b"\xff\n1,a\n", b"\"x\"y\n"]),
        chunk_bytes in 1..50_usize,
    ) {
        let odd = [&odd[..], &[end]].concat();
        let two = with(&csv(json!([{ "name": "n", "type": "integer" }, { "name": "s" }])), json!({ "uniqueBy": ["n"], "onInvalidRow": "reject" }));
        assert_same_however_cut(&two, &after("n,s\n", format!(",{}\n", "x".repeat(60)), &odd), chunk_bytes);
        assert_same_however_cut(&csv(json!([{ "name": "n", "required": true }])), &after("n\n", format!("{}\n", "x".repeat(60)), &odd), chunk_bytes);
    }

    #[test]
    fn a_footer_is_the_same_however_it_is_cut(
        odd in pieces(&[b"a,1\n", b"a,1\n", b"Total,3\n", b"End of the file\n", b"\n", b",\r\n", b"\"b\nEnd\",2\n"]),
        footer in prop::sample::select(vec![json!(null), json!({ "lines": 3 }), json!({ "from": "End" })]),
        chunk_bytes in 1..50_usize,
    ) {
        let two = with(&csv(json!([{ "name": "s" }, { "name": "n", "type": "integer" }])), json!({ "footer": footer, "onInvalidRow": "reject" }));
        assert_same_however_cut(&two, &after("s,n\n", format!("{},1\n", "x".repeat(60)), &odd), chunk_bytes);
    }

    #[test]
    fn totals_are_the_same_however_they_are_cut(odd in pieces(&[b"H,1\n", b"D,0.5\n", b"D,x\n", b"T,1,1,0.5\n", b"X\n", b"\n"]), chunk_bytes in 1..50_usize) {
        let mut profile = crate::batch::batches();
        profile["records"][0]["columns"][1] = json!({ "name": "batch", "type": "integer", "equals": { "count": "item" } });
        assert_same_however_cut(&profile, &after("", "H,1\nD,0.5\nT,1,1,0.5\n", &odd), chunk_bytes);
        assert_same_however_cut(&crate::batch::batches(), &after("", format!("H,{0}\nT,{0},0,0\n", "b".repeat(30)), &odd), chunk_bytes);
    }

    #[test]
    fn a_fixed_width_report_is_the_same_however_it_is_cut(
        odd in pieces(&[b"ab12", b"ab12", b"\xc3\xa9b12", b"ab1", b"\n", b"\r\n", b"\r", b"    ", b"\0\x08\0\0", b"\x1a", b"\x12\x3c"]),
        keys in prop::sample::select(vec![json!({}), json!({ "positions": "bytes", "shortRecords": "pad" }), json!({ "encoding": "ISO-8859-1" })]),
        storage in prop::sample::select(&["text", "zoned", "packed"][..]),
        (framing, good) in prop::sample::select(&[("lines", "ab1<\n"), ("fixed", "ab1<"), ("rdw", "\0\x08\0\0ab1<"), ("bdw", "\0\x0c\0\0\0\x08\0\0ab1<")][..]),
        chunk_bytes in 1..50_usize,
    ) {
        let columns = json!([{ "name": "s", "start": 1, "length": 2 }, { "name": "n", "start": 3, "length": 2, "storage": storage }]);
        let profile = with(&keys, json!({ "format": "fixed-width", "framing": framing, "columns": columns }));
        assert_same_however_cut(&profile, &after("", good.replace('<', if storage == "packed" { "<" } else { "2" }), &odd), chunk_bytes);
    }

    #[test]
    fn a_json_lines_report_is_the_same_however_it_is_cut(odd in pieces(&[b"1\n", b"\"x\"\r\n", b"{\"a\":1,\"a\":2}\r", b"\n", b"1\n", b" "]), chunk_bytes in 1..50_usize) {
        assert_same_however_cut(&json!({ "format": "jsonl", "schema": { "type": "integer" } }), &after("", "1234567890\n", &odd), chunk_bytes);
    }

    #[test]
    fn a_streamed_array_has_the_report_of_the_whole_document(
        odd in pieces(&[b"1,", b"1,", b"1 ,\n", b"\"x\\\",]\",", b"{\"a\":1,\n\"a\":[2]},", b"[1,\"\xc3\xa9\"],\r\n", b"null,", b" "]),
        end in prop::sample::select(vec![&b"1]"[..], b"1]\n", b"2.5]", b"[]]", b"]", b"1", b"\"x", b"1 2]", b"tru]", b"1]]", b"1]\n[]", b"1}", b"\"\xff\"]"]),
        most in prop::sample::select(vec![900, 1_000_000]),
        chunk_bytes in 1..50_usize,
    ) {
        let streamed = json!({ "type": "array", "maxItems": most, "items": { "type": ["integer", "array"], "items": { "type": "integer" } } });
        let held_whole = with(&streamed, json!({ "contains": true }));
        let data = [&after(" \n[", "123456789,", &odd), end].concat();
        let report = |schema: &Value, chunk_bytes| {
            let profile = Profile::from_text("p", &schema.to_string()).unwrap();
            with(&results(&profile, &data, false, chunk_bytes, 3).0, json!({ "profile": null }))
        };
        prop_assert_eq!(report(&streamed, chunk_bytes), report(&held_whole, 1 << 20));
        let records = json!({ "format": "json", "records": "", "schema": streamed["items"] });
        assert_same_however_cut(&records, &data, chunk_bytes);
    }

    #[test]
    fn no_damage_to_a_profile_makes_it_panic(
        name in prop::sample::select(&["nacha.json", "orders.cleansing.json", "delivery.cobol-profile.json"][..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&["0", "-1", "99999999999", "\"\"", "\"é\"", "null", "[]", "true", "\"(\""][..])), 1..4),
    ) {
        fn leaves(value: &mut Value) -> Vec<&mut Value> {
            match value {
                Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
                Value::Object(keys) => keys.values_mut().flat_map(leaves).collect(),
                leaf => vec![leaf],
            }
        }
        let mut damaged = shipped_profile(name);
        for (index, replacement) in edits {
            **index.get_mut(&mut leaves(&mut damaged)) = serde_json::from_str(replacement)?;
        }
        match Profile::from_text("p", &format!("{damaged:#}")) {
            Ok(profile) => prop_assert!(results(&profile, &fixture("cleansing/orders.csv"), true, 64, 1).0["file"]["sha256"].is_string()),
            Err(problems) => prop_assert!(problems.to_string().starts_with("p, line "), "{problems}"),
        }
    }

    #[test]
    fn an_inferred_profile_accepts_its_own_sample(
        columns in prop::collection::vec(prop::sample::select(vec![
            &["1", "-20", ""][..], &["007", "12"], &["1.5", "2", "1,234.50"], &["1,5", "1.000"], &["2027-01-31", "NULL"], &["01/02/2027", "13/02/2027"],
            &["yes", "no"], &["a@example.org", "x"], &["a,b;c", "5\" nail", "two\nlines", " padded ", ""], &["12:30", "1:05"],
        ]), 1..6),
        picks in prop::collection::vec(any::<prop::sample::Index>(), 1..40),
        delimiter in prop::sample::select(&b",;\t|"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record((0..columns.len()).map(|index| format!("name {index}")))?;
        for row in picks.chunks_exact(columns.len()) {
            writer.write_record(row.iter().zip(&columns).map(|(pick, values)| pick.get(values)))?;
        }
        let (sample, file) = (writer.into_inner().unwrap(), tempfile::NamedTempFile::new()?);
        std::fs::write(&file, &sample)?;
        let draft = run(intaked().args(["profile", "infer"]).arg(file.path())).ok().json();
        prop_assert_eq!(check(&draft, sample).has(&[]).report["valid"].clone(), true);
        prop_assert_eq!(draft["columns"].as_array().unwrap().len(), columns.len(), "{}", draft);
    }
}

#[test]
fn a_chunk_of_several_batches_is_the_same_as_small_chunks() {
    let profile = with(&csv(json!([{ "name": "n", "type": "integer" }])), json!({ "onInvalidRow": "reject" }));
    let rows: String = (0..100_000).map(|number| if number % 9973 == 0 { "x\n" } else { "1\n" }).collect();
    assert_same_however_cut(&profile, format!("n\n{rows}").as_bytes(), 4096);
}
