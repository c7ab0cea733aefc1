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

fn without_port(authority: &str) -> &str {
    authority.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(authority)
}

pub(super) fn host_and_origin(shared: &Shared, parts: &Parts) -> Result<(), Rejection> {
    let is_localhost = |host: &str| host.eq_ignore_ascii_case("localhost");
    if let Some(allowed) = &shared.hosts {
        // Rebinding needs a name, so an address is safe. No browser leaves the host out.
        let is_allowed = |host: &str| {
            address(host).is_some()
                || is_localhost(host)
                || allowed.iter().any(|name| name.eq_ignore_ascii_case(host))
        };
        let is_allowed = match parts.headers.get(HOST) {
            Some(host) => host.to_str().map(without_port).is_ok_and(is_allowed),
            None => parts.uri.host().is_none_or(is_allowed),
        };
        if !is_allowed {
            return Err(Rejection::invalid(
                StatusCode::FORBIDDEN,
                "Forbidden: the server does not answer to this Host",
            ));
        }
    }
    let is_allowed = |origin: &HeaderValue| {
        let is_local = |host: &str| {
            is_localhost(host) || address(host).is_some_and(|address| address.is_loopback())
        };
        let uri = Uri::try_from(origin.as_bytes()).ok().filter(|uri| uri.scheme().is_some());
        uri.is_some_and(|uri| uri.host().is_some_and(is_local))
            || shared
                .origins
                .iter()
                .any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    };
    match parts.headers.get_all(ORIGIN).iter().all(is_allowed) {
        true => Ok(()),
        false => {
            Err(Rejection::invalid(StatusCode::FORBIDDEN, "Forbidden: this Origin is not allowed"))
        }
    }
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
