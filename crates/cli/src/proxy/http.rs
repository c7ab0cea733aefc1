//! The proxy's HTTP endpoint, and who may use it.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use http::{header::AUTHORIZATION, request::Parts};
use mcp_extend::{Caller, Server, http::HttpService};
use mcp_extend_middleware::audit::Audit;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::{config::Http, terminal};

pub(super) fn check_address(address: SocketAddr, settings: &Http) -> anyhow::Result<()> {
    ensure!(
        address.ip().to_canonical().is_loopback() || !settings.callers.is_empty(),
        "{address} is not a loopback address, so it needs authentication; \
         add [callers] to the configuration, with lines like alice = \"ALICE_TOKEN\""
    );
    Ok(())
}

pub(super) async fn serve(
    server: &Server,
    address: SocketAddr,
    settings: &Http,
    audits: Vec<Audit>,
) -> anyhow::Result<()> {
    let mut service = server.http();
    service =
        settings.allow_hosts.iter().map(String::as_str).fold(service, HttpService::allow_host);
    service =
        settings.allow_origins.iter().map(String::as_str).fold(service, HttpService::allow_origin);
    if let Some(timeout) = settings.session_timeout_ms {
        service = service.session_timeout(Duration::from_millis(timeout.get()));
    }
    if !settings.callers.is_empty() {
        let callers = settings.callers.clone();
        service = service.authenticate(move |request| {
            let caller = identify(&callers, request);
            for audit in audits.iter().filter(|_| caller.is_none()) {
                audit.record_failed_authentication(None);
            }
            caller
        });
        // A rebound name gains nothing without a token.
        if settings.allow_hosts.is_empty() {
            service = service.allow_any_host();
        }
    }
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    terminal::eprint(format!("Serving http://{}/mcp\n", listener.local_addr()?));
    Ok(service.serve(listener).await?)
}

fn identify(callers: &[(Caller, String)], request: &Parts) -> Option<Caller> {
    let (scheme, given) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let given = scheme.eq_ignore_ascii_case("bearer").then(|| given.trim().as_bytes())?;
    let known = callers.iter().find(|(_, token)| token.as_bytes().ct_eq(given).into());
    known.map(|(caller, _)| caller.clone())
}
