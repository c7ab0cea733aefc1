//! `mcp-extend conformance`: runs the SEP-3371 suite and prints its report.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use mcp_extend_conformance::{Manifest, Seed, Suite};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The fixture.toml that says how to start the SDK's fixtures
    manifest: PathBuf,
    /// The source of the method name and nonce [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print the report as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Run only this check (may be repeated)
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
}

/// Exits 0 if every check that applies passes, and 1 if not.
pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let manifest = Manifest::load(&args.manifest)?;
    let seed = args.seed.map_or_else(Seed::random, Seed);
    eprintln!("Testing {} {} with seed {seed}", manifest.sdk.name, manifest.sdk.version);
    if !manifest.setup.is_empty() {
        eprintln!("Set-up comes first: {}", manifest.setup.join(" "));
    }
    // Fixtures have their own process groups, so a signal does not reach them. Dropping the run kills them.
    let report = tokio::select! {
        biased;
        signal = interrupted() => {
            signal.context("cannot listen for signals")?;
            bail!("interrupted");
        }
        report = Suite::new(manifest, seed).only(args.only).run() => report?,
    };
    let output = match (args.json, args.markdown) {
        (true, _) => format!("{:#}\n", report.to_json()),
        (_, true) => report.to_markdown(),
        _ => report.to_text(),
    };
    match io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the report")
        }
        _ if report.passed() => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::FAILURE),
    }
}

#[cfg(unix)]
async fn interrupted() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    tokio::select! {
        interrupt = tokio::signal::ctrl_c() => interrupt,
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
use tokio::signal::ctrl_c as interrupted;
