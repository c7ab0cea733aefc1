//! A client's messages as HTTP requests, in either era.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use reqwest::{Response, Url};
use tokio::{task::AbortHandle, time};

use super::{
    Challenge, Credentials,
    events::{self, Events, Resume, transport_error},
    mirrors::Mirrors,
};
use crate::{
    base::{Error, ErrorKind, Limits, Payload, Reason, code, lock},
    call::{Attempt, Call, Origin},
    engine::{Connection, Post, Posted, Source},
    protocol::{
        Kind, Revision,
        frame::{Frame, Outbound},
        headers,
        method::{CallTool, Initialize, Initialized, ListTools},
    },
    transport::{
        Reinitialize,
        http::{BOTH, EVENTS, JSON, has_content_type},
    },
};

const CHALLENGES: usize = 3;

pub(crate) struct HttpLink {
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    credentials: Option<Arc<dyn Credentials>>,
    mirrors: Mirrors,
    pub(super) reinitialize: Reinitialize,
    pub(super) session: Mutex<Option<HeaderValue>>,
    /// Held while a session that the server has forgotten is replaced.
    pub(super) renewal: tokio::sync::Mutex<()>,
    /// The task that reads the session's GET stream.
    pub(super) listener: Mutex<Option<AbortHandle>>,
}

pub(super) fn revision_of(connection: &Connection) -> Revision {
    connection.state.peer().map_or(Revision::LATEST, |peer| peer.revision)
}

impl HttpLink {
    pub(super) fn new(
        client: reqwest::Client,
        url: Url,
        mut headers: HeaderMap,
        credentials: Option<Arc<dyn Credentials>>,
        reinitialize: Reinitialize,
    ) -> Self {
        headers.insert(ACCEPT, HeaderValue::from_static(BOTH));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        let (mirrors, session, renewal, listener) = Default::default();
        Self {
            client,
            url,
            headers,
            credentials,
            mirrors,
            reinitialize,
            session,
            renewal,
            listener,
        }
    }

    pub(super) fn head(&self, revision: Revision) -> HeaderMap {
        let mut head = HeaderMap::with_capacity(self.headers.len() + 5);
        head.extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        head.insert(&headers::VERSION, HeaderValue::from_static(revision.as_str()));
        if let Some(session) = &*lock(&self.session) {
            head.insert(&headers::SESSION, session.clone());
        }
        head
    }

    /// Sends one HTTP request.
    pub(super) async fn send(
        &self,
        connection: &Connection,
        method: Method,
        head: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        match &self.credentials {
            Some(credentials) => {
                Box::pin(self.send_with(&**credentials, connection, method, head, body)).await
            }
            None => self.execute(method, head, body).await,
        }
    }

    fn execute(
        &self,
        method: Method,
        head: HeaderMap,
        body: Option<Bytes>,
    ) -> impl Future<Output = Result<Response, Error>> {
        let mut request = reqwest::Request::new(method, self.url.clone());
        *request.headers_mut() = head;
        *request.body_mut() = body.map(Into::into);
        self.client.execute(request).map_err(transport_error)
    }

    /// Adds a token, and answers challenges to it.
    async fn send_with(
        &self,
        credentials: &dyn Credentials,
        connection: &Connection,
        method: Method,
        head: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Error> {
        for challenges in 0.. {
            let mut head = head.clone();
            let token = credentials.token().await?;
            if let Some(token) = &token {
                let invalid =
                    |_| Error::local(ErrorKind::Unauthorized, "the token does not fit in a header");
                let mut value =
                    HeaderValue::try_from(format!("Bearer {token}")).map_err(invalid)?;
                value.set_sensitive(true);
                head.insert(AUTHORIZATION, value);
            }
            let response = self.execute(method.clone(), head, body.clone()).await?;
            let (status, headers) = (response.status(), response.headers());
            // Closing a client must not open a browser.
            if !is_challenge(status) || challenges == CHALLENGES || method == Method::DELETE {
                return Ok(response);
            }
            let challenge =
                Challenge { status, headers, token: token.as_deref(), is_repeated: challenges > 0 };
            let _signing_in = connection.input_waits.begin();
            let again = time::timeout(
                connection.endpoint.limits.input_timeout,
                credentials.challenged(challenge),
            );
            if !again.await.map_err(|_| Reason::TimedOut)?? {
                return Ok(response);
            }
        }
        unreachable!("the challenges are counted")
    }

    /// Posts a call's message. If the server has forgotten the session, it does so again in a new one.
    async fn post(
        &self,
        connection: &Arc<Connection>,
        call: &Call,
        message: Outbound<'_>,
    ) -> Result<Response, Error> {
        let body = message.to_bytes();
        let head = || {
            let mut head = self.head(call.revision());
            if let Some(extra) = call.extensions().get::<HeaderMap>() {
                head.extend(extra.clone());
            }
            if call.is::<Initialize>() {
                head.remove(&headers::SESSION);
            } else if !call.revision().has_handshake() {
                self.mirrors.write(call, &mut head)?;
            }
            Ok::<_, Error>(head)
        };
        let first = head()?;
        let session =
            first.get(&headers::SESSION).filter(|_| call.revision().has_handshake()).cloned();
        let response = self.send(connection, Method::POST, first, Some(body.clone())).await?;
        let is_forgotten = response.status() == StatusCode::NOT_FOUND
            && !call.is::<Initialized>()
            && connection.state.closing.reason().is_none();
        let Some(session) = session.filter(|_| is_forgotten) else { return Ok(response) };
        Box::pin(self.renew(connection, &session)).await?;
        self.send(connection, Method::POST, head()?, Some(body)).await
    }

    async fn exchange(
        &self,
        connection: &Arc<Connection>,
        call: &Call,
        attempt: &Arc<Attempt>,
    ) -> Result<Payload, Error> {
        let limits = &connection.endpoint.limits;
        let response = self
            .post(connection, call, Outbound::Message(Some(&attempt.id), call.message()))
            .await?;
        if !response.status().is_success() {
            return Err(refusal(response, limits).await);
        }
        if call.is::<Initialize>() {
            *lock(&self.session) = response.headers().get(&headers::SESSION).cloned();
        }
        if has_content_type(response.headers(), EVENTS) {
            return Box::pin(self.follow(connection, attempt, response)).await;
        }
        match Frame::parse(&events::whole(response, limits).await?, limits.nesting) {
            Frame::Response(id, outcome) if id.as_ref().is_none_or(|id| *id == attempt.id) => {
                outcome
            }
            _ => Err(Error::invalid("the server did not answer with a response to the request")),
        }
    }

    /// Reads a request's stream up to its response. In a session, one that breaks off is taken up again.
    async fn follow(
        &self,
        connection: &Arc<Connection>,
        attempt: &Arc<Attempt>,
        mut response: Response,
    ) -> Result<Payload, Error> {
        let (limits, revision) = (&connection.endpoint.limits, attempt.sender.revision());
        let mut resume = Resume::default();
        loop {
            let mut events = Events::new(response, limits);
            let cause = loop {
                match events.next(&mut resume, limits).await {
                    Ok(Some((Frame::Response(id, outcome), _)))
                        if id.as_ref().is_none_or(|id| *id == attempt.id) =>
                    {
                        events.finish(limits);
                        return outcome;
                    }
                    Ok(Some((frame, size))) => {
                        let source = Source {
                            response_to: Some(attempt),
                            ..connection.source(Origin::default())
                        };
                        connection.serve(source, frame, size).await;
                    }
                    Ok(None) => {
                        break Error::transport("the server's stream ended before its response");
                    }
                    Err(error) => break error,
                }
            };
            if !(revision.has_handshake()
                && resume.last_event.is_some()
                && cause.kind() == ErrorKind::Transport)
            {
                return Err(cause);
            }
            time::sleep(resume.delay).await;
            response = self.get(connection, &resume).await?;
        }
    }
}

impl Post for HttpLink {
    fn request<'a>(
        &'a self,
        connection: &'a Arc<Connection>,
        call: &'a Call,
        attempt: &'a Arc<Attempt>,
    ) -> Posted<'a, Payload> {
        Box::pin(async move {
            let mut outcome = self.exchange(connection, call, attempt).await;
            if call.revision().has_handshake() {
                return outcome;
            }
            // A tool's mirrored arguments are known only from its definition.
            if call.is::<CallTool>()
                && outcome.as_ref().is_err_and(|error| error.code() == code::HEADER_MISMATCH)
                && Box::pin(call.list(Kind::Tool)).await.is_ok()
            {
                outcome = Box::pin(self.exchange(connection, call, attempt)).await;
            }
            if let (Ok(page), true) = (&mut outcome, call.is::<ListTools>()) {
                self.mirrors.learn(page);
            }
            outcome
        })
    }

    fn notify<'a>(&'a self, connection: &'a Arc<Connection>, call: &'a Call) -> Posted<'a, ()> {
        Box::pin(async move {
            accepted(
                connection,
                self.post(connection, call, Outbound::Message(None, call.message())),
            )
            .await?;
            if call.is::<Initialized>() {
                self.open_stream(connection).await;
            }
            Ok(())
        })
    }

    fn respond<'a>(&'a self, connection: &'a Connection, response: Outbound<'a>) -> Posted<'a, ()> {
        let (head, body) = (self.head(revision_of(connection)), response.to_bytes());
        Box::pin(accepted(connection, self.send(connection, Method::POST, head, Some(body))))
    }
}

fn is_challenge(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// Waits for a POST that has no response to bring.
async fn accepted(
    connection: &Connection,
    posted: impl Future<Output = Result<Response, Error>>,
) -> Result<(), Error> {
    let limits = &connection.endpoint.limits;
    let outcome = async {
        let response = posted.await?;
        if response.status().is_success() { Ok(()) } else { Err(refusal(response, limits).await) }
    };
    tokio::select! {
        outcome = outcome => outcome,
        () = connection.input_waits.timeout(limits.request_timeout, limits.input_timeout) => Err(Reason::TimedOut.into()),
    }
}

/// The server's JSON-RPC error if the response holds one, and else its status.
pub(super) async fn refusal(response: Response, limits: &Limits) -> Error {
    let status = response.status();
    let body = events::whole(response, limits).await.unwrap_or_default();
    let kind = if is_challenge(status) { ErrorKind::Unauthorized } else { ErrorKind::Transport };
    let detail = match Frame::parse(&body, limits.nesting) {
        Frame::Response(_, Err(error))
            if error.kind() == ErrorKind::Peer && !is_challenge(status) =>
        {
            return error;
        }
        Frame::Response(_, Err(error)) if error.kind() == ErrorKind::Peer => {
            format!(": {}", error.message())
        }
        _ => String::new(),
    };
    Error::local(kind, format!("the server answered HTTP {status}{detail}")).with_status(status)
}
