use mcp_extend::{Call, Context, Error, Middleware, Next, Payload, Reply};

use super::{
    Validate,
    catalog::{Catalog, Catalogs},
};
use crate::common::{case::same_name, notes::Notes, observe::clip, tool_error};

const LAYER: &str = "validate";

pub(super) struct Calls {
    pub(super) options: Validate,
    pub(super) catalogs: Catalogs,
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

    fn check_result(&self, catalog: &Catalog, name: &str, reply: &Reply) -> Result<(), String> {
        let schema = catalog.tools.get(name).and_then(|tool| tool.output.as_ref());
        let is_success = || reply.is_complete() && reply["isError"].as_bool() != Some(true);
        let Some(schema) = schema.filter(|_| self.options.results && is_success()) else {
            return Ok(());
        };
        let content = reply.get("structuredContent").ok_or("it has no `structuredContent`".into());
        content.and_then(|content| schema.check_result(&content.to_json())).map_err(|faults| {
            format!("The tool ran, but its result does not fit its output schema: {faults}")
        })
    }
}

impl Middleware for Calls {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        check_spelling(call.params())?;
        let name = call.params()["name"].as_str().unwrap_or_default();
        let mut listed = self.catalogs.get(&call, None).await?;
        let mut verdict = self.check_call(&listed.catalog, &name, &call);
        if verdict.is_err() && !listed.is_fresh {
            let doubted = listed.catalog;
            listed = self.catalogs.get(&call, Some(&doubted)).await?;
            if !std::sync::Arc::ptr_eq(&doubted, &listed.catalog) {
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
        if catalog.tools.get(&*name).is_none_or(|tool| tool.output.is_none()) {
            return next.run(call).await;
        }
        let reply = next.run(call.clone()).await?;
        let Err(text) = self.check_result(&catalog, &name, &reply) else { return Ok(reply) };
        Ok(match self.catalogs.get(&call, Some(&catalog)).await {
            Ok(now)
                if now.catalog.tools.contains_key(&*name)
                    && self.check_result(&now.catalog, &name, &reply).is_ok() =>
            {
                reply
            }
            _ => refuse(&call, "outputSchema", text),
        })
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
