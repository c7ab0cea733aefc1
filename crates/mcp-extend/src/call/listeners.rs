//! Those who listen for broadcasts: what each has asked for, and what waits for it.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, Mutex},
};

use tokio::sync::Notify;

use crate::{
    base::{Cancellation, Payload, Reason, lock},
    call::ListenKey,
    protocol::{Message, Notification, core, method::ResourceUpdated},
};

/// An accepted `subscriptions/listen` filter.
pub(crate) struct Filter {
    topics: Vec<Topic>,
    pub(crate) has_foreign_key: bool,
    /// Subscriptions that a provider is being asked about. They count against the limit already.
    pub(crate) reserved: usize,
}

struct Topic {
    methods: Vec<&'static str>,
    param: Option<String>,
    values: HashSet<String>,
}

impl Topic {
    fn is_resources(&self) -> bool {
        self.methods == [ResourceUpdated::METHOD]
    }

    /// A subscription to a resource also covers those below it: `a/b` covers `a/b/c` and `a/b#c`.
    fn covers(&self, value: &str) -> bool {
        let is_parent = |(at, separator): (usize, &str)| {
            self.values.contains(&value[..at])
                || (separator == "/" && self.values.contains(&value[..=at]))
        };
        self.values.contains(value)
            || (self.is_resources() && value.match_indices(['/', '?', '#']).any(is_parent))
    }
}

impl Filter {
    pub(crate) fn new(accepted: &Payload, keys: &[ListenKey]) -> Self {
        let topics = keys.iter().filter_map(|key| {
            let value = &accepted[key.key.as_str()];
            let values =
                value.items().iter().filter_map(Payload::as_str).map(String::from).collect();
            let is_on = key.param.is_some() || value.as_bool() == Some(true);
            is_on.then(|| Topic { methods: key.methods.clone(), param: key.param.clone(), values })
        });
        let has_foreign_key =
            accepted.members().any(|(name, _)| keys.iter().all(|key| key.key != name));
        Self { topics: topics.collect(), has_foreign_key, reserved: 0 }
    }

    pub(crate) fn admits(&self, message: &Message) -> bool {
        self.topics.iter().filter(|topic| topic.methods.contains(&message.method())).any(|topic| {
            match &topic.param {
                Some(param) => message.params[param.as_str()]
                    .as_str()
                    .is_some_and(|value| topic.covers(&value)),
                None => true,
            }
        })
    }

    /// How many different things it asks to hear about.
    fn subjects(&self) -> usize {
        self.topics.iter().map(|topic| topic.values.len().max(1)).sum()
    }

    pub(crate) fn resources(&mut self) -> &mut HashSet<String> {
        let topic = self.topics.iter_mut().find(|topic| topic.is_resources());
        &mut topic.expect("the core's keys are always there").values
    }
}

/// Who a listener is: a listen request, or the handshake session on a connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ListenerId {
    Stream(usize),
    Session(u64),
}

#[derive(Clone, Default)]
pub(crate) struct Listeners(Arc<Mutex<HashMap<ListenerId, Arc<Mailbox>>>>);

struct Mailbox {
    state: Mutex<(Filter, Waiting)>,
    limit: usize,
    filled: Notify,
    broken: Cancellation,
}

struct Broadcast {
    message: Message,
    /// The method and params of a core change notification, by which a repeat is recognized.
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
        let mailbox = Arc::new(Mailbox {
            state: Mutex::new((filter, Waiting::default())),
            limit,
            filled: Notify::new(),
            broken: Cancellation::new(),
        });
        let key =
            session.map_or(ListenerId::Stream(Arc::as_ptr(&mailbox).addr()), ListenerId::Session);
        let is_new =
            Arc::ptr_eq(lock(&self.0).entry(key).or_insert_with(|| mailbox.clone()), &mailbox);
        is_new.then(|| Listener { listeners: self.clone(), key, mailbox })
    }

    pub(crate) fn with_session<T>(
        &self,
        session: u64,
        change: impl FnOnce(&mut Filter) -> T,
    ) -> Option<T> {
        let mailbox = lock(&self.0).get(&ListenerId::Session(session))?.clone();
        Some(change(&mut lock(&mailbox.state).0))
    }

    pub(crate) fn wants_resource(&self, uri: &str) -> bool {
        lock(&self.0).values().any(|mailbox| lock(&mailbox.state).0.resources().contains(uri))
    }

    #[cfg(feature = "http-client")]
    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    #[cfg(feature = "http-client")]
    pub(crate) fn end_all(&self, reason: Reason) {
        lock(&self.0).values().for_each(|mailbox| mailbox.broken.cancel(reason));
    }

    /// Queues `message` for each listener whose filter admits it.
    ///
    /// A core change that is already waiting is skipped if the queue is full, or if `coalesce` is
    /// set. Core changes also get one extra slot for each thing subscribed to, so a burst of them
    /// does not end a listener.
    pub(crate) fn deliver(&self, message: &Message, coalesce: bool) {
        let broadcast = LazyCell::new(|| {
            let change = core::find(message.method())
                .map(|spec| format!("{}{}", spec.method, message.params).into());
            Arc::new(Broadcast { message: message.clone(), change })
        });
        for mailbox in lock(&self.0).values() {
            let (filter, waiting) = &mut *lock(&mailbox.state);
            if !filter.admits(message) {
                continue;
            }
            let is_full = waiting.broadcasts.len() >= mailbox.limit;
            let change = broadcast.change.as_ref();
            if (coalesce || is_full)
                && change.is_some_and(|change| waiting.changes.contains_key(change))
            {
                continue;
            }
            let room = mailbox.limit + change.map_or(0, |_| filter.subjects());
            if waiting.broadcasts.len() >= room {
                mailbox.broken.cancel(Reason::Stalled);
            } else {
                waiting.push(Arc::clone(&broadcast));
                mailbox.filled.notify_one();
            }
        }
    }
}

/// Gets broadcasts until it is dropped.
pub(crate) struct Listener {
    listeners: Listeners,
    key: ListenerId,
    mailbox: Arc<Mailbox>,
}

impl Listener {
    /// Passes each message to `send` until `end`, and then those that are left. Fails with
    /// [`Reason::Stalled`] once a message could not be queued.
    pub(crate) async fn relay<F: Future<Output = ()>>(
        &self,
        end: impl Future,
        send: impl Fn(Message) -> F,
    ) -> Result<(), Reason> {
        let relay = async {
            let mut end = std::pin::pin!(end);
            let mut has_ended = false;
            loop {
                let next = lock(&self.mailbox.state).1.pop();
                match next {
                    Some(message) => send(message).await,
                    None if has_ended => return,
                    None => tokio::select! {
                        () = self.mailbox.filled.notified() => {}
                        _ = &mut end => has_ended = true,
                    },
                }
            }
        };
        tokio::select! {
            biased;
            reason = self.mailbox.broken.cancelled() => Err(reason),
            () = relay => Ok(()),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.listeners.0).remove(&self.key);
    }
}
