//! The last steps: records the plan, renames each part into place, and tells the ledger and the log.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::entry::Entry;
use super::names::{Naming, delivery_in, report_name};
use super::state::{Decision, Durability, EntryState, OutOfOrder};
use super::task::Handover;
use super::ticket::{Destination, EntryFile, Part, PartKind, Plan, Staged, TicketLine};
use crate::config::Inbound;
use crate::ledger::{Filed, Ledger};
use crate::spool::Dir;
use crate::telemetry::{self, FiledDelivery, metrics};
use intaked_engine::report::{DeliveryId, Report, escape};

impl Handover<'_> {
    /// A staged name that is gone counts as published, unless we know better or it went with its
    /// whole folder. While the claimed file is there, starting over loses nothing.
    pub(super) fn review_plan(&mut self, entry: &mut Entry) -> io::Result<()> {
        let EntryState::Decided(decision) = &entry.state else { return Ok(()) };
        let (Decision { plan, published_parts, .. }, mut is_lost) = (&**decision, false);
        for part in plan.parts.iter().skip(published_parts.unwrap_or(0)) {
            is_lost |= self.folders.get(part.place)?.identity() != part.folder
                || published_parts.is_some()
                    && self.staging_folder(entry, part)?.stat(part.staged.name(entry.id()))?.is_none();
        }
        if is_lost && entry.has_claimed(EntryFile::File)? {
            for part in plan.parts.iter().filter(|part| part.role == PartKind::Report) {
                self.remove_report(entry, part.place, &part.path)?;
            }
            entry.note(&TicketLine::Withdrawn)?;
            entry.state = EntryState::Claimed;
        }
        Ok(())
    }

    /// Only if it is this entry's.
    fn remove_report(&mut self, entry: &Entry, place: Destination, path: &str) -> io::Result<()> {
        let path = escape::unescape_name(path);
        if let Ok((folder, name)) = self.folders.get(place)?.parent_of(&path)
            && delivery_in(&folder, name)?.is_some_and(|delivery| delivery.id == entry.id())
        {
            folder.remove(name)?;
        }
        Ok(())
    }

    pub(super) fn record_plan(&mut self, entry: &mut Entry) -> io::Result<()> {
        let EntryState::Decided(decision) = &entry.state else { return entry.state.expect_published() };
        if decision.durability == Durability::Synced {
            return Ok(());
        }
        // Even a write that fails may have reached the ticket.
        let appended = entry.append(&TicketLine::Plan(&decision.plan), &mut self.syncs);
        entry.state.set_durability(Durability::Written);
        appended
    }

    pub(super) fn sync_plans(&mut self, group: &mut [Entry]) -> io::Result<()> {
        self.syncs.run()?;
        for entry in group {
            entry.state.set_durability(Durability::Synced);
        }
        Ok(())
    }

    pub(super) fn publish(&mut self, entry: &mut Entry) -> io::Result<()> {
        match std::mem::take(&mut entry.state) {
            EntryState::Decided(mut decision) => {
                let published = self.carry_out(entry, &mut decision);
                entry.state = EntryState::Decided(decision);
                published
            }
            other => {
                entry.state = other;
                entry.state.expect_published()
            }
        }
    }

    fn carry_out(&mut self, entry: &Entry, decision: &mut Decision) -> io::Result<()> {
        let is_first_plan = decision.plan.outdated.is_empty();
        match self.rename_parts(entry, decision) {
            // Since the name was chosen, something else has taken it or that of one of its folders.
            Err(error)
                if is_first_plan && matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory) =>
            {
                self.plan_with_id(entry, decision, error.kind() == ErrorKind::NotADirectory)?;
                self.rename_parts(entry, decision)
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

    fn rename_parts(&mut self, entry: &Entry, decision: &mut Decision) -> io::Result<()> {
        let Decision { plan, published_parts, .. } = decision;
        plan.outdated.iter().try_for_each(|(place, path)| self.remove_report(entry, *place, path))?;
        for (index, part) in plan.parts.iter().enumerate() {
            let (from, staged) = (self.staging_folder(entry, part)?, part.staged.name(entry.id()));
            let path = escape::unescape_name(&part.path);
            let (folder, name) = self.folders.get(part.place)?.make_parent_of(&path, &mut self.syncs)?;
            self.syncs.add_folder(&from);
            self.syncs.add_folder(&folder);
            let is_due = match *published_parts {
                Some(published) => index >= published,
                None => from.stat(&staged)?.is_some(),
            };
            if is_due {
                from.rename(&staged, &folder, name)?;
                *published_parts = published_parts.map(|_| index + 1);
            }
        }
        Ok(())
    }

    /// Once all is durably published, nothing may start over, whatever becomes of the folders.
    pub(super) fn drop_claimed(&mut self, entry: &mut Entry) -> io::Result<()> {
        entry.work.remove(entry.claimed(EntryFile::File))?;
        entry.state.mark_published();
        Ok(())
    }

    /// Replaces the plan by one that gives each part that is not yet published the id-bearing name.
    fn plan_with_id(&mut self, entry: &Entry, decision: &mut Decision, is_flat: bool) -> io::Result<()> {
        let mut plan = decision.plan.clone();
        let (id, path) = (entry.id(), escape::unescape_name(&entry.ticket.name));
        let output = plan.output_format();
        let naming = Naming::new(&path, output, self.filer.inbound.names.checksum.as_ref()).with_id(id);
        let naming = if is_flat { naming.flat() } else { naming };
        let mut mode = 0o640;
        for part in &mut plan.parts {
            let (from, staged) = (self.staging_folder(entry, part)?, part.staged.name(id));
            if part.role == PartKind::Report {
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
        let report = plan.parts.iter().position(|part| part.role == PartKind::Report);
        decision.published_parts = decision.published_parts.min(report);
        (decision.plan, decision.durability) = (plan, Durability::Written);
        entry.note(&TicketLine::Plan(&decision.plan))?;
        decision.durability = Durability::Synced;
        Ok(())
    }

    pub(super) fn enter_in_ledger(&mut self, group: &mut [Entry]) -> io::Result<()> {
        group.iter().try_for_each(|entry| entry.state.expect_published())?;
        let filed = group.iter().filter_map(|entry| {
            let EntryState::Published(decision) = &entry.state else { return None };
            let Plan { report, line_end, .. } = &decision.plan;
            Some(Filed {
                report,
                arrived_at: entry.arrived_at(),
                has_hook: self.filer.inbound.hooks.command(report.delivery.as_ref()?.outcome).is_some(),
                is_rows_only: entry.ticket.rows_of().is_some(),
                line_end: line_end.as_ref(),
            })
        });
        crate::spool::failpoint::step("record")?;
        self.filer.ledger.record(filed)?;
        group.iter_mut().for_each(|entry| entry.state.mark_recorded());
        Ok(())
    }

    /// What the log cannot take now is left in the ledger, so that filing can go on.
    pub(super) fn log_events(&mut self, group: &mut [Entry]) -> io::Result<()> {
        let inbound = &self.filer.inbound;
        let mut reports = Vec::new();
        for entry in &*group {
            match &entry.state {
                EntryState::Recorded(plan) => reports.push(&plan.report),
                EntryState::Logged => {}
                _ => return Err(OutOfOrder.into()),
            }
        }
        let filings = filings(inbound, reports);
        filings.iter().for_each(|(report, delivery, _)| metrics::count_delivery(delivery, report.file.size));
        if telemetry::log_filings(&filings).is_err() {
            self.filer.ledger.add_unlogged(&inbound.name, &ids(&filings))?;
            self.done.has_unlogged = true;
        }
        self.done.filed.extend(filings.iter().map(|(_, delivery, _)| delivery.outcome));
        group.iter_mut().for_each(|entry| entry.state = EntryState::Logged);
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

fn filings<'a>(inbound: &Inbound, reports: impl IntoIterator<Item = &'a Report>) -> Vec<FiledDelivery<'a>> {
    let filing = |report: &'a Report| {
        let delivery = report.delivery.as_ref()?;
        let report_name = report_name(escape::unescape_name(&delivery.stored_as));
        Some((report, delivery, inbound.paths.of(delivery.outcome).join(report_name)))
    };
    reports.into_iter().filter_map(filing).collect()
}

fn ids(filings: &[FiledDelivery<'_>]) -> Vec<DeliveryId> {
    filings.iter().map(|(_, delivery, _)| delivery.id).collect()
}
