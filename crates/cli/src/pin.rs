//! `mcp-extend pin`: shows how a server's tools differ from the lock file, and accepts that.

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use mcp_extend::Kind;
use mcp_extend_middleware::pins::Lock;

use crate::{proxy, target, terminal};

const EXAMPLES: &str = "Examples:
  mcp-extend pin --config proxy.toml -- npx my-server
  mcp-extend pin --config proxy.toml --servers mcp.json
  mcp-extend pin --config proxy.toml --tool search --yes --url https://example.com/mcp";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The proxy's configuration, whose `pins` layer names the lock file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Look only at this tool (may be repeated)
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Accept what is shown without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    target: target::Args,
}

/// Exits 0 if the lock file then agrees with the server, and 1 if the changes were not accepted.
pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = proxy::configure(Some(&args.config), &args.target)?;
    let path = config.lock_file().with_context(|| {
        format!("{} pins nothing; add a [[layer]] with use = \"pins\"", args.config.display())
    })?;
    let mut lock = Lock::read(&path)?;
    let listed = proxy::survey(&config, args.target, &[Kind::Tool]).await?.listed;

    let mut changes = lock.changes(&listed.iter().map(|(_, tool)| tool.clone()).collect());
    for name in &args.tool {
        let is_listed = listed.iter().any(|(_, tool)| tool["name"] == name.as_str());
        let is_known = is_listed || changes.iter().any(|change| change.name() == name);
        ensure!(is_known, "the server lists no tool {name:?}");
    }
    changes.retain(|change| args.tool.is_empty() || args.tool.iter().any(|it| it == change.name()));
    if changes.is_empty() {
        terminal::print("Nothing has changed.\n")?;
        return Ok(ExitCode::SUCCESS);
    }

    for change in &changes {
        terminal::print(format!("{change}\n"))?;
    }
    let count =
        if changes.len() == 1 { "1 change".into() } else { format!("{} changes", changes.len()) };
    if !(args.yes || confirm(&format!("Accept {count}?")).await?) {
        terminal::print("Nothing was pinned. To accept without being asked, add --yes.\n")?;
        return Ok(ExitCode::FAILURE);
    }
    changes.into_iter().for_each(|change| lock.accept(change));
    lock.write(&path)?;
    terminal::print(format!("Recorded {count} in {}.\n", path.display()))?;
    Ok(ExitCode::SUCCESS)
}

async fn confirm(question: &str) -> anyhow::Result<bool> {
    terminal::eprint(format!("{question} [y/N] "));
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    Ok(answer.is_some_and(|it| matches!(it.trim().to_lowercase().as_str(), "y" | "yes")))
}
