//! What only a server, or only a client, can register.
#![expect(deprecated, reason = "sampling and roots are deprecated, and still served")]

use std::time::Duration;

use rmcp::model::{
    CacheScope, CreateMessageRequestParams, CreateMessageResult, ElicitRequestParams, ElicitResult,
    ListRootsResult, RequestStateCodec,
};

use super::{Builder, Setup, builder::forward, request_handler};
use crate::{
    base::Payload,
    call::{CacheHint, Handler, Notifier},
    client::{Client, Connector},
    config::{BuildError, HttpConfig},
    protocol::{
        Request,
        method::{CreateMessage, Elicit, ListRoots},
    },
    server::{Arguments, Entry, HttpParts, Registry, Server, ToolOutput},
};

/// What only a server is built from.
pub(super) struct ServerParts {
    pub(super) registry: Registry,
    pub(super) notifier: Notifier,
    pub(super) instructions: Option<String>,
    pub(super) cache_hint: CacheHint,
    pub(super) codec: RequestStateCodec,
    pub(super) http: HttpParts,
    pub(super) http_config: HttpConfig,
}

impl ServerParts {
    pub(super) fn new() -> Self {
        let notifier = Notifier::new();
        Self {
            registry: Registry::new(notifier.clone()),
            notifier,
            instructions: None,
            cache_hint: CacheHint::default(),
            codec: RequestStateCodec::try_new(rand::random::<[u8; 32]>())
                .expect("the key is long enough"),
            http: HttpParts::default(),
            http_config: HttpConfig::default(),
        }
    }
}

impl Server {
    /// Starts the configuration of a server.
    pub fn builder(name: &str, version: &str) -> Builder<Self> {
        Builder::new(name, version)
    }
}

impl Client {
    /// Starts the configuration of a client.
    pub fn builder(name: &str, version: &str) -> Builder<Self> {
        Builder::new(name, version)
    }
}

impl Setup<Server> {
    pub(super) fn server_parts(&self) -> &ServerParts {
        self.parts.server.as_ref().expect("this is a server")
    }

    pub(super) fn server_parts_mut(&mut self) -> &mut ServerParts {
        self.parts.server.as_mut().expect("this is a server")
    }

    /// Adds a tool. [`entry`](Self::entry) takes one with more to its definition.
    pub fn tool<A, T, K: 'static>(
        &mut self,
        name: &str,
        description: &str,
        handler: impl Handler<A, T>,
    ) -> &mut Self
    where
        A: Arguments,
        T: ToolOutput<K>,
    {
        self.entry(Entry::tool(name, handler).description(description))
    }

    /// Adds a tool, prompt, resource or resource template.
    pub fn entry(&mut self, entry: Entry) -> &mut Self {
        self.parts.entries.push((self.owner, entry));
        self
    }

    /// Declares the `logging` capability, which [`Context::log`](crate::Context::log) needs.
    pub fn logging(&mut self) -> &mut Self {
        self.capability("logging", ())
    }

    /// The lists of the server being built, for changing them while it serves.
    pub fn registry(&self) -> Registry {
        self.server_parts().registry.clone()
    }

    /// Publishes changes to the listeners of the server being built.
    pub fn notifier(&self) -> Notifier {
        self.server_parts().notifier.clone()
    }
}

impl Setup<Client> {
    /// Answers `elicitation/create`, and declares form mode. Declare `url` with
    /// [`capability`](Self::capability).
    pub fn on_elicitation(
        &mut self,
        handler: impl Handler<ElicitRequestParams, ElicitResult>,
    ) -> &mut Self {
        self.capability("elicitation", Payload::object().with("form", Payload::object()));
        self.claim(Elicit::METHOD, request_handler(handler).only_as_declared(), true)
    }

    /// Answers `sampling/createMessage`, and declares the capability.
    pub fn on_sampling(
        &mut self,
        handler: impl Handler<CreateMessageRequestParams, CreateMessageResult>,
    ) -> &mut Self {
        self.capability("sampling", ()).claim(
            CreateMessage::METHOD,
            request_handler(handler).only_as_declared(),
            true,
        )
    }

    /// Answers `roots/list`, and declares the capability.
    pub fn on_roots(&mut self, handler: impl Handler<(), ListRootsResult>) -> &mut Self {
        self.capability("roots", Payload::object().with("listChanged", true)).claim(
            ListRoots::METHOD,
            request_handler(handler),
            true,
        )
    }
}

impl Builder<Server> {
    forward! {
        tool[A: Arguments, T: ToolOutput<K>, K: 'static](name: &str, description: &str, handler: impl Handler<A, T>);
        entry(entry: Entry);
        logging();
    }

    /// See [`Setup::registry`].
    pub fn registry(&self) -> Registry {
        self.setup.registry()
    }

    /// See [`Setup::notifier`].
    pub fn notifier(&self) -> Notifier {
        self.setup.notifier()
    }

    /// Tells a model how to use the server. Those of mounted handlers follow.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.setup.server_parts_mut().instructions = Some(instructions.into());
        self
    }

    /// Sets the cache hint of discovery and the lists. By default they are private and stale at
    /// once, as a resource's contents always are unless its handler says otherwise. A list that is
    /// joined from several sources is always private.
    pub fn cache_lists(mut self, ttl: Duration, scope: CacheScope) -> Self {
        self.setup.server_parts_mut().cache_hint =
            CacheHint { ttl, is_public: scope == CacheScope::Public };
        self
    }

    /// Seals request state with a secret of at least 32 bytes, which replicas share. By default each
    /// server has a random one.
    pub fn state_key(mut self, key: impl Into<Vec<u8>>) -> Self {
        match RequestStateCodec::try_new(key) {
            Ok(codec) => self.setup.server_parts_mut().codec = codec,
            Err(cause) => self.setup.fail(cause),
        }
        self
    }

    /// Checks the whole configuration, and freezes it.
    pub fn build(mut self) -> Result<Server, BuildError> {
        let http = std::mem::take(&mut self.setup.server_parts_mut().http);
        self.finish().map(|built| Server::new(built.endpoint, built.core_methods, http))
    }
}

impl Builder<Client> {
    forward! {
        on_elicitation(handler: impl Handler<ElicitRequestParams, ElicitResult>);
        on_sampling(handler: impl Handler<CreateMessageRequestParams, CreateMessageResult>);
        on_roots(handler: impl Handler<(), ListRootsResult>);
    }

    /// Checks the whole configuration, and freezes it. The result can [connect](Connector::connect).
    pub fn build(self) -> Result<Connector, BuildError> {
        self.finish().map(|built| Connector::new(built.endpoint))
    }
}
