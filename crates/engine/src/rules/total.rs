//! Control totals as a profile states them with `equals`, and what each record type does to them.

use super::check::Condition;
use super::decimal::Decimal;
use super::fault::RuleId;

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

impl Role {
    /// The columns whose typed values it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        let (column, filter) = match self {
            Self::Open | Self::Close | Self::Reset => (None, &[][..]),
            Self::Count { filter } => (None, &filter[..]),
            Self::Sum { column, prefix, filter } => (prefix.is_none().then_some(*column), &filter[..]),
            Self::Remember { column } | Self::Claim { column } => (Some(*column), &[][..]),
        };
        filter.iter().map(|condition| condition.column).chain(column)
    }
}
