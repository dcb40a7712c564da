//! The parts that a pattern is compiled to.

pub const MONTHS: [&str; 12] = [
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
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Whether a value is a date, a time of day or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporal {
    Date,
    Time,
    DateTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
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
pub enum PatternItem {
    Literal(char),
    /// `reserved` digits belong to the items right after it, as the last two of `930` do in `Hmm`.
    Digits {
        unit: Unit,
        min: u8,
        max: u8,
        reserved: u8,
    },
    Fraction {
        min: u8,
        max: u8,
    },
    MonthName {
        long: bool,
    },
    WeekdayName {
        long: bool,
    },
    HalfDay,
    Offset {
        colon: bool,
    },
    Optional(Vec<PatternItem>),
}

pub fn full_or_short(name: &str, long: bool) -> &str {
    if long { name } else { &name[..3] }
}

/// Whether `test` holds for some item, within optional sections too.
pub fn has_any(items: &[PatternItem], test: &impl Fn(&PatternItem) -> bool) -> bool {
    items.iter().any(|item| if let PatternItem::Optional(items) = item { has_any(items, test) } else { test(item) })
}

pub fn has_any_unit(items: &[PatternItem], units: &[Unit]) -> bool {
    has_any(items, &|item| match item {
        PatternItem::Digits { unit, .. } => units.contains(unit),
        PatternItem::MonthName { .. } => units.contains(&Unit::Month),
        _ => false,
    })
}
