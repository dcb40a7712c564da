//! Copies a SQLite ledger into PostgreSQL. The tables have the same columns on both.

use std::ops::ControlFlow;
use std::path::Path;

use super::database::{Database, Statement};
use super::error::{LedgerError, Result};
use super::sqlite::SqliteConnection;
use super::store::Ledger;
use super::value::Row;

const ROWS_PER_ROUND_TRIP: usize = 200;

impl Ledger {
    /// Copies all or nothing, and returns the number of deliveries.
    pub fn import(&self, path: &Path) -> Result<usize> {
        let file = SqliteConnection::open_or_empty(path)?;
        file.verify()?;
        <dyn Database>::transaction(&file, |source| {
            let sql = "SELECT name, (SELECT count(*) FROM pragma_table_info(own.name)) FROM sqlite_schema AS own
                       WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
            let tables = source.rows(sql, &[], |row| Ok((row.take::<String>()?, row.take::<u32>()?)))?;
            self.transaction(|target| {
                // Reading the file can be slow, and nobody waits for these locks but a daemon that started too soon.
                target.execute("SET LOCAL idle_in_transaction_session_timeout = 0", &[])?;
                tables.iter().try_for_each(|(table, columns)| copy_table(source, target, table, *columns))?;
                let sql =
                    "SELECT setval(pg_get_serial_sequence('deliveries', 'sequence'), max(sequence)) FROM deliveries";
                target.execute(sql, &[])?;
                target.execute("ANALYZE deliveries", &[])
            })
        })?;
        self.count("SELECT count(*) FROM deliveries", &[])
    }
}

fn copy_table(source: &dyn Database, target: &dyn Database, table: &str, columns: u32) -> Result<()> {
    let quoted = format!("\"{}\"", table.replace('"', "\"\""));
    target.execute(&format!("LOCK TABLE {quoted} IN EXCLUSIVE MODE"), &[])?;
    if target.row(&format!("SELECT 1 FROM {quoted} LIMIT 1"), &[], |_| Ok(()))?.is_some() {
        return Err(LedgerError::NotEmpty(table.replace('_', " ")));
    }
    let insert = format!("INSERT INTO {quoted} VALUES ({})", vec!["?"; columns as usize].join(", "));
    let mut batch = Vec::new();
    source.visit_rows(&Statement::new(&format!("SELECT * FROM {quoted}"), &[]), &mut |Row(values)| {
        batch.push(Statement { sql: &insert, values: values.collect() });
        if batch.len() == ROWS_PER_ROUND_TRIP {
            target.execute_all(&std::mem::take(&mut batch))?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    target.execute_all(&batch).map(drop)
}
