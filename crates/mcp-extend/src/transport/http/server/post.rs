//! One posted message, in either era.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode, request::Parts};
use http_body_util::BodyExt;
use tokio::time::timeout;
use tracing::Instrument;

use super::{
    Outcome, Rejection, Shared,
    body::{self, Events},
    checks,
    session::Session,
};
use crate::{
    base::{BoxError, Caller, Error, Reason, code, key, task},
    call::{Framing, Origin, Outbox},
    engine::{Admitted, Answered, Received, Source, receive},
    protocol::{
        Message, Revision,
        frame::{Answer, Frame, too_large},
        headers,
        method::Initialize,
    },
    transport::http::{EVENTS, JSON, has_content_type},
};

pub(super) async fn handle<B>(shared: &Arc<Shared>, mut parts: Parts, body: B) -> Outcome
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    if !has_content_type(&parts.headers, JSON) {
        return Err(Rejection::invalid(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("Content-Type must be {JSON}"),
        ));
    }
    checks::accepts(&parts.headers, &[JSON, EVENTS])?;
    let (frame, size) = {
        let bytes = read(shared, body).await?;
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
        socket: None,
    };

    // The body says which era it is of; where it does not, the headers do.
    let stated = match &frame {
        Frame::Request(_, message) | Frame::Notification(message) => {
            message.meta().get(&key::VERSION)
        }
        _ => None,
    };
    let is_handshake = |version: Option<&str>| {
        version.and_then(Revision::find).is_some_and(Revision::has_handshake)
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
        Frame::Request(_, message) if may_have_session && message.is::<Initialize>() => {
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
        Frame::Batch(_) | Frame::Response(..) | Frame::Empty(_) => None,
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

async fn read<B>(shared: &Shared, body: B) -> Result<Vec<u8>, Rejection>
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let limits = &shared.server.endpoint().limits;
    let (mut body, mut bytes) = (Box::pin(body), Vec::new());
    let collect = async {
        while body.size_hint().lower().saturating_add(bytes.len() as u64)
            <= limits.message_size as u64
        {
            let Some(frame) = body.frame().await else { return Ok(true) };
            if let Ok(data) = frame.map_err(Into::into)?.into_data() {
                bytes.reserve(data.remaining());
                bytes.put(data);
            }
        }
        Ok::<_, BoxError>(false)
    };
    match timeout(shared.read_timeout, collect).await {
        Ok(Ok(true)) => Ok(bytes),
        Ok(Ok(false)) => {
            // A client that is cut off while it writes may never read the refusal.
            tokio::spawn(timeout(limits.stall_timeout, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
            Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, too_large(limits.message_size)))
        }
        Ok(Err(cause)) => Err(Rejection::invalid(
            StatusCode::BAD_REQUEST,
            format!("The body could not be read: {cause}"),
        )),
        Err(_) => {
            Err(Rejection::invalid(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive"))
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
    if parts.headers.contains_key(&headers::METHOD) {
        headers::mirrors_text(&parts.headers, &headers::METHOD, message.method())?;
    }
    Ok(())
}

async fn initialize(shared: &Shared, request: Admitted, session: Arc<Session>) -> Outcome {
    task::hand_off().await;
    let mut answered = request.run().await;
    answered.finish(|_| {});
    let mut response = body::message(StatusCode::OK, answered.response());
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
) -> http::Response<super::ResponseBody> {
    let (exchange, is_stateless) = (request.call.exchange().clone(), session.is_none());
    task::hand_off().await;
    let mut answering = Box::pin(answer(request, outbox.clone(), session));
    let whole = |answered: Answered| {
        let status = if is_stateless { status(&answered.answer) } else { StatusCode::OK };
        body::message(status, answered.response())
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

/// Runs the request. Its answer ends its stream if that has begun, and is given back if not.
async fn answer(
    request: Admitted,
    outbox: Arc<Outbox>,
    session: Option<Arc<Session>>,
) -> Option<Answered> {
    let mut answered = request.run().await;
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
