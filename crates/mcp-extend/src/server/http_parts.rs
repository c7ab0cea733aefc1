//! What extensions add to a server's HTTP transport: routes, authentication, and its observers.
#![cfg_attr(not(feature = "http-server"), allow(dead_code))]

use std::{fmt, net::SocketAddr};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{
    HeaderName, HeaderValue, Method, Request, Response, StatusCode,
    header::{AUTHORIZATION, CACHE_CONTROL},
    request::Parts,
};

use crate::{
    base::{Caller, Error},
    server::Server,
};

/// Where the MCP endpoint is, unless the application says otherwise.
pub(crate) const DEFAULT_PATH: &str = "/mcp";

#[derive(Default)]
pub(crate) struct HttpParts {
    pub(crate) routes: Vec<Route>,
    pub(crate) authenticator: Option<Box<dyn DynAuthenticator>>,
    /// What the authenticator consumes.
    pub(crate) credential_headers: Vec<HeaderName>,
    pub(crate) observers: Vec<Observer>,
}

pub(crate) type Observer = Box<dyn Fn(&FailedAuthentication<'_>) + Send + Sync>;

/// Finds out who sent an HTTP request, before its body is read. Register one with
/// [`Setup::authenticator`](crate::Setup::authenticator).
///
/// It guards every protocol version, and every [`Route`] that is not public. Byte streams have no
/// credentials, so it is not asked about those.
///
/// ```
/// use http::request::Parts;
/// use mcp_extend::{Caller, Error, Server, http::Authenticator};
/// # async fn find_owner(_: &[u8]) -> Result<Option<String>, Error> { Ok(None) }
///
/// struct ApiKeys;
///
/// impl Authenticator for ApiKeys {
///     async fn authenticate(&self, request: &Parts) -> Result<Caller, Error> {
///         let refusal = || Error::unauthenticated("Unknown key");
///         let key = request.headers.get("authorization").ok_or_else(refusal)?;
///         let owner = find_owner(key.as_bytes()).await?.ok_or_else(refusal)?;
///         Ok(Caller::new(owner).with_scopes(["files:read"]))
///     }
/// }
///
/// Server::builder("files", "1.0").authenticator(ApiKeys).build()?;
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
pub trait Authenticator: Send + Sync + 'static {
    /// Names the caller, or refuses the request, usually with [`Error::unauthenticated`]. An error
    /// that has no [status](Error::with_http_status) is a 500.
    fn authenticate(&self, request: &Parts) -> impl Future<Output = Result<Caller, Error>> + Send;

    /// The headers that hold the credentials, read once. They are removed from a request before any
    /// layer, handler, route or observer sees it.
    fn credential_headers(&self) -> Vec<HeaderName> {
        vec![AUTHORIZATION]
    }

    /// The `WWW-Authenticate` header for a 401 or 403 whose error has [none](Error::with_challenge).
    /// With `None` it is a `Bearer` challenge, which names the [scopes](Error::required_scopes).
    fn challenge(&self, error: &Error, caller: Option<&Caller>) -> Option<HeaderValue> {
        let _ = (error, caller);
        None
    }
}

pub(crate) trait DynAuthenticator: Send + Sync {
    fn identify<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Caller, Error>>;
    fn challenge_for(&self, error: &Error, caller: Option<&Caller>) -> Option<HeaderValue>;
}

impl<A: Authenticator> DynAuthenticator for A {
    fn identify<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Caller, Error>> {
        Box::pin(async move { self.authenticate(request).await })
    }

    fn challenge_for(&self, error: &Error, caller: Option<&Caller>) -> Option<HeaderValue> {
        self.challenge(error, caller)
    }
}

/// A request that was turned away for its credentials. See
/// [`Setup::on_failed_authentication`](crate::Setup::on_failed_authentication).
#[derive(Debug)]
#[non_exhaustive]
pub struct FailedAuthentication<'a> {
    /// Its head, without the credentials.
    pub request: &'a Parts,
    /// Where it came from, if that is known.
    pub address: Option<SocketAddr>,
    /// Why it was turned away.
    pub error: &'a Error,
}

type Responding = BoxFuture<'static, Result<Response<Bytes>, Error>>;

/// An HTTP route that a server has beside its MCP endpoint. Register it with
/// [`Setup::http_route`](crate::Setup::http_route).
///
/// A path is matched exactly. One without a leading slash lies under the endpoint: `card` is
/// `/mcp/card`. Unless the route is [`public`](Self::public), it is guarded as the endpoint is, and
/// the request's extensions hold the [`Caller`].
///
/// ```
/// use mcp_extend::{Server, http::Route};
///
/// let name = Route::get("/.well-known/name", |_request, server: Server| async move {
///     Ok(http::Response::new(server.info()["name"].to_string().into()))
/// });
/// Server::builder("files", "1.0").http_route(name.public()).build()?;
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
pub struct Route {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) is_public: bool,
    pub(crate) handler: Box<dyn Fn(Request<Bytes>, Server) -> Responding + Send + Sync>,
}

impl Route {
    /// A route for one method. An error of the handler that has no
    /// [status](Error::with_http_status) is a 400 if it was made for the peer, and else a 500.
    pub fn new<F>(
        method: Method,
        path: impl Into<String>,
        handler: impl Fn(Request<Bytes>, Server) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Response<Bytes>, Error>> + Send + 'static,
    {
        let handler = Box::new(move |request, server| Box::pin(handler(request, server)) as _);
        Self { method, path: path.into(), is_public: false, handler }
    }

    /// A route for `GET`, which also answers `HEAD`.
    pub fn get<F>(
        path: impl Into<String>,
        handler: impl Fn(Request<Bytes>, Server) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Response<Bytes>, Error>> + Send + 'static,
    {
        Self::new(Method::GET, path, handler)
    }

    /// A public route for a load balancer: 200 while the server [is ready](Server::is_ready), and
    /// 503 once it drains.
    pub fn readiness(path: impl Into<String>) -> Self {
        let report = |_, server: Server| async move {
            let (status, text) = match server.is_ready() {
                true => (StatusCode::OK, "ready\n"),
                false => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
            };
            let response = Response::builder().status(status).header(CACHE_CONTROL, "no-store");
            response.body(text.into()).map_err(Error::internal)
        };
        Self::get(path, report).public()
    }

    /// Serves anyone: no credentials are asked for, and a page of any origin may read the response.
    #[must_use]
    pub fn public(mut self) -> Self {
        self.is_public = true;
        self
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Route({} {})", self.method, self.path)
    }
}
