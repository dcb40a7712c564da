//! Says what columns and checks expect, in words that need no knowledge of profiles.

use crate::report::counted;
use crate::rules::action::Action;
use crate::rules::check::{Check, Condition, Operator};
use crate::rules::column::Column;
use crate::rules::constraint::Constraint;
use crate::rules::record::RecordType;
use crate::rules::value::ValueType;

/// Such as "a whole number, at least 1". A pattern is left out if `omits_patterns`.
pub fn of_column(record: &RecordType, index: usize, omits_patterns: bool) -> String {
    let (column, steps) = (&record.columns[index], &record.actions[index].steps);
    let of_constraint = |constraint: &Constraint| {
        (!omits_patterns || !matches!(constraint, Constraint::Pattern(_))).then(|| of_constraint(constraint))
    };
    let of_action = |action: &Action| match action {
        Action::Holds(constraint) => of_constraint(constraint),
        Action::IsAlpha => Some("letters only".to_owned()),
        Action::IsNumeric => Some("numeric".to_owned()),
        Action::NotFuture(_) => Some("not in the future".to_owned()),
        Action::After(_, _, bound) => Some(format!("after {bound}")),
        _ => None,
    };
    // Actions run first, so the sender writes a date as the first of them reads it.
    let noun = match steps.iter().find_map(|step| step.action.date_format()) {
        Some(format) => format!("a date ({})", format.name),
        None => of_type(column),
    };
    let of_rules = column.rules.constraints.iter().filter_map(|(_, constraint)| of_constraint(constraint));
    let is_listed = column.rules.constraints.iter().any(|(_, constraint)| matches!(constraint, Constraint::OneOf(_)));
    let noun = Some(noun).filter(|_| !is_listed || !matches!(column.rules.value_type, ValueType::String));
    let phrases = noun.into_iter().chain(steps.iter().filter_map(|step| of_action(&step.action))).chain(of_rules);
    phrases.collect::<Vec<_>>().join(", ")
}

fn of_type(Column { rules, numbers, .. }: &Column) -> String {
    let mut words = match &rules.value_type {
        ValueType::Integer => "a whole number".to_owned(),
        ValueType::Decimal if numbers.implied > 0 => {
            format!("a number without its point, whose last {} are decimals", numbers.implied)
        }
        ValueType::Decimal if numbers.point() == b',' => "a number with a decimal comma".to_owned(),
        ValueType::Decimal => "a number".to_owned(),
        ValueType::Boolean(None) => "true or false, yes or no, or 1 or 0".to_owned(),
        ValueType::Boolean(Some([yes, no])) => format!("{yes} for yes, or {no} for no"),
        other => other.noun(),
    };
    if let Some(unit) = &numbers.unit {
        words += &format!(", in {unit}");
    }
    words
}

fn of_constraint(constraint: &Constraint) -> String {
    match constraint {
        Constraint::MinLength(least) => format!("at least {}", counted(*least, "character")),
        Constraint::MaxLength(most) => format!("at most {}", counted(*most, "character")),
        Constraint::Minimum(_, bound) => format!("at least {bound}"),
        Constraint::Maximum(_, bound) => format!("at most {bound}"),
        Constraint::MaxDecimals(places) => format!("at most {}", counted(*places, "decimal place")),
        Constraint::Pattern(pattern) => format!("matching the pattern {}", pattern.source),
        Constraint::OneOf(allowed) => allowed.noun.clone(),
    }
}

/// Such as "if country is 'US', then state is filled in".
pub fn of_check(record: &RecordType, Check { when, then, compare, .. }: &Check) -> String {
    let name = |index: usize| &record.columns[index].name;
    let of_condition = |Condition { column, rules, has_own_type, .. }: &Condition| {
        let own_type = has_own_type.then(|| rules.value_type.noun());
        let phrases =
            own_type.into_iter().chain(rules.constraints.iter().map(|(_, constraint)| of_constraint(constraint)));
        match phrases.collect::<Vec<_>>().join(" and ") {
            phrases if phrases.is_empty() => format!("{} is filled in", name(*column)),
            phrases => format!("{} is {phrases}", name(*column)),
        }
    };
    let of_comparison = |(left, operator, right)| {
        let relation = match operator {
            Operator::Less => "less than",
            Operator::AtMost => "at most",
            Operator::AtLeast => "at least",
            Operator::Greater => "more than",
            other => other.words(),
        };
        format!("{} is {relation} {}", name(left), name(right))
    };
    let demands = then.iter().map(of_condition).chain(compare.map(of_comparison)).collect::<Vec<_>>().join(", and ");
    match when.iter().map(of_condition).collect::<Vec<_>>().join(" and ") {
        premises if premises.is_empty() => demands,
        premises => format!("if {premises}, then {demands}"),
    }
}

pub fn of_key(record: &RecordType, columns: &[usize]) -> String {
    let names: Vec<_> = columns.iter().map(|&index| &*record.columns[index].name).collect();
    format!("no two records have the same {}", names.join(" and "))
}
