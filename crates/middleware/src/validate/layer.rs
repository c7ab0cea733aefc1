//! The layers that put the checks into both chains.

use std::sync::{Arc, OnceLock};

use mcp_extend::{
    Call, Context, Error, Middleware, Next, Payload, Reply,
    method::{CallTool, ListTools, Listen},
};

use super::{
    Validate,
    catalog::{Catalog, Catalogs},
    record::TaskRecord,
    results,
    tasks::{Expected, Owner, TASK_CHANGED, task_id},
};
use crate::common::{case::same_name, changes::Changes, notes::Notes, observe::clip, tool_error};

const LAYER: &str = "validate";

pub(super) struct Shared {
    pub(super) options: Validate,
    pub(super) catalogs: Catalogs,
    pub(super) changes: Changes,
    pub(super) tasks: TaskRecord,
    /// Whether this is a server with the Tasks extension. The build sets it.
    pub(super) makes_tasks: OnceLock<bool>,
}

enum Refusal {
    Unlisted,
    /// The rule, and the text for the model.
    Misfit(&'static str, String),
}

impl Shared {
    async fn check_call(&self, catalog: &Catalog, name: &str, cx: &Context) -> Result<(), Refusal> {
        let Some(tool) = catalog.tools.get(name) else {
            // A server may take another spelling for a listed tool's name.
            let is_alias = || catalog.tools.keys().any(|listed| same_name(listed, name.trim()));
            return if self.options.unlisted && !is_alias() {
                Ok(())
            } else {
                Err(Refusal::Unlisted)
            };
        };
        let unusable = |cause| Refusal::Misfit("schema", cause);
        // A result that could not be checked would be withheld, so the tool had better not run.
        if let Some(output) = tool.output.as_ref().filter(|_| self.options.results) {
            output.check_usable().map_err(unusable)?;
        }
        if !self.options.arguments {
            return Ok(());
        }
        tool.input.check_usable().map_err(unusable)?;
        let checked = tool.input.check_arguments(cx).await;
        checked.map_err(|faults| {
            Refusal::Misfit("inputSchema", format!("Invalid arguments: {faults}"))
        })
    }

    async fn call_tool(&self, call: Call, next: Next) -> Result<Reply, Error> {
        check_spelling(call.params(), &["name", "arguments"])?;
        let name = call.params()["name"].as_str().unwrap_or_default();
        let mut listed = self.catalogs.get(&call, None).await?;
        let mut verdict = self.check_call(&listed.catalog, &name, &call).await;
        if verdict.is_err() && !listed.is_fresh {
            let doubted = listed.catalog;
            listed = self.catalogs.get(&call, Some(&doubted)).await?;
            if !Arc::ptr_eq(&doubted, &listed.catalog) {
                verdict = Box::pin(self.check_call(&listed.catalog, &name, &call)).await;
            }
        }
        match verdict {
            Ok(()) => {}
            Err(Refusal::Unlisted) => {
                let unknown = Error::invalid_params(format!("Unknown tool: {}", clip(&name)));
                return Err(unknown.refused_by(LAYER, "unlisted"));
            }
            Err(Refusal::Misfit(rule, text)) => return Ok(refuse(&call, rule, text)),
        }
        let catalog = listed.catalog;
        let listed = catalog.tools.get_key_value(&*name);
        let output = listed.and_then(|(_, tool)| tool.output.as_ref());
        let schema = output.filter(|_| self.options.results);
        let owner = self.checks_tasks(&call).then(|| Owner::of(&call));
        let checked = schema.map(|schema| (schema, call.clone()));
        let reply = next.run(call).await?;
        if let Some(id) = task_id(&reply) {
            let Some(owner) = owner else { return Ok(reply) };
            let expected = Expected::Tool(schema.cloned());
            self.tasks.insert(&owner, Some(&id), expected.clone());
            #[cfg(feature = "sqlite")]
            if let Some((tool, _)) = listed {
                Box::pin(self.store(&owner, &id, tool, &reply)).await;
            }
            // The task may have ended already.
            let Some((_, call)) = checked else { return Ok(reply) };
            return Ok(Box::pin(results::screen(reply, "/result", &expected, &call)).await);
        }
        let Some((schema, call)) = checked.filter(|_| reply.is_complete()) else {
            return Ok(reply);
        };
        let Err(text) = schema.check_result(&reply, &call).await else { return Ok(reply) };
        // The schema may have changed without notice.
        let now = self.catalogs.get(&call, Some(&catalog)).await;
        let name = call.params()["name"].as_str().unwrap_or_default();
        let tool = now.as_ref().ok().and_then(|now| now.catalog.tools.get(&*name));
        match tool.map(|tool| &tool.output) {
            Some(None) => Ok(reply),
            Some(Some(schema)) if Box::pin(schema.check_result(&reply, &call)).await.is_ok() => {
                Ok(reply)
            }
            _ => Ok(refuse(&call, "outputSchema", text)),
        }
    }
}

/// Stands around tool calls, their list, and the requests for their tasks' results.
pub(super) struct Calls(pub(super) Arc<Shared>);

impl Middleware for Calls {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let Self(shared) = self;
        if call.is::<CallTool>() {
            shared.call_tool(call, next).await
        } else if call.is::<ListTools>() {
            shared.catalogs.observe(call, next).await
        } else if call.is::<Listen>() {
            Box::pin(shared.listen(call, next)).await
        } else {
            Box::pin(shared.read_task(call, next)).await
        }
    }
}

/// Stands around what the server sends: changes to the tools, and to tasks.
pub(super) struct Notifications(pub(super) Arc<Shared>);

impl Middleware for Notifications {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        self.0.changes.note(call.method());
        if call.method() == TASK_CHANGED {
            Box::pin(self.0.check_announced(&mut call)).await;
        }
        next.run(call).await
    }
}

pub(super) fn refuse(cx: &Context, rule: &str, text: String) -> Reply {
    if let Some(notes) = Notes::of(cx) {
        notes.refused_by(LAYER, rule);
    }
    tool_error(text)
}

/// A decoder that ignores case could act on `Arguments`, while `arguments` was checked.
pub(super) fn check_spelling(params: &Payload, names: &[&str]) -> Result<(), Error> {
    for (key, _) in params.iter_members() {
        let is_misspelt = |name: &&str| key != **name && same_name(&key, name);
        if let Some(name) = names.iter().copied().find(is_misspelt) {
            let error = Error::invalid_params(format!("`{key}` must be spelled `{name}`"));
            return Err(error.refused_by(LAYER, "spelling"));
        }
    }
    Ok(())
}
