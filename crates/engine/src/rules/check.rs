//! Rules across the fields of one record. A value that already has a finding of its own gets no
//! second one here.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::Deserialize;

use super::batch::{CellState, Row};
use super::column::Column;
use super::constraint::ValueRules;
use super::fault::{Detail, Faults, RuleId};
use super::value::Value;
use crate::report::escape::shown;

/// Rules on one column, as `when`, `then` and `where` state them.
#[derive(Clone, Debug)]
pub struct Condition {
    pub column: usize,
    pub rules: ValueRules,
    /// Whether an empty value meets the condition in a `when` or `where`. The condition must allow that
    /// explicitly, because an empty country is not `US`.
    pub meets_empty: bool,
    /// Whether it reads the text as a type of its own, so that the column's parsed value is of no use.
    pub has_own_type: bool,
}

impl Condition {
    #[inline(always)]
    pub fn is_met_by(&self, columns: &[Column], text: &str, state: CellState, parsed: Option<&Value>) -> bool {
        let numbers = columns[self.column].numbers(state);
        if text.is_empty() { self.meets_empty } else { self.rules.accepts(text, parsed, numbers) }
    }

    #[inline(always)]
    fn parsed<'a>(&self, row: Row<'a>) -> Option<&'a Value> {
        row.parsed(self.column).filter(|_| !self.has_own_type)
    }

    /// Whether all conditions are met. `None` if one of their values is unreadable.
    #[inline]
    pub fn all_met(conditions: &[Self], columns: &[Column], row: Row<'_>) -> Option<bool> {
        let mut are_met = true;
        for condition in conditions {
            let cell = row.cell(condition.column);
            if cell.state() == CellState::Unreadable {
                return None;
            }
            are_met =
                are_met && condition.is_met_by(columns, row.texts.text(cell), cell.state(), condition.parsed(row));
        }
        Some(are_met)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum Operator {
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = "==")]
    Equal,
    #[serde(rename = "=")]
    Is,
    #[serde(rename = "!=")]
    Unequal,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = ">")]
    Greater,
}

impl Operator {
    #[inline]
    fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Equal | Self::Is => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::AtLeast => order.is_ge(),
            Self::Greater => order.is_gt(),
        }
    }

    /// The words that follow "is not" in a message.
    pub fn words(self) -> &'static str {
        match self {
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Equal | Self::Is => "equal to",
            Self::Unequal => "different from",
            Self::AtLeast => ">=",
            Self::Greater => ">",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub description: Option<String>,
    pub rule: RuleId,
    pub when: Vec<Condition>,
    pub then: Vec<Condition>,
    pub compare: Option<(usize, Operator, usize)>,
}

impl Check {
    /// The columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        let compared = self.compare.into_iter().flat_map(|(left, _, right)| [left, right]);
        self.when.iter().chain(&self.then).map(|condition| condition.column).chain(compared)
    }

    /// Adds at most one fault.
    #[inline]
    pub fn run(&self, columns: &[Column], row: Row<'_>, faults: &mut Faults) {
        if !self.when.is_empty() && Condition::all_met(&self.when, columns, row) != Some(true) {
            return;
        }
        for condition @ &Condition { column: index, ref rules, .. } in &self.then {
            let column = &columns[index];
            let text = row.text(index);
            let state = row.cell(index).state();
            if state != CellState::Unreadable
                && !rules.accepts(text, condition.parsed(row), column.numbers(state))
                && let Some(breach) = rules.first_breach(text, condition.parsed(row), column.numbers(state))
            {
                return faults.add(row.place(), self.rule, move || {
                    let Detail { message, hint, .. } =
                        rules.explain(breach, text, column.numbers(state), row.masking());
                    Detail::hinted(format!("check {} fails in column {}: {message}", self.name, column.name), hint)
                });
            }
        }
        if let Some((left, operator, right)) = self.compare
            && compare(columns, row, left, right).is_some_and(|order| !operator.holds(order))
        {
            faults.add(row.place(), self.rule, move || {
                let [left, right] = [left, right].map(|index| {
                    format!("{} {}", columns[index].name, shown(row.text(index), columns[index].is_masked(row, index)))
                });
                format!("check {} fails: {left} is not {} {right}", self.name, operator.words())
            });
        }
    }
}

/// The order of two cells of a row. `None` if one of them has no value.
#[inline(always)]
fn compare(columns: &[Column], row: Row<'_>, left: usize, right: usize) -> Option<Ordering> {
    if columns[left].rules.value_type.is_number() {
        return Some(columns[left].typed_number(row, left)?.cmp(&columns[right].typed_number(row, right)?));
    }
    let order = columns[left].value(row, left)?.order(&columns[right].value(row, right)?);
    Some(order.unwrap_or_else(|| row.text(left).cmp(row.text(right))))
}
