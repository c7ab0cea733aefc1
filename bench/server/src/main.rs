//! Serves the `echo` tool in one of several ways, for the driver to measure.

mod floor;
mod handler;
mod http;
mod ours;
mod rmcp;

use bench_common::{Listen, block_on};
use clap::{Parser, ValueEnum};

/// Serves the `echo` tool.
#[derive(Parser)]
struct Args {
    mode: Mode,
    #[command(subcommand)]
    listen: Listen,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// mcp-extend with a tool of its own.
    Native,
    /// mcp-extend with the `rmcp` handler mounted.
    Mounted,
    /// The official SDK in its fastest set-up.
    Rmcp,
    /// A hand-written loop that checks nothing.
    Floor,
}

fn main() -> anyhow::Result<()> {
    let Args { mode, listen } = Args::parse();
    match mode {
        Mode::Native => block_on(ours::serve(ours::native(), listen)),
        Mode::Mounted => block_on(ours::serve(ours::mounted(), listen)),
        Mode::Rmcp => block_on(rmcp::serve(listen)),
        Mode::Floor => block_on(floor::serve(listen)),
    }
}
