//! A column: how its values are spelled, and the rules on each.

use super::batch::{CellState, Row};
use super::constraint::{Constraint, ValueRules};
use super::decimal::Decimal;
use super::number::NumberFormat;
use super::output_type::OutputType;
use super::value::{Value, ValueType};

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    pub description: Option<String>,
    /// The sender's wording for any finding in it.
    pub message: Option<String>,
    pub rules: ValueRules,
    pub numbers: NumberFormat,
    /// Texts that count as empty.
    pub missing: Vec<String>,
    pub output_type: OutputType,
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
        if cell.is_empty() || cell.state() == CellState::Unreadable {
            return None;
        }
        self.rules.value_type.convert(row.parsed(index), || row.texts.text(cell), self.numbers(cell.state()))
    }

    /// [`Column::value`] for a column of numbers, which keeps the number in registers.
    #[inline(always)]
    pub fn typed_number(&self, row: Row<'_>, index: usize) -> Option<Decimal> {
        let cell = row.cell(index);
        if cell.state() == CellState::Unreadable {
            return None;
        }
        self.rules.value_type.number(row.parsed(index), || row.texts.text(cell), self.numbers(cell.state()))
    }

    /// The cell at `index` as an operand of arithmetic, whatever the column's type.
    #[inline(always)]
    pub fn number(&self, row: Row<'_>, index: usize) -> Option<Decimal> {
        let cell = row.cell(index);
        ValueType::Decimal.number(row.parsed(index), || row.texts.text(cell), self.numbers(cell.state()))
    }

    /// The cell's number, if the cell's text would mislead because its decimal point is implied and not written.
    #[inline(always)]
    pub fn with_implied_point(&self, row: Row<'_>, index: usize) -> Option<Decimal> {
        let is_implied = self.numbers.implied != 0 && row.cell(index).state() == CellState::AsRead;
        is_implied.then(|| self.number(row, index))?
    }

    /// Whether the ASCII `byte` can be part of a value that has no finding. When in doubt, it can.
    pub fn may_contain(&self, byte: u8) -> bool {
        let excludes = |constraint: &Constraint| match constraint {
            Constraint::OneOf(allowed) => {
                allowed.texts().nth(64).is_none() && allowed.texts().all(|text| !text.as_bytes().contains(&byte))
            }
            Constraint::Pattern(pattern) => pattern.excludes(byte),
            _ => false,
        };
        match &self.rules.value_type {
            _ if self.rules.type_rule.warning || byte.is_ascii_alphanumeric() || b"+-.: ".contains(&byte) => true,
            ValueType::Integer | ValueType::Decimal => {
                self.numbers.unit.is_some() || self.numbers.group.is_some() || byte == self.numbers.point()
            }
            ValueType::Boolean(None) => false,
            ValueType::Temporal(_, format) => format.name.as_bytes().contains(&byte),
            ValueType::String => !self.rules.constraints.iter().any(|(rule, rules)| !rule.warning && excludes(rules)),
            _ => true,
        }
    }

    /// Whether a message must hide the cell at `index`.
    pub fn is_masked(&self, row: Row<'_>, index: usize) -> bool {
        self.rules.is_masked(row.text(index), row.masking())
    }
}
