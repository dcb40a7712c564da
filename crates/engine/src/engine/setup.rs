//! What every thread needs to know about the pass over a table.

use std::sync::atomic::{AtomicBool, Ordering};

use jiff::civil::Date;

use super::collector::SharedBudget;
use super::rejected::Selection;
use crate::format::mislabel::Utf8Evidence;
use crate::profile::table::{FieldLayout, Table, TypeLayout};
use crate::rules::fault::Budget;
use crate::rules::record::{Actions, ColumnUse};
use crate::rules::reference::TargetKeys;
use crate::rules::screen::Screen;
use crate::rules::value::ValueType;

pub struct Setup<'a> {
    pub table: &'a Table,
    pub today: Date,
    pub selection: Option<Selection<'a>>,
    /// Set if some column has `toUTF8`. Non-ASCII values in the other columns are then noted here.
    pub utf8_evidence: Option<&'a Utf8Evidence>,
    /// In a set, one for each reference.
    pub target_keys: &'a [TargetKeys],
    /// The indexes of the record type and the column whose first value the caller wants.
    pub first_value_column: Option<(usize, usize)>,
    /// How many times the usual number of cells a batch may have.
    pub batch_scale: usize,
    pub budget: SharedBudget,
    /// While rejected rows are being written, every finding needs its message, even beyond the report's limit.
    pub writes_rejected: AtomicBool,
    /// One for each record type.
    pub types: Vec<TypeSetup<'a>>,
}

/// A reader can test a row's screens as it finds the row, and leave out the cells that nothing else reads.
pub struct TypeSetup<'a> {
    /// One for each column.
    pub uses: Vec<ColumnUse>,
    /// For each column that has a screen and no actions: where its field starts, and the screen.
    pub screens: Vec<(usize, &'a Screen)>,
    /// Those of the screened columns that something reads: each one's index, and where its field starts.
    pub screened_and_read: Vec<(usize, usize)>,
    /// The other columns, each with its index.
    pub unscreened: Vec<(usize, &'a FieldLayout)>,
}

impl<'a> Setup<'a> {
    /// A setup that checks every record, and writes no rejected rows.
    pub fn new(table: &'a Table, today: Date, has_output: bool, first_value_column: Option<(usize, usize)>) -> Self {
        let needs_all_cells = has_output || table.mends_utf8();
        let type_setup = |(index, layout)| {
            let wanted = first_value_column.filter(|(record_type, _)| *record_type == index);
            TypeSetup::new(layout, needs_all_cells, wanted.map(|(_, column)| column))
        };
        Self {
            table,
            today,
            selection: None,
            utf8_evidence: None,
            target_keys: &[],
            first_value_column,
            batch_scale: 1,
            budget: SharedBudget::new(),
            writes_rejected: false.into(),
            types: table.types.iter().enumerate().map(type_setup).collect(),
        }
    }

    pub fn budget(&self) -> Budget {
        let budget = self.budget.get();
        if self.writes_rejected.load(Ordering::Relaxed) { Budget { findings: usize::MAX, ..budget } } else { budget }
    }

    /// Whether a record needs no more work once each of its values has passed its screen.
    pub fn needs_only_screens(&self) -> bool {
        let TypeSetup { screened_and_read, unscreened, .. } = &self.types[0];
        let has_only_screens = !self.table.has_record_types && screened_and_read.is_empty() && unscreened.is_empty();
        has_only_screens && self.selection.is_none() && !self.table.has_ordered_rules()
    }
}

impl<'a> TypeSetup<'a> {
    fn new(
        TypeLayout { record, roles, fields, .. }: &'a TypeLayout,
        needs_all_cells: bool,
        wanted_column: Option<usize>,
    ) -> Self {
        let mut readers = vec![0; fields.len()];
        let keys = (record.key.iter())
            .chain(record.references.iter().map(|reference| &reference.key))
            .chain(record.targets.iter().map(|target| &target.key));
        let read_columns = (record.actions.iter().flat_map(Actions::fields))
            .chain(record.checks.iter().flat_map(|check| check.columns()))
            .chain(keys.flat_map(|key| key.columns.iter().copied()))
            .chain(roles.iter().flat_map(|(_, role)| role.columns()))
            .chain(wanted_column);
        read_columns.for_each(|index| readers[index] += 1);

        let mut setup =
            Self { uses: Vec::new(), screens: Vec::new(), screened_and_read: Vec::new(), unscreened: Vec::new() };
        for (index, field) in fields.iter().enumerate() {
            let (rules, screen) = (&record.columns[index].rules, &record.screens[index]);
            let is_screened = screen.can_pass() && record.actions[index].is_empty() && !field.span.is_empty();
            if is_screened {
                setup.screens.push((field.span.start, screen));
                if needs_all_cells || readers[index] > 0 || rules.sensitive {
                    setup.screened_and_read.push((index, field.span.start));
                }
            } else {
                setup.unscreened.push((index, field));
            }
            // A screen passes a value without parsing it.
            let parses = readers[index] + usize::from(!screen.can_pass());
            let keeps_values = parses > 1 && !matches!(rules.value_type, ValueType::String);
            setup.uses.push(ColumnUse { is_screened, keeps_values });
        }
        setup
    }
}
