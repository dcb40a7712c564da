//! Guards the comparisons of dates whose year has two digits and no `baseYear`. Where such a date
//! is only checked for its form, its century doesn't matter.

use std::collections::BTreeMap;

use super::compiler::Compiler;
use super::records::LocatedSpec;
use super::table::TypeLayout;
use crate::report::escape::segment;
use crate::rules::action::{Action, ActionRules, Step};
use crate::rules::constraint::{Constraint, ValueRules};
use crate::rules::total::TotalRole;
use crate::rules::value::ValueType;

impl Compiler<'_> {
    pub fn guard_centuries(&mut self, located: &LocatedSpec, layout: &mut TypeLayout) {
        for (index, value_type) in compared_columns(layout) {
            let (column, ValueType::Temporal(_, format)) = (&layout.record.columns[index], value_type) else {
                continue;
            };
            if format.assumes_century() {
                let path = format!("{}/columns/{}/baseYear", located.path, segment(&column.name));
                let rule = self.book.add(path, "baseYear", Some(&column.name), column.rules.type_rule.warning);
                let step = Step {
                    action: Action::KnownCentury(format),
                    rules: ActionRules { failure: rule, fallback: rule, is_lenient: false },
                };
                layout.record.actions[index].steps.push(step);
            }
        }
    }
}

/// Each column that a bound or a `compare` applies to, with the type that the rule reads it as.
fn compared_columns(TypeLayout { record, roles, .. }: &TypeLayout) -> BTreeMap<usize, ValueType> {
    let has_bound = |rules: &ValueRules| {
        rules.constraints.iter().any(|(_, rule)| matches!(rule, Constraint::Minimum(..) | Constraint::Maximum(..)))
    };
    let filters = roles.iter().flat_map(|(_, role)| match role {
        TotalRole::Count { filter } | TotalRole::Sum { filter, .. } => &filter[..],
        _ => &[],
    });
    let conditions = record.checks.iter().flat_map(|check| check.when.iter().chain(&check.then)).chain(filters);
    let columns = record.columns.iter().map(|column| &column.rules).enumerate();
    let bounded = conditions.map(|condition| (condition.column, &condition.rules)).chain(columns);
    let compared = record.checks.iter().filter_map(|check| check.compare).flat_map(|(left, _, right)| [left, right]);
    bounded
        .filter(|(_, rules)| has_bound(rules))
        .chain(compared.map(|index| (index, &record.columns[index].rules)))
        .map(|(index, rules)| (index, rules.value_type.clone()))
        .collect()
}
