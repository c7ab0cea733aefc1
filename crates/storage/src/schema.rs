//! Versioned tables.

use std::time::Duration;

use crate::{error::StorageError, storage::Storage, transaction::Transaction};

/// How long a step may take, and so how long the other replicas wait for it.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// The tables of one component, as the steps that made them.
#[derive(Debug, Clone, Copy)]
pub struct Schema {
    /// Whose tables they are. Each component has its own version.
    pub component: &'static str,
    /// Step `n` leads to version `n + 1`, so add steps and never edit one. A step may have several
    /// statements, and the placeholders of [`Storage::sql`].
    pub migrations: &'static [&'static str],
}

impl Storage {
    /// Opens the database, and applies the steps that it lacks: all of them or none. Replicas may
    /// do so at the same time. A schema newer than `schema` is refused.
    ///
    /// If no step is missing this only reads, so it needs no right to create or own tables.
    pub async fn migrate(&self, schema: &Schema) -> Result<(), StorageError> {
        let Schema { component, migrations } = *schema;
        self.open().await?;
        // One lock for all components, because they share the table of versions.
        let mut transaction = self.pool().lock("mcp_schemas", MIGRATION_TIMEOUT).await?;
        let has_versions = self.has_versions(&mut transaction).await?;
        let mut found = 0;
        if has_versions {
            let select = sqlx::query_scalar("SELECT version FROM mcp_schemas WHERE component = $1");
            let version: Option<i64> =
                select.bind(component).fetch_optional(&mut transaction).await?;
            found = version.unwrap_or(0) as usize;
        }
        let known = migrations.len();
        let missing =
            migrations.get(found..).ok_or(StorageError::NewerSchema { component, found, known })?;
        if missing.is_empty() {
            return Ok(transaction.commit().await?);
        }

        let upgrade = async {
            transaction.answer_timeout = MIGRATION_TIMEOUT;
            if self.is_postgres() {
                sqlx::raw_sql("SET LOCAL statement_timeout = 0").execute(&mut transaction).await?;
            }
            if !has_versions {
                let create = "CREATE TABLE mcp_schemas (component TEXT PRIMARY KEY, version BIGINT NOT NULL)";
                sqlx::raw_sql(create).execute(&mut transaction).await?;
            }
            for step in missing {
                sqlx::raw_sql(self.sql(step)).execute(&mut transaction).await?;
            }
            sqlx::query(
                "INSERT INTO mcp_schemas (component, version) VALUES ($1, $2)
                 ON CONFLICT (component) DO UPDATE SET version = excluded.version",
            )
            .bind(component)
            .bind(known as i64)
            .execute(&mut transaction)
            .await?;
            transaction.commit().await
        };
        upgrade.await.map_err(|cause| StorageError::Migration { component, found, known, cause })
    }

    /// `CREATE TABLE IF NOT EXISTS` would need the right to create it even where it exists.
    async fn has_versions(&self, transaction: &mut Transaction) -> sqlx::Result<bool> {
        let select = if self.is_postgres() {
            "SELECT 1 WHERE to_regclass('mcp_schemas') IS NOT NULL"
        } else {
            "SELECT 1 FROM sqlite_schema WHERE name = 'mcp_schemas'"
        };
        Ok(sqlx::query(select).fetch_optional(transaction).await?.is_some())
    }
}
