//! Checks a tool's arguments against its `inputSchema`, and its structured result against its
//! `outputSchema`. It never fetches a `$ref`.
//!
//! It suits a server or proxy whose tools do not check for themselves, and a client that does not
//! trust its server. It is an extension, since it also watches for changes to the tools. It is not
//! advertised. It goes by the list that the caller sees, so add it before any layer that renames tools.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::validate::Validate;
//!
//! Server::builder("files", "1.0").extension(Validate::new()).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! A mismatch becomes a result with `isError` that names the first five faults by their place,
//! without quoting values. A tool with bad arguments does not run. Nor does one whose schema is
//! malformed, refers to another document, has more than 1 MiB, or combines more than 10,000
//! subschemas for one value. A call to a tool that is not listed goes on unchecked.
//!
//! Schemas come from `tools/list`, asked for on the caller's behalf. They are remembered until the
//! tools change or for a [short time](Validate::remember), and read afresh before a call is refused.
//! The dialect is JSON Schema 2020-12 unless `$schema` names another, and `format` is not checked
//! in it.

mod schema;
mod tools;

use std::{sync::Arc, time::Duration};

use mcp_extend::{
    Call, Client, Context, Error, Extension, Layer, Middleware, Next, Payload, Reply, Server,
    Setup, SetupError, method::CallTool,
};

use self::{
    schema::Schema,
    tools::{Catalogs, Tool},
};
use crate::common::{changes::Changes, tool_error};

const ID: &str = "mcp-extend/validate";

/// The extension. Its layers are `mcp-extend/validate#calls` and `#changes`. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Validate {
    arguments: bool,
    results: bool,
    remember: Duration,
}

impl Validate {
    /// Checks both arguments and results.
    pub fn new() -> Self {
        Self { arguments: true, results: true, remember: Duration::from_secs(10) }
    }

    /// Whether to check arguments. On by default.
    pub fn arguments(mut self, check: bool) -> Self {
        self.arguments = check;
        self
    }

    /// Whether to check results. On by default.
    pub fn results(mut self, check: bool) -> Self {
        self.results = check;
        self
    }

    /// How long schemas are used without asking again, within 32 MiB for all callers. The default
    /// is 10 s; with zero, each call lists the tools.
    pub fn remember(mut self, time: Duration) -> Self {
        self.remember = time;
        self
    }

    fn layer(self, changes: Changes) -> Layer {
        let catalogs = Catalogs::new(changes, self.remember);
        Layer::new(Calls { options: self, catalogs }).only::<CallTool>()
    }

    fn check_arguments(&self, tool: &Tool, arguments: &Payload) -> Result<(), String> {
        // A result that could not be checked would be withheld, so the tool had better not run.
        tool.output.iter().filter(|_| self.results).try_for_each(Schema::check_usable)?;
        if !self.arguments {
            return Ok(());
        }
        tool.input.check_usable()?;
        let none = Payload::object();
        let arguments = if arguments.is_null() { &none } else { arguments };
        tool.input.check(arguments).map_err(|faults| format!("Invalid arguments: {faults}"))
    }

    fn check_result(&self, tool: &Tool, reply: &Reply) -> Result<(), String> {
        let is_success = reply.is_complete() && reply["isError"].as_bool() != Some(true);
        let Some(schema) = tool.output.as_ref().filter(|_| self.results && is_success) else {
            return Ok(());
        };
        let content = reply.get("structuredContent").ok_or("it has no `structuredContent`".into());
        content.and_then(|content| schema.check(content)).map_err(|faults| {
            format!("The tool ran, but its result does not fit its output schema: {faults}")
        })
    }
}

impl Default for Validate {
    fn default() -> Self {
        Self::new()
    }
}

impl Extension<Server> for Validate {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let changes = Changes::of_server(setup);
        setup.receiving("calls", self.layer(changes));
        Ok(())
    }
}

impl Extension<Client> for Validate {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        let changes = Changes::of_client(setup);
        setup.sending("calls", self.layer(changes));
        Ok(())
    }
}

struct Calls {
    options: Validate,
    catalogs: Catalogs,
}

impl Calls {
    /// The tool, if it is listed, with the verdict on the arguments.
    async fn examine(
        &self,
        cx: &Context,
        name: &str,
    ) -> Result<Option<(Arc<Tool>, Result<(), String>)>, Error> {
        let check = |tool: &Tool| self.options.check_arguments(tool, &cx.params()["arguments"]);
        if let Some(tool) = self.catalogs.recall(cx, name).filter(|tool| check(tool).is_ok()) {
            return Ok(Some((tool, Ok(()))));
        }
        Ok(self.catalogs.fetch(cx, name).await?.map(|tool| (tool.clone(), check(&tool))))
    }
}

impl Middleware for Calls {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let name = call.params()["name"].as_str().unwrap_or_default();
        let tool = match self.examine(&call, &name).await? {
            Some((tool, Ok(()))) => tool,
            Some((_, Err(refusal))) => return Ok(tool_error(refusal)),
            None => return next.run(call).await,
        };
        let reply = next.run(call.clone()).await?;
        let Err(refusal) = self.options.check_result(&tool, &reply) else { return Ok(reply) };
        Ok(match self.catalogs.fetch(&call, &name).await {
            Ok(Some(tool)) if self.options.check_result(&tool, &reply).is_ok() => reply,
            _ => tool_error(refusal),
        })
    }
}
