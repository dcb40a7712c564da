//! `intaked history`

use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use jiff::Timestamp;

use super::operator::{self, local_time, parse_time, table};
use super::terminal::{Exit, print, print_json};
use crate::ledger::{DeliverySummary, HistoryFilter};
use intaked_engine::report::{Outcome, Reason};

/// List past deliveries, the newest first
#[derive(clap::Args)]
pub struct HistoryCommand {
    /// Only those of this inbound
    #[arg(long, value_name = "NAME")]
    inbound: Option<String>,
    /// Only those with this outcome: accepted, partial or quarantined
    #[arg(long, value_parser = one_of::<Outcome>(), ignore_case = true, hide_possible_values = true)]
    outcome: Option<Outcome>,
    /// Only those quarantined for this reason
    #[arg(long, value_parser = one_of::<Reason>(), ignore_case = true)]
    reason: Option<Reason>,
    /// Only those whose name matches this glob, in any letter case
    #[arg(long, value_name = "GLOB")]
    file: Option<String>,
    /// Only those with this hash
    #[arg(long, value_name = "HASH")]
    sha256: Option<String>,
    /// Only those received since: a span such as 12h, a local date or time, or a timestamp
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Only those received before
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    until: Option<Timestamp>,
    /// At most so many
    #[arg(long, short = 'n', default_value_t = 50)]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn one_of<T>() -> impl clap::builder::TypedValueParser<Value = T>
where
    T: strum::VariantArray + Copy + Into<&'static str> + std::str::FromStr<Err = strum::ParseError> + Send + Sync,
{
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    PossibleValuesParser::new(T::VARIANTS.iter().map(|&variant| variant.into()))
        .try_map(|name| name.to_lowercase().parse())
}

impl HistoryCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let Self { inbound, outcome, reason, file, sha256, since, until, limit, json } = self;
        let sha256 = sha256.map(|hash| hash.to_lowercase());
        let deliveries = operator::open_ledger(config)?.1.history(&HistoryFilter {
            inbounds: inbound.into_iter().collect(),
            outcome,
            reason,
            file,
            sha256,
            since,
            until,
            limit,
            ..HistoryFilter::default()
        })?;
        if json {
            print_json(&deliveries)?;
        } else {
            let row = |delivery: DeliverySummary| {
                let reason = delivery.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
                let retried = if delivery.retried_as.is_some() { ", retried" } else { "" };
                let outcome = format!("{}{reason}{retried}", delivery.outcome);
                let [records, findings] = [delivery.records, delivery.findings].map(|count| count.to_string());
                [
                    delivery.id.to_string(),
                    local_time(delivery.filed_at),
                    delivery.inbound,
                    delivery.file,
                    outcome,
                    ByteSize(delivery.size).to_string(),
                    records,
                    findings,
                ]
            };
            print(table(
                ["ID", "FILED", "INBOUND", "FILE", "OUTCOME", "SIZE", "RECORDS", "FINDINGS"],
                deliveries.into_iter().map(row),
            ))?;
        }
        Ok(Exit::Good)
    }
}
