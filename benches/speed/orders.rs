//! The data of every workload: an order of twelve values, its rules, and its spellings.

use fastrand::Rng;
use serde_json::{Value, json};

pub const WORDS: [&str; 10] = ["please", "ring", "twice", "leave", "at", "the", "door", "fragile", "before", "noon"];
const NAMES: [&str; 6] = ["Amara Okafor", "Wei Zhang", "Lena Fischer", "Tom Ng", "Priya Raman", "Diego Alvarez Ruiz"];
const STATES: [&str; 5] = ["new", "paid", "shipped", "returned", "cancelled"];
const COUNTRIES: [&str; 8] = ["DE", "FR", "US", "GB", "NL", "PL", "ES", "JP"];
pub const WIDTHS: [usize; 12] = [12, 8, 9, 2, 28, 10, 4, 7, 8, 5, 18, 42];

/// A value that breaks each column's rules.
pub const FAULTS: [&str; 12] = [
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

pub fn order(number: u64, random: &mut Rng) -> [String; 12] {
    let mut note = (0..random.usize(..5)).map(|_| WORDS[random.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ");
    match random.u8(..20) {
        0..3 => note.push_str(", ok"),
        3 => note.push_str("Größe"),
        _ => {}
    }
    let first_day = jiff::civil::date(random.i16(2019..2027), random.i8(1..=12), 1);
    let month = format!("{}-{:02}-", first_day.year(), first_day.month());
    let letters: String = (0..3).map(|_| random.uppercase()).collect();
    [
        format!("ORD-{number:08}"),
        format!("{letters}-{:04}", random.u16(..10_000)),
        STATES[random.usize(..STATES.len())].into(),
        COUNTRIES[random.usize(..COUNTRIES.len())].into(),
        format!("{}{}@example.org", WORDS[random.usize(..WORDS.len())], random.u32(..100_000)),
        format!("{month}{:02}", random.i8(1..=first_day.days_in_month())),
        random.u16(1..1000).to_string(),
        random.u32(1..5_000_000).to_string(),
        format!("{}.{:02}", random.u32(..20_000), random.u8(..100)),
        random.bool().to_string(),
        NAMES[random.usize(..NAMES.len())].into(),
        note,
    ]
}

pub fn columns() -> Vec<Value> {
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

pub fn names() -> Vec<String> {
    columns().iter().map(|column| column["name"].as_str().unwrap().to_owned()).collect()
}

pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn csv_row(values: &[String]) -> String {
    values
        .iter()
        .map(|value| if value.contains([',', '\n']) { format!("\"{value}\"") } else { value.clone() })
        .collect::<Vec<_>>()
        .join(",")
        + "\n"
}

pub fn fixed_row(values: [String; 12]) -> String {
    values.iter().zip(WIDTHS).map(|(value, width)| format!("{value:width$}")).collect()
}

pub fn json_row(values: [String; 12]) -> String {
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
pub fn ebcdic(text: &str) -> Vec<u8> {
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

/// With nested objects, an array, escapes and negative numbers.
pub fn nested_json_row(values: [String; 12], random: &mut Rng) -> String {
    let [id, sku, state, country, email, day, quantity, customer, price, gift, name, note] = values;
    let count = random.usize(1..4);
    let line = |_| {
        let discount = format!("-{}.{:02}", random.u8(..50), random.u8(..100));
        format!(r#"{{"sku":"{sku}","quantity":{quantity},"price":{price},"discount":{discount}}}"#)
    };
    let lines = (0..count).map(line).collect::<Vec<_>>().join(",");
    let note = note.replace('ö', r"\u00f6").replace(", ok", r#"\n\"ok\""#);
    let customer =
        format!(r#"{{"id":{customer},"name":"{name}","email":"{email}","address":{{"country":"{country}"}}}}"#);
    format!(
        r#"{{"id":"{id}","state":"{state}","day":"{day}","customer":{customer},"lines":[{lines}],"gift":{gift},"note":"{note}"}}"#
    )
}

pub fn nested_schema() -> Value {
    let flat = &schema(&columns())["properties"];
    let object = |own: &[&str], more: Value| {
        let properties = with(own.iter().map(|&name| (name, flat[name].clone())).collect(), more);
        let required: Vec<_> = properties.as_object().unwrap().keys().collect();
        json!({ "type": "object", "required": required, "properties": properties, "additionalProperties": false })
    };
    let parts = json!({
        "customer": object(&["name", "email"], json!({ "id": flat["customer"], "address": object(&["country"], json!({})) })),
        "line": object(&["sku", "quantity", "price"], json!({ "discount": { "type": "number", "minimum": -100, "maximum": 0 } })),
    });
    let nested = json!({
        "customer": { "$ref": "#/$defs/customer" },
        "lines": { "type": "array", "minItems": 1, "items": { "$ref": "#/$defs/line" } },
    });
    with(object(&["id", "state", "day", "gift", "note"], nested), json!({ "$defs": parts }))
}

/// Up to about 100 characters, with commas, and now and then quotes or letters beyond ASCII.
pub fn free_text(random: &mut Rng) -> String {
    let count = random.usize(2..12);
    let word = |_| match random.u8(..60) {
        0 => "Größe",
        1 => "café",
        2 => "\"\"urgent\"\",",
        3..8 => "then,",
        _ => WORDS[random.usize(..WORDS.len())],
    };
    (0..count).map(word).collect::<Vec<_>>().join(" ")
}
