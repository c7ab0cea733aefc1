//! What HTTP itself requires of a request.

use std::{net::IpAddr, panic::AssertUnwindSafe};

use futures_util::FutureExt;
use http::{
    HeaderMap, HeaderName, HeaderValue, StatusCode, Uri,
    header::{ACCEPT, HOST, ORIGIN},
    request::Parts,
    uri::Authority,
};

use super::{Refusal, Shared};
use crate::{
    Context, Error, Kind, Payload, code,
    method::CallTool,
    protocol::headers::{self, Mirror},
    server,
    transport::http::essence,
};

fn address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

pub(super) fn host_and_origin(shared: &Shared, parts: &Parts) -> Result<(), Refusal> {
    let is_localhost = |host: &str| host.eq_ignore_ascii_case("localhost");
    if let Some(allowed) = &shared.hosts {
        // Rebinding needs a name, so an address is safe. No browser leaves the host out.
        let is_allowed = |authority: &Authority| {
            let host = authority.host();
            address(host).is_some()
                || is_localhost(host)
                || allowed.iter().any(|name| name.eq_ignore_ascii_case(host))
        };
        let is_allowed = match parts.headers.get(HOST) {
            Some(host) => {
                Authority::try_from(host.as_bytes()).is_ok_and(|authority| is_allowed(&authority))
            }
            None => parts.uri.authority().is_none_or(is_allowed),
        };
        if !is_allowed {
            return Err(Refusal::invalid(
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
            Err(Refusal::invalid(StatusCode::FORBIDDEN, "Forbidden: this Origin is not allowed"))
        }
    }
}

pub(super) fn accepts(headers: &HeaderMap, types: &[&str]) -> Result<(), Refusal> {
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
    if given.iter().next().is_none() || types.iter().all(is_accepted) {
        return Ok(());
    }
    Err(Refusal::invalid(
        StatusCode::NOT_ACCEPTABLE,
        format!("Not acceptable: Accept must list {}", types.join(" and ")),
    ))
}

/// A header must be there once if the body has the value, and not at all if it has not.
pub(super) fn mirrors(
    given: &HeaderMap,
    name: &HeaderName,
    fits: Option<impl Fn(&HeaderValue) -> bool>,
) -> Result<(), Error> {
    let mut values = given.get_all(name).iter();
    let cause = match (values.next(), values.next(), fits) {
        (None, _, None) => return Ok(()),
        (Some(value), None, Some(fits)) if fits(value) => return Ok(()),
        (None, ..) => "is missing",
        _ => "does not match the body",
    };
    Err(Error::new(code::HEADER_MISMATCH, format!("Header mismatch: {name} {cause}")))
}

pub(super) fn mirrors_text(given: &HeaderMap, name: &HeaderName, text: &str) -> Result<(), Error> {
    mirrors(
        given,
        name,
        Some(|value: &HeaderValue| value.as_bytes().trim_ascii() == text.as_bytes()),
    )
}

fn mirrors_value(given: &HeaderMap, name: &HeaderName, value: &Payload) -> Result<(), Error> {
    let fits = headers::text_of(value).map(|text| {
        move |header: &HeaderValue| {
            // `42` and `42.0` are one integer, as long as a float tells integers apart.
            let number = value.as_f64().filter(|number| number.abs() < 2_f64.powi(53));
            headers::decode(header).is_some_and(|header| {
                header == text || (number.is_some() && header.parse().ok() == number)
            })
        }
    });
    mirrors(given, name, fits)
}

/// Checks the `Mcp-*` headers of a stateless request against its body.
pub(super) async fn routing_headers(cx: &Context) -> Result<(), Error> {
    let given = &cx.http().expect("the request came by HTTP").headers;
    let rules = &cx.endpoint().table(cx.revision()).routes(cx.method()).contract().rules;
    mirrors_text(given, &headers::METHOD, cx.method())?;
    if let Some(param) = &rules.name_param {
        mirrors_value(given, &headers::NAME, &cx.params()[param.as_str()])?;
    }
    let schema = async {
        match cx.params()["name"].as_str().filter(|_| cx.is::<CallTool>()) {
            Some(tool) => Ok(server::find(Kind::Tool, &tool, cx)
                .await?
                .map(|tool| tool["inputSchema"].clone())),
            None => Ok(rules.schema_of.as_ref().and_then(|schema_of| schema_of(cx))),
        }
    };
    let schema = AssertUnwindSafe(schema).catch_unwind().await;
    let schema: Option<Payload> = schema
        .unwrap_or_else(|_| Err(Error::internal("the search for an input schema panicked")))?;
    let mirrored = schema.and_then(|schema| Mirror::all(&schema).ok()).unwrap_or_default();
    mirrored.iter().try_for_each(|mirror| {
        mirrors_value(given, &mirror.header, mirror.value(&cx.params()["arguments"]))
    })
}
