mod body;
mod events;
mod get_stream;
mod link;
mod local;
mod mirrors;
mod response;
mod secrets;
mod session;
mod sse;
mod web;

use std::{fmt, sync::Arc};

use futures_util::future::{BoxFuture, ready};
use http::{HeaderMap, StatusCode};

use self::{link::HttpLink, web::WebClient};
#[cfg(feature = "oauth")]
pub(crate) use self::{
    local::{fixed_addresses, is_local},
    web::OUR_USER_AGENT,
};
pub(crate) use self::{secrets::Secrets, session::run};
use crate::base::Error;

/// Streamable HTTP, for [`Connector::connect`](crate::Connector::connect).
///
/// With a server that has only the older HTTP+SSE transport, it falls back to that. Redirects are
/// followed within the URL's origin alone, so credentials never leave it. Each connection keeps its
/// own cookies.
///
/// ```no_run
/// # async fn run(token: String) -> Result<(), mcp_extend::BoxError> {
/// use mcp_extend::{Client, http::HttpTransport};
///
/// let transport = HttpTransport::new("https://example.com/mcp").bearer(token);
/// let client = Client::builder("host", "1.0").build()?.connect(transport).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpTransport {
    url: String,
    headers: HeaderMap,
    credentials: Option<Arc<dyn Credentials>>,
    client: Option<reqwest::Client>,
}

impl HttpTransport {
    /// The MCP endpoint at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), headers: HeaderMap::new(), credentials: None, client: None }
    }

    /// Sends this token with each request.
    pub fn bearer(self, token: impl Into<String>) -> Self {
        self.credentials(Bearer(token.into()))
    }

    /// Asks `credentials` for each request's token, and lets it answer a challenge.
    pub fn credentials(mut self, credentials: impl Credentials) -> Self {
        self.credentials = Some(Arc::new(credentials));
        self
    }

    /// Sends these headers with each request.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Uses this client, with its proxies and certificates. Build it with
    /// `redirect::Policy::none()`, or it will follow redirects to other origins too.
    pub fn client(mut self, client: reqwest::Client) -> Self {
        self.client = Some(client);
        self
    }

    pub(crate) fn link(&self) -> Result<HttpLink, Error> {
        WebClient::new(self).map(HttpLink::new)
    }
}

/// The URL and the headers are left out: they may hold secrets.
impl fmt::Debug for HttpTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpTransport").finish_non_exhaustive()
    }
}

/// A source of bearer tokens.
pub trait Credentials: Send + Sync + 'static {
    /// The token for the next request, if there is one.
    fn token(&self) -> BoxFuture<'_, Result<Option<String>, Error>>;

    /// Deals with a 401 or 403, and tells whether to try again. One request is challenged at most
    /// three times. The wait counts against the [time for input](crate::Limits::input_timeout), and
    /// not against the default timeout of requests.
    fn challenged<'a>(&'a self, challenge: Challenge<'a>) -> BoxFuture<'a, Result<bool, Error>> {
        let _ = challenge;
        Box::pin(ready(Ok(false)))
    }
}

/// A server's refusal of a request's credentials.
#[non_exhaustive]
pub struct Challenge<'a> {
    /// 401 or 403.
    pub status: StatusCode,
    /// The response's headers, with `WWW-Authenticate`.
    pub headers: &'a HeaderMap,
    /// The token that was refused. Another request may have renewed it since.
    pub token: Option<&'a str>,
    /// Whether this request was challenged before.
    pub is_repeated: bool,
}

impl fmt::Debug for Challenge<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Challenge").field("status", &self.status).finish_non_exhaustive()
    }
}

struct Bearer(String);

impl Credentials for Bearer {
    fn token(&self) -> BoxFuture<'_, Result<Option<String>, Error>> {
        Box::pin(ready(Ok(Some(self.0.clone()))))
    }
}
