//! Which database it is, and how to connect to it.

use std::{fmt, path::PathBuf};

use futures_util::TryStreamExt;
use sqlx::{
    Either, SqlStr,
    any::{AnyArguments, AnyQueryResult, AnyRow},
};
use sqlx_core::any::AnyConnectionBackend;

use crate::sqlite;

/// A connection to either database, which speaks in the types of sqlx's `Any` driver.
pub(crate) type Connection = Box<dyn AnyConnectionBackend>;

/// A row, or the count that ends a statement's rows.
pub(crate) type Output = Either<AnyQueryResult, AnyRow>;

pub(crate) enum Database {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(crate::postgres::Cluster),
}

impl Database {
    pub(crate) fn is_postgres(&self) -> bool {
        !matches!(self, Self::Sqlite(_))
    }

    /// Makes the first connection, and what it needs.
    pub(crate) async fn open(&self) -> sqlx::Result<Connection> {
        match self {
            Self::Sqlite(path) => Ok(Box::new(sqlite::create(path).await?)),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => self.connect().await,
        }
    }

    pub(crate) async fn connect(&self) -> sqlx::Result<Connection> {
        match self {
            Self::Sqlite(path) => Ok(Box::new(sqlite::connect(path).await?)),
            #[cfg(feature = "postgres")]
            Self::Postgres(cluster) => Ok(Box::new(cluster.connect().await?)),
        }
    }
}

/// The location, without credentials.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres(cluster) => cluster.fmt(f),
        }
    }
}

/// Runs `sql` to its end, so that what it wrote is written when this returns.
pub(crate) async fn run(
    connection: &mut Connection,
    sql: SqlStr,
    arguments: Option<AnyArguments>,
) -> sqlx::Result<Vec<Output>> {
    connection.fetch_many(sql, true, arguments).try_collect().await
}
