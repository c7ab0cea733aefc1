//! The server side: the handle, and the extension.

mod access;
mod definition;
mod log;
mod methods;
mod reader;
mod schema;
mod settings;
mod topic;
mod webhook;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use mcp_extend::{Error, Extension, Notifier, Payload, Server, Setup, SetupError, with_state};
use mcp_extend_storage::Storage;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use self::{definition::Defined, log::Log, webhook::Dispatcher};
pub use self::{
    definition::{Definition, Subscriber},
    settings::Settings,
    webhook::Webhooks,
};
use crate::{EventType, ID, Occurrence, errors, wire};

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

/// Events for a server: `.extension(events.clone())`. Clones share everything, so keep one to
/// define event types and emit events with.
///
/// It serves one server. A process that only emits needs none.
#[derive(Clone)]
pub struct Events(Arc<Core>);

type Catalog = BTreeMap<String, Arc<Defined>>;

struct Core {
    settings: Settings,
    storage: Storage,
    log: Log,
    /// Each subscription is reviewed when this changes.
    catalog: watch::Sender<Catalog>,
    notifier: OnceLock<Notifier>,
}

impl Events {
    /// Keeps the log and the subscriptions in `storage`, with the default [`Settings`].
    pub fn new(storage: Storage) -> Self {
        Self::with(storage, |_| {})
    }

    /// [`new`](Self::new) with changed settings.
    pub fn with(storage: Storage, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        change(&mut settings);
        let log = Log::new(storage.clone(), &settings);
        let (catalog, notifier) = (watch::Sender::default(), OnceLock::new());
        Self(Arc::new(Core { settings, storage, log, catalog, notifier }))
    }

    /// Offers an event type, before or while serving, in place of any of the same name.
    ///
    /// Subscriptions carry on under an additive change. They end if a field is removed or retyped,
    /// an enum is narrowed, or their arguments no longer fit.
    pub fn define<A, D>(&self, definition: Definition<A, D>) -> Result<&Self, Error>
    where
        A: DeserializeOwned + JsonSchema + Send + Sync + 'static,
        D: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static,
    {
        let defined = Arc::new(definition.compile(self.0.settings.webhooks.is_some())?);
        let name = defined.descriptor.name.clone();
        self.0.catalog.send_modify(|catalog| drop(catalog.insert(name, defined)));
        self.announce();
        Ok(self)
    }

    /// Stops offering an event type, and ends its subscriptions. Tells whether there was one.
    pub fn remove(&self, name: &str) -> bool {
        let removed = self.0.catalog.send_if_modified(|catalog| catalog.remove(name).is_some());
        removed.then(|| self.announce()).is_some()
    }

    /// Checks the permission of this process's subscribers again, before any further event.
    pub fn recheck(&self) {
        self.0.catalog.send_modify(|_| {});
    }

    /// Publishes an event that happens now. Once this returns, it survives a crash.
    pub async fn emit<A, D: Serialize>(&self, of: &EventType<A, D>, data: D) -> Result<(), Error> {
        self.publish(Occurrence::new(of, data)).await.map(drop)
    }

    /// [`emit`](Self::emit) with an id, time or `_meta` of your own. Returns `false`, and does
    /// nothing, if the log still has an event of this type and id.
    pub async fn publish<D: Serialize>(&self, event: Occurrence<D>) -> Result<bool, Error> {
        let event = Occurrence { cursor: None, ..event }.try_map(|data| Payload::encode(&data))?;
        let defined = self.0.defined(&event.name).ok_or_else(|| errors::not_found("event"))?;
        defined.payload.check("event data", &event.data)?;
        if event.meta.as_ref().is_some_and(|meta| !meta.is_object()) {
            return Err(Error::invalid_params("An event's `_meta` must be an object"));
        }
        self.0.settings.check().map_err(Error::internal)?;
        self.0.log.append(&event).await
    }

    fn announce(&self) {
        let notifier = self.0.notifier.get();
        if let Some(Err(error)) = notifier.map(|to| to.publish::<wire::ListChanged>(())) {
            tracing::warn!(?error, "a change of the event types was not announced");
        }
    }
}

impl Extension<Server> for Events {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let core = self.0;
        core.settings.check()?;
        let dispatcher = Arc::new(Dispatcher::new(core.clone())?);
        let taken = "these `Events` serve another server; make a second on the same storage";
        core.notifier.set(setup.notifier()).map_err(|_| taken)?;

        let (routing, starting) = (core.clone(), dispatcher.clone());
        wire::declare_contracts(setup, move |cx| {
            Some(routing.defined(&cx.params()["name"].as_str()?)?.descriptor.input_schema.clone())
        });
        setup
            .advertise(Payload::object().with("listChanged", true))
            .on_request::<wire::List>(with_state(core.clone(), methods::list))
            .on_request::<wire::Poll>(with_state(core.clone(), methods::poll))
            .on_request::<wire::Stream>(with_state(core.clone(), methods::stream))
            .on_request::<wire::Subscribe>(with_state(dispatcher.clone(), webhook::subscribe))
            .on_request::<wire::Unsubscribe>(with_state(dispatcher.clone(), webhook::unsubscribe))
            .on_start(async move { starting.start().await })
            .background(|stop| async move { _ = stop.run(core.maintain()).await })
            .background(|stop| dispatcher.run(stop));
        Ok(())
    }
}

impl Core {
    fn defined(&self, name: &str) -> Option<Arc<Defined>> {
        self.catalog.borrow().get(name).cloned()
    }

    async fn maintain(&self) {
        let Settings { sync_interval, retention, .. } = self.settings;
        tokio::join!(
            repeat("read the event log", sync_interval, || self.log.sync()),
            repeat("prune the event log", retention.min(PRUNE_INTERVAL), || self.log.prune()),
        );
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Events").field(&self.0.catalog.borrow().keys()).finish()
    }
}

async fn repeat<F>(what: &str, pause: Duration, work: impl Fn() -> F)
where
    F: Future<Output = Result<(), Error>>,
{
    loop {
        if let Err(error) = work().await {
            tracing::warn!(?error, "cannot {what}; trying again");
        }
        tokio::time::sleep(pause).await;
    }
}

/// 128 bits of SHA-256 over `parts`, in hex. Lengths keep the parts apart.
fn digest(parts: &[&str]) -> String {
    let add = |hash: Sha256, part: &&str| {
        hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    hex::encode(&parts.iter().fold(Sha256::new(), add).finalize()[..16])
}

/// A number as SQL takes it.
fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
