//! The other side of a connection, and the calls made to it.

mod outgoing;
mod streaming;

use std::{fmt, sync::Arc};

use serde::Serialize;

pub use self::{
    outgoing::{Outgoing, Response},
    streaming::Streaming,
};
use crate::{
    Body, Error, Kind, Message, Notification, Payload, Request, Revision,
    engine::{self, Direction, Exchange},
    middleware::{Hook, Sink, forward},
    provider,
};

/// The other side: what it can do, and the way to send to it. All that is sent passes the sending
/// chain.
///
/// A client may send requests and notifications. On 2026-07-28 a server may only send notifications,
/// on the stream of a request that it is handling; in a handshake session it may send anything at
/// any time. What is not allowed fails here, as [`NotAllowed`](crate::ErrorKind::NotAllowed).
#[derive(Clone)]
pub struct Peer {
    pub(crate) exchange: Arc<Exchange>,
    /// The stream hooks of the layers passed so far, innermost first.
    pub(crate) hooks: Option<Arc<Hook>>,
}

/// In the typed map of a list request that is made to look entries up, and not to show them. A
/// sending layer whose extension keeps entries out of a list puts them back in.
#[derive(Debug, Clone, Copy)]
pub struct Unabridged;

impl Peer {
    /// The protocol version in use.
    pub fn revision(&self) -> Revision {
        self.exchange.peer.revision
    }

    /// The peer's capabilities, whether they came with this request, by discovery or by handshake.
    pub fn capabilities(&self) -> &Payload {
        &self.exchange.peer.capabilities
    }

    /// The peer's settings for an extension, if it advertised the extension.
    pub fn extension(&self, id: &str) -> Option<&Payload> {
        self.capabilities()["extensions"].get(id).filter(|settings| settings.is_object())
    }

    /// The peer's name and version, by its own account, or `null`.
    pub fn info(&self) -> &Payload {
        &self.exchange.peer.info
    }

    /// Tells this byte stream or handshake session from all others in the process. A stateless HTTP
    /// request has none.
    pub fn connection_id(&self) -> Option<u64> {
        self.exchange.connection.as_ref().map(|connection| connection.id)
    }

    /// Waits until the connection or session has ended. Without one, it does not wait.
    pub async fn closed(&self) {
        if let Some(connection) = &self.exchange.connection {
            connection.closed.cancelled().await;
        }
    }

    /// Waits until the notifications that have arrived so far have been handled. On a byte stream a
    /// result may overtake those that are not its request's own. Never call it from their handlers.
    pub async fn caught_up(&self) {
        if let Some(connection) = &self.exchange.connection {
            connection.caught_up().await;
        }
    }

    /// The same peer, for messages that belong to no call.
    #[must_use]
    pub fn unrelated(&self) -> Self {
        let Exchange { endpoint, connection, peer, origin, .. } = &*self.exchange;
        let origin = engine::Origin { caller: origin.caller.clone(), http: None };
        Self {
            exchange: Arc::new(Exchange {
                origin,
                ..Exchange::root(endpoint, connection.as_ref(), peer.clone())
            }),
            hooks: None,
        }
    }

    /// [`unrelated`](Self::unrelated), but with this call's stream hooks.
    pub(crate) fn for_session(&self) -> Self {
        Self { hooks: self.hooks.clone(), ..self.unrelated() }
    }

    /// Prepares the request `M`. Await it, or set its options first.
    pub fn call<M: Request>(&self, params: M::Params) -> Outgoing<M::Result> {
        Outgoing::new(
            self,
            Payload::from_body(params).map(|params| Message::raw(M::METHOD, params)),
        )
    }

    /// Prepares a request whose method is known only at run time.
    pub fn call_named<T: Body>(&self, method: &str, params: impl Serialize) -> Outgoing<T> {
        Outgoing::new(self, Message::named(method, params))
    }

    /// Prepares a request with nothing typed.
    pub fn request(&self, message: Message) -> Outgoing<Payload> {
        Outgoing::new(self, Ok(message))
    }

    /// Calls a paged method until it has no `nextCursor`, and collects the items under `key`.
    pub async fn pages(&self, method: &str, key: &str) -> Result<Vec<Payload>, Error> {
        let page =
            |params| async { Ok(self.request(Message::raw(method, params)).await?.into_inner()) };
        provider::all_pages(key, self.exchange.endpoint.limits.pages, page).await
    }

    /// Every definition of one kind that this caller may use, asked for as [`Unabridged`].
    pub async fn definitions(&self, kind: Kind) -> Result<Vec<Payload>, Error> {
        let page = |params| async {
            let request = self.request(Message::raw(kind.list_method(), params));
            Ok(request.extension(Unabridged).await?.into_inner())
        };
        provider::all_pages(kind.list_key(), self.exchange.endpoint.limits.pages, page).await
    }

    /// Sends the notification `N`.
    pub async fn notify<N: Notification>(&self, params: N::Params) -> Result<(), Error> {
        self.send(Message::new::<N>(params)?).await
    }

    /// Sends a notification whose method is known only at run time.
    pub fn notify_named(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> impl Future<Output = Result<(), Error>> {
        let message = Message::named(method, params);
        async { self.send(message?).await }
    }

    /// Sends any message as a notification.
    pub async fn send(&self, message: Message) -> Result<(), Error> {
        match &self.hooks {
            // A sending layer's hooks are for what comes back.
            Some(hooks) if self.exchange.direction == Direction::Receiving => {
                forward(Some(hooks.clone()), Sink::Peer(self.exchange.clone()), message).await
            }
            _ => engine::outgoing::notify(&self.exchange, message).await,
        }
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer")
            .field("revision", &self.revision())
            .field("info", self.info())
            .finish_non_exhaustive()
    }
}
