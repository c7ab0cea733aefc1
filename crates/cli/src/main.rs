//! The `mcp-extend` command.

mod conformance;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tools for MCP extensions and middleware.
#[derive(Parser)]
#[command(name = "mcp-extend", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Test an SDK's fixtures against SEP-3371
    Conformance(conformance::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Conformance(args) => conformance::run(args).await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
