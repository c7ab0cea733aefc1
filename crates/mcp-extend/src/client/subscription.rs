use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::Stream;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::{
    base::{Error, Payload, Reason},
    call::{Filter, ListenKey, Peer, Response, Streaming},
    client::Client,
    protocol::{
        Message, Request,
        method::{Acknowledged, Listen, Ping, Subscribe, Unsubscribe},
    },
};

/// Change notifications as a [`Stream`]. Dropping it ends the subscription.
///
/// What is not read waits, up to the [stream buffer](crate::Limits::stream_buffer). Where only
/// watchers want the notifications, spawn [`finish`](Self::finish).
#[derive(Debug)]
#[must_use = "dropping a subscription ends it"]
pub struct Subscription {
    accepted: Payload,
    stream: Streaming<Payload>,
}

impl Subscription {
    /// The part of the filter that the server agreed to.
    pub fn accepted(&self) -> &Payload {
        &self.accepted
    }

    /// The next notification, or `None` once the subscription has ended.
    pub async fn message(&mut self) -> Option<Message> {
        self.stream.message().await
    }

    /// Discards the notifications until the subscription ends. It gives `Ok` if the server ended it
    /// in an orderly way, as at a shutdown.
    pub async fn finish(self) -> Result<(), Error> {
        self.stream.finish().await.map(drop)
    }
}

impl Stream for Subscription {
    type Item = Message;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        Pin::new(&mut self.stream).poll_next(cx)
    }
}

impl Client {
    /// Subscribes to the changes that `filter` names, such as `{"toolsListChanged": true}` or
    /// `rmcp`'s `SubscriptionFilter`. It returns once the server has agreed.
    ///
    /// In a handshake session the core's keys are served by `resources/subscribe` and the
    /// notifications that the server sends unasked.
    pub async fn listen(&self, filter: impl Serialize) -> Result<Subscription, Error> {
        let filter = Payload::encode(&filter)?.into_body()?;
        listen(self, filter).await
    }
}

pub(crate) async fn listen(peer: &Peer, filter: Payload) -> Result<Subscription, Error> {
    if peer.revision().has_handshake() {
        return listen_in_session(peer, &filter).await;
    }
    let mut stream = peer
        .request(Message::raw(Listen::METHOD, Payload::object().with("notifications", filter)))
        .stream()
        .in_background();
    let limit = peer.exchange.endpoint.limits.request_timeout;
    let first =
        tokio::time::timeout(limit, stream.message()).await.map_err(|_| Reason::TimedOut)?;
    match first {
        Some(first) if first.is::<Acknowledged>() => {
            Ok(Subscription { accepted: first.params["notifications"].clone(), stream })
        }
        Some(first) => Err(Error::invalid(format!(
            "the server sent {:?} before its acknowledgement",
            first.method()
        ))),
        None => Err(stream.finish().await.err().unwrap_or_else(|| {
            Error::invalid("the server ended the subscription without acknowledging it")
        })),
    }
}

async fn listen_in_session(peer: &Peer, filter: &Payload) -> Result<Subscription, Error> {
    let connection = peer.exchange.connection.clone().expect("a client has a connection");
    let endpoint = peer.endpoint().clone();
    let keys = &endpoint.table(peer.revision()).listen_keys;
    let wanted = keys
        .iter()
        .filter(|key| key.accept.is_none() && key.is_offered_by(peer.capabilities()))
        .filter_map(|key| Some((&key.key, filter.get(&key.key)?)));
    let accepted = wanted.fold(Payload::object(), |all, (key, value)| all.with(key, value.clone()));

    // A server sends changes only once it has read `initialized`. Any answer to a ping shows that
    // it has, and the ping also renews a session that the server has forgotten.
    let _ = peer.call::<Ping>(()).await;

    // Declared before the listener, so that it is dropped after it.
    let mut subscribed = Subscribed { peer: peer.clone(), uris: Vec::new() };
    let limit = endpoint.limits.stream_buffer;
    let listener = connection
        .state()
        .listeners
        .add(Filter::new(&accepted, keys), limit, None)
        .expect("a stream is always a new listener");
    for uri in accepted[ListenKey::RESOURCES].items() {
        peer.request(Message::raw(Subscribe::METHOD, Payload::object().with("uri", uri.clone())))
            .await?;
        subscribed.uris.push(uri.clone());
    }

    let (consumer, messages) = mpsc::channel(1);
    let held = (listener, subscribed);
    let relay = Box::pin(async move {
        let (listener, _) = &held;
        listener
            .relay(connection.state().closed.cancelled(), |message| async {
                drop(consumer.send(message).await)
            })
            .await?;
        drop(held);
        Err::<Response<Payload>, _>(Reason::Disconnected.into())
    });
    Ok(Subscription { accepted, stream: Streaming::new(relay, messages) })
}

/// Unsubscribes from the resources that no other subscription wants.
struct Subscribed {
    peer: Peer,
    uris: Vec<Payload>,
}

impl Drop for Subscribed {
    fn drop(&mut self) {
        let Some(connection) = &self.peer.exchange.connection else { return };
        for uri in self.uris.drain(..).filter(|uri| {
            !connection.state().listeners.wants_resource(&uri.as_str().unwrap_or_default())
        }) {
            let request = self
                .peer
                .request(Message::raw(Unsubscribe::METHOD, Payload::object().with("uri", uri)));
            connection.state().deferred.spawn(async { drop(request.await) });
        }
    }
}
