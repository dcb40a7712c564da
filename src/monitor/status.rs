//! The status of an inbound: what is unfiled, overdue or pending.

use std::io;

use jiff::Timestamp;
use serde::Serialize;

use super::deadlines::DeadlineCheck;
use super::unfiled::{UnfiledFile, UnfiledListing, waits_for};
use crate::config::Inbound;
use crate::ledger::{Ledger, PendingHook, Service};

const MAX_HOOKS: u32 = 100;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InboundStatus {
    pub name: String,
    /// Whether any intaked process holds the inbound's lock or its lease.
    pub watched: bool,
    /// On several hosts, the one that serves the inbound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub configs_differ: bool,
    /// Whether a running daemon has the inbound in its config, and cannot serve it.
    #[serde(skip)]
    is_refused: bool,
    /// Why its folders cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    pub last_accepted: Option<Timestamp>,
    pub files: Vec<UnfiledFile>,
    pub overdue: Vec<Overdue>,
    pub series: Vec<SeriesStatus>,
    #[serde(rename = "owedHooks")]
    pub pending_hooks: Vec<PendingHook>,
    /// The number of filed deliveries whose event has not been logged yet.
    pub unlogged: usize,
}

#[derive(Debug, Serialize)]
pub struct Overdue {
    #[serde(rename = "match")]
    pub glob: String,
    pub due: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct SeriesStatus {
    #[serde(rename = "match")]
    pub glob: String,
    /// The number that is due. `None` until a delivery has started the series.
    pub next: Option<u64>,
    /// The numbers that are ahead of their turn, in order.
    pub waiting: Vec<u64>,
}

impl SeriesStatus {
    /// Also tells each waiting file what it waits for.
    fn new(inbound: &str, glob: &str, ledger: &Ledger, files: &mut [UnfiledFile]) -> io::Result<Self> {
        let next = ledger.series_position(inbound, glob)?.map(|position| position.next);
        let mut waiting = Vec::new();
        for file in files.iter_mut().filter(|file| !file.is_deferred) {
            let number = file.series.as_ref().filter(|place| place.glob == glob).and_then(|place| place.number);
            if let Some((number, next)) = number.zip(next).filter(|(number, next)| number > next) {
                waiting.push(number);
                file.cause = waits_for(next);
            }
        }
        waiting.sort_unstable();
        Ok(Self { glob: glob.to_owned(), next, waiting })
    }

    pub fn summary(&self) -> String {
        match (self.next, &*self.waiting) {
            (None, _) => "it has not started".to_owned(),
            (Some(next), []) => format!("number {next} is due"),
            (Some(next), [only]) => format!("number {next} is due, and {only} waits for it"),
            (Some(next), all @ [first, .., last]) => {
                format!("number {next} is due, and {} files wait for it, from {first} to {last}", all.len())
            }
        }
    }
}

impl InboundStatus {
    /// Whether a fault of ours, rather than of a partner, needs an operator.
    pub fn has_fault(&self) -> bool {
        self.watched && self.unavailable.is_some()
            || self.is_refused
            || self.unlogged > 0
            || self.files.iter().any(|file| file.is_deferred)
    }
}

pub fn of_inbound(
    inbound: &Inbound,
    ledger: &Ledger,
    service: Option<Service>,
    UnfiledListing { is_watched, unavailable, mut files }: UnfiledListing,
    now: Timestamp,
) -> io::Result<InboundStatus> {
    let numbered = inbound.series.iter().filter(|series| series.has_numbers());
    let series = numbered.map(|series| SeriesStatus::new(&inbound.name, series.glob.source(), ledger, &mut files));
    let series = series.collect::<io::Result<_>>()?;
    let check = DeadlineCheck { inbound, ledger, now, unfiled: &|| &files };
    let mut overdue = Vec::new();
    for expectation in &inbound.expectations {
        let cursor =
            check.advance(expectation, ledger.deadline_cursor(&inbound.name, &expectation.key())?, &mut |_| ())?;
        overdue.extend(cursor.overdue_since.map(|due| Overdue { glob: expectation.glob.source().to_owned(), due }));
    }
    let Service { host, offer, configs_differ } = service.unwrap_or_default();
    Ok(InboundStatus {
        name: inbound.name.clone(),
        watched: is_watched,
        host,
        configs_differ,
        is_refused: offer.unavailable.is_some(),
        unavailable: offer.unavailable.or(unavailable),
        last_accepted: ledger.last_accepted_at(&inbound.name)?,
        files,
        overdue,
        series,
        pending_hooks: ledger.pending_hooks(&inbound.name, MAX_HOOKS)?,
        unlogged: ledger.count_unlogged(&inbound.name)?,
    })
}
