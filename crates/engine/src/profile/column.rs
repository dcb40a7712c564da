//! Compiles one column, or a condition on one: its type, its spelling and its constraints.

use super::compiler::Compiler;
use super::layout::{has_fixed_width_keys, has_header_keys};
use super::literal::Literal;
use super::output_type;
use super::spec::{ColumnSpec, Conditions, ProfileSpec, Severity};
use crate::report::escape::{listed, quoted, segment};
use crate::rules::action::Action;
use crate::rules::check::Condition;
use crate::rules::column::Column;
use crate::rules::constraint::{AllowedValues, Constraint, ValueRules};
use crate::rules::date::DateFormat;
use crate::rules::decimal::{Decimal, MAX_DIGITS};
use crate::rules::number::NumberFormat;
use crate::rules::pattern::Pattern;
use crate::rules::record::{Actions, RecordType};
use crate::rules::value::{TypeName, Value, ValueType};

/// How a column's values are written.
#[derive(Clone, Copy)]
pub struct ValueFormat<'a> {
    pub value_type: &'a ValueType,
    pub numbers: &'a NumberFormat,
}

impl ValueFormat<'_> {
    /// Parses a value that the profile states, such as a bound. It may be written as in JSON or ISO 8601, or as
    /// in the column.
    pub fn value(self, text: &str, is_string: bool) -> Result<Value, String> {
        let as_in_column = || self.value_type.parse(text, self.numbers);
        let value = match self.value_type {
            // The column's own format goes first: with a decimal comma, the string `"1.000"` means one thousand.
            ValueType::Integer | ValueType::Decimal if is_string && self.numbers.implied == 0 => {
                as_in_column().or(Decimal::from_json(text).map(Value::Number))
            }
            ValueType::Integer | ValueType::Decimal => Decimal::from_json(text).map(Value::Number),
            ValueType::Boolean(_) => as_in_column().or(text.parse().ok().map(Value::Boolean)),
            ValueType::Temporal(temporal, _) => {
                DateFormat::iso(*temporal).parse(text).map(Value::Moment).or_else(as_in_column)
            }
            _ => as_in_column(),
        };
        value.ok_or_else(|| format!("{} is not {}", quoted(text), self.value_type.noun()))
    }
}

impl Compiler<'_> {
    /// `names` are those of all columns of its record.
    pub fn column(
        &mut self,
        pointer: &str,
        path: &str,
        spec: &ColumnSpec,
        profile: &ProfileSpec,
        names: &[&str],
    ) -> (Column, Actions) {
        let name = spec.name.clone().unwrap_or_default();
        let stored = spec.storage.is_some_and(|storage| storage.is_number());
        let default = if stored || spec.implied_decimals.is_some() { TypeName::Decimal } else { TypeName::String };
        let value_type = self.value_type(pointer, spec, spec.type_name.unwrap_or(default));
        let numbers = self.number_format(pointer, spec, profile, &value_type);
        let warning = spec.severity == Some(Severity::Warning);
        let rules = self.value_rules(
            pointer,
            spec,
            ValueFormat { value_type: &value_type, numbers: &numbers },
            &mut |compiler, keyword| compiler.book.add(format!("{path}/{keyword}"), keyword, Some(&name), warning),
        );
        let actions = Actions { steps: self.steps(pointer, path, spec, names) };
        let never_filled = spec.computed == Some(true) && !actions.any(Action::fills);
        self.problem_if(
            never_filled,
            pointer,
            "name",
            &format!("'{name}' is not in the file, and no action could fill it"),
        );
        let missing = spec.missing_values.as_ref().or(profile.missing_values.as_ref()).cloned().unwrap_or_default();
        let output_type = output_type::of_column(spec, &rules);
        let (description, message) = (spec.description.clone(), spec.message.clone());
        (Column { name, description, message, rules, numbers, missing, output_type }, actions)
    }

    pub fn conditions(&mut self, pointer: &str, specs: Option<&Conditions>, record: &RecordType) -> Vec<Condition> {
        let compile = |(name, spec): (&String, &ColumnSpec)| {
            let pointer = format!("{pointer}/{}", segment(name));
            let column = self.find_column(&pointer, name, record)?;
            Some(self.condition(&pointer, spec, column, record))
        };
        specs.into_iter().flatten().filter_map(compile).collect()
    }

    pub fn condition(&mut self, pointer: &str, spec: &ColumnSpec, index: usize, record: &RecordType) -> Condition {
        let has_number_format = spec.decimal_separator.is_some()
            || spec.group_separator.is_some()
            || spec.unit.is_some()
            || spec.implied_decimals.is_some();
        let has_reading_keys =
            spec.missing_values.is_some() || spec.trim.is_some() || spec.computed.is_some() || spec.actions.is_some();
        let has_reporting_keys = spec.name.is_some()
            || spec.message.is_some()
            || spec.severity.is_some()
            || spec.sensitive.is_some()
            || spec.equals.is_some();
        if has_fixed_width_keys(spec)
            || has_header_keys(spec)
            || has_number_format
            || has_reading_keys
            || has_reporting_keys
            || spec.format.is_some() && spec.type_name.is_none()
        {
            self.problem(
                pointer,
                "a condition takes only rules on the value, such as required, const, enum, pattern or minimum",
            );
        }
        let column = &record.columns[index];
        let value_type =
            spec.type_name.map_or_else(|| column.rules.value_type.clone(), |name| self.value_type(pointer, spec, name));
        // A broken condition is reported under its check, so its rules need no ids of their own.
        let value_format = ValueFormat { value_type: &value_type, numbers: &column.numbers };
        let mut rules = self.value_rules(pointer, spec, value_format, &mut |_, _| column.rules.type_rule);
        rules.sensitive = column.rules.sensitive;
        let lists_empty = spec.one_of.iter().flatten().chain(&spec.constant).any(|literal| literal.text.is_empty());
        Condition {
            column: index,
            has_own_type: spec.type_name.is_some(),
            rules,
            meets_empty: lists_empty || spec.required == Some(false) || spec.max_length == Some(0),
        }
    }

    fn value_type(&mut self, pointer: &str, spec: &ColumnSpec, name: TypeName) -> ValueType {
        let Some(format) = &spec.format else { return ValueType::of(name) };
        let base_year = self.base_year(spec);
        let value_type = match (name, name.temporal(), format.as_slice()) {
            (TypeName::Boolean, _, [yes, no]) if yes != no => Ok(ValueType::Boolean(Some([yes.clone(), no.clone()]))),
            (TypeName::Boolean, ..) => {
                Err("a boolean's format is its word for true and its word for false, such as [\"J\", \"N\"]".into())
            }
            (_, Some(temporal), patterns) => DateFormat::new(patterns).and_then(|format| {
                let fits = !patterns.is_empty() && format.covers(temporal);
                if fits {
                    Ok(ValueType::Temporal(temporal, format.with_base_year(base_year)))
                } else {
                    Err(format!("this format describes no {}", <&str>::from(name)))
                }
            }),
            _ => Err("format goes with the types date, time, datetime and boolean".into()),
        };
        self.ok_or_problem(&format!("{pointer}/format"), value_type).unwrap_or_else(|| ValueType::of(name))
    }

    pub fn decimal_separator(&mut self, pointer: &str, point: Option<char>) -> Option<u8> {
        self.problem_if(
            point.is_some_and(|point| !".,".contains(point)),
            pointer,
            "decimalSeparator",
            "a decimal separator is \".\" or \",\"",
        );
        point.and_then(|point| point.try_into().ok())
    }

    fn number_format(
        &mut self,
        pointer: &str,
        spec: &ColumnSpec,
        profile: &ProfileSpec,
        value_type: &ValueType,
    ) -> NumberFormat {
        let pointer_of = |is_in_column: bool| if is_in_column { pointer } else { "" };
        let point = self.decimal_separator(
            pointer_of(spec.decimal_separator.is_some()),
            spec.decimal_separator.or(profile.decimal_separator),
        );
        let numbers = NumberFormat {
            point,
            group: spec.group_separator.or(profile.group_separator),
            unit: spec.unit.clone(),
            implied: spec.implied_decimals.unwrap_or(0),
        };
        let clashes = numbers.group.is_some_and(|group| {
            group == char::from(numbers.point()) || group.is_alphanumeric() || "+-".contains(group)
        });
        let advice =
            "the group separator can't be a letter, digit, sign or the decimal separator; state decimalSeparator too";
        self.problem_if(
            clashes,
            pointer_of(spec.group_separator.is_some() || spec.decimal_separator.is_some()),
            "groupSeparator",
            advice,
        );
        self.problem_if(
            numbers.implied.unsigned_abs() > MAX_DIGITS,
            pointer,
            "impliedDecimals",
            "numbers have at most 38 digits",
        );
        let fits = matches!(value_type, ValueType::Decimal)
            || numbers.implied == 0
            || numbers.implied < 0 && value_type.is_number();
        self.problem_if(!fits, pointer, "impliedDecimals", "impliedDecimals goes with the type decimal");
        self.problem_if(
            spec.unit.is_some() && !value_type.is_number() && spec.actions.is_none(),
            pointer,
            "unit",
            "unit goes with the types integer and decimal",
        );
        numbers
    }

    /// `rule` makes the id under which a breach of a keyword is reported.
    fn value_rules(
        &mut self,
        pointer: &str,
        spec: &ColumnSpec,
        value_format: ValueFormat<'_>,
        rule: &mut dyn FnMut(&mut Self, &'static str) -> crate::rules::fault::RuleId,
    ) -> ValueRules {
        let value_type = value_format.value_type;
        let bound = |literal: &Literal| match value_type {
            ValueType::Integer | ValueType::Decimal | ValueType::Temporal(..) => {
                value_format.value(&literal.text, literal.is_string)
            }
            _ => {
                Err("a bound goes with a number, date or time; state the column's type, or use minLength and maxLength"
                    .into())
            }
        };
        let among = |literals: &[Literal], noun: String| {
            let mut allowed = AllowedValues::default();
            allowed.noun = noun;
            for literal in literals.iter().filter(|literal| !literal.text.is_empty()) {
                allowed.insert(&literal.text, value_format.value(&literal.text, literal.is_string)?);
            }
            if literals.is_empty() {
                Err("this list is empty".into())
            } else {
                Ok(Constraint::OneOf(Box::new(allowed)))
            }
        };
        let one_of = |literals: &Vec<Literal>| {
            among(literals, format!("one of {}", listed(literals.iter().map(|literal| &literal.text))))
        };
        let places = |places| {
            if value_type.is_number() {
                Ok(Constraint::MaxDecimals(places))
            } else {
                Err("maxDecimals goes with the type decimal".into())
            }
        };
        let stated = [
            ("minLength", spec.min_length.map(|length| Ok(Constraint::MinLength(length)))),
            ("maxLength", spec.max_length.map(|length| Ok(Constraint::MaxLength(length)))),
            (
                "minimum",
                spec.minimum.as_ref().map(|literal| Ok(Constraint::Minimum(bound(literal)?, literal.text.clone()))),
            ),
            (
                "maximum",
                spec.maximum.as_ref().map(|literal| Ok(Constraint::Maximum(bound(literal)?, literal.text.clone()))),
            ),
            ("maxDecimals", spec.max_decimals.map(places)),
            ("pattern", spec.pattern.as_deref().map(|source| Pattern::new(source).map(Constraint::Pattern))),
            ("enum", spec.one_of.as_ref().map(one_of)),
            (
                "const",
                spec.constant.as_ref().map(|literal| among(std::slice::from_ref(literal), quoted(&literal.text))),
            ),
            ("lookup", spec.lookup.as_ref().map(|lookup| lookup.load(self.document, value_format))),
        ];
        let mut constraints = Vec::new();
        for (keyword, constraint) in stated {
            if let Some(constraint) =
                constraint.and_then(|result| self.ok_or_problem(&format!("{pointer}/{keyword}"), result))
            {
                constraints.push((rule(self, keyword), constraint));
            }
        }
        let value = |literal: &Option<Literal>| bound(literal.as_ref()?).ok();
        let is_reversed = value(&spec.minimum).zip(value(&spec.maximum)).and_then(|(least, most)| least.order(&most));
        self.problem_if(is_reversed.is_some_and(|order| order.is_gt()), pointer, "minimum", "minimum is above maximum");
        let is_reversed = spec.min_length.zip(spec.max_length).is_some_and(|(least, most)| least > most);
        self.problem_if(is_reversed, pointer, "minLength", "minLength is above maxLength");
        ValueRules {
            value_type: value_type.clone(),
            type_rule: rule(self, "type"),
            required: (spec.required == Some(true)).then(|| rule(self, "required")),
            constraints,
            sensitive: spec.sensitive == Some(true),
        }
    }
}
