//! The actions on dates.

use super::pass::{ActionCell, Effect};
use crate::rules::date::{DOUBTFUL_CENTURY, DateFormat, Moment};
use crate::rules::value::{Value, ValueType};

/// `date` is a type of date, with the action's own format.
#[inline(always)]
fn moment(cell: &ActionCell<'_>, date: &ValueType) -> Option<Moment> {
    match date.convert(cell.row.parsed(cell.index), || cell.text, cell.numbers()) {
        Some(Value::Moment(moment)) => Some(moment),
        _ => None,
    }
}

#[inline]
pub fn is_date(cell: &mut ActionCell<'_>, date: &ValueType) -> Effect {
    if moment(cell, date).is_some() { Effect::Kept } else { cell.fail_as_wrong_type(date) }
}

#[inline(always)]
fn compare(
    cell: &mut ActionCell<'_>,
    date: &ValueType,
    check: impl FnOnce(&mut ActionCell<'_>, Moment) -> Effect,
) -> Effect {
    match moment(cell, date) {
        Some(moment) if moment.has_doubtful_century(cell.today) => cell.fail(DOUBTFUL_CENTURY),
        Some(moment) => check(cell, moment),
        None => cell.fail_as_wrong_type(date),
    }
}

#[inline]
pub fn is_not_future(cell: &mut ActionCell<'_>, date: &ValueType) -> Effect {
    compare(
        cell,
        date,
        |cell, moment| if moment.date() > cell.today { cell.fail("is in the future") } else { Effect::Kept },
    )
}

/// `name` is the bound as the profile writes it.
#[inline]
pub fn is_after(cell: &mut ActionCell<'_>, date: &ValueType, bound: Moment, name: &str) -> Effect {
    compare(cell, date, |cell, moment| match moment.instant() > bound.instant() {
        true => Effect::Kept,
        false => cell.fail(format_args!("is not after {name}")),
    })
}

#[inline]
pub fn has_known_century(cell: &mut ActionCell<'_>, format: &DateFormat) -> Effect {
    match read(cell, format) {
        Some(moment) if moment.has_doubtful_century(cell.today) => cell.fail(DOUBTFUL_CENTURY),
        _ => Effect::Kept,
    }
}

#[inline]
pub fn rewrite(cell: &mut ActionCell<'_>, from: &DateFormat, to: &DateFormat) -> Effect {
    match read(cell, from) {
        Some(moment) if moment.has_doubtful_century(cell.today) && to.writes_century() => cell.fail(DOUBTFUL_CENTURY),
        Some(moment) => {
            to.write(&moment, cell.out);
            Effect::Rewritten(cell.state)
        }
        None => {
            let read = cell.cannot_read(cell.index, format_args!("is no date in {}", from.name), "was left as it is");
            read.err().unwrap_or(Effect::Kept)
        }
    }
}

/// A date cell of a workbook is a date in every format.
#[inline(always)]
fn read(cell: &ActionCell<'_>, format: &DateFormat) -> Option<Moment> {
    match cell.row.parsed(cell.index) {
        Some(Value::Moment(moment)) => Some(*moment),
        _ => format.parse(cell.text),
    }
}
