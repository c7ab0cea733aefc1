use std::{
    collections::HashSet,
    hash::BuildHasher,
    sync::{Arc, Mutex},
};

use futures_util::future::BoxFuture;

use crate::{
    base::{Error, Payload, Permit, lock},
    call::{Call, Context, Reply, Rules, Unabridged},
    protocol::{Kind, Revision},
};

/// A source of answers behind the chains: a dynamic list, an `rmcp` handler, an upstream server,
/// or another [`Server`](crate::Server). Add one with [`mount`](crate::Setup::mount).
///
/// Registered entries come first, then the providers of extensions, then the application's, each in
/// the order added.
///
/// A provider declines a call that it does not serve with [`Error::method_not_found`] of that call's
/// method. Any other error is its answer, also a -32601 from a call that it made itself. It is given:
///
/// | Message | When |
/// | --- | --- |
/// | The four lists | Its manifest has the capability. Pages and cursors of several providers are joined for it. |
/// | `tools/call`, `prompts/get` | It is the first to [`find`](Self::find) the name, or the last candidate. |
/// | `resources/read`, `resources/subscribe`, `resources/unsubscribe`, `completion/complete` | No registered entry matches, and those before it answered "not found" or "invalid params". |
/// | `server/discover`, `initialize`, `logging/setLevel` | Always. Its error refuses the call. It can add capabilities and instructions for this caller. |
/// | `subscriptions/listen` | Always. To take part, it sends an acknowledgement, which is merged with the others, and stays until [`Context::closing`]. |
/// | Any other request | No handler has the method, and no provider before it knew it. |
/// | Notifications | No handler has the method. |
///
/// ```
/// use mcp_extend::{Call, Error, Manifest, Provider, Reply, Revision, Server};
/// use serde_json::json;
///
/// struct Clock;
///
/// impl Provider for Clock {
///     fn manifest(&self, _: Revision) -> Option<Manifest> {
///         Some(Manifest::new("the clock", json!({"resources": {}})))
///     }
///
///     async fn call(&self, call: Call) -> Result<Reply, Error> {
///         match call.method() {
///             "resources/list" => Reply::new(json!({"resources": [{"uri": "clock:now", "name": "now"}]})),
///             "resources/read" if call.params()["uri"] == "clock:now" => {
///                 let now = format!("{:?}", std::time::SystemTime::now());
///                 Reply::new(json!({"contents": [{"uri": "clock:now", "text": now}]}))
///             }
///             other => Err(Error::method_not_found(other)),
///         }
///     }
/// }
///
/// Server::builder("time", "1.0").mount(Clock).build()?;
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
pub trait Provider: Send + Sync + 'static {
    /// What it offers under a protocol version, read once by `build()`. `None` turns it off for
    /// that version. If the application mounted it, and not an extension, the whole client or
    /// server then does not speak that version.
    fn manifest(&self, revision: Revision) -> Option<Manifest>;

    /// Which of these tools it has, whoever the caller is. `build()` asks about the registered ones,
    /// before it reads the manifest, and reports each as a clash.
    fn has_tools(&self, names: &[String]) -> Vec<String> {
        let _ = names;
        Vec::new()
    }

    /// Handles a request or notification that has passed the receiving chain.
    fn call(&self, call: Call) -> impl Future<Output = Result<Reply, Error>> + Send;

    /// The definition of one entry, as this caller would find it listed.
    ///
    /// This decides which provider gets a call. Over HTTP it also gives the schema that the
    /// `Mcp-Param-*` headers of a `tools/call` are checked against. The default reads the whole
    /// list; override it if you have a faster lookup.
    fn find(
        &self,
        kind: Kind,
        id: &str,
        cx: &Context,
    ) -> impl Future<Output = Result<Option<Payload>, Error>> + Send {
        async move {
            let entries = list(kind, cx, |call| self.call(call)).await?;
            Ok(entries.into_iter().find(|entry| entry[kind.id_key()] == id))
        }
    }

    /// Runs once, before the first message.
    fn start(&self) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Runs once, after the last call.
    fn shutdown(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// What can be [mounted](crate::Setup::mount) on the role `R`. `K` only keeps the implementations
/// apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be mounted on a `{R}`",
    note = "mount a `Provider`, or the `rmcp` handler of this role",
    note = "give a `Service<RoleServer>` that is no `ServerHandler` as `service.into_dyn()`, also from a factory"
)]
pub trait IntoProvider<R, K> {
    /// Converts.
    fn into_provider(self) -> impl Provider;
}

impl<R, P: Provider> IntoProvider<R, Manifest> for P {
    fn into_provider(self) -> impl Provider {
        self
    }
}

/// What `build()` can know about a [`Provider`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Manifest {
    /// What errors and logs call it.
    pub name: String,
    /// Merged into this side's capabilities, where they count for dependencies.
    pub capabilities: Payload,
    /// Joined to a server's instructions.
    pub instructions: Option<String>,
    /// Custom methods that it claims. Undeclared ones reach it too, but a clash goes unreported.
    pub methods: Vec<String>,
    /// The [`Rules`] of its custom methods.
    pub rules: Vec<(String, Rules)>,
    /// Definitions that it is sure to list. They are checked for clashes and shown in the
    /// [`Config`](crate::Config).
    pub entries: Vec<(Kind, Payload)>,
    /// It is a server with an authenticator or routes, which only the outermost server can have.
    pub(crate) has_http_parts: bool,
    /// It is also given the core methods whose capability it does not advertise.
    pub serves_unadvertised: bool,
    /// It checks the `Mcp-Param-*` headers of its tools itself, so it is not asked for their schemas.
    pub checks_headers: bool,
    /// On a client: the version to send `initialize` with first, unless the builder names versions.
    pub opens_with: Option<Revision>,
    /// It passes calls on to servers whose capabilities show only once a client has come. The
    /// `capabilities` here are then what it may have: they count for routing and dependencies, but a
    /// client is told only those in its reply to `server/discover` or `initialize`. It also gets `ping`.
    pub relays: bool,
}

impl Manifest {
    /// A manifest with only a name and capabilities.
    pub fn new(name: impl Into<String>, capabilities: impl Into<Payload>) -> Self {
        Self {
            name: name.into(),
            capabilities: capabilities.into(),
            instructions: None,
            methods: Vec::new(),
            rules: Vec::new(),
            entries: Vec::new(),
            has_http_parts: false,
            serves_unadvertised: false,
            checks_headers: false,
            opens_with: None,
            relays: false,
        }
    }
}

impl Context {
    /// Every entry of a kind, as this call would find it listed, through the call's own chain.
    ///
    /// For a call that arrived, these are this side's entries. For one that is leaving they are the
    /// peer's, asked for as [`Unabridged`] and with the call's `_meta`, capabilities and typed map.
    pub async fn list(&self, kind: Kind) -> Result<Vec<Payload>, Error> {
        list(kind, self, |call| async move {
            if self.is_outgoing() { self.ask_peer(call).await } else { self.dispatch(call).await }
        })
        .await
    }

    async fn ask_peer(&self, call: Call) -> Result<Reply, Error> {
        let request = self.peer().request(call.message().clone());
        let mut request = request.extensions(call.extensions().clone()).extension(Unabridged);
        if let Some(capabilities) = self.exchange().sent().and_then(|it| it.capabilities.as_ref()) {
            request = request.capabilities(capabilities.clone());
        }
        Ok(request.await?.into_inner().into())
    }
}

/// Marks a lookup, in its typed map, that must not cause a request to another server.
#[derive(Clone, Copy)]
pub(crate) struct KnownOnly;

/// Collects a local list. Not serving the method is the same as having no entries.
pub(crate) async fn list<F>(
    kind: Kind,
    cx: &Context,
    source: impl Fn(Call) -> F,
) -> Result<Vec<Payload>, Error>
where
    F: Future<Output = Result<Reply, Error>>,
{
    let memory = Mutex::new(Vec::new());
    let page = |params| {
        let reply = source(cx.subrequest(kind.list_method(), params));
        async {
            let page = reply.await?.into_payload();
            let permit = reserve_index(&page[kind.list_key()], cx)?;
            lock(&memory).extend(permit);
            Ok(page)
        }
    };
    match all_pages(kind.list_key(), cx.endpoint().limits.pages, page).await {
        Err(error) if error.lacks_method(kind.list_method()) => Ok(Vec::new()),
        entries => entries,
    }
}

/// Takes what an index of `list` needs beyond the usual multiple of its text from the caller's share of
/// the memory.
pub(crate) fn reserve_index(list: &Payload, cx: &Context) -> Result<Option<Permit>, Error> {
    /// An entry with an index of its members, and its place in a table by name.
    const ENTRY: usize = 1 << 10;
    /// The limit on calls bounds a smaller excess well enough.
    const SMALL_EXCESS: usize = 64 << 10;

    let entries = list.iter_items().count();
    let needed = entries.saturating_mul(ENTRY).saturating_sub(list.size_hint().saturating_mul(3));
    if needed <= SMALL_EXCESS {
        return Ok(None);
    }
    let permit = cx.exchange().endpoint.memory.take(&cx.tenant(), needed, cx.cancellation());
    permit.map(Some).map_err(|error| {
        let cause = format!("A list of {entries} entries would take {needed} bytes to index");
        Error::new(error.code(), format!("{cause}. {}", error.message()))
    })
}

/// Follows `nextCursor`, collecting the items under `key`.
pub(crate) async fn all_pages<F>(
    key: &str,
    limit: usize,
    page: impl Fn(Payload) -> F,
) -> Result<Vec<Payload>, Error>
where
    F: Future<Output = Result<Payload, Error>>,
{
    let (mut items, mut params) = (Vec::new(), Payload::object());
    let (hasher, mut seen) = (foldhash::quality::RandomState::default(), HashSet::new());
    for _ in 0..limit {
        let result = page(params.clone()).await?;
        // A repeated cursor alone is no loop: a server may keep the position itself, and always
        // give the same cursor. So the items must repeat too.
        let cursor = &result["nextCursor"];
        if cursor.is_string()
            && !seen.insert(hasher.hash_one((cursor.to_json(), result[key].to_json())))
        {
            // Some servers end a list with an empty cursor, and start over when they get it back.
            if params["cursor"] == "" {
                return Ok(items);
            }
            return Err(Error::invalid(format!("the list `{key}` repeats a page")));
        }
        if !result[key].is_array() {
            return Err(Error::invalid(format!("a page has no list `{key}`")));
        }
        items.extend_from_slice(result[key].items());
        if !cursor.is_string() {
            return Ok(items);
        }
        params = Payload::object().with("cursor", cursor.clone());
    }
    Err(Error::invalid(format!("the list `{key}` has more than {limit} pages")))
}

/// A provider with what it offers under one revision.
#[derive(Clone)]
pub(crate) struct Mounted {
    pub(crate) manifest: Manifest,
    pub(crate) provider: Arc<dyn DynProvider>,
}

impl Mounted {
    pub(crate) fn offers(&self, capability: &str) -> bool {
        self.manifest.capabilities.get(capability).is_some()
    }

    pub(crate) fn may_serve(&self, capability: &str) -> bool {
        self.manifest.serves_unadvertised || self.offers(capability)
    }
}

/// [`Provider`] as a trait object.
pub(crate) trait DynProvider: Send + Sync {
    fn describe(&self, revision: Revision) -> Option<Manifest>;
    fn known_tools(&self, names: &[String]) -> Vec<String>;
    fn serve(&self, call: Call) -> BoxFuture<'_, Result<Reply, Error>>;
    fn look_up<'a>(
        &'a self,
        kind: Kind,
        id: &'a str,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Option<Payload>, Error>>;
    fn begin(&self) -> BoxFuture<'_, Result<(), Error>>;
    fn end(&self) -> BoxFuture<'_, ()>;
}

impl<P: Provider> DynProvider for P {
    fn describe(&self, revision: Revision) -> Option<Manifest> {
        self.manifest(revision)
    }

    fn known_tools(&self, names: &[String]) -> Vec<String> {
        self.has_tools(names)
    }

    fn serve(&self, call: Call) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(self.call(call))
    }

    fn look_up<'a>(
        &'a self,
        kind: Kind,
        id: &'a str,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Option<Payload>, Error>> {
        Box::pin(self.find(kind, id, cx))
    }

    fn begin(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.start())
    }

    fn end(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.shutdown())
    }
}
