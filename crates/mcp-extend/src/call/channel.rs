//! What a call knows of the connection that it travels on. The engine supplies the rest.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering},
};

use futures_util::future::BoxFuture;
use rmcp::model::RequestId;

use super::deferred::Deferred;
use crate::{
    base::{Cancellation, Error, Payload, Reason, lock},
    call::{Call, Listeners, Outbox, Peer, Reply},
    protocol::{Message, PeerInfo},
};

/// A connection, as the calls on it see it.
pub(crate) trait Channel: Send + Sync {
    fn state(&self) -> &ConnectionState;

    /// The buffer that all its messages share. A client's HTTP connection has none.
    fn outbox(&self) -> Option<&Arc<Outbox>>;

    /// Sends a request that has passed the sending chain, and waits for its answer.
    fn request(self: Arc<Self>, call: Call) -> BoxFuture<'static, Result<Reply, Error>>;

    /// Sends a notification that has passed the sending chain, and has no response stream to go on.
    fn notify(self: Arc<Self>, call: &Call) -> BoxFuture<'_, Result<(), Error>>;

    /// Ends one of our requests with `error`, and cancels it at the peer.
    fn fail(&self, id: &RequestId, error: Error, reason: Reason);

    /// Takes note of a successful request that set up the session, as it was before the sending
    /// chain, so that a session which the server forgets can be set up again.
    fn remember(&self, request: Message);

    /// Leaves a request of the peer's unanswered, because we are cancelling it with `notice`.
    fn leave_unanswered(&self, id: &RequestId, notice: &Payload);

    /// Waits until the notifications that have arrived so far have been handled.
    fn caught_up(&self) -> BoxFuture<'_, ()>;

    /// Whether the first `count` notifications have been handled, and more have arrived since.
    fn has_moved_past(&self, count: u64) -> bool;

    /// Cancels all that is in flight, in both directions.
    fn close(&self, reason: Reason);
}

pub(crate) struct ConnectionState {
    pub(crate) id: u64,
    /// What `initialize` or `server/discover` has shown so far.
    peer: Mutex<Option<Arc<PeerInfo>>>,
    next_request_id: AtomicI64,
    /// The least severity that a handshake client wants.
    pub(crate) log_level: AtomicUsize,
    /// The level that a stateless client puts into each of its requests.
    pub(crate) requested_log_level: Mutex<Option<Payload>>,
    /// Our subscriptions in a handshake session, which has no listen streams.
    pub(crate) listeners: Listeners,
    pub(crate) deferred: Deferred,
    /// It lasts for one HTTP request, whose service keeps no sessions.
    pub(crate) is_sessionless: AtomicBool,
    /// Nothing more will arrive.
    pub(crate) closing: Cancellation,
    pub(crate) closed: Cancellation,
}

impl ConnectionState {
    pub(crate) fn new() -> Self {
        Self {
            id: Self::new_id(),
            peer: Mutex::default(),
            next_request_id: AtomicI64::new(1),
            log_level: AtomicUsize::new(0),
            requested_log_level: Mutex::default(),
            listeners: Listeners::default(),
            deferred: Deferred::new(),
            is_sessionless: AtomicBool::new(false),
            closing: Cancellation::new(),
            closed: Cancellation::new(),
        }
    }

    /// A number that no other connection in the process has.
    pub(crate) fn new_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn peer(&self) -> Option<Arc<PeerInfo>> {
        lock(&self.peer).clone()
    }

    pub(crate) fn set_peer(&self, peer: Arc<PeerInfo>) {
        *lock(&self.peer) = Some(peer);
    }

    pub(crate) fn next_request_id(&self) -> RequestId {
        RequestId::Number(self.next_request_id.fetch_add(1, Ordering::Relaxed))
    }
}

/// One of our requests as it went on the wire. A layer that retries makes several of one call.
pub(crate) struct Attempt {
    pub(crate) id: RequestId,
    /// The request's exchange, with the stream hooks of the layers that it passed.
    pub(crate) sender: Peer,
    has_failed: AtomicBool,
}

impl Attempt {
    pub(crate) fn new(id: RequestId, sender: Peer) -> Self {
        Self { id, sender, has_failed: AtomicBool::new(false) }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// Ends the request with `error`, and cancels it at the peer for `reason`.
    pub(crate) fn fail(&self, error: Error, reason: Reason) {
        self.has_failed.store(true, Ordering::Relaxed);
        if let Some(connection) = &self.sender.exchange.connection {
            connection.fail(&self.id, error, reason);
        }
    }
}
