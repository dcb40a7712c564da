//! Control totals: `equals`. Any thread turns a record into [`Entry`]s; [`Accounts`] takes them
//! in file order, so a total is the same however the file was cut into chunks.

use super::check::Condition;
use super::decimal::Decimal;
use super::fault::{Faults, RuleId};
use super::kind::Value;
use super::masking::Masking;
use super::record::RecordType;
use super::row::{Row, State};
use crate::report::escape::shown;

/// One `equals`.
#[derive(Clone, Debug)]
pub struct Total {
    pub rule: RuleId,
    /// Completes "…, but", as in "the sum of item.amount".
    pub noun: String,
    pub modulo: Option<Decimal>,
    pub per: Option<u64>,
    pub sensitive: bool,
    /// Whether it repeats one value, rather than adding up.
    pub copies: bool,
}

/// What a record of some type does to a total.
#[derive(Clone, Debug)]
pub enum Role {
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
    text: String,
    value: Option<Value>,
    masking: Masking,
}

#[derive(Clone, Debug)]
pub enum Entry {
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
                record.columns[column].numbers(row.state(column)).parse(text)
            }
        };
        let entry = match self {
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

#[derive(Clone, Debug)]
enum Balance {
    Sum(Decimal),
    Remembered(Box<Stated>),
    Spoiled,
    Doubtful,
    Overflowed,
}

/// The running state of every total.
#[derive(Debug)]
pub struct Accounts<'a> {
    totals: &'a [Total],
    balances: Vec<Balance>,
}

impl<'a> Accounts<'a> {
    pub fn new(totals: &'a [Total]) -> Self {
        Self { totals, balances: vec![Balance::Sum(Decimal::default()); totals.len()] }
    }

    /// After a record of no known type, any total may be off for that reason alone.
    pub fn spoil_all(&mut self) {
        self.balances.fill(Balance::Spoiled);
    }

    #[inline]
    pub fn enter(&mut self, index: usize, entry: Entry, faults: &mut Faults) {
        let balance = &mut self.balances[index];
        let mut add = |amount| {
            if let Balance::Sum(sum) = balance {
                *balance = sum.checked_add(amount).map_or(Balance::Overflowed, Balance::Sum);
            }
        };
        match entry {
            Entry::Count => add(Decimal::from(1)),
            Entry::Add(amount) => add(amount),
            Entry::Reset => *balance = Balance::Sum(Decimal::default()),
            Entry::Spoil => *balance = Balance::Spoiled,
            Entry::Doubt => *balance = Balance::Doubtful,
            Entry::Remember(stated) => *balance = Balance::Remembered(stated),
            Entry::Claim(stated) => self.totals[index].settle(&stated, balance, faults),
        }
    }
}

impl Total {
    fn settle(&self, stated: &Stated, balance: &Balance, faults: &mut Faults) {
        // As the profile reads it: `0000012345` says less than `123.45`.
        let show = |stated: &Stated| {
            let text = if let Some(Value::Number(number)) = stated.value { &number.to_string() } else { &stated.text };
            shown(text, self.sensitive || stated.masking.hides(text))
        };
        let agree = |other: &Stated| {
            let order = stated.value.zip(other.value).and_then(|(a, b)| a.order(&b));
            order.map_or(stated.text == other.text, |order| order.is_eq())
        };
        let actual = match balance {
            Balance::Spoiled => return,
            // An empty optional value skips this rule like every other.
            _ if stated.text.is_empty() => return,
            Balance::Remembered(other) if agree(other) => return,
            Balance::Remembered(other) => show(other),
            Balance::Sum(_) if self.copies => "missing, as no such record came before".to_owned(),
            Balance::Sum(sum) => match self.reduce(*sum) {
                Some(total) if matches!(stated.value, Some(Value::Number(number)) if number == total) => return,
                total => shown(&total.unwrap_or(*sum).to_string(), self.sensitive),
            },
            Balance::Doubtful => "unknown, as a value in it cannot be read".to_owned(),
            Balance::Overflowed => "more than 38 digits long".to_owned(),
        };
        faults.add(self.rule, || format!("the file states {}, but {} is {actual}", show(stated), self.noun));
    }

    fn reduce(&self, mut total: Decimal) -> Option<Decimal> {
        if let Some(per) = self.per {
            total = u64::try_from(total.canonical().0).ok()?.div_ceil(per).into();
        }
        self.modulo.map_or(Some(total), |modulo| total.checked_rem(modulo))
    }
}
