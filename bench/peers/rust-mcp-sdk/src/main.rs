//! The `echo` tool on rust-mcp-sdk, with JSON replies, `TCP_NODELAY` and no HTTP middleware.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use axum::serve::ListenerExt;
use bench_common::{EchoArgs, Listen, block_on};
use clap::Parser;
use rust_mcp_axum::{McpMountOptions, mcp_routes};
use rust_mcp_sdk::{
    McpServer, RequestContext, ServerDetails, StdioTransport, ToMcpServerHandler,
    id_generator::{FastIdGenerator, UuidGenerator},
    mcp_http::{DEFAULT_MAX_LISTEN_STREAMS, McpAppState, McpHttpHandler},
    mcp_server::{McpServerOptions, ServerHandler, server_runtime},
    schema::{CallToolRequestParams, CallToolResult, ServerResult, schema_utils::CallToolError},
};
use serde_json::{from_value, json};
use tokio::net::TcpListener;

struct Echo;

#[async_trait::async_trait]
impl ServerHandler for Echo {
    async fn handle_call_tool_request(
        &self,
        params: CallToolRequestParams,
        _: &RequestContext,
        _: Arc<dyn McpServer>,
    ) -> Result<ServerResult, CallToolError> {
        if params.name != "echo" {
            return Err(CallToolError::unknown_tool(params.name));
        }
        let arguments = params.arguments.unwrap_or_default();
        let args: EchoArgs = from_value(arguments.into()).map_err(CallToolError::new)?;
        Ok(CallToolResult::text_content(vec![args.answer().into()]).into())
    }
}

async fn serve(listen: Listen) -> Result<()> {
    let handler = Echo.to_mcp_server_handler();
    let server_details = ServerDetails {
        server_info: from_value(json!({"name": "echo", "version": "1"}))?,
        capabilities: from_value(json!({"tools": {}}))?,
        instructions: None,
        meta: None,
    };
    match listen {
        Listen::Stdio => {
            let server = server_runtime::create_server(McpServerOptions {
                transport: StdioTransport::new(Default::default())
                    .map_err(|error| anyhow!("{error}"))?,
                handler,
                server_details,
                message_observer: None,
            });
            server.start().await.map_err(|error| anyhow!("{error}"))
        }
        Listen::Http { addr } => {
            let state = Arc::new(McpAppState {
                id_generator: Arc::new(UuidGenerator {}),
                stream_id_gen: Arc::new(FastIdGenerator::new(None)),
                server_details: Arc::new(server_details),
                handler,
                ping_interval: Duration::from_secs(12),
                transport_options: Default::default(),
                enable_json_response: true,
                message_observer: None,
                extensions: Default::default(),
                active_listen_streams: Default::default(),
                max_listen_streams: DEFAULT_MAX_LISTEN_STREAMS,
            });
            let http = McpHttpHandler::new(None, vec![], None);
            let app = mcp_routes(state, &McpMountOptions::default(), http);
            let listener = TcpListener::bind(addr).await?;
            let listener = listener.tap_io(|tcp| tcp.set_nodelay(true).expect("TCP_NODELAY"));
            Ok(axum::serve(listener, app).await?)
        }
    }
}

fn main() -> Result<()> {
    block_on(serve(Listen::parse()))
}
