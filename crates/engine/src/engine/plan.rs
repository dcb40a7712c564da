//! What every thread needs to know about the pass over a table.

use std::sync::atomic::{AtomicBool, Ordering};

use jiff::civil::Date;

use super::collector::SharedBudget;
use super::rejected::Selection;
use crate::format::mislabel::Utf8Evidence;
use crate::profile::table::{Table, TypeLayout};
use crate::rules::action::Action;
use crate::rules::fault::Budget;
use crate::rules::value::ValueType;

pub struct Plan<'a> {
    pub table: &'a Table,
    pub today: Date,
    pub selection: Option<Selection<'a>>,
    /// Set if some column has `toUTF8`. Non-ASCII values in the other columns are then noted here.
    pub utf8_evidence: Option<&'a Utf8Evidence>,
    pub has_output: bool,
    pub budget: SharedBudget,
    /// While rejected rows are being written, every finding needs its message, even beyond the report's limit.
    pub writes_rejected: AtomicBool,
    /// For each record type and column, whether its typed values are kept for a later step.
    pub keeps_values: Vec<Vec<bool>>,
}

impl<'a> Plan<'a> {
    /// A plan that checks every record, and writes nothing.
    pub fn new(table: &'a Table, today: Date) -> Self {
        Self {
            table,
            today,
            selection: None,
            utf8_evidence: None,
            has_output: false,
            budget: SharedBudget::new(),
            writes_rejected: false.into(),
            keeps_values: table.types.iter().map(columns_read_later).collect(),
        }
    }

    pub fn budget(&self) -> Budget {
        let budget = self.budget.get();
        if self.writes_rejected.load(Ordering::Relaxed) { Budget { findings: usize::MAX, ..budget } } else { budget }
    }

    /// Whether a record of this type needs no more work once each of its values has passed its screen.
    pub fn needs_only_screens(&self, layout: &TypeLayout) -> bool {
        !self.has_output
            && self.selection.is_none()
            && !self.table.has_ordered_rules()
            && layout.record.checks.is_empty()
            && layout.fields.iter().all(|field| field.screen.can_pass())
    }
}

/// The columns whose typed values an action, a check, a key or a total reads.
fn columns_read_later(TypeLayout { record, roles, .. }: &TypeLayout) -> Vec<bool> {
    let actions = record.actions.iter().flat_map(|actions| &actions.steps).map(|step| &step.action);
    let operands = actions.filter(|action| !matches!(action, Action::Join { .. })).flat_map(Action::fields).copied();
    let readers = operands
        .chain(record.checks.iter().flat_map(|check| check.columns()))
        .chain(record.key.iter().flat_map(|key| key.columns.iter().copied()))
        .chain(roles.iter().flat_map(|(_, role)| role.columns()));
    let mut is_reused = vec![false; record.columns.len()];
    for index in readers {
        is_reused[index] = !matches!(record.columns[index].rules.value_type, ValueType::String);
    }
    is_reused
}
