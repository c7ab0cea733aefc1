//! Interceptors on another server.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_extend::{Client, Error, ErrorKind, Payload, Request};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    Descriptor, List, Overrides, Shape, Type,
    link::Link,
    member::{Member, Place},
    shape,
};

/// How long a host's list is used before it is read again. No notification tells of a change.
const LIST_LIFETIME: Duration = Duration::from_secs(10);

type Connect = dyn Fn() -> BoxFuture<'static, Result<Client, Error>> + Send + Sync;

/// A server that hosts interceptors. A chain runs all that it lists, unless [`only`](Self::only)
/// names some.
///
/// The list is read on first use, and again when it is 10 s old, the connection is lost, or the
/// host no longer knows one of its interceptors. While it cannot be read every event is blocked,
/// unless the host's [`overrides`](Self::overrides) say `fail_open` or audit mode.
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
    shape: Option<Shape>,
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
            shape: None,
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

    /// Sends messages in this shape alone, which halves what is sent to another SDK's host.
    pub fn payload(mut self, shape: Shape) -> Self {
        self.shape = Some(shape);
        self
    }

    async fn discover(&self, client: Client) -> Result<Discovered, Error> {
        let (listed, shape) = list(&client).await?;
        let unfit = |cause: String| Error::local(ErrorKind::Invalid, cause);
        let mut named = self.by_name.keys().chain(self.only.iter().flatten());
        if let Some(name) = named.find(|name| listed.iter().all(|other| other.name != **name)) {
            return Err(unfit(format!("it lists no interceptor `{name}`")));
        }

        let link = Arc::new(Link::new(client, self.shape.or(shape).unwrap_or(Shape::Both)));
        let mut members = Vec::new();
        for descriptor in listed {
            if self.only.as_ref().is_some_and(|only| !only.contains(&descriptor.name)) {
                continue;
            }
            if let Type::Other(other) = &descriptor.r#type
                && other != "sink"
            {
                tracing::warn!(host = ?self.name, interceptor = ?descriptor.name, r#type = ?other, "passed over an interceptor of an unknown type");
                continue;
            }
            let own = self.by_name.get(&descriptor.name).cloned().unwrap_or_default();
            let overrides = own.or(self.overrides.clone());
            let member = Member::new(descriptor, overrides, Place::Remote(link.clone()));
            members.push(member.map_err(unfit)?);
        }
        Ok(Discovered { link, members: members.into(), listed_at: Instant::now() })
    }
}

/// A host's interceptors, and the shape that it asks for.
async fn list(client: &Client) -> Result<(Vec<Descriptor>, Option<Shape>), Error> {
    let first = client.call_named::<Payload>(List::METHOD, Payload::object()).await?.into_inner();
    // The draft has no pages, but the TypeScript and C# SDKs allow them.
    let listed = match first["nextCursor"].is_string() {
        true => client.pages(List::METHOD, "interceptors").await?.into(),
        false => first["interceptors"].clone(),
    };
    Ok((listed.decode()?, first.meta()[shape::META_KEY].decode().ok()))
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
    listed_at: Instant,
}

impl Source {
    pub(crate) fn new(remote: Remote) -> Self {
        Self { remote, discovered: Mutex::new(None) }
    }

    pub(crate) async fn members(&self) -> Result<Arc<[Member]>, Error> {
        let mut slot = self.discovered.lock().await;
        let client = match slot.as_ref().filter(|known| !known.link.is_lost()) {
            Some(known)
                if known.link.is_outdated() || known.listed_at.elapsed() >= LIST_LIFETIME =>
            {
                known.link.client.clone()
            }
            Some(known) => return Ok(known.members.clone()),
            None => (self.remote.connect)().await?,
        };
        // The old entry stays meanwhile, so that a call that is cancelled here ends no connection.
        let discovered = Box::pin(self.remote.discover(client)).await;
        *slot = None;
        Ok(slot.insert(discovered?).members.clone())
    }
}
