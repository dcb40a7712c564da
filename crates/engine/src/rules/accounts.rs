//! The running state of every control total, in file order.

use super::batch::{CellState, Row};
use super::check::Condition;
use super::column::Column;
use super::decimal::Decimal;
use super::fault::{FilePlace, RuleId};
use super::masking::Masking;
use super::total::{Position, Role, Total};
use super::value::Value;
use crate::report::escape::shown;

/// A value that outlives its row.
#[derive(Debug, Default)]
struct Stated {
    text: String,
    value: Option<Value>,
    masking: Masking,
}

impl Stated {
    /// Takes the cell at `index`, and returns whether that could be read.
    #[inline]
    fn read(&mut self, record: &Entry<'_>, index: usize) -> bool {
        let Some(row) = record.readable(index) else { return false };
        row.text(index).clone_into(&mut self.text);
        (self.value, self.masking) = (record.columns[index].value(row, index), row.masking());
        true
    }
}

/// A record as the totals see it.
pub struct Entry<'a> {
    pub columns: &'a [Column],
    /// `None` if its values could not be read at all.
    pub row: Option<Row<'a>>,
    /// Whether it has a finding of its own.
    pub is_invalid: bool,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn readable(&self, index: usize) -> Option<Row<'a>> {
        self.row.filter(|row| row.cell(index).state != CellState::Unreadable)
    }

    /// `None` if nobody can tell.
    #[inline(always)]
    fn meets(&self, filter: &[Condition]) -> Option<bool> {
        if filter.is_empty() { Some(true) } else { Condition::all_met(filter, self.columns, self.row?) }
    }

    #[inline(always)]
    fn addend(&self, index: usize, prefix: Option<usize>) -> Option<Decimal> {
        let (row, column) = (self.readable(index)?, &self.columns[index]);
        match prefix.and_then(|length| row.text(index).get(..length)) {
            _ if row.cell(index).is_empty() => Some(Decimal::default()),
            Some(digits) => column.numbers(row.cell(index).state).parse_decimal(digits),
            None => column.number(row, index),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Balance {
    Sum(Decimal),
    /// The value is in [`Account::remembered`].
    Remembered,
    /// An operand has a finding of its own, so the total is unknown.
    Spoiled,
    /// An operand cannot be read, and has only a warning for it.
    Doubtful,
    Overflowed,
}

impl Default for Balance {
    fn default() -> Self {
        Self::Sum(Decimal::default())
    }
}

/// A header's total that has turned out wrong, perhaps many chunks later.
#[derive(Debug)]
pub struct HeaderFault {
    pub place: FilePlace,
    pub rule: RuleId,
    pub message: String,
    /// Whether its record had counted as valid until now.
    pub invalidates: bool,
}

/// A header's total that awaits the end of its scope.
#[derive(Debug)]
struct Pending {
    place: FilePlace,
    is_record_invalid: bool,
}

#[derive(Debug)]
struct Account<'a> {
    total: &'a Total,
    balance: Balance,
    remembered: Stated,
    /// The total that the file states.
    claimed: Stated,
    /// `None` until the file shows it.
    is_in_header: Option<bool>,
    /// Whether the current scope has had its header.
    has_opened: bool,
    pending: Option<Pending>,
}

#[derive(Debug)]
pub struct Accounts<'a> {
    accounts: Vec<Account<'a>>,
    /// For each record type, whether one has come.
    has_seen: [bool; 256],
    place: FilePlace,
    pub header_faults: Vec<HeaderFault>,
}

impl<'a> Accounts<'a> {
    pub fn new(totals: &'a [Total]) -> Self {
        let account = |total: &'a Total| {
            let is_known = !matches!(total.position, Position::Unknown { .. });
            let is_in_header = is_known.then_some(total.position == Position::Before);
            Account {
                total,
                balance: Balance::default(),
                remembered: Stated::default(),
                claimed: Stated::default(),
                is_in_header,
                has_opened: false,
                pending: None,
            }
        };
        let accounts = totals.iter().map(account).collect();
        Self { accounts, has_seen: [false; 256], place: FilePlace::default(), header_faults: Vec::new() }
    }

    /// Turns to the next record. After one of no known type, any total may be off for that reason alone.
    #[inline]
    pub fn begin(&mut self, record_type: Option<u8>, place: FilePlace) {
        self.place = place;
        match record_type {
            Some(index) => self.has_seen[usize::from(index)] = true,
            None => self.accounts.iter_mut().for_each(|account| account.balance = Balance::Spoiled),
        }
    }

    /// Lets the current record play its `role` in the total at `index`. Returns what is wrong with the
    /// total that the record states, if that can be said yet.
    #[inline(always)]
    pub fn enter(&mut self, index: usize, role: &Role, record: &Entry<'_>) -> Option<(RuleId, String)> {
        let account = &mut self.accounts[index];
        let unknown = if record.is_invalid { Balance::Spoiled } else { Balance::Doubtful };
        let mut add = |filter, addend: Option<(usize, Option<usize>)>| {
            let amount = match (record.meets(filter), addend) {
                (Some(false), _) => return,
                (Some(true), Some((column, prefix))) => record.addend(column, prefix),
                (Some(true), None) => Some(Decimal::from(1)),
                (None, _) => None,
            };
            account.balance = match (account.balance, amount) {
                (_, None) => unknown,
                (Balance::Sum(sum), Some(amount)) => sum.checked_add(amount).map_or(Balance::Overflowed, Balance::Sum),
                (other, _) => other,
            };
        };
        match *role {
            Role::Count { ref filter } => add(filter, None),
            Role::Sum { column, prefix, ref filter } => add(filter, Some((column, prefix))),
            Role::Open => self.open(index),
            Role::Close if account.is_in_header == Some(true) => {}
            Role::Close | Role::Reset => self.end_scope(index),
            Role::Remember { column } => {
                account.balance = if account.remembered.read(record, column) { Balance::Remembered } else { unknown };
            }
            Role::Claim { column } if !account.claimed.read(record, column) => {}
            Role::Claim { .. } if account.is_in_header == Some(true) => {
                account.pending = Some(Pending { place: self.place, is_record_invalid: false });
            }
            Role::Claim { .. } => return account.mismatch().map(|message| (account.total.rule, message)),
        }
        None
    }

    /// Notes that the record at this index has a finding, so that it counts as invalid only once.
    pub fn mark_invalid(&mut self, record: u64) {
        let pending = self.accounts.iter_mut().filter_map(|account| account.pending.as_mut());
        pending.filter(|pending| pending.place.record == record).for_each(|pending| pending.is_record_invalid = true);
    }

    pub fn end_file(&mut self) {
        (0..self.accounts.len()).for_each(|index| self.end_scope(index));
    }

    /// A header ends the scope of the header before it.
    fn open(&mut self, index: usize) {
        let account = &mut self.accounts[index];
        if let (None, Position::Unknown { operands, is_listed_first }) = (account.is_in_header, &account.total.position)
        {
            let has_operands = operands.iter().any(|&kind| self.has_seen[kind]);
            account.is_in_header = Some(!has_operands && (*is_listed_first || self.place.record == 0));
        }
        if account.is_in_header == Some(true) && account.has_opened {
            self.end_scope(index);
        }
        self.accounts[index].has_opened = true;
    }

    fn end_scope(&mut self, index: usize) {
        let account = &mut self.accounts[index];
        let wrong = account.pending.take().and_then(|pending| Some((pending, account.mismatch()?)));
        (account.balance, account.has_opened) = (Balance::default(), false);
        if let Some((Pending { place, is_record_invalid }, message)) = wrong {
            let rule = account.total.rule;
            let invalidates = !is_record_invalid && !rule.warning;
            self.header_faults.push(HeaderFault { place, rule, message, invalidates });
            if invalidates {
                self.mark_invalid(place.record);
            }
        }
    }
}

impl Account<'_> {
    /// What is wrong with the stated total, if anything.
    fn mismatch(&self) -> Option<String> {
        let Self { total, claimed: stated, balance, remembered, .. } = self;
        // As the profile reads it: `0000012345` says less than `123.45`.
        let show = |stated: &Stated| {
            let text = if let Some(Value::Number(number)) = stated.value { &number.to_string() } else { &stated.text };
            shown(text, total.sensitive || stated.masking.hides(text))
        };
        let agree = |other: &Stated| {
            let order = stated.value.zip(other.value).and_then(|(a, b)| a.order(&b));
            order.map_or(stated.text == other.text, |order| order.is_eq())
        };
        let actual = match balance {
            Balance::Spoiled => return None,
            // An empty optional value skips this rule like every other.
            _ if stated.text.is_empty() => return None,
            Balance::Remembered if agree(remembered) => return None,
            Balance::Remembered => show(remembered),
            Balance::Sum(_) if total.copies => "missing, as there is no such record".to_owned(),
            Balance::Sum(sum) => match total.reduce(*sum) {
                Some(total) if matches!(stated.value, Some(Value::Number(number)) if number == total) => return None,
                reduced => shown(&reduced.unwrap_or(*sum).to_string(), total.sensitive),
            },
            Balance::Doubtful => "unknown, as a value in it cannot be read".to_owned(),
            Balance::Overflowed => "more than 38 digits long".to_owned(),
        };
        Some(format!("the file states {}, but {} is {actual}", show(stated), total.noun))
    }
}

impl Total {
    fn reduce(&self, mut total: Decimal) -> Option<Decimal> {
        if let Some(per) = self.per {
            total = u64::try_from(total.canonical().0).ok()?.div_ceil(per).into();
        }
        if let Some(most) = self.up_to {
            total = total.min(most.into());
        }
        self.modulo.map_or(Some(total), |modulo| total.checked_rem(modulo))
    }
}
