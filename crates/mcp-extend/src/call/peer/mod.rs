//! The other side of a connection, and the calls made to it.

mod outgoing;
mod send;
mod streaming;

use std::{
    fmt,
    sync::{Arc, Weak, atomic::Ordering},
};

use serde::Serialize;

pub(crate) use self::send::{STREAM_TOKEN_PREFIX, in_notification_handler};
pub use self::{
    outgoing::{Outgoing, Response},
    streaming::Streaming,
};
use super::middleware::Hook;
use crate::{
    base::{Error, Payload},
    call::{Endpoint, Exchange, Origin, forward, provider},
    protocol::{Body, Kind, Message, Notification, Request, Revision},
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
    /// Set while the call is with a server that is mounted in another.
    pub(crate) mount: Option<Arc<Nesting>>,
}

/// A mounted server, whose messages leave through the server that it is mounted in.
pub(crate) struct Nesting {
    inner: Arc<Endpoint>,
    pub(crate) outer: Peer,
}

/// A [`Peer`] that keeps neither its request nor the layers' hooks alive.
pub(crate) struct WeakPeer {
    exchange: Weak<Exchange>,
    hooks: Vec<Weak<Hook>>,
    mount: Option<(Weak<Endpoint>, Box<WeakPeer>)>,
}

impl WeakPeer {
    /// The peer with those of its hooks that are left, while its request is open.
    pub(crate) fn upgrade(&self) -> Option<Peer> {
        let exchange = self.exchange.upgrade().filter(|exchange| exchange.is_open())?;
        let mount = match &self.mount {
            Some((inner, outer)) => {
                Some(Arc::new(Nesting { inner: inner.upgrade()?, outer: outer.upgrade()? }))
            }
            None => None,
        };
        Some(Peer { exchange, hooks: self.hooks.iter().find_map(Weak::upgrade), mount })
    }
}

/// Marks a list request that looks entries up, and is not for showing them. It is found in the
/// call's [typed map](crate::Context::extensions).
///
/// If your extension keeps entries out of a list, its sending layer should put them back in when it
/// sees this.
#[derive(Debug, Clone, Copy)]
pub struct Unabridged;

impl Peer {
    pub(crate) fn new(exchange: Exchange) -> Self {
        Self { exchange: Arc::new(exchange), hooks: None, mount: None }
    }

    /// The client or server whose sending chain comes first.
    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        self.mount.as_ref().map_or(&self.exchange.endpoint, |mount| &mount.inner)
    }

    /// Passes into a mounted server. What that sends passes its own hooks and sending chain, and then
    /// those of the servers around it.
    pub(crate) fn enter_mount(&mut self, inner: Arc<Endpoint>) {
        let outer = Self {
            exchange: self.exchange.clone(),
            hooks: self.hooks.take(),
            mount: self.mount.take(),
        };
        self.mount = Some(Arc::new(Nesting { inner, outer }));
    }

    /// Passes to the server around this one, and tells whether there is one.
    pub(crate) fn leave_mount(&mut self) -> bool {
        let Some(mount) = self.mount.take() else { return false };
        self.mount = mount.outer.mount.clone();
        // An outgoing request keeps its hooks, since they are for what comes back.
        if !self.exchange.is_outgoing() {
            self.hooks = mount.outer.hooks.clone();
        }
        true
    }

    pub(crate) fn downgrade(&self) -> WeakPeer {
        let hooks = std::iter::successors(self.hooks.as_ref(), |hook| hook.outer.as_ref());
        let nesting = |mount: &Arc<Nesting>| {
            (Arc::downgrade(&mount.inner), Box::new(mount.outer.downgrade()))
        };
        WeakPeer {
            exchange: Arc::downgrade(&self.exchange),
            hooks: hooks.map(Arc::downgrade).collect(),
            mount: self.mount.as_ref().map(nesting),
        }
    }

    /// The protocol version in use.
    pub fn revision(&self) -> Revision {
        self.exchange.peer.revision
    }

    /// The peer's capabilities, whether they came with this request, by discovery or by handshake.
    pub fn capabilities(&self) -> &Payload {
        &self.exchange.peer.capabilities
    }

    /// Reads the settings that the peer advertised for an MCP extension, if it advertised that one.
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
        self.exchange.connection_state().map(|connection| connection.id)
    }

    /// Whether this is a handshake client whose HTTP service keeps no sessions. Each of its requests
    /// after `initialize` stands alone, and has a [`connection_id`](Self::connection_id) of its own.
    pub fn is_sessionless(&self) -> bool {
        self.exchange.connection_state().is_some_and(|it| it.is_sessionless.load(Ordering::Relaxed))
    }

    /// Waits until the connection or session has ended. Without one, it does not wait.
    pub async fn closed(&self) {
        if let Some(connection) = self.exchange.connection_state() {
            connection.closed.cancelled().await;
        }
    }

    /// Waits until the notifications that have arrived so far have been handled. On a byte stream,
    /// a result may overtake notifications that do not belong to its request.
    ///
    /// Do not call it from a notification's handler, which would wait for itself.
    pub async fn caught_up(&self) {
        if let Some(connection) = &self.exchange.connection {
            connection.caught_up().await;
        }
    }

    /// [`caught_up`](Self::caught_up), unless only notifications that arrived after this peer's request
    /// are left. Those would overtake a request that a layer has held up.
    pub(crate) async fn caught_up_with_request(&self) {
        let earlier = self.exchange.received().map(|request| request.earlier_notifications);
        let connection = self.exchange.connection.as_ref();
        if !connection.zip(earlier).is_some_and(|(it, earlier)| it.has_moved_past(earlier)) {
            self.caught_up().await;
        }
    }

    /// The same peer, for messages that belong to no call.
    #[must_use]
    pub fn unrelated(&self) -> Self {
        self.moved_to(&self.root(), false)
    }

    /// [`unrelated`](Self::unrelated), but with this call's stream hooks.
    pub(crate) fn for_session(&self) -> Self {
        self.moved_to(&self.root(), true)
    }

    fn root(&self) -> Arc<Exchange> {
        let Exchange { endpoint, connection, peer, origin, .. } = &*self.exchange;
        let origin =
            Origin { caller: origin.caller.clone(), machine: origin.machine, ..Origin::default() };
        Arc::new(Exchange { origin, ..Exchange::root(endpoint, connection.clone(), peer.clone()) })
    }

    fn moved_to(&self, exchange: &Arc<Exchange>, keep_hooks: bool) -> Self {
        let nesting = |mount: &Arc<Nesting>| {
            Arc::new(Nesting {
                inner: mount.inner.clone(),
                outer: mount.outer.moved_to(exchange, keep_hooks),
            })
        };
        let hooks = self.hooks.clone().filter(|_| keep_hooks);
        Self { exchange: exchange.clone(), hooks, mount: self.mount.as_ref().map(nesting) }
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
        // A sending layer's hooks are for what comes back, and not for what it sends.
        if self.hooks.is_none() || self.exchange.is_outgoing() {
            return send::notification(self, message).await;
        }
        let from = Self { hooks: None, ..self.clone() };
        forward(self, message, move |message| {
            let from = from.clone();
            Box::pin(async move { send::notification(&from, message).await })
        })
        .await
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
