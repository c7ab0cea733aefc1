//! A client's messages as HTTP requests, in either era.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
};
use reqwest::{Response, Url};
use rmcp::model::RequestId;
use tokio::time;

use super::{
    body,
    mirrors::Mirrors,
    response::{ResponseReader, Unanswered},
    session::{ClientSession, Renewing, is_forgotten},
    sse,
    web::{HttpRequest, SendError, WebClient},
};
use crate::{
    base::{Error, ErrorKind, Payload, Reason, code, lock},
    call::{Attempt, Call},
    engine::{Connection, Post, Posted},
    protocol::{
        Kind, Message, Revision,
        frame::Outbound,
        headers,
        method::{CallTool, Cancelled, Discover, Initialize, Initialized, ListTools},
    },
    transport::{
        http::{BOTH, JSON},
        is_transient,
    },
};

/// How often `server/discover` is repeated while the server cannot answer just now.
const DISCOVER_RETRIES: u32 = 3;
/// How often a stateless request is made again because its response broke off.
const REISSUES: usize = 2;

pub(crate) struct HttpLink {
    pub(super) web: WebClient,
    pub(super) session: ClientSession,
    /// Where messages are posted, once the server is known to speak HTTP+SSE.
    pub(super) sse_endpoint: OnceLock<Url>,
    /// `server/discover` was refused even after a sign-in, so the `initialize` that follows must not
    /// ask a person to sign in again.
    discover_refusal: Mutex<Option<Error>>,
    mirrors: Mirrors,
}

pub(super) fn revision_of(connection: &Connection) -> Revision {
    connection.state.peer().map_or(Revision::LATEST, |peer| peer.revision)
}

/// The headers that name a request's protocol version and session.
pub(super) fn protocol_headers(revision: Revision, session: Option<HeaderValue>) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(10);
    headers.insert(&headers::VERSION, HeaderValue::from_static(revision.as_str()));
    if let Some(session) = session {
        headers.insert(&headers::SESSION, session);
    }
    headers
}

impl HttpLink {
    pub(super) fn new(web: WebClient) -> Self {
        let (session, sse_endpoint, discover_refusal, mirrors) = Default::default();
        Self { web, session, sse_endpoint, discover_refusal, mirrors }
    }

    fn post_request(&self, mut headers: HeaderMap, message: Outbound<'_>) -> HttpRequest<'_> {
        headers.insert(ACCEPT, HeaderValue::from_static(BOTH));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        let url = self.sse_endpoint.get().unwrap_or(&self.web.url);
        HttpRequest {
            method: Method::POST,
            url,
            headers,
            body: Some(message.to_bytes()),
            can_sign_in: true,
        }
    }

    fn prepare(&self, call: &Call, id: Option<&RequestId>) -> Result<HttpRequest<'_>, Error> {
        let mut headers = if call.is::<Initialize>() {
            // No version is agreed yet, and older servers refuse a header that names a newer one.
            HeaderMap::new()
        } else if call.revision().has_handshake() {
            protocol_headers(call.revision(), self.session.id_for(call))
        } else {
            protocol_headers(call.revision(), None)
        };
        if let Some(extra) = call.extensions().get::<HeaderMap>() {
            headers.extend(extra.clone());
        }
        if !(call.revision().has_handshake() || call.is::<Initialize>()) {
            self.mirrors.write(call, &mut headers)?;
        }
        let mut request = self.post_request(headers, Outbound::Message(id, call.message()));
        if call.is::<Initialize>() {
            request.can_sign_in = lock(&self.discover_refusal).take().is_none();
        }
        Ok(request)
    }

    /// Posts a call's message, and gives a successful response. If the server has forgotten the
    /// session, it posts the message again in a new one.
    async fn post(
        &self,
        connection: &Arc<Connection>,
        call: &Call,
        id: Option<&RequestId>,
    ) -> Result<Response, SendError> {
        let mut can_renew = !(call.is::<Initialized>() || call.is::<Cancelled>());
        loop {
            let request = self.prepare(call, id)?;
            let response = match call.is::<Discover>() {
                true => Box::pin(self.send_discover(connection, &request)).await?,
                false => self.web.send(connection, &request).await?,
            };
            let session = request.headers.get(&headers::SESSION);
            if response.status().is_success() {
                self.session.read_id(call, session, response.headers());
                return Ok(response);
            }
            let error = Box::pin(self.web.failure(response, &connection.endpoint.limits)).await;
            can_renew &= call.extensions().get::<Renewing>().is_none() && is_forgotten(&error);
            match session {
                Some(session) if can_renew => Box::pin(self.renew(connection, session)).await?,
                _ => return Err(error.into()),
            }
            can_renew = false;
        }
    }

    /// A failure of `server/discover` can lead to an older version, so a transient one is retried.
    async fn send_discover(
        &self,
        connection: &Connection,
        request: &HttpRequest<'_>,
    ) -> Result<Response, Error> {
        let (patience, mut retries) = (connection.endpoint.limits.probe_timeout, 0);
        loop {
            let (outcome, asked) = match self.web.send(connection, request).await {
                Ok(response) if is_transient(response.status()) => {
                    // A lasting 500 leads to an older version, so one is never taken for lasting.
                    let is_binding = response.status() != StatusCode::INTERNAL_SERVER_ERROR;
                    let asked =
                        retry_after(&response).filter(|asked| is_binding || *asked <= patience);
                    (Ok(response), asked)
                }
                // Some servers hang up on a method that they do not know, so this is no outage.
                Err(SendError::HungUp(error)) => (Err(Error::invalid(error.to_string())), None),
                outcome => return Ok(outcome?),
            };
            let delay = asked.unwrap_or(Duration::from_millis(200 << retries));
            if retries == DISCOVER_RETRIES || delay > patience {
                return outcome;
            }
            drop(outcome);
            time::sleep(delay).await;
            retries += 1;
        }
    }

    /// Sends a request and reads its response, with all that the era allows if that breaks off.
    async fn round_trip(
        &self,
        connection: &Arc<Connection>,
        call: &Call,
        attempt: &Arc<Attempt>,
    ) -> Result<Payload, Error> {
        let mut reader = ResponseReader::new(self, connection, attempt);
        let is_long_lived = call.exchange().sent().is_some_and(|request| request.long_lived);
        let mut reissues = 0;
        loop {
            let read = match self.post(connection, call, Some(&reader.id)).await {
                Ok(response) if self.answers_elsewhere(&response) => {
                    return Box::pin(self.await_get_stream(connection, response)).await;
                }
                Ok(response) => reader.read(response).await,
                Err(SendError::HungUp(error)) => Err(Unanswered::Broken(error)),
                Err(SendError::Other(error)) => return Err(error),
            };
            match read {
                Ok(outcome) => return outcome,
                // The owner of a long-lived stream must learn that it may have missed messages.
                Err(Unanswered::Broken(_))
                    if !call.revision().has_handshake()
                        && !is_long_lived
                        && reissues < REISSUES =>
                {
                    reissues += 1;
                    reader.id = connection.state.next_request_id();
                }
                Err(Unanswered::Endpoint) => {
                    let error = Error::transport("the server speaks only the HTTP+SSE transport");
                    return Err(error.with_status(StatusCode::METHOD_NOT_ALLOWED));
                }
                Err(Unanswered::Broken(error) | Unanswered::Unusable(error)) => {
                    // In a session, a closed stream does not tell the server to stop.
                    attempt.fail(error.clone(), Reason::Disconnected);
                    return Err(error);
                }
            }
        }
    }

    /// Whether the answer to the request is to come on the GET stream.
    fn answers_elsewhere(&self, response: &Response) -> bool {
        self.sse_endpoint.get().is_some()
            || (response.status() == StatusCode::ACCEPTED && self.session.get_stream().is_some())
    }

    /// Waits while the reader of the GET stream can still end this call.
    async fn await_get_stream(
        &self,
        connection: &Connection,
        response: Response,
    ) -> Result<Payload, Error> {
        discard(response, connection).await;
        if self.sse_endpoint.get().is_some() {
            return std::future::pending().await;
        }
        if let Some(stream_ended) = self.session.get_stream() {
            stream_ended.cancelled().await;
        }
        Err(Error::invalid(
            "the server answered HTTP 202, but has no stream to send the response on",
        ))
    }

    /// Posts `initialize`, and falls back to HTTP+SSE if the server has no Streamable HTTP.
    async fn initialize(
        &self,
        connection: &Arc<Connection>,
        call: &Call,
        attempt: &Arc<Attempt>,
    ) -> Result<Payload, Error> {
        let is_first =
            self.sse_endpoint.get().is_none() && call.extensions().get::<Renewing>().is_none();
        let refusal = lock(&self.discover_refusal).clone();
        match self.round_trip(connection, call, attempt).await {
            // The first error says why a sign-in failed. A proxy passes the two requests on
            // separately, so only the link has seen both.
            Err(error) if error.kind() == ErrorKind::Unauthorized => Err(refusal.unwrap_or(error)),
            Err(error) if is_first && sse::should_try(&error) => {
                self.open_sse(connection, error).await?;
                self.round_trip(connection, call, attempt).await
            }
            outcome => outcome,
        }
    }

    async fn stateless_request(
        &self,
        connection: &Arc<Connection>,
        call: &Call,
        attempt: &Arc<Attempt>,
    ) -> Result<Payload, Error> {
        let mut outcome = self.round_trip(connection, call, attempt).await;
        // A tool's mirrored arguments are known only from its definition. If it has none, the
        // mismatch is about something else, and would only be repeated.
        if outcome.as_ref().is_err_and(|error| error.code() == code::HEADER_MISMATCH)
            && call.is::<CallTool>()
            && Box::pin(call.list(Kind::Tool)).await.is_ok()
            && self.mirrors.has_any_for(call)
        {
            outcome = Box::pin(self.round_trip(connection, call, attempt)).await;
        }
        match &mut outcome {
            Ok(page) if call.is::<ListTools>() => self.mirrors.learn(page),
            Err(error) if call.is::<Discover>() && error.kind() == ErrorKind::Unauthorized => {
                *lock(&self.discover_refusal) = Some(error.clone());
            }
            _ => {}
        }
        outcome
    }
}

impl Post for HttpLink {
    fn request<'a>(
        &'a self,
        connection: &'a Arc<Connection>,
        call: &'a Call,
        attempt: &'a Arc<Attempt>,
    ) -> Posted<'a, Payload> {
        if call.is::<Initialize>() {
            Box::pin(self.initialize(connection, call, attempt))
        } else if call.revision().has_handshake() {
            Box::pin(self.round_trip(connection, call, attempt))
        } else {
            Box::pin(self.stateless_request(connection, call, attempt))
        }
    }

    fn remember(&self, request: Message) {
        self.session.remember(request);
    }

    fn notify<'a>(&'a self, connection: &'a Arc<Connection>, call: &'a Call) -> Posted<'a, ()> {
        Box::pin(async move {
            let posted = async { Ok(self.post(connection, call, None).await?) };
            match accepted(connection, posted).await {
                // The session may work all the same, and a call will tell if it does not.
                Err(error)
                    if call.is::<Initialized>()
                        && matches!(error.http_status().map(u16::from), Some(400 | 404 | 422)) =>
                {
                    tracing::warn!(%error, "the server refused `notifications/initialized`");
                }
                outcome => outcome?,
            }
            if call.is::<Initialized>() && self.sse_endpoint.get().is_none() {
                self.open_stream(connection).await;
            }
            Ok(())
        })
    }

    fn respond<'a>(&'a self, connection: &'a Connection, response: Outbound<'a>) -> Posted<'a, ()> {
        let headers = protocol_headers(revision_of(connection), self.session.newest_id());
        let request = self.post_request(headers, response);
        Box::pin(accepted(connection, async move {
            let response = self.web.send(connection, &request).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            Err(self.web.failure(response, &connection.endpoint.limits).await)
        }))
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().ok().map(Duration::from_secs)
}

/// Waits for a POST whose response brings no message.
async fn accepted(
    connection: &Connection,
    posted: impl Future<Output = Result<Response, Error>>,
) -> Result<(), Error> {
    let limits = &connection.endpoint.limits;
    tokio::select! {
        response = posted => discard(response?, connection).await,
        () = connection.input_waits.timeout(limits.request_timeout, limits.input_timeout) => return Err(Reason::TimedOut.into()),
    }
    Ok(())
}

/// Reads a short body such as "Accepted", so that the connection can be used again.
async fn discard(response: Response, connection: &Connection) {
    if matches!(response.content_length(), Some(1..1024)) {
        body::read_available(response, &connection.endpoint.limits).await;
    }
}
