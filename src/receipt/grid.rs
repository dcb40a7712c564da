//! The bad rows as grids, with their bad cells marked.

use std::collections::HashMap;

use intaked_engine::report::escape::printable;
use intaked_engine::report::{BadRow, BadRows, Excerpt, RowContent};

use super::problem::{Case, Problem};

const MAX_ROWS: usize = 100;

/// A wider table shows its columns with problems, and then as many of its first ones as there is room for.
const MAX_COLUMNS: usize = 12;

pub struct Grid {
    pub title: String,
    pub columns: Vec<String>,
    pub omitted_columns: usize,
    /// Whether some row's number in a spreadsheet is not its line.
    pub has_sheet_rows: bool,
    /// What a line is called, which in a workbook is a row.
    pub line_label: &'static str,
    pub rows: Vec<GridRow>,
}

pub struct GridRow {
    pub line: u64,
    pub sheet_row: u64,
    pub cells: Vec<GridCell>,
    /// In place of cells, the text of a record that could not be split.
    pub unsplit: Option<String>,
    /// The problems that belong to no one cell.
    pub notes: Vec<String>,
}

pub struct GridCell {
    pub value: String,
    pub is_bad: bool,
    /// What was expected, if it is bad.
    pub notes: Vec<String>,
}

/// The cases on each line of each member.
pub type CasesByLine<'a> = HashMap<(Option<&'a str>, u64), Vec<(&'a Problem<'a>, &'a Case<'a>)>>;

pub fn cases_by_line<'a>(problems: &'a [Problem<'a>]) -> CasesByLine<'a> {
    let mut lines = CasesByLine::new();
    for (problem, case) in problems.iter().flat_map(|problem| problem.cases.iter().map(move |case| (problem, case))) {
        lines.entry((problem.member, case.finding.line.unwrap_or(0))).or_default().push((problem, case));
    }
    lines
}

pub fn all(excerpt: &Excerpt, problems: &[Problem<'_>]) -> Vec<Grid> {
    let (cases, mut rows_left) = (cases_by_line(problems), MAX_ROWS);
    let grid = |table: &BadRows| {
        let rows = &table.rows[..table.rows.len().min(rows_left)];
        rows_left -= rows.len();
        (!rows.is_empty()).then(|| Grid::new(table, rows, &cases))
    };
    excerpt.tables.iter().filter_map(grid).collect()
}

impl Grid {
    fn new(table: &BadRows, rows: &[BadRow], cases: &CasesByLine<'_>) -> Self {
        let cases_of = |row: &BadRow| cases.get(&(table.member.as_deref(), row.line)).map_or(&[][..], Vec::as_slice);
        let bad: Vec<_> = rows.iter().flat_map(cases_of).flat_map(|(problem, _)| problem.columns()).collect();
        let mut shown: Vec<_> = (0..table.columns.len()).collect();
        shown.sort_by_cached_key(|&index| !bad.contains(&&table.columns[index]));
        shown.truncate(MAX_COLUMNS);
        shown.sort_unstable();
        let names: Vec<_> = shown.iter().map(|&index| &table.columns[index]).collect();

        let row = |row: &BadRow| {
            let (values, unsplit) = match &row.content {
                RowContent::Values(values) => (&values[..], None),
                RowContent::Unsplit(text) => (&[][..], Some(printable(text).into_owned())),
            };
            let is_in_cell = |problem: &Problem<'_>| matches!(problem.columns(), [only] if names.contains(&only) && unsplit.is_none());
            let (in_cells, others): (Vec<_>, Vec<_>) =
                cases_of(row).iter().partition(|(problem, _)| is_in_cell(problem));
            let cell = |&index: &usize| {
                let is_here =
                    |(problem, _): &&(&Problem<'_>, &Case<'_>)| problem.columns().contains(&table.columns[index]);
                let mut notes: Vec<_> =
                    in_cells.iter().filter(is_here).map(|(problem, case)| note(problem, case)).collect();
                notes.dedup();
                let is_bad = cases_of(row).iter().any(|case| is_here(&case));
                Some(GridCell { value: printable(values.get(index)?).into_owned(), is_bad, notes })
            };
            GridRow {
                line: row.line,
                sheet_row: row.sheet_row.unwrap_or(row.line),
                cells: shown.iter().filter_map(cell).collect(),
                notes: others.iter().map(|(problem, case): &(&Problem<'_>, &Case<'_>)| problem.explain(case)).collect(),
                unsplit,
            }
        };
        let kind = if table.record_type.is_empty() {
            "Rows".to_owned()
        } else {
            format!("Records of the kind {}", table.record_type)
        };
        let place = table.member.as_ref().map(|member| format!(" in {member}")).unwrap_or_default();
        Self {
            title: printable(&format!("{kind} with problems{place}")).into_owned(),
            omitted_columns: table.columns.len() - shown.len(),
            has_sheet_rows: rows.iter().any(|row| row.sheet_row.is_some()),
            line_label: if cases_of(&rows[0]).iter().any(|(_, case)| case.finding.cell.is_some()) {
                "Row"
            } else {
                "Line"
            },
            rows: rows.iter().map(row).collect(),
            columns: names.iter().map(|name| printable(name).into_owned()).collect(),
        }
    }
}

/// What stands under a bad value.
fn note(problem: &Problem<'_>, case: &Case<'_>) -> String {
    match (problem.wording.and_then(|wording| wording.message.as_ref()), problem.expected(), &*case.finding.keyword) {
        (Some(message), ..) => message.clone(),
        (_, _, "pattern" | "matchesRegex") if let Some(description) = problem.notes().next() => description.clone(),
        (_, Some(expected), "type" | "minimum" | "maximum" | "maxDecimals" | "enum" | "const" | "pattern")
            if case.text.starts_with('\'') =>
        {
            format!("Expected {expected}.")
        }
        _ => case.text.clone(),
    }
}
