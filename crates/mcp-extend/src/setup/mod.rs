//! Registration: what applications and extensions contribute, and how it becomes an endpoint.

mod build;
mod builder;
mod capabilities;
mod handlers;
mod http;
mod order;
mod requirement;
mod roles;
mod shape;
mod table;

use std::{fmt, marker::PhantomData, ops::RangeBounds, sync::Arc};

use serde::Serialize;

pub use self::{builder::Builder, order::Place, requirement::Requirement};
use self::{handlers::Registered, roles::ServerParts};
use crate::{
    base::{Background, BoxError, Cancellation, Payload, Start},
    call::{
        Direction, Handler, IntoLayer, IntoProvider, Layer, ListenKey, Rules,
        handler::{self, Erased},
        provider::DynProvider,
    },
    client::Client,
    config::{Config, Owner, Problem},
    protocol::{Body, Notification, Request, Revision, Revisions, Side},
    server::{Entry, Server},
};

/// Why an extension could not be set up or started: any error, or a string with `.into()`.
pub type SetupError = BoxError;

/// [`Client`] or [`Server`].
pub trait Role: sealed::Sealed + 'static {
    #[doc(hidden)]
    const SIDE: Side;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for crate::client::Client {}
    impl Sealed for crate::server::Server {}
}

impl Role for Client {
    const SIDE: Side = Side::Client;
}

impl Role for Server {
    const SIDE: Side = Side::Server;
}

/// A package of capabilities, methods and middleware for one role.
///
/// ```
/// use mcp_extend::{Extension, Requirement, Server, Setup, SetupError};
///
/// struct Uptime;
///
/// impl Extension<Server> for Uptime {
///     const ID: &'static str = "com.example/uptime";
///
///     fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
///         let started = std::time::Instant::now();
///         setup.advertise(()).on_named_request("com.example/uptime", move |(), _| async move {
///             Ok(serde_json::json!({"seconds": started.elapsed().as_secs()}))
///         });
///         Ok(())
///     }
/// }
///
/// let server = Server::builder("host", "1.0").extension(Uptime).build()?;
/// assert!(server.config().extensions().eq(["com.example/uptime"]));
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an extension for a `{R}`",
    note = "a layer is added with `.receiving(name, layer)` or `.sending(name, layer)`"
)]
pub trait Extension<R: Role>: Sized {
    /// The identifier: a reversed domain that you control, a slash, and a name.
    const ID: &'static str;

    /// Makes the extension's contributions. An error joins the report of `build()`.
    fn install(self, setup: &mut Setup<R>) -> Result<(), SetupError>;
}

/// What an extension registers with. Nothing here fails: `build()` reports all problems at once.
pub struct Setup<R> {
    parts: Parts,
    /// The index in `parts.owners` of whoever is registering now.
    owner: usize,
    role: PhantomData<fn() -> R>,
}

/// The application, which is always at index 0, or an extension.
struct Contributor {
    owner: Owner,
    revisions: Revisions,
    /// It chose its revisions, and did not leave them at the default.
    names_revisions: bool,
    settings: Option<Payload>,
    requirements: Vec<Requirement>,
}

impl Contributor {
    fn new(owner: Owner) -> Self {
        Self {
            owner,
            revisions: Revisions::ALL,
            names_revisions: false,
            settings: None,
            requirements: Vec::new(),
        }
    }
}

type ConfigCheck = Box<dyn FnOnce(&Config) -> Result<(), SetupError> + Send>;

/// All contributions, each with the index of its owner.
#[derive(Default)]
struct Parts {
    owners: Vec<Contributor>,
    capabilities: Vec<(usize, Payload)>,
    handlers: Vec<(usize, Claim)>,
    watchers: Vec<(usize, (String, Erased))>,
    layers: Vec<(usize, NamedLayer)>,
    rules: Vec<(usize, (String, Rules))>,
    result_types: Vec<(usize, (String, String))>,
    listen_keys: Vec<(usize, ListenKey)>,
    entries: Vec<(usize, Entry)>,
    providers: Vec<(usize, Arc<dyn DynProvider>)>,
    checks: Vec<(usize, ConfigCheck)>,
    starts: Vec<Start>,
    background: Vec<Background>,
    /// A client has none.
    server: Option<ServerParts>,
    problems: Vec<Problem>,
}

struct Claim {
    method: String,
    handler: Registered,
    /// It answers one of the core's input requests, which is the client's own business.
    is_input: bool,
}

struct NamedLayer {
    direction: Direction,
    name: String,
    layer: Layer,
}

impl<R: Role> Setup<R> {
    fn new() -> Self {
        let owners = vec![Contributor::new(Owner::Application)];
        let server = (R::SIDE == Side::Server).then(ServerParts::new);
        Self { parts: Parts { owners, server, ..Parts::default() }, owner: 0, role: PhantomData }
    }

    fn contributor(&mut self) -> &mut Contributor {
        &mut self.parts.owners[self.owner]
    }

    fn fail(&mut self, cause: impl Into<SetupError>) {
        let owner = self.contributor().owner.clone();
        self.parts.problems.push(Problem::Setup { owner, cause: cause.into() });
    }

    fn encode_object(&mut self, value: impl Serialize) -> Option<Payload> {
        let object = Payload::encode(&value).and_then(Payload::into_body);
        object
            .map_err(|cause| {
                self.fail(format!("its capability settings must be a JSON object: {cause}"))
            })
            .ok()
    }

    /// The identifiers of the MCP extensions that are installed so far.
    ///
    /// [`check`](Self::check) sees all of them.
    pub fn extensions(&self) -> impl Iterator<Item = &str> {
        self.parts.owners.iter().filter_map(|contributor| contributor.owner.id())
    }

    /// Declares the extension to peers, with these settings; `()` is none. Without this call it is
    /// registered, but not advertised.
    pub fn advertise(&mut self, settings: impl Serialize) -> &mut Self {
        let Some(settings) = self.encode_object(settings) else { return self };
        let Contributor { owner, settings: advertised, .. } = self.contributor();
        let first = advertised.get_or_insert_with(|| settings.clone());
        if *first != settings {
            let path = format!("extensions.{}", owner.id().unwrap_or_default());
            let problem = Problem::ConflictingSettings {
                path,
                first: (owner.clone(), first.clone()),
                second: (owner.clone(), settings),
            };
            self.parts.problems.push(problem);
        }
        self
    }

    /// Declares a capability other than the extension's own entry, such as `experimental`. It is
    /// merged with what others declare; contradicting them is an error.
    pub fn capability(&mut self, name: &str, settings: impl Serialize) -> &mut Self {
        if let Some(settings) = self.encode_object(settings) {
            self.parts.capabilities.push((self.owner, Payload::object().with(name, settings)));
        }
        self
    }

    /// Needs something local, under every protocol version that the extension is on for. It may be
    /// registered later.
    pub fn require(&mut self, requirement: Requirement) -> &mut Self {
        self.contributor().requirements.push(requirement);
        self
    }

    /// Limits all of these contributions to some protocol versions: `Revision::V2026_07_28..`.
    ///
    /// That includes the layers, so a client of another version does not pass them. To limit a single
    /// method, use [`Rules::revisions`].
    pub fn revisions(&mut self, revisions: impl RangeBounds<Revision>) -> &mut Self {
        self.contributor().revisions = Revisions::within(revisions);
        self.contributor().names_revisions = true;
        self
    }

    fn require_object<T: Body>(&mut self, method: &str, part: &str) {
        if let Some(shape) = shape::other_than_object::<T>() {
            let name = std::any::type_name::<T>();
            self.fail(format!(
                "the {part} of `{method}` must be a JSON object, and `{name}` is {shape}; put it in a struct"
            ));
        }
    }

    fn claim(&mut self, method: &str, handler: Registered, is_input: bool) -> &mut Self {
        self.parts
            .handlers
            .push((self.owner, Claim { method: method.to_owned(), handler, is_input }));
        self
    }

    /// Handles the custom request `M`.
    pub fn on_request<M: Request>(
        &mut self,
        handler: impl Handler<M::Params, M::Result>,
    ) -> &mut Self {
        self.on_named_request(M::METHOD, handler)
    }

    /// Handles a custom request whose name is known only at run time.
    pub fn on_named_request<P: Body, T: Body>(
        &mut self,
        method: &str,
        handler: impl Handler<P, T>,
    ) -> &mut Self {
        self.require_object::<P>(method, "params");
        self.require_object::<T>(method, "result");
        self.claim(method, request_handler(handler), false)
    }

    /// Handles the custom notification `N`. Those of one connection are handled one at a time, in order.
    pub fn on_notification<N: Notification>(
        &mut self,
        handler: impl Handler<N::Params, ()>,
    ) -> &mut Self {
        self.on_named_notification(N::METHOD, handler)
    }

    /// Handles a custom notification whose name is known only at run time.
    pub fn on_named_notification<P: Body>(
        &mut self,
        method: &str,
        handler: impl Handler<P, ()>,
    ) -> &mut Self {
        self.require_object::<P>(method, "params");
        self.claim(method, Registered::Notification(handler::erase(handler)), false)
    }

    /// Sees each notification `N`, core or custom, without claiming it. Any number may watch one.
    pub fn watch<N: Notification>(&mut self, handler: impl Handler<N::Params, ()>) -> &mut Self {
        self.parts.watchers.push((self.owner, (N::METHOD.to_owned(), handler::erase(handler))));
        self
    }

    fn layer(&mut self, direction: Direction, name: &str, layer: Layer) -> &mut Self {
        let name = self
            .contributor()
            .owner
            .id()
            .map_or_else(|| name.to_owned(), |id| format!("{id}#{name}"));
        self.parts.layers.push((self.owner, NamedLayer { direction, name, layer }));
        self
    }

    /// Adds a layer around all that arrives. The first added is outermost. An extension's layer is
    /// known as `identifier#name`.
    pub fn receiving<K>(&mut self, name: &str, layer: impl IntoLayer<K>) -> &mut Self {
        self.layer(Direction::Receiving, name, layer.into_layer())
    }

    /// Adds a layer around all that leaves, responses aside: those return through the receiving chain.
    pub fn sending<K>(&mut self, name: &str, layer: impl IntoLayer<K>) -> &mut Self {
        self.layer(Direction::Sending, name, layer.into_layer())
    }

    /// States what transports and revisions must know about a custom method. Both sides do so.
    pub fn rules(&mut self, method: &str, rules: Rules) -> &mut Self {
        self.parts.rules.push((self.owner, (method.to_owned(), rules)));
        self
    }

    /// Allows a further `resultType` for `M`. A server sends it only to a client that advertised
    /// this extension; on a client, a sending layer turns it into the method's own result.
    pub fn result_type<M: Request>(&mut self, name: &str) -> &mut Self {
        self.parts.result_types.push((self.owner, (M::METHOD.to_owned(), name.to_owned())));
        self
    }

    /// Adds a key to the filter of `subscriptions/listen`.
    pub fn listen_key(&mut self, key: ListenKey) -> &mut Self {
        self.parts.listen_keys.push((self.owner, key));
        self
    }

    /// Adds a [`Provider`](crate::Provider), or an `rmcp` handler as it is.
    pub fn mount<K: 'static>(&mut self, provider: impl IntoProvider<R, K> + 'static) -> &mut Self {
        self.parts.providers.push((self.owner, Arc::new(provider.into_provider())));
        self
    }

    /// Checks the finished configuration. An error joins the report of `build()`.
    pub fn check(
        &mut self,
        check: impl FnOnce(&Config) -> Result<(), SetupError> + Send + 'static,
    ) -> &mut Self {
        self.parts.checks.push((self.owner, Box::new(check)));
        self
    }

    /// Runs once before the first message, in the order of registration. If it fails, nothing is served.
    pub fn on_start(
        &mut self,
        start: impl Future<Output = Result<(), SetupError>> + Send + 'static,
    ) -> &mut Self {
        let owner = self.contributor().owner.to_string();
        self.parts.starts.push(Start { owner, work: Box::pin(start) });
        self
    }

    /// Runs beside the calls, from start-up on. Its argument is cancelled after the last call of a
    /// shutdown, and it is dropped if it outlasts the [grace](crate::Limits::shutdown_grace).
    pub fn background<F>(
        &mut self,
        work: impl FnOnce(Cancellation) -> F + Send + 'static,
    ) -> &mut Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.parts.background.push(Box::new(|stop| Box::pin(work(stop))));
        self
    }
}

fn request_handler<P: Body, T: Body>(handler: impl Handler<P, T>) -> Registered {
    Registered::Request(handler::erase(handler), |result| result.to_body::<T>().map(drop))
}

impl<R: Role> fmt::Debug for Setup<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup")
            .field("extensions", &self.extensions().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
