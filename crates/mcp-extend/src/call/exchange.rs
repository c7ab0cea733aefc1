//! What is fixed about one message, and shared by every attempt at it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use arcstr::Substr;
use rmcp::model::RequestId;
use tokio::sync::mpsc;

use super::rounds::ProgressMark;
use crate::{
    base::{Caller, Cancellation, Machine, Payload, Tenant, key},
    call::{Attempt, Channel, Check, ConnectionState, Endpoint, Filter, Outbox},
    protocol::{Message, PeerInfo, core},
};

/// What the transport knows about a message.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) caller: Option<Caller>,
    pub(crate) http: Option<Arc<http::request::Parts>>,
    /// The TCP connection of a stateless HTTP request, where that is known.
    pub(crate) socket: Option<u64>,
    pub(crate) machine: Machine,
}

pub(crate) struct Exchange {
    /// The client or the outermost server.
    pub(crate) endpoint: Arc<Endpoint>,
    /// A stateless HTTP request has none.
    pub(crate) connection: Option<Arc<dyn Channel>>,
    pub(crate) peer: Arc<PeerInfo>,
    pub(crate) origin: Origin,
    pub(crate) method: Substr,
    /// The message that gave rise to this one.
    pub(crate) related: Option<Arc<Exchange>>,
    pub(crate) cancellation: Cancellation,
    pub(crate) kind: ExchangeKind,
}

pub(crate) enum ExchangeKind {
    /// The connection itself, as the parent of the messages that belong to no call.
    Root,
    ReceivedRequest(ReceivedRequest),
    SentRequest(SentRequest),
    ReceivedNotification {
        /// The request of ours whose stream it is on.
        request: Option<Arc<Attempt>>,
        reached_end: AtomicBool,
    },
    SentNotification {
        /// The request that it cancels. No layer may change that.
        cancels: Option<Payload>,
        reached_end: AtomicBool,
    },
}

pub(crate) struct ReceivedRequest {
    pub(crate) id: RequestId,
    pub(crate) long_lived: bool,
    /// How many notifications had arrived on its connection before it.
    pub(crate) earlier_notifications: u64,
    /// The name or URI, and the arguments, as they arrived. Request state is bound to these, and
    /// `Mcp-Param-*` headers mirror them.
    pub(crate) subject: Payload,
    pub(crate) arguments: Payload,
    /// Its own HTTP response. Without one, the connection carries its messages.
    pub(crate) outbox: Option<Arc<Outbox>>,
    pub(crate) progress_token: Option<Payload>,
    pub(crate) log_level: Option<usize>,
    /// What its acknowledgement agreed to, if it is a listen request.
    pub(crate) filter: OnceLock<Box<Filter>>,
    pub(crate) answered: AtomicBool,
    pub(crate) progress: ProgressMark,
}

impl ReceivedRequest {
    pub(crate) fn new(id: RequestId, message: &Message) -> Self {
        let (params, meta) = (message.params(), message.meta());
        Self {
            id,
            long_lived: false,
            earlier_notifications: 0,
            subject: core::subject(message.method(), params).clone(),
            arguments: params[&*key::ARGUMENTS].share_text(),
            outbox: None,
            progress_token: meta.get(&key::PROGRESS_TOKEN).filter(|it| !it.is_null()).cloned(),
            log_level: meta.get(&key::LOG_LEVEL).and_then(core::severity),
            filter: OnceLock::new(),
            answered: AtomicBool::new(false),
            progress: ProgressMark::default(),
        }
    }
}

pub(crate) struct SentRequest {
    pub(crate) id: RequestId,
    /// The id has gone on the wire, so a further attempt needs another.
    pub(crate) is_id_used: AtomicBool,
    pub(crate) long_lived: bool,
    /// The capabilities that a stateless request declares. No layer may change them.
    pub(crate) capabilities: Option<Payload>,
    /// Where its messages go, if the caller streams it.
    pub(crate) consumer: Option<mpsc::Sender<Message>>,
    /// The caller's type for the result.
    pub(crate) expected: Option<Check>,
    pub(crate) has_default_timeout: bool,
    pub(crate) single_round: bool,
    /// A notification's handler made it, and may be waiting for it.
    pub(crate) is_from_handler: bool,
    /// Its answer is delivered in order with all the connection's notifications, not only its own.
    pub(crate) is_in_order: bool,
    /// The cancellation of the call that it is made for. If the request is dropped, the peer is
    /// given that call's reason.
    pub(crate) cause: Option<Cancellation>,
}

impl Exchange {
    pub(crate) fn root(
        endpoint: &Arc<Endpoint>,
        connection: Option<Arc<dyn Channel>>,
        peer: Arc<PeerInfo>,
    ) -> Self {
        Self {
            endpoint: endpoint.clone(),
            connection,
            peer,
            origin: Origin::default(),
            method: Substr::new(),
            related: None,
            cancellation: Cancellation::new(),
            kind: ExchangeKind::Root,
        }
    }

    /// A message that this one gives rise to.
    pub(crate) fn follow(
        self: &Arc<Self>,
        message: &Message,
        cancellation: Cancellation,
        kind: ExchangeKind,
    ) -> Self {
        Self {
            endpoint: self.endpoint.clone(),
            connection: self.connection.clone(),
            peer: self.peer.clone(),
            origin: self.origin.clone(),
            method: message.method.clone(),
            related: (!matches!(self.kind, ExchangeKind::Root)).then(|| self.clone()),
            cancellation,
            kind,
        }
    }

    pub(crate) fn received(&self) -> Option<&ReceivedRequest> {
        match &self.kind {
            ExchangeKind::ReceivedRequest(request) => Some(request),
            _ => None,
        }
    }

    pub(crate) fn sent(&self) -> Option<&SentRequest> {
        match &self.kind {
            ExchangeKind::SentRequest(request) => Some(request),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn id(&self) -> Option<&RequestId> {
        self.received().map(|request| &request.id).or(self.sent().map(|request| &request.id))
    }

    pub(crate) fn is_outgoing(&self) -> bool {
        matches!(self.kind, ExchangeKind::SentRequest(_) | ExchangeKind::SentNotification { .. })
    }

    pub(crate) fn is_long_lived(&self) -> bool {
        self.received().is_some_and(|it| it.long_lived)
            || self.sent().is_some_and(|it| it.long_lived)
    }

    /// Whether a notification has got past the last layer.
    pub(crate) fn reached_end(&self) -> Option<&AtomicBool> {
        match &self.kind {
            ExchangeKind::ReceivedNotification { reached_end, .. }
            | ExchangeKind::SentNotification { reached_end, .. } => Some(reached_end),
            _ => None,
        }
    }

    /// This message, or the nearest of those that led to it, that came from the peer.
    pub(crate) fn nearest_received(&self) -> Option<&Self> {
        std::iter::successors(Some(self), |it| it.related.as_deref()).find(|it| !it.is_outgoing())
    }

    /// The peer's request on whose stream this outgoing message travels.
    pub(crate) fn stream(&self) -> Option<(&Self, &ReceivedRequest)> {
        let exchange = self.nearest_received()?;
        Some((exchange, exchange.received()?))
    }

    /// Whether this is neither answered nor cancelled.
    pub(crate) fn is_open(&self) -> bool {
        self.received().is_none_or(|request| !request.answered.load(Ordering::Acquire))
            && self.cancellation.reason().is_none()
    }

    pub(crate) fn connection_state(&self) -> Option<&ConnectionState> {
        self.connection.as_deref().map(Channel::state)
    }

    pub(crate) fn tenant(&self) -> Tenant {
        let connection = self.connection_state().map(|connection| connection.id);
        let Origin { caller, machine, socket, .. } = &self.origin;
        Tenant::new(caller.as_ref(), *machine, connection.or(*socket))
    }
}
