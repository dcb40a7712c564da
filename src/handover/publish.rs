//! The last steps: records the plan, renames each part into place, and settles up.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::decide::delivery_in;
use super::entry::Recorded;
use super::names::Naming;
use super::ticket::{Claimed, Line, Part, Plan, Role, Staged};
use super::{Entry, Run};
use crate::profile::OutputFormat;
use crate::report::escape;
use crate::spool::Dir;
use crate::telemetry::Event;

impl Run<'_> {
    /// A staged name that is gone counts as published, but not if it went with its whole folder.
    /// While the claimed file is there, starting over loses nothing.
    pub(super) fn review_plan(&mut self, entry: &mut Entry) -> io::Result<()> {
        let mut is_lost = false;
        for part in entry.plan.iter().flat_map(|plan| &plan.parts) {
            is_lost |= self.folders.get(part.place)?.identity() != part.folder;
        }
        let is_filed = || Ok::<_, io::Error>(entry.is_told || self.desk.ledger.report(entry.id())?.is_some());
        if is_lost && entry.has_claimed(Claimed::File)? && !is_filed()? {
            entry.note(&Line::Withdrawn)?;
            entry.recorded = Recorded::No;
            entry.start_over();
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
        match self.rename_parts(entry) {
            // A stranger has taken the name since it was chosen.
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists
                    && entry.plan.as_ref().is_some_and(|plan| plan.outdated.is_empty()) =>
            {
                self.plan_with_id(entry)?;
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

    fn rename_parts(&mut self, entry: &Entry) -> io::Result<()> {
        let Some(plan) = &entry.plan else { return Ok(()) };
        for (place, path) in &plan.outdated {
            let path = escape::unescape_name(path);
            if let Ok((folder, name)) = self.folders.get(*place)?.parent_of(&path)
                && delivery_in(&folder, name)?.is_some_and(|delivery| delivery.id == entry.id())
            {
                folder.remove(name)?;
            }
        }
        for part in &plan.parts {
            let (from, staged, path) =
                (self.staging_folder(entry, part)?, part.staged.name(entry.id()), escape::unescape_name(&part.path));
            let (folder, name) = self.folders.get(part.place)?.make_parent_of(&path, &mut self.syncs)?;
            self.syncs.add_folder(&from);
            self.syncs.add_folder(&folder);
            // On the first try nothing has been published, so a name that is gone is a fault.
            if !entry.is_resumed || from.stat(&staged)?.is_some() {
                from.rename(&staged, &folder, name)?;
            }
        }
        Ok(())
    }

    /// Replaces the plan by one that gives each part that is not yet published the id-bearing name.
    fn plan_with_id(&mut self, entry: &mut Entry) -> io::Result<()> {
        let Some(mut plan): Option<Plan> = entry.plan.clone() else { return Ok(()) };
        let (id, path) = (entry.id(), escape::unescape_name(&entry.ticket.name));
        let format =
            |output: &Part| if output.path.ends_with(".jsonl") { OutputFormat::Jsonl } else { OutputFormat::Csv };
        let output = plan.parts.iter().find(|part| part.role == Role::Output).map(format);
        let naming = Naming::new(&path, output, self.desk.inbound.names.checksum.as_ref()).with_id(id);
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
        (entry.recorded, entry.is_resumed) = (Recorded::Perhaps, true);
        let noted = entry.note(&Line::Plan(&plan));
        entry.plan = Some(plan);
        noted.map(|()| entry.plan_is_durable())
    }

    pub(super) fn enter_in_ledger(&mut self, group: &mut [Entry]) -> io::Result<()> {
        let hooks = &self.desk.inbound.hooks;
        let reports = group.iter().filter_map(|entry| Some(&entry.plan.as_ref()?.report));
        let owes_hook = |report: &crate::report::Report| {
            report.delivery.as_ref().is_some_and(|delivery| hooks.command(delivery.outcome).is_some())
        };
        crate::spool::seam::step("record")?;
        self.desk.ledger.record(reports.map(|report| (report, owes_hook(report))))
    }

    /// The event goes before the entry does, so a crash can repeat it but never lose it.
    pub(super) fn settle_up(&mut self, entry: &mut Entry) -> io::Result<()> {
        entry.reservation = None;
        if let Some(Plan { report, parts, .. }) = entry.plan.as_ref().filter(|_| !entry.is_told)
            && let (Some(delivery), Some(part)) =
                (&report.delivery, parts.iter().find(|part| part.role == Role::Report))
        {
            let report_path = &self.folders.get(part.place)?.path().join(escape::unescape_name(&part.path));
            Event::DeliveryFiled { report, delivery, report_path }.emit();
            self.done.filed.push(delivery.outcome);
            entry.is_told = true;
        }
        entry.discard()
    }
}
