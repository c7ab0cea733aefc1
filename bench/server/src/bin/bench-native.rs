//! mcp-extend, with a tool of its own.

use bench_common::{EchoArgs, Listen, block_on};
use clap::Parser;
use mcp_extend::Server;

fn main() -> anyhow::Result<()> {
    let echo = |args: EchoArgs, _| async move { Ok(args.delayed_answer().await) };
    let server = Server::builder("bench", "1.0").tool("echo", "Sends the text back", echo);
    block_on(bench_server::serve_extended(server, Listen::parse()))
}
