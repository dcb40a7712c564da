//! Dates and times in Java-style patterns (`dd.MM.yyyy HH:mm`), read strictly.

mod compile;
mod fixed;
mod item;
mod moment;
mod read;
mod write;

use self::compile::compile;
use self::fixed::FixedDate;
pub use self::item::Temporal;
use self::item::{PatternItem, Unit, has_any, has_any_unit};
pub use self::moment::{DOUBTFUL_CENTURY, Moment};
use self::read::{DateParts, read};
use self::write::write;

/// One pattern, or several of which the first that fits counts.
#[derive(Clone, Debug)]
pub struct DateFormat {
    patterns: Vec<Vec<PatternItem>>,
    /// Set if the first pattern is of that kind.
    pub fixed: Option<FixedDate>,
    /// How messages name it.
    pub name: String,
    /// A year of two digits falls in the hundred years from this one.
    base_year: Option<i16>,
    /// Whether 24:00:00 is the end of a day, as on IBM i.
    has_hour_24: bool,
}

/// The units that can give the year, the month and the day.
const PARTS_OF_DATE: [&[Unit]; 3] =
    [&[Unit::Year, Unit::ShortYear], &[Unit::Month, Unit::DayOfYear], &[Unit::Day, Unit::DayOfYear]];

/// `MdHms` has the most places at which digits can be split in two ways.
const MAX_CHOICES: u8 = 4;

/// A text names more than one moment.
struct Ambiguous;

impl DateFormat {
    /// ISO 8601, with a space or a `T` between date and time.
    pub fn iso(temporal: Temporal) -> Self {
        let digits = |unit, width| PatternItem::Digits { unit, min: width, max: width, reserved: 0 };
        let dash = || PatternItem::Literal('-');
        let date = vec![digits(Unit::Year, 4), dash(), digits(Unit::Month, 2), dash(), digits(Unit::Day, 2)];
        let fraction = PatternItem::Optional(vec![PatternItem::Literal('.'), PatternItem::Fraction { min: 1, max: 9 }]);
        let time = vec![
            digits(Unit::Hour, 2),
            PatternItem::Literal(':'),
            digits(Unit::Minute, 2),
            PatternItem::Optional(vec![PatternItem::Literal(':'), digits(Unit::Second, 2), fraction]),
            PatternItem::Optional(vec![
                PatternItem::Optional(vec![PatternItem::Literal(' ')]),
                PatternItem::Offset { colon: true },
            ]),
        ];
        let joined = |between| [&date[..], &[PatternItem::Literal(between)], &time].concat();
        let (patterns, name) = match temporal {
            Temporal::DateTime => (vec![joined('T'), joined(' ')], "yyyy-MM-dd'T'HH:mm:ss"),
            Temporal::Date => (vec![date], "yyyy-MM-dd"),
            Temporal::Time => (vec![time], "HH:mm:ss"),
        };
        Self {
            fixed: FixedDate::of(&patterns[0]),
            patterns,
            name: name.to_owned(),
            base_year: None,
            has_hour_24: false,
        }
    }

    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        let names: Vec<_> = patterns.iter().map(AsRef::as_ref).collect();
        let compile = |pattern: &&str| compile(pattern).map_err(|why| format!("in '{pattern}', {why}"));
        let patterns: Vec<_> = names.iter().map(compile).collect::<Result<_, _>>()?;
        let fixed = patterns.first().and_then(|items| FixedDate::of(items));
        Ok(Self { patterns, fixed, name: names.join(" or "), base_year: None, has_hour_24: true })
    }

    pub fn with_base_year(self, base_year: Option<i16>) -> Self {
        Self { base_year, ..self }
    }

    /// Whether the format has a two-digit year and no base year.
    pub fn assumes_century(&self) -> bool {
        self.base_year.is_none() && self.patterns.iter().any(|items| has_any_unit(items, &[Unit::ShortYear]))
    }

    /// Whether what it writes depends on the century.
    pub fn writes_century(&self) -> bool {
        let is_weekday = |item: &PatternItem| matches!(item, PatternItem::WeekdayName { .. });
        self.patterns.iter().any(|items| has_any_unit(items, &[Unit::Year]) || items.iter().any(is_weekday))
    }

    pub fn has_offset(&self) -> bool {
        self.patterns.iter().any(|items| has_any(items, &|item| matches!(item, PatternItem::Offset { .. })))
    }

    /// Whether it reads more than six digits of a second.
    pub fn has_nanoseconds(&self) -> bool {
        self.patterns.iter().any(|items| has_any(items, &|item| matches!(item, PatternItem::Fraction { max: 7.., .. })))
    }

    /// Whether every pattern has the fields that a value of this kind needs.
    pub fn covers(&self, temporal: Temporal) -> bool {
        self.patterns.iter().all(|items| {
            let date = has_any_unit(items, &[Unit::Year, Unit::ShortYear, Unit::Month]);
            let time = has_any_unit(items, &[Unit::Hour, Unit::ClockHour]);
            if temporal == Temporal::Time { time } else { date }
        })
    }

    /// Whether every value has a year, a month and a day.
    pub fn names_a_day(&self) -> bool {
        let demands = |items: &[PatternItem], units| {
            items.split(|item| matches!(item, PatternItem::Optional(_))).any(|demanded| has_any_unit(demanded, units))
        };
        self.patterns.iter().all(|items| PARTS_OF_DATE.iter().all(|units| demands(items, units)))
    }

    /// Whether it writes a year, month or day that `source` never reads.
    pub fn invents_parts(&self, source: &Self) -> bool {
        let lacks = |units| source.patterns.iter().any(|items| !has_any_unit(items, units));
        PARTS_OF_DATE.iter().any(|units| self.patterns.iter().any(|items| has_any_unit(items, units)) && lacks(units))
    }

    #[inline(always)]
    pub fn parse(&self, text: &str) -> Option<Moment> {
        match &self.fixed {
            Some(fixed) if let Some(moment) = fixed.read(text.as_bytes()) => Some(moment),
            _ => self.parse_any(text),
        }
    }

    #[inline(never)]
    fn parse_any(&self, text: &str) -> Option<Moment> {
        self.patterns.iter().find_map(|items| self.parse_as(items, text).ok()?)
    }

    /// What `text` means under one pattern, with its digits split in every way that the pattern allows.
    #[inline(always)]
    fn parse_as(&self, items: &[PatternItem], text: &str) -> Result<Option<Moment>, Ambiguous> {
        let (mut found, mut early_splits, mut ways) = (None::<Moment>, 0, 1);
        while early_splits < ways {
            let mut parts = DateParts::default();
            parts.early_splits = early_splits;
            if read(items, text.as_bytes(), &mut parts).is_some_and(<[u8]>::is_empty)
                && let Some(moment) = parts.resolve(self.base_year, self.has_hour_24)
                && found.replace(moment).is_some_and(|other| other.instant() != moment.instant())
            {
                return Err(Ambiguous);
            }
            (early_splits, ways) = (early_splits + 1, ways.max(1 << parts.choices.min(MAX_CHOICES)));
        }
        Ok(found)
    }

    /// Whether `text` could name two days, as `1112027` does under `Mdyyyy`.
    pub fn is_ambiguous(&self, text: &str) -> bool {
        self.patterns.iter().any(|items| self.parse_as(items, text).is_err())
    }

    /// Whether `text` has the right shape, even if it names no real day.
    pub fn has_shape(&self, text: &str) -> bool {
        let fits = |items: &Vec<PatternItem>| read(items, text.as_bytes(), &mut DateParts::default());
        self.patterns.iter().filter_map(fits).any(<[u8]>::is_empty)
    }

    #[inline(always)]
    pub fn write(&self, moment: &Moment, out: &mut String) {
        if self.fixed.as_ref().and_then(|fixed| fixed.write(moment.date, out)).is_none() {
            write(self.patterns.first().map_or(&[], Vec::as_slice), moment, out);
        }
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
    const TIMES: [&str; 7] = ["HH:mm:ss", "HH:mm", "H:mm:ss", "H:mm", "h:mm:ss a", "h:mm a", "h.mm a"];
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
        DateFormat::new(&["yyyy-MM-dd'T'HH:mm:ss.SSSXXX"]).unwrap().write(&moment, &mut out);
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

    #[test]
    fn the_fast_path_reads_and_writes_like_the_general_one() {
        for pattern in ["yyyy-MM-dd", "d.M.yyyy", "MMddyyyy", "yyyyMd", "yyyy年MM月dd日"] {
            let fast = DateFormat::new(&[pattern]).unwrap();
            let general = DateFormat { fixed: None, ..fast.clone() };
            let fixed = fast.fixed.as_ref().unwrap();
            for seed in 0..20_000_u64 {
                let random = xxhash_rust::xxh3::xxh3_128(&seed.to_le_bytes()).to_le_bytes();
                let byte = |(range, random): (&std::ops::RangeInclusive<u8>, &u8)| match range.clone().count() {
                    1 => *range.start(),
                    _ => b"000111223489:/"[usize::from(*random) % 14],
                };
                let text =
                    String::from_utf8(fixed.ranges.iter().zip(random.iter().cycle()).map(byte).collect()).unwrap();
                let rewritten = |format: &DateFormat| {
                    let mut out = String::new();
                    format.parse(&text).map(|moment| format.write(&moment, &mut out)).map(|()| out)
                };
                assert_eq!(rewritten(&fast), rewritten(&general), "{pattern}: {text}");
            }
        }
    }
}
