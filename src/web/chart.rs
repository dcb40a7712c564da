//! Bar charts, as the data for `chart.html`.

use askama::Template;
use intaked_engine::report::Outcome;
use jiff::ToSpan;
use jiff::civil::Date;
use strum::VariantArray;

use super::page;
use crate::ledger::{DailyCount, DeliverySummary};

pub const DAYS: i64 = 30;

/// Bars are as narrow as if there were at least so many.
const MIN_BARS: usize = 30;

/// In per cent of the chart's height. One bad delivery among thousands must still show.
const MIN_HEIGHT: f64 = 2.0;

#[derive(Template)]
#[template(path = "console/chart.html")]
pub struct Chart {
    bars: Vec<Bar>,
    /// The value at the top.
    top: u64,
    /// The labels of the first and the last bar.
    ends: [String; 2],
    /// The number of deliveries with each outcome.
    totals: Vec<(Outcome, u64)>,
}

struct Bar {
    label: String,
    link: String,
    /// From the bottom up.
    values: Vec<(Outcome, u64)>,
}

impl Chart {
    /// The last 30 days, by outcome.
    pub fn of_days(counts: &[DailyCount], today: Date) -> Self {
        let sum = |day: Option<Date>| {
            let of_day = counts.iter().filter(move |count| day.is_none_or(|day| count.day == day));
            let of_outcome =
                |outcome| of_day.clone().filter(|count| count.outcome == outcome).map(|count| count.deliveries).sum();
            Outcome::VARIANTS.iter().map(|&outcome| (outcome, of_outcome(outcome))).collect::<Vec<(_, u64)>>()
        };
        let bar = |day: Date| {
            let values = sum(Some(day));
            let parts: Vec<_> =
                values.iter().map(|(outcome, count)| format!("{} {outcome}", page::number(count))).collect();
            Bar {
                label: format!("{day}: {}", parts.join(", ")),
                link: format!("/deliveries?from={day}&to={day}"),
                values,
            }
        };
        let first = Self::first_day(today);
        Self::new(
            first.series(1.day()).take(DAYS as usize).map(bar).collect(),
            [first.to_string(), "Today".into()],
            sum(None),
        )
    }

    pub fn first_day(today: Date) -> Date {
        today.saturating_sub((DAYS - 1).days())
    }

    /// The records in each of these deliveries, of which the newest comes first.
    pub fn of_records(deliveries: &[DeliverySummary]) -> Self {
        let bar = |delivery: &DeliverySummary| Bar {
            label: format!(
                "{}: {} records, {}",
                page::text(&delivery.file),
                page::number(&delivery.records),
                delivery.outcome
            ),
            link: format!("/deliveries/{}", delivery.id),
            values: vec![(delivery.outcome, delivery.records)],
        };
        let count = |outcome| deliveries.iter().filter(|delivery| delivery.outcome == outcome).count() as u64;
        let ends = [deliveries.last(), deliveries.first()]
            .map(|end| end.map(|end| page::time(&end.filed_at)).unwrap_or_default());
        let totals = Outcome::VARIANTS.iter().map(|&outcome| (outcome, count(outcome))).collect();
        Self::new(deliveries.iter().rev().map(bar).collect(), ends, totals)
    }

    fn new(bars: Vec<Bar>, ends: [String; 2], totals: Vec<(Outcome, u64)>) -> Self {
        let highest =
            bars.iter().map(|bar| bar.values.iter().map(|(_, value)| value).sum::<u64>()).max().unwrap_or(0).max(1);
        // The top is a round number, with one digit that is not zero.
        Self { top: highest.next_multiple_of(10_u64.pow(highest.ilog10())), bars, ends, totals }
    }

    pub fn is_empty(&self) -> bool {
        self.totals.iter().all(|(_, count)| *count == 0)
    }

    /// The width of one bar with its gaps, in per cent.
    fn pitch(&self) -> f64 {
        100.0 / self.bars.len().max(1) as f64
    }

    /// In per cent.
    fn bar_width(&self) -> f64 {
        72.0 / self.bars.len().max(MIN_BARS) as f64
    }

    /// The outcome, the top and the height of each of a bar's segments, in per cent.
    fn segments(&self, bar: &Bar) -> Vec<(Outcome, f64, f64)> {
        let mut top = 100.0;
        let segment = |&(outcome, value): &(Outcome, u64)| {
            let height = (value as f64 * 96.0 / self.top as f64).max(MIN_HEIGHT);
            top -= height;
            (outcome, top, height)
        };
        bar.values.iter().filter(|(_, value)| *value > 0 || bar.values.len() == 1).map(segment).collect()
    }
}
