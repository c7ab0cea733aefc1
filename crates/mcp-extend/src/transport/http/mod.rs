//! Streamable HTTP: a tower service for servers, and a transport for clients. What an extension
//! registers, a [`Route`] or an [`Authenticator`], needs no feature.
#![cfg_attr(not(any(feature = "http-client", feature = "http-server")), allow(dead_code))]

#[cfg(feature = "http-client")]
pub(crate) mod client;
#[cfg(feature = "http-server")]
mod server;

use http::{HeaderMap, header::CONTENT_TYPE};

#[cfg(feature = "http-client")]
pub use self::client::{Challenge, Credentials, HttpTransport};
#[cfg(feature = "http-server")]
pub use self::server::{HttpService, ResponseBody};
pub use crate::server::{Authenticator, FailedAuthentication, Route};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
/// What a client accepts.
const BOTH: &str = "application/json, text/event-stream";

/// A media type without its parameters.
fn essence(media_type: &[u8]) -> &[u8] {
    media_type.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii()
}

fn has_content_type(headers: &HeaderMap, expected: &str) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|given| essence(given.as_bytes()).eq_ignore_ascii_case(expected.as_bytes()))
}
