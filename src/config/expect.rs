//! When a delivery is due.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::names::Glob;

#[derive(Clone, Debug)]
pub struct Expectation {
    pub glob: Glob,
    pub by: Cron,
    pub timezone: TimeZone,
    /// Left out, it is the time since the deadline before.
    pub within: Option<Duration>,
    pub except: Vec<Date>,
}

pub fn cron(source: &str) -> Result<Cron, String> {
    // So that `30 2,14 * * *` has its deadline once in an hour that the clocks skip or repeat.
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    let cron = parser
        .build()
        .parse(source)
        .map_err(|error| format!("this is no cron expression such as \"30 6 * * MON-FRI\": {error}"))?;
    match cron.find_next_occurrence(&Timestamp::now().to_zoned_datetime(TimeZone::UTC), false) {
        Ok(_) => Ok(cron),
        Err(_) => Err("this names no day that exists, so its deadline would never come".into()),
    }
}

impl Expectation {
    /// Names it in the ledger. One whose schedule changes starts afresh.
    pub fn key(&self) -> String {
        format!("{} by {} {}", self.glob.source(), self.by.as_str(), self.timezone.iana_name().unwrap_or("local"))
    }

    pub fn deadlines_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let deadlines = self.by.iter_after(time.to_zoned_datetime(self.timezone.clone()));
        deadlines.filter(|deadline| !self.except.contains(&deadline.date())).map(|deadline| deadline.timestamp())
    }

    /// From when a delivery counts for this deadline.
    pub fn opens(&self, deadline: Timestamp) -> Timestamp {
        let opens = match self.within {
            Some(within) => deadline.checked_sub(within).ok(),
            None => self.deadline_before(deadline),
        };
        opens.unwrap_or(Timestamp::UNIX_EPOCH)
    }

    fn deadline_before(&self, time: Timestamp) -> Option<Timestamp> {
        let mut before = time.to_zoned_datetime(self.timezone.clone());
        loop {
            before = self.by.find_previous_occurrence(&before, false).ok()?;
            if !self.except.contains(&before.date()) {
                return Some(before.timestamp());
            }
            before = before.start_of_day().ok()?;
        }
    }
}
