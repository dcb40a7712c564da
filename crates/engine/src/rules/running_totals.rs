//! The running state of every control total, in file order.

use super::batch::{CellState, Row};
use super::check::Condition;
use super::column::Column;
use super::decimal::Decimal;
use super::fault::{FilePlace, RuleId};
use super::masking::Masking;
use super::total::{Total, TotalPosition, TotalRole};
use super::value::Value;
use crate::report::escape::shown;

/// A copy of a value that is needed after its batch is gone.
#[derive(Debug, Default)]
struct SavedValue {
    text: String,
    value: Option<Value>,
    masking: Masking,
}

impl SavedValue {
    /// Copies the cell at `index`, and returns whether the cell was readable.
    #[inline]
    fn read(&mut self, record: &RecordView<'_>, index: usize) -> bool {
        let Some(row) = record.readable(index) else { return false };
        row.text(index).clone_into(&mut self.text);
        self.value = record.columns[index].value(row, index);
        self.masking = row.masking();
        true
    }
}

/// A record as the totals see it.
pub struct RecordView<'a> {
    pub columns: &'a [Column],
    /// `None` if its values could not be read at all.
    pub row: Option<Row<'a>>,
    /// Whether it has a finding of its own.
    pub is_invalid: bool,
}

impl<'a> RecordView<'a> {
    #[inline(always)]
    fn readable(&self, index: usize) -> Option<Row<'a>> {
        self.row.filter(|row| row.cell(index).state() != CellState::Unreadable)
    }

    /// Whether the record meets the filter. `None` if a value that decides it is unreadable.
    #[inline(always)]
    fn meets(&self, filter: &[Condition]) -> Option<bool> {
        if filter.is_empty() { Some(true) } else { Condition::all_met(filter, self.columns, self.row?) }
    }

    #[inline(always)]
    fn addend(&self, index: usize, prefix: Option<usize>) -> Option<Decimal> {
        let row = self.readable(index)?;
        let column = &self.columns[index];
        match prefix.and_then(|length| row.text(index).get(..length)) {
            _ if row.cell(index).is_empty() => Some(Decimal::default()),
            Some(digits) => column.numbers(row.cell(index).state()).parse_decimal(digits),
            None => column.number(row, index),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Balance {
    Sum(Decimal),
    /// The value is in [`RunningTotal::remembered`].
    Remembered,
    /// An operand has a finding of its own, so the total is unknown.
    InvalidOperand,
    /// An operand cannot be read, and has only a warning for it.
    UnreadableOperand,
    Overflowed,
}

impl Balance {
    #[inline(always)]
    fn add(&mut self, amount: Decimal) {
        let Self::Sum(sum) = self else { return };
        match sum.checked_add(amount) {
            Some(total) => *sum = total,
            None => *self = Self::Overflowed,
        }
    }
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
struct RunningTotal<'a> {
    total: &'a Total,
    balance: Balance,
    remembered: SavedValue,
    /// The total that the file states.
    declared: SavedValue,
    /// `None` until the file shows it.
    is_in_header: Option<bool>,
    /// Whether the current scope has had its header.
    has_opened: bool,
    is_paused: bool,
    pending: Option<Pending>,
}

#[derive(Debug)]
pub struct RunningTotals<'a> {
    running: Vec<RunningTotal<'a>>,
    /// For each record type, whether one has come.
    has_seen: [bool; 256],
    place: FilePlace,
    pub header_faults: Vec<HeaderFault>,
}

impl<'a> RunningTotals<'a> {
    pub fn new(totals: &'a [Total]) -> Self {
        let running_total = |total: &'a Total| {
            let is_known = !matches!(total.position, TotalPosition::Unknown { .. });
            let is_in_header = is_known.then_some(total.position == TotalPosition::Before);
            RunningTotal {
                total,
                balance: Balance::default(),
                remembered: SavedValue::default(),
                declared: SavedValue::default(),
                is_in_header,
                has_opened: false,
                is_paused: false,
                pending: None,
            }
        };
        let running = totals.iter().map(running_total).collect();
        Self { running, has_seen: [false; 256], place: FilePlace::default(), header_faults: Vec::new() }
    }

    /// Moves to the next record. A record of unknown type may belong to any total, so it makes all of them unknown.
    #[inline]
    pub fn begin(&mut self, record_type: Option<u8>, place: FilePlace) {
        self.place = place;
        match record_type {
            Some(index) => self.has_seen[usize::from(index)] = true,
            None => self.running.iter_mut().for_each(|running_total| running_total.balance = Balance::InvalidOperand),
        }
    }

    /// Applies the current record's `role` to the total at `index`. If the record states a total that can be
    /// compared now and is wrong, returns the rule and the message.
    #[inline(always)]
    pub fn apply(&mut self, index: usize, role: &TotalRole, record: &RecordView<'_>) -> Option<(RuleId, String)> {
        let running_total = &mut self.running[index];
        let unknown = if record.is_invalid { Balance::InvalidOperand } else { Balance::UnreadableOperand };
        match *role {
            TotalRole::Count { .. } | TotalRole::Sum { .. } if running_total.is_paused => {}
            TotalRole::Pause(is_paused) => running_total.is_paused = is_paused,
            TotalRole::Count { ref filter } => match record.meets(filter) {
                Some(false) => {}
                Some(true) => running_total.balance.add(Decimal::from(1)),
                None => running_total.balance = unknown,
            },
            TotalRole::Sum { column, prefix, ref filter } => match record.meets(filter) {
                Some(false) => {}
                Some(true) if let Some(amount) = record.addend(column, prefix) => running_total.balance.add(amount),
                _ => running_total.balance = unknown,
            },
            TotalRole::Open => self.open(index),
            TotalRole::Close if running_total.is_in_header == Some(true) => {}
            TotalRole::Close | TotalRole::Reset => self.end_scope(index),
            TotalRole::Remember { column } => {
                running_total.balance =
                    if running_total.remembered.read(record, column) { Balance::Remembered } else { unknown };
            }
            TotalRole::Declare { column } if !running_total.declared.read(record, column) => {}
            TotalRole::Declare { .. } if running_total.is_in_header == Some(true) => {
                running_total.pending = Some(Pending { place: self.place, is_record_invalid: false });
            }
            TotalRole::Declare { .. } => {
                return running_total.mismatch().map(|message| (running_total.total.rule, message));
            }
        }
        None
    }

    /// Notes that the record at this index has a finding, so that it counts as invalid only once.
    pub fn mark_invalid(&mut self, record: u64) {
        let pending = self.running.iter_mut().filter_map(|running_total| running_total.pending.as_mut());
        pending.filter(|pending| pending.place.record == record).for_each(|pending| pending.is_record_invalid = true);
    }

    pub fn end_file(&mut self) {
        (0..self.running.len()).for_each(|index| self.end_scope(index));
    }

    /// A header ends the scope of the header before it.
    fn open(&mut self, index: usize) {
        let running_total = &mut self.running[index];
        if let (None, TotalPosition::Unknown { operands, is_listed_first }) =
            (running_total.is_in_header, &running_total.total.position)
        {
            let has_operands = operands.iter().any(|&record_type| self.has_seen[record_type]);
            running_total.is_in_header = Some(!has_operands && (*is_listed_first || self.place.record == 0));
        }
        if running_total.is_in_header == Some(true) && running_total.has_opened {
            self.end_scope(index);
        }
        self.running[index].has_opened = true;
    }

    fn end_scope(&mut self, index: usize) {
        let running_total = &mut self.running[index];
        let wrong = running_total.pending.take().and_then(|pending| Some((pending, running_total.mismatch()?)));
        running_total.balance = Balance::default();
        (running_total.has_opened, running_total.is_paused) = (false, false);
        if let Some((Pending { place, is_record_invalid }, message)) = wrong {
            let rule = running_total.total.rule;
            let invalidates = !is_record_invalid && !rule.warning;
            self.header_faults.push(HeaderFault { place, rule, message, invalidates });
            if invalidates {
                self.mark_invalid(place.record);
            }
        }
    }
}

impl RunningTotal<'_> {
    /// What is wrong with the stated total, if anything.
    fn mismatch(&self) -> Option<String> {
        let Self { total, declared, balance, remembered, .. } = self;
        // A number is shown as parsed, because `123.45` is clearer than `0000012345`.
        let show = |declared: &SavedValue| {
            let text =
                if let Some(Value::Number(number)) = declared.value { &number.to_string() } else { &declared.text };
            shown(text, total.sensitive || declared.masking.hides(text))
        };
        let agree = |other: &SavedValue| {
            let order = declared.value.zip(other.value).and_then(|(a, b)| a.order(&b));
            order.map_or(declared.text == other.text, |order| order.is_eq())
        };
        let actual = match balance {
            Balance::InvalidOperand => return None,
            // An empty optional value skips this rule like every other.
            _ if declared.text.is_empty() => return None,
            Balance::Remembered if agree(remembered) => return None,
            Balance::Remembered => show(remembered),
            Balance::Sum(_) if total.copies_value => "missing, as there is no such record".to_owned(),
            Balance::Sum(sum) => match total.reduce(*sum) {
                Some(total) if matches!(declared.value, Some(Value::Number(number)) if number == total) => return None,
                reduced => shown(&reduced.unwrap_or(*sum).to_string(), total.sensitive),
            },
            Balance::UnreadableOperand => "unknown, as a value in it cannot be read".to_owned(),
            Balance::Overflowed => "more than 38 digits long".to_owned(),
        };
        Some(format!("the file states {}, but {} is {actual}", show(declared), total.description))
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
