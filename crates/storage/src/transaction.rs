//! Statements that take effect together or not at all.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt, TryFutureExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    Any, Describe, Either, Execute, Executor, SqlStr,
    any::{AnyArguments, AnyRow, AnyStatement, AnyTypeInfo},
};
use tokio::{runtime::Handle, sync::OwnedMutexGuard};

use crate::{
    connections::{ANSWER_TIMEOUT, Checkout, Connections},
    database::Output,
};

/// A transaction, from [`Storage::lock`](crate::Storage::lock). Give `&mut transaction` to a sqlx
/// query. Dropping it rolls it back.
///
/// PostgreSQL ends one that is idle for 5 s, so wait for nothing else while you hold it.
pub struct Transaction {
    /// `None` once the connection is lost.
    checkout: Option<Checkout>,
    /// A single statement on SQLite needs no `BEGIN`.
    has_begun: bool,
    pub(crate) answer_timeout: Duration,
    /// Keeps this process's other transactions with the same key waiting.
    pub(crate) turn: Option<OwnedMutexGuard<()>>,
}

impl Transaction {
    pub(crate) async fn begin(
        connections: &Arc<Connections>,
        begin: Option<&'static str>,
    ) -> sqlx::Result<Self> {
        Ok(Self {
            checkout: Some(connections.acquire(begin).await?),
            has_begun: begin.is_some(),
            answer_timeout: ANSWER_TIMEOUT,
            turn: None,
        })
    }

    /// Makes the changes durable. If the connection is lost meanwhile, this fails even though they
    /// may have been committed.
    pub async fn commit(mut self) -> sqlx::Result<()> {
        let checkout = self.checkout.take().ok_or_else(lost)?;
        checkout.release(self.has_begun.then_some("COMMIT")).await
    }

    pub(crate) async fn run(&mut self, statement: Statement) -> sqlx::Result<Vec<Output>> {
        let checkout = self.checkout.as_mut().ok_or_else(lost)?;
        let outcome = checkout.run(statement.sql, statement.arguments, self.answer_timeout).await;
        if let Err(sqlx::Error::Io(_)) = outcome {
            self.checkout = None;
        }
        outcome
    }
}

fn lost() -> sqlx::Error {
    std::io::Error::new(std::io::ErrorKind::NotConnected, "the connection was lost").into()
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // Closing the connection would roll back too, but a new one is costly.
        if let (Some(checkout), Ok(runtime)) = (self.checkout.take(), Handle::try_current()) {
            runtime.spawn(checkout.release(self.has_begun.then_some("ROLLBACK")));
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

impl<'c> Executor<'c> for &'c mut Transaction {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Output>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let statement = Statement::of(query);
        all_outputs(async move { self.run(statement?).await })
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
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
        'c: 'e,
    {
        Box::pin(async move {
            self.checkout.as_mut().ok_or_else(lost)?.connection.prepare_with(sql, parameters).await
        })
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Any>>>
    where
        'c: 'e,
    {
        Box::pin(
            async move { self.checkout.as_mut().ok_or_else(lost)?.connection.describe(sql).await },
        )
    }
}

/// A query, taken apart.
pub(crate) struct Statement {
    pub(crate) sql: SqlStr,
    arguments: Option<AnyArguments>,
}

impl Statement {
    pub(crate) fn of<'q>(mut query: impl Execute<'q, Any>) -> sqlx::Result<Self> {
        let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
        Ok(Self { sql: query.sql(), arguments })
    }
}

pub(crate) fn all_outputs<'e>(
    run: impl Future<Output = sqlx::Result<Vec<Output>>> + Send + 'e,
) -> BoxStream<'e, sqlx::Result<Output>> {
    run.map_ok(|outputs| stream::iter(outputs).map(Ok)).try_flatten_stream().boxed()
}

pub(crate) fn first_row<'e>(
    run: impl Future<Output = sqlx::Result<Vec<Output>>> + Send + 'e,
) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>> {
    run.map_ok(|outputs| outputs.into_iter().find_map(Either::right)).boxed()
}
