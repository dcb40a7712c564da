//! Which columns an output has, and what fills them.

use indexmap::IndexSet;

use crate::profile::table::{Table, TypeLayout};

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
}

impl<'a> OutputLayout<'a> {
    pub fn new(table: &'a Table) -> Self {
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
        Self { table, sources: table.types.iter().map(sources).collect(), names: names.iter().copied().collect() }
    }
}
