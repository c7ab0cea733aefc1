//! Texts by key, each of which is kept for a time.

use std::time::Duration;

use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};
use tokio::sync::OnceCell;

use crate::{error::StorageError, schema::Schema, storage::Storage};

/// Longer lifetimes are cut to this, so that the database can add them to its clock.
const LONGEST_LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The table of an [`ExpiringMap`].
#[derive(Debug, Clone, Copy)]
pub struct MapTable {
    /// Makes the table, with the two columns below and an indexed `expires_at BIGINT`.
    pub schema: Schema,
    /// The table's name.
    pub name: &'static str,
    /// Its primary key, of the type `TEXT`.
    pub key: &'static str,
    /// Its column of values, of the type `TEXT`.
    pub value: &'static str,
}

/// A stored map of texts. An entry is kept for at least its lifetime, and is deleted as later ones
/// are set. The table is made when it is first needed.
#[derive(Debug, Clone)]
pub struct ExpiringMap {
    storage: Storage,
    table: MapTable,
    migrated: OnceCell<()>,
}

impl ExpiringMap {
    /// The map in `table`. This does not connect.
    pub fn new(storage: Storage, table: MapTable) -> Self {
        Self { storage, table, migrated: OnceCell::new() }
    }

    /// Makes the table now, so that a database that cannot be used is reported at once.
    pub async fn open(&self) -> Result<(), StorageError> {
        self.migrated.get_or_try_init(|| self.storage.migrate(&self.table.schema)).await.copied()
    }

    /// The value of `key`. An SQLite file that does not exist is not made for this.
    pub async fn get(&self, key: &str) -> Result<Option<String>, StorageError> {
        if !self.migrated.initialized() && self.storage.file().is_some_and(|it| !it.exists()) {
            return Ok(None);
        }
        self.open().await?;
        let select = sqlx::query_scalar(self.sql("SELECT {value} FROM {table} WHERE {key} = $1"));
        Ok(select.bind(key).fetch_optional(self.storage.pool()).await?)
    }

    /// Sets or replaces the value of `key`.
    pub async fn set(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<(), StorageError> {
        self.open().await?;
        let upsert = self.sql(
            "INSERT INTO {table} ({key}, {value}, expires_at) VALUES ($1, $2, {now} + $3) ON CONFLICT ({key})
             DO UPDATE SET {value} = excluded.{value}, expires_at = excluded.expires_at",
        );
        let lifetime = lifetime.min(LONGEST_LIFETIME).as_millis() as i64;
        sqlx::query(upsert)
            .bind(key)
            .bind(value)
            .bind(lifetime)
            .execute(self.storage.pool())
            .await?;

        // More than one for each new entry, so that the expired ones run out.
        let purge = self.sql(
            "DELETE FROM {table} WHERE expires_at <= {now}
             AND {key} IN (SELECT {key} FROM {table} WHERE expires_at <= {now} LIMIT 16)",
        );
        sqlx::query(purge).execute(self.storage.pool()).await?;
        Ok(())
    }

    fn sql(&self, statement: &'static str) -> SqlStr {
        let MapTable { name, key, value, .. } = self.table;
        let statement = self.storage.sql(statement).as_str().replace("{table}", name);
        AssertSqlSafe(statement.replace("{key}", key).replace("{value}", value)).into_sql_str()
    }
}
