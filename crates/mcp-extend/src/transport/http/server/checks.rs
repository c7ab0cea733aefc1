//! What HTTP itself requires of a request.

use std::{
    net::IpAddr,
    panic::{AssertUnwindSafe, catch_unwind},
};

use http::{
    HeaderMap, HeaderValue, StatusCode, Uri,
    header::{ACCEPT, HOST, ORIGIN},
    request::Parts,
};

use super::{Rejection, Shared};
use crate::{
    base::Error,
    call::Call,
    protocol::{
        headers::{self, Mirror},
        method::CallTool,
    },
    server::Server,
    transport::http::{BOTH, essence},
};

fn address(host: &str) -> Option<IpAddr> {
    match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?.parse().map(IpAddr::V6).ok(),
        None => host.parse().map(IpAddr::V4).ok(),
    }
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => (host, Some(port)),
        _ => (authority, None),
    }
}

fn is_localhost(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
}

/// Refuses what could be DNS rebinding.
pub(super) fn host(shared: &Shared, parts: &Parts) -> Result<(), Rejection> {
    let Some(allowed) = &shared.hosts else { return Ok(()) };
    let is_allowed = |authority: &str| {
        let (host, port) = split_port(authority);
        let is_named = |allowed: &String| {
            let (name, only_port) = split_port(allowed);
            let has_port = |only| port.map_or(matches!(only, "80" | "443"), |port| port == only);
            name.eq_ignore_ascii_case(host) && only_port.is_none_or(has_port)
        };
        // Rebinding needs a name, so an address is safe.
        address(host).is_some() || is_localhost(host) || allowed.iter().any(is_named)
    };
    let is_allowed = match parts.headers.get(HOST) {
        Some(host) => host.to_str().is_ok_and(is_allowed),
        // No browser leaves the host out.
        None => parts.uri.authority().is_none_or(|authority| is_allowed(authority.as_str())),
    };
    if is_allowed {
        return Ok(());
    }
    let message = "Forbidden: the server does not answer to this Host";
    Err(Rejection::invalid(StatusCode::FORBIDDEN, message))
}

/// Refuses the pages of other origins. Gives the origin if the application has allowed it by name:
/// no other gets CORS headers, so no other page on this machine can use the server unasked.
pub(super) fn origin(
    shared: &Shared,
    headers: &HeaderMap,
) -> Result<Option<HeaderValue>, Rejection> {
    let is_local =
        |host: &str| is_localhost(host) || address(host).is_some_and(|it| it.is_loopback());
    let mut named = None;
    for origin in headers.get_all(ORIGIN) {
        let uri = Uri::try_from(origin.as_bytes()).ok().filter(|uri| uri.scheme().is_some());
        if shared.origins.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(origin.as_bytes())) {
            named = Some(origin.clone());
        } else if !uri.is_some_and(|uri| uri.host().is_some_and(is_local)) {
            let message = "Forbidden: this Origin is not allowed";
            return Err(Rejection::invalid(StatusCode::FORBIDDEN, message));
        }
    }
    Ok(named)
}

pub(super) fn accepts(headers: &HeaderMap, types: &[&str]) -> Result<(), Rejection> {
    let given = headers.get_all(ACCEPT);
    let is_accepted = |wanted: &&str| {
        let mut ranges =
            given.iter().flat_map(|list| list.as_bytes().split(|&byte| byte == b',')).map(essence);
        ranges.any(|range| {
            range.eq_ignore_ascii_case(wanted.as_bytes())
                || range == b"*/*"
                || range
                    .strip_suffix(b"*")
                    .is_some_and(|prefix| wanted.as_bytes().starts_with(prefix))
        })
    };
    if given.iter().next().is_none_or(|list| list == BOTH) || types.iter().all(is_accepted) {
        return Ok(());
    }
    Err(Rejection::invalid(
        StatusCode::NOT_ACCEPTABLE,
        format!("Not acceptable: Accept must list {}", types.join(" and ")),
    ))
}

/// Checks the `Mcp-*` headers of a stateless request against its body.
pub(super) fn routing_headers(server: &Server, call: &Call) -> Result<(), Error> {
    let given = &call.http().expect("the request came by HTTP").headers;
    let rules = &call.endpoint().contract(call.revision(), call.method()).rules;
    headers::mirrors_text(given, &headers::METHOD, call.method())?;
    if let Some(param) = &rules.name_param {
        headers::mirrors_value(given, &headers::NAME, &call.params()[param.as_str()])?;
    }
    if call.is::<CallTool>() {
        return server.check_tool_headers(call);
    }
    let schema = catch_unwind(AssertUnwindSafe(|| rules.schema_of.as_ref()?(call)));
    let schema = schema.map_err(|_| Error::internal("the search for an input schema panicked"))?;
    schema.map_or(Ok(()), |schema| {
        let mirrored = Mirror::all(&schema).unwrap_or_default();
        headers::mirrors_arguments(given, &mirrored, &call.params()["arguments"])
    })
}
