//! Control totals: `equals`. Any thread turns a record into [`Entry`]s; [`Accounts`](super::accounts::Accounts) takes them
//! in file order, so a total is the same however the file was cut into chunks.

use super::check::Condition;
use super::decimal::Decimal;
use super::fault::{Faults, RuleId};
use super::kind::Value;
use super::masking::Masking;
use super::record::RecordType;
use super::row::{Row, State};

/// One `equals`.
#[derive(Clone, Debug)]
pub struct Total {
    pub rule: RuleId,
    /// Completes "…, but", as in "the sum of item.amount".
    pub noun: String,
    pub modulo: Option<Decimal>,
    pub per: Option<u64>,
    pub up_to: Option<u64>,
    pub sensitive: bool,
    /// Whether it repeats one value, rather than adding up.
    pub copies: bool,
    pub position: Position,
}

/// Where a total stands in relation to its operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// In a trailer, so it is compared at once.
    After,
    /// In a header, so it is compared when its scope ends.
    Before,
    /// The profile has no `sequence`, so the first record that states the total decides.
    Unknown {
        /// The other record types that it takes from.
        operands: Vec<usize>,
        /// Whether the profile lists its record type above one of those.
        is_listed_first: bool,
    },
}

/// What a record of some type does to a total.
#[derive(Clone, Debug)]
pub enum Role {
    /// The first thing that the record which states the total does.
    Open,
    /// The last thing that it does, where `since` names its own type.
    Close,
    Reset,
    Count {
        filter: Vec<Condition>,
    },
    /// With `prefix`, only so many leading characters of the value are added.
    Sum {
        column: usize,
        prefix: Option<usize>,
        filter: Vec<Condition>,
    },
    Remember {
        column: usize,
    },
    Claim {
        column: usize,
    },
}

/// A value that outlives its row.
#[derive(Clone, Debug)]
pub struct Stated {
    pub text: String,
    pub value: Option<Value>,
    pub masking: Masking,
}

#[derive(Clone, Debug)]
pub enum Entry {
    Open,
    Close,
    Reset,
    Count,
    Add(Decimal),
    /// An operand has a finding of its own, so the total is unknown.
    Spoil,
    /// An operand cannot be read, and has only a warning for it.
    Doubt,
    Remember(Box<Stated>),
    Claim(Box<Stated>),
}

impl Role {
    /// `row` is `None` for a record whose values could not be read at all.
    #[inline]
    pub fn entry(&self, record: &RecordType, row: Option<&Row<'_>>, faults: &Faults) -> Option<Entry> {
        let readable = |column| row.filter(|row| row.state(column) != State::Unreadable);
        let stated = |column| {
            let row = readable(column)?;
            Some(Box::new(Stated {
                text: row.text(column).to_owned(),
                value: record.value(row, column),
                masking: faults.masking,
            }))
        };
        let counts = |filter: &[Condition]| {
            if filter.is_empty() { Some(true) } else { Condition::all_met(filter, record, row?) }
        };
        let addend = |column: usize, prefix: Option<usize>| {
            let row = readable(column)?;
            let text = row.text(column);
            let text = prefix.and_then(|length| text.get(..length)).unwrap_or(text);
            if text.is_empty() {
                Some(Decimal::default())
            } else {
                record.columns[column].numbers(row.state(column)).parse_decimal(text)
            }
        };
        let entry = match self {
            Self::Open => Some(Entry::Open),
            Self::Close => Some(Entry::Close),
            Self::Reset => Some(Entry::Reset),
            Self::Claim { column } => return stated(*column).map(Entry::Claim),
            Self::Remember { column } => stated(*column).map(Entry::Remember),
            Self::Count { filter } | Self::Sum { filter, .. } => match (counts(filter), self) {
                (None, _) => None,
                (Some(false), _) => return None,
                (Some(true), Self::Sum { column, prefix, .. }) => addend(*column, *prefix).map(Entry::Add),
                (Some(true), _) => Some(Entry::Count),
            },
        };
        Some(entry.unwrap_or(if faults.failed() { Entry::Spoil } else { Entry::Doubt }))
    }
}
