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

/// The request that a line is serving.
#[derive(Clone)]
pub(super) struct Tie {
    peer: Peer,
    pub(super) cancellation: Cancellation,
    progress_token: Option<Payload>,
}

/// The way to one caller.
pub(super) struct Outlet {
    peer: Peer,
    /// The requests that want progress, by line.
    reporting: Mutex<HashMap<u64, Tie>>,
    listeners: Arc<Listeners>,
    handshake: Option<watch::Sender<Handshake>>,
}

/// As under `rmcp`, nothing overtakes the answer to `initialize`.
enum Handshake {
    /// The handler is at work on it, and these notifications are put aside.
    Greeting(Vec<Message>),
    /// The client's next message will show that it has the answer.
    Greeted(Vec<Message>),
    Over,
}

impl Outlet {
    pub(super) fn new(cx: &Context, listeners: Arc<Listeners>) -> Self {
        let peer = match cx.peer().connection_id() {
            // As for a registry's broadcasts, the hooks on a session's start see what is sent unasked.
            Some(_) if cx.is::<Initialize>() => cx.peer().for_session(),
            Some(_) => cx.peer().unrelated(),
            None => cx.peer().clone(),
        };
        let handshake =
            cx.is::<Initialize>().then(|| watch::Sender::new(Handshake::Greeting(Vec::new())));
        Self { peer, reporting: Mutex::default(), listeners, handshake }
    }

    pub(super) fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Whether it still stands for this connection, which may have been greeted since it was made.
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

    pub(super) fn tie(&self, line: u64, cx: &Context) -> Tie {
        let tie = Tie {
            peer: cx.peer().clone(),
            cancellation: cx.cancellation().clone(),
            progress_token: cx.meta().get(&key::PROGRESS_TOKEN).cloned(),
        };
        if tie.progress_token.is_some() {
            lock(&self.reporting).insert(line, tie.clone());
        }
        tie
    }

    pub(super) fn untie(&self, line: u64, tie: &Tie) {
        if tie.progress_token.is_some() {
            lock(&self.reporting).remove(&line);
        }
    }

    pub(super) fn greeted(&self) {
        let Some(handshake) = &self.handshake else { return };
        handshake.send_modify(|stage| {
            if let Handshake::Greeting(early) = stage {
                *stage = Handshake::Greeted(mem::take(early));
            }
        });
    }

    /// Takes note of a message that has arrived.
    pub(super) fn hear(&self, cx: &Context) {
        let Some(handshake) = &self.handshake else { return };
        if cx.is_subrequest() || !matches!(*handshake.borrow(), Handshake::Greeted(_)) {
            return;
        }
        let Handshake::Greeted(early) = handshake.send_replace(Handshake::Over) else { return };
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
                Handshake::Greeting(early) if early.len() >= limit => {
                    Some(Err(Error::not_allowed(format!(
                        "at most {limit} notifications can wait for the answer to `initialize`"
                    ))))
                }
                Handshake::Greeting(early) => {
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

    pub(super) async fn peer_for_request(&self, tie: Option<Tie>) -> Result<Peer, Error> {
        let is_greeting = |it: &watch::Sender<_>| matches!(*it.borrow(), Handshake::Greeting(_));
        match tie {
            _ if self.handshake.as_ref().is_some_and(is_greeting) => {
                Err(Error::not_allowed("no request can be sent before the answer to `initialize`"))
            }
            Some(tie) => Ok(tie.peer),
            None => Ok(self.unrelated().await),
        }
    }

    /// Sends a notification that came on a line with this `tie`.
    pub(super) async fn notify(&self, message: Message, tie: Option<Tie>) -> Result<(), Error> {
        if let Some(outcome) = self.put_aside(&message) {
            return outcome;
        }
        let is_change = self.is_change(&message);
        let tie = match tie {
            _ if is_change => None,
            tie if message.is::<Progress>() => self.reported_on(&message, tie),
            tie => tie,
        };
        match tie {
            Some(tie) => tie.peer.send(message).await,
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
        // Over HTTP each listen request subscribes for itself, and hears for itself.
        if self.peer.connection_id().is_none() && &*self.peer.exchange.method == Listen::METHOD {
            return tell(&self.peer, change).await;
        }
        let listeners = self.listeners.of(&self.peer);
        join_all(listeners.iter().map(|listener| tell(listener, change))).await;
    }

    /// Whether this is one that callers listen for, and not addressed to one subscription.
    fn is_change(&self, message: &Message) -> bool {
        let keys = &self.peer.exchange.endpoint.table(self.peer.revision()).listen_keys;
        keys.iter().any(|key| key.gates_method(message.method()))
            && message.meta().get(&key::SUBSCRIPTION_ID).is_none()
    }

    /// Progress names its request, whichever line it comes on.
    fn reported_on(&self, progress: &Message, tie: Option<Tie>) -> Option<Tie> {
        let token = progress.params.get(&key::PROGRESS_TOKEN);
        let has_token = |tie: &Tie| tie.progress_token.as_ref() == token;
        tie.filter(has_token)
            .or_else(|| lock(&self.reporting).values().find(|it| has_token(it)).cloned())
    }
}

/// Sends a change on a listen stream that wants it. A stream that is stuck is ended.
async fn tell(listener: &Peer, change: &Message) {
    let listen = &listener.exchange;
    if !listen.is_open()
        || !listen
            .received()
            .and_then(|it| it.filter.get())
            .is_some_and(|filter| filter.admits(change))
    {
        return;
    }
    let patience = listen.endpoint.limits.stall_timeout;
    match tokio::time::timeout(patience, listener.send(change.clone())).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::debug!(?error, "a listener did not get a change"),
        Err(_) => {
            tracing::warn!("a listener was ended: it took no change for {patience:?}");
            listen.cancellation.cancel(Reason::Stalled);
        }
    }
}

/// Who counts as one caller. Anonymous HTTP requests cannot be told from those of others.
#[derive(PartialEq, Eq, Hash)]
enum Audience {
    Connection(u64),
    Caller(Caller),
}

impl Audience {
    fn of(peer: &Peer) -> Option<Self> {
        let connection = peer.connection_id().map(Self::Connection);
        connection.or_else(|| peer.exchange.origin.caller.clone().map(Self::Caller))
    }
}

/// The open listen streams. A handler that knows nothing of them announces changes on its peer,
/// which reaches one caller, so they go to that caller's streams and to no others.
#[derive(Default)]
pub(super) struct Listeners(Mutex<Streams>);

#[derive(Default)]
struct Streams {
    by_audience: HashMap<Audience, Vec<WeakPeer>>,
    /// Additions until the ended ones are swept out.
    credit: usize,
}

impl Listeners {
    pub(super) fn add(&self, listen: &Peer) {
        let Some(audience) = Audience::of(listen) else { return };
        let Streams { by_audience, credit } = &mut *lock(&self.0);
        if *credit == 0 {
            by_audience.retain(|_, streams| {
                streams.retain(|stream| stream.upgrade().is_some());
                *credit += streams.len();
                !streams.is_empty()
            });
        }
        *credit = credit.saturating_sub(1);
        by_audience.entry(audience).or_default().push(listen.downgrade());
    }

    fn of(&self, caller: &Peer) -> Vec<Peer> {
        let Some(audience) = Audience::of(caller) else { return Vec::new() };
        let streams = lock(&self.0);
        streams
            .by_audience
            .get(&audience)
            .into_iter()
            .flatten()
            .filter_map(WeakPeer::upgrade)
            .collect()
    }
}
