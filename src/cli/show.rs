//! `intaked show`

use std::path::Path;

use anyhow::{Context, Result};
use intaked_engine::report::Report;
use intaked_engine::report::escape::{printable, shown_path, unescape_name};

use super::operator::{self, local_time, table};
use super::terminal::{Exit, print, print_json};
use crate::receipt::{Grid, GridCell, GridRow, Receipt};

/// Show one delivery, its findings and its bad rows
#[derive(clap::Args)]
pub struct ShowCommand {
    /// The delivery's id, or the start of it
    id: String,
    /// Print its report as JSON
    #[arg(long)]
    json: bool,
}

impl ShowCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let (config, ledger) = operator::open_ledger(config)?;
        let summary = operator::find_delivery(&ledger, &self.id)?;
        let report = ledger.full_report(summary.id)?.context("the ledger has no report of it")?;
        let Report { delivery: Some(delivery), .. } = &report else { anyhow::bail!("its report names no delivery") };
        if self.json {
            return print_json(&report).map(|()| Exit::Good);
        }
        let paths = config.inbound(&delivery.inbound).map(|inbound| &inbound.paths);
        let path_in =
            |folder: Option<&Path>, name: &str| shown_path(folder.unwrap_or(Path::new("")).join(unescape_name(name)));
        let dropped_hook = ledger.dropped_hook(delivery.id)?;
        let fields = [
            ("delivery", Some(delivery.id.to_string())),
            ("inbound", Some(delivery.inbound.clone())),
            ("outcome", Some(delivery.outcome.to_string())),
            ("reason", delivery.reason.map(|reason| reason.to_string())),
            ("received", Some(local_time(delivery.received_at))),
            ("profile", report.profile.as_ref().map(|profile| profile.name.clone())),
            ("stored as", Some(path_in(paths.map(|paths| paths.for_outcome(delivery.outcome)), &delivery.stored_as))),
            (
                "original",
                delivery
                    .original
                    .as_ref()
                    .map(|name| path_in(paths.and_then(|paths| paths.originals.as_deref()), name)),
            ),
            ("rejected", delivery.rejected.as_ref().map(|name| path_in(paths.map(|paths| &*paths.quarantine), name))),
            ("number", delivery.series.as_ref().and_then(|place| Some(format!("{} of {}", place.number?, place.glob)))),
            ("repeats", delivery.duplicate_of.map(|id| id.to_string())),
            ("retry of", delivery.retry_of.map(|id| id.to_string())),
            ("retried as", summary.retried_as.map(|id| id.to_string())),
            ("released", delivery.released.as_ref().map(|release| format!("by {}: {}", release.by, release.reason))),
            (
                "hook",
                dropped_hook.map(|hook| format!("dropped by {} at {}: {}", hook.by, local_time(hook.at), hook.reason)),
            ),
        ];
        let fields: String = fields
            .into_iter()
            .filter_map(|(label, value)| Some(format!("{label:<11} {}\n", printable(&value?))))
            .collect();
        let grids: String = Receipt::new(&report).grids.iter().map(grid_text).collect();
        print(format_args!("{fields}\n{}{grids}", report.text())).map(|()| Exit::Good)
    }
}

/// The first bad rows as a table, with each bad value in brackets.
fn grid_text(grid: &Grid) -> String {
    const MAX_ROWS: usize = 20;
    let row = |row: &GridRow| {
        let value = |cell: &GridCell| if cell.is_bad { format!("[{}]", cell.value) } else { cell.value.clone() };
        [row.line.to_string()].into_iter().chain(row.cells.iter().map(value)).collect::<Vec<_>>()
    };
    let (split, unsplit): (Vec<_>, Vec<_>) = grid.rows.iter().take(MAX_ROWS).partition(|row| row.unsplit.is_none());
    let mut text = format!("\n{}\n", grid.title);
    if !split.is_empty() {
        text += &table(["LINE"].into_iter().chain(grid.columns.iter().map(|name| &**name)), split.into_iter().map(row));
    }
    text.extend(unsplit.iter().filter_map(|row| Some(format!("line {}: {}\n", row.line, row.unsplit.as_ref()?))));
    text
}
