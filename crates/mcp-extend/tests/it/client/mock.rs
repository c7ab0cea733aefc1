//! A 2025-11-25 server on HTTP, of which a test replaces single answers.

use std::{
    future::ready,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{Router, body::Body, http::Uri};
pub(super) use axum::{
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response as HttpResponse},
};
use futures_util::{FutureExt, future::BoxFuture};
use mcp_extend_testkit::serve_router;

use crate::support::*;

/// A request that the mock got.
#[derive(Clone)]
pub(super) struct Seen {
    /// The JSON-RPC method, or else the HTTP one.
    pub(super) method: String,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) body: Value,
    /// How many requests had this method before.
    pub(super) earlier: usize,
}

impl Seen {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(super) fn result(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result})
    }

    pub(super) fn reply(&self, result: Value) -> HttpResponse {
        axum::Json(self.result(result)).into_response()
    }

    pub(super) fn discovered(&self) -> HttpResponse {
        self.reply(json!({"supportedVersions": ["2026-07-28", "2025-11-25"], "capabilities": {}}))
    }

    pub(super) fn initialized(&self) -> Value {
        let capabilities = json!({"logging": {}, "resources": {"subscribe": true}});
        self.result(json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": {"name": "s", "version": "1"}}))
    }
}

#[derive(Clone, Default)]
pub(super) struct Mock {
    pub(super) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    /// The session `s1` is the first. Only the last one is known.
    sessions: Arc<AtomicUsize>,
    forgotten: Arc<AtomicUsize>,
}

impl Mock {
    pub(super) async fn new(
        answer: impl Fn(&Seen) -> Option<HttpResponse> + Send + Sync + 'static,
    ) -> Self {
        Self::with_async(move |seen| ready(answer(&seen)).boxed()).await
    }

    pub(super) async fn with_async(
        answer: impl Fn(Seen) -> BoxFuture<'static, Option<HttpResponse>> + Send + Sync + 'static,
    ) -> Self {
        let (mock, answer) = (Self::default(), Arc::new(answer));
        let shared = mock.clone();
        let handler = move |verb: axum::http::Method,
                            uri: Uri,
                            headers: HeaderMap,
                            body: String| async move {
            let body: Value = serde_json::from_str(&body).unwrap_or_default();
            let method = body["method"].as_str().unwrap_or(verb.as_str()).to_owned();
            let earlier = shared.all(&method).len();
            let seen = Seen { method, uri, headers, body, earlier };
            shared.seen.lock().unwrap().push(seen.clone());
            answer(seen.clone()).await.unwrap_or_else(|| shared.default_answer(&seen))
        };
        Self { url: serve_router(Router::new().fallback(handler)).await + "/mcp", ..mock }
    }

    fn default_answer(&self, seen: &Seen) -> HttpResponse {
        let session = seen.header("mcp-session-id").strip_prefix('s');
        match (&*seen.method, session.map(|number| number.parse::<usize>().unwrap())) {
            ("initialize", _) => {
                let session = format!("s{}", self.sessions.fetch_add(1, Ordering::SeqCst) + 1);
                ([("mcp-session-id", session)], axum::Json(seen.initialized())).into_response()
            }
            (_, None) => (StatusCode::BAD_REQUEST, "no session").into_response(),
            (_, Some(session)) if session <= self.forgotten.load(Ordering::SeqCst) => {
                StatusCode::NOT_FOUND.into_response()
            }
            ("GET", _) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            _ if seen.body["id"].is_null() => StatusCode::ACCEPTED.into_response(),
            _ => seen.reply(json!({})),
        }
    }

    pub(super) fn forget_sessions(&self) {
        self.forgotten.store(self.sessions.load(Ordering::SeqCst), Ordering::SeqCst);
    }

    pub(super) fn all(&self, method: &str) -> Vec<Seen> {
        let seen = self.seen.lock().unwrap();
        seen.iter().filter(|seen| method.is_empty() || seen.method == method).cloned().collect()
    }

    /// The methods that were posted in a session.
    pub(super) fn posted_in(&self, session: &str) -> Vec<String> {
        let posted = self.all("").into_iter().filter(|seen| seen.method != "GET");
        posted
            .filter(|seen| seen.header("mcp-session-id") == session)
            .map(|seen| seen.method)
            .collect()
    }

    pub(super) async fn connect(&self) -> Result<Client, Error> {
        connect(transport(&self.url)).await
    }
}

pub(super) async fn connect(transport: impl Into<Transport>) -> Result<Client, Error> {
    client().build().unwrap().connect(transport).await
}

/// Calls the method `work`.
pub(super) async fn work(client: &Client) -> Result<Payload, Error> {
    Ok(client.call_named::<Payload>("work", ()).await?.into_inner())
}

pub(super) fn events(body: impl Into<Body>) -> HttpResponse {
    ([("content-type", "text/event-stream")], body.into()).into_response()
}

/// An event stream that stays open while its sender lives.
pub(super) fn open_events() -> (tokio::sync::mpsc::UnboundedSender<String>, HttpResponse) {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let chunks = futures_util::stream::poll_fn(move |cx| {
        receiver.poll_recv(cx).map(|chunk| chunk.map(Ok::<String, std::io::Error>))
    });
    (sender, events(Body::from_stream(chunks)))
}
