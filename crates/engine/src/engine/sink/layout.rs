//! Which columns an output has, and what fills them.

use indexmap::IndexSet;
use jiff::civil::Date;

use crate::profile::table::{Table, TypeLayout};
use crate::rules::output_type::OutputType;

/// The column that carries a record's type, where there are several.
const TYPE_COLUMN: &str = "$record";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnSource {
    /// The record's column at this index.
    Column(usize),
    TypeName,
    /// Only other record types have the column.
    Absent,
}

pub struct OutputLayout<'a> {
    pub table: &'a Table,
    pub names: Vec<&'a str>,
    /// For each record type, what fills each of the columns in `names`.
    pub sources: Vec<Vec<ColumnSource>>,
    pub today: Date,
}

impl<'a> OutputLayout<'a> {
    pub fn new(table: &'a Table, today: Date) -> Self {
        let columns_of = |layout: &'a TypeLayout| {
            let columns = layout.output_order.iter();
            let columns =
                columns.map(|&index| (layout.record.columns[index].name.as_str(), ColumnSource::Column(index)));
            table.has_record_types.then_some((TYPE_COLUMN, ColumnSource::TypeName)).into_iter().chain(columns)
        };
        let names: IndexSet<_> = table.types.iter().flat_map(columns_of).map(|(name, _)| name).collect();
        let sources = |layout| {
            let mut sources = vec![ColumnSource::Absent; names.len()];
            for (position, source) in
                columns_of(layout).filter_map(|(name, source)| Some((names.get_index_of(name)?, source)))
            {
                sources[position] = source;
            }
            sources
        };
        Self {
            table,
            today,
            sources: table.types.iter().map(sources).collect(),
            names: names.iter().copied().collect(),
        }
    }

    /// The type of the column at `position`. It is text where record types disagree about it.
    pub fn output_type(&self, position: usize) -> OutputType {
        let mut types =
            self.table.types.iter().zip(&self.sources).filter_map(|(layout, sources)| match sources[position] {
                ColumnSource::Column(index) => Some(layout.record.columns[index].output_type),
                ColumnSource::TypeName | ColumnSource::Absent => None,
            });
        let first = types.next().unwrap_or_default();
        if types.all(|other| other == first) { first } else { OutputType::Text }
    }
}
