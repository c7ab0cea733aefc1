//! Versioned tables.

use crate::{Storage, StorageError};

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
    pub async fn migrate(&self, schema: &Schema) -> Result<(), StorageError> {
        let Schema { component, migrations } = *schema;
        self.open().await?;
        // One lock for all components, because they share the table of versions.
        let mut transaction = self.lock("mcp_schemas").await?;
        sqlx::raw_sql(
            "CREATE TABLE IF NOT EXISTS mcp_schemas (component TEXT PRIMARY KEY, version BIGINT NOT NULL)",
        )
        .execute(&mut *transaction)
        .await?;
        let found: Option<i64> =
            sqlx::query_scalar("SELECT version FROM mcp_schemas WHERE component = $1")
                .bind(component)
                .fetch_optional(&mut *transaction)
                .await?;
        let (found, known) = (found.unwrap_or(0) as usize, migrations.len());
        let missing =
            migrations.get(found..).ok_or(StorageError::NewerSchema { component, found, known })?;
        for step in missing {
            sqlx::raw_sql(self.sql(step)).execute(&mut *transaction).await?;
        }
        sqlx::query(
            "INSERT INTO mcp_schemas (component, version) VALUES ($1, $2)
             ON CONFLICT (component) DO UPDATE SET version = excluded.version",
        )
        .bind(component)
        .bind(known as i64)
        .execute(&mut *transaction)
        .await?;
        Ok(transaction.commit().await?)
    }
}
