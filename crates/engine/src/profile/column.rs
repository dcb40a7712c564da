//! Compiles one column, or a condition on one: its type, its spelling and its constraints.

use super::compiler::Compiler;
use super::layout::{is_in_header, is_placed};
use super::literal::Literal;
use super::spec::{ColumnSpec, Conditions, ProfileSpec, Severity};
use crate::report::escape::{listed, quoted, segment};
use crate::rules::action::Action;
use crate::rules::check::Condition;
use crate::rules::column::Column;
use crate::rules::constraint::{Allowed, Constraint, ValueRules};
use crate::rules::date::DateFormat;
use crate::rules::decimal::{Decimal, MAX_DIGITS};
use crate::rules::number::NumberFormat;
use crate::rules::pattern::Pattern;
use crate::rules::record::{Actions, RecordType};
use crate::rules::screen::Screen;
use crate::rules::value::{TypeName, Value, ValueType};

/// How values of a column are spelled.
#[derive(Clone, Copy)]
pub struct Spelling<'a> {
    pub kind: &'a ValueType,
    pub numbers: &'a NumberFormat,
}

impl Spelling<'_> {
    /// A value that the profile states: as JSON or ISO 8601 write it, or as the column does.
    pub fn value(self, text: &str, is_string: bool) -> Result<Value, String> {
        let own = || self.kind.parse(text, self.numbers);
        let value = match self.kind {
            // In `"1.000"` beside a decimal comma, the point groups.
            ValueType::Integer | ValueType::Decimal if is_string && self.numbers.implied == 0 => {
                own().or(Decimal::from_json(text).map(Value::Number))
            }
            ValueType::Integer | ValueType::Decimal => Decimal::from_json(text).map(Value::Number),
            ValueType::Boolean(_) => own().or(text.parse().ok().map(Value::Boolean)),
            ValueType::Temporal(temporal, _) => DateFormat::iso(*temporal).parse(text).map(Value::Moment).or_else(own),
            _ => own(),
        };
        value.ok_or_else(|| format!("{} is not {}", quoted(text), self.kind.noun()))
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
        let kind = self.kind(pointer, spec, spec.kind.unwrap_or(default));
        let numbers = self.numbers(pointer, spec, profile, &kind);
        let warning = spec.severity == Some(Severity::Warning);
        let rules =
            self.value_rules(pointer, spec, Spelling { kind: &kind, numbers: &numbers }, &mut |compiler, keyword| {
                compiler.book.add(format!("{path}/{keyword}"), keyword, Some(&name), warning)
            });
        let mut actions = Actions { steps: self.steps(pointer, path, spec, names), ..Actions::default() };
        let never_filled = spec.computed == Some(true) && !actions.any(Action::fills);
        self.refuse(
            never_filled,
            pointer,
            "name",
            &format!("'{name}' is not in the file, and no action could fill it"),
        );
        let missing = spec.missing_values.as_ref().or(profile.missing_values.as_ref()).cloned().unwrap_or_default();
        let column = Column { name, rules, numbers, missing };
        if !actions.is_empty() {
            actions.screen = Screen::of(&column);
        }
        (column, actions)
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
        let spells = spec.decimal_separator.is_some()
            || spec.group_separator.is_some()
            || spec.unit.is_some()
            || spec.implied_decimals.is_some();
        let reads =
            spec.missing_values.is_some() || spec.trim.is_some() || spec.computed.is_some() || spec.actions.is_some();
        let reports =
            spec.name.is_some() || spec.severity.is_some() || spec.sensitive.is_some() || spec.equals.is_some();
        if is_placed(spec)
            || is_in_header(spec)
            || spells
            || reads
            || reports
            || spec.format.is_some() && spec.kind.is_none()
        {
            self.problem(
                pointer,
                "a condition takes only rules on the value, such as required, const, enum, pattern or minimum",
            );
        }
        let column = &record.columns[index];
        let kind = spec.kind.map_or_else(|| column.rules.value_type.clone(), |name| self.kind(pointer, spec, name));
        // A broken condition is reported under its check, so its own rules go unnamed.
        let spelling = Spelling { kind: &kind, numbers: &column.numbers };
        let mut rules = self.value_rules(pointer, spec, spelling, &mut |_, _| column.rules.type_rule);
        rules.sensitive = column.rules.sensitive;
        let lists_empty = spec.one_of.iter().flatten().chain(&spec.constant).any(|literal| literal.text.is_empty());
        Condition {
            column: index,
            rules,
            meets_empty: lists_empty || spec.required == Some(false) || spec.max_length == Some(0),
        }
    }

    fn kind(&mut self, pointer: &str, spec: &ColumnSpec, name: TypeName) -> ValueType {
        let Some(format) = &spec.format else { return ValueType::of(name) };
        let base_year = self.base_year(spec);
        let kind = match (name, name.temporal(), format.as_slice()) {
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
        self.accept(&format!("{pointer}/format"), kind).unwrap_or_else(|| ValueType::of(name))
    }

    pub fn point(&mut self, pointer: &str, point: Option<char>) -> Option<u8> {
        self.refuse(
            point.is_some_and(|point| !".,".contains(point)),
            pointer,
            "decimalSeparator",
            "a decimal separator is \".\" or \",\"",
        );
        point.and_then(|point| point.try_into().ok())
    }

    fn numbers(&mut self, pointer: &str, spec: &ColumnSpec, profile: &ProfileSpec, kind: &ValueType) -> NumberFormat {
        let owner = |own: bool| if own { pointer } else { "" };
        let point =
            self.point(owner(spec.decimal_separator.is_some()), spec.decimal_separator.or(profile.decimal_separator));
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
        self.refuse(
            clashes,
            owner(spec.group_separator.is_some() || spec.decimal_separator.is_some()),
            "groupSeparator",
            advice,
        );
        self.refuse(
            numbers.implied.unsigned_abs() > MAX_DIGITS,
            pointer,
            "impliedDecimals",
            "numbers have at most 38 digits",
        );
        let fits =
            matches!(kind, ValueType::Decimal) || numbers.implied == 0 || numbers.implied < 0 && kind.is_number();
        self.refuse(!fits, pointer, "impliedDecimals", "impliedDecimals goes with the type decimal");
        self.refuse(
            spec.unit.is_some() && !kind.is_number() && spec.actions.is_none(),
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
        spelling: Spelling<'_>,
        rule: &mut dyn FnMut(&mut Self, &'static str) -> crate::rules::fault::RuleId,
    ) -> ValueRules {
        let kind = spelling.kind;
        let bound = |literal: &Literal| match kind {
            ValueType::Integer | ValueType::Decimal | ValueType::Temporal(..) => {
                spelling.value(&literal.text, literal.is_string)
            }
            _ => {
                Err("a bound goes with a number, date or time; state the column's type, or use minLength and maxLength"
                    .into())
            }
        };
        let among = |literals: &[Literal], noun: String| {
            let mut allowed = Allowed::default();
            allowed.noun = noun;
            for literal in literals.iter().filter(|literal| !literal.text.is_empty()) {
                allowed.insert(&literal.text, spelling.value(&literal.text, literal.is_string)?);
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
            if kind.is_number() {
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
            ("lookup", spec.lookup.as_ref().map(|lookup| lookup.load(self.document, spelling))),
        ];
        let mut constraints = Vec::new();
        for (keyword, constraint) in stated {
            if let Some(constraint) = constraint.and_then(|result| self.accept(&format!("{pointer}/{keyword}"), result))
            {
                constraints.push((rule(self, keyword), constraint));
            }
        }
        let value = |literal: &Option<Literal>| bound(literal.as_ref()?).ok();
        let crossed = value(&spec.minimum).zip(value(&spec.maximum)).and_then(|(least, most)| least.order(&most));
        self.refuse(crossed.is_some_and(|order| order.is_gt()), pointer, "minimum", "minimum is above maximum");
        let crossed = spec.min_length.zip(spec.max_length).is_some_and(|(least, most)| least > most);
        self.refuse(crossed, pointer, "minLength", "minLength is above maxLength");
        ValueRules {
            value_type: kind.clone(),
            type_rule: rule(self, "type"),
            required: (spec.required == Some(true)).then(|| rule(self, "required")),
            constraints,
            sensitive: spec.sensitive == Some(true),
        }
    }
}
