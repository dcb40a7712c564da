//! What one value must satisfy: its type, and the constraints on it.

use hashbrown::HashSet;

use super::fault::{Detail, RuleId};
use super::hint;
use super::masking::Masking;
use super::number::NumberFormat;
use super::pattern::Pattern;
use super::value::{Value, ValueType};
use crate::report::counted;
use crate::report::escape::{quoted, shown};

#[derive(Clone, Debug)]
pub enum Constraint {
    MinLength(usize),
    MaxLength(usize),
    /// The bound, and its text in the profile for messages.
    Minimum(Value, String),
    Maximum(Value, String),
    MaxDecimals(u8),
    Pattern(Pattern),
    OneOf(Box<AllowedValues>),
}

/// The values of an `enum`, a `const` or a `lookup`.
#[derive(Clone, Debug, Default)]
pub struct AllowedValues {
    texts: HashSet<Box<str>>,
    /// A copy of `texts`, used while there are so few that comparing with each is faster than hashing.
    few_texts: Vec<Box<str>>,
    /// Whole numbers are the usual keys of a long lookup, and take a quarter of the memory here.
    integers: HashSet<i64>,
    others: HashSet<(i128, u8)>,
    /// The words that follow "is not" in a message, such as "one of 'A', 'B'".
    pub noun: String,
}

impl AllowedValues {
    const FEW: usize = 2;

    pub fn insert(&mut self, text: &str, value: Value) {
        match value.canonical() {
            Some((units, 0)) if let Ok(integer) = units.try_into() => _ = self.integers.insert(integer),
            Some(canonical) => _ = self.others.insert(canonical),
            None if self.texts.insert(text.into()) && self.texts.len() <= Self::FEW => self.few_texts.push(text.into()),
            None => {}
        }
    }

    #[inline(always)]
    pub fn contains(&self, text: &str, value: &Value) -> bool {
        match value.canonical() {
            Some((units, 0)) if let Ok(integer) = i64::try_from(units) => self.integers.contains(&integer),
            Some(canonical) => self.others.contains(&canonical),
            None if self.texts.len() <= Self::FEW => {
                self.few_texts.iter().any(|known| known.len() == text.len() && known.bytes().eq(text.bytes()))
            }
            None => self.texts.contains(text),
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| &**text)
    }

    fn hint(&self, text: &str) -> Option<String> {
        // Searching a whole lookup for each bad row would make bad rows slow.
        let near = |fits: &dyn Fn(&str) -> bool| self.texts.len() <= 1000 && self.texts.iter().any(|known| fits(known));
        if near(&|known| known.eq_ignore_ascii_case(text)) {
            Some("it differs from an allowed value in letter case".into())
        } else if near(&|known| known.trim_start_matches('0') == text) {
            Some("a spreadsheet may have dropped its leading zeros".into())
        } else {
            hint::for_text(text)
        }
    }
}

impl Constraint {
    #[inline(always)]
    pub fn holds(&self, text: &str, value: &Value) -> bool {
        match self {
            // A character takes one to four bytes, which mostly settles it without counting.
            Self::MinLength(length) => text.len().div_ceil(4) >= *length || text.chars().count() >= *length,
            Self::MaxLength(length) => text.len() <= *length || text.chars().count() <= *length,
            Self::Minimum(bound, _) => value.order(bound).is_some_and(|order| order.is_ge()),
            Self::Maximum(bound, _) => value.order(bound).is_some_and(|order| order.is_le()),
            Self::MaxDecimals(places) => matches!(value, Value::Number(number) if number.scale() <= *places),
            Self::Pattern(pattern) => pattern.matches(text),
            Self::OneOf(allowed) => allowed.contains(text, value),
        }
    }

    pub fn explain(&self, text: &str, sensitive: bool) -> Detail {
        let length = || counted(text.chars().count(), "character");
        let (complaint, hint) = match self {
            Self::MinLength(least) => (format!("has {}, fewer than {least}", length()), None),
            Self::MaxLength(most) => (format!("has {}, more than {most}", length()), hint::for_text(text)),
            Self::Minimum(_, bound) => (format!("is below the minimum {bound}"), None),
            Self::Maximum(_, bound) => (format!("is above the maximum {bound}"), None),
            Self::MaxDecimals(places) => (format!("has more than {}", counted(*places, "decimal place")), None),
            Self::Pattern(pattern) => {
                (format!("does not match the pattern {}", quoted(&pattern.source)), hint::for_text(text))
            }
            Self::OneOf(allowed) => (format!("is not {}", allowed.noun), allowed.hint(text)),
        };
        Detail::hinted(format!("{} {complaint}", shown(text, sensitive)), hint)
    }
}

/// The rules on one value: those of a column, or of a condition on it.
#[derive(Clone, Debug, Default)]
pub struct ValueRules {
    pub value_type: ValueType,
    pub type_rule: RuleId,
    pub required: Option<RuleId>,
    pub constraints: Vec<(RuleId, Constraint)>,
    pub sensitive: bool,
}

/// The way in which a value broke its [`ValueRules`].
#[derive(Clone, Copy)]
pub enum Breach<'a> {
    Required,
    Type,
    Constraint(&'a Constraint),
}

impl ValueRules {
    /// Whether the value breaks no rule.
    #[inline(always)]
    pub fn accepts(&self, text: &str, parsed: Option<&Value>, numbers: &NumberFormat) -> bool {
        // The usual types have arms of their own, in which the compiler knows what kind of value it is.
        match &self.value_type {
            _ if text.is_empty() => self.required.is_none(),
            ValueType::String => self.constraints_hold(text, &Value::Text),
            number @ (ValueType::Integer | ValueType::Decimal) => match number.number(parsed, || text, numbers) {
                Some(number) => self.constraints_hold(text, &Value::Number(number)),
                None => false,
            },
            other => other.convert(parsed, || text, numbers).is_some_and(|value| self.constraints_hold(text, &value)),
        }
    }

    #[inline(always)]
    fn constraints_hold(&self, text: &str, value: &Value) -> bool {
        for (_, constraint) in &self.constraints {
            if !constraint.holds(text, value) {
                return false;
            }
        }
        true
    }

    /// Calls `breach` for each broken rule. An empty value can break only `required`, and one of the wrong
    /// type only the type's rule.
    pub fn for_each_breach<'a>(
        &'a self,
        text: &str,
        parsed: Option<&Value>,
        numbers: &NumberFormat,
        mut breach: impl FnMut(RuleId, Breach<'a>),
    ) {
        if text.is_empty() {
            return self.required.map_or((), |rule| breach(rule, Breach::Required));
        }
        let Some(value) = self.value_type.convert(parsed, || text, numbers) else {
            return breach(self.type_rule, Breach::Type);
        };
        for (rule, constraint) in self.constraints.iter().filter(|(_, constraint)| !constraint.holds(text, &value)) {
            breach(*rule, Breach::Constraint(constraint));
        }
    }

    pub fn accepts_everything(&self) -> bool {
        matches!(self.value_type, ValueType::String) && self.required.is_none() && self.constraints.is_empty()
    }

    /// Whether an `enum`, `const` or `lookup` names this text.
    pub fn lists(&self, text: &str) -> bool {
        let lists =
            |constraint: &Constraint| matches!(constraint, Constraint::OneOf(all) if all.contains(text, &Value::Text));
        self.constraints.iter().any(|(_, constraint)| lists(constraint))
    }

    /// Whether a message must hide this value of the column.
    pub fn is_masked(&self, text: &str, masking: Masking) -> bool {
        self.sensitive || masking.hides(text)
    }

    pub fn first_breach(&self, text: &str, parsed: Option<&Value>, numbers: &NumberFormat) -> Option<Breach<'_>> {
        let mut first = None;
        self.for_each_breach(text, parsed, numbers, |_, breach| _ = first.get_or_insert(breach));
        first
    }

    pub fn explain(&self, breach: Breach<'_>, text: &str, numbers: &NumberFormat, masking: Masking) -> Detail {
        let is_masked = self.is_masked(text, masking);
        match breach {
            Breach::Required => "a value is required".to_owned().into(),
            Breach::Type => explain_type(&self.value_type, text, numbers, is_masked),
            Breach::Constraint(constraint) => constraint.explain(text, is_masked),
        }
    }
}

pub fn explain_type(value_type: &ValueType, text: &str, numbers: &NumberFormat, sensitive: bool) -> Detail {
    let message = format!("{} is not {}", shown(text, sensitive), value_type.noun());
    Detail::hinted(message, hint::for_type(value_type, text, numbers))
}
