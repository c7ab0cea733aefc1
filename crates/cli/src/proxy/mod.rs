//! `mcp-extend proxy`: the configured layers and extensions, with the target mounted behind them.

mod http;
mod survey;
mod telemetry;
mod upstream;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use mcp_extend::{Builder, Kind, Server, http::Route};
use mcp_extend_tasks::PrivateTasks;

pub(crate) use self::survey::survey;
use self::telemetry::Telemetry;
use crate::{
    config::Config,
    signal,
    target::{self, Target},
    terminal,
};

const EXAMPLES: &str = "Examples:
  mcp-extend proxy --config proxy.toml -- python server.py
  mcp-extend proxy --http 127.0.0.1:8000 -- npx my-server
  mcp-extend proxy --config proxy.toml --check";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The TOML file that lists layers and extensions [default: none, so all passes unchanged]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve at http://ADDR/mcp, and not on standard input and output
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,
    /// Validate the configuration and print its chains; with a target, also check the rules and pins against its lists
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    target: target::Args,
}

impl Args {
    pub(crate) fn serves_stdio(&self) -> bool {
        self.http.is_none()
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8000")
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut config = args.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    config.secrets.extend(args.target.bearer_env.clone());
    let chains = config.check()?;
    args.http.into_iter().try_for_each(|address| http::check_address(address, &config.http))?;
    if args.check {
        if args.target.is_given() {
            let target = args.target.resolve()?.hiding(&config.secrets);
            let listed =
                signal::unless_interrupted(survey(&config, target, &Vec::from_iter(Kind::all())))
                    .await?;
            let mismatches = config.mismatches(&listed)?;
            ensure!(mismatches.is_empty(), "{}", mismatches.join("\nerror: "));
        }
        terminal::print(chains)?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        args.http.is_some() || config.http.auth.is_none(),
        "[auth] checks the tokens of HTTP requests; add --http ADDR, or take [auth] out"
    );
    let target = args.target.resolve()?.hiding(&config.secrets);
    terminal::start_serving(config.log_policy()?).context("cannot start the log")?;
    let telemetry = Telemetry::install(config.uses("trace"), config.uses("metrics"))?;
    let served = serve(&config, target, args.http).await;
    telemetry.flush().await;
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(config: &Config, target: Target, address: Option<SocketAddr>) -> anyhow::Result<()> {
    let mut interrupted = Box::pin(signal::interrupted().context("cannot listen for signals")?);
    let server = tokio::select! {
        () = &mut interrupted => return Ok(()),
        server = start(config, target, |server| config.apply(server.http_route(Route::readiness("/ready")))) => server?,
    };
    let serving = async {
        match address {
            Some(address) => http::serve(&server, address, &config.http).await,
            None => Ok(server.serve_stdio().await?),
        }
    };
    let mut serving = Box::pin(serving);
    let ended = tokio::select! {
        () = interrupted => None,
        served = &mut serving => Some(served),
    };
    match ended {
        Some(served) => {
            server.shutdown().await;
            served
        }
        None => tokio::join!(serving, server.shutdown()).0,
    }
}

/// Mounts the target behind what `add_layers` adds.
async fn start(
    config: &Config,
    target: Target,
    add_layers: impl FnOnce(Builder<Server>) -> anyhow::Result<Builder<Server>>,
) -> anyhow::Result<Server> {
    let upstream = upstream::builder(config, target).transparent().build();
    upstream.warm_up().await.map_err(target::unreachable)?;
    let server = add_layers(config.server())?.mount(PrivateTasks::new(upstream)).build()?;
    server.start().await?;
    Ok(server)
}
