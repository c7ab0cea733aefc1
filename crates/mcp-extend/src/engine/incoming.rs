//! From a parsed message to its handler: protocol checks, the receiving chain, and dispatch.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
};

use futures_util::future::{BoxFuture, ready};
use http::Extensions;
use rmcp::model::RequestId;

use super::{
    Connection, Contract, Direction, Endpoint, Exchange, Origin, Outbox, PeerInfo, Target, Tie,
    delivery, gate, lifecycle::Slot,
};
use crate::{
    Call, Context, Error, Message, Payload, Reason, Reply, Request, Revision, code,
    handler::fail,
    input,
    method::{Initialize, Ping},
    payload::key,
    protocol::{Revisions, Side, core, frame::Answer},
    provider::is_declined,
    server,
};

/// Where a message came in.
pub(crate) struct Arrival<'a> {
    pub(crate) endpoint: &'a Arc<Endpoint>,
    pub(crate) connection: Option<&'a Arc<Connection>>,
    pub(crate) origin: Origin,
    pub(crate) outbox: Option<Arc<Outbox>>,
}

/// A request that has passed the protocol's checks.
pub(crate) struct Admitted {
    pub(crate) call: Call,
    pub(crate) exchange: Arc<Exchange>,
    slot: Slot,
}

impl Arrival<'_> {
    fn exchange(self, peer: Arc<PeerInfo>, message: &Message) -> Exchange {
        let mut exchange = Exchange::new(
            self.endpoint,
            self.connection,
            peer,
            self.endpoint.lifecycle.halted.child(),
        );
        exchange.origin = self.origin;
        exchange.outbox = self.outbox;
        exchange.method = message.method.clone();
        exchange
    }

    pub(crate) fn request(self, id: RequestId, message: Message) -> Result<Admitted, Error> {
        let peer = self.identify(&message)?;
        let long_lived =
            self.endpoint.table(peer.revision).routes(message.method()).contract().rules.long_lived;
        let slot = Slot::take(self.endpoint, long_lived)?;

        let mut exchange = self.exchange(peer, &message);
        exchange.id = Some(id);
        exchange.long_lived = long_lived;
        exchange.progress_token =
            message.meta().get(&key::PROGRESS_TOKEN).filter(|token| !token.is_null()).cloned();
        if exchange
            .progress_token
            .as_ref()
            .is_some_and(|token| !token.is_string() && token.as_f64().is_none())
        {
            return Err(Error::invalid_params("`progressToken` must be a string or a number"));
        }
        if let Some(level) = message.meta().get(&key::LOG_LEVEL) {
            let unknown = || Error::invalid_params(format!("Unknown log level {level}"));
            exchange.log_level = Some(core::severity(level).ok_or_else(unknown)?);
        }
        let call = Call::new(Context::new(exchange, message, Extensions::new()));
        Ok(Admitted { exchange: call.exchange().clone(), call, slot })
    }

    pub(crate) fn notification(self, message: Message, tie: Option<Arc<Tie>>) -> Call {
        let peer = self.connection.and_then(|connection| connection.peer()).unwrap_or_else(|| {
            let revision = self.endpoint.revisions.latest().unwrap_or(Revision::LATEST);
            stateless_peer(revision, message.meta()).unwrap_or_else(|| PeerInfo::unknown(revision))
        });
        let mut exchange = self.exchange(peer, &message);
        exchange.related = tie.as_ref().map(|tie| tie.exchange.clone());
        let mut context = Context::new(exchange, message, Extensions::new());
        context.0.tie = tie;
        Call::new(context)
    }

    /// Finds a request's revision and its sender's capabilities: in the request, or in the session.
    fn identify(&self, message: &Message) -> Result<Arc<PeerInfo>, Error> {
        let endpoint = self.endpoint;
        let stated = message.meta().get(&key::VERSION).filter(|_| endpoint.side == Side::Server);
        if let Some(stated) = stated {
            let requested = stated.as_str().ok_or_else(|| missing_meta(&key::VERSION))?;
            let revision = Revision::find(&requested)
                .filter(|revision| endpoint.revisions.contains(*revision));
            let revision = revision.ok_or_else(|| unsupported_version(endpoint, &requested))?;
            if !revision.has_handshake() {
                return stateless_peer(revision, message.meta())
                    .ok_or_else(|| missing_meta(&key::CLIENT_CAPABILITIES));
            }
        }
        let session = self.connection.and_then(|connection| connection.peer());
        let offered = endpoint.revisions.and(Revisions::HANDSHAKE);
        match (message.method(), session, offered.latest().filter(|_| self.connection.is_some())) {
            (Initialize::METHOD, Some(_), _) => {
                Err(Error::invalid_request("Invalid request: the session is initialized already"))
            }
            (_, Some(session), _) => Ok(session),
            (Initialize::METHOD, None, latest) => {
                let params = &message.params;
                let (Some(requested), true) =
                    (params["protocolVersion"].as_str(), params["capabilities"].is_object())
                else {
                    return Err(Error::invalid_params(
                        "`initialize` needs `protocolVersion` and `capabilities`",
                    ));
                };
                let revision = Revision::find(&requested)
                    .filter(|revision| offered.contains(*revision))
                    .or(latest);
                let revision = revision.ok_or_else(|| unsupported_version(endpoint, &requested))?;
                let (capabilities, info) =
                    (params["capabilities"].flattened(), params["clientInfo"].flattened());
                Ok(Arc::new(PeerInfo { revision, capabilities, info }))
            }
            (Ping::METHOD, None, Some(latest)) => Ok(PeerInfo::unknown(latest)),
            _ if stated.is_some() => Err(Error::invalid_request(
                "Invalid request: that protocol version starts with `initialize`",
            )),
            _ => Err(missing_meta(&key::VERSION)),
        }
    }
}

fn stateless_peer(revision: Revision, meta: &Payload) -> Option<Arc<PeerInfo>> {
    let capabilities =
        meta.get(&key::CLIENT_CAPABILITIES).filter(|capabilities| capabilities.is_object())?;
    Some(Arc::new(PeerInfo {
        revision,
        capabilities: capabilities.clone(),
        info: meta[&*key::CLIENT_INFO].clone(),
    }))
}

fn missing_meta(key: &str) -> Error {
    Error::invalid_params(format!(
        "`_meta` lacks a valid \"{key}\", which a request needs outside an initialized session"
    ))
}

pub(crate) fn unsupported_version(endpoint: &Endpoint, requested: &str) -> Error {
    let supported: Payload = endpoint.revisions.iter().map(Revision::as_str).collect();
    Error::new(
        code::UNSUPPORTED_VERSION,
        format!("Unsupported protocol version; supported: {}", endpoint.revisions),
    )
    .with_data(Payload::object().with("supported", supported).with("requested", requested))
}

impl Admitted {
    pub(crate) fn id(&self) -> &RequestId {
        self.exchange.id.as_ref().expect("a request has an id")
    }

    /// Runs the request. The slot is the caller's to free.
    pub(crate) async fn answer(self) -> (Answer, Slot) {
        let Self { call, exchange, slot } = self;
        let outcome = exchange.cancellation.run(run(&exchange.endpoint, call)).await;
        exchange.answered.store(true, Ordering::Release);
        let outcome = outcome.unwrap_or_else(|reason| Err(reason.into()));
        let answer = gate::answer(&exchange, outcome);
        if let (Ok(_), Initialize::METHOD, Some(connection)) =
            (&answer, &*exchange.method, &exchange.connection)
        {
            connection.set_peer(exchange.peer.clone());
        }
        (answer, slot)
    }
}

async fn run(endpoint: &Endpoint, call: Call) -> Result<Reply, Error> {
    if call.revision().has_handshake() && core::takes_input(call.method()) {
        Box::pin(run_rounds(endpoint, call)).await
    } else {
        endpoint.run(Direction::Receiving, call).await
    }
}

/// A handshake client knows no `input_required`, so we play its part: ask it, and run the call again.
async fn run_rounds(endpoint: &Endpoint, mut call: Call) -> Result<Reply, Error> {
    // Only our own rounds carry these: an answer that the client slipped in has passed no sending layer.
    for member in [input::RESPONSES, input::STATE] {
        call.0.0.message.params.remove(member);
    }
    for _ in 0..=endpoint.limits.input_rounds {
        let reply = endpoint.run(Direction::Receiving, call.clone()).await?;
        if !reply.is_input_required() {
            return Ok(reply);
        }
        call.peer().clone().next_round(call.params_mut(), &reply).await?;
    }
    Err(input::too_many_rounds(endpoint.limits.input_rounds))
}

/// Runs a request that came inside the result of `outer`. Its key stands for its id.
pub(crate) async fn embedded(
    outer: &Arc<Exchange>,
    key: &str,
    message: Message,
) -> Result<Payload, Error> {
    let mut exchange = outer.follow(Direction::Receiving, &message, outer.cancellation.child());
    exchange.id = Some(RequestId::String(key.into()));
    let call = Call::new(Context::new(exchange, message, Extensions::new()));
    let cancellation = call.cancellation().clone();
    let mut chain = pin!(outer.endpoint.run(Direction::Receiving, call));
    let mut dropped = cancellation.on_drop(Reason::Cancelled);
    let outcome = chain.as_mut().await;
    dropped.disarm();
    outcome.map(Reply::into_payload)
}

/// The end of the receiving chain.
pub(super) fn handle(contract: &Contract, mut call: Call) -> BoxFuture<'_, Result<Reply, Error>> {
    if call.is_notification() {
        call.exchange().reached_end.store(true, Ordering::Relaxed);
        return Box::pin(async {
            delivery::arrive(call.into_context()).await.map(|()| Reply::empty())
        });
    }
    if let Err(error) = gate::restore(&mut call) {
        return fail(error);
    }
    let side = call.endpoint().side;
    match (&contract.target, contract.core) {
        _ if !contract.rules.revisions.contains(call.revision()) => {
            fail(Error::method_not_found(call.method()))
        }
        (Some(Target::Request(handler, _)), _) => handler(call.into_context()),
        (Some(Target::Notification(_)), _) => fail(Error::method_not_found(call.method())),
        (_, Some(spec))
            if !(spec.is_request() && spec.is_sent_by(side.other(), call.revision())) =>
        {
            fail(Error::method_not_found(call.method()))
        }
        (_, Some(spec)) if spec.method == Ping::METHOD => Box::pin(ready(Ok(Reply::empty()))),
        (_, Some(_)) if side == Side::Server => server::dispatch(call),
        _ => Box::pin(ask_providers(contract, call)),
    }
}

async fn ask_providers(contract: &Contract, call: Call) -> Result<Reply, Error> {
    let providers = &call.endpoint().table(call.revision()).providers;
    let providers = match contract.target {
        Some(Target::Provider(index)) => &providers[index..=index],
        _ => providers,
    };
    let mut outcome = Err(Error::method_not_found(call.method()));
    for mounted in providers {
        outcome = mounted.provider.serve(call.clone()).await;
        if !outcome.as_ref().is_err_and(is_declined) {
            break;
        }
    }
    outcome
}
