mod body;
mod checks;
mod listener;
mod post;
mod session;

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, WWW_AUTHENTICATE},
    request::Parts,
};
use rmcp::model::RequestId;

pub use self::body::ResponseBody;
use self::session::Sessions;
use crate::{
    base::{BoxError, Caller, Error, Reason, code},
    protocol::{Revisions, headers},
    server::Server,
};

/// The MCP endpoint as a tower service, for all protocol versions at once.
///
/// By default it refuses what could be DNS rebinding: `Host` must be `localhost` or an IP address,
/// and an `Origin` must be on this machine. A layer in front of it names the caller by putting a
/// [`Caller`] into the request's extensions.
///
/// ```no_run
/// # async fn run(server: mcp_extend::Server) -> std::io::Result<()> {
/// use axum::serve::ListenerExt;
///
/// let app = axum::Router::new().route_service("/mcp", server.http().allow_host("mcp.example.com"));
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
/// // Without this, streamed messages wait for the client's delayed acknowledgements.
/// axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).await
/// # }
/// ```
#[derive(Clone)]
pub struct HttpService(Arc<Shared>);

type Identify = Arc<dyn Fn(&Parts) -> Option<Caller> + Send + Sync>;

#[derive(Clone)]
struct Shared {
    server: Server,
    sessions: Sessions,
    /// `None` for any.
    hosts: Option<Vec<String>>,
    origins: Vec<String>,
    identify: Option<Identify>,
    keep_alive: Duration,
    read_timeout: Duration,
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
            hosts: Some(Vec::new()),
            origins: Vec::new(),
            identify: None,
            keep_alive: Duration::from_secs(15),
            read_timeout: Duration::from_secs(30),
            max_sessions: 10_000,
            session_timeout: Duration::from_secs(30 * 60),
        }))
    }
}

impl HttpService {
    fn with(mut self, change: impl FnOnce(&mut Shared)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Also answers to this host name, on any port.
    #[must_use]
    pub fn allow_host(self, host: &str) -> Self {
        self.with(|shared| shared.hosts.iter_mut().for_each(|hosts| hosts.push(host.to_owned())))
    }

    /// Answers to any host name. Use it only where every request is authenticated.
    #[must_use]
    pub fn allow_any_host(self) -> Self {
        self.with(|shared| shared.hosts = None)
    }

    /// Also takes requests from pages of this origin, such as `https://app.example.com`. A browser
    /// also needs a CORS layer in front, which exposes `Mcp-Session-Id`.
    #[must_use]
    pub fn allow_origin(self, origin: &str) -> Self {
        self.with(|shared| shared.origins.push(origin.trim_end_matches('/').to_owned()))
    }

    /// Has `identify` name the caller of each request, where a tower layer would be too much. One
    /// that it does not know gets 401.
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

    /// Sets how many handshake sessions there may be. A further one replaces an idle one, or is
    /// refused if there is none. The default is 10,000.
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
        Box::pin(async move {
            Ok(handle(&shared, request).await.unwrap_or_else(Rejection::into_response))
        })
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpService").field(&self.0.server).finish()
    }
}

type Outcome = Result<Response<ResponseBody>, Rejection>;

async fn handle<B>(shared: &Arc<Shared>, request: Request<B>) -> Outcome
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let (mut parts, body) = request.into_parts();
    checks::host_and_origin(shared, &parts)?;
    if let Some(identify) = &shared.identify {
        let Some(caller) = identify(&parts) else {
            let mut response = body::empty(StatusCode::UNAUTHORIZED);
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return Ok(response);
        };
        parts.extensions.insert(caller);
    }
    shared
        .server
        .start()
        .await
        .map_err(|error| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;

    let has_sessions =
        shared.server.endpoint().revisions.and(Revisions::HANDSHAKE).latest().is_some();
    let names_session = || has_sessions && parts.headers.contains_key(&headers::SESSION);
    match parts.method {
        Method::POST => post::handle(shared, parts, body).await,
        Method::GET if names_session() => {
            checks::accepts(&parts.headers, &[super::EVENTS])?;
            Ok(body::standalone(shared, shared.sessions.find(shared, &parts)?))
        }
        Method::DELETE if names_session() => {
            shared.sessions.find(shared, &parts)?.end(Reason::Disconnected);
            Ok(body::empty(StatusCode::OK))
        }
        _ => {
            let mut response = body::empty(StatusCode::METHOD_NOT_ALLOWED);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
            Ok(response)
        }
    }
}

/// A request that does not reach the chain.
struct Rejection {
    status: StatusCode,
    id: Option<RequestId>,
    error: Error,
}

impl Rejection {
    fn new(status: StatusCode, error: Error) -> Self {
        Self { status, id: None, error }
    }

    fn invalid(status: StatusCode, message: impl AsRef<str>) -> Self {
        Self::new(status, Error::invalid_request(message))
    }

    fn of_message(id: Option<RequestId>, error: Error) -> Self {
        let status = match error.code() {
            code::OVERLOADED => StatusCode::SERVICE_UNAVAILABLE,
            code::INTERNAL_ERROR => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, id, error }
    }

    fn into_response(self) -> Response<ResponseBody> {
        body::json(self.status, self.id.as_ref(), &Err(self.error.into_wire()))
    }
}
