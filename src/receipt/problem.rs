//! Groups findings by their cause, and words each for the sender.

use std::collections::HashMap;

use intaked_engine::report::escape::printable;
use intaked_engine::report::{Finding, Report, Wording};

use super::wording::{capitalized, for_sender, without_place};

/// All the findings on one rule.
pub struct Problem<'a> {
    pub member: Option<&'a str>,
    /// The columns, the JSON path, or else what the rule is about.
    pub subject: String,
    /// It includes the findings that are not listed.
    pub count: u64,
    pub wording: Option<&'a Wording>,
    pub cases: Vec<Case<'a>>,
}

/// One listed finding.
pub struct Case<'a> {
    pub finding: &'a Finding,
    /// The row's number in a spreadsheet, if that is not its line.
    pub sheet_row: Option<u64>,
    pub text: String,
}

impl Problem<'_> {
    /// What the profile's author has written for the sender.
    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.wording.into_iter().flat_map(|wording| wording.message.iter().chain(&wording.description))
    }

    pub fn expected(&self) -> Option<&str> {
        self.wording.map(|wording| &*wording.expected).filter(|expected| !expected.is_empty())
    }

    pub fn columns(&self) -> &[String] {
        self.wording.map_or(&[], |wording| &wording.columns)
    }

    /// One case, for where it stands alone.
    pub fn explain(&self, case: &Case<'_>) -> String {
        let message = self.wording.and_then(|wording| wording.message.as_ref());
        let is_named = !self.columns().is_empty() || self.subject.starts_with('/');
        let subject = if is_named { format!("{}: ", self.subject) } else { String::new() };
        format!("{subject}{}", message.unwrap_or(&case.text))
    }
}

impl Case<'_> {
    /// Empty for a finding on the file as a whole.
    pub fn place(&self) -> String {
        match (&self.finding.cell, self.finding.line, self.sheet_row) {
            (Some(cell), ..) => printable(cell).into_owned(),
            (_, Some(line), Some(row)) => format!("Row {row} (line {line})"),
            (_, Some(line), None) => format!("Line {line}"),
            (None, None, _) => String::new(),
        }
    }
}

/// Problems with the file as a whole come first, and then the most frequent.
pub fn of_findings(report: &Report) -> Vec<Problem<'_>> {
    let (mut problems, mut by_path) = (group(report, &report.findings), HashMap::<_, Vec<_>>::new());
    for (index, problem) in problems.iter().enumerate() {
        by_path.entry(&problem.cases[0].finding.schema_path).or_default().push(index);
    }
    for (path, &count) in &report.findings_by_rule {
        match by_path.get(path).map(Vec::as_slice) {
            Some(&[only]) => problems[only].count = count,
            // A set's counts don't say which member they belong to.
            Some(_) => {}
            None => {
                let wording = report.excerpt.wordings.iter().find(|wording| wording.schema_path == *path);
                let subject = wording.map_or("Other problems".to_owned(), |wording| wording.columns.join(", "));
                problems.push(Problem { member: None, subject, count, wording, cases: Vec::new() });
            }
        }
    }
    let is_on_records =
        |problem: &Problem<'_>| problem.cases.first().is_none_or(|case| !case.finding.instance_path.is_empty());
    problems.sort_by_key(|problem| (is_on_records(problem), std::cmp::Reverse(problem.count)));
    problems
}

pub fn of_warnings(report: &Report) -> Vec<Problem<'_>> {
    group(report, &report.warnings)
}

fn group<'a>(report: &'a Report, findings: &'a [Finding]) -> Vec<Problem<'a>> {
    let rows = report.excerpt.tables.iter().flat_map(|table| table.rows.iter().map(move |row| (table, row)));
    let sheet_rows: HashMap<_, _> =
        rows.filter_map(|(table, row)| Some(((table.member.as_deref(), row.line), row.sheet_row?))).collect();
    let (mut problems, mut positions) = (Vec::new(), HashMap::new());
    for finding in findings {
        let (member, (field, message)) = (finding.member.as_deref(), without_place(finding));
        let position = *positions.entry((member, &finding.schema_path)).or_insert_with(|| {
            let is_own =
                |wording: &&Wording| wording.schema_path == finding.schema_path && wording.member.as_deref() == member;
            let wording = report.excerpt.wordings.iter().find(is_own);
            let subject = wording.map(|wording| wording.columns.join(", ")).or(field);
            let subject = printable(subject.as_deref().unwrap_or(subject_of(finding))).into_owned();
            problems.push(Problem { member, subject, count: 0, wording, cases: Vec::new() });
            problems.len() - 1
        });
        let problem = &mut problems[position];
        let text = text_of(finding, message, problem.notes().next().is_some());
        problem.count += 1;
        problem.cases.push(Case {
            finding,
            sheet_row: finding.line.and_then(|line| sheet_rows.get(&(member, line)).copied()),
            text,
        });
    }
    problems
}

fn subject_of(finding: &Finding) -> &'static str {
    match &*finding.keyword {
        "header" => "The header",
        "columns" => "The number of values in a row",
        "recordLength" => "The length of a record",
        "sequence" | "recordType" => "The order and kinds of records",
        _ if finding.instance_path.is_empty() => "The file",
        _ => "Records",
    }
}

/// Where the profile `has_words` of its own, no pattern is shown.
fn text_of(finding: &Finding, message: &str, has_words: bool) -> String {
    // The name of a check is the profile's, and means nothing to the sender.
    let of_check = || {
        let rest = message.strip_prefix("check ")?.split_once(" fails")?.1;
        Some(rest.strip_prefix(": ").map_or_else(|| rest.trim_start().to_owned(), |rest| format!("the {rest}")))
    };
    let message = of_check().filter(|_| finding.keyword == "check").unwrap_or_else(|| message.to_owned());
    match message.rsplit_once(" does not match the pattern ").filter(|_| has_words) {
        Some((value, _)) => capitalized(&printable(&format!("{value} is not in the expected form."))),
        None => for_sender(&message),
    }
}
