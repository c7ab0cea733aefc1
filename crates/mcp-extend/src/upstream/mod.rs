//! Another MCP server, mounted: the heart of a proxy.

mod bridge;
mod builder;
mod catalog;
mod eras;
mod inbox;
mod link;
mod links;

use std::{fmt, sync::Arc};

pub use self::builder::UpstreamBuilder;
use self::{bridge::Bridges, eras::Eras, link::Link, links::Links};
use crate::{
    base::{Error, Payload},
    call::{Call, Context, Manifest, Provider, Reply, provider},
    protocol::{
        Kind, Notification, Request, Revision,
        method::{
            Cancelled, Discover, Initialize, Initialized, Listen, Progress, RootsChanged, SetLevel,
            Subscribe, Unsubscribe,
        },
    },
    transport::Transport,
};

/// A server in any language, on either transport and in either era, as a [`Provider`].
///
/// Whatever reaches it is passed on undecoded, and so is what comes back. Callers never share ids,
/// progress, logs or input requests, and their credentials stay here. An upstream that dies fails
/// its calls in flight, and is started again.
///
/// | Caller | Is served by |
/// | --- | --- |
/// | A byte stream | An upstream of its own |
/// | A handshake session over HTTP | Its own, unless the upstream is only stateless |
/// | A stateless HTTP request | A shared one; if that knows only the handshake, one for each [`Caller`](crate::Caller) |
///
/// On a shared upstream, a message that cannot be tied to a request reaches nobody.
///
/// ```no_run
/// # async fn run() -> Result<(), mcp_extend::BoxError> {
/// use mcp_extend::{Server, Upstream};
///
/// let upstream = Upstream::builder(|| std::process::Command::new("my-server")).connect().await?;
/// Server::builder("proxy", "1.0").mount(upstream).build()?.serve_stdio().await?;
/// # Ok(()) }
/// ```
pub struct Upstream {
    eras: Arc<Eras>,
    links: Links,
    bridges: Bridges,
}

impl Upstream {
    /// Starts the configuration. `transport` is called for each connection to the upstream.
    pub fn builder<T: Into<Transport>>(
        transport: impl Fn() -> T + Send + Sync + 'static,
    ) -> UpstreamBuilder {
        UpstreamBuilder::new(Box::new(move || transport().into()))
    }

    /// The upstream's name and version, by its own account, or `null`.
    pub fn info(&self) -> &Payload {
        &self.eras.info
    }

    async fn greet(&self, call: Call) -> Result<Reply, Error> {
        let (revision, is_initialize) = (call.revision(), call.is::<Initialize>());
        if is_initialize {
            self.links.end_session(&call);
        }
        let link = self.links.of(&call)?;
        let mut greeting = if !self.eras.speaks(revision) {
            self.eras.bridged_greeting(revision)
        } else if is_initialize {
            let client = link.client().await.inspect_err(|_| self.links.end_session(&call))?;
            client.greeting().clone()
        } else {
            link.forward(call).await?.into_payload()
        };
        if !link.is_private() && self.eras.is_byte_stream {
            // Nothing on a byte stream says whose a log is.
            greeting.entry("capabilities").remove("logging");
        }
        Ok(greeting.into())
    }

    async fn notify(&self, call: Call) -> Result<Reply, Error> {
        let is_native = self.eras.speaks(call.revision());
        match call.method() {
            // The call that it names has been dropped, which told the upstream under our own id.
            Cancelled::METHOD => {}
            Progress::METHOD | RootsChanged::METHOD
                if !(is_native && call.revision().has_handshake()) => {}
            Initialized::METHOD if is_native => self.links.of(&call)?.inbox.open(),
            Initialized::METHOD => self.bridges.of(&call).watch_lists(self.links.of(&call)?),
            _ => self.links.of(&call)?.notify(call).await?,
        }
        Ok(Reply::empty())
    }

    /// Serves a caller whose era the upstream does not speak.
    async fn bridge(&self, link: Arc<Link>, call: Call) -> Result<Reply, Error> {
        match call.method() {
            Listen::METHOD => bridge::listen(&link, call).await,
            _ if call.revision().has_handshake() => self.bridges.of(&call).serve(link, call).await,
            _ => link.forward(call).await,
        }
    }
}

impl Provider for Upstream {
    fn manifest(&self, revision: Revision) -> Option<Manifest> {
        let mut capabilities = self.eras.capabilities(revision);
        // Whether logs can be carried depends on the caller, so the greeting says it.
        capabilities.remove("logging");
        Some(Manifest::new(self.info()["name"].as_str().unwrap_or("upstream".into()), capabilities))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let method = call.message().method.clone();
        if call.is_notification() {
            return Box::pin(self.notify(call)).await;
        }
        if matches!(call.method(), Discover::METHOD | Initialize::METHOD) {
            return Box::pin(self.greet(call)).await;
        }
        let link = self.links.of(&call)?;
        let lists = Kind::listed_by(call.method()).is_some();
        let outcome = match call.method() {
            _ if !self.eras.speaks(call.revision()) => {
                Box::pin(self.bridge(link.clone(), call)).await
            }
            Listen::METHOD => Box::pin(link.listen(call)).await,
            SetLevel::METHOD | Subscribe::METHOD | Unsubscribe::METHOD => {
                Box::pin(link.forward_setting(call)).await
            }
            _ => link.forward(call).await,
        };
        if lists {
            link.inbox.catalog.forget();
        }
        outcome.map_err(|error| error.declining(&method))
    }

    async fn find(&self, kind: Kind, id: &str, cx: &Context) -> Result<Option<Payload>, Error> {
        let link = self.links.of(cx)?;
        let list = || {
            Box::pin(provider::list(kind, cx, |call| async {
                link.forward(call).await.map_err(|error| error.declining(kind.list_method()))
            }))
        };
        link.inbox.catalog.find(kind, id, cx, list).await
    }

    async fn shutdown(&self) {
        self.links.close().await;
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Upstream").field(self.info()).finish()
    }
}
