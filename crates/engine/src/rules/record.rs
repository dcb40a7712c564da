//! A type of record: its columns, and the checking of one row against them.

use super::action::{Action, Context, Step};
use super::check::Check;
use super::constraint::{Breach, ValueRules};
use super::decimal::Decimal;
use super::kind::Value;
use super::masking::Masking;
use super::number::NumberFormat;
use super::row::{Row, State};
use super::unique::Key;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub rules: ValueRules,
    pub numbers: NumberFormat,
    /// Texts that count as empty.
    pub missing: Vec<String>,
    pub steps: Vec<Step>,
}

impl Column {
    pub fn mends_utf8(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::MendUtf8))
    }

    #[inline(always)]
    pub fn numbers(&self, state: State) -> &NumberFormat {
        if state == State::Plain { NumberFormat::PLAIN } else { &self.numbers }
    }

    /// The number, where `text` alone would say something else because its point is not written.
    #[inline]
    pub fn with_implied_point(&self, text: &str, state: State) -> Option<Decimal> {
        (self.numbers.implied != 0 && state == State::Read).then(|| self.numbers.parse(text))?
    }
}

#[derive(Clone, Debug, Default)]
pub struct RecordType {
    /// Empty in a profile that has one type only.
    pub name: String,
    pub columns: Vec<Column>,
    /// Every column's index, each after those that its actions read.
    pub order: Vec<usize>,
    pub checks: Vec<Check>,
    pub key: Option<Key>,
}

impl RecordType {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The meaning of a checked value; `None` if it is empty or unreadable.
    #[inline]
    pub fn value(&self, row: &Row<'_>, index: usize) -> Option<Value> {
        let (column, text, state) = (&self.columns[index], row.text(index), row.state(index));
        if text.is_empty() || state == State::Unreadable {
            return None;
        }
        column.rules.kind.parse(text, column.numbers(state))
    }

    /// For a row of a profile that has sensitive columns, before its actions run.
    pub fn masking(&self, row: &Row<'_>, is_in_file: impl Fn(usize) -> bool) -> Masking {
        let lacks_its_value = |(index, column): (usize, &Column)| {
            let (text, state) = (row.text(index), row.state(index));
            let is_wrong =
                || column.steps.is_empty() && column.rules.first_breach(text, column.numbers(state)).is_some();
            column.rules.sensitive && is_in_file(index) && (text.is_empty() || !row.is_good(index) && is_wrong())
        };
        if self.columns.iter().enumerate().any(lacks_its_value) { Masking::All } else { Masking::Suspicious }
    }

    /// Runs each column's actions and rules, then the checks across columns.
    #[inline]
    pub fn check(&self, row: &mut Row<'_>, context: &mut Context<'_>) {
        for &index in &self.order {
            if row.is_good(index) || row.state(index) == State::Unreadable {
                continue;
            }
            let column = &self.columns[index];
            if !column.missing.is_empty() && column.missing.iter().any(|missing| missing == row.text(index)) {
                row.set(index, "");
            }
            if let Some(failed) = column.steps.iter().find(|step| !step.run(index, row, context)) {
                if !failed.rule.warning {
                    row.mark_unreadable(index);
                }
                continue;
            }
            let (text, numbers) = (row.text(index), column.numbers(row.state(index)));
            let mut unreadable = false;
            column.rules.check(text, numbers, |rule, breach| {
                // A mere warning must not switch off the rules that can fail the row.
                unreadable |= !rule.warning && matches!(breach, Breach::Required | Breach::Type);
                let masking = context.faults.masking;
                context.faults.add(rule, || column.rules.explain(breach, text, numbers, masking));
            });
            if unreadable {
                row.mark_unreadable(index);
            }
        }
        for check in &self.checks {
            check.run(self, row, context.faults);
        }
    }
}
