//! What COBOL, DDS and RPG layouts share: a record is a list of fields, each with a length and a format.

use super::model::{Draft, JsonObject};
use super::options::Import;
use crate::format::MAX_RECORD_BYTES;
use crate::format::fixed::Framing;
use crate::format::stored::Storage;
use crate::rules::decimal::MAX_DIGITS;

/// A field's length in bytes, and the keys that say how to read it.
#[derive(Clone, Debug)]
pub struct FieldFormat {
    pub length: usize,
    pub keys: JsonObject,
}

impl FieldFormat {
    pub fn text(length: usize) -> Self {
        Self { length, keys: JsonObject::default() }
    }

    /// A field that takes up room but is not checked, such as a floating-point number.
    pub fn unchecked(length: usize) -> Self {
        Self { length, keys: JsonObject::default().with("storage", Storage::Bytes.to_string()) }
    }

    /// `places` is negative where trailing zeros are not stored: with -2, `15` is read as 1500.
    pub fn number(storage: Storage, digits: usize, places: i64, signed: bool) -> Result<Self, String> {
        let length = match (storage, digits) {
            _ if storage != Storage::Edited && !(1..=MAX_DIGITS.into()).contains(&digits) => {
                return Err("a number has 1 to 38 digits".into());
            }
            (Storage::Packed, _) => digits / 2 + 1,
            (Storage::Binary, ..=4) => 2,
            (Storage::Binary, ..=9) => 4,
            (Storage::Binary, ..=18) => 8,
            // The fewest bytes that hold the digits and a sign.
            (Storage::Binary, _) => (10_u128.pow(digits as u32).ilog2() as usize + 2).div_ceil(8),
            _ => digits,
        };
        let keys = JsonObject::default()
            .with("type", if places > 0 { "decimal" } else { "integer" })
            .with("storage", storage.to_string())
            .with("signed", signed.then_some(true))
            .with("impliedDecimals", (places != 0).then_some(places));
        Ok(Self { length, keys })
    }

    /// An IBM i date, time or timestamp, by the name of its format and its separator.
    pub fn temporal(type_name: &str, format: &str, separator: Option<&str>) -> Result<Self, String> {
        let pattern = match (type_name, format.to_ascii_uppercase().as_str()) {
            ("datetime", _) => "yyyy-MM-dd-HH.mm.ss.SSSSSS",
            ("date", "" | "*ISO" | "*JIS") => "yyyy-MM-dd",
            ("date", "*USA") => "MM/dd/yyyy",
            ("date", "*EUR") => "dd.MM.yyyy",
            ("date", "*MDY") => "MM/dd/yy",
            ("date", "*DMY") => "dd/MM/yy",
            ("date", "*YMD") => "yy/MM/dd",
            ("date", "*JUL") => "yy/DDD",
            ("time", "" | "*ISO" | "*EUR") => "HH.mm.ss",
            ("time", "*JIS" | "*HMS") => "HH:mm:ss",
            ("time", "*USA") => "hh:mm a",
            _ => return Err(format!("the {type_name} format {format} is not known")),
        };
        let pattern = separator.map_or(pattern.to_owned(), |separator| pattern.replace(['/', ':'], separator));
        let is_default = pattern == "yyyy-MM-dd";
        // IBM i reads a two-digit year as one from 1940 to 2039.
        let base_year = (pattern.contains("yy") && !pattern.contains("yyyy")).then_some(1940);
        let length = pattern.len() + usize::from(pattern.ends_with('a'));
        Ok(Self {
            length,
            keys: JsonObject::default()
                .with("type", type_name)
                .with("format", (!is_default).then_some(pattern))
                .with("baseYear", base_year),
        })
    }

    pub fn is_unchecked(&self) -> bool {
        self.keys.text("storage") == Storage::Bytes.to_string()
    }

    /// `start` counts from 0.
    pub fn column(&self, name: &str, start: usize) -> JsonObject {
        let mut column = JsonObject::named(name).with("start", start + 1).with("length", self.length);
        column.0.extend(self.keys.0.clone());
        column
    }
}

/// A count or length as a layout writes it.
pub fn count(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| *count <= MAX_RECORD_BYTES)
        .ok_or_else(|| format!("'{text}' is no count or length that a record can have"))
}

/// The start of a fixed-width draft whose fields are `columns`.
pub fn fixed_width<'a>(language: &str, import: &Import, mut columns: impl Iterator<Item = &'a JsonObject>) -> Draft {
    let mut draft = Draft::new("fixed-width", Some(language), import.encoding);
    let framing = import.framing.unwrap_or_default();
    let is_binary = columns.any(|column| matches!(column.text("storage"), "packed" | "binary" | "bytes"));
    // These languages count positions in bytes. The draft says so only where the profile would otherwise count
    // characters.
    let bytes_are_implied =
        is_binary || framing.has_descriptors() || import.encoding.is_some_and(|encoding| encoding.is_single_byte());
    draft.profile.set("framing", (framing != Framing::Lines).then(|| framing.to_string()));
    draft.profile.set("positions", (!bytes_are_implied).then_some("bytes"));
    if is_binary && import.encoding.is_none() {
        draft.notes.push(
            "the layout has packed or binary fields; if its data is EBCDIC, add --encoding IBM037 or its own code page"
                .into(),
        );
    }
    draft
}
