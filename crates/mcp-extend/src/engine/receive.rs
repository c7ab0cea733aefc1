//! The one entry point for all that arrives.

use std::sync::{Arc, atomic::AtomicBool};

use http::Extensions;
use rmcp::model::RequestId;
use tokio::sync::oneshot;

use super::{
    admission::{self, Slot},
    batch::Batch,
    delivery,
    queue::Job,
};
use crate::{
    base::{Error, Payload, task},
    call::{Attempt, Call, Context, Endpoint, Exchange, ExchangeKind, Origin, Outbox, Peer},
    engine::{Admitted, Connection},
    protocol::{
        Message, Negotiation, PeerInfo, Side,
        frame::{Frame, as_issued, no_method, no_outcome},
        method::Cancelled,
    },
};

/// Where a frame came in.
#[derive(Clone)]
pub(crate) struct Source<'a> {
    pub(crate) endpoint: &'a Arc<Endpoint>,
    pub(crate) connection: Option<&'a Arc<Connection>>,
    pub(crate) origin: Origin,
    /// Where the messages of a request go, if it has an HTTP response of its own.
    pub(crate) outbox: Option<Arc<Outbox>>,
    /// The request of ours whose HTTP response brought the frame.
    pub(crate) response_to: Option<&'a Arc<Attempt>>,
}

/// What the sender of a frame is still owed.
pub(crate) enum Received {
    Nothing,
    /// The answer, once the request has run.
    Request(Admitted),
    /// The answers, once the requests have run.
    Batch(Batch),
    Refused(Option<RequestId>, Error),
}

/// Takes in a frame that had `size` bytes on the wire. It returns when the next one may be read.
pub(crate) async fn receive(source: Source<'_>, frame: Frame, size: usize) -> Received {
    let refused = |error| Received::Refused(None, error);
    match frame {
        Frame::Request(id, message) => match admission::admit(source, id.clone(), message, size) {
            Ok(request) => Received::Request(request),
            Err(error) => Received::Refused(Some(id), error),
        },
        Frame::Notification(message) => {
            let taken = Box::pin(source.take_notification(message, size)).await;
            taken.map_or_else(refused, |()| Received::Nothing)
        }
        // Some servers wrap an answer in an array, whatever the version.
        Frame::Batch(messages)
            if source.endpoint.side == Side::Client && are_responses(&messages) =>
        {
            for message in messages.iter_items() {
                let frame =
                    Frame::parse(message.to_json().as_bytes(), source.endpoint.limits.nesting);
                Box::pin(receive(source.clone(), frame, 0)).await;
            }
            Received::Nothing
        }
        Frame::Batch(messages) => {
            Batch::receive(source, messages).await.map_or_else(refused, Received::Batch)
        }
        Frame::Response(id, outcome) => {
            match (source.connection, id) {
                (Some(connection), Some(id)) => connection.take_answer(&id, outcome),
                (Some(_), None) => {
                    tracing::warn!(error = ?outcome.err(), "ignored a response without an id")
                }
                (None, _) => {
                    return refused(Error::invalid_request(
                        "Invalid request: a response needs a session",
                    ));
                }
            }
            Received::Nothing
        }
        Frame::Responses(responses) => {
            for response in responses {
                Box::pin(receive(source.clone(), response, 0)).await;
            }
            Received::Nothing
        }
        Frame::Empty(id) => match (source.connection, as_issued(id.clone())) {
            (Some(connection), ours) if connection.pending.contains(&ours) => {
                connection.take_answer(&ours, Err(no_outcome()));
                Received::Nothing
            }
            _ => Received::Refused(Some(id), no_method()),
        },
        Frame::Refused(id, error) => Received::Refused(id, error),
        Frame::Ignored(error) => {
            tracing::warn!(?error, "ignored a message");
            Received::Nothing
        }
    }
}

fn are_responses(messages: &Payload) -> bool {
    let is_response =
        |it: Payload| it["method"].is_null() && it.get("result").or(it.get("error")).is_some();
    messages.iter_items().next().is_some() && messages.iter_items().all(is_response)
}

impl<'a> Source<'a> {
    pub(crate) fn new(
        endpoint: &'a Arc<Endpoint>,
        connection: Option<&'a Arc<Connection>>,
        origin: Origin,
    ) -> Self {
        Self { endpoint, connection, origin, outbox: None, response_to: None }
    }

    pub(super) fn negotiation(&self) -> Negotiation {
        Negotiation {
            sender: self.endpoint.side.other(),
            revisions: self.endpoint.revisions,
            has_connection: self.connection.is_some(),
            relays: self.endpoint.relays(),
            agreed: self.connection.and_then(|connection| connection.state.peer()),
        }
    }

    pub(super) fn into_call(
        self,
        peer: Arc<PeerInfo>,
        message: Message,
        kind: ExchangeKind,
    ) -> Call {
        let related = match &kind {
            ExchangeKind::ReceivedNotification { request: Some(request), .. } => {
                Some(request.sender.exchange.clone())
            }
            _ => None,
        };
        let mut extensions = Extensions::new();
        // A relay passes the request on with the call whose response brought it.
        if let (ExchangeKind::ReceivedRequest(_), Some(attempt)) = (&kind, self.response_to) {
            extensions.insert(attempt.clone());
        }
        let exchange = Exchange {
            endpoint: self.endpoint.clone(),
            connection: self.connection.map(|connection| connection.clone() as _),
            peer,
            origin: self.origin,
            method: message.method.clone(),
            related,
            cancellation: self.endpoint.lifecycle.halted.child(),
            kind,
        };
        Call::new(Context::new(Peer::new(exchange), message, extensions))
    }

    fn into_notification(self, message: Message, request: Option<Arc<Attempt>>) -> Call {
        let peer = self.negotiation().of_notification(&message);
        let kind =
            ExchangeKind::ReceivedNotification { request, reached_end: AtomicBool::new(false) };
        self.into_call(peer, message, kind)
    }

    async fn take_notification(self, mut message: Message, size: usize) -> Result<(), Error> {
        let Some(connection) = self.connection else {
            return handle_alone(self.into_notification(message, None), size).await;
        };
        if message.is::<Cancelled>() {
            // Ahead of the queue and the chain, so that neither can delay or suppress it.
            if let Some(id) = message.params["requestId"].to_id() {
                connection.take_cancellation(&id, &message.params);
            }
        } else if let Some(request) = self.response_to.cloned() {
            // The request has a stream to itself, so a slow handler holds up nothing else.
            delivery::run_chain(self.into_notification(message, Some(request))).await;
            return Ok(());
        }
        let (request, own_queue) = connection.pending.request_of(&mut message).unzip();
        let call = self.into_notification(message, request.clone());
        let job = Job::for_notification(call, request, size);
        own_queue.flatten().as_ref().unwrap_or(&connection.queue).push(job, connection).await;
        Ok(())
    }
}

/// A notification that has no connection to queue on counts as a call. Its sender waits until it is
/// handled, which keeps one client's in order.
async fn handle_alone(call: Call, size: usize) -> Result<(), Error> {
    let slot = Slot::take(call.exchange(), false)?;
    let memory = admission::reserve_memory(call.exchange(), size)?;
    let (done, handled) = oneshot::channel::<()>();
    // Apart from this future, so that a sender who hangs up does not cut it short.
    task::launch(task::with_hand_offs(async move {
        let _ = call.cancellation().clone().run(delivery::run_chain(call)).await;
        drop((slot, memory, done));
    }));
    let _ = handled.await;
    Ok(())
}
