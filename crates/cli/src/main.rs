//! The `mcp-extend` command.

mod arguments;
mod call;
mod card;
mod config;
mod conformance;
mod inspect;
mod login;
mod pin;
mod proxy;
mod remote;
mod signal;
mod target;
mod terminal;
mod wire;

use std::{process::ExitCode, thread::available_parallelism};

use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime;

use crate::target::Unreachable;

const EXIT_CODES: &str = "\
Exit codes:
  0  Success
  1  The server answered with an error, a tool failed, or a check failed
  2  A mistake in the arguments or the configuration, or an interruption
  3  The server could not be started or reached, or did not answer";

/// Inspect, call and proxy MCP servers, and test SDKs against SEP-3371.
#[derive(Parser)]
#[command(name = "mcp-extend", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show a server's versions, capabilities, extensions, tools, prompts and resources
    Inspect(inspect::Args),
    /// Call a tool or any method, and print its messages as they come
    Call(call::Args),
    /// Serve one or several servers through middleware and extensions
    Proxy(proxy::Args),
    /// Show how a server's tools differ from their pins, and accept them
    Pin(pin::Args),
    /// Sign in to a server with a browser, and keep the tokens
    Login(login::Args),
    /// Print the JSON Schema of the proxy's configuration
    Schema,
    /// Test an SDK's fixtures against SEP-3371
    Conformance(conformance::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Inspect(args) => signal::unless_interrupted(inspect::run(args)).await,
            Self::Call(args) => signal::unless_interrupted(call::run(args)).await,
            Self::Proxy(args) => proxy::run(args).await,
            Self::Pin(args) => signal::unless_interrupted(pin::run(args)).await,
            Self::Login(args) => signal::unless_interrupted(login::run(args)).await,
            Self::Schema => terminal::print(config::schema()?).map(|()| ExitCode::SUCCESS),
            Self::Conformance(args) => conformance::run(args).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "mcp-extend", &mut script);
                terminal::print(String::from_utf8_lossy(&script))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let Cli { command } = Cli::parse();
    terminal::install_logger();
    // On one core, workers would only hand each message from thread to thread. Between two byte
    // streams, they would also let messages overtake each other.
    let has_one_core = available_parallelism().map_or(1, usize::from) == 1;
    let is_stdio_proxy = matches!(&command, Command::Proxy(args) if args.serves_stdio());
    let mut runtime = match has_one_core || is_stdio_proxy {
        true => runtime::Builder::new_current_thread(),
        false => runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(async {
        let outcome = command.run().await;
        terminal::last_words().await;
        outcome
    });
    // Dropping the tasks kills any child that is left. A read of standard input may never return.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    let code = outcome.unwrap_or_else(|error| {
        terminal::eprint(format!("error: {error:#}\n"));
        ExitCode::from(match error.downcast_ref::<mcp_extend::Error>() {
            Some(error) if error.kind() == mcp_extend::ErrorKind::Peer => 1,
            _ if error.is::<Unreachable>() => 3,
            _ => 2,
        })
    });
    terminal::flush();
    Ok(code)
}
