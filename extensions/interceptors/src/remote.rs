//! Interceptors on another server.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_extend::{Client, Error, ErrorKind, code};
use tokio::sync::Mutex;

use crate::{
    Invocation, Invoke, List, ListParams, Overrides, TIMEOUT, Type, Verdict,
    member::{Member, Place},
};

type Connect = dyn Fn() -> BoxFuture<'static, Result<Client, Error>> + Send + Sync;

/// A server that hosts interceptors. A chain runs all that it lists, unless [`only`](Self::only)
/// names some.
///
/// The list is read on first use, and again after the connection is lost or the host disowns an
/// interceptor. While it cannot be read every event is blocked, unless the host's
/// [`overrides`](Self::overrides) say `fail_open` or audit mode.
///
/// ```
/// use mcp_extend::Client;
/// use mcp_extend_interceptors::{Interceptors, Overrides, Remote};
///
/// let connector = Client::builder("gateway", "1.0").build()?;
/// let policy = Remote::lazy("policy", move || {
///     let connector = connector.clone();
///     async move { connector.connect(std::process::Command::new("policy-server")).await }
/// })
/// .overrides(Overrides { timeout_ms: Some(500), ..Overrides::default() });
///
/// let interceptors = Interceptors::new().run_remote(policy);
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Remote {
    pub(crate) name: String,
    pub(crate) overrides: Overrides,
    by_name: BTreeMap<String, Overrides>,
    only: Option<Vec<String>>,
    connect: Arc<Connect>,
}

impl Remote {
    /// The server that `client` is connected to. `name` is what errors and logs call it.
    pub fn connected(name: &str, client: Client) -> Self {
        Self::lazy(name, move || std::future::ready(Ok(client.clone())))
    }

    /// A server that is connected to on first use, and again when the connection is lost.
    pub fn lazy<F>(name: &str, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Client, Error>> + Send + 'static,
    {
        Self {
            name: name.to_owned(),
            overrides: Overrides::default(),
            by_name: BTreeMap::new(),
            only: None,
            connect: Arc::new(move || connect().boxed()),
        }
    }

    /// Sets the policy for all of its interceptors, and for connecting and listing them.
    pub fn overrides(mut self, overrides: Overrides) -> Self {
        self.overrides = overrides;
        self
    }

    /// Sets the policy for one interceptor, which the host must list. It goes before that for all.
    pub fn overrides_for(mut self, interceptor: &str, overrides: Overrides) -> Self {
        self.by_name.insert(interceptor.to_owned(), overrides);
        self
    }

    /// Runs only these interceptors, which the host must list.
    pub fn only(mut self, interceptors: impl IntoIterator<Item: Into<String>>) -> Self {
        self.only = Some(interceptors.into_iter().map(Into::into).collect());
        self
    }

    async fn discover(&self, client: Client) -> Result<Discovered, Error> {
        let listed = client.call::<List>(ListParams::default()).await?.into_inner().interceptors;
        let unfit = |cause: String| Error::local(ErrorKind::Invalid, cause);
        let mut named = self.by_name.keys().chain(self.only.iter().flatten());
        if let Some(name) = named.find(|name| listed.iter().all(|other| other.name != **name)) {
            return Err(unfit(format!("it lists no interceptor `{name}`")));
        }

        let link = Arc::new(Link { client, has_failed: false.into(), is_outdated: false.into() });
        let mut members = Vec::new();
        for descriptor in listed {
            if self.only.as_ref().is_some_and(|only| !only.contains(&descriptor.name)) {
                continue;
            }
            if let Type::Other(other) = &descriptor.r#type {
                tracing::warn!(host = ?self.name, interceptor = ?descriptor.name, r#type = ?other, "passed over an interceptor of an unknown type");
                continue;
            }
            let own = self.by_name.get(&descriptor.name).cloned().unwrap_or_default();
            let overrides = own.or(self.overrides.clone());
            let member = Member::new(descriptor, overrides, Place::Remote(link.clone()));
            members.push(member.map_err(unfit)?);
        }
        Ok(Discovered { link, members: members.into() })
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A [`Remote`] in a chain, with what is known of it.
pub(crate) struct Source {
    pub(crate) remote: Remote,
    discovered: Mutex<Option<Discovered>>,
}

struct Discovered {
    link: Arc<Link>,
    members: Arc<[Member]>,
}

impl Source {
    pub(crate) fn new(remote: Remote) -> Self {
        Self { remote, discovered: Mutex::new(None) }
    }

    pub(crate) async fn members(&self) -> Result<Arc<[Member]>, Error> {
        let mut slot = self.discovered.lock().await;
        let client = match slot.as_ref().filter(|known| !known.link.is_lost()) {
            Some(known) if known.link.is_outdated.load(Ordering::Relaxed) => {
                known.link.client.clone()
            }
            Some(known) => return Ok(known.members.clone()),
            None => (self.remote.connect)().await?,
        };
        *slot = None;
        let discovered = Box::pin(self.remote.discover(client)).await?;
        Ok(slot.insert(discovered).members.clone())
    }
}

/// One connection to a host.
pub(crate) struct Link {
    client: Client,
    has_failed: AtomicBool,
    /// The host disowned an interceptor that it had listed.
    is_outdated: AtomicBool,
}

impl Link {
    fn is_lost(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed) || self.client.closed().now_or_never().is_some()
    }

    pub(crate) async fn invoke(&self, r#type: &Type, invocation: Invocation) -> Verdict {
        let limit = Duration::from_millis(invocation.timeout_ms.unwrap_or_default());
        // The chain keeps the time, and dropping the request cancels it on the host.
        let request = self.client.call::<Invoke>(invocation).no_timeout();
        let verdict = request.await.and_then(|result| match r#type {
            Type::Mutation => result.decode().map(Verdict::Mutation),
            _ => result.decode().map(Verdict::Validation),
        });
        verdict.unwrap_or_else(|error| {
            match (error.kind(), error.code()) {
                (ErrorKind::Peer, TIMEOUT) => return Verdict::TimedOut(limit),
                (ErrorKind::Peer, code::INVALID_PARAMS) => {
                    self.is_outdated.store(true, Ordering::Relaxed)
                }
                (ErrorKind::Transport, _) => self.has_failed.store(true, Ordering::Relaxed),
                _ => {}
            }
            Verdict::Failed(error)
        })
    }
}
