//! The cleansers, validations and transformations that a column's `actions` name. Each is a function
//! on one value, which [`ColumnPass`] applies down the column.

mod dates;
mod numbers;
mod pass;
mod text;

pub use self::pass::{ActionRules, ColumnPass};
use super::batch::CellState;
use super::constraint::Constraint;
use super::date::{DateFormat, Moment};
use super::decimal::Decimal;
use super::pattern::{Pattern, SearchPattern};
use super::value::ValueType;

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
        state: CellState,
    },
    KeepDigits,
    KeepLettersAndDigits,
    EmptyIf(Pattern),
    IsAlpha,
    /// `isNumeric`: passes a number, or plain digits even if there are too many for arithmetic.
    IsNumeric,
    /// `isValidDate`: the same test as for a column of this type.
    IsDate(ValueType),
    /// `matchesRegex`, `isMinLength` and `isMaxLength`: the same test as for a column with this constraint.
    Holds(Constraint),
    NotFuture(ValueType),
    After(ValueType, Moment, String),
    /// Added after the actions of a column whose dates are compared, if their year has two digits and no `baseYear`.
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
        pattern: Box<SearchPattern>,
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
    pub rules: ActionRules,
}

impl Action {
    pub fn changes_values(&self) -> bool {
        !matches!(
            self,
            Self::IsAlpha
                | Self::IsNumeric
                | Self::IsDate(_)
                | Self::Holds(_)
                | Self::NotFuture(_)
                | Self::After(..)
                | Self::KnownCentury(_)
        )
    }

    /// The format in which it reads a date, if it does.
    pub fn date_format(&self) -> Option<&DateFormat> {
        match self {
            Self::IsDate(ValueType::Temporal(_, format))
            | Self::NotFuture(ValueType::Temporal(_, format))
            | Self::After(ValueType::Temporal(_, format), ..)
            | Self::RewriteDate { from: format, .. } => Some(format),
            _ => None,
        }
    }

    /// The columns that it reads.
    pub fn fields(&self) -> &[usize] {
        match self {
            Self::Join { fields, .. } | Self::AddFields { fields, .. } | Self::MultiplyFields { fields, .. } => fields,
            _ => &[],
        }
    }

    /// Whether the action can fill an empty value. All other actions skip empty values.
    pub fn fills(&self) -> bool {
        matches!(self, Self::Fill { .. } | Self::Join { .. } | Self::AddFields { .. } | Self::MultiplyFields { .. })
    }
}

impl Step {
    pub fn run(&self, pass: &mut ColumnPass<'_>) {
        pass.rules = self.rules;
        pass.visits_empty = self.action.fills();
        match &self.action {
            Action::Upper => pass.apply_then(text::upper_beyond_ascii, str::make_ascii_uppercase),
            Action::Lower => pass.apply_then(text::lower_beyond_ascii, str::make_ascii_lowercase),
            Action::MendUtf8 => pass.apply(text::mend_utf8),
            Action::Fill { value, state } => pass.apply(|cell| text::fill(cell, value, *state)),
            Action::KeepDigits => pass.apply(text::keep_digits),
            Action::KeepLettersAndDigits => pass.apply(text::keep_letters_and_digits),
            Action::EmptyIf(pattern) => pass.apply(|cell| text::empty_if(cell, pattern)),
            Action::IsAlpha => pass.apply(text::is_alpha),
            Action::Holds(constraint) => pass.apply(|cell| text::holds(cell, constraint)),
            Action::Replace { pattern, replacement } => pass.apply(|cell| text::replace(cell, pattern, replacement)),
            Action::Join { fields, delimiter } => pass.apply(|cell| text::join(cell, fields, delimiter)),
            Action::FormatInteger => pass.apply(numbers::format_integer),
            Action::FormatAmount { point } => pass.apply(|cell| numbers::format_amount(cell, *point)),
            Action::IsNumeric => pass.apply(numbers::is_numeric),
            Action::Add(addend) => pass.apply(|cell| numbers::add(cell, *addend)),
            Action::Multiply { by, places } => pass.apply(|cell| numbers::multiply(cell, *by, *places)),
            Action::Divide { by, places } => pass.apply(|cell| numbers::divide(cell, *by, *places)),
            Action::AddFields { fields, negate } => {
                pass.apply(|cell| numbers::add_fields(cell, fields, *negate).unwrap_or_else(|failed| failed))
            }
            Action::MultiplyFields { fields, places } => {
                pass.apply(|cell| numbers::multiply_fields(cell, fields, *places).unwrap_or_else(|failed| failed));
            }
            Action::IsDate(date) => pass.apply(|cell| dates::is_date(cell, date)),
            Action::NotFuture(date) => pass.apply(|cell| dates::is_not_future(cell, date)),
            Action::After(date, bound, name) => pass.apply(|cell| dates::is_after(cell, date, *bound, name)),
            Action::KnownCentury(format) => pass.apply(|cell| dates::has_known_century(cell, format)),
            Action::RewriteDate { from, to } => pass.apply(|cell| dates::rewrite(cell, from, to)),
        }
    }
}
