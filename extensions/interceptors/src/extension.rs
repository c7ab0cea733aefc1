use std::{fmt, sync::Arc, time::Duration};

use mcp_extend::{Client, Extension, Role, Server, Setup, SetupError};

use crate::{
    Chain, Interceptor, Overrides, Remote, host,
    layer::Boundary,
    member::{Member, Place},
    remote::Source,
};

/// The extension, for a server or a client.
///
/// What it [runs](Self::run) becomes a layer called `chain` on both of its chains. A server that
/// [hosts](Self::host) some advertises the extension; otherwise the peer sees no trace of it.
#[derive(Clone)]
#[must_use]
pub struct Interceptors {
    hosted: Vec<Interceptor>,
    local: Vec<(Interceptor, Overrides)>,
    sources: Vec<Arc<Source>>,
    timeout: Duration,
}

impl Interceptors {
    /// None yet.
    pub fn new() -> Self {
        let timeout = Duration::from_secs(30);
        Self { hosted: Vec::new(), local: Vec::new(), sources: Vec::new(), timeout }
    }

    /// Offers an interceptor to this server's clients. It does not run on the server's own messages.
    pub fn host(mut self, interceptor: Interceptor) -> Self {
        self.hosted.push(interceptor);
        self
    }

    /// Runs an interceptor on this side's messages.
    pub fn run(self, interceptor: Interceptor) -> Self {
        self.run_with(interceptor, Overrides::default())
    }

    /// [`run`](Self::run), with a policy or configuration of your own.
    pub fn run_with(mut self, interceptor: Interceptor, overrides: Overrides) -> Self {
        self.local.push((interceptor, overrides));
        self
    }

    /// Runs another server's interceptors on this side's messages, in one order with the local ones.
    pub fn run_remote(mut self, remote: Remote) -> Self {
        self.sources.push(Arc::new(Source::new(remote)));
        self
    }

    /// Limits the time that all active interceptors may take on one event. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// All that it runs, for events that are not MCP messages. The chain shares its connections
    /// with the extension.
    pub fn chain(&self) -> Result<Chain, SetupError> {
        if self.timeout.is_zero() {
            return Err("the chain's timeout is 0; give it some time".into());
        }
        let members = self.local.iter().enumerate().map(|(index, (interceptor, overrides))| {
            interceptor.check(self.local[..index].iter().map(|(earlier, _)| earlier))?;
            let place = Place::Local(Box::new(interceptor.clone()));
            Member::new(interceptor.descriptor.clone(), overrides.clone(), place)
        });
        let local = members.collect::<Result<_, String>>()?;
        Ok(Chain { local, sources: self.sources.clone(), timeout: self.timeout })
    }

    fn guard<R: Role>(&self, setup: &mut Setup<R>, is_server: bool) -> Result<(), SetupError> {
        let chain = self.chain()?;
        if !chain.is_empty() {
            let layer = Boundary::new(chain, is_server);
            setup.receiving("chain", layer.clone()).sending("chain", layer.clone());
            setup.check(move |config| {
                layer.learn(config);
                Ok(())
            });
        }
        Ok(())
    }
}

impl Default for Interceptors {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Interceptors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interceptors").field("hosted", &self.hosted).finish_non_exhaustive()
    }
}

impl Extension<Server> for Interceptors {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        if !self.hosted.is_empty() {
            host::install(&self.hosted, setup)?;
        }
        self.guard(setup, true)
    }
}

impl Extension<Client> for Interceptors {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        if !self.hosted.is_empty() {
            return Err("only a server can host interceptors; use `run` on a client".into());
        }
        self.guard(setup, false)
    }
}
