//! A type of record: its columns, and the checking of a grid of its rows.

use jiff::civil::Date;

use super::action::{Action, ActionRules, ColumnPass, Step};
use super::batch::{Cell, CellState, Grid, Row, Texts};
use super::check::Check;
use super::column::Column;
use super::constraint::Breach;
use super::fault::Faults;
use super::masking::Masking;
use super::reference::{Reference, Target};
use super::screen::Screen;
use super::unique::UniqueKey;
use super::value::Value;

#[derive(Clone, Debug, Default)]
pub struct RecordType {
    /// Empty in a profile that has one type only.
    pub name: String,
    pub description: Option<String>,
    pub columns: Vec<Column>,
    /// One for each column.
    pub actions: Vec<Actions>,
    /// One for each column, for its value after any actions.
    pub screens: Vec<Screen>,
    /// Every column's index, each after those that its actions read.
    pub order: Vec<usize>,
    pub checks: Vec<Check>,
    pub key: Option<UniqueKey>,
    /// In a member of a set: what it refers to, and what is referred to in it.
    pub references: Vec<Reference>,
    pub targets: Vec<Target>,
}

/// A column's actions.
#[derive(Clone, Debug, Default)]
pub struct Actions {
    pub steps: Vec<Step>,
}

impl Actions {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn any(&self, test: impl Fn(&Action) -> bool) -> bool {
        self.steps.iter().any(|step| test(&step.action))
    }

    pub fn mends_utf8(&self) -> bool {
        self.any(|action| matches!(action, Action::MendUtf8))
    }

    /// The columns that they read.
    pub fn fields(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().flat_map(|step| step.action.fields()).copied()
    }
}

/// What checking a grid works with.
pub struct GridCheck<'a> {
    pub grid: &'a mut Grid,
    pub input: &'a str,
    pub written: &'a mut String,
    pub scratch: &'a mut String,
    pub faults: &'a mut Faults,
    pub today: Date,
    /// One for each column.
    pub uses: &'a [ColumnUse],
}

/// How a pass treats a column.
#[derive(Clone, Copy, Debug)]
pub struct ColumnUse {
    /// The reader has passed its cell, in every row that it has screened.
    pub is_screened: bool,
    /// Its typed values are needed more than once.
    pub keeps_values: bool,
}

impl RecordType {
    pub fn push_column(&mut self, column: Column, actions: Actions) {
        self.screens.push(Screen::of(&column));
        self.columns.push(column);
        self.actions.push(actions);
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// Puts each column after those that its actions read, and otherwise in the `preferred` order. If columns
    /// read one another in a cycle, the error lists the cycle, with its first column repeated at the end.
    pub fn order_columns(&mut self, preferred: impl IntoIterator<Item = usize>) -> Result<(), Vec<usize>> {
        let mut is_placed = vec![false; self.columns.len()];
        self.order.clear();
        for first in preferred {
            let mut path = vec![first];
            while let Some(&index) = path.last().filter(|_| !is_placed[first]) {
                match self.actions[index].fields().find(|&field| field != index && !is_placed[field]) {
                    Some(field) if path.contains(&field) => {
                        return Err(path.into_iter().skip_while(|&other| other != field).chain([field]).collect());
                    }
                    Some(field) => path.push(field),
                    None => {
                        is_placed[index] = true;
                        self.order.extend(path.pop());
                    }
                }
            }
        }
        Ok(())
    }

    /// Decides which values the messages on each row must mask. It runs before any action, and only for a
    /// profile with sensitive columns.
    pub fn decide_masking(&self, grid: &mut Grid, texts: Texts<'_>, is_in_file: impl Fn(usize) -> bool) {
        let is_sensitive = |index: &usize| self.columns[*index].rules.sensitive && is_in_file(*index);
        let sensitive: Vec<_> = (0..self.columns.len()).filter(is_sensitive).collect();
        let lacks_value = |row: Row<'_>, index: usize| {
            let (column, cell) = (&self.columns[index], row.cell(index));
            let is_good = || column.rules.accepts(row.text(index), row.parsed(index), column.numbers(cell.state()));
            cell.is_empty() || cell.state() == CellState::Unreadable || self.actions[index].is_empty() && !is_good()
        };
        let masking = |row| match sensitive.iter().any(|&index| lacks_value(row, index)) {
            true => Masking::All,
            false => Masking::Suspicious,
        };
        grid.maskings = grid.rows(texts).map(masking).collect();
        for &row in grid.misshapen_rows.iter().filter(|_| !sensitive.is_empty()) {
            grid.maskings[row] = Masking::All;
        }
    }

    /// Runs each column's actions and rules, then the checks across columns.
    pub fn check(&self, work: &mut GridCheck<'_>) {
        for &index in &self.order {
            self.empty_missing_values(index, work);
            self.run_actions(index, work);
            if work.uses[index].keeps_values {
                self.parse_values(index, work);
            }
            if self.columns[index].rules.accepts_everything() {
                continue;
            } else if work.uses[index].is_screened && work.grid.unscreened_rows.len() < work.grid.len() / 8 {
                let rows = std::mem::take(&mut work.grid.unscreened_rows);
                self.run_rules(index, rows.iter().map(|&row| row as usize), work);
                work.grid.unscreened_rows = rows;
            } else {
                let first_unchecked = self.run_screen(index, work);
                self.run_rules(index, first_unchecked..work.grid.len(), work);
            }
        }
        let texts = Texts { input: work.input, written: work.written };
        for check in &self.checks {
            for row in work.grid.rows(texts) {
                check.run(&self.columns, row, work.faults);
            }
        }
    }

    fn empty_missing_values(&self, index: usize, GridCheck { grid, input, written, .. }: &mut GridCheck<'_>) {
        let missing = &self.columns[index].missing;
        let texts = Texts { input, written };
        if missing.is_empty() {
            return;
        }
        for row in 0..grid.len() {
            let cell = grid.cell_mut(row, index);
            if !cell.is_checked() && missing.iter().any(|missing| missing == texts.text(*cell)) {
                *cell = Cell::default();
                grid.values[index].forget(row);
            }
        }
    }

    fn run_actions(&self, index: usize, work: &mut GridCheck<'_>) {
        let GridCheck { grid, input, written, scratch, faults, today, .. } = work;
        let columns = &self.columns;
        let today = *today;
        let rules = ActionRules::default();
        let mut pass =
            ColumnPass { columns, index, today, input, written, scratch, grid, faults, rules, visits_empty: false };
        self.actions[index].steps.iter().for_each(|step| step.run(&mut pass));
    }

    /// Marks the cells that the column's screen passes as checked, and returns the first row that is not.
    #[inline(never)]
    fn run_screen(&self, index: usize, GridCheck { grid, input, written, .. }: &mut GridCheck<'_>) -> usize {
        let texts = Texts { input, written };
        let (mut are_all_checked, mut first_unchecked) = (true, 0);
        self.screens[index].test_each(
            grid.column_mut(index),
            |cell| (texts.bytes_from(**cell), cell.len()),
            |cell, passes| {
                cell.mark_checked_if(passes & (cell.state() == CellState::AsRead));
                are_all_checked &= cell.is_checked();
                first_unchecked += usize::from(are_all_checked);
            },
        );
        first_unchecked
    }

    #[inline(never)]
    fn run_rules(
        &self,
        index: usize,
        rows: impl Iterator<Item = usize>,
        GridCheck { grid, input, written, faults, .. }: &mut GridCheck<'_>,
    ) {
        let column = &self.columns[index];
        let texts = Texts { input, written };
        for row_index in rows {
            let row = grid.row(texts, row_index);
            let cell = row.cell(index);
            let numbers = column.numbers(cell.state());
            if cell.is_checked() || column.rules.accepts(texts.text(cell), row.parsed(index), numbers) {
                continue;
            }
            let text = texts.text(cell);
            let mut is_unreadable = false;
            column.rules.for_each_breach(text, row.parsed(index), numbers, |rule, breach| {
                // A mere warning must not switch off the rules that can fail the row.
                is_unreadable |= !rule.warning && matches!(breach, Breach::Required | Breach::Type);
                faults.add(row.place(), rule, move || column.rules.explain(breach, text, numbers, row.masking()));
            });
            if is_unreadable {
                grid.cell_mut(row_index, index).mark_unreadable();
            }
        }
    }

    #[inline(never)]
    fn parse_values(&self, index: usize, GridCheck { grid, input, written, .. }: &mut GridCheck<'_>) {
        let column = &self.columns[index];
        let texts = Texts { input, written };
        for row_index in 0..grid.len() {
            let row = grid.row(texts, row_index);
            if !column.rules.value_type.is_number() {
                if let Some(value) = column.value(row, index) {
                    grid.values[index].set(row_index, value);
                }
            } else if let Some(number) = column.typed_number(row, index) {
                grid.values[index].set(row_index, Value::Number(number));
            }
        }
    }
}
