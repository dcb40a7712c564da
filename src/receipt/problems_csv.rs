//! The problems as a table for a spreadsheet: one row for each bad record, with its values.

use std::collections::HashMap;

use intaked_engine::report::escape::is_invisible;
use intaked_engine::report::{Report, RowContent};

use super::grid::cases_by_line;
use super::problem::Problem;
use super::wording::{for_sender, grouped};

/// Without it, Excel reads the file in the system's legacy encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub fn write(report: &Report, problems: &[Problem<'_>]) -> Vec<u8> {
    let (mut columns, mut positions, mut contents) = (Vec::new(), HashMap::new(), HashMap::new());
    for table in &report.excerpt.tables {
        for name in &table.columns {
            positions.entry(name).or_insert_with(|| {
                columns.push(name.clone());
                columns.len() - 1
            });
        }
        contents.extend(table.rows.iter().map(|row| ((table.member.as_deref(), row.line), (table, &row.content))));
    }
    let is_set = !report.members.is_empty();
    let record = |member: &str, place: [String; 2], problem: String, values: Vec<String>| {
        is_set.then(|| member.to_owned()).into_iter().chain(place).chain([problem]).chain(values).collect::<Vec<_>>()
    };
    let about_file = |problem| record("", Default::default(), problem, vec![String::new(); columns.len()]);
    let mut records = vec![record("File", ["Row".into(), "Line".into()], "Problem".into(), columns.clone())];
    records.extend(report.error.iter().map(|error| about_file(for_sender(&error.message))));

    let mut lines: Vec<_> = cases_by_line(problems).into_iter().collect();
    lines.sort_by_key(|(place, _)| *place);
    for ((member, line), cases) in lines {
        let mut texts: Vec<_> = cases.iter().map(|(problem, case)| problem.explain(case)).collect();
        texts.dedup();
        let mut values = vec![String::new(); columns.len()];
        match contents.get(&(member, line)) {
            Some((table, RowContent::Values(own))) => {
                table.columns.iter().zip(own).for_each(|(name, value)| values[positions[name]].clone_from(value));
            }
            Some((_, RowContent::Unsplit(text))) => texts.push(format!("The row is: {text}")),
            None => {}
        }
        let row = cases[0].1.sheet_row.unwrap_or(line);
        let place = if line == 0 { Default::default() } else { [row.to_string(), line.to_string()] };
        records.push(record(member.unwrap_or_default(), place, texts.join(" "), values));
    }
    let unlisted = report.finding_count.saturating_sub(report.findings.len() as u64);
    records.extend(
        (unlisted > 0).then(|| about_file(format!("There are {} more, which are not listed.", grouped(unlisted)))),
    );

    let mut csv = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from(BYTE_ORDER_MARK));
    // Writing records of one width to memory cannot fail.
    records.iter().for_each(|record| _ = csv.write_record(record.iter().map(|cell| as_text(cell))));
    csv.into_inner().unwrap_or_default()
}

/// Puts an apostrophe before anything but a number that a spreadsheet would calculate.
fn as_text(cell: &str) -> String {
    let start = cell.trim_start_matches(|c: char| c.is_whitespace() || is_invisible(c));
    let is_formula = start.starts_with(['=', '+', '-', '@']) && !cell.parse::<f64>().is_ok_and(f64::is_finite);
    format!("{}{cell}", if is_formula { "'" } else { "" })
}
