//! The last steps: records the plan, renames each part into place, and tells the ledger and the log.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::decide::delivery_in;
use super::entry::Recorded;
use super::names::{Naming, report_name};
use super::ticket::{Claimed, Line, Part, Place, Plan, Role, Staged};
use super::{Entry, Run};
use crate::config::Inbound;
use crate::ledger::{Filed, Ledger};
use crate::profile::OutputFormat;
use crate::report::{DeliveryId, Report, escape};
use crate::spool::Dir;
use crate::telemetry::{self, Filing, metrics};

impl Run<'_> {
    /// A staged name that is gone counts as published, unless we know better or it went with its
    /// whole folder. While the claimed file is there, starting over loses nothing.
    pub(super) fn review_plan(&mut self, entry: &mut Entry) -> io::Result<()> {
        let Some(plan) = &entry.plan else { return Ok(()) };
        let mut is_lost = false;
        for part in plan.parts.iter().skip(entry.published.unwrap_or(0)) {
            is_lost |= self.folders.get(part.place)?.identity() != part.folder
                || entry.published.is_some()
                    && self.staging_folder(entry, part)?.stat(part.staged.name(entry.id()))?.is_none();
        }
        if is_lost && entry.has_claimed(Claimed::File)? {
            for part in plan.parts.iter().filter(|part| part.role == Role::Report) {
                self.remove_report(entry, part.place, &part.path)?;
            }
            entry.note(&Line::Withdrawn)?;
            entry.recorded = Recorded::No;
            entry.start_over();
        }
        Ok(())
    }

    /// Only if it is this entry's.
    fn remove_report(&mut self, entry: &Entry, place: Place, path: &str) -> io::Result<()> {
        let path = escape::unescape_name(path);
        if let Ok((folder, name)) = self.folders.get(place)?.parent_of(&path)
            && delivery_in(&folder, name)?.is_some_and(|delivery| delivery.id == entry.id())
        {
            folder.remove(name)?;
        }
        Ok(())
    }

    pub(super) fn record_plan(&mut self, entry: &mut Entry) -> io::Result<()> {
        if entry.recorded == Recorded::Durably {
            return Ok(());
        }
        entry.recorded = Recorded::Perhaps;
        entry.plan.iter().try_for_each(|plan| entry.append(&Line::Plan(plan), &mut self.syncs))
    }

    pub(super) fn publish(&mut self, entry: &mut Entry) -> io::Result<()> {
        let is_first_plan = entry.plan.as_ref().is_some_and(|plan| plan.outdated.is_empty());
        match self.rename_parts(entry) {
            // Since the name was chosen, something else has taken it or that of one of its folders.
            Err(error)
                if is_first_plan && matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory) =>
            {
                self.plan_with_id(entry, error.kind() == ErrorKind::NotADirectory)?;
                self.rename_parts(entry)
            }
            published => published,
        }
    }

    fn staging_folder(&mut self, entry: &Entry, part: &Part) -> io::Result<Arc<Dir>> {
        if matches!(part.staged, Staged::Claimed(_)) {
            Ok(Arc::clone(&entry.work))
        } else {
            self.folders.get(part.place)
        }
    }

    fn rename_parts(&mut self, entry: &mut Entry) -> io::Result<()> {
        let Some(plan) = &entry.plan else { return Ok(()) };
        plan.outdated.iter().try_for_each(|(place, path)| self.remove_report(entry, *place, path))?;
        for (index, part) in plan.parts.iter().enumerate() {
            let (from, staged) = (self.staging_folder(entry, part)?, part.staged.name(entry.id()));
            let path = escape::unescape_name(&part.path);
            let (folder, name) = self.folders.get(part.place)?.make_parent_of(&path, &mut self.syncs)?;
            self.syncs.add_folder(&from);
            self.syncs.add_folder(&folder);
            let is_due = match entry.published {
                Some(published) => index >= published,
                None => from.stat(&staged)?.is_some(),
            };
            if is_due {
                from.rename(&staged, &folder, name)?;
                entry.published = entry.published.map(|_| index + 1);
            }
        }
        Ok(())
    }

    /// Once all is durably published, nothing may start over, whatever becomes of the folders.
    pub(super) fn drop_claimed(&mut self, entry: &mut Entry) -> io::Result<()> {
        entry.work.remove(entry.claimed(Claimed::File))
    }

    /// Replaces the plan by one that gives each part that is not yet published the id-bearing name.
    fn plan_with_id(&mut self, entry: &mut Entry, is_flat: bool) -> io::Result<()> {
        let Some(mut plan): Option<Plan> = entry.plan.clone() else { return Ok(()) };
        let (id, path) = (entry.id(), escape::unescape_name(&entry.ticket.name));
        let format =
            |output: &Part| if output.path.ends_with(".jsonl") { OutputFormat::Jsonl } else { OutputFormat::Csv };
        let output = plan.parts.iter().find(|part| part.role == Role::Output).map(format);
        let naming = Naming::new(&path, output, self.desk.inbound.names.checksum.as_ref()).with_id(id);
        let naming = if is_flat { naming.flat() } else { naming };
        let mut mode = 0o640;
        for part in &mut plan.parts {
            let (from, staged) = (self.staging_folder(entry, part)?, part.staged.name(id));
            if part.role == Role::Report {
                plan.outdated = vec![(part.place, staged), (part.place, part.path.clone())];
                part.staged = Staged::Numbered(Staged::SECOND_REPORT);
                from.remove(part.staged.name(id))?;
            } else if let Some(stat) = from.stat(staged)? {
                mode = self.mode_of_own(stat);
            } else {
                continue;
            }
            part.path = escape::name(naming.path(part.role));
        }
        // Syncs of its own: a failure here must not swallow the error of another entry's writes.
        let shared = std::mem::take(&mut self.syncs);
        let staged = self.stage_report(&mut plan, mode).and_then(|()| self.syncs.run());
        self.syncs = shared;
        staged?;
        let report = plan.parts.iter().position(|part| part.role == Role::Report);
        (entry.recorded, entry.published) = (Recorded::Perhaps, entry.published.min(report));
        let noted = entry.note(&Line::Plan(&plan));
        entry.plan = Some(plan);
        noted.map(|()| entry.plan_is_durable())
    }

    pub(super) fn enter_in_ledger(&mut self, group: &mut [Entry]) -> io::Result<()> {
        let filed = group.iter().filter_map(|entry| {
            let Plan { report, line_end, .. } = entry.plan.as_ref()?;
            Some(Filed {
                report,
                arrived_at: entry.arrived_at(),
                has_hook: self.desk.inbound.hooks.command(report.delivery.as_ref()?.outcome).is_some(),
                is_rows_only: entry.ticket.rows_of().is_some(),
                line_end: line_end.as_ref(),
            })
        });
        crate::spool::seam::step("record")?;
        self.desk.ledger.record(filed)?;
        group.iter_mut().for_each(|entry| entry.reservation = None);
        Ok(())
    }

    /// What the log cannot take now is left in the ledger, so that filing can go on.
    pub(super) fn log_events(&mut self, group: &mut [Entry]) -> io::Result<()> {
        let inbound = &self.desk.inbound;
        let reports =
            group.iter().filter(|entry| !entry.is_told).filter_map(|entry| Some(&entry.plan.as_ref()?.report));
        let filings = filings(inbound, reports);
        filings.iter().for_each(|(report, delivery, _)| metrics::count_delivery(delivery, report.file.size));
        if telemetry::log_filings(&filings).is_err() {
            self.desk.ledger.add_unlogged(&inbound.name, &ids(&filings))?;
            self.done.has_unlogged = true;
        }
        self.done.filed.extend(filings.iter().map(|(_, delivery, _)| delivery.outcome));
        group.iter_mut().for_each(|entry| entry.is_told = true);
        Ok(())
    }
}

/// Logs the events that were left in the ledger. It fails while the log still cannot be written.
pub fn log_unlogged(inbound: &Inbound, ledger: &Ledger) -> io::Result<()> {
    loop {
        let reports = ledger.unlogged(&inbound.name, 32)?;
        let filings = filings(inbound, &reports);
        if filings.is_empty() {
            return Ok(());
        }
        telemetry::log_filings(&filings).map_err(io::Error::other)?;
        ledger.remove_unlogged(&ids(&filings))?;
    }
}

fn filings<'a>(inbound: &Inbound, reports: impl IntoIterator<Item = &'a Report>) -> Vec<Filing<'a>> {
    let filing = |report: &'a Report| {
        let delivery = report.delivery.as_ref()?;
        let report_name = report_name(escape::unescape_name(&delivery.stored_as));
        Some((report, delivery, inbound.paths.of(delivery.outcome).join(report_name)))
    };
    reports.into_iter().filter_map(filing).collect()
}

fn ids(filings: &[Filing<'_>]) -> Vec<DeliveryId> {
    filings.iter().map(|(_, delivery, _)| delivery.id).collect()
}
