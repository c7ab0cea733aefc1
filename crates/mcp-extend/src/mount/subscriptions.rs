//! `subscriptions/listen` for a handler that knows only `subscribe` and `unsubscribe`.
//!
//! A byte stream stands in for a handshake session, and so does each listen request over HTTP.
//! `rmcp`'s peers cannot be compared, so a handler's `unsubscribe` may well forget all who subscribed
//! to a URI. It is therefore put off until the last listen request for that URI has ended, and left
//! out while a handshake session is subscribed.

use std::{
    mem,
    sync::{Arc, Mutex, Weak},
};

use foldhash::{HashMap, HashSet};
use rmcp::RoleServer;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{
    description::Description,
    host::{HandlerCall, Host},
    session::HandlerSession,
};
use crate::{
    base::{Error, Payload, code, key, lock},
    call::{Context, ListenKey, Reply},
    protocol::{
        Message, Notification, Request, Revision,
        method::{Acknowledged, Subscribe, Unsubscribe},
    },
};

const FILTER: &str = "notifications";
const URIS: &str = ListenKey::RESOURCES;

/// The resources that are listened to, by URI.
#[derive(Clone, Default)]
pub(super) struct Subscriptions(Arc<Mutex<HashMap<String, Weak<Topic>>>>);

impl Subscriptions {
    /// Gives the request to the handler's `listen`, and failing that to its `subscribe`.
    pub(super) async fn listen(
        &self,
        host: &Host<RoleServer>,
        description: &Description,
        cx: Context,
    ) -> Result<Reply, Error> {
        let session = host.session(&cx)?;
        let declined = match host.serve(&session, cx.clone()).await {
            Err(error) if error.code() == code::METHOD_NOT_FOUND => error,
            outcome => return outcome,
        };
        let uris = requested_uris(&cx)?;
        let Some(revision) = description.subscribes_under().filter(|_| !uris.is_empty()) else {
            return Err(declined);
        };
        let subscriber = Arc::new(Subscriber {
            session: Arc::downgrade(&session),
            cx: cx.clone(),
            revision,
            tracker: host.running.clone(),
        });
        let mut interest = Interest { session, subscriber, topics: Vec::new() };

        let mut accepted = Vec::new();
        for uri in uris {
            match interest.add(self.topic(&uri)).await {
                Ok(()) => accepted.push(uri),
                // It has no `subscribe` either.
                Err(error) if error.code() == code::METHOD_NOT_FOUND && accepted.is_empty() => {
                    return Err(declined);
                }
                Err(error) => tracing::debug!(?uri, ?error, "a subscription was refused"),
            }
        }
        let filter =
            offered_flags(&cx, &description.capabilities).with(URIS, Payload::from_iter(accepted));
        let params = Payload::object().with(FILTER, filter);
        cx.peer().send(Message::raw(Acknowledged::METHOD, params)).await?;

        // At a shutdown the server drops this, once it has sent what is left.
        Err(cx.cancellation().cancelled().await.into())
    }

    /// Passes on the `subscribe` or `unsubscribe` of a handshake session, and takes note of it.
    pub(super) async fn pass_on(
        &self,
        host: &Host<RoleServer>,
        cx: Context,
    ) -> Result<Reply, Error> {
        let session = host.session(&cx)?;
        let uri = cx.params()["uri"].as_str().unwrap_or_default().into_owned();
        let earlier = lock(&session.claims).remove(&uri);
        if cx.is::<Unsubscribe>() {
            return host.serve(&session, cx).await;
        }
        let (limit, topic) = (cx.limits().subscriptions, self.topic(&uri));
        let counted = topic.state.lock().await.claims.clone();
        let claim = SubscriptionClaim { _counted: counted, _topic: topic };
        let outcome = host.serve(&session, cx).await;
        let mut claims = lock(&session.claims);
        if (outcome.is_ok() || earlier.is_some()) && claims.len() < limit {
            claims.insert(uri, claim);
        }
        outcome
    }

    fn topic(&self, uri: &str) -> Arc<Topic> {
        let mut topics = lock(&self.0);
        topics.get(uri).and_then(Weak::upgrade).unwrap_or_else(|| {
            let topic =
                Arc::new(Topic { uri: uri.into(), all: self.clone(), state: Default::default() });
            topics.insert(uri.into(), Arc::downgrade(&topic));
            topic
        })
    }
}

/// Each URI once. A filter that is malformed has none: the server names its fault.
fn requested_uris(cx: &Context) -> Result<Vec<String>, Error> {
    let mut uris: Vec<String> = cx.params()[FILTER][URIS].decode().unwrap_or_default();
    let mut seen = HashSet::default();
    uris.retain(|uri| seen.insert(uri.clone()));
    let limit = cx.limits().subscriptions;
    if uris.len() > limit {
        let message = format!("Too many subscriptions: the limit is {limit}");
        return Err(Error::new(code::OVERLOADED, message));
    }
    Ok(uris)
}

fn offered_flags(cx: &Context, capabilities: &Payload) -> Payload {
    let keys = cx.endpoint().table(cx.revision()).listen_keys.iter();
    keys.filter(|key| key.param.is_none() && key.is_offered_by(capabilities))
        .filter(|key| cx.params()[FILTER][key.key.as_str()].as_bool() == Some(true))
        .fold(Payload::object(), |flags, key| flags.with(&key.key, true))
}

/// Speaks to the handler for one listen request.
struct Subscriber {
    session: Weak<HandlerSession<RoleServer>>,
    cx: Context,
    revision: Revision,
    tracker: TaskTracker,
}

impl Subscriber {
    async fn ask(&self, method: &str, uri: &str) -> Result<(), Error> {
        let Some(session) = self.session.upgrade() else { return Ok(()) };
        let mut cx = self.cx.subrequest(method, Payload::object().with("uri", uri)).into_context();
        // `rmcp` refuses these methods under a version that has none.
        cx.inner.message.params.stamp(&key::VERSION, self.revision.as_str().into());
        HandlerCall::start(&session, cx, &self.tracker)?.finish().await?;
        Ok(())
    }

    async fn unsubscribe(&self, uri: &str) {
        let grace = self.cx.limits().shutdown_grace;
        match tokio::time::timeout(grace, self.ask(Unsubscribe::METHOD, uri)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!(?uri, ?error, "`unsubscribe` failed"),
            Err(_) => tracing::warn!(?uri, "`unsubscribe` did not end in {grace:?}"),
        }
    }

    fn connection(&self) -> Option<u64> {
        self.cx.peer().connection_id()
    }
}

struct Topic {
    uri: String,
    all: Subscriptions,
    /// Held while the handler is asked, so that no `unsubscribe` overtakes a `subscribe`.
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    listens: usize,
    /// Each [`Claim`] has a clone.
    claims: Arc<()>,
    /// The byte streams that are subscribed, whether or not they still listen.
    connections: HashMap<u64, Arc<Subscriber>>,
}

impl Topic {
    async fn leave(&self, last: &Subscriber) {
        let mut state = self.state.lock().await;
        state.listens -= 1;
        if state.listens > 0 || Arc::strong_count(&state.claims) > 1 {
            return;
        }
        last.unsubscribe(&self.uri).await;
        for (connection, other) in mem::take(&mut state.connections) {
            if Some(connection) != last.connection() {
                other.unsubscribe(&self.uri).await;
            }
        }
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        let mut topics = lock(&self.all.0);
        if topics.get(&self.uri).is_some_and(|topic| topic.strong_count() == 0) {
            topics.remove(&self.uri);
        }
    }
}

/// A handshake session's subscription, which the end of a listen request must leave alone.
pub(super) struct SubscriptionClaim {
    _topic: Arc<Topic>,
    _counted: Arc<()>,
}

/// The topics of one listen request, which it leaves when dropped.
struct Interest {
    /// Keeps the peer open that the handler was given.
    session: Arc<HandlerSession<RoleServer>>,
    subscriber: Arc<Subscriber>,
    topics: Vec<Arc<Topic>>,
}

impl Interest {
    async fn add(&mut self, topic: Arc<Topic>) -> Result<(), Error> {
        let mut state = topic.state.lock().await;
        // Counted first, because a `subscribe` that is cancelled may still take effect.
        state.listens += 1;
        self.topics.push(topic.clone());

        let connection = self.subscriber.connection();
        if connection.is_some_and(|id| state.connections.contains_key(&id)) {
            return Ok(());
        }
        if let Err(refusal) = self.subscriber.ask(Subscribe::METHOD, &topic.uri).await {
            state.listens -= 1;
            self.topics.pop();
            return Err(refusal);
        }
        // Those that have closed are swept out before the map would grow.
        if state.connections.len() == state.connections.capacity() {
            state.connections.retain(|_, other| other.session.strong_count() > 0);
        }
        state.connections.extend(connection.map(|id| (id, self.subscriber.clone())));
        Ok(())
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (session, subscriber) = (self.session.clone(), self.subscriber.clone());
        let topics = mem::take(&mut self.topics);
        let leave = async move {
            for topic in topics {
                topic.leave(&subscriber).await;
            }
            drop(session);
        };
        self.subscriber.tracker.spawn_on(leave.in_current_span(), &runtime);
    }
}
