//! Broadcasts, and the listeners that they reach.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet, VecDeque},
    fmt,
    sync::{Arc, Mutex, OnceLock, PoisonError, RwLock},
};

use tokio::sync::Notify;

use crate::{
    Cancellation, Error, ListenKey, Message, Notification, Payload, Reason, engine::lock,
    method::ResourceUpdated, protocol::core,
};

type Tap = Box<dyn Fn(&Message) + Send + Sync>;

#[derive(Default)]
struct Taps(RwLock<Vec<Tap>>);

impl Taps {
    fn add(&self, tap: Tap) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(tap);
    }

    fn show(&self, message: &Message) {
        self.0.read().unwrap_or_else(PoisonError::into_inner).iter().for_each(|tap| tap(message));
    }
}

/// Publishes change notifications to all who listen for them, on listen streams and in handshake
/// sessions. Publishing never waits; a listener that falls too far behind is ended with an error.
#[derive(Clone)]
pub struct Notifier(Arc<Shared>);

#[derive(Default)]
struct Shared {
    listeners: Listeners,
    observers: Taps,
    relays: Taps,
    /// The notifications that some listen key gates, once the server is built.
    gated: OnceLock<HashSet<&'static str>>,
}

impl Notifier {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    pub(super) fn freeze(&self, gated: HashSet<&'static str>) {
        let _ = self.0.gated.set(gated);
    }

    pub(super) fn listeners(&self) -> &Listeners {
        &self.0.listeners
    }

    /// Publishes `N`, which the core or a [`ListenKey`] must gate.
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

    pub(super) fn broadcast(&self, message: &Message, coalesce: bool) {
        self.spread(message, coalesce);
        self.0.relays.show(message);
    }

    fn spread(&self, message: &Message, coalesce: bool) {
        self.0.observers.show(message);
        self.0.listeners.deliver(message, coalesce);
    }

    /// Has `observer` see every change, published or delivered, before any listener does. It must
    /// not wait.
    pub fn observe(&self, observer: impl Fn(&Message) + Send + Sync + 'static) {
        self.0.observers.add(Box::new(observer));
    }

    /// Has `relay` see all that is published here, to carry it to other replicas. It must not wait.
    pub fn relay(&self, relay: impl Fn(&Message) + Send + Sync + 'static) {
        self.0.relays.add(Box::new(relay));
    }

    /// Gives this server's listeners what another replica published. It is not relayed again.
    pub fn deliver(&self, message: &Message) {
        self.spread(message, false);
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notifier").finish_non_exhaustive()
    }
}

/// An accepted `subscriptions/listen` filter.
pub(crate) struct Filter {
    gates: Vec<Gate>,
    pub(crate) has_foreign_key: bool,
}

struct Gate {
    methods: Vec<&'static str>,
    param: Option<String>,
    values: HashSet<String>,
}

impl Filter {
    pub(crate) fn new(accepted: &Payload, keys: &[ListenKey]) -> Self {
        let gates = keys.iter().filter_map(|key| {
            let value = &accepted[key.key.as_str()];
            let values =
                value.items().iter().filter_map(Payload::as_str).map(String::from).collect();
            let is_on = key.param.is_some() || value.as_bool() == Some(true);
            is_on.then(|| Gate { methods: key.methods.clone(), param: key.param.clone(), values })
        });
        let has_foreign_key =
            accepted.members().any(|(name, _)| keys.iter().all(|key| key.key != name));
        Self { gates: gates.collect(), has_foreign_key }
    }

    pub(crate) fn admits(&self, message: &Message) -> bool {
        self.gates.iter().filter(|gate| gate.methods.contains(&message.method())).any(|gate| {
            match &gate.param {
                Some(param) => message.params[param.as_str()]
                    .as_str()
                    .is_some_and(|value| gate.values.contains(&*value)),
                None => true,
            }
        })
    }

    /// How many different things it asks to hear about.
    fn subjects(&self) -> usize {
        self.gates.iter().map(|gate| gate.values.len().max(1)).sum()
    }

    pub(crate) fn resources(&mut self) -> &mut HashSet<String> {
        let gate = self.gates.iter_mut().find(|gate| gate.methods == [ResourceUpdated::METHOD]);
        &mut gate.expect("the core's keys are always there").values
    }
}

/// Who a listener is: a listen request, or the handshake session on a connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Stream(usize),
    Session(u64),
}

#[derive(Clone, Default)]
pub(crate) struct Listeners(Arc<Mutex<HashMap<Key, Arc<Queue>>>>);

struct Queue {
    state: Mutex<(Filter, Waiting)>,
    limit: usize,
    filled: Notify,
    broken: Cancellation,
}

struct Broadcast {
    message: Message,
    /// For a change of the core's, its text. A second one that is the same tells nothing new.
    change: Option<Arc<str>>,
}

#[derive(Default)]
struct Waiting {
    broadcasts: VecDeque<Arc<Broadcast>>,
    changes: HashMap<Arc<str>, usize>,
}

impl Waiting {
    fn push(&mut self, broadcast: Arc<Broadcast>) {
        if let Some(change) = &broadcast.change {
            *self.changes.entry(change.clone()).or_default() += 1;
        }
        self.broadcasts.push_back(broadcast);
    }

    fn pop(&mut self) -> Option<Message> {
        let broadcast = self.broadcasts.pop_front()?;
        if let Some((change, count)) =
            broadcast.change.as_ref().and_then(|it| self.changes.remove_entry(it))
            && count > 1
        {
            self.changes.insert(change, count - 1);
        }
        Some(broadcast.message.clone())
    }
}

impl Listeners {
    /// Adds a listener, unless `session` has one already.
    pub(crate) fn add(
        &self,
        filter: Filter,
        limit: usize,
        session: Option<u64>,
    ) -> Option<Listener> {
        let queue = Arc::new(Queue {
            state: Mutex::new((filter, Waiting::default())),
            limit,
            filled: Notify::new(),
            broken: Cancellation::new(),
        });
        let key = session.map_or(Key::Stream(Arc::as_ptr(&queue).addr()), Key::Session);
        let is_new = Arc::ptr_eq(lock(&self.0).entry(key).or_insert_with(|| queue.clone()), &queue);
        is_new.then(|| Listener { listeners: self.clone(), key, queue })
    }

    pub(crate) fn with_session<T>(
        &self,
        session: u64,
        change: impl FnOnce(&mut Filter) -> T,
    ) -> Option<T> {
        let queue = lock(&self.0).get(&Key::Session(session))?.clone();
        Some(change(&mut lock(&queue.state).0))
    }

    pub(crate) fn wants_resource(&self, uri: &str) -> bool {
        lock(&self.0).values().any(|queue| lock(&queue.state).0.resources().contains(uri))
    }

    #[cfg(feature = "http-client")]
    pub(crate) fn end_all(&self, reason: Reason) {
        lock(&self.0).values().for_each(|queue| queue.broken.cancel(reason));
    }

    /// A change that a listener has yet to get is not queued again once the queue is full, or with
    /// `coalesce` at all. So a burst of changes to what it subscribed to ends no listener.
    pub(crate) fn deliver(&self, message: &Message, coalesce: bool) {
        let broadcast = LazyCell::new(|| {
            let change = core::find(message.method())
                .map(|spec| format!("{}{}", spec.method, message.params).into());
            Arc::new(Broadcast { message: message.clone(), change })
        });
        for queue in lock(&self.0).values() {
            let (filter, waiting) = &mut *lock(&queue.state);
            if !filter.admits(message) {
                continue;
            }
            let is_full = waiting.broadcasts.len() >= queue.limit;
            let change = broadcast.change.as_ref();
            if (coalesce || is_full)
                && change.is_some_and(|change| waiting.changes.contains_key(change))
            {
                continue;
            }
            let room = queue.limit + change.map_or(0, |_| filter.subjects());
            if waiting.broadcasts.len() >= room {
                queue.broken.cancel(Reason::Stalled);
            } else {
                waiting.push(Arc::clone(&broadcast));
                queue.filled.notify_one();
            }
        }
    }
}

/// Gets broadcasts until it is dropped.
pub(crate) struct Listener {
    listeners: Listeners,
    key: Key,
    queue: Arc<Queue>,
}

impl Listener {
    /// Passes each message to `send` until `end`, and then those that are left. Fails with
    /// [`Reason::Stalled`] once a message could not be queued.
    pub(crate) async fn pump<F: Future<Output = ()>>(
        &self,
        end: impl Future,
        send: impl Fn(Message) -> F,
    ) -> Result<(), Reason> {
        let pump = async {
            let mut end = std::pin::pin!(end);
            let mut has_ended = false;
            loop {
                let next = lock(&self.queue.state).1.pop();
                match next {
                    Some(message) => send(message).await,
                    None if has_ended => return,
                    None => tokio::select! {
                        () = self.queue.filled.notified() => {}
                        _ = &mut end => has_ended = true,
                    },
                }
            }
        };
        tokio::select! {
            biased;
            reason = self.queue.broken.cancelled() => Err(reason),
            () = pump => Ok(()),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.listeners.0).remove(&self.key);
    }
}
