//! Carries a CHECK over to its column, where it lists values or states bounds.

use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::TableBuilder;
use super::script::Clause;
use crate::rules::decimal::Decimal;

/// Each operator nests the parsed condition one level deeper, and the stack has to hold them all.
const MAX_CONDITION_TOKENS: usize = 4000;

impl TableBuilder<'_> {
    /// Returns whether the whole condition was carried over.
    pub(super) fn add_check(&mut self, condition: Clause<'_>) -> bool {
        let is_in_list =
            |token: &Token| matches!(token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_));
        if condition.0.iter().filter(|token| !is_in_list(&token.token)).count() > MAX_CONDITION_TOKENS {
            return false;
        }
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(condition.0.to_vec());
        let parsed = parser.parse_expr().ok().filter(|_| parser.peek_token().token == Token::EOF);
        parsed.is_some_and(|check| self.add_condition(&check).is_some())
    }

    fn add_condition(&mut self, check: &Expr) -> Option<()> {
        if let Some((name, values)) = listed_values(check) {
            let column = self.column(name)?;
            column.set("enum", values.iter().map(|value| column.literal(value)).collect::<Vec<_>>());
            return Some(());
        }
        match unwrapped(check) {
            Expr::IsNotNull(name) => self.column(identifier(name)?).map(|column| column.set("required", true)),
            Expr::Between { expr, negated: false, low, high } => {
                self.add_bound(expr, "minimum", low, false).and(self.add_bound(expr, "maximum", high, false))
            }
            Expr::BinaryOp { left, op, right } => match op {
                BinaryOperator::And => self.add_condition(left).and(self.add_condition(right)),
                BinaryOperator::GtEq | BinaryOperator::Gt => {
                    self.add_bound(left, "minimum", right, *op == BinaryOperator::Gt)
                }
                BinaryOperator::LtEq | BinaryOperator::Lt => {
                    self.add_bound(left, "maximum", right, *op == BinaryOperator::Lt)
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn add_bound(&mut self, name: &Expr, key: &str, value: &Expr, is_exclusive: bool) -> Option<()> {
        let column = self.column(identifier(name)?).filter(|column| column.is_number())?;
        let mut bound = Decimal::from_json(&constant(value)?)?;
        let is_minimum = key == "minimum";
        if is_exclusive {
            // Profiles have only inclusive bounds. With two decimal places, `> 0` becomes a minimum of 0.01.
            let places =
                if column.text("type") == "integer" { 0 } else { column.0.get("maxDecimals")?.as_u64()? as u8 };
            let step =
                Decimal::new(if is_minimum { 1 } else { -1 }, places).filter(|_| bound.canonical().1 <= places)?;
            bound = bound.checked_add(step)?;
        }
        // If the column already has this bound, the tighter one is kept.
        let old = column.0.get(key).and_then(|old| Decimal::from_json(old.to_string().trim_matches('"')));
        if old.is_none_or(|old| (bound > old) == is_minimum) {
            column.set(key, column.literal(&bound.to_string()));
        }
        Some(())
    }
}

/// The column and the values of an `IN`. SQL Server stores that as `a = 1 OR a = 2`, and PostgreSQL
/// as `a = ANY (ARRAY[1, 2])`.
fn listed_values(check: &Expr) -> Option<(&str, Vec<String>)> {
    let (name, values) = match unwrapped(check) {
        Expr::In { expr, target: InTarget::List(list), negated: false, .. } => (expr, &list[..]),
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
            if let Expr::Array(array) = unwrapped(right) =>
        {
            (left, &array.elem[..])
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => (left, std::slice::from_ref(&**right)),
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
            let ((name, first), (other, second)) = listed_values(left).zip(listed_values(right))?;
            return (name == other).then(|| (name, [first, second].concat()));
        }
        _ => return None,
    };
    Some((identifier(name)?, values.iter().map(constant).collect::<Option<_>>()?))
}

/// Strips the brackets and casts that databases add around an expression.
fn unwrapped(expression: &Expr) -> &Expr {
    match expression {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => unwrapped(inner),
        other => other,
    }
}

fn identifier(expression: &Expr) -> Option<&str> {
    if let Expr::Identifier(name) = unwrapped(expression) { Some(&name.value) } else { None }
}

fn constant(expression: &Expr) -> Option<String> {
    match unwrapped(expression) {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", constant(expr)?)),
        Expr::Value(value) if let Value::Number(number, _) = &value.value => Some(number.to_string()),
        Expr::Value(value) => value.value.clone().into_string(),
        _ => None,
    }
}
