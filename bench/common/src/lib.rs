//! What all contenders share: the tool's arguments, the runtime, and the figures of a round.

mod echo;
#[cfg(feature = "extended")]
mod extended;
mod sample;
mod text;

use std::{net::SocketAddr, thread};

pub use echo::{Delay, EchoArgs, LARGE_BYTES, Position, Record, Records, call_text};
#[cfg(feature = "extended")]
pub use extended::extended;
pub use sample::{Sample, Stopwatch};
pub use text::Text;
use tokio::runtime::Builder;

/// Where a server listens.
#[derive(Clone, Copy, Debug, clap::Parser)]
pub enum Listen {
    /// Serve on standard input and output.
    Stdio,
    /// Serve Streamable HTTP at /mcp.
    Http {
        /// The address to bind, such as 127.0.0.1:8000.
        addr: SocketAddr,
    },
}

/// Runs `main` on a single-threaded runtime if the process has one core, else on a thread a core.
pub fn block_on(main: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let mut builder = match thread::available_parallelism()?.get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.enable_all().build()?.block_on(main)
}
