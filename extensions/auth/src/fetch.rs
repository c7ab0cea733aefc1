//! Requests to the issuer.

use std::{error::Error, time::Duration};

use http::header::ACCEPT;
use http_body_util::{BodyExt, Limited};
use mcp_extend::BoxError;
use reqwest::{Body, Client, RequestBuilder, Response, redirect::Policy};
use serde::de::DeserializeOwned;
use url::{Host, Url};

/// How long a request may wait for the issuer, or for the application's verifier.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE: usize = 1 << 20;

/// Reads a URL that tokens or keys travel to or from. `what` names it in the error.
pub(crate) fn secure_url(what: &str, text: &str) -> Result<Url, BoxError> {
    let url = Url::parse(text).map_err(|error| format!("the {what} is not a URL: {error}"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(format!("the {what} must not hold a user name or a password").into());
    }
    if text.contains(char::is_whitespace) || url.query().is_some() || url.fragment().is_some() {
        return Err(format!("the {what} must not hold a space, a query or a fragment").into());
    }
    if url.scheme() != "https" && !is_local_http(&url) {
        return Err(format!("the {what} `{text}` must use https, unless it is on loopback").into());
    }
    Ok(url)
}

pub(crate) fn is_local_http(url: &Url) -> bool {
    url.scheme() == "http"
        && match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
}

/// A client that follows no redirect, since one could lead a token or the search for keys elsewhere.
pub(crate) fn client(issuer: &Url) -> reqwest::Result<Client> {
    let builder = Client::builder().redirect(Policy::none()).user_agent(concat!(
        env!("CARGO_PKG_NAME"),
        "/",
        env!("CARGO_PKG_VERSION")
    ));
    if is_local_http(issuer) { builder.no_proxy().build() } else { builder.build() }
}

/// Sends the request and reads its answer. The error names every cause.
pub(crate) async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, String> {
    let exchange = async {
        let response = send(request.header(ACCEPT, "application/json, */*;q=0.1")).await?;
        if !response.status().is_success() {
            return Err(format!("the status is {}", response.status()).into());
        }
        let body = Limited::new(Body::from(response), MAX_RESPONSE).collect().await?;
        Ok(serde_json::from_slice(&body.to_bytes())?)
    };
    exchange.await.map_err(|error: BoxError| {
        let causes = std::iter::successors(Some(&*error as &dyn Error), |&cause| cause.source());
        causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    })
}

/// The issuer may close an idle connection just as we reuse it. Our requests change nothing, so
/// one that is lost in this way is sent once more.
async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    match (request.try_clone(), request.send().await) {
        (Some(again), Err(error)) if !error.is_connect() => again.send().await,
        (_, outcome) => outcome,
    }
}
