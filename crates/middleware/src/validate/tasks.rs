//! The tool calls that became tasks further in, as at an upstream server. Their results come later,
//! by other methods, which do not name the tool.

use std::{borrow::Cow, sync::Arc};

use mcp_extend::{Caller, Context, Payload, Reply, Tenant};

use super::{catalog::Catalog, schema::Schema};
use crate::common::fingerprint::{Fingerprint, Key};

pub(super) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub(super) const GET_TASK: &str = "tasks/get";
pub(super) const TASK_CHANGED: &str = "notifications/tasks";
/// Only in 2025-11-25.
pub(super) const TASK_RESULT: &str = "tasks/result";

/// What the result of a task must fit.
#[derive(Clone)]
pub(super) enum Expected {
    /// The output schema of its tool, if that has one.
    Tool(Option<Arc<Schema>>),
    /// Its tool is not known, so the output schema of every tool.
    AnyTool(Arc<[Arc<Schema>]>),
    /// No tool is known that it could be from.
    Nothing,
}

impl Expected {
    pub(super) fn any_of(catalog: &Catalog) -> Self {
        Self::AnyTool(catalog.tools.values().filter_map(|tool| tool.output.clone()).collect())
    }

    pub(super) async fn check(&self, result: &Payload, cx: &Context) -> Result<(), String> {
        let fits = match self {
            Self::Tool(None) => true,
            Self::Tool(Some(schema)) => return schema.check_result(result, cx).await,
            Self::AnyTool(schemas) => {
                let mut fits = true;
                for schema in schemas.iter() {
                    fits = fits && schema.check_result(result, cx).await.is_ok();
                }
                fits
            }
            Self::Nothing => result.is_null() || result["isError"].as_bool() == Some(true),
        };
        fits.then_some(()).ok_or_else(|| {
            "The task has ended, but its result cannot be checked against its output schema: \
             it is no longer known which tool the task is from"
                .to_owned()
        })
    }
}

/// Callers and sessions may each have a process of their own upstream, and those may choose the
/// same ids.
pub(super) struct Owner {
    caller: Option<Caller>,
    session: Option<u64>,
    /// Whose share of the record the task takes.
    pub(super) tenant: Tenant,
}

impl Owner {
    pub(super) fn of(cx: &Context) -> Self {
        let session = cx.peer().connection_id().filter(|_| cx.revision().has_handshake());
        Self { caller: cx.caller().cloned(), session, tenant: cx.tenant() }
    }

    /// The key under which a task is stored. One that is part of a session ends with that, and is not.
    #[cfg(feature = "sqlite")]
    pub(super) fn lasting_key(&self, id: &str) -> Option<Key> {
        self.session.is_none().then(|| self.key(Some(id)))
    }

    pub(super) fn key(&self, id: Option<&str>) -> Key {
        let mut print = Fingerprint::default();
        print.add("caller", self.caller.as_ref().map_or("", Caller::id));
        if let Some(id) = id {
            print.add("task", id);
        }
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
    let has_result = || {
        reply.get("structuredContent").is_some() || reply["content"].iter_items().next().is_some()
    };
    reply.get("task")?["taskId"].as_str().filter(|_| !has_result())
}
