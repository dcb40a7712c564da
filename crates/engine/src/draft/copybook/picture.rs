//! The shape of an elementary item, from its picture and usage.

use super::parse::Item;
use crate::draft::layout::{Shape, count};
use crate::format::stored::Storage;

/// Each symbol with how often it stands: `9(5)V99` is 9 five times, V, 9, 9.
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

fn total(symbols: &[(char, usize)], among: &str) -> usize {
    symbols.iter().filter(|(symbol, _)| among.contains(*symbol)).map(|(_, times)| times).sum()
}

/// What an edited picture shows of `DECIMAL-POINT IS COMMA`, a clause that stands outside the copybook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comma {
    StartsDecimals,
    Groups,
    /// As in `ZZ,ZZ9.99`, which rules a decimal comma out for the whole program.
    PrecedesPoint,
    /// As in `ZZ9,999`.
    MayDoEither,
}

pub fn comma(picture: &str) -> Option<Comma> {
    let all = symbols(picture).ok().filter(|all| total(all, "XAVB/") == 0)?;
    let groups: Vec<_> = all.split(|(symbol, _)| matches!(symbol, ',' | '.')).collect();
    let last = all.iter().rfind(|(symbol, _)| matches!(symbol, ',' | '.'))?.0;
    let (first, decimals) = (groups.first()?, groups.last()?);
    // A floating sign stands for digits too, and a last one may be a trailing sign.
    let is_group = |symbols| {
        (total(symbols, "9Z*")..=total(symbols, "9Z*$+-")).contains(&3)
            && !(total(symbols, "9") == 2 && total(symbols, "9Z*$") == 2)
    };
    match (last, total(&all, ","), total(&all, ".")) {
        ('.', 1.., 1) => Some(Comma::PrecedesPoint),
        // Decimals are suppressed only where every digit is.
        (',', ..) if total(decimals, "Z*") > 0 && total(decimals, "9") > 0 => Some(Comma::Groups),
        ('.', 0, 2..) | (',', 1, 1..) => Some(Comma::StartsDecimals),
        (',', 1, 0) if total(first, "9Z*") > 3 || !is_group(decimals) => Some(Comma::StartsDecimals),
        (',', 1, 0) if total(decimals, "9") == 3 => Some(Comma::MayDoEither),
        _ => Some(Comma::Groups),
    }
}

pub fn shape(item: &Item) -> Result<Shape, String> {
    let usage = item.usage.as_deref().unwrap_or("DISPLAY");
    let storage = match usage {
        "COMP-1" => return Ok(Shape::unchecked(4)),
        "COMP-2" => return Ok(Shape::unchecked(8)),
        "DISPLAY" | "DISPLAY-1" | "NATIONAL" => Storage::Zoned,
        "COMP-3" => Storage::Packed,
        "COMP" | "COMP-5" => Storage::Binary,
        other => return Err(format!("the size of {other} depends on the compiler; write it as PIC X of that size")),
    };
    let picture = item.picture.as_deref().ok_or("this item has neither a picture nor items of its own")?;
    let all = symbols(picture)?;
    let width = all.iter().map(|(_, times)| times).sum::<usize>() - total(&all, "SVP");
    let places = match all
        .iter()
        .position(|(symbol, _)| *symbol == '9' || *symbol == 'Z')
        .map(|first| total(&all[..first], "P"))
    {
        // Zeros that are not stored: between the point and the digits, or after the digits.
        Some(leading @ 1..) => (leading + total(&all, "9")) as i64,
        _ if total(&all, "P") > 0 => -(total(&all, "P") as i64),
        _ => all.iter().position(|(symbol, _)| *symbol == 'V').map_or(0, |point| total(&all[point..], "9Z*")) as i64,
    };
    if total(&all, "NG") > 0 || usage == "NATIONAL" {
        return Ok(Shape::unchecked(2 * width));
    }
    if total(&all, "9") == width {
        let mut shape = Shape::number(storage, width, places, total(&all, "S") > 0 || item.sign.is_some())?;
        // A trailing overpunch is what a signed field has unless told otherwise.
        if let Some(sign) =
            item.sign.or((total(&all, "S") > 0).then_some("trailing")).filter(|_| storage == Storage::Zoned)
        {
            shape.keys.set("sign", sign);
            shape.length += usize::from(sign.ends_with("separate"));
        }
        return Ok(shape);
    }
    if storage != Storage::Zoned {
        return Err(format!("{usage} needs a numeric picture, and {picture} is none"));
    }
    let has_insertions = picture.trim_end_matches("DB").contains('B') || total(&all, "/0E") > 0;
    if total(&all, "XA") > 0 || has_insertions {
        return Ok(Shape::text(width));
    }
    let mut shape = Shape::number(Storage::Edited, width, places, total(&all, "S+-CD") > 0)?;
    shape.length += usize::from(item.sign.is_some_and(|sign| sign.ends_with("separate")));
    if total(&all, if item.has_decimal_comma { "," } else { "." }) > 0 {
        shape.keys.set("type", "decimal");
    }
    shape.keys.set("decimalSeparator", item.has_decimal_comma.then_some(","));
    Ok(shape)
}
