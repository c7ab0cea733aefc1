//! Layers that can be replaced while a server runs.

use std::sync::{Arc, PoisonError, RwLock};

use mcp_extend::{
    BuildError, Builder, Call, Error, Extension, Layer, Middleware, Next, Notifier, Reply, Server,
    Setup, SetupError,
    method::{PromptsChanged, ResourcesChanged, ToolsChanged},
};

/// A policy that can be replaced without ending a call or a session. Clones are handles to the same one.
///
/// A policy is written as a server of its own, of which only the two chains are used: each message
/// passes them where this extension stands. A call ends under the policy that it began with. All
/// later messages pass the new one, in old sessions too.
///
/// ```
/// use mcp_extend::Server;
/// use mcp_extend_gateway::Reloadable;
/// use mcp_extend_middleware::access::Access;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mcp_extend::BoxError> {
/// let policy = |access| Server::builder("policy", "1.0").extension(access);
/// let reloadable = Reloadable::new(policy(Access::allow_by_default()))?;
/// let server = Server::builder("files", "1.0").extension(reloadable.clone()).build()?;
///
/// reloadable.replace(policy(Access::deny_by_default())).await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Reloadable(Arc<RwLock<State>>);

#[derive(Debug)]
struct State {
    policy: Server,
    /// Those of the servers that it is installed in.
    notifiers: Vec<Notifier>,
}

/// In a call's typed map: where it goes after the policy's last layer.
#[derive(Clone)]
struct Onward(Next);

impl Reloadable {
    /// Starts with the layers of `policy`.
    pub fn new(policy: Builder<Server>) -> Result<Self, BuildError> {
        Ok(Self(Arc::new(RwLock::new(State { policy: build(policy)?, notifiers: Vec::new() }))))
    }

    /// Puts `policy` in force, and tells clients that the lists may have changed. If it cannot be
    /// built or started, the old one stays.
    pub async fn replace(&self, policy: Builder<Server>) -> Result<(), SetupError> {
        let policy = build(policy)?;
        policy.start().await?;
        let (_old, notifiers) = {
            let mut state = self.0.write().unwrap_or_else(PoisonError::into_inner);
            for notifier in &state.notifiers {
                pass_on_changes(&policy, notifier.clone());
            }
            (std::mem::replace(&mut state.policy, policy), state.notifiers.clone())
        };
        for notifier in notifiers {
            notifier.publish::<ToolsChanged>(())?;
            notifier.publish::<PromptsChanged>(())?;
            notifier.publish::<ResourcesChanged>(())?;
        }
        Ok(())
    }

    fn policy(&self) -> Server {
        self.0.read().unwrap_or_else(PoisonError::into_inner).policy.clone()
    }
}

impl Extension<Server> for Reloadable {
    const ID: &'static str = "mcp-extend/reloadable";

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let notifier = setup.notifier();
        {
            let mut state = self.0.write().unwrap_or_else(PoisonError::into_inner);
            pass_on_changes(&state.policy, notifier.clone());
            state.notifiers.push(notifier.clone());
        }
        // A cache in the policy must hear of the server's changes.
        let weak = Arc::downgrade(&self.0);
        notifier.observe(move |message| {
            if let Some(state) = weak.upgrade() {
                Self(state).policy().notifier().deliver(message);
            }
        });
        let (starting, stopping) = (self.clone(), self.clone());
        setup
            .receiving("policy", Enter(self.clone()))
            .sending("policy", Enter(self))
            .on_start(async move { Ok(starting.policy().start().await?) })
            .background(|stop| async move {
                stop.cancelled().await;
                stopping.policy().shutdown().await;
            });
        Ok(())
    }
}

fn build(policy: Builder<Server>) -> Result<Server, BuildError> {
    let leave = Layer::new(leave).last();
    policy.receiving("leave", leave.clone()).sending("leave", leave).build()
}

/// What a layer publishes, as when a lock file has changed, is for the server's listeners.
fn pass_on_changes(policy: &Server, server: Notifier) {
    policy.notifier().relay(move |message| {
        if let Err(error) = server.publish_message(message) {
            tracing::warn!(%error, "a change was not published");
        }
    });
}

struct Enter(Reloadable);

impl Middleware for Enter {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        call.extensions_mut().insert(Onward(next));
        // A replaced policy lives, with its background work, until its last call has ended.
        let policy = self.0.policy();
        policy.run_chain(call).await
    }
}

async fn leave(mut call: Call, _: Next) -> Result<Reply, Error> {
    match call.extensions_mut().remove() {
        Some(Onward(next)) => next.run(call).await,
        None => Err(Error::internal("a layer of the policy has emptied the call's typed map")),
    }
}
