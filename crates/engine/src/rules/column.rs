//! A column: how its values are spelled, and the rules on each.

use super::batch::{CellState, Row};
use super::constraint::ValueRules;
use super::decimal::Decimal;
use super::number::NumberFormat;
use super::value::{Value, ValueType};

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    pub rules: ValueRules,
    pub numbers: NumberFormat,
    /// Texts that count as empty.
    pub missing: Vec<String>,
}

impl Column {
    #[inline(always)]
    pub fn numbers(&self, state: CellState) -> &NumberFormat {
        if state == CellState::Plain { NumberFormat::PLAIN } else { &self.numbers }
    }

    /// The typed value of the cell at `index`. `None` if it is empty, unreadable or not of the column's type.
    #[inline(always)]
    pub fn value(&self, row: Row<'_>, index: usize) -> Option<Value> {
        let cell = row.cell(index);
        if cell.is_empty() || cell.state == CellState::Unreadable {
            return None;
        }
        self.rules.value_type.convert(row.parsed(index), || row.texts.text(cell), self.numbers(cell.state))
    }

    /// The cell at `index` as an operand of arithmetic, whatever the column's type.
    #[inline(always)]
    pub fn number(&self, row: Row<'_>, index: usize) -> Option<Decimal> {
        let cell = row.cell(index);
        match ValueType::Decimal.convert(row.parsed(index), || row.texts.text(cell), self.numbers(cell.state)) {
            Some(Value::Number(number)) => Some(number),
            _ => None,
        }
    }

    /// The cell's number, if the cell's text would mislead because its decimal point is implied and not written.
    #[inline(always)]
    pub fn with_implied_point(&self, row: Row<'_>, index: usize) -> Option<Decimal> {
        let is_implied = self.numbers.implied != 0 && row.cell(index).state == CellState::AsRead;
        is_implied.then(|| self.number(row, index))?
    }

    /// Whether a message must hide the cell at `index`.
    pub fn is_masked(&self, row: Row<'_>, index: usize) -> bool {
        self.rules.is_masked(row.text(index), row.masking())
    }
}
