//! The server: its handle, and the core methods that it serves.

mod core_methods;
mod discovery;
mod entry;
mod http_parts;
mod listen;
mod listing;
mod output;
mod registry;
mod routing;
mod template;

use std::{fmt, sync::Arc};

pub(crate) use self::{
    core_methods::CoreMethods,
    http_parts::{DEFAULT_PATH, HttpParts},
    listen::join_session,
};
pub use self::{
    entry::{Arguments, Entry},
    http_parts::{Authenticator, FailedAuthentication, Route},
    output::{PromptOutput, ResourceOutput, ToolOutput},
    registry::Registry,
};
use crate::{
    base::{Error, Payload},
    call::{
        Call, Context, Direction, Endpoint, EndpointHandle, Manifest, Notifier, Provider, Reply,
    },
    config::Config,
    protocol::{Kind, Revision},
};

/// A built server. Clones are handles to the same one, which can serve any number of transports.
///
/// Dropping the last handle cancels its calls and its background work.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    endpoint: EndpointHandle,
    /// For each revision.
    core_methods: Vec<Arc<CoreMethods>>,
    http: HttpParts,
}

impl Server {
    pub(crate) fn new(
        endpoint: Endpoint,
        core_methods: Vec<Arc<CoreMethods>>,
        http: HttpParts,
    ) -> Self {
        Self(Arc::new(Shared { endpoint: EndpointHandle(Arc::new(endpoint)), core_methods, http }))
    }

    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.0.endpoint
    }

    fn core_methods(&self, revision: Revision) -> &CoreMethods {
        &self.0.core_methods[revision as usize]
    }

    pub(crate) fn http_parts(&self) -> &HttpParts {
        &self.0.http
    }

    /// The name, the version and whatever else the server [tells about itself](crate::Builder::info).
    pub fn info(&self) -> &Payload {
        &self.endpoint().info
    }

    /// What the server was built from.
    pub fn config(&self) -> &Config {
        &self.endpoint().config
    }

    /// The tools, prompts and resources, for changing them while serving.
    pub fn registry(&self) -> &Registry {
        &self.core_methods(Revision::LATEST).registry
    }

    /// The handle that announces changes to all clients who listen for them.
    pub fn notifier(&self) -> &Notifier {
        &self.endpoint().notifier
    }

    /// Runs a call of another server through this one's receiving or sending chain. Unlike a
    /// [mount](crate::Setup::mount), this leaves the call with its own server, whose chains then get
    /// its subrequests and all that it sends. With it, a layer can run this server's layers as its own.
    pub async fn run_chain(&self, call: Call) -> Result<Reply, Error> {
        let direction = if call.is_outgoing() { Direction::Sending } else { Direction::Receiving };
        self.endpoint().run(direction, call).await
    }

    /// Runs the extensions' start-up, once, and starts their background work. Serving does this
    /// itself; call it to see a failure before the first client does.
    pub async fn start(&self) -> Result<(), Error> {
        self.endpoint().lifecycle.start().await
    }

    /// Refuses new calls, ends the long-lived ones, and lets the others finish; then cancels what is
    /// left and stops background work. Each of the two stages has the
    /// [grace](crate::Limits::shutdown_grace).
    pub async fn shutdown(&self) {
        self.endpoint().lifecycle.shutdown().await;
    }

    /// Waits for `signal`, and then [shuts down](Self::shutdown). Give this to axum's
    /// `with_graceful_shutdown`, which otherwise waits for streams that never end.
    pub fn shutdown_on<F: Future + Send>(
        &self,
        signal: F,
    ) -> impl Future<Output = ()> + Send + use<F> {
        let server = self.clone();
        async move {
            signal.await;
            server.shutdown().await;
        }
    }

    /// Whether the server has [started](Self::start), and takes new calls.
    pub fn is_ready(&self) -> bool {
        self.endpoint().lifecycle.has_started() && !self.is_draining()
    }

    /// Whether a [shutdown](Self::shutdown) has begun.
    pub fn is_draining(&self) -> bool {
        self.endpoint().lifecycle.closing.reason().is_some()
    }

    /// Checks the mirrored arguments of a registered tool. Those of a provider's tool are checked once
    /// the call has passed the chain, since the provider has to be asked for the schema.
    pub(crate) fn check_tool_headers(&self, cx: &Context) -> Result<(), Error> {
        let tool = cx
            .mirrored_tool()
            .and_then(|name| self.registry().get(Kind::Tool, &name, cx.revision()));
        tool.map_or(Ok(()), |tool| cx.check_mirrors(&tool.mirrors))
    }
}

/// A server inside another. A call passes the outer receiving chain and then the inner one. What the
/// inner server sends passes its own sending chain and then the outer one.
impl Provider for Server {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        let (endpoint, config) = (self.endpoint(), self.config());
        endpoint.revisions.contains(revision).then(|| Manifest {
            methods: config.methods().map(|(method, _)| method.to_owned()).collect(),
            rules: config
                .methods()
                .map(|(method, _)| {
                    (method.to_owned(), endpoint.contract(revision, method).rules.clone())
                })
                .collect(),
            entries: Kind::ALL
                .into_iter()
                .flat_map(|kind| config.entries(kind).map(move |entry| (kind, entry.clone())))
                .collect(),
            has_http_parts: self.http_parts().authenticator.is_some()
                || !self.http_parts().routes.is_empty(),
            checks_headers: true,
            serves_unadvertised: self
                .core_methods(revision)
                .providers
                .iter()
                .any(|it| it.manifest.serves_unadvertised),
            relays: endpoint.table(revision).relays,
            ..Manifest::new(
                endpoint.info["name"].as_str().unwrap_or_default(),
                config.capabilities(revision).clone(),
            )
        })
    }

    async fn call(&self, mut call: Call) -> Result<Reply, Error> {
        self.check_tool_headers(&call)?;
        call.context.inner.peer.enter_mount(self.endpoint().clone());
        let peer = call.peer().clone();
        let mut reply = self.endpoint().run(Direction::Receiving, call).await?;
        if reply.is_input_required() {
            reply.inner.asker.get_or_insert(peer);
        }
        Ok(reply)
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        let mut cx = cx.clone();
        cx.inner.peer.enter_mount(self.endpoint().clone());
        routing::find(self.core_methods(cx.revision()), kind, id, &cx).await
    }

    async fn start(&self) -> Result<(), Error> {
        Server::start(self).await
    }

    async fn shutdown(&self) {
        Server::shutdown(self).await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.endpoint().info).finish()
    }
}
