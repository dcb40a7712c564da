//! Chooses each column's type in a typed output, so that the type can hold what the profile lets pass.

use super::spec::ColumnSpec;
use crate::format::stored::Storage;
use crate::rules::constraint::{Constraint, ValueRules};
use crate::rules::date::{DateFormat, Temporal};
use crate::rules::decimal::MAX_DIGITS;
use crate::rules::output_type::{OutputType, Resolution};
use crate::rules::value::{Value, ValueType};

/// Every number of so many digits fits 64 bits.
const INTEGER_DIGITS: usize = 18;

pub fn of_column(spec: &ColumnSpec, rules: &ValueRules) -> OutputType {
    match &rules.value_type {
        ValueType::Integer if may_exceed_64_bits(spec, rules) => OutputType::Decimal { scale: Some(0) },
        ValueType::Integer => OutputType::Integer,
        ValueType::Decimal => {
            let implied = spec.implied_decimals.map(|places| places.max(0).cast_unsigned());
            OutputType::Decimal { scale: spec.max_decimals.or(implied).map(|scale| scale.min(MAX_DIGITS)) }
        }
        ValueType::Boolean(_) => OutputType::Boolean,
        ValueType::Temporal(temporal, format) => of_temporal(*temporal, format, spec.format.is_some()),
        ValueType::String | ValueType::Email | ValueType::Uuid | ValueType::Iban | ValueType::Aba => OutputType::Text,
    }
}

/// Whether the column's bounds, or else the width of its field, say that it has such numbers.
fn may_exceed_64_bits(spec: &ColumnSpec, rules: &ValueRules) -> bool {
    let bounds = rules.constraints.iter().filter_map(|(_, constraint)| match constraint {
        Constraint::Minimum(Value::Number(bound), _) | Constraint::Maximum(Value::Number(bound), _) => Some(*bound),
        _ => None,
    });
    let exceeds =
        bounds.filter_map(|bound| bound.rounded(Some(0))?.units_at(0)).any(|units| i64::try_from(units).is_err());
    let is_wide = spec.length.is_some_and(|length| match spec.storage {
        Some(Storage::Packed) => length.saturating_mul(2) > INTEGER_DIGITS + 1,
        Some(Storage::Binary) => length > 8 || length == 8 && spec.signed == Some(false),
        _ => length > INTEGER_DIGITS,
    });
    exceeds || is_wide && spec.maximum.is_none()
}

fn of_temporal(temporal: Temporal, format: &DateFormat, is_stated: bool) -> OutputType {
    let resolution =
        if is_stated && format.has_nanoseconds() { Resolution::Nanosecond } else { Resolution::Microsecond };
    match temporal {
        Temporal::Time if is_stated && format.has_offset() => OutputType::Text,
        Temporal::Time => OutputType::Time(resolution),
        // A month such as `2027-01` names no day, and none is made up for it.
        _ if !format.names_a_day() => OutputType::Text,
        Temporal::Date => OutputType::Date,
        Temporal::DateTime => OutputType::Timestamp { resolution, is_utc: format.has_offset() },
    }
}
