//! The files that are timed, and their profiles. One seed gives the same bytes every time.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

const WORDS: [&str; 10] = ["please", "ring", "twice", "leave", "at", "the", "door", "fragile", "before", "noon"];
const NAMES: [&str; 6] = ["Amara Okafor", "Wei Zhang", "Lena Fischer", "Tom Ng", "Priya Raman", "Diego Alvarez Ruiz"];
const STATES: [&str; 5] = ["new", "paid", "shipped", "returned", "cancelled"];
const COUNTRIES: [&str; 8] = ["DE", "FR", "US", "GB", "NL", "PL", "ES", "JP"];
const WIDTHS: [usize; 12] = [12, 8, 9, 2, 28, 10, 4, 7, 8, 5, 18, 42];

/// A value that breaks each column's rules.
const FAULTS: [&str; 12] = [
    "ORD-1",
    "abc-1234",
    "lost",
    "XX",
    "nobody",
    "2027-02-30",
    "0",
    "x",
    "-1.00",
    "maybe",
    "",
    "forty-one characters are one too many now",
];

pub struct Workload {
    pub name: &'static str,
    pub ending: &'static str,
    pub profile: Value,
    pub peers: &'static [&'static str],
    /// The exit code that it must give.
    pub code: i32,
    pub infers: bool,
    head: String,
    /// Of an order's values, the row's number, and more chance.
    row: fn([String; 12], u64, &mut Rng) -> String,
    tail: fn(u64) -> String,
    encode: fn(&str) -> Vec<u8>,
    /// The columns in which a fault can be planted.
    faults: &'static [usize],
}

fn order(number: u64, random: &mut Rng) -> [String; 12] {
    let mut note = (0..random.usize(..5)).map(|_| WORDS[random.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ");
    match random.u8(..20) {
        0..3 => note.push_str(", ok"),
        3 => note.push_str("Größe"),
        _ => {}
    }
    let letters: String = (0..3).map(|_| random.uppercase()).collect();
    [
        format!("ORD-{number:08}"),
        format!("{letters}-{:04}", random.u16(..10_000)),
        STATES[random.usize(..STATES.len())].into(),
        COUNTRIES[random.usize(..COUNTRIES.len())].into(),
        format!("{}{}@example.org", WORDS[random.usize(..WORDS.len())], random.u32(..100_000)),
        format!("20{}-{:02}-{:02}", random.u8(20..28), random.u8(1..13), random.u8(1..29)),
        random.u16(1..1000).to_string(),
        random.u32(1..5_000_000).to_string(),
        format!("{}.{:02}", random.u32(..20_000), random.u8(..100)),
        random.bool().to_string(),
        NAMES[random.usize(..NAMES.len())].into(),
        note,
    ]
}

fn columns() -> Vec<Value> {
    let required = [
        json!({ "name": "id", "pattern": "ORD-\\d{8}" }),
        json!({ "name": "sku", "pattern": "[A-Z]{3}-\\d{4}" }),
        json!({ "name": "state", "enum": STATES }),
        json!({ "name": "country", "enum": COUNTRIES }),
        json!({ "name": "email", "type": "email" }),
        json!({ "name": "day", "type": "date" }),
        json!({ "name": "quantity", "type": "integer", "minimum": 1, "maximum": 1000 }),
        json!({ "name": "customer", "type": "integer", "minimum": 1 }),
        json!({ "name": "price", "type": "decimal", "minimum": 0 }),
        json!({ "name": "gift", "type": "boolean" }),
        json!({ "name": "name", "maxLength": 40 }),
    ];
    required
        .map(|column| with(column, json!({ "required": true })))
        .into_iter()
        .chain([json!({ "name": "note", "maxLength": 40 })])
        .collect()
}

fn names() -> Vec<String> {
    columns().iter().map(|column| column["name"].as_str().unwrap().to_owned()).collect()
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn csv_row(values: &[String]) -> String {
    values
        .iter()
        .map(|value| if value.contains([',', '\n']) { format!("\"{value}\"") } else { value.clone() })
        .collect::<Vec<_>>()
        .join(",")
        + "\n"
}

fn fixed_row(values: [String; 12]) -> String {
    values.iter().zip(WIDTHS).map(|(value, width)| format!("{value:width$}")).collect()
}

fn json_row(values: [String; 12]) -> String {
    static NAMES: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(names);
    let is_bare = |index: usize, value: &str| (6..10).contains(&index) && serde_json::from_str::<Value>(value).is_ok();
    let member = |(index, value): (usize, &String)| {
        if is_bare(index, value) {
            format!("\"{}\":{value}", NAMES[index])
        } else {
            format!("\"{}\":\"{value}\"", NAMES[index])
        }
    };
    format!("{{{}}}", values.iter().enumerate().map(member).collect::<Vec<_>>().join(","))
}

/// The same rules as a JSON Schema.
pub fn schema(columns: &[Value]) -> Value {
    let property = |column: &Value| {
        let mut keys = column.as_object().unwrap().clone();
        let (name, is_required, kind) =
            (keys.remove("name").unwrap(), keys.remove("required").is_some(), keys.remove("type"));
        let kind = match kind.as_ref().and_then(Value::as_str) {
            Some(format @ ("email" | "date")) => json!({ "type": "string", "format": format }),
            Some("decimal") => json!({ "type": "number" }),
            Some(other) => json!({ "type": other }),
            None if is_required => json!({ "type": "string", "minLength": 1 }),
            None => json!({ "type": ["string", "null"] }),
        };
        keys.entry("pattern").and_modify(|pattern| *pattern = format!("^{}$", pattern.as_str().unwrap()).into());
        (name.as_str().unwrap().to_owned(), with(keys.into(), kind))
    };
    let properties: serde_json::Map<_, _> = columns.iter().map(property).collect();
    json!({ "type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties })
}

/// Of the characters that the orders use, in IBM037.
fn ebcdic(text: &str) -> Vec<u8> {
    let letter = |index: u8| index / 9 * 16 + index % 9 + 1 + u8::from(index >= 18);
    let byte = |c: char| match c {
        '0'..='9' => 0xf0 + (c as u8 - b'0'),
        'a'..='z' => 0x80 + letter(c as u8 - b'a'),
        'A'..='Z' => 0xc0 + letter(c as u8 - b'A'),
        _ => [0x40, 0x4b, 0x60, 0x6b, 0x7c, 0x7f, 0xcc, 0x59, 0x15]
            [" .-,@\"öß\n".chars().position(|known| known == c).unwrap()],
    };
    text.chars().map(byte).collect()
}

pub fn all() -> Vec<Workload> {
    let csv = json!({ "format": "csv", "delimiter": ",", "columns": columns() });
    let base = |name, keys: Value| Workload {
        name,
        ending: "csv",
        profile: with(csv.clone(), keys),
        peers: &[],
        code: 0,
        infers: false,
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
    let long = json!({ "columns": changed(&[(11, json!({ "maxLength": 1_000_000 }))]) });
    fn long_row<const LINES: usize>(mut values: [String; 12], _: u64, _: &mut Rng) -> String {
        values[11] = format!("{}, and so on\n", values[11]).repeat(LINES);
        csv_row(&values)
    }
    let delivery = serde_json::from_str(include_str!("../../config/profiles/delivery.csv-profile.json")).unwrap();

    vec![
        Workload { peers: &["polars", "duckdb", "qsv"], ..plain("CSV, 12 columns") },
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
        Workload { peers: both, ..base("uniqueBy", json!({ "uniqueBy": ["id"] })) },
        Workload {
            peers: &["ajv", "duckdb"],
            row: |values, _, _| json_row(values) + "\n",
            ..other("JSON Lines", "jsonl", schema(&columns()))
        },
        Workload { head: wide(25).1, row: wide_row::<25>, ..base("300 columns", json!({ "columns": wide(25).0 })) },
        Workload {
            head: wide(250).1,
            row: wide_row::<250>,
            ..base("3,000 columns", json!({ "columns": wide(250).0 }))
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
        Workload { encode: ebcdic, ..base("EBCDIC CSV", json!({ "encoding": "IBM037" })) },
        Workload {
            encode: ebcdic,
            row: |values, _, _| fixed_row(values),
            ..other("EBCDIC fixed-width", "dat", with(fixed, json!({ "encoding": "IBM037", "framing": "fixed" })))
        },
        Workload { ending: "csv.gz", ..plain("gzip (MB unpacked)") },
        Workload {
            code: 1,
            ..base("Every row invalid", json!({ "columns": changed(&[(1, json!({ "type": "integer" }))]) }))
        },
        Workload {
            row: |mut values, number, _| {
                values[6] = (1 + number % 2).to_string();
                format!("D,{}", csv_row(&values))
            },
            tail: |rows| format!("T,{rows},{}\n", rows + rows / 2),
            ..other("Control totals", "csv", totals)
        },
        Workload {
            row: |mut values, _, random| {
                values[7] = random.u32(1000..100_000).to_string();
                csv_row(&values)
            },
            ..base("checks and lookup", checks)
        },
        Workload {
            head: "[".into(),
            row: |values, number, _| format!("{}\n{}", if number == 0 { "" } else { "," }, json_row(values)),
            tail: |_| "]".into(),
            ..other("One JSON document", "json", json!({ "type": "array", "items": schema(&columns()) }))
        },
        Workload { infers: true, ..plain("profile infer") },
    ]
}

impl Workload {
    /// Writes rows for as long as `more` says so of the rows and bytes so far. Returns the number
    /// of good rows, and of bytes before any packing.
    pub fn write(&self, path: &Path, more: impl Fn(u64, u64) -> bool, plants_faults: bool) -> (u64, u64) {
        if self.profile.to_string().contains("lookup") {
            std::fs::write(
                path.with_file_name("lookup.csv"),
                (1000..100_000).fold("customer\n".to_owned(), |text, id| text + &format!("{id}\n")),
            )
            .unwrap();
        }
        let file = File::create(path).unwrap();
        let sink: Box<dyn Write> = if self.ending.ends_with(".gz") {
            Box::new(flate2::write::GzEncoder::new(&file, flate2::Compression::default()))
        } else {
            Box::new(&file)
        };
        let (mut sink, mut random, mut rows, mut good) = (BufWriter::new(sink), Rng::with_seed(1), 0, 0);
        let mut put = |text: &str| {
            let bytes = (self.encode)(text);
            sink.write_all(&bytes).map(|()| bytes.len() as u64).unwrap()
        };
        let mut bytes = put(&self.head);
        while more(rows, bytes) {
            let mut values = order(rows, &mut random);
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
        // So that no run pays for writing it back.
        file.sync_all().unwrap();
        (good, bytes)
    }

    pub fn command(&self, profile: &Path, file: &Path) -> Command {
        let mut command = super::intaked();
        if self.infers {
            command.args(["profile", "infer"])
        } else {
            command.args(["validate", "--profile"]).arg(profile)
        }
        .arg(file);
        if self.profile.get("onInvalidRow").is_some() {
            command.arg("--output").arg(file.with_file_name("out.csv"));
        }
        command
    }
}
