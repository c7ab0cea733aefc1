use std::{fmt, time::Duration};

use super::Upstream;
use crate::{
    base::Error,
    client::{Client, Connector},
    setup::Builder,
    transport::Transport,
};

type Customize = Box<dyn Fn(Builder<Client>) -> Builder<Client> + Send + Sync>;

/// The configuration of an [`Upstream`].
#[must_use]
pub struct UpstreamBuilder(Settings);

pub(super) struct Settings {
    pub(super) transport: Box<dyn Fn() -> Transport + Send + Sync>,
    pub(super) name: Option<String>,
    customize: Vec<Customize>,
    pub(super) bridged_extensions: Vec<String>,
    pub(super) is_transparent: bool,
    pub(super) always_translates: bool,
    pub(super) max_sessions: usize,
    pub(super) first_delay: Duration,
    pub(super) longest_delay: Duration,
}

impl UpstreamBuilder {
    pub(super) fn new(transport: Box<dyn Fn() -> Transport + Send + Sync>) -> Self {
        Self(Settings {
            transport,
            name: None,
            customize: Vec::new(),
            bridged_extensions: Vec::new(),
            is_transparent: false,
            always_translates: false,
            max_sessions: 64,
            first_delay: Duration::from_millis(100),
            longest_delay: Duration::from_secs(10),
        })
    }

    /// Names the upstream in log lines, for a server that has several.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = Some(name.into());
        self
    }

    /// Makes the server stand in for this one upstream: it gives the upstream's name as its own, and
    /// no request overtakes an earlier notification of its caller.
    pub fn transparent(mut self) -> Self {
        self.0.is_transparent = true;
        self
    }

    /// Answers `server/discover` also for an upstream that knows only the handshake.
    ///
    /// By default that upstream's refusal is passed on, so that a caller who can will use the
    /// handshake, unless the server has an extension that needs 2026-07-28.
    pub fn always_translate(mut self) -> Self {
        self.0.always_translates = true;
        self
    }

    /// Sets how many processes or sessions callers may have to themselves. The default is 64.
    ///
    /// At the limit, an abandoned one gives way, from the caller who has the most. One that is in use
    /// does so only for a caller who has at least two fewer. Otherwise the newcomer is refused.
    /// The anonymous callers of one IP address count as one.
    pub fn max_sessions(mut self, sessions: usize) -> Self {
        self.0.max_sessions = sessions;
        self
    }

    /// Sets the least time between two starts. It doubles from `first` to `longest`, and starts over
    /// once an upstream has lived for `longest`. The defaults are 100 ms and 10 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.0.first_delay, self.0.longest_delay) = (first.min(longest), longest);
        self
    }

    /// Declares that an extension works alike in both eras. No other is advertised to a caller whose
    /// era the upstream does not speak.
    pub fn bridge_extension(mut self, id: impl Into<String>) -> Self {
        self.0.bridged_extensions.push(id.into());
        self
    }

    /// Adds layers, rules or limits to each client that talks to the upstream. With
    /// [`revisions`](Builder::revisions) of one era, the other is never tried.
    pub fn client(
        mut self,
        customize: impl Fn(Builder<Client>) -> Builder<Client> + Send + Sync + 'static,
    ) -> Self {
        self.0.customize.push(Box::new(customize));
        self
    }

    /// Finishes without starting or sending anything, so the upstream may be down for now.
    pub fn build(self) -> Upstream {
        Upstream::new(self.0)
    }

    /// Starts the upstream and sends it `server/discover`, to fail now if its command or URL is
    /// wrong, and so that the server's `build()` knows its extensions. The first caller gets that connection.
    pub async fn connect(self) -> Result<Upstream, Error> {
        let mut upstream = self.build();
        upstream.extensions =
            upstream.discover_ahead().await?["capabilities"].get("extensions").cloned();
        Ok(upstream)
    }
}

impl Settings {
    /// A client for the upstream. What `install` adds stands outside the application's layers.
    pub(super) fn connector(
        &self,
        install: impl FnOnce(Builder<Client>) -> Builder<Client>,
    ) -> Result<Connector, Error> {
        let client = Client::builder("mcp-extend", env!("CARGO_PKG_VERSION")).limits(|limits| {
            // Both stages of stopping a child must fit into one stage of the server's own shutdown.
            limits.shutdown_grace = Duration::from_secs(2);
            // Servers often send a file twice, as text and as structured content, and in base64.
            limits.message_size = 256 << 20;
            // Only a caller that has the connection to itself can hold it up, and then slows just
            // its own upstream, as it would without us.
            limits.stall_timeout = Duration::from_secs(365 * 24 * 3600);
        });
        let client = self.customize.iter().fold(install(client), |client, change| change(client));
        client.build().map_err(Error::internal)
    }
}

impl fmt::Debug for UpstreamBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamBuilder")
            .field("max_sessions", &self.0.max_sessions)
            .finish_non_exhaustive()
    }
}
