//! What the queries need of a database. Each query is written once, in SQL that both databases understand, with
//! SQLite's `?` and `?1` for parameters. PostgreSQL's connection drops SQLite's hints for its planner.

use std::ops::ControlFlow;

use super::error::Result;
use super::value::{Params, Row, SqlValue};

/// A statement with the values of its parameters.
pub struct Statement<'a> {
    pub sql: &'a str,
    pub values: Vec<SqlValue>,
}

impl<'a> Statement<'a> {
    pub fn new(sql: &'a str, params: Params<'_>) -> Self {
        Self { sql, values: params.iter().map(|param| param.to_sql()).collect() }
    }
}

pub type RowVisitor<'a> = &'a mut dyn FnMut(Row) -> Result<ControlFlow<()>>;

/// One connection.
pub trait Database {
    /// Runs the statements in order, and returns how many rows each has changed. A server gets them all at
    /// once. After an error, the transaction must be rolled back.
    fn execute_all(&self, statements: &[Statement<'_>]) -> Result<Vec<usize>>;

    /// Calls `visit` with each row of the result, until it breaks. `visit` must not use this connection.
    fn visit_rows(&self, statement: &Statement<'_>, visit: RowVisitor<'_>) -> Result<()>;

    /// Begins a transaction that will write.
    fn begin(&self) -> Result<()>;
}

impl dyn Database + '_ {
    /// Returns the number of rows that changed.
    pub fn execute(&self, sql: &str, params: Params<'_>) -> Result<usize> {
        Ok(self.execute_all(&[Statement::new(sql, params)])?.into_iter().sum())
    }

    /// The first value that `read` makes of a row.
    pub fn find<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        mut read: impl FnMut(&mut Row) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut found = None;
        self.visit_rows(&Statement::new(sql, params), &mut |mut row| {
            found = read(&mut row)?;
            Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(found)
    }

    /// The first row of a result.
    pub fn row<T>(&self, sql: &str, params: Params<'_>, read: impl Fn(&mut Row) -> Result<T>) -> Result<Option<T>> {
        self.find(sql, params, |row| read(row).map(Some))
    }

    pub fn rows<T>(&self, sql: &str, params: Params<'_>, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.visit_rows(&Statement::new(sql, params), &mut |mut row| {
            rows.push(read(&mut row)?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(rows)
    }

    /// Commits what `work` does, unless it fails.
    pub fn transaction<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.begin()?;
        let roll_back = scopeguard::guard((), |()| _ = self.execute("ROLLBACK", &[]));
        let result = work(self)?;
        self.execute("COMMIT", &[])?;
        scopeguard::ScopeGuard::into_inner(roll_back);
        Ok(result)
    }
}
