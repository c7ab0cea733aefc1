//! The owners of a provider's tasks, in a database.

use std::{path::Path, time::Duration};

use mcp_extend::{Caller, Error};
use mcp_extend_storage::{Schema, Storage, sqlx};
use tokio::sync::OnceCell;

use crate::millis;

/// How long an owner is kept past the task's stated lifetime, which the provider may extend.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
/// Longer lifetimes are cut to this, so that the database can add them to its clock.
const LONGEST_LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// A shorter id may come from a counter, and mean another task once its provider has restarted.
const SHORTEST_UNIQUE_ID: usize = 16;

const SCHEMA: Schema = Schema {
    component: "task_owners",
    migrations: &["CREATE TABLE mcp_task_owners (
            id TEXT PRIMARY KEY,
            owner TEXT NOT NULL,
            expires_at BIGINT NOT NULL
        );
        CREATE INDEX mcp_task_owners_expiry ON mcp_task_owners (expires_at)"],
};

#[derive(Debug)]
pub(super) struct StoredOwners {
    storage: Storage,
    /// It is made for the first task, and holds only ids that never repeat.
    pub(super) is_on_demand: bool,
    migrated: OnceCell<()>,
}

impl StoredOwners {
    pub(super) fn new(storage: Storage, is_on_demand: bool) -> Self {
        Self { storage, is_on_demand, migrated: OnceCell::new() }
    }

    pub(super) async fn open(&self) -> Result<(), Error> {
        let migrated = self.migrated.get_or_try_init(|| self.storage.migrate(&SCHEMA));
        migrated.await.copied().map_err(Error::internal)
    }

    pub(super) async fn get(&self, id: &str) -> Result<Option<String>, Error> {
        if self.is_on_demand && !self.storage.file().is_some_and(Path::exists) {
            return Ok(None);
        }
        self.open().await?;
        let select = sqlx::query_scalar("SELECT owner FROM mcp_task_owners WHERE id = $1");
        select.bind(id).fetch_optional(self.storage.pool()).await.map_err(Error::internal)
    }

    /// A repeated id means that the earlier task is gone.
    pub(super) async fn set(&self, id: &str, owner: &Caller, ttl: Duration) -> Result<(), Error> {
        if self.is_on_demand && id.len() < SHORTEST_UNIQUE_ID {
            return Ok(());
        }
        self.open().await?;
        self.upsert(id, owner, ttl).await.map_err(Error::internal)
    }

    async fn upsert(&self, id: &str, owner: &Caller, ttl: Duration) -> sqlx::Result<()> {
        let upsert = self.storage.sql(
            "INSERT INTO mcp_task_owners (id, owner, expires_at) VALUES ($1, $2, {now} + $3)
             ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, expires_at = excluded.expires_at",
        );
        let kept = millis(ttl.min(LONGEST_LIFETIME) + RETENTION);
        sqlx::query(upsert)
            .bind(id)
            .bind(owner.id())
            .bind(kept)
            .execute(self.storage.pool())
            .await?;

        // More than one for each new task, so that the expired ones run out.
        let purge = self.storage.sql(
            "DELETE FROM mcp_task_owners WHERE expires_at <= {now}
             AND id IN (SELECT id FROM mcp_task_owners WHERE expires_at <= {now} LIMIT 16)",
        );
        sqlx::query(purge).execute(self.storage.pool()).await.map(drop)
    }
}
