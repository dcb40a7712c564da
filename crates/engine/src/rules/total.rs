//! Control totals as a profile states them with `equals`, and what each record type does to them.

use super::check::Condition;
use super::decimal::Decimal;
use super::fault::RuleId;

/// One `equals`.
#[derive(Clone, Debug)]
pub struct Total {
    pub rule: RuleId,
    /// How messages name the total, such as "the sum of item.amount".
    pub description: String,
    pub modulo: Option<Decimal>,
    pub per: Option<u64>,
    pub up_to: Option<u64>,
    pub sensitive: bool,
    /// Whether the total repeats one value (`value`), rather than counting or adding up.
    pub copies_value: bool,
    pub position: TotalPosition,
}

/// Where a total stands in relation to its operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TotalPosition {
    /// The total is in a trailer, so it is compared at once.
    After,
    /// The total is in a header, so it is compared when its scope ends.
    Before,
    /// The profile has no `sequence`, so the first record that states the total decides.
    Unknown {
        /// The other record types that the total counts, adds up or copies from.
        operands: Vec<usize>,
        /// Whether the profile lists the total's own record type before one of the `operands`.
        is_listed_first: bool,
    },
}

/// What a record of some type does to a total.
#[derive(Clone, Debug)]
pub enum TotalRole {
    /// Starts the scope of a header's total. It is the first role of the record type that states the total.
    Open,
    /// Ends the scope after the total has been compared. It is used if `since` names the total's own record type.
    Close,
    /// Ends the scope, for the record type that `since` names.
    Reset,
    /// Leaves out the operands that follow, or takes them in again, for the record types that `outside` names.
    Pause(bool),
    Count {
        filter: Vec<Condition>,
    },
    /// With `prefix`, only so many leading characters of the value are added.
    Sum {
        column: usize,
        prefix: Option<usize>,
        filter: Vec<Condition>,
    },
    /// Saves the value that the total must repeat.
    Remember {
        column: usize,
    },
    /// States the total in `column`.
    Declare {
        column: usize,
    },
}

impl TotalRole {
    /// The columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        let (column, filter) = match self {
            Self::Open | Self::Close | Self::Reset | Self::Pause(_) => (None, &[][..]),
            Self::Count { filter } => (None, &filter[..]),
            Self::Sum { column, filter, .. } => (Some(*column), &filter[..]),
            Self::Remember { column } | Self::Declare { column } => (Some(*column), &[][..]),
        };
        filter.iter().map(|condition| condition.column).chain(column)
    }
}
