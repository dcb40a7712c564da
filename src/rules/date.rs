//! Dates and times in Java-style patterns (`dd.MM.yyyy HH:mm`), read strictly.

use std::ops::RangeInclusive;

use jiff::civil::{Date, Time};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const EPOCH: Date = Date::constant(1970, 1, 1);

/// A date, a time of day or both. One without an offset is compared as if it were in UTC.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    date: Date,
    time: Time,
    offset_seconds: i32,
}

impl Moment {
    pub fn date(self) -> Date {
        self.date
    }

    /// Nanoseconds since 1970.
    pub fn instant(self) -> i128 {
        let local = self.date.to_datetime(self.time).duration_since(EPOCH.to_datetime(Time::MIN));
        local.as_nanos() - i128::from(self.offset_seconds) * 1_000_000_000
    }
}

/// What a pattern must be able to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporal {
    Date,
    Time,
    DateTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    ClockHour,
    Minute,
    Second,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Item {
    Byte(u8),
    Digits { unit: Unit, min: u8, max: u8 },
    Fraction { min: u8, max: u8 },
    MonthName { long: bool },
    WeekdayName { long: bool },
    HalfDay,
    Offset { colon: bool },
    Optional(Vec<Item>),
}

/// What has been read so far.
#[derive(Clone, Copy, Default)]
struct Fields {
    units: [Option<u16>; Unit::Second as usize + 1],
    nanosecond: i32,
    offset_seconds: i32,
    afternoon: bool,
    weekday: Option<u8>,
}

/// One pattern, or several of which the first that fits counts.
#[derive(Clone, Debug)]
pub struct DateFormat {
    patterns: Vec<Vec<Item>>,
    /// How messages name it.
    pub name: String,
}

impl DateFormat {
    /// ISO 8601, with a space or a `T` between date and time.
    pub fn iso(temporal: Temporal) -> Self {
        let digits = |unit, width| Item::Digits { unit, min: width, max: width };
        let dash = || Item::Byte(b'-');
        let date = vec![digits(Unit::Year, 4), dash(), digits(Unit::Month, 2), dash(), digits(Unit::Day, 2)];
        let fraction = Item::Optional(vec![Item::Byte(b'.'), Item::Fraction { min: 1, max: 9 }]);
        let time = vec![
            digits(Unit::Hour, 2),
            Item::Byte(b':'),
            digits(Unit::Minute, 2),
            Item::Optional(vec![Item::Byte(b':'), digits(Unit::Second, 2), fraction]),
            Item::Optional(vec![Item::Offset { colon: true }]),
        ];
        let joined = |between| [&date[..], &[Item::Byte(between)], &time].concat();
        let (patterns, name) = match temporal {
            Temporal::DateTime => (vec![joined(b'T'), joined(b' ')], "yyyy-MM-dd'T'HH:mm:ss"),
            Temporal::Date => (vec![date], "yyyy-MM-dd"),
            Temporal::Time => (vec![time], "HH:mm:ss"),
        };
        Self { patterns, name: name.to_owned() }
    }

    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        let names: Vec<_> = patterns.iter().map(AsRef::as_ref).collect();
        let compile = |pattern: &&str| compile(pattern).map_err(|why| format!("in '{pattern}', {why}"));
        Ok(Self { patterns: names.iter().map(compile).collect::<Result<_, _>>()?, name: names.join(" or ") })
    }

    /// Whether every pattern has the parts of such a value.
    pub fn covers(&self, temporal: Temporal) -> bool {
        self.patterns.iter().all(|items| {
            let date = has(items, &[Unit::Year, Unit::ShortYear, Unit::Month]);
            let time = has(items, &[Unit::Hour, Unit::ClockHour]);
            if temporal == Temporal::Time { time } else { date }
        })
    }

    /// Whether it writes a year, month or day that `source` never reads.
    pub fn invents_parts(&self, source: &Self) -> bool {
        let parts: [&[Unit]; 3] =
            [&[Unit::Year, Unit::ShortYear], &[Unit::Month, Unit::DayOfYear], &[Unit::Day, Unit::DayOfYear]];
        let lacks = |units| source.patterns.iter().any(|items| !has(items, units));
        parts.iter().any(|units| self.patterns.iter().any(|items| has(items, units)) && lacks(units))
    }

    #[inline]
    pub fn parse(&self, text: &str) -> Option<Moment> {
        self.patterns.iter().find_map(|items| {
            let mut fields = Fields::default();
            read(items, text.as_bytes(), &mut fields)?.is_empty().then(|| fields.resolve())?
        })
    }

    /// If the first pattern is four, two and two digits of a date among literals: the range of bytes
    /// at each position, and where the year, the month and the day start.
    pub fn fixed_date(&self) -> Option<(Vec<RangeInclusive<u8>>, [u8; 3])> {
        let (mut ranges, mut starts) = (Vec::new(), [None; 3]);
        for item in self.patterns.first()? {
            let (part, width) = match *item {
                Item::Byte(byte) => {
                    ranges.push(byte..=byte);
                    continue;
                }
                Item::Digits { unit: Unit::Year, .. } => (0, 4),
                Item::Digits { unit: Unit::Month, .. } => (1, 2),
                Item::Digits { unit: Unit::Day, .. } => (2, 2),
                _ => return None,
            };
            starts[part] = Some(u8::try_from(ranges.len()).ok()?);
            ranges.extend(std::iter::repeat_n(b'0'..=b'9', width));
        }
        Some((ranges, [starts[0]?, starts[1]?, starts[2]?]))
    }

    /// Whether `text` has the right shape, even if it names no real day.
    pub fn has_shape(&self, text: &str) -> bool {
        let fits = |items: &Vec<Item>| read(items, text.as_bytes(), &mut Fields::default());
        self.patterns.iter().filter_map(fits).any(<[u8]>::is_empty)
    }

    pub fn write(&self, moment: Moment, out: &mut String) {
        let mut bytes = std::mem::take(out).into_bytes();
        write(self.patterns.first().map_or(&[], Vec::as_slice), moment, &mut bytes);
        // Literals are copied whole and all else is ASCII.
        *out = String::from_utf8(bytes).unwrap_or_default();
    }
}

fn has(items: &[Item], units: &[Unit]) -> bool {
    items.iter().any(|item| match item {
        Item::Digits { unit, .. } => units.contains(unit),
        Item::MonthName { .. } => units.contains(&Unit::Month),
        Item::Optional(items) => has(items, units),
        _ => false,
    })
}

fn compile(pattern: &str) -> Result<Vec<Item>, String> {
    let (mut items, mut outer) = (Vec::new(), Vec::new());
    let (mut bytes, mut quoted) = (pattern.bytes().peekable(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\'' if bytes.next_if_eq(&b'\'').is_some() => items.push(Item::Byte(byte)),
            b'\'' => quoted = !quoted,
            _ if quoted => items.push(Item::Byte(byte)),
            b'[' if outer.len() >= 8 => return Err("brackets are nested too deeply".into()),
            b'[' => outer.push(std::mem::take(&mut items)),
            b']' => {
                let section = std::mem::replace(&mut items, outer.pop().ok_or("a ']' has no '['")?);
                items.push(Item::Optional(section));
            }
            b'%' => return Err("'%' is strftime's; write a pattern such as dd.MM.yyyy".into()),
            _ if byte.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| bytes.next_if_eq(&byte)).count();
                items.push(letters(byte, count)?);
            }
            _ => items.push(Item::Byte(byte)),
        }
    }
    let mistake = if quoted || !outer.is_empty() {
        "a quote or bracket is not closed"
    } else if has(&items, &[Unit::DayOfYear]) && has(&items, &[Unit::Month]) {
        "'D' is the day of the year; the day of the month is 'd'"
    } else if has(&items, &[Unit::Minute]) && !has(&items, &[Unit::Hour, Unit::ClockHour]) {
        "'m' is the minute; the month is 'M'"
    } else if has(&items, &[Unit::ClockHour]) && !items.contains(&Item::HalfDay) {
        "'h' counts to 12 and needs 'a' for AM or PM; the hour of the day is 'H'"
    } else {
        return Ok(items);
    };
    Err(mistake.into())
}

fn letters(letter: u8, count: usize) -> Result<Item, String> {
    let min = u8::try_from(count).unwrap_or(u8::MAX);
    let digits = |unit, max| Item::Digits { unit, min, max };
    Ok(match (letter, count) {
        (b'y' | b'u', 2) => digits(Unit::ShortYear, 2),
        (b'y' | b'u', 1 | 4) => Item::Digits { unit: Unit::Year, min: 4, max: 4 },
        (b'M', 1 | 2) => digits(Unit::Month, 2),
        (b'M', 3 | 4) => Item::MonthName { long: count == 4 },
        (b'd', 1 | 2) => digits(Unit::Day, 2),
        (b'D', 1..=3) => digits(Unit::DayOfYear, 3),
        (b'E', 1..=4) => Item::WeekdayName { long: count == 4 },
        (b'H', 1 | 2) => digits(Unit::Hour, 2),
        (b'h', 1 | 2) => digits(Unit::ClockHour, 2),
        (b'm', 1 | 2) => digits(Unit::Minute, 2),
        (b's', 1 | 2) => digits(Unit::Second, 2),
        (b'S', 1..=9) => Item::Fraction { min, max: min },
        (b'a', 1) => Item::HalfDay,
        (b'X' | b'x' | b'Z', 1..=3) => Item::Offset { colon: count == 3 && letter != b'Z' },
        (b'Y', _) => return Err("'Y' is the week-based year; the year is 'y'".into()),
        _ => {
            let run = char::from(letter).to_string().repeat(count);
            return Err(format!("'{run}' is no known field; put literal text in single quotes"));
        }
    })
}

/// Reads `items` from the start of `text`, and returns the rest.
fn read<'a>(items: &[Item], mut text: &'a [u8], fields: &mut Fields) -> Option<&'a [u8]> {
    for item in items {
        match *item {
            Item::Byte(byte) => text = text.strip_prefix(&[byte])?,
            Item::Digits { unit, min, max } => {
                fields.units[unit as usize] = Some(take_digits(&mut text, min, max)? as u16);
            }
            Item::Fraction { min, max } => {
                let before = text.len();
                let value = take_digits(&mut text, min, max)?;
                fields.nanosecond = value * 10_i32.pow(9 - (before - text.len()) as u32);
            }
            Item::MonthName { long } => {
                fields.units[Unit::Month as usize] = Some(u16::from(take_name(&mut text, &MONTHS, long)?) + 1);
            }
            Item::WeekdayName { long } => fields.weekday = Some(take_name(&mut text, &WEEKDAYS, long)?),
            Item::HalfDay => fields.afternoon = take_name(&mut text, &["AM", "PM"], true)? == 1,
            Item::Offset { .. } => fields.offset_seconds = take_offset(&mut text)?,
            Item::Optional(ref section) => {
                let mut tried = *fields;
                if let Some(rest) = read(section, text, &mut tried) {
                    (text, *fields) = (rest, tried);
                }
            }
        }
    }
    Some(text)
}

#[inline]
fn take_digits(text: &mut &[u8], min: u8, max: u8) -> Option<i32> {
    let (mut value, mut count) = (0, 0);
    while count < max
        && let [digit @ b'0'..=b'9', rest @ ..] = *text
    {
        (value, count, *text) = (value * 10 + i32::from(digit - b'0'), count + 1, rest);
    }
    (count >= min).then_some(value)
}

fn spelled(name: &str, long: bool) -> &[u8] {
    if long { name.as_bytes() } else { &name.as_bytes()[..3] }
}

fn take_name(text: &mut &[u8], names: &[&str], long: bool) -> Option<u8> {
    (0..).zip(names).find_map(|(index, name)| {
        let name = spelled(name, long);
        let (start, rest) = text.split_at_checked(name.len())?;
        start.eq_ignore_ascii_case(name).then(|| *text = rest).map(|()| index)
    })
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

impl Fields {
    #[inline]
    fn resolve(&self) -> Option<Moment> {
        let get = |unit: Unit| self.units[unit as usize].map(u16::cast_signed);
        let small = |unit, default| get(unit).map_or(default, |value| value as i8);
        // Without a year, a leap year lets 29 February be real.
        let year = get(Unit::Year).unwrap_or(2000 + get(Unit::ShortYear).unwrap_or(0));
        let date = match get(Unit::DayOfYear) {
            Some(day) => Date::new(year, 1, 1).ok()?.with().day_of_year(day).build().ok()?,
            None => Date::new(year, small(Unit::Month, 1), small(Unit::Day, 1)).ok()?,
        };
        let hour = match get(Unit::ClockHour) {
            Some(hour @ 1..=12) => hour as i8 % 12 + 12 * i8::from(self.afternoon),
            Some(_) => return None,
            None => small(Unit::Hour, 0),
        };
        let time = Time::new(hour, small(Unit::Minute, 0), small(Unit::Second, 0), self.nanosecond).ok()?;
        let agrees = self.weekday.is_none_or(|day| day == date.weekday().to_monday_zero_offset().cast_unsigned());
        (agrees && year > 0).then_some(Moment { date, time, offset_seconds: self.offset_seconds })
    }
}

fn write(items: &[Item], moment: Moment, out: &mut Vec<u8>) {
    let Moment { date, time, offset_seconds } = moment;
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

/// Spellings that files often use, for hints and drafts. Day-first and month-first stand side by
/// side, so a caller can see when both fit.
pub fn common_patterns(temporal: Temporal) -> Vec<String> {
    const DATES: [&str; 27] = [
        "yyyy-MM-dd",
        "dd.MM.yyyy",
        "d.M.yyyy",
        "dd.MM.yy",
        "d.M.yy",
        "dd/MM/yyyy",
        "MM/dd/yyyy",
        "d/M/yyyy",
        "M/d/yyyy",
        "dd/MM/yy",
        "MM/dd/yy",
        "d/M/yy",
        "M/d/yy",
        "dd-MM-yyyy",
        "MM-dd-yyyy",
        "dd-MM-yy",
        "MM-dd-yy",
        "yyyy/MM/dd",
        "yyyy.MM.dd",
        "yyyy-M-d",
        "yyyyMMdd",
        "d-MMM-yyyy",
        "d-MMM-yy",
        "d MMM yyyy",
        "d MMMM yyyy",
        "MMM d, yyyy",
        "MMMM d, yyyy",
    ];
    const TIMES: [&str; 6] = ["HH:mm:ss", "HH:mm", "H:mm:ss", "H:mm", "h:mm:ss a", "h:mm a"];
    match temporal {
        Temporal::Date => DATES.map(String::from).into(),
        Temporal::Time => TIMES.map(String::from).into(),
        Temporal::DateTime => DATES.iter().flat_map(|date| TIMES.map(|time| format!("{date} {time}"))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewrite(pattern: &str, text: &str) -> Option<String> {
        let moment = DateFormat::new(&[pattern]).unwrap().parse(text)?;
        let mut out = String::new();
        DateFormat::new(&["yyyy-MM-dd'T'HH:mm:ss.SSSXXX"]).unwrap().write(moment, &mut out);
        Some(out)
    }

    #[test]
    fn reads_real_dates_only() {
        for (pattern, text, expected) in [
            ("dd.MM.yy", "29.02.28", Some("2028-02-29T00:00:00.000+00:00")),
            ("d MMM yyyy h:mm a", "5 JAN 2027 12:07 am", Some("2027-01-05T00:07:00.000+00:00")),
            ("yyyyDDD", "2027032", Some("2027-02-01T00:00:00.000+00:00")),
            ("yyyy年M月d日[ HH:mmZ]", "2027年1月5日 23:59-0330", Some("2027-01-05T23:59:00.000-03:30")),
            ("dd.MM.yyyy", "29.02.2027", None),
            ("dd.MM.yyyy", "1.02.2027", None),
            ("dd.MM.yyyy", "01.02.20277", None),
            ("EEE yyyy-MM-dd", "Mon 2027-01-01", None),
            ("HH:mm", "24:00", None),
        ] {
            assert_eq!(rewrite(pattern, text).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn offsets_count_in_comparing() {
        let instant = |text| DateFormat::iso(Temporal::DateTime).parse(text).unwrap().instant();
        assert_eq!(instant("2027-01-01T01:30:00.5+01:30"), instant("2027-01-01 00:00:00.500Z"));
    }

    #[test]
    fn refuses_the_usual_slips() {
        for pattern in ["YYYY-MM-dd", "yyyy-MM-DD", "yyyy-mm-dd", "hh:mm", "%Y", "yyyy-MM-ddTHH", "[yyyy", "yyyy'"] {
            assert!(DateFormat::new(&[pattern]).is_err(), "{pattern}");
        }
    }
}
