//! Turns the outcome of a request into what the peer reads, after every layer has had its say.

use std::time::Duration;

use crate::{
    base::{Caller, Error, Payload, code, key},
    call::{Exchange, ReceivedRequest, Reply},
    protocol::{
        Request, Revision, core, downgrade,
        frame::Answer,
        input,
        method::{CallTool, Elicit, GetPrompt, Initialize, ListTools, ReadResource},
    },
};

/// Shapes the outcome of a request for the revision that the peer speaks.
pub(crate) fn shape(request: &Exchange, outcome: Result<Reply, Error>) -> Answer {
    let outcome = outcome.or_else(|error| ask_to_open_urls(request, &error).ok_or(error));
    outcome.and_then(|reply| result(request, reply)).map_err(|error| error_object(request, error))
}

/// 2026-07-28 has no `URL_ELICITATION_REQUIRED` error, so this turns one into an `input_required`
/// result with the same elicitations.
fn ask_to_open_urls(request: &Exchange, error: &Error) -> Option<Reply> {
    let applies = error.code() == code::URL_ELICITATION_REQUIRED
        && !error.is_carried()
        && !request.peer.revision.has_handshake()
        && core::takes_input(&request.method);
    let elicitations = error.data().filter(|_| applies)?["elicitations"].items();
    let mut requests = Payload::object();
    for (index, mut params) in elicitations.iter().cloned().enumerate() {
        params.remove("elicitationId");
        let request = Payload::object().with("method", Elicit::METHOD).with("params", params);
        requests.set(&format!("url-{index}"), request);
    }
    let result =
        Payload::object().with(&key::RESULT_TYPE, "input_required").with(input::REQUESTS, requests);
    (!elicitations.is_empty()).then(|| result.into())
}

fn error_object(request: &Exchange, error: Error) -> Payload {
    let revision = request.peer.revision;
    let replacement = match error.code() {
        _ if error.is_carried() => None,
        code::RESOURCE_NOT_FOUND if !revision.has_handshake() => Some(code::INVALID_PARAMS),
        code::URL_ELICITATION_REQUIRED if revision != Revision::V2025_11_25 => {
            Some(code::INTERNAL_ERROR)
        }
        _ => None,
    };
    let mut error = error.into_wire_with(|error| log_failure(request, error));
    if let Some(code) = replacement {
        error.set("code", code);
    }
    error
}

fn log_failure(request: &Exchange, error: &Error) {
    let method = &*request.method;
    let subject = request.received().and_then(|request| request.subject.as_str());
    tracing::error!(
        method,
        tool = subject.as_deref().filter(|_| method == CallTool::METHOD),
        prompt = subject.as_deref().filter(|_| method == GetPrompt::METHOD),
        id = request.id().map(|id| tracing::field::display(Payload::from(id))),
        caller = request.origin.caller.as_ref().map(Caller::id),
        ?error,
        "a call failed"
    );
}

fn result(request: &Exchange, reply: Reply) -> Result<Payload, Error> {
    let Exchange { endpoint, peer, method, .. } = request;
    let (is_complete, is_carried) = (reply.is_complete(), reply.is_carried());
    if reply.is_local() && reply.is_input_required() {
        input::check_declared(&reply, &peer.capabilities)?;
    } else if reply.is_local() && !is_complete {
        check_extension_declared(request, &reply.result_type())?;
    }

    let mut result = reply.into_payload();
    if let Some(request) = request.received() {
        stamp_subscription(request, &mut result);
    }
    if is_carried {
        return Ok(result);
    }
    if peer.revision.has_handshake() {
        if is_complete {
            shape_for_handshake(request, &mut result);
            downgrade::result(method, &mut result, peer.revision);
        }
        return Ok(result);
    }
    if result.get(&key::RESULT_TYPE).is_none() {
        *result.slot(&key::RESULT_TYPE) =
            Payload::from_text(arcstr::literal_substr!("\"complete\""));
    }
    if is_complete && core::is_cacheable(method) {
        endpoint.cache_hint.fill(&mut result, method);
    }
    if result.meta().get(&key::SERVER_INFO).is_none() {
        result.stamp(&key::SERVER_INFO, endpoint.info.share_text());
    }
    Ok(result)
}

/// An extension's result type goes only to a peer that advertised the extension.
fn check_extension_declared(request: &Exchange, result_type: &str) -> Result<(), Error> {
    let contract = request.endpoint.contract(request.peer.revision, &request.method);
    let extensions = || contract.extensions_behind(result_type);
    if extensions().any(|id| request.peer.capabilities["extensions"].get(id).is_some()) {
        return Ok(());
    }
    let needed = extensions().fold(Payload::object(), |all, id| all.with(id, Payload::object()));
    Err(Error::missing_capability(Payload::object().with("extensions", needed)))
}

/// A subscription id is always that of the request whose stream it is on.
pub(crate) fn stamp_subscription(request: &ReceivedRequest, payload: &mut Payload) {
    if request.long_lived || payload.meta().get(&key::SUBSCRIPTION_ID).is_some() {
        payload.stamp(&key::SUBSCRIPTION_ID, (&request.id).into());
    }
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
        ListTools::METHOD if result["tools"].iter_items().any(|it| has_other_output(&it)) => {
            let tools = result["tools"].filter_map_items(|mut tool| {
                if has_other_output(&tool) {
                    tool.remove("outputSchema");
                }
                Some(tool)
            });
            result.set("tools", tools);
        }
        _ => {}
    }
}

/// What discovery and the lists say about caching them.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CacheHint {
    pub(crate) ttl: Duration,
    pub(crate) is_public: bool,
}

impl CacheHint {
    pub(crate) fn ttl_ms(self) -> u64 {
        self.ttl.as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// Adds the hints that a cacheable result lacks.
    pub(crate) fn fill(self, result: &mut Payload, method: &str) {
        let hint = if method == ReadResource::METHOD { Self::default() } else { self };
        if result["ttlMs"].is_null() {
            result.set("ttlMs", hint.ttl_ms());
        }
        if result["cacheScope"].is_null() {
            result.set("cacheScope", if hint.is_public { "public" } else { "private" });
        }
    }
}
