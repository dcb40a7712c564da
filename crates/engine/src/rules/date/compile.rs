//! Turns a pattern into items, and refuses common mistakes such as `YYYY` for `yyyy`.

use super::item::{PatternItem, Unit, has_any_unit};

pub(super) fn compile(pattern: &str) -> Result<Vec<PatternItem>, String> {
    let (mut items, mut enclosing) = (Vec::new(), Vec::new());
    let mut chars = pattern.chars().peekable();
    let mut quoted = false;
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.next_if_eq(&'\'').is_some() => items.push(PatternItem::Literal(c)),
            '\'' => quoted = !quoted,
            _ if quoted => items.push(PatternItem::Literal(c)),
            '[' if enclosing.len() >= 8 => return Err("brackets are nested too deeply".into()),
            '[' => enclosing.push(std::mem::take(&mut items)),
            ']' => {
                let section = std::mem::replace(&mut items, enclosing.pop().ok_or("a ']' has no '['")?);
                items.push(PatternItem::Optional(section));
            }
            '%' => return Err("'%' is strftime's; write a pattern such as dd.MM.yyyy".into()),
            _ if c.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                items.push(item_for_letters(c, count)?);
            }
            _ => items.push(PatternItem::Literal(c)),
        }
    }
    let mistake = if quoted || !enclosing.is_empty() {
        "a quote or bracket is not closed"
    } else if has_any_unit(&items, &[Unit::DayOfYear]) && has_any_unit(&items, &[Unit::Month]) {
        "'D' is the day of the year; the day of the month is 'd'"
    } else if has_any_unit(&items, &[Unit::Minute]) && !has_any_unit(&items, &[Unit::Hour, Unit::ClockHour]) {
        "'m' is the minute; the month is 'M'"
    } else if has_any_unit(&items, &[Unit::ClockHour]) && !items.contains(&PatternItem::HalfDay) {
        "'h' counts to 12 and needs 'a' for AM or PM; the hour of the day is 'H'"
    } else {
        reserve_digits(&mut items);
        return Ok(items);
    };
    Err(mistake.into())
}

/// Keeps a field of varying width from taking the digits of fixed-width fields that follow it at once.
fn reserve_digits(items: &mut [PatternItem]) {
    let mut following = 0_u8;
    for item in items.iter_mut().rev() {
        following = match item {
            PatternItem::Digits { min, max, .. } | PatternItem::Fraction { min, max } if min == max => {
                following.saturating_add(*min)
            }
            PatternItem::Digits { reserved, .. } => {
                *reserved = following;
                0
            }
            PatternItem::Optional(section) => {
                reserve_digits(section);
                0
            }
            _ => 0,
        };
    }
}

fn item_for_letters(letter: char, count: usize) -> Result<PatternItem, String> {
    let min = u8::try_from(count).unwrap_or(u8::MAX);
    let digits = |unit, max| PatternItem::Digits { unit, min, max, reserved: 0 };
    Ok(match (letter, count) {
        ('y' | 'u', 2) => digits(Unit::ShortYear, 2),
        ('y' | 'u', 1 | 4) => PatternItem::Digits { unit: Unit::Year, min: 4, max: 4, reserved: 0 },
        ('M', 1 | 2) => digits(Unit::Month, 2),
        ('M', 3 | 4) => PatternItem::MonthName { long: count == 4 },
        ('d', 1 | 2) => digits(Unit::Day, 2),
        ('D', 1..=3) => digits(Unit::DayOfYear, 3),
        ('E', 1..=4) => PatternItem::WeekdayName { long: count == 4 },
        ('H', 1 | 2) => digits(Unit::Hour, 2),
        ('h', 1 | 2) => digits(Unit::ClockHour, 2),
        ('m', 1 | 2) => digits(Unit::Minute, 2),
        ('s', 1 | 2) => digits(Unit::Second, 2),
        ('S', 1..=9) => PatternItem::Fraction { min, max: min },
        ('a', 1) => PatternItem::HalfDay,
        ('X' | 'x' | 'Z', 1..=3) => PatternItem::Offset { colon: count == 3 && letter != 'Z' },
        ('Y', _) => return Err("'Y' is the week-based year; the year is 'y'".into()),
        _ => {
            let run = letter.to_string().repeat(count);
            return Err(format!("'{run}' is no known field; put literal text in single quotes"));
        }
    })
}
