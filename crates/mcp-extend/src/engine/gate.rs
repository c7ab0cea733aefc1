//! The protocol's last word on all that leaves, after every layer has had its say.

use std::sync::{Arc, atomic::Ordering};

use super::{Connection, Contract, Exchange};
use crate::{
    Call, Error, Message, Notification, Payload, Reason, Reply, Request, Revision, code, input,
    method::{Acknowledged, CallTool, Cancelled, Initialize, ListTools, Listen, Log, Progress},
    payload::key,
    protocol::{Side, core, frame::Answer},
    server::Filter,
};

pub(super) fn stamp_request(params: &mut Payload, revision: Revision, capabilities: &Payload) {
    params.stamp(&key::VERSION, revision.to_payload());
    params.stamp(&key::CLIENT_CAPABILITIES, capabilities.share_text());
}

/// Puts back the keys of a request that the protocol requires, if a layer had the raw params.
pub(super) fn restore(call: &mut Call) -> Result<(), Error> {
    if !std::mem::take(&mut call.0.0.edited) {
        return Ok(());
    }
    let crate::context::Inner { peer, message, .. } = &mut *call.0.0;
    if !message.params.is_object() {
        return Err(Error::internal("a layer left params that are not an object"));
    }
    let exchange = &peer.exchange;
    let declared = (exchange.endpoint.side == Side::Server).then_some(&exchange.peer.capabilities);
    if let Some(capabilities) =
        exchange.pinned.as_ref().or(declared).filter(|_| !peer.revision().has_handshake())
    {
        stamp_request(&mut message.params, peer.revision(), capabilities);
    }
    Ok(())
}

/// The connection on which `from` may send a request.
pub(super) fn connection_for_request<'a>(
    from: &'a Exchange,
    message: &Message,
) -> Result<&'a Arc<Connection>, Error> {
    let revision = from.peer.revision;
    if !message.params.is_object() {
        return Err(Error::invalid("params must be a JSON object"));
    }
    // Nothing more is read from a client until it has that answer.
    if from.endpoint.side == Side::Server && from.method == Initialize::METHOD && from.is_open() {
        return Err(Error::not_allowed("no request can be sent before the answer to `initialize`"));
    }
    let may_send = from.endpoint.side == Side::Client || revision.has_handshake();
    from.connection.as_ref().filter(|_| may_send).ok_or_else(|| {
        let method = message.method();
        Error::not_allowed(format!(
            "on {revision} a server sends no requests, so not `{method}`; ask with `Context::input`"
        ))
    })
}

fn check_direction(contract: &Contract, call: &Call) -> Result<(), Error> {
    let (side, revision) = (call.exchange().endpoint.side, call.revision());
    let fits = |spec: &core::Spec| {
        spec.is_request() != call.is_notification() && spec.is_sent_by(side, revision)
    };
    if contract.core.is_none_or(fits) && contract.rules.revisions.contains(revision) {
        return Ok(());
    }
    let (method, what) =
        (call.method(), if call.is_notification() { "notification" } else { "request" });
    Err(Error::not_allowed(format!(
        "on {revision} `{method}` is not a {what} that this side may send"
    )))
}

pub(super) fn request(contract: &Contract, call: &mut Call) -> Result<(), Error> {
    restore(call)?;
    check_direction(contract, call)?;
    input::require_capability(call.method(), call.params(), call.peer().capabilities())
}

/// Tells whether a notification is to be sent. One that the peer did not ask for is not.
pub(super) fn notification(contract: &Contract, call: &mut Call) -> Result<bool, Error> {
    check_direction(contract, call)?;
    let crate::context::Inner { peer, message, .. } = &mut *call.0.0;
    let exchange = &*peer.exchange;
    let (stream, has_handshake) = (exchange.stream(), exchange.peer.revision.has_handshake());
    if !message.params.is_object() {
        return Err(Error::invalid("params must be a JSON object"));
    }
    match (message.method(), stream) {
        (Cancelled::METHOD, _) => {
            exchange.pinned.iter().for_each(|id| message.params.set("requestId", id.clone()))
        }
        (Progress::METHOD, Some(stream)) => {
            match stream.progress_token.as_ref().filter(|_| stream.is_open()) {
                Some(token) => *message.params.slot(&key::PROGRESS_TOKEN) = token.clone(),
                None => return Ok(false),
            }
        }
        (Log::METHOD, _) => {
            let least = match exchange.connection.as_ref().filter(|_| has_handshake) {
                Some(session) => Some(session.log_level.load(Ordering::Relaxed)),
                None => {
                    stream.filter(|stream| stream.is_open()).and_then(|stream| stream.log_level)
                }
            };
            if least.is_none() || core::severity(&message.params["level"]) < least {
                return Ok(false);
            }
        }
        _ => {}
    }
    if exchange.endpoint.side == Side::Server && !has_handshake {
        check_stream(exchange, message)?;
    }
    if let Some(stream) = stream {
        stamp_subscription(stream, &mut message.params);
    }
    Ok(true)
}

/// On 2026-07-28 a server's notification needs an open stream, and the right one.
fn check_stream(exchange: &Exchange, message: &Message) -> Result<(), Error> {
    let refuse = |cause: &str| Err(Error::not_allowed(format!("`{}` {cause}", message.method())));
    let Some(stream) = exchange.stream() else {
        return refuse(
            "needs a request to travel with on 2026-07-28; publish it to the listeners with a `Notifier`",
        );
    };
    if !stream.is_open() {
        return Err(stream.cancellation.reason().unwrap_or(Reason::Disconnected).into());
    }
    let keys = &exchange.endpoint.table(exchange.peer.revision).listen_keys;
    let is_gated = keys.iter().any(|key| key.gates_method(message.method()));
    let is_acknowledgement = message.is::<Acknowledged>();
    match (stream.method == Listen::METHOD, stream.filter.get()) {
        (false, _) if is_gated || is_acknowledgement || message.is::<Cancelled>() => {
            refuse("travels only on a listen stream; publish it with a `Notifier`")
        }
        (false, _) => Ok(()),
        (true, None) if is_acknowledgement => {
            let _ =
                stream.filter.set(Box::new(Filter::new(&message.params["notifications"], keys)));
            Ok(())
        }
        (true, Some(filter)) if filter.admits(message) => Ok(()),
        // A provider agreed to a key that we do not know, so we cannot know what it gates.
        (true, Some(filter))
            if filter.has_foreign_key && !is_gated && core::find(message.method()).is_none() =>
        {
            Ok(())
        }
        (true, _) => refuse("is not what this listener asked for"),
    }
}

/// A subscription id is always that of the request whose stream it is on.
fn stamp_subscription(request: &Exchange, payload: &mut Payload) {
    if let Some(id) = &request.id
        && (request.long_lived || payload.meta().get(&key::SUBSCRIPTION_ID).is_some())
    {
        payload.stamp(&key::SUBSCRIPTION_ID, id.into());
    }
}

/// Shapes the outcome of a request for the revision that the peer speaks.
pub(crate) fn answer(request: &Exchange, outcome: Result<Reply, Error>) -> Answer {
    outcome.and_then(|reply| result(request, reply)).map_err(|error| {
        let is_retired =
            error.code() == code::RESOURCE_NOT_FOUND && !request.peer.revision.has_handshake();
        let mut error = error.into_wire();
        if is_retired {
            error.set("code", code::INVALID_PARAMS);
        }
        error
    })
}

fn result(request: &Exchange, reply: Reply) -> Result<Payload, Error> {
    let Exchange { endpoint, peer, method, .. } = request;
    let is_complete = reply.is_complete();
    if reply.is_input_required() {
        input::check_declared(&reply, &peer.capabilities)?;
    } else if !is_complete {
        let (contract, result_type) =
            (endpoint.table(peer.revision).routes(method).contract(), reply.result_type());
        let behind = || contract.extensions_behind(&result_type);
        if !behind().any(|extension| peer.capabilities["extensions"].get(extension).is_some()) {
            let needed = behind()
                .fold(Payload::object(), |all, extension| all.with(extension, Payload::object()));
            return Err(Error::missing_capability(Payload::object().with("extensions", needed)));
        }
    }

    let mut result = reply.into_payload();
    stamp_subscription(request, &mut result);
    if peer.revision.has_handshake() {
        if is_complete {
            shape_for_handshake(request, &mut result);
        }
        return Ok(result);
    }
    if result.get(&key::RESULT_TYPE).is_none() {
        *result.slot(&key::RESULT_TYPE) =
            Payload::from_text(arcstr::literal_substr!("\"complete\""));
    }
    if is_complete && core::is_cacheable(method) {
        endpoint.serving.cache.fill(&mut result, method);
    }
    if result.meta().get(&key::SERVER_INFO).is_none() {
        result.stamp(&key::SERVER_INFO, endpoint.info.share_text());
    }
    Ok(result)
}

/// Takes out what the handshake revisions do not have, where their clients might refuse it.
fn shape_for_handshake(request: &Exchange, result: &mut Payload) {
    result.remove(&key::RESULT_TYPE);
    if core::is_cacheable(&request.method) {
        result.remove("ttlMs");
        result.remove("cacheScope");
    }
    let has_other_output =
        |tool: &Payload| tool.get("outputSchema").is_some_and(|schema| schema["type"] != "object");
    match &*request.method {
        Initialize::METHOD => result.set("protocolVersion", request.peer.revision.as_str()),
        CallTool::METHOD if !result["structuredContent"].is_object() => {
            drop(result.remove("structuredContent"))
        }
        ListTools::METHOD if result["tools"].items().iter().any(has_other_output) => {
            let tools = result.entry("tools").items_mut().into_iter().flatten();
            tools
                .filter(|tool| has_other_output(tool))
                .for_each(|tool| drop(tool.remove("outputSchema")));
        }
        _ => {}
    }
}
