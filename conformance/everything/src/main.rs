//! The server and the client that the official MCP conformance suite tests.

mod client;
mod peers;
mod server;

use std::net::SocketAddr;

use anyhow::Context;
use clap::{Parser, Subcommand};
use mcp_extend::{Builder, Call, Error, Next, Reply, Role};
use tokio::net::TcpListener;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Put layers that change nothing on both chains
    #[arg(long, global = true)]
    layers: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the suite's tools, prompts and resources, on standard input and output by default
    Server {
        /// Serve at http://ADDR/mcp, and print that URL
        #[arg(long, value_name = "ADDR")]
        http: Option<SocketAddr>,
        /// Leave out the extensions, and so their layers
        #[arg(long)]
        core: bool,
    },
    /// Play the scenario that MCP_CONFORMANCE_SCENARIO names against a server
    Client { url: String },
    /// Check a server of conformance/peers
    Visit(peers::Visit),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let Arguments { command, layers } = Arguments::parse();
    match command {
        Command::Server { http, core } => {
            let server = with_layers(server::builder(core)?, layers).build()?;
            let Some(address) = http else { return Ok(server.serve_stdio().await?) };
            let listener = TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))?;
            println!("http://{}/mcp", listener.local_addr()?);
            Ok(server.http().serve(listener).await?)
        }
        Command::Client { url } => client::play(client::Scenario::from_env(url, layers)?).await,
        Command::Visit(visit) => visit.run(client::builder(layers)).await,
    }
}

fn with_layers<R: Role>(builder: Builder<R>, wanted: bool) -> Builder<R> {
    if !wanted {
        return builder;
    }
    builder
        .receiving("pass", pass)
        .receiving("touch", touch)
        .sending("pass", pass)
        .sending("touch", touch)
}

async fn pass(call: Call, next: Next) -> Result<Reply, Error> {
    next.run(call).await
}

/// Takes everything for editing, and so leaves each fast path, but changes nothing.
async fn touch(mut call: Call, next: Next) -> Result<Reply, Error> {
    call.params_mut();
    call.on_message(|message, stream| async move { stream.send(message).await });
    let mut reply = next.run(call).await?;
    reply.payload_mut();
    Ok(reply)
}
