//! The client: its handle, and typed helpers for the core methods.

mod connect;
mod lists;
mod open;
mod subscription;

use std::{fmt, ops::Deref, sync::Arc};

use rmcp::model::{self, CallToolResult, GetPromptResult, ReadResourceResult};
use serde::Serialize;

pub use self::{connect::Connector, subscription::Subscription};
pub(crate) use self::{connect::suggests_handshake, subscription::listen};
use crate::{
    base::{Error, Payload, key, lock},
    call::{Outgoing, Peer},
    config::Config,
    protocol::{
        Message, Request,
        method::{
            CallTool, Complete, Discover, GetPrompt, Ping, ReadResource, RootsChanged, SetLevel,
        },
    },
    transport::Opened,
};

/// A connected client. It reads as its [`Peer`], which has `call`, `notify` and the server's
/// capabilities.
///
/// Clones share the connection, and dropping the last one closes it.
///
/// ```no_run
/// # async fn run() -> Result<(), mcp_extend::BoxError> {
/// use mcp_extend::Client;
///
/// let client = Client::builder("host", "1.0").build()?.connect(std::process::Command::new("my-server")).await?;
/// let sum = client.call_tool("add", serde_json::json!({"a": 1, "b": 2})).await?;
/// client.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Connected>);

struct Connected {
    peer: Peer,
    /// The answer to `server/discover` or `initialize`.
    description: Payload,
    opened: Opened,
    connector: Connector,
    known_tools: lists::KnownTools,
}

impl Client {
    fn new(peer: Peer, description: Payload, opened: Opened, connector: Connector) -> Self {
        let known_tools = lists::KnownTools::default();
        Self(Arc::new(Connected { peer, description, opened, connector, known_tools }))
    }

    /// What the client was built from.
    pub fn config(&self) -> &Config {
        self.0.connector.config()
    }

    /// The server's whole answer to `server/discover` or `initialize`, with its `instructions`.
    pub fn greeting(&self) -> &Payload {
        &self.0.description
    }

    /// Calls a tool. `arguments` is an object, or `()` for none.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Outgoing<CallToolResult> {
        self.invoke::<CallTool>(name, arguments)
    }

    /// Gets a prompt. `arguments` is an object of strings, or `()` for none.
    pub fn get_prompt(&self, name: &str, arguments: impl Serialize) -> Outgoing<GetPromptResult> {
        self.invoke::<GetPrompt>(name, arguments)
    }

    fn invoke<M: Request>(&self, name: &str, arguments: impl Serialize) -> Outgoing<M::Result> {
        let message = Payload::encode(&arguments).and_then(Payload::into_body).map(|arguments| {
            let mut params = Payload::object();
            *params.slot(&key::NAME) = name.into();
            *params.slot(&key::ARGUMENTS) = arguments.share_text();
            Message::raw(M::METHOD, params)
        });
        Outgoing::new(self, message)
    }

    /// Reads a resource.
    pub fn read_resource(&self, uri: &str) -> Outgoing<ReadResourceResult> {
        self.call::<ReadResource>(model::ReadResourceRequestParams::new(uri))
    }

    /// Asks for values of an argument of a prompt or template, given what has been typed of it.
    pub fn complete(
        &self,
        reference: model::Reference,
        argument: &str,
        value: &str,
    ) -> Outgoing<model::CompleteResult> {
        self.call::<Complete>(model::CompleteRequestParams::new(
            reference,
            model::ArgumentInfo::new(argument, value),
        ))
    }

    /// Checks that the server answers. 2026-07-28 has no `ping`, so there it sends `server/discover`.
    pub fn ping(&self) -> Outgoing<()> {
        let method = if self.revision().has_handshake() { Ping::METHOD } else { Discover::METHOD };
        self.request(Message::raw(method, Payload::object())).result_as()
    }

    /// Asks for log messages from `level` up. In a handshake session this is `logging/setLevel`. On
    /// 2026-07-28 each later request carries the level, unless its own `_meta` has one.
    #[expect(deprecated, reason = "logging is deprecated, and still served")]
    pub async fn set_log_level(&self, level: model::LoggingLevel) -> Result<(), Error> {
        if self.revision().has_handshake() {
            self.call::<SetLevel>(model::SetLevelRequestParams::new(level)).await?;
        } else {
            *lock(&self.0.opened.connection.state.requested_log_level) =
                Some(Payload::encode(&level)?);
        }
        Ok(())
    }

    /// Tells the server that [`on_roots`](crate::Builder::on_roots) now gives other roots. On
    /// 2026-07-28 nothing is sent, because there a server asks for them in each call that needs them.
    pub async fn notify_roots_changed(&self) -> Result<(), Error> {
        if self.revision().has_handshake() {
            self.notify::<RootsChanged>(()).await?;
        }
        Ok(())
    }

    /// Cancels the calls in flight and closes the connection, for every clone. It returns once a
    /// child process has exited, or a session has been deleted.
    pub async fn close(&self) {
        self.0.opened.close().await;
    }
}

impl Deref for Client {
    type Target = Peer;

    fn deref(&self) -> &Peer {
        &self.0.peer
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.0.peer).finish()
    }
}
