//! One connection to the server. The client library is asynchronous, which lets every call have a time limit,
//! and lets many statements go in one round trip. The calling thread drives it, so no call may be made on one of
//! tokio's own threads.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::select_ok;
use futures_util::{FutureExt, TryStreamExt};
use intaked_engine::report::escape::printable;
use regex::{Captures, Regex};
use scopeguard::ScopeGuard;
use tokio::runtime::Runtime;
use tokio_postgres::Client;
use tokio_postgres::error::{DbError, Severity, SqlState};

use super::login;
use crate::config::Cluster;
use crate::ledger::database::{Database, RowVisitor, Statement};
use crate::ledger::error::{LedgerError, Result};
use crate::ledger::value::Row;

/// Searches vary in their conditions, so the prepared statements are forgotten when there are this many.
const MAX_PREPARED: usize = 200;

/// How much earlier each server in the URL is tried than the next.
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Connection {
    client: Client,
    /// Dropping a runtime would wait for its threads, which is not allowed on a thread of another runtime.
    runtime: ScopeGuard<Runtime, fn(Runtime)>,
    prepared: RefCell<HashMap<String, tokio_postgres::Statement>>,
    /// The ledger's name in messages.
    ledger: String,
    timeout: Duration,
    is_broken: Cell<bool>,
}

impl Connection {
    pub fn open(cluster: &Cluster, timeout: Duration) -> Result<Self> {
        let ledger = cluster.ledger_name();
        let (servers, tls) = login::credentials(cluster)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let runtime = scopeguard::guard(runtime, Runtime::shutdown_background as fn(_));
        // The library would try the servers one by one, and wait for ever for one that is frozen.
        let attempts = (0..).zip(&servers).map(|(position, server)| {
            let tls = tls.clone();
            Box::pin(async move {
                if position > 0 {
                    tokio::time::sleep(HEAD_START * position).await;
                }
                server.connect(tls).await
            })
        });
        let limit = short_timeout(cluster).min(timeout);
        let first_success =
            async { tokio::time::timeout(limit, select_ok(attempts)).await.map(|first| first.map(|(first, _)| first)) };
        let connected = runtime.block_on(first_success);
        let (client, socket) = connected.map_err(|_| timed_out(&ledger, limit))?.map_err(|error| {
            let (ledger, cause) = (ledger.clone(), describe(&error));
            if may_pass(&error) {
                LedgerError::Unreachable { ledger, cause }
            } else {
                LedgerError::LogIn { ledger, cause }
            }
        })?;
        runtime.spawn(socket);
        let connection =
            Self { client, runtime, prepared: RefCell::default(), ledger, timeout, is_broken: false.into() };
        // A host that freezes must not keep its locks. A commit must be durable, because a work entry is deleted
        // as soon as its delivery is committed. The fence needs each statement to see the latest epoch. A
        // statement that waits for a lock would outlive this client's timeout and its socket, and hold a connection.
        connection.run_script(&format!(
            "SET idle_in_transaction_session_timeout = {};
             SET statement_timeout = {};
             SET default_transaction_isolation = 'read committed';
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            cluster.lease.as_millis(),
            (timeout + Duration::from_secs(1)).as_millis()
        ))?;
        Ok(connection)
    }

    pub fn ledger(&self) -> &str {
        &self.ledger
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.get()
    }

    pub fn answers(&mut self, cluster: &Cluster) -> bool {
        let timeout = self.timeout;
        self.timeout = short_timeout(cluster).min(timeout);
        let answers = self.run_script("").is_ok();
        self.timeout = timeout;
        answers
    }

    /// Runs statements that have no parameters, and are written for PostgreSQL.
    pub fn run_script(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let ledger = || self.ledger.clone();
        if self.is_broken() {
            return Err(LedgerError::Unreachable { ledger: ledger(), cause: "the connection is closed".into() });
        }
        let error = match self.runtime.block_on(async { tokio::time::timeout(self.timeout, call).await }) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if self.client.is_closed() || ends_session(&error) => {
                LedgerError::Unreachable { ledger: ledger(), cause: describe(&error) }
            }
            Ok(Err(error)) => return Err(LedgerError::Statement { ledger: ledger(), cause: describe(&error) }),
            Err(_) => timed_out(&self.ledger, self.timeout),
        };
        self.is_broken.set(true);
        Err(error)
    }

    fn prepare(&self, sql: &str) -> Result<tokio_postgres::Statement> {
        let mut prepared = self.prepared.borrow_mut();
        if let Some(statement) = prepared.get(sql) {
            return Ok(statement.clone());
        } else if prepared.len() >= MAX_PREPARED {
            prepared.clear();
        }
        let statement = self.wait(self.client.prepare(&from_sqlite(sql)))?;
        prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Database for Connection {
    fn execute_all(&self, statements: &[Statement<'_>]) -> Result<Vec<usize>> {
        let prepared = statements.iter().map(|statement| self.prepare(statement.sql)).collect::<Result<Vec<_>>>()?;
        self.wait(async {
            let mut calls = Vec::new();
            for (prepared, statement) in prepared.iter().zip(statements) {
                // The library queues a request when its future is first polled. No answer can come before the
                // first await, so the future is ready only if it has failed.
                let mut call = Box::pin(self.client.execute_raw(prepared, &statement.values));
                call.as_mut().now_or_never().transpose()?;
                calls.push(call);
            }
            let mut counts = Vec::new();
            for call in calls {
                counts.push(call.await? as usize);
            }
            Ok(counts)
        })
    }

    fn visit_rows(&self, statement: &Statement<'_>, visit: RowVisitor<'_>) -> Result<()> {
        let prepared = self.prepare(statement.sql)?;
        self.wait(async {
            let mut rows = pin!(self.client.query_raw(&prepared, &statement.values).await?);
            while let Some(row) = rows.try_next().await? {
                let values = (0..row.len()).map(|column| row.try_get(column)).collect::<Result<Vec<_>, _>>()?;
                match visit(Row(values.into_iter())) {
                    Ok(flow) if flow.is_continue() => {}
                    ended => return Ok(ended.map(drop)),
                }
            }
            Ok(Ok(()))
        })?
    }

    fn begin(&self) -> Result<()> {
        self.run_script("BEGIN")
    }
}

/// Numbers the parameters as PostgreSQL wants them, and drops the words that only choose one of SQLite's indexes.
fn from_sqlite(sql: &str) -> String {
    static SQLITE_ONLY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\?(\d*)|INDEXED BY \w+|NOT INDEXED|COLLATE NOCASE").expect("it is valid"));
    let mut count = 0;
    let replace = |found: &Captures<'_>| match found.get(1).map(|number| number.as_str()) {
        Some("") => {
            count += 1;
            format!("${count}")
        }
        Some(number) => format!("${number}"),
        None => String::new(),
    };
    SQLITE_ONLY.replace_all(sql, replace).into_owned()
}

/// The time limit for what a healthy server does at once.
fn short_timeout(cluster: &Cluster) -> Duration {
    cluster.lease.max(Duration::from_secs(5))
}

fn timed_out(ledger: &str, timeout: Duration) -> LedgerError {
    let cause = format!("it has not answered for {}", humantime::format_duration(timeout));
    LedgerError::Unreachable { ledger: ledger.to_owned(), cause }
}

fn ends_session(error: &tokio_postgres::Error) -> bool {
    let severity = error.as_db_error().and_then(DbError::parsed_severity);
    error.is_closed() || matches!(severity, Some(Severity::Fatal | Severity::Panic))
}

/// Whether a failure to connect may end without anybody mending the set-up.
fn may_pass(error: &tokio_postgres::Error) -> bool {
    match (error.code(), error.source().and_then(|source| source.downcast_ref::<io::Error>())) {
        // Class 28 is for failed log-ins.
        (Some(code), _) => !code.code().starts_with("28") && *code != SqlState::INVALID_CATALOG_NAME,
        // rustls reports a refused certificate as invalid data.
        (None, Some(error)) => error.kind() != io::ErrorKind::InvalidData,
        (None, None) => error.is_closed(),
    }
}

/// The server's details are left out, as they can quote a row.
fn describe(error: &tokio_postgres::Error) -> String {
    let text = match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    };
    printable(&text).into_owned()
}
