//! Judges a delivery against its series: whether its number is due, and whether its size is usual.
//!
//! An inbound's series deliveries are filed one at a time, from their judgement until they are in the ledger.
//! So the ledger alone says where a series stands, and consumers get its files in the order of their numbers.

use std::ffi::OsStr;
use std::io;

use intaked_engine::report::{Finding, Reason, SeriesPlace, counted, escape};

use super::entry::{Delay, Entry};
use super::task::Handover;
use super::ticket::{SeriesRuling, TicketLine};
use super::validate::CheckedFile;
use crate::config::Series;
use crate::ledger::SeriesPosition;

/// The usual size is the median of at most so many deliveries, and needs at least `MIN_HISTORY`.
const MAX_HISTORY: u32 = 10;
const MIN_HISTORY: usize = 3;

impl<'a> Handover<'a> {
    /// The series of an entry that would be accepted. The task then holds the inbound's series lock.
    pub(super) fn enter_series(&mut self, entry: &Entry) -> Result<Option<&'a Series>, Delay> {
        let filer = self.filer;
        let series_of = |name: &str| filer.inbound.series_of(&escape::unescape_name(name));
        let Some(series) = series_of(&entry.ticket.name).filter(|_| entry.ticket.rows_retry().is_none()) else {
            return Ok(None);
        };
        self.series_lock = Some(filer.series.lock.lock());
        // A fault or a crash has stopped an earlier delivery between its plan and the ledger.
        let is_in_series = |name| series_of(name).is_some_and(|other| std::ptr::eq(other, series));
        if filer.in_flight.lock().values().any(|other| is_in_series(&other.name)) {
            return Err(Delay::BehindUnrecorded);
        }
        Ok(Some(series))
    }

    /// Sets the reason for quarantine if the delivery breaks its series. Fails if it is ahead of its turn.
    pub(super) fn judge_series(
        &self,
        entry: &mut Entry,
        series: &Series,
        checked: &mut CheckedFile,
    ) -> Result<SeriesPlace, Delay> {
        let path = escape::unescape_name(&entry.ticket.name);
        let (number, mut complaint) = read_number(series, &path, checked.series_value.as_deref());
        let mut place = SeriesPlace { glob: series.glob.source().to_owned(), number };
        let position = self.filer.ledger.series_position(&self.filer.inbound.name, &place.glob);
        let position = position.map_err(io::Error::from)?;
        self.filer.series.set_next(&place.glob, position.map(|position| position.next));
        match entry.ticket.series_ruling() {
            None => {
                if let (Some(number), None) = (number, &complaint) {
                    complaint = entry.judge_turn(number, position, &place)?;
                }
            }
            Some(SeriesRuling::SkipGap) => {}
            Some(SeriesRuling::GiveUp) => {
                complaint = Some("it was ahead of its turn, and an operator has ended its wait".to_owned());
            }
            Some(SeriesRuling::AnyNumber) => complaint = None,
            // If another file has taken its number meanwhile, the series stays where it is.
            Some(SeriesRuling::AnyVolume) => {
                place.number = number.filter(|number| position.is_none_or(|position| *number >= position.next));
            }
        }
        let records = checked.report.records.total;
        let mut refuse = |reason: Reason, message| {
            checked.report.add_first(Finding::on_file(reason.into(), message));
            checked.reason = Some(reason);
        };
        if let Some(message) = complaint {
            refuse(Reason::Series, message);
        } else if !entry.ticket.is_release() {
            let recent = self.filer.ledger.recent_volumes(&self.filer.inbound.name, &place.glob, MAX_HISTORY);
            if let Some(message) = judge_volume(series, records, recent.map_err(io::Error::from)?) {
                refuse(Reason::Volume, message);
            }
        }
        Ok(place)
    }
}

impl Entry {
    /// What is wrong with `number` at this `position` of the series. Fails if it is ahead of its turn.
    fn judge_turn(
        &mut self,
        number: u64,
        position: Option<SeriesPosition>,
        place: &SeriesPlace,
    ) -> Result<Option<String>, Delay> {
        match position {
            Some(SeriesPosition { resumes_at, .. }) if resumes_at == Some(number) => Ok(None),
            Some(SeriesPosition { next, .. }) if number < next => {
                Ok(Some(format!("the series is past number {number}; the next that is due is {next}")))
            }
            Some(SeriesPosition { next, went_back_at, .. }) if number == next => {
                let is_stale = self.waits_at.is_some() && went_back_at > Some(self.ticket.received_at);
                Ok(is_stale.then(|| "it was waiting when its series started a new count".to_owned()))
            }
            None if self.may_start_series => Ok(None),
            _ => Err(self.wait_for_turn(place.clone())),
        }
    }

    fn wait_for_turn(&mut self, place: SeriesPlace) -> Delay {
        // The line only informs `status` and `release`, so a full disk doesn't matter.
        if self.waits_at.as_ref() != Some(&place) && self.append_and_sync(&TicketLine::Waiting(place.clone())).is_ok() {
            self.waits_at = Some(place.clone());
        }
        self.may_start_series = false;
        Delay::Ahead(place)
    }
}

/// The delivery's number, and what is wrong with it. Where name and column disagree, the name's is returned.
fn read_number(series: &Series, path: &OsStr, in_column: Option<&str>) -> (Option<u64>, Option<String>) {
    // The ledger stores signed integers, and must be able to add one.
    let parse = |text: &str| text.trim().parse::<u64>().ok().filter(|number| *number < i64::MAX.cast_unsigned());
    let of_name = series.number_in_name.as_ref().map(|pattern| pattern.find(path).and_then(parse));
    let of_column = series.number_column.as_ref().map(|column| (column, in_column.and_then(parse)));
    let complaint = match (of_name, of_column) {
        (Some(None), _) => Some("the file's name has no number of its series".to_owned()),
        (_, Some((column, None))) => Some(format!("the file has no number of its series in {column}")),
        (Some(Some(named)), Some((column, Some(stated)))) if named != stated => {
            Some(format!("the file's name has the number {named}, but {column} has {stated}"))
        }
        _ => None,
    };
    (of_name.flatten().or(of_column.and_then(|(_, number)| number)), complaint)
}

/// What is wrong with a delivery of so many `records`, after deliveries of these `recent` sizes.
fn judge_volume(series: &Series, records: u64, mut recent: Vec<u64>) -> Option<String> {
    if recent.len() < MIN_HISTORY {
        return None;
    }
    recent.sort_unstable();
    let median = (recent[(recent.len() - 1) / 2] + recent[recent.len() / 2]) as f64 / 2.0;
    // No share of nothing would let the first real delivery pass.
    let percent = (median > 0.0).then(|| records as f64 * 100.0 / median)?;
    let below = series.min_volume.filter(|min| percent < *min).map(|min| format!("less than {min}%"));
    let above = series.max_volume.filter(|max| percent > *max).map(|max| format!("more than {max}%"));
    let (share, records, count) = (below.or(above)?, counted(records, "record"), recent.len());
    Some(format!("the file has {records}, {share} of the usual {median} (the median of the last {count} accepted)"))
}
