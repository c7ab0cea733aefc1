//! A server to deploy behind a load balancer that ends TLS. See `docs/production.md`.

use anyhow::Context as _;
use axum::{Router, http::Uri, routing::get};
use mcp_extend::{Caller, Context, Error, Server, http::Route};
use mcp_extend_auth::Auth;
use mcp_extend_middleware::{
    access::{Access, Rule},
    spans::Spans,
};
use mcp_extend_server_card::ServerCard;
use mcp_extend_tasks::{Mode, Tasks};
use tokio::{net::TcpListener, signal};
use tracing_subscriber::EnvFilter;

async fn whoami(_: (), cx: Context) -> Result<String, Error> {
    Ok(cx.caller().map_or("nobody", Caller::id).to_owned())
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Primes {
    /// Primes below this number are counted. The default is 1,000.
    below: Option<u32>,
}

async fn count_primes(Primes { below }: Primes, _: Context) -> Result<String, Error> {
    let mut count = 0;
    for number in 2..below.unwrap_or(1000) {
        count += u32::from((2..=number.isqrt()).all(|divisor| number % divisor != 0));
        // Lets other calls run, and a cancellation end this one.
        tokio::task::consume_budget().await;
    }
    Ok(count.to_string())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    tracing_subscriber::fmt().with_env_filter(filter).init();
    let setting = |name| std::env::var(name).with_context(|| format!("{name} must be set"));
    let (issuer, url) = (setting("ISSUER")?, setting("PUBLIC_URL")?);
    let public: Uri = url.parse().context("PUBLIC_URL is not a URL")?;
    let database = setting("DATABASE").unwrap_or_else(|_| "tasks.db".into());
    let address = setting("LISTEN").unwrap_or_else(|_| "127.0.0.1:8000".into());

    let access = Access::deny_by_default()
        .rule(Rule::allow().tool("whoami").scope("account:read"))
        .rule(Rule::allow().tool("count_primes").scope("jobs:run"));
    let server = Server::builder("primes", env!("CARGO_PKG_VERSION"))
        .tool("whoami", "Names the caller", whoami)
        .tool("count_primes", "Counts prime numbers, which can take minutes", count_primes)
        .receiving("spans", Spans::new())
        .extension(Auth::new(issuer, &url).suggest_scope("account:read"))
        .extension(access)
        .extension(Tasks::sqlite(database).tool("count_primes", Mode::Optional))
        .extension(ServerCard::new(&url))
        .http_route(Route::readiness("/ready"))
        .build()?;
    server.start().await?;

    // Probes come by IP address, and a token is needed for all that is not public.
    let service = server.http().path(public.path()).allow_any_host();
    let app = Router::new().route("/health", get("ok\n")).fallback_service(service.clone());
    let listener = TcpListener::bind(&address).await.context("cannot listen on LISTEN")?;
    let drained = tokio::spawn(server.shutdown_on(termination()?));
    tracing::info!(%url, %address, "serving");
    service.serve_app(listener, app).await?;
    Ok(drained.await?)
}

/// Ends when the process is asked to stop.
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = signal::unix::signal(signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = signal::windows::ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = signal::ctrl_c() => {}
        }
    })
}
