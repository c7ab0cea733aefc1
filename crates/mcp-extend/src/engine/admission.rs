//! A request's life: the protocol's checks, its place within the limits, its chain and its answer.

use std::sync::{Arc, atomic::Ordering};

use rmcp::model::RequestId;

use super::running::Registration;
use crate::{
    base::{Error, Payload, Permit, Reason, ShutdownDelay, code, key, task},
    call::{
        Call, Direction, Endpoint, Exchange, ExchangeKind, ReceivedRequest, Reply, answer, rounds,
    },
    engine::Source,
    protocol::{
        Message, PeerInfo, Request, Revision, core,
        frame::{Answer, Outbound},
        input,
        method::Initialize,
    },
};

/// The limit on calls bounds messages up to this size well enough, so they skip the memory budget.
const SMALL_MESSAGE: usize = 4 << 10;

/// A request that has passed the protocol's checks, and has its place within the limits.
pub(crate) struct Admitted {
    pub(crate) call: Call,
    slot: Slot,
    memory: Option<Permit>,
    registration: Option<Registration>,
}

/// A request that has run.
pub(crate) struct Answered {
    pub(crate) exchange: Arc<Exchange>,
    pub(crate) answer: Answer,
    /// The error behind the answer, if it asks for an HTTP status.
    #[cfg_attr(not(feature = "http-server"), expect(dead_code))]
    pub(crate) http_error: Option<Error>,
    pub(super) slot: Option<Slot>,
    /// For the request and for the answer.
    #[cfg_attr(not(feature = "http-server"), expect(dead_code))]
    pub(crate) memory: [Option<Permit>; 2],
    registration: Option<Registration>,
}

pub(super) fn admit(
    mut source: Source<'_>,
    id: RequestId,
    message: Message,
    size: usize,
) -> Result<Admitted, Error> {
    let peer = source.negotiation().of_request(&message)?;
    let rules = &source.endpoint.contract(peer.revision, message.method()).rules;
    let request = ReceivedRequest {
        long_lived: rules.long_lived,
        earlier_notifications: source.connection.map_or(0, |it| it.queue.arrived()),
        outbox: source.outbox.take(),
        ..ReceivedRequest::new(id.clone(), &message)
    };
    if request.progress_token.as_ref().is_some_and(|it| !it.is_string() && it.as_f64().is_none()) {
        return Err(Error::invalid_params("`progressToken` must be a string or a number"));
    }
    if let (Some(level), None) = (message.meta().get(&key::LOG_LEVEL), request.log_level) {
        return Err(Error::invalid_params(format!("Unknown log level {level}")));
    }

    let connection = source.connection;
    let call = source.into_call(peer, message, ExchangeKind::ReceivedRequest(request));
    let exchange = call.exchange();
    Ok(Admitted {
        registration: connection.map(|it| Registration::new(it, id, exchange)).transpose()?,
        slot: Slot::take(exchange, rules.while_draining)?,
        memory: reserve_memory(exchange, size)?,
        call,
    })
}

/// One call's place among those in flight.
pub(super) struct Slot {
    _share: Permit,
    _shutdown: ShutdownDelay,
}

impl Slot {
    pub(super) fn take(call: &Exchange, while_draining: bool) -> Result<Self, Error> {
        let Endpoint { lifecycle, calls, streams, .. } = &*call.endpoint;
        // Taken first, so that a shutdown which begins now either waits for us or is seen by us.
        let delay = lifecycle.delay_shutdown();
        let stage = if while_draining { &lifecycle.halted } else { &lifecycle.closing };
        if stage.reason().is_some() {
            return Err(Error::new(code::OVERLOADED, "Shutting down"));
        }
        let shares = if call.is_long_lived() { streams } else { calls };
        let share = shares.take(&call.tenant(), 1, &call.cancellation)?;
        Ok(Self { _share: share, _shutdown: delay })
    }
}

/// Counts one of a call's messages against the memory budget.
pub(super) fn reserve_memory(call: &Exchange, size: usize) -> Result<Option<Permit>, Error> {
    let Endpoint { memory, limits, .. } = &*call.endpoint;
    // Only what we receive has a size limit, so an answer that is larger must still find room.
    let take = || memory.take(&call.tenant(), size.min(limits.message_size), &call.cancellation);
    (size > SMALL_MESSAGE).then(take).transpose()
}

impl Admitted {
    pub(crate) async fn run(self) -> Answered {
        let Self { call, slot, memory, registration } = self;
        let exchange = call.exchange().clone();
        let outcome = task::with_hand_offs(exchange.cancellation.run(run_chain(call))).await;
        if let Some(request) = exchange.received() {
            request.answered.store(true, Ordering::Release);
        }
        let outcome = match (outcome, exchange.cancellation.reason()) {
            // A displaced handler fails with an error of its own, but the caller needs the real cause.
            (Ok(Err(_)), Some(reason @ Reason::Displaced)) | (Err(reason), _) => Err(reason.into()),
            (Ok(outcome), _) => outcome,
        };
        let http_error =
            outcome.as_ref().err().filter(|it| it.response_status().is_some()).cloned();
        let mut answer = answer::shape(&exchange, outcome);
        let size = answer.as_ref().map_or_else(Payload::size_hint, Payload::size_hint);
        let answer_memory = reserve_memory(&exchange, size).unwrap_or_else(|error| {
            answer = Err(error.into_wire());
            None
        });
        if let (Ok(result), Initialize::METHOD, Some(connection)) =
            (&answer, &*exchange.method, exchange.connection_state())
        {
            connection.set_peer(agreed_peer(&exchange, result));
        }
        Answered {
            exchange,
            answer,
            http_error,
            slot: Some(slot),
            memory: [memory, answer_memory],
            registration,
        }
    }
}

/// The client of a new session. A server behind this one may have chosen another version.
fn agreed_peer(initialize: &Exchange, result: &Payload) -> Arc<PeerInfo> {
    let PeerInfo { revision, capabilities, info } = &*initialize.peer;
    let chosen = result["protocolVersion"].as_str().map(|it| Revision::nearest_handshake(&it));
    // Under a version that is off here, no layer would run.
    let revision =
        chosen.filter(|it| initialize.endpoint.revisions.contains(*it)).unwrap_or(*revision);
    Arc::new(PeerInfo { revision, capabilities: capabilities.clone(), info: info.clone() })
}

async fn run_chain(mut call: Call) -> Result<Reply, Error> {
    let exchange = call.exchange().clone();
    let sealer = exchange.endpoint.sealer.as_ref().filter(|_| core::takes_input(call.method()));
    if sealer.is_some() && call.revision().has_handshake() {
        return Box::pin(rounds::run_for_handshake(call)).await;
    }
    let (state, responses) = (&call.params()[input::STATE], &call.params()[input::RESPONSES]);
    let answers_a_round = !(state.is_null() && responses.is_null());
    let round = sealer.filter(|_| answers_a_round).map_or(0, |it| it.close_round(&exchange, state));
    call.context.inner.round = round;

    let reply = exchange.endpoint.run(Direction::Receiving, call).await?;
    if let Some(sealer) = sealer.filter(|_| reply.is_input_required()) {
        sealer.open_round(&exchange, round, &reply[input::STATE]);
    }
    Ok(reply)
}

impl Answered {
    pub(crate) fn response(&self) -> Outbound<'_> {
        Outbound::Response(self.exchange.id(), &self.answer)
    }

    /// Whether the peer still waits for this answer.
    pub(super) fn is_wanted(&self) -> bool {
        self.registration.as_ref().is_none_or(Registration::is_current)
    }

    /// Ends the request. Unless the peer has cancelled it, or was told that it failed when its
    /// connection closed, `respond` gets to send the answer.
    ///
    /// The request's id and its slot are free by the time that the peer can read the answer.
    pub(crate) fn finish<T>(&mut self, respond: impl FnOnce(&Self) -> T) -> Option<T> {
        self.slot = None;
        match self.registration.take() {
            Some(registration) => registration.finish(|| respond(self)),
            None => Some(respond(self)),
        }
    }
}
