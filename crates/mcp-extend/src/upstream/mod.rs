//! Another MCP server, mounted: the heart of a proxy.
//!
//! A call finds its caller's [`Backend`](backend::Backend) in the [`Pool`], and goes over that
//! backend's current connection. What the upstream sends besides answers arrives in the backend's
//! [`Inbox`](inbox::Inbox). Only a caller whose era the upstream lacks goes through [`translate`].

mod backend;
mod backlog;
mod builder;
mod catalog;
mod connection;
mod eras;
mod forward;
mod inbox;
mod opening;
mod pool;
mod translate;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

pub use self::builder::UpstreamBuilder;
use self::{
    builder::Settings,
    eras::{Eras, Path},
    pool::{Owner, Pool},
    translate::{StatelessSessions, to_handshake},
};
use crate::{
    base::{Error, Payload},
    call::{Call, Context, Manifest, Provider, Reply, provider},
    protocol::{
        Kind, Request, Revision,
        method::{Cancelled, Discover, Initialize, Initialized, SetLevel},
    },
    transport::Transport,
};

/// A server in any language, on either transport and in either era, as a [`Provider`].
///
/// The caller's own `server/discover` or `initialize` is passed on, so the two peers choose the
/// protocol version. Messages are then carried as they are, unchecked and in order, and only their
/// ids change. A caller in an era that the upstream lacks is translated for, with its roots,
/// elicitation and sampling. On a runtime with several threads, a request on a byte stream may be
/// overtaken by a message that arrives just after it.
///
/// | Caller | Is served by |
/// | --- | --- |
/// | A byte stream | A process or connection of its own |
/// | A handshake session over HTTP | Its own, unless the upstream is only stateless |
/// | A handshake request over HTTP with no session | One for each [`Caller`](crate::Caller) and version, unless the upstream is only stateless |
/// | A stateless HTTP request | A shared one; if that knows only the handshake, one for each [`Caller`](crate::Caller) |
///
/// Callers never share ids, progress, logs or input requests, and their credentials stay here. On a
/// shared connection, a message that names no request reaches nobody. An upstream that dies fails
/// its calls in flight, and is started again.
///
/// ```no_run
/// # async fn run() -> Result<(), mcp_extend::BoxError> {
/// use mcp_extend::{Server, Upstream};
///
/// let upstream = Upstream::builder(|| std::process::Command::new("my-server")).build();
/// Server::builder("proxy", "1.0").mount(upstream).build()?.serve_stdio().await?;
/// # Ok(()) }
/// ```
pub struct Upstream {
    settings: Arc<Settings>,
    pool: Pool,
    eras: Eras,
    stateless_sessions: StatelessSessions,
    info: OnceLock<Payload>,
    /// The extensions that it advertised to [`UpstreamBuilder::connect`].
    extensions: Option<Payload>,
}

impl Upstream {
    /// Starts the configuration. `transport` is called for each connection to the upstream.
    pub fn builder<T: Into<Transport>>(
        transport: impl Fn() -> T + Send + Sync + 'static,
    ) -> UpstreamBuilder {
        UpstreamBuilder::new(Box::new(move || transport().into()))
    }

    fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        Self {
            pool: Pool::new(settings.clone()),
            eras: Eras::new(&settings),
            stateless_sessions: StatelessSessions::default(),
            info: OnceLock::new(),
            extensions: None,
            settings,
        }
    }

    /// The name and version that the upstream has stated, or `null` until it has done so.
    pub fn info(&self) -> &Payload {
        static UNKNOWN: Payload = Payload::null();
        self.info.get().unwrap_or(&UNKNOWN)
    }

    /// Starts the command now, for the first caller to use. Nothing is sent to it.
    ///
    /// After a failure the upstream is tried again when a call needs it.
    pub async fn warm_up(&self) -> Result<(), Error> {
        self.pool.spare().connection().await.map(drop)
    }

    /// What the upstream offers to the caller of `cx`. This connects on that caller's behalf, if
    /// that has not happened yet, and fails while the upstream is down.
    pub async fn capabilities(&self, cx: &Context) -> Result<Payload, Error> {
        Ok(match self.path(cx).await? {
            Path::Session(_, session) => session.result["capabilities"].clone(),
            Path::Stateless(backend) => backend.probe(Some(cx)).await?["capabilities"].clone(),
            Path::ToStateless(_, session) => session.capabilities.clone(),
            Path::ToHandshake(_, session) => {
                translate::server_capabilities(&self.settings, &session.result["capabilities"])
            }
        })
    }

    async fn request(&self, call: Call) -> Result<Reply, Error> {
        // An upstream that is down or still starting gets the level with its handshake.
        if call.is::<SetLevel>()
            && let Some(backend) = self.pool.find(&Owner::session(&call))
            && backend.open_session().is_none()
        {
            backend.remember_setting(&call);
        }
        if self.may_try_as_is(&call)
            && let Some(outcome) = Box::pin(self.try_as_is(&call)).await
        {
            return outcome;
        }
        self.serve(&self.path(&call).await?, &call).await
    }

    async fn serve(&self, path: &Path, call: &Call) -> Result<Reply, Error> {
        let backend = path.backend();
        // A request must not overtake the notifications before it, above all `initialized`.
        if !call.is_subrequest() && (self.settings.is_transparent || backend.is_initializing()) {
            call.peer().caught_up_with_request().await;
        }
        let listed = Kind::listed_by(call.method()).filter(|_| !call.is_subrequest());
        let listing = listed.map(|kind| backend.inbox.catalog.watch_listing(kind, call));
        let reply = self.send(path, call).await?;
        if let Some(listing) = listing {
            listing.record(&reply);
        }
        Ok(reply)
    }

    async fn send(&self, path: &Path, call: &Call) -> Result<Reply, Error> {
        match path {
            Path::Session(backend, session) => {
                let reply = backend.carry(&session.peer, call).await?;
                backend.remember_setting(call);
                Ok(reply)
            }
            Path::Stateless(backend) => {
                backend.carry(&backend.connection().await?.stateless, call).await
            }
            Path::ToStateless(backend, session) => Box::pin(session.serve(backend, call)).await,
            Path::ToHandshake(backend, session) => {
                Box::pin(to_handshake::serve(&self.pool, backend, session, call)).await
            }
        }
    }

    /// Passes a notification on. It does not wait for a session to be opened, because the caller's
    /// later notifications would have to wait behind it.
    async fn notify(&self, call: Call) -> Result<(), Error> {
        if call.is::<Cancelled>() {
            inbox::let_cancellation_pass().await;
            return Ok(());
        }
        // Such callers share one session with the upstream, and we send its `initialized` ourselves.
        if call.is::<Initialized>() && call.peer().is_sessionless() {
            return Ok(());
        }
        if let Some(session) = self.stateless_sessions.find(&call) {
            let backend = self.pool.lease(Owner::stateless(&call), &call)?;
            return session.notify(&backend, &call).await;
        }
        if call.revision().has_handshake() {
            let Some(backend) = self.pool.find(&Owner::session(&call)) else { return Ok(()) };
            return backend.notify_session(&call).await;
        }
        if self.eras.lacks_stateless() {
            let owner = to_handshake::owner(&self.settings, &call);
            let session = self.pool.find(&owner).and_then(|backend| backend.open_session());
            let Some(session) = session else { return Ok(()) };
            return session.peer.send(to_handshake::convert(&call)).await;
        }
        let connection = self.pool.lease(Owner::stateless(&call), &call)?.connection().await?;
        connection.stateless.send(call.message().clone().carried()).await
    }
}

impl Provider for Upstream {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        let possible = serde_json::json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
        });
        let mut manifest =
            Manifest::new(self.info()["name"].as_str().unwrap_or("upstream".into()), possible);
        if let Some(extensions) = self.extensions.as_ref().filter(|_| !revision.has_handshake()) {
            manifest.capabilities.set("extensions", extensions.clone());
        }
        manifest.relays = true;
        Some(manifest)
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        match call.method() {
            _ if call.is_notification() => {
                Box::pin(self.notify(call)).await.map(|()| Reply::empty())
            }
            Discover::METHOD => Box::pin(self.discover(call)).await,
            Initialize::METHOD => Box::pin(self.initialize(call)).await,
            _ if inbox::is_before_initialize(&call) => Box::pin(self.send_early(call)).await,
            _ => self.request(call).await,
        }
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        let path = self.path(cx).await?;
        let path = &path;
        let page = |call| async move { self.send(path, &call).await };
        let list = || Box::pin(provider::list(kind, cx, page));
        path.backend().inbox.catalog.find(kind, id, cx, list).await
    }

    async fn shutdown(&self) {
        self.pool.close().await;
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Upstream").field(self.info()).finish()
    }
}
