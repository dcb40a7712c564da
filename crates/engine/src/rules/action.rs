//! The cleansers, validations and transformations that a column's `actions` name.

use jiff::civil::Date;
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use super::amount;
use super::constraint::{Constraint, explain_type};
use super::date::DateFormat;
use super::date::Moment;
use super::decimal::Decimal;
use super::fault::{Detail, Faults, RuleId};
use super::kind::{Kind, Value};
use super::pattern::{Pattern, Search};
use super::record::Column;
use super::row::{Row, State};
use crate::report::escape::{quoted, shown};
use crate::report::{Failure, FailureKind};

const DOUBTFUL_CENTURY: &str = "has a year of two digits that would lie more than 20 years ahead; \
                                state the first year that it can mean as baseYear, such as 1940";

#[derive(Clone, Debug)]
pub enum Action {
    Upper,
    Lower,
    MendUtf8,
    FormatInteger,
    FormatAmount {
        point: Option<u8>,
    },
    Fill {
        value: String,
        state: State,
    },
    KeepDigits,
    KeepLettersAndDigits,
    EmptyIf(Pattern),
    IsAlpha,
    /// It asks for plain digits, however many, and not for a number that arithmetic can hold.
    IsNumeric,
    /// `isValidDate`: the test of a column's type.
    Is(Kind),
    /// `matchesRegex` and the two lengths: the test of a column's constraint.
    Holds(Constraint),
    NotFuture(Kind),
    After(Kind, Moment, String),
    /// Follows the actions of a column whose dates are compared, if their century is assumed.
    KnownCentury(DateFormat),
    Add(Decimal),
    Multiply {
        by: Decimal,
        places: Option<u8>,
    },
    Divide {
        by: Decimal,
        places: Option<u8>,
    },
    Replace {
        pattern: Box<Search>,
        replacement: String,
    },
    RewriteDate {
        from: DateFormat,
        to: DateFormat,
    },
    Join {
        fields: Vec<usize>,
        delimiter: String,
    },
    AddFields {
        fields: Vec<usize>,
        negate: bool,
    },
    MultiplyFields {
        fields: Vec<usize>,
        places: Option<u8>,
    },
}

/// An action in its place in a column.
#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub rule: RuleId,
    /// The same rule, for when the action falls back instead of failing.
    pub warning: RuleId,
}

/// What an action works with besides the row.
pub struct Context<'a> {
    pub columns: &'a [Column],
    pub today: Date,
    pub faults: &'a mut Faults,
    /// Holds a new value until it takes the old one's place.
    pub spare: &'a mut String,
}

enum Effect {
    Kept,
    /// The new value is in [`Context::spare`].
    Rewritten(State),
    Failed,
}

impl Action {
    pub fn changes_values(&self) -> bool {
        !matches!(
            self,
            Self::IsAlpha
                | Self::IsNumeric
                | Self::Is(_)
                | Self::Holds(_)
                | Self::NotFuture(_)
                | Self::After(..)
                | Self::KnownCentury(_)
        )
    }

    /// The columns that it reads.
    pub fn fields(&self) -> &[usize] {
        match self {
            Self::Join { fields, .. } | Self::AddFields { fields, .. } | Self::MultiplyFields { fields, .. } => fields,
            _ => &[],
        }
    }

    /// Whether it can make a value of none. All others pass over an empty value.
    pub fn fills(&self) -> bool {
        matches!(self, Self::Fill { .. } | Self::Join { .. } | Self::AddFields { .. } | Self::MultiplyFields { .. })
    }
}

impl Step {
    /// Returns whether the column's later actions and rules still apply.
    #[inline]
    pub fn run(&self, index: usize, row: &mut Row<'_>, context: &mut Context<'_>) -> bool {
        if row.text(index).is_empty() && !self.action.fills() {
            return true;
        }
        context.spare.clear();
        match self.apply(index, row, context) {
            Effect::Kept => {}
            Effect::Rewritten(state) => std::mem::swap(row.rewrite(index, state), context.spare),
            Effect::Failed => return false,
        }
        true
    }

    fn apply(&self, index: usize, row: &Row<'_>, context: &mut Context<'_>) -> Effect {
        let Context { columns, today, faults, spare: out } = context;
        let (column, text, state) = (&columns[index], row.text(index), row.state(index));
        let (numbers, masking) = (column.numbers(state), faults.masking);
        let is_masked = || column.rules.is_masked(text, masking);
        let say = |complaint: &str| Detail::from(format!("{} {complaint}", shown(text, is_masked())));
        let fail = |faults: &mut Faults, detail: &dyn Fn() -> Detail| {
            faults.add(self.rule, detail);
            Effect::Failed
        };
        let not_a = |faults: &mut Faults, kind| fail(faults, &|| explain_type(kind, text, numbers, is_masked()));
        let computed = |faults: &mut Faults, out: &mut String, number: Option<Decimal>| match number {
            Some(number) => {
                number.write(out);
                Effect::Rewritten(State::Plain)
            }
            None => fail(faults, &|| say("gives a result of more than 38 digits")),
        };
        let formatted = |faults: &mut Faults, result: Result<(), amount::Refusal>| match result {
            Ok(()) => Effect::Rewritten(State::Plain),
            Err(refusal) => fail(faults, &|| say(refusal)),
        };

        match &self.action {
            Action::Upper if text.is_ascii() => {
                out.push_str(text);
                out.make_ascii_uppercase();
            }
            Action::Lower if text.is_ascii() => {
                out.push_str(text);
                out.make_ascii_lowercase();
            }
            Action::Upper => out.extend(text.chars().flat_map(char::to_uppercase)),
            // Not character by character: a final sigma depends on its place in the word.
            Action::Lower => out.push_str(&text.to_lowercase()),
            Action::MendUtf8 => match mended(text) {
                Some(mended) => out.push_str(&mended),
                None => return Effect::Kept,
            },
            Action::FormatInteger => return formatted(faults, amount::format_integer(text, numbers, out)),
            Action::FormatAmount { .. } if state == State::Plain => return Effect::Kept,
            Action::FormatAmount { point } => {
                return formatted(faults, amount::format_amount(text, *point, numbers, out));
            }
            Action::Fill { .. } if !text.trim().is_empty() => return Effect::Kept,
            Action::Fill { value, state } => {
                out.push_str(value);
                return Effect::Rewritten(*state);
            }
            Action::KeepDigits => out.extend(text.chars().filter(char::is_ascii_digit)),
            Action::KeepLettersAndDigits => {
                let is_space = |c: char| c.is_whitespace() && !c.is_control();
                out.extend(text.chars().filter(|&c| is_letter_or_digit(c) || is_space(c)));
            }
            Action::EmptyIf(pattern) if pattern.matches(text.trim()) => {}
            Action::IsAlpha if !text.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                return fail(faults, &|| say("has characters other than a to z and A to Z"));
            }
            Action::IsNumeric if numbers.parse(text).is_none() && !text.bytes().all(|byte| byte.is_ascii_digit()) => {
                return not_a(faults, &Kind::Decimal);
            }
            Action::Is(kind) if kind.parse(text, numbers).is_none() => return not_a(faults, kind),
            Action::Holds(constraint) if !constraint.holds(text, &Value::Text) => {
                return fail(faults, &|| constraint.explain(text, is_masked()));
            }
            Action::KnownCentury(format)
                if format.parse(text).is_some_and(|moment| moment.has_doubtful_century(*today)) =>
            {
                return fail(faults, &|| say(DOUBTFUL_CENTURY));
            }
            Action::EmptyIf(_)
            | Action::IsAlpha
            | Action::IsNumeric
            | Action::Is(_)
            | Action::Holds(_)
            | Action::KnownCentury(_) => return Effect::Kept,
            Action::NotFuture(kind) | Action::After(kind, ..) => {
                let Some(Value::Moment(moment)) = kind.parse(text, numbers) else { return not_a(faults, kind) };
                return match &self.action {
                    _ if moment.has_doubtful_century(*today) => fail(faults, &|| say(DOUBTFUL_CENTURY)),
                    Action::NotFuture(_) if moment.date() > *today => fail(faults, &|| say("is in the future")),
                    Action::After(_, bound, name) if moment.instant() <= bound.instant() => {
                        fail(faults, &|| say(&format!("is not after {name}")))
                    }
                    _ => Effect::Kept,
                };
            }
            Action::Add(addend) => {
                let Some(number) = numbers.parse_decimal(text) else { return not_a(faults, &Kind::Decimal) };
                return computed(faults, out, number.checked_add(*addend));
            }
            Action::Multiply { by, places } => {
                let Some(number) = numbers.parse_decimal(text) else { return not_a(faults, &Kind::Decimal) };
                return computed(faults, out, number.checked_mul(*by).and_then(|product| product.rounded(*places)));
            }
            Action::Divide { by, places } => {
                let Some(number) = numbers.parse_decimal(text) else { return not_a(faults, &Kind::Decimal) };
                if by.is_zero() {
                    faults.add(self.warning, || say("was left as it is: the divisor is zero"));
                    return computed(faults, out, Some(number));
                }
                return computed(faults, out, number.checked_div(*by, *places));
            }
            Action::Replace { pattern, .. } if faults.failure.is_some() || pattern.is_too_slow_on(text) => {
                faults.failure.get_or_insert_with(|| too_slow(column));
                return Effect::Failed;
            }
            Action::Replace { pattern, replacement } => out.push_str(&pattern.regex.replace_all(text, replacement)),
            Action::RewriteDate { from, to } => match from.parse(text) {
                Some(moment) if moment.has_doubtful_century(*today) && to.writes_century() => {
                    return fail(faults, &|| say(DOUBTFUL_CENTURY));
                }
                Some(moment) => to.write(moment, out),
                None => {
                    faults.add(self.warning, || say(&format!("was left as it is: it is no date in {}", from.name)));
                    return Effect::Kept;
                }
            },
            Action::Join { fields, delimiter } => {
                let mut state = State::Read;
                for &field in fields.iter().filter(|&&field| !row.text(field).trim().is_empty()) {
                    let is_first = out.is_empty();
                    out.push_str(if is_first { "" } else { delimiter });
                    let is_plain = match columns[field].with_implied_point(row.text(field), row.state(field)) {
                        Some(number) => {
                            number.write(out);
                            true
                        }
                        None => {
                            out.push_str(row.text(field));
                            row.state(field) == State::Plain
                        }
                    };
                    // A computed number on its own is still one.
                    state = if is_first && is_plain { State::Plain } else { State::Read };
                }
                return Effect::Rewritten(state);
            }
            Action::AddFields { fields, .. } | Action::MultiplyFields { fields, .. } => {
                let own = numbers.parse_decimal(text);
                if own.is_none() && !text.trim().is_empty() {
                    return not_a(faults, &Kind::Decimal);
                }
                let mut operands = fields.iter().filter_map(|&field| self.operand(&columns[field], field, row, faults));
                let result = match self.action {
                    Action::MultiplyFields { places, .. } => {
                        // With no factor at all there is no product.
                        let Some(first) = own.or_else(|| operands.next()) else { return Effect::Kept };
                        operands.try_fold(first, Decimal::checked_mul).and_then(|product| product.rounded(places))
                    }
                    Action::AddFields { negate: true, .. } => {
                        operands.map(Decimal::negated).try_fold(own.unwrap_or_default(), Decimal::checked_add)
                    }
                    _ => operands.try_fold(own.unwrap_or_default(), Decimal::checked_add),
                };
                return computed(faults, out, result);
            }
        }
        Effect::Rewritten(state)
    }

    /// The number in another column. What is no number is left out, with a warning unless it is blank.
    #[inline]
    fn operand(&self, column: &Column, index: usize, row: &Row<'_>, faults: &mut Faults) -> Option<Decimal> {
        let (text, masking) = (row.text(index), faults.masking);
        let number = column.numbers(row.state(index)).parse_decimal(text);
        if number.is_none() && !text.trim().is_empty() {
            faults.add(self.warning, || {
                let text = shown(text, column.rules.is_masked(text, masking));
                format!("{text} in {} is no number and was left out", quoted(&column.name))
            });
        }
        number
    }
}

fn too_slow(column: &Column) -> Failure {
    let message = format!(
        "replaceRegex in column {} is past the limit of work on this long value, \
         as its pattern reads far beyond each match; shorten the value, or narrow the pattern",
        column.name
    );
    Failure::new(FailureKind::Limit, message)
}

/// Letters of any script with their accents, and digits.
pub fn is_letter_or_digit(c: char) -> bool {
    c.is_alphanumeric() || !c.is_ascii() && c.general_category_group() == GeneralCategoryGroup::Mark
}

/// The text whose UTF-8 bytes, read as ISO-8859-1 or windows-1252, gave `text`.
fn mended(text: &str) -> Option<String> {
    if text.is_ascii() {
        return None;
    }
    let (bytes, _, unmappable) = encoding_rs::WINDOWS_1252.encode(text);
    let bytes =
        if unmappable { text.chars().map(|c| c.try_into().ok()).collect::<Option<_>>()? } else { bytes.into_owned() };
    String::from_utf8(bytes).ok()
}
