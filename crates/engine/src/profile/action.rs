//! Compiles a column's `actions`.

use regex::Regex;

use super::action_spec::RuleSpec;
use super::column::ValueFormat;
use super::compiler::Compiler;
use super::literal::{BaseYear, Literal, OneOrMore};
use super::spec::{ColumnSpec, Severity};
use crate::report::escape::quoted;
use crate::rules::action::{Action, ActionRules, Step};
use crate::rules::batch::CellState;
use crate::rules::constraint::Constraint;
use crate::rules::date::{DateFormat, Temporal};
use crate::rules::decimal::{Decimal, MAX_DIGITS};
use crate::rules::number::NumberFormat;
use crate::rules::pattern::{Pattern, SearchPattern};
use crate::rules::value::{Value, ValueType};

impl Compiler<'_> {
    /// A column's actions, in the order in which they run.
    pub fn steps(&mut self, pointer: &str, path: &str, column: &ColumnSpec, names: &[&str]) -> Vec<Step> {
        let (mut steps, mut sequence) = (Vec::new(), i64::MIN);
        for (index, spec) in column.actions.iter().flatten().enumerate() {
            // With no number of its own, an action follows the one that is listed before it.
            sequence = spec.sequence.unwrap_or(sequence);
            let pointer = format!("{pointer}/actions/{index}");
            let action = self.action(&pointer, &spec.rule, column, names);
            let Some(action) = self.ok_or_problem(&pointer, action) else { continue };
            let mut add = |warning| {
                self.book.add(
                    format!("{path}/actions/{index}"),
                    <&str>::from(&spec.rule),
                    column.name.as_deref(),
                    warning,
                )
            };
            let rules = ActionRules {
                failure: add(column.severity == Some(Severity::Warning)),
                fallback: add(true),
                is_lenient: self.is_pipeline_config,
            };
            steps.push((sequence, Step { action, rules }));
        }
        steps.sort_by_key(|(sequence, _)| *sequence);
        steps.into_iter().map(|(_, step)| step).collect()
    }

    fn action(
        &mut self,
        pointer: &str,
        rule: &RuleSpec,
        column: &ColumnSpec,
        names: &[&str],
    ) -> Result<Action, String> {
        let number = |literal: &Literal| {
            Decimal::from_json(&literal.text).ok_or_else(|| format!("{} is not a number", quoted(&literal.text)))
        };
        let base_year = self.base_year(column);
        let base_year = |own: &Option<BaseYear>| own.map(|year| year.0).or(base_year);
        let date = |format: &Option<OneOrMore>, own_year| -> Result<ValueType, String> {
            let format = format
                .as_ref()
                .map_or(Ok(DateFormat::iso(Temporal::Date)), |format| DateFormat::new(format.as_slice()))?;
            Ok(ValueType::Temporal(Temporal::Date, format.with_base_year(base_year(own_year))))
        };
        let mut find = |fields: &[String]| -> Vec<usize> {
            fields.iter().filter_map(|field| self.find(&format!("{pointer}/fields"), "column", field, names)).collect()
        };
        check_parameters(rule, column)?;
        Ok(match rule {
            RuleSpec::ToUpperCase {} => Action::Upper,
            RuleSpec::ToLowerCase {} => Action::Lower,
            RuleSpec::ToUtf8 {} => Action::MendUtf8,
            RuleSpec::FormatInteger {} => Action::FormatInteger,
            RuleSpec::FormatAmount { decimal_separator } => {
                Action::FormatAmount { point: self.decimal_separator(pointer, *decimal_separator) }
            }
            RuleSpec::AddValueIfNullOrEmpty { value } => Action::Fill {
                value: value.text.clone(),
                state: if value.is_string { CellState::AsRead } else { CellState::Plain },
            },
            RuleSpec::RemoveNonNumeric {} => Action::KeepDigits,
            RuleSpec::RemoveSpecialCharacters {} => Action::KeepLettersAndDigits,
            RuleSpec::EmptyIfRegexMatch { pattern } => Action::EmptyIf(Pattern::new(pattern)?),
            RuleSpec::IsAlpha {} => Action::IsAlpha,
            RuleSpec::MatchesRegex { pattern } => Action::Holds(Constraint::Pattern(Pattern::new(pattern)?)),
            RuleSpec::IsNumeric {} => Action::IsNumeric,
            RuleSpec::IsValidDate { format, base_year } => Action::IsDate(date(format, base_year)?),
            RuleSpec::IsMinLength { length } => Action::Holds(Constraint::MinLength(*length)),
            RuleSpec::IsMaxLength { length } => Action::Holds(Constraint::MaxLength(*length)),
            RuleSpec::IsNotFutureDate { format, base_year } => Action::NotFuture(date(format, base_year)?),
            RuleSpec::DateIsAfter { date: bound, format, base_year } => {
                let value_type = date(format, base_year)?;
                match (ValueFormat { value_type: &value_type, numbers: NumberFormat::PLAIN }).value(bound, true)? {
                    Value::Moment(moment) => Action::After(value_type, moment, bound.clone()),
                    _ => return Err(format!("{} is not a date", quoted(bound))),
                }
            }
            RuleSpec::Sum { value } => Action::Add(number(value)?),
            RuleSpec::SubtractValue { value } => Action::Add(number(value)?.negated()),
            RuleSpec::MultiplyValue { value, decimals } => Action::Multiply { by: number(value)?, places: *decimals },
            RuleSpec::DivideValue { value, decimals } => Action::Divide { by: number(value)?, places: *decimals },
            RuleSpec::ReplaceRegex { pattern, replacement } => {
                let pattern = Box::new(SearchPattern::new(pattern)?);
                Action::Replace { replacement: translate_replacement(replacement, &pattern.regex)?, pattern }
            }
            RuleSpec::TransformDate { from, to, base_year: own_year } => {
                let from = DateFormat::new(from.as_slice())?;
                let to = DateFormat::new(&[to])?;
                if to.invents_parts(&from) {
                    return Err("'to' writes a year, month or day that 'from' doesn't read".into());
                }
                Action::RewriteDate { from: from.with_base_year(base_year(own_year)), to }
            }
            RuleSpec::ConcatFields { fields, delimiter } => {
                Action::Join { fields: find(fields), delimiter: delimiter.clone() }
            }
            RuleSpec::SumFields { fields } => Action::AddFields { fields: find(fields), negate: false },
            RuleSpec::SubtractFields { fields } => Action::AddFields { fields: find(fields), negate: true },
            RuleSpec::MultiplyFields { fields, decimals } => {
                Action::MultiplyFields { fields: find(fields), places: *decimals }
            }
        })
    }
}

fn check_parameters(rule: &RuleSpec, column: &ColumnSpec) -> Result<(), String> {
    match rule {
        RuleSpec::FormatInteger {} | RuleSpec::FormatAmount { .. } if column.implied_decimals.is_some() => {
            Err("this rule reads a written point, so it doesn't go with impliedDecimals".into())
        }
        RuleSpec::DivideValue { decimals, .. }
        | RuleSpec::MultiplyValue { decimals, .. }
        | RuleSpec::MultiplyFields { decimals, .. }
            if *decimals > Some(MAX_DIGITS) =>
        {
            Err("numbers have at most 38 digits".into())
        }
        _ => Ok(()),
    }
}

/// Translates a Java-style replacement for the regex crate. That crate would read `$1x` as a group named `1x`,
/// and would silently insert nothing for a group that the pattern lacks. A `$` that names no group is plain
/// text.
fn translate_replacement(replacement: &str, pattern: &Regex) -> Result<String, String> {
    let (mut braced, mut rest) = (String::new(), replacement);
    while let Some((before, after)) = rest.split_once('$') {
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let is_group = |name: &str| {
            name.parse().is_ok_and(|number: usize| number < pattern.captures_len())
                || pattern.capture_names().any(|known| known == Some(name))
        };
        // As in Java, `$12` is group 1 and a 2 unless there are twelve groups.
        let numbered =
            (digits > 0).then(|| after.split_at((1..=digits).rfind(|&length| is_group(&after[..length])).unwrap_or(1)));
        match numbered.or_else(|| after.strip_prefix('{')?.split_once('}')) {
            _ if before.ends_with('\\') => {
                braced.extend([&before[..before.len() - 1], "$$"]);
                rest = after;
            }
            Some((name, _)) if !is_group(name) => return Err(format!("the pattern has no group {name}")),
            Some((name, after)) => {
                braced.extend([before, "${", name, "}"]);
                rest = after;
            }
            None => {
                braced.extend([before, "$$"]);
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
    }
    Ok(braced + rest)
}
