//! Runs each statement or transaction on a connection that suits it.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::{future::BoxFuture, stream::BoxStream};
use sqlx::{
    Any, Describe, Execute, Executor, SqlStr,
    any::{AnyRow, AnyStatement, AnyTypeInfo},
};
use tokio::{sync::Mutex as Queue, time::Instant};

use crate::{
    connections::Connections,
    database::{Database, Output},
    lock,
    transaction::{Statement, Transaction, all_outputs, first_row},
    within,
};

const READERS: usize = 4;
const POSTGRES_WRITERS: usize = 6;

/// On PostgreSQL even a single statement has a transaction, and nothing outlasts one. That keeps it
/// on one server connection behind a pooler, and has the server let go of a vanished client's locks.
///
/// At an isolation level above `READ COMMITTED`, the snapshot would date from before a lock was
/// granted.
const POSTGRES_BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SET LOCAL statement_timeout = '8s'";

/// The wait for a lock is short, so that a vanished client leaves the queue before its turn comes.
const POSTGRES_BEGIN_LOCK: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SET LOCAL statement_timeout = '8s';
    SET LOCAL lock_timeout = '2s'";
const POSTGRES_LOCK: &str = "SELECT set_config('lock_timeout', '0', true)
    FROM pg_advisory_xact_lock(hashtextextended($1, 0))";
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Ends the session that holds a lock while it waits for its client. The server's own timeout does
/// not cover one whose client vanished in the middle of a statement or of its result.
const POSTGRES_EVICT: &str = "SELECT pg_terminate_backend(pid)
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
      AND (classid::bigint << 32 | objid::bigint) = hashtextextended($1, 0)
      AND datname = current_database() AND usename = current_user
      AND wait_event_type = 'Client' AND state_change < now() - interval '6 seconds'";

/// The connections of a [`Storage`](crate::Storage). Give `&Pool` to a sqlx query.
///
/// A statement is committed before any of its rows is returned. One that begins with `SELECT` has
/// connections of its own, so it never waits behind a writer.
pub struct Pool {
    pub(crate) database: Arc<Database>,
    readers: Arc<Connections>,
    writers: Arc<Connections>,
    /// Transactions with one key queue here, so that they take one connection between them.
    queues: Mutex<HashMap<String, Weak<Queue<()>>>>,
}

impl Pool {
    pub(crate) fn new(database: Database) -> Self {
        let database = Arc::new(database);
        // SQLite has one writer. Queueing for one connection is fair, and its busy handler is not.
        let writers = if database.is_postgres() { POSTGRES_WRITERS } else { 1 };
        Self {
            readers: Connections::new(&database, READERS),
            writers: Connections::new(&database, writers),
            database,
            queues: Mutex::default(),
        }
    }

    /// Begins a transaction that excludes all others with the same `key`, in any process.
    pub(crate) async fn lock(&self, key: &str, timeout: Duration) -> sqlx::Result<Transaction> {
        let deadline = Instant::now() + timeout;
        let turn = within(timeout, async { Ok(self.queue(key).lock_owned().await) }).await?;
        let mut transaction = if self.database.is_postgres() {
            // PostgreSQL's text cannot hold a NUL.
            self.advisory_lock(&key.escape_debug().to_string(), deadline).await?
        } else {
            Transaction::begin(&self.writers, Some("BEGIN IMMEDIATE")).await?
        };
        transaction.turn = Some(turn);
        Ok(transaction)
    }

    fn queue(&self, key: &str) -> Arc<Queue<()>> {
        let mut queues = lock(&self.queues);
        if let Some(queue) = queues.get(key).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::default();
        queues.insert(key.to_owned(), Arc::downgrade(&queue));
        queue
    }

    async fn advisory_lock(&self, key: &str, deadline: Instant) -> sqlx::Result<Transaction> {
        loop {
            let mut transaction =
                Transaction::begin(&self.writers, Some(POSTGRES_BEGIN_LOCK)).await?;
            match sqlx::query(POSTGRES_LOCK).bind(key).execute(&mut transaction).await {
                Err(sqlx::Error::Database(error))
                    if error.code().as_deref() == Some(LOCK_NOT_AVAILABLE)
                        && Instant::now() < deadline => {}
                outcome => return outcome.map(|_| transaction),
            }
            drop(transaction);
            if let Err(cause) = sqlx::query(POSTGRES_EVICT).bind(key).execute(self).await {
                tracing::warn!(%cause, "cannot look for a stalled holder of a lock");
            }
        }
    }

    async fn begin_for(&self, sql: &SqlStr) -> sqlx::Result<Transaction> {
        let verb = sql.as_str().trim_start().get(.."SELECT".len());
        let is_read = verb.is_some_and(|verb| verb.eq_ignore_ascii_case("SELECT"));
        let connections = if is_read { &self.readers } else { &self.writers };
        Transaction::begin(connections, self.database.is_postgres().then_some(POSTGRES_BEGIN)).await
    }

    async fn run(&self, statement: Statement) -> sqlx::Result<Vec<Output>> {
        let mut transaction = self.begin_for(&statement.sql).await?;
        let outputs = transaction.run(statement).await?;
        transaction.commit().await?;
        Ok(outputs)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({})", self.database)
    }
}

impl<'p> Executor<'p> for &'p Pool {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Output>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let statement = Statement::of(query);
        all_outputs(async move { self.run(statement?).await })
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let statement = Statement::of(query);
        first_row(async move { self.run(statement?).await })
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'p: 'e,
    {
        Box::pin(async move { self.begin_for(&sql).await?.prepare_with(sql, parameters).await })
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Any>>>
    where
        'p: 'e,
    {
        Box::pin(async move { self.begin_for(&sql).await?.describe(sql).await })
    }
}
