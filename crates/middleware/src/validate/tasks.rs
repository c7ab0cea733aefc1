//! The tool calls that became tasks further in, as at an upstream server. Their results come later,
//! by other methods, which do not name the tool.

use std::{borrow::Cow, sync::Arc, time::Duration};

use mcp_extend::{Caller, Context, Reply};
use moka::{policy::EvictionPolicy, sync::Cache};

use super::schema::Schema;
use crate::common::fingerprint::{Fingerprint, Key};

pub(super) const GET_TASK: &str = "tasks/get";
pub(super) const TASK_CHANGED: &str = "notifications/tasks";
/// Only in 2025-11-25.
pub(super) const TASK_RESULT: &str = "tasks/result";

const MAX_TASKS: u64 = 100_000;
const IDLE: Duration = Duration::from_secs(7 * 24 * 3600);

/// The output schema of each task's tool.
pub(super) struct Tasks(Cache<Key, Arc<Schema>>);

impl Tasks {
    pub(super) fn new() -> Self {
        let tasks = Cache::builder().max_capacity(MAX_TASKS).time_to_idle(IDLE);
        Self(tasks.eviction_policy(EvictionPolicy::lru()).build())
    }

    /// Notes a new task, with the output schema of its tool if that has one.
    pub(super) fn insert(&self, owner: &Owner, id: &str, schema: Option<Arc<Schema>>) {
        match schema {
            Some(schema) => self.0.insert(owner.key(id), schema),
            // The id may have been used before.
            None => self.0.invalidate(&owner.key(id)),
        }
    }

    /// The schema for the task that this message is about.
    pub(super) fn schema(&self, cx: &Context) -> Option<Arc<Schema>> {
        self.0.get(&Owner::of(cx).key(&cx.params()["taskId"].as_str()?))
    }
}

/// Callers and sessions may each have a process of their own upstream, and those may choose the
/// same ids.
pub(super) struct Owner {
    caller: Option<Caller>,
    session: Option<u64>,
}

impl Owner {
    pub(super) fn of(cx: &Context) -> Self {
        let session = cx.peer().connection_id().filter(|_| cx.revision().has_handshake());
        Self { caller: cx.caller().cloned(), session }
    }

    fn key(&self, id: &str) -> Key {
        let mut print = Fingerprint::default();
        print.add("task", id).add("caller", self.caller.as_ref().map_or("", Caller::id));
        if let Some(session) = self.session {
            print.add("session", session.to_le_bytes());
        }
        print.finish()
    }
}

/// The id of the task that a tool call became, if this is its handle.
pub(super) fn task_id(reply: &Reply) -> Option<Cow<'_, str>> {
    if reply.result_type() == "task" {
        return reply["taskId"].as_str();
    }
    // In 2025-11-25 the task stands in the place of a result.
    let has_result =
        || reply.get("structuredContent").is_some() || !reply["content"].items().is_empty();
    reply.get("task")?["taskId"].as_str().filter(|_| !has_result())
}
