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
    /// The schedule of the deadlines.
    pub by: Cron,
    pub timezone: TimeZone,
    /// How long before a deadline a delivery may arrive. `None` means any time since the previous deadline.
    pub within: Option<Duration>,
    /// Days that have no deadline, such as holidays.
    pub except: Vec<Date>,
}

pub fn parse_cron(source: &str) -> Result<Cron, String> {
    // With this fixed-time rule, `30 2,14 * * *` has exactly one deadline in an hour that daylight saving
    // time skips or repeats.
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    let schedule = parser
        .build()
        .parse(source)
        .map_err(|error| format!("this is no cron expression such as \"30 6 * * MON-FRI\": {error}"))?;
    match schedule.find_next_occurrence(&Timestamp::now().to_zoned_datetime(TimeZone::UTC), false) {
        Ok(_) => Ok(schedule),
        Err(_) => Err("this names no day that exists, so its deadline would never come".into()),
    }
}

impl Expectation {
    /// Identifies the expectation in the ledger. The key includes the schedule, so a changed schedule starts
    /// with no history.
    pub fn key(&self) -> String {
        format!("{} by {} {}", self.glob.source(), self.by.as_str(), self.timezone.iana_name().unwrap_or("local"))
    }

    pub fn deadlines_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let deadlines = self.by.iter_after(time.to_zoned_datetime(self.timezone.clone()));
        deadlines.filter(|deadline| !self.except.contains(&deadline.date())).map(|deadline| deadline.timestamp())
    }

    /// The earliest time at which a delivery counts for `deadline`.
    pub fn window_start(&self, deadline: Timestamp) -> Timestamp {
        let start = match self.within {
            Some(within) => deadline.checked_sub(within).ok(),
            None => self.deadline_before(deadline),
        };
        start.unwrap_or(Timestamp::UNIX_EPOCH)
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
