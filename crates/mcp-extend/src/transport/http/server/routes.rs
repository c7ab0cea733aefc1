//! The routes that a server has beside its MCP endpoint.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use http::{Method, Request, Response, StatusCode, header::ALLOW, request::Parts};

use super::{Outcome, Rejection, ResponseBody, SendBody, Shared, body, cors, read, sender::Sender};
use crate::{base::Error, server::Route};

/// What a request is for.
pub(super) enum Target<'a> {
    Endpoint,
    Route(&'a Route),
    /// The methods that the path has, of which the request's is none.
    WrongMethod(Vec<&'a str>),
    Unknown,
}

pub(super) fn find<'a>(shared: &'a Shared, parts: &Parts) -> Target<'a> {
    let (path, endpoint) = (parts.uri.path(), shared.path.as_deref());
    if endpoint == Some(path) {
        return Target::Endpoint;
    }
    let has_path = |route: &&Route| {
        if route.path.starts_with('/') {
            return route.path == path;
        }
        let parent = path.strip_suffix(&route.path).and_then(|rest| rest.strip_suffix('/'));
        parent.is_some_and(|parent| endpoint.is_none_or(|it| it.trim_end_matches('/') == parent))
    };
    let routes = || shared.server.http_parts().routes.iter().filter(has_path);
    if routes().next().is_none() {
        return if endpoint.is_none() { Target::Endpoint } else { Target::Unknown };
    }
    let asked = cors::preflight_method(parts).and_then(|method| method.to_str().ok());
    let method = asked.unwrap_or(parts.method.as_str());
    let with_method = |method: &str| routes().find(|route| route.method == method);
    match with_method(method).or_else(|| with_method("GET").filter(|_| method == Method::HEAD)) {
        Some(route) => Target::Route(route),
        None => Target::WrongMethod(routes().map(|route| route.method.as_str()).collect()),
    }
}

pub(super) async fn handle(
    shared: &Shared,
    route: &Route,
    parts: Parts,
    body: impl SendBody,
    sender: &Sender,
) -> Outcome {
    let (bytes, _memory) = read::body(shared, body, sender).await?;
    let request = Request::from_parts(parts, bytes.into());
    let handling =
        AssertUnwindSafe(async { (route.handler)(request, shared.server.clone()).await });
    let outcome = handling.catch_unwind().await;
    match outcome.unwrap_or_else(|_| Err(Error::internal(format!("{route:?} panicked")))) {
        Ok(response) => Ok(response.map(ResponseBody::whole)),
        Err(error) => Err(Rejection::of_message(None, error)),
    }
}

pub(super) fn wrong_method(allowed: &[&str]) -> Response<ResponseBody> {
    let mut response = body::empty(StatusCode::METHOD_NOT_ALLOWED);
    let allowed = allowed.join(", ").try_into().expect("methods are tokens");
    response.headers_mut().insert(ALLOW, allowed);
    response
}
