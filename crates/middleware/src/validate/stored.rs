//! The tool of each task, in a database that outlasts the process.

use std::time::Duration;

use mcp_extend::{Error, Payload};
use mcp_extend_storage::{Schema, Storage, sqlx};
use tokio::sync::OnceCell;

use crate::common::fingerprint::Key;

/// How long a task is kept past its stated lifetime, which the server may extend.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
/// Longer lifetimes are cut to this, so that the database can add them to its clock.
const LONGEST_LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

const SCHEMA: Schema = Schema {
    component: "task_tools",
    migrations: &["CREATE TABLE mcp_task_tools (
            task TEXT PRIMARY KEY,
            tool TEXT NOT NULL,
            expires_at BIGINT NOT NULL
        );
        CREATE INDEX mcp_task_tools_expiry ON mcp_task_tools (expires_at)"],
};

/// It is opened for the first task, since most servers never make one.
#[derive(Debug, Clone)]
pub(super) struct StoredTools {
    storage: Storage,
    migrated: OnceCell<()>,
}

impl StoredTools {
    pub(super) fn new(storage: Storage) -> Self {
        Self { storage, migrated: OnceCell::new() }
    }

    async fn open(&self) -> Result<(), Error> {
        let migrated = self.migrated.get_or_try_init(|| self.storage.migrate(&SCHEMA));
        migrated.await.copied().map_err(Error::internal)
    }

    pub(super) async fn get(&self, task: Key) -> Result<Option<String>, Error> {
        if self.storage.file().is_some_and(|file| !file.exists()) {
            return Ok(None);
        }
        self.open().await?;
        let select = sqlx::query_scalar("SELECT tool FROM mcp_task_tools WHERE task = $1");
        select
            .bind(hex::encode(task))
            .fetch_optional(self.storage.pool())
            .await
            .map_err(Error::internal)
    }

    /// A repeated id means that the earlier task is gone.
    pub(super) async fn set(&self, task: Key, tool: &str, ttl_ms: &Payload) -> Result<(), Error> {
        self.open().await?;
        let ttl = ttl_ms.as_i64().unwrap_or(0).clamp(0, LONGEST_LIFETIME.as_millis() as i64);
        self.upsert(task, tool, ttl + RETENTION.as_millis() as i64).await.map_err(Error::internal)
    }

    async fn upsert(&self, task: Key, tool: &str, kept_ms: i64) -> sqlx::Result<()> {
        let upsert = self.storage.sql(
            "INSERT INTO mcp_task_tools (task, tool, expires_at) VALUES ($1, $2, {now} + $3)
             ON CONFLICT (task) DO UPDATE SET tool = excluded.tool, expires_at = excluded.expires_at",
        );
        let upsert = sqlx::query(upsert).bind(hex::encode(task)).bind(tool).bind(kept_ms);
        upsert.execute(self.storage.pool()).await?;

        // More than one for each new task, so that the expired ones run out.
        let purge = self.storage.sql(
            "DELETE FROM mcp_task_tools WHERE expires_at <= {now}
             AND task IN (SELECT task FROM mcp_task_tools WHERE expires_at <= {now} LIMIT 16)",
        );
        sqlx::query(purge).execute(self.storage.pool()).await.map(drop)
    }
}
