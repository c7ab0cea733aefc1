//! mcp-extend, with the `rmcp` handler mounted.

use bench_common::{Listen, block_on};
use bench_server::handler::Echo;
use clap::Parser;
use mcp_extend::Server;

fn main() -> anyhow::Result<()> {
    let server = Server::builder("bench", "1.0").mount(Echo);
    block_on(bench_server::serve_extended(server, Listen::parse()))
}
