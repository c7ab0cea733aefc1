//! What only a server, or only a client, can register.
#![expect(deprecated, reason = "sampling and roots are deprecated, and still served")]

use std::time::Duration;

use rmcp::model::{
    CacheScope, CreateMessageRequestParams, CreateMessageResult, ElicitRequestParams, ElicitResult,
    ListRootsResult, RequestStateCodec,
};

use super::{Builder, Setup, builder::forward, request_target};
use crate::{
    Arguments, BuildError, Client, Connector, Entry, Handler, Notifier, Payload, Registry, Request,
    Server, ToolOutput,
    method::{CreateMessage, Elicit, ListRoots},
    server::CacheHint,
};

impl Setup<Server> {
    /// Adds a tool. [`entry`](Self::entry) takes one with more to its definition.
    pub fn tool<A, T>(
        &mut self,
        name: &str,
        description: &str,
        handler: impl Handler<A, T>,
    ) -> &mut Self
    where
        A: Arguments,
        T: ToolOutput,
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
        self.parts.serving.registry.clone()
    }

    /// The way to the listeners of the server being built.
    pub fn notifier(&self) -> Notifier {
        self.parts.serving.notifier.clone()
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
        self.claim(Elicit::METHOD, request_target(handler), true)
    }

    /// Answers `sampling/createMessage`, and declares the capability.
    pub fn on_sampling(
        &mut self,
        handler: impl Handler<CreateMessageRequestParams, CreateMessageResult>,
    ) -> &mut Self {
        self.capability("sampling", ()).claim(CreateMessage::METHOD, request_target(handler), true)
    }

    /// Answers `roots/list`, and declares the capability.
    pub fn on_roots(&mut self, handler: impl Handler<(), ListRootsResult>) -> &mut Self {
        self.capability("roots", ()).claim(ListRoots::METHOD, request_target(handler), true)
    }
}

impl Builder<Server> {
    forward! {
        tool[A: Arguments, T: ToolOutput](name: &str, description: &str, handler: impl Handler<A, T>);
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
        self.setup.parts.serving.instructions = Some(instructions.into());
        self
    }

    /// Sets the cache hint of discovery and the lists. By default they are private and stale at
    /// once, as a resource's contents always are unless its handler says otherwise. A list that is
    /// joined from several sources is always private.
    pub fn cache_lists(mut self, ttl: Duration, scope: CacheScope) -> Self {
        self.setup.parts.serving.cache = CacheHint { ttl, is_public: scope == CacheScope::Public };
        self
    }

    /// Seals request state with a secret of at least 32 bytes, which replicas share. By default each
    /// server has a random one.
    pub fn state_key(mut self, key: impl Into<Vec<u8>>) -> Self {
        match RequestStateCodec::try_new(key) {
            Ok(codec) => self.setup.parts.serving.codec = codec,
            Err(cause) => self.setup.fail(cause),
        }
        self
    }

    /// Checks the whole configuration, and freezes it.
    pub fn build(self) -> Result<Server, BuildError> {
        self.endpoint().map(Server::new)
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
        self.endpoint().map(Connector::new)
    }
}
