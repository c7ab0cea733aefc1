//! tower-mcp's proxy, with no layers, in front of one child process.

use std::net::SocketAddr;

use anyhow::Result;
use axum::serve::ListenerExt;
use bench_common::block_on;
use clap::Parser;
use tokio::net::TcpListener;
use tower_mcp::{
    GenericStdioTransport, HttpTransport, client::StdioClientTransport, proxy::McpProxy,
};

#[derive(Parser)]
struct Args {
    /// Serve Streamable HTTP at this address, in place of stdio.
    #[arg(long)]
    http: Option<SocketAddr>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

async fn serve(Args { http, command }: Args) -> Result<()> {
    let args: Vec<&str> = command[1..].iter().map(String::as_str).collect();
    let upstream = StdioClientTransport::spawn(&command[0], &args).await?;
    // With no namespace and no separator, tools keep their names.
    let builder = McpProxy::builder("proxy", "1").separator("").backend("", upstream).await;
    let proxy = builder.build_strict().await?;

    let Some(addr) = http else {
        return Ok(GenericStdioTransport::new(proxy).run().await?);
    };
    let app = HttpTransport::from_service(proxy).into_router_at("/mcp");
    let listener = TcpListener::bind(addr).await?;
    let listener = listener.tap_io(|tcp| tcp.set_nodelay(true).expect("TCP_NODELAY"));
    Ok(axum::serve(listener, app).await?)
}

fn main() -> Result<()> {
    block_on(serve(Args::parse()))
}
