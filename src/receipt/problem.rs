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
    let mut problems = group(report, &report.findings);
    let positions = problems.iter().enumerate();
    let positions: HashMap<_, _> =
        positions.map(|(index, problem)| ((problem.member, &problem.cases[0].finding.schema_path), index)).collect();
    let of_file = report.members.is_empty().then_some((None, &report.findings_by_rule));
    for (member, counts) in
        report.excerpt.counts.iter().map(|(member, counts)| (Some(&**member), counts)).chain(of_file)
    {
        for (path, &count) in counts {
            if let Some(&index) = positions.get(&(member, path)) {
                problems[index].count = count;
            } else {
                let wording = wording_of(report, member, path);
                let subject = columns_of(wording).unwrap_or_else(|| "Other problems".to_owned());
                problems.push(Problem { member, subject, count, wording, cases: Vec::new() });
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
            let wording = wording_of(report, member, &finding.schema_path);
            let subject = columns_of(wording).or(field);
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

fn wording_of<'a>(report: &'a Report, member: Option<&str>, schema_path: &str) -> Option<&'a Wording> {
    report.excerpt.wordings.iter().find(|own| own.schema_path == schema_path && own.member.as_deref() == member)
}

fn columns_of(wording: Option<&Wording>) -> Option<String> {
    Some(wording?.columns.join(", ")).filter(|columns| !columns.is_empty())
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
    let split_at_pattern =
        || [" does not match the pattern ", " does not match \""].iter().find_map(|words| message.split_once(words));
    match split_at_pattern().filter(|_| has_words) {
        Some((value, _)) => capitalized(&printable(&format!("{value} is not in the expected form."))),
        None if finding.keyword == "fileNamePattern" => "The file's name is not of the agreed form.".to_owned(),
        None => for_sender(&message),
    }
}
