//! A date or time that has been read.

use std::fmt::Write;

use jiff::civil::{Date, Time};

use super::item::Temporal;

/// What a message says of a value that [has a doubtful century](Moment::has_doubtful_century).
pub const DOUBTFUL_CENTURY: &str = "has a year of two digits that would lie more than 20 years ahead; \
                                state the first year that it can mean as baseYear, such as 1940";

const MAX_YEARS_AHEAD: i16 = 20;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// A date, a time of day or both. One without an offset is compared as if it were in UTC.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub(super) date: Date,
    pub(super) time: Time,
    pub(super) offset_seconds: Option<i32>,
    /// Its year had two digits, and no base year said which century they are in.
    pub(super) is_century_assumed: bool,
    /// It was written as 24:00:00, and stands for the start of the next day.
    pub is_end_of_day: bool,
}

impl Moment {
    pub fn date(self) -> Date {
        self.date
    }

    pub fn time(self) -> Time {
        self.time
    }

    /// Whether the century was assumed, and the date is so far ahead that it may well mean the century before.
    pub fn has_doubtful_century(self, today: Date) -> bool {
        self.is_century_assumed && self.date.year() - MAX_YEARS_AHEAD > today.year()
    }

    /// Nanoseconds since 1970.
    pub fn instant(self) -> i128 {
        let local = self.date.to_datetime(self.time).duration_since(EPOCH.to_datetime(Time::MIN));
        local.as_nanos() - i128::from(self.offset_seconds()) * 1_000_000_000
    }

    pub fn offset_seconds(self) -> i32 {
        self.offset_seconds.unwrap_or(0)
    }

    /// The date as days since 1970.
    pub fn days(self) -> i32 {
        (self.date.duration_since(EPOCH).as_hours() / 24) as i32
    }

    /// Appends the ISO 8601 form, which has an offset only if one was read.
    pub fn write_iso(self, temporal: Temporal, out: &mut String) {
        let _ = match temporal {
            Temporal::Date => write!(out, "{}", self.date),
            Temporal::Time if self.is_end_of_day => out.write_str("24:00:00"),
            Temporal::Time => write!(out, "{}", self.time),
            Temporal::DateTime => write!(out, "{}", self.date.to_datetime(self.time)),
        };
        if let Some(seconds) = self.offset_seconds.filter(|_| temporal != Temporal::Date) {
            let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
            let _ = write!(out, "{sign}{:02}:{:02}", minutes / 60, minutes % 60);
        }
    }
}
