//! `mcp-extend login`: signs in to a server with a browser, for later runs of any subcommand.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, bail};
use mcp_extend_gateway::servers::Location;

use crate::{
    config::Config,
    remote::Remote,
    target,
    terminal::{self, one_line},
};

const EXAMPLES: &str = "Examples:
  mcp-extend login --url https://example.com/mcp
  mcp-extend login tickets --servers mcp.json
  mcp-extend login tickets --config proxy.toml --forget";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An upstream in --config or --servers
    #[arg(required_unless_present = "url")]
    name: Option<String>,
    /// The server's HTTP endpoint
    #[arg(long, conflicts_with_all = ["name", "config", "servers"])]
    url: Option<String>,
    /// The proxy's configuration
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A host's JSON file of servers
    #[arg(long, value_name = "FILE")]
    servers: Option<PathBuf>,
    /// Only print the address to sign in at
    #[arg(long)]
    no_browser: bool,
    /// Delete the stored tokens
    #[arg(long)]
    forget: bool,
}

impl Args {
    fn remote(&self) -> anyhow::Result<Remote> {
        let Some(name) = &self.name else {
            return target::Args { url: self.url.clone(), ..Default::default() }.remote();
        };
        let config = Config::with_servers(self.config.as_deref(), self.servers.as_deref())?;
        let upstream = config.upstreams.iter().find(|upstream| upstream.name == *name);
        let upstream = upstream.with_context(|| {
            format!("no upstream is named {name:?}; give its file with --config or --servers")
        })?;
        match upstream.locate()? {
            Location::Remote { url, headers } => upstream.remote(url, headers),
            Location::Program(_) => bail!("{name:?} is a command; only a URL has a sign-in"),
        }
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let login = args.remote()?.login()?;
    if args.forget {
        login.sign_out().context("cannot delete the tokens")?;
        terminal::print("No tokens are stored for this server now.\n")?;
        return Ok(ExitCode::SUCCESS);
    }
    let open = move |url: &str| {
        terminal::eprint(format!("Sign in at {}\n", one_line(url)));
        if !args.no_browser {
            // A browser in the terminal does not return until it is closed.
            let url = url.to_owned();
            std::thread::spawn(move || webbrowser::open(&url));
        }
    };
    terminal::print(match login.sign_in(open).await.map_err(target::unreachable)? {
        true => "Signed in.\n",
        false => "The server asks for no sign-in.\n",
    })?;
    Ok(ExitCode::SUCCESS)
}
