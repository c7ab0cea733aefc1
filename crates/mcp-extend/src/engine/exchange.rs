//! What is fixed about one message, and shared by every attempt at it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use arcstr::Substr;
use rmcp::model::RequestId;
use tokio::sync::mpsc;

use super::{Check, Connection, Direction, Endpoint, Outbox};
use crate::{Caller, Cancellation, Message, Payload, Revision, server::Filter};

/// What the peer has said about itself.
pub(crate) struct PeerInfo {
    pub(crate) revision: Revision,
    pub(crate) capabilities: Payload,
    pub(crate) info: Payload,
}

impl PeerInfo {
    pub(crate) fn unknown(revision: Revision) -> Arc<Self> {
        Arc::new(Self { revision, capabilities: Payload::object(), info: Payload::null() })
    }
}

/// What the transport knows about a message.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) caller: Option<Caller>,
    pub(crate) http: Option<Arc<http::request::Parts>>,
}

pub(crate) struct Exchange {
    pub(crate) endpoint: Arc<Endpoint>,
    /// A stateless HTTP request has none.
    pub(crate) connection: Option<Arc<Connection>>,
    pub(crate) peer: Arc<PeerInfo>,
    pub(crate) origin: Origin,
    pub(crate) direction: Direction,
    /// Empty for the root that a `Client` sends from.
    pub(crate) method: Substr,
    pub(crate) id: Option<RequestId>,
    pub(crate) long_lived: bool,
    pub(crate) related: Option<Arc<Exchange>>,
    pub(crate) cancellation: Cancellation,
    pub(crate) reached_end: AtomicBool,

    // The stream of a request that arrived.
    /// Its own HTTP response; otherwise the connection carries its messages.
    pub(crate) outbox: Option<Arc<Outbox>>,
    pub(crate) progress_token: Option<Payload>,
    pub(crate) log_level: Option<usize>,
    /// What its acknowledgement agreed to, if it is a listen request.
    pub(crate) filter: OnceLock<Box<Filter>>,
    pub(crate) answered: AtomicBool,

    // A message that is leaving.
    /// What no layer may change: a request's capabilities, or the id in a cancellation.
    pub(crate) pinned: Option<Payload>,
    pub(crate) consumer: Option<mpsc::Sender<Message>>,
    pub(crate) expected: Option<Check>,
    pub(crate) untimed: bool,
}

impl Exchange {
    pub(crate) fn new(
        endpoint: &Arc<Endpoint>,
        connection: Option<&Arc<Connection>>,
        peer: Arc<PeerInfo>,
        cancellation: Cancellation,
    ) -> Self {
        Self {
            endpoint: endpoint.clone(),
            connection: connection.cloned(),
            peer,
            origin: Origin::default(),
            direction: Direction::Receiving,
            method: Substr::new(),
            id: None,
            long_lived: false,
            related: None,
            cancellation,
            reached_end: AtomicBool::new(false),
            outbox: None,
            progress_token: None,
            log_level: None,
            filter: OnceLock::new(),
            answered: AtomicBool::new(false),
            pinned: None,
            consumer: None,
            expected: None,
            untimed: false,
        }
    }

    /// Stands for the connection itself, for messages that belong to no call.
    pub(crate) fn root(
        endpoint: &Arc<Endpoint>,
        connection: Option<&Arc<Connection>>,
        peer: Arc<PeerInfo>,
    ) -> Self {
        Self::new(endpoint, connection, peer, Cancellation::new())
    }

    /// A message that this one gives rise to.
    pub(crate) fn follow(
        self: &Arc<Self>,
        direction: Direction,
        message: &Message,
        cancellation: Cancellation,
    ) -> Self {
        let mut next =
            Self::new(&self.endpoint, self.connection.as_ref(), self.peer.clone(), cancellation);
        next.origin = self.origin.clone();
        next.direction = direction;
        next.method = message.method.clone();
        next.related = (!self.method.is_empty()).then(|| self.clone());
        next
    }

    /// The request on whose stream this outgoing message travels.
    pub(crate) fn stream(&self) -> Option<&Self> {
        let mut related =
            std::iter::successors(self.related.as_deref(), |exchange| exchange.related.as_deref());
        related
            .find(|exchange| exchange.direction == Direction::Receiving)
            .filter(|exchange| exchange.id.is_some())
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.answered.load(Ordering::Acquire) && self.cancellation.reason().is_none()
    }
}
