mod auth;
mod body;
mod checks;
mod connections;
mod cors;
mod eviction;
mod handle;
mod listener;
mod post;
mod read;
mod respond;
mod routes;
mod sender;
mod session;
mod unsent;

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{Request, Response, request::Parts};

pub use self::body::ResponseBody;
use self::{
    handle::{Outcome, Rejection},
    session::Sessions,
};
use crate::{
    base::{BoxError, Caller},
    protocol::Revisions,
    server::{DEFAULT_PATH, Server},
};

/// The limit on connections bounds bodies up to this size well enough, so they skip the memory budget.
const SMALL_BODY: usize = 8 << 10;

/// The MCP endpoint as a tower service, for all protocol versions at once.
///
/// By default it refuses what could be DNS rebinding: `Host` must be `localhost` or an IP address,
/// and an `Origin` must be on this machine. The server's
/// [`Authenticator`](super::Authenticator) names the caller, or a layer in front does, by putting a
/// [`Caller`] into the request's extensions.
///
/// ```no_run
/// # async fn run(server: mcp_extend::Server) -> Result<(), mcp_extend::BoxError> {
/// let service = server.http().path("/mcp").allow_host("mcp.example.com");
/// let app = axum::Router::new().fallback_service(service.clone());
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
/// tokio::spawn(server.shutdown_on(tokio::signal::ctrl_c()));
/// service.serve_app(listener, app).await?;
/// # Ok(()) }
/// ```
///
/// [`serve`](Self::serve) and [`serve_app`](Self::serve_app) limit connections and share them out.
/// Any other HTTP server can run the service too, and its connections are then its own to limit.
#[derive(Clone)]
pub struct HttpService(Arc<Shared>);

type Identify = Arc<dyn Fn(&Parts) -> Option<Caller> + Send + Sync>;

#[derive(Clone)]
struct Shared {
    server: Server,
    sessions: Sessions,
    /// Of the MCP endpoint. `None` leaves the routing to whatever is in front.
    path: Option<String>,
    /// `None` for any.
    hosts: Option<Vec<String>>,
    origins: Vec<String>,
    identify: Option<Identify>,
    keep_alive: Duration,
    read_timeout: Duration,
    max_connections: usize,
    keeps_sessions: bool,
    max_sessions: usize,
    session_timeout: Duration,
}

impl Server {
    /// The server as a tower service. Clones of the service share their handshake sessions.
    pub fn http(&self) -> HttpService {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // A failure is kept, and reported with each request.
            let server = self.clone();
            runtime.spawn(async move { server.start().await });
        }
        HttpService(Arc::new(Shared {
            server: self.clone(),
            sessions: Sessions::default(),
            path: None,
            hosts: Some(Vec::new()),
            origins: Vec::new(),
            identify: None,
            keep_alive: Duration::from_secs(15),
            read_timeout: Duration::from_secs(30),
            max_connections: connections::default_limit(),
            keeps_sessions: true,
            max_sessions: 10_000,
            session_timeout: Duration::from_secs(30 * 60),
        }))
    }
}

impl Shared {
    fn speaks_handshake(&self) -> bool {
        self.server.endpoint().revisions.and(Revisions::HANDSHAKE).latest().is_some()
    }
}

impl HttpService {
    fn with(mut self, change: impl FnOnce(&mut Shared)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Serves MCP at this path alone, and answers 404 where no [`Route`](super::Route) matches
    /// either. The service can then be a router's fallback, which brings the routes of its extensions
    /// along. By default it serves MCP at any path that it is given and that is not such a route.
    #[must_use]
    pub fn path(self, path: &str) -> Self {
        self.with(|shared| shared.path = Some(format!("/{}", path.trim_start_matches('/'))))
    }

    pub(crate) fn endpoint_path(&self) -> &str {
        self.0.path.as_deref().unwrap_or(DEFAULT_PATH)
    }

    /// Also answers to this host: `name` on any port, or `name:8443` on that one.
    #[must_use]
    pub fn allow_host(self, host: &str) -> Self {
        self.with(|shared| shared.hosts.iter_mut().for_each(|hosts| hosts.push(host.to_owned())))
    }

    /// Answers to any host name. Use it only where every request is authenticated.
    #[must_use]
    pub fn allow_any_host(self) -> Self {
        self.with(|shared| shared.hosts = None)
    }

    /// Also takes requests from pages of this origin, such as `https://app.example.com`, and gives
    /// them the CORS headers that a browser needs.
    #[must_use]
    pub fn allow_origin(self, origin: &str) -> Self {
        let origin = origin.trim_end_matches('/');
        // A browser leaves the default port out.
        let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
        let origin = origin.strip_suffix(default_port).unwrap_or(origin);
        self.with(|shared| shared.origins.push(origin.to_owned()))
    }

    /// Has `identify` name the caller of each request. A request for which it names
    /// nobody goes to the server's [`Authenticator`](super::Authenticator), or else
    /// gets 401. No layer or handler sees the `Authorization` header.
    #[must_use]
    pub fn authenticate(
        self,
        identify: impl Fn(&Parts) -> Option<Caller> + Send + Sync + 'static,
    ) -> Self {
        self.with(|shared| shared.identify = Some(Arc::new(identify)))
    }

    /// Sets how long a response may be silent before it gets a comment. The default is 15 s.
    #[must_use]
    pub fn keep_alive(self, interval: Duration) -> Self {
        self.with(|shared| shared.keep_alive = interval)
    }

    /// Sets how long a request's body may take to arrive, and under [`serve`](Self::serve) its head.
    /// The default is 30 s.
    #[must_use]
    pub fn read_timeout(self, timeout: Duration) -> Self {
        self.with(|shared| shared.read_timeout = timeout)
    }

    /// Sets how many TCP connections [`serve`](Self::serve) and [`serve_app`](Self::serve_app) keep.
    /// Past that, whoever has the most loses some, idle ones first. The default is three quarters
    /// of the descriptors that the process may open, and at most 40,000.
    #[must_use]
    pub fn max_connections(self, connections: usize) -> Self {
        self.with(|shared| shared.max_connections = connections)
    }

    /// Serves handshake clients without sessions, so that any replica can take any request.
    ///
    /// Each request then stands alone. It has its own progress and log messages, and is cancelled
    /// when its client hangs up. The server knows none of the client's capabilities, so it cannot ask
    /// for input, and it has no stream on which to announce changes.
    #[must_use]
    pub fn without_sessions(self) -> Self {
        self.with(|shared| shared.keeps_sessions = false)
    }

    /// Sets how many handshake sessions there may be. A further one replaces one of the caller who
    /// has the most, an abandoned one first, or is refused. The default is 10,000.
    #[must_use]
    pub fn max_sessions(self, sessions: usize) -> Self {
        self.with(|shared| shared.max_sessions = sessions)
    }

    /// Sets how long a handshake session may be idle. The default is 30 minutes.
    #[must_use]
    pub fn session_timeout(self, timeout: Duration) -> Self {
        self.with(|shared| shared.session_timeout = timeout)
    }
}

trait SendBody: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static {}

impl<B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static> SendBody for B {}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let shared = self.0.clone();
        Box::pin(async move { Ok(handle::request(&shared, request, None).await) })
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpService").field(&self.0.server).finish()
    }
}
