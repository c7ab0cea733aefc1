//! Calls the floor server through one of several clients, and prints what that cost as JSON.

mod calls;
mod native;
mod rmcp;

use bench_common::block_on;
use clap::{Parser, Subcommand, ValueEnum};

use crate::calls::Plan;

/// Makes checked calls to `bench-floor`.
#[derive(Parser)]
struct Args {
    mode: Mode,
    #[command(flatten)]
    plan: Plan,
    #[command(subcommand)]
    server: Server,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// mcp-extend's client.
    Native,
    /// The official SDK's client.
    Rmcp,
}

#[derive(Subcommand)]
enum Server {
    /// Start the server as a child process.
    Stdio {
        program: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Call a Streamable HTTP endpoint.
    Http { url: String },
}

fn main() -> anyhow::Result<()> {
    let Args { mode, plan, server } = Args::parse();
    block_on(async {
        let sample = match mode {
            Mode::Native => plan.measure(native::connect(server).await?).await?,
            Mode::Rmcp => plan.measure(rmcp::connect(server).await?).await?,
        };
        println!("{}", serde_json::to_string(&sample)?);
        Ok(())
    })
}
