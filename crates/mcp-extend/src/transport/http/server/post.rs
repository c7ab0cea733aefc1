//! One posted message, in either era.

use std::{pin::pin, sync::Arc, time::SystemTime};

use futures_util::FutureExt;
use http::{HeaderValue, StatusCode, request::Parts};
use tracing::Instrument;

use super::{
    Outcome, Rejection, RequestBody, ResponseBody, Shared, auth,
    body::{self, Events},
    checks,
    handle::apply_status,
    read,
    session::Session,
    socket::Socket,
};
use crate::{
    base::{Caller, Error, Reason, code, key, task},
    call::{Framing, Origin, Outbox},
    engine::{Admitted, Answered, Received, Source, receive},
    protocol::{
        Message, Revision,
        frame::{Answer, Frame},
        headers,
        method::Initialize,
    },
    transport::http::{EVENTS, JSON, has_content_type},
};

pub(super) async fn handle(
    shared: &Arc<Shared>,
    mut parts: Parts,
    body: impl RequestBody,
    socket: &Socket,
) -> Outcome {
    if !has_content_type(&parts.headers, JSON) {
        return Err(Rejection::invalid(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("Content-Type must be {JSON}"),
        ));
    }
    checks::accepts(&parts.headers, &[JSON, EVENTS])?;
    let (frame, size) = {
        let (bytes, _memory) = read::body(
            shared,
            body,
            &shared.sessions.tenant(&parts).unwrap_or_else(|| socket.tenant(&parts)),
        )
        .await?;
        (Frame::parse(&bytes, shared.server.endpoint().limits.nesting), bytes.len())
    };
    if let Frame::Request(_, message) = &frame
        && shared.server.endpoint().contract(Revision::LATEST, message.method()).rules.long_lived
    {
        detach(&mut parts);
    }
    let parts = Arc::new(parts);
    let origin = Origin {
        caller: parts.extensions.get::<Caller>().cloned(),
        http: Some(parts.clone()),
        socket: socket.id,
    };

    // The body says which era it is of; where it does not, the headers do.
    let stated = match &frame {
        Frame::Request(_, message) | Frame::Notification(message) => {
            message.meta().get(&key::VERSION)
        }
        _ => None,
    };
    let may_have_session = stated.is_none_or(|version| is_handshake(version.as_str().as_deref()));
    let has_session = may_have_session
        && parts.headers.contains_key(&headers::SESSION)
        && parts
            .headers
            .get(&headers::VERSION)
            .is_none_or(|version| version != Revision::LATEST.as_str());

    let session = match &frame {
        Frame::Ignored(_) => return Ok(body::empty(StatusCode::BAD_REQUEST)),
        Frame::Refused(..) => None,
        Frame::Request(id, message) if may_have_session && message.is::<Initialize>() => {
            check_initialize(&parts, message)
                .map_err(|error| Rejection::of_message(Some(id.clone()), error))?;
            Some(Session::new(shared, origin.caller.clone()))
        }
        _ if has_session => Some(shared.sessions.find(shared, &parts)?),
        Frame::Request(id, message) => {
            check_version(shared, &parts, message)
                .map_err(|error| Rejection::of_message(Some(id.clone()), error))?;
            None
        }
        Frame::Notification(message) => {
            check_stateless_notification(shared, &parts, message)
                .map_err(|error| Rejection::of_message(None, error))?;
            None
        }
        Frame::Batch(_) | Frame::Response(..) | Frame::Responses(_) | Frame::Empty(_) => None,
    };

    let outbox =
        Arc::new(Outbox::new(Framing::Events, shared.server.endpoint().limits.write_buffer));
    let connection = session.as_ref().map(|session| &session.connection);
    let source = Source::new(shared.server.endpoint(), connection, origin);
    let is_initialize = matches!(&frame, Frame::Request(_, message) if message.is::<Initialize>());
    // The answer to `initialize` has the session's id in its head, so nothing can be streamed before it.
    let source = Source { outbox: (!is_initialize).then(|| outbox.clone()), ..source };
    match (receive(source, frame, size).await, session) {
        (Received::Nothing, _) => Ok(body::empty(StatusCode::ACCEPTED)),
        (Received::Refused(id, error), _) => Err(Rejection::of_message(id, error)),
        (Received::Batch(batch), _) => Ok(match Box::pin(batch.run()).await {
            Some(answers) => body::message(StatusCode::OK, answers.response()),
            None => body::empty(StatusCode::ACCEPTED),
        }),
        (Received::Request(request), Some(session)) if is_initialize => {
            Box::pin(initialize(shared, request, session)).await
        }
        (Received::Request(request), session) => {
            if session.is_none() {
                checks::routing_headers(&shared.server, &request.call)
                    .map_err(|error| Rejection::of_message(request.call.id().cloned(), error))?;
            }
            Ok(respond(shared, request, outbox, session).await)
        }
    }
}

/// Header values are slices of the connection's read buffer, which a long-lived request would pin.
fn detach(parts: &mut Parts) {
    for value in parts.headers.values_mut() {
        let mut copy = HeaderValue::from_bytes(value.as_bytes()).expect("it is a header value");
        copy.set_sensitive(value.is_sensitive());
        *value = copy;
    }
    if let Ok(uri) = parts.uri.to_string().parse() {
        parts.uri = uri;
    }
}

fn check_version(shared: &Shared, parts: &Parts, message: &Message) -> Result<(), Error> {
    match message.meta()[&*key::VERSION].as_str() {
        Some(stated) => headers::mirrors_text(&parts.headers, &headers::VERSION, &stated),
        None => super::session::header_revision(shared, parts).map(drop),
    }
}

/// A handshake client need not send the headers that mirror a body, but one that it sends must agree.
/// Only a version header that names another handshake version is let be, since many clients send one.
fn check_initialize(parts: &Parts, message: &Message) -> Result<(), Error> {
    let version = parts.headers.get(&headers::VERSION);
    if version.is_some_and(|version| !is_handshake(version.to_str().ok()))
        && let Some(requested) = message.params()["protocolVersion"].as_str()
    {
        headers::mirrors_text(&parts.headers, &headers::VERSION, &requested)?;
    }
    check_method_if_given(parts, message)
}

fn is_handshake(version: Option<&str>) -> bool {
    version.and_then(Revision::find).is_some_and(Revision::has_handshake)
}

fn check_method_if_given(parts: &Parts, message: &Message) -> Result<(), Error> {
    if !parts.headers.contains_key(&headers::METHOD) {
        return Ok(());
    }
    headers::mirrors_text(&parts.headers, &headers::METHOD, message.method())
}

fn check_stateless_notification(
    shared: &Shared,
    parts: &Parts,
    message: &Message,
) -> Result<(), Error> {
    let revision = super::session::header_revision(shared, parts)?;
    if revision.or(shared.server.endpoint().revisions.latest()).is_some_and(Revision::has_handshake)
    {
        return Err(Error::invalid_request(
            "Invalid request: this protocol version needs an Mcp-Session-Id",
        ));
    }
    check_method_if_given(parts, message)
}

async fn initialize(shared: &Shared, request: Admitted, session: Arc<Session>) -> Outcome {
    task::hand_off().await;
    let mut answered = request.run().await;
    answered.finish(|_| {});
    let mut response = whole(shared, StatusCode::OK, &answered);
    if answered.answer.is_ok() {
        let reject = |error| Rejection::of_message(answered.exchange.id().cloned(), error);
        let id = shared.sessions.keep(shared, session).map_err(reject)?;
        response.headers_mut().insert(&headers::SESSION, id);
    }
    Ok(response)
}

/// Answers with one JSON object, unless the request sends something first or takes its time.
async fn respond(
    shared: &Shared,
    request: Admitted,
    outbox: Arc<Outbox>,
    session: Option<Arc<Session>>,
) -> http::Response<ResponseBody> {
    let (exchange, is_stateless) = (request.call.exchange().clone(), session.is_none());
    task::hand_off().await;
    let mut answering = Box::pin(answer(request, outbox.clone(), session));
    let whole = |answered: Answered| {
        let status = if is_stateless { status(&answered.answer) } else { StatusCode::OK };
        whole(shared, status, &answered)
    };
    let answering = match answering.as_mut().now_or_never() {
        Some(Some(answer)) => return whole(answer),
        Some(None) => None,
        None => Some(tokio::spawn(answering.in_current_span())),
    };
    // In a session a dropped stream cancels nothing.
    let hang_up = is_stateless.then(|| exchange.cancellation.on_drop(Reason::Disconnected));
    let mut events = Events::new(shared, outbox, hang_up, exchange.clone());
    if !events.start().await
        && let Some(answering) = answering
        && let Ok(Some(answer)) = answering.await
    {
        return whole(answer);
    }
    events.into_response()
}

fn whole(shared: &Shared, status: StatusCode, answered: &Answered) -> http::Response<ResponseBody> {
    let mut response = body::message(status, answered.response());
    if let Some(error) = &answered.http_error {
        apply_status(shared, error, answered.exchange.origin.caller.as_ref(), &mut response);
    }
    response
}

/// Runs a long-lived request, and ends it when its caller's rights do.
async fn run_until(expiry: SystemTime, request: Admitted) -> Answered {
    let cancellation = request.call.cancellation().clone();
    let mut running = pin!(request.run());
    tokio::select! {
        answered = &mut running => return answered,
        () = auth::sleep_until(expiry) => cancellation.cancel(Reason::Expired),
    }
    running.await
}

/// Runs the request. Its answer ends its stream if that has begun, and is given back if not.
async fn answer(
    request: Admitted,
    outbox: Arc<Outbox>,
    session: Option<Arc<Session>>,
) -> Option<Answered> {
    let mut answered = match request.call.caller().and_then(Caller::expiry) {
        Some(expiry) if request.call.is_long_lived() => Box::pin(run_until(expiry, request)).await,
        _ => request.run().await,
    };
    if let Some(session) = session {
        session.touch();
    }
    let is_whole = answered.finish(|answered| {
        let is_whole = outbox.close_if_unused();
        if !is_whole {
            let _ = outbox.push(answered.response());
        }
        is_whole
    });
    outbox.close();
    (is_whole == Some(true)).then_some(answered)
}

fn status(answer: &Answer) -> StatusCode {
    match answer.as_ref().err().and_then(|error| error["code"].as_i64()?.try_into().ok()) {
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}
