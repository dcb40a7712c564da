//! Rules across the fields of one record. A value that already has a finding of its own gets no
//! second one here.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::Deserialize;

use super::constraint::ValueRules;
use super::fault::{Detail, Faults, RuleId};
use super::record::RecordType;
use super::row::{Row, State};
use crate::report::escape::shown;

/// Rules on one column, as `when`, `then` and `where` state them.
#[derive(Clone, Debug)]
pub struct Condition {
    pub column: usize,
    pub rules: ValueRules,
    /// Whether an empty value meets it as a `when` or `where`. It must say so outright: an
    /// empty country is not `US`.
    pub meets_empty: bool,
}

impl Condition {
    pub fn is_met_by(&self, record: &RecordType, text: &str, state: State) -> bool {
        let numbers = record.columns[self.column].numbers(state);
        if text.is_empty() { self.meets_empty } else { self.rules.first_breach(text, numbers).is_none() }
    }

    /// Whether all are met; `None` if a value is unreadable, so that nobody can tell.
    pub fn all_met(conditions: &[Self], record: &RecordType, row: &Row<'_>) -> Option<bool> {
        conditions.iter().try_fold(true, |met, condition| {
            let (text, state) = (row.text(condition.column), row.state(condition.column));
            (state != State::Unreadable).then(|| met && condition.is_met_by(record, text, state))
        })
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
    fn test(self) -> (fn(Ordering) -> bool, &'static str) {
        match self {
            Self::Less => (Ordering::is_lt, "<"),
            Self::AtMost => (Ordering::is_le, "<="),
            Self::Equal | Self::Is => (Ordering::is_eq, "equal to"),
            Self::Unequal => (Ordering::is_ne, "different from"),
            Self::AtLeast => (Ordering::is_ge, ">="),
            Self::Greater => (Ordering::is_gt, ">"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub rule: RuleId,
    pub when: Vec<Condition>,
    pub then: Vec<Condition>,
    pub compare: Option<(usize, Operator, usize)>,
}

impl Check {
    /// Adds at most one fault.
    pub fn run(&self, record: &RecordType, row: &Row<'_>, faults: &mut Faults) {
        if Condition::all_met(&self.when, record, row) != Some(true) {
            return;
        }
        let masking = faults.masking;
        for Condition { column: index, rules, .. } in &self.then {
            let (column, text, state) = (&record.columns[*index], row.text(*index), row.state(*index));
            if state != State::Unreadable
                && let Some(breach) = rules.first_breach(text, column.numbers(state))
            {
                return faults.add(self.rule, || {
                    let Detail { message, hint } = rules.explain(breach, text, column.numbers(state), masking);
                    Detail::hinted(format!("check {} fails in column {}: {message}", self.name, column.name), hint)
                });
            }
        }
        if let Some((left, operator, right)) = self.compare
            && let (Some(a), Some(b)) = (record.value(row, left), record.value(row, right))
            && let (holds, words) = operator.test()
            && !holds(a.order(&b).unwrap_or_else(|| row.text(left).cmp(row.text(right))))
        {
            let side = |index: usize| {
                let (column, text) = (&record.columns[index], row.text(index));
                format!("{} {}", column.name, shown(text, column.rules.is_masked(text, masking)))
            };
            faults
                .add(self.rule, || format!("check {} fails: {} is not {words} {}", self.name, side(left), side(right)));
        }
    }
}
