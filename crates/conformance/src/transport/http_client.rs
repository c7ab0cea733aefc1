//! Streamable HTTP with the suite as the client.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use axum::BoxError;
use axum::body::Body;
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, request};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use sse_stream::SseStream;
use tokio_util::task::AbortOnDropHandle;

use super::{Inbox, Incoming, MESSAGE_BYTES, Outbox, Outgoing, STREAM_BYTES, excerpt, request_id};
use crate::combination::Version;

const SESSION_ID: &str = "mcp-session-id";

pub(crate) async fn connect(url: String, version: Version, mut outbox: Outbox, inbox: Inbox) {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let endpoint = Endpoint {
        // Each request gets its own connection, so that closing it cancels only that request.
        client: Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector),
        url,
        version,
        session: Arc::default(),
        inbox,
    };
    let mut requests = HashMap::new();
    // Held only to keep the GET stream open.
    let mut _standalone = None;
    while let Some(outgoing) = outbox.recv().await {
        match outgoing {
            Outgoing::Close(id) => drop(requests.remove(&id)),
            Outgoing::Message { message, .. } => match request_id(&message).cloned() {
                Some(id) => {
                    requests.insert(
                        id,
                        AbortOnDropHandle::new(tokio::spawn(endpoint.clone().post(message))),
                    );
                }
                // Waiting for each acknowledgement keeps notifications and responses in order.
                None => {
                    let opened = message["method"] == "notifications/initialized";
                    endpoint.clone().post(message).await;
                    if opened {
                        _standalone =
                            Some(AbortOnDropHandle::new(tokio::spawn(endpoint.clone().get())));
                    }
                }
            },
        }
    }
}

#[derive(Clone)]
struct Endpoint {
    client: Client<HttpConnector, Full<Bytes>>,
    url: String,
    version: Version,
    session: Arc<OnceLock<HeaderValue>>,
    inbox: Inbox,
}

impl Endpoint {
    async fn post(self, message: Value) {
        let mut request = self.request(Method::POST).header(CONTENT_TYPE, "application/json");
        if self.version == Version::Stateless {
            for (header, value) in
                [("mcp-method", &message["method"]), ("mcp-name", &message["params"]["name"])]
            {
                if let Some(value) = value.as_str() {
                    request = request.header(header, value);
                }
            }
        }
        let posted = async { self.read(self.send(request, message.to_string()).await?).await };
        if let Err(error) = posted.await {
            let _ = self
                .inbox
                .send(Incoming::Error(format!("a POST to the fixture failed: {error}")))
                .await;
        }
    }

    /// Reads the stream on which a 2025-11-25 server may send unrelated messages, if it offers one.
    async fn get(self) {
        if let Ok(response) = self.send(self.request(Method::GET), String::new()).await
            && response.status().is_success()
        {
            let _ = self.read(response).await;
        }
    }

    fn request(&self, method: Method) -> request::Builder {
        let request = Request::builder()
            .method(method)
            .uri(&self.url)
            .header(ACCEPT, "application/json, text/event-stream")
            .header("mcp-protocol-version", self.version.to_string());
        match self.session.get() {
            Some(session) => request.header(SESSION_ID, session),
            None => request,
        }
    }

    async fn send(
        &self,
        request: request::Builder,
        body: String,
    ) -> Result<Response<Body>, BoxError> {
        let response = self.client.request(request.body(body.into())?).await?;
        if let Some(session) = response.headers().get(SESSION_ID) {
            self.session.get_or_init(|| session.clone());
        }
        Ok(response.map(Body::new))
    }

    async fn read(&self, response: Response<Body>) -> Result<(), BoxError> {
        let (head, body) = response.into_parts();
        if head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            let mut events = SseStream::new(Body::new(Limited::new(body, STREAM_BYTES)));
            while let Some(event) = events.next().await {
                // An event without data only primes the client for reconnection.
                if let Some(data) = event?.data.filter(|data| !data.is_empty()) {
                    let _ = self.inbox.send(Incoming::message(data.as_bytes())).await;
                }
            }
            return Ok(());
        }
        let body = Limited::new(body, MESSAGE_BYTES).collect().await?.to_bytes();
        if head.status.is_success() && body.is_empty() {
            return Ok(());
        }
        match Incoming::message(&body) {
            Incoming::Message(message) if !message["id"].is_null() => {
                let _ = self.inbox.send(Incoming::Message(message)).await;
                Ok(())
            }
            _ => Err(format!("status {} with the body {}", head.status, excerpt(&body)).into()),
        }
    }
}
