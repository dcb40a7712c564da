//! The length and format of an elementary item, from its picture and usage.

use super::parse::DataItem;
use crate::draft::layout::{FieldFormat, count};
use crate::format::stored::Storage;

/// Splits a picture into symbols and repeat counts: `9(5)V99` gives (9, 5), (V, 1), (9, 1), (9, 1).
fn symbols(picture: &str) -> Result<Vec<(char, usize)>, String> {
    let (mut symbols, mut rest) = (Vec::new(), picture);
    while let Some(symbol) = rest.chars().next() {
        if !"9XASVPZ*+-$,.B0/CRDNGE".contains(symbol) {
            return Err(format!("the picture {picture} has the unknown symbol {symbol}"));
        }
        let (times, after) =
            rest[1..].strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or(("1", &rest[1..]));
        symbols.push((symbol, count(times)?));
        rest = after;
    }
    Ok(symbols)
}

fn count_symbols(symbols: &[(char, usize)], among: &str) -> usize {
    symbols.iter().filter(|(symbol, _)| among.contains(*symbol)).map(|(_, times)| times).sum()
}

/// What the comma in an edited picture does. That depends on `DECIMAL-POINT IS COMMA`, a clause that stands in
/// the program and not in the copybook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommaRole {
    StartsDecimals,
    Groups,
    /// As in `ZZ,ZZ9.99`, which rules a decimal comma out for the whole program.
    PrecedesPoint,
    /// As in `ZZ9,999`.
    MayDoEither,
}

pub fn comma_role(picture: &str) -> Option<CommaRole> {
    let parsed = symbols(picture).ok().filter(|parsed| count_symbols(parsed, "XAVB/") == 0)?;
    let groups: Vec<_> = parsed.split(|(symbol, _)| matches!(symbol, ',' | '.')).collect();
    let last = parsed.iter().rfind(|(symbol, _)| matches!(symbol, ',' | '.'))?.0;
    let (first, decimals) = (groups.first()?, groups.last()?);
    // A floating sign takes the position of a digit, but the last sign may be a trailing sign instead.
    let is_group = |symbols| {
        (count_symbols(symbols, "9Z*")..=count_symbols(symbols, "9Z*$+-")).contains(&3)
            && !(count_symbols(symbols, "9") == 2 && count_symbols(symbols, "9Z*$") == 2)
    };
    match (last, count_symbols(&parsed, ","), count_symbols(&parsed, ".")) {
        ('.', 1.., 1) => Some(CommaRole::PrecedesPoint),
        // COBOL suppresses zeros in decimals only if it does so in every position, so a mix of Z and 9 is no fraction.
        (',', ..) if count_symbols(decimals, "Z*") > 0 && count_symbols(decimals, "9") > 0 => Some(CommaRole::Groups),
        ('.', 0, 2..) | (',', 1, 1..) => Some(CommaRole::StartsDecimals),
        (',', 1, 0) if count_symbols(first, "9Z*") > 3 || !is_group(decimals) => Some(CommaRole::StartsDecimals),
        (',', 1, 0) if count_symbols(decimals, "9") == 3 => Some(CommaRole::MayDoEither),
        _ => Some(CommaRole::Groups),
    }
}

pub fn shape(item: &DataItem) -> Result<FieldFormat, String> {
    let usage = item.usage.as_deref().unwrap_or("DISPLAY");
    let storage = match usage {
        "COMP-1" => return Ok(FieldFormat::unchecked(4)),
        "COMP-2" => return Ok(FieldFormat::unchecked(8)),
        "DISPLAY" | "DISPLAY-1" | "NATIONAL" => Storage::Zoned,
        "COMP-3" => Storage::Packed,
        "COMP" | "COMP-5" => Storage::Binary,
        other => return Err(format!("the size of {other} depends on the compiler; write it as PIC X of that size")),
    };
    let picture = item.picture.as_deref().ok_or("this item has neither a picture nor items of its own")?;
    let parsed = symbols(picture)?;
    let width = parsed.iter().map(|(_, times)| times).sum::<usize>() - count_symbols(&parsed, "SVP");
    let places = match parsed
        .iter()
        .position(|(symbol, _)| *symbol == '9' || *symbol == 'Z')
        .map(|first| count_symbols(&parsed[..first], "P"))
    {
        // Each P is a zero that is not stored, either between the point and the digits or after the digits.
        Some(leading @ 1..) => (leading + count_symbols(&parsed, "9")) as i64,
        _ if count_symbols(&parsed, "P") > 0 => -(count_symbols(&parsed, "P") as i64),
        _ => parsed
            .iter()
            .position(|(symbol, _)| *symbol == 'V')
            .map_or(0, |point| count_symbols(&parsed[point..], "9Z*")) as i64,
    };
    if count_symbols(&parsed, "NG") > 0 || usage == "NATIONAL" {
        return Ok(FieldFormat::unchecked(2 * width));
    }
    if count_symbols(&parsed, "9") == width {
        let mut shape =
            FieldFormat::number(storage, width, places, count_symbols(&parsed, "S") > 0 || item.sign.is_some())?;
        // Without a SIGN clause, a signed field has a trailing overpunch.
        if let Some(sign) =
            item.sign.or((count_symbols(&parsed, "S") > 0).then_some("trailing")).filter(|_| storage == Storage::Zoned)
        {
            shape.keys.set("sign", sign);
            shape.length += usize::from(sign.ends_with("separate"));
        }
        return Ok(shape);
    }
    if storage != Storage::Zoned {
        return Err(format!("{usage} needs a numeric picture, and {picture} is none"));
    }
    let has_insertions = picture.trim_end_matches("DB").contains('B') || count_symbols(&parsed, "/0E") > 0;
    if count_symbols(&parsed, "XA") > 0 || has_insertions {
        return Ok(FieldFormat::text(width));
    }
    let mut shape = FieldFormat::number(Storage::Edited, width, places, count_symbols(&parsed, "S+-CD") > 0)?;
    shape.length += usize::from(item.sign.is_some_and(|sign| sign.ends_with("separate")));
    if count_symbols(&parsed, if item.has_decimal_comma { "," } else { "." }) > 0 {
        shape.keys.set("type", "decimal");
    }
    shape.keys.set("decimalSeparator", item.has_decimal_comma.then_some(","));
    Ok(shape)
}
