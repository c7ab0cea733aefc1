//! The tool of each task, in a database that outlasts the process.

use std::time::Duration;

use mcp_extend::{Error, Payload};
use mcp_extend_storage::{ExpiringMap, MapTable, Schema, Storage};

use crate::common::fingerprint::Key;

/// How long a task is kept past its stated lifetime, which the server may extend.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

const SCHEMA: Schema = Schema {
    component: "task_tools",
    migrations: &["CREATE TABLE mcp_task_tools (
            task TEXT PRIMARY KEY,
            tool TEXT NOT NULL,
            expires_at BIGINT NOT NULL
        );
        CREATE INDEX mcp_task_tools_expiry ON mcp_task_tools (expires_at)"],
};
const TABLE: MapTable =
    MapTable { schema: SCHEMA, name: "mcp_task_tools", key: "task", value: "tool" };

/// It is opened for the first task, since most servers never make one.
#[derive(Debug, Clone)]
pub(super) struct StoredTools(ExpiringMap);

impl StoredTools {
    pub(super) fn new(storage: Storage) -> Self {
        Self(ExpiringMap::new(storage, TABLE))
    }

    pub(super) async fn get(&self, task: Key) -> Result<Option<String>, Error> {
        self.0.get(&hex::encode(task)).await.map_err(Error::internal)
    }

    /// A repeated id means that the earlier task is gone.
    pub(super) async fn set(&self, task: Key, tool: &str, ttl_ms: &Payload) -> Result<(), Error> {
        let ttl = Duration::from_millis(ttl_ms.as_i64().unwrap_or(0).try_into().unwrap_or(0));
        self.0.set(&hex::encode(task), tool, ttl + RETENTION).await.map_err(Error::internal)
    }
}
