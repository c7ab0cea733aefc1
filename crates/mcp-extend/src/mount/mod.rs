//! Handlers that were written for `rmcp`, as providers.
//!
//! A request goes straight from the chain to the handler. `rmcp`'s service loop runs only because
//! nothing else makes a working `rmcp::Peer`.

mod codec;
mod convert;
mod description;
mod footprint;
mod host;
mod peer_loop;
mod role;
mod router;
mod session;
mod subscriptions;

use std::{fmt, sync::OnceLock};

pub use self::convert::IntoMount;
use self::{description::Description, role::MountedRole};
use crate::{
    base::{Error, Payload},
    call::{Call, Context, Manifest, Provider, Reply, provider},
    protocol::{Kind, Revision},
};

/// An `rmcp` handler as a [`Provider`].
///
/// [`mount`](crate::Setup::mount) makes one by itself from all that is [`IntoMount`]. Make it by
/// hand to say more about the handler, or to call it from a provider of your own.
///
/// ```
/// use mcp_extend::{Mount, Server, rmcp::ServerHandler};
///
/// struct Legacy;
///
/// impl ServerHandler for Legacy {}
///
/// let legacy = Mount::new(Legacy).name("legacy").methods(["com.example/reindex"]);
/// let server = Server::builder("catalog", "1.0").mount(legacy).build()?;
/// assert_eq!(server.config().methods().count(), 1);
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
///
/// The `extensions` of the handler's context hold the call's [`Context`], and over HTTP its
/// [`Parts`](::http::request::Parts).
pub struct Mount {
    name: String,
    methods: Vec<String>,
    is_dynamic: bool,
    description: OnceLock<Result<Description, Error>>,
    role: Box<dyn MountedRole>,
}

impl Mount {
    /// Adapts a handler, or a factory of handlers.
    pub fn new<R, K>(handler: impl IntoMount<R, K>) -> Self {
        handler.into_mount()
    }

    fn of<H>(role: impl MountedRole) -> Self {
        let (name, role) = (std::any::type_name::<H>().to_owned(), Box::new(role));
        Self { name, methods: Vec::new(), is_dynamic: false, description: OnceLock::new(), role }
    }

    /// Sets what errors and logs call it. By default that is the name of the handler's type.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Declares custom requests and notifications that the handler serves, so that `build()` reports
    /// a second claim to one. Undeclared ones reach it too, unless a registered handler has them.
    #[must_use]
    pub fn methods(mut self, methods: impl IntoIterator<Item: Into<String>>) -> Self {
        self.methods.extend(methods.into_iter().map(Into::into));
        self
    }

    /// Keeps `build()` from asking the handler's `get_tool` about the registered tools. A tool that
    /// both have is then no build error: the clash is logged in a listing, and the registered one wins.
    #[must_use]
    pub fn dynamic(mut self) -> Self {
        self.is_dynamic = true;
        self
    }

    fn description(&self) -> Result<&Description, Error> {
        let inspect = || self.role.inspect(&[]).map(|(description, _)| description);
        self.description.get_or_init(inspect).as_ref().map_err(Error::clone)
    }
}

impl Provider for Mount {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        let manifest = Manifest {
            methods: self.methods.clone(),
            ..Manifest::new(&self.name, Payload::object())
        };
        match self.description() {
            Ok(description) => description.complete(manifest, revision),
            // `start` reports it.
            Err(_) => Some(manifest),
        }
    }

    fn has_tools(&self, names: &[String]) -> Vec<String> {
        let inspected = self.role.inspect(if self.is_dynamic { &[] } else { names });
        let known = inspected.as_ref().map(|(_, known)| known.clone()).unwrap_or_default();
        // Kept, so that a factory is asked for one instance only.
        let _ = self.description.set(inspected.map(|(description, _)| description));
        known
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let (method, is_core) = (call.message().method.clone(), call.is_core());
        let outcome = self.role.call(self.description()?, call.into_context()).await;
        // `rmcp`'s default for a core method has the method as its message. Any other -32601 there is
        // one that the handler passed on.
        outcome.map_err(|error| match !is_core || error.message() == *method {
            true => error.declining(&method),
            false => error,
        })
    }

    /// Asks the handler's `get_tool`, as `rmcp` does, and failing that reads its list.
    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        if kind == Kind::Tool
            && let Some(tool) = self.role.tool(id, cx)?
        {
            return Ok(Some(tool));
        }
        let listed = Box::pin(provider::list(kind, cx, |call| self.call(call))).await;
        // Under `rmcp` no call depends on the list.
        let listed = listed.unwrap_or_else(|error| {
            tracing::warn!(mount = self.name, ?error, "its {kind}s could not be listed");
            Vec::new()
        });
        Ok(listed.into_iter().find(|entry| entry[kind.id_key()] == id))
    }

    async fn start(&self) -> Result<(), Error> {
        self.description().map(drop)
    }

    async fn shutdown(&self) {
        self.role.shutdown().await;
    }
}

impl fmt::Debug for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mount")
            .field("name", &self.name)
            .field("methods", &self.methods)
            .finish_non_exhaustive()
    }
}
