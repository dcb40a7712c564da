//! Creates the tables, and migrates them.

use super::connection::Connection;
use crate::ledger::database::Database;
use crate::ledger::error::{LedgerError, Result};
use crate::ledger::value::Row;

/// Schema version `n` is the result of the first `n` migrations. A released migration never changes.
const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];

/// The key of the advisory lock under which hosts that start together migrate one after the other: "intaked" in ASCII.
const MIGRATION_LOCK: i64 = 0x69_6e74_616b_6564;

/// Fails if the database cannot hold this version's ledger. Returns the version of its schema.
pub fn verify(connection: &Connection) -> Result<usize> {
    let database: &dyn Database = connection;
    let refuse =
        |cause: &str| Err(LedgerError::LogIn { ledger: connection.ledger().to_owned(), cause: cause.to_owned() });
    let sql = "SELECT current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII'),
                      EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema AND tablename = 'migrations'),
                      coalesce(has_schema_privilege(current_schema, 'CREATE'), false)";
    let facts = database.row(sql, &[], |row| Ok((row.take()?, row.take()?, row.take()?)))?;
    let version = match facts.unwrap_or_default() {
        (false, _, _) => return refuse("the database's encoding must be UTF8, to hold any file's name"),
        (_, false, false) => return refuse("the user may not create tables; make it the database's owner"),
        (_, false, true) => 0,
        (_, true, _) => database.row("SELECT count(*) FROM migrations", &[], Row::take::<u64>)?.unwrap_or(0) as usize,
    };
    if version > MIGRATIONS.len() { Err(LedgerError::TooNew(connection.ledger().to_owned())) } else { Ok(version) }
}

pub fn migrate(connection: &Connection) -> Result<()> {
    if verify(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    <dyn Database>::transaction(connection, |database| {
        connection.run_script(&format!(
            "SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
             CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)"
        ))?;
        for (version, migration) in (1_u64..).zip(MIGRATIONS).skip(verify(connection)?) {
            connection.run_script(migration)?;
            database.execute("INSERT INTO migrations VALUES (?)", &[&version])?;
        }
        Ok(())
    })
}
