//! The actions on numbers.

use std::fmt;

use super::pass::{ActionCell, Effect};
use super::text::is_blank;
use crate::report::escape::quoted;
use crate::rules::amount;
use crate::rules::batch::CellState;
use crate::rules::decimal::Decimal;
use crate::rules::value::ValueType;

#[inline]
pub fn format_integer(cell: &mut ActionCell<'_>) -> Effect {
    match amount::format_integer(cell.text, cell.numbers(), cell.out) {
        Ok(()) => Effect::Rewritten(CellState::Plain),
        Err(error) => cell.fail(error),
    }
}

#[inline]
pub fn format_amount(cell: &mut ActionCell<'_>, point: Option<u8>) -> Effect {
    if cell.state == CellState::Plain {
        return Effect::Kept;
    }
    match amount::read_amount(cell.text, point, cell.numbers()) {
        Ok(amount) => Effect::Computed(amount),
        Err(error) => cell.fail(error),
    }
}

#[inline]
pub fn is_numeric(cell: &mut ActionCell<'_>) -> Effect {
    if cell.numbers().parse(cell.text).is_some() || cell.text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Effect::Kept;
    }
    cell.fail_as_wrong_type(&ValueType::Decimal)
}

#[inline(always)]
fn computed(cell: &mut ActionCell<'_>, result: Option<Decimal>) -> Effect {
    match result {
        Some(number) => Effect::Computed(number),
        None => cell.fail("gives a result of more than 38 digits"),
    }
}

#[inline(always)]
fn compute(cell: &mut ActionCell<'_>, operation: impl FnOnce(Decimal) -> Option<Decimal>) -> Effect {
    match cell.number() {
        Some(number) => computed(cell, operation(number)),
        None => cell.fail_as_wrong_type(&ValueType::Decimal),
    }
}

#[inline]
pub fn add(cell: &mut ActionCell<'_>, addend: Decimal) -> Effect {
    compute(cell, |number| number.checked_add(addend))
}

#[inline]
pub fn multiply(cell: &mut ActionCell<'_>, factor: Decimal, places: Option<u8>) -> Effect {
    compute(cell, |number| number.checked_mul(factor)?.rounded(places))
}

#[inline]
pub fn divide(cell: &mut ActionCell<'_>, divisor: Decimal, places: Option<u8>) -> Effect {
    if !divisor.is_zero() {
        return compute(cell, |number| number.checked_div(divisor, places));
    }
    if cell.number().is_some() {
        cell.warn(cell.index, "was left as it is: the divisor is zero");
    }
    compute(cell, Some)
}

#[inline]
pub fn add_fields(cell: &mut ActionCell<'_>, fields: &[usize], negate: bool) -> Result<Effect, Effect> {
    let mut sum = Some(own_operand(cell)?.unwrap_or_default());
    for &field in fields {
        if let Some(operand) = operand(cell, field, "was left out")? {
            sum = sum.and_then(|sum| sum.checked_add(if negate { operand.negated() } else { operand }));
        }
    }
    Ok(computed(cell, sum))
}

/// Without one of its factors there is no product, and the value becomes empty.
#[inline]
pub fn multiply_fields(cell: &mut ActionCell<'_>, fields: &[usize], places: Option<u8>) -> Result<Effect, Effect> {
    // The inner `None` is a product that has too many digits.
    let mut product = own_operand(cell)?.map(Some);
    for &field in fields {
        let Some(factor) = operand(cell, field, "gives no product")? else {
            return Ok(Effect::Rewritten(CellState::Plain));
        };
        product = Some(product.map_or(Some(factor), |so_far| so_far?.checked_mul(factor)));
    }
    Ok(product.map_or(Effect::Kept, |product| computed(cell, product.and_then(|product| product.rounded(places)))))
}

/// The cell's own number, or `None` if the cell is blank.
#[inline(always)]
fn own_operand(cell: &mut ActionCell<'_>) -> Result<Option<Decimal>, Effect> {
    if cell.text.is_empty() || is_blank(cell.text) {
        return Ok(None);
    }
    cell.number().map(Some).ok_or_else(|| cell.fail_as_wrong_type(&ValueType::Decimal))
}

/// The number in another column, or `None` if that is blank or is passed over.
#[inline(always)]
fn operand(cell: &mut ActionCell<'_>, index: usize, instead: &str) -> Result<Option<Decimal>, Effect> {
    let column = &cell.columns[index];
    let number = column.number(cell.row, index);
    if number.is_none() && !is_blank(cell.row.text(index)) {
        cell.cannot_read(index, fmt::from_fn(|f| write!(f, "in {} is no number", quoted(&column.name))), instead)?;
    }
    Ok(number)
}
