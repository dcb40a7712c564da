//! Writes a moment by a pattern's items.

use std::fmt::Write;

use super::item::{MONTHS, PatternItem, Unit, WEEKDAYS, full_or_short};
use super::moment::Moment;

pub(super) fn write(items: &[PatternItem], moment: &Moment, out: &mut String) {
    let Moment { date, time, .. } = *moment;
    for item in items {
        match *item {
            PatternItem::Literal(c) => out.push(c),
            PatternItem::Digits { unit, min, .. } => {
                let value = match unit {
                    Unit::Year => date.year(),
                    Unit::ShortYear => date.year() % 100,
                    Unit::Month => date.month().into(),
                    Unit::Day => date.day().into(),
                    Unit::DayOfYear => date.day_of_year(),
                    Unit::Hour => time.hour().into(),
                    Unit::ClockHour => ((time.hour() + 11) % 12 + 1).into(),
                    Unit::Minute => time.minute().into(),
                    Unit::Second => time.second().into(),
                };
                push_digits(value.unsigned_abs().into(), min, out);
            }
            PatternItem::Fraction { max, .. } => {
                push_digits(time.subsec_nanosecond().unsigned_abs() / 10_u32.pow(9 - u32::from(max)), max, out);
            }
            PatternItem::MonthName { long } => out.push_str(full_or_short(MONTHS[date.month() as usize - 1], long)),
            PatternItem::WeekdayName { long } => {
                out.push_str(full_or_short(WEEKDAYS[date.weekday().to_monday_zero_offset() as usize], long));
            }
            PatternItem::HalfDay => out.push_str(if time.hour() < 12 { "AM" } else { "PM" }),
            PatternItem::Offset { colon } => {
                let offset_seconds = moment.offset_seconds();
                let minutes = offset_seconds.unsigned_abs() / 60;
                out.push(if offset_seconds < 0 { '-' } else { '+' });
                push_digits(minutes / 60, 2, out);
                out.extend(colon.then_some(':'));
                push_digits(minutes % 60, 2, out);
            }
            PatternItem::Optional(ref section) => write(section, moment, out),
        }
    }
}

#[inline(always)]
fn push_digits(value: u32, min: u8, out: &mut String) {
    let mut push_pair = |pair: u32| {
        out.push(char::from(b'0' + (pair / 10 % 10) as u8));
        out.push(char::from(b'0' + (pair % 10) as u8));
    };
    match (min, value) {
        (2, ..100) | (1, 10..100) => push_pair(value),
        (4, ..10_000) => {
            push_pair(value / 100);
            push_pair(value % 100);
        }
        (1, ..10) => out.push(char::from(b'0' + value as u8)),
        _ => _ = write!(out, "{value:0width$}", width = usize::from(min)),
    }
}
