//! `mcp-extend proxy`: the configured layers and extensions, with the target mounted behind them.

mod http;
mod survey;
mod telemetry;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use mcp_extend::{Builder, Kind, Revision, Server, Upstream};
use mcp_extend_middleware::trace::Trace;

pub(crate) use self::survey::survey;
use self::telemetry::Telemetry;
use crate::{
    config::{self, Config},
    signal,
    target::{self, Target},
    terminal,
};

const EXAMPLES: &str = "Examples:
  mcp-extend proxy --config proxy.toml -- python server.py
  mcp-extend proxy --http 127.0.0.1:8000 -- npx my-server
  mcp-extend proxy --config proxy.toml --check";

/// The extensions that need nothing of either era.
const BRIDGED: [&str; 2] = [mcp_extend_skills::ID, mcp_extend_interceptors::ID];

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
            let listed = signal::unless_interrupted(survey(&config, target, &Kind::ALL)).await?;
            let mismatches = config.mismatches(&listed)?;
            ensure!(mismatches.is_empty(), "{}", mismatches.join("\nerror: "));
        }
        terminal::print(chains)?;
        return Ok(ExitCode::SUCCESS);
    }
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
        server = start(config, target, |server| config.apply(server)) => server?,
    };
    let serving = async {
        match address {
            Some(address) => http::serve(&server, address, &config.http, config.audits()).await,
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
    let mut upstream =
        Upstream::builder(move || target.transport()).client(target::with_task_headers);
    let bridged = config.upstream.bridge_extensions.iter().map(String::as_str);
    upstream = bridged.chain(BRIDGED).fold(upstream, |upstream, id| upstream.bridge_extension(id));
    if let Some(sessions) = config.upstream.max_sessions {
        upstream = upstream.max_sessions(sessions.get());
    }
    if config.upstream.handshake_only {
        upstream = upstream.client(|client| client.revisions(..Revision::V2026_07_28));
    }
    if config.uses("trace") {
        upstream = upstream.client(|client| client.sending("trace", Trace::new()));
    }
    let upstream = upstream.connect().await.map_err(target::unreachable)?;
    let server = upstream.info().decode().into_iter().fold(config::server(), Builder::info);
    let server = add_layers(server)?.mount(upstream).build()?;
    server.start().await?;
    Ok(server)
}
