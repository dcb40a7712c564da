//! The last steps: records the plan, renames each part into place, and tells the ledger and the log.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::entry::Entry;
use super::names::{PartNames, delivery_of_report, report_name};
use super::state::{Decision, Durability, EntryState, OutOfOrder};
use super::task::Handover;
use super::ticket::{EntryFile, Part, PartKind, Plan, Staged, TicketLine};
use crate::config::{Destination, Inbound};
use crate::ledger::{Ledger, NewDelivery};
use crate::spool::{Dir, Stat};
use crate::telemetry::{self, FiledDelivery, metrics};
use intaked_engine::report::{Delivery, DeliveryId, Report, SeriesPlace, escape};

impl Handover<'_> {
    /// Withdraws the plan of a resumed entry if its staged parts were lost. A missing staged file normally
    /// counts as published. It counts as lost if its destination folder was replaced, or if this process
    /// knows that it has not published the part. While the claimed file is there, starting over loses
    /// nothing.
    pub(super) fn withdraw_plan_if_lost(&mut self, entry: &mut Entry) -> io::Result<()> {
        let EntryState::Decided(decision) = &entry.state else { return Ok(()) };
        let Decision { plan, published_parts, .. } = &**decision;
        let mut is_lost = false;
        for part in plan.parts.iter().skip(published_parts.unwrap_or(0)) {
            if !self.folders.is_unchanged(part)? {
                // A partner can tamper with its outbox, and must not get a delivery filed twice that way.
                is_lost |= published_parts.is_some() || part.destination != Destination::Receipts;
            } else if published_parts.is_some() {
                is_lost |= self.find_staged(entry, part)?.is_none();
            }
        }
        if is_lost && self.filer.has_file(entry, EntryFile::File)? {
            for part in plan.parts.iter().filter(|part| part.kind == PartKind::Report) {
                self.remove_report(entry, part.destination, &part.path)?;
            }
            entry.append_and_sync(&TicketLine::Withdrawn)?;
            entry.state = EntryState::Claimed;
        }
        Ok(())
    }

    /// Removes the report at `path`, but only if it describes this entry.
    fn remove_report(&mut self, entry: &Entry, destination: Destination, path: &str) -> io::Result<()> {
        if path == Staged::from(PartKind::Report).name(entry.id()) {
            return self.folders.staging(destination)?.remove(path);
        }
        let path = escape::unescape_name(path);
        if let Ok((folder, name)) = self.folders.get(destination)?.parent_of(&path)
            && delivery_of_report(&folder, name)?.is_some_and(|delivery| delivery.id == entry.id())
        {
            let staged = Staged::Numbered(Staged::REMOVED_REPORT).name(entry.id());
            self.folders.remove_published(destination, &folder, name, &staged)?;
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
                let published = self.publish_parts(entry, &mut decision);
                entry.state = EntryState::Decided(decision);
                published
            }
            other => {
                entry.state = other;
                entry.state.expect_published()
            }
        }
    }

    fn publish_parts(&mut self, entry: &Entry, decision: &mut Decision) -> io::Result<()> {
        let is_first_plan = decision.plan.stale_reports.is_empty();
        match self.rename_parts(entry, decision) {
            // Since the plan was made, another program has taken the name of a part, or of one of its folders.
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
            self.folders.staging(part.destination)
        }
    }

    fn find_staged(&mut self, entry: &Entry, part: &Part) -> io::Result<Option<Stat>> {
        self.filer.find_own(&*self.staging_folder(entry, part)?, &part.staged.name(entry.id()))
    }

    fn rename_parts(&mut self, entry: &Entry, decision: &mut Decision) -> io::Result<()> {
        let Decision { plan, published_parts, .. } = decision;
        plan.stale_reports.iter().try_for_each(|(destination, path)| self.remove_report(entry, *destination, path))?;
        for (index, part) in plan.parts.iter().enumerate() {
            let from = self.staging_folder(entry, part)?;
            let staged = part.staged.name(entry.id());
            let path = escape::unescape_name(&part.path);
            let (folder, name) = self.folders.get(part.destination)?.make_parent_of(&path, &mut self.syncs)?;
            self.syncs.add_folder(&from);
            self.syncs.add_folder(&folder);
            let is_unpublished = match *published_parts {
                Some(published) => index >= published,
                None => self.find_staged(entry, part)?.is_some(),
            };
            if is_unpublished {
                // A share can report a failure for a rename that it has made, as when its answer was lost. If the
                // part was there just before, only the disk can then tell whether it is published.
                let may_misreport = from.is_remote() && from.stat(&staged)?.is_some();
                let renamed = from.rename(&staged, &folder, name);
                if may_misreport && renamed.as_ref().is_err_and(|error| !is_refusal(error)) {
                    *published_parts = None;
                }
                renamed?;
                *published_parts = published_parts.map(|_| index + 1);
            }
        }
        Ok(())
    }

    /// Once every part is durably published, the entry must never start over, whatever happens to the
    /// folders. Removing the claimed file ensures that.
    pub(super) fn remove_claimed_file(&mut self, entry: &mut Entry) -> io::Result<()> {
        let was_renamed = |decision: &Decision| {
            let is_claimed_file = |part: &Part| part.staged == Staged::Claimed(EntryFile::File);
            decision.published_parts.is_some() && decision.plan.parts.iter().any(is_claimed_file)
        };
        if !matches!(&entry.state, EntryState::Decided(decision) if was_renamed(decision)) {
            entry.work.remove(entry.file_name(EntryFile::File))?;
        }
        entry.state.mark_published();
        Ok(())
    }

    /// Replaces the plan with one in which every unpublished part has the id in its name.
    fn plan_with_id(&mut self, entry: &Entry, decision: &mut Decision, is_flat: bool) -> io::Result<()> {
        let mut plan = decision.plan.clone();
        let id = entry.id();
        let path = escape::unescape_name(&entry.ticket.name);
        let output = plan.output_format();
        let naming = PartNames::new(&path, output, self.filer.inbound.name_rules.checksum.as_ref());
        let naming = naming.with_content(plan.parts.iter().any(|part| part.kind == PartKind::Content));
        let naming = if is_flat { naming.flat() } else { naming };
        let mut mode = 0o640;
        for part in &mut plan.parts {
            let from = self.staging_folder(entry, part)?;
            let staged = part.staged.name(id);
            if part.kind == PartKind::Report {
                plan.stale_reports = vec![(part.destination, staged), (part.destination, part.path.clone())];
                part.staged = Staged::Numbered(Staged::SECOND_REPORT);
                from.remove(part.staged.name(id))?;
            } else if let Some(stat) = self.filer.find_own(&from, &staged)? {
                // The part that consumers take is the last, so its mode is the one that counts.
                mode = self.mode_for_own_files(stat);
            } else {
                continue;
            }
            part.path = escape::name(naming.clone().in_destination(part.destination).with_id(id).path(part.kind));
        }
        // The report is synced separately. A failure of the shared syncs here would hide an error in another
        // entry's writes from that entry.
        let shared_syncs = std::mem::take(&mut self.syncs);
        let staged = self.stage_report(&mut plan, mode).and_then(|()| self.syncs.run());
        self.syncs = shared_syncs;
        staged?;
        let report_index = plan.parts.iter().position(|part| part.kind == PartKind::Report);
        decision.published_parts = decision.published_parts.min(report_index);
        decision.plan = plan;
        decision.durability = Durability::Written;
        entry.append_and_sync(&TicketLine::Plan(&decision.plan))?;
        decision.durability = Durability::Synced;
        Ok(())
    }

    pub(super) fn record_in_ledger(&mut self, group: &mut [Entry]) -> io::Result<()> {
        group.iter().try_for_each(|entry| entry.state.expect_published())?;
        let filed = group.iter().filter_map(|entry| {
            let EntryState::Published(decision) = &entry.state else { return None };
            let Plan { report, excerpt, line_end, .. } = &decision.plan;
            let delivery = report.delivery.as_ref()?;
            Some(NewDelivery {
                report,
                delivery,
                excerpt,
                arrived_at: entry.arrived_at(),
                has_hook: self.filer.inbound.hooks.command(delivery.outcome).is_some(),
                line_end: line_end.as_ref(),
            })
        });
        crate::spool::failpoint::step("record")?;
        self.filer.ledger.record(&filed.collect::<Vec<_>>())?;
        for entry in group {
            if let EntryState::Published(decision) = &entry.state
                && let Some(Delivery { series: Some(SeriesPlace { glob, number: Some(number) }), reason: None, .. }) =
                    &decision.plan.report.delivery
            {
                self.filer.series.set_next(glob, Some(number + 1));
            }
            entry.state.mark_recorded();
        }
        Ok(())
    }

    /// If the log cannot be written, the events are stored in the ledger, so that filing can go on.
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
        for filing in &filings {
            metrics::count_delivery(filing.delivery, filing.report.file.size);
        }
        if telemetry::log_filings(&filings).is_err() {
            self.filer.ledger.add_unlogged(&inbound.name, &ids(&filings))?;
            self.result.has_unlogged = true;
        }
        self.result.filed.extend(filings.iter().map(|filing| filing.delivery.outcome));
        for entry in group {
            entry.state = EntryState::Logged;
        }
        Ok(())
    }
}

/// Whether the server has surely not done what it was asked.
fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        AlreadyExists | NotADirectory | PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull
    )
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
        Some(FiledDelivery {
            report,
            delivery,
            report_path: inbound.paths.for_outcome(delivery.outcome).join(report_name),
        })
    };
    reports.into_iter().filter_map(filing).collect()
}

fn ids(filings: &[FiledDelivery<'_>]) -> Vec<DeliveryId> {
    filings.iter().map(|filing| filing.delivery.id).collect()
}
