//! A date or time that has been read.

use jiff::civil::{Date, Time};

const MAX_YEARS_AHEAD: i16 = 20;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// A date, a time of day or both. One without an offset is compared as if it were in UTC.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub(super) date: Date,
    pub(super) time: Time,
    pub(super) offset_seconds: i32,
    /// Its year had two digits, and no base year said which century they are in.
    pub(super) is_century_assumed: bool,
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
        local.as_nanos() - i128::from(self.offset_seconds) * 1_000_000_000
    }
}
