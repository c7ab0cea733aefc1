//! A bounded set of connections that gives up on silent ones.
//!
//! sqlx's own pool waits without limit for a connection that it takes back, so after a failover
//! each silent one would keep its place for as long as TCP retransmits.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use sqlx::{SqlSafeStr, SqlStr, any::AnyArguments};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout_at},
};

use crate::{
    database::{Connection, Database, Output, run},
    lock, within,
};

/// How long a statement waits for its turn, and for a database that is restarting.
pub(crate) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long PostgreSQL may take to answer. It ends a slow statement itself before that.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an idle connection has to show that it still works.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Connections {
    database: Arc<Database>,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

/// A connection in use. Dropping it closes the connection, and makes room for a new one.
pub(crate) struct Checkout {
    pub(crate) connection: Connection,
    home: Arc<Connections>,
    _permit: OwnedSemaphorePermit,
}

impl Connections {
    pub(crate) fn new(database: &Arc<Database>, size: usize) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size));
        Arc::new(Self { database: Arc::clone(database), permits, idle: Mutex::default() })
    }

    /// A connection on which `begin` has run. Beginning changes nothing, so it can be tried again on
    /// a new connection, and a caller never sees that an idle one had died.
    pub(crate) async fn acquire(
        self: &Arc<Self>,
        begin: Option<&'static str>,
    ) -> sqlx::Result<Checkout> {
        let deadline = Instant::now() + ACQUIRE_TIMEOUT;
        let permit = timeout_at(deadline, Arc::clone(&self.permits).acquire_owned()).await;
        let permit = permit.or(Err(sqlx::Error::PoolTimedOut))?.expect("it is never closed");
        let checkout =
            |connection| Checkout { connection, home: Arc::clone(self), _permit: permit };

        let idle = lock(&self.idle).pop();
        if let Some(idle) = idle {
            match self.begin(idle, begin, PROBE_TIMEOUT).await {
                Ok(connection) => return Ok(checkout(connection)),
                Err(cause) if !self.database.is_postgres() => return Err(cause),
                Err(cause) => {
                    tracing::info!(%cause, "a database connection is lost; making another")
                }
            }
            // Whatever ended it has probably ended the others, and each would cost another wait.
            lock(&self.idle).clear();
        }
        loop {
            let fresh =
                async { self.begin(self.database.connect().await?, begin, ANSWER_TIMEOUT).await };
            match fresh.await {
                Err(cause) if is_transient(&cause) && Instant::now() < deadline => {
                    sleep(RECONNECT_PAUSE).await;
                }
                outcome => return outcome.map(checkout),
            }
        }
    }

    async fn begin(
        &self,
        mut connection: Connection,
        begin: Option<&'static str>,
        timeout: Duration,
    ) -> sqlx::Result<Connection> {
        if let Some(begin) = begin {
            self.answer(timeout, run(&mut connection, begin.into_sql_str(), None)).await?;
        }
        Ok(connection)
    }

    /// Waits for the database. A file cannot fall silent, so SQLite has all the time it needs.
    async fn answer<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        if self.database.is_postgres() { within(timeout, work).await } else { work.await }
    }
}

impl Checkout {
    pub(crate) async fn run(
        &mut self,
        sql: SqlStr,
        arguments: Option<AnyArguments>,
        timeout: Duration,
    ) -> sqlx::Result<Vec<Output>> {
        self.home.answer(timeout, run(&mut self.connection, sql, arguments)).await
    }

    /// Runs the statement that ends a transaction, and then lets others use the connection.
    pub(crate) async fn release(mut self, end: Option<&'static str>) -> sqlx::Result<()> {
        if let Some(end) = end {
            self.run(end.into_sql_str(), None, ANSWER_TIMEOUT).await?;
        }
        lock(&self.home.idle).push(self.connection);
        Ok(())
    }
}

/// Whether the server may be back soon: it is unreachable, starting, stopping or full.
fn is_transient(error: &sqlx::Error) -> bool {
    match error {
        // A certificate that does not verify is reported as invalid data.
        sqlx::Error::Io(error) => error.kind() != std::io::ErrorKind::InvalidData,
        sqlx::Error::Database(error) => error.is_transient_in_connect_phase(),
        _ => false,
    }
}
