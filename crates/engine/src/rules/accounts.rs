//! The running state of every control total, in file order.

use super::decimal::Decimal;
use super::fault::{Faults, RuleId};
use super::kind::Value;
use super::total::{Entry, Position, Stated, Total};
use crate::report::escape::shown;

#[derive(Clone, Debug)]
enum Balance {
    Sum(Decimal),
    Remembered(Box<Stated>),
    Spoiled,
    Doubtful,
    Overflowed,
}

impl Default for Balance {
    fn default() -> Self {
        Self::Sum(Decimal::default())
    }
}

/// Where a record stands in its file.
#[derive(Clone, Copy, Debug, Default)]
pub struct FilePlace {
    pub record: u64,
    pub line: u64,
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
    stated: Box<Stated>,
    place: FilePlace,
    is_record_invalid: bool,
}

#[derive(Debug)]
struct Account<'a> {
    total: &'a Total,
    balance: Balance,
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
            Account { total, balance: Balance::default(), is_in_header, has_opened: false, pending: None }
        };
        let accounts = totals.iter().map(account).collect();
        Self { accounts, has_seen: [false; 256], place: FilePlace::default(), header_faults: Vec::new() }
    }

    /// Turns to the next record. After one of no known type, any total may be off for that reason alone.
    #[inline]
    pub fn begin(&mut self, kind: Option<u8>, place: FilePlace) {
        self.place = place;
        match kind {
            Some(kind) => self.has_seen[usize::from(kind)] = true,
            None => self.accounts.iter_mut().for_each(|account| account.balance = Balance::Spoiled),
        }
    }

    #[inline]
    pub fn enter(&mut self, index: usize, entry: Entry, faults: &mut Faults) {
        let account = &mut self.accounts[index];
        let mut add = |amount| {
            if let Balance::Sum(sum) = &account.balance {
                account.balance = sum.checked_add(amount).map_or(Balance::Overflowed, Balance::Sum);
            }
        };
        match entry {
            Entry::Count => add(Decimal::from(1)),
            Entry::Add(amount) => add(amount),
            Entry::Open => self.open(index),
            Entry::Close if account.is_in_header == Some(true) => {}
            Entry::Close | Entry::Reset => self.end_scope(index),
            Entry::Spoil => account.balance = Balance::Spoiled,
            Entry::Doubt => account.balance = Balance::Doubtful,
            Entry::Remember(stated) => account.balance = Balance::Remembered(stated),
            Entry::Claim(stated) if account.is_in_header == Some(true) => {
                account.pending = Some(Pending { stated, place: self.place, is_record_invalid: false });
            }
            Entry::Claim(stated) => {
                if let Some(message) = account.total.mismatch(&stated, &account.balance) {
                    faults.add(account.total.rule, || message);
                }
            }
        }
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
        let (balance, rule) = (std::mem::take(&mut account.balance), account.total.rule);
        account.has_opened = false;
        if let Some(Pending { stated, place, is_record_invalid }) = account.pending.take()
            && let Some(message) = account.total.mismatch(&stated, &balance)
        {
            let invalidates = !is_record_invalid && !rule.warning;
            self.header_faults.push(HeaderFault { place, rule, message, invalidates });
            if invalidates {
                self.mark_invalid(place.record);
            }
        }
    }
}

impl Total {
    /// What is wrong with the stated total, if anything.
    fn mismatch(&self, stated: &Stated, balance: &Balance) -> Option<String> {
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
            Balance::Spoiled => return None,
            // An empty optional value skips this rule like every other.
            _ if stated.text.is_empty() => return None,
            Balance::Remembered(other) if agree(other) => return None,
            Balance::Remembered(other) => show(other),
            Balance::Sum(_) if self.copies => "missing, as there is no such record".to_owned(),
            Balance::Sum(sum) => match self.reduce(*sum) {
                Some(total) if matches!(stated.value, Some(Value::Number(number)) if number == total) => return None,
                total => shown(&total.unwrap_or(*sum).to_string(), self.sensitive),
            },
            Balance::Doubtful => "unknown, as a value in it cannot be read".to_owned(),
            Balance::Overflowed => "more than 38 digits long".to_owned(),
        };
        Some(format!("the file states {}, but {} is {actual}", show(stated), self.noun))
    }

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
