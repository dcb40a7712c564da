//! What COBOL, DDS and RPG layouts share: fields of some shape, one after another.

use super::model::{Draft, Keys};
use super::options::Import;
use crate::format::MAX_RECORD_BYTES;
use crate::format::fixed::Framing;
use crate::format::stored::Storage;
use crate::rules::decimal::MAX_DIGITS;

/// A field's length in bytes, and the keys that say how to read it.
#[derive(Clone, Debug)]
pub struct Shape {
    pub length: usize,
    pub keys: Keys,
}

impl Shape {
    pub fn text(length: usize) -> Self {
        Self { length, keys: Keys::default() }
    }

    /// Such as a floating-point number: it takes its place, and is not checked.
    pub fn unchecked(length: usize) -> Self {
        Self { length, keys: Keys::default().with("storage", Storage::Bytes.to_string()) }
    }

    /// `places` is negative for a number that counts tens or hundreds.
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
        let keys = Keys::default()
            .with("type", if places > 0 { "decimal" } else { "integer" })
            .with("storage", storage.to_string())
            .with("signed", signed.then_some(true))
            .with("impliedDecimals", (places != 0).then_some(places));
        Ok(Self { length, keys })
    }

    /// An IBM i date, time or timestamp, by the name of its format and its separator.
    pub fn temporal(kind: &str, format: &str, separator: Option<&str>) -> Result<Self, String> {
        let pattern = match (kind, format.to_ascii_uppercase().as_str()) {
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
            _ => return Err(format!("the {kind} format {format} is not known")),
        };
        let pattern = separator.map_or(pattern.to_owned(), |separator| pattern.replace(['/', ':'], separator));
        let is_default = pattern == "yyyy-MM-dd";
        // IBM i's own window for a year of two digits.
        let base_year = (pattern.contains("yy") && !pattern.contains("yyyy")).then_some(1940);
        let length = pattern.len() + usize::from(pattern.ends_with('a'));
        Ok(Self {
            length,
            keys: Keys::default()
                .with("type", kind)
                .with("format", (!is_default).then_some(pattern))
                .with("baseYear", base_year),
        })
    }

    pub fn is_unchecked(&self) -> bool {
        self.keys.text("storage") == Storage::Bytes.to_string()
    }

    /// `start` counts from 0.
    pub fn column(&self, name: &str, start: usize) -> Keys {
        let mut column = Keys::named(name).with("start", start + 1).with("length", self.length);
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
pub fn fixed_width<'a>(language: &str, import: &Import, mut columns: impl Iterator<Item = &'a Keys>) -> Draft {
    let mut draft = Draft::new("fixed-width", Some(language), import.encoding);
    let framing = import.framing.unwrap_or_default();
    let is_binary = columns.any(|column| matches!(column.text("storage"), "packed" | "binary" | "bytes"));
    // These languages count bytes. That goes without saying where nothing else could be meant.
    let goes_without_saying =
        is_binary || framing.has_descriptors() || import.encoding.is_some_and(|encoding| encoding.is_single_byte());
    draft.profile.set("framing", (framing != Framing::Lines).then(|| framing.to_string()));
    draft.profile.set("positions", (!goes_without_saying).then_some("bytes"));
    if is_binary && import.encoding.is_none() {
        draft.notes.push(
            "the layout has packed or binary fields; if its data is EBCDIC, add --encoding IBM037 or its own code page"
                .into(),
        );
    }
    draft
}
