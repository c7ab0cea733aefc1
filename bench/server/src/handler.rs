//! An ordinary `rmcp` handler, which knows nothing of what serves it.

use std::sync::LazyLock;

use bench_common::EchoArgs;
use rmcp::{
    ServerHandler,
    handler::server::{router::tool::ToolRouter, wrapper::Parameters},
    tool, tool_handler, tool_router,
};

// Left to itself, `#[tool_handler]` builds the router again for each call.
static ROUTER: LazyLock<ToolRouter<Echo>> = LazyLock::new(Echo::tool_router);

/// Serves the `echo` tool.
#[derive(Clone)]
pub struct Echo;

#[tool_router]
impl Echo {
    #[tool(description = "Sends the text back")]
    async fn echo(&self, Parameters(args): Parameters<EchoArgs>) -> String {
        args.delayed_answer().await
    }
}

#[tool_handler(router = ROUTER)]
impl ServerHandler for Echo {}
