//! The files that are timed, and their profiles. One seed gives the same bytes every time.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use super::orders::{
    FAULTS, WIDTHS, columns, csv_row, ebcdic, fixed_row, free_text, json_row, names, nested_json_row, nested_schema,
    order, schema, with,
};
use super::{packing, rules};

/// What a row is compared with, besides its peers.
#[derive(Clone, Copy, PartialEq)]
pub enum Yardstick {
    None,
    /// Reading and hashing the file, on one core.
    Sha256,
    /// The same profile without its actions.
    PlainCopy,
}

pub struct Workload {
    pub name: &'static str,
    pub ending: &'static str,
    pub profile: Value,
    pub peers: &'static [&'static str],
    pub yardstick: Yardstick,
    /// The exit code that it must give.
    pub code: i32,
    pub infers: bool,
    /// The inbound's keys for its steps.
    pub steps: &'static str,
    /// It has the usual size divided by this.
    pub divisor: u64,
    head: String,
    /// Takes the place of an order's note.
    note: Option<fn(&mut Rng) -> String>,
    /// Spells an order's values as the row of this number.
    row: fn([String; 12], u64, &mut Rng) -> String,
    tail: fn(u64) -> String,
    encode: fn(&str) -> Vec<u8>,
    /// The columns in which a fault can be planted.
    faults: &'static [usize],
}

pub fn all() -> Vec<Workload> {
    let csv = json!({ "format": "csv", "delimiter": ",", "columns": columns() });
    let base = |name, keys: Value| Workload {
        name,
        ending: "csv",
        profile: with(csv.clone(), keys),
        peers: &[],
        yardstick: Yardstick::None,
        code: 0,
        infers: false,
        steps: "",
        divisor: 1,
        note: None,
        head: csv_row(&names()),
        row: |values, _, _| csv_row(&values),
        tail: |_| String::new(),
        encode: |text| text.into(),
        faults: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11],
    };
    let plain = |name| base(name, json!({}));
    let other = |name, ending, profile| Workload { ending, profile, head: String::new(), ..plain(name) };
    let changed = |changes: &[(usize, Value)]| {
        let mut columns = columns();
        changes.iter().for_each(|(index, keys)| columns[*index] = with(columns[*index].clone(), keys.clone()));
        columns
    };
    let both = &["polars", "duckdb"];

    let starts = WIDTHS.iter().scan(1, |start, width| Some(std::mem::replace(start, *start + width)));
    let placed: Vec<_> = columns()
        .into_iter()
        .zip(starts.zip(WIDTHS))
        .map(|(column, (start, length))| with(column, json!({ "start": start, "length": length })))
        .collect();
    let fixed = json!({ "format": "fixed-width", "columns": placed });
    let mut cleansed = changed(&[
        (10, json!({ "actions": [{ "rule": "toUpperCase" }] })),
        (
            5,
            json!({ "format": "dd.MM.yyyy", "actions": [{ "rule": "transformDate", "from": "yyyy-MM-dd", "to": "dd.MM.yyyy" }] }),
        ),
    ]);
    cleansed.push(json!({ "name": "total", "computed": true, "actions": [{ "rule": "sumFields", "fields": ["price", "quantity"] }] }));
    cleansed.push(json!({ "name": "label", "computed": true, "actions": [{ "rule": "concatFields", "fields": ["country", "sku"], "delimiter": "-" }] }));
    let mut free = changed(&[
        (11, json!({ "maxLength": 200, "actions": [{ "rule": "toUpperCase" }] })),
        (
            5,
            json!({ "format": "MM/dd/yyyy", "actions": [{ "rule": "transformDate", "from": "yyyy-MM-dd", "to": "MM/dd/yyyy" }] }),
        ),
    ]);
    free.push(json!({ "name": "total", "computed": true, "actions": [{ "rule": "sumFields", "fields": ["customer", "price", "quantity"] }] }));
    free.push(json!({ "name": "label", "computed": true, "actions": [{ "rule": "concatFields", "fields": ["name", "id", "state"], "delimiter": " / " }] }));
    let wide = |times: usize| -> (Vec<Value>, String) {
        let columns = (0..times).flat_map(|time| {
            columns().into_iter().map(move |column| {
                with(column.clone(), json!({ "name": format!("{}{time}", column["name"].as_str().unwrap()) }))
            })
        });
        let columns: Vec<_> = columns.collect();
        let names: Vec<_> = columns.iter().map(|column| column["name"].as_str().unwrap().to_owned()).collect();
        (columns, csv_row(&names))
    };
    let with_scale =
        |column: Value| if column["type"] == "decimal" { with(column, json!({ "maxDecimals": 2 })) } else { column };
    fn wide_row<const TIMES: usize>(_: [String; 12], number: u64, random: &mut Rng) -> String {
        csv_row(&(0..TIMES).flat_map(|_| order(number, random)).collect::<Vec<_>>())
    }
    let kind = |letter| json!({ "name": "kind", "const": letter });
    let totals = json!({ "format": "csv", "sequence": "item* tail", "records": [
        { "name": "item", "columns": ([vec![kind("D")], columns()].concat()) },
        { "name": "tail", "columns": [kind("T"),
            { "name": "count", "type": "integer", "equals": { "count": "item" } },
            { "name": "sum", "type": "integer", "equals": { "sum": "item.quantity" } }] }
    ] });
    let checks = json!({
        "columns": changed(&[(7, json!({ "lookup": { "file": "lookup.csv", "column": "customer" } }))]),
        "checks": [
            { "name": "a", "when": { "country": { "const": "US" } }, "then": { "name": { "required": true } } },
            { "name": "b", "compare": ["customer", "!=", "quantity"] }
        ]
    });
    fn known_customer(mut values: [String; 12], _: u64, random: &mut Rng) -> String {
        values[7] = random.u32(1000..100_000).to_string();
        csv_row(&values)
    }
    let set = json!({
        "format": "set",
        "members": [
            { "match": "orders.csv", "profile": csv },
            { "match": "customers.csv", "profile": { "format": "csv", "columns": [columns()[7]] } },
        ],
        "references": [{ "from": "orders.csv", "columns": ["customer"], "to": "customers.csv", "keys": ["customer"] }],
    });
    let workbook = |name, ending, divisor| Workload {
        ending,
        divisor,
        profile: json!({ "format": "excel", "columns": columns() }),
        ..plain(name)
    };
    let long = json!({ "columns": changed(&[(11, json!({ "maxLength": 1_000_000 }))]) });
    fn long_row<const LINES: usize>(mut values: [String; 12], _: u64, _: &mut Rng) -> String {
        values[11] = format!("{}, and so on\n", values[11]).repeat(LINES);
        csv_row(&values)
    }
    let delivery = serde_json::from_str(include_str!("../../config/profiles/delivery.csv-profile.json")).unwrap();

    let in_array =
        |values, number, _: &mut Rng| format!("{}\n{}", if number == 0 { "" } else { "," }, json_row(values));
    let one_rule = |(name, action, note): rules::Rule| {
        let columns = changed(&[(11, json!({ "maxLength": 200, "actions": [with(action, json!({ "rule": name }))] }))]);
        let keys = json!({ "columns": columns, "onInvalidRow": "reject" });
        // There are many rules, so each gets a smaller file.
        let plain = base(format!("Rule `{name}`").leak(), keys);
        Workload { yardstick: Yardstick::PlainCopy, note: Some(note), divisor: 4, ..plain }
    };

    let mut all = vec![
        Workload { yardstick: Yardstick::Sha256, peers: &["polars", "duckdb", "qsv"], ..plain("CSV, 12 columns") },
        Workload {
            peers: both,
            head: "deliveryId;quantity;email\n".into(),
            row: |values, _, _| format!("{};{};{}\n", values[0], values[6], values[4]),
            faults: &[4, 6],
            ..other("CSV, 3 columns", "csv", delivery)
        },
        Workload {
            peers: both,
            row: |values, _, _| fixed_row(values) + "\n",
            ..other("Fixed-width", "dat", fixed.clone())
        },
        Workload { peers: both, ..base("Cleansing", json!({ "columns": cleansed, "onInvalidRow": "reject" })) },
        Workload {
            peers: both,
            note: Some(free_text),
            faults: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
            ..base("Cleansing free text", json!({ "columns": free, "onInvalidRow": "reject" }))
        },
        Workload {
            peers: both,
            ..base(
                "CSV to Parquet",
                json!({ "columns": changed(&[(8, json!({ "maxDecimals": 2 }))]), "output": { "format": "parquet" } }),
            )
        },
        base("Canonical values", json!({ "output": { "values": "canonical" } })),
        Workload { peers: both, ..base("uniqueBy", json!({ "uniqueBy": ["id"] })) },
        Workload {
            peers: &["ajv", "duckdb"],
            row: |values, _, _| json_row(values) + "\n",
            ..other("JSON Lines", "jsonl", schema(&columns()))
        },
        Workload {
            row: |values, _, random| nested_json_row(values, random) + "\n",
            ..other("JSON Lines, nested", "jsonl", nested_schema())
        },
        Workload {
            head: "[".into(),
            row: in_array,
            tail: |_| "]".into(),
            ..other("JSON array", "json", json!({ "type": "array", "items": schema(&columns()) }))
        },
        Workload {
            head: r#"{"sender":"acme","items":["#.into(),
            row: in_array,
            tail: |rows| format!(r#"],"count":{rows}}}"#),
            ..other(
                "JSON `records`",
                "json",
                json!({ "format": "json", "records": "/items", "schema": schema(&columns()) }),
            )
        },
        Workload {
            head: r#"{"items":["#.into(),
            row: in_array,
            tail: |_| "]}".into(),
            ..other("JSON, held whole", "json", json!({ "properties": { "items": { "items": schema(&columns()) } } }))
        },
        Workload { head: wide(25).1, row: wide_row::<25>, ..base("300 columns", json!({ "columns": wide(25).0 })) },
        Workload {
            head: wide(250).1,
            row: wide_row::<250>,
            ..base("3,000 columns", json!({ "columns": wide(250).0 }))
        },
        Workload {
            head: wide(250).1,
            row: wide_row::<250>,
            ..base(
                "3,000 columns to Parquet",
                json!({ "columns": wide(250).0.into_iter().map(with_scale).collect::<Vec<_>>(), "output": { "format": "parquet" } }),
            )
        },
        Workload { row: |values, _, _| format!("\"{}\"\n", values.join("\",\"")), ..plain("Every field quoted") },
        Workload { row: long_row::<40>, ..base("Multi-line fields of 1 KB", long.clone()) },
        Workload { row: long_row::<4000>, ..base("Multi-line fields of 100 KB", long) },
        Workload { encode: |text| text.replace('\n', "\r\n").into(), ..plain("CRLF") },
        Workload {
            encode: |text| encoding_rs::WINDOWS_1252.encode(text).0.into(),
            ..base("windows-1252", json!({ "encoding": "windows-1252" }))
        },
        Workload {
            encode: |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            ..base("UTF-16", json!({ "encoding": "UTF-16LE" }))
        },
        Workload {
            yardstick: Yardstick::Sha256,
            encode: ebcdic,
            ..base("EBCDIC CSV", json!({ "encoding": "IBM037" }))
        },
        Workload {
            encode: ebcdic,
            row: |values, _, _| fixed_row(values),
            ..other("EBCDIC fixed-width", "dat", with(fixed, json!({ "encoding": "IBM037", "framing": "fixed" })))
        },
        Workload { ending: "csv.gz", ..plain("gzip") },
        Workload { ending: "csv.zst", steps: "prepare = { run = ['zstd', '-dc'] }", ..plain("`prepare` with zstd") },
        Workload { ending: "csv.pgp", steps: "pgp = { key = 'key.gpg', signed_by = 'key.gpg' }", ..plain("PGP") },
        Workload { peers: &["polars"], ..workbook("Workbook, .xlsx", "xlsx", 3) },
        workbook("Workbook, .xlsb", "xlsb", 3),
        workbook("Workbook, .xls", "xls", 40),
        workbook("Workbook, .ods", "ods", 40),
        Workload { ending: "zip", profile: set, row: known_customer, ..plain("Set with a reference") },
        Workload {
            head: format!("ISA{}*270104*0612*U*00401*000000001*0*P*>~GS*PO*A*B*20270104*0612*1~", "*00".repeat(8)),
            row: |[id, sku, _, country, _, day, quantity, customer, price, _, name, _], number, _| {
                let lines = format!("BEG*00*SA*{id}**{day}~N1*ST*{name}*92*{customer}~N4****{country}~");
                format!("ST*850*{number:09}~{lines}PO1*1*{quantity}*EA*{price}**VP*{sku}~SE*6*{number:09}~")
            },
            tail: |rows| format!("GE*{rows}*1~IEA*1*000000001~"),
            ..other(
                "X12 envelopes",
                "edi",
                serde_json::from_str(include_str!("../../config/profiles/x12.json")).unwrap(),
            )
        },
        Workload {
            code: 1,
            ..base("Every row invalid", json!({ "columns": changed(&[(1, json!({ "type": "integer" }))]) }))
        },
        Workload {
            yardstick: Yardstick::Sha256,
            row: |mut values, number, _| {
                values[6] = (1 + number % 2).to_string();
                format!("D,{}", csv_row(&values))
            },
            tail: |rows| format!("T,{rows},{}\n", rows + rows / 2),
            ..other("Control totals", "csv", totals)
        },
        Workload { yardstick: Yardstick::Sha256, row: known_customer, ..base("checks and lookup", checks) },
        Workload { infers: true, ..plain("profile infer") },
    ];
    all.extend(rules::all().into_iter().map(one_rule));
    all
}

impl Workload {
    /// Writes rows for as long as `more` says so of the rows and bytes so far. Returns the number
    /// of good rows, and of bytes before any packing.
    pub fn write(&self, path: &Path, more: impl Fn(u64, u64) -> bool, plants_faults: bool) -> (u64, u64) {
        if self.profile.to_string().contains("lookup") {
            std::fs::write(path.with_file_name("lookup.csv"), packing::customers()).unwrap();
        }
        let mut sink = BufWriter::new(File::create(path).unwrap());
        let (mut random, mut rows, mut good) = (Rng::with_seed(1), 0, 0);
        let mut put = |text: &str| {
            let bytes = (self.encode)(text);
            sink.write_all(&bytes).map(|()| bytes.len() as u64).unwrap()
        };
        let mut bytes = put(&self.head);
        while more(rows, bytes) {
            let mut values = order(rows, &mut random);
            if let Some(note) = self.note {
                values[11] = note(&mut random);
            }
            match self.faults.get(rows as usize % 500).filter(|_| plants_faults) {
                Some(&column) => values[column] = FAULTS[column].into(),
                None if plants_faults && rows % 500 == 499 && self.profile.get("uniqueBy").is_some() => {
                    values[0] = format!("ORD-{:08}", rows - 1)
                }
                None => good += 1,
            }
            bytes += put(&(self.row)(values, rows, &mut random));
            rows += 1;
        }
        bytes += put(&(self.tail)(rows));
        drop(sink);
        packing::pack(path, self.ending);
        // So that no run pays for writing it back.
        File::open(path).unwrap().sync_all().unwrap();
        (good, bytes)
    }

    pub fn command(&self, profile: &Path, file: &Path) -> Command {
        let mut command = super::intaked();
        if self.infers {
            command.args(["profile", "infer"])
        } else if self.steps.is_empty() {
            command.args(["validate", "--profile"]).arg(profile)
        } else {
            command.args(["validate", "--inbound", "0", "--config"]).arg(profile.with_file_name("intaked.toml"))
        }
        .arg(file);
        if self.profile.get("onInvalidRow").or(self.profile.get("output")).is_some() {
            command.arg("--output").arg(file.with_file_name("out"));
        }
        command
    }
}
