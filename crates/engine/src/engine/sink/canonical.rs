//! Values in the one spelling of their type: ISO dates, plain decimals, and true or false.

use jiff::civil::Date;

use super::interface::Rows;
use super::layout::OutputLayout;
use crate::report::escape::shown;
use crate::rules::batch::Row;
use crate::rules::column::Column;
use crate::rules::date::DOUBTFUL_CENTURY;
use crate::rules::fault::Faults;
use crate::rules::output_type::OutputType;
use crate::rules::value::{Value, ValueType};

/// The cell at `index` in its canonical spelling, for which `scratch` may be used. `None` if the cell has a
/// value that is not of its type.
#[inline(always)]
pub fn spell<'a>(column: &Column, row: Row<'a>, index: usize, today: Date, scratch: &'a mut String) -> Option<&'a str> {
    let is_text = column.output_type == OutputType::Text || row.cell(index).is_empty();
    if is_text { Some(row.text(index)) } else { spell_typed(column, row, index, today, scratch) }
}

fn spell_typed<'a>(
    column: &Column,
    row: Row<'a>,
    index: usize,
    today: Date,
    scratch: &'a mut String,
) -> Option<&'a str> {
    scratch.clear();
    match (value(column, row, index, today)?, &column.rules.value_type) {
        (Value::Number(number), _) => number.write(scratch),
        (Value::Boolean(boolean), _) => scratch.push_str(if boolean { "true" } else { "false" }),
        (Value::Moment(moment), ValueType::Temporal(temporal, _)) => moment.write_iso(*temporal, scratch),
        _ => return Some(row.text(index)),
    }
    Some(scratch)
}

/// The cell's value, unless its century is in doubt and only a warning has let it pass.
#[inline(always)]
pub fn value(column: &Column, row: Row<'_>, index: usize, today: Date) -> Option<Value> {
    column
        .value(row, index)
        .filter(|value| !matches!(value, Value::Moment(moment) if moment.has_doubtful_century(today)))
}

/// A typed output writes the century, so each date whose century is in doubt gets a fault.
pub fn guard_centuries(OutputLayout { table, today, .. }: &OutputLayout<'_>, rows: Rows<'_>, faults: &mut Faults) {
    for (record_type, layout) in table.types.iter().enumerate() {
        for (index, column) in layout.record.columns.iter().enumerate() {
            let is_assumed =
                matches!(&column.rules.value_type, ValueType::Temporal(_, format) if format.assumes_century());
            if !is_assumed || column.output_type == OutputType::Text {
                continue;
            }
            for (_, row) in rows.all().filter(|(other, _)| *other == record_type) {
                if matches!(column.value(row, index), Some(Value::Moment(moment)) if moment.has_doubtful_century(*today))
                {
                    refuse(column, row, index, DOUBTFUL_CENTURY, faults);
                }
            }
        }
    }
}

/// Adds a fault on a value that keeps its column's rules, but that the output cannot hold.
pub fn refuse(column: &Column, row: Row<'_>, index: usize, complaint: &str, faults: &mut Faults) {
    if !faults.is_invalid(row.place()) {
        faults.add(row.place(), column.rules.type_rule, || {
            format!("{} {complaint}", shown(row.text(index), column.is_masked(row, index)))
        });
    }
}
