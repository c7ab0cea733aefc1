//! The owners of a provider's tasks, in a database.

use std::time::Duration;

use mcp_extend::{Caller, Error};
use mcp_extend_storage::{ExpiringMap, MapTable, Schema, Storage};

/// How long an owner is kept past the task's stated lifetime, which the provider may extend.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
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
const TABLE: MapTable =
    MapTable { schema: SCHEMA, name: "mcp_task_owners", key: "id", value: "owner" };

#[derive(Debug)]
pub(super) struct StoredOwners {
    owners: ExpiringMap,
    /// It is made for the first task, and holds only ids that never repeat.
    pub(super) is_on_demand: bool,
}

impl StoredOwners {
    pub(super) fn new(storage: Storage, is_on_demand: bool) -> Self {
        Self { owners: ExpiringMap::new(storage, TABLE), is_on_demand }
    }

    pub(super) async fn open(&self) -> Result<(), Error> {
        self.owners.open().await.map_err(Error::internal)
    }

    pub(super) async fn get(&self, id: &str) -> Result<Option<String>, Error> {
        self.owners.get(id).await.map_err(Error::internal)
    }

    /// A repeated id means that the earlier task is gone.
    pub(super) async fn set(&self, id: &str, owner: &Caller, ttl: Duration) -> Result<(), Error> {
        if self.is_on_demand && id.len() < SHORTEST_UNIQUE_ID {
            return Ok(());
        }
        let lifetime = ttl.saturating_add(RETENTION);
        self.owners.set(id, owner.id(), lifetime).await.map_err(Error::internal)
    }
}
