//! What a browser needs before it lets a page of another origin send a request, or read a response.

use http::{
    HeaderMap, HeaderValue, Method, Response, StatusCode,
    header::{
        ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
        ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
        ACCESS_CONTROL_REQUEST_METHOD, VARY,
    },
    request::Parts,
};

use super::{ResponseBody, body};

pub(super) const ANY_ORIGIN: HeaderValue = HeaderValue::from_static("*");

/// The method that a preflight asks about. `None` for any other request.
pub(super) fn preflight_method(parts: &Parts) -> Option<&HeaderValue> {
    if parts.method != Method::OPTIONS {
        return None;
    }
    parts.headers.get(ACCESS_CONTROL_REQUEST_METHOD)
}

/// Allows whatever a preflight asks for: the origin is trusted, and no list could name the
/// `Mcp-Param-*` headers.
pub(super) fn preflight(request: &HeaderMap) -> Response<ResponseBody> {
    let mut response = body::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    for (asked, allowed) in [
        (ACCESS_CONTROL_REQUEST_METHOD, ACCESS_CONTROL_ALLOW_METHODS),
        (ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        for value in request.get_all(asked) {
            headers.append(&allowed, value.clone());
        }
    }
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("7200"));
    response
}

/// Lets pages of `origin` read a response and all its headers. Cookies are never allowed.
pub(super) fn allow(response: &mut HeaderMap, origin: HeaderValue) {
    if origin != "*" {
        response.append(VARY, HeaderValue::from_static("origin"));
    }
    response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate, *");
    response.entry(ACCESS_CONTROL_EXPOSE_HEADERS).or_insert(exposed);
}
