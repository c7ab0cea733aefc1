//! What the upstream sends besides answers, and whom it may reach.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{sync::SetOnce, time::timeout};

use super::catalog::Catalog;
use crate::{
    base::{Error, Payload, key, lock},
    call::{Call, Context, Manifest, Next, Peer, Provider, Reply},
    client::Client,
    protocol::{
        Kind, Message, Revision,
        method::{Cancelled, Progress},
    },
    setup::Builder,
};

/// How long a message waits for a session that has no stream open.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Inbox {
    pub(super) catalog: Catalog,
    /// One caller has this upstream, so all that it sends is theirs.
    pub(super) is_private: bool,
    /// That caller, if it is a handshake session, which can be sent anything at any time.
    session: Option<Peer>,
    /// Set once the session has finished its handshake.
    opened: SetOnce<()>,
    /// The last message for the session was not taken, so the next does not wait.
    is_deaf: AtomicBool,
    /// That caller's requests in flight, oldest first.
    waiting: Mutex<BTreeMap<u64, Peer>>,
    arrivals: AtomicU64,
}

/// Where the messages that are tied to a request go.
#[derive(Clone)]
pub(super) struct Route(Peer);

/// A request's place among those in flight.
pub(super) struct Waiting<'a>(&'a Inbox, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        lock(&self.0.waiting).remove(&self.1);
    }
}

impl Inbox {
    pub(super) fn new(is_private: bool, session: Option<Peer>, is_opening: bool) -> Self {
        let (catalog, is_deaf, waiting, arrivals) = Default::default();
        let opened = SetOnce::new_with((!is_opening).then_some(()));
        Self { catalog, is_private, session, opened, is_deaf, waiting, arrivals }
    }

    pub(super) fn install(self: &Arc<Self>, client: Builder<Client>) -> Builder<Client> {
        let (client, inbox) = (client.mount(Receiver(self.clone())), self.clone());
        if !self.is_private {
            return client;
        }
        // Tied and untied messages are both relayed as they arrive, which keeps them in order.
        client.sending("relay", move |mut call: Call, next: Next| {
            if let Some(Route(peer)) = call.extensions_mut().remove() {
                let inbox = inbox.clone();
                call.on_message(move |message, _| {
                    let (inbox, peer) = (inbox.clone(), peer.clone());
                    async move {
                        inbox.relay(&peer, message).await;
                        Ok(())
                    }
                });
            }
            next.run(call)
        })
    }

    pub(super) fn open(&self) {
        if !self.opened.initialized() {
            let _ = self.opened.set(());
        }
    }

    pub(super) fn route(cx: &Context) -> Route {
        Route(cx.peer().clone())
    }

    pub(super) fn expect(&self, cx: &Context) -> Waiting<'_> {
        self.open();
        let place = self.arrivals.fetch_add(1, Ordering::Relaxed);
        lock(&self.waiting).insert(place, cx.peer().clone());
        Waiting(self, place)
    }

    /// The stream of the owner's latest request, which is open where the session's own may not be.
    fn latest(&self) -> Option<Peer> {
        lock(&self.waiting).last_key_value().map(|(_, peer)| peer.clone())
    }

    /// Sends a notification on. One that fails does not end its request.
    pub(super) async fn relay(&self, to: &Peer, message: Message) {
        self.catalog.observe(&message);
        if let Err(error) = to.send(message).await {
            tracing::debug!(%error, "a message from the upstream was not passed on");
        }
    }

    async fn relay_untied(&self, message: Message) {
        self.catalog.observe(&message);
        self.opened.wait().await;
        if let Some(peer) = self.latest() {
            return self.relay(&peer, message).await;
        }
        let Some(session) = &self.session else { return };
        let patience = if self.is_deaf.load(Ordering::Relaxed) { Duration::ZERO } else { PATIENCE };
        let is_deaf = timeout(patience, self.relay(session, message)).await.is_err();
        if !self.is_deaf.swap(is_deaf, Ordering::Relaxed) && is_deaf {
            tracing::warn!("a session is not reading, and misses messages from the upstream");
        }
    }

    /// A restarted upstream may have other lists.
    pub(super) async fn announce_restart(&self, capabilities: &Payload) {
        for kind in [Kind::Tool, Kind::Prompt, Kind::Resource] {
            if capabilities[kind.capability()]["listChanged"].as_bool() == Some(true) {
                self.relay_untied(Message::raw(kind.changed_method(), Payload::object())).await;
            }
        }
    }
}

/// The inbox, as mounted on the client that talks to the upstream.
struct Receiver(Arc<Inbox>);

impl Provider for Receiver {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        Some(Manifest::new("the proxy", Payload::object()))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let Self(inbox) = self;
        if call.is_notification() {
            // A tied one travels with its request, and one that names an ended request goes nowhere.
            let names_a_request = call.related().is_some()
                || call.is::<Progress>()
                || call.is::<Cancelled>()
                || call.meta().get(&key::SUBSCRIPTION_ID).is_some();
            if inbox.is_private && !names_a_request {
                inbox.relay_untied(call.message().clone()).await;
            }
            inbox.catalog.observe(call.message());
            return Ok(Reply::empty());
        }
        let session =
            inbox.session.as_ref().ok_or_else(|| Error::method_not_found(call.method()))?;
        inbox.opened.wait().await;
        let peer = inbox.latest().unwrap_or_else(|| session.clone());
        let answer = peer.request(call.message().clone()).single_round().no_timeout().await?;
        Ok(answer.into_inner().into())
    }
}
