//! Searches and counts past deliveries.

use std::ops::RangeInclusive;

use intaked_engine::report::{DeliveryId, Outcome, Reason};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::error::Result;
use super::postgres::glob_to_regex;
use super::store::Ledger;
use super::value::{Row, ToSql, like_literal};

/// A search tries so many of the newest deliveries before it turns to an index.
const RECENT_DELIVERIES: i64 = 5000;

const SELECT_SUMMARY: &str = "SELECT id, inbound, name, outcome, reason, size, sha256, records, findings, filed_at,
                              retried_as, rows_only FROM deliveries";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeliverySummary {
    pub id: DeliveryId,
    pub inbound: String,
    pub file: String,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub size: u64,
    pub sha256: Option<String>,
    pub records: u64,
    pub findings: u64,
    pub filed_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_as: Option<DeliveryId>,
    /// Whether this is a retry of another delivery's rejected rows.
    #[serde(skip)]
    pub is_rows_only: bool,
}

impl DeliverySummary {
    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.take()?,
            inbound: row.take()?,
            file: row.take()?,
            outcome: row.take()?,
            reason: row.take()?,
            size: row.take()?,
            sha256: row.take()?,
            records: row.take()?,
            findings: row.take()?,
            filed_at: row.take()?,
            retried_as: row.take()?,
            is_rows_only: row.take()?,
        })
    }
}

#[derive(Debug, Default)]
pub struct HistoryFilter {
    /// Empty for all.
    pub inbounds: Vec<String>,
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    /// A glob, in any letter case.
    pub file: Option<String>,
    /// Text within the name, in any letter case.
    pub name_part: Option<String>,
    pub sha256: Option<String>,
    /// These two bound the time of receipt.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The local days of filing.
    pub days: Option<RangeInclusive<Date>>,
    /// Only the deliveries that were filed before this one.
    pub before: Option<DeliveryId>,
    pub limit: u32,
}

/// How many deliveries one inbound has filed with one outcome, on one local day.
pub struct DailyCount {
    pub day: Date,
    pub inbound: String,
    pub outcome: Outcome,
    pub deliveries: u64,
}

impl Ledger {
    /// The deliveries that match `filter`, the newest first.
    pub fn history(&self, filter: &HistoryFilter) -> Result<Vec<DeliverySummary>> {
        fn clause<'a, T: ToSql>(sql: &'a str, value: &'a Option<T>) -> Option<(&'a str, &'a dyn ToSql)> {
            value.as_ref().map(|value| (sql, value as _))
        }
        // SQLite uses the name index for a case-insensitive glob only if the query also gives the range of
        // the glob's literal prefix.
        let name_prefix = filter.file.as_deref().and_then(|glob| glob.split(['*', '?', '[']).next());
        let name_prefix = name_prefix.filter(|_| !self.is_shared());
        let name_upper_bound = name_prefix.map(|start| format!("{start}{}", char::MAX));
        let name_pattern = filter.name_part.as_ref().map(|part| format!("%{}%", like_literal(part)));
        // LIKE is twice as fast as a GLOB on the lower case, and serves for any glob without a class.
        let glob_with_class = filter.file.clone().filter(|glob| glob.contains('['));
        let simple_glob = filter.file.as_ref().filter(|_| glob_with_class.is_none());
        let glob_pattern = simple_glob.map(|glob| like_literal(glob).replace('*', "%").replace('?', "_"));
        let (name_is_like, name_matches, glob_with_class) = match self.is_shared() {
            true => (r"name ILIKE ? ESCAPE '\'", "lower(name) ~ ?", glob_with_class.as_deref().map(glob_to_regex)),
            false => (r"name LIKE ? ESCAPE '\'", "lower(name) GLOB lower(?)", glob_with_class),
        };
        let start_of = |day: Date| TimeZone::system().to_timestamp(day.into()).ok();
        let filed_from = filter.days.as_ref().and_then(|days| start_of(*days.start()));
        let filed_before = filter.days.as_ref().and_then(|days| start_of(days.end().tomorrow().ok()?));
        let clauses = [
            clause("outcome = ?", &filter.outcome),
            clause("reason = ?", &filter.reason),
            clause(name_matches, &glob_with_class),
            clause(name_is_like, &glob_pattern),
            clause("name >= ? COLLATE NOCASE", &name_prefix),
            clause("name < ? COLLATE NOCASE", &name_upper_bound),
            clause(name_is_like, &name_pattern),
            clause("sha256 = ?", &filter.sha256),
            clause("received_at >= ?", &filter.since),
            clause("received_at < ?", &filter.until),
            clause("filed_at >= ?", &filed_from),
            clause("filed_at < ?", &filed_before),
        ];
        let (mut conditions, mut values): (Vec<_>, Vec<_>) = clauses.into_iter().flatten().unzip();
        let of_inbounds = format!("inbound IN ({})", vec!["?"; filter.inbounds.len()].join(", "));
        conditions.push(if filter.inbounds.is_empty() { "true" } else { &of_inbounds });
        values.extend(filter.inbounds.iter().map(|inbound| inbound as &dyn ToSql));
        // SQLite uses the small partial index `deliveries_not_accepted` only if the query repeats that
        // index's condition.
        let excludes_accepted =
            filter.reason.is_some() || filter.outcome.is_some_and(|outcome| outcome != Outcome::Accepted);
        conditions.push(if excludes_accepted { "outcome != 'accepted'" } else { "true" });
        let index = match filter {
            HistoryFilter { sha256: Some(_), .. } => "INDEXED BY deliveries_by_hash",
            _ if excludes_accepted => "INDEXED BY deliveries_not_accepted",
            HistoryFilter { since: Some(_), .. } => "INDEXED BY deliveries_by_time",
            HistoryFilter { file: Some(_), .. } | HistoryFilter { name_part: Some(_), .. } => {
                "INDEXED BY deliveries_by_name"
            }
            HistoryFilter { until: Some(_), .. } => "INDEXED BY deliveries_by_time",
            HistoryFilter { inbounds, .. } if !inbounds.is_empty() => "INDEXED BY deliveries_by_inbound",
            _ => "",
        };
        let sequences = self.sequences_within(filter)?;
        let find = |index: &str, first: i64| {
            let conditions = conditions.join(" AND ");
            let found = format!(
                "SELECT sequence FROM deliveries {index} WHERE {conditions} AND sequence BETWEEN ? AND ?
                 ORDER BY sequence DESC LIMIT ?"
            );
            let values = [&values[..], &[&first, sequences.end(), &filter.limit]].concat();
            self.rows(
                &format!("{SELECT_SUMMARY} WHERE sequence IN ({found}) ORDER BY sequence DESC"),
                &values,
                DeliverySummary::read,
            )
        };
        // If most deliveries match the filter, its index would make SQLite sort them all. The newest rows are
        // tried first, as they usually fill the limit.
        let first_recent = (sequences.end() - RECENT_DELIVERIES).max(*sequences.start());
        let recent = find("NOT INDEXED", first_recent)?;
        let is_complete = recent.len() == filter.limit as usize || first_recent == *sequences.start();
        if is_complete { Ok(recent) } else { find(index, *sequences.start()) }
    }

    /// The sequence numbers that the filter's `days` and `before` leave.
    fn sequences_within(&self, HistoryFilter { days, before, .. }: &HistoryFilter) -> Result<RangeInclusive<i64>> {
        let (mut first, mut last) = (1, self.last_sequence()?);
        if let Some(days) = days {
            let sql = "SELECT coalesce(min(first_sequence), 1), coalesce(max(last_sequence), 0) FROM daily_counts
                       WHERE day BETWEEN ? AND ?";
            (first, last) =
                self.row(sql, &[days.start(), days.end()], |row| Ok((row.take()?, row.take()?)))?.unwrap_or((1, 0));
        }
        if let Some(id) = before {
            last =
                last.min(self.row("SELECT sequence - 1 FROM deliveries WHERE id = ?", &[id], Row::take)?.unwrap_or(0));
        }
        Ok(first..=last)
    }

    /// The first few deliveries whose id starts with `prefix`.
    pub fn deliveries_with_id_prefix(&self, prefix: &str) -> Result<Vec<DeliverySummary>> {
        let sql = format!("{SELECT_SUMMARY} WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT 5");
        self.rows(&sql, &[&prefix.to_ascii_uppercase()], DeliverySummary::read)
    }

    pub fn delivery(&self, id: DeliveryId) -> Result<Option<DeliverySummary>> {
        self.row(&format!("{SELECT_SUMMARY} WHERE id = ?"), &[&id], DeliverySummary::read)
    }

    pub fn daily_counts(&self, since: Date) -> Result<Vec<DailyCount>> {
        self.rows("SELECT day, inbound, outcome, deliveries FROM daily_counts WHERE day >= ?", &[&since], |row| {
            Ok(DailyCount { day: row.take()?, inbound: row.take()?, outcome: row.take()?, deliveries: row.take()? })
        })
    }
}
