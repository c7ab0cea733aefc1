//! `mcp-extend proxy`: the configured layers and extensions, with the target mounted behind them.

mod backend;
mod http;
mod reload;
mod revocation;
mod survey;
mod telemetry;
mod upstream;

use std::{
    future::pending,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use mcp_extend::{Builder, Kind, Server, http::Route};
use mcp_extend_gateway::operation;
use tokio::sync::watch;

pub(crate) use self::survey::survey;
use self::{
    backend::{Backend, Purpose},
    reload::Reloader,
    telemetry::Telemetry,
};
use crate::{
    config::Config,
    signal::{self, Hangups},
    target, terminal,
};

const EXAMPLES: &str = "Examples:
  mcp-extend proxy --config proxy.toml -- python server.py
  mcp-extend proxy --http 127.0.0.1:8000 -- npx my-server
  mcp-extend proxy --config proxy.toml --servers mcp.json --http 127.0.0.1:8000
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

/// The configuration in `path`, with what the command line says about upstreams.
pub(crate) fn configure(path: Option<&Path>, target: &target::Args) -> anyhow::Result<Config> {
    let mut config = Config::with_servers(path, target.all_servers())?;
    config.secrets.extend(target.secrets());
    Ok(config)
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = configure(args.config.as_deref(), &args.target)?;
    let chains = config.check()?;
    args.http.into_iter().try_for_each(|address| http::check_address(address, &config.http))?;
    if args.check {
        if args.target.names_one() || !config.upstreams.is_empty() {
            let survey = signal::unless_interrupted(survey(
                &config,
                args.target,
                &Vec::from_iter(Kind::all()),
            ))
            .await?;
            let mismatches = [survey.mismatches, config.mismatches(&survey.listed)?].concat();
            ensure!(mismatches.is_empty(), "{}", mismatches.join("\nerror: "));
        }
        terminal::print(chains)?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        args.http.is_some() || config.http.auth.is_none(),
        "[auth] checks the tokens of HTTP requests; add --http ADDR, or take [auth] out"
    );
    let backend = Backend::new(&config, args.target, Purpose::Serve)?;
    terminal::start_serving(config.log_policy()?).context("cannot start the log")?;
    let mut server = config.server();
    let mut prometheus = None;
    if args.http.is_some() {
        server = server.http_route(operation::liveness("/healthz"));
        server = server.http_route(Route::readiness("/readyz"));
        if config.uses("metrics") {
            let (reader, route) =
                operation::prometheus_for("/metrics", http::metrics_readers(&config.http))?;
            (prometheus, server) = (Some(reader), server.http_route(route));
        }
    }
    let telemetry = Telemetry::install(config.uses("trace"), config.uses("metrics"), prometheus)?;
    let served = serve(&config, args.config.as_deref(), server, backend, args.http).await;
    telemetry.flush().await;
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(
    config: &Config,
    path: Option<&Path>,
    server: Builder<Server>,
    backend: Backend,
    address: Option<SocketAddr>,
) -> anyhow::Result<()> {
    // On standard input and output, a hangup means that the host has gone.
    let reloaded = path.filter(|_| address.is_some());
    let interrupted = signal::interrupted(reloaded.is_none());
    let mut interrupted = Box::pin(interrupted.context("cannot listen for signals")?);
    let (new_callers, callers) = watch::channel(config.http.callers.clone());
    let reloader = match reloaded {
        Some(path) => Some((Reloader::new(path, config, new_callers)?, Hangups::new()?)),
        None => None,
    };
    let server = match &reloader {
        Some((reloader, _)) => reloader.apply(config, server)?,
        None => config.apply(server)?,
    };
    let server = tokio::select! {
        () = &mut interrupted => return Ok(()),
        server = backend.start(config, server, Purpose::Serve) => server?,
    };
    let serving = async {
        match address {
            Some(address) => http::serve(&server, address, &config.http, callers).await,
            None => Ok(server.serve_stdio().await?),
        }
    };
    let reloading = async {
        match reloader {
            Some((reloader, hangups)) => reloader.run(config, hangups).await,
            None => pending().await,
        }
    };
    let mut serving = Box::pin(serving);
    let ended = tokio::select! {
        () = interrupted => None,
        () = reloading => None,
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
