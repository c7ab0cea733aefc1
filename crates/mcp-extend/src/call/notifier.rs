use std::{
    collections::HashSet,
    fmt,
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use crate::{
    base::{Error, Payload},
    call::Listeners,
    protocol::{Message, Notification, method::ResourceUpdated},
};

type Observer = Box<dyn Fn(&Message) + Send + Sync>;

#[derive(Default)]
struct Observers(RwLock<Vec<Observer>>);

impl Observers {
    fn add(&self, observer: Observer) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(observer);
    }

    fn show(&self, message: &Message) {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(|observer| observer(message));
    }
}

/// Publishes change notifications to all who listen for them, on listen streams and in handshake
/// sessions. Publishing never waits; a listener that falls too far behind is ended with an error.
#[derive(Clone)]
pub struct Notifier(Arc<Shared>);

#[derive(Default)]
struct Shared {
    listeners: Listeners,
    observers: Observers,
    relays: Observers,
    /// The notifications that belong to some listen key, once the server is built.
    gated: OnceLock<HashSet<&'static str>>,
}

impl Notifier {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn freeze(&self, gated: HashSet<&'static str>) {
        let _ = self.0.gated.set(gated);
    }

    pub(crate) fn listeners(&self) -> &Listeners {
        &self.0.listeners
    }

    /// Publishes `N`, which must belong to a core key of the listen filter or to a
    /// [`ListenKey`](crate::ListenKey).
    pub fn publish<N: Notification>(&self, params: N::Params) -> Result<(), Error> {
        self.publish_message(&Message::new::<N>(params)?)
    }

    /// [`publish`](Self::publish) with nothing typed.
    pub fn publish_message(&self, message: &Message) -> Result<(), Error> {
        if self.0.gated.get().is_some_and(|gated| !gated.contains(message.method())) {
            let method = message.method();
            return Err(Error::not_allowed(format!(
                "nobody can listen for `{method}`; declare a `ListenKey` for it"
            )));
        }
        self.broadcast(message, false);
        Ok(())
    }

    /// Tells those who subscribed to a resource that it has changed.
    pub fn resource_updated(&self, uri: &str) {
        self.broadcast(
            &Message::raw(ResourceUpdated::METHOD, Payload::object().with("uri", uri)),
            false,
        );
    }

    pub(crate) fn broadcast(&self, message: &Message, coalesce: bool) {
        self.deliver_locally(message, coalesce);
        self.0.relays.show(message);
    }

    /// Tells only the observers, of a change that reaches the listeners another way.
    pub(crate) fn show_observers(&self, message: &Message) {
        self.0.observers.show(message);
    }

    fn deliver_locally(&self, message: &Message, coalesce: bool) {
        self.0.observers.show(message);
        self.0.listeners.deliver(message, coalesce);
    }

    /// Calls `observer` with every change, published or delivered, before any listener gets it. It
    /// must not block.
    pub fn observe(&self, observer: impl Fn(&Message) + Send + Sync + 'static) {
        self.0.observers.add(Box::new(observer));
    }

    /// Calls `relay` with all that is published here, to carry it to other replicas. It must not
    /// block.
    pub fn relay(&self, relay: impl Fn(&Message) + Send + Sync + 'static) {
        self.0.relays.add(Box::new(relay));
    }

    /// Gives this server's listeners what another replica published. It is not relayed again.
    pub fn deliver(&self, message: &Message) {
        self.deliver_locally(message, false);
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notifier").finish_non_exhaustive()
    }
}
