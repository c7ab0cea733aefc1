//! One posted message, in either era.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode, request::Parts};
use http_body_util::BodyExt;
use rmcp::model::RequestId;
use tokio::{sync::oneshot, time::timeout};
use tracing::Instrument;

use super::{
    Outcome, Refusal, Shared,
    body::{self, Events},
    checks,
    session::Session,
};
use crate::{
    BoxError, Caller, Error, Message, Reason, Revision, code,
    engine::{
        Connection, Framing, Origin, Outbox,
        batch::Batch,
        delivery,
        incoming::{Admitted, Arrival},
        start_now,
    },
    method::Initialize,
    payload::key,
    protocol::{
        frame::{Answer, Frame, Outbound, not_an_object, too_large},
        headers,
    },
    transport::http::{EVENTS, JSON, has_content_type},
};

pub(super) async fn handle<B>(shared: &Arc<Shared>, mut parts: Parts, body: B) -> Outcome
where
    B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    if !has_content_type(&parts.headers, JSON) {
        return Err(Refusal::invalid(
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
        && shared
            .server
            .endpoint()
            .table(Revision::LATEST)
            .routes(message.method())
            .contract()
            .rules
            .long_lived
    {
        detach(&mut parts);
    }
    let parts = Arc::new(parts);
    let origin =
        Origin { caller: parts.extensions.get::<Caller>().cloned(), http: Some(parts.clone()) };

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

    match frame {
        Frame::Refused(id, error) => Err(Refusal::of_message(id, error)),
        Frame::Ignored(_) => Ok(body::empty(StatusCode::BAD_REQUEST)),
        Frame::Request(id, message) if may_have_session && message.is::<Initialize>() => {
            Box::pin(initialize(shared, origin, id, message)).await
        }
        frame if has_session => {
            Box::pin(in_session(shared, shared.sessions.find(shared, &parts)?, origin, frame, size))
                .await
        }
        Frame::Request(id, message) => {
            let outbox = new_outbox(shared);
            let admit = || {
                check_version(shared, &parts, &message)?;
                let mut request =
                    arrival(shared, None, origin, Some(&outbox)).request(id.clone(), message)?;
                checks::routing_headers(&mut request.call).map(|()| request)
            };
            let request = admit().map_err(|error| Refusal::of_message(Some(id), error))?;
            Ok(respond(shared, request, outbox, None).await)
        }
        Frame::Notification(message) => Box::pin(notify(shared, &parts, origin, message)).await,
        Frame::Batch(_) => Err(Refusal::of_message(None, not_an_object())),
        Frame::Response(..) => Err(Refusal::invalid(
            StatusCode::BAD_REQUEST,
            "Invalid request: a response needs a session",
        )),
    }
}

async fn read<B>(shared: &Shared, body: B) -> Result<Vec<u8>, Refusal>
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
            Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large(limits.message_size)))
        }
        Ok(Err(cause)) => Err(Refusal::invalid(
            StatusCode::BAD_REQUEST,
            format!("The body could not be read: {cause}"),
        )),
        Err(_) => {
            Err(Refusal::invalid(StatusCode::REQUEST_TIMEOUT, "The body took too long to arrive"))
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

fn new_outbox(shared: &Shared) -> Arc<Outbox> {
    Arc::new(Outbox::new(Framing::Events, shared.server.endpoint().limits.write_buffer))
}

fn arrival<'a>(
    shared: &'a Shared,
    connection: Option<&'a Arc<Connection>>,
    origin: Origin,
    outbox: Option<&Arc<Outbox>>,
) -> Arrival<'a> {
    Arrival { endpoint: shared.server.endpoint(), connection, origin, outbox: outbox.cloned() }
}

fn check_version(shared: &Shared, parts: &Parts, message: &Message) -> Result<(), Error> {
    match message.meta()[&*key::VERSION].as_str() {
        Some(stated) => headers::mirrors_text(&parts.headers, &headers::VERSION, &stated),
        None => super::session::header_revision(shared, parts).map(drop),
    }
}

/// A stateless notification is accepted once it is handled, which keeps a client's in order.
async fn notify(shared: &Shared, parts: &Parts, origin: Origin, message: Message) -> Outcome {
    let admit = || {
        let revision = super::session::header_revision(shared, parts)?;
        if revision
            .or(shared.server.endpoint().revisions.latest())
            .is_some_and(Revision::has_handshake)
        {
            return Err(Error::invalid_request(
                "Invalid request: this protocol version needs an Mcp-Session-Id",
            ));
        }
        if parts.headers.contains_key(&headers::METHOD) {
            headers::mirrors_text(&parts.headers, &headers::METHOD, message.method())?;
        }
        delivery::admit_notification(
            arrival(shared, None, origin, None).notification(message, None),
        )
    };
    let handling = admit().map_err(|error| Refusal::of_message(None, error))?;
    // In a task of its own if need be, so that a client that hangs up does not cut it short.
    let (done, handled) = oneshot::channel::<()>();
    start_now(async {
        handling.await;
        drop(done);
    });
    let _ = handled.await;
    Ok(body::empty(StatusCode::ACCEPTED))
}

async fn initialize(
    shared: &Arc<Shared>,
    origin: Origin,
    id: RequestId,
    message: Message,
) -> Outcome {
    let session = Session::new(shared, origin.caller.clone());
    let refuse = |error| Refusal::of_message(Some(id.clone()), error);
    let request = arrival(shared, Some(&session.connection), origin, None)
        .request(id.clone(), message)
        .map_err(refuse)?;
    let (answer, _slot) = request.answer().await;
    let mut response = body::json(StatusCode::OK, Some(&id), &answer);
    if answer.is_ok() {
        response
            .headers_mut()
            .insert(&headers::SESSION, shared.sessions.keep(shared, session).map_err(refuse)?);
    }
    Ok(response)
}

async fn in_session(
    shared: &Shared,
    session: Arc<Session>,
    origin: Origin,
    frame: Frame,
    size: usize,
) -> Outcome {
    let connection = &session.connection;
    if let Frame::Batch(messages) = &frame {
        let batch = Batch::receive(connection, messages, &origin)
            .await
            .map_err(|error| Refusal::of_message(None, error))?;
        let (whole, answered) = oneshot::channel();
        start_now(batch.answer(async |answers| drop(whole.send(answers))));
        return Ok(match answered.await {
            Ok(answers) => body::message(StatusCode::OK, Outbound::Batch(&answers)),
            Err(_) => body::empty(StatusCode::ACCEPTED),
        });
    }
    let Frame::Request(id, message) = frame else {
        connection.receive(frame, size, &origin).await;
        return Ok(body::empty(StatusCode::ACCEPTED));
    };
    let outbox = new_outbox(shared);
    let request =
        arrival(shared, Some(connection), origin, Some(&outbox)).request(id.clone(), message);
    let request = request
        .and_then(|request| connection.register(request))
        .map_err(|error| Refusal::of_message(Some(id), error))?;
    Ok(respond(shared, request, outbox, Some(session.clone())).await)
}

/// Answers with one JSON object, unless the request sends something first or takes its time.
async fn respond(
    shared: &Shared,
    request: Admitted,
    outbox: Arc<Outbox>,
    session: Option<Arc<Session>>,
) -> http::Response<super::ResponseBody> {
    let (exchange, is_stateless) = (request.exchange.clone(), session.is_none());
    let mut answering = Box::pin(answer(request, outbox.clone(), session));
    let whole = |answer: Answer| {
        let status = if is_stateless { status(&answer) } else { StatusCode::OK };
        body::json(status, exchange.id.as_ref(), &answer)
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
) -> Option<Answer> {
    let exchange = request.exchange.clone();
    let (answer, slot) = request.answer().await;
    drop(slot);
    let mut whole = None;
    let finish = || match outbox.close_if_unused() {
        true => whole = Some(answer),
        false => drop(outbox.push(Outbound::Response(exchange.id.as_ref(), &answer))),
    };
    match &session {
        Some(session) => {
            session.touch();
            session.connection.unregister(&exchange, finish);
        }
        None => finish(),
    }
    outbox.close();
    whole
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
