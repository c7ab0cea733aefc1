//! Load and fault scenarios for `mcp-extend`, on loopback. `docs/robustness.md` says what each proves.

mod calls;
mod flood;
mod gauges;
mod listen;
mod messages;
mod sessions;
mod shares;
mod shutdown;
mod subject;
mod trickle;
mod wire;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, value_parser};
use rand::{SeedableRng, rngs::StdRng};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{messages::Shape, shares::Greed};

/// Load and fault scenarios. Each starts its own server on loopback, and fails if a property does.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    scenario: Scenario,
    /// Fixes the random choices, though not the order in which tasks run
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// Seconds after which the scenario fails
    #[arg(long, global = true, default_value_t = 1800)]
    deadline: u64,
}

#[derive(Subcommand)]
enum Scenario {
    /// Mixed calls with cancellations, disconnects, timeouts and panics
    Calls {
        /// Calls in all
        #[arg(long, default_value_t = 5_000_000, value_parser = value_parser!(u32).range(5_000..))]
        size: u32,
    },
    /// Listen streams, some of which are never read
    Listen {
        /// Streams on each transport
        #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(200..=20_000))]
        size: u32,
    },
    /// A client that writes and never reads
    Flood {
        /// The most MiB that one flood writes
        #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(128..))]
        size: u32,
    },
    /// Clients that send their requests a byte at a time
    Trickle {
        /// Connections
        #[arg(long, default_value_t = 5_000, value_parser = value_parser!(u32).range(100..))]
        size: u32,
    },
    /// A client that opens sessions and never ends one
    Sessions {
        /// Sessions to open. The server keeps a fifth of them
        #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u32).range(500..))]
        size: u32,
    },
    /// Oversized, deeply nested and endless messages
    Messages {
        /// The limit on a message, in MiB
        #[arg(long, default_value_t = 64, value_parser = value_parser!(u32).range(1..=256))]
        size: u32,
    },
    /// The same messages against `mcp-extend proxy`, from both of its sides
    Proxy {
        /// The `mcp-extend` command
        binary: PathBuf,
        /// The kinds of message. Their size follows from the proxy's limit
        #[arg(long, value_delimiter = ',', value_enum, default_values_t = Shape::ALL)]
        shapes: Vec<Shape>,
    },
    /// A well-behaved caller beside each kind of greedy one, with the server capped at 2 GiB
    Shares {
        /// The server's descriptors. All that the greedy caller does grows with them
        #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(128..=8192))]
        size: u32,
        /// Runs this `mcp-extend` command as a proxy, in place of the library
        #[arg(long, value_name = "BINARY")]
        proxy: Option<PathBuf>,
        /// The kinds of greed
        #[arg(long, value_delimiter = ',', value_enum, default_values_t = Greed::ALL)]
        kinds: Vec<Greed>,
    },
    /// Shutdown under load
    Shutdown {
        /// Calls and streams in flight
        #[arg(long, default_value_t = 2_400, value_parser = value_parser!(u32).range(12..=9_000))]
        size: u32,
    },
    #[command(hide = true)]
    Serve { settings: String },
    #[command(hide = true)]
    ServeStdio,
}

#[tokio::main]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    let descriptors = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: descriptors, maximum: descriptors })?;
    let rng = StdRng::seed_from_u64(cli.seed);
    let scenario = async {
        match cli.scenario {
            Scenario::Calls { size } => calls::run(size as usize, rng).await,
            Scenario::Listen { size } => listen::run(size as usize, rng).await,
            Scenario::Flood { size } => flood::run((size as usize) << 20).await,
            Scenario::Trickle { size } => trickle::run(size as usize, rng).await,
            Scenario::Sessions { size } => sessions::run(size as usize).await,
            Scenario::Messages { size } => messages::run((size as usize) << 20).await,
            Scenario::Proxy { binary, shapes } => messages::proxy::run(&binary, &shapes).await,
            Scenario::Shares { size, proxy, kinds } => {
                shares::run(size as usize, proxy.as_deref(), &kinds).await
            }
            Scenario::ServeStdio => subject::serve_stdio().await,
            Scenario::Shutdown { size } => shutdown::run(size as usize).await,
            Scenario::Serve { settings } => subject::serve(serde_json::from_str(&settings)?).await,
        }
    };
    let outcome = tokio::time::timeout(Duration::from_secs(cli.deadline), scenario).await;
    outcome
        .context("the scenario outlasted --deadline")?
        .context(format!("with --seed {}", cli.seed))
}

/// How long anything that is due may take, on a busy machine too.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for `what`, which must come.
async fn due<T>(what: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome
        .unwrap_or_else(|_| Err(anyhow::anyhow!("nothing came in {PATIENCE:?}")))
        .with_context(|| format!("waiting for {what}"))
}
