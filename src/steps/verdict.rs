//! What the steps made of a file, and how that enters its report.

use std::fs::File;

use intaked_engine::report::{Content, Failure, FailureKind, Finding, MAX_LISTED, Reason, Report, escape};

use super::process::Finished;

/// No line of a program's output is shown longer than this, in characters.
const MAX_MESSAGE_CHARS: usize = 500;

#[derive(Default)]
pub struct StepsResult {
    /// The result of `pgp` and `prepare`, at its start. `None` if there are no such steps, or one has refused.
    pub content: Option<(File, Content)>,
    pub signed_by: Option<String>,
    /// The first step that refused the file.
    pub refusal: Option<Refusal>,
    /// Whether there is anything for the profile to check.
    pub reaches_profile: bool,
}

pub enum Refusal {
    Unreadable(Failure),
    Signature(String),
    /// A command's first findings, and the number of all.
    Refused(Vec<Finding>, u64),
}

impl Refusal {
    pub fn unreadable(message: impl Into<String>) -> Self {
        Self::Unreadable(Failure::new(FailureKind::Malformed, message))
    }

    /// Each line that the command printed on standard error is a finding.
    pub fn of_command(keyword: &str, finished: &Finished) -> Self {
        let text = String::from_utf8_lossy(&finished.stderr);
        let finding = |line: &str| {
            let mut parts = line.splitn(3, ':').skip(1);
            let number = parts.next().and_then(|number| number.parse().ok()).filter(|_| parts.next().is_some());
            let message: String = line.chars().take(MAX_MESSAGE_CHARS).collect();
            Finding { line: number, ..Finding::on_file(keyword, escape::printable(&message)) }
        };
        let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
        let mut findings: Vec<_> = lines.clone().take(MAX_LISTED).map(finding).collect();
        if findings.is_empty() {
            findings
                .push(Finding::on_file(keyword, format!("the {keyword} command refused the file, and gave no reason")));
        }
        let count = finished.stderr_lines.unwrap_or(lines.count() as u64).max(findings.len() as u64);
        Self::Refused(findings, count)
    }
}

impl StepsResult {
    /// A command's messages may quote the plaintext of an encrypted file, so only their line numbers are kept.
    pub fn hide_messages(&mut self) {
        let Some(Refusal::Refused(findings, count)) = &mut self.refusal else { return };
        let has_lines = findings.iter().any(|finding| finding.line.is_some());
        findings.retain(|finding| finding.line.is_some() == has_lines);
        findings.dedup_by_key(|finding| finding.line);
        *count = findings.len() as u64;
        for Finding { message, keyword, line, .. } in findings {
            let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
            *message = format!(
                "{place}the {keyword} command refused the file; its words are left out, as the file came encrypted"
            );
        }
    }

    /// Adds the steps' facts and findings to the report, and returns why they quarantine the file.
    pub fn add_to(&mut self, report: &mut Report) -> Option<Reason> {
        report.signed_by = self.signed_by.take();
        report.content = self.content.as_ref().map(|(_, content)| content.clone());
        Some(match self.refusal.take()? {
            Refusal::Unreadable(failure) => {
                report.fail(failure);
                Reason::Unreadable
            }
            Refusal::Signature(message) => {
                report.add_first(Finding::on_file("signature", message));
                Reason::Signature
            }
            Refusal::Refused(findings, count) => {
                report.count(&findings.first()?.schema_path, count);
                report.findings.splice(..0, findings);
                report.findings.truncate(MAX_LISTED);
                report.shorten_lists();
                Reason::Refused
            }
        })
    }
}
