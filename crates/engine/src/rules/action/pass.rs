//! Applies one action to every cell of a column.

use jiff::civil::Date;

use crate::report::escape::shown;
use crate::report::{Failure, FailureKind};
use crate::rules::batch::{Cell, CellState, Grid, MAX_TEXT_BYTES, Row, Texts};
use crate::rules::column::Column;
use crate::rules::constraint::explain_type;
use crate::rules::decimal::Decimal;
use crate::rules::fault::{Detail, Faults, RuleId};
use crate::rules::number::NumberFormat;
use crate::rules::value::{Value, ValueType};

/// How findings name an action.
#[derive(Clone, Copy, Debug, Default)]
pub struct ActionRules {
    pub failure: RuleId,
    /// The warning for when the action falls back instead of failing, such as by leaving the value as it is.
    pub fallback: RuleId,
    /// Whether a value that the action cannot read is passed over with that warning, as under a pipeline config.
    pub is_lenient: bool,
}

/// What an action needs to run down the column at `index` of a grid.
pub struct ColumnPass<'a> {
    pub columns: &'a [Column],
    pub index: usize,
    pub today: Date,
    pub input: &'a str,
    pub written: &'a mut String,
    /// Holds an action's results until the column is done, as it reads from `written` meanwhile.
    pub scratch: &'a mut String,
    pub grid: &'a mut Grid,
    pub faults: &'a mut Faults,
    /// The rules of the current action.
    pub rules: ActionRules,
    pub visits_empty: bool,
}

/// The cell that an action is applied to.
pub struct ActionCell<'a> {
    pub text: &'a str,
    pub state: CellState,
    pub row: Row<'a>,
    pub columns: &'a [Column],
    pub index: usize,
    pub today: Date,
    /// A new text is appended here.
    pub out: &'a mut String,
    pub faults: &'a mut Faults,
    rules: ActionRules,
}

/// What an action has done to a cell.
pub enum Effect {
    Kept,
    /// The new text has been appended to [`ActionCell::out`].
    Rewritten(CellState),
    Computed(Decimal),
    /// The column's later actions and rules don't apply.
    Failed,
}

impl ColumnPass<'_> {
    #[inline(always)]
    pub(super) fn apply(&mut self, action: impl FnMut(&mut ActionCell<'_>) -> Effect) {
        self.apply_then(action, |_| ());
    }

    /// `finish` changes all new texts at once, which is faster than changing each.
    #[inline(never)]
    pub(super) fn apply_then(
        &mut self,
        mut action: impl FnMut(&mut ActionCell<'_>) -> Effect,
        finish: impl FnOnce(&mut str),
    ) {
        let Self { columns, index, today, input, rules, visits_empty, .. } = *self;
        let grid = &mut *self.grid;
        let out = &mut *self.scratch;
        let faults = &mut *self.faults;
        let texts = Texts { input, written: self.written };
        let base = self.written.len();
        out.clear();
        for row_index in 0..grid.len() {
            let (row, start) = (grid.row(texts, row_index), out.len());
            let cell = row.cell(index);
            if cell.is_checked() || cell.is_empty() && !visits_empty {
                continue;
            }
            let (text, state) = (texts.text(cell), cell.state());
            let state = match action(&mut ActionCell { text, state, row, columns, index, today, out, faults, rules }) {
                Effect::Kept => continue,
                Effect::Rewritten(state) => {
                    grid.values[index].forget(row_index);
                    state
                }
                Effect::Computed(number) => {
                    number.write(out);
                    grid.values[index].set(row_index, Value::Number(number));
                    CellState::Plain
                }
                Effect::Failed => {
                    out.truncate(start);
                    let cell = grid.cell_mut(row_index, index);
                    if rules.failure.warning {
                        cell.mark_checked_if(true)
                    } else {
                        cell.mark_unreadable()
                    }
                    continue;
                }
            };
            if base + out.len() >= MAX_TEXT_BYTES {
                let message = "the actions make this record longer than the limit of 1 GiB";
                faults.stop_at(grid.places[row_index], Failure::new(FailureKind::Limit, message));
                out.truncate(start);
                grid.column_mut(index).skip(row_index).for_each(Cell::mark_unreadable);
                break;
            }
            *grid.cell_mut(row_index, index) = Cell::written(base + start..base + out.len(), state);
        }
        finish(out);
        self.written.push_str(out);
    }
}

impl<'a> ActionCell<'a> {
    #[inline(always)]
    pub fn column(&self) -> &'a Column {
        &self.columns[self.index]
    }

    #[inline(always)]
    pub fn numbers(&self) -> &'a NumberFormat {
        self.column().numbers(self.state)
    }

    #[inline(always)]
    pub fn number(&self) -> Option<Decimal> {
        self.column().number(self.row, self.index)
    }

    /// `detail` gets the value, and whether a message must mask it.
    #[inline(always)]
    pub fn fail_with(&mut self, detail: impl FnOnce(&str, bool) -> Detail) -> Effect {
        let column = self.column();
        let row = self.row;
        let index = self.index;
        self.faults.add(row.place(), self.rules.failure, move || detail(row.text(index), column.is_masked(row, index)));
        Effect::Failed
    }

    /// `complaint` completes a sentence that starts with the value.
    #[inline(always)]
    pub fn fail(&mut self, complaint: impl std::fmt::Display) -> Effect {
        self.fail_with(|text, is_masked| format!("{} {complaint}", shown(text, is_masked)).into())
    }

    #[inline(always)]
    pub fn fail_as_wrong_type(&mut self, value_type: &ValueType) -> Effect {
        let numbers = self.numbers();
        self.fail_with(|text, is_masked| explain_type(value_type, text, numbers, is_masked))
    }

    /// Fails because of the cell at `index`, which may be in another column. A lenient action only warns, and
    /// says what it does `instead`.
    #[inline(always)]
    pub fn cannot_read(
        &mut self,
        index: usize,
        complaint: impl std::fmt::Display,
        instead: &str,
    ) -> Result<(), Effect> {
        // One cause gives one finding.
        let has_finding =
            self.row.cell(index).state() == CellState::Unreadable && !self.columns[index].rules.type_rule.warning;
        if self.rules.is_lenient || has_finding {
            self.warn(index, format_args!("{complaint} and {instead}"));
            return Ok(());
        }
        self.add_fault(self.rules.failure, index, complaint);
        Err(Effect::Failed)
    }

    #[inline(always)]
    pub fn warn(&mut self, index: usize, complaint: impl std::fmt::Display) {
        self.add_fault(self.rules.fallback, index, complaint);
    }

    #[inline(always)]
    fn add_fault(&mut self, rule: RuleId, index: usize, complaint: impl std::fmt::Display) {
        let (column, row) = (&self.columns[index], self.row);
        let message = move || format!("{} {complaint}", shown(row.text(index), column.is_masked(row, index)));
        self.faults.add(row.place(), rule, message);
    }
}
