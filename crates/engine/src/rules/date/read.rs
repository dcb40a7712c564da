//! Reads text by a pattern's items, and finds the real moment that it names.

use jiff::civil::{Date, Time};

use super::item::{MONTHS, PatternItem, Unit, WEEKDAYS, full_or_short};
use super::moment::Moment;

/// What has been read so far.
#[derive(Clone, Copy, Default)]
pub(super) struct DateParts {
    units: [Option<u16>; Unit::Second as usize + 1],
    nanosecond: i32,
    offset_seconds: Option<i32>,
    afternoon: Option<bool>,
    weekday: Option<u8>,
    /// How often a run of digits had two fields of varying width, as in `Md`, and could be split elsewhere.
    pub choices: u8,
    /// A bit for each of the choices to come. If it is set, the first field takes as few digits as it can.
    pub early_splits: u8,
}

/// Reads `items` from the start of `text`, and returns the rest.
pub(super) fn read<'a>(items: &[PatternItem], mut text: &'a [u8], parts: &mut DateParts) -> Option<&'a [u8]> {
    for (index, item) in items.iter().enumerate() {
        match *item {
            PatternItem::Literal(c) if c.is_ascii() => text = text.strip_prefix(&[c as u8])?,
            PatternItem::Literal(c) => text = text.strip_prefix(c.encode_utf8(&mut [0; 4]).as_bytes())?,
            PatternItem::Digits { unit, min, mut max, reserved } => {
                if reserved > 0 {
                    let digits =
                        text.iter().take(max.saturating_add(reserved).into()).take_while(|byte| byte.is_ascii_digit());
                    max = (digits.count() as u8).saturating_sub(reserved);
                }
                if min < max && has_varying_digits_next(&items[index + 1..]) {
                    max = if parts.early_splits & 1 == 1 { min } else { max };
                    (parts.choices, parts.early_splits) = (parts.choices.saturating_add(1), parts.early_splits >> 1);
                }
                parts.units[unit as usize] = Some(take_digits(&mut text, min, max)? as u16);
            }
            PatternItem::Fraction { min, max } => {
                let before = text.len();
                let value = take_digits(&mut text, min, max)?;
                parts.nanosecond = value * 10_i32.pow(9 - (before - text.len()) as u32);
            }
            PatternItem::MonthName { long } => {
                parts.units[Unit::Month as usize] = Some(u16::from(take_name(&mut text, &MONTHS, long)?) + 1);
            }
            PatternItem::WeekdayName { long } => parts.weekday = Some(take_name(&mut text, &WEEKDAYS, long)?),
            PatternItem::HalfDay => parts.afternoon = Some(take_name(&mut text, &["AM", "PM"], true)? == 1),
            PatternItem::Offset { .. } => parts.offset_seconds = Some(take_offset(&mut text)?),
            PatternItem::Optional(ref section) => {
                let mut tried = *parts;
                if let Some(rest) = read(section, text, &mut tried) {
                    (text, *parts) = (rest, tried);
                }
            }
        }
    }
    Some(text)
}

/// Whether a field of varying width comes before the run of digits ends.
#[inline]
fn has_varying_digits_next(items: &[PatternItem]) -> bool {
    let mut run = items.iter().take_while(|item| matches!(item, PatternItem::Digits { .. }));
    run.any(|item| matches!(item, PatternItem::Digits { min, max, .. } if min < max))
}

#[inline]
fn take_digits(text: &mut &[u8], min: u8, max: u8) -> Option<i32> {
    let (mut value, mut count) = (0, 0);
    while count < max
        && let [digit @ b'0'..=b'9', rest @ ..] = *text
    {
        value = value * 10 + i32::from(digit - b'0');
        count += 1;
        *text = rest;
    }
    (count >= min).then_some(value)
}

fn take_name(text: &mut &[u8], names: &[&str], long: bool) -> Option<u8> {
    /// British and Australian locales shorten some names to more than three letters.
    const LONGER: [&str; 6] = ["Sept", "June", "July", "Tues", "Thurs", "Thur"];
    let after = |name: &[u8]| {
        text.split_at_checked(name.len()).filter(|(start, _)| start.eq_ignore_ascii_case(name)).map(|(_, rest)| rest)
    };
    let (index, rest) =
        (0..).zip(names).find_map(|(index, name)| Some((index, after(full_or_short(name, long).as_bytes())?)))?;
    let ends_word = !rest.first().is_some_and(u8::is_ascii_alphabetic);
    // In `SepT10:00`, the T separates the date from the time and is not the end of `Sept`.
    let longer = || {
        LONGER
            .iter()
            .find_map(|name| after(name.as_bytes()))
            .filter(|_| !matches!(rest, [b'T', b'0'..=b'9', _, b':', ..]))
    };
    *text = if long || ends_word { rest } else { longer().unwrap_or(rest) };
    Some(index)
}

/// `Z`, `+01`, `+0100` or `+01:00`.
fn take_offset(text: &mut &[u8]) -> Option<i32> {
    let sign = match text.split_off_first()? {
        b'Z' => return Some(0),
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let hours = take_digits(text, 2, 2)?;
    let mut rest = text.strip_prefix(b":").unwrap_or(text);
    let minutes = take_digits(&mut rest, 2, 2).inspect(|_| *text = rest).unwrap_or(0);
    (hours <= 18 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60)
}

impl DateParts {
    #[inline]
    pub(super) fn resolve(&self, base_year: Option<i16>, has_hour_24: bool) -> Option<Moment> {
        let get = |unit: Unit| self.units[unit as usize].map(u16::cast_signed);
        let get_or = |unit, default| get(unit).map_or(default, |value| value as i8);
        let (year, is_century_assumed) = match (get(Unit::Year), get(Unit::ShortYear), base_year) {
            (Some(year), ..) => (year, false),
            (None, Some(short), Some(base)) => (base + (short - base).rem_euclid(100), false),
            // Without a year, a leap year lets 29 February be real.
            (None, short, _) => (2000 + short.unwrap_or(0), short.is_some()),
        };
        let date = match get(Unit::DayOfYear) {
            Some(day) => Date::new(year, 1, 1).ok()?.with().day_of_year(day).build().ok()?,
            None => Date::new(year, get_or(Unit::Month, 1), get_or(Unit::Day, 1)).ok()?,
        };
        let hour = match get(Unit::ClockHour) {
            Some(hour @ 1..=12) => hour as i8 % 12 + 12 * i8::from(self.afternoon == Some(true)),
            Some(_) => return None,
            None => get_or(Unit::Hour, 0),
        };
        let agrees = self.weekday.is_none_or(|day| day == date.weekday().to_monday_zero_offset().cast_unsigned())
            && self.afternoon.is_none_or(|afternoon| afternoon == (12..24).contains(&hour));
        let (date, time) = match (hour, get_or(Unit::Minute, 0), get(Unit::Second), self.nanosecond) {
            // IBM i's highest timestamp is 24:00:00 on 9999-12-31, which has no next day.
            (24, 0, Some(0), 0) if has_hour_24 => date.tomorrow().map_or((date, Time::MAX), |next| (next, Time::MIN)),
            (_, minute, _, nanosecond) => (date, Time::new(hour, minute, get_or(Unit::Second, 0), nanosecond).ok()?),
        };
        (agrees && year > 0).then_some(Moment {
            date,
            time,
            offset_seconds: self.offset_seconds,
            is_century_assumed,
            is_end_of_day: hour == 24,
        })
    }
}
