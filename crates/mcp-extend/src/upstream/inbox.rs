//! Routes the upstream's notifications and requests to the callers that they are meant for.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
};

use tokio::sync::SetOnce;

use super::{
    backlog::{Backlog, QueueSender},
    catalog::Catalog,
    connection::{is_byte_stream, is_listening},
    translate::Questions,
};
use crate::{
    base::{Cancellation, Error, Payload, key, lock},
    call::{Attempt, Call, Context, Manifest, Next, Notifier, Peer, Provider, Reply},
    client::Client,
    protocol::{
        Kind, Message, Request, Revision,
        method::{Cancelled, Initialize, Ping, Progress},
    },
    setup::Builder,
};

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) catalog: Catalog,
    pub(super) backlog: Backlog,
    pub(super) questions: Questions,
    audience: Mutex<Audience>,
    /// Set once the caller has finished its handshake.
    opened: SetOnce<()>,
    in_flight: Mutex<Calls>,
}

/// Who the upstream's messages are for.
#[derive(Default, Clone)]
pub(super) struct Audience {
    /// One caller has this upstream, so all that it sends is theirs.
    pub(super) is_private: bool,
    /// That caller's connection, on which it can be sent anything at any time.
    pub(super) peer: Option<Peer>,
    /// The callers are stateless, and we hold a session with the upstream for them.
    pub(super) is_translated: bool,
    /// The server's observers, such as a cache, hear of every change.
    pub(super) notifier: Option<Notifier>,
}

/// Where the messages of one request go.
#[derive(Clone)]
pub(super) enum Destination {
    /// Straight to the caller, which slows the upstream while the caller does not read.
    Caller {
        peer: Peer,
        is_carried: bool,
    },
    Queue(QueueSender),
}

#[derive(Default)]
struct Calls {
    /// Oldest first. Each has the cancellation of its call, which identifies the call.
    destinations: BTreeMap<u64, (Cancellation, Destination)>,
    next_place: u64,
    tokens: HashSet<String>,
}

/// Keeps a request among those in flight.
pub(super) struct InFlight {
    inbox: Arc<Inbox>,
    place: u64,
    unique_token: Option<String>,
}

impl InFlight {
    pub(super) fn has_unique_token(&self) -> bool {
        self.unique_token.is_some()
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut calls = lock(&self.inbox.in_flight);
        let _destination = calls.destinations.remove(&self.place);
        if let Some(token) = &self.unique_token {
            calls.tokens.remove(token);
        }
    }
}

impl Inbox {
    pub(super) fn install(self: &Arc<Self>, client: Builder<Client>) -> Builder<Client> {
        let inbox = self.clone();
        client.mount(Receiver(self.clone())).sending("relay", move |mut call: Call, next: Next| {
            if let Some(destination) = call.extensions_mut().remove::<Destination>() {
                let inbox = inbox.clone();
                call.on_message(move |message, _| {
                    inbox.observe(&message);
                    let destination = destination.clone();
                    async move {
                        destination.send(message).await;
                        Ok(())
                    }
                });
            }
            next.run(call)
        })
    }

    pub(super) fn audience(&self) -> Audience {
        lock(&self.audience).clone()
    }

    pub(super) fn set_audience(&self, audience: Audience) {
        *lock(&self.audience) = audience;
    }

    pub(super) fn is_private(&self) -> bool {
        lock(&self.audience).is_private
    }

    /// Whether the caller is in a handshake session that it has finished opening.
    pub(super) fn has_session(&self) -> bool {
        self.opened.initialized()
    }

    /// Notes that the caller's handshake is over. Only now is its version certain.
    pub(super) fn open(&self, cx: &Context) {
        if !self.opened.initialized() && cx.revision().has_handshake() && !is_before_initialize(cx)
        {
            lock(&self.audience).peer = Some(cx.peer().unrelated());
            let _ = self.opened.set(());
        }
    }

    /// Notes a request in flight on a private upstream. Messages that name no request can then be
    /// sent on that request's stream.
    pub(super) fn register(self: &Arc<Self>, cx: &Context, destination: Destination) -> InFlight {
        self.open(cx);
        let mut calls = lock(&self.in_flight);
        let token = cx.meta().get(&key::PROGRESS_TOKEN).map(Payload::to_string);
        let unique_token = token.filter(|token| calls.tokens.insert(token.clone()));
        let place = calls.next_place;
        calls.next_place += 1;
        if !cx.is_long_lived() && !cx.is_subrequest() {
            calls.destinations.insert(place, (cx.cancellation().clone(), destination));
        }
        InFlight { inbox: self.clone(), place, unique_token }
    }

    fn latest_call(&self) -> Option<Destination> {
        lock(&self.in_flight).destinations.last_key_value().map(|(_, (_, it))| it.clone())
    }

    /// The destination of the call on whose HTTP response the upstream has sent `request`.
    fn call_that_brought(&self, request: &Call) -> Option<Destination> {
        let attempt = request.extensions().get::<Arc<Attempt>>()?;
        let cause = attempt.sender.exchange.sent()?.cause.as_ref()?;
        let calls = lock(&self.in_flight);
        calls.destinations.values().find(|(call, _)| call.is(cause)).map(|(_, it)| it.clone())
    }

    fn observe(&self, message: &Message) {
        let is_list_change = message.method().ends_with("/list_changed");
        if is_list_change {
            self.catalog.forget();
        }
        if is_list_change || message.method().ends_with("/updated") {
            let notifier = lock(&self.audience).notifier.clone();
            if let Some(notifier) = notifier {
                notifier.show_observers(message);
            }
        }
    }

    /// A restarted upstream may have other lists.
    pub(super) fn forget_lists(&self) {
        for kind in [Kind::Tool, Kind::Prompt, Kind::Resource] {
            self.observe(&list_change(kind));
        }
    }

    pub(super) async fn announce_restart(&self, capabilities: &Payload) {
        let Some(session) = self.audience().peer else { return };
        for kind in changing_lists(capabilities) {
            relay(&session, list_change(kind)).await;
        }
    }

    /// Passes on a notification that belongs to none of the requests in flight.
    async fn relay_unrelated(&self, cx: &Context) {
        let Audience { is_private, peer, is_translated, .. } = self.audience();
        // A message that still has a subscription id here belongs to a stream that has ended.
        if !is_private || cx.meta().get(&key::SUBSCRIPTION_ID).is_some() {
            return;
        }
        // A caller in a session has the stateless upstream's messages translated.
        let is_carried = !is_translated && (cx.revision().has_handshake() || !self.has_session());
        let connection = peer.filter(|_| is_carried);
        // What came on a byte stream during a call keeps its place before that call's result.
        let prefers_call =
            is_byte_stream(cx.peer()) || !connection.as_ref().is_some_and(is_listening);
        let call = self.latest_call().filter(|_| prefers_call && !cx.is::<Progress>());
        let destination = call.or(connection.map(|peer| Destination::Caller { peer, is_carried }));
        if let Some(destination) = destination {
            destination.send(cx.message().clone()).await;
        }
    }

    /// Passes on a request of the upstream, and gives the caller's answer.
    async fn ask(&self, call: &Call) -> Result<Reply, Error> {
        let Audience { peer, is_translated, .. } = self.audience();
        if is_translated {
            return self.questions.ask(call).await.map(Reply::translated);
        }
        let Some(session) = peer else {
            let is_ping = call.is::<Ping>() && call.revision().has_handshake();
            return if is_ping {
                Ok(Reply::empty())
            } else {
                Err(Error::method_not_found(call.method()))
            };
        };
        // On a call's own stream, the notifications before it have been passed on already.
        let own_call = self.call_that_brought(call);
        if own_call.is_none() {
            call.peer().caught_up().await;
        }
        // Until our answer to `initialize` is out, we would not read the caller's answer.
        if session.exchange.connection_state().is_some_and(|it| it.peer().is_none()) {
            if call.is::<Ping>() {
                return Ok(Reply::empty());
            }
            self.opened.wait().await;
        }
        // Prefer a call's stream, because the caller may not have opened the session's GET stream.
        let peer = match own_call.or_else(|| self.latest_call()) {
            Some(Destination::Caller { peer, .. }) => peer,
            _ => session,
        };
        let request = peer.request(call.message().clone().carried()).progress(false);
        let request = request.single_round().no_timeout().in_order(true);
        let answer = request.cancelled_like(call.cancellation()).await.map_err(Error::carried)?;
        Ok(Reply::carried(answer.into_inner()))
    }
}

impl Destination {
    async fn send(&self, message: Message) {
        match self {
            Self::Caller { peer, is_carried: true } => relay(peer, message.carried()).await,
            Self::Caller { peer, is_carried: false } => relay(peer, message).await,
            Self::Queue(queue) => queue.push(message),
        }
    }
}

/// Sends a notification on. One that fails does not end its request.
pub(super) async fn relay(to: &Peer, message: Message) {
    if let Err(error) = to.send(message).await {
        tracing::debug!(%error, "a message from the upstream was not passed on");
    }
}

/// Holds later messages back until a cancellation has been passed on. That takes two turns of the
/// scheduler: the cancelled call is dropped, and then a task sends the notice with the other side's id.
pub(super) async fn let_cancellation_pass() {
    tokio::task::yield_now().await;
    tokio::task::yield_now().await;
}

/// The lists whose changes a server with these capabilities announces.
pub(super) fn changing_lists(capabilities: &Payload) -> impl Iterator<Item = Kind> {
    let changes =
        |kind: &Kind| capabilities[kind.capability()]["listChanged"].as_bool() == Some(true);
    [Kind::Tool, Kind::Prompt, Kind::Resource].into_iter().filter(changes)
}

pub(super) fn list_change(kind: Kind) -> Message {
    Message::raw(kind.changed_method(), Payload::object())
}

pub(super) fn is_before_initialize(cx: &Context) -> bool {
    let connection = cx.exchange().connection_state();
    cx.revision().has_handshake() && connection.is_some_and(|it| it.peer().is_none())
}

/// The inbox, as mounted on the client that talks to the upstream.
struct Receiver(Arc<Inbox>);

impl Provider for Receiver {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        let mut manifest = Manifest::new("the proxy", Payload::object());
        manifest.relays = true;
        Some(manifest)
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let Self(inbox) = self;
        if !call.is_notification() {
            return inbox.ask(&call).await;
        }
        if call.is::<Cancelled>() {
            let_cancellation_pass().await;
            return Ok(Reply::empty());
        }
        inbox.observe(call.message());
        // A message that belongs to a request has been delivered with that request. The exception
        // is `initialize`, which has no destination.
        if call.related().is_none_or(|request| request.method == Initialize::METHOD) {
            inbox.relay_unrelated(&call).await;
        }
        Ok(Reply::empty())
    }
}
