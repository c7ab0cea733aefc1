//! The handle, and all that differs between the two databases.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use mcp_extend::BoxError;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Deserializer, de};
use sqlx::{
    Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, SqlSafeStr, SqlStr, Transaction,
    any::{AnyConnectOptions, AnyPoolOptions},
};

use crate::StorageError;

const POSTGRES_CONNECTIONS: u32 = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const SQLITE_BUSY: &str = "5";

/// A SQLite file or a PostgreSQL database. Clones share their connections.
///
/// Making one touches nothing: [`migrate`](Self::migrate) opens it, and comes before any query. It
/// can be parsed or deserialized from a `postgres://` URL or a file's path.
#[derive(Clone)]
pub struct Storage {
    pool: AnyPool,
    /// `None` on PostgreSQL.
    file: Option<Arc<Path>>,
}

impl Storage {
    /// SQLite in the file at `path`, which is created for its owner alone if it is missing.
    pub fn sqlite(path: impl Into<PathBuf>) -> Self {
        // An absolute path cannot be taken for `:memory:` or a `file:` URI.
        let path = path.into();
        let path = std::path::absolute(&path).unwrap_or(path);
        let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let options = format!("sqlite:{encoded}").parse().expect("the path is fully escaped");
        // SQLite has one writer. Queueing for one connection is fair, and its busy handler is not.
        let pool = pool_options().max_connections(1).test_before_acquire(false);
        Self { pool: pool.connect_lazy_with(options), file: Some(path.into()) }
    }

    /// The PostgreSQL database at `url`, as `postgres://user:password@host/name`.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Self, StorageError> {
        match url.split_once("://") {
            Some(("postgres" | "postgresql", _)) => url.parse(),
            _ => Err(StorageError::Location("the URL must begin with `postgres://`".into())),
        }
    }

    /// Whether this is PostgreSQL.
    pub fn is_postgres(&self) -> bool {
        self.file.is_none()
    }

    /// The connections. SQLite has only one, so do not use the pool while holding a transaction.
    pub fn pool(&self) -> &AnyPool {
        &self.pool
    }

    /// A statement for this database. Parameters are `$1`, `$2` and so on in both.
    ///
    /// | Placeholder | Becomes |
    /// | --- | --- |
    /// | `{now}` | The database's clock, in milliseconds since 1970 |
    /// | `{serial}` | The type of a primary key that counts up and never repeats |
    /// | `{bytes}` | The type of a binary column |
    pub fn sql(&self, statement: &'static str) -> SqlStr {
        if !statement.contains('{') {
            return statement.into_sql_str();
        }
        let [now, serial, bytes] = if self.is_postgres() {
            [
                "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
                "BIGSERIAL PRIMARY KEY",
                "BYTEA",
            ]
        } else {
            [
                "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
                "INTEGER PRIMARY KEY AUTOINCREMENT",
                "BLOB",
            ]
        };
        let statement =
            statement.replace("{now}", now).replace("{serial}", serial).replace("{bytes}", bytes);
        AssertSqlSafe(statement).into_sql_str()
    }

    /// Begins a transaction that excludes all others with the same `key`, in any process.
    pub async fn lock(&self, key: &str) -> Result<Transaction<'static, Any>, sqlx::Error> {
        if !self.is_postgres() {
            return self.pool.begin_with("BEGIN IMMEDIATE").await;
        }
        // At a stricter level, the snapshot would date from before the lock was granted.
        let mut transaction = self.pool.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
        sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))")
            .bind(key.escape_debug().to_string())
            .execute(&mut *transaction)
            .await?;
        Ok(transaction)
    }

    /// Connects once, outside the pool, which would report any failure as a timeout.
    pub(crate) async fn open(&self) -> Result<(), StorageError> {
        let open = async {
            if let Some(path) = &self.file {
                create_private(path)?;
            }
            let mut connection = AnyConnection::connect_with(&self.pool.connect_options()).await?;
            if self.file.is_some() {
                connection = use_write_ahead_log(connection).await?;
            }
            Ok::<_, BoxError>(connection.close().await?)
        };
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, open).await;
        opened
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|cause| StorageError::Open { location: self.to_string(), cause })
    }
}

fn pool_options() -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    // With neither timer, making a pool needs no runtime.
    AnyPoolOptions::new().acquire_timeout(CONNECT_TIMEOUT).idle_timeout(None).max_lifetime(None)
}

/// Never opens a file that exists: closing it would drop this process's SQLite locks.
fn create_private(path: &Path) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// The switch does not wait for other processes as statements do, so it is retried.
async fn use_write_ahead_log(mut connection: AnyConnection) -> Result<AnyConnection, sqlx::Error> {
    loop {
        match sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut connection).await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(SQLITE_BUSY) => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            outcome => return outcome.map(|_| connection),
        }
    }
}

impl FromStr for Storage {
    type Err = StorageError;

    fn from_str(location: &str) -> Result<Self, StorageError> {
        let refuse = |why: String| Err(StorageError::Location(why));
        match location.split_once("://") {
            None if location.is_empty() => refuse("it is empty".into()),
            None => Ok(Self::sqlite(location)),
            Some(("postgres" | "postgresql", _)) if cfg!(feature = "postgres") => {
                let options = AnyConnectOptions::from_str(location)
                    .map_err(|cause| StorageError::Location(cause.to_string()))?;
                let pool = pool_options().max_connections(POSTGRES_CONNECTIONS);
                Ok(Self { pool: pool.connect_lazy_with(options), file: None })
            }
            Some(("postgres" | "postgresql", _)) => {
                refuse("PostgreSQL needs the `postgres` feature".into())
            }
            Some((scheme, _)) => refuse(format!(
                "`{scheme}://` is unknown; give a file's path or a `postgres://` URL"
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Storage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// The location, without credentials.
impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.file {
            return path.display().fmt(f);
        }
        let url = &self.pool.connect_options().database_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "postgres://{}{port}{}", url.host_str().unwrap_or_default(), url.path())
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({self})")
    }
}
