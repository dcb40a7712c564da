//! The pass over a set: each member of a zip archive against its own profile, and one verdict for all.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::file;
use super::job::{Job, Verdict};
use super::table::Scope;
use crate::format::archive::{Archive, UnpackLimit};
use crate::format::container::{Container, Input, Member};
use crate::format::signature;
use crate::profile::set::Set;
use crate::profile::{Format, Profile};
use crate::report::escape::{cut, quoted};
use crate::report::{Content, Failure, FailureKind, Finding, MAX_LISTED, MemberFacts, Report, hex};
use crate::rules::reference::TargetKeys;
use crate::rules::unique::SeenKeys;

/// Each member's facts are in the report, which must stay small enough to store.
const MAX_MEMBERS: usize = 5000;

pub fn check(
    set: &Set<Profile>,
    container: &mut Container<'_>,
    job: &Job<'_>,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    // An empty archive starts with another record.
    if !container.peek(&Member::Whole, 2)?.starts_with(&signature::ZIP[..2]) {
        return Err(Failure::new(FailureKind::Malformed, "the file is no zip archive, which a set must be"));
    }
    let files = container.members(Some(Archive::Zip))?;
    if files.len() > MAX_MEMBERS {
        return Err(Failure::new(FailureKind::Limit, "the archive has more than the limit of 5,000 files"));
    }
    let member_of = |file: &Member| set.members.iter().position(|member| member.matches(name(file)));
    let files: Vec<_> = files.into_iter().map(|file| (member_of(&file), file)).collect();
    let limit = container.share_limit();
    let target_keys = set.references.iter().map(|_| TargetKeys::Unknown).collect();
    let has_keys = vec![false; set.members.len()];
    let mut pass =
        SetPass { set, container, job, files: &files, limit, target_keys, has_keys, reports: BTreeMap::new() };

    // A member is checked after those that it refers to. Within a cycle, keys take a pass of their own.
    let mut waiting: Vec<_> = (0..set.members.len()).collect();
    while !waiting.is_empty() {
        let next = waiting.iter().position(|&member| pass.unread_target(member).is_none()).unwrap_or(0);
        let member = waiting.remove(next);
        while let Some(target) = pass.unread_target(member) {
            pass.read_member(target, pass.limit.fork())?;
        }
        let reports = pass.read_member(member, pass.limit.clone())?;
        pass.reports.extend(reports);
    }

    for (index, (member, file)) in files.iter().enumerate() {
        let (own, is_read) = match (pass.reports.remove(&index), member) {
            (Some(own), Some(member)) => (own, !set.members[*member].profile.takes(Format::Any)),
            _ => (pass.hash_only(file)?, false),
        };
        add_member(name(file), own, is_read, report);
    }
    for (index, member) in set.members.iter().enumerate() {
        if !member.is_optional && files.iter().all(|(found, _)| *found != Some(index)) {
            let finding = Finding::on_file("member", format!("the archive lacks {}", quoted(&member.source)));
            report.add_first(Finding { member: Some(member.source.clone()), ..finding });
        }
    }
    report.unpacked = joint_content(&report.members);
    Ok(if report.valid { Verdict::Accept } else { Verdict::Refuse })
}

fn name(file: &Member) -> &str {
    file.name().unwrap_or_default()
}

struct SetPass<'a, 'c, 'j> {
    set: &'a Set<Profile>,
    container: &'a mut Container<'c>,
    job: &'a Job<'j>,
    /// The archive's files, each with the index of the member that matches it.
    files: &'a [(Option<usize>, Member)],
    limit: UnpackLimit,
    /// For each reference.
    target_keys: Vec<TargetKeys>,
    /// For each member, whether it has been read for the keys that others refer to.
    has_keys: Vec<bool>,
    /// By the index of their files.
    reports: BTreeMap<usize, Report>,
}

impl SetPass<'_, '_, '_> {
    fn unread_target(&self, member: usize) -> Option<usize> {
        self.set.references.iter().find(|&&(from, to)| from == member && !self.has_keys[to]).map(|&(_, to)| to)
    }

    /// Checks the files that a member matches, and collects its keys if that is still to do.
    fn read_member(&mut self, member: usize, limit: UnpackLimit) -> Result<Vec<(usize, Report)>, Failure> {
        let collects = !std::mem::replace(&mut self.has_keys[member], true);
        let collected =
            || (0..self.set.references.len()).filter(|&index| collects && self.set.references[index].1 == member);
        collected().for_each(|index| self.target_keys[index] = TargetKeys::Collecting(Mutex::default()));

        let (profile, mut reports) = (&self.set.members[member].profile, Vec::new());
        let mut listed =
            self.reports.values().map(|report| report.findings.len() + report.warnings.len()).sum::<usize>();
        self.container.shared_limit = Some(limit.clone());
        for (index, (_, file)) in self.files.iter().enumerate().filter(|(_, (found, _))| *found == Some(member)) {
            let Job { today, max_size, cancel, threads, chunk_bytes, hides_values, .. } = *self.job;
            let job = Job {
                unpacks: false,
                hides_values,
                max_size,
                cancel,
                threads,
                chunk_bytes,
                ..Job::new(Some(OsStr::new(name(file))), today)
            };
            let mut bytes = self.container.open(file)?;
            let mut inner = Container::new(Input::Stream(&mut bytes), None, max_size, job.control());
            inner.shared_limit = Some(limit.clone());
            let keys = &mut SeenKeys::default();
            let scope = Scope { target_keys: &self.target_keys, ..Scope::whole(keys) };
            let read = |inner: &mut Container<'_>, job: &mut Job<'_>, report: &mut Report| {
                file::read(profile, inner, job, scope, report)
            };
            let mut report = file::check_with(profile, inner, job, read).report;
            if let Some(failure) =
                report.error.take_if(|failure| !failure.kind.is_input_error() || limit.bytes_left() == 0)
            {
                return Err(failure);
            }
            // The set's report cannot list them anyway.
            report.findings.truncate((10 * MAX_LISTED).saturating_sub(listed).max(1));
            report.warnings.truncate((10 * MAX_LISTED).saturating_sub(listed).max(1));
            if listed >= MAX_LISTED {
                report.excerpt.tables.clear();
            }
            listed += report.findings.len() + report.warnings.len();
            reports.push((index, report));
        }
        self.container.shared_limit = Some(self.limit.clone());

        // If the keys are incomplete, the member's own finding is the cause, and references to it are not judged.
        let is_whole = |(_, report): &(usize, Report)| {
            report.error.is_none()
                && !["/header", "/delimiter", "/empty", "/sheet", "/nul"]
                    .iter()
                    .any(|rule| report.findings_by_rule.contains_key(*rule))
        };
        let is_complete = reports.iter().all(is_whole) && (self.set.members[member].is_optional || !reports.is_empty());
        for index in collected() {
            self.target_keys[index] = match std::mem::replace(&mut self.target_keys[index], TargetKeys::Unknown) {
                TargetKeys::Collecting(keys) if is_complete => TargetKeys::Complete(keys.into_inner()),
                _ => TargetKeys::Unknown,
            };
        }
        Ok(reports)
    }

    /// The report on a file that no member matches.
    fn hash_only(&mut self, file: &Member) -> Result<Report, Failure> {
        let mut bytes = self.container.open(file)?;
        let (size, sha256) = Container::new(Input::Stream(&mut bytes), None, 0, Default::default()).finish()?;
        let mut report = Report::new(String::new(), size);
        report.file.sha256 = Some(sha256);
        if !self.set.ignores_extra {
            let message = "the profile has no such member; remove it, or state \"extraMembers\": \"ignore\"";
            report.add(Finding::on_file("member", message));
        }
        Ok(report)
    }
}

fn add_member(name: &str, own: Report, is_read: bool, report: &mut Report) {
    let name = cut(name).into_owned();
    let in_member = |message: &str| format!("{name}{} {message}", if message.starts_with("line ") { "," } else { ":" });
    let place =
        |finding: Finding| Finding { message: in_member(&finding.message), member: Some(name.clone()), ..finding };
    for (rule, count) in &own.findings_by_rule {
        report.count(rule, *count);
        *report.excerpt.counts.entry(name.clone()).or_default().entry(rule.clone()).or_default() += count;
    }
    if report.excerpt.wordings.len() < MAX_LISTED {
        report.excerpt.add_member(&name, own.excerpt);
    }
    report.warning_count += own.warning_count;
    for (list, more) in [(&mut report.findings, own.findings), (&mut report.warnings, own.warnings)] {
        // A member's first finding is always listed, so that one bad member does not hide the next.
        if !more.is_empty() && list.len() == MAX_LISTED {
            let is_further = |index: &usize| list[*index].member == list[index - 1].member;
            if let Some(index) = (1..list.len()).rfind(is_further) {
                list.remove(index);
            }
        }
        list.extend(more.into_iter().take(MAX_LISTED - list.len()).map(place));
    }
    if let Some(mut failure) = own.error.filter(|_| report.error.is_none()) {
        failure.message = in_member(&failure.message);
        report.fail(failure);
    }
    report.records.total += own.records.total;
    report.records.invalid += own.records.invalid;
    report.records.skipped += own.records.skipped;
    let records = is_read.then_some(own.records);
    report.members.push(MemberFacts {
        name,
        size: own.file.size,
        sha256: own.file.sha256,
        records,
        finding_count: own.finding_count,
    });
}

/// A hash of the members' names and hashes, which is the same however they were packed.
fn joint_content(members: &[MemberFacts]) -> Option<Content> {
    let line = |member: &MemberFacts| {
        Some(format!("{}  {}\n", member.sha256.as_ref()?, member.name.rsplit(['/', '\\']).next()?))
    };
    let mut lines: Vec<_> = members.iter().map(line).collect::<Option<_>>()?;
    lines.sort();
    Some(Content { size: members.iter().map(|member| member.size).sum(), sha256: hex(&Sha256::digest(lines.concat())) })
}
