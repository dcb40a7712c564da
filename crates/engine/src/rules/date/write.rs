//! Writes a moment by a pattern's items.

use super::{Item, MONTHS, Moment, Unit, WEEKDAYS, spelled};

pub(super) fn write(items: &[Item], moment: Moment, out: &mut Vec<u8>) {
    let Moment { date, time, offset_seconds, .. } = moment;
    for item in items {
        match *item {
            Item::Byte(byte) => out.push(byte),
            Item::Digits { unit, min, .. } => {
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
            Item::Fraction { max, .. } => {
                push_digits(time.subsec_nanosecond().unsigned_abs() / 10_u32.pow(9 - u32::from(max)), max, out);
            }
            Item::MonthName { long } => out.extend(spelled(MONTHS[date.month() as usize - 1], long)),
            Item::WeekdayName { long } => {
                out.extend(spelled(WEEKDAYS[date.weekday().to_monday_zero_offset() as usize], long));
            }
            Item::HalfDay => out.extend(if time.hour() < 12 { b"AM" } else { b"PM" }),
            Item::Offset { colon } => {
                let minutes = offset_seconds.unsigned_abs() / 60;
                out.push(if offset_seconds < 0 { b'-' } else { b'+' });
                push_digits(minutes / 60, 2, out);
                out.extend(colon.then_some(b':'));
                push_digits(minutes % 60, 2, out);
            }
            Item::Optional(ref section) => write(section, moment, out),
        }
    }
}

#[inline(always)]
fn push_digits(value: u32, min: u8, out: &mut Vec<u8>) {
    let digit = |place: u32| b'0' + (value / place % 10) as u8;
    match min {
        2 if value < 100 => out.extend([10, 1].map(digit)),
        4 => out.extend([1000, 100, 10, 1].map(digit)),
        _ => out.extend(
            (0..min.max(1 + value.checked_ilog10().unwrap_or(0) as u8))
                .rev()
                .map(|place| digit(10_u32.pow(place.into()))),
        ),
    }
}
