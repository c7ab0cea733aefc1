//! The protocol's rules for requests and notifications that leave. They come after every layer.

use std::sync::atomic::Ordering;

use crate::{
    base::{Error, Payload, Reason, key},
    call::{
        Call, Contract, Exchange, ExchangeKind, Filter, ReceivedRequest, STREAM_TOKEN_PREFIX,
        answer,
    },
    protocol::{
        Message, Request, core, downgrade, input,
        method::{Acknowledged, Cancelled, Listen, Log, Progress},
    },
};

/// Puts back what the protocol requires of a request, whatever the layers did to its params.
pub(crate) fn restore_required(call: &mut Call) -> Result<(), Error> {
    let inner = &mut *call.context.inner;
    if !inner.message.params.is_object() {
        return Err(Error::internal("a layer left params that are not an object"));
    }
    let Exchange { endpoint, peer, kind, .. } = &*inner.peer.exchange;
    let capabilities = match kind {
        ExchangeKind::SentRequest(request) => request.capabilities.as_ref(),
        // A server's request, which travels within an `input_required` result, states no capabilities.
        _ => endpoint.side.other().may_initiate(peer.revision).then_some(&peer.capabilities),
    };
    if let Some(capabilities) = capabilities.filter(|_| !peer.revision.has_handshake()) {
        inner.message.stamp_stateless(peer.revision, capabilities);
    }
    Ok(())
}

fn check_direction(contract: &Contract, call: &Call) -> Result<(), Error> {
    let (revision, is_request) = (call.revision(), !call.is_notification());
    if contract.allows(call.exchange().endpoint.side, revision, is_request) {
        return Ok(());
    }
    let (method, what) = (call.method(), if is_request { "request" } else { "notification" });
    Err(Error::not_allowed(format!(
        "on {revision} `{method}` is not a {what} that this side may send"
    )))
}

pub(super) fn check_request(contract: &Contract, call: &mut Call) -> Result<(), Error> {
    restore_required(call)?;
    if call.message().is_carried {
        return Ok(());
    }
    check_direction(contract, call)?;
    input::require_capability(call.method(), call.params(), call.peer().capabilities())?;
    let (revision, message) = (call.revision(), &mut call.context.inner.message);
    downgrade::request(&message.method, &mut message.params, revision)
}

/// Tells whether a notification is to be sent. One that the peer did not ask for is not.
pub(super) fn check_notification(contract: &Contract, call: &mut Call) -> Result<bool, Error> {
    let is_carried = call.message().is_carried;
    if !is_carried {
        check_direction(contract, call)?;
    }
    let inner = &mut *call.context.inner;
    let (exchange, message) = (&*inner.peer.exchange, &mut inner.message);
    if !message.params.is_object() {
        return Err(Error::invalid("params must be a JSON object"));
    }
    let stream = exchange.stream();
    let open = stream.filter(|(exchange, _)| exchange.is_open()).map(|(_, request)| request);
    let progress_token = open.and_then(|request| request.progress_token.as_ref());

    if let ExchangeKind::SentNotification { cancels: Some(id), .. } = &exchange.kind {
        message.params.set("requestId", id.clone());
    } else if message.is::<Progress>() && stream.is_some() {
        let Some(token) = progress_token else {
            // Over HTTP, the progress that we carry may come by another stream than its result.
            let own = stream.and_then(|(_, request)| request.progress_token.as_ref());
            let is_late = is_carried && own == message.params.get(&key::PROGRESS_TOKEN);
            return Ok(is_late && exchange.peer.revision.has_handshake());
        };
        if open.is_some_and(|request| !request.progress.advance(&message.params["progress"])) {
            return Ok(false);
        }
        *message.params.slot(&key::PROGRESS_TOKEN) = token.clone();
    } else if message.is::<Log>()
        && !is_carried
        && !is_level_wanted(exchange, open, &message.params["level"])
    {
        return Ok(false);
    } else if let Some(token) = progress_token.filter(|token| asks_for_marks(token))
        && open.is_some_and(|request| request.outbox.is_none())
    {
        message.params.stamp(&key::PROGRESS_TOKEN, token.clone());
    }
    if !exchange.endpoint.side.may_initiate(exchange.peer.revision) {
        // It also notes an acknowledgement's filter, so it runs for a carried message too.
        check_stream(exchange, message)
            .or_else(|error| if is_carried { Ok(()) } else { Err(error) })?;
    }
    if let Some((_, request)) = stream {
        answer::stamp_subscription(request, &mut message.params);
    }
    Ok(true)
}

fn asks_for_marks(progress_token: &Payload) -> bool {
    progress_token.as_str().is_some_and(|token| token.starts_with(STREAM_TOKEN_PREFIX))
}

/// A session has one log level. A stateless request brings its own, or gets no logs.
fn is_level_wanted(log: &Exchange, request: Option<&ReceivedRequest>, level: &Payload) -> bool {
    let least = match log.connection_state().filter(|_| log.peer.revision.has_handshake()) {
        Some(session) => Some(session.log_level.load(Ordering::Relaxed)),
        None => request.and_then(|request| request.log_level),
    };
    least.is_some() && core::severity(level) >= least
}

/// On 2026-07-28 a server's notification needs an open stream, and the right one.
fn check_stream(exchange: &Exchange, message: &Message) -> Result<(), Error> {
    let refuse = |cause: &str| Err(Error::not_allowed(format!("`{}` {cause}", message.method())));
    let Some((stream, request)) = exchange.stream() else {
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
    match (stream.method == Listen::METHOD, request.filter.get()) {
        (false, _) if is_gated || is_acknowledgement || message.is::<Cancelled>() => {
            refuse("travels only on a listen stream; publish it with a `Notifier`")
        }
        (false, _) => Ok(()),
        (true, None) if is_acknowledgement => {
            let filter = Filter::new(&message.params["notifications"], keys);
            let _ = request.filter.set(Box::new(filter));
            Ok(())
        }
        (true, Some(filter)) if filter.admits(message) => Ok(()),
        // A provider agreed to a key that we do not know, so we cannot tell which methods it allows.
        (true, Some(filter))
            if filter.has_foreign_key && !is_gated && core::find(message.method()).is_none() =>
        {
            Ok(())
        }
        (true, _) => refuse("is not what this listener asked for"),
    }
}
