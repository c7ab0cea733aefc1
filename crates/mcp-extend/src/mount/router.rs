//! Where a handler's messages go: with a request, on the connection, or to its caller's listeners.

use std::{
    mem,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::sync::watch;

use crate::{
    base::{Caller, Cancellation, Error, Payload, Reason, key, lock, task},
    call::{Context, Peer, WeakPeer},
    protocol::{
        Message, Request, Side,
        method::{Initialize, Listen, Progress},
    },
};

/// The request that a loop is serving.
#[derive(Clone)]
pub(super) struct ServedRequest {
    peer: Peer,
    pub(super) cancellation: Cancellation,
    progress_token: Option<Payload>,
}

/// Sends a handler's messages to one caller.
pub(super) struct MessageRouter {
    peer: Peer,
    /// The requests that want progress, by loop.
    reporting: Mutex<HashMap<u64, ServedRequest>>,
    listeners: Arc<ListenStreams>,
    handshake: Option<watch::Sender<Handshake>>,
}

/// As under `rmcp`, nothing overtakes the answer to `initialize`.
enum Handshake {
    /// The handler is at work on it, and these notifications are put aside.
    Initializing(Vec<Message>),
    /// The client's next message will show that it has the answer.
    Answered(Vec<Message>),
    Over,
}

impl MessageRouter {
    pub(super) fn new(cx: &Context, listeners: Arc<ListenStreams>) -> Self {
        let peer = match cx.peer().connection_id() {
            // What the handler sends outside any request passes the stream hooks of `initialize`.
            Some(_) if cx.is::<Initialize>() => cx.peer().for_session(),
            Some(_) => cx.peer().unrelated(),
            None => cx.peer().clone(),
        };
        let handshake =
            cx.is::<Initialize>().then(|| watch::Sender::new(Handshake::Initializing(Vec::new())));
        Self { peer, reporting: Mutex::default(), listeners, handshake }
    }

    pub(super) fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Whether it still stands for this connection, which may have been initialized since it was made.
    pub(super) fn is_for(&self, cx: &Context) -> bool {
        let knows_peer = || {
            !self.peer.info().is_null()
                || self.peer.capabilities().members().len() > 0
                || Arc::ptr_eq(&self.peer.exchange.peer, &cx.exchange().peer)
        };
        self.has_streams_only() || (!cx.is::<Initialize>() && knows_peer())
    }

    /// On 2026-07-28 a server sends nothing but on the stream of a request.
    fn has_streams_only(&self) -> bool {
        self.peer.exchange.endpoint.side == Side::Server && !self.peer.revision().has_handshake()
    }

    pub(super) fn assign(&self, peer_loop: u64, cx: &Context) -> ServedRequest {
        let served = ServedRequest {
            peer: cx.peer().clone(),
            cancellation: cx.cancellation().clone(),
            progress_token: cx.meta().get(&key::PROGRESS_TOKEN).cloned(),
        };
        if served.progress_token.is_some() {
            lock(&self.reporting).insert(peer_loop, served.clone());
        }
        served
    }

    pub(super) fn release(&self, peer_loop: u64, served: &ServedRequest) {
        if served.progress_token.is_some() {
            lock(&self.reporting).remove(&peer_loop);
        }
    }

    pub(super) fn initialized(&self) {
        let Some(handshake) = &self.handshake else { return };
        handshake.send_modify(|stage| {
            if let Handshake::Initializing(early) = stage {
                *stage = Handshake::Answered(mem::take(early));
            }
        });
    }

    /// Takes note of a message that has arrived.
    pub(super) fn note_arrival(&self, cx: &Context) {
        let Some(handshake) = &self.handshake else { return };
        if cx.is_subrequest() || !matches!(*handshake.borrow(), Handshake::Answered(_)) {
            return;
        }
        let Handshake::Answered(early) = handshake.send_replace(Handshake::Over) else { return };
        let peer = self.peer.clone();
        task::start_now(async move {
            for message in early {
                if let Err(error) = peer.send(message).await {
                    tracing::warn!(?error, "a notification from `initialize` was not sent");
                }
            }
        });
    }

    /// Puts a notification aside, if the handler could otherwise wait for its own answer.
    fn put_aside(&self, message: &Message) -> Option<Result<(), Error>> {
        let limit = self.peer.exchange.endpoint.limits.stream_buffer;
        let mut outcome = None;
        self.handshake.as_ref()?.send_if_modified(|stage| {
            outcome = match stage {
                Handshake::Initializing(early) if early.len() >= limit => {
                    Some(Err(Error::not_allowed(format!(
                        "at most {limit} notifications can wait for the answer to `initialize`"
                    ))))
                }
                Handshake::Initializing(early) => {
                    early.push(message.clone());
                    Some(Ok(()))
                }
                _ => None,
            };
            false
        });
        outcome
    }

    async fn unrelated(&self) -> Peer {
        if let Some(handshake) = &self.handshake {
            let _ = handshake.subscribe().wait_for(|stage| matches!(stage, Handshake::Over)).await;
            return self.peer.clone();
        }
        self.peer.unrelated()
    }

    pub(super) async fn peer_for_request(
        &self,
        served: Option<ServedRequest>,
    ) -> Result<Peer, Error> {
        let is_initializing =
            |it: &watch::Sender<_>| matches!(*it.borrow(), Handshake::Initializing(_));
        match served {
            _ if self.handshake.as_ref().is_some_and(is_initializing) => {
                Err(Error::not_allowed("no request can be sent before the answer to `initialize`"))
            }
            Some(served) => Ok(served.peer),
            None => Ok(self.unrelated().await),
        }
    }

    /// Sends a notification that came on a loop that serves this request.
    pub(super) async fn notify(
        &self,
        message: Message,
        served: Option<ServedRequest>,
    ) -> Result<(), Error> {
        if let Some(outcome) = self.put_aside(&message) {
            return outcome;
        }
        let is_change = self.is_change(&message);
        let served = match served {
            _ if is_change => None,
            served if message.is::<Progress>() => self.reported_on(&message, served),
            served => served,
        };
        match served {
            Some(served) => served.peer.send(message).await,
            None if is_change && self.has_streams_only() => {
                self.announce(&message).await;
                Ok(())
            }
            // Nobody asked for it, or nobody waits for it any more.
            None if message.is::<Progress>() && self.has_streams_only() => Ok(()),
            None => self.unrelated().await.send(message).await,
        }
    }

    async fn announce(&self, change: &Message) {
        // Over HTTP each listen request has its own subscriptions, so the change is for it alone.
        if self.peer.connection_id().is_none() && &*self.peer.exchange.method == Listen::METHOD {
            return send_to_listener(&self.peer, change).await;
        }
        let listeners = self.listeners.of(&self.peer);
        join_all(listeners.iter().map(|listener| send_to_listener(listener, change))).await;
    }

    /// Whether this is one that callers listen for, and not addressed to one subscription.
    fn is_change(&self, message: &Message) -> bool {
        let keys = &self.peer.exchange.endpoint.table(self.peer.revision()).listen_keys;
        keys.iter().any(|key| key.gates_method(message.method()))
            && message.meta().get(&key::SUBSCRIPTION_ID).is_none()
    }

    /// Progress names its request, whichever loop it comes on.
    fn reported_on(
        &self,
        progress: &Message,
        served: Option<ServedRequest>,
    ) -> Option<ServedRequest> {
        let token = progress.params.get(&key::PROGRESS_TOKEN);
        let has_token = |served: &ServedRequest| served.progress_token.as_ref() == token;
        served
            .filter(has_token)
            .or_else(|| lock(&self.reporting).values().find(|it| has_token(it)).cloned())
    }
}

/// Sends a change on a listen stream that wants it. A stream that is stuck is ended.
async fn send_to_listener(listener: &Peer, change: &Message) {
    let listen = &listener.exchange;
    if !listen.is_open()
        || !listen
            .received()
            .and_then(|it| it.filter.get())
            .is_some_and(|filter| filter.admits(change))
    {
        return;
    }
    let stall_timeout = listen.endpoint.limits.stall_timeout;
    match tokio::time::timeout(stall_timeout, listener.send(change.clone())).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::debug!(?error, "a listener did not get a change"),
        Err(_) => {
            tracing::warn!("a listener was ended: it took no change for {stall_timeout:?}");
            listen.cancellation.cancel(Reason::Stalled);
        }
    }
}

/// Who counts as one caller. Anonymous HTTP requests cannot be told from those of others.
#[derive(PartialEq, Eq, Hash)]
enum Recipient {
    Connection(u64),
    Caller(Caller),
}

impl Recipient {
    fn of(peer: &Peer) -> Option<Self> {
        let connection = peer.connection_id().map(Self::Connection);
        connection.or_else(|| peer.exchange.origin.caller.clone().map(Self::Caller))
    }
}

/// The open listen streams. A handler that knows nothing of them announces changes on its peer,
/// which reaches one caller, so they go to that caller's streams and to no others.
#[derive(Default)]
pub(super) struct ListenStreams(Mutex<Streams>);

#[derive(Default)]
struct Streams {
    by_recipient: HashMap<Recipient, Vec<WeakPeer>>,
    /// Additions until the ended ones are swept out.
    credit: usize,
}

impl ListenStreams {
    pub(super) fn add(&self, listen: &Peer) {
        let Some(recipient) = Recipient::of(listen) else { return };
        let Streams { by_recipient, credit } = &mut *lock(&self.0);
        if *credit == 0 {
            by_recipient.retain(|_, streams| {
                streams.retain(|stream| stream.upgrade().is_some());
                *credit += streams.len();
                !streams.is_empty()
            });
        }
        *credit = credit.saturating_sub(1);
        by_recipient.entry(recipient).or_default().push(listen.downgrade());
    }

    fn of(&self, caller: &Peer) -> Vec<Peer> {
        let Some(recipient) = Recipient::of(caller) else { return Vec::new() };
        let streams = lock(&self.0);
        streams
            .by_recipient
            .get(&recipient)
            .into_iter()
            .flatten()
            .filter_map(WeakPeer::upgrade)
            .collect()
    }
}
