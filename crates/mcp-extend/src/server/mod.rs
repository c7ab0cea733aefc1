//! The server: its handle, and the core methods that it serves.

mod entry;
mod greeting;
mod listen;
mod listing;
mod notifier;
mod output;
mod registry;
mod routing;
mod template;

use std::{fmt, sync::Arc, time::Duration};

use rmcp::model::RequestStateCodec;

#[cfg(feature = "http-server")]
pub(crate) use self::routing::check_tool_headers;
pub use self::{
    entry::{Arguments, Entry},
    notifier::Notifier,
    output::{PromptOutput, ResourceOutput, ToolOutput},
    registry::Registry,
};
pub(crate) use self::{
    listen::join_session,
    notifier::{Filter, Listeners},
    routing::{dispatch, find},
};
use crate::{
    Builder, Call, Config, Context, Error, Kind, Manifest, Payload, Provider, Reply, Request,
    Revision,
    engine::{Direction, Endpoint, Table},
    method::ReadResource,
};

/// A built server. Clones are handles to the same one, which can serve any number of transports.
///
/// Dropping the last handle cancels its calls and its background work.
#[derive(Clone)]
pub struct Server(Arc<Owned>);

/// An endpoint that halts when its last handle is gone.
pub(crate) struct Owned(pub(crate) Arc<Endpoint>);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.lifecycle.halt();
    }
}

impl Server {
    /// Starts the configuration of a server.
    pub fn builder(name: &str, version: &str) -> Builder<Self> {
        Builder::new(name, version)
    }

    pub(crate) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self(Arc::new(Owned(endpoint)))
    }

    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.0.0
    }

    /// What the server was built from.
    pub fn config(&self) -> &Config {
        &self.endpoint().config
    }

    /// The tools, prompts and resources, for changing them while serving.
    pub fn registry(&self) -> &Registry {
        &self.endpoint().serving.registry
    }

    /// The way to all listeners.
    pub fn notifier(&self) -> &Notifier {
        &self.endpoint().serving.notifier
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

    fn adopt(&self, context: &mut Context) {
        context.0.inner_server = Some(self.endpoint().clone());
    }
}

/// A server inside another: calls pass the outer receiving chain and then the inner one. What it
/// sends passes the outer sending chain alone.
impl Provider for Server {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        let (endpoint, config) = (self.endpoint(), self.config());
        endpoint.revisions.contains(revision).then(|| Manifest {
            methods: config.methods().map(|(method, _)| method.to_owned()).collect(),
            rules: config
                .methods()
                .map(|(method, _)| {
                    (
                        method.to_owned(),
                        endpoint.table(revision).routes(method).contract().rules.clone(),
                    )
                })
                .collect(),
            entries: Kind::ALL
                .into_iter()
                .flat_map(|kind| config.entries(kind).map(move |entry| (kind, entry.clone())))
                .collect(),
            ..Manifest::new(
                endpoint.info["name"].as_str().unwrap_or_default(),
                config.capabilities(revision).clone(),
            )
        })
    }

    async fn call(&self, mut call: Call) -> Result<Reply, Error> {
        self.adopt(&mut call.0);
        self.endpoint().run(Direction::Receiving, call).await
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        let mut cx = cx.clone();
        self.adopt(&mut cx);
        find(kind, id, &cx).await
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

/// What only a server uses of an endpoint.
pub(crate) struct Serving {
    pub(crate) registry: Registry,
    pub(crate) notifier: Notifier,
    pub(crate) instructions: Option<String>,
    pub(crate) cache: CacheHint,
    pub(crate) codec: RequestStateCodec,
}

impl Default for Serving {
    fn default() -> Self {
        let notifier = Notifier::new();
        Self {
            registry: Registry::new(notifier.clone()),
            notifier,
            instructions: None,
            cache: CacheHint::default(),
            codec: RequestStateCodec::try_new(rand::random::<[u8; 32]>())
                .expect("the key is long enough"),
        }
    }
}

impl Serving {
    pub(crate) fn freeze(&self, tables: &[Table]) {
        self.registry.freeze(tables.iter().map(|table| table.capabilities.clone()).collect());
        self.notifier.freeze(
            tables
                .iter()
                .flat_map(|table| &table.listen_keys)
                .flat_map(|key| key.methods.clone())
                .collect(),
        );
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CacheHint {
    pub(crate) ttl: Duration,
    pub(crate) is_public: bool,
}

impl CacheHint {
    fn ttl_ms(self) -> u64 {
        self.ttl.as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// Adds the hints that a cacheable result lacks.
    pub(crate) fn fill(self, result: &mut Payload, method: &str) {
        let hint = if method == ReadResource::METHOD { Self::default() } else { self };
        if result["ttlMs"].is_null() {
            result.set("ttlMs", hint.ttl_ms());
        }
        if result["cacheScope"].is_null() {
            result.set("cacheScope", if hint.is_public { "public" } else { "private" });
        }
    }
}
