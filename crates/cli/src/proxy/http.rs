//! The proxy's HTTP endpoint, and who may use it.

use std::{net::SocketAddr, num::NonZeroU64, time::Duration};

use anyhow::{Context, ensure};
use http::{header::AUTHORIZATION, request::Parts};
use mcp_extend::{Caller, Server, http::HttpService};
use subtle::ConstantTimeEq;
use tokio::{net::TcpListener, sync::watch};

use crate::{config::Http, terminal};

/// Each with its token.
pub(super) type Callers = Vec<(Caller, String)>;

pub(super) fn check_address(address: SocketAddr, settings: &Http) -> anyhow::Result<()> {
    ensure!(
        address.ip().to_canonical().is_loopback()
            || !settings.callers.is_empty()
            || settings.auth.is_some(),
        "{address} is not a loopback address, so it needs authentication; \
         add [callers] to the configuration, with lines like alice = \"ALICE_TOKEN\", or [auth]"
    );
    Ok(())
}

/// Tells who may read `/metrics`, of those who may use the proxy. They show which tools others use.
pub(super) fn metrics_readers(settings: &Http) -> impl Fn(Option<&Caller>) -> bool + use<> {
    let names = settings.metrics_callers.clone();
    move |caller| {
        let is_named = |name: &str| caller.is_some_and(|caller| caller.id() == name);
        caller.is_none() || names.iter().flatten().any(|name| is_named(name.get_ref()))
    }
}

pub(super) async fn serve(
    server: &Server,
    address: SocketAddr,
    settings: &Http,
    callers: watch::Receiver<Callers>,
) -> anyhow::Result<()> {
    let mut service = server.http();
    // The other half is for upstream processes and connections.
    #[cfg(unix)]
    {
        service = service.max_connections(raise_descriptor_limit() / 2);
    }
    service =
        settings.allow_hosts.iter().map(String::as_str).fold(service, HttpService::allow_host);
    service =
        settings.allow_origins.iter().map(String::as_str).fold(service, HttpService::allow_origin);
    let millis = |count: NonZeroU64| Duration::from_millis(count.get());
    if let Some(timeout) = settings.session_timeout_ms {
        service = service.session_timeout(millis(timeout));
    }
    if let Some(timeout) = settings.read_timeout_ms {
        service = service.read_timeout(millis(timeout));
    }
    if let Some(interval) = settings.keep_alive_ms {
        service = service.keep_alive(millis(interval));
    }
    if let Some(connections) = settings.max_connections {
        service = service.max_connections(connections.get());
    }
    if let Some(sessions) = settings.max_sessions {
        service = service.max_sessions(sessions.get());
    }
    if settings.sessions == Some(false) {
        service = service.without_sessions();
    }
    if !settings.callers.is_empty() {
        service = service.authenticate(move |request| identify(&callers.borrow(), request));
    }
    // A rebound name gains nothing without a token.
    let needs_token = !settings.callers.is_empty() || server.config().authenticator().is_some();
    if needs_token && settings.allow_hosts.is_empty() {
        service = service.allow_any_host();
    }
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    terminal::eprint(format!("Serving http://{}/mcp\n", listener.local_addr()?));
    Ok(service.serve(listener).await?)
}

/// The usual soft limit of 1,024 is far below what the limits on calls and streams allow, each of
/// which may take a connection on either side. Gives the limit that now holds.
#[cfg(unix)]
fn raise_descriptor_limit() -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    const ENOUGH: u64 = 80_000;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
    getrlimit(Resource::Nofile).current.map_or(ENOUGH, |current| current.min(ENOUGH)) as usize
}

fn identify(callers: &[(Caller, String)], request: &Parts) -> Option<Caller> {
    let (scheme, given) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let given = scheme.eq_ignore_ascii_case("bearer").then(|| given.trim().as_bytes())?;
    let known = callers.iter().find(|(_, token)| token.as_bytes().ct_eq(given).into());
    known.map(|(caller, _)| caller.clone())
}
