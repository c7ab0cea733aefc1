//! One posted message, in either era.

use std::sync::Arc;

use http::{HeaderValue, StatusCode, request::Parts};

use super::{
    Outcome, Rejection, SendBody, Shared, body, checks, read,
    respond::{respond, whole},
    sender::Sender,
    session::Session,
};
use crate::{
    base::{Error, Payload, key, task},
    call::{Channel, Framing, Origin, Outbox},
    engine::{Admitted, Received, Source, receive},
    protocol::{Message, Revision, frame::Frame, headers, method::Initialize},
    transport::http::{EVENTS, JSON, has_content_type},
};

pub(super) async fn handle(
    shared: &Arc<Shared>,
    mut parts: Parts,
    body: impl SendBody,
    sender: &Sender,
) -> Outcome {
    if !has_content_type(&parts.headers, JSON) {
        return Err(Rejection::invalid(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("Content-Type must be {JSON}"),
        ));
    }
    checks::accepts(&parts.headers, &[JSON, EVENTS])?;
    let (frame, size) = {
        let (bytes, _memory) = read::body(shared, body, sender).await?;
        (Frame::parse(&bytes, shared.server.endpoint().limits.nesting), bytes.len())
    };
    if let Frame::Request(_, message) = &frame
        && shared.server.endpoint().contract(Revision::LATEST, message.method()).rules.long_lived
    {
        detach(&mut parts);
    }
    let parts = Arc::new(parts);
    let origin = Origin {
        caller: sender.caller.clone(),
        http: Some(parts.clone()),
        socket: sender.socket.id,
        machine: sender.socket.machine(),
    };

    // The body says which era it is of; where it does not, the headers do.
    let stated = match &frame {
        Frame::Request(_, message) | Frame::Notification(message) => {
            message.meta().get(&key::VERSION)
        }
        _ => None,
    };
    let may_have_session = stated.is_none_or(|version| is_handshake(version.as_str().as_deref()));
    let is_of_handshake_era = || {
        let version = parts.headers.get(&headers::VERSION);
        may_have_session && version.is_none_or(|version| version != Revision::LATEST.as_str())
    };

    let session = match &frame {
        Frame::Ignored(_) => return Ok(body::empty(StatusCode::BAD_REQUEST)),
        Frame::Refused(..) => None,
        Frame::Request(id, message) if may_have_session && message.is::<Initialize>() => {
            check_initialize(&parts, message)
                .map_err(|error| Rejection::of_message(Some(id.clone()), error))?;
            Some(Session::new(shared, &origin))
        }
        _ if !shared.keeps_sessions && shared.speaks_handshake() && is_of_handshake_era() => {
            let session = Session::transient(shared, &origin, &parts);
            Some(session.map_err(|error| Rejection::of_message(None, error))?)
        }
        _ if is_of_handshake_era() && parts.headers.contains_key(&headers::SESSION) => {
            Some(shared.sessions.find(shared, &parts)?)
        }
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
        (Received::Nothing, Some(session)) if !shared.keeps_sessions => {
            session.connection.caught_up().await;
            Ok(body::empty(StatusCode::ACCEPTED))
        }
        (Received::Nothing, _) => Ok(body::empty(StatusCode::ACCEPTED)),
        (Received::Refused(id, error), _) => Err(Rejection::of_message(id, error)),
        (Received::Batch(batch), session) => {
            let _attendance = session.as_ref().map(|session| session.attend());
            Ok(match Box::pin(batch.run()).await {
                Some(answers) => body::message(StatusCode::OK, answers.response()),
                None => body::empty(StatusCode::ACCEPTED),
            })
        }
        (Received::Request(request), Some(session)) if is_initialize => {
            Box::pin(initialize(shared, request, session, size)).await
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
/// Only a version header that names another handshake version is accepted, since many clients send one.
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

async fn initialize(
    shared: &Shared,
    request: Admitted,
    session: Arc<Session>,
    size: usize,
) -> Outcome {
    task::hand_off().await;
    let mut answered = request.run().await;
    answered.finish(|_| {});
    if let (Ok(result), false) = (&mut answered.answer, shared.keeps_sessions) {
        withdraw_announcements(result);
    }
    let mut response = whole(shared, StatusCode::OK, &answered);
    if answered.answer.is_ok() && shared.keeps_sessions {
        let reject = |error| Rejection::of_message(answered.exchange.id().cloned(), error);
        // From here on the session counts the request.
        answered.memory = [None, None];
        let id = shared.sessions.keep(shared, session, size).map_err(reject)?;
        response.headers_mut().insert(&headers::SESSION, id);
    }
    Ok(response)
}

/// Without a session there is no stream for changes, so the result of `initialize` promises none.
fn withdraw_announcements(result: &mut Payload) {
    for name in ["tools", "prompts", "resources"] {
        if let Some(capability) = result.entry("capabilities").get_mut(name) {
            capability.remove("listChanged");
            capability.remove("subscribe");
        }
    }
}
