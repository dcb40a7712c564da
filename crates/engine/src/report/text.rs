//! The report as a person reads it. It carries colours, which the stream that prints it drops
//! unless it is a terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};

use super::escape::printable;
use super::{Finding, Report, Status, counted};

/// A rule that fails on every row is clear from its first few findings.
const SHOWN_FOR_EACH_RULE: u64 = 10;

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
const FAINT: Style = Style::new().dimmed();

impl Report {
    /// The report as text, with ANSI colours.
    pub fn text(&self) -> impl Display {
        fmt::from_fn(|f| self.write_text(f))
    }

    fn write_text(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (style, status) = match self.status {
            Status::Valid => (GOOD, "VALID"),
            Status::Invalid => (BAD, "INVALID"),
            Status::Error => (BAD, "ERROR"),
        };
        write!(f, "{style}{status}{style:#} {}", printable(&self.file.name))?;
        if self.error.is_none() {
            write!(f, ": {}", counted(self.records.total, "record"))?;
        }
        for (count, what) in [(self.records.invalid, "invalid"), (self.records.skipped, "skipped")] {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        for (count, noun) in [(self.finding_count, "finding"), (self.warning_count, "warning")] {
            if count > 0 {
                write!(f, ", {}", counted(count, noun))?;
            }
        }
        writeln!(f)?;

        let shown = write_findings(f, &self.findings, "")?;
        for (rule, count) in &self.findings_by_rule {
            let more = count - shown.get(rule.as_str()).unwrap_or(&0);
            if more > 0 {
                writeln!(f, "  {FAINT}… and {more} more for {}{FAINT:#}", printable(rule))?;
            }
        }
        let shown = write_findings(f, &self.warnings, &format!("{DOUBTFUL}warning{DOUBTFUL:#}: "))?;
        let more = self.warning_count - shown.values().sum::<u64>();
        if more > 0 {
            writeln!(f, "  {FAINT}… and {}{FAINT:#}", counted(more, "more warning"))?;
        }
        if let Some(error) = &self.error {
            let mut lines = error.message.lines().map(printable);
            writeln!(f, "  {BAD}{}{BAD:#}: {}", error.kind, lines.next().unwrap_or_default())?;
            lines.try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        if let Some(output) = &self.output {
            write!(f, "  wrote {} to {}", counted(output.rows, "row"), printable(&output.name))?;
            if output.nulled > 0 {
                write!(f, ", with null for {} of the wrong type", counted(output.nulled, "value"))?;
            }
            writeln!(f)?;
        }
        if let Some(fingerprint) = &self.signed_by {
            writeln!(f, "  {FAINT}signed by {}{FAINT:#}", printable(fingerprint))?;
        }
        match &self.file.sha256 {
            Some(hash) => writeln!(f, "  {FAINT}sha256 {hash}{FAINT:#}"),
            None => Ok(()),
        }
    }
}

/// Returns how many it wrote for each rule.
fn write_findings<'a>(
    f: &mut Formatter<'_>,
    findings: &'a [Finding],
    label: &str,
) -> Result<BTreeMap<&'a str, u64>, fmt::Error> {
    let mut shown = BTreeMap::new();
    for finding in findings {
        let count = shown.entry(finding.schema_path.as_str()).or_default();
        if *count < SHOWN_FOR_EACH_RULE {
            *count += 1;
            let message = printable(&finding.message);
            let keyword = printable(&finding.keyword);
            let cell = finding.cell.as_deref().map(|cell| format!(" at {}", printable(cell))).unwrap_or_default();
            writeln!(f, "  {label}{message} {FAINT}[{keyword}]{cell}{FAINT:#}")?;
        }
    }
    Ok(shown)
}
