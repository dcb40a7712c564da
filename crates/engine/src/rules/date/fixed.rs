//! A fast path for the usual patterns, such as `dd.MM.yyyy`, whose digits are always in the same places.

use std::ops::RangeInclusive;

use jiff::civil::{Date, Time};

use super::item::{PatternItem, Unit};
use super::moment::Moment;

/// A pattern that has only a year of four digits, a month, a day and literals.
#[derive(Clone, Debug)]
pub struct FixedDate {
    /// The bytes that may stand at each position.
    pub ranges: Vec<RangeInclusive<u8>>,
    /// Where the year, the month and the day start.
    pub starts: [u8; 3],
    /// The pattern's text with zeros for digits, if it is short and pads the month and the day.
    template: Option<[u8; 16]>,
}

impl FixedDate {
    pub(super) fn of(items: &[PatternItem]) -> Option<Self> {
        let (mut ranges, mut starts) = (Vec::new(), [None; 3]);
        for item in items {
            let (part, width) = match *item {
                PatternItem::Literal(c) if !c.is_ascii_digit() => {
                    ranges.extend(c.encode_utf8(&mut [0; 4]).bytes().map(|byte| byte..=byte));
                    continue;
                }
                PatternItem::Digits { unit: Unit::Year, .. } => (0, 4),
                PatternItem::Digits { unit: Unit::Month, .. } => (1, 2),
                PatternItem::Digits { unit: Unit::Day, .. } => (2, 2),
                _ => return None,
            };
            starts[part] = Some(u8::try_from(ranges.len()).ok()?);
            ranges.extend(std::iter::repeat_n(b'0'..=b'9', width));
        }
        let is_padded = |item: &&PatternItem| matches!(item, PatternItem::Digits { min: 2.., .. });
        let digit_items = items.iter().filter(|item| matches!(item, PatternItem::Digits { .. })).count();
        let has_template = ranges.len() <= 16 && digit_items == 3 && items.iter().filter(is_padded).count() == 3;
        let template = has_template.then(|| std::array::from_fn(|at| ranges.get(at).map_or(0, |range| *range.start())));
        Some(Self { ranges, starts: [starts[0]?, starts[1]?, starts[2]?], template })
    }

    /// `None` leaves the text to the general reader.
    #[inline(always)]
    pub(super) fn read(&self, text: &[u8]) -> Option<Moment> {
        if text.len() != self.ranges.len()
            || !text.iter().zip(&self.ranges).all(|(byte, range)| (*range.start()..=*range.end()).contains(byte))
        {
            return None;
        }
        let pair =
            |start: u8| ((text[usize::from(start)] & 15) * 10 + (text[usize::from(start) + 1] & 15)).cast_signed();
        let [year, month, day] = self.starts;
        let year = i16::from(pair(year)) * 100 + i16::from(pair(year.checked_add(2)?));
        let date = Date::new(year, pair(month), pair(day)).ok().filter(|_| year > 0)?;
        Some(Moment { date, time: Time::MIN, offset_seconds: None, is_century_assumed: false, is_end_of_day: false })
    }

    /// `None` leaves the date to the general writer.
    #[inline(always)]
    pub(super) fn write(&self, date: Date, out: &mut String) -> Option<()> {
        let mut text = self.template?;
        let [year, month, day] = self.starts.map(usize::from);
        let mut put_pair = |at: usize, pair: i16| {
            text[at] += (pair / 10) as u8;
            text[at + 1] += (pair % 10) as u8;
        };
        put_pair(year, date.year() / 100);
        put_pair(year + 2, date.year() % 100);
        put_pair(month, date.month().into());
        put_pair(day, date.day().into());
        str::from_utf8(&text[..self.ranges.len()]).ok().map(|text| out.push_str(text))
    }
}
