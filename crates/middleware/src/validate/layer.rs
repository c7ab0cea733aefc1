//! The layers that put the checks into both chains.

use std::sync::Arc;

use mcp_extend::{Call, Context, Error, Middleware, Next, Payload, Reply, method::CallTool};

use super::{
    Validate,
    catalog::{Catalog, Catalogs},
    tasks::{GET_TASK, Owner, TASK_CHANGED, Tasks, task_id},
};
use crate::common::{case::same_name, changes::Changes, notes::Notes, observe::clip, tool_error};

const LAYER: &str = "validate";

/// Stands around tool calls, and the requests for their tasks' results.
pub(super) struct Calls {
    pub(super) options: Validate,
    pub(super) catalogs: Catalogs,
    pub(super) tasks: Arc<Tasks>,
}

enum Refusal {
    Unlisted,
    /// The rule, and the text for the model.
    Misfit(&'static str, String),
}

impl Calls {
    fn check_call(&self, catalog: &Catalog, name: &str, cx: &Context) -> Result<(), Refusal> {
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
        let arguments = Some(&cx.params()["arguments"]).filter(|it| !it.is_null());
        let checked = tool.input.check_arguments(&arguments.map_or("{}".into(), Payload::to_json));
        checked.map_err(|faults| {
            Refusal::Misfit("inputSchema", format!("Invalid arguments: {faults}"))
        })
    }

    async fn call_tool(&self, call: Call, next: Next) -> Result<Reply, Error> {
        check_spelling(call.params())?;
        let name = call.params()["name"].as_str().unwrap_or_default();
        let mut listed = self.catalogs.get(&call, None).await?;
        let mut verdict = self.check_call(&listed.catalog, &name, &call);
        if verdict.is_err() && !listed.is_fresh {
            let doubted = listed.catalog;
            listed = self.catalogs.get(&call, Some(&doubted)).await?;
            if !Arc::ptr_eq(&doubted, &listed.catalog) {
                verdict = self.check_call(&listed.catalog, &name, &call);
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
        let output = catalog.tools.get(&*name).and_then(|tool| tool.output.as_ref());
        let schema = output.filter(|_| self.options.results);
        let (owner, checked) = (Owner::of(&call), schema.map(|schema| (schema, call.clone())));
        let reply = next.run(call).await?;
        if let Some(id) = task_id(&reply) {
            self.tasks.insert(&owner, &id, schema.cloned());
            return Ok(reply);
        }
        let Some((schema, call)) = checked.filter(|_| reply.is_complete()) else {
            return Ok(reply);
        };
        let Err(text) = schema.check_result(&reply) else { return Ok(reply) };
        // The schema may have changed without notice.
        let now = self.catalogs.get(&call, Some(&catalog)).await;
        let name = call.params()["name"].as_str().unwrap_or_default();
        let tool = now.as_ref().ok().and_then(|now| now.catalog.tools.get(&*name));
        match tool.map(|tool| &tool.output) {
            Some(None) => Ok(reply),
            Some(Some(schema)) if schema.check_result(&reply).is_ok() => Ok(reply),
            _ => Ok(refuse(&call, "outputSchema", text)),
        }
    }

    async fn read_task(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let Some(schema) = self.tasks.schema(&call) else { return next.run(call).await };
        let mut reply = next.run(call.clone()).await?;
        // `tasks/get` gives the task, and `tasks/result` the result itself.
        let pointer = if call.method() == GET_TASK { "/result" } else { "" };
        if let Some(Err(text)) = reply.pointer(pointer).map(|result| schema.check_result(result))
            && let Some(result) = reply.payload_mut().pointer_mut(pointer)
        {
            withhold(result, refuse(&call, "outputSchema", text));
        }
        Ok(reply)
    }
}

impl Middleware for Calls {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if call.is::<CallTool>() {
            self.call_tool(call, next).await
        } else {
            self.read_task(call, next).await
        }
    }
}

/// Stands around what the server sends: changes to the tools, and to tasks.
pub(super) struct Notifications {
    pub(super) changes: Changes,
    pub(super) tasks: Arc<Tasks>,
}

impl Middleware for Notifications {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        self.changes.note(call.method());
        if call.method() == TASK_CHANGED
            && let Some(schema) = self.tasks.schema(&call)
            && let Some(Err(text)) = call.params().get("result").map(|it| schema.check_result(it))
        {
            withhold(call.params_mut().entry("result"), tool_error(text));
        }
        next.run(call).await
    }
}

/// Puts a refusal in the place of a task's result. Its `_meta` may name the task, so it stays.
fn withhold(result: &mut Payload, refusal: Reply) {
    result.remove("structuredContent");
    for (key, value) in refusal.members() {
        result.set(&key, value.clone());
    }
}

fn refuse(cx: &Context, rule: &str, text: String) -> Reply {
    if let Some(notes) = Notes::of(cx) {
        notes.refused_by(LAYER, rule);
    }
    tool_error(text)
}

/// A decoder that ignores case could act on `Arguments`, while `arguments` was checked.
fn check_spelling(params: &Payload) -> Result<(), Error> {
    for (key, _) in params.members() {
        let is_misspelt = |name: &&str| key != **name && same_name(&key, name);
        if let Some(name) = ["name", "arguments"].into_iter().find(is_misspelt) {
            let error = Error::invalid_params(format!("`{key}` must be spelled `{name}`"));
            return Err(error.refused_by(LAYER, "spelling"));
        }
    }
    Ok(())
}
