//! The receipt, and its HTML.

use askama::Template;
use bytesize::ByteSize;
use intaked_engine::report::escape::printable;
use intaked_engine::report::{DeliveryId, Report};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::grid::{self, Grid};
use super::headline::Headline;
use super::problem::{self, Problem};
use super::problems_csv;
use super::wording::{for_sender, grouped};

/// A receipt names its delivery within so many bytes of its start.
pub const HEAD_BYTES: u64 = 512;

/// As a template, it is the part of the page that the console shows too.
#[derive(Template)]
#[template(path = "receipt/body.html")]
pub struct Receipt<'a> {
    report: &'a Report,
    headline: Headline,
    problems: Vec<Problem<'a>>,
    warnings: Vec<Problem<'a>>,
    pub grids: Vec<Grid>,
}

#[derive(Template)]
#[template(path = "receipt/page.html")]
struct Page<'a> {
    receipt: &'a Receipt<'a>,
}

impl<'a> Receipt<'a> {
    pub fn new(report: &'a Report) -> Self {
        let problems = problem::of_findings(report);
        let grids = grid::all(&report.excerpt, &problems);
        Self { report, headline: Headline::of(report), problems, warnings: problem::of_warnings(report), grids }
    }

    /// One page that needs nothing else.
    pub fn page(&self) -> String {
        Page { receipt: self }.to_string()
    }

    pub fn problems_csv(&self) -> Vec<u8> {
        problems_csv::write(self.report, &self.problems)
    }

    /// Why the file could not be read to its end.
    fn failure(&self) -> Option<String> {
        self.report.error.as_ref().map(|error| for_sender(&error.message))
    }

    /// The number of bad records that the grids leave out.
    fn omitted_rows(&self) -> u64 {
        self.report.records.invalid.saturating_sub(self.grids.iter().map(|grid| grid.rows.len() as u64).sum())
    }

    /// Labels and values.
    fn facts(&self) -> Vec<(&'static str, String)> {
        let Report { file, records, delivery, signed_by, .. } = self.report;
        let is_retry = delivery.as_ref().is_some_and(|delivery| delivery.retry_of.is_some());
        let facts = [
            ("File", Some(printable(&file.name).into_owned())),
            (
                if is_retry { "Checked again" } else { "Received" },
                delivery.as_ref().map(|delivery| local_time(delivery.received_at, "%F %T %Z")),
            ),
            ("Size", Some(ByteSize(file.size).to_string())),
            ("Records", (records.total > 0).then(|| grouped(records.total))),
            ("Signed by", signed_by.clone()),
            ("SHA-256", file.sha256.clone()),
            ("Reference", delivery.as_ref().map(|delivery| delivery.id.to_string())),
        ];
        facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
    }
}

/// The delivery that a receipt with this start is for.
pub fn delivery_of(head: &str) -> Option<DeliveryId> {
    head.split_once(r#"<meta name="delivery" content=""#)?.1.split('"').next()?.parse().ok()
}

pub fn local_time(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
