//! Hints: the likely cause when a value does not fit its type, and how to fix it. A hint never repeats the
//! value, so it is safe in a sensitive column and equal for every row with the same cause.

use std::sync::LazyLock;

use super::date::{DateFormat, Temporal, common_patterns};
use super::decimal::MAX_DIGITS;
use super::number::{NumberFormat, Rounded, SPELLINGS};
use super::value::ValueType;
use crate::report::escape::is_invisible;

/// What programs write for no value.
pub const PLACEHOLDERS: [&str; 16] =
    ["NULL", "null", "(null)", "None", "nil", "N/A", "n/a", "NA", "NaN", "#N/A", "-", "--", "–", "$-", "$ -", r"\N"];

pub fn for_type(value_type: &ValueType, text: &str, numbers: &NumberFormat) -> Option<String> {
    if PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        return Some("if it stands for no value, list it in missingValues".into());
    }
    if text.starts_with('#') && (text.ends_with(['!', '?', '#']) || text == "#N/A") {
        return Some("a spreadsheet saved an error in place of the value".into());
    }
    if text.starts_with(['=', '\'']) {
        return Some("it starts with a spreadsheet's mark for a formula or text; export plain values".into());
    }
    for_text(text).or_else(|| match value_type {
        ValueType::Integer | ValueType::Decimal => for_number(value_type, text, numbers),
        ValueType::Temporal(temporal, format) => for_date(*temporal, format, text),
        ValueType::Boolean(None) => Some("other words for true and false go in the column's format".into()),
        ValueType::Aba if text.len() < 9 => Some("a spreadsheet may have dropped its leading zeros".into()),
        _ => None,
    })
}

/// Causes that nobody sees by looking at the value.
pub fn for_text(text: &str) -> Option<String> {
    let odd_space = |c: char| c.is_whitespace() && c != ' ';
    let at_an_end = text.chars().next().into_iter().chain(text.chars().next_back()).find(|&c| odd_space(c));
    match text.chars().find(|&c| is_invisible(c)).or(at_an_end) {
        Some(c) => Some(format!("it holds the invisible character U+{:04X}", u32::from(c))),
        None => (text.trim() != text).then(|| "it starts or ends with a space".into()),
    }
}

fn for_number(value_type: &ValueType, text: &str, numbers: &NumberFormat) -> Option<String> {
    if let Some(number) = numbers.parse(text) {
        return (number.canonical().1 == 0)
            .then(|| "a whole number was saved with decimals; export it without, or use formatInteger".into());
    }
    if numbers.implied != 0 && text.contains(['.', ',']) {
        return Some("the column has impliedDecimals, so no point may be written".into());
    }
    match numbers.parse_scientific(text).or_else(|| NumberFormat::PLAIN.parse_scientific(&text.replace(',', "."))) {
        Some(Err(Rounded)) => {
            let hint = "a spreadsheet has rounded it to scientific notation, and its last digits are lost; \
                        format the column as text or with all its digits, and export it again";
            return Some(hint.into());
        }
        Some(Ok(_)) if numbers.parse_scientific(text).is_some() => {
            return Some("it is in scientific notation, which only a column of type decimal reads".into());
        }
        _ => {}
    }
    for (point, group) in SPELLINGS {
        let other = NumberFormat { point: Some(point), group, ..numbers.clone() };
        if value_type.parse(text, &other).is_some() {
            let point = char::from(point);
            return Some(match group {
                Some(group) => format!(
                    "it has a group separator: send plain numbers, or state \"groupSeparator\": \"{group}\" and \"decimalSeparator\": \"{point}\""
                ),
                None => format!(
                    "it has a decimal {}: state \"decimalSeparator\": \"{point}\" (or groupSeparator, if it groups thousands)",
                    if point == ',' { "comma" } else { "point" }
                ),
            });
        }
    }
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let core = text.trim_matches(|c: char| !c.is_ascii_digit());
    let hint = if digits == 0 || core.contains(char::is_alphabetic) {
        return None;
    } else if digits > MAX_DIGITS.into() {
        "numbers have at most 38 digits"
    } else if text.ends_with(['-', ')']) {
        "its sign stands after it or as brackets; formatAmount reads that"
    } else if core.len() < text.trim_start_matches(['-', '+']).len() {
        "if it carries a currency or unit, state that as the column's unit"
    } else if core.contains(',') {
        "it has a decimal comma or a misplaced group separator"
    } else {
        return None;
    };
    Some(hint.into())
}

fn for_date(temporal: Temporal, format: &DateFormat, text: &str) -> Option<String> {
    static COMMON: LazyLock<Vec<DateFormat>> = LazyLock::new(|| {
        let patterns = [Temporal::Date, Temporal::Time, Temporal::DateTime].into_iter().flat_map(common_patterns);
        let spelled = patterns.filter_map(|pattern| DateFormat::new(&[pattern]).ok());
        spelled.chain([DateFormat::iso(Temporal::DateTime)]).collect()
    });
    if format.is_ambiguous(text) {
        return Some("its digits can be split in two ways; write each part with two digits".into());
    }
    let mut fitting =
        COMMON.iter().filter(|other| other.covers(temporal)).filter_map(|other| Some((other, other.parse(text)?)));
    let Some((first, moment)) = fitting.next() else {
        if format.has_shape(text) {
            return Some("there is no such day or time".into());
        }
        let serial = text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_digit());
        return serial.then(|| "it looks like a spreadsheet's serial number; export the column as dates".into());
    };
    let rival = fitting.find(|(_, other)| other.instant() != moment.instant());
    let names = rival.map_or(first.name.clone(), |(rival, _)| format!("{} or {}", first.name, rival.name));
    Some(format!("it is written as {names}: send it as {}, or state that spelling as the column's format", format.name))
}
