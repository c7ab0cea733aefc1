use std::{fmt, sync::Arc, time::Duration};

use super::{Bridges, Eras, Links, Upstream};
use crate::{
    base::Error, client::Client, protocol::Revision, setup::Builder, transport::Transport,
};

type Customize = Box<dyn Fn(Builder<Client>) -> Builder<Client> + Send + Sync>;

/// The configuration of an [`Upstream`].
#[must_use]
pub struct UpstreamBuilder {
    transport: Box<dyn Fn() -> Transport + Send + Sync>,
    customize: Vec<Customize>,
    bridged_extensions: Vec<String>,
    pub(super) max_sessions: usize,
    pub(super) first_delay: Duration,
    pub(super) longest_delay: Duration,
}

impl UpstreamBuilder {
    pub(super) fn new(transport: Box<dyn Fn() -> Transport + Send + Sync>) -> Self {
        Self {
            transport,
            customize: Vec::new(),
            bridged_extensions: Vec::new(),
            max_sessions: 64,
            first_delay: Duration::from_millis(100),
            longest_delay: Duration::from_secs(10),
        }
    }

    /// Sets how many callers may have an upstream of their own at once. A further one is refused.
    /// The default is 64.
    pub fn max_sessions(mut self, sessions: usize) -> Self {
        self.max_sessions = sessions;
        self
    }

    /// Sets the delay before a restart. It doubles from `first` to `longest`, and starts over once
    /// an upstream has lived for `longest`. The defaults are 100 ms and 10 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.first_delay, self.longest_delay) = (first.min(longest), longest);
        self
    }

    /// Declares that an extension works alike in both eras. No other is advertised to a caller whose
    /// era the upstream does not speak.
    pub fn bridge_extension(mut self, id: impl Into<String>) -> Self {
        self.bridged_extensions.push(id.into());
        self
    }

    /// Adds layers, rules or limits to each client that talks to the upstream.
    pub fn client(
        mut self,
        customize: impl Fn(Builder<Client>) -> Builder<Client> + Send + Sync + 'static,
    ) -> Self {
        self.customize.push(Box::new(customize));
        self
    }

    /// Greets the upstream in each era, to learn what it offers. Those connections are closed again;
    /// the ones that serve callers are made on demand.
    pub async fn connect(mut self) -> Result<Upstream, Error> {
        let first = self.dial(self.new_client()).await?;
        first.close().await;
        let mut greeted = vec![first];
        if !greeted[0].revision().has_handshake() {
            // Many servers that take the handshake do not list its versions in their discovery.
            let client = self.new_client().revisions(..Revision::V2026_07_28);
            let client = client.limits(|limits| limits.request_timeout = limits.probe_timeout);
            match self.dial(client).await {
                Ok(second) => {
                    second.close().await;
                    greeted.push(second);
                }
                Err(error) => tracing::debug!(%error, "the upstream does not take the handshake"),
            }
        }
        let eras = Arc::new(Eras::new(&greeted, std::mem::take(&mut self.bridged_extensions)));
        Ok(Upstream { links: Links::new(self, eras.clone()), eras, bridges: Bridges::default() })
    }

    pub(super) fn new_client(&self) -> Builder<Client> {
        // Both stages of stopping a child must fit into one stage of the server's own shutdown.
        let client = Client::builder("mcp-extend", env!("CARGO_PKG_VERSION"))
            .limits(|limits| limits.shutdown_grace = Duration::from_secs(2));
        self.customize.iter().fold(client, |client, customize| customize(client))
    }

    pub(super) async fn dial(&self, client: Builder<Client>) -> Result<Client, Error> {
        client.build().map_err(Error::internal)?.connect((self.transport)()).await
    }
}

impl fmt::Debug for UpstreamBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamBuilder")
            .field("max_sessions", &self.max_sessions)
            .finish_non_exhaustive()
    }
}
