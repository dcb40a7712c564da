//! Enters filed deliveries in the ledger, with all that follows from them.

use intaked_engine::report::{Delivery, Excerpt, Outcome, Report};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::database::Statement;
use super::error::Result;
use super::series;
use super::store::Ledger;
use super::value::Params;

/// A delivery to be recorded.
pub struct NewDelivery<'a> {
    pub report: &'a Report,
    pub delivery: &'a Delivery,
    pub excerpt: &'a Excerpt,
    /// When the upload ended.
    pub arrived_at: Timestamp,
    pub has_hook: bool,
    pub line_end: Option<&'a LineEnd>,
}

/// Whether an accepted text file had a final line end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LineEnd {
    /// The path of the file's profile.
    pub profile: String,
    pub is_present: bool,
}

impl Ledger {
    /// Records deliveries of one inbound in one transaction. After a crash a delivery may be recorded already,
    /// and is then skipped.
    pub fn record(&self, filed: &[NewDelivery<'_>]) -> Result<()> {
        let inserts: Vec<_> = filed.iter().map(NewDelivery::insert).collect();
        self.transaction(|database| {
            let inserted = database.execute_all(&inserts)?;
            let new: Vec<_> = filed.iter().zip(inserted).filter_map(|(one, rows)| (rows == 1).then_some(one)).collect();
            let details = new.iter().flat_map(|one| one.details());
            database
                .execute_all(&details.chain(line_ends(&new)).chain(daily_counts(&new)).collect::<Vec<_>>())
                .map(drop)
        })
    }
}

impl NewDelivery<'_> {
    fn insert(&self) -> Statement<'static> {
        let Self { report, delivery, arrived_at, .. } = self;
        let sql = "INSERT INTO deliveries (id, inbound, name, outcome, reason, size, sha256, records, findings,
                                           arrived_at, received_at, filed_at, rows_only, data_sha256)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING";
        let values: Params<'_> = &[
            &delivery.id,
            &delivery.inbound,
            &report.file.name,
            &delivery.outcome,
            &delivery.reason,
            &report.file.size,
            &report.file.sha256,
            &report.records.total,
            &report.finding_count,
            arrived_at,
            &delivery.received_at,
            &delivery.filed_at,
            &delivery.rows_only,
            &report.data_sha256().filter(|hash| Some(*hash) != report.file.sha256.as_deref()),
        ];
        Statement::new(sql, values)
    }

    /// The statements for the other tables.
    fn details(&self) -> Vec<Statement<'static>> {
        let Self { report, delivery: delivery @ Delivery { id, inbound, .. }, excerpt, .. } = self;
        let mut statements = Vec::new();
        let mut add = |sql, params: Params<'_>| statements.push(Statement::new(sql, params));
        add("INSERT INTO reports VALUES (?, ?)", &[id, report]);
        if !excerpt.is_empty() {
            add("INSERT INTO excerpts VALUES (?, ?)", &[id, excerpt]);
        }
        if self.has_hook {
            add(
                "INSERT INTO hooks (id, inbound, sequence) SELECT id, inbound, sequence FROM deliveries WHERE id = ?",
                &[id],
            );
        }
        if let Some(place) = delivery.series.as_ref().filter(|_| delivery.outcome != Outcome::Quarantined) {
            add(series::MOVE_ON, &[inbound, &place.glob, &place.number, id]);
        }
        if let Some(earlier) = &delivery.retry_of {
            add("UPDATE deliveries SET retried_as = ? WHERE id = ?", &[id, earlier]);
            add("DELETE FROM requests WHERE id = ?", &[id]);
            // A file that has left quarantine no longer needs its hook. After a retry of rejected rows, the
            // earlier delivery's accepted rows still need theirs.
            add("DELETE FROM hooks WHERE id = ? AND NOT ?", &[earlier, &delivery.rows_only]);
        }
        statements
    }
}

/// Updates each profile's count of consecutive files that ended with a line end. Neighbours that agree share a
/// statement.
fn line_ends<'a>(new: &'a [&NewDelivery<'_>]) -> impl Iterator<Item = Statement<'static>> + 'a {
    new.chunk_by(|a, b| a.line_end == b.line_end).filter_map(|run| {
        let LineEnd { profile, is_present } = run[0].line_end?;
        let sql = "INSERT INTO line_ends VALUES (?, ?, ?) ON CONFLICT (inbound, profile)
                   DO UPDATE SET streak = CASE WHEN excluded.streak = 0 THEN 0 ELSE line_ends.streak + excluded.streak END";
        Some(Statement::new(sql, &[&run[0].delivery.inbound, profile, &if *is_present { run.len() as u64 } else { 0 }]))
    })
}

/// Counts the deliveries by local day and outcome, with one statement for each run of like deliveries.
fn daily_counts(new: &[&NewDelivery<'_>]) -> Vec<Statement<'static>> {
    let zone = TimeZone::system();
    let key =
        |one: &NewDelivery<'_>| (one.delivery.filed_at.to_zoned_datetime(zone.clone()).date(), one.delivery.outcome);
    let count = |run: &[&NewDelivery<'_>]| {
        let sql = "INSERT INTO daily_counts
                   SELECT ?, inbound, outcome, ?, sequence, (SELECT sequence FROM deliveries WHERE id = ?)
                   FROM deliveries WHERE id = ? ON CONFLICT (day, inbound, outcome)
                   DO UPDATE SET deliveries = daily_counts.deliveries + excluded.deliveries, last_sequence = excluded.last_sequence";
        let (first, last) = (run[0], run[run.len() - 1]);
        Statement::new(sql, &[&key(first).0, &(run.len() as u64), &last.delivery.id, &first.delivery.id])
    };
    new.chunk_by(|a, b| key(a) == key(b)).map(count).collect()
}
